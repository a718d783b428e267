"""Packs: what goes in comes out, shrinking keeps the labels, and a run can be stopped."""

import errno
import json
import os
import pickle
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from benchmarks import colours_as_flow, kitti_test_set
from helpers import REAL, Images, Pairs, is_exact, loader_errors, save, waves
from PIL import Image
from scene import frames

import pairdata as p
from pairdata import DataError, Packed, PairLoader
from pairdata.cli import main
from pairdata.packing import folder as pack_folder
from pairdata.packing import run as pack_run

DENSE = "aflow visible occlusion_known aflow21 visible21 occlusion_known21 real1 real2 homography corres"
FACTS = "index name source overlap size1 source_from_img2"
POSES = "K1 K2 T_1to2 depth1 depth2"


def pack(dataset, folder, **options):
    return p.pack(dataset, folder, **{"workers": 0, "progress": False, **options})


def assert_same(first, second):
    assert first.keys() == second.keys()
    for key, value in first.items():
        np.testing.assert_array_equal(second[key], value, err_msg=key, strict=True)


def assert_same_samples(original, packed, what, crop=48, **options):
    assert len(packed) == original.npairs
    options = {"distort": "RandomRotation(20)", "on_empty": "blank", "seed": 3, **options}
    loaders = [PairLoader(each, crop, what=what, **options) for each in (original, packed)]
    for index in range(min(len(packed), 4)):
        assert_same(*(loader[1, index] for loader in loaders))


@pytest.fixture(scope="module")
def traced(tmp_path_factory):
    return p.PosedFrames(*frames(tmp_path_factory.mktemp("traced"), 4), depth_scale=1)


@pytest.fixture
def table(tmp_path):
    """A clip of four frames with every kind of map, and then a homography and matches on the same images."""
    root, rng = tmp_path / "table", np.random.default_rng(0)
    root.mkdir()
    rows = ["img1,img2,flow,mask,occluded,mask2,homography,corres,seg1,scene"]
    for k in range(4):
        save(root / f"{k}.png", waves((120, 64), 12)[:, 12 - 3 * k : 108 - 3 * k])
    for k in range(3):
        p.write_flow(root / f"{k}.flo", np.full((64, 96, 2), (3, 0.01 * k), np.float32))
        for name in ("mask", "occluded", "mask2"):
            save(root / f"{name}{k}.png", rng.random((64, 96)) < (0.1 if name == "occluded" else 0.9))
        rows.append(f"{k}.png,{k + 1}.png,{k}.flo,mask{k}.png,occluded{k}.png,mask2{k}.png,,,seg.npy,clip")
    np.save(root / "seg.npy", rng.integers(0, 70000, (32, 48)))
    np.savetxt(root / "h.txt", [[1, 0, 6], [0, 1, 0], [0, 0, 1]])
    points = rng.uniform(10, 54, (40, 2))
    np.savetxt(root / "m.txt", np.hstack([points, points + np.array([9, 0])]))
    rows += ["0.png,2.png,,,,,h.txt,,seg.npy,clip", "0.png,3.png,,,,,,m.txt,seg.npy,clip"]
    return p.PairList(save(root / "pairs.csv", "\n".join(rows)))


def members(folder):
    return [name for shard in folder.glob("data-*.zip") for name in zipfile.ZipFile(shard).namelist()]


@pytest.mark.parametrize("name", REAL)
def test_real_samples_come_out_bit_for_bit(data, tmp_path, name):
    original = REAL[name][0](data)
    original = original.subset(range(min(len(original), 2)))
    packed = pack(original, tmp_path)
    assert_same_samples(original, packed, f"{DENSE} {FACTS}", 96)
    assert_same_samples(original, packed, f"aflow visible {POSES}", 96)


def test_a_table_with_every_kind_of_truth(table, tmp_path):
    packed = pack(table, tmp_path / "pack")
    for start in (0, 3):
        chosen = range(start, 5)
        what = f"{DENSE} {FACTS} scene"
        assert_same_samples(table.subset(chosen), packed.subset(chosen), what, carry={"seg1": "nearest"})
    assert sum("image" in name for name in members(tmp_path / "pack")) == 4


def test_clips_stay_clips(table, tmp_path):
    rows = (tmp_path / "table/pairs.csv").read_text().splitlines()[:4]
    clip = p.PairList(save(tmp_path / "table/clip.csv", "\n".join(rows)))
    assert_same(*(p.MultiViewLoader(each, 3, 32, seed=0)[1] for each in (clip, pack(clip, tmp_path / "pack"))))


def test_scenes_stay_scenes(traced, table, tmp_path):
    original = (traced.named("room") + table).subset([3, len(traced), 0, 5, 1, 2, 3, len(traced) + 1])
    packed = pack(original, tmp_path / "pack", workers=2)
    assert_same_samples(original, packed, f"{DENSE} {FACTS} {POSES}")
    assert list(packed.scenes().values()) == list(original.scenes().values()) == [6, 2]
    assert sorted(map(len, packed.split(0.5))) == [2, 6]
    assert len(packed.balanced(5)) == 10
    for order in ("overlap", "sequence"):
        posed = (each.subset([0, 2, 3, 4, 5]) for each in (original, packed))
        assert_same(
            *(p.MultiViewLoader(each, 3, 32, what="points aflow name", order=order, seed=0)[0] for each in posed)
        )
    again = pack(pickle.loads(pickle.dumps(packed)), tmp_path / "again")
    assert_same_samples(original, again, f"{DENSE} {FACTS} {POSES}", cache=tmp_path / "cache")
    assert repr(p.from_spec(repr(packed))) == f"Packed({str(tmp_path / 'pack')!r})"


def test_check_evaluate_and_overlaps_work_on_a_pack(traced, tmp_path):
    packed = pack(traced, tmp_path)
    assert len(packed.with_overlap(0.8)) == len(traced.with_overlap(0.8))
    assert p.check(packed, n=2, workers=0, progress=False).ok
    scores = [p.evaluate(each, "dis", "flow", n=2) for each in (traced, packed)]
    assert dict(scores[0]) == dict(scores[1])
    assert packed.summary().ground_truth == {"depth and cameras": len(traced)}
    assert packed.summary().frames == 4


def test_a_benchmark_keeps_its_protocol_and_a_shrunk_one_is_noted(data, tmp_path):
    sintel = p.Sintel(data / "flow/sintel")
    original, packed = (p.evaluate(each, "dis") for each in (sintel, pack(sintel, tmp_path / "whole")))
    assert packed.protocol.name == "sintel"
    np.testing.assert_equal(dict(packed), dict(original))
    small = pack(sintel, tmp_path / "small", max_side=300)
    assert "shrunk to 300 px" in " ".join(p.evaluate(small, "dis").notes)
    assert "shrunk" in str(small.summary())


def test_nothing_tells_where_the_original_was_and_other_programs_read_it(traced, tmp_path):
    pack(traced, tmp_path)
    for file in tmp_path.iterdir():
        assert os.path.dirname(traced.root).encode() not in file.read_bytes()
    frame = json.loads(zipfile.ZipFile(tmp_path / "index.zip").read("0/frames.jsonl").splitlines()[0])
    shard, member = frame["image"]["file"].split("/")
    with zipfile.ZipFile(tmp_path / shard) as archive:
        assert {entry.compress_type for entry in archive.infolist()} == {zipfile.ZIP_STORED}
        np.testing.assert_array_equal(Image.open(archive.open(member)), Image.open(f"{traced.root}/{frame['name']}"))


def test_pairs_without_ground_truth_stay_so(table, tmp_path):
    unknown = p.PairList(save(tmp_path / "table/test.csv", "img1,img2,truth\n0.png,1.png,unknown"))
    packed = pack(unknown, tmp_path / "pack")
    assert_same_samples(unknown, packed, DENSE)
    assert packed.summary().ground_truth == {"unknown": 1}


def test_a_pack_of_version_1_opens():
    """It has a posed pair, which was shrunk by half, and a flow pair. Both are 16 x 12, and move by 2 px."""
    loader = PairLoader(Packed(Path(__file__).with_name("pack_version_1")), what="flow K1 source", norm=None)
    posed, flow = loader[0], loader[1]
    np.testing.assert_allclose(posed["K1"], [[20, 0, 7.5], [0, 20, 5.5], [0, 0, 1]])
    for sample in (posed, flow):
        np.testing.assert_allclose(sample["flow"], np.broadcast_to([[[2]], [[0]]], (2, 12, 16)), atol=1e-3)
        assert sample["img1"][:, 5, 5].tolist() == pytest.approx([200, 100, 50], abs=2)
    assert (posed["source"], flow["source"]) == ("PosedFrames", "PairList")


def test_photographs_turned_or_with_holes(tmp_path):
    exif = Image.Exif()
    exif[274] = 6
    for name in ("a.jpg", "b.png"):
        Image.fromarray(waves((90, 60))).save(tmp_path / name, exif=exif)
    holes = waves((90, 60))[..., 0].astype(np.float32) / 255
    holes[20:30] = np.nan
    cv2.imwrite(str(tmp_path / "c.tif"), holes)
    images = p.ImgFolder(tmp_path)
    packed = pack(images, tmp_path / "pack")
    assert not hasattr(packed, "get_pair")
    assert_same_samples(p.auto_pairs(images), p.auto_pairs(packed), "aflow visible real1 name")
    assert (tmp_path / "a.jpg").read_bytes() in (tmp_path / "pack/data-00000.zip").read_bytes()
    assert pack(images, tmp_path / "small", max_side=45).get_image(0).size == (30, 45)


def test_a_users_own_pairs(traced, tmp_path):
    own = [traced.get_pair(0, POSES), traced.get_pair(1, "flow mask occluded flow21")]
    for image, _, meta in own:
        meta["weight1"] = np.asarray(image)[..., :2] / 7
    original = Pairs(*own)
    packed = pack(original, tmp_path)
    assert_same_samples(original, packed, f"{DENSE} {POSES} name", carry={"weight1": "linear"})


@pytest.mark.parametrize("kind", ["homography", "occluders", "posed"])
def test_a_loaders_samples_are_kept(traced, tmp_path, kind):
    jitter = "RandomRotation(30), ColorJitter(0.3)" + ", RandomOccluders()" * (kind != "homography")
    pairs = traced.subset([0, 1]) if kind == "posed" else p.SyntheticPairDataset(Images(waves((99, 80))))
    options = {"what": f"{DENSE} {POSES} name source", "norm": None}
    loader = PairLoader(pairs, 64, distort=jitter, seed=5, **options)
    packed = pack(loader, tmp_path)
    expected, found = loader[0], PairLoader(packed, **options)[0]
    for key, value in expected.items():
        if key in ("name", "source", "img1", "img2", "real1", "real2"):
            np.testing.assert_array_equal(found[key], value)
        elif value.dtype == bool:  # At the rim of the fill, the nearest pixel now decides.
            assert (found[key] != value).mean() < 0.01, key
        else:
            np.testing.assert_allclose(found[key], value, atol=1e-3, err_msg=key)
    with pytest.raises(TypeError, match="only has pairs"):
        p.MultiViewLoader(packed, 2, 16)


@pytest.mark.parametrize("kind", ["posed", "flow", "homography", "lens"])
def test_shrunk_labels_agree_with_the_pixels(traced, tmp_path, kind):
    original = traced.subset([0, 1])
    if kind == "flow":
        original = Pairs(traced.get_pair(0, "flow mask occluded"))
    elif kind == "homography":
        original = p.SyntheticPairDataset(Images(waves((300, 240))), distort="RandomTilting(0.3)")
    elif kind == "lens":
        lens = (-0.2, 0.05, 0.003, -0.002)
        original = p.PosedFrames(*frames(tmp_path, 2, distortion=lens), depth_scale=1, distortion=lens)
    packed = pack(original, tmp_path / "pack", max_side=200)
    assert max(packed.get_pair(0)[0].size) == 200
    assert is_exact(loader_errors(PairLoader(packed, what="aflow visible", norm=None, seed=0), 2))


def test_shrinking_makes_no_new_motion_at_an_edge(tmp_path):
    image, flow, depth = waves((200, 100)), np.zeros((100, 200, 2), np.float32), np.full((100, 200), 4.1, np.float32)
    flow[:, 77:, 0], depth[:, 77:] = 10, 2.05
    save(tmp_path / "a.png", image)
    np.save(tmp_path / "a.npy", depth)
    poses = [[0, 0, 0, 0, 0, 0, 1], [-0.205, 0, 0, 0, 0, 0, 1]]
    files = [[tmp_path / "a.png"] * 2, [tmp_path / "a.npy"] * 2]
    posed = p.PosedFrames(*files, poses, (200, 200, 99.5, 49.5), depth_scale=1, pairs=[(0, 1)])
    packed = pack(Pairs((image, image, {"flow": flow})) + posed, tmp_path / "pack", max_side=60)
    for index, motions in enumerate([(0, 3), (3, 6)]):
        found = PairLoader(packed, what="flow")[index]["flow"][0]
        np.testing.assert_allclose(found, np.broadcast_to(np.where(np.arange(60) < 23, *motions), (30, 60)), atol=2e-3)


def test_skip_leaves_out_what_check_found(table, tmp_path, capsys):
    p.write_flow(f"{table.root}/1.flo", np.full((64, 96, 2), (-3, 0), np.float32))
    os.remove(f"{table.root}/m.txt")
    report = p.check(table, workers=0, progress=False)
    assert report.sound == [0, 2, 3]
    save(tmp_path / "report.json", report.to_json())
    assert main(["pack", repr(table), str(tmp_path / "pack"), "--skip", str(tmp_path / "report.json"), "-j0"]) == 0
    printed = capsys.readouterr()
    assert "Packing 3 pairs into about" in printed.err
    assert "found faulty by `check`: 2, such as 1.png -> 2.png" in printed.out
    assert_same_samples(table.subset(report.sound), Packed(tmp_path / "pack"), "aflow name")
    with pytest.raises(DataError, match="about other pairs"):
        pack(table.subset([4, 3, 2, 1, 0]), tmp_path / "other", skip=report)


def test_a_pack_does_not_warn_of_an_image_that_it_left_out(table, tmp_path):
    save(Path(table.root) / "0.png", "no image")
    assert any("cannot be read" in caution for caution in table.summary().cautions)
    report = p.check(table, workers=0, progress=False)
    with pytest.raises(TypeError, match="skip takes the report"):
        pack(table, tmp_path / "pack", skip=report.sound)
    pack(table, tmp_path / "pack", skip=report, workers=0)
    assert Packed(tmp_path / "pack").summary().cautions == []
    with pytest.raises(DataError, match="Open it with Packed"):
        p.recipes.raft(tmp_path / "pack")


def test_an_unreadable_frame_stops_the_run_or_is_counted(tmp_path):
    images, depths, *cameras = frames(tmp_path, 3)
    original = p.PosedFrames(images, depths, *cameras, depth_scale=1, pairs=[(0, 1), (1, 2), (2, 1)])
    save(tmp_path / os.path.basename(depths[0]), "no depth")
    with pytest.raises(DataError, match="--on-error skip"):
        pack(original, tmp_path / "pack")
    with pytest.warns(UserWarning, match="left out of the pack"):
        packed = pack(original, tmp_path / "pack", on_error="skip")
    assert packed.summary().left_out[0]["count"] == 1
    assert_same_samples(original.subset([1, 2]), packed, "aflow name")


@pytest.fixture
def small_shards(monkeypatch):
    monkeypatch.setattr(pack_run, "_LEAST_SHARD_BYTES", 20_000)


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir() if file.is_file()}


def test_a_run_goes_on_after_a_full_disk(table, tmp_path, small_shards, monkeypatch):
    pack(table, tmp_path / "whole")
    add, written = pack_folder._add, []  # noqa: SLF001

    def add_until_full(archive, name, data):
        written.append(name)
        if len(written) == 12:
            raise OSError(errno.ENOSPC, "No space left on device")
        add(archive, name, data)

    monkeypatch.setattr(pack_folder, "_add", add_until_full)
    with pytest.raises(OSError, match="run the same command to resume"):
        pack(table, tmp_path / "stopped")
    with pytest.raises(DataError, match="stopped: the pack is unfinished"):
        Packed(tmp_path / "stopped")
    with pytest.raises(DataError, match="with other options"):
        pack(table, tmp_path / "stopped", max_side=50)
    first = (tmp_path / "stopped/data-00000.zip").stat().st_mtime_ns
    pack(table, tmp_path / "stopped")
    assert (tmp_path / "stopped/data-00000.zip").stat().st_mtime_ns == first
    assert contents(tmp_path / "stopped") == contents(tmp_path / "whole")


def test_ranks_share_the_work(table, tmp_path):
    torchrun = "-m torch.distributed.run --standalone --local-addr=127.0.0.1 --nproc-per-node=2 -m pairdata pack"
    subprocess.run([sys.executable, *torchrun.split(), repr(table), tmp_path / "pack"], check=True, timeout=200)
    assert len(list(tmp_path.glob("pack/data-*.zip"))) == 2
    assert_same_samples(table, Packed(tmp_path / "pack"), DENSE)


def test_other_files_are_never_overwritten(table, tmp_path):
    before = contents(tmp_path / "table")
    with pytest.raises(DataError, match="holds other files"):
        pack(table, tmp_path / "table")
    save(tmp_path / "table/pack.json", '{"format": "zip"}')
    with pytest.raises(DataError, match="some other program's"):
        pack(table, tmp_path / "table")
    assert contents(tmp_path / "table") == before | {"pack.json": b'{"format": "zip"}'}


def flip_a_byte(path, place):
    data = bytearray(path.read_bytes())
    data[place] ^= 1
    path.write_bytes(data)


DAMAGE = {
    "no pack.json": lambda folder: (folder / "pack.json").unlink(),
    "damaged: pack.json": lambda folder: save(folder / "pack.json", "{"),
    "version 2, which is newer": lambda folder: save(folder / "pack.json", '{"format": "pairdata pack", "version": 2}'),
    "data-00000.zip is missing": lambda folder: (folder / "data-00000.zip").unlink(),
    "data-00000.zip has 9 bytes": lambda folder: os.truncate(folder / "data-00000.zip", 9),
    "damaged.*pairs.jsonl": lambda folder: flip_a_byte(folder / "index.zip", 100),
    "000000-image.tif": lambda folder: flip_a_byte(folder / "data-00000.zip", 900),
}


@pytest.mark.parametrize("message", DAMAGE)
def test_damage_is_refused_by_name(table, tmp_path, message):
    pack(table, tmp_path / "pack")
    shutil.move(tmp_path / "pack", tmp_path / "moved")
    DAMAGE[message](tmp_path / "moved")
    with pytest.raises(DataError, match=f"moved.*{message}"):
        PairLoader(Packed(tmp_path / "moved"))[0]


def test_a_pair_costs_no_stat_and_at_most_two_reads_for_each_file(traced, tmp_path, monkeypatch):
    from pairdata.io.storage.zip_source import LocalZip

    loader = PairLoader(pack(traced, tmp_path), 64, what="aflow visible", seed=0)
    loader[0]
    reads, read_range = [], LocalZip.read_range
    monkeypatch.setattr(LocalZip, "read_range", lambda *arguments: reads.append(1) or read_range(*arguments))
    with monkeypatch.context() as patched:
        patched.setattr(os, "stat", None)
        assert torch.is_tensor(loader[len(loader) - 1]["img1"])
    assert 0 < len(reads) <= 2 * 4


def test_occluders_keep_their_dense_labels_on_listed_matches(table, tmp_path):
    what = "aflow visible occlusion_known"
    loader = PairLoader(table.subset([4]), 48, distort="RandomOccluders(2, (0.3, 0.3))", what=what, seed=0)
    original, packed = loader[0], PairLoader(pack(loader, tmp_path / "pack"), what=what)[0]
    assert np.isfinite(original["aflow"][0]).sum() > 200  # There are only 40 matches.
    np.testing.assert_allclose(packed["aflow"], original["aflow"], atol=1e-3)
    np.testing.assert_array_equal(packed["visible"], original["visible"])


def two_way_table(root, count):
    """Each of `count` scenes has a pair in both directions. All images are equal, and no scene is named."""
    rows = ["img1,img2"]
    for k in range(count):
        for side in "ab":
            save(root / f"{side}{k}.png", waves((32, 24)))
        rows += [f"a{k}.png,b{k}.png", f"b{k}.png,a{k}.png"]
    return p.PairList(save(root / "pairs.csv", "\n".join(rows)))


def names_in(dataset):
    return [sample["name"] for sample in PairLoader(dataset, what="name")]


@pytest.mark.parametrize("seed", range(4))
def test_crops_of_one_image_stay_on_one_side_of_a_split(tmp_path, seed):
    loader = PairLoader(two_way_table(tmp_path, 4), 16, distort="PixelNoise()", seed=0)
    parts = pack(loader, tmp_path / "pack").split(0.5, seed)
    first, second = ({image for name in names_in(part) for image in name.split(" -> ")} for part in parts)
    assert len(first) == len(second) == 4
    assert first.isdisjoint(second)


def test_a_seed_splits_a_pack_as_it_splits_the_original(tmp_path):
    scenes = [p.PosedFrames(*frames(tmp_path / name, 2), depth_scale=1) for name in ("z/a", "y/b", "x/c")]
    original = p.CatPairDataset(two_way_table(tmp_path, 3), *scenes)
    packed = pack(original, tmp_path / "pack")
    for seed in range(6):
        assert packed.split(0.5, seed)[0].indices.tolist() == original.split(0.5, seed)[0].indices.tolist()
    assert packed.summary().frames == 12


def test_a_pack_of_a_shrunk_pack_is_still_called_shrunk(table, tmp_path):
    shrunk = pack(table.subset([0]), tmp_path / "shrunk", max_side=48)
    for name, again in {"dataset": shrunk, "loader": PairLoader(shrunk)}.items():
        packed = pack(again, tmp_path / name)
        assert "over 48 px were shrunk" in str(packed.summary())
        assert "shrunk to 48 px" in str(p.evaluate(packed, "dis"))


class Shifted:
    npairs = 1

    def __init__(self, shift):
        self.shift = shift

    def get_pair(self, i, output=()):
        scene = waves((64, 32))
        return scene[:, :48], scene[:, self.shift :][:, :48], {"flow": np.full((32, 48, 2), (-self.shift, 0.0))}


def test_an_earlier_pack_is_never_returned_in_silence(tmp_path):
    pack(Shifted(8), tmp_path / "pack")
    with pytest.raises(DataError, match="other data"):
        pack(Shifted(4), tmp_path / "pack")
    with pytest.warns(UserWarning, match="already holds this pack"):
        pack(Shifted(8), tmp_path / "pack")


def test_the_originals_cautions_come_along(table, tmp_path):
    with pytest.warns(UserWarning, match="taken for aligned pairs"):
        pairs = p.PairList(save(tmp_path / "table/doubtful.csv", "img1,img2,flow\n0.png,1.png,\n"))
    with pytest.warns(UserWarning, match="taken for aligned pairs.*dataset that was packed"):
        pack(pairs, tmp_path / "pack")


def test_predicting_on_a_packed_test_set_says_that_it_gives_no_submission(tmp_path):
    packed = pack(p.KittiFlow(kitti_test_set(tmp_path / "kitti", 1), split="test"), tmp_path / "pack")
    with pytest.warns(UserWarning, match="Not a submission"):
        assert not p.predict(packed, colours_as_flow, tmp_path / "out", progress=False).is_complete
