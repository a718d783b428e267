"""Tiny generated copies of the published datasets that the adapters' examples open. See example_files.py.

Each has the folders and encodings of its download. In the flow and stereo sets, the content moves 2 px to the left.
"""

import numpy as np
from example_files import makes
from helpers import save, waves
from layouts import blended, npz_frames, pfm, traced, wai, whole
from scene import K

import pairdata

SHIFT = 2
WIDTH, HEIGHT = 64, 48
FLOW = np.full((HEIGHT, WIDTH, 2), (-SHIFT, 0), np.float32)
DISPARITY = np.full((HEIGHT, WIDTH), SHIFT, np.float32)
WHITE = np.full((HEIGHT, WIDTH), 255, np.uint8)


def frames(root, *names):
    """Write consecutive frames of a camera that pans to the right."""
    wide = waves((WIDTH + SHIFT * len(names), HEIGHT), 16)
    for k, name in enumerate(names):
        save(root / name, wide[:, SHIFT * k : SHIFT * k + WIDTH])


def flow_file(path, flow=FLOW):
    pairdata.write_flow(save(path, ""), flow)


def sparse(values, unknown):
    """Return a copy with no ground truth in every eighth column."""
    values = values.copy()
    values[:, ::8] = unknown
    return values


@makes("data/aachen")
def aachen(folder):
    root = folder / "data/aachen"
    frames(root / "images_upright", "db/1.jpg", "db/2.jpg", "query/day/nexus4/a.jpg", "query/night/nexus5x/b.jpg")
    frames(root, "style_transfer/1.jpg.st_night.jpg")
    save(root / "optical_flow/flow/1_2.png", (16 * FLOW).astype("<i2").view(np.uint8))
    save(root / "optical_flow/mask/1_2.png", WHITE)


@makes("data/revisitop1m")
def web_images(folder):
    frames(folder / "data/revisitop1m", *(f"{k:03x}/{k:03x}a.jpg" for k in range(12)))


@makes("hpatches-sequences-release")
def hpatches(folder):
    root = folder / "hpatches-sequences-release/v_abstract"
    frames(root, "1.ppm", "2.ppm")
    save(root / "H_1_2", [[1, 0, -SHIFT], [0, 1, 0], [0, 0, 1]])


@makes("FlyingChairs_release")
def flying_chairs(folder):
    root = folder / "FlyingChairs_release"
    frames(root, "data/00001_img1.ppm", "data/00001_img2.ppm")
    flow_file(root / "data/00001_flow.flo")
    save(root / "FlyingChairs_train_val.txt", "1\n2\n")


@makes("flyingthings3d")
def flying_things(folder):
    root = folder / "flyingthings3d"
    for pass_name in ("clean", "final"):
        frames(root / f"frames_{pass_name}pass/TRAIN/A/0000/left", "0006.png", "0007.png")
    flows = root / "optical_flow/TRAIN/A/0000"
    flow_file(flows / "into_future/left/OpticalFlowIntoFuture_0006_L.pfm")
    flow_file(flows / "into_past/left/OpticalFlowIntoPast_0007_L.pfm", -FLOW)


@makes("sceneflow")
def scene_flow(folder):
    root = folder / "sceneflow"
    for pass_name in ("clean", "final"):
        frames(root / f"frames_{pass_name}pass/TRAIN/A/0000", "left/0006.png", "right/0006.png")
    pfm(root / "disparity/TRAIN/A/0000/left/0006.pfm", DISPARITY)


@makes("kitti2015")
def kitti(folder):
    for split in ("training", "testing"):
        frames(folder / "kitti2015" / split, "image_2/000000_10.png", "image_2/000000_11.png")
        frames(folder / "kitti2015" / split, "image_2/000000_10.png", "image_3/000000_10.png")
    root = folder / "kitti2015/training"
    flow_file(root / "flow_occ/000000_10.png", sparse(FLOW, np.nan))
    save(root / "disp_occ_0/000000_10.png", whole(sparse(DISPARITY, 0), 256))


@makes("hd1k")
def hd1k(folder):
    frames(folder / "hd1k/hd1k_input/image_2", "000000_0000.png", "000000_0001.png")
    flow_file(folder / "hd1k/hd1k_flow_gt/flow_occ/000000_0000.png", sparse(FLOW, np.nan))


@makes("middlebury_flow")
def middlebury_flow(folder):
    frames(folder / "middlebury_flow/other-data/Venus", "frame10.png", "frame11.png")
    flow_file(folder / "middlebury_flow/other-gt-flow/Venus/flow10.flo")


def stereo_scene(image_folder, disparity_folder):
    frames(image_folder, "im0.png", "im1.png")
    pfm(disparity_folder / "disp0GT.pfm", DISPARITY)
    save(disparity_folder / "mask0nocc.png", WHITE)


@makes("MiddEval3")
def middlebury_stereo(folder):
    scene = folder / "MiddEval3/trainingQ/Motorcycle"
    stereo_scene(scene, scene)


@makes("eth3d")
def eth3d(folder):
    stereo_scene(folder / "eth3d/two_view_training/forest_1s", folder / "eth3d/two_view_training_gt/forest_1s")


@makes("MPI-Sintel-stereo")
def sintel_stereo(folder):
    root = folder / "MPI-Sintel-stereo/training"
    frames(root, "clean_left/alley_1/frame_0001.png", "clean_right/alley_1/frame_0001.png")
    encoded = np.full((HEIGHT, WIDTH, 3), (0, 64 * SHIFT, 0), np.uint8)  # Green counts 64ths of a pixel.
    save(root / "disparities/alley_1/frame_0001.png", encoded)
    save(root / "occlusions/alley_1/frame_0001.png", 0 * WHITE)


@makes("spring")
def spring(folder):
    root = folder / "spring/train/0001"
    frames(root / "frame_left", "frame_left_0001.png", "frame_left_0002.png")
    twice_the_size = np.tile(FLOW, (2, 2, 1))
    save(root / "flow_FW_left/flow_FW_left_0001.flo5", twice_the_size)
    save(root / "flow_BW_left/flow_BW_left_0002.flo5", -twice_the_size)


@makes("TartanAir_v1")
def tartanair(folder):
    """At this size the focal length is 32 px, so a step of 0.25 m before a wall at 4 m moves the image by 2 px."""
    root = folder / "TartanAir_v1/office/Easy/P000"
    frames(root / "image_left", *(f"{k:06}_left.png" for k in range(3)))
    for k in range(3):
        save(root / f"depth_left/{k:06}_left_depth.npy", np.full((HEIGHT, WIDTH), 4, np.float32))
    save(root / "pose_left.txt", [[0, 0.25 * k, 0, 0, 0, 0, 1] for k in range(3)])


@makes("scannet/scans")
def scannet(folder):
    root = folder / "scannet/scans/scene0000_00"
    for k, (image, depth, to_world, _) in enumerate(traced(3)):
        save(root / f"color/{k}.jpg", image)
        save(root / f"depth/{k}.png", whole(depth, 1000))
        save(root / f"pose/{k}.txt", to_world)
    intrinsics = np.eye(4)
    intrinsics[:3, :3] = K
    for camera in ("color", "depth"):
        save(root / f"intrinsic/intrinsic_{camera}.txt", intrinsics)


@makes("BlendedMVS")
def blended_mvs(folder):
    blended(folder / "BlendedMVS/scene", traced(3))


@makes("wildrgbd_processed")
def wild_rgbd(folder):
    npz_frames(folder / "wildrgbd_processed/apple/scenes/scene_000", traced(3), "wildrgbd")


@makes("wai_scenes")
def wai_scenes(folder):
    wai(folder / "wai_scenes/scene", traced(3))
