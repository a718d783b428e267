"""From the plan of several views to the dict that a `MultiViewLoader` yields."""

from collections.abc import Collection, Sequence
from itertools import chain
from typing import Any

import numpy as np
import torch

from ...planning.plan import Plan
from ...planning.several_views import ViewsSpec, links_among
from ...transforms.core.arrays import Array, Size
from ...transforms.core.compiled import Floats2, kernel
from ...transforms.geometry.matrices import Matrix
from ...truth.labels import Label, Link
from ...truth.poses import CropCamera, crop_camera, crop_depth
from ..labels import derive, needed_maps, true_maps
from ..sample import SampleDict, render_images
from .tracks import follow_tracks

LINK_KEYS = "aflow", "flow", "mask", "visible", "occlusion_known"
VIEW_MAP_KEYS = "real", "depth", "points"
TRACK_KEYS = "tracks", "track_visible", "track_occlusion_known"
_FACT_KEYS = "index", "name", "scene", "source"
KEYS = ("images", *VIEW_MAP_KEYS, "K", "cam_from_world", "links", *LINK_KEYS, *TRACK_KEYS, *_FACT_KEYS)

_BYTES_PER_PIXEL = {"real": 1, "depth": 4, "points": 12, "aflow": 8, "flow": 8, "mask": 1, "visible": 1}
_IMAGE_BYTES, _TRACK_BYTES = 12, 9


def sample_bytes(spec: ViewsSpec, count: int, size: Size) -> int:
    """Return about how much memory one sample needs. Any label of a link is made from its `aflow`."""
    per_view = _IMAGE_BYTES + sum(_BYTES_PER_PIXEL[key] for key in VIEW_MAP_KEYS if key in spec.what)
    link_keys = {key for key in LINK_KEYS if key in spec.what}
    per_link = sum(_BYTES_PER_PIXEL.get(key, 1) for key in link_keys | {"aflow"}) if link_keys else 0
    per_pixel = count * per_view + len(links_among(count, spec.links)) * per_link
    return size[0] * size[1] * per_pixel + count * spec.tracks * _TRACK_BYTES


def link_labels(what: Collection[str], links: Sequence[Link]) -> tuple[Label, ...]:
    return tuple(link.label(kind) for kind in LINK_KEYS if kind in what for link in links)


def cameras_of(plan: Plan) -> list[CropCamera]:
    views = plan.views
    return list(map(crop_camera, views.views, views.frames or [None] * len(views.views)))


def depths_of(plan: Plan) -> Array:
    """Return the depth of each view, (S, H, W) float32."""
    views = plan.views
    width, height = views.views[0].size
    depths = np.empty((len(views.views), height, width), np.float32)
    for view, frame, depth in zip(views.views, views.frames or [None] * len(depths), depths, strict=True):
        depth[:] = crop_depth(view, frame, crop_camera(view, frame))
    return depths


def images_of(plan: Plan) -> torch.Tensor:
    """Return the image of each view after the norm, (S, 3, H, W).

    Each image is copied as soon as it is made, so that the next one reuses its memory. Fresh memory is slow.
    """
    images = render_images(plan)
    first = next(images)
    count = len(plan.views.views)
    memory = np.empty(count * first.nbytes, np.uint8)  # NumPy asks for huge pages, and torch does not.
    stacked = torch.from_numpy(memory).view(first.dtype).view(count, *first.shape)
    for view, image in enumerate(chain([first], images)):
        stacked[view] = image
    return stacked


def world_from_pixel(camera: CropCamera) -> Matrix:
    """Return the (3, 4) matrix from (x z, y z, z, 1), for pixel (x, y) of depth z, to the world; or NaN."""
    if np.isnan(camera.intrinsics[0, 0]):
        return np.full((3, 4), np.nan)
    world_from_camera = np.linalg.inv(camera.camera_from_world)[:3]
    return np.column_stack([world_from_camera[:, :3] @ np.linalg.inv(camera.intrinsics), world_from_camera[:, 3]])


def render_views(plan: Plan) -> SampleDict:
    """Return the finished sample. It depends on the plan and on its files, and on nothing else."""
    spec: Any = plan.output
    views, cameras = plan.views.views, cameras_of(plan)
    sample: SampleDict = {"images": images_of(plan)}
    if "real" in spec.what:
        sample["real"] = np.array([view.real_pixels() for view in views])
    if "depth" in spec.what or "points" in spec.what:
        depth = depths_of(plan)
        if "depth" in spec.what:
            sample["depth"] = depth
        if "points" in spec.what:
            sample["points"] = _points(depth, cameras)

    links = links_among(len(views), spec.links)
    wanted = link_labels(spec.what, links)
    maps = derive(true_maps(plan.views, needed_maps(wanted, "known")), frozenset(wanted), "known")
    for kind in LINK_KEYS:
        if kind in spec.what:
            sample[kind] = np.array([maps.pop(link.label(kind)) for link in links])
    return sample | facts_of_views(plan, cameras)


def facts_of_views(plan: Plan, cameras: Sequence[CropCamera]) -> SampleDict:
    """Return the keys that are small, and so are always made in the worker."""
    spec: Any = plan.output
    facts: SampleDict = {key: getattr(plan, key) for key in _FACT_KEYS if key in spec.what}
    if "K" in spec.what:
        facts["K"] = np.array([camera.intrinsics for camera in cameras], np.float32)
    if "cam_from_world" in spec.what:
        facts["cam_from_world"] = np.array([camera.camera_from_world for camera in cameras], np.float32)
    if any(key in spec.what for key in ("links", *LINK_KEYS)):
        facts["links"] = np.array(links_among(len(cameras), spec.links), np.int64)
    if spec.tracks:
        rng = np.random.default_rng(plan.track_seed)
        tracks = follow_tracks(plan.views, spec.tracks, rng)  # type: ignore[arg-type]
        facts["tracks"], facts["track_visible"] = tracks.positions, tracks.visible
        if "track_occlusion_known" in spec.what:
            facts["track_occlusion_known"] = tracks.occlusion_known
    return facts


def _points(depth: Array, cameras: Sequence[CropCamera]) -> Array:
    points = np.empty((*depth.shape, 3), np.float32)
    for own_depth, camera, own_points in zip(depth, cameras, points, strict=True):
        _back_project(world_from_pixel(camera).astype(np.float32), own_depth, own_points.reshape(len(own_depth), -1))
    return points


@kernel
def _back_project(matrix: Floats2, depth: Floats2, out: Floats2) -> None:
    """Write each pixel's point to `out`, whose rows hold x, y and z side by side. A depth of 0 gives NaN."""
    a, b, c, d = matrix[0, 0], matrix[0, 1], matrix[0, 2], matrix[0, 3]
    e, f, g, h = matrix[1, 0], matrix[1, 1], matrix[1, 2], matrix[1, 3]
    p, q, r, s = matrix[2, 0], matrix[2, 1], matrix[2, 2], matrix[2, 3]
    for row in range(len(depth)):
        y = np.float32(row)
        depths, points = depth[row], out[row]
        for column in range(len(depths)):
            x = np.float32(column)
            z = depths[column] if depths[column] > 0 else np.float32(np.nan)
            points[3 * column] = (a * x + (b * y + c)) * z + d
            points[3 * column + 1] = (e * x + (f * y + g)) * z + h
            points[3 * column + 2] = (p * x + (q * y + r)) * z + s
