"""From the records of a pack to views, frames and pairs. `packing/encoding.py` goes the other way."""

from typing import Any

import numpy as np

from ...io.images.file import ImageOptions, oriented
from ...io.packed_files import PackedMap, read_packed_map
from ...io.store import Store
from ...io.text.table import plain_name
from ...transforms.core.arrays import Size
from ...transforms.core.randomness import FrozenRng
from ...transforms.geometry.camera import Camera
from ...transforms.geometry.lens import Lens
from ...transforms.rendering.view import View
from ...truth.base import Truth
from ...truth.frame import Frame
from ...truth.pair import Pair
from ..base import Request
from ..meta import assemble, with_maps
from .index import Record

FLOWS = "flow", "flow21"
MASKS = "mask", "mask2", "occluded", "occluded21", "occlusion_known", "occlusion_known21"
_AS_STORED = ImageOptions(exif=False)


def packed_view(folder: str, image: Record, request: Request) -> View:
    store = request.store
    _draw_as_the_original(image, request)
    view = store.image_source(f"{folder}/{image['file']}", _AS_STORED).view()
    if "usable" in image:
        view = view.but(usable=_packed_map(folder, image["usable"], "mask", view.size, store))
    if "orientation" in image:
        view = oriented(view, image["orientation"])
    return view


def packed_frame(folder: str, record: Record, store: Store) -> Frame:
    intrinsics = np.array(record["K"], np.float64)
    lens = Lens.of(record["lens"], intrinsics, record["distortion"]) if "lens" in record else None
    camera = Camera(intrinsics, np.array(record["cam_from_world"], np.float64), lens)
    width, height = record["size"]
    is_photograph = not record.get("is_synthesised")
    if "depth" not in record:
        return Frame(camera, (width, height), is_photograph=is_photograph)
    depth = record["depth"]
    return Frame(
        camera,
        (width, height),
        _packed_map(folder, depth["file"], "depth", (width, height), store, depth.get("logarithm")),
        depth["scale"],
        np.array(depth["from_image"]) if "from_image" in depth else None,
        is_photograph=is_photograph,
    )


def packed_pair(folder: str, record: Record, request: Request) -> Pair:
    store = request.store
    view1, view2 = (packed_view(folder, image, request) for image in record["images"])
    parts: dict[str, Any] = {}
    for key in (*FLOWS, *MASKS):
        if key in record and not (key == "mask" and request.unmasked):
            size = view2.size if key.endswith(("2", "21")) else view1.size
            parts[key] = _packed_map(folder, record[key], "flow" if key in FLOWS else "mask", size, store)
    if record.get("truth") == "unknown":
        parts["truth"] = Truth()
    if "homography" in record:
        parts["homography"] = np.array(record["homography"], np.float64)
    if "corres" in record:
        parts["corres"] = read_packed_map(f"{folder}/{record['corres']}")
    # As with `get_pair`, cameras that come with other ground truth are left alone until a sample needs them.
    has_other_truth = not parts.keys().isdisjoint(("flow", "homography", "corres", "truth"))
    if "cameras" in record and (request.pinhole or not has_other_truth):
        parts["frames"] = tuple(packed_frame(folder, camera, store) for camera in record["cameras"])
    _draw_as_the_original(record, request)
    if not request.pinhole and not has_other_truth:  # `describe` then calls `get_pair` a second time.
        _draw_as_the_original(record, request)

    stored_maps = {plain_name(name): entry for name, entry in record.get("maps", {}).items()}
    maps = {}
    for name in sorted(request.maps):
        entry = stored_maps.get(plain_name(name))
        if entry is not None:
            size = view2.size if name.endswith("2") else view1.size
            maps[name] = _packed_map(folder, entry["file"], "mask" if entry["is_bool"] else "map", size, store)
    return assemble(*with_maps((view1, view2), maps), parts)


def _draw_as_the_original(record: Record, request: Request) -> None:
    """Advance the generator as a user's `get_pair` or `get_image` did, so that later augmentation stays the same."""
    if record.get("is_from_user_code"):
        FrozenRng(request.rng)


def _packed_map(folder: str, name: str, role: Any, size: Size, store: Store, logarithm: Any = None) -> PackedMap:
    return PackedMap(f"{folder}/{name}", role, read_packed_map, store, "its image", size, (), logarithm=logarithm)
