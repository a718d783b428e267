"""The audit of a dataset, and its report."""

import json
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

import numpy as np

from ..cores import cores
from ..io.storage.paths import without_credentials
from ..io.text.lines import printable
from ..loading.loader import PairLoader
from ..loading.mix import pairs_of
from ..loading.parallel import in_parallel
from ..transforms.core.arguments import whole_number
from .examine import examine
from .finding import UNREAD, Finding
from .remedies import add_remedies
from .together import judge_together

_VERSION = 1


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
        readable = [finding for finding in self.pairs if finding.cause not in UNREAD]
        return sorted(readable, key=lambda each: (not each.cause, each.alignment is None, each.alignment or 0))[:count]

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
            lines.append(f"  {plain} pairs have too little texture or truth to measure their alignment: not judged.")
        groups: dict[tuple[str | None, ...], list[Finding]] = {}
        for finding in self.faults:
            groups.setdefault((finding.cause, finding.shared_by, finding.shared_by and finding.fix), []).append(finding)
        for (cause, dataset, _), found in groups.items():
            if dataset:
                shown = max(found, key=lambda finding: finding.corrected or 0)
                lines.append(f"{len(found)} pairs of {dataset}, such as pair {shown.index} ({shown.name}):")
                lines.append(f"  {shown.summary()}")
            else:
                lines += [f"pair {finding.index} ({finding.name}): {finding.summary()}" for finding in found[:3]]
                lines += [f"  and {len(found) - 3} more with: {cause}"] * (len(found) > 3)
        return "\n".join(map(printable, lines))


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
    workers = min(cores(), 8) if workers is None else whole_number("workers", workers)
    loader = PairLoader(dataset, seed=seed)
    examined = list(in_parallel(partial(examine, loader), indices, workers, "checking" if progress else None))
    judge_together(loader, examined, workers)
    report = Report(total, [each.finding for each in examined])
    add_remedies(dataset, report.pairs)
    for finding in report.pairs:
        vars(finding).update(
            {key: without_credentials(text) for key, text in vars(finding).items() if isinstance(text, str)}
        )
    return report
