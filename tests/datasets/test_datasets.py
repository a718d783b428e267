import pickle

import numpy as np
import pytest
from helpers import MEASURED, Images, Pairs, is_exact, loader_errors, save, waves
from PIL import ImageOps

import pairdata
from pairdata import (
    AachenImages,
    AachenImages_DB,
    AachenPairs_OpticalFlow,
    AachenPairs_StyleTransferDayNight,
    CatDataset,
    CatPairDataset,
    DataError,
    DemoImages,
    ImgFolder,
    PairLoader,
    RandomWebImages,
    StillPairDataset,
    SyntheticPairDataset,
    TransformedPairs,
    auto_pairs,
)

IMAGE = waves((40, 30))


@pytest.fixture
def aachen(tmp_path):
    root = tmp_path / "data/aachen"
    for name in ("db/1.jpg", "db/22.jpg", "query/day/milestone/a.jpg", "query/night/nexus/b.jpg"):
        save(root / "images_upright" / name, IMAGE)
    save(root / "style_transfer/22.jpg.st_night.jpg", waves((80, 90)))
    save(root / "optical_flow/flow/1_22.png", np.tile(np.uint8([24, 0, 224, 255]), (30, 40, 1)))
    save(root / "optical_flow/mask/1_22.png", np.tile(np.arange(40) >= 10, (30, 1)))
    return root


def test_aachen_images(aachen):
    assert len(AachenImages(root=aachen)) == 4
    assert AachenImages("night", aachen).imgs == ["query/night/nexus/b.jpg"]
    assert AachenImages_DB(aachen).get_filename(1) == str(aachen / "images_upright/db/22.jpg")


def test_aachen_flow_bytes(aachen):
    meta = AachenPairs_OpticalFlow(aachen / "optical_flow").get_pair(0, ("flow", "mask"))[2]
    assert (meta["flow"][:, 10:] == (1.5, -2)).all()
    assert not meta["mask"][:, :10].any()


def test_aachen_flow_falls_back_on_a_flo_stream(aachen):
    (aachen / "optical_flow/flow/1_22.png").write_bytes(b"broken")
    (aachen / "optical_flow/flow/1_22").write_bytes(b"PIEH\x28\0\0\0\x1e\0\0\0" + b"\0\0\x40\x40" * 2400)
    assert (AachenPairs_OpticalFlow(aachen / "optical_flow").get_pair(0, "flow")[2]["flow"][:, 10:] == 3).all()


def test_aachen_style_transfer_is_a_resize_about_the_corner(aachen):
    aflow = AachenPairs_StyleTransferDayNight(aachen / "style_transfer").get_pair(0, "aflow")[2]["aflow"]
    assert aflow[0, 0].tolist() == [0.5, 1]
    assert aflow[-1, -1].tolist() == [78.5, 88]


def test_web_images_count_groups_and_survive_bad_files(tmp_path):
    for name in ("000/000a.jpg", "003/003b.jpg", "004/004c.jpg", "004/004unlisted.jpg", "008/008d.jpg"):
        save(tmp_path / name, IMAGE)
    (tmp_path / "003/003b.jpg").write_bytes(b"<html>")
    (tmp_path / "image_list_1.txt").write_text("004c.jpg\r\n\r\n")
    images = RandomWebImages(0, 2, tmp_path)
    assert images.imgs == ["000/000a.jpg", "003/003b.jpg", "004/004c.jpg"]
    assert 1 not in [sample["index"] for sample in PairLoader(auto_pairs(CatDataset(images)), 32, what="index")]


def test_an_r2d2_script_runs_on_the_default_datasets(aachen, tmp_path, monkeypatch):
    save(tmp_path / "data/revisitop1m/000/000a.jpg", IMAGE)
    names = "web_images", "aachen_db_images", "aachen_style_transfer_pairs", "aachen_flow_pairs"
    web, db, style, flow = (pickle.loads(pickle.dumps(getattr(pairdata, name))) for name in names)
    pairs = CatPairDataset(auto_pairs(web), auto_pairs(db), TransformedPairs(style, "RandomTilting(0.5)"), flow)
    loader = PairLoader(
        pairs,
        scale="RandomScale(256,1024,can_upscale=True)",
        distort="ColorJitter(0.2,0.2,0.2,0.1)",
        crop="RandomCrop(192)",
    )
    with pytest.raises(FileNotFoundError, match="data/revisitop1m"):
        len(loader)
    monkeypatch.chdir(tmp_path)
    loader.scale = pairdata.Scale(60)
    batches = list(pairdata.threaded_loader(loader, False, 0, 5, shuffle=True))
    assert [batch["aflow"].shape for batch in batches] == [(5, 2, 192, 192)]


def test_cat_datasets_keep_their_order(photos):
    images = CatDataset(DemoImages(2), ImgFolder(photos))
    assert len(images) == 8
    assert images.get_filename(3) == str(photos / "1.jpg")
    assert images.get_image(-1).size == (471, 353)
    with pytest.raises(IndexError):
        images.get_image(8)


def test_demo_images_depend_on_their_seed_alone():
    assert DemoImages(2).get_image(1) == DemoImages(5).get_image(1) != DemoImages(2, seed=1).get_image(1)


def test_overridden_methods_are_honoured(photos):
    class Mirrored(ImgFolder):
        def get_image(self, i):
            return ImageOps.mirror(super().get_image(i))

    class Negative(SyntheticPairDataset):
        def make_pair(self, img):
            assert min(img.size) == 100
            return img, ImageOps.invert(img)

    class Masked(SyntheticPairDataset):
        def get_pair(self, i, output=()):
            img1, img2, meta = super().get_pair(i, output)
            meta["mask"][:50] = False
            return img1, img2, meta

    sample = PairLoader(SyntheticPairDataset(CatDataset(Mirrored(photos))), norm=None)[0]
    np.testing.assert_array_equal(sample["img1"].permute(1, 2, 0), np.asarray(ImgFolder(photos).get_image(0))[:, ::-1])
    sample = PairLoader(Negative(ImgFolder(photos), "Scale(100)"), norm=None)[0]
    assert (sample["img1"] == 255 - sample["img2"]).all()
    loader = PairLoader(CatPairDataset(Masked(ImgFolder(photos), "Scale(200)", "RandomRotation(40)")), **MEASURED)
    assert not loader[0]["mask"][:50].any()
    assert is_exact(loader_errors(loader, 2))
    np.testing.assert_array_equal(loader[0]["aflow"], loader[0]["aflow"])


@pytest.mark.parametrize("bases", [(ImgFolder, StillPairDataset), (StillPairDataset, ImgFolder)])
def test_still_pairs_by_inheritance(photos, bases):
    class Mine(*bases):
        def __init__(self):
            ImgFolder.__init__(self, photos)
            self.image_pairs = [(0, 1), (2, 0)]

    assert len(Mine()) == 2
    assert [img.size for img in Mine().get_pair(1)[:2]] == [(429, 323), (401, 303)]


def test_precedence_and_users_arrays_are_only_read():
    meta = {"flow": np.full((30, 40, 2), 2, np.float32), "homography": np.eye(3), "mask": np.eye(30, 40) * 0.5}
    for value in meta.values():
        value.flags.writeable = False
    sample = PairLoader(Pairs((IMAGE, IMAGE, meta)), what="flow mask")[0]
    assert sample["mask"].sum() == 30
    assert (sample["flow"][:, sample["mask"]] == 2).all()
    sample = PairLoader(Pairs((IMAGE, IMAGE, {**meta, "aflow": np.full((30, 40, 2), 7)})))[0]
    assert (sample["aflow"][:, sample["mask"]] == 7).all()


@pytest.mark.parametrize(
    ("pair", "message"),
    [
        ((IMAGE, IMAGE, {"aflow": np.zeros((2, 30, 40))}), r"aflow must have shape \(30, 40, 2\).*channels-first"),
        ((IMAGE, IMAGE, {"flow": np.zeros((30, 40, 2)), "mask": np.ones((3, 4))}), "mask must have shape"),
        ((IMAGE, IMAGE, {"homography": np.ones((3, 3))}), "homography is singular"),
        ((IMAGE, IMAGE, {"homography": np.eye(2)}), r"shape \(3, 3\)"),
        ((IMAGE, IMAGE, {"corres": np.ones((5, 3))}), "corres must have shape"),
        ((IMAGE, IMAGE, {"mask": np.ones((30, 40))}), "no ground truth"),
        ((IMAGE.transpose(2, 0, 1), IMAGE, {}), "image 1 must be"),
        ((IMAGE, IMAGE), "must return"),
    ],
)
def test_bad_pairs_are_explained(pair, message):
    with pytest.raises(DataError, match=f"pair 0 .*{message}"):
        PairLoader(Pairs(pair), 16)[0]


def test_images_are_not_pairs():
    with pytest.raises(TypeError, match="auto_pairs"):
        PairLoader(Images(IMAGE))
