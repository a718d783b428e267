"""transforms.json, WAI, MVSNet and per-frame .npz: on real photographs, and on a ray-traced scene."""

import json
import pickle
import tracemalloc
from functools import partial

import cv2
import layouts
import numpy as np
import pytest
from helpers import MEASURED, TUM, grey_agreement, grid, is_exact, loader_errors, save, wave_colours, waves
from layouts import HALF, edit, npz, traced, whole
from PIL import Image
from scene import CORNER_K, SIZE, K, pose, trace

from pairdata import (
    WAI,
    Colmap,
    DataError,
    MegaDepth,
    MVSNet,
    NerfStudio,
    NpzFrames,
    PairLoader,
    PosedFrames,
    ScanNet,
    TransformedPairs,
)

WITH_DEPTH = {
    "nerfstudio": (NerfStudio, layouts.nerfstudio),
    "instant-ngp": (NerfStudio, layouts.instant_ngp),
    "wai": (WAI, layouts.wai),
    "blendedmvs": (MVSNet, layouts.blended),
    **{
        f"npz {variant}": (NpzFrames, partial(layouts.npz_frames, variant=variant))
        for variant in ("megadepth", "blended", "co3d", "wildrgbd", "cam", "suffixed")
    },
}


def assert_exact(pairs):
    pairs = pickle.loads(pickle.dumps(pairs))
    assert is_exact(loader_errors(PairLoader(pairs, 160, "Scale(270)", "RandomTilting(0.2)", **MEASURED), 2))


def names(pairs):
    return [[pairs.get_key(2 * i + side).split("/")[-1].split(".")[0] for side in (0, 1)] for i in range(len(pairs))]


def numbers(pairs):
    return [tuple(map(int, pair)) for pair in names(pairs)]


def epipolar_errors(sample):
    """Of the SIFT matches between the two crops."""
    sift = cv2.SIFT_create(3000, enable_precise_upscale=True)
    greys = (cv2.cvtColor(np.asarray(sample[key]).transpose(1, 2, 0), cv2.COLOR_RGB2GRAY) for key in ("img1", "img2"))
    (points1, codes1), (points2, codes2) = (sift.detectAndCompute(grey, None) for grey in greys)
    kept = [a for a, b in cv2.BFMatcher().knnMatch(codes1, codes2, 2) if a.distance < 0.7 * b.distance]
    xy1 = np.array([(*points1[match.queryIdx].pt, 1) for match in kept])
    xy2 = np.array([(*points2[match.trainIdx].pt, 1) for match in kept])
    k1, k2, motion = (np.asarray(sample[key], float) for key in ("K1", "K2", "T_1to2"))
    lines = np.cross(motion[:3, 3], xy1 @ np.linalg.inv(k1).T @ motion[:3, :3].T) @ np.linalg.inv(k2)
    return np.abs((lines * xy2).sum(axis=1)) / np.hypot(*lines.T[:2])


@pytest.mark.parametrize(("adapter", "name", "absent"), [(NerfStudio, "fox", 63), (MVSNet, "mvsnet", 37)])
def test_real_matches_lie_on_their_epipolar_lines(data, adapter, name, absent):
    with pytest.warns(match=f"{absent} frames are listed, but lack a file") as caught:
        pairs = adapter(data / "posed" / name)
    assert len(caught) == 1
    pairs = TransformedPairs(pairs, "RandomScale(900, 1080), RandomRotation(20)", first="Scale(1080)")
    loader = PairLoader(pairs, 960, norm=None, what="K1 K2 T_1to2", seed=0)
    errors = [epipolar_errors(loader[i]) for i in (0, len(pairs) - 1)]
    assert min(map(len, errors)) > 50
    assert np.median(np.concatenate(errors)) < 0.6


@pytest.fixture(scope="module")
def infinigen(data):
    root, views = data / "depth_pose/infinigen", []
    for path in sorted((root / "cameras").glob("*.txt")):
        rows = [list(map(float, line.split())) for line in path.read_text().strip().splitlines()]
        image = np.asarray(Image.open(root / f"images/{path.stem}.png").convert("RGB"))
        depth = np.load(root / f"depths/{path.stem}.npy")
        views.append((image, depth, np.array([*rows[:3], [0, 0, 0, 1]]), np.array(rows[3:])))
    return views


@pytest.mark.parametrize("layout", WITH_DEPTH)
def test_infinigen_aligns_in_every_layout(tmp_path, infinigen, layout):
    adapter, write = WITH_DEPTH[layout]
    write(tmp_path, infinigen)
    errors = [grey_agreement(sample)[1] for sample in PairLoader(adapter(tmp_path, overlap=(0.01, 1)), **MEASURED)]
    assert len(errors) == 12
    assert max(errors) < 3.9


@pytest.mark.parametrize("layout", WITH_DEPTH)
def test_a_folder_of_scenes_is_exact(tmp_path, layout):
    adapter, write = WITH_DEPTH[layout]
    for scene in "ab":
        write(tmp_path / "all" / scene, traced())
    assert_exact(pairs := adapter(tmp_path))
    assert [len(part) for part in pairs.split(0.5)] == [2, 2]
    assert len(adapter(tmp_path / "all/a")) == 2
    # Half a pixel in both cameras nearly cancels in the flow, so it is looked for here.
    np.testing.assert_allclose(PairLoader(pairs, what="K1")[0]["K1"], K, atol=1e-3)
    next((tmp_path / "all/b").glob("**/*1*.[jp][pn]g" if layout != "blendedmvs" else "*/*1.pfm")).unlink()
    with pytest.warns(match="frames that are listed, but lack a file"):
        assert len(adapter(tmp_path)) == 2


def test_nerfstudio_lens_reduced_images_and_masks(tmp_path):
    lens = {"k1": -0.15, "k2": 0.03, "p1": 0.002, "p2": -0.001, "k3": 0.05}
    views = [(*trace(k, distortion=list(lens.values()))[:2], pose(k), CORNER_K * [[2], [2], [1]]) for k in (0, 1)]
    listed = [lens.get(key, 0) for key in ("k1", "k2", "k3", "k4", "p1", "p2")]
    for keys in (lens, {"distortion_params": listed}):
        path = layouts.nerfstudio(tmp_path, views, w=640.0, h=480.0, **keys)
        assert_exact(NerfStudio(tmp_path))
    (tmp_path / "images").rename(tmp_path / "images_2")
    left = np.uint8(grid(SIZE)[0] < 100) * 255
    save(tmp_path / "images/dynamic_mask_0.png", left)
    save(tmp_path / "m.png", left)
    edit(path, lambda content: content["frames"][1].update(mask_path="m.png"))
    first, second = (sample["mask"] for sample in PairLoader(NerfStudio(tmp_path, images="images_2")))
    assert not first[:, :100].any()
    assert not second[:, 100:].any()
    assert second[:, :100].any()
    edit(path, lambda content: content.update(h=400))
    with pytest.raises(DataError, match=r"0\.png: the image is 320 x 240, but its camera is for 640 x 400"):
        NerfStudio(tmp_path, images="images_2")


@pytest.mark.parametrize("flag", [{"camera_model": "OPENCV_FISHEYE"}, {"is_fisheye": True}])
def test_nerfstudio_fisheye_with_distances(tmp_path, flag):
    terms, views = {"k1": 0.1, "k2": -0.05, "k3": 0.04, "k4": 0.02}, []
    flat = cv2.fisheye.undistortPoints(np.stack(grid(SIZE), -1).reshape(-1, 1, 2), K, np.array([*terms.values()]))
    for k in (0, 1):
        rays = np.dstack([flat.reshape(240, 320, 2), np.ones((240, 320))]) @ pose(k)[:3, :3].T
        rays *= (4 - pose(k)[2, 3]) / rays[..., 2:]
        x, y, _ = np.moveaxis(pose(k)[:3, 3] + rays, 2, 0)
        views.append((wave_colours(x, y, 0.35), np.linalg.norm(rays, axis=2), pose(k), CORNER_K))
    layouts.nerfstudio(tmp_path, views, **flag, **terms)
    assert_exact(NerfStudio(tmp_path, depth="distance"))


def test_nerf_synthetic(tmp_path):
    frames = [{"file_path": f"./train/r_{k}", "transform_matrix": (pose(k) * [1, -1, -1, 1]).tolist()} for k in (0, 1)]
    for k in (0, 1):
        save(tmp_path / f"lego/train/r_{k}.png", np.dstack([traced()[k][0], np.full((240, 320), 255, np.uint8)]))
    save(tmp_path / "lego/transforms_train.json", json.dumps({"camera_angle_x": np.pi / 2, "frames": frames}))
    save(tmp_path / "lego/transforms_test.json", "{")
    sample = PairLoader(NerfStudio(tmp_path), what="mask K1 T_1to2")[0]
    np.testing.assert_allclose(sample["K1"], [[160, 0, 159.5], [0, 160, 119.5], [0, 0, 1]], atol=1e-4)
    np.testing.assert_allclose(sample["T_1to2"], np.linalg.inv(pose(1)), atol=1e-6)
    assert not sample["mask"].any()
    with pytest.raises(DataError, match=r"transforms_test\.json: .*line 1"):
        NerfStudio(tmp_path, "transforms_test.json")


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"camera_model": "EQUIRECTANGULAR"}, "EQUIRECTANGULAR is a panorama"),
        ({"latlong": True}, "latlong is a panorama"),
        ({"camera_model": "ORTHOPHOTO"}, "ORTHOPHOTO is not supported"),
        ({"ftheta_p0": 0}, "ftheta_p0 is not supported"),
        ({"k5": 0.1}, "OPENCV has no coefficient 'k5'"),
        ({"fl_x": "wide"}, "'fl_x' must be a number"),
        ({"key": "depth_path"}, "no 'integer_depth_scale'.* Pass depth_scale"),
    ],
)
def test_what_transforms_json_cannot_say_is_refused_by_name(tmp_path, keys, message):
    layouts.nerfstudio(tmp_path, traced(), **keys)
    with pytest.raises(DataError, match=rf"transforms\.json, frame 0: .*{message}"):
        NerfStudio(tmp_path)


def test_a_camera_with_no_size_must_fit_its_image(tmp_path):
    layouts.nerfstudio(tmp_path, [(*view[:3], CORNER_K * [[2], [2], [1]]) for view in traced()])
    edit(tmp_path / "transforms.json", lambda content: [content.pop(key) for key in "wh"])
    with pytest.raises(DataError, match="do not fit its 320 x 240 pixels"):
        NerfStudio(tmp_path)


def test_nerfstudio_units_and_cameras_given_twice(tmp_path):
    path = layouts.nerfstudio(tmp_path, traced(), unit=5000)
    edit(path, lambda content: [frame.update(fl_x=250) for frame in content["frames"]])
    with pytest.raises(DataError, match=r"'fl_x' differs .* prefer='frame'"):
        NerfStudio(tmp_path)
    assert PairLoader(NerfStudio(tmp_path, prefer="frame", depth=None), what="K1")[0]["K1"][0, 0] == 250
    assert_exact(NerfStudio(tmp_path, prefer="top", depth_scale=5000))


def test_wai_covisibility_and_modalities(tmp_path):
    path = layouts.wai(tmp_path, traced(3), "pred_depth")
    table = np.float32([[0.5, 0.2, 0.1], [0.2, 1, 0.9], [0, 0, 0]])
    save(tmp_path / "covisibility/v0/pairwise_covisibility--3x3.npy", table)
    assert numbers(WAI(tmp_path)) == [(0, 1), (1, 2)]
    assert numbers(WAI(tmp_path, overlap=(0, 0.3))) == [(0, 2), (1, 0)]
    assert not PairLoader(WAI(tmp_path))[0]["mask"].any()
    assert_exact(WAI(tmp_path, depth="pred_depth/a"))
    np.testing.assert_allclose(PairLoader(WAI(tmp_path, corner_origin=True), what="K1")[0]["K1"], K - HALF)
    save(tmp_path / "sky.png", grid(SIZE)[1] < 50)
    edit(path, lambda content: content["frame_modalities"].update(skymask={"frame_key": "sky", "format": "binary"}))
    edit(path, lambda content: content["frames"][0].update(sky="sky.png"))
    mask = PairLoader(WAI(tmp_path, depth="pred_depth"))[0]["mask"]
    assert mask[50:].all()
    assert not mask[:50].any()
    edit(path, lambda content: content["frames"].pop())
    with pytest.raises(DataError, match=r"3x3\.npy: .* the scene has 2 frames"):
        WAI(tmp_path)
    edit(path, lambda content: content.update(camera_convention="pytorch3d"))
    with pytest.raises(DataError, match=r"scene_meta\.json: .*pytorch3d.*Convert the poses"):
        WAI(tmp_path)


def test_mvsnet_pair_lists_and_bad_text(tmp_path):
    layouts.blended(tmp_path, traced(3))
    listing = save(tmp_path / "cams/pair.txt", "3\n0\n3 0 9 2 5.5 1 2\n1\n2 0 0.0 2 1e1\n2\n0\n")
    assert numbers(MVSNet(tmp_path)) == [(0, 2), (0, 1), (1, 2)]
    assert numbers(MVSNet(tmp_path, pairs_per_frame=1)) == [(0, 2), (1, 2)]
    for text, message in (("3\n0\n1 1 1\n", "two lines for each"), ("1\n0\n2 1 1\n", "line 3: expected 2 views")):
        listing.write_text(text)
        with pytest.raises(DataError, match=rf"pair\.txt.*{message}"):
            MVSNet(tmp_path)
    listing.unlink()
    assert len(MVSNet(tmp_path)) == 6
    camera = tmp_path / "cams/00000001_cam.txt"
    camera.write_text(camera.read_text().replace("intrinsic\n300.0", "intrinsic\n"))
    with pytest.raises(DataError, match=r"00000001_cam\.txt, line \d+: the intrinsics must end in 0 0 1"):
        MVSNet(tmp_path)


@pytest.mark.parametrize("raw", [False, True])
def test_dtu(tmp_path, raw):
    small, full = np.array([[150, 0, 83], [0, 150, 66], [0, 0, 1]]), np.array([[600, 0, 332], [0, 600, 264], [0, 0, 1]])
    of_raw = np.array([[1200, 0, 824], [0, 1200, 616], [0, 0, 1]])
    maps = tmp_path / ("Depths_raw/scan9" if raw else "Depths/scan9_train")
    for k in (0, 1):
        layouts.cam_file(tmp_path / f"Cameras/train/0000000{k}_cam.txt", pose(k), small)
        save(tmp_path / f"Rectified/scan9_train/rect_00{k + 1}_3_r5000.png", trace(k, full - HALF, (640, 512))[0])
        depth = (trace(k, of_raw - HALF, (1600, 1200)) if raw else trace(k, small - HALF, (160, 128)))[1]
        layouts.pfm(maps / f"depth_map_000{k}.pfm", depth)
        save(maps / f"depth_visual_000{k}.png", np.uint8(grid(depth.shape[::-1])[0] >= (240 if raw else 10)) * 90 + 5)
    layouts.pair_file(tmp_path / "Cameras/pair.txt", 2)
    assert_exact(pairs := MVSNet(tmp_path))
    mask = PairLoader(pairs)[0]["mask"]
    assert not mask[:, :38].any()
    assert mask[:, 44:].all()


def test_npz_frames_need_an_unknown_unit(tmp_path):
    layouts.npz_frames(tmp_path, traced(), "centimetres")
    with pytest.raises(DataError, match=r"0_cam\.npz: the unit of 0_depth\.png is not known"):
        NpzFrames(tmp_path)
    assert_exact(NpzFrames(tmp_path, depth_scale=100))


def test_npz_frames_take_their_pairs_from_a_list(tmp_path):
    layouts.npz_frames(tmp_path / "0001/0", traced(3), "megadepth")
    rows = np.array([(1, 2, 0, 0.5), (1, 1, 2, 0.4)], "u2,u4,u4,f4")
    npz(tmp_path / "all_metadata.npz", scenes=["x", "0001 0"], images=["0.jpg", "1.jpg", "2.jpg"], pairs=rows)
    assert numbers(NpzFrames(tmp_path)) == [(2, 0), (1, 2)]
    assert_exact(NpzFrames(tmp_path))


@pytest.mark.parametrize("folders", [("images", "depth"), ("vga_wide", "lowres_depth")])
def test_npz_frames_with_all_cameras_in_one_file(tmp_path, folders):
    for k, (image, depth, _, _) in enumerate(traced()):
        save(tmp_path / f"s/{folders[0]}/{k}.jpg", image)
        save(tmp_path / f"s/{folders[1]}/{k}.png", whole(depth, 1000))
    cameras = {"intrinsics": [CORNER_K if folders[0] == "images" else K] * 2, "trajectories": [pose(0), pose(1)]}
    npz(
        tmp_path / "all_metadata.npz",
        scenes=["s"],
        sceneids=[0, 0],
        images=["0.png", "1"],
        pairs=[[1, 0, 0.5]],
        **cameras,
    )
    pairs = NpzFrames(tmp_path)
    assert numbers(pairs) == [(1, 0)]
    np.testing.assert_allclose(PairLoader(pairs, what="K1")[0]["K1"], K)
    assert_exact(pairs)


def test_colmap_with_reduced_images(tmp_path):
    # The full images were 641 x 481, so that the two axes shrink by different factors.
    layouts.colmap(tmp_path, traced(), "641 481 600.9375 581.2083 324.50625 235.4896")
    for k, (image, *_) in enumerate(traced()):
        for name, pixels in (("images_2", image), ("cut", waves((638, 478))), ("flat", image[:200])):
            save(tmp_path / f"{name}/{k}.png", pixels)
    assert_exact(pairs := Colmap(tmp_path, 1, images="images_2"))
    np.testing.assert_allclose(PairLoader(pairs, what="K1")[0]["K1"], K, atol=1e-3)
    for images in (None, "cut", "flat"):
        with pytest.raises(DataError, match=r"0\.png: the image is .* its camera is for 641 x 481"):
            PairLoader(Colmap(tmp_path, 1, images=images))[0]


def test_a_frame_that_alone_has_no_depth_map_is_named(tmp_path):
    layouts.colmap(tmp_path, traced())
    (tmp_path / "stereo/depth_maps/1.png.geometric.bin").unlink()
    with pytest.warns(UserWarning, match=r"lack the depth map .* \(images/1.png\)"):
        Colmap(tmp_path, 1)


def test_colmap_refuses_a_panorama(tmp_path):
    save(tmp_path / "sparse/cameras.txt", "1 EQUIRECTANGULAR 320 160 320 160\n")
    save(tmp_path / "sparse/images.txt", "1 1 0 0 0 0 0 0 1 a.png\n\n")
    save(tmp_path / "sparse/points3D.txt", "")
    with pytest.raises(DataError, match=r"a\.png is a panorama \(EQUIRECTANGULAR\)"):
        Colmap(tmp_path)


def test_megadepth_from_the_folder_above_with_an_old_pickle(tmp_path):
    images, depths = (
        [f"{name}/{k}.{ending}" for k in (0, 1)] for name, ending in (("Undistorted_SfM", "png"), ("phoenix", "h5"))
    )
    for k, (image, depth, _, _) in enumerate(traced()):
        save(tmp_path / "megadepth" / images[k], image)
        save(tmp_path / "megadepth" / depths[k], depth)
    cameras = {"intrinsics": np.array([CORNER_K] * 2), "poses": np.linalg.inv([pose(0), pose(1)])}
    index = {"image_paths": images, "depth_paths": depths, "pair_infos": [((0, 1), np.float32(0.5), np.zeros(0))]}
    save(tmp_path / "megadepth/scene_info/0001.npz", "").write_bytes(pickle.dumps(index | cameras, 2))
    assert_exact(MegaDepth(tmp_path))


def test_tum_from_the_folder_above(data, tmp_path):
    (tmp_path / "a").symlink_to(data / TUM[0])
    assert names(PosedFrames.from_tum(tmp_path, TUM[1])) == names(PosedFrames.from_tum(data / TUM[0], TUM[1]))
    (tmp_path / "b").symlink_to(data / TUM[0])
    with pytest.raises(DataError, match="2 sequences"):
        PosedFrames.from_tum(tmp_path, TUM[1])


def test_scannet_index_is_filtered_and_small(tmp_path):
    for scan in range(10):
        for name in ("intrinsic/intrinsic_color", "intrinsic/intrinsic_depth", "pose/0", "pose/7", "pose/300"):
            save(tmp_path / f"scene0001_0{scan}/{name}.txt", pose(0) if "pose" in name else np.pad(K, (0, 1)))
        for number in (0, 7, 300):
            save(tmp_path / f"scene0001_0{scan}/color/{number}.jpg", "")
            save(tmp_path / f"scene0001_0{scan}/depth/{number}.png", "")
    rows = np.uint16([[1, 2, 300, 0], [1, 0, 7, 300], [1, 2, 0, 7]])
    npz(tmp_path / "few.npz", name=rows, score=[0.5, 0.7, 0.2])
    assert numbers(ScanNet(tmp_path, "few.npz")) == [(7, 300), (300, 0), (0, 7)]
    assert numbers(ScanNet(tmp_path, "few.npz", overlap=(0.4, 0.6))) == [(300, 0)]
    with pytest.raises(DataError, match=r"test\.npz: it has no 'score'"):
        ScanNet(tmp_path, npz(tmp_path / "test.npz", name=rows), overlap=(0.4, 1))

    many = np.tile(np.uint16([[1, scan, 7, 300] for scan in range(10)]), (200_000, 1))
    npz(tmp_path / "many.npz", name=many, score=np.full(len(many), 0.5, "f"))
    tracemalloc.start()
    pairs = ScanNet(tmp_path, "many.npz", overlap=(0.4, 1))
    kept, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert len(pairs) == len(many)
    assert kept < 10 * len(many)
    assert peak < 16 * len(many)


def test_depth_with_a_unit_for_each_frame_takes_no_scale(tmp_path):
    layouts.npz_frames(tmp_path, traced(), variant="co3d")
    with pytest.raises(DataError, match="Pass no depth_scale"):
        NpzFrames(tmp_path, depth_scale=1000)
