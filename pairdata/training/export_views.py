"""Batches of several views in the forms that other code expects."""

from typing import Any, Literal, cast, get_args

import torch
from torch import Tensor

from ..device.sampling import BatchLike, exact, require
from ..planning.several_views import LINK_PATTERNS, links_among
from ..samples.normalize import Normalize, norm_RGB
from ..samples.views.sample import LINK_KEYS
from ..transforms.core.arguments import one_of, whole_number
from ..transforms.core.torch_modes import full_precision
from ..truth.labels import BACKWARD, FORWARD, Link, key_of
from ..types import Batch
from .export import MAX_SKEW, assert_without_waiting, shift_by_skew

DataNormType = Literal["dinov2", "identity"]

_PAIR_KINDS = {"images": "image", "real": "real", "K": "K", "depth": "depth"}


def pair_of_link(batch: BatchLike, link: int) -> Batch:
    """Take one link out of a multi-view batch as a batch of pairs, on which all helpers and metrics for pairs work.

    Args:
        batch: A batch of a `MultiViewLoader` that has `links`.
        link: The link's index in `links`, from 0 to L - 1.

    Returns:
        A dict with `img1` and `img2`, (B, 3, H, W), and with the labels and cameras that the batch has for those two
        views, under the keys of a `PairLoader`. The keys that end in 21 are present if the batch has the opposite link.

    Example:
        >>> from pairdata import DemoImages, MultiViewLoader, collate, pair_of_link
        >>> batch = collate([MultiViewLoader(DemoImages(1), views=3, crop=32)[0]])
        >>> pair = pair_of_link(batch, 1)  # This link leads from view 0 to view 2.
        >>> pair["img2"].equal(batch["images"][:, 2]), pair["aflow"].shape
        (True, torch.Size([1, 2, 32, 32]))
    """
    require(batch, "images", "links")
    _require_batch(batch)
    links = _links_on_host(batch["images"].shape[1], batch["links"].shape[1])
    chosen = links[whole_number("link", link, 0, len(links) - 1)]
    pair = {key: batch[key] for key in ("index", "scene", "source") if key in batch}
    if "name" in batch:
        pair["name"] = [_name_of_link(name, chosen) for name in batch["name"]]
    for side, view in enumerate(chosen):
        pair |= {key_of(kind, side): batch[key][:, view] for key, kind in _PAIR_KINDS.items() if key in batch}
    for direction, own in ((FORWARD, chosen), (BACKWARD, chosen.reversed())):
        if own in links:
            pair |= {direction.key(kind): batch[kind][:, links.index(own)] for kind in LINK_KEYS if kind in batch}
    if "cam_from_world" in batch:
        poses = exact("cam_from_world", batch["cam_from_world"])
        pair["T_1to2"] = _product(poses[:, chosen.other], _inverse(poses[:, chosen.view]))
    return cast(Batch, pair)


def _name_of_link(name: str, link: Link) -> str:
    """Return the names of a link's two images, given the name of the whole sample."""
    images = name.split(" -> ")
    if len(images) == 1:  # All views are warps of one photograph.
        return name
    return f"{images[link.view]} -> {images[link.other]}"


def _links_on_host(views: int, count: int) -> tuple[Link, ...]:
    """Infer the links from their number, since reading `links` would wait for the device."""
    for pattern in LINK_PATTERNS:
        if len(links_among(views, pattern)) == count:
            return links_among(views, pattern)
    raise ValueError(
        f"A batch of {views} views cannot have {count} links. Pass the batch with all its views and links."
    )


def to_mapanything(
    batch: BatchLike,
    norm: Normalize = norm_RGB,
    *,
    data_norm_type: DataNormType = "dinov2",
    is_metric_scale: bool = False,
    is_synthetic: bool = False,
) -> list[dict[str, Any]]:
    """Convert a multi-view batch to the list of views on which MapAnything trains.

    Cameras that are missing, skewed or mirrored are refused, so leave out flips, tilts and shears.
    A refusal is a `ValueError` on the CPU. On a GPU it is a device-side assertion, which ends the run.

    Args:
        batch: A batch of a `MultiViewLoader` with `K`, `cam_from_world` and `depth`.
        norm: As in `to_raft`.
        data_norm_type: "dinov2" for images with ImageNet's normalisation, or "identity" for values from 0 to 1.
        is_metric_scale: Whether your depths and poses are in metres. MapAnything's losses read this flag.
        is_synthetic: Whether your data is rendered. MapAnything's losses read this flag too.

    Returns:
        A list with one dict for each view. A dict has `img`, (B, 3, H, W); `depthmap` and `depth_along_ray`,
        (B, H, W, 1); `pts3d`, `pts3d_cam` and `ray_directions_cam`, (B, H, W, 3); `valid_mask` and
        `non_ambiguous_mask`, bool (B, H, W); `camera_intrinsics`, (B, 3, 3); the camera-to-world `camera_pose`,
        (B, 4, 4), also as `camera_pose_quats` (x, y, z, w) and `camera_pose_trans`; `true_shape`, (B, 2) as
        (height, width); and MapAnything's flags. `non_ambiguous_mask` is the batch's `real`, or all true without that
        key. `dataset`, `label` and `instance` are the batch's `source`, `scene` and `name`, or empty without them.

    Example:
        >>> from pairdata import MultiViewLoader, NerfStudio, collate, to_mapanything
        >>> loader = MultiViewLoader(NerfStudio("nerf_scene"), views=3, crop=(42, 56), what="K cam_from_world depth")
        >>> views = to_mapanything(collate([loader[0]]), is_synthetic=True)
        >>> len(views), views[0]["pts3d"].shape
        (3, torch.Size([1, 42, 56, 3]))
    """
    one_of("data_norm_type", data_norm_type, get_args(DataNormType))
    images, intrinsics, cam_from_world, depth = _checked_views(batch, norm, "to_mapanything")
    size, views = len(images), images.shape[1]
    if data_norm_type == "identity":
        images = images / 255
    else:
        images = norm_RGB.apply_to_batch(images.flatten(0, 1)).unflatten(0, (size, views))
    with full_precision(depth.device):
        rays = _rays(intrinsics, depth)
        ray_lengths = (rays[..., :1].square() + rays[..., 1:2].square() + 1).sqrt()
        in_camera = rays * depth[..., None]
        world_from_cam = _inverse(cam_from_world)
        stacked = {
            "img": images,
            "depthmap": depth[..., None],
            "depth_along_ray": depth[..., None] * ray_lengths,
            "camera_intrinsics": intrinsics,
            "camera_pose": world_from_cam,
            "camera_pose_quats": _quaternions(world_from_cam[..., :3, :3]),
            "camera_pose_trans": world_from_cam[..., :3, 3],
            "pts3d": _moved(world_from_cam, in_camera),
            "pts3d_cam": in_camera,
            "ray_directions_cam": rays / ray_lengths,
            "valid_mask": depth > 0,
            "non_ambiguous_mask": batch.get("real", torch.ones_like(depth, dtype=torch.bool)),
        }
    height, width = depth.shape[-2:]
    sides = [torch.full((size,), side, dtype=torch.int32, device=depth.device) for side in (height, width)]
    shared = {
        "data_norm_type": [data_norm_type] * size,
        "is_metric_scale": torch.full((size,), bool(is_metric_scale), device=depth.device),
        "is_synthetic": torch.full((size,), bool(is_synthetic), device=depth.device),
        "true_shape": torch.stack(sides, 1),
        "dataset": batch.get("source", [""] * size),
        "label": batch.get("scene", [""] * size),
    }
    names = [name.split(" -> ") for name in batch.get("name", [""] * size)]
    result = []
    for view in range(views):
        instance = [own[view % len(own)] for own in names]
        result.append({**{key: value[:, view] for key, value in stacked.items()}, **shared, "instance": instance})
    return result


def to_vggt(batch: BatchLike, norm: Normalize = norm_RGB, *, normalise: bool = False) -> dict[str, Any]:
    """Convert a multi-view batch to the dict on which VGGT trains.

    VGGT assumes that the principal point is the middle of the image, so give the loader `centre="principal_point"`.
    Cameras that are missing, skewed or mirrored are refused, as by `to_mapanything`. This function follows a
    description of VGGT's batch, and has not been tested with VGGT's code.

    Args:
        batch: A batch of a `MultiViewLoader` with `K`, `cam_from_world` and `depth`, and optionally with tracks.
        norm: As in `to_raft`.
        normalise: Whether to make camera 0 the world frame, and to scale each sample so that the mean distance of its
            points from that camera is 1. A sample with no depth keeps its scale.

    Returns:
        A dict with `images`, (B, S, 3, H, W) from 0 to 1; `depths` and `point_masks`, (B, S, H, W); the world-to-camera
        `extrinsics`, (B, S, 3, 4); `intrinsics`, (B, S, 3, 3); `cam_points` and `world_points`, (B, S, H, W, 3);
        `seq_name`; and `ids`, (B, S), which counts the views. Tracks add `tracks`, (B, S, N, 2), `track_vis_mask`,
        (B, S, N), and `track_positive_mask`, (B, N).

    Example:
        >>> from pairdata import MultiViewLoader, NerfStudio, collate, to_vggt
        >>> loader = MultiViewLoader(NerfStudio("nerf_scene"), views=3, crop=(42, 56), what="K cam_from_world depth")
        >>> loader.centre = "principal_point"
        >>> data = to_vggt(collate([loader[0]]), normalise=True)
        >>> data["extrinsics"].shape, data["world_points"].shape
        (torch.Size([1, 3, 3, 4]), torch.Size([1, 3, 42, 56, 3]))
    """
    images, intrinsics, cam_from_world, depth = _checked_views(batch, norm, "to_vggt")
    is_valid = depth > 0
    with full_precision(depth.device):
        if normalise:
            cam_from_world = _product(cam_from_world, _inverse(cam_from_world[:, :1]))
        cam_points = _rays(intrinsics, depth) * depth[..., None]
        world_points = _moved(_inverse(cam_from_world), cam_points)
        extrinsics = cam_from_world[..., :3, :]
        if normalise:
            distances = (world_points.square().sum(-1).sqrt() * is_valid).sum((1, 2, 3))
            counts = is_valid.sum((1, 2, 3))
            scale = torch.where(counts > 0, distances / (counts + 1e-3), 1).view(-1, 1, 1, 1)
            depth = depth / scale
            cam_points, world_points = cam_points / scale[..., None], world_points / scale[..., None]
            extrinsics = torch.cat([extrinsics[..., :3], extrinsics[..., 3:] / scale], -1)
    result = {
        "images": images / 255,
        "depths": depth,
        "point_masks": is_valid,
        "extrinsics": extrinsics,
        "intrinsics": intrinsics,
        "cam_points": cam_points,
        "world_points": world_points,
        "seq_name": batch.get("scene", [""] * len(images)),
        "ids": torch.arange(images.shape[1], device=depth.device).repeat(len(images), 1),
    }
    if "tracks" in batch:
        result["tracks"] = exact("tracks", batch["tracks"]).nan_to_num(0)
        result["track_vis_mask"] = batch["track_visible"]
        result["track_positive_mask"] = batch["track_visible"][:, 0]
    return result


def _require_batch(batch: BatchLike) -> None:
    if not isinstance(batch["images"], Tensor) or batch["images"].ndim != 5:
        raise ValueError("The images must have shape (B, S, C, H, W), so collate the samples of a MultiViewLoader.")


def _checked_views(batch: BatchLike, norm: Normalize, exporter: str) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Return the images as float32 from 0 to 255, K, the poses and the depth."""
    require(batch, "images", "K", "cam_from_world", "depth")
    _require_batch(batch)
    intrinsics, poses, depth = (exact(key, batch[key]) for key in ("K", "cam_from_world", "depth"))
    assert_without_waiting(
        intrinsics.isfinite().all(),
        f"{exporter}: some views have no camera. Leave out clips, photographs and elastic warps.",
    )
    assert_without_waiting(
        (intrinsics[..., 0, 0] > 0).all(), f"{exporter}: some cameras are mirrored. Leave out RandomFlip."
    )
    assert_without_waiting(
        (shift_by_skew(intrinsics, depth.shape[-2]) <= MAX_SKEW).all(),
        f"{exporter}: some cameras have skew, which the model cannot describe. Skew comes from a tilt, a shear, "
        "a homography, or a rotation where fx and fy differ. Leave those out.",
    )
    images = batch["images"].flatten(0, 1)
    images = images.float() if images.dtype == torch.uint8 else norm.undo_on_batch(images)
    return images.expand(-1, 3, -1, -1).unflatten(0, depth.shape[:2]), intrinsics, poses, depth


# The products below are written elementwise, since a matmul would lose precision under TF32 or autocast.


def _product(left: Tensor, right: Tensor) -> Tensor:
    return (left[..., :, :, None] * right[..., None, :, :]).sum(-2)


def _inverse(poses: Tensor) -> Tensor:
    rotation = poses[..., :3, :3].transpose(-1, -2)
    translation = -_product(rotation, poses[..., :3, 3:])
    return torch.cat([torch.cat([rotation, translation], -1), poses[..., 3:, :]], -2)


def _moved(poses: Tensor, points: Tensor) -> Tensor:
    """Apply (B, S, 4, 4) poses to (B, S, H, W, 3) points."""
    x, y, z = points.movedim(-1, 0).contiguous()  # Arithmetic on whole planes is several times as fast.
    results = []
    for row in poses[:, :, None, None, :3].unbind(-2):
        of_x, of_y, of_z, offset = row.unbind(-1)
        results.append(torch.addcmul(offset, of_x, x).addcmul_(of_y, y).addcmul_(of_z, z))
    return torch.stack(results, -1)


def _rays(intrinsics: Tensor, depth: Tensor) -> Tensor:
    """Return (x / z, y / z, 1) for each pixel, (B, S, H, W, 3)."""
    height, width = depth.shape[-2:]
    x = torch.arange(width, dtype=torch.float32, device=depth.device)
    y = torch.arange(height, dtype=torch.float32, device=depth.device)[:, None]
    entries = intrinsics[..., None, None]
    u = (x - entries[:, :, 0, 2]) / entries[:, :, 0, 0]
    v = (y - entries[:, :, 1, 2]) / entries[:, :, 1, 1]
    return torch.stack([u.expand_as(depth), v.expand_as(depth), torch.ones_like(depth)], -1)


def _quaternions(rotations: Tensor) -> Tensor:
    """Return (..., 4) unit quaternions as x y z w, with w not negative."""
    trace = rotations.diagonal(dim1=-2, dim2=-1).sum(-1)[..., None, None]
    turned = rotations - rotations.transpose(-1, -2)
    axis = torch.stack([turned[..., 2, 1], turned[..., 0, 2], turned[..., 1, 0]], -1)[..., None]
    # This table is 4 q q^T. Its row with the largest diagonal entry is the most exact multiple of q.
    block = rotations + rotations.transpose(-1, -2) + (1 - trace) * torch.eye(3, device=rotations.device)
    table = torch.cat([torch.cat([block, axis], -1), torch.cat([axis.transpose(-1, -2), 1 + trace], -1)], -2)
    best = table.diagonal(dim1=-2, dim2=-1).argmax(-1)[..., None, None].expand(*table.shape[:-2], 1, 4)
    quaternions = torch.nn.functional.normalize(table.gather(-2, best)[..., 0, :], dim=-1)
    return torch.where(quaternions[..., 3:] < 0, -quaternions, quaternions)
