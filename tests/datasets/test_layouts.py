"""Flow and stereo layouts, as small generated scenes."""

import cv2
import numpy as np
import pytest
from helpers import Pairs, png, save, waves
from PIL import Image

import pairdata
from pairdata import DataError, PairLoader

IMAGE = waves((8, 6))
ADAPTERS = """HPatches MiddleburyFlow MiddleburyStereo Sintel KittiFlow KittiStereo FlyingChairs FlyingThings3D HD1K
Spring TartanAir MegaDepth ScanNet Colmap NerfStudio WAI MVSNet NpzFrames SceneFlow SintelStereo ETH3DStereo"""


def write(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content) if isinstance(content, bytes) else save(root / name, content)


def pfm(*channels):
    return b"P%s\n8 6\n-1\n" % (b"F" if len(channels) == 3 else b"f") + np.float32(channels).tobytes() * 48


def flo(u, v):
    return b"PIEH\x08\0\0\0\x06\0\0\0" + np.float32([u, v]).tobytes() * 48


def kitti(*channels):
    return png(8, 16, 2 if len(channels) == 3 else 0, [np.array(channels, ">u2").tobytes() * 8] * 6)


def flows(pairs):
    return [sample["flow"][:, 2, 3].tolist() for sample in PairLoader(pairs, what="flow")]


@pytest.mark.parametrize("name", ADAPTERS.split())
def test_a_wrong_root_says_what_was_expected(tmp_path, name):
    for root in (tmp_path, tmp_path / "absent"):
        with pytest.raises(DataError, match=f"{root}: .*Expected .*/"):
            getattr(pairdata, name)(root)


def test_hpatches(tmp_path, monkeypatch):
    for scene in ("v_b", "i_dc", "i_a"):
        files = {"1.ppm": IMAGE, "2.ppm": IMAGE, "H_1_2": " 2 0  4e0 \n0 2 -2\n\n0 0 2\n"}
        write(tmp_path / "hpatches-sequences-release" / scene, files)
    with monkeypatch.context() as listing:
        listing.setattr(Image, "open", None)
        listing.setattr(cv2, "imdecode", None)
        pairs = pairdata.HPatches(tmp_path)
    assert flows(pairs) == [[2, -1]] * 3
    assert [pairs.get_key(2 * i).split("/")[1] for i in range(3)] == ["i_a", "i_dc", "v_b"]
    assert len(pairdata.HPatches(tmp_path, "illumination", skip_large=True)) == 1


def test_flying_things_in_both_directions(tmp_path):
    for n in (6, 7):
        folder = "optical_flow/TRAIN/A/0000"
        files = {
            f"frames_cleanpass/TRAIN/A/0000/left/000{n}.png": IMAGE,
            f"{folder}/into_future/left/OpticalFlowIntoFuture_000{n}_L.pfm": pfm(n, 1, 0),
            f"{folder}/into_past/left/OpticalFlowIntoPast_000{n}_L.pfm": pfm(-n, 1, 0),
        }
        write(tmp_path, files)
    assert flows(pairdata.FlyingThings3D(tmp_path)) == [[6, 1]]
    assert flows(pairdata.FlyingThings3D(tmp_path, direction="both")) == [[6, 1], [-7, 1]]


def test_flying_chairs_splits_by_id(tmp_path):
    for n in (1, 3):
        write(
            tmp_path / "data", {f"0000{n}_img1.ppm": IMAGE, f"0000{n}_img2.ppm": IMAGE, f"0000{n}_flow.flo": flo(n, 0)}
        )
    save(tmp_path / "FlyingChairs_train_val.txt", "1\n1\n2\n")
    assert [flows(pairdata.FlyingChairs(tmp_path, split)) for split in ("train", "val")] == [[[1, 0]], [[3, 0]]]


def test_hd1k_never_pairs_across_sequences(tmp_path):
    for name in ("000000_0009", "000000_0010", "000001_0000"):
        write(
            tmp_path,
            {
                f"hd1k_input/image_2/{name}.png": IMAGE[..., 0],
                f"hd1k_flow_gt/flow_occ/{name}.png": kitti(32864, 32640, 1),
            },
        )
    assert flows(pairdata.HD1K(tmp_path)) == [[1.5, -2]]


def test_spring_flow_is_read_at_pixel_centres_and_not_halved(tmp_path):
    fine = np.zeros((12, 16, 2), np.float16)
    fine[..., 0], fine[..., 1] = (np.arange(16) / 2 - 0.25) / 4, 3
    files = {f"frame_left/frame_left_000{n}.png": IMAGE for n in (1, 2)}
    write(tmp_path / "train/0001", {**files, "flow_FW_left/flow_FW_left_0001.flo5": fine})
    assert flows(pairdata.Spring(tmp_path)) == [[3 / 4, 3]]


def test_kitti_2012_and_its_occlusions(tmp_path):
    files = dict.fromkeys(["colored_0/000000_10.png", "colored_0/000000_11.png", "colored_1/000000_10.png"], IMAGE)
    truth = {
        "flow_occ": kitti(32832, 32768, 1),
        "flow_noc": kitti(0, 0, 0),
        "disp_occ": kitti(384),
        "disp_noc": kitti(384),
    }
    write(tmp_path / "training", files | {f"{folder}/000000_10.png": content for folder, content in truth.items()})
    assert flows(pairdata.KittiFlow(tmp_path)) == [[1, 0]]
    assert flows(pairdata.KittiStereo(tmp_path)) == [[-1.5, 0]]
    assert pairdata.KittiFlow(tmp_path).get_pair(0, "occluded")[2]["occluded"].all()
    assert not pairdata.KittiStereo(tmp_path).get_pair(0, "occluded")[2]["occluded"].any()


def test_middlebury_2014_with_vertical_disparity(tmp_path):
    files = {"im0.png": IMAGE, "im1.png": IMAGE, "disp0.pfm": pfm(2)}
    write(tmp_path / "A-perfect", files)
    write(tmp_path / "A-imperfect", {**files, "disp0y.pfm": pfm(0.5)})
    assert flows(pairdata.MiddleburyStereo(tmp_path)) == [[-2, 0.5], [-2, 0]]


@pytest.fixture
def sintel(tmp_path):
    for scene, count in (("a", 4), ("b", 2), ("c", 3), ("d", 1)):
        write(
            tmp_path,
            {
                f"training/{name}/{scene}/frame_000{n}.png": IMAGE
                for n in range(1, count + 2)
                for name in ("clean", "final")
            },
        )
        write(tmp_path, {f"training/flow/{scene}/frame_000{n}.flo": flo(n, 0) for n in range(1, count + 1)})
    return tmp_path


def test_a_missing_download_and_a_flow_of_the_wrong_size_are_named(sintel):
    with pytest.raises(FileNotFoundError, match=r"albedo/a/frame_0001\.png"):
        pairdata.Sintel(sintel, "albedo")
    save(sintel / "training/clean/a/frame_0001.png", waves((9, 6)))
    with pytest.raises(DataError, match=r"frame_0001\.flo: its size is 8 x 6, but image 1 is 9 x 6"):
        flows(pairdata.Sintel(sintel))


def test_split_keeps_scenes_whole(sintel):
    def scenes(pairs):
        return [sample["name"].split("/")[2] for sample in PairLoader(pairs, what="name")]

    pairs = pairdata.TransformedPairs(pairdata.Sintel(sintel, "both"))
    splits = [tuple(map(scenes, pairs.split(0.7, seed))) for seed in (0, 0, 1, 2, 3)]
    for first, rest in splits:
        assert not set(first) & set(rest)
        assert len(first) + len(rest) == 20
        assert 10 <= len(first) <= 18
    assert splits[0] == splits[1]
    assert any(split != splits[0] for split in splits)
    with pytest.raises(ValueError, match="one scene"):
        pairs.subset([0, 1]).split(0.5)


def test_subsets(sintel):
    assert flows(pairdata.Sintel(sintel).subset([2, 0, -2])) == [[3, 0], [1, 0], [3, 0]]
    with pytest.raises(IndexError):
        pairdata.Sintel(sintel).subset([10])
    train, test = pairdata.DemoImages(10).split(0.8)
    assert len({part.get_key(i) for part in (train, test) for i in range(len(part))}) == 10
    assert len(test) == 2


def test_torchvision_stereo_items():
    disparity = np.float32([[[2] * 7 + [0]] * 6])
    pairs = pairdata.FromTorchvision([(Image.fromarray(IMAGE), Image.fromarray(IMAGE), disparity, None)])
    assert flows(pairs) == [[-2, 0]]
    assert PairLoader(pairs)[0]["mask"][0].tolist() == [True] * 7 + [False]


def test_any_pair_has_a_name_and_a_source():
    sample = PairLoader(Pairs((IMAGE, IMAGE, {"homography": np.eye(3)})), what="name source K1 T_1to2 depth2")[0]
    assert (sample["name"], sample["source"]) == ("0", "Pairs")
    assert np.isnan(sample["K1"]).all()
    assert np.isnan(sample["T_1to2"]).all()
    assert not sample["depth2"].any()


def test_split_puts_no_image_on_both_sides(tmp_path):
    for k in range(12):
        save(tmp_path / f"{k}.png", IMAGE)
    chains = [(k, k + 1) for k in range(11) if k % 3 < 2] + [(5, 3)]
    table = save(tmp_path / "pairs.csv", "img1,img2\n" + "".join(f"./{a}.png,{b}.png\n" for a, b in chains))
    images = pairdata.ImgFolder(tmp_path, [f"{k}.png" for k in range(12)])
    still = pairdata.StillPairDataset(images, chains)
    for pairs in (still, pairdata.CatPairDataset(pairdata.PairList(table), pairdata.SyntheticPairDataset(images))):
        for seed in range(4):
            first, rest = (
                {name.lstrip("./") for sample in PairLoader(half, what="name") for name in sample["name"].split(" -> ")}
                for half in pairs.split(0.5, seed)
            )
            assert len(first) == len(rest) == 6
            assert not first & rest
    with pytest.raises(ValueError, match="linked by shared images"):
        pairdata.StillPairDataset(images, [(0, 1), (1, 2)]).split(0.5)


def test_heic_without_its_library_is_left_out_with_a_warning(tmp_path, monkeypatch):
    for name in ("a.png", "a.heic", "b.HEIC"):
        (tmp_path / name).touch()
    assert pairdata.ImgFolder(tmp_path).imgs == ["a.png", "b.HEIC"]
    monkeypatch.setattr("pairdata.io.images.decoding.find_spec", lambda name: None)
    with pytest.warns(UserWarning, match="'heif' extra"):
        assert pairdata.ImgFolder(tmp_path).imgs == ["a.png"]
