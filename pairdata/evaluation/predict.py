"""`predict`: running a model on pairs, and writing its answers to a folder."""

import math
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from ..datasets.interfaces import ImageSource, PairSource
from ..datasets.packed.parts import PackedPart
from ..errors import DataError, StrPath, warn
from ..io.text.lines import counted, printable
from ..loading.base import Loader
from ..loading.transfer import Device
from ..planning.plan import Plan
from ..seeding import rank_and_world
from .folder import Manifest, PredictionFolder, Record
from .formats import EXTENSIONS, Encoded, decode, encode
from .models import Model, ModelName, checked_model, name_of
from .protocols import FIELD_TASKS, PROTOCOLS, Protocol, settings_of, varied
from .ranks import in_step
from .run import Run, warn_if_pairs_are_left_out
from .submissions import Submission, is_test_set, submission_for
from .trial import PredictedFlow, PredictedMatches, Trial

Answer = PredictedFlow | PredictedMatches

# A model on a GPU need not give exactly the same answer twice. These are the limits within which it counts as the same.
_MOST_MEAN_DIFFERENCE = 0.01  # This is between two flows, in pixels.
_MOST_MATCH_DISTANCE = 0.1
_LEAST_SHARED_MATCHES = 0.95
_COMPARED_MATCHES = 200


@dataclass(frozen=True, repr=False)
class Predictions:
    """What `predict` wrote. Print it for a summary, or pass it to `evaluate` in place of the model.

    Attributes:
        folder: The absolute path of the folder of predictions.
        files: The path of each pair's file, in the dataset's order.
        is_complete: False if the pairs come from a benchmark's test set, but the files do not make a complete
            submission. It is true for any other dataset.
        notes: Sentences that say what a submission lacks, how many values were clipped to the range of the file format,
            and which step is left before you can upload.
    """

    folder: Path
    files: list[Path]
    is_complete: bool
    notes: list[str]

    def __fspath__(self) -> str:
        return str(self.folder)

    def __repr__(self) -> str:
        example = self.files[0].relative_to(self.folder)
        head = f"{self.folder} has the predictions for {counted(len(self.files), 'pair')}, such as {example}."
        return "\n".join(map(printable, [head, *self.notes]))


def predict(
    dataset: PairSource | ImageSource | Loader,
    model: Model | ModelName,
    out: StrPath,
    protocol: Protocol | str | None = None,
    *,
    device: Device | None = None,
    seed: int = 0,
    distributed: bool = True,
    progress: bool = True,
    **changes: Any,
) -> Predictions:
    """Run a model on every pair and write its flow, disparity or matches to files, such as for a submission.

    The pairs need no ground truth. The predictions are in the pixels of the original images, however the model's input
    was resized. If a run is interrupted, the same call resumes it.

    For `Sintel`, `KittiFlow`, `KittiStereo` and `Spring`, the files have the names and formats that the benchmark's
    server expects. For other datasets, they are named by the pair's index:

    - `flow/000000.flo` holds a flow. If the images were resized or the model returns a certainty, the file is
      `flow/000000.npz`, with the (H, W, 2) flow under the key "flow".
    - `disparity/000000.pfm` holds a disparity.
    - `matches/000000.npy` holds (N, 4) rows of x1, y1, x2, y2.

    Args:
        dataset: A dataset of pairs, or a loader. A dataset of single images is turned into pairs by `auto_pairs`.
        model: "sift", "dis", or a callable on two float32 (3, H, W) RGB tensors with values from 0 to 1. It returns a
            (2, H, W) flow or two (N, 2) arrays of matches, as `help(evaluate)` describes.
        out: A new or empty folder on disk. To resume, give the folder of an earlier run with the same pairs, model,
            protocol and seed.
        protocol: A `Protocol`, or a name in `PROTOCOLS`. It says how the model's images are resized and padded, and
            whether a flow is stored as a disparity. The default is the protocol that `evaluate` would choose.
        device: As in `evaluate`.
        seed: As in `evaluate`.
        distributed: Whether to divide the pairs among the ranks under torchrun. All ranks must then call `predict`,
            with a folder that they share.
        progress: Whether to show a progress bar.
        **changes: Fields of the protocol to override, such as `pad=32`. `help(Protocol)` describes them.

    Returns:
        A `Predictions` object, with the `folder`, the list of `files`, whether a submission `is_complete`, and `notes`.
        Print it to see which step is left before you can upload. Pass it to `evaluate` to score the files.

    Example:
        >>> import torch
        >>> from pairdata import PairList, evaluate, predict
        >>> def zero_flow(image1, image2):
        ...     return torch.zeros(2, *image1.shape[1:])
        >>> pairs = PairList("pairs.csv")
        >>> written = predict(pairs, zero_flow, "predictions", progress=False)
        >>> [file.name for file in written.files]
        ['000000.flo']
        >>> evaluate(pairs, written)["epe"]  # In this pair, every pixel moves by 8 px.
        8.0
    """
    if protocol is None and "transform" in changes:  # Only a matcher's results have a transform fitted to them.
        protocol = "matches"
    run = Run(dataset, checked_model(model), device, seed)
    warn_if_pairs_are_left_out(run.loader, "predicted")
    folder = PredictionFolder(out)
    chosen = varied(run.protocol_for(protocol), changes)
    rank, world = rank_and_world() if distributed else (0, 1)
    own_indices = range(rank, len(run.loader), world)
    shows_progress = progress and rank == 0

    with ExitStack() as stack:
        with in_step(world):
            if rank == 0:
                stack.enter_context(folder.claimed())
                _begin(run, folder, chosen, changes if protocol is None else None)
        # No rank writes before all have checked their part of what the folder holds.
        with in_step(world):
            writer = _Writer(run, folder, folder.read_manifest().protocol)
            remaining = writer.remaining(own_indices, shows_progress)
        with in_step(world):
            run.for_each_answer(remaining, writer.trial, writer.write, "predicting", shows_progress)
        with in_step(world):
            written = writer.result()
    return written


def _begin(run: Run, folder: PredictionFolder, protocol: Protocol, changes: dict[str, Any] | None) -> None:
    """Run the model on one pair. Begin a new folder with its answer, or check that it fits what the folder holds.

    `changes` is None if the caller named the protocol. Otherwise a matcher gets the protocol 'matches' with them.
    """
    names = [run.name_of_pair(index) for index in range(len(run.loader))]
    stored = folder.read_manifest() if folder.has_manifest() else None
    index = 0
    if stored is not None:
        _check_same_pairs_and_model(folder, stored, names, name_of(run.model))
        index = next((index for index in range(len(names)) if folder.record(index) is not None), 0)

    writer = _Writer(run, folder, protocol)
    writer.warn_unless_complete()
    plan, trial, answer = writer.answered(index)
    if changes is not None and isinstance(answer, PredictedMatches) and protocol.task in FIELD_TASKS:
        _begin(run, folder, varied(PROTOCOLS["matches"], changes), None)
        return

    if stored is None:
        writer.encoded(index, trial, answer)  # If the answer cannot be stored, the folder stays free for another try.
        folder.write_manifest(Manifest(name_of(run.model), run.seed, protocol, names))
    else:
        _check_same_settings(folder, stored, protocol, run.seed)
    record = folder.record(index)
    if record is None:
        writer.write(index, plan, trial, answer)
    else:
        writer.check_same_answer(index, record, trial, answer)
    folder.remove_partial_files()


def _another_run(folder: PredictionFolder, difference: str) -> DataError:
    return DataError(f"{folder.path}: was begun with {difference}. Name a new folder.")


def _check_same_pairs_and_model(folder: PredictionFolder, stored: Manifest, names: list[str], model: str) -> None:
    if len(stored.pairs) != len(names):
        raise _another_run(folder, f"another dataset, of {counted(len(stored.pairs), 'pair')} and not {len(names):,}")
    for index, (stored_name, name) in enumerate(zip(stored.pairs, names, strict=True)):
        if stored_name != name:
            raise _another_run(folder, f"another dataset, whose pair {index} is {stored_name} and not {name}")
    if stored.model != model:
        raise _another_run(folder, f"another model, {stored.model} and not {model}")


def _check_same_settings(folder: PredictionFolder, stored: Manifest, protocol: Protocol, seed: int) -> None:
    if stored.seed != seed:
        raise _another_run(folder, f"seed={stored.seed}")
    if stored.protocol.name != protocol.name:
        raise _another_run(folder, f"the protocol {stored.protocol.name!r}")
    for name, value in settings_of(stored.protocol).items():
        if getattr(protocol, name) != value:
            raise _another_run(folder, f"{name}={value!r}")


class _Writer:
    """The files of one run, under one protocol."""

    def __init__(self, run: Run, folder: PredictionFolder, protocol: Protocol) -> None:
        self._run = run
        self._folder = folder
        self._protocol = protocol
        self._submission = self._find_submission()
        self.trial = partial(run.trial, protocol=replace(protocol, pixels="original"))

    def _find_submission(self) -> Submission | None:
        """Return the benchmark's file names, or None if the images are transformed or the task is not its task."""
        if self._run.is_jittered:
            return None
        submission = submission_for(self._run.loader.dataset)
        if submission is None or submission.benchmark.task != self._protocol.task:
            return None
        return submission

    def _shortfall(self) -> str:
        """Return a sentence on why the pairs of a test set give no whole submission, or else ''."""
        if self._submission is not None:
            return self._submission.shortfall() if self._submission.is_test_set else ""
        if any(is_test_set(origin) for origin in self._run.origins):
            return (
                "Not a submission: a submission needs each pair of one test set once, with no loader or transform "
                "around the dataset, and a model that returns a flow under the benchmark's own protocol."
            )
        if any(isinstance(origin, PackedPart) and origin.is_test_set for origin in self._run.origins):
            return "Not a submission: a pack does not keep a benchmark's file names. Pass the original test set."
        return ""

    def warn_unless_complete(self) -> None:
        """Say that a submission will be incomplete, before the model has run for hours."""
        shortfall = self._shortfall()
        if shortfall:
            warn(shortfall, stacklevel=4)

    def answered(self, index: int) -> tuple[Plan, Trial, Answer]:
        """Load one pair, and run the model on it."""
        plan, trial = self.trial(index)
        with self._run.running():
            return plan, trial, self._run.answer(index, trial)

    def encoded(self, index: int, trial: Trial, answer: Answer) -> tuple[str, str, Encoded]:
        """Return the name, the format and the content of a pair's file."""
        with self._run.naming_errors(index):
            file, format_name = self._file_for(index, trial, answer)
            return file, format_name, encode(format_name, trial, answer)

    def _file_for(self, index: int, trial: Trial, answer: Answer) -> tuple[str, str]:
        """Return the name and the format of a pair's file."""
        protocol = self._protocol
        if isinstance(answer, PredictedMatches):
            if protocol.task in FIELD_TASKS:
                raise ValueError(f"{protocol.name!r} needs a flow, but the model gives matches: use 'matches'")
            subfolder, format_name = "matches", "matches"
        elif self._submission is not None:
            return self._submission.files[index], self._submission.benchmark.format_name
        elif protocol.task == "disparity":
            subfolder, format_name = "disparity", "disparity"
        elif _is_more_than_a_flow(trial, answer):
            subfolder, format_name = "flow", "flow and answer"
        else:
            subfolder, format_name = "flow", "flo"
        return f"{subfolder}/{index:06}{EXTENSIONS[format_name]}", format_name

    def write(self, index: int, plan: Plan, trial: Trial, answer: Answer) -> None:
        file, format_name, encoded = self.encoded(index, trial, answer)
        is_whole_answer = format_name == "flow and answer" or not _is_more_than_a_flow(trial, answer)
        self._folder.write(index, file, format_name, encoded, is_whole_answer, trial)

    def check_same_answer(self, index: int, record: Record, trial: Trial, answer: Answer) -> None:
        """Raise an error unless an answer is the stored one. A name cannot tell two sets of weights apart."""
        content = self._folder.read(record, trial)
        _, format_name, encoded = self.encoded(index, trial, answer)
        before = decode(record.format, content, record.file, trial)
        now = decode(format_name, encoded.content, record.file, trial)
        if format_name != record.format or not _are_alike(before, now):
            raise _another_run(self._folder, f"another model or other weights, whose answer for pair {index} differs")

    def remaining(self, indices: range, progress: bool) -> list[int]:
        """Return the pairs that are not done. Check that the files of the others are intact, and for these images."""
        records = {index: self._folder.record(index) for index in indices}
        done = [(index, record) for index, record in records.items() if record is not None]
        for index, record in tqdm(done, "checking what is done", unit="pair", disable=not progress or len(done) < 2):
            _, trial = self.trial(index)
            self._folder.read(record, trial)
        return [index for index, record in records.items() if record is None]

    def result(self) -> Predictions:
        """Return what the folder holds, once all ranks have written their pairs."""
        path = self._folder.path
        files = []
        clipped = []
        for index in range(len(self._run.loader)):
            record = self._folder.record(index)
            if record is None:
                raise DataError(f"{path}: pair {index} was written, but is not there. All ranks must share the folder.")
            files.append(path / record.file)
            if record.clipped:
                clipped.append(record.clipped)

        notes = []
        if clipped:
            notes.append(
                f"Clipped to the range of KITTI's files: {counted(sum(clipped), 'pixel')} in "
                f"{counted(len(clipped), 'pair')}. They hold flow from -512 to 512, and disparity from 0 to 256."
            )
        shortfall = self._shortfall()
        if shortfall:
            notes.append(shortfall)
        elif self._submission is not None and self._submission.is_test_set:
            name = self._submission.benchmark.name
            notes.append(f"The set is complete for {name}. Left to do: {self._submission.last_step(path)}")
        return Predictions(path, files, not shortfall, notes)


def _is_more_than_a_flow(trial: Trial, answer: Answer) -> bool:
    """Return whether a flow on the original image would lose a part of the answer."""
    return isinstance(answer, PredictedFlow) and (trial.is_resized or answer.certainty is not None)


def _are_alike(first: Answer, second: Answer) -> bool:
    """Return whether two answers for one pair differ by no more than two runs of one model may."""
    if isinstance(first, PredictedFlow) and isinstance(second, PredictedFlow):
        difference = np.linalg.norm(first.values.astype(np.float64) - second.values, axis=0)
        return bool(difference.mean() <= _MOST_MEAN_DIFFERENCE)
    if isinstance(first, PredictedMatches) and isinstance(second, PredictedMatches):
        rows1, rows2 = np.hstack(first), np.hstack(second)
        return min(_fraction_among(rows1, rows2), _fraction_among(rows2, rows1)) >= _LEAST_SHARED_MATCHES
    return False


def _fraction_among(matches: np.ndarray, others: np.ndarray) -> float:
    """Estimate the fraction of (N, 4) matches that are among the (M, 4) others, in any order."""
    if not len(matches):
        return 1.0
    compared = matches[:: math.ceil(len(matches) / _COMPARED_MATCHES)]
    distances = [np.abs(others - match).max(axis=1).min(initial=math.inf) for match in compared]
    return float(np.mean(np.array(distances) <= _MOST_MATCH_DISTANCE))
