"""Image pairs with exact dense correspondences, for keypoint, matching, flow and stereo training in PyTorch.

Call `help()` on these names, in this order:

1. A dataset: `Sintel`, `MegaDepth` or another adapter; `PairList` or `PosedFrames` for your own files; or `auto_pairs`
   for plain photographs. `check` tests its ground truth, and `pack` stores it in a form that loads quickly.
2. A loader, which crops and augments: `PairLoader`, `MultiViewLoader`, or a ready-made loader from `pairdata.recipes`.
3. `threaded_loader`, which makes batches.
4. `evaluate` and `predict`, which run a trained model.

`pairdata.extend` has the base classes for plug-ins, `pairdata.metrics` has scores for a training loop, and
`pairdata.types` describes the keys of samples and batches.
"""

from importlib import import_module as _import_module
from importlib.util import find_spec as _find_spec
from typing import TYPE_CHECKING
from typing import Any as _Any

__version__ = "0.3.0"

if TYPE_CHECKING:
    from . import metrics, recipes, types  # noqa: F401
    from ._api import *  # noqa: F403


# Names load at first use, so that the command line can answer --help without importing torch.
def __getattr__(name: str) -> _Any:
    if name.isidentifier() and not name.startswith("__") and _find_spec(f"{__name__}.{name}"):
        return _import_module(f".{name}", __name__)
    if name == "__all__" or not name.startswith("_"):
        try:
            api = _import_module("._api", __name__)
        except AttributeError as error:  # `import *` would take that to mean that there is no `__all__`.
            raise ImportError(f"pairdata cannot be imported: {error}") from error
        if name == "__all__" or name in api.__all__:
            return getattr(api, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__getattr__("__all__"), "extend", "metrics", "recipes", "types"})
