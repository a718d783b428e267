"""Each mistake is named, and the argument that the audit gives makes the data right."""

import json
import re

import cv2
import numpy as np
import pytest
from helpers import TUM, Pairs, save
from PIL import Image
from scipy.ndimage import gaussian_filter, map_coordinates
from scipy.spatial.transform import Rotation

import pairdata
from pairdata import PairList, PosedFrames, check
from pairdata.audit.fixes import fixed_pair
from pairdata.datasets.posed.misread import likeliest_depth_scale
from pairdata.transforms.rendering.render import render_all

K = np.array([[150, 0, 119.5], [0, 150, 89.5], [0, 0, 1]])
GL = np.diag([1.0, -1, -1, 1])


def noise(shape, blur=1.5, seed=0):
    values = gaussian_filter(np.random.default_rng(seed).normal(size=shape), blur)
    return values / values.std()


def grey(values):
    return np.clip(128 + 40 * values, 0, 255).astype(np.uint8)


def audit(pairs):
    return check(pairs, workers=0, progress=False)


def passed(fix, **names):
    return eval(f"dict({fix})", names)


def pixel_error(pair):
    """The grey difference between a pixel and its match that nine in ten stay under."""
    (a, b), (aflow, _) = render_all(pair.views), pair.dense(False)
    pulled = map_coordinates(b[..., 0].astype(float), np.nan_to_num(aflow[::-1], nan=-9), order=1, cval=np.nan)
    return np.nanpercentile(np.abs(pulled - a[..., 0]), 90)


@pytest.fixture(scope="module")
def corner(tmp_path_factory):
    """PosedFrames' arguments for four views into the corner between two painted walls, z = 3 - |x| / 2."""
    folder, paint = tmp_path_factory.mktemp("corner"), noise((800, 800), 3) + noise((800, 800), 10, 1)
    poses = np.tile(np.eye(4), (4, 1, 1))
    poses[:, :3, :3] = Rotation.from_euler("xyz", [(2, 9, 3), (-6, 0, -5), (5, -8, 9), (0, 4, 0)], True).as_matrix()
    poses[:, :3, 3] = (-0.5, 0.1, 0.2), (0.1, -0.3, 0), (0.5, 0.2, 0.4), (-0.1, 0.4, -0.2)
    y, x = np.indices((180, 240))
    rays = np.stack([(x - 119.5) / 150, (y - 89.5) / 150, np.ones(x.shape)], -1)
    for k, pose in enumerate(poses):
        way, start = rays @ pose[:3, :3].T, pose[:3, 3]
        hits = np.array([(3 - start @ normal) / (way @ normal) for normal in ((0.5, 0, 1), (-0.5, 0, 1))])
        z = np.where(hits > 0, hits, np.inf).min(axis=0)
        points = start + way * z[..., None]
        save(folder / f"{k}.png", grey(map_coordinates(paint, 400 + 100 * points[..., :2].transpose(2, 0, 1))))
        maps = {"z": z, "mm": 1000 * z, "ray": z * np.linalg.norm(rays, axis=2), "holed": np.where(x < 60, 1.25, z)}
        for name, values in maps.items():
            save(folder / f"{name}{k}.npy", values)
    files = {name: [folder / f"{name}{k}.npy" for k in range(4)] for name in maps}
    right = {"images": [folder / f"{k}.png" for k in range(4)], "depths": files["z"], "poses": poses}
    return right | {"intrinsics": K, "depth_scale": 1, "pairs": [(0, 1), (1, 2)]}, files


def w_first(poses):
    return np.hstack([poses[:, :3, 3], np.roll(Rotation.from_matrix(poses[:, :3, :3]).as_quat(), 1, axis=1)])


# A cause, its fix, and what is wrong, from the poses and the depth files.
POSED = [
    ("depth at another scale", "depth_scale=1000", lambda poses, files: {"depths": files["mm"], "depth_scale": 5000}),
    ("depth is distance", "depth='distance'", lambda poses, files: {"depths": files["ray"]}),
    ("depth is distance", "depth='z'", lambda poses, files: {"depth": "distance"}),
    ("OpenGL axes", "axes='opengl'", lambda poses, files: {"poses": poses @ GL}),
    ("OpenGL axes", "axes='opencv'", lambda poses, files: {"axes": "opengl"}),
    ("pose inverted", "pose='camera_to_world'", lambda poses, files: {"pose": "world_to_camera"}),
    ("quaternion order", "poses=poses[:, [0, 1, 2, 4, 5, 6, 3]]", lambda poses, files: {"poses": w_first(poses)}),
    ("intrinsics at another resolution", "intrinsics_size=(240, 180)", lambda *_: {"intrinsics_size": (200, 150)}),
    ("holes are labelled", "no_data=1.25", lambda poses, files: {"depths": files["holed"]}),
    (
        "frames shifted",
        "images=images[1:], depths=depths[1:], poses=poses[:-1]",
        lambda poses, files: {"poses": np.roll(poses, -1, axis=0)},
    ),
]


@pytest.mark.parametrize(("cause", "fix", "wrong"), POSED, ids=[fix for _, fix, _ in POSED])
def test_a_mistake_of_posed_frames_is_reported_once_with_its_fix(corner, cause, fix, wrong):
    arguments = corner[0] | wrong(corner[0]["poses"], corner[1])
    report = audit(frames := PosedFrames(**arguments))
    assert [(finding.cause, finding.fix) for finding in report.pairs] == [(cause, fix)] * 2
    assert str(report).count(cause) == 1
    assert fix in str(report)
    assert pixel_error(fixed_pair(frames, report.pairs[1], 0)) < 8
    assert audit(PosedFrames(**arguments | passed(fix, **arguments)).subset([1])).pairs[0].alignment > 0.9


@pytest.mark.parametrize(("cause", "fix", "wrong"), [POSED[k] for k in (0, 3, 5, 6)])
def test_frames_with_no_pairs_say_why(corner, cause, fix, wrong):
    arguments = corner[0] | wrong(corner[0]["poses"], corner[1]) | {"pairs": None, "overlap": (0.6, 1)}
    with pytest.raises(pairdata.DataError) as error:
        PosedFrames(**arguments, max_depth=50)
    assert all(part in str(error.value) for part in (cause, fix, "max_depth=50"))


def test_right_frames_with_no_pairs_are_not_blamed(corner):
    with pytest.raises(pairdata.DataError) as error:
        PosedFrames(**corner[0] | {"pairs": None, "overlap": (0.01, 0.02)})
    assert "Likely" not in str(error.value)


def test_one_dataset_of_a_sum_is_blamed_alone(corner):
    report = audit(PosedFrames(**corner[0]) + PosedFrames(**corner[0], axes="opengl").subset([1]))
    assert [finding.cause for finding in report.pairs] == [None, None, "OpenGL axes"]
    assert fixed_pair(PosedFrames(**corner[0]), report.pairs[0], 0) is None


def test_poses_without_depth_are_checked_by_features(corner):
    cameras = corner[0] | {"depths": None, "depth_scale": None}
    assert all(finding.alignment > 0.9 and not finding.cause for finding in audit(PosedFrames(**cameras)).pairs)
    assert [finding.fix for finding in audit(PosedFrames(**cameras, axes="opengl")).pairs] == ["axes='opencv'"] * 2
    report = audit(PosedFrames(**cameras | {"poses": np.tile(np.eye(4), (4, 1, 1))}))
    assert report.ok
    assert "not judged" in report.pairs[0].summary()


@pytest.mark.filterwarnings("ignore:.*left out")
@pytest.mark.parametrize(("adapter", "name"), [(pairdata.NerfStudio, "fox"), (pairdata.MVSNet, "mvsnet")])
def test_real_poses_without_depth_pass(data, adapter, name):
    finding = audit(adapter(data / "posed" / name).subset([0])).pairs[0]
    assert finding.cause is None
    assert finding.alignment > 0.8


@pytest.fixture
def stereo(tmp_path):
    """A stereo pair of a wavy wall, whose disparity on the right image is known."""
    y, x = np.indices((120, 200)).astype(float)
    right, scene = 16 + 6 * np.sin(x / 17) + y / 30, noise((120, 260))
    left = np.array([np.interp(row, row + own, own) for row, own in zip(x, right, strict=True)])
    save(tmp_path / "l.png", grey(scene[:, :200]))
    save(tmp_path / "r.png", grey(map_coordinates(scene, [y, x + right])))
    block = (x > 60) & (x < 130)
    for name, values in {"left": left, "right": right, "half": left / 2, "holed": np.where(block, 5, left)}.items():
        save(tmp_path / f"{name}.npy", values.astype("f4"))
    save(tmp_path / "junk.npy", np.where(block, 40 - left, left).astype("f4"))
    save(tmp_path / "bad.png", block.astype(np.uint8) * 255)
    return tmp_path


@pytest.mark.parametrize(
    ("cause", "cells", "fix"),
    [
        ("flow at another scale", "half.npy,", "disparity_scale=0.5"),
        ("holes are labelled", "holed.npy,", "no_data=5"),
        ("mask inverted", "junk.npy,bad.png", "columns={'mask': 'invalid'}"),
        ("truth of the other view", "right.npy,", "columns={'img1': 'img2', 'img2': 'img1'}, disparity_scale=-1"),
    ],
)
def test_a_fault_in_a_table_has_its_line_its_file_and_its_fix(stereo, cause, cells, fix):
    table = save(stereo / "pairs.csv", f"img1,img2,disparity,mask\n\n# A remark.\nl.png,r.png,{cells}\n")
    report = audit(PairList(table))
    finding = report.pairs[0]
    assert (finding.cause, finding.fix, finding.line) == (cause, fix, 4)
    assert finding.file == str(stereo / cells.strip(",").split(",")[-1])
    assert f"line 4 of {table}" in str(report)
    assert json.loads(report.to_json())["faults"][0]["fix"] == fix
    assert pixel_error(fixed_pair(PairList(table), finding, 0)) < 8
    assert audit(PairList(table, **passed(fix))).ok


def test_one_bad_row_gets_no_argument_that_would_spoil_the_others(stereo):
    table = save(stereo / "pairs.csv", "img1,img2,disparity\nl.png,r.png,left.npy\nl.png,r.png,half.npy\n")
    assert [(fault.cause, fault.line, fault.fix) for fault in audit(PairList(table)).faults] == [
        ("flow at another scale", 3, "")
    ]


def test_a_wrong_focal_length_is_no_constant_offset(corner):
    wrong = {"intrinsics": (400, 400, 119.5, 89.5), "pairs": [(0, 1), (1, 0), (1, 2), (2, 1)]}
    faults = audit(PosedFrames(**corner[0] | wrong)).faults
    assert {fault.cause for fault in faults} == {"misaligned"}
    assert "focal length" in str([f.detail for f in faults])


@pytest.mark.parametrize(
    ("cause", "detail", "stored"),
    [
        ("homography transposed", "column by column", lambda h: h.T),
        ("x and y swapped", "(row, column)", lambda h: h[[1, 0, 2]][:, [1, 0, 2]]),
        ("flow at another scale", "images 2 times as large", lambda h: np.diag([2, 2, 1]) @ h / [2, 2, 1]),
    ],
)
def test_homographies_in_other_conventions(cause, detail, stored):
    scene, matrix = grey(noise((160, 200))), np.array([[0.95, -0.2, 25], [0.15, 1.05, -18], [2e-4, 0, 1]])
    pairs = Pairs((scene, cv2.warpPerspective(scene, matrix, (200, 160)), {"homography": stored(matrix)}))
    (fault,) = audit(pairs).faults
    assert fault.cause == cause
    assert detail in fault.detail


def test_turned_images_are_turned_back():
    scene = grey(noise((100, 170)))
    pairs = Pairs((scene[:, :160], np.rot90(scene[:, 10:]), {"flow": np.full((100, 160, 2), (-10.0, 0))}))
    finding = audit(pairs).pairs[0]
    assert finding.cause == "EXIF rotation"
    assert pixel_error(fixed_pair(pairs, finding, 0)) < 1


def test_two_kinds_of_sensor_pass_unless_they_are_shifted():
    regions = np.digitize(noise((200, 260), 5), (-1, -0.4, 0, 0.4, 1))
    visible, thermal = (
        np.array(tones, np.uint8)[regions] for tones in ((0, 50, 100, 150, 200, 250), (90, 200, 20, 230, 60, 120))
    )
    same = {"homography": np.eye(3)}
    right, shifted = audit(Pairs((visible, thermal, same), (visible[:, 8:], thermal[:, :-8], same))).pairs
    assert right.cause is None
    assert right.alignment > 0.3
    assert shifted.cause == "constant offset"
    assert shifted.correction[1:] == pytest.approx((8, 0), abs=0.5)


def test_a_small_tile_in_a_large_map_passes():
    whole = grey(cv2.resize(noise((750, 1000)), (4000, 3000), interpolation=cv2.INTER_CUBIC))
    tile, matrix = whole[900:1100, 2000:2200], np.array([[1, 0, 2000], [0, 1, 900], [0, 0, 1]])
    report = audit(Pairs((tile, whole, {"homography": matrix}), (whole, tile, {"homography": np.linalg.inv(matrix)})))
    assert report.ok
    assert min(finding.alignment for finding in report.pairs) > 0.8


def test_landmarks_on_weak_texture_are_no_fault():
    rng, scene, pairs = np.random.default_rng(0), noise((200, 260), 2) / 25, []
    for count in (40, 68, 400):
        a, b = (grey(scene[:, k : k + 240] + rng.normal(0, 0.1, (200, 240))) for k in (0, 12))
        points = rng.uniform(20, 190, (count, 2))
        pairs.append((a, b, {"corres": np.stack([points, points - (12, 0) + rng.normal(size=points.shape)], 1)}))
    report = audit(Pairs(*pairs))
    assert report.ok
    assert "not judged" in report.pairs[0].summary()


def test_a_mistake_of_a_whole_table_is_reported_once(stereo):
    table = save(
        stereo / "pairs.csv", "img1,img2,disparity\n" + "l.png,r.png,left.npy\n" * 2 + "l.png,r.png,half.npy\n"
    )
    report = audit(PairList(table, disparity_scale=2))
    assert [(finding.fix, finding.line, bool(finding.shared_by)) for finding in report.pairs] == [
        ("disparity_scale=1", 2, True),
        ("disparity_scale=1", 3, True),
        ("", 4, False),  # Its own scale would spoil the other rows once they are mended.
    ]
    assert str(report).count("disparity_scale=1") == 1


def test_occlusions_that_mean_the_opposite():
    scene, covered = grey(noise((100, 170))), np.indices((100, 160))[0] < 25
    meta = {"flow": np.full((100, 160, 2), (-10.0, 0)), "occluded": ~covered}
    pairs = Pairs((scene[:, :160], np.where(covered, 0, scene[:, 10:]), meta))
    finding = audit(pairs).pairs[0]
    assert finding.cause == "mask inverted"
    np.testing.assert_array_equal(fixed_pair(pairs, finding, 0).dense(True)[1], covered)


def test_noise_in_measured_poses_is_not_taken_for_a_mistake(data):
    pairs = PosedFrames.from_tum(data / TUM[0], TUM[1])
    assert all(audit(pairs.subset([i])).ok for i in (0, 2, 8))  # Alone, each aligns better with a wrong correction.


def test_the_usual_depth_unit_is_recommended_where_the_data_cannot_settle_it(data):
    report = audit(PosedFrames.from_tum(data / TUM[0], TUM[1], depth_scale=1000))
    assert {fault.fix for fault in report.faults} == {"depth_scale=5000"}
    assert "cannot settle the scale" in str(report)


def test_an_unusual_depth_scale_that_passes_is_doubted_if_a_usual_one_fits_too(data):
    report = audit(PosedFrames.from_tum(data / TUM[0], TUM[1], depth_scale=6860))
    assert report.ok
    assert "cannot settle the depth scale: the usual depth_scale=5000 fits" in str(report)


def with_depth_in(scale, corner, folder):
    """The arguments for the corner, with depth maps that hold `scale` units per unit of length."""
    depths = [save(folder / path.name, scale * np.load(path)) for path in corner[0]["depths"]]
    return corner[0] | {"depths": depths}


@pytest.mark.parametrize("pairs", [[(0, 1), (1, 2)], None])
def test_an_unusual_depth_scale_is_kept_where_the_data_settles_it(corner, tmp_path, pairs):
    arguments = with_depth_in(6860, corner, tmp_path) | {"depth_scale": 1000, "pairs": pairs, "overlap": (0.6, 1)}
    try:
        said = str(audit(PosedFrames(**arguments)))
    except pairdata.DataError as error:  # If no pairs are found, the error names the mistake.
        said = str(error)
    assert float(re.search(r"Pass depth_scale=(\d+)", said)[1]) == pytest.approx(6860, rel=0.02)
    assert "cannot settle" not in said


def test_a_right_unusual_depth_scale_is_not_doubted(corner, tmp_path):
    report = audit(PosedFrames(**with_depth_in(6860, corner, tmp_path) | {"depth_scale": 6860}))
    assert [(finding.cause, finding.detail) for finding in report.pairs] == [(None, "")] * 2


@pytest.mark.parametrize(
    ("fits", "fix", "is_settled"),
    [
        ({4300: 0.5, 5000: 0.95, 6860: 1.0, 8600: 0.5}, "depth_scale=5000", False),
        ({4300: 0.5, 5000: 0.6, 6860: 1.0, 8600: 0.5}, "depth_scale=6860", True),
        ({4300: 0.5, 5000: 0.6, 6860: 1.0, 8600: 0.95}, "depth_scale=6860", False),
        ({5000: 0.92, 6860: 1.0, 10000: 0.97}, "depth_scale=10000", False),
    ],
)
def test_the_choice_between_an_estimate_and_a_usual_unit(fits, fix, is_settled):
    mistake = likeliest_depth_scale(1000, 6860, fits)
    assert (mistake.fix, "cannot settle" not in mistake.detail) == (fix, is_settled)


def disparity_table(folder, names):
    rows = "".join(f"l.png,r.png,{name}.npy\n" for name in names)
    return PairList(save(folder / "pairs.csv", f"img1,img2,disparity\n{rows}"))


@pytest.mark.parametrize(
    ("names", "checked"),
    [
        (["half", "half", "left"], [0, 1, 2]),  # The right row is in the minority.
        (["half", "half", "left"], [0]),  # The right row is not checked.
        (["right", "right", "left"], [0, 1]),
    ],
)
def test_a_fix_that_spoils_another_row_is_not_offered(stereo, names, checked):
    faults = audit(disparity_table(stereo, names).subset(checked)).faults
    assert {(fault.fix, fault.shared_by) for fault in faults} == {("", None)}
    assert all("would spoil line 4" in fault.detail for fault in faults)


@pytest.mark.parametrize("marker", ["90", "255", "255.9961", "1234.567"])
def test_a_large_marker_of_holes_is_found_although_a_real_value_is_commoner(stereo, marker):
    disparity = np.round(np.load(stereo / "left.npy") * 2) / 2
    disparity[40:60, 100:125] = float(marker)  # This is 2% of the map.
    save(stereo / "marked.npy", disparity)
    table = disparity_table(stereo, ["marked"])
    assert [(fault.cause, fault.fix) for fault in audit(table).faults] == [("holes are labelled", f"no_data={marker}")]
    fixed = PairList(stereo / "pairs.csv", no_data=float(marker))
    assert np.isnan(fixed.get_pair(0, "flow")[2]["flow"][40:60, 100:125]).all()


def test_a_near_object_that_leaves_the_view_is_no_hole(stereo):
    left, disparity = np.array(Image.open(stereo / "l.png")), np.load(stereo / "left.npy")
    left[40:80, :40] = left[:40, 150:190]
    disparity[40:80, :40] = 60
    save(stereo / "l.png", left)
    save(stereo / "near.npy", disparity)
    assert audit(disparity_table(stereo, ["near"])).ok


def test_a_fix_that_mends_the_unchecked_rows_too_is_offered(stereo):
    assert audit(disparity_table(stereo, ["half"] * 3).subset([1])).faults[0].fix == "disparity_scale=0.5"


def test_a_rare_kind_of_row_is_tried(stereo):
    save(stereo / "other/left.npy", np.load(stereo / "left.npy"))
    table = disparity_table(stereo, ["half"] * 3 + ["other/left"] + ["half"] * 200)
    assert "would spoil line 5" in audit(table.subset([0])).faults[0].detail


def test_rows_that_a_fix_does_not_touch_are_no_obstacle(stereo):
    rows = "l.png,r.png,half.npy,\nl.png,l.png,,\nl.png,r.png,,unknown\nl.png,r.png,absent.npy,\n"
    table = PairList(save(stereo / "pairs.csv", f"img1,img2,disparity,truth\n{rows}"))
    assert audit(table.subset([0])).faults[0].fix == "disparity_scale=0.5"


@pytest.mark.parametrize(("far_disparity", "fix"), [(5, ""), (6, "no_data=5")])
def test_a_marker_of_holes_is_offered_unless_it_is_a_real_value_in_another_row(stereo, far_disparity, fix):
    scene, is_far = grey(noise((120, 260))), np.indices((120, 200))[0] < 40
    save(stereo / "steps.png", np.where(is_far, scene[:, far_disparity:][:, :200], scene[:, 12:212]))
    save(stereo / "steps.npy", np.where(is_far, far_disparity, 12).astype("f4"))
    table = save(stereo / "pairs.csv", "img1,img2,disparity\nl.png,r.png,holed.npy\nl.png,steps.png,steps.npy\n")
    assert [(fault.cause, fault.fix) for fault in audit(PairList(table)).faults] == [("holes are labelled", fix)]


def shift(x, y):
    return {"homography": np.array([[1, 0, x], [0, 1, y], [0, 0, 1.0]])}


@pytest.mark.parametrize("offset", [(0, 8), (20, -10)])
def test_shifted_thermal_pairs_have_an_offset_and_no_other_scale(data, offset):
    pairs = pairdata.PairFolders(*(data / "cross_modal/roadscene" / kind for kind in ("visible", "thermal")))
    findings = [audit(Pairs((*pairs.get_pair(i)[:2], shift(*offset)))).pairs[0] for i in (2, 3)]
    assert [finding.cause for finding in findings] == ["constant offset"] * 2
    np.testing.assert_allclose([finding.correction[1:] for finding in findings], [np.negative(offset)] * 2, atol=2)


@pytest.mark.parametrize(
    ("true", "given", "cause"),
    [
        (0, -12, "constant offset"),
        (0, -60, "constant offset"),
        (-10, -17, "constant offset"),
        (-10, -20, "flow at another scale"),
    ],
)
def test_a_uniform_flow_has_another_scale_only_if_that_could_be_a_unit(true, given, cause):
    scene = grey(noise((120, 260)))
    assert audit(Pairs((scene[:, :200], scene[:, -true:][:, :200], shift(given, 0)))).pairs[0].cause == cause
