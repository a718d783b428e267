"""Pictures of what the network sees."""

from typing import Any

__all__ = ["show", "show_flow"]


# The functions are imported at first use, so that `python -m pairdata.viz --help` does not wait for torch.
def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from . import notebook

    return getattr(notebook, name)
