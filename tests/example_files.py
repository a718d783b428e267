"""The files that the examples in docstrings and in the docs take for granted.

Each maker writes small generated data. It is called if its name occurs in the example, as in `Sintel("MPI-Sintel")`.
"""

import pickle
import re
from functools import cache

import cv2
import numpy as np
from benchmarks import sintel_test_set
from helpers import save, waves
from layouts import colmap, nerfstudio, traced, whole
from scene import CORNER_K
from scipy.spatial.transform import Rotation

import pairdata

MAKERS = {}


def makes(*names):
    """Register a function that writes the files or folders of these names into the folder that it is given."""

    def register(maker):
        MAKERS.update(dict.fromkeys(names, maker))
        return maker

    return register


def make_what_is_named(code, folder):
    """Write the example files that `code` names as a word, or as the start of a path."""
    named = [maker for name, maker in MAKERS.items() if re.search(rf"(?<![\w.-]){re.escape(name)}(?![\w-])", code)]
    for maker in dict.fromkeys(named):
        maker(folder)


@cache
def picture():
    return np.asarray(pairdata.DemoImages(1).get_image(0))


@makes("photos")
def photos(folder):
    for k in range(6):
        save(folder / f"photos/{k}.jpg", waves((401 + 14 * k, 303 + 10 * k), 24, seed=k))


@makes("pairs.csv", "stereo.csv", "a.png", "b.png", "a.flo", "disparity.npy")
def shifted_pair(folder):
    """Two images of 300 x 300, whose content moves 8 px to the left."""
    save(folder / "a.png", picture()[:300, :300])
    save(folder / "b.png", picture()[:300, 8:308])
    pairdata.write_flow(folder / "a.flo", np.full((300, 300, 2), (-8, 0)))
    save(folder / "pairs.csv", "img1,img2,flow\na.png,b.png,a.flo\n")
    save(folder / "disparity.npy", np.full((300, 300), 8, np.float32))
    save(folder / "stereo.csv", "img1,img2,disparity\na.png,b.png,disparity.npy\n")


@makes("nerf_scene")
def nerf_scene(folder):
    nerfstudio(folder / "nerf_scene", traced(3))


@makes("colmap_scene")
def colmap_scene(folder):
    colmap(folder / "colmap_scene", traced(3))


@makes("rgbd")
def rgbd(folder):
    """Three frames of 320 x 240, with depth in millimetres, and poses as a position and a quaternion."""
    poses = []
    for k, (image, depth, to_world, _) in enumerate(traced(3)):
        save(folder / f"rgbd/rgb/{k}.png", image)
        save(folder / f"rgbd/depth/{k}.png", whole(depth, 1000))
        poses.append([*to_world[:3, 3], *Rotation.from_matrix(to_world[:3, :3]).as_quat()])
    np.savetxt(folder / "rgbd/poses.txt", poses)


@makes("walk.mp4")
def video(folder):
    writer = cv2.VideoWriter(str(folder / "walk.mp4"), cv2.VideoWriter.fourcc(*"mp4v"), 10, (240, 176))
    for k in range(6):
        writer.write(picture()[:176, 3 * k : 3 * k + 240].copy())
    writer.release()


@makes("MPI-Sintel")
def sintel(folder):
    """Two training scenes of three frames at Sintel's size, and a test scene of three tiny frames."""
    root = folder / "MPI-Sintel"
    wide = np.tile(picture()[:436, :400], (1, 3, 1))
    for scene in ("alley_1", "market_2"):
        for k in range(3):
            for pass_name in ("clean", "final"):
                path = save(root / f"training/{pass_name}/{scene}/frame_{k + 1:04}.png", "")
                cv2.imwrite(str(path), wide[:, 8 * k : 8 * k + 1024, ::-1])
        for k in range(2):
            path = save(root / f"training/flow/{scene}/frame_{k + 1:04}.flo", "")
            pairdata.write_flow(path, np.full((436, 1024, 2), (-8, 0), np.float32))
    sintel_test_set(root, {"temple_1": 3})


@makes("megadepth")
def megadepth(folder):
    """Two scenes of three frames of 320 x 240, with three pairs each."""
    root = folder / "megadepth"
    for scene in ("0001", "0002"):
        images = [f"Undistorted_SfM/{scene}/{k}.jpg" for k in range(3)]
        depths = [f"phoenix/{scene}/{k}.h5" for k in range(3)]
        for k, (image, depth, _, _) in enumerate(traced(3)):
            save(root / images[k], image)
            save(root / depths[k], depth)
        index = {
            "image_paths": images,
            "depth_paths": depths,
            "intrinsics": np.array([CORNER_K] * 3),
            "poses": np.linalg.inv([to_world for _, _, to_world, _ in traced(3)]),
            "pair_infos": [(pair, np.float32(0.5), np.zeros(0)) for pair in ((0, 1), (1, 2), (0, 2))],
        }
        save(root / f"scene_info/{scene}.npz", "").write_bytes(pickle.dumps(index))


@makes("data/megadepth")
def megadepth_with_test_scenes(folder):
    """Three training scenes and the two test scenes, in D2-Net's layout. Each has three frames of 320 x 240."""
    root = folder / "data/megadepth"
    frames = traced(3)
    for scene in ("0001", "0002", "0003", "0015", "0022"):
        images = [f"Undistorted_SfM/{scene}/images/{k}.jpg" for k in range(3)]
        depths = [f"phoenix/S6/zl548/MegaDepth_v1/{scene}/dense0/depths/{k}.h5" for k in range(3)]
        for k, (image, depth, _, _) in enumerate(frames):
            save(root / images[k], image)
            save(root / depths[k], depth)
        (root / "scene_info").mkdir(exist_ok=True)
        np.savez(
            root / f"scene_info/{scene}.npz",
            image_paths=np.array(images, object),
            depth_paths=np.array(depths, object),
            intrinsics=np.array([CORNER_K] * 3),
            poses=np.linalg.inv([to_world for _, _, to_world, _ in frames]),
            overlap_matrix=np.array([[-1, 0.6, 0.2], [0.6, -1, 0.9], [0.2, 0.9, -1]]),
        )


@makes("photo_depths")
def photo_depths(folder):
    """Inverse depth for each of the `photos`: a floor that comes nearer towards the bottom, with a box on it."""
    inverse_depth = np.tile(np.linspace(0.1, 0.7, 96, dtype=np.float32)[:, None], (1, 128))
    inverse_depth[30:70, 45:85] = 1
    for k in range(6):
        save(folder / f"photo_depths/{k}.npy", inverse_depth)
