"""Telling when Accelerate is reading our sampler.

Its `prepare` divides the batches of any sampler among the ranks, and tells the sampler nothing. Ours has divided them
already, so half the data would never be seen. The same sampler may also be read directly, and must then divide. Only
the callers on the stack tell the two apart.
"""

import inspect

_DIVIDERS = "BatchSamplerShard", "DataLoaderDispatcher"


def _accelerate_callers() -> set[str]:
    classes, frame = set(), inspect.currentframe()
    while frame is not None:
        if frame.f_globals.get("__name__") == "accelerate.data_loader":
            classes.add(frame.f_code.co_qualname.partition(".")[0])
        frame = frame.f_back
    return classes


def is_read_by_accelerate() -> bool:
    return bool(_accelerate_callers())


def is_divided_by_caller() -> bool:
    return not _accelerate_callers().isdisjoint(_DIVIDERS)
