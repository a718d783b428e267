"""Batches as other projects' models expect them, with their pixel conventions. Nothing waits for the device.

Each function takes the loader's `norm`, if that is another `Normalize` than the default; uint8 images need none.
A batch that its consumer would mislabel is refused: by a ValueError on the CPU, and elsewhere by the device itself.
"""

from collections.abc import Callable
from textwrap import shorten
from typing import Any

import torch
from torch.nn import functional

from ..device.sampling import Batch, exact, require, size_of, to_grid, visible_flow
from ..loading.transfer import together
from ..samples.normalize import Normalize, norm_RGB
from ..transforms.core.arguments import one_of
from ..transforms.core.arrays import Size
from ..transforms.photometric.effect import grey
from ..truth.labels import POSE_KEYS, key_of
from .metrics import known_flow

Tensor = torch.Tensor

# For each kind of truth: its matrices, and why a loader makes them NaN.
_POSE = (
    ("K1", "K2", "T_1to2"),
    "a pair has no pose (K1, K2 or T_1to2 is NaN): its dataset has no cameras, or it went through an elastic warp",
)
_HOMOGRAPHY = (
    ("homography",),
    "a pair has no homography (it is NaN): its truth is flow, matches or depth (which needs the pose keys in `what`), "
    "or it has an elastic warp or occluders",
)

_LONGEST_MESSAGE = 249  # CUDA and MPS refuse an assertion with a longer one, even if it holds.
_MOST_SKEW = 0.1  # Pixels by which a point may move if its camera's skew is dropped.


def _insist(condition: Tensor, message: str) -> None:
    if condition.device.type != "cpu":
        # Reading the answer here would wait for the device.
        torch._assert_async(condition, shorten(message, _LONGEST_MESSAGE, placeholder="..."))  # noqa: SLF001
    elif not condition:
        raise ValueError(message)


def _require_exact(batch: Batch) -> None:
    """Refuse a batch whose cameras, depths or homographies were cast to half precision."""
    for key in (*POSE_KEYS, "homography"):
        if isinstance(batch.get(key), Tensor):
            exact(key, batch[key])


def _require_whole(batch: Batch, exporter: str, *kinds: tuple[tuple[str, ...], str]) -> None:
    """Refuse a batch unless all of its pairs have one and the same of these kinds of truth."""
    whole = [torch.stack(together(*(batch[key].isfinite().all() for key in keys))).all() for keys, _ in kinds]
    causes = "; and ".join(cause for _, cause in kinds)
    _insist(
        torch.stack(together(*whole)).any(),
        f"{exporter}: {causes}. Leave out those pairs or transforms, or train on `aflow`.",
    )


def _require_no_skew(batch: Batch, view: int) -> None:
    key = key_of("K", view)
    intrinsics, height = batch[key], batch[key_of("image", view)].shape[2]
    skew, fy, cy = intrinsics[:, 0, 1], intrinsics[:, 1, 1], intrinsics[:, 1, 2]
    # Skew moves a point sideways in proportion to its height above the principal point: most in the first or last row.
    shift = (skew / fy).abs() * torch.maximum(cy.abs(), (height - 1 - cy).abs())
    _insist(
        ~(shift > _MOST_SKEW).any(),  # A pair with no cameras has NaN, and passes.
        f"to_gluefactory: {key} has skew, which Glue Factory's camera drops, so its labels would be over "
        f"{_MOST_SKEW} px off. Skew comes from a tilt, a shear, a homography, or a rotation where fx and fy differ. "
        "Leave those out, or let recipes.lightglue do the warping.",
    )


def _images(batch: Batch, norm: Normalize) -> list[Tensor]:
    """Both images as float32 (B, 3, H, W), from 0 to 255."""
    require(batch, "img1", "img2")
    if not all(isinstance(batch[key], Tensor) and batch[key].ndim == 4 for key in ("img1", "img2")):
        raise ValueError(
            "expected a batch whose images are (B, C, H, W): collate the samples, and give the loader a crop"
        )
    images = (
        batch[key].float() if batch[key].dtype == torch.uint8 else norm.undo_on_batch(batch[key])
        for key in ("img1", "img2")
    )
    return [image.expand(-1, 3, -1, -1) for image in images]


def _to_corner_origin(matrix: Tensor, both_sides: bool = False) -> Tensor:
    """Shift what a (B, 3, 3) matrix gives by half a pixel, and with `both_sides` also what it takes."""
    matrix = torch.cat([matrix[:, :2] + 0.5 * matrix[:, 2:], matrix[:, 2:]], 1)
    if not both_sides:
        return matrix
    matrix = torch.cat([matrix[..., :2], matrix[..., 2:] - 0.5 * (matrix[..., :1] + matrix[..., 1:2])], 2)
    return matrix / matrix[:, 2:, 2:]


def _inverse_pose(pose: Tensor) -> Tensor:
    rotation = pose[:, :3, :3].transpose(1, 2)
    shift = -(rotation * pose[:, None, :3, 3]).sum(2, keepdim=True)
    return torch.cat([torch.cat([rotation, shift], 2), pose[:, 3:]], 1)


def _names(batch: Batch) -> tuple[list[str], Tensor]:
    count = len(batch["img1"])
    return batch.get("name", [""] * count), batch.get("index", torch.arange(count, device=batch["img1"].device))


def _raft_margins(size: Size, pad: bool | str) -> tuple[int, int, int, int]:
    """The pixels that `pad` adds on the left, right, top and bottom."""
    if pad is False:
        return 0, 0, 0, 0
    mode = "sintel" if pad is True else one_of("pad, if not True or False", pad, ("sintel", "kitti"))
    across, down = (-side % 8 for side in size)
    top = down // 2 if mode == "sintel" else 0
    return across // 2, across - across // 2, top, down - top


def to_raft(
    batch: Batch, torchvision: bool = False, norm: Normalize = norm_RGB, *, pad: bool | str = False
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Return RAFT's (img1, img2, flow, valid), from a batch with `flow` or `aflow`.

    Images are (B, 3, H, W) from 0 to 255, flow is (B, 2, H, W) and zero where unknown, and valid is float (B, H, W).
    For `torchvision`'s RAFT, images go from -1 to 1 and valid is bool.

    `pad` repeats the images' rims up to a multiple of 8: True or 'sintel' evenly on all sides, 'kitti' with all new
    rows at the bottom. The padding is not valid, and `unpad_raft` cuts it from a prediction.
    """
    (img1, img2), (flow, known) = _images(batch, norm), known_flow(batch)
    margins = _raft_margins(size_of(img1), pad)
    if img1.shape != img2.shape:
        raise ValueError(
            f"RAFT needs one image size that is divisible by 8, got {tuple(img1.shape[2:])} and {tuple(img2.shape[2:])}"
            ": give the loader a crop"
        )
    if any(margins):
        img1, img2 = (functional.pad(image, margins, mode="replicate") for image in (img1, img2))
        flow, known = functional.pad(flow, margins), functional.pad(known, margins)
    if any(side % 8 for side in size_of(img1)):
        raise ValueError(
            f"RAFT needs an image size that is divisible by 8, got {tuple(img1.shape[2:])}: crop, or pass pad=True"
        )
    return (img1 / 127.5 - 1, img2 / 127.5 - 1, flow, known) if torchvision else (img1, img2, flow, known.float())


def unpad_raft(prediction: Tensor, batch: Batch, pad: bool | str) -> Tensor:
    """Cut a (..., H, W) prediction back to the batch's images, given the `pad` that `to_raft` was given."""
    require(batch, "img1")
    if not isinstance(prediction, Tensor):
        raise TypeError(f"prediction must be one tensor, such as RAFT's last, got a {type(prediction).__name__}")
    width, height = size_of(batch["img1"])
    left, right, top, bottom = _raft_margins((width, height), pad)
    padded = top + height + bottom, left + width + right
    if prediction.shape[-2:] != padded:
        raise ValueError(
            f"prediction must end in {padded}, the batch's size with pad={pad!r}, got {tuple(prediction.shape)}"
        )
    return prediction[..., top : top + height, left : left + width]


def _sized(camera: Any, size: Size) -> Any:
    """Correct a camera's (width, height), which Glue Factory guesses from K as twice the principal point."""
    if isinstance(getattr(camera, "size", None), Tensor):
        # The property is a view of the camera's numbers, and has no setter.
        for axis, side in enumerate(size):
            camera.size[..., axis].fill_(side)
    return camera


def to_gluefactory(
    batch: Batch,
    norm: Normalize = norm_RGB,
    camera: Callable[[Tensor], Any] = Tensor.clone,
    pose: Callable[[Tensor], Any] = Tensor.clone,
) -> dict[str, Any]:
    """Return Glue Factory's dict, with pixel corners at integers, from a batch with `homography` or the pose keys.

    `camera` and `pose` wrap each (B, 3, 3) K and (B, 4, 4) pose in its own classes: pass
    `Camera.from_calibration_matrix` and `Pose.from_4x4mat`. The camera is then given its image's size. It cannot hold
    skew, so a K with skew is refused.
    """
    _require_exact(batch)
    name, index = _names(batch)
    views = []
    for image in _images(batch, norm):
        size = torch.stack([image.new_full((len(image),), side, dtype=torch.int64) for side in size_of(image)], 1)
        views.append({"image": image / 255, "image_size": size, "scales": image.new_ones(size.shape)})
    result = {"view0": views[0], "view1": views[1], "name": name, "idx": index}
    if "overlap" in batch:
        result["overlap_0to1"] = batch["overlap"]
    kinds = {key: kind for key, kind in (("homography", _HOMOGRAPHY), ("K1", _POSE)) if key in batch}
    require(batch, *(POSE_KEYS if "K1" in batch else ["homography"]))
    _require_whole(batch, "to_gluefactory", *kinds.values())
    if "homography" in batch:
        result["H_0to1"] = _to_corner_origin(batch["homography"], both_sides=True)
    if "K1" in batch:
        motion = batch["T_1to2"]
        at_origin = torch.eye(4, device=motion.device, dtype=motion.dtype).repeat(len(motion), 1, 1)
        for number, camera_from_world in enumerate([at_origin, motion]):  # Camera 1 stands for the world.
            _require_no_skew(batch, number)
            view, intrinsics = views[number], _to_corner_origin(batch[key_of("K", number)])
            view["depth"] = batch[key_of("depth", number)]
            view["camera"] = _sized(camera(intrinsics), size_of(view["image"]))
            view["T_w2cam"] = pose(camera_from_world)
        result.update(T_0to1=pose(motion), T_1to0=pose(_inverse_pose(motion)))
    return result


def to_loftr(batch: Batch, norm: Normalize = norm_RGB) -> dict[str, Any]:
    """Return LoFTR's dict, from a batch with the pose keys: grey (B, 1, H, W) images from 0 to 1, depth, K and poses.

    K and depth are at the images' size, so the scales are 1. With `real1` and `real2`, it has masks at 1/8 of it.
    """
    require(batch, *POSE_KEYS)
    _require_exact(batch)
    _require_whole(batch, "to_loftr", _POSE)
    names, index = _names(batch)
    result: dict[str, Any] = {
        "T_0to1": batch["T_1to2"],
        "T_1to0": _inverse_pose(batch["T_1to2"]),
        # Of the two names that it accepts, this one allows scales and masks.
        "dataset_name": ["MegaDepth"] * len(names),
        "scene_id": batch.get("source", names),
        "pair_id": index,
        "pair_names": [[name.partition(" -> ")[k] for name in names] for k in (0, 2)],
    }
    for k, image in enumerate(_images(batch, norm)):
        result |= {
            f"image{k}": grey(image) / 255,
            f"depth{k}": batch[key_of("depth", k)],
            f"K{k}": batch[key_of("K", k)],
        }
        result[f"scale{k}"] = image.new_ones(len(image), 2)
        if {"real1", "real2"} <= batch.keys():
            result[f"mask{k}"] = batch[key_of("real", k)][:, ::8, ::8]
    return result


def to_roma(batch: Batch, norm: Normalize = norm_RGB) -> dict[str, Any]:
    """Return RoMa's dict: ImageNet-normalised images, and from the pose keys depth, pose and K (corners at integers).

    From `aflow` it also has the labels that RoMa would derive: `warp`, (B, H, W, 2) within ±1, and `prob`, (B, H, W).
    """
    _require_exact(batch)
    result = dict(zip(("im_A", "im_B"), map(norm_RGB.apply_to_batch, _images(batch, norm)), strict=True))
    if "K1" in batch or "aflow" not in batch:
        require(batch, *POSE_KEYS)
        result |= {"im_A_depth": batch["depth1"], "im_B_depth": batch["depth2"], "T_1to2": batch["T_1to2"]}
        result |= {key: _to_corner_origin(batch[key]) for key in ("K1", "K2")}
    if "aflow" in batch:
        aflow, visible = visible_flow(batch)
        result |= {"warp": to_grid(aflow, result["im_B"].shape[2:]), "prob": visible.float()}
    else:
        _require_whole(batch, "to_roma", _POSE)
    return result
