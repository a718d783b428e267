"""`evaluate`: load, run the model and score, with the first and the last in threads beside the model."""

import json
import math
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from tqdm import tqdm

from ..datasets.pairs import identify
from ..datasets.synthetic.pairs import StillPairDataset, SyntheticPairDataset, TransformedPairs, auto_pairs
from ..errors import DataError
from ..loading.base import Loader, is_loader, stage
from ..loading.loader import PairLoader
from ..loading.transfer import Device, checked_device
from ..loading.wrapped import members_of, with_all_members
from ..planning.plan import Plan
from ..seeding import rank_and_world, seeded_rng
from ..transforms.core.arguments import one_of, whole_number
from ..transforms.core.messages import optional
from ..transforms.core.torch_modes import on_cpu
from ..transforms.core.user_code import seeded_model_call
from ..truth.labels import POSE_KEYS
from .flow_scores import measure_flow
from .geometry_scores import measure_homography, measure_pose
from .match_scores import measure_matches, with_unseen_control_points
from .measured import Measured, UnfitProtocolError
from .models import Model, checked_model, device_of, name_of
from .protocols import OWN_PROTOCOLS, PROTOCOLS, Protocol, varied
from .ranks import from_all_ranks
from .result import Result, ScoredPair
from .trial import PredictedFlow, PredictedMatches, Trial

_AHEAD = 2  # Pairs that may wait for the model, and answers that may wait to be scored.


def evaluate(
    dataset: Any,
    model: Model | str,
    protocol: Protocol | str | None = None,
    *,
    n: int | None = None,
    device: Device | None = None,
    seed: int = 0,
    distributed: bool = True,
    progress: bool = False,
    **changes: Any,
) -> Result:
    """Score a model on the pairs of a dataset or a loader. No pair is skipped, and none stands in for another.

    Args:
        model: 'sift', 'dis', or a callable on two float (3, H, W) RGB tensors from 0 to 1. It returns matches, as two
            (N, 2) arrays or tensors in those images' pixels with centres at integers, or a (2, H, W) flow.
        protocol: a name in `PROTOCOLS`, or a `Protocol`. By default the dataset's own, or a general one that fits.
        n: score only this many pairs, spread evenly over the dataset.
        device: where the model gets its images. By default where its parameters are, or else the CPU.
        seed: for jitter, unless a loader has its own, and for the global generators before each call of the model.
        distributed: under torchrun, share the pairs among the ranks. All must then call this, and all get the result.
        changes: fields of the protocol to vary, such as estimator='poselib'.
    """
    if protocol is None and "transform" in changes:  # Only a matcher's results have a transform fitted to them.
        protocol = "matches"
    run = Run(dataset, model, device, seed)
    total = len(run.loader)
    count = total if n is None else min(total, whole_number("n", n, 1))
    indices, chosen = [k * total // count for k in range(count)], varied(run.protocol_for(protocol), changes)
    if chosen.estimator == "poselib":
        optional("poselib", "estimator='poselib'")
    tried = set()
    while True:
        tried.add(chosen.name)
        try:
            entries = _on_all_ranks(run, indices, chosen, distributed, progress)
            break
        except UnfitProtocolError as error:
            if protocol is not None or error.instead in tried:
                raise
            chosen = varied(PROTOCOLS[error.instead], changes)
    result = Result(chosen, entries, total, name_of(run.model), run.is_jittered)
    if all(math.isnan(entry.measured.error) for entry in entries):
        raise ValueError(_why_nothing_was_judged(result))
    return result


def _why_nothing_was_judged(result: Result) -> str:
    reasons = [
        f"{count:,} {unit} {reason}"
        for unit, counts in result.coverage.items()
        for reason, count in counts.items()
        if unit != "pairs" and count
    ]
    message = f"no pair has truth where {result.protocol.name!r} needs it"
    if reasons:
        message += f": there are only {', and '.join(reasons)}"
    return f"{message}. If the pairs have cameras but no depth, use the protocol 'pose'."


def _on_all_ranks(
    run: "Run", indices: list[int], protocol: Protocol, is_shared: bool, progress: bool
) -> list[ScoredPair]:
    rank, world = rank_and_world() if is_shared else (0, 1)
    if world == 1:
        return run.entries(indices, protocol, progress)
    try:
        own = run.entries(indices[rank::world], protocol, progress and rank == 0)
    except Exception as error:  # The other ranks are told, or they would wait for ever.
        instead = error.instead if isinstance(error, UnfitProtocolError) else None
        from_all_ranks(json.dumps({"error": str(error), "instead": instead}))
        raise
    entries = []
    for other, report in enumerate(map(json.loads, from_all_ranks(json.dumps(own)))):
        if isinstance(report, dict):
            message = f"rank {other} failed: {report['error']}"
            raise UnfitProtocolError(message, report["instead"]) if report["instead"] else RuntimeError(message)
        entries += [
            ScoredPair(index, name, Measured(*measured), checksum) for index, name, measured, checksum in report
        ]
    return sorted(entries, key=lambda entry: entry.index)


def _measure(trial: Trial, answer: PredictedFlow | PredictedMatches, protocol: Protocol) -> Measured:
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


def _own_protocol(dataset: Any) -> str | None:
    """Name the protocol of the benchmark that a dataset is, if it is one."""
    for kind in type(dataset).__mro__:
        if kind.__name__ in OWN_PROTOCOLS and kind.__module__.startswith("pairdata."):
            return OWN_PROTOCOLS[kind.__name__]
    return None


def _changes_images(dataset: Any) -> bool:
    return is_loader(dataset) or isinstance(dataset, TransformedPairs | SyntheticPairDataset | StillPairDataset)


class Run:
    """A model and the pairs that it is tried on."""

    def __init__(self, dataset: Any, model: Model | str, device: Device | None, seed: int) -> None:
        self.model, self._seed = checked_model(model), whole_number("seed", seed)
        if hasattr(dataset, "get_image") and not hasattr(dataset, "get_pair"):
            dataset = auto_pairs(dataset)
        loader: Loader = dataset if is_loader(dataset) else PairLoader(dataset)
        self.loader = loader if loader.seed is not None else loader.with_seed(seed)
        if not len(loader):
            raise ValueError(f"{dataset} has no pairs")
        parts = with_all_members(dataset)
        self._sources = [part for part in parts if not members_of(part)]  # The datasets that the pairs come from.
        self.is_jittered = any(map(_changes_images, parts))
        self._device = checked_device(device_of(self.model) if device is None else device)

    def protocol_for(self, given: Protocol | str | None) -> Protocol:
        if given is not None:
            return given if isinstance(given, Protocol) else PROTOCOLS[one_of("protocol", given, PROTOCOLS)]
        own, *others = {_own_protocol(source) for source in self._sources}
        if own is not None and not others:
            return PROTOCOLS[own]
        if all(getattr(source, "is_stereo", False) for source in self._sources):
            return PROTOCOLS["stereo"]
        with self._naming(0):
            pair = self.plan(0, PROTOCOLS["pose"]).pair
        if pair.frames is not None:
            return PROTOCOLS["pose"]
        return PROTOCOLS["flow" if pair.truth.homography is None else "matches"]

    def plan(self, index: int, protocol: Protocol) -> Plan:
        is_posed = protocol.task == "pose" or protocol.valid == "consistent"
        wanted = frozenset(POSE_KEYS if is_posed else ())
        attempt = self.loader.first_attempt(0, index).asking(wanted=wanted, unmasked=protocol.valid == "all")
        return stage(self.loader, "plan")(self.loader, attempt)

    def trial(self, index: int, protocol: Protocol) -> tuple[Plan, Trial]:
        with self._naming(index), on_cpu():
            plan = self.plan(index, protocol)
            return plan, Trial(plan.pair, protocol)

    def answer(self, index: int, trial: Trial) -> PredictedFlow | PredictedMatches:
        images = trial.tensors(self._device)
        try:
            with seeded_model_call(seeded_rng(self._seed, 1, index)):
                answer = self.model(*images)
        except Exception as error:
            sizes = " and ".join(f"{image.shape[1]} x {image.shape[0]}" for image in trial.inputs)
            if trial.inputs[0].shape != trial.inputs[1].shape:
                sizes += "; same_size=True pads them to one size"
            error.add_note(f"The model failed on {self._name(index)}, with images of {sizes}.")
            raise
        with self._naming(index):
            return trial.checked(answer)

    def entries(self, indices: Sequence[int], protocol: Protocol, progress: bool) -> list[ScoredPair]:
        """Load in one thread, run the model in this one, and score in a third.

        One thread loads all pairs, in order, so that a dataset with a generator of its own draws alike in each run.
        """
        loading, scoring, entries = deque[Future[tuple[Plan, Trial]]](), deque[Future[ScoredPair]](), list[ScoredPair]()
        with self.running(), ExitStack() as stack:
            loader, scorer = ThreadPoolExecutor(1, "pairdata"), ThreadPoolExecutor(1, "pairdata")
            stack.callback(loader.shutdown, cancel_futures=True)
            stack.callback(scorer.shutdown, cancel_futures=True)
            bar = stack.enter_context(tqdm(indices, "scoring", unit="pair", disable=not progress))
            for step, index in enumerate(bar):
                for later in indices[step + len(loading) : step + _AHEAD + 1]:
                    loading.append(loader.submit(self.trial, later, protocol))
                plan, trial = loading.popleft().result()
                scoring.append(scorer.submit(self._entry, index, plan, trial, self.answer(index, trial), protocol))
                # The first answer is scored at once, so that a protocol that does not fit costs one call of the model.
                while scoring and (step == 0 or len(scoring) > _AHEAD or scoring[0].done()):
                    entries.append(scoring.popleft().result())
            return entries + [future.result() for future in scoring]

    def _entry(
        self, index: int, plan: Plan, trial: Trial, answer: PredictedFlow | PredictedMatches, protocol: Protocol
    ) -> ScoredPair:
        with self._naming(index):
            measured = with_unseen_control_points(_measure(trial, answer, protocol), trial.scored)
        parts = {name: (float(total), float(weight)) for name, (total, weight) in measured.parts.items()}  # For JSON.
        cautions = measured.cautions
        if plan.labelled_by and protocol.task != "pose":  # A pose is judged by the cameras, and not by the labels.
            cautions += (f"model-labelled by {plan.labelled_by}, whose estimates are no ground truth",)
        return ScoredPair(index, plan.name, measured._replace(parts=parts, cautions=cautions), trial.checksum())

    @contextmanager
    def running(self) -> Iterator[None]:
        """Switch gradients off, and put a module in evaluation mode. Its mode is put back afterwards."""
        with torch.no_grad(), ExitStack() as stack:
            if isinstance(self.model, torch.nn.Module):
                for module in self.model.modules():
                    stack.callback(setattr, module, "training", module.training)
                self.model.eval()
            yield

    def _name(self, index: int) -> str:
        has_names = isinstance(self.loader, PairLoader)  # A mix of loaders has other pairs than its datasets in a row.
        return f"pair {index} ({identify(self.loader.dataset, index).name})" if has_names else f"pair {index}"

    @contextmanager
    def _naming(self, index: int) -> Iterator[None]:
        try:
            yield
        except UnfitProtocolError as error:
            raise UnfitProtocolError(f"{self._name(index)}: {error}", error.instead) from error
        except (ValueError, OSError) as error:
            if isinstance(error, DataError) or type(error) is ValueError:
                raise type(error)(f"{self._name(index)}: {error}") from error
            error.add_note(f"This was {self._name(index)}.")
            raise
