"""Archives as other programs write them, what reading them costs, and the errors for those that are not read."""

import io
import os
import struct
import tarfile
import tracemalloc
import warnings
import zipfile
import zlib
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import fsspec
import inflate64
import numpy as np
import pytest
from helpers import assert_same, save, waves

import pairdata
from pairdata import DataError, ImgFolder, PairList, PairLoader, Sintel, read_flow
from pairdata.extend import Folder, open_file, read_numbers
from pairdata.io.storage import stored_member, zip_source
from pairdata.io.storage.recent import RECENT_FILES
from pairdata.io.storage.unreadable import archive_advice

DEFLATE64, UTF8 = 9, 0x800


class Entry(NamedTuple):
    name: bytes
    content: bytes = b"content"
    packed: bytes | None = None
    method: int = zipfile.ZIP_STORED
    extra: bytes = b""
    flags: int = 0
    part: int = 0
    gap: int = 0  # A hole of so many bytes follows.


def write_zip(path, entries, part=0):
    """Write a zip file byte by byte, with offsets that wrap at 4 GB."""
    directory = b""
    with open(path, "wb") as file:
        for entry in entries:
            packed = entry.content if entry.packed is None else entry.packed
            sizes = len(packed), len(entry.content), len(entry.name), len(entry.extra)
            fields = struct.pack("<5H3I2H", 21, entry.flags, entry.method, 0, 33, zlib.crc32(entry.content), *sizes)
            place = struct.pack("<3H2I", 0, entry.part, 0, 0, file.tell() % 2**32)
            directory += b"PK\1\2\x15\0" + fields + place + entry.name + entry.extra
            file.write(b"PK\3\4" + fields + entry.name + entry.extra + packed)
            file.seek(entry.gap, os.SEEK_CUR)
        end = struct.pack("<4H2IH", part, part, len(entries), len(entries), len(directory), file.tell() % 2**32, 0)
        file.write(directory + b"PK\5\6" + end)
    return path


def content_of(path):
    with open_file(str(path)) as file:
        return file.read()


def deflate64(content):
    deflater = inflate64.Deflater()
    return deflater.deflate(content) + deflater.flush()


def noise(size, seed=0):
    return np.random.default_rng(seed).bytes(size)


@pytest.fixture
def memory():
    system = fsspec.filesystem("memory")
    yield system
    system.store.clear()


def test_deflate64_reaches_further_back_than_deflate(tmp_path):
    start = noise(45_000)
    # A stored block, and then a last block with fixed codes that copies three bytes from 40,000 back.
    bits = "1" + "10" + "0000001" + "11110" + f"{40_000 - 32_769:014b}"[::-1] + "0000000"
    packed = struct.pack("<BHH", 0, len(start), len(start) ^ 0xFFFF) + start + int(bits[::-1], 2).to_bytes(5, "little")
    content = start + start[5000:5003]
    assert content_of(write_zip(tmp_path / "a.zip", [Entry(b"a", content, packed, DEFLATE64)]) / "a") == content


def test_threads_read_deflate64_members_of_any_size(tmp_path):
    contents = [noise(size, size) * 3 for size in (0, 1, 1000, 1024, 50_000, *range(200_000, 200_008))]
    entries = [Entry(b"%d" % k, content, deflate64(content), DEFLATE64) for k, content in enumerate(contents)]
    target = write_zip(tmp_path / "a.zip", entries)
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(content_of, [target / str(k) for k in range(len(contents))])) == contents


def test_a_damaged_deflate64_member_is_refused(tmp_path):
    content = noise(3000) * 2
    packed = deflate64(content)
    for k, damaged in enumerate((packed[:2000], packed[:900] + b"wrong" + packed[905:], b"\xff" * 50, b"")):
        with pytest.raises(DataError, match=rf"{k}\.zip/a: "):
            content_of(write_zip(tmp_path / f"{k}.zip", [Entry(b"a", content, damaged, DEFLATE64)]) / "a")


@pytest.mark.parametrize("method", [zipfile.ZIP_DEFLATED, DEFLATE64])
def test_a_member_that_lies_about_its_size_takes_little_memory(tmp_path, method):
    packer = inflate64.Deflater() if method == DEFLATE64 else zlib.compressobj(1, wbits=-15)
    feed = packer.deflate if method == DEFLATE64 else packer.compress
    packed = b"".join(feed(bytes(10**7)) for _ in range(20)) + packer.flush()
    target = write_zip(tmp_path / "a.zip", [Entry(b"a", b"ten bytes.", packed, method)])
    tracemalloc.start()
    try:
        with pytest.raises(DataError, match="checksum"):
            content_of(target / "a")
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 100_000_000  # The stream holds 200 MB.


def test_reading_deflate64_leaks_no_memory(tmp_path):
    content = noise(1_000_000)
    target = write_zip(tmp_path / "a.zip", [Entry(b"a", content, deflate64(content), DEFLATE64)])
    tracemalloc.start()
    try:
        for _ in range(3):
            assert content_of(target / "a") == content
            RECENT_FILES.clear()
        kept, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert kept < 300_000


def listed(target, entries):
    """Return the names in a new zip file, and the warnings of listing it twice."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for time in (1, 2):
            os.utime(write_zip(target, entries), (time, time))
            names = Folder(target).files(recursive=True)
    return names, [str(warning.message) for warning in caught]


@pytest.mark.parametrize(
    ("code_page", "names"),
    [
        ("cp932", ["photos/表1.png", "photos/表2.png", "photos/裏1.png", "photos/裏2.png"]),
        ("cp932", ["ソ1.png", "a.png"]),
        ("cp932", ["data\\性能\\a.png"]),
        ("cp932", ["テスト/1.png"]),
        ("cp950", ["照片/許功蓋.jpg", "照片/台北.jpg"]),
        ("gbk", ["照片/北京.jpg", "照片/上海.jpg"]),
        ("cp949", ["사진/서울.jpg", "사진/부산.jpg"]),
        ("cp866", ["фото/Москва.jpg", "фото/улица.jpg"]),
        ("cp437", ["über.png"]),
        ("cp437", ["niño.jpg", "año/1.jpg"]),
        ("cp437", ["Ångström.png", "10µm.png"]),
        ("cp437", ["résumé\\b.png", "Fuß\\1.png"]),
    ],
)
def test_names_in_a_code_page_are_decoded_with_one_warning(tmp_path, code_page, names):
    found, told = listed(tmp_path / "a.zip", [Entry(name.encode(code_page), name.encode()) for name in names])
    assert found == sorted(name.replace("\\", "/") for name in names)
    assert [content_of(tmp_path / "a.zip" / name).decode() for name in names] == names
    assert len(told) == 1
    assert f"code page {code_page} was guessed" in told[0]


def test_utf8_names_need_no_guess_and_stay_beside_a_code_page(tmp_path):
    entries = [Entry("café.png".encode()), Entry("表.png".encode(), flags=UTF8)]
    assert listed(tmp_path / "a.zip", entries) == (["café.png", "表.png"], [])
    names, _ = listed(tmp_path / "b.zip", [*entries, Entry("写真/ソファ.jpg".encode("cp932"))])
    assert names == ["café.png", "写真/ソファ.jpg", "表.png"]


def test_a_folder_whose_name_is_utf8_by_chance_stays_one_folder(tmp_path):
    names = ["图片/1.jpg", "图片/上海的照片.jpg", "图片/北京的照片.jpg"]
    assert names[0].encode("gbk").decode("utf-8") != names[0]
    assert listed(tmp_path / "a.zip", [Entry(name.encode("gbk")) for name in names])[0] == names


def unicode_path(plain, name):
    other_field = struct.pack("<HH", 0x9999, 3) + b"abc"
    field = struct.pack("<BI", 1, zlib.crc32(plain)) + name.encode()
    return other_field + struct.pack("<HH", 0x7075, len(field)) + field


def test_the_unicode_path_is_used_if_its_checksum_fits(tmp_path):
    plain = "Łódź.png".encode("cp852")
    entries = [
        Entry(plain, extra=unicode_path(plain, "Łódź.png")),
        Entry(b"?.png", extra=unicode_path(b"?.png", "表.png")),
        Entry(b"renamed.png", extra=unicode_path(b"old.png", "old.png")),
    ]
    assert listed(tmp_path / "a.zip", entries) == (["renamed.png", "Łódź.png", "表.png"], [])
    with pytest.raises(DataError, match="leads out"):
        listed(tmp_path / "b.zip", [Entry(b"a", extra=unicode_path(b"a", "../a"))])


@pytest.mark.parametrize("scheme", ["memory", "file"])
def test_a_double_colon_at_a_url_is_part_of_a_name(tmp_path, memory, scheme):
    save(tmp_path / "day::1/cam::1.png", waves((32, 24)))
    image = (tmp_path / "day::1/cam::1.png").read_bytes()
    packed = write_zip(tmp_path / "day::1/a::b.zip", [Entry(b"cam::2.png", image)]).read_bytes()
    memory.pipe({f"{tmp_path}/day::1/cam::1.png": image, f"{tmp_path}/day::1/a::b.zip": packed})
    for inside in ("", "/day::1", "/day::1/a::b.zip"):
        images = ImgFolder(f"{scheme}://{tmp_path}{inside}", recursive=True)
        assert len(images) == 1
        np.testing.assert_array_equal(images.get_image(0), waves((32, 24)))


def write_tar(path):
    flow = b"PIEH" + struct.pack("<2i2f", 1, 1, 3, 4)
    info = tarfile.TarInfo("photos/a.flo")
    info.size = len(flow)
    with tarfile.open(path, "w") as packed:
        packed.addfile(info, io.BytesIO(flow))
    return path


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("a.tar", "tar file.*tar -xf"),
        ("a.tar.gz", "tar file.*tar -xf"),
        ("A.TGZ", "tar file.*tar -xf"),
        ("a.z01", "split zip file.*7z x"),
        ("a.zip.001", "split zip file.*cat "),
    ],
)
@pytest.mark.parametrize("is_remote", [False, True])
def test_an_unreadable_archive_is_named_with_its_remedy(tmp_path, memory, name, words, is_remote):
    content = write_tar(tmp_path / name).read_bytes()  # Only the name tells the kind.
    memory.pipe(f"/{tmp_path.name}/{name}", content)
    top = f"memory://{tmp_path.name}" if is_remote else str(tmp_path)
    for read in (read_flow, read_numbers, content_of):
        with pytest.raises(DataError, match=f"photos/a.flo: '{name}' is .*{words}"):
            read(f"{top}/{name}/photos/a.flo")
    advice = archive_advice(f"{top}/{name}")
    assert advice.startswith(f"'{name}' is ")
    assert archive_advice(top) == archive_advice(f"{top}/{name}/photos") == advice


def test_other_paths_get_no_advice(tmp_path):
    save(tmp_path / "folder.tar/a.txt", "")
    save(tmp_path / "deeper/b.tar", "")
    save(tmp_path / ".hidden.tar", "")
    save(tmp_path / "empty.zip", "")
    write_zip(tmp_path / "a.zip", [Entry(b"a/b")])
    for name in ("", "folder.tar", "folder.tar/absent", "absent.tar", "absent.zip/a", "a.zip", "a.zip/a", "empty.zip"):
        assert archive_advice(str(tmp_path / name)) == ""
    assert archive_advice("nonsense://a") == ""
    with pytest.raises(FileNotFoundError, match="no such file"):
        read_flow(tmp_path / "folder.tar/a.flo")


def test_a_tar_url_serves_one_file_but_no_folder(tmp_path):
    target = write_tar(tmp_path / "a.tar")
    assert read_flow(f"tar://photos/a.flo::{target}").tolist() == [[[3, 4]]]
    for url in (f"tar://photos::{target}", f"tar://::{target}"):
        with pytest.raises(DataError, match=r"tar file.*tar -xf"):
            ImgFolder(url)
        assert "tar -xf" in archive_advice(url)
    with pytest.raises(DataError, match=r"tar file.*tar -xf"):
        read_flow(f"tar://photos::{target}/a.flo")


def test_a_split_zip_file_is_refused_by_its_usual_name(tmp_path):
    whole = write_zip(tmp_path / "whole", [Entry(b"a.png", noise(500))], part=1).read_bytes()
    (tmp_path / "cut.zip").write_bytes(whole[300:])
    write_zip(tmp_path / "between.zip", [Entry(b"a.png"), Entry(b"b.png", part=1)], part=1)
    locator = b"PK\6\7" + struct.pack("<IQI", 2, 0, 3)
    (tmp_path / "large.zip").write_bytes(whole[:-22] + locator + whole[-22:])
    for name in ("cut.zip", "between.zip", "large.zip"):
        with pytest.raises(DataError, match=f"{name}: .*split zip file.*7z x"):
            ImgFolder(tmp_path / name)
    assert "'cut.zip' is the last part of a split zip file" in archive_advice(str(tmp_path / "cut.zip/photos"))
    (tmp_path / "pieces.zip.001").write_bytes(whole[:300])
    assert "'pieces.zip.001' is a part of a split zip file" in archive_advice(str(tmp_path / "pieces.zip/photos"))


def test_a_whole_zip_file_may_count_its_parts_from_one_or_follow_a_program(tmp_path):
    assert content_of(write_zip(tmp_path / "a.zip", [Entry(b"a")], part=1) / "a") == b"content"
    (tmp_path / "b.zip").write_bytes(b"a program" + write_zip(tmp_path / "c.zip", [Entry(b"a")]).read_bytes())
    assert content_of(tmp_path / "b.zip/a") == b"content"


def test_a_zip_file_whose_offsets_wrap_is_refused(tmp_path):
    target = write_zip(tmp_path / "a.zip", [Entry(b"a.png", gap=2**32), Entry(b"b.png")])  # A sparse file.
    with pytest.raises(DataError, match=r"a\.zip: .*macOS Finder.*Unpack"):
        ImgFolder(target)
    for path in (tmp_path, target, target / "photos"):
        assert archive_advice(str(path)).startswith("'a.zip' is a zip file of over 4 GB")
    target.unlink()


def write_sintel(folder, target, motion, method=zipfile.ZIP_STORED):
    """Write one pair whose images and flow are longer than a member's head, and pack it."""
    rng = np.random.default_rng(motion)
    for k in (1, 2):
        save(folder / f"training/clean/a/frame_000{k}.png", rng.integers(0, 256, (200, 300, 3), np.uint8))
    (folder / "training/flow/a").mkdir(parents=True, exist_ok=True)
    pairdata.write_flow(folder / "training/flow/a/frame_0001.flo", np.full((200, 300, 2), motion))
    frames = "training/clean/a/frame_0001.png,training/clean/a/frame_0002.png"
    save(folder / f"pairs{motion}.csv", f"img1,img2,flow\n{frames},training/flow/a/frame_0001.flo\n")
    with zipfile.ZipFile(target, "w", method) as packed:
        for path in sorted(folder.rglob("*.*")):
            packed.write(path, path.relative_to(folder))
    return target


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_a_sample_costs_no_stat_and_at_most_two_reads_for_each_member(tmp_path, monkeypatch, method):
    target = write_sintel(tmp_path / "folder", tmp_path / "a.zip", 1, method)
    loader = PairLoader(Sintel(target), 64, seed=0, what="aflow mask")
    expected = PairLoader(Sintel(tmp_path / "folder"), 64, seed=0, what="aflow mask")[0]
    with zipfile.ZipFile(target) as packed:
        starts = {info.header_offset: info.filename for info in packed.infolist()}
    stats, reads = [], Counter()

    class CountingFile(io.FileIO):
        def read(self, size):
            reads[starts[max(start for start in starts if start <= self.tell())]] += 1
            return super().read(size)

    def counting(function):
        return lambda *args, **options: stats.append(args) or function(*args, **options)

    RECENT_FILES.clear()
    with monkeypatch.context() as patch:
        patch.setattr(zip_source, "open", lambda path, *_, **__: CountingFile(path), raising=False)
        for module, name in ((os, "stat"), (os, "lstat"), (os.path, "isdir"), (os.path, "exists")):
            patch.setattr(module, name, counting(getattr(module, name)))
        sample = loader[0]
    assert_same(sample, expected)
    assert stats == []
    assert len(reads) == 3
    assert max(reads.values()) <= 2


@pytest.mark.parametrize("has_cache", [False, True])
@pytest.mark.parametrize("in_place", [False, True])
@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_old_and_new_datasets_see_a_replaced_zip_file(tmp_path, method, in_place, has_cache):
    def loader_of(pairs):
        return PairLoader(pairs, what="flow", seed=0, cache=tmp_path / "cache" if has_cache else None)

    target = write_sintel(tmp_path / "folder", tmp_path / "a.zip", 1, method)
    running = loader_of(Sintel(target))
    assert running[0]["flow"][0, 5, 5] == 1
    os.replace(write_sintel(tmp_path / "folder", target if in_place else tmp_path / "b.zip", 2, method), target)
    expected = PairLoader(Sintel(tmp_path / "folder"), what="flow", seed=0)[0]
    assert expected["flow"][0, 5, 5] == 2
    assert_same(running[0], expected)
    assert_same(loader_of(Sintel(target))[0], expected)
    assert_same(loader_of(PairList(target / "pairs2.csv"))[0], expected)


@pytest.mark.parametrize("held", [0, 10**6])
def test_a_member_is_read_in_any_pieces_and_checked_whether_or_not_it_is_held(tmp_path, monkeypatch, held):
    monkeypatch.setattr(stored_member, "MAX_HELD_BYTES", held)
    content = noise(500_000)
    target = write_zip(tmp_path / "a.zip", [Entry(b"a", content), Entry(b"b", content, content[:-1] + b"?")])
    with open_file(f"{target}/a") as file:
        for start, count in np.random.default_rng(0).integers(0, [510_000, 200_000], (50, 2)).tolist():
            file.seek(start)
            assert file.read(count) == content[start : start + count]
            file.seek(start)
            buffer = bytearray(count)
            assert buffer[: file.readinto(buffer)] == content[start : start + count]
    with pytest.raises(DataError, match="checksum"), open_file(f"{target}/b") as file:
        file.read(70_000)


@pytest.mark.parametrize(("first", "words"), [(10, "checksum"), (70_000, "overwritten")])
def test_a_zip_file_that_is_overwritten_under_an_open_member_is_refused(tmp_path, monkeypatch, first, words):
    monkeypatch.setattr(stored_member, "MAX_HELD_BYTES", 0)
    target = write_zip(tmp_path / "a.zip", [Entry(b"a", noise(500_000))])
    os.utime(target, (1, 1))
    with open_file(f"{target}/a") as file:
        file.read(first)
        write_zip(target, [Entry(b"a", noise(500_000, seed=1))])
        with pytest.raises(ValueError, match=words):
            file.read()


@pytest.mark.parametrize("path", ["", "a.tar", "a.tar/photos"])
def test_a_dataset_in_or_beside_a_tar_file_is_told_what_to_do(tmp_path, path):
    write_tar(tmp_path / "a.tar")
    with pytest.raises(DataError, match=r"tar file.*tar -xf"):
        ImgFolder(tmp_path / path)
