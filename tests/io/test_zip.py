"""Zip files as folders: the same samples as from the folder, and refusals by name."""

import os
import shutil
import struct
import zipfile
from concurrent.futures import ThreadPoolExecutor

import fsspec
import numpy as np
import pytest
from helpers import assert_same, save, waves
from scene import frames

import pairdata
from pairdata import DataError, ImgFolder, PairFolders, PairList, PairLoader, PosedFrames, read_flow
from pairdata.cli import main
from pairdata.extend import Folder, open_file
from pairdata.io.storage import archive

REAL = {
    "Sintel": "flow/sintel",
    "KittiFlow": "flow/kitti2015",
    "FlyingChairs": "flow/flyingchairs",
    "MiddleburyFlow": "flow/middlebury",
    "MiddleburyStereo": "stereo/middlebury2014",
    "KittiStereo": "stereo/kitti2015",
    "TartanAir": "depth_pose/tartanair_v2",
    "Colmap": "depth_pose/colmap_dense_toycars",
}


def pack(folder, target, method=zipfile.ZIP_STORED, rename=str):
    """With no entries for directories."""
    with zipfile.ZipFile(target, "w", method) as packed:
        for path in sorted(folder.rglob("*")):
            if path.is_file():
                packed.writestr(rename(path.relative_to(folder).as_posix()), path.read_bytes())
    return target


def zip_of(target, members, method=zipfile.ZIP_STORED):
    with zipfile.ZipFile(target, "w", method) as packed:
        for name, content in members.items():
            packed.writestr(name, content)
    return target


def content_of(path):
    with open_file(str(path)) as file:
        return file.read()


def samples(pairs, **options):
    loader = PairLoader(pairs, 32, seed=0, what="aflow mask name", **options)
    return [loader[i] for i in range(min(len(loader), 3))]


@pytest.fixture(params=["stored", "deflated", "windows", "url", "zip at a url"])
def elsewhere(request, tmp_path_factory):
    """Puts a folder somewhere else, and gives its root there."""
    scratch, memory = tmp_path_factory.mktemp("packed"), fsspec.filesystem("memory")

    def move(folder):
        if request.param == "url":
            memory.put(str(folder), f"/{scratch.name}", recursive=True)
            return f"memory://{scratch.name}"
        if request.param == "windows":
            return f"{pack(folder, scratch / 'a.ZIP', rename=lambda name: f'top/{name}'.replace('/', chr(92)))}/top"
        target = pack(folder, scratch / "a.zip", zipfile.ZIP_DEFLATED * (request.param == "deflated"))
        if request.param == "zip at a url":
            memory.put(str(target), f"/{scratch.name}/a.zip")
            return f"memory://{scratch.name}/a.zip"
        return str(target)

    yield move
    memory.store.clear()


@pytest.fixture
def own(tmp_path):
    root = tmp_path / "own"
    for k, name in enumerate(["x", "x-1", "sub/é"]):
        save(root / f"a/{name}.png", waves((60, 50), seed=k))
        save(root / f"b/{name}.jpg", waves((60, 50), seed=k + 5))
    pairdata.write_flow(root / "x.flo", np.full((50, 60, 2), (1.5, -2)))
    save(root / "lists/pairs.csv", "img1,img2,flow\n../a/x.png,../b/x.jpg,../x.flo\n")
    return root


def test_own_data_is_the_same_from_anywhere(own, elsewhere, tmp_path):
    root = elsewhere(own)
    for make in (
        lambda top: PairFolders(f"{top}/a", f"{top}/b"),
        lambda top: PairList(f"{top}/lists/pairs.csv"),
        lambda top: pairdata.auto_pairs(pairdata.from_spec(str(top))),
    ):
        expected = samples(make(own))
        for cache in (None, tmp_path / "cache", tmp_path / "cache"):
            assert_same(samples(make(root), cache=cache), expected)
    assert ImgFolder(f"{root}/a", recursive=True).imgs == ["sub/é.png", "x-1.png", "x.png"]
    assert read_flow(f"{root}/x.flo")[3, 4].tolist() == [1.5, -2]
    with pytest.raises(FileNotFoundError, match=r"y\.flo: no such file"):
        read_flow(f"{root}/y.flo")


def test_posed_frames_and_aachen_are_the_same_from_anywhere(tmp_path, elsewhere):
    images, depths, *cameras = frames(tmp_path)
    for tag in "pq":
        save(tmp_path / f"images_upright/db/{tag}.jpg", waves((60, 50)))
    (tmp_path / "style_transfer").mkdir()
    shutil.copy(tmp_path / "images_upright/db/q.jpg", tmp_path / "style_transfer/p.jpg.st_1")
    found = []
    for top in (tmp_path, elsewhere(tmp_path)):
        files = ([f"{top}/{path.name}" for path in paths] for paths in (images, depths))
        posed = PosedFrames(*files, *cameras, depth_scale=1)
        found.append(samples(posed) + samples(pairdata.AachenPairs_StyleTransferDayNight(f"{top}/style_transfer")))
    assert_same(*found)


@pytest.mark.parametrize("elsewhere", ["stored", "url"], indirect=True)
@pytest.mark.parametrize("name", REAL)
def test_real_datasets_are_the_same_from_anywhere(data, name, elsewhere):
    folder, moved = (getattr(pairdata, name)(root) for root in (data / REAL[name], elsewhere(data / REAL[name])))
    assert len(folder) == len(moved)
    assert_same(*(PairLoader(pairs, 64, seed=0, what="aflow mask name")[0] for pairs in (folder, moved)))


def test_threads_share_a_zip_file(tmp_path):
    members = {f"{k}.bin": os.urandom(5000) for k in range(200)}
    target = zip_of(tmp_path / "a.zip", members)
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(content_of, [target / name for name in members] * 2)) == [*members.values()] * 2


def test_commands_take_a_zip_file(own, tmp_path):
    target = str(pack(own, tmp_path / "own.zip"))
    assert main(["viz", target, "-n", "1", "--out", str(tmp_path / "page.html")]) == 0
    assert main(["cache", f"PairList('{target}/lists/pairs.csv')", str(tmp_path / "cache"), "-j", "0"]) == 0
    assert len(list(tmp_path.glob("cache/*/*/*.entry"))) == 3


def test_what_counts_as_a_folder(tmp_path):
    np.savez(tmp_path / "index.npz", a=[1])
    save(tmp_path / "named.zip/a.txt", "plain")
    members = {"./a/": "", "a/b.txt": "b", "a.txt": "", "a0": "", "empty/": "", "__MACOSX/a/b.txt": "", "a/._b.txt": ""}
    inside, around = Folder(zip_of(tmp_path / "a.zip", members)), Folder(tmp_path)
    assert inside.files(recursive=True) == ["a.txt", "a/b.txt", "a0"]
    assert [inside.kind(name) for name in ("", "empty", "a0", "a/b", "__MACOSX")] == [
        "folder",
        "folder",
        "file",
        None,
        None,
    ]
    assert around.files(recursive=True) == ["a.zip", "index.npz", "named.zip/a.txt"]
    assert around.kind("index.npz") == "file"
    assert content_of(tmp_path / "a.zip/../named.zip/a.txt") == b"plain"


def test_a_replaced_zip_file_is_read_anew(tmp_path):
    for content in (b"one", b"another"):
        assert content_of(zip_of(tmp_path / "a.zip", {"a": content}) / "a") == content


@pytest.mark.parametrize("name", ["../up.png", "a/../../up.png", "/top.png", "C:/top.png", "..\\up.png"])
def test_a_member_that_leads_out_is_refused(tmp_path, name):
    with pytest.raises(DataError, match=r"a\.zip: the member '.*(up|top)\.png' leads out"):
        ImgFolder(zip_of(tmp_path / "a.zip", {"fine.png": "", name: ""}))


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_damage_anywhere_is_refused_by_name_or_is_harmless(tmp_path, method):
    content, refused = bytes(range(60)) * 2, 0
    whole = zip_of(tmp_path / "a.zip", {"a": content}, method).read_bytes()
    for at in range(len(whole)):
        for kind, damaged in enumerate((whole[:at], whole[:at] + bytes([whole[at] ^ 0xFF]) + whole[at + 1 :])):
            (target := tmp_path / f"{at}-{kind}.zip").write_bytes(damaged)
            try:
                assert content_of(target / "a") == content
                assert kind == 1
            except DataError as error:
                refused += 1
                assert str(error).startswith(str(target))
    assert refused > len(whole) + 60


@pytest.mark.parametrize("name", ["a.flo", "a.flo5", "a.npy"])
def test_a_large_stored_member_is_read_in_place_and_checked(tmp_path, name):
    flow = np.random.default_rng(0).random((150, 160, 2), np.float32)
    pairdata.write_flow(tmp_path / name, flow) if name == "a.flo" else save(tmp_path / name, flow)
    content = (tmp_path / name).read_bytes()
    whole = zip_of(tmp_path / "a.zip", {"before": "x", name: content, "after": "y"}).read_bytes()
    np.testing.assert_array_equal(read_flow(tmp_path / "a.zip" / name), flow)
    assert content_of(tmp_path / "a.zip" / name) == content
    for at in (whole.index(content) + offset for offset in (9000, 100_000, len(content) - 1)):
        (tmp_path / f"{at}.zip").write_bytes(whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :])
        with pytest.raises(DataError, match=f"{at}.zip/{name}: .*checksum"):
            read_flow(tmp_path / f"{at}.zip" / name)


def test_limits_on_members(tmp_path, monkeypatch):
    whole = bytearray(zip_of(tmp_path / "a.zip", {"a": bytes(10**6)}, zipfile.ZIP_DEFLATED).read_bytes())
    for size, cause in ((3 * 10**9, "over the limit"), (10**8 + 1, "over the limit of 100,000,000"), (9, "damaged")):
        struct.pack_into("<I", whole, whole.index(b"PK\1\2") + 24, size)
        (tmp_path / f"{size}.zip").write_bytes(whole)
        with pytest.raises(DataError, match=f"{size}.zip/a: .*{cause}"):
            content_of(tmp_path / f"{size}.zip/a")
    with pytest.raises(DataError, match=r"b\.zip/a: .*method 12"):
        content_of(zip_of(tmp_path / "b.zip", {"a": "a"}, zipfile.ZIP_BZIP2) / "a")
    monkeypatch.setattr(archive, "MAX_MEMBER_BYTES", 10)
    with pytest.raises(DataError, match=r"c\.zip/a: it unpacks to 11 bytes"):
        content_of(zip_of(tmp_path / "c.zip", {"a": bytes(11)}) / "a")
