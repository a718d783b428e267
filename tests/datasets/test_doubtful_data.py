"""Data that would give wrong labels, or be lost, if it were read in silence. The wall moves by 6 px for each frame."""

import json
import shutil
import zipfile

import layouts
import numpy as np
import pytest
import tifffile
from helpers import Pairs, save
from wall import WALL, colmap, conventions, nerf, npz_scene, opengl_pose, quietly, step, table

import pairdata as p
from pairdata.cli.commands import main

K = np.array([[120, 0, 63.5], [0, 120, 47.5], [0, 0, 1]])
DEPTH = np.full((96, 128), 2, np.float32)


def opencv_pose(k):
    return opengl_pose(k) * (1, -1, -1, 1)


def views(count=3, pose=opencv_pose):
    return [(WALL[:, 6 * k : 6 * k + 128], DEPTH, pose(k), K + layouts.HALF) for k in range(count)]


def scannet(top, count=4):
    for camera in ("color", "depth"):
        save(top / f"intrinsic/intrinsic_{camera}.txt", np.pad(K, (0, 1)))
        save(top / f"intrinsic/extrinsic_{camera}.txt", np.eye(4))
    for k, (image, depth, pose, _) in enumerate(views(count)):
        save(top / f"color/{k}.jpg", image)
        save(top / f"depth/{k}.png", np.uint16(1000 * depth))
        save(top / f"pose/{k}.txt", pose)
    return top


def mvsnet(top):
    layouts.blended(top, views())
    (top / "cams/pair.txt").unlink()


def flat_npz(top):
    layouts.npz_frames(top, views(), "suffixed")


WRITERS = {
    p.NerfStudio: nerf,
    p.WAI: lambda top: layouts.wai(top, views()),
    p.MVSNet: mvsnet,
    p.NpzFrames: flat_npz,
    p.ScanNet: scannet,
    p.Colmap: colmap,
}


def warned(pattern, make, *arguments, **options):
    """Make a dataset that gives exactly one warning, which matches the pattern."""
    with pytest.warns(UserWarning, match=pattern) as given:
        dataset = make(*arguments, **options)
    assert len(given) == 1
    return dataset


def assert_right(pairs, count):
    assert len(pairs) == count
    np.testing.assert_allclose([step(pairs, i) for i in range(count)], -6, atol=0.02)


def left_out(dataset):
    return [(each["reason"], each["count"], each["warned"]) for each in dataset.summary().left_out]


def test_a_pose_that_is_mirrored_against_its_scene_is_left_out(tmp_path):
    def pose(k):
        return opengl_pose(k) * (-1 if k == 1 else 1, 1, 1, 1)

    assert_right(warned("frames that .* mirrored .*images/1.png", p.NerfStudio, nerf(tmp_path, pose=pose)), 2)
    files = [[tmp_path / f"{kind}/{k}.png" for k in range(3)] for kind in ("images", "depths")]
    options = {"depth_scale": 1000, "axes": "opengl", "pairs": [(0, 1), (0, 2)]}
    assert_right(warned("mirrored", p.PosedFrames, *files, [pose(k) for k in range(3)], K, **options), 1)


def test_a_left_handed_world_has_right_labels_and_a_warning(tmp_path):
    nerf(tmp_path, pose=lambda k: np.diag([-1, 1, 1, 1]) @ opengl_pose(k))
    assert_right(warned("left-handed", p.NerfStudio, tmp_path), 6)


def test_a_mirrored_motion_from_get_pair_gets_a_warning():
    meta = {"K1": K, "K2": K, "T_1to2": np.diag([-1, 1, 1, 1]), "depth1": DEPTH}
    with pytest.warns(UserWarning, match="T_1to2 .* mirrored"):
        p.PairLoader(Pairs((WALL[:, :128], WALL[:, :128], meta)))[0]


@pytest.mark.parametrize(
    ("keys", "stored"),
    [({}, 2000), ({"depth_unit_scale_factor": 1e-4}, 20000)],
    ids=["millimetres", "a stated unit"],
)
def test_depth_follows_the_scale_that_was_applied_to_the_poses(tmp_path, keys, stored):
    nerf(tmp_path, depth=stored, pose=lambda k: opengl_pose(k / 4), applied_scale=0.25, **keys)
    assert_right(quietly(p.NerfStudio, tmp_path), 6)
    assert_right(quietly(p.NerfStudio, tmp_path, depth_scale=2 * stored), 6)


@pytest.mark.parametrize(
    ("options", "pattern"),
    [
        ({"pose": lambda k: np.eye(4)}, "the same pose"),
        ({"frame": lambda k: {"file_path": f"images/{k % 2}.png"}}, r"more than once.*images/0\.png"),
        ({"camera_angle_x": 2 * np.arctan(64 / 100)}, "camera_angle_x.*120 against 100"),
        ({"frame": lambda k: {"is_bad": k == 1}}, r"is_bad.*images/1\.png\)"),
        ({"applied_scale": 0.5, "integer_depth_scale": 0.001}, "'applied_scale' is not used"),
    ],
)
def test_a_description_that_casts_doubt_on_itself(tmp_path, options, pattern):
    warned(pattern, p.NerfStudio, nerf(tmp_path, **options))


def test_what_cannot_bear_on_a_label_gives_no_warning(tmp_path):
    bookkeeping = {"id": 1, "frame_id": 1, "camera_id": 1, "iso": 100, "is_bad": False}
    nerf(tmp_path, frame=lambda k: bookkeeping, camera_angle_x=2 * np.arctan(64 / 120), file="transforms_train.json")
    for name in (
        "exports/a",
        "renders/a",
        "output/a",
        "test/0.png",
        "transforms_test.json",
        "images/0.xmp",
        "images.zip",
    ):
        save(tmp_path / name, "")
    unused = {each["name"] for each in quietly(p.NerfStudio, tmp_path).summary().unused}
    assert unused >= {*bookkeeping, "exports", "renders", "output", "test", "images/<frame>.xmp", "images.zip"}
    quietly(p.NerfStudio, tmp_path, depth=None)


def test_depth_maps_that_are_empty_or_of_another_shape(tmp_path):
    save(nerf(tmp_path) / "depths/1.png", np.zeros((96, 128), np.uint16))
    assert_right(warned(r"frames that have an empty depth map.*images/1\.png", p.NerfStudio, tmp_path), 2)
    save(tmp_path / "depths/1.png", np.full((96, 96), 2000, np.uint16))
    warned(r"aspect ratio.*depths/1\.png: 96 x 96 for 128 x 96", p.NerfStudio, tmp_path)
    save(tmp_path / "depths/1.png", np.full((48, 64), 2000, np.uint16))
    assert_right(quietly(p.NerfStudio, tmp_path), 6)


@pytest.mark.parametrize(
    ("change", "pattern"),
    [
        (lambda meta: meta["frame_modalities"]["depth"].update(scale=0.5), "'frame_modalities/depth/scale'"),
        (lambda meta: meta["frame_modalities"].pop("depth"), "the key 'depth' is not used"),
        (lambda meta: [frame.pop("depth") for frame in meta["frames"]], "'depth/<frame>.exr'"),
    ],
)
def test_wai_reports_the_depth_and_the_keys_that_it_does_not_use(tmp_path, change, pattern):
    layouts.edit(layouts.wai(tmp_path, views()), change)
    warned(pattern, p.WAI, tmp_path)
    quietly(p.WAI, tmp_path, depth=None)


def test_wai_with_opengl_axes(tmp_path):
    layouts.edit(layouts.wai(tmp_path, views(pose=opengl_pose)), lambda meta: meta.update(camera_convention="opengl"))
    assert_right(quietly(p.WAI, tmp_path), 6)


@pytest.mark.parametrize(
    ("adapter", "name", "shown"),
    [
        (p.NpzFrames, "2_mask.png", "<frame>_mask.png"),
        (p.NpzFrames, "2.pfm", "<frame>.pfm"),
        (p.NerfStudio, "images/2_mask.png", "images/<frame>_mask.png"),
        (p.WAI, "depth/2_conf.exr", "depth/<frame>_conf.exr"),
        (p.MVSNet, "rendered_depth_maps/00000002_prob.pfm", "rendered_depth_maps/<frame>_prob.pfm"),
        (p.Colmap, "images/2.mask.png", "images/<frame>.mask.png"),
    ],
)
def test_an_unused_file_that_is_named_after_a_frame(tmp_path, adapter, name, shown):
    WRITERS[adapter](tmp_path)
    quietly(adapter, tmp_path)
    save(tmp_path / name, "")
    assert left_out(warned(f"the file '{shown}' is not used", adapter, tmp_path)) == []


def test_npz_frames_report_depth_of_another_format_and_the_keys_of_every_camera(tmp_path):
    for depth in list(npz_scene(tmp_path).glob("depth/*.npy")):
        depth.rename(depth.with_suffix(".tiff"))
    np.savez(tmp_path / "cam/1.npz", intrinsic=K, pose=opencv_pose(1), dist=[0.1, 0, 0, 0])
    warned("'dist'.*'depth/<frame>.tiff'", p.NpzFrames, tmp_path)


@pytest.mark.parametrize(
    ("adapter", "name", "reason"),
    [
        (p.NpzFrames, "1_cam.npz", "have no camera file"),
        (p.MVSNet, "cams/00000001_cam.txt", "have no camera file"),
        (p.ScanNet, "pose/1.txt", "have no camera file"),
        (p.ScanNet, "color/1.jpg", "are listed, but lack a file,"),
        (p.ScanNet, "depth/1.png", "are listed, but lack a file,"),
        (p.Colmap, "images/1.png", "are listed, but lack a file,"),
    ],
)
def test_a_frame_that_lacks_a_file_is_left_out_at_the_start(tmp_path, adapter, name, reason):
    WRITERS[adapter](tmp_path)
    (tmp_path / name).unlink()
    pairs = warned(reason, adapter, tmp_path)
    assert left_out(pairs) == [(reason, 1, True)]
    assert_right(pairs, 1 if adapter is p.Colmap else 2)


@pytest.mark.parametrize("adapter", [p.NerfStudio, p.WAI, p.Colmap])
def test_images_that_are_not_listed_are_counted_without_a_warning(tmp_path, adapter):
    WRITERS[adapter](tmp_path)
    for name in ("7.png", "1_2.png"):
        save(tmp_path / "images" / name, WALL)
    assert left_out(quietly(adapter, tmp_path)) == [("are not listed", 2, False)]


def test_scannet_with_sensors_that_are_apart(tmp_path):
    save(scannet(tmp_path) / "intrinsic/extrinsic_depth.txt", opencv_pose(1))
    assert_right(warned(r"not applied.*extrinsic_depth\.txt", p.ScanNet, tmp_path), 3)


@pytest.mark.parametrize("adapter", WRITERS)
def test_scenes_far_down_are_found_once_and_archives_are_reported(tmp_path, adapter):
    WRITERS[adapter](tmp_path / "a")
    count = len(adapter(tmp_path))
    WRITERS[adapter](tmp_path / "b/c/d/e/f/g/h/a")
    (tmp_path / "b/c/up").symlink_to(tmp_path / "b")
    for name in ("a.zip", "x.zip", "y.tar.gz"):
        save(tmp_path / name, "")
    assert len(warned("archives 'x.zip', 'y.tar.gz' are not used", adapter, tmp_path)) == 2 * count


@pytest.mark.parametrize("inner", ["test", "val", "colmap", "outputs"])
def test_a_scene_within_a_scene_is_reported(tmp_path, inner):
    nerf(nerf(tmp_path) / inner)
    warned(f"(within another scene.*|folder '){inner}", p.NerfStudio, tmp_path)


def test_a_scene_with_no_frames_is_reported(tmp_path):
    layouts.wai(tmp_path / "a", views())
    layouts.edit(layouts.wai(tmp_path / "b", views()), lambda meta: meta.update(frames=[]))
    warned(r"scenes that have no frames.*b/scene_meta\.json", p.WAI, tmp_path)


def test_a_zip_file_with_two_members_of_one_name(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive, pytest.warns(match="Duplicate name"):
        for grey in (10, 20):
            archive.write(save(tmp_path / "a.png", np.full((4, 4), grey, np.uint8)), "a.png")
    assert warned("same name.*'a.png'", p.ImgFolder, tmp_path / "a.zip").get_image(0).getpixel((0, 0)) == (20, 20, 20)


def test_errors_name_the_file_and_a_remedy_that_fits(tmp_path):
    with pytest.raises(p.DataError, match=r"nan.*nan/transforms\.json"):
        p.NerfStudio(nerf(tmp_path / "nan", fl_x=float("nan")))
    with pytest.raises(p.DataError, match=r"masks/0\.png\. Restore the masks"):
        p.NerfStudio(nerf(tmp_path / "masks", frame=lambda k: {"mask_path": f"masks/{k}.png"}))
    shutil.rmtree(nerf(tmp_path / "gone") / "images")
    with pytest.raises(p.DataError, match=r"images/0\.png.*images="):
        p.NerfStudio(tmp_path / "gone")
    for camera in npz_scene(tmp_path / "npz").glob("cam/*.npz"):
        np.savez(camera, intrinsic=K, extrinsics=np.eye(4))
    with pytest.raises(p.DataError, match=r"'extrinsics' is not used.*cam2world"):
        p.NpzFrames(tmp_path / "npz")
    with pytest.raises(p.DataError, match="'12,125' could be a decimal or thousands"):
        table(tmp_path, "h13,h23", '"12,125",0')
    save(tmp_path / "H.txt", '1,0,"12,125"\n0,1,0\n0,0,1')
    with pytest.raises(p.DataError, match="'12,125' could be a decimal"):
        table(tmp_path, "homography", "H.txt").get_pair(0)


@pytest.mark.parametrize(
    ("change", "pattern"),
    [
        (lambda text: "".join(text.splitlines(True)[::2]), "line 2 should list the keypoints"),
        (lambda text: "", "it lists no image"),
        (lambda text: text.replace("\n", "\r"), "its lines end in a bare carriage return"),
    ],
)
def test_a_malformed_list_of_colmap_images_is_named(tmp_path, change, pattern):
    path = colmap(tmp_path) / "sparse/0/images.txt"
    path.write_text(change(path.read_text()), newline="")
    with pytest.raises(p.DataError, match=rf"images\.txt: {pattern}"):
        p.Colmap(tmp_path)


@pytest.fixture
def root(tmp_path):
    p.write_flow(tmp_path / "f.flo", np.full((12, 16, 2), (-4, 0)))
    return tmp_path


def test_an_empty_cell_of_ground_truth_gets_a_warning(root):
    pairs = warned("taken for aligned pairs.*line 3", table, root, "flow", "f.flo", "")
    assert [sample["flow"][0, 5, 5] for sample in p.PairLoader(pairs, what="flow")] == [-4, 0]
    renamed = save(root / "renamed.csv", "img1,img2,motion\na.png,b.png,\n")
    warned("taken for aligned pairs.*line 2", p.PairList, renamed, columns={"motion": "flow"})
    rows = [json.dumps({"img1": "a.png", "img2": "b.png", "flow": flow}) for flow in ("f.flo", None)]
    warned("taken for aligned pairs.*line 2", p.PairList, save(root / "t.jsonl", "\n".join(rows)))


@pytest.mark.parametrize("column", ["valid=0", "direction=backward", "inverse=True", "scale=0.5", "crop_x=10"])
def test_an_unknown_column_beside_ground_truth_gets_a_warning(root, column):
    name, value = column.split("=")
    warned(f"the column '{name}' is not used", table, root, f"flow,{name}", f"f.flo,{value}")


def test_bookkeeping_in_a_table_of_aligned_pairs_gives_no_warning(root):
    summary = quietly(table, root, "id,split,notes,pairId", "7,train,x,3").summary()
    assert [each["name"] for each in summary.unused] == ["id", "split", "notes", "pairId"]


def test_a_mask_of_probabilities(root):
    save(root / "m.npy", np.tile(np.where(np.arange(16) < 4, 0.99, 0.01), (12, 1)))
    pairs = warned("probabilities.*'bright'", table, root, "flow,mask", "f.flo,m.npy")
    assert quietly(p.PairLoader(pairs).__getitem__, 0)["mask"].all()
    upper_half = quietly(table, root, "flow,mask", "f.flo,m.npy", mask_encoding="bright")
    assert p.PairLoader(upper_half)[0]["mask"].mean() == 0.25
    with pytest.warns(UserWarning, match="probabilities"):
        p.extend.read_mask(str(root / "m.npy"))


def test_a_16_bit_disparity_in_whole_pixels(root):
    save(root / "d.png", np.full((12, 16), 4, np.uint16))
    warned("divided by 256.*disparity_scale=1", table, root, "disparity", "d.png")
    assert quietly(table, root, "disparity", "d.png", disparity_scale=1).get_pair(0, "flow")[2]["flow"][5, 5, 0] == -4
    save(root / "d.png", np.full((12, 16), 4 * 256, np.uint16))
    quietly(table, root, "disparity", "d.png")


def test_bands_and_levels_that_miss_their_images(tmp_path):
    save(tmp_path / "png/a.png", 300 + 14 * WALL[..., 0].astype(np.uint16))
    save(tmp_path / "tif/a.tif", WALL)
    warned("`bands` has no effect", p.ImgFolder, tmp_path / "png", bands=(2, 1, 0))
    warned("`bands` has no effect", p.PairFolders, tmp_path / "png", tmp_path / "tif", bands=([0], None))
    quietly(p.PairFolders, tmp_path / "png", tmp_path / "tif", bands=0)
    warned(r"outside levels=\(0, 255\)", p.ImgFolder(tmp_path / "png", levels=(0, 255)).get_image, 0)
    quietly(p.ImgFolder(tmp_path / "png", levels=(0, 4095)).get_image, 0)


@pytest.mark.parametrize(("stored", "grey"), [(np.uint8(50), 205), (np.uint16(50 * 257), 205), (np.False_, 255)])
@pytest.mark.parametrize("bands", [None, 0])
def test_a_tiff_whose_zero_is_white(tmp_path, stored, grey, bands):
    tifffile.imwrite(tmp_path / "a.tif", np.full((12, 16), stored), photometric="miniswhite")
    assert p.ImgFolder(tmp_path, bands=bands).get_image(0).getpixel((3, 3)) == (grey,) * 3


def test_the_summary_of_a_mix_of_loaders_has_its_weights_and_length():
    loaders = [p.PairLoader(p.auto_pairs(p.DemoImages(count, seed=count)), 32) for count in (2, 5)]
    summary = p.Mix(loaders, weights=[3, 1], length=100).summary()
    assert summary.name.endswith("weights=[75, 25], length=100)")
    assert (summary.pairs, summary.frames, [member.pairs for member in summary.members]) == (100, 7, [2, 5])


def test_the_summary_samples_a_get_pair_of_ones_own(tmp_path):
    image = WALL[:, :128]
    flow, homography = (image, image, {"flow": np.zeros((96, 128, 2))}), (image, image, {"homography": np.eye(3)})
    assert p.PairLoader(Pairs(flow, flow, homography)).summary().ground_truth == {"flow": 2, "homography": 1}

    class WithFlow(p.NerfStudio):
        def get_pair(self, i, output=()):
            return flow

    assert WithFlow(nerf(tmp_path)).summary().ground_truth == {"flow, among 5 pairs that were sampled": 5}
    assert "pair 0: there is no ground truth" in p.PairLoader(Pairs((image, image, {}))).summary().cautions[0]


def test_the_summary_names_lenses_and_axes_as_the_files_have_them(tmp_path):
    nerf(tmp_path / "nerf", k1=0.01, p2=0.001)
    assert conventions(p.NerfStudio(tmp_path / "nerf"))["lens"] == ("OPENCV", "read from the files")
    nerf(tmp_path / "nerf", k3=0.01)
    assert conventions(p.NerfStudio(tmp_path / "nerf"))["lens"] == ("FULL_OPENCV", "read from the files")
    for k in range(2):
        save(tmp_path / f"air/image_left/00000{k}_left.png", WALL[:, :128])
        save(tmp_path / f"air/depth_left/00000{k}_left_depth.npy", DEPTH)
    save(tmp_path / "air/pose_left.txt", "0 0 0 0 0 0 1\n0 0.1 0 0 0 0 1\n")
    axes = [each["value"] for each in p.TartanAir(tmp_path / "air").summary().conventions if "axes" in each["name"]]
    assert axes == ["x forward, y right and z down"]


@pytest.mark.parametrize("adapter", [p.NerfStudio, p.WAI, p.MVSNet, p.ScanNet, p.Colmap])
def test_info_on_a_bare_folder_names_its_adapter(tmp_path, capsys, adapter):
    WRITERS[adapter](tmp_path)
    assert main(["info", str(tmp_path)]) == 0
    assert f"{adapter.__name__}({str(tmp_path)!r})" in capsys.readouterr().out
