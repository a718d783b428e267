"""Multi-view samples from a dataset of pairs. Each pair begins one sample, and its scene gives the other views."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ..io.notes import Note, Notes
from ..io.storage.paths import without_credentials
from ..transforms.core.arrays import Array
from ..transforms.core.plain import Plain, lazy
from ..truth.base import Truth
from ..truth.views import ClipViews, Views, WarpedViews
from .base import Request, overrides, view_of
from .listed.base import ListedPairs
from .pairs import PairDataset, Routed, has_fixed_pairs, identify, narrowed, own_pairs
from .posed.base import PosedPairs
from .scenes.graph import ClipOrder, FrameOrder, OverlapGraph
from .synthetic.pairs import SyntheticPairDataset, TransformedPairs

Described = tuple[Views, list[str]]  # The views, and the name of each one's image.


class _Source:
    """How the views of one dataset are chosen."""

    dataset: Any
    chooser: OverlapGraph | FrameOrder | ClipOrder
    shortage = ""  # Why some pairs cannot be used, as words that can follow '3 scenes'.

    def can_start(self, pairs: Array, count: int) -> Array:
        return self.chooser.can_start(pairs, count)

    def is_used(self, pairs: Array, count: int) -> Array:
        """Return which pairs are part of some sample, whether or not they begin it."""
        return self.chooser.is_used(pairs, count)

    def describe(self, pair: int, count: int, request: Request) -> Described:
        raise NotImplementedError


class _PosedSource(_Source):
    chooser: OverlapGraph | FrameOrder
    shortage = "have too few connected frames for {} views"

    def __init__(self, dataset: PosedPairs, pairs: Array, order: str | None, gap: int) -> None:
        self.dataset = dataset
        table = dataset.scene_table
        if order == "sequence":
            if not table.is_ordered[table.scene_numbers(table.edges[pairs, 0])].all():
                raise ValueError(
                    f"order='sequence' needs frames in the order of a video, which {dataset} does not have"
                )
            self.chooser = FrameOrder(table, pairs, gap)
        elif gap != 1:
            raise ValueError(f"gap would have no effect on {dataset}: pass order='sequence' too")
        else:
            self.chooser = OverlapGraph(table, pairs)

    def describe(self, pair: int, count: int, request: Request) -> Described:
        numbers = self.chooser.frames(pair, count, request.rng)
        images = self.dataset.scene_table.frames.images
        return self.dataset.describe_frames(numbers, request), [images[number] for number in numbers]


class _ClipSource(_Source):
    chooser: ClipOrder
    shortage = "have too few frames in one unbranched chain for {} views"

    def __init__(self, dataset: ListedPairs, pairs: Array, gap: int) -> None:
        self.dataset = dataset
        self._gap = gap
        self.chooser = ClipOrder(dataset.scene_table, pairs, gap)

    def describe(self, pair: int, count: int, request: Request) -> Described:
        numbers = self.chooser.steps(pair, count)
        steps = [self.dataset.describe_pair(number, request) for number in numbers]
        frames = [steps[0].view1, *(step.view2 for step in steps)]
        names = [self.dataset.get_key(2 * pair), *(self.dataset.get_key(2 * number + 1) for number in numbers)]
        forward = tuple(step.truth for step in steps)
        backward = tuple(self._backward(number, truth, request) for number, truth in zip(numbers, forward, strict=True))
        views = ClipViews(tuple(frames[:: self._gap]), steps=forward, steps_back=backward, gap=self._gap)
        return views, names[:: self._gap]

    def _backward(self, pair: int, forward: Truth, request: Request) -> Truth:
        """Return a pair's own backward ground truth, or else that of the pair that is listed the other way round."""
        backward, opposite = forward.inverse(), int(self.chooser.opposite[pair])
        if backward.is_known or opposite < 0 or "aflow21" not in request.wanted:
            return backward
        return self.dataset.describe_pair(opposite, request).truth


class _PhotoSource(_Source):
    def __init__(self, dataset: SyntheticPairDataset) -> None:
        self.dataset = dataset

    def can_start(self, pairs: Array, count: int) -> Array:
        return np.ones(len(pairs), bool)

    is_used = can_start

    def describe(self, pair: int, count: int, request: Request) -> Described:
        first = self.dataset.scale.apply(view_of(self.dataset, pair, request), request.rng)
        others = [self.dataset.distort.apply(first, request.rng) for _ in range(count - 1)]
        return WarpedViews((first, *others)), [self.dataset.name_image(pair)]


def _source_for(dataset: Any, pairs: Array, order: str | None, gap: int) -> _Source:
    if isinstance(dataset, ListedPairs) and dataset.forms_clips and not overrides(dataset, PairDataset, "get_pair"):
        if isinstance(dataset, PosedPairs) and dataset.is_posed:
            return _PosedSource(dataset, pairs, order, gap)
        return _ClipSource(dataset, pairs, gap)
    if type(dataset) is SyntheticPairDataset:
        return _PhotoSource(dataset)
    raise TypeError(
        f"MultiViewLoader needs posed scenes, listed pairs that form clips, or photographs; but {dataset} only has "
        "pairs, and does not say which of them share an image. This is so for any dataset with a get_pair of your own. "
        "List the frames in a PairList or in PosedFrames instead."
    )


class _ChooserSettings(NamedTuple):
    """The arguments of a `ViewChooser`, other than its dataset."""

    most_views: int
    order: str | None
    gap: int


class ViewChooser(Plain):
    """Chooses the views of each multi-view sample.

    Only the frames and edges of the given pairs are used, so that no frame from outside a subset leaks into it.

    Args:
        dataset: The pairs.
        most_views: The largest number of views that a sample can have.
        order: 'sequence' to take posed frames in the order of their video. Otherwise they are chosen by overlap.
        gap: The number of frames from one view of a sequence to the next.

    Attributes:
        dataset: The given dataset, without the pairs that cannot begin a sample of `most_views` views.
        notes: The scenes and pairs that are left out.
        frames_without_depth: The number of posed frames that have no depth.
    """

    def __init__(self, dataset: Any, most_views: int, order: str | None, gap: int) -> None:
        self.given = dataset
        self.settings = _ChooserSettings(most_views, order, gap)
        self.notes = Notes()
        pairs_by_origin: dict[int, tuple[Any, list[Array]]] = {}
        for origin, indices in _all_pairs(dataset):
            pairs_by_origin.setdefault(id(origin), (origin, []))[1].append(indices)
        self._sources = []
        self.frames_without_depth = 0
        self._used: list[Array] = []  # For each source, the pairs that are in some sample.
        keeps_all = True
        for origin, parts in pairs_by_origin.values():
            pairs = np.unique(np.concatenate(parts))
            source = _source_for(origin, pairs, order, gap)
            self._sources.append(source)
            is_used = source.is_used(pairs, most_views)
            self._used.append(pairs[is_used])
            self._note_what_is_lost(source, pairs, is_used)
            keeps_all &= bool(source.can_start(pairs, most_views).all())
            if isinstance(source, _PosedSource):
                table = origin.scene_table
                frames = np.unique(table.edges[pairs])
                has_depth = table.frames.have_depth()[frames]
                self.frames_without_depth += int((~has_depth).sum())
        self.dataset = dataset if keeps_all else narrowed(dataset, self._can_start)

    def used_pairs(self) -> Any:
        """Return the given dataset, less the pairs that are in no sample."""
        used = {id(source.dataset): pairs for source, pairs in zip(self._sources, self._used, strict=True)}
        return narrowed(self.given, lambda origin, pairs: np.isin(pairs, used[id(origin)]))

    def _note_what_is_lost(self, source: _Source, pairs: Array, is_used: Array) -> None:
        if is_used.all():
            return
        shortage = source.shortage.format(self.settings.most_views)
        if not is_used.any():
            remedy = "Ask for fewer views." if self.settings.gap == 1 else "Ask for fewer views, or a smaller gap."
            raise ValueError(f"all scenes of {source.dataset} {shortage}. {remedy}")
        scene_of, names = source.dataset.scene_numbers(pairs)
        is_scene_used = np.isin(scene_of, scene_of[is_used])
        for scene in np.unique(scene_of[~is_scene_used]).tolist():
            self.notes.leave_out("scene", names[scene], shortage)
        stranded = pairs[is_scene_used & ~is_used]
        if len(stranded):
            example = identify(source.dataset, int(stranded[0])).name
            self.notes.add_rows([(Note("left out", "pair", shortage), (len(stranded), example))])

    @lazy
    def _source_of(self) -> dict[int, _Source]:
        return {id(source.dataset): source for source in self._sources}

    def _can_start(self, origin: Any, pairs: Array) -> Array:
        return self._source_of[id(origin)].can_start(pairs, self.settings.most_views)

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
    if isinstance(dataset, Routed):
        for member in dataset.member_datasets():
            _refuse_jitter(member)
