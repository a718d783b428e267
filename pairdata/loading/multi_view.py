"""`MultiViewLoader`: samples of several views of one scene."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, Literal, get_args

from ..datasets.base import summary_of
from ..datasets.pairs import checked_pairs, identify, requested
from ..datasets.several_views import ViewChooser
from ..datasets.summary import Contents, Summary, new_summary, warn_of
from ..datasets.synthetic.pairs import SyntheticPairDataset
from ..errors import StrPath, warn
from ..io.cache.disk import Cache
from ..io.text.lines import counted
from ..planning.plan import Plan
from ..planning.several_views import (
    LINK_PATTERNS,
    OCCLUDERS_REFUSED,
    LinkPattern,
    ViewsRecipe,
    ViewsSpec,
    cropped_views,
)
from ..samples.norm_check import UsersNorm
from ..samples.normalize import norm_RGB
from ..samples.sample import checked_norm
from ..samples.views.sample import KEYS, LINK_KEYS, TRACK_KEYS, sample_bytes
from ..transforms.chain import instanciate_transformation
from ..transforms.core import arguments as check
from ..transforms.core.randomness import FrozenRng
from ..types import ImageSource, MultiViewBatch, MultiViewSample, PairSource
from .dataset_loader import CropOption, DatasetLoader, NormOption, OnError, TransformOption, as_crop_option, crop_sizes
from .keys import Shapes
from .recovery import Attempt

ViewOrder = Literal["overlap", "sequence"]
CropCentre = Literal["image", "principal_point"]

MAX_VIEWS = 32
MAX_SAMPLE_BYTES = 2_000_000_000

_PHOTO_WARP = "RandomHomography(0.4, 20)"


class MultiViewLoader(DatasetLoader[MultiViewSample, MultiViewBatch]):
    """A map-style torch dataset of several views of one scene, for multi-view models, multi-frame flow and tracking.

    `loader[i]`, or `loader[epoch, i]`, is a dict with the images and the keys that `what` names. A sample starts from
    one of the dataset's pairs or photographs, and adds further views. No view is repeated within a sample. Scenes with
    too few frames are left out, and `summary()` names them. Lens distortion is always removed.

    Below, S is the number of views, L the number of links and N the number of tracks. A link is an ordered pair of
    views that has dense labels. These are the keys, which `pairdata.types.MultiViewSample` describes in full:

    - `images`: float32 (S, 3, H, W). The views in RGB, after `norm`. They are always present.
    - `real`: bool (S, H, W). True where a pixel is neither black fill nor marked to be ignored.
    - `depth`: float32 (S, H, W). The depth along the optical axis, or 0 where it is unknown.
    - `points`: float32 (S, H, W, 3). Each pixel's 3D point in the dataset's world, or NaN where it is unknown.
    - `K`: float32 (S, 3, 3). The crops' intrinsics, or NaN without cameras.
    - `cam_from_world`: float32 (S, 4, 4). The world-to-camera poses, or NaN without cameras.
    - `links`: int64 (L, 2). The two views of each link. It comes with every key whose shape starts with L.
    - `aflow`: float32 (L, 2, H, W). The position (x, y) in a link's second view of each pixel of its first, or NaN.
    - `flow`: float32 (L, 2, H, W). Optical flow: `aflow` minus the pixel's own position.
    - `mask`: bool (L, H, W). True where `aflow` is finite.
    - `visible`: bool (L, H, W). True where the pixel lands in the second view, and is not known to be occluded.
    - `occlusion_known`: bool (L, H, W). True where the ground truth settles whether the pixel is visible.
    - `tracks`: float32 (S, N, 2). The position (x, y) of each track in each view, or NaN. It comes with `tracks=N`.
    - `track_visible`: bool (S, N). True where a track's point is visible. It comes with `tracks=N`.
    - `track_occlusion_known`: bool (S, N). True where the ground truth settles whether a track's point is visible.
    - `index`, `name`, `source`, `scene`: The sample's index, its images' names, its dataset and its scene.

    Each argument is also an attribute that you can assign, as with `PairLoader`.

    Args:
        dataset: Posed scenes, a flow dataset whose pairs form clips (such as `Sintel`), or an image dataset, whose
            photographs are warped by random homographies. The dataset may be split, balanced or mixed.
        views: The number of views, from 2 to 32. With a range (min, max), each batch draws its own number. The
            batches get these numbers in the same order in every epoch.
        crop: The size of each view in pixels: (height, width), or one number for a square. With a list of
            (height, width), each batch draws one of the sizes. Each image is scaled to cover the crop.
        distort: A transform that is drawn anew for each view, as an object or as text. The default is no transform.
        shared: A transform that is drawn once for all views, and applied before `distort`. Pass
            "RandomCrop((368, 496))" with that size as `crop` for one random window through a clip.
        what: As in `PairLoader`.
        links: Which ordered pairs of views are links. "first" leads from view 0 to each other view, "next" joins
            neighbouring views in both directions, and "all" gives all S(S - 1) pairs.
        tracks: How many pixels of view 0 to follow through all views. The default, 0, gives no tracks.
        order: How the views of a posed scene are chosen. "overlap" starts with a pair's two frames, and walks at
            random along the scene's pairs. "sequence" takes frames in their order. Clips are always in order.
        gap: How many frames apart the views of a sequence or a clip are.
        centre: Which point lies in the middle of each crop: the middle of the "image", or its "principal_point".
        norm: As in `PairLoader`.
        seed: As in `PairLoader`.
        idx_as_rng_seed: As in `PairLoader`.
        on_error: As in `PairLoader`.
        cache: As in `PairLoader`.

    Example:
        >>> from pairdata import DemoImages, MultiViewLoader
        >>> sample = MultiViewLoader(DemoImages(2), views=4, crop=(48, 64), tracks=16)[0]
        >>> sample["links"].tolist()
        [[0, 1], [0, 2], [0, 3]]
        >>> sample["aflow"].shape, sample["tracks"].shape
        ((3, 2, 48, 64), (4, 16, 2))
    """

    # An option may be assigned as text, and is read back as the object that the text describes.
    distort: Any
    shared: Any
    what: Any
    views: int | Sequence[int]
    links: LinkPattern
    tracks: int
    order: ViewOrder
    gap: int
    centre: CropCentre
    _chooser: ViewChooser

    def __init__(
        self,
        dataset: PairSource | ImageSource,
        views: int | Sequence[int],
        crop: CropOption,
        *,
        distort: TransformOption = "",
        shared: TransformOption = "",
        what: str | Iterable[str] = "aflow visible",
        links: LinkPattern = "first",
        tracks: int = 0,
        order: ViewOrder = "overlap",
        gap: int = 1,
        centre: CropCentre = "image",
        norm: NormOption = norm_RGB,
        seed: int | None = None,
        idx_as_rng_seed: bool = False,
        on_error: OnError = "raise",
        cache: Cache | StrPath | None = None,
    ) -> None:
        self._start(
            dataset=dataset,
            views=views,
            crop=crop,
            distort=distort,
            shared=shared,
            what=what,
            links=links,
            tracks=tracks,
            order=order,
            gap=gap,
            centre=centre,
            norm=norm,
            seed=seed,
            idx_as_rng_seed=idx_as_rng_seed,
            on_error=on_error,
            cache=cache,
        )

    def _checked(self, options: dict[str, Any]) -> dict[str, Any]:
        shapes = Shapes(crop_sizes(options["crop"]), _view_counts(options["views"]))
        spec = _checked_spec(options, shapes)
        order = check.one_of("order", options["order"], get_args(ViewOrder))
        gap = check.whole_number("gap", options["gap"], 1, 1000)
        own = {
            "distort": instanciate_transformation(options["distort"]),
            "shared": instanciate_transformation(options["shared"]),
            "centre": check.one_of("centre", options["centre"], get_args(CropCentre)),
            "views": options["views"],
            "crop": as_crop_option(shapes.crops),
            "what": spec.what,
            "links": spec.links,
            "tracks": spec.tracks,
            "order": order,
            "gap": gap,
            "norm": spec.norm.function if isinstance(spec.norm, UsersNorm) else spec.norm,
            "shapes": shapes,
            "output_spec": spec,
        }
        chooser = self._chooser_for(options["dataset"], (shapes.view_counts[-1], order, gap))
        needs_depth = spec.tracks or not {"depth", "points", *LINK_KEYS}.isdisjoint(spec.what)
        if needs_depth and chooser.frames_without_depth:
            warn(
                f"MultiViewLoader: {counted(chooser.frames_without_depth, 'frame')} with no depth map will have only "
                "cameras. Their depth, points, flow and tracks are unknown, even where COLMAP has sparse points."
            )
        if any("RandomOccluders(" in repr(own[name]) for name in ("shared", "distort")):
            raise ValueError(OCCLUDERS_REFUSED)
        return super()._checked({**options, "dataset": chooser.dataset}) | own | {"_chooser": chooser}

    def _chooser_for(self, dataset: Any, settings: tuple[int, str, int]) -> ViewChooser:
        """Return the current `ViewChooser`, or a new chooser if an option that it depends on has changed."""
        if "_chooser" in vars(self) and self._options["dataset"] is dataset and self._chooser.settings == settings:
            return self._chooser
        if hasattr(dataset, "get_image") and not hasattr(dataset, "get_pair"):
            dataset = SyntheticPairDataset(dataset, distort=_PHOTO_WARP)
        chooser = ViewChooser(checked_pairs(dataset), *settings)
        warn_of(chooser.notes, "MultiViewLoader")
        return chooser

    def __repr__(self) -> str:
        shown = {"distort": repr(self.distort), "shared": repr(self.shared), "what": " ".join(self.what)}
        return self._spec_of(MultiViewLoader, **shown)

    def summary(self) -> Summary:
        """Describe the loader's dataset, including the scenes that have too few frames for its views.

        Returns:
            A summary that can be printed, with the counts of scenes, frames and samples, and what was left out.
        """
        used = summary_of(self._chooser.used_pairs())
        counts = used.scenes, used.frames, len(self)
        return new_summary(str(self), counts, Contents(self._chooser.notes), [summary_of(self._chooser.given)])

    def _wanted(self) -> frozenset[str]:
        # Asking for K1 removes lens distortion, and asking for aflow21 finds a clip's backward flow.
        return frozenset(["K1"] if self.links == "first" else ["K1", "aflow21"])

    def plan_attempt(self, attempt: Attempt) -> Plan:
        """Internal. Return the plan of the attempt's views, or raise an error if they cannot be used."""
        request, (crop, count) = attempt.request, attempt.shape
        scene, names = self._chooser.describe(attempt.number, count, request)
        recipe = ViewsRecipe(self.shared, self.distort, crop, self.centre)  # type: ignore[arg-type]
        views = cropped_views(scene, recipe, request.rng)
        identity = identify(self.dataset, attempt.number, request.epoch)._replace(names=tuple(names))
        has_users_norm = isinstance(self.output_spec.norm, UsersNorm)
        return Plan(
            index=attempt.number,
            name=identity.name,
            source=identity.origin,
            overlap=None,
            views=views,
            output=self.output_spec,
            track_seed=int(request.rng.integers(1 << 62)),
            norm_rngs=tuple(FrozenRng(request.rng) for _ in range(count)) if has_users_norm else (),
            scene=identity.scene,
            labelled_by=identity.labelled_by,
        )


def _view_counts(views: Any) -> range:
    if isinstance(views, range) and len(views):
        views = views[0], views[-1]
    ends = list(views) if check.is_sequence(views) else [views, views]
    if len(ends) != 2:
        raise ValueError(f"views must be a number or a range (min, max), got {views!r:.80}")
    fewest = check.whole_number("views", ends[0], 2, MAX_VIEWS)
    return range(fewest, check.whole_number("the upper end of views", ends[1], fewest, MAX_VIEWS) + 1)


def _checked_spec(options: dict[str, Any], shapes: Shapes) -> ViewsSpec:
    crops = [crop for crop in shapes.crops if crop is not None]
    if not crops:
        raise ValueError("MultiViewLoader needs a crop, since its views are stacked. Pass crop=(height, width).")
    what = tuple(dict.fromkeys(check.one_of("what", key, KEYS) for key in requested(options["what"])))
    tracks = check.whole_number("tracks", options["tracks"])
    if not tracks and any(key in what for key in TRACK_KEYS):
        raise ValueError("`what` asks for tracks, but `tracks` is 0. Pass their number too, as in tracks=256.")
    links = check.one_of("links", options["links"], LINK_PATTERNS)
    spec = ViewsSpec(what, "known", None, (), links, tracks)
    most = shapes.view_counts[-1]
    needed = max(sample_bytes(spec, most, crop) for crop in crops)
    if needed > MAX_SAMPLE_BYTES:
        raise ValueError(
            f"one sample of {most} views with links={links!r} would need {needed / 1e9:.1f} GB, over the limit of "
            f"{MAX_SAMPLE_BYTES / 1e9:g} GB. Ask for fewer views, links or keys, or for a smaller crop."
        )
    return replace(spec, norm=checked_norm(options["norm"], crops[0]))
