"""What `pairdata check` shows: its worst pairs, as they are and as they would be with the fix."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ..audit.finding import UNREAD, Finding
from ..audit.fixes import fixed_pair, planned
from ..audit.report import Report
from ..loading.loader import PairLoader
from .command import LONGEST, collect, viz_command
from .shown import Shown, from_plan, unreadable


def worst_pairs(dataset: Any, report: Report, count: int, seed: int, words: Sequence[str]) -> list[Shown]:
    """Return up to `count` readable pairs, and up to `count` unreadable pairs, with the faulty pairs first.

    The list starts with the worst pair of each cause, even if there are more than `count` causes. `words` are the
    arguments that name the dataset to `pairdata viz`.
    """
    readable = report.worst(len(report.pairs))
    unread = [finding for finding in report.faults if finding.cause in UNREAD]
    findings = _with_each_cause(readable, count) + _with_each_cause(unread, count)
    examples = _first_of_each_cause(findings)
    others = [finding for finding in findings if finding not in examples]
    findings = examples + sorted(others, key=lambda finding: not finding.cause)
    return [_shown(dataset, finding, seed, words) for finding in findings]


def _with_each_cause(findings: list[Finding], count: int) -> list[Finding]:
    """Return the first finding of each cause, and then the first of the other findings until there are `count`."""
    chosen = _first_of_each_cause(findings)
    for finding in findings:
        if len(chosen) >= count:
            break
        if finding not in chosen:
            chosen.append(finding)
    return chosen


def _first_of_each_cause(findings: list[Finding]) -> list[Finding]:
    """Return the first fault of each cause. A mistake of a whole dataset counts as a cause of its own."""
    first: dict[tuple[str, str | None], Finding] = {}
    for finding in findings:
        if finding.cause:
            first.setdefault((finding.cause, finding.shared_by), finding)
    return list(first.values())


def _shown(dataset: Any, finding: Finding, seed: int, words: Sequence[str]) -> Shown:
    """Return a finding's pair for the viewer, together with its fixed counterpart if there is a fix."""
    if finding.cause in UNREAD:
        shown = unreadable(finding.index, finding.name)
        shown.command = viz_command([*words, "--pair", str(finding.index)], 0, seed)
    else:
        (shown,) = collect(dataset, [(0, finding.index)], seed, words, "--pair")
    shown.note = finding.summary()
    shown.fault = finding.cause or ""

    fixed = fixed_pair(dataset, finding, seed)
    if fixed is not None:
        plan = planned(PairLoader(dataset, seed=seed), finding.index)
        shown.fixed = from_plan(replace(plan, views=fixed), LONGEST)
        shown.fixed.note = f"The fix is applied. Without it: {shown.note}"
        shown.fixed.command = shown.command
    return shown
