"""`evaluate`: loading pairs, running the model, and scoring. Loading and scoring run in threads beside the model."""

import json
import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, TypeVar

import torch
from tqdm import tqdm

from ..datasets.base import Request
from ..datasets.interfaces import ImageSource, PairSource
from ..datasets.packed.parts import PackedPart
from ..datasets.pairs import describe, identify
from ..datasets.synthetic.pairs import StillPairDataset, SyntheticPairDataset, TransformedPairs, auto_pairs
from ..errors import DataError, StrPath, warn
from ..loading.base import Loader, is_loader, members_of, stage, with_all_members
from ..loading.loader import PairLoader
from ..loading.mix import has_epochs_that_differ
from ..loading.transfer import Device, checked_device
from ..planning.plan import Plan
from ..seeding import rank_and_world, seeded_rng
from ..transforms.core.arguments import one_of, suggestion, whole_number
from ..transforms.core.messages import optional
from ..transforms.core.torch_modes import on_cpu
from ..transforms.core.user_code import seeded_model_call
from ..truth.labels import POSE_KEYS
from ..truth.pair import Pair
from .flow_scores import measure_flow
from .geometry_scores import measure_homography, measure_pose
from .match_scores import measure_matches, with_unseen_control_points
from .measured import JUDGED, Measured, UnfitProtocolError
from .models import BUILT_IN, Model, ModelName, checked_model, device_of, name_of
from .protocols import OWN_PROTOCOLS, PROTOCOLS, Protocol, varied
from .ranks import from_all_ranks
from .result import Result, ScoredPair
from .stored import StoredPredictions
from .trial import PredictedFlow, PredictedMatches, Trial

_AHEAD = 2  # This many pairs may wait for the model, and as many answers may wait to be scored.

_Outcome = TypeVar("_Outcome")


def evaluate(
    dataset: PairSource | ImageSource | Loader,
    model: Model | ModelName | StrPath,
    protocol: Protocol | str | None = None,
    *,
    n: int | None = None,
    device: Device | None = None,
    seed: int = 0,
    distributed: bool = True,
    progress: bool = False,
    **changes: Any,
) -> Result:
    """Score an optical flow, stereo or matching model on a dataset, as the benchmarks do.

    **What the model gets.** It is called as `model(image1, image2)`, on one pair at a time. Each image is a float32 RGB
    tensor of shape (3, H, W), with values from 0 to 1 and no batch axis. The images have been resized and padded as the
    protocol says. Gradients are off, and a `torch.nn.Module` is in evaluation mode.

    **What the model returns**, as tensors on any device or as NumPy arrays, is one of:

    - A flow of shape (2, H, W): the displacement (x, y) in pixels from each pixel of image 1 to image 2. A stereo model
      returns (-disparity, 0).
    - `(flow, certainty)`, where the certainty is (H, W) and not negative. If the protocol needs matches, they are drawn
      from the flow in proportion to the certainty. The scores of a flow ignore it.
    - `(points1, points2)`: N matches as two (N, 2) arrays of (x, y), with pixel centres at integers. N may be 0.

    Coordinates are in the pixels of the images that the model got. pairdata undoes the resizing and the padding. No
    pair is skipped: an unreadable pair, a wrong shape or a NaN raises an error that names the pair.

    **The scores** depend on the protocol's task. In their names, N stands for each of the protocol's thresholds.
    `epe` and `median_error` are in pixels, and all other scores are fractions from 0 to 1:

    - Flow: `epe` (the mean end-point error), `fl` (outliers by KITTI's rule), and `Npx`, such as `3px` (the pixels
      with an error under N px; for Spring, over N px).
    - Disparity: `epe`, `d1` (outliers by KITTI's rule), and `badN` (the pixels with an error over N px).
    - Matches: `mma@N` (the matches within N px of the ground truth) and `median_error`. Sparse ground truth
      adds `pck@N` (the control points within N px of a transform that is fitted to the matches).
    - Homography and pose: `homography_auc@N` and `pose_auc@N`, the area under the cumulative error curve up to N px or
      N degrees.

    Args:
        dataset: A dataset of pairs, or a loader, whose crops are then scored. A dataset of single images is turned into
            pairs by `auto_pairs`.
        model: A callable as described above, or a built-in baseline: "sift" (OpenCV's SIFT matches) or "dis" (OpenCV's
            DIS flow). It may also be a folder that `predict` wrote for the same pairs.
        protocol: How the model is run and scored: a `Protocol`, or a name in `PROTOCOLS` such as "sintel" or
            "megadepth-1500". By default a benchmark gets its own protocol. Other data gets the first that fits of
            "stereo", "pose" (for pairs with cameras), "matches" (for homographies, or for a model that returns matches)
            and "flow". A folder of predictions gets the protocol that `predict` used.
        n: Score only this many pairs, spread evenly over the dataset. By default all pairs are scored.
        device: The device on which the model gets its images. The default is the device of a module's parameters, and
            the CPU for a plain function.
        seed: The seed for the dataset's random transforms, unless a loader has its own seed. It also seeds the global
            generators of Python, NumPy, PyTorch and OpenCV before each call of the model.
        distributed: Whether to divide the pairs among the ranks under torchrun. All ranks must then call `evaluate`,
            and each gets the whole result. Pass False to score on one rank alone.
        progress: Whether to show a progress bar.
        **changes: Fields of the protocol to override, such as `resize="long 1200"` or `estimator="poselib"`.
            `help(Protocol)` describes them.

    Returns:
        A `Result`, which maps each score's name to its value, as in `result["epe"]`. Print it for a table that explains
        each score. `result.rows` has each pair's scores, `result.intervals` the 95% confidence intervals,
        `result.coverage` the counts of what was judged, and `result.notes` any caveats. `result.by("scene")` splits the
        result, and `result.to_json()` serialises it.

    Example:
        >>> import torch
        >>> from pairdata import PairList, evaluate
        >>> def zero_flow(image1, image2):
        ...     return torch.zeros(2, *image1.shape[1:])
        >>> result = evaluate(PairList("pairs.csv"), zero_flow)  # In this pair, every pixel moves by 8 px.
        >>> result.protocol.name, result["epe"], result["3px"]
        ('flow', 8.0, 0.0)
    """
    run = Run(dataset, model, device, seed)
    warn_if_pairs_are_left_out(run.loader, "scored")
    total = len(run.loader)
    count = total if n is None else min(total, whole_number("n", n, 1))
    indices = [step * total // count for step in range(count)]
    result = score_pairs(run, indices, protocol, changes, distributed, progress)
    if not result.coverage["pairs"].get(JUDGED):
        raise ValueError(_why_nothing_was_judged(result))
    return result


def warn_if_pairs_are_left_out(loader: Loader, action: str) -> None:
    """Warn the caller of `evaluate` or `predict` if an epoch lacks some pairs. `action` is 'scored' or 'predicted'."""
    if has_epochs_that_differ(loader):
        warn(
            "this dataset is balanced, or is a Mix with weights or a length, so one epoch lacks some of its pairs and "
            f"may repeat others. Only the first epoch is {action}. To use every pair once, leave out `balanced`, and "
            "join datasets as `a + b`.",
            stacklevel=3,
        )


def score_pairs(
    run: "Run",
    indices: list[int],
    protocol: Protocol | str | None,
    changes: dict[str, Any],
    distributed: bool,
    progress: bool,
) -> Result:
    """Score the pairs at `indices`. The other arguments are those of `evaluate`."""
    if protocol is None and "transform" in changes:  # Only a matcher's results have a transform fitted to them.
        protocol = "matches"
    chosen = run.varied(run.protocol_for(protocol), changes)
    if chosen.estimator == "poselib":
        optional("poselib", "estimator='poselib'")

    # Unless the caller named the protocol, a protocol that does not fit is replaced by the one that its error suggests.
    tried = set()
    while True:
        tried.add(chosen.name)
        try:
            entries = _on_all_ranks(run, indices, chosen, distributed, progress)
            break
        except UnfitProtocolError as error:
            if protocol is not None or error.instead in tried:
                raise
            chosen = run.varied(PROTOCOLS[error.instead], changes)
    return Result(chosen, entries, len(run.loader), name_of(run.model), run.is_jittered)


def _why_nothing_was_judged(result: Result) -> str:
    reasons = []
    for unit, counts in result.coverage.items():
        if unit != "pairs":
            reasons += [f"{count:,} {unit} {reason}" for reason, count in counts.items() if count]
    message = f"no pair has ground truth where {result.protocol.name!r} needs it"
    if reasons:
        message += f": there are only {', and '.join(reasons)}"
    return f"{message}. If the pairs have cameras but no depth, use the protocol 'pose'."


def _on_all_ranks(
    run: "Run", indices: list[int], protocol: Protocol, distributed: bool, progress: bool
) -> list[ScoredPair]:
    """Score this rank's part of the pairs, and return the results of all ranks in the order of the pairs."""
    rank, world = rank_and_world() if distributed else (0, 1)
    if world == 1:
        return run.entries(indices, protocol, progress)
    try:
        own_entries = run.entries(indices[rank::world], protocol, progress and rank == 0)
    except Exception as error:  # The other ranks must be told, or they would wait for ever.
        instead = error.instead if isinstance(error, UnfitProtocolError) else None
        from_all_ranks(json.dumps({"error": str(error), "instead": instead}))
        raise
    entries = []
    for sender, text in enumerate(from_all_ranks(json.dumps(own_entries))):
        entries += _decode_entries(text, sender)
    return sorted(entries, key=lambda entry: entry.index)


def _decode_entries(text: str, sender: int) -> list[ScoredPair]:
    """Return the results that a rank sent as JSON, or raise the error that it sent instead."""
    report = json.loads(text)
    if isinstance(report, dict):
        message = f"rank {sender} failed: {report['error']}"
        if report["instead"]:
            raise UnfitProtocolError(message, report["instead"])
        raise RuntimeError(message)
    return [ScoredPair(index, name, Measured(*measured), *rest) for index, name, measured, *rest in report]


def _measure(trial: Trial, answer: PredictedFlow | PredictedMatches, protocol: Protocol) -> Measured:
    """Score a model's answer for one pair, as the protocol's task demands."""
    if protocol.task == "matches":
        return measure_matches(trial.scored, trial.matches(answer), protocol)
    if protocol.task == "homography":
        return measure_homography(trial, trial.matches(answer), protocol)
    if protocol.task == "pose":
        return measure_pose(trial, trial.matches(answer), protocol)
    if not isinstance(answer, PredictedFlow):
        message = f"the protocol {protocol.name!r} scores flow, but the model gives matches: use 'matches'"
        raise UnfitProtocolError(message, "matches")
    return measure_flow(trial.scored, trial.flow(answer), protocol)


def _first_pair(dataset: Any) -> Pair:
    return describe(dataset, 0, Request(seeded_rng(0, 0, 0), wanted=frozenset(POSE_KEYS)))


def own_protocol(dataset: Any) -> str | None:
    """Return the name of the benchmark's own protocol, or None if the dataset is no known benchmark."""
    if isinstance(dataset, PackedPart):
        return dataset.protocol
    for kind in type(dataset).__mro__:
        if kind.__name__ in OWN_PROTOCOLS and kind.__module__.startswith("pairdata."):
            return OWN_PROTOCOLS[kind.__name__]
    return None


def _changes_images(dataset: Any) -> bool:
    return is_loader(dataset) or isinstance(dataset, TransformedPairs | SyntheticPairDataset | StillPairDataset)


def _model_or_folder(model: Model | StrPath) -> Model | StoredPredictions:
    """Return the model, or the predictions in the folder that is named. 'sift' and 'dis' are never folders."""
    if isinstance(model, os.PathLike):
        return StoredPredictions(model)
    if not isinstance(model, str) or model in BUILT_IN:
        return checked_model(model)
    if not os.path.isdir(os.path.expanduser(model)):
        raise DataError(
            f"model: unknown name {model!r}, and there is no folder of that name. {suggestion(model, BUILT_IN)}"
        )
    return StoredPredictions(model)


class Run:
    """A model or its stored predictions, and the pairs on which it is run."""

    def __init__(self, dataset: Any, model: Model | StrPath, device: Device | None, seed: int) -> None:
        self.model = _model_or_folder(model)
        self.seed = whole_number("seed", seed)
        if hasattr(dataset, "get_image") and not hasattr(dataset, "get_pair"):
            dataset = auto_pairs(dataset)
        loader: Loader = dataset if is_loader(dataset) else PairLoader(dataset)
        self.loader = loader if loader.seed is not None else loader.with_seed(seed)
        if not len(loader):
            raise ValueError(f"{dataset} has no pairs")
        if isinstance(self.model, StoredPredictions):
            self.model.check_count(len(loader))
        members = with_all_members(dataset)
        # The pairs come from the innermost datasets, which wrap no others.
        self.origins = [member for member in members if not members_of(member)]
        self.is_jittered = any(_changes_images(member) for member in members)
        self._device = checked_device(device_of(self.model) if device is None else device)

    def protocol_for(self, given: Protocol | str | None) -> Protocol:
        """Return the given protocol, or else the protocol that fits the dataset."""
        if isinstance(given, Protocol):
            return given
        if given is not None:
            return PROTOCOLS[one_of("protocol", given, PROTOCOLS)]
        if isinstance(self.model, StoredPredictions):
            return self.model.manifest.protocol
        own, *others = {own_protocol(origin) for origin in self.origins}
        if own is not None and not others:
            return PROTOCOLS[own]
        if all(getattr(origin, "is_stereo", False) for origin in self.origins):
            return PROTOCOLS["stereo"]
        if len(self.origins) == 1:
            with self.naming_errors(0):
                pairs = [self.plan(0, PROTOCOLS["pose"]).pair]
        else:
            pairs = [_first_pair(origin) for origin in self.origins if origin.npairs]
        if all(pair.frames is not None for pair in pairs):
            return PROTOCOLS["pose"]
        if any(pair.has_only_cameras for pair in pairs):
            raise ValueError(
                "no protocol fits all pairs of this mix: some have only cameras, and others have none. "
                "Evaluate its members one by one."
            )
        if all(pair.truth.homography is not None for pair in pairs):
            return PROTOCOLS["matches"]
        return PROTOCOLS["flow"]

    def varied(self, protocol: Protocol, changes: dict[str, Any]) -> Protocol:
        """Return a protocol with a user's changes. For stored predictions, it states the input that the model got."""
        protocol = varied(protocol, changes)
        if isinstance(self.model, StoredPredictions):
            return self.model.with_own_input(protocol, changes)
        return protocol

    def plan(self, index: int, protocol: Protocol) -> Plan:
        """Plan a pair with the ground truth that the protocol needs. A pair that fails gets no replacement."""
        needs_cameras = protocol.task == "pose" or protocol.valid == "consistent"
        wanted = frozenset(POSE_KEYS if needs_cameras else ())
        attempt = self.loader.first_attempt(0, index).asking(wanted=wanted, unmasked=protocol.valid == "all")
        make_plan = stage(self.loader, "plan")
        return make_plan(self.loader, attempt)

    def trial(self, index: int, protocol: Protocol) -> tuple[Plan, Trial]:
        """Load a pair, and prepare it for the model."""
        with self.naming_errors(index), on_cpu():
            plan = self.plan(index, protocol)
            return plan, Trial(plan.pair, protocol)

    def answer(self, index: int, trial: Trial) -> PredictedFlow | PredictedMatches:
        """Run the model on a pair, and return its checked answer."""
        if isinstance(self.model, StoredPredictions):
            with self.naming_errors(index):
                return self.model.answer(index, trial)
        images = trial.tensors(self._device)
        try:
            with seeded_model_call(seeded_rng(self.seed, 1, index)):
                answer = self.model(*images)
        except Exception as error:
            sizes = " and ".join(f"{image.shape[1]} x {image.shape[0]}" for image in trial.inputs)
            if trial.inputs[0].shape != trial.inputs[1].shape:
                sizes += "; same_size=True pads them to one size"
            error.add_note(f"The model failed on {self._name(index)}, with images of {sizes}.")
            raise
        with self.naming_errors(index):
            return trial.checked(answer)

    def entries(self, indices: Sequence[int], protocol: Protocol, progress: bool) -> list[ScoredPair]:
        """Return the results of the pairs."""
        load = partial(self._trial_with_truth, protocol=protocol)
        return self.for_each_answer(indices, load, self._score, "scoring", progress)

    def _trial_with_truth(self, index: int, protocol: Protocol) -> tuple[Plan, Trial]:
        """Load a pair, and refuse it if there is nothing by which it could be scored."""
        plan, trial = self.trial(index, protocol)
        if plan.pair.frames is None and not plan.pair.truth.is_known:
            raise ValueError(
                f"{self._name(index)}: it has no ground truth, so it cannot be scored. To write predictions, "
                "such as a benchmark submission, use `predict` or `pairdata predict`."
            )
        return plan, trial

    def for_each_answer(
        self,
        indices: Sequence[int],
        load: Callable[[int], tuple[Plan, Trial]],
        finish: Callable[[int, Plan, Trial, PredictedFlow | PredictedMatches], _Outcome],
        title: str,
        progress: bool,
    ) -> list[_Outcome]:
        """Return what `finish` makes of each pair. One thread loads, this thread runs the model, and a third finishes.

        The same thread loads all pairs in order, so that a dataset with a random generator of its own makes the same
        draws in every run.
        """
        loading: deque[Future[tuple[Plan, Trial]]] = deque()
        finishing: deque[Future[_Outcome]] = deque()
        outcomes = []
        with self.running(), ExitStack() as stack:
            loading_thread = ThreadPoolExecutor(1, "pairdata")
            finishing_thread = ThreadPoolExecutor(1, "pairdata")
            stack.callback(loading_thread.shutdown, cancel_futures=True)
            stack.callback(finishing_thread.shutdown)  # After a failure, the answers before it are still written.
            bar = stack.enter_context(tqdm(indices, title, unit="pair", disable=not progress or not indices))
            for step, index in enumerate(bar):
                for upcoming in indices[step + len(loading) : step + _AHEAD + 1]:
                    loading.append(loading_thread.submit(load, upcoming))
                plan, trial = loading.popleft().result()
                answer = self.answer(index, trial)
                finishing.append(finishing_thread.submit(finish, index, plan, trial, answer))
                # The first answer is finished at once, so that a protocol that does not fit costs one call only.
                while finishing and (step == 0 or len(finishing) > _AHEAD or finishing[0].done()):
                    outcomes.append(finishing.popleft().result())
            return outcomes + [future.result() for future in finishing]

    def _score(self, index: int, plan: Plan, trial: Trial, answer: PredictedFlow | PredictedMatches) -> ScoredPair:
        protocol = trial.protocol
        with self.naming_errors(index):
            measured = _measure(trial, answer, protocol)
            measured = with_unseen_control_points(measured, trial.scored)
        # The parts may be sent to other ranks as JSON, which cannot hold NumPy's numbers.
        parts = {name: (float(total), float(weight)) for name, (total, weight) in measured.parts.items()}
        cautions = measured.cautions
        if plan.labelled_by and protocol.task != "pose":  # A pose is judged by the cameras, and not by the labels.
            cautions += (f"model-labelled by {plan.labelled_by}, whose estimates are no ground truth",)
        if plan.shrunk_to:
            cautions += (f"from a pack that was shrunk to {plan.shrunk_to} px, with other pixels than the original",)
        if isinstance(self.model, StoredPredictions):
            cautions += self.model.cautions(index)
        return ScoredPair(
            index,
            plan.name,
            measured._replace(parts=parts, cautions=cautions),
            trial.checksum(),
            plan.source,
            plan.scene,
        )

    @contextmanager
    def running(self) -> Iterator[None]:
        """Switch gradients off, and put a module in evaluation mode. Restore the module's mode afterwards."""
        with torch.no_grad(), ExitStack() as stack:
            if isinstance(self.model, torch.nn.Module):
                for module in self.model.modules():
                    stack.callback(setattr, module, "training", module.training)
                self.model.eval()
            yield

    def name_of_pair(self, index: int) -> str:
        """Return a pair's name without loading the pair, or '' if that cannot be done."""
        if not isinstance(self.loader, PairLoader):  # A mix of loaders numbers its pairs differently from its datasets.
            return ""
        return identify(self.loader.dataset, index).name

    def _name(self, index: int) -> str:
        name = self.name_of_pair(index)
        return f"pair {index} ({name})" if name else f"pair {index}"

    @contextmanager
    def naming_errors(self, index: int) -> Iterator[None]:
        """Add the pair's name to any `ValueError` or `OSError` that is raised in the block."""
        try:
            yield
        except UnfitProtocolError as error:
            raise UnfitProtocolError(f"{self._name(index)}: {error}", error.instead) from error
        except (ValueError, OSError) as error:
            if isinstance(error, DataError) or type(error) is ValueError:
                raise type(error)(f"{self._name(index)}: {error}") from error
            error.add_note(f"This was {self._name(index)}.")
            raise
