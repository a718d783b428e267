"""The audit of a dataset, and its report."""

import json
from dataclasses import asdict, dataclass
from functools import partial

import numpy as np

from ..cores import cores
from ..datasets.interfaces import ImageSource, PairSource
from ..io.storage.paths import without_credentials
from ..io.text.lines import counted, printable
from ..loading.base import Loader
from ..loading.loader import PairLoader
from ..loading.mix import pairs_of
from ..loading.parallel import in_parallel
from ..transforms.core.arguments import whole_number
from .examine import examine
from .finding import NO_GROUND_TRUTH, UNREAD, UNSETTLED, Finding
from .remedies import add_remedies
from .together import judge_together

_VERSION = 1
_MOST_WORKERS = 8  # This limits only the default.
_MOST_LISTED = 3  # The printed report lists this many pairs for each cause.


@dataclass(repr=False)
class Report:
    """What `check` found. Print it for a summary with the fixes. As a bool, it is true if no fault was found.

    Attributes:
        total: The number of pairs in the dataset, which is more than were checked if `check` had an `n`.
        pairs: A `Finding` for each pair that was checked, in the dataset's order.
    """

    total: int
    pairs: list[Finding]

    @property
    def faults(self) -> list[Finding]:
        """The findings of the faulty pairs. Each has a `cause`, a `detail` and perhaps a `fix`."""
        return [finding for finding in self.pairs if finding.cause]

    @property
    def sound(self) -> list[int]:
        """The indices of the checked pairs without a fault. `dataset.subset(report.sound)` keeps only those pairs."""
        return [finding.index for finding in self.pairs if not finding.cause]

    @property
    def ok(self) -> bool:
        """Whether no fault was found."""
        return not self.faults

    def __bool__(self) -> bool:
        return self.ok

    def worst(self, count: int) -> list[Finding]:
        """Return the pairs that are most worth looking at.

        Args:
            count: The largest number of findings to return.

        Returns:
            The findings of readable pairs: first the faulty pairs, and then the others. Within each group, the pair
            with the lowest alignment comes first.
        """

        def rank(finding: Finding) -> tuple[bool, bool, float]:
            return not finding.cause, finding.alignment is None, finding.alignment or 0

        readable = [finding for finding in self.pairs if finding.cause not in UNREAD]
        return sorted(readable, key=rank)[:count]

    def spread(self) -> dict[str, list[float]]:
        """Summarise the alignment, the overlap and the change of scale over the checked pairs.

        Returns:
            A dict from "alignment", "overlap" and "scale" to the 5th, 50th and 95th percentiles of that attribute of
            the findings. A key is missing if it was measured for no pair.
        """
        percentiles = {}
        for key in ("alignment", "overlap", "scale"):
            values = [getattr(finding, key) for finding in self.pairs]
            measured = [value for value in values if value is not None]
            if measured:
                percentiles[key] = np.percentile(measured, (5, 50, 95)).tolist()
        return percentiles

    def to_json(self) -> str:
        """Serialise the whole report. `pack(skip=...)` can read a file that holds this text.

        Returns:
            JSON text with the keys "version" (of the format), "ok", "total", "checked", "spread", "faults" and "pairs".
            The last two are lists of findings.
        """
        content = {
            "version": _VERSION,
            "ok": self.ok,
            "total": self.total,
            "checked": len(self.pairs),
            "spread": self.spread(),
            "faults": [asdict(finding) for finding in self.faults],
            "pairs": [asdict(finding) for finding in self.pairs],
        }
        return json.dumps(content, indent=1)

    def __repr__(self) -> str:
        lines = [f"Checked {len(self.pairs)} of {self.total} pairs: {len(self.faults) or 'none'} with a fault."]
        for key, (low, median, high) in self.spread().items():
            lines.append(f"  {key:<10}{median:5.2f}   (5% to 95%: {low:.2f} to {high:.2f})")
        unjudged = sum(finding.alignment is None and not finding.cause for finding in self.pairs)
        unlabelled = sum(finding.detail == NO_GROUND_TRUTH for finding in self.pairs)
        if unlabelled:
            lines.append(
                f"  {counted(unlabelled, 'pair')} with no ground truth: not judged, but the images can be read."
            )
        if unjudged > unlabelled:
            count = counted(unjudged - unlabelled, "pair")
            lines.append(f"  {count} with too little texture or ground truth to measure the alignment: not judged.")
        doubts = {finding.detail for finding in self.pairs if finding.detail.startswith(UNSETTLED)}
        lines += [f"  {doubt}" for doubt in sorted(doubts)]
        for group in _grouped(self.faults):
            lines += _describe_group(group)
        return "\n".join(map(printable, lines))


def _grouped(faults: list[Finding]) -> list[list[Finding]]:
    """Group faults by their cause. Faults of a whole dataset are also grouped by that dataset and by their fix."""
    groups: dict[tuple[str | None, ...], list[Finding]] = {}
    for finding in faults:
        shared_fix = finding.fix if finding.shared_by else None
        groups.setdefault((finding.cause, finding.shared_by, shared_fix), []).append(finding)
    return list(groups.values())


def _describe_group(faults: list[Finding]) -> list[str]:
    """Return the report's lines for one group of faults."""
    dataset = faults[0].shared_by
    if dataset:
        example = max(faults, key=lambda finding: finding.corrected or 0)
        heading = f"{len(faults)} pairs of {dataset}, such as pair {example.index} ({example.name}):"
        return [heading, f"  {example.summary()}"]
    lines = [f"pair {finding.index} ({finding.name}): {finding.summary()}" for finding in faults[:_MOST_LISTED]]
    if len(faults) > _MOST_LISTED:
        lines.append(f"  and {len(faults) - _MOST_LISTED} more with: {faults[0].cause}")
    return lines


def check(
    dataset: PairSource | ImageSource | Loader,
    n: int | None = None,
    *,
    seed: int = 0,
    workers: int | None = None,
    progress: bool = True,
) -> Report:
    """Check that a dataset's files can be read, and that its ground truth really aligns its images.

    Run this on a new dataset before you train on it. For each pair, it measures how well image 1 correlates with image
    2 at the ground-truth matches. If they align badly, it undoes each common mistake in turn, and names the mistake
    whose correction aligns best. Examples are negated flow, swapped x and y, an inverted homography or pose, OpenGL
    camera axes, a wrong depth scale, and EXIF rotation. A pair with cameras but no depth is checked by the epipolar
    distances of SIFT matches.

    Args:
        dataset: A dataset of pairs, or a loader, whose dataset is then checked without the loader's crops and
            transforms. For a dataset of single images, this checks that each image can be read.
        n: Check only this many pairs, chosen at random. By default all pairs are checked.
        seed: The seed for that choice, and for a dataset that generates its pairs.
        workers: The number of worker processes, or 0 to work in this process. The default is one per core, up to 8.
        progress: Whether to show a progress bar.

    Returns:
        A `Report`. Print it for a summary with the fixes. `report.ok` is true if no fault was found, and `report.sound`
        lists the indices of the pairs without a fault. `report.pairs` has a finding for each checked pair, and
        `report.faults` for each faulty pair. A finding has the pair's `index` and `name`, its `alignment` (about 0 for
        unrelated images, and at most 1), the `cause` and `detail` of any fault, and the `fix`, if an argument of the
        dataset corrects the fault.

    Example:
        >>> import numpy as np
        >>> from pairdata import PairList, check, write_flow
        >>> write_flow("a.flo", np.full((300, 300, 2), (8, 0)))  # The content really moves by (-8, 0).
        >>> report = check(PairList("pairs.csv"), workers=0, progress=False)
        >>> report.ok, report.faults[0].cause
        (False, 'flow negated')
    """
    pairs = pairs_of(dataset)
    seed = whole_number("seed", seed)
    total = int(pairs.npairs)
    if not total:
        raise ValueError(f"{pairs} has no pairs")
    count = total if n is None else min(total, whole_number("n", n, 1))
    chosen = np.random.default_rng(seed).choice(total, count, replace=False)
    indices = np.sort(chosen).tolist()
    workers = min(cores(), _MOST_WORKERS) if workers is None else whole_number("workers", workers)

    loader = PairLoader(pairs, seed=seed)
    title = "checking" if progress else None
    examined = list(in_parallel(partial(examine, loader), indices, workers, title))
    judge_together(loader, examined, workers)
    findings = [finding for finding, _ in examined]
    add_remedies(pairs, findings, workers)
    for finding in findings:
        _remove_credentials(finding)
    return Report(total, findings)


def _remove_credentials(finding: Finding) -> None:
    """Remove the passwords and tokens of URLs from every text field of a finding."""
    for name, value in list(vars(finding).items()):
        if isinstance(value, str):
            setattr(finding, name, without_credentials(value))
