"""Scoring a folder of predictions instead of running the model that made them."""

from dataclasses import replace
from typing import Any

from ..errors import DataError, MissingError, StrPath
from ..io.text.lines import counted
from .folder import PredictionFolder, Record
from .formats import DISPARITY_FORMATS, decode
from .protocols import FIELD_TASKS, Protocol
from .trial import PredictedFlow, PredictedMatches, Trial

# These fields of a protocol say what the model gets, so they are settled once the predictions are made.
_INPUT_FIELDS = "resize", "resize_filter", "multiple", "pad", "pad_at", "same_size"
_CLIPPED = "whose predictions were clipped to the range of KITTI's files, as its server gets them"


class StoredPredictions:
    """The answers that a model gave to `predict`."""

    def __init__(self, path: StrPath) -> None:
        self._folder = PredictionFolder(path)
        self.manifest = self._folder.read_manifest()
        self.__name__ = self.manifest.model

    def check_count(self, count: int) -> None:
        """Raise an error unless the predictions are for a dataset of that many pairs."""
        if count != len(self.manifest.pairs):
            raise DataError(
                f"{self._folder.path}: was begun for {counted(len(self.manifest.pairs), 'pair')}, but the dataset has "
                f"{count:,}. Pass the same dataset as you passed to `predict`."
            )

    def with_own_input(self, protocol: Protocol, changes: dict[str, Any]) -> Protocol:
        """Return the protocol with the input that the model really got. A user's `changes` must not contradict that."""
        own = {name: getattr(self.manifest.protocol, name) for name in _INPUT_FIELDS}
        for name, value in own.items():
            if changes.get(name, value) != value:
                raise ValueError(
                    f"{self._folder.path}: was predicted with {name}={value!r}, which scoring cannot change. Pass "
                    f"{name}={changes[name]!r} to `predict`."
                )
        return replace(protocol, **own)

    def answer(self, index: int, trial: Trial) -> PredictedFlow | PredictedMatches:
        """Return the model's answer for a pair."""
        record = self._record(index)
        content = self._folder.read(record, trial)
        self._check_scorable(record, trial.protocol)
        return decode(record.format, content, str(self._folder.path / record.file), trial)

    def cautions(self, index: int) -> tuple[str, ...]:
        """Return the reasons why a pair's score may not be the model's own."""
        return (_CLIPPED,) if self._record(index).clipped else ()

    def _record(self, index: int) -> Record:
        record = self._folder.record(index)
        if record is None:
            raise MissingError(f"{self._folder.path} has no prediction for it. Run `pairdata predict` again to finish.")
        return record

    def _check_scorable(self, record: Record, protocol: Protocol) -> None:
        """Raise an error if the protocol needs a part of the model's answer that the file does not hold."""
        path = self._folder.path / record.file
        advice = f"Pass the protocol {protocol.name!r} to `predict` too, or evaluate the model itself."
        if record.format in DISPARITY_FORMATS and protocol.task != "disparity":
            raise DataError(f"{path}: holds a disparity, without the vertical part of the model's flow. {advice}")
        needs_only_the_flow = protocol.task in FIELD_TASKS and protocol.pixels == "original"
        if not record.is_whole_answer and not needs_only_the_flow:
            raise DataError(f"{path}: lacks the certainty, or the flow at the size that the model had. {advice}")
