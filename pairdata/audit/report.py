"""The audit of a dataset, and its report."""

import json
import os
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

import numpy as np

from ..loading.loader import PairLoader
from ..loading.mix import pairs_of
from ..loading.parallel import in_parallel
from ..transforms.basics.arguments import whole_number
from .examine import LEAST_OFFSET, OFFSET, Finding, examine, offset_detail

_VERSION = 1
_POOL = 5  # Pairs needed to speak of an offset that they share.


@dataclass(repr=False)
class Report:
    """What `check` found. `pairs` has a finding for each pair examined, and `faults` those that have a `cause`."""

    total: int
    pairs: list[Finding]

    @property
    def faults(self) -> list[Finding]:
        """The findings that have a `cause`."""
        return [finding for finding in self.pairs if finding.cause]

    @property
    def ok(self) -> bool:
        """Whether no fault was found."""
        return not self.faults

    def __bool__(self) -> bool:
        return self.ok

    def worst(self, count: int) -> list[Finding]:
        """The pairs that can be shown: faulty ones first, then the least aligned."""
        readable = [finding for finding in self.pairs if finding.cause not in ("unreadable", "size mismatch")]
        return sorted(readable, key=lambda finding: (not finding.cause, finding.alignment or 0))[:count]

    def spread(self) -> dict[str, list[float]]:
        """The 5th, 50th and 95th percentiles of alignment, overlap and scale."""
        keys = "alignment", "overlap", "scale"
        values = {key: [value for pair in self.pairs if (value := getattr(pair, key)) is not None] for key in keys}
        return {key: np.percentile(found, (5, 50, 95)).tolist() for key, found in values.items() if found}

    def to_json(self) -> str:
        """The whole report, with a `version`."""
        head = {"version": _VERSION, "ok": self.ok, "total": self.total, "checked": len(self.pairs)}
        lists = {"faults": list(map(asdict, self.faults)), "pairs": list(map(asdict, self.pairs))}
        return json.dumps({**head, "spread": self.spread(), **lists}, indent=1)

    def __repr__(self) -> str:
        lines = [f"Checked {len(self.pairs)} of {self.total} pairs: {len(self.faults) or 'none'} with a fault."]
        for key, (low, median, high) in self.spread().items():
            lines.append(f"  {key:<10}{median:5.2f}   (5% to 95%: {low:.2f} to {high:.2f})")
        if plain := sum(finding.alignment is None and not finding.cause for finding in self.pairs):
            lines.append(f"  {plain} pairs have too little texture or truth to measure their alignment.")
        for cause in dict.fromkeys(finding.cause for finding in self.faults):
            found = [finding for finding in self.faults if finding.cause == cause]
            lines += [f"pair {finding.index} ({finding.name}): {finding.summary()}" for finding in found[:3]]
            lines += [f"  and {len(found) - 3} more with: {cause}"] * (len(found) > 3)
        # A file name must not be able to drive the terminal.
        return "\n".join("".join(c if c.isprintable() else ascii(c)[1:-1] for c in line) for line in lines)


def check(
    dataset: Any, n: int | None = None, *, seed: int = 0, workers: int | None = None, progress: bool = True
) -> Report:
    """Audit all pairs of a dataset or loader, or a random `n`: can they be read, and does their truth align them?

    Where it does not, the usual mistakes are undone in turn, and the one that aligns best is named. Print the report,
    or read its `ok`, `faults` and `pairs`. `workers` is a number of processes; by default, one per core up to 8.
    """
    dataset, seed = pairs_of(dataset), whole_number("seed", seed)
    if not (total := int(dataset.npairs)):
        raise ValueError(f"{dataset} has no pairs")
    count = total if n is None else min(total, whole_number("n", n, 1))
    indices = np.sort(np.random.default_rng(seed).choice(total, count, replace=False)).tolist()
    workers = min(os.cpu_count() or 1, 8) if workers is None else whole_number("workers", workers)
    findings = list(
        in_parallel(
            partial(examine, PairLoader(dataset, seed=seed)), indices, workers, "checking" if progress else None
        )
    )
    _blame_a_shared_offset([finding for finding in findings if finding.offset])
    return Report(total, findings)


def _blame_a_shared_offset(findings: list[Finding]) -> None:
    """An offset that is lost in the noise of each pair shows when many pairs have it."""
    if len(findings) < _POOL:
        return
    offsets = np.array([finding.offset for finding in findings])
    shared = np.median(offsets, axis=0)
    length, departures = np.hypot(*shared), np.hypot(*(offsets - shared).T)
    if length >= LEAST_OFFSET and np.median(departures) < 0.6 * length:
        for finding, departure in zip(findings, departures, strict=True):
            if finding.cause is None and departure < length:
                finding.cause, finding.detail = OFFSET, f"across pairs, {offset_detail(*shared)}"
