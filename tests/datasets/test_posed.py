"""Depth and pose, on a ray-traced scene saved in each dataset's layout."""

import pickle

import numpy as np
import pytest
from helpers import MEASURED, is_exact, loader_errors, pulled_back, save
from scene import CORNER_K, SIZE, K, frames, pose, reproject, trace
from scipy.spatial.transform import Rotation

from pairdata import Colmap, DataError, MegaDepth, PairLoader, PosedFrames, ScanNet, TartanAir, TransformedPairs

LENS = [-0.15, 0.03, 0.002, -0.001]


def assert_exact(pairs):
    pairs = pickle.loads(pickle.dumps(pairs))
    assert is_exact(loader_errors(PairLoader(pairs, 160, "Scale(270)", "RandomTilting(0.2)", **MEASURED), 3))


@pytest.mark.parametrize("options", [{}, {"depth_size": (128, 100)}, {"distortion": LENS}])
def test_posed_frames_are_exact(tmp_path, options):
    assert_exact(PosedFrames(*frames(tmp_path, **options), depth_scale=1, distortion=options.get("distortion")))


def test_pairs_are_chosen_by_overlap(tmp_path):
    pairs = PosedFrames(*frames(tmp_path, 7), depth_scale=1, overlap=(0.6, 0.8), pairs_per_frame=2)
    shares = [sample["visible"].mean() for sample in PairLoader(pairs, what="visible")]
    assert 4 <= len(shares) <= 14
    assert min(shares) > 0.57
    assert max(shares) < 0.83


def test_occlusion_by_depth_consistency(tmp_path):
    sample = PairLoader(PosedFrames(*frames(tmp_path, panel=True), depth_scale=1), what="aflow visible")[0]
    # A point is hidden if its line of sight to camera 1 passes through the panel.
    points, eye = trace(0, panel=True)[2], pose(1)[:3, 3]
    crossing = eye + (points - eye) * ((2 - eye[2]) / (points[..., 2:] - eye[2]))
    hidden = (np.abs(crossing[..., :2]) < 0.3).all(-1) & (points[..., 2] > 2.1)
    middle = np.s_[40:-40, 40:-40]
    assert hidden.sum() > 1500
    assert (sample["visible"] == hidden)[middle].sum() < 0.1 * hidden.sum()
    assert np.isfinite(sample["aflow"][:, hidden]).all()


def test_points_behind_the_camera_are_unknown(tmp_path):
    images, depths, poses, _ = frames(tmp_path)
    pairs = PosedFrames(images, depths, [poses[0], np.diag([-1, 1, -1, 1])], K, depth_scale=1, overlap=(0, 1))
    assert not PairLoader(pairs)[0]["mask"].any()


@pytest.mark.parametrize("distortion", [None, LENS])
def test_pose_keys_fit_the_crops_after_any_jitter(tmp_path, distortion):
    pairs = PosedFrames(*frames(tmp_path, distortion=distortion), depth_scale=1, distortion=distortion)
    pairs = TransformedPairs(
        pairs, "RandomTilting(0.4), Tilt(-1, 0, 319, 0, 1, 0, 0, 0)", first="RandomRotation(30), RandomTilting(0.3)"
    )
    loader = PairLoader(pairs, (120, 160), **{**MEASURED, "what": "aflow mask visible K1 K2 T_1to2 depth1 depth2"})
    assert is_exact(loader_errors(loader, 4))
    for sample in loader:
        aflow, depth = reproject(sample["depth1"], sample["K1"], sample["K2"], sample["T_1to2"])
        np.testing.assert_array_equal(sample["depth1"] > 0, sample["mask"])
        assert np.abs(aflow - sample["aflow"])[:, sample["mask"]].max() < 0.01
        assert np.median(np.abs(pulled_back(sample["depth2"][None], aflow)[0] - depth)[sample["visible"]]) < 1e-3
        assert np.linalg.det(sample["T_1to2"]) == pytest.approx(1)
        assert not np.tril(sample["K2"], -1).any()


def test_bad_frames_are_explained(tmp_path):
    images, depths, poses, _ = frames(tmp_path)
    for arguments, message in (
        ((images, depths[:1], poses, K), "as many"),
        ((images, depths, [poses[0], poses[1].T], K), r"1\.png: its pose"),
        ((images, depths, poses, K.T), r"0\.png: its intrinsics"),
    ):
        with pytest.raises(ValueError, match=message):
            PosedFrames(*arguments, depth_scale=1)
    with pytest.raises(DataError, match="depth_scale=1000"):
        PosedFrames(images, depths, poses, K, depth_scale=1000)


@pytest.mark.parametrize("flavour", ["d2net", "gluefactory", "loftr", "roma"])
def test_megadepth(tmp_path, flavour):
    original = "phoenix/S6/zl548/MegaDepth_v1/0001/dense0"
    index = {key: np.full(4, None) for key in ("image_paths", "depth_paths", "intrinsics", "poses")}
    for k in range(3):
        image, depth, _ = trace(k)
        names = f"Undistorted_SfM/0001/images/{k}.jpg", f"{original}/depths/{k}.h5"
        save(tmp_path / (f"{original}/imgs/{k}.jpg" if flavour == "loftr" else names[0]), image)
        save(tmp_path / (f"depth_undistorted/0001/{k}.h5" if flavour == "gluefactory" else names[1]), depth)
        for key, value in zip(index, (*names, CORNER_K, np.linalg.inv(pose(k))), strict=True):
            index[key][k + 1] = value
    links, overlaps = np.array([[1, 2], [3, 1], [2, 3], [0, 1]]), np.array([0.6, 0.3, 0.05, 0.5])
    if flavour == "loftr":
        index["pair_infos"] = [(link, overlap, np.zeros(4)) for link, overlap in zip(links, overlaps, strict=True)]
        save(tmp_path / "index/scene_info_0.1_0.7/0001_0.1_0.7.npz", "").write_bytes(pickle.dumps(index, 4))
    elif flavour == "roma":
        save(tmp_path / "prep_scene_info/0001.npy", {**index, "pairs": links, "overlaps": overlaps})
    else:
        matrix = np.full((4, 4), -1.0)
        matrix[*links.T] = overlaps
        np.savez(save(tmp_path / "scene_info/0001.npz", ""), **index, overlap_matrix=matrix)
    assert_exact(MegaDepth(tmp_path))
    options = {}, {"overlap": (0, 0.4)}, {"overlap": (0.5, 1)}, {"pairs_per_scene": 1, "scenes": ["0001"]}
    assert [len(MegaDepth(tmp_path, **option)) for option in options] == [2, 2, 1, 1]
    with pytest.raises(DataError, match="no pairs"):
        MegaDepth(tmp_path, exclude=["0001"])
    with pytest.raises(DataError, match="no pairs"):
        MegaDepth(tmp_path, exclude="0015,0001")
    with pytest.warns(UserWarning, match="exclude names none"):
        MegaDepth(tmp_path, exclude="scene1")


@pytest.mark.filterwarnings("ignore:.*no pose")
@pytest.mark.parametrize("resized", [False, True])
def test_scannet(tmp_path, resized):
    root, depth_k = tmp_path / "scans/scene0003_01", np.array([[140, 0, 79.5], [0, 140, 59.5], [0, 0, 1]])
    colour_k = np.array([[280, 0, 159.5], [0, 280, 119.5], [0, 0, 1]]) if resized else K
    for camera, matrix in (
        ("color", [[1134, 0, 647.5], [0, 280 * 968 / 240, 483.5], [0, 0, 1]] if resized else K),
        ("depth", depth_k),
    ):
        save(root / f"intrinsic/intrinsic_{camera}.txt", np.pad(matrix, (0, 1)))
    for k, number in enumerate((2, 9, 10, 100)):
        save(root / f"color/{number}.jpg", trace(k, colour_k)[0])
        save(root / f"depth/{number}.png", np.rint(trace(k, depth_k, (160, 120))[1] * 1000).astype(np.uint16))
        save(root / f"pose/{number}.txt", np.full((4, 4), -np.inf) if number == 9 else pose(k))
    with pytest.warns(match=r"frames that have no pose .*color/9\.jpg"):
        pairs = ScanNet(tmp_path)
    assert [pairs.get_key(i).split("/")[-1] for i in range(4)] == ["2.jpg", "10.jpg", "10.jpg", "100.jpg"]
    assert_exact(pairs)
    np.savez(tmp_path / "test.npz", name=np.uint16([[3, 1, 100, 2], [3, 1, 2, 9]]))
    assert len(ScanNet(tmp_path, "test.npz")) == 1
    assert_exact(ScanNet(tmp_path, "test.npz"))


def test_tartanair_v1(tmp_path):
    root, intrinsics, rows = tmp_path / "office/Easy/P001", np.array([[160, 0, 159.5], [0, 160, 119.5], [0, 0, 1]]), []
    for k in (0, 1):
        image, depth, _ = trace(k, intrinsics)
        save(root / f"image_left/00000{k}_left.png", image)
        save(root / f"depth_left/00000{k}_left_depth.npy", depth.astype("f"))
        forward_right_down = pose(k)[:3, [2, 0, 1]]
        rows.append([*pose(k)[:3, 3], *Rotation.from_matrix(forward_right_down).as_quat()])
    save(root / "pose_left.txt", rows)
    aflow = reproject(trace(0, intrinsics)[1], intrinsics, intrinsics, np.linalg.inv(pose(1)))[0]
    save(root / "flow/000000_000001_flow.npy", (aflow - np.indices(SIZE[::-1])[::-1]).transpose(1, 2, 0))
    save(root / "flow/000000_000001_mask.npy", np.uint8(aflow[0] < 0) * 100)
    for truth in ("depth", "flow"):
        flow = TartanAir(tmp_path, truth).get_pair(0, "aflow")[2]["aflow"].transpose(2, 0, 1)
        np.testing.assert_allclose(flow, np.where((aflow[0] < 0) & (truth == "flow"), np.nan, aflow), atol=0.01)


@pytest.mark.parametrize("dense", [False, True])
def test_colmap_text_model_with_lens_distortion(tmp_path, dense):
    points = trace(0)[2][20:-20:3, 60:-20:3].reshape(-1, 3)
    lines = []
    for k in (0, 1):
        image, depth, _ = trace(k, distortion=LENS)
        save(tmp_path / f"images/{k}.png", image)
        if dense:
            save(tmp_path / f"stereo/depth_maps/{k}.png.geometric.bin", "").write_bytes(
                b"320&240&1&" + depth.astype("<f4").tobytes()
            )
        inverse = np.linalg.inv(pose(k))
        numbers = [*np.roll(Rotation.from_matrix(inverse[:3, :3]).as_quat(), 1), *inverse[:3, 3]]
        lines += [
            f"{7 - k} {' '.join(map(str, numbers))} 1 {k}.png",
            " ".join(f"0 0 {n + 5}" for n in range(len(points))),
        ]
    save(tmp_path / "sparse/0/images.txt", "\n".join(lines) + "\n")
    save(tmp_path / "sparse/0/cameras.txt", f"1 OPENCV 320 240 300 290 162 117.5 {' '.join(map(str, LENS))}\n")
    save(
        tmp_path / "sparse/0/points3D.txt",
        "".join(f"{n + 5} {x} {y} {z} 0 0 0 0 7 {n} 6 {n}\n" for n, (x, y, z) in enumerate(points)),
    )
    assert_exact(Colmap(tmp_path))
    assert (PairLoader(Colmap(tmp_path))[0]["mask"].mean() > 0.99) == dense
