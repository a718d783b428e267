"""From views, frames and pairs to the records and files of a pack. `datasets/packed/records.py` goes the other way."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import simplejpeg

from ..datasets.packed.index import Record
from ..datasets.packed.records import FLOWS, MASKS
from ..io.images.file import ImageFile, oriented
from ..io.packed_files import array_bytes, image_bytes, map_bytes
from ..io.storage.access import open_file
from ..transforms.core.arrays import Array, Size
from ..transforms.geometry.camera import Camera
from ..transforms.geometry.matrices import at_most, pixel_grid, project_grid, resizing
from ..transforms.rendering.maps import cut_map
from ..transforms.rendering.render import render_all
from ..transforms.rendering.view import View
from ..truth.frame import Frame
from ..truth.labels import Label
from ..truth.pair import Pair
from ..truth.poses import crop_camera, pose_labels

_JPEG_QUALITY = 95
_WORTH_DECODING = 0.4  # Decoding a dense flow takes a third of a sample's time, so it must save more than half.
_FLOW_STEPS_PER_PIXEL = 256
_FINEST_DEPTH_STEP, _COARSEST_DEPTH_STEP = 5e-5, 2e-4  # Of the natural logarithm, and so as fractions of the depth.
_LARGEST_CODE = 65535


@dataclass(frozen=True)
class Blob:
    """A file that is yet to be written. In the record, its name will take its place."""

    ending: str  # The end of its name, such as 'flow.tif'.
    data: bytes


def shrunk(view: View, max_side: int | None) -> View:
    """Return a view with no side over `max_side`. That is the view itself if it has none."""
    if max_side is None or max(view.size) <= max_side:
        return view
    size = at_most(view.size, max_side)
    return view.warped(resizing(view.size, size), size)


def image_record(view: View, max_side: int | None) -> Record:
    """Encode a dataset's whole image. Unless it is shrunk, reading it back gives the same source and the same warp."""
    small = shrunk(view, max_side)
    orientation = _orientation_of(view)
    if small is not view or orientation is None:
        return _rendered_image(small, render_all([small])[0], is_shrunk=small is not view)
    source = view.source
    if isinstance(source, ImageFile) and source.is_plain_jpeg:
        source.read(3, (0, 0, 1, -(-source.size[1] >> 3)))  # A damaged file is to fail now, and not in training.
        with open_file(source.path) as file:
            record: Record = {"file": Blob("image.jpg", file.read())}
    else:
        record = {"file": Blob("image.tif", image_bytes(source.read(0, (0, 0, *source.size))))}
    if view.usable is not None:
        record["usable"] = Blob("usable.tif", map_bytes(np.asarray(view.usable[:], bool)))
    if orientation != 1:
        record["orientation"] = orientation
    return record


def _orientation_of(view: View) -> int | None:
    """Return the EXIF orientation that makes the view of its source, or None if the view does more than that."""
    plain = View.of(view.source)
    for orientation in range(1, 9):
        candidate = plain if orientation == 1 else oriented(plain, orientation)
        if np.array_equal(candidate.view_from_source.matrix, view.view_from_source.matrix):  # type: ignore[arg-type]
            return orientation if candidate.size == view.size and not view.steps else None
    return None


def _rendered_image(view: View, pixels: Array, is_shrunk: bool) -> Record:
    pixels = np.ascontiguousarray(pixels)
    if is_shrunk:
        jpeg = simplejpeg.encode_jpeg(pixels, _JPEG_QUALITY, colorsubsampling="420", fastdct=False)
        record: Record = {"file": Blob("image.jpg", jpeg), "is_shrunk": True}
    else:
        record = {"file": Blob("image.tif", image_bytes(pixels))}
    real = view.real_pixels()
    if not real.all():
        record["usable"] = Blob("usable.tif", map_bytes(real))
    return record


def camera_record(frame: Frame, size: Size) -> Record:
    """Encode a frame's camera and depth, for its image at that size."""
    is_shrunk = size != frame.size
    camera = frame.camera
    intrinsics = resizing(frame.size, size) @ camera.intrinsics if is_shrunk else camera.intrinsics
    record: Record = {"size": size, "K": intrinsics, "cam_from_world": camera.camera_from_world}
    if camera.lens is not None:
        record |= {"lens": camera.lens.model, "distortion": camera.lens.coefficients}
    if not frame.is_photograph:
        record["is_synthesised"] = True
    if frame.inverse_depth is None:
        return record

    image_from_shrunk = resizing(size, frame.size)
    from_image = frame.depth_from_image
    if is_shrunk and math.prod(frame.inverse_depth.shape) > math.prod(size):
        inverse = replace(frame, depth_scale=1).inverse_depth_at(*project_grid(image_from_shrunk, *pixel_grid(size)))
        from_image = None
    else:
        inverse = frame.inverse_depth[:]
        if is_shrunk and from_image is not None:
            from_image = from_image @ image_from_shrunk
    record["depth"] = {**_depth_record(inverse, may_round=is_shrunk), "scale": frame.depth_scale}
    if from_image is not None:
        record["depth"]["from_image"] = from_image
    return record


def _depth_record(inverse: Array, may_round: bool) -> Record:
    """Encode a depth map as whole numbers if it has those, as a rounded logarithm if it may, or else as floats."""
    inverse = np.where(inverse > 0, inverse, np.nan).astype(np.float32)
    depth = 1 / inverse  # Inverting this again gives the very same floats.
    whole = np.rint(depth).clip(1, _LARGEST_CODE)
    if np.array_equal(1 / whole, inverse, equal_nan=True):
        return {"file": Blob("depth.tif", map_bytes(np.nan_to_num(whole).astype(np.uint16)))}
    if may_round:
        logarithm = np.log(depth, dtype=np.float64)
        least, most = float(np.nanmin(logarithm)), float(np.nanmax(logarithm))
        step = max(_FINEST_DEPTH_STEP, (most - least) / (_LARGEST_CODE - 1))
        if step <= _COARSEST_DEPTH_STEP:
            offset = least - step  # The code 0 is for unknown depth.
            codes = np.nan_to_num(np.rint((logarithm - offset) / step)).astype(np.uint16)
            return {"file": Blob("depth.tif", map_bytes(codes)), "logarithm": {"offset": offset, "step": step}}
    return {"file": Blob("depth.tif", map_bytes(depth))}


def array_blob(name: str, values: Array) -> Blob:
    return Blob(f"{name}.npy", array_bytes(values))


def _flow_or_mask_blob(name: str, values: Array) -> Blob:
    compressed = map_bytes(values)
    if name in FLOWS and len(compressed) > _WORTH_DECODING * values.nbytes:
        return array_blob(name, values)
    return Blob(f"{name}.tif", compressed)


def truth_record(pair: Pair, max_side: int | None, methods: dict[str, str]) -> Record:
    """Encode the ground truth and the carried maps of a pair. `methods` says how a map is resampled, by its key."""
    views = [shrunk(view, max_side) for view in pair.views]
    is_shrunk = any(small is not view for small, view in zip(views, pair.views, strict=True))
    is_unknown = pair.frames is None and not pair.truth.is_known
    if is_unknown:
        parts = {"mask2": views[1].real_pixels()} if "mask2" in (pair.parts or ()) else {}
    elif _is_as_stored(pair) and not is_shrunk:
        parts = dict(pair.parts or {})
    else:
        parts = _sampled_parts(pair.with_views(*views))
        if "mask2" in (pair.parts or ()):
            parts["mask2"] = views[1].real_pixels()

    record: Record = {"truth": "unknown"} if is_unknown else {}
    for key in (*FLOWS, *MASKS):
        if parts.get(key) is not None:
            values = _rounded(parts[key]) if is_shrunk and key in FLOWS else parts[key][:]
            record[key] = _flow_or_mask_blob(key, values)
    if parts.get("homography") is not None:
        record["homography"] = parts["homography"]
    if parts.get("corres") is not None:
        record["corres"] = array_blob("corres", parts["corres"])
    if parts.get("frames") is not None:
        record["cameras"] = [camera_record(frame, frame.size) for frame in parts["frames"]]
    for number, (small, view) in enumerate(zip(views, pair.views, strict=True), start=1):
        for kind, plane in view.maps:
            key = f"{kind}{number}"
            if pair.parts is None:
                values = cut_map(small, kind, methods.get(key, "nearest"))
            elif small is not view and math.prod(plane.shape[:2]) > math.prod(small.size):
                values = cut_map(small.but(usable=None), kind, "nearest").astype(plane[:1].dtype)
            else:
                values = plane[:]
            entry = {"file": Blob("map.tif", map_bytes(values)), "is_bool": values.dtype == bool}
            record.setdefault("maps", {})[key] = entry
    return record


def _is_as_stored(pair: Pair) -> bool:
    """Return whether a pair is two whole images, with ground truth that is held in arrays."""
    return pair.parts is not None and "truth" not in pair.parts


def pair_record(pair: Pair, max_side: int | None, methods: dict[str, str]) -> Record:
    """Encode a pair with its images."""
    if pair.parts is not None:
        images = [image_record(view, max_side) for view in pair.views]
    else:
        views = [shrunk(view, max_side) for view in pair.views]
        rendered = zip(views, render_all(views), pair.views, strict=True)
        images = [_rendered_image(small, pixels, is_shrunk=small is not view) for small, pixels, view in rendered]
    return {"images": images, **truth_record(pair, max_side, methods)}


def _sampled_parts(pair: Pair) -> dict[str, Any]:
    """Return the ground truth between a pair's views, whatever their warps, as parts that `assemble` takes."""
    parts: dict[str, Any] = {"homography": pair.homography, "frames": _pinhole_frames(pair)}
    if pair.truth.matches is not None:
        parts["corres"] = pair.matches(in_both_views=not _is_only_matches(pair))
    if pair.closed_form is not None or _is_only_matches(pair) or (pair.has_only_cameras and parts["frames"]):
        return parts
    backward = pair.reversed()
    is_two_way = backward.truth.is_known and not _is_only_matches(backward)
    parts |= _sampled_direction(pair, "", is_two_way)
    if is_two_way:
        parts |= _sampled_direction(backward, "21", is_two_way)
    return parts


def _is_only_matches(pair: Pair) -> bool:
    """Return whether a pair's listed matches are all its ground truth. Occluders add dense labels of their own."""
    return pair.truth.is_listed and not pair.view1.sprites


def _sampled_direction(pair: Pair, suffix: str, is_two_way: bool) -> dict[str, Array]:
    aflow, occluded, is_fact = pair.dense_labels(occlusion=True, knowledge=True)
    x, y = pixel_grid(pair.view1.size, np.float32)
    parts = {f"flow{suffix}": np.stack([aflow[0] - x, aflow[1] - y], axis=-1, dtype=np.float32)}
    is_fact = np.broadcast_to(is_fact, aflow.shape[1:])  # type: ignore[arg-type]
    # Without masks, two flows would be put to the forward-backward test, which the original may not have been.
    if occluded is not None or is_two_way or (is_fact & pair.lands(*aflow)).any():
        parts[f"occluded{suffix}"] = np.zeros_like(is_fact) if occluded is None else occluded
        parts[f"occlusion_known{suffix}"] = is_fact
    return parts


def _rounded(flow: Array) -> Array:
    """Round a flow so that it compresses well. One that is horizontal then loses its second channel."""
    flow = np.rint(flow * _FLOW_STEPS_PER_PIXEL) / _FLOW_STEPS_PER_PIXEL
    return flow if np.nan_to_num(flow[..., 1]).any() else flow[..., 0]


def _pinhole_frames(pair: Pair) -> list[Frame] | None:
    """Return the cameras and depths of a pair's views, or None if a view is no pinhole camera's."""
    if pair.frames is None:
        return None
    frames = []
    for number, (view, frame) in enumerate(zip(pair.views, pair.frames, strict=True)):
        camera = crop_camera(view, frame)
        if frame.camera.lens is not None or np.isnan(camera.intrinsics).any():
            return None
        inverse = None
        if frame.inverse_depth is not None:
            (depth,) = pose_labels(pair, [Label("depth", number)]).values()
            inverse = 1 / np.where(depth > 0, depth, np.float32(np.nan))
        own = Camera(camera.intrinsics, camera.camera_from_world)
        frames.append(Frame(own, view.size, inverse, is_photograph=frame.is_photograph))
    return frames
