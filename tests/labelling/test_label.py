"""`pairdata label`, on footage whose motion is known."""

import csv
import json
import os
import shutil
import signal
import struct
import sys
import tracemalloc

import cv2
import fsspec
import numpy as np
import pytest
from filelock import FileLock
from helpers import grey_agreement, grid, save, wave_colours
from PIL import Image
from processes import run

from pairdata import PairList, PairLoader, read_flow
from pairdata.cli import main
from pairdata.labelling.flows import agreed, chained
from pairdata.labelling.output import LabelFolder, Settings
from pairdata.labelling.pairs import Outcome
from pairdata.labelling.run import threads_for

SIZE = 96, 64


def painted(x, y, seed=0):
    return wave_colours(x, y, 41, seed) // 2 + wave_colours(x, y, 13, seed + 100) // 2


def pan(count, seed=0, size=SIZE):
    """The picture moves by (-2, 1) a frame."""
    x, y = grid(size)
    return [painted(x + 2 * k, y - k, seed) for k in range(count)]


def as_folder(folder, frames):
    for k, frame in enumerate(frames):
        save(folder / f"f{k}.png", frame)
    return folder


def as_video(path, frames, codec="mp4v"):
    path.parent.mkdir(exist_ok=True)
    writer = cv2.VideoWriter(str(path), cv2.CAP_FFMPEG, cv2.VideoWriter.fourcc(*codec), 10, frames[0].shape[1::-1])
    for frame in frames:
        writer.write(frame[..., ::-1].copy())
    writer.release()
    return path


def label(*words):
    return main(["label", *map(str, words)])


def rows(folder):
    with open(folder / "pairs.csv", encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.suffix != ".lock")
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


def kept_and_errors(path, truth):
    flow = read_flow(path)
    errors = np.linalg.norm(flow - truth, axis=2)
    return np.isfinite(flow).mean(), errors[np.isfinite(errors)]


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def test_rubber_whale(data, out):
    assert label(data / "flow/middlebury/other-data/RubberWhale", out) == 0
    truth = read_flow(data / "flow/middlebury/other-gt-flow/RubberWhale/flow10.flo")
    kept, errors = kept_and_errors(out / rows(out)[0]["flow"], truth)
    assert kept > 0.8
    assert (errors < 1).mean() > 0.97


def test_frames_are_taken_in_natural_order_and_stored_as_they_are(tmp_path, out):
    frames = pan(12)
    assert label(as_folder(tmp_path / "in", frames), out) == 0
    assert len(rows(out)) == 11
    for k, row in enumerate(rows(out)):
        np.testing.assert_array_equal([Image.open(out / row[key]) for key in ("img1", "img2")], frames[k : k + 2])
        kept, errors = kept_and_errors(out / row["flow"], (-2, 1))
        assert kept > 0.85
        assert np.percentile(errors, 99) < 0.3
    sample = PairLoader(PairList(out / "pairs.csv"), norm=None, what="aflow visible source")[0]
    assert sample["source"] == "PairList (model-labelled by dis)"
    assert grey_agreement(sample)[0] > 0.99


def test_a_wide_gap_follows_a_turn_and_zoom(tmp_path, out):
    # As complex numbers about the centre, each frame takes z to 1.015 exp(0.04i) z. Adding flows would be pixels off.
    x, y = grid((160, 128))
    z, step = x - 80 + 1j * (y - 64), 1.015 * np.exp(0.04j)
    frames = [painted((z / step**k).real, (z / step**k).imag) for k in range(9)]
    assert label(as_folder(tmp_path / "in", frames), out, "--gap", 8) == 0
    (row,), moved = rows(out), z * step**8
    kept, errors = kept_and_errors(out / row["flow"], np.dstack([(moved - z).real, (moved - z).imag]))
    assert kept > 0.55
    assert np.median(errors) < 0.4
    assert (errors < 1).mean() > 0.97
    has_left = (abs(moved.real) > 82) | (abs(moved.imag) > 66)
    assert has_left.any()
    assert np.isnan(read_flow(out / row["flow"])[has_left]).all()


def along_x(*values):
    return np.array([[(value, 0) for value in values]], np.float32)


def test_chains_and_round_trips_worked_by_hand():
    # Pixel 0 lands between 1.0 and 1.4; 1 by an edge; 2 and 3 by an unknown; 4 on a pixel; 5 outside.
    total = chained([along_x(0.25, 0.5, 0.5, 0.5, 0, 1), along_x(1, 1.4, 5, np.nan, -2, -2)])
    np.testing.assert_allclose(total[0, :, 0], [1.35, np.nan, np.nan, np.nan, -2, np.nan], rtol=1e-6)
    kept = agreed(along_x(1, 1, 1, 1), along_x(0, -1, -1.4, -1.6))
    np.testing.assert_array_equal(kept[0, :, 0], [1, 1, np.nan, np.nan])


def test_what_an_object_covers_on_the_way_has_no_label(tmp_path, out):
    x, y = grid((192, 96))
    frames = [
        np.where((abs(x - 40 - 4 * k) < 20)[..., None], painted(x - 4 * k, y, 1), painted(x, y)) for k in range(16)
    ]
    assert label(as_folder(tmp_path / "in", frames), out, "--gap", 15) == 0
    flow = read_flow(out / rows(out)[0]["flow"])
    assert np.isnan(flow[:, 62:118]).mean() > 0.99
    assert np.nanmedian(flow[:, 21:60, 0]) == pytest.approx(60, abs=1)
    assert np.nanmax(abs(flow[:, 140:])) < 0.5


def test_black_bars_have_no_labels(tmp_path, out):
    frames = [np.pad(frame, ((24, 24), (0, 0), (0, 0))) for frame in pan(2)]
    assert label(as_folder(tmp_path / "in", frames), out) == 0
    assert np.isnan(read_flow(out / rows(out)[0]["flow"])[:18]).all()


def test_what_is_left_out_is_counted(tmp_path, out, capsys):
    noisy = [
        frame + np.random.default_rng(k).integers(3, size=frame.shape, dtype="B")
        for k, frame in enumerate(pan(1, 2) * 4)
    ]
    sparse = [np.pad(frame, ((12, 12), (30, 30), (0, 0))) for frame in pan(3, 3, (32, 32))]
    sparse = [np.pad(frame, ((0, 60), (0, 60), (0, 0))) for frame in sparse]
    assert label(as_folder(tmp_path / "in", [*pan(4), *pan(3, 1), *noisy, *sparse]), out, "--gap", 2) == 0
    assert [row["img1"][-6:-4] + row["shot_id"][-2:] for row in rows(out)] == ["00-0", "01-0", "04-1"]
    assert "6 across a cut, 2 with no motion, 1 with too few labels" in capsys.readouterr().out


def test_a_flash_does_not_let_split_part_neighbours(tmp_path, out):
    frames = pan(7)
    as_folder(tmp_path / "in/a", [*frames[:3], np.full_like(frames[0], 255), *frames[4:]])
    as_video(tmp_path / "in/b.mp4", pan(3, 1))
    assert label(tmp_path / "in", out) == 0
    for seed in range(8):
        assert sorted(map(len, PairList(out / "pairs.csv").split(0.5, seed))) == [2, 4]
    by_shot = PairList(out / "pairs.csv", columns={"scene": None, "shot_id": "scene"})
    assert len({by_shot.identify_pair(i, 0).scene for i in range(6)}) == 3


def test_names_stay_text(tmp_path, out):
    for name in ("=1+1", 'a,"b"', "c\nd", "é%d"):
        as_video(tmp_path / "in/v.mp4", pan(2)).rename(tmp_path / "in" / f"{name}.mp4")
    assert label(tmp_path / "in", out) == 0
    pairs = PairList(out / "pairs.csv")
    scenes = [pairs.identify_pair(i, 0).scene for i in range(len(pairs))]
    assert scenes == ["./=1+1.mp4", 'a,"b".mp4', "c\\nd.mp4", "é%d.mp4"]


@pytest.mark.parametrize(("matrix", "turns", "motion"), [((0, 1, -1, 0), -1, (-1, -2)), ((-1, 0, 0, -1), 2, (2, -1))])
def test_a_rotation_flag_is_honoured(tmp_path, out, matrix, turns, motion):
    video = as_video(tmp_path / "phone.mp4", frames := pan(2))
    data, (a, b, c, d) = bytearray(video.read_bytes()), (entry << 16 for entry in matrix)
    struct.pack_into(">5i", data, data.rindex(b"tkhd") + 44, a, b, 0, c, d)  # The track's display matrix.
    video.write_bytes(data)
    assert label(video, out) == 0
    (row,) = rows(out)
    assert abs(np.asarray(Image.open(out / row["img1"]), float) - np.rot90(frames[0], turns)).mean() < 8
    assert np.median(kept_and_errors(out / row["flow"], motion)[1]) < 0.3


def test_bad_videos_are_named_and_the_rest_is_labelled(tmp_path, out, capsys):
    short = as_video(tmp_path / "in/a.avi", pan(20), "MJPG")
    short.write_bytes(short.read_bytes()[: short.stat().st_size // 2])
    (tmp_path / "in/b.mp4").write_text("no video")
    as_video(tmp_path / "in/c.mp4", pan(3))
    for _ in range(2):
        assert label(tmp_path / "in", out) == 1
        said = capsys.readouterr().err
        assert "a.avi: cut short" in said
        assert "b.mp4: cannot be read" in said
        assert "c.mp4" not in said
        assert [row["scene"] for row in rows(out)][-3:] == ["a.avi", "c.mp4", "c.mp4"]


def test_a_trimmed_video_is_not_taken_for_one_cut_short(tmp_path, out):
    video = as_video(tmp_path / "a.mp4", pan(8))
    data = bytearray(video.read_bytes())
    timescale = struct.unpack_from(">I", data, data.rindex(b"mdhd") + 16)[0]
    struct.pack_into(">I", data, data.rindex(b"elst") + 16, timescale // 2)  # Play from 0.5 s, the sixth frame.
    video.write_bytes(data)
    assert label(video, out) == 0
    assert len(rows(out)) == 2


def test_going_on_from_every_pair_gives_the_same_files(tmp_path, out):
    as_video(tmp_path / "in/a.mp4", [*pan(4), *pan(4, 1)])
    as_folder(tmp_path / "in/b", pan(4, 2))
    assert label(tmp_path / "in", tmp_path / "whole", "--gap", 2, "-j", 4) == 0
    for n in range(1, 7):
        assert label(tmp_path / "in", out, "--gap", 2, "-n", n, "-j", 1) == 0
        assert len(rows(out)) == len(list(out.rglob("*.npz"))) == n
    assert label(tmp_path / "in", out, "--gap", 2) == 0
    assert contents(out) == contents(tmp_path / "whole")


KILLED_AT_EACH_WRITE = """
import itertools, os, signal, sys
import cv2
from pairdata.cli import main

cv2.setNumThreads(0)  # No threads are to be left when it forks.
main(["label", sys.argv[1], f"{sys.argv[2]}-warm"])
for fatal in itertools.count():
    if not os.fork():
        calls, replace = itertools.count(), os.replace
        os.replace = lambda *paths: os.kill(os.getpid(), signal.SIGKILL) if next(calls) == fatal else replace(*paths)
        os._exit(main(["label", sys.argv[1], f"{sys.argv[2]}/{fatal}"]))
    if not os.WIFSIGNALED(os.wait()[1]):
        break
"""


@pytest.mark.skipif(not hasattr(signal, "SIGKILL"), reason="needs SIGKILL")
def test_going_on_after_a_kill_at_each_write_gives_the_same_files(tmp_path, out):
    video = as_video(tmp_path / "a.mp4", pan(3))
    run(tmp_path, save(tmp_path / "killed.py", KILLED_AT_EACH_WRITE), video, out)
    *killed, whole = sorted(out.iterdir(), key=lambda folder: int(folder.name))
    assert len(killed) > 8
    assert len(rows(whole)) == 2
    for folder in killed:
        assert label(video, folder) == 0
        assert contents(folder) == contents(whole)


def test_going_on_after_an_interruption_as_a_pair_is_recorded(tmp_path, out, monkeypatch):
    def interrupted(partial, target, replace=os.replace):
        if b'"kk"' in partial.read_bytes() and target.name == "label.json":
            raise KeyboardInterrupt
        replace(partial, target)

    source = as_folder(tmp_path / "in", pan(4))
    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", interrupted)
        assert label(source, out) == 130
        assert len(rows(out)) == 1
    assert label(source, out) == 0
    assert len(rows(out)) == 3


def test_other_files_are_never_overwritten(tmp_path, out, capsys):
    def refused(cause, *words):
        before = contents(tmp_path)
        assert label(*words) == 2
        assert cause in capsys.readouterr().err
        assert contents(tmp_path) == before

    source = as_folder(tmp_path / "in", pan(4))
    refused("holds other files", source, save(tmp_path / "mine/pairs.csv", "mine").parent)
    refused("within the input", source, source / "out")
    assert label(source, out, "-n", 1) == 0
    refused("--gap 1", source, out, "--gap", 2)
    refused("--model dis", source, out, "--model", "sift")
    refused("other input", as_folder(tmp_path / "other/in", pan(4, 1)), out)
    with FileLock(out / ".label.lock"):
        refused("another", source, out)
    mine = save(out / "frames/0000-in/000002.png", "mine")
    refused("with other content", source, out)
    mine.unlink()
    save(out / "pairs.csv", (out / "pairs.csv").read_text().replace(",in,", ",garden,"))
    refused("was edited", source, out)
    save(out / "label.json", json.dumps(json.loads((out / "label.json").read_text()) | {"version": 2}))
    refused("not version 1", source, out)


def test_a_users_model_is_used_and_named_and_matches_are_refused(tmp_path, out, capsys, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    code = """
def shift(a, b):
    is_forward = (a[:, :40, 10:50] - b[:, 1:41, 8:48]).abs().mean() < 0.01
    return a.new_tensor([-2.125, 1]).view(2, 1, 1).expand(2, *a.shape[1:]) * (1 if is_forward else -1)
"""
    source, model = as_folder(tmp_path / "in", pan(2, size=(93, 61))), save(tmp_path / "known_shift.py", code)
    assert label(source, out, "--model", "sift") == 2
    assert "sift returns matches" in capsys.readouterr().err
    assert label(source, out, "--model", f"{model.with_suffix('')}.shift") == 0
    kept, errors = kept_and_errors(out / rows(out)[0]["flow"], (-2.125, 1))
    assert kept == 91 * 60 / (93 * 61)
    assert errors.max() == 0
    assert "model-labelled by known_shift.shift" in PairList(out / "pairs.csv").identify_pair(0, 0).origin


def test_memory_does_not_grow_with_the_length(tmp_path):
    peaks = []
    for count in (2, 8, 50):  # The first run imports.
        video = as_video(tmp_path / f"{count}.mp4", pan(count))
        tracemalloc.start()
        assert label(video, tmp_path / str(count), "-j", 1) == 0
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] - peaks[1] < 25 * SIZE[0] * SIZE[1] * 3


def test_only_rows_that_name_a_model_say_so(tmp_path):
    class Own(PairList):
        def list_pairs(self, folder):
            return super().list_pairs(folder)

    save(tmp_path / "a.png", pan(1)[0])
    lines = [f"s{k},a.png,{model},a.png,web" for k, model in enumerate(["dis", "", "my.net", "dis"])]
    table = save(tmp_path / "t.csv", "\n".join(["scene,img1,model_labelled_by,img2,source", *lines]))
    for pairs in (PairList(table), Own(table)):
        found = [pairs.identify_pair(i, 0) for i in range(4)]
        notes = [identity.origin.removeprefix(type(pairs).__name__) for identity in found]
        assert notes == [" (model-labelled by dis)", "", " (model-labelled by my.net)", " (model-labelled by dis)"]
        assert [identity.scene for identity in found] == ["s0", "s1", "s2", "s3"]


def test_a_model_that_looks_backwards_is_refused(tmp_path, out, capsys, monkeypatch):
    code = "from pairdata.evaluation.models import dis\ndef back(a, b):\n    return dis(b, a)\n"
    monkeypatch.syspath_prepend(save(tmp_path / "backwards.py", code).parent)
    assert label(as_folder(tmp_path / "clip", pan(3)), out, "--model", "backwards.back") == 2
    assert "points the wrong way" in capsys.readouterr().err
    assert not (out / "pairs.csv").exists()


def test_short_clips_lost_files_and_twin_frames_are_named(tmp_path, out, capsys):
    clip = as_folder(tmp_path / "clip", pan(3))
    assert label(clip, tmp_path / "wide", "--gap", 5) == 1
    assert "at least 6 frames" in capsys.readouterr().out
    assert label(clip, out) == 0
    (out / rows(out)[1]["flow"]).unlink()
    assert label(clip, out) == 2
    assert "000001.npz: is missing" in capsys.readouterr().err
    save(clip / "f1.jpg", pan(1)[0])
    assert label(clip, tmp_path / "twins") == 2
    assert "2 frames named f1" in capsys.readouterr().err


@pytest.mark.parametrize("place", ["zip", "url"])
def test_a_zip_file_or_a_url_gives_the_labels_of_its_folder(tmp_path, out, place):
    as_video(tmp_path / "in/a.mp4", pan(3))
    as_folder(tmp_path / "in/b", pan(3, 2))
    source = shutil.make_archive(tmp_path / "in", "zip", tmp_path / "in")
    if place == "url":
        source = f"memory://{tmp_path.name}"
        fsspec.filesystem("memory").put(f"{tmp_path}/in/", source, recursive=True)
    assert label(tmp_path / "in", tmp_path / "plain") == 0
    assert label(source, out, "-n", 1) == 0
    assert label(source, out) == 0
    assert rows(out) == rows(tmp_path / "plain")
    for row in rows(out):
        assert (out / row["flow"]).read_bytes() == (tmp_path / "plain" / row["flow"]).read_bytes()


def test_threads_fit_the_memory(monkeypatch):
    monkeypatch.setattr("pairdata.labelling.run.cores", lambda: 64)
    monkeypatch.setattr("pairdata.labelling.run.available_memory", lambda: 16e9)
    assert [threads_for(width * height, 1) for width, height in ((320, 240), (3840, 2160), (8000, 8000))] == [64, 2, 1]


def test_the_state_is_written_in_linear_time(tmp_path, monkeypatch):
    def bytes_written(clips):
        sizes = []
        monkeypatch.setattr(os, "replace", lambda partial, _: sizes.append(partial.stat().st_size))
        output = LabelFolder(tmp_path, Settings("dis", 1, ""), [""] * clips)
        for clip in range(clips):
            output.progress(clip)
            output.record(clip, Outcome.STILL, [])
            output.end(clip, None)
        return sum(sizes)

    assert bytes_written(2000) < 13 * bytes_written(200)


def test_an_opencv_that_gives_junk_for_interlaced_video_is_named(tmp_path, out, monkeypatch, capsys):
    """Such a release returns one buffer for every frame. A still video without loss looks the same."""
    as_video(tmp_path / "in/junk.avi", pan(1) * 3, "FFV1")
    as_video(tmp_path / "in/sound.avi", pan(3), "FFV1")
    monkeypatch.setattr(cv2, "__version__", "4.13.0")
    assert label(tmp_path / "in", out) == 1
    assert "junk.avi: all its frames come out the same. OpenCV 4.13.0" in capsys.readouterr().err
    assert len(rows(out)) == 2
