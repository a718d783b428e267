"""Conversion between a `Pair` and the `meta` dict of `get_pair`, in both directions."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from difflib import get_close_matches
from functools import lru_cache
from typing import Any

import numpy as np

from ..errors import DataError, SizeError, warn_once
from ..io.maps.carried import checked_map
from ..io.maps.flow import with_unknowns
from ..io.maps.masks import is_set
from ..io.store import MapFile, as_array, masked
from ..io.text.matches import checked_matches
from ..transforms.core.arrays import Array, Size
from ..transforms.geometry.matrices import checked_matrix, pixel_grid
from ..transforms.rendering.maps import cut_map
from ..transforms.rendering.pixels import Plane, lookup
from ..transforms.rendering.view import View
from ..truth.annotated import Annotated
from ..truth.base import Truth
from ..truth.depth import Depth
from ..truth.flow import Flow, TwoWayFlow
from ..truth.homography import Homography, facing_forward
from ..truth.labels import BACKWARD, CARRIED_KEY, FORWARD, POSE_KEYS, carried_label
from ..truth.matches import ListedMatches
from ..truth.pair import Pair
from ..truth.poses import pose_keys
from .base import Request
from .posed.meta import frames_from_meta

META_KEYS = ("aflow", "flow", "mask", "occluded", "mask2", "homography", "corres")
TRUTH_KEYS, BACKWARD_FLOWS = ("aflow", "flow", "homography", "corres"), ("aflow21", "flow21")
_ALIASES = {key: ["mask"] for key in ("valid", "valid_mask", "valid_flow_mask", "flow_mask")}
_ALIASES |= {key: ["occluded"] for key in ("occ", "occlusion", "occlusions")}

# Parts of the ground truth by name. Besides the keys of `meta`, except `aflow`, there are `flow21` and `occluded21`
# from image 2 to image 1, the masks `occlusion_known` and `occlusion_known21`, a ready `truth`, and the two `frames`.
# A flow is float32 (H, W, 2), or (H, W) if it is horizontal, with NaN where it is unknown.
Parts = Mapping[str, Any]


def assemble(view1: View, view2: View, parts: Parts) -> Pair:
    """Build a pair from two whole images and the checked parts of their ground truth."""
    flow, valid, mask2 = parts.get("flow"), parts.get("mask"), parts.get("mask2")
    homography, matches = parts.get("homography"), parts.get("corres")
    if flow is not None and valid is not None and "truth" not in parts:
        flow = replace(flow, mask=valid) if isinstance(flow, MapFile) else masked(flow, valid)
        if matches is None:  # The flow now includes the mask, which only listed matches would still need.
            valid = None
    for plane in (flow, valid):  # Asking for the shape reads the file, so that a bad file fails the pair at once.
        getattr(plane, "shape", None)
    if homography is not None:
        homography = facing_forward(homography, view1.size, view2.size)
    if matches is not None and valid is not None:
        matches = matches[lookup(valid, *matches[:, 0].T)]
    if mask2 is not None:
        view2 = ignoring(view2, mask2)

    truth: Truth
    backward: Truth | None = None
    frames = parts.get("frames")
    if "flow21" in parts:
        opposite = None if flow is None else Flow(flow, view1.size)
        backward = Annotated(
            _flow_truth(parts["flow21"], view2.size, opposite),
            valid=None,
            occluded=parts.get("occluded21"),
            homography=None,
            matches=None,
            occlusion_known=parts.get("occlusion_known21"),
        )
    if "truth" in parts:
        truth = parts["truth"]
    elif flow is not None:
        opposite = Flow(parts["flow21"], view2.size) if "flow21" in parts else None
        truth, valid = _flow_truth(flow, view1.size, opposite), None
    elif homography is not None:
        truth = Homography(homography)
    elif matches is not None:
        truth = ListedMatches(matches)
    elif frames is not None:
        truth = Depth(*frames)
    else:
        raise DataError(
            "there is no ground truth: meta needs one of 'aflow', 'flow', 'homography' or 'corres', or else "
            "'K1', 'K2' and 'T_1to2', with 'depth1' for dense labels"
        )
    if backward is None and frames is not None and not truth.inverse().is_known:
        backward = Depth(frames[1], frames[0])
    truth = Annotated(truth, valid, parts.get("occluded"), homography, matches, backward, parts.get("occlusion_known"))
    return Pair(view1, view2, truth, frames, parts=parts)


def _flow_truth(flow: Plane, size: Size, opposite: Flow | None) -> Flow:
    return Flow(flow, size) if opposite is None else TwoWayFlow(flow, size, opposite)


def with_maps(views: tuple[View, View], maps: Mapping[str, Plane]) -> tuple[View, View]:
    """Return the whole images with their further maps, which are given by their keys."""
    labelled = [(carried_label(key), plane) for key, plane in maps.items()]
    first, second = (
        view.but(maps=tuple((label.kind, plane) for label, plane in labelled if label.view == number))
        for number, view in enumerate(views)
    )
    return first, second


def ignoring(view: View, mask: Plane) -> View:
    """Return a whole image in which only the pixels that are set in `mask` are usable."""
    if view.view_from_source is not view.view_from_original:  # `usable` is in stored pixels, before the EXIF turn.
        mask = lookup(mask, *view.view_from_source.on_grid(view.source.size))
    return view.but(usable=mask if view.usable is None else mask[:] & view.usable[:])


def pair_from_meta(view1: View, view2: View, meta: Mapping[str, Any], request: Request) -> Pair:
    """Check what a user's `get_pair` returned, and build a pair from it. The user's arrays are never modified."""

    def arrays(keys: Collection[str]) -> dict[str, Array]:
        return {key: as_array(meta[key]) for key in keys if meta.get(key) is not None}

    given, sizes = arrays((*META_KEYS, *BACKWARD_FLOWS)), (view1.size, view2.size)
    _warn_of_lost_keys(tuple(key for key in meta if isinstance(key, str) and key not in request.maps))
    parts: dict[str, Any] = {}
    for link in (FORWARD, BACKWARD):
        flow, aflow, size = link.key("flow"), link.key("aflow"), sizes[link.view]
        fields = {key: with_unknowns(_shaped(key, given[key], size, (2,))) for key in (flow, aflow) if key in given}
        if aflow in fields:
            parts[flow] = _without_padding(fields[aflow]) - _positions(size)
        elif flow in fields:
            parts[flow] = fields[flow]
    # Beside other ground truth, keys such as 'K1' may mean something else, so they are read only when they are needed.
    if request.pinhole or not given.keys() & TRUTH_KEYS:
        parts["frames"] = frames_from_meta(arrays(POSE_KEYS), sizes)
    for key, size, default in (
        ("mask", view1.size, True),
        ("occluded", view1.size, False),
        ("mask2", view2.size, True),
    ):
        if key in given:
            mask = is_set(_shaped(key, given[key], size, ()))
            if (mask != default).any():
                parts[key] = np.ascontiguousarray(mask)
    if request.unmasked:
        parts.pop("mask", None)
    # All NaN is how a sample says that it has no homography.
    if "homography" in given and not (np.isnan(given["homography"].astype(float)).all() and len(meta) > 1):
        parts["homography"] = checked_matrix(given["homography"], "homography")
    if "corres" in given:
        parts["corres"] = checked_matches(given["corres"])
    carried = arrays(request.maps)
    maps = {key: checked_map(key, values, sizes[carried_label(key).view]) for key, values in carried.items()}
    return assemble(*with_maps((view1, view2), maps), parts)


@lru_cache(maxsize=256)
def _lost_keys(keys: tuple[str, ...]) -> list[tuple[str, str]]:
    """Return the keys that look like a misspelling of an absent key, each with the spelling that would be read."""
    known = (*META_KEYS, *BACKWARD_FLOWS, *POSE_KEYS)
    lost = []
    for key in keys:
        meant = _ALIASES.get(key.lower()) or get_close_matches(key.lower(), known, 1, 0.85)
        if meant and key not in known and meant[0] not in keys:
            lost.append((key, meant[0]))
    return lost


def _warn_of_lost_keys(keys: tuple[str, ...]) -> None:
    for key, name in _lost_keys(keys):
        warn_once(f"get_pair's dict has the key {key!r}, which is not read. Did you mean {name!r}?")


def _without_padding(aflow: Array) -> Array:
    """Replace (-1, -1) by NaN if several pixels have it, since it then means no match. A single one may be real."""
    padded = (aflow[..., 0] == -1) & (aflow[..., 1] == -1)
    return np.where(padded[..., None], np.float32(np.nan), aflow) if padded.sum() > 1 else aflow


def _shaped(key: str, values: Array, size: Size, channels: tuple[int, ...]) -> Array:
    expected = (size[1], size[0], *channels)
    if values.shape in ((*expected, 1), (1, *expected)):
        return values.reshape(expected)
    if values.shape != expected:
        is_channels_first = channels and values.shape == (*channels, *expected[:2])
        hint = f" If it is channels-first, pass {key}.transpose(1, 2, 0)." if is_channels_first else ""
        message = f"{key} must have shape {expected} to fit its image, got {values.shape}.{hint}"
        raise SizeError(message, values.shape[1::-1], size)
    return values


def _positions(size: Size) -> Array:
    return np.stack(np.broadcast_arrays(*pixel_grid(size)), axis=-1, dtype=np.float32)


def meta_from_pair(pair: Pair, output: Collection[str]) -> dict[str, Array]:
    """Return the ground truth that `output` asks for and the pair has, for the whole images."""
    meta = {}
    # If both were returned, a reader would prefer the dense flow to the exact list of matches.
    only_listed = pair.truth.is_listed and "corres" in output
    if {"aflow", "flow", "mask", "occluded"} & set(output) and not only_listed:
        aflow, occluded = pair.dense("occluded" in output)
        meta["aflow"] = np.ascontiguousarray(aflow.transpose(1, 2, 0))
        meta["flow"] = meta["aflow"] - _positions(pair.view1.size)
        meta["mask"] = np.isfinite(aflow[0])
        meta["occluded"] = np.zeros_like(meta["mask"]) if occluded is None else occluded & meta["mask"]
    if "mask2" in output:
        meta["mask2"] = pair.view2.real_pixels()
    if pair.homography is not None:
        meta["homography"] = pair.homography / (pair.homography[2, 2] or 1)
    if pair.truth.matches is not None:
        meta["corres"] = pair.matches().astype(np.float32)
    if not set(BACKWARD_FLOWS).isdisjoint(output):
        backward = pair.reversed()
        if backward.truth.is_known:
            aflow21, _ = backward.dense(False)
            meta["aflow21"] = np.ascontiguousarray(aflow21.transpose(1, 2, 0))
            meta["flow21"] = meta["aflow21"] - _positions(pair.view2.size)
    if pair.frames is not None and not set(POSE_KEYS).isdisjoint(output):
        meta |= pose_keys(pair, output)
    for key in filter(CARRIED_KEY.fullmatch, output):
        label = carried_label(key)
        if label.kind in dict(pair.views[label.view].maps):
            meta[key] = cut_map(pair.views[label.view], label.kind, "nearest")
    return {key: value for key, value in meta.items() if key in output}
