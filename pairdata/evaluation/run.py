"""`evaluate`: load, run the model and score, with the first and the last in threads beside the model."""

import json
import math
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any

import torch
from tqdm import tqdm

from ..datasets.pairs import Routed, identify
from ..datasets.synthetic import StillPairDataset, SyntheticPairDataset, TransformedPairs, auto_pairs
from ..errors import DataError
from ..loading.base import Loader, is_loader
from ..loading.loader import PairLoader
from ..loading.transfer import Device, checked_device
from ..planning.plan import Plan
from ..transforms.basics.arguments import one_of, whole_number
from ..transforms.basics.extras import optional
from ..transforms.basics.on_cpu import on_cpu
from ..transforms.basics.randomness import globals_kept, seed_globals
from ..transforms.basics.seeding import rank_and_world, seeded_rng
from ..truth.poses import POSE_KEYS
from .measures import Measured, WrongKindError, measure
from .models import Model, checked_model, device_of, name_of
from .protocols import OWN_PROTOCOLS, PROTOCOLS, Protocol, varied
from .ranks import from_all_ranks
from .result import Entry, Result
from .trial import Flow, Matches, Trial

_THREADS = 2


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
    run = Run(dataset, model, device, seed)
    total = len(run.loader)
    count = total if n is None else min(total, whole_number("n", n, 1))
    indices, chosen = [k * total // count for k in range(count)], varied(run.protocol_for(protocol), changes)
    if chosen.estimator == "poselib":
        optional("poselib", "estimator='poselib'")
    try:
        entries = _on_all_ranks(run, indices, chosen, distributed, progress)
    except WrongKindError:
        if protocol is not None:
            raise
        chosen = varied(PROTOCOLS["matches"], changes)
        entries = _on_all_ranks(run, indices, chosen, distributed, progress)
    if all(math.isnan(entry.measured.error) for entry in entries):
        raise ValueError(f"no pair has truth where {chosen.name!r} needs it. For cameras with no depth, use 'pose'.")
    return Result(chosen, entries, total, name_of(run.model), run.is_jittered)


def _on_all_ranks(run: "Run", indices: list[int], protocol: Protocol, is_shared: bool, progress: bool) -> list[Entry]:
    rank, world = rank_and_world() if is_shared else (0, 1)
    if world == 1:
        return run.entries(indices, protocol, progress)
    try:
        own = run.entries(indices[rank::world], protocol, progress and rank == 0)
    except Exception as error:  # The others are told, or they would wait for ever.
        from_all_ranks(json.dumps({"error": str(error), "is_kind": isinstance(error, WrongKindError)}))
        raise
    entries = []
    for other, told in enumerate(map(json.loads, from_all_ranks(json.dumps(own)))):
        if isinstance(told, dict):
            raise (WrongKindError if told["is_kind"] else RuntimeError)(f"rank {other} failed: {told['error']}")
        entries += [Entry(index, name, Measured(*measured), own) for index, name, measured, own in told]
    return sorted(entries, key=lambda entry: entry.index)


def _made_of(dataset: Any) -> list[Any]:
    """The datasets whose pairs it hands on."""
    members = getattr(dataset, "members", None) or getattr(dataset, "datasets", None)
    hands_on = isinstance(dataset, Routed | Loader)
    return (members or [dataset.dataset]) if hands_on else []


def _is_jittered(dataset: Any) -> bool:
    is_changed = is_loader(dataset) or isinstance(dataset, TransformedPairs | SyntheticPairDataset | StillPairDataset)
    return is_changed or any(map(_is_jittered, _made_of(dataset)))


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
        self._origin, self.is_jittered = dataset, _is_jittered(dataset)
        while len(inner := _made_of(self._origin)) == 1:
            (self._origin,) = inner
        self._device = checked_device(device_of(self.model) if device is None else device)

    def protocol_for(self, given: Protocol | str | None) -> Protocol:
        if given is not None:
            return given if isinstance(given, Protocol) else PROTOCOLS[one_of("protocol", given, PROTOCOLS)]
        for kind in type(self._origin).__mro__:
            if kind.__name__ in OWN_PROTOCOLS and kind.__module__.startswith("pairdata."):
                return PROTOCOLS[OWN_PROTOCOLS[kind.__name__]]
        with self._naming(0):
            truth = self.plan(0, PROTOCOLS["pose"]).pair.truth
        return PROTOCOLS["pose" if truth.frames else "flow" if truth.homography is None else "matches"]

    def plan(self, index: int, protocol: Protocol) -> Plan:
        attempts = self.loader.attempts_at(0, index)
        is_posed = protocol.task == "pose" or protocol.valid == "consistent"
        wanted = frozenset(POSE_KEYS if is_posed else ())
        attempts.request = replace(attempts.request, wanted=wanted, unmasked=protocol.valid == "all")
        return attempts.plan()

    def trial(self, index: int, protocol: Protocol) -> tuple[str, Trial]:
        with self._naming(index), on_cpu():
            plan = self.plan(index, protocol)
            return plan.name, Trial(plan.pair, protocol)

    def answer(self, index: int, trial: Trial) -> Flow | Matches:
        seed_globals(rng := seeded_rng(self._seed, 1, index))
        if self._device.type == "cuda":
            torch.cuda.default_generators[self._cuda_index].manual_seed(int(rng.integers(1 << 32)))
        try:
            answer = self.model(*trial.tensors(self._device))
        except Exception as error:
            sizes = " and ".join(f"{image.shape[1]} x {image.shape[0]}" for image in trial.inputs)
            hint = "; same_size=True pads them to one size" * (trial.inputs[0].shape != trial.inputs[1].shape)
            error.add_note(f"The model failed on {self._name(index)}, with images of {sizes}{hint}.")
            raise
        with self._naming(index):
            return trial.checked(answer)

    def entries(self, indices: Sequence[int], protocol: Protocol, progress: bool) -> list[Entry]:
        def score(index: int, name: str, trial: Trial, answer: Flow | Matches) -> Entry:
            with self._naming(index):
                parts, error, count = measure(trial, answer, protocol)
            parts = {key: (float(total), float(weight)) for key, (total, weight) in parts.items()}
            return Entry(index, name, Measured(parts, float(error), count), trial.checksum())

        loading, scoring, entries = deque[Future[tuple[str, Trial]]](), deque[Future[Entry]](), list[Entry]()
        with self.running(), ExitStack() as stack:
            pool = ThreadPoolExecutor(_THREADS, "pairdata")
            stack.callback(pool.shutdown, cancel_futures=True)
            for k, index in enumerate(stack.enter_context(tqdm(indices, "scoring", unit="pair", disable=not progress))):
                ahead = indices[k + len(loading) : k + _THREADS + 1]
                loading.extend(pool.submit(self.trial, each, protocol) for each in ahead)
                name, trial = loading.popleft().result()
                scoring.append(pool.submit(score, index, name, trial, self.answer(index, trial)))
                while scoring and (len(scoring) > _THREADS or scoring[0].done() or not k):
                    entries.append(scoring.popleft().result())
            return entries + [future.result() for future in scoring]

    @contextmanager
    def running(self) -> Iterator[None]:
        """No gradients, and a module in evaluation mode. Its mode and the global generators are put back afterwards."""
        with torch.no_grad(), globals_kept(), ExitStack() as stack:
            if self._device.type == "cuda":
                stack.enter_context(torch.random.fork_rng([self._cuda_index]))
            if isinstance(self.model, torch.nn.Module):
                for module in self.model.modules():
                    stack.callback(setattr, module, "training", module.training)
                self.model.eval()
            yield

    @property
    def _cuda_index(self) -> int:
        return torch.cuda.current_device() if self._device.index is None else self._device.index

    def _name(self, index: int) -> str:
        has_names = isinstance(self.loader, PairLoader)  # A mix of loaders has other pairs than its datasets in a row.
        return f"pair {index} ({identify(self.loader.dataset, index).name})" if has_names else f"pair {index}"

    @contextmanager
    def _naming(self, index: int) -> Iterator[None]:
        try:
            yield
        except (ValueError, OSError) as error:
            kind = type(error) if isinstance(error, DataError | WrongKindError) else None
            if kind is None and type(error) is not ValueError:
                error.add_note(f"This was {self._name(index)}.")
                raise
            raise (kind or ValueError)(f"{self._name(index)}: {error}") from error
