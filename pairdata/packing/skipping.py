"""Leaving out the pairs that `check` has found faulty."""

import json
import os

from ..audit.report import Report
from ..datasets.packed.index import MALFORMED
from ..datasets.pairs import PairDataset, identify
from ..errors import DataError, StrPath, reading, warn
from ..io.storage.access import open_file


def faulty_pairs(dataset: PairDataset, report: Report | StrPath) -> list[int]:
    """Return the indices of a report's faulty pairs. Refuse a report on other pairs than the dataset's."""
    if isinstance(report, Report):
        name, text = "the report", report.to_json().encode()
    elif isinstance(report, str | os.PathLike):
        name = os.path.expanduser(report)
        with open_file(name) as file:
            text = file.read()
    else:
        raise TypeError(
            f"skip takes the report of `check`, or the path of its JSON file, but got {report!r:.60}. "
            "To pack chosen pairs, pass `dataset.subset(indices)`."
        )
    with reading(f"{name}: not what `pairdata check --json` writes", also=MALFORMED):
        content = json.loads(text)
        if content["version"] != 1:
            raise ValueError(f"it has version {content['version']!r}, and this pairdata reads version 1")
        total, checked = int(content["total"]), len(content["pairs"])
        findings = [(int(each["index"]), each["name"], each["cause"]) for each in content["pairs"]]

    if total != dataset.npairs:
        raise DataError(f"{name} is about {total:,} pairs, but this dataset has {dataset.npairs:,}. Check it again.")
    for index, reported, _ in findings:
        if not 0 <= index < total or identify(dataset, index).name != reported:
            raise DataError(f"{name} is about other pairs: its pair {index} is {reported}. Check the dataset again.")
    if checked < total:
        warn(f"{name} covers only {checked:,} of the {total:,} pairs. The others are packed unchecked.")
    return [index for index, _, cause in findings if cause]
