"""Detecting which framework is reading our sampler. No framework offers a hook, so we inspect the call stack.

Accelerate's `prepare` divides the batches of any sampler among the ranks, and tells the sampler nothing. If our sampler
divided them too, half the data would never be seen. Lightning counts epochs and restores states in ways that would
skip pairs.
"""

import inspect
from collections.abc import Iterator
from itertools import islice
from types import FrameType
from typing import Any

from ..errors import warn

# Accelerate's classes that decide what each rank gets. With one data shard, DataLoaderShard gives each rank everything.
_SHARDING = {"BatchSamplerShard", "DataLoaderDispatcher"}
_PREPARED = {*_SHARDING, "DataLoaderShard", "DataLoaderAdapter"}
_ONLY_SKIPPING = {"SkipBatchSampler", "SkipDataLoader", "skip_first_batches"}
_LIGHTNING_PACKAGES = ("lightning", "pytorch_lightning")
_MAX_FRAMES_TO_DATALOADER = 12  # Stack frames between a DataLoader and its loader, with room for a user's wrappers.


def _callers() -> Iterator[FrameType]:
    """Yield the frames of the call stack, the innermost first."""
    frame = inspect.currentframe()
    while frame is not None:
        yield frame
        frame = frame.f_back


def _module_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


def _package_of(frame: FrameType) -> str:
    return _module_of(frame).partition(".")[0]


def _owner_of(frame: FrameType) -> str:
    """Return the class name for a method's frame, and the function name for any other frame."""
    return frame.f_code.co_qualname.partition(".")[0]


def _is_external(frame: FrameType) -> bool:
    return _package_of(frame) not in ("pairdata", "torch")


def is_read_by_dataloader() -> bool:
    near_frames = islice(_callers(), _MAX_FRAMES_TO_DATALOADER)
    return any(_module_of(frame).startswith("torch.utils.data.") for frame in near_frames)


def _accelerate_callers() -> set[str]:
    """Return the names of Accelerate's classes and functions that are reading batches.

    Accelerate's launchers and decorators, further up the stack, read nothing and are left out.
    """
    frames = [frame for frame in _callers() if _is_external(frame)]
    names = set()
    for frame in frames:
        if _package_of(frame) != "accelerate":
            continue
        is_direct_caller = frame is frames[0]
        if is_direct_caller or _module_of(frame) == "accelerate.data_loader" or _owner_of(frame) in _PREPARED:
            names.add(_owner_of(frame))
    return names


def is_read_by_accelerate() -> bool:
    return bool(_accelerate_callers())


def is_divided_by_accelerate() -> bool:
    """Return whether Accelerate decides each rank's batches, and so needs the whole order.

    Call this only in a run with several ranks: it raises an error for a part of Accelerate that it does not know.
    """
    callers = _accelerate_callers()
    if callers & _PREPARED:
        return True
    unknown = sorted(callers - _ONLY_SKIPPING)
    if unknown:
        raise RuntimeError(
            f"Accelerate reads these batches through {unknown[0]}, which pairdata does not know. It cannot tell "
            "whether Accelerate divides them among the ranks, and a wrong guess would skip or repeat pairs. If it "
            "does, pass sampler=loader.sampler(rank=0, world_size=1). Otherwise, do not prepare the batches."
        )
    return False


def has_one_accelerate_shard() -> bool:
    """Return whether Accelerate wants the same batches on all ranks, as under tensor or context parallelism alone."""
    callers = _accelerate_callers()
    return bool(callers & _PREPARED) and not callers & _SHARDING


def is_read_by_lightning() -> bool:
    """Return whether Lightning itself is fetching a batch, as opposed to a user's hook that Lightning has called."""
    reader = next(frame for frame in _callers() if _is_external(frame))
    return _package_of(reader) in _LIGHTNING_PACKAGES


def lightning_fit_loop() -> Any:
    """Return Lightning's training loop, if that is the caller; otherwise None."""
    for frame in _callers():
        if _package_of(frame) in _LIGHTNING_PACKAGES:
            if _owner_of(frame) == "_EvaluationLoop":
                return None
            if _owner_of(frame) == "_FitLoop":
                return frame.f_locals.get("self")
    return None


def load_pending_lightning_state() -> None:
    """Restore pairdata's batches from Lightning's checkpoint, in the two cases where Lightning does not restore them.

    In the first case, Lightning counts an epoch as done although `max_steps` or a timer cut it short. In the second,
    `trainer.estimated_stepping_batches` has made Lightning set up the data before it read the checkpoint.
    """
    loop = lightning_fit_loop()
    states = getattr(loop, "_combined_loader_states_to_load", None)
    if not states:
        return
    loaders = loop._combined_loader.flattened  # noqa: SLF001
    resumable = [loader for loader in loaders if hasattr(loader, "load_state_dict")]
    for loader, state in zip(resumable, states, strict=False):
        if type(loader).__module__.startswith("pairdata."):
            try:
                loader.load_state_dict(state)
            except ValueError as error:  # Resuming with other data is common, and Lightning itself allows it here.
                warn(f"The batches cannot resume from Lightning's checkpoint, and start afresh. {error}")
    states.clear()
