"""Several views from a dataset of pairs. Each pair begins one sample, and its scene gives the other views."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from ..io.notes import Notes
from ..io.storage.paths import without_credentials
from ..transforms.core.arrays import Array
from ..transforms.core.plain import Plain, lazy
from ..truth.views import ClipViews, Views, WarpedViews
from .base import Request, overrides, view_of
from .listed.base import ListedPairs
from .pairs import PairDataset, Routed, has_fixed_pairs, narrowed, own_pairs
from .posed.base import PosedPairs
from .scenes.graph import ClipOrder, FrameOrder, OverlapGraph
from .synthetic.pairs import SyntheticPairDataset, TransformedPairs

Described = tuple[Views, list[str]]  # The views, and the name of each one's image.


class _Source:
    """How the views of one dataset are chosen."""

    dataset: Any

    def can_start(self, pairs: Array, count: int) -> Array:
        raise NotImplementedError

    def describe(self, pair: int, count: int, request: Request) -> Described:
        raise NotImplementedError


class _PosedSource(_Source):
    def __init__(self, dataset: PosedPairs, pairs: Array, order: str | None, gap: int) -> None:
        self.dataset = dataset
        table = dataset.scene_table
        self._chooser: OverlapGraph | FrameOrder
        if order == "sequence":
            if not table.is_ordered[table.scene_numbers(table.edges[pairs, 0])].all():
                raise ValueError(
                    f"order='sequence' needs frames in the order of a video, which {dataset} does not have"
                )
            self._chooser = FrameOrder(table, pairs, gap)
        elif gap != 1:
            raise ValueError(f"gap would have no effect on {dataset}: pass order='sequence' too")
        else:
            self._chooser = OverlapGraph(table, pairs)

    def can_start(self, pairs: Array, count: int) -> Array:
        return self._chooser.can_start(pairs, count)

    def describe(self, pair: int, count: int, request: Request) -> Described:
        numbers = self._chooser.frames(pair, count, request.rng)
        images = self.dataset.scene_table.frames.images
        return self.dataset.describe_frames(numbers, request), [images[number] for number in numbers]


class _ClipSource(_Source):
    def __init__(self, dataset: ListedPairs, pairs: Array, gap: int) -> None:
        self.dataset = dataset
        self._gap = gap
        self._order = ClipOrder(dataset.scene_table, pairs, gap)

    def can_start(self, pairs: Array, count: int) -> Array:
        return self._order.can_start(pairs, count)

    def describe(self, pair: int, count: int, request: Request) -> Described:
        numbers = self._order.steps(pair, count)
        steps = [self.dataset.describe_pair(number, request) for number in numbers]
        frames = [steps[0].view1, *(step.view2 for step in steps)]
        names = [self.dataset.get_key(2 * pair), *(self.dataset.get_key(2 * number + 1) for number in numbers)]
        views = ClipViews(tuple(frames[:: self._gap]), steps=tuple(step.truth for step in steps), gap=self._gap)
        return views, names[:: self._gap]


class _PhotoSource(_Source):
    def __init__(self, dataset: SyntheticPairDataset) -> None:
        self.dataset = dataset

    def can_start(self, pairs: Array, count: int) -> Array:
        return np.ones(len(pairs), bool)

    def describe(self, pair: int, count: int, request: Request) -> Described:
        first = self.dataset.scale.apply(view_of(self.dataset, pair, request), request.rng)
        others = [self.dataset.distort.apply(first, request.rng) for _ in range(count - 1)]
        return WarpedViews((first, *others)), [self.dataset.name_image(pair)]


def _source_for(dataset: Any, pairs: Array, order: str | None, gap: int) -> _Source:
    if isinstance(dataset, ListedPairs) and not overrides(dataset, PairDataset, "get_pair"):
        if isinstance(dataset, PosedPairs) and dataset.is_posed:
            return _PosedSource(dataset, pairs, order, gap)
        return _ClipSource(dataset, pairs, gap)
    if type(dataset) is SyntheticPairDataset:
        return _PhotoSource(dataset)
    raise TypeError(
        f"MultiViewLoader needs posed scenes, pairs that form clips, or photographs; but {dataset} only has pairs"
    )


class ViewChooser(Plain):
    """Chooses the views of each sample. Only frames and edges of the given pairs are used, so a subset leaks nothing.

    Attributes:
        dataset: The given dataset, less the pairs that cannot begin a sample with the most views.
        notes: What that leaves out.
    """

    def __init__(self, dataset: Any, most_views: int, order: str | None, gap: int) -> None:
        self.given = dataset
        self.settings = most_views, order, gap
        self.notes = Notes()
        pairs_by_origin: dict[int, tuple[Any, list[Array]]] = {}
        for origin, indices in _all_pairs(dataset):
            pairs_by_origin.setdefault(id(origin), (origin, []))[1].append(indices)
        self._sources = []
        keeps_all = True
        for origin, parts in pairs_by_origin.values():
            pairs = np.unique(np.concatenate(parts))
            source = _source_for(origin, pairs, order, gap)
            self._sources.append(source)
            can_start = source.can_start(pairs, most_views)
            self._note_lost_scenes(origin, pairs, can_start)
            keeps_all &= bool(can_start.all())
        self.dataset = dataset if keeps_all else narrowed(dataset, self._can_start)

    def _note_lost_scenes(self, dataset: Any, pairs: Array, can_start: Array) -> None:
        if can_start.all():
            return
        count = self.settings[0]
        if not can_start.any():
            raise ValueError(
                f"{dataset} has no scene or clip with enough frames for {count} views. Ask for fewer, or a smaller gap."
            )
        scene_of, names = dataset.scene_numbers(pairs)
        for scene in np.setdiff1d(scene_of, scene_of[can_start]).tolist():
            self.notes.leave_out("scene", names[scene], f"have too few connected frames for {count} views")

    @lazy
    def _source_of(self) -> dict[int, _Source]:
        return {id(source.dataset): source for source in self._sources}

    def _can_start(self, origin: Any, pairs: Array) -> Array:
        return self._source_of[id(origin)].can_start(pairs, self.settings[0])

    def describe(self, index: int, count: int, request: Request) -> Described:
        """Return the views of the sample that pair `index` of `dataset` begins."""
        origin, epoch = self.dataset, request.epoch
        while isinstance(origin, Routed):
            origin, index, epoch = origin._route(index, epoch)  # noqa: SLF001
        views, names = self._source_of[id(origin)].describe(index, count, replace(request, epoch=epoch))
        return views, [without_credentials(str(name)) for name in names]


def _all_pairs(dataset: Any) -> Iterator[tuple[Any, Array]]:
    """Yield each dataset that pairs come from in any epoch, with their indices there."""
    _refuse_jitter(dataset)
    if has_fixed_pairs(dataset):
        yield from ((origin, indices) for origin, _, indices in own_pairs(dataset, np.arange(dataset.npairs)))
    else:
        for member in dataset.member_datasets():
            yield from _all_pairs(member)


def _refuse_jitter(dataset: Any) -> None:
    if isinstance(dataset, TransformedPairs):
        raise TypeError("TransformedPairs is for two views. Give MultiViewLoader its transforms as distort or shared.")
    for member in dataset.member_datasets() if isinstance(dataset, Routed) else ():
        _refuse_jitter(member)
