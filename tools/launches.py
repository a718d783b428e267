"""Count what `finish` asks of a device, for each recipe: python tools/launches.py [BATCH_SIZE]

It needs no GPU, and uses only the public API, so it can measure any release on the PYTHONPATH.
"""

import sys
from collections.abc import Callable
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from pairdata import collate, recipes
from pairdata.device import to_device


class Counter(TorchDispatchMode):
    """Every operation that is no view is a launch, and its traffic is the bytes of its tensor inputs and outputs."""

    def __init__(self) -> None:
        super().__init__()
        self.launches = self.bytes = 0

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if not func.is_view:
            self.launches += 1
            self.bytes += sum(leaf.nbytes for leaf in tree_leaves((args, kwargs, result)) if torch.is_tensor(leaf))
        return result


def count(loader: Any, batch_size: int = 32) -> tuple[int, float]:
    """The launches and GB of finishing one batch on the meta device."""
    compact = loader.compact()
    batch = to_device(collate([compact[i, i % len(loader)] for i in range(batch_size)]), "meta")
    loader.finish(batch)  # The first batch also uploads the tables of noise.
    with Counter() as counter:
        loader.finish(batch)
    return counter.launches, counter.bytes / 1e9


def main(batch_size: int = 32) -> None:
    makers: list[Callable[..., Any]] = [recipes.r2d2, recipes.raft, recipes.lightglue]
    for recipe in makers:
        launches, traffic = count(recipe(seed=0), batch_size)
        print(f"{recipe.__name__:<10}{launches:5} launches{traffic:7.2f} GB")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:2]))
