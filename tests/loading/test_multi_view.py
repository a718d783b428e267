"""Samples of several views: posed scenes, clips and photographs."""

import pickle

import numpy as np
import pytest
import torch
from helpers import TUM, Images, NoWait, grid, label_errors, save, wave_colours, waves
from numpy.lib.stride_tricks import sliding_window_view
from scene import frames
from scipy.spatial.transform import Rotation

import pairdata as p
from pairdata import MultiViewLoader, threaded_loader

EVERYTHING = "real K cam_from_world depth points aflow flow visible occlusion_known name scene index"
JITTER = "RandomTilting(0.15), RandomRotation(10)"


@pytest.fixture(scope="module")
def traced(tmp_path_factory):
    return p.PosedFrames(*frames(tmp_path_factory.mktemp("traced"), 5), depth_scale=1)


def link_errors(sample):
    for (view, other), aflow, visible in zip(sample["links"], sample["aflow"], sample["visible"], strict=True):
        yield np.median(label_errors(sample["images"][view], sample["images"][other], aflow, visible))


def reprojected(sample, points, view):
    camera = points.astype(float) @ sample["cam_from_world"][view, :3, :3].T + sample["cam_from_world"][view, :3, 3]
    pixels = camera @ sample["K"][view].T
    return pixels[..., :2] / pixels[..., 2:]


def assert_points_agree_with_labels(sample):
    for (view, other), aflow, visible in zip(sample["links"], sample["aflow"], sample["visible"], strict=True):
        landed = reprojected(sample, sample["points"][view][visible], other)
        np.testing.assert_allclose(landed, aflow[:, visible].T, atol=0.02)
    x, y = sample["tracks"][0].astype(int).T
    for view, (track, visible) in enumerate(zip(sample["tracks"], sample["track_visible"], strict=True)):
        landed = reprojected(sample, sample["points"][0, y[visible], x[visible]], view)
        np.testing.assert_allclose(landed, track[visible], atol=0.02)


def test_every_link_of_a_traced_scene_is_exact(traced):
    options = {"what": EVERYTHING, "links": "all", "tracks": 50, "norm": None, "seed": 0}
    sample = MultiViewLoader(traced, 4, (150, 200), distort=JITTER, **options)[3]
    assert len(sample["links"]) == 12
    assert max(link_errors(sample)) < 0.02
    assert_points_agree_with_labels(sample)
    assert (np.isnan(sample["points"][..., 0]) == (sample["depth"] == 0)).all()
    np.testing.assert_allclose(sample["aflow"] - sample["flow"], 0 * sample["flow"] + grid((200, 150)), atol=1e-3)


def infinigen(data):
    root = data / "depth_pose/infinigen"
    cameras = [np.array(path.read_text().split(), float) for path in sorted(root.glob("cameras/*.txt"))]
    images, depths = sorted(root.glob("images/*.png")), sorted(root.glob("depths/*.npy"))
    poses, intrinsics = [each[:12].reshape(3, 4) for each in cameras], [each[12:].reshape(3, 3) for each in cameras]
    centred = np.array(intrinsics) - [[0, 0, 0.5], [0, 0, 0.5], [0, 0, 0]]  # The files count from the corner.
    return p.PosedFrames(images, depths, poses, centred, depth_scale=1, overlap=(0.1, 1))


REAL = {
    "Infinigen": infinigen,
    "TUM": lambda data: p.PosedFrames.from_tum(data / TUM[0], TUM[1]),
    "TartanAir": lambda data: p.TartanAir(data / "depth_pose/tartanair_v2"),
}


@pytest.mark.parametrize("name", REAL)
def test_points_of_real_scenes_reproject_to_flow_and_tracks(data, name):
    options = {"what": EVERYTHING, "links": "all", "tracks": 200, "seed": 0}
    sample = MultiViewLoader(REAL[name](data), 3, (224, 294), distort="RandomRotation(10)", **options)[0]
    assert sample["visible"].mean() > 0.2
    assert_points_agree_with_labels(sample)


def repainted(scene, root):
    """Give three real frames a smooth texture, as if a projector stood at the first camera. Depth edges are black."""
    whole = MultiViewLoader(scene, 3, (480, 640), what="K cam_from_world depth points", seed=0)[0]
    images, depths = [], []
    for view, (points, depth) in enumerate(zip(whole["points"], whole["depth"], strict=True)):
        is_smooth = np.ptp(sliding_window_view(np.pad(depth, 3), (7, 7)), axis=(2, 3)) < 0.05 * depth
        colours = wave_colours(*np.nan_to_num(reprojected(whole, points, 0)).transpose(2, 0, 1), 40, 0)
        images.append(save(root / f"{view}.png", colours * is_smooth[..., None]))
        depths.append(root / f"{view}.npy")
        np.save(depths[-1], depth * is_smooth)
    poses = np.linalg.inv(whole["cam_from_world"])
    return p.PosedFrames(images, depths, poses, whole["K"], depth_scale=1, pairs=[(0, 1), (0, 2)])


@pytest.mark.parametrize(("name", "limit"), [("Infinigen", 0.02), ("TartanAir", 0.02), ("TUM", 0.03)])
def test_every_link_of_real_geometry_agrees_with_the_pixels(data, tmp_path, name, limit):
    """TUM's depth maps are noisy and disagree with each other, which shows as a label error."""
    options = {"distort": "RandomRotation(10)", "links": "all", "norm": None, "seed": 0}
    sample = MultiViewLoader(repainted(REAL[name](data), tmp_path), 3, (300, 400), **options)[0]
    assert max(link_errors(sample)) < limit


def test_chained_flow_agrees_with_depth_on_tartanair(data):
    root = data / "depth_pose/tartanair_v2"
    chained, posed = (
        MultiViewLoader(p.TartanAir(root, truth), 3, 640, order="sequence")[0] for truth in ("flow", "depth")
    )
    differences = np.linalg.norm(chained["aflow"][1] - posed["aflow"][1], axis=0)
    assert np.isfinite(differences).mean() > 0.7
    assert np.nanmedian(differences) < 0.1


def names_of(sample):
    return [int(name.split(".")[0][-1]) for name in sample["name"].split(" -> ")]


def test_a_walk_is_connected_and_distinct_and_backs_up(tmp_path):
    edges = [(0, 1), (0, 2), (0, 3), (3, 4)]
    loader = MultiViewLoader(
        p.PosedFrames(*frames(tmp_path, 5), depth_scale=1, pairs=edges), 5, 16, what="name", seed=0
    )
    for index, edge in enumerate(edges):
        names = names_of(loader[index])
        assert tuple(names[:2]) == edge
        assert sorted(names) == [0, 1, 2, 3, 4]


def test_a_subset_uses_only_its_own_frames_and_small_scenes_are_counted(tmp_path, traced):
    small = p.PosedFrames(*frames(tmp_path, 2), depth_scale=1)
    among_three = [i for i in range(len(traced)) if max(names_of({"name": traced.identify_pair(i, 0).name})) < 3]
    for dataset in (traced.subset(among_three), traced.subset(among_three).balanced(5)):
        loader = MultiViewLoader(dataset, 3, 16, what="name")
        assert {number for sample in loader for number in names_of(sample)} == {0, 1, 2}

    class Both(p.extend.PosedPairs):
        def list_scenes(self, folder):
            for pairs in (traced, small):
                listed = [
                    p.extend.PosedFrame(f"{pairs.root}/{f.image}", None, f.intrinsics, f.pose, pairs.root)
                    for f in pairs.scene_table.frames
                ]
                yield p.extend.Scene(listed, pairs.scene_table.edges)

    with pytest.warns(UserWarning, match="scenes that have too few connected frames for 4 views"):
        loader = MultiViewLoader(p.Mix([Both(tmp_path).balanced(3)]), (2, 4), 16, what="scene")
    assert {sample["scene"] for sample in loader} == {traced.root}
    assert loader.summary().left_out[0]["count"] == 1
    with pytest.raises(ValueError, match="too few connected frames for 3 views"):
        MultiViewLoader(small, 3, 16)


def test_a_sequence_takes_frames_a_gap_apart(traced):
    loader = MultiViewLoader(traced, 2, 16, order="sequence", gap=2, what="name")
    assert list(map(names_of, loader)) == [[0, 2], [1, 3], [2, 4]]


def test_a_sequence_goes_by_numbers_and_ends_at_a_hole(tmp_path):
    _, depths, poses, intrinsics = frames(tmp_path, 1)
    numbers = sorted(range(12), key=str)
    images = [save(tmp_path / f"{number}.png", waves((320, 240))) for number in numbers]
    pairs = [(k, k) for k, number in enumerate(numbers) if number not in (3, 6)]
    scene = p.PosedFrames(images, depths * 12, poses * 12, intrinsics, depth_scale=1, pairs=pairs)
    with pytest.warns(UserWarning, match="2 pairs have too few connected frames for 3 views and are left out"):
        loader = MultiViewLoader(scene, 3, 16, order="sequence", what="name")
    found = [sample["name"].replace(".png", "") for sample in loader]
    assert found == ["0 -> 1 -> 2", "7 -> 8 -> 9", "8 -> 9 -> 10", "9 -> 10 -> 11"]
    assert loader.summary().frames == 8


def test_frames_without_depth_are_warned_of(tmp_path):
    images, _, *cameras = frames(tmp_path, 3)
    with pytest.warns(UserWarning, match="3 frames with no depth map"):
        loader = MultiViewLoader(p.PosedFrames(images, None, *cameras), 3, 16, what="K cam_from_world depth")
    assert p.to_vggt(p.collate([loader[0]]), normalise=True)["extrinsics"].abs().max() < 2


def test_views_can_be_centred_on_their_principal_points(traced):
    sample = MultiViewLoader(traced, 3, (60, 80), centre="principal_point", what="K real")[0]
    np.testing.assert_allclose(sample["K"][:, :2, 2], [[39.5, 29.5]] * 3, atol=1e-3)
    assert sample["real"].all()


def test_shared_transforms_have_one_draw_and_others_one_for_each_view():
    grey = p.SyntheticPairDataset(Images(np.full((20, 20, 3), 100, np.uint8)))
    for option, count in (("shared", 1), ("distort", 4)):
        images = MultiViewLoader(grey, 4, 8, norm=None, seed=0, **{option: "ColorJitter(0.8)"})[0]["images"]
        assert len(images.unique()) == count


def test_warps_of_a_photograph_are_exact():
    sample = MultiViewLoader(Images(waves((300, 240))), 3, (150, 200), links="next", norm=None, seed=0)[0]
    assert sample["links"].tolist() == [[0, 1], [1, 0], [1, 2], [2, 1]]
    assert max(link_errors(sample)) < 0.02


@pytest.fixture
def clip(tmp_path):
    """Five frames of a wall that moves 2 px to the right. In frame 1 alone, something covers the columns 12 and 13."""
    rows = []
    for k in range(5):
        save(tmp_path / f"{k}.png", waves((48, 16))[:, 8 - 2 * k : 40 - 2 * k])
        flow, occluded = np.full((16, 32, 2), (2, 0), np.float32), np.zeros((16, 32), bool)
        flow[:, 12:14] = (-5, 0) if k == 1 else (2, 0)
        occluded[:, 10:12] = k == 0
        p.write_flow(tmp_path / f"{k}.flo", flow)
        save(tmp_path / f"occluded{k}.png", occluded)
        rows.append(f"{k}.png,{k + 1}.png,{k}.flo,occluded{k}.png")
    return p.PairList(save(tmp_path / "clip.csv", "\n".join(["img1,img2,flow,occluded", *rows[:4]])))


def test_a_chained_point_is_unknown_from_where_it_is_lost(clip):
    loader = MultiViewLoader(clip, 3, (16, 32), what="flow visible occlusion_known name", tracks=400)
    assert list(map(names_of, loader)) == [[0, 1, 2], [1, 2, 3], [2, 3, 4]]
    sample = loader[0]
    expected = np.full(32, 4.0)
    expected[10:12] = expected[30:] = np.nan
    np.testing.assert_array_equal(sample["flow"][:, 0, 8], [np.full(32, 2), expected])
    assert np.flatnonzero(~sample["visible"][1, 8]).tolist() == [10, 11, 28, 29, 30, 31]
    np.testing.assert_array_equal(sample["occlusion_known"][1, 8], np.isfinite(expected))
    x = sample["tracks"][0, :, 0].astype(int)
    np.testing.assert_array_equal(sample["tracks"][2, :, 0] - x, expected[x])


def test_a_point_between_two_surfaces_is_lost_and_listed_pairs_lead_back(tmp_path):
    flows = {(0, 1): [0.4] * 8, (1, 2): [0, 0, 0, 0, -3, -3, -3, -3], (1, 0): [-0.4] * 8}
    rows = ["img1,img2,flow"]
    for (first, second), motions in flows.items():
        p.write_flow(tmp_path / f"{first}{second}.flo", np.tile(np.float32(motions)[:, None] * (1, 0), (8, 1, 1)))
        rows.append(f"{first}.png,{second}.png,{first}{second}.flo")
    for number in range(3):
        save(tmp_path / f"{number}.png", waves((8, 8)))
    table = p.PairList(save(tmp_path / "pairs.csv", "\n".join(rows))).subset(range(3))
    with pytest.warns(UserWarning, match="left out"):
        sample = MultiViewLoader(table, 3, 8, what="flow track_occlusion_known", links="all", tracks=64)[0]
    np.testing.assert_allclose(sample["flow"][1, 0, 4], [0.4, 0.4, 0.4, np.nan, -2.6, -2.6, -2.6, -2.6], atol=1e-5)
    np.testing.assert_allclose(sample["flow"][2, 0], -0.4, atol=1e-5)
    assert sample["track_occlusion_known"].sum(axis=1).tolist() == [64, 0, 0]


def test_a_clip_with_a_gap_and_one_window_for_all_frames(clip):
    loader = MultiViewLoader(clip, 2, 12, gap=2, shared="RandomCrop(12)", what="flow name", norm=None, seed=0)
    sample = loader[2]
    assert names_of(sample) == [2, 4]
    assert np.nanmedian(sample["flow"][0, 0]) == 4
    np.testing.assert_array_equal(sample["images"][0, ..., :-4], sample["images"][1, ..., 4:])


@pytest.mark.parametrize("links", ["first", "next"])
def test_the_device_makes_the_same_batch(traced, clip, links):
    mix = p.Mix([traced, clip, p.SyntheticPairDataset(p.DemoImages(1), "Scale(100)", JITTER)], [2, 1, 1], 4)
    options = {"what": EVERYTHING, "links": links, "tracks": 8, "seed": 0}
    loader = MultiViewLoader(mix, 3, (60, 80), distort="RandomRotation(20), ColorJitter(0.2)", **options)
    ours, theirs = (next(iter(threaded_loader(loader, batch_size=4, device=on))) for on in (None, "cpu"))
    assert ours.keys() == theirs.keys()
    for key in ("depth", "points", "aflow", "flow", "real", "K", "tracks", "links"):
        torch.testing.assert_close(theirs[key], ours[key], atol=2e-3, rtol=1e-5, equal_nan=True)
    torch.testing.assert_close(theirs["images"], ours["images"], atol=0.02, rtol=0)
    for key in ("visible", "occlusion_known"):
        assert (theirs[key] != ours[key]).float().mean() < 0.01


def test_workers_ship_under_eight_bytes_a_pixel_and_the_device_never_waits(traced):
    loader = MultiViewLoader(traced, 4, (96, 128), what=EVERYTHING, links="all", distort="ColorJitter(0.2)", seed=0)
    compact = p.collate([loader.compact()[0]])
    assert sum(value.nbytes for value in compact.values() if torch.is_tensor(value)) < 8 * 4 * 96 * 128
    with torch.autocast("cpu", torch.bfloat16):
        under_autocast = loader.finish(compact)
    torch.testing.assert_close(
        under_autocast["points"], loader.finish(compact)["points"], atol=0, rtol=0, equal_nan=True
    )
    on_meta = p.to_device(compact, "meta")
    with NoWait():
        finished = loader.finish(on_meta)
        p.to_mapanything(finished), p.to_vggt(finished, normalise=True), p.pair_of_link(finished, 5)


def shapes_and_indices(batches):
    return [(tuple(batch["images"].shape), batch["index"].tolist()) for batch in batches]


@pytest.fixture
def varied():
    return MultiViewLoader(Images(*[waves((24, 24))] * 61), (2, 8), [(8, 12), (12, 8)], what="index", seed=0)


@pytest.mark.parametrize("drop_last", [False, True])
def test_a_budget_of_images_gives_all_ranks_the_same_steps(varied, drop_last):
    ranks = []
    for rank in range(3):
        sampler = varied.sampler(rank=rank, world_size=3)
        batches = threaded_loader(varied, images_per_batch=12, sampler=sampler, drop_last=drop_last)
        ranks.append(shapes_and_indices(batches))
        assert len(ranks[-1]) == len(batches) == len(list(batches))
        assert batches.state_dict()["epoch"] == 2
    shapes = [[shape for shape, _ in rank] for rank in ranks]
    assert shapes[0] == shapes[1] == shapes[2]
    assert all(size == 12 // views for size, views, *_ in shapes[0][:-1])
    assert len({views for _, views, *_ in shapes[0]}) > 2
    seen = {index for rank in ranks for _, indices in rank for index in indices}
    assert len(seen) == 61 or drop_last


def test_a_budget_of_images_resumes_from_every_step(varied):
    batches = threaded_loader(varied, images_per_batch=24, workers=1, device="cpu")
    history = [(shapes_and_indices([batch])[0], batches.state_dict()) for batch in batches]
    for step, (_, state) in enumerate(history[:-1], start=1):
        resumed = threaded_loader(varied, images_per_batch=24)
        resumed.load_state_dict(state)
        assert shapes_and_indices(resumed) == [entry for entry, _ in history[step:]]


def test_a_loader_and_its_plans_survive_pickling(traced):
    loader = MultiViewLoader(traced.subset(range(12)), 3, 16, tracks=4, seed=0)
    copy = pickle.loads(pickle.dumps(loader))
    np.testing.assert_array_equal(
        copy[1]["tracks"], loader.render(pickle.loads(pickle.dumps(loader.plan(1))))["tracks"]
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"views": 33}, "views"),
        ({"views": (4, 3)}, "upper end"),
        ({"crop": None}, "needs a crop"),
        ({"views": 32, "crop": 518, "links": "all"}, "over the limit of 2 GB"),
        ({"what": "tracks"}, "tracks=256"),
        ({"gap": 2}, "order='sequence'"),
        ({"distort": "RandomApply(RandomOccluders(), 0.001)"}, "works on pairs"),
    ],
)
def test_what_cannot_be_done_is_refused(traced, options, message):
    with pytest.raises(ValueError, match=message):
        MultiViewLoader(traced, **{"views": 2, "crop": 16, **options})[0]


@pytest.fixture
def batch(traced):
    loader = MultiViewLoader(traced, 3, (48, 64), what=EVERYTHING, links="next", tracks=8, seed=0)
    return p.collate([loader[0], loader[7]])


def test_the_helpers_for_pairs_work_on_a_link(batch):
    pair = p.pair_of_link(batch, 2)
    assert torch.equal(pair["img2"], batch["images"][:, 2])
    assert torch.equal(pair["visible21"], batch["visible"][:, 3])
    xy1, xy2, valid = p.sample_matches(pair, 50)
    assert valid.all()
    assert p.epipolar_distance(xy1, xy2, pair).max() < 0.01


def test_mapanythings_batch(batch):
    views = p.to_mapanything(batch, data_norm_type="identity")
    view, known = views[1], batch["depth"][:, 1] > 0
    assert len(views) == 3
    assert 0.5 < view["img"].max() <= 1.001
    torch.testing.assert_close(view["pts3d"][known], batch["points"][:, 1][known], atol=1e-4, rtol=0)
    torch.testing.assert_close(view["ray_directions_cam"] * view["depth_along_ray"], view["pts3d_cam"])
    torch.testing.assert_close(view["camera_pose"] @ batch["cam_from_world"][:, 1], torch.eye(4).repeat(2, 1, 1))
    turns = Rotation.from_quat(view["camera_pose_quats"]).as_matrix()
    np.testing.assert_allclose(turns, view["camera_pose"][:, :3, :3], atol=1e-5)


def test_vggts_normalisation_by_hand():
    poses = torch.eye(4).repeat(1, 2, 1, 1)
    poses[0, :, :3, 3] = torch.tensor([[0.0, 0, 1], [-2, 0, 1]])
    # Camera 0 sees (0, 0, 3) and (0, 3, 4) at its two pixels. Their mean distance is 8 / 2.001.
    depth, intrinsics = (
        torch.tensor([[[[3.0], [4]], [[0], [0]]]]),
        torch.diag(torch.tensor([1, 4 / 3, 1])).repeat(1, 2, 1, 1),
    )
    images = torch.zeros(1, 2, 3, 2, 1, dtype=torch.uint8)
    result = p.to_vggt({"images": images, "K": intrinsics, "cam_from_world": poses, "depth": depth}, normalise=True)
    np.testing.assert_allclose(result["extrinsics"][0, 1, :, 3], (-0.50025, 0, 0), atol=1e-6)
    np.testing.assert_allclose(result["world_points"][0, 0, 1, 0] * 8 / 2.001, (0, 3, 4), atol=1e-5)


@pytest.mark.parametrize("export", [p.to_mapanything, p.to_vggt])
@pytest.mark.parametrize(("distort", "message"), [("RandomFlip(1)", "mirrored"), ("RandomAffine(0, 0, 1, 20)", "skew")])
def test_exporters_refuse_cameras_that_the_models_cannot_describe(traced, export, distort, message):
    batch = p.collate([MultiViewLoader(traced, 2, 64, what=EVERYTHING, distort=distort, seed=0)[0]])
    with pytest.raises((ValueError, RuntimeError), match=message):
        export(batch)
