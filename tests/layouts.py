"""Writers of the posed layouts. A view is an image, a depth map, a camera-to-world pose, and a K from the corner."""

import json
from functools import cache

import numpy as np
import OpenEXR
from helpers import save
from scene import CORNER_K, pose, trace
from scipy.spatial.transform import Rotation

HALF = np.array([[0, 0, 0.5], [0, 0, 0.5], [0, 0, 0]])


@cache
def traced(count=2):
    return [(*trace(k)[:2], pose(k), CORNER_K) for k in range(count)]


def exr(path, header=(), **channels):
    planes = {
        name: np.ascontiguousarray(plane, plane.dtype if plane.dtype == "e" else "f")
        for name, plane in channels.items()
    }
    OpenEXR.File(dict(header), planes).write(str(save(path, "")))
    return path


def npz(path, **arrays):
    np.savez_compressed(save(path, ""), **arrays)
    return path


def pfm(path, plane):
    save(path, "").write_bytes(b"Pf\n%d %d\n-1\n" % plane.shape[::-1] + plane[::-1].astype("<f4").tobytes())


def whole(depth, scale):
    return np.where(depth * scale < 65535, np.rint(depth * scale), 0).astype(np.uint16)


def camera_keys(intrinsics, image):
    (fx, _, cx), (_, fy, cy), _ = intrinsics.tolist()
    return {"fl_x": fx, "fl_y": fy, "cx": cx, "cy": cy, "w": image.shape[1], "h": image.shape[0]}


def edit(path, change):
    change(content := json.loads(path.read_text()))
    path.write_text(json.dumps(content))


def nerfstudio(root, views, key="depth_file_path", unit=1000, **shared):
    frames = []
    for k, (image, depth, to_world, _) in enumerate(views):
        save(root / f"images/{k}.png", image)
        save(root / f"depths/{k}.png", whole(depth, unit))
        y_up = to_world * [1, -1, -1, 1]
        frames.append({"file_path": f"./images/{k}.png", key: f"depths\\{k}.png", "transform_matrix": y_up.tolist()})
    return save(root / "transforms.json", json.dumps({**camera_keys(views[0][3], image), **shared, "frames": frames}))


def instant_ngp(root, views):
    return nerfstudio(root, views, "depth_path", 500, integer_depth_scale=0.002, scale=0.33, offset=[0.5] * 3)


def colmap(root, views, camera="320 240 300 290 162 117.5"):
    lines = []
    for k, (image, depth, to_world, _) in enumerate(views):
        save(root / f"images/{k}.png", image)
        maps = save(root / f"stereo/depth_maps/{k}.png.geometric.bin", "")
        maps.write_bytes(b"320&240&1&" + depth.astype("<f4").tobytes())
        inverse = np.linalg.inv(to_world)
        placing = [*np.roll(Rotation.from_matrix(inverse[:3, :3]).as_quat(), 1), *inverse[:3, 3]]
        lines.append(f"{k + 1} {' '.join(map(str, placing))} 1 {k}.png\n{' '.join(f'0 0 {n}' for n in range(50))}\n")
    save(root / "sparse/images.txt", "".join(lines))
    tracks = (" ".join(f"{k + 1} {n}" for k in range(len(views))) for n in range(50))
    save(root / "sparse/points3D.txt", "".join(f"{n} 0 0 4 0 0 0 0 {track}\n" for n, track in enumerate(tracks)))
    save(root / "sparse/cameras.txt", f"1 PINHOLE {camera}\n")


def wai(root, views, modality="depth"):
    frames = []
    for k, (image, depth, to_world, intrinsics) in enumerate(views):
        files = {"image": f"images/{k}.png", modality: f"depth/{k}.exr"}
        save(root / files["image"], image)
        exr(root / files[modality], Y=np.where(depth < 6e4, depth, np.inf).astype("e"))
        frames.append({**files, **camera_keys(intrinsics - HALF, image), "transform_matrix": to_world.ravel().tolist()})
    entry = {"frame_key": modality, "format": "depth"}
    modalities = {
        "image": {"frame_key": "image", "format": "image"},
        modality: {"a": entry} if "pred" in modality else entry,
    }
    content = {"camera_convention": "opencv", "camera_model": "PINHOLE", "fl_x": 99, "frame_modalities": modalities}
    return save(root / "scene_meta.json", json.dumps({**content, "frames": frames}))


def cam_file(path, to_world, intrinsics):
    blocks = ("\n".join(" ".join(map(str, row)) for row in each) for each in (np.linalg.inv(to_world), intrinsics))
    return save(path, "extrinsic\n{}\n\nintrinsic\n{}\n\n425.0 2.5\n".format(*blocks))


def pair_file(path, count):
    """Each view lists them all, itself included, in the order of their numbers."""
    partners = " ".join(f"{k} {100 - k}.5" for k in range(count))
    return save(path, f"{count}\n" + "".join(f"{k}\n{count} {partners} \n" for k in range(count)))


def blended(root, views):
    for k, (image, depth, to_world, intrinsics) in enumerate(views):
        save(root / f"blended_images/{k:08d}.jpg", image)
        save(root / f"blended_images/{k:08d}_masked.jpg", 0 * image)
        pfm(root / f"rendered_depth_maps/{k:08d}.pfm", depth)
        cam_file(root / f"cams/{k:08d}_cam.txt", to_world, intrinsics)
    pair_file(root / "cams/pair.txt", len(views))


def npz_frames(root, views, variant):
    for k, (image, depth, to_world, corner) in enumerate(views):
        named = {"camera_intrinsics": corner - HALF, "camera_pose": to_world}
        if variant in ("megadepth", "blended"):
            save(root / f"{k}.jpg.jpg", image)
            exr(root / f"{k}.jpg.exr", Y=depth)
            split = {"intrinsics": corner, "R_cam2world": to_world[:3, :3], "t_cam2world": to_world[:3, 3]}
            npz(
                root / f"{k}.jpg.npz",
                **split if variant == "blended" else {"intrinsics": corner - HALF, "cam2world": to_world},
            )
        elif variant == "co3d":
            farthest = depth[depth < 1e9].max() * (1.1 + k)
            save(root / f"images/{k}.jpg", image)
            save(root / f"depths/{k}.jpg.geometric.png", whole(depth, 65535 / farthest))
            npz(root / f"images/{k}.npz", **named, maximum_depth=farthest)
        elif variant == "wildrgbd":
            save(root / f"rgb/{k}.jpg", image)
            save(root / f"depth/{k}.png", whole(depth, 1000))
            npz(root / f"metadata/{k}.npz", **named)
        elif variant == "cam":
            save(root / f"rgb/{k}.png", image)
            save(root / f"depth/{k}.npy", depth)
            npz(root / f"cam/{k}.npz", intrinsic=corner - HALF, pose=to_world)
        else:
            save(root / f"{k}_rgb.png", image)
            save(root / f"{k}_depth.npy", depth) if variant == "suffixed" else save(
                root / f"{k}_depth.png", whole(depth, 100)
            )
            npz(root / f"{k}_cam.npz", **named)
