"""How tools/benchmark.py times things: CPU time, with jobs that take turns."""

import time
from collections.abc import Callable
from typing import Any

Job = Callable[[int], Any]  # Does the work for the k-th item.


def cycling(loader: Any, pairs: int | None = None) -> Job:
    """Go round the loader's first `pairs` pairs, or all of them, in a new epoch each time."""
    return lambda k: loader[divmod(k, pairs or len(loader))]


def take_turns(jobs: dict[str, Job], items: int, rounds: int) -> dict[str, list[float]]:
    """Each job's CPU seconds per item in each round. An uncounted round comes first, to compile and to fill caches."""
    seconds: dict[str, list[float]] = {name: [] for name in jobs}
    for turn in range(rounds + 1):
        for name, job in jobs.items():
            start = time.process_time()
            for k in range(turn * items, (turn + 1) * items):
                job(k)
            if turn:
                seconds[name].append((time.process_time() - start) / items)
    return seconds


def print_head(*titles: str) -> None:
    """Start a Markdown table whose first column is text and whose others are numbers."""
    print()
    print_row(*titles)
    print_row("---", *["---:"] * (len(titles) - 1))


def print_row(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)
