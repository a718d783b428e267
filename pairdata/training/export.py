"""Batches as other projects' models expect them, with their pixel conventions. Nothing waits for the device.

Pass each function the loader's `norm` if that is a `Normalize` other than the default; uint8 images need none.
A batch that the other project would mislabel is refused: by a ValueError on the CPU, and by an assertion on a GPU.
"""

from collections.abc import Callable
from textwrap import shorten
from typing import Any, Literal, NamedTuple, get_args

import torch
from torch.nn import functional

from ..device.sampling import BatchLike, exact, require, size_of, to_grid, visible_flow, warp
from ..loading.transfer import together
from ..samples.normalize import Normalize, norm_RGB
from ..transforms.core.arguments import one_of
from ..transforms.core.arrays import Size
from ..transforms.photometric.effect import grey
from ..truth.labels import POSE_KEYS, key_of
from .metrics import known_flow

Tensor = torch.Tensor
RaftPadding = Literal["sintel", "kitti"]


class _GroundTruthKind(NamedTuple):
    keys: tuple[str, ...]  # The keys of its matrices.
    cause_of_nan: str  # Why a loader makes those matrices NaN.


_POSE = _GroundTruthKind(
    ("K1", "K2", "T_1to2"),
    "a pair has no pose (K1, K2 or T_1to2 is NaN): its dataset has no cameras, or it went through an elastic warp",
)
_HOMOGRAPHY = _GroundTruthKind(
    ("homography",),
    "a pair has no homography (it is NaN): its ground truth is flow, matches or depth (which needs the pose keys in "
    "`what`), or it has an elastic warp or occluders",
)

_MAX_MESSAGE_LENGTH = 249  # CUDA and MPS refuse an assertion with a longer message, even if it holds.
MAX_SKEW = 0.1  # A point may move by this many pixels when its camera's skew is dropped.
_RAFT_STRIDE = 8  # RAFT needs image sides that are multiples of this.


def assert_without_waiting(condition: Tensor, message: str) -> None:
    """Raise a ValueError if a condition on the CPU is false. On any other device, let the device assert it."""
    if condition.device.type != "cpu":
        # Reading the answer here would wait for the device.
        torch._assert_async(condition, shorten(message, _MAX_MESSAGE_LENGTH, placeholder="..."))  # noqa: SLF001
    elif not condition:
        raise ValueError(message)


def _require_exact(batch: BatchLike) -> None:
    """Refuse a batch whose cameras, depths or homographies were cast to half precision."""
    for key in (*POSE_KEYS, "homography"):
        if isinstance(batch.get(key), Tensor):
            exact(key, batch[key])


def _require_ground_truth(batch: BatchLike, exporter: str, *kinds: _GroundTruthKind) -> None:
    """Refuse a batch unless one of these kinds of ground truth is present for all of its pairs."""
    is_complete = []
    for kind in kinds:
        is_finite = [batch[key].isfinite().all() for key in kind.keys]
        is_complete.append(torch.stack(together(*is_finite)).all())
    causes = "; and ".join(kind.cause_of_nan for kind in kinds)
    assert_without_waiting(
        torch.stack(together(*is_complete)).any(),
        f"{exporter}: {causes}. Leave out those pairs or transforms, or train on `aflow`.",
    )


def shift_by_skew(intrinsics: Tensor, height: int) -> Tensor:
    """Return the most pixels by which the skew of each (..., 3, 3) K moves a point of an image of that height."""
    skew, fy, cy = intrinsics[..., 0, 1], intrinsics[..., 1, 1], intrinsics[..., 1, 2]
    # Skew moves a point sideways in proportion to its height above the principal point: most in the first or last row.
    return (skew / fy).abs() * torch.maximum(cy.abs(), (height - 1 - cy).abs())


def _require_no_skew(batch: BatchLike, view: int) -> None:
    key = key_of("K", view)
    shift = shift_by_skew(batch[key], batch[key_of("image", view)].shape[2])
    assert_without_waiting(
        ~(shift > MAX_SKEW).any(),  # A pair with no cameras has NaN, and passes.
        f"to_gluefactory: {key} has skew, which Glue Factory's camera drops, so its labels would be over "
        f"{MAX_SKEW} px off. Skew comes from a tilt, a shear, a homography, or a rotation where fx and fy differ. "
        "Leave those out, or let recipes.lightglue do the warping.",
    )


def _images(batch: BatchLike, norm: Normalize) -> list[Tensor]:
    """Return both images as float32 (B, 3, H, W), from 0 to 255."""
    require(batch, "img1", "img2")
    if not all(isinstance(batch[key], Tensor) and batch[key].ndim == 4 for key in ("img1", "img2")):
        raise ValueError(
            "The images must be a batch of shape (B, C, H, W). Collate the samples, and give the loader a crop."
        )
    images = []
    for key in ("img1", "img2"):
        image = batch[key]
        image = image.float() if image.dtype == torch.uint8 else norm.undo_on_batch(image)
        images.append(image.expand(-1, 3, -1, -1))
    return images


def _to_corner_origin(matrix: Tensor, both_sides: bool = False) -> Tensor:
    """Convert a (B, 3, 3) matrix from pixel centres at integers to pixel corners at integers.

    The matrix's output is shifted by half a pixel, as a K needs. With `both_sides` its input is shifted too, as a
    homography needs.
    """
    shifted_rows = matrix[:, :2] + 0.5 * matrix[:, 2:]
    matrix = torch.cat([shifted_rows, matrix[:, 2:]], 1)
    if not both_sides:
        return matrix
    last_column = matrix[..., 2:] - 0.5 * (matrix[..., :1] + matrix[..., 1:2])
    matrix = torch.cat([matrix[..., :2], last_column], 2)
    return matrix / matrix[:, 2:, 2:]


def _inverse_pose(pose: Tensor) -> Tensor:
    """Invert (B, 4, 4) rigid motions."""
    rotation = pose[:, :3, :3].transpose(1, 2)
    translation = -(rotation * pose[:, None, :3, 3]).sum(2, keepdim=True)
    top_rows = torch.cat([rotation, translation], 2)
    return torch.cat([top_rows, pose[:, 3:]], 1)


def _names_and_indices(batch: BatchLike) -> tuple[list[str], Tensor]:
    """Return the batch's `name` and `index`. Empty names and 0, 1, 2... replace a key that is missing."""
    count = len(batch["img1"])
    names = batch.get("name", ["" for _ in range(count)])
    indices = batch.get("index", torch.arange(count, device=batch["img1"].device))
    return names, indices


def _raft_margins(size: Size, pad: bool | RaftPadding) -> tuple[int, int, int, int]:
    """Return how many pixels `pad` adds on the left, right, top and bottom."""
    if pad is False:
        return 0, 0, 0, 0
    mode = "sintel" if pad is True else one_of("pad, if not True or False", pad, get_args(RaftPadding))
    width, height = size
    new_columns = -width % _RAFT_STRIDE
    new_rows = -height % _RAFT_STRIDE
    left = new_columns // 2
    top = new_rows // 2 if mode == "sintel" else 0
    return left, new_columns - left, top, new_rows - top


def to_raft(
    batch: BatchLike, torchvision: bool = False, norm: Normalize = norm_RGB, *, pad: bool | RaftPadding = False
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Convert a batch to the inputs and labels of RAFT and similar flow networks.

    Args:
        batch: A batch with `flow` or `aflow`, whose two images have one size. Without `pad`, the height and the width
            must be multiples of 8.
        torchvision: Whether to follow torchvision's RAFT, whose images go from -1 to 1 and whose `valid` is bool.
        norm: The `Normalize` that the loader has applied to the images. Pass it if it is not the default, so that the
            images can be converted from it to the model's own range. It is not used for uint8 images.
        pad: Whether to repeat the images' borders up to a multiple of 8 pixels. True or "sintel" pads all sides evenly,
            and "kitti" puts all new rows at the bottom. The padding is not valid. `unpad_raft` removes the padding from
            a prediction.

    Returns:
        `(img1, img2, flow, valid)`. The images are float32 (B, 3, H, W), from 0 to 255. `flow` is float32 (B, 2, H, W),
        and is zero where it is unknown. `valid` is float32 (B, H, W), and is 1 where the flow is known.

    Example:
        >>> from pairdata import PairList, PairLoader, collate, to_raft
        >>> pairs = PairList("pairs.csv")  # In this pair, everything moves 8 px to the left.
        >>> batch = collate([PairLoader(pairs, crop=64, search="SameWindow()", what="flow mask")[0]])
        >>> img1, img2, flow, valid = to_raft(batch)
        >>> flow[0, :, 10, 10], valid.mean()
        (tensor([-8.,  0.]), tensor(1.))
    """
    img1, img2 = _images(batch, norm)
    flow, known = known_flow(batch)
    margins = _raft_margins(size_of(img1), pad)
    if img1.shape != img2.shape:
        raise ValueError(
            f"RAFT needs one image size that is divisible by 8, got {tuple(img1.shape[2:])} and {tuple(img2.shape[2:])}"
            ", so give the loader a crop."
        )
    if any(margins):
        img1 = functional.pad(img1, margins, mode="replicate")
        img2 = functional.pad(img2, margins, mode="replicate")
        flow = functional.pad(flow, margins)
        known = functional.pad(known, margins)
    if any(side % _RAFT_STRIDE for side in size_of(img1)):
        raise ValueError(
            f"RAFT needs an image size that is divisible by 8, got {tuple(img1.shape[2:])}. "
            "Choose such a crop, or pass pad=True."
        )
    if torchvision:
        return img1 / 127.5 - 1, img2 / 127.5 - 1, flow, known
    return img1, img2, flow, known.float()


def unpad_raft(prediction: Tensor, batch: BatchLike, pad: bool | RaftPadding) -> Tensor:
    """Remove the padding of `to_raft` from a prediction.

    Args:
        prediction: The network's output at the padded size, (..., H, W).
        batch: The batch that was passed to `to_raft`.
        pad: The `pad` that was passed to `to_raft`.

    Returns:
        A view of the prediction, with the height and the width of the batch's images.

    Example:
        >>> from pairdata import PairList, PairLoader, collate, to_raft, unpad_raft
        >>> batch = collate([PairLoader(PairList("pairs.csv"), what="flow")[0]])
        >>> img1, img2, flow, valid = to_raft(batch, pad=True)
        >>> flow.shape, unpad_raft(flow, batch, pad=True).shape
        (torch.Size([1, 2, 304, 304]), torch.Size([1, 2, 300, 300]))
    """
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


def _with_image_size(camera: Any, size: Size) -> Any:
    """Correct a camera's (width, height), which Glue Factory guesses from K as twice the principal point."""
    if isinstance(getattr(camera, "size", None), Tensor):
        # The property is a view of the camera's numbers, and has no setter.
        for axis, side in enumerate(size):
            camera.size[..., axis].fill_(side)
    return camera


def to_gluefactory(
    batch: BatchLike,
    norm: Normalize = norm_RGB,
    camera: Callable[[Tensor], Any] = Tensor.clone,
    pose: Callable[[Tensor], Any] = Tensor.clone,
) -> dict[str, Any]:
    """Convert a batch to the dict on which Glue Factory trains LightGlue and other matchers.

    The matrices are converted to Glue Factory's convention, which has pixel corners at integers. The batch is refused
    unless all pairs have a homography or all pairs have cameras. A K with skew is refused too, since Glue Factory's
    camera drops skew. A refusal is a `ValueError` on the CPU. On a GPU it is a device-side assertion.

    Args:
        batch: A batch with `homography`, or with `K1`, `K2`, `T_1to2`, `depth1` and `depth2`.
        norm: As in `to_raft`.
        camera: Wraps each (B, 3, 3) K in Glue Factory's class: pass `Camera.from_calibration_matrix`. The camera is
            then given its image's size. By default, K stays a tensor.
        pose: Wraps each (B, 4, 4) pose in Glue Factory's class: pass `Pose.from_4x4mat`. By default, it stays a tensor.

    Returns:
        A dict with `view0`, `view1`, `name` and `idx`. Each view has `image`, float32 (B, 3, H, W) from 0 to 1,
        `image_size`, (B, 2) as (width, height), and `scales`. A homography adds `H_0to1`, (B, 3, 3). Cameras add
        `T_0to1` and `T_1to0`, and in each view `camera`, `T_w2cam` and `depth`, (B, H, W). The key `overlap` adds
        `overlap_0to1`.

    Example:
        >>> from pairdata import collate, recipes, to_gluefactory
        >>> data = to_gluefactory(collate([recipes.lightglue(crop=(48, 64), seed=0)[0]]))
        >>> data["view0"]["image_size"], data["H_0to1"].shape
        (tensor([[64, 48]]), torch.Size([1, 3, 3]))
    """
    _require_exact(batch)
    names, indices = _names_and_indices(batch)
    views = [_gluefactory_view(image) for image in _images(batch, norm)]
    result = {"view0": views[0], "view1": views[1], "name": names, "idx": indices}
    if "overlap" in batch:
        result["overlap_0to1"] = batch["overlap"]

    kinds = []
    if "homography" in batch:
        kinds.append(_HOMOGRAPHY)
    if "K1" in batch:
        require(batch, *POSE_KEYS)
        kinds.append(_POSE)
    else:
        require(batch, "homography")
    _require_ground_truth(batch, "to_gluefactory", *kinds)

    if "homography" in batch:
        result["H_0to1"] = _to_corner_origin(batch["homography"], both_sides=True)
    if "K1" in batch:
        motion = batch["T_1to2"]
        identity = torch.eye(4, device=motion.device, dtype=motion.dtype).repeat(len(motion), 1, 1)
        for number, camera_from_world in enumerate([identity, motion]):  # The first camera's frame is the world.
            _require_no_skew(batch, number)
            intrinsics = _to_corner_origin(batch[key_of("K", number)])
            view = views[number]
            view["depth"] = batch[key_of("depth", number)]
            view["camera"] = _with_image_size(camera(intrinsics), size_of(view["image"]))
            view["T_w2cam"] = pose(camera_from_world)
        result.update(T_0to1=pose(motion), T_1to0=pose(_inverse_pose(motion)))
    return result


def _gluefactory_view(image: Tensor) -> dict[str, Any]:
    """Return Glue Factory's dict of one view, for (B, 3, H, W) images from 0 to 255."""
    sides = [image.new_full((len(image),), side, dtype=torch.int64) for side in size_of(image)]
    size = torch.stack(sides, 1)
    return {"image": image / 255, "image_size": size, "scales": image.new_ones(size.shape)}


def to_loftr(batch: BatchLike, norm: Normalize = norm_RGB) -> dict[str, Any]:
    """Convert a batch of posed pairs to the dict on which LoFTR trains.

    Pixel centres stay at integers. The batch is refused if a pair has no cameras.
    A refusal is a `ValueError` on the CPU. On a GPU it is a device-side assertion, which ends the run.

    Args:
        batch: A batch with `K1`, `K2`, `T_1to2`, `depth1` and `depth2`. Add `real1` and `real2` for padding masks.
        norm: As in `to_raft`.

    Returns:
        A dict with the grey images `image0` and `image1`, float32 (B, 1, H, W) from 0 to 1; `depth0` and `depth1`,
        (B, H, W); `K0` and `K1`, (B, 3, 3); `T_0to1` and `T_1to0`, (B, 4, 4); and LoFTR's names and ids. K and depth
        are at the images' size, so `scale0` and `scale1`, (B, 2), are 1. With `real1` and `real2`, the dict also has
        `mask0` and `mask1`, bool at 1/8 of the images' size.

    Example:
        >>> from pairdata import NerfStudio, PairLoader, collate, to_loftr
        >>> loader = PairLoader(NerfStudio("nerf_scene"), crop=(48, 64), what="K1 K2 T_1to2 depth1 depth2", seed=0)
        >>> data = to_loftr(collate([loader[0]]))
        >>> data["image0"].shape, data["T_0to1"].shape
        (torch.Size([1, 1, 48, 64]), torch.Size([1, 4, 4]))
    """
    require(batch, *POSE_KEYS)
    _require_exact(batch)
    _require_ground_truth(batch, "to_loftr", _POSE)
    names, indices = _names_and_indices(batch)
    split_names = [name.partition(" -> ") for name in names]
    first_names = [first for first, _, _ in split_names]
    second_names = [second for _, _, second in split_names]
    result: dict[str, Any] = {
        "T_0to1": batch["T_1to2"],
        "T_1to0": _inverse_pose(batch["T_1to2"]),
        # LoFTR accepts two dataset names, and only this one allows scales and masks.
        "dataset_name": ["MegaDepth" for _ in names],
        "scene_id": batch.get("source", names),
        "pair_id": indices,
        "pair_names": [first_names, second_names],
    }
    for view, image in enumerate(_images(batch, norm)):
        result[f"image{view}"] = grey(image) / 255
        result[f"depth{view}"] = batch[key_of("depth", view)]
        result[f"K{view}"] = batch[key_of("K", view)]
        result[f"scale{view}"] = image.new_ones(len(image), 2)
        if "real1" in batch and "real2" in batch:
            result[f"mask{view}"] = batch[key_of("real", view)][:, ::8, ::8]
    return result


def _confirmed(batch: BatchLike, aflow: torch.Tensor, visible: torch.Tensor) -> torch.Tensor:
    """Return the visible pixels, except those whose depth cannot be checked because image 2 has no depth there."""
    if "depth1" in batch and "depth2" in batch:
        aflow, visible, depth1, depth2 = together(aflow, visible, batch["depth1"], batch["depth2"])
        # RoMa interpolates depth 2, so a hole among the four pixels around a match spoils it.
        measured = warp((depth2 > 0).float()[:, None], aflow)[:, 0]
        return visible & ((depth1 == 0) | (measured > 0.95))
    if "occlusion_known" in batch:
        visible, is_known = together(visible, batch["occlusion_known"])
        return visible & is_known
    return visible


def to_roma(batch: BatchLike, norm: Normalize = norm_RGB) -> dict[str, Any]:
    """Convert a batch to the dict on which RoMa trains.

    K is converted to RoMa's convention, which has pixel corners at integers. A batch without `aflow` is refused if a
    pair has no cameras. The refusal is a `ValueError` on the CPU, and a device-side assertion on a GPU.

    Args:
        batch: A batch with `aflow`, or with `K1`, `K2`, `T_1to2`, `depth1` and `depth2`, or with both.
        norm: As in `to_raft`.

    Returns:
        A dict with `im_A` and `im_B`, float32 (B, 3, H, W) with ImageNet's normalisation. Cameras add `K1`, `K2`,
        `T_1to2`, `im_A_depth` and `im_B_depth`. `aflow` adds the labels that RoMa would derive: `warp`, (B, H, W, 2) in
        normalised coordinates from -1 to 1, and `prob`, (B, H, W), which is 1 where a pixel is visible. As in RoMa,
        `prob` is 0 where image 2 has no depth, provided that the batch has both depths or `occlusion_known`.

    Example:
        >>> from pairdata import PairList, PairLoader, collate, to_roma
        >>> pairs = PairList("pairs.csv")  # In this pair, everything moves 8 px to the left.
        >>> batch = collate([PairLoader(pairs, crop=64, search="SameWindow()", what="aflow visible")[0]])
        >>> data = to_roma(batch)
        >>> data["warp"].shape, data["prob"].mean()  # 8 of the 64 columns leave the image.
        (torch.Size([1, 64, 64, 2]), tensor(0.8750))
    """
    _require_exact(batch)
    img1, img2 = _images(batch, norm)
    result = {"im_A": norm_RGB.apply_to_batch(img1), "im_B": norm_RGB.apply_to_batch(img2)}
    if "K1" in batch or "aflow" not in batch:
        require(batch, *POSE_KEYS)
        result["im_A_depth"] = batch["depth1"]
        result["im_B_depth"] = batch["depth2"]
        result["T_1to2"] = batch["T_1to2"]
        result["K1"] = _to_corner_origin(batch["K1"])
        result["K2"] = _to_corner_origin(batch["K2"])
    if "aflow" in batch:
        aflow, visible = visible_flow(batch)
        result["warp"] = to_grid(aflow, result["im_B"].shape[2:])
        result["prob"] = _confirmed(batch, aflow, visible).float()
    else:
        _require_ground_truth(batch, "to_roma", _POSE)
    return result
