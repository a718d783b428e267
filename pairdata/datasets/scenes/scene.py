"""A scene, and the table that holds all the scenes of a dataset. The dataset's pairs are their edges."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np

from ...io.storage.names import natural_order
from ...transforms.core.arrays import Array
from ..splitting import SplitUnits
from .frame import PosedFrame
from .frame_table import FrameTable


@dataclass(frozen=True, eq=False)
class Scene:
    """The posed frames of one static scene, and the pairs among them. `PosedPairs.list_scenes` yields these.

    A scene unpacks as `(frames, edges)`, and an adapter may yield such a tuple in its place.

    Args:
        frames: The scene's frames. A frame that names no `scene` of its own gets the name of the first image.
        edges: The pairs, as (M, 2) indices into `frames`. With None, pairs are found by how much the frames overlap.
        overlaps: For each of the M edges, the fraction of its first frame that its second frame sees. `with_overlap`
            selects by it. With None, the overlap of listed edges is unknown.
        is_ordered: Whether the frames are in the order of a video, as `MultiViewLoader` needs for `order="sequence"`.

    Example:
        >>> import numpy as np
        >>> from pairdata.extend import PosedFrame, Scene
        >>> frames = [PosedFrame(f"{n}.png", f"{n}.npy", np.eye(3), np.eye(4)) for n in range(3)]
        >>> scene = Scene(frames, edges=[(0, 1), (1, 2)], overlaps=[0.9, 0.8], is_ordered=True)
        >>> [(scene.frames[a].image, scene.frames[b].image) for a, b in scene.edges]
        [('0.png', '1.png'), ('1.png', '2.png')]
    """

    frames: Sequence[PosedFrame]
    edges: Any = None
    overlaps: Any = None
    is_ordered: bool = False

    def __iter__(self) -> Iterator[Any]:
        return iter((self.frames, self.edges))

    def __getitem__(self, place: int) -> Any:
        return (self.frames, self.edges)[place]


def named(scene: Scene) -> Scene:
    """Give the frames that name no scene one name, so that `split` keeps them together."""
    frames = list(scene.frames)
    for number, frame in enumerate(frames):
        if isinstance(frame, PosedFrame) and frame.scene in ("", None):
            frames[number] = replace(frame, scene=str(frames[0].image))
    return replace(scene, frames=frames)


def checked_edges(edges: Any, frame_count: int) -> Array:
    """Return a scene's edges as a new (M, 2) int32 array."""
    pairs = np.asarray(edges if hasattr(edges, "__array__") else list(edges))
    is_whole = pairs.dtype.kind in "iu" or (pairs.dtype.kind == "f" and not (pairs % 1).any())
    if pairs.size and (not is_whole or pairs.shape[-1] != 2):
        raise TypeError(f"a scene's pairs must be (M, 2) whole numbers, got {pairs.dtype} {pairs.shape}")
    if pairs.size and not 0 <= pairs.min() <= pairs.max() < frame_count:
        raise IndexError(f"a scene of {frame_count} frames has pairs with indices {pairs.min()} to {pairs.max()}")
    return pairs.astype(np.int32).reshape(-1, 2)


def checked_overlaps(overlaps: Any, edge_count: int) -> Array | None:
    if overlaps is None:
        return None
    values = np.asarray(overlaps, np.float32)
    if values.shape != (edge_count,):
        raise TypeError(f"a scene with {edge_count} pairs must have as many overlaps, got the shape {values.shape}")
    if (values < 0).any() or (values > 1 + 1e-3).any():
        raise ValueError(f"overlaps must be fractions from 0 to 1, got {np.nanmin(values):g} to {np.nanmax(values):g}")
    return values


@dataclass(frozen=True, eq=False, repr=False)
class SceneTable:
    """All scenes of a dataset. Frames are numbered through them all, and edge i is the dataset's pair i."""

    frames: FrameTable
    edges: Array  # (pairs, 2) int32.
    overlaps: Array | None  # (pairs,) float32, with NaN where it is unknown. None if no scene has any.
    starts: Array  # The number of each scene's first frame, and last the number of frames.
    is_ordered: Array  # For each scene.
    known_times: Array | None = None  # What `times` is to return, if frames are missing from the table.

    @classmethod
    def of(cls, scenes: Iterable[Scene]) -> "SceneTable":
        """Join scenes whose frames are a `FrameTable`, and whose edges are checked. The edges are overwritten."""
        tables: list[Any] = []
        starts, is_ordered = [0], []
        edges, overlaps = bytearray(), bytearray()  # A bytearray grows without a second copy.
        for scene in scenes:
            if scene.overlaps is not None:
                overlaps += _unknown(len(edges) // 8 - len(overlaps) // 4) + scene.overlaps.tobytes()
            numbered = np.add(scene.edges, starts[-1], out=scene.edges)
            edges.extend(np.ascontiguousarray(numbered).ravel().view(np.uint8).data)
            tables.append(scene.frames)
            starts.append(starts[-1] + len(scene.frames))
            is_ordered.append(scene.is_ordered)
        if overlaps:
            overlaps += _unknown(len(edges) // 8 - len(overlaps) // 4)
        return cls(
            FrameTable.joined(tables),
            np.frombuffer(edges, np.int32).reshape(-1, 2),
            np.frombuffer(overlaps, np.float32) if overlaps else None,
            np.array(starts),
            np.array(is_ordered, bool),
        )

    @property
    def npairs(self) -> int:
        return len(self.edges)

    def names_of_pair(self, i: int) -> tuple[str, str, str]:
        """Return the names of both images, and that of the scene, which may be empty."""
        first, second = self.edges[i].tolist()
        return self.frames.images[first], self.frames.images[second], self.frames.scene_of(first)

    def scene_numbers(self, frame_numbers: Any) -> Any:
        return np.searchsorted(self.starts, frame_numbers, side="right") - 1

    def times(self) -> Array:
        """Return for each frame its place in its scene's video, counted from 0.

        Names that were sorted as text, which puts 10.png before 2.png, are put in the order of their numbers.
        """
        if self.known_times is not None:
            return self.known_times
        times = np.empty(len(self.frames), np.int32)
        for start, end in pairwise(self.starts.tolist()):
            order = list(range(end - start))
            names = [self.frames.images[number] for number in range(start, end)]
            if len(set(map(len, names))) > 1 and names == sorted(names):
                keys = [natural_order(name) for name in names]
                order.sort(key=keys.__getitem__)
            times[start:end] = np.argsort(order)
        return times

    def beside(self, number: int, step: int) -> PosedFrame | None:
        """Return the frame that is `step` further on in the same scene, if there is one and it has a pose."""
        scene = self.scene_numbers(number)
        if not self.starts[scene] <= number + step < self.starts[scene + 1]:
            return None
        frame = self.frames[number + step]
        return frame if frame.has_pose and frame.scene == self.frames.scene_of(number) else None

    def split_units(self, indices: Array, identify: Callable[[int], Hashable]) -> SplitUnits:
        """Return the groups that `split` must keep together. A pair belongs to the scene of its first frame.

        The Python loops run over frames, and not over the far more numerous pairs. `identify` maps the number of a
        frame to a unique identifier of its image.
        """
        first, second = (self.edges[:, side][indices] for side in (0, 1))
        frame_count, images = len(self.frames), self.frames.images
        is_used = np.zeros(frame_count, bool)
        is_used[first] = is_used[second] = True
        units, unit_of_frame = dict[str, int](), np.zeros(frame_count, np.int32)
        for number in np.flatnonzero(is_used).tolist():
            unit_of_frame[number] = units.setdefault(self.frames.scene_of(number) or images[number], len(units))

        # A unit has its own frames, and the frames of other scenes that its pairs reach.
        unit_of_pair = unit_of_frame[first]
        crosses = unit_of_pair != unit_of_frame[second]
        is_own = np.zeros(frame_count, bool)
        is_own[first] = is_own[second[~crosses]] = True
        own = np.flatnonzero(is_own)
        reached = np.unique(unit_of_pair[crosses].astype(np.int64) * frame_count + second[crosses])
        images_of_unit: list[list[Hashable]] = [[] for _ in units]
        for unit_numbers, frame_numbers in ((unit_of_frame[own], own), np.divmod(reached, frame_count)):
            for unit, number in zip(unit_numbers.tolist(), frame_numbers.tolist(), strict=True):
                images_of_unit[unit].append(identify(number))
        return SplitUnits(unit_of_pair, list(zip(units, images_of_unit, strict=True)))


def _unknown(count: int) -> bytes:
    return np.full(count, np.nan, np.float32).tobytes()
