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

    `words` are the arguments that name the dataset to `pairdata viz`.
    """
    unread = [finding for finding in report.faults if finding.cause in UNREAD]
    findings = report.worst(count) + unread[:count]
    findings.sort(key=lambda finding: not finding.cause)
    return [_shown(dataset, finding, seed, words) for finding in findings]


def _shown(dataset: Any, finding: Finding, seed: int, words: Sequence[str]) -> Shown:
    """Return a finding's pair for the viewer, together with its fixed counterpart if there is a fix."""
    if finding.cause in UNREAD:
        shown = unreadable(finding.index, finding.name)
        shown.command = viz_command([*words, "--pair", str(finding.index)], 0, seed)
    else:
        (shown,) = collect(dataset, [(0, finding.index)], seed, words, "--pair")
    shown.note = finding.summary()

    fixed = fixed_pair(dataset, finding, seed)
    if fixed is not None:
        plan = planned(PairLoader(dataset, seed=seed), finding.index)
        shown.fixed = from_plan(replace(plan, views=fixed), LONGEST)
        shown.fixed.note = f"With the fix for {shown.note}"
        shown.fixed.command = shown.command
    return shown
