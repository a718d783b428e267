"""`pack`: write a dataset as a few large files that load quickly."""

import hashlib
import json
import math
import os
import shutil
import sys
from collections.abc import Iterator
from functools import partial
from typing import Any, Literal, get_args

import numpy as np
from tqdm import tqdm

from ..audit.report import Report
from ..cores import cores
from ..datasets.base import UNREADABLE_IMAGE, checked_images, image_count
from ..datasets.images import ListedImages
from ..datasets.interfaces import ImageSource, PairSource
from ..datasets.listed.base import ListedPairs
from ..datasets.packed.dataset import Packed
from ..datasets.packed.index import DESCRIPTION, FORMAT, INDEX, VERSION, Record, Records
from ..datasets.pairs import checked_pairs, has_fixed_pairs
from ..errors import READ_ERRORS, DataError, ExpectedDataError, StrPath, warn
from ..io.storage.paths import is_url, without_credentials
from ..io.text.lines import counted
from ..loading.base import Loader, is_loader, with_all_members
from ..loading.mix import pairs_of
from ..loading.parallel import in_parallel
from ..planning.several_views import ViewsSpec
from ..seeding import rank_and_world
from ..transforms.core.arguments import one_of, whole_number
from ..transforms.core.arrays import Array
from ..transforms.core.printing import literal
from ..transforms.core.torch_modes import on_cpu
from ..transforms.core.user_code import is_users_bug
from .encoding import Blob
from .folder import PackFolder, shard_name
from .items import Encoder, Items, PackOptions
from .parts import Part, parts_of
from .skipping import faulty_pairs
from .splits import ImageNumbers, sort_keys

# A stop loses the shard that is being written. So a pack has 16 shards, unless they would then be tiny or huge.
_USUAL_SHARDS, _LEAST_SHARD_BYTES, _MOST_SHARD_BYTES = 16, 64_000_000, 2_000_000_000
_SAMPLED_ITEMS = 6  # Of each kind, for the estimate of the size.
_LEAST_SIDE = 16

OnUnreadable = Literal["raise", "skip"]


def pack(
    dataset: PairSource | ImageSource | Loader,
    folder: StrPath,
    *,
    max_side: int | None = None,
    skip: Report | StrPath | None = None,
    on_error: OnUnreadable = "raise",
    seed: int = 0,
    workers: int | None = None,
    progress: bool = True,
) -> Packed:
    """Write a dataset to a folder as a few large zip files, which are quick to copy and to load.

    `Packed(folder)` reads the pack. Without `max_side`, packing is lossless: a seed gives the same samples from the
    pack as from the dataset. If a run is interrupted, the same call resumes it. Under torchrun the ranks divide the
    work, and each returns when the whole pack is done.

    Args:
        dataset: A dataset of pairs or of images. It may also be a `PairLoader`, whose samples of epoch 0 are then
            written. The weights of a `Mix` or of `balanced` are not stored: each pair is written once.
        folder: A new or empty folder on disk. To resume, give the folder of an earlier run with the same arguments.
        max_side: Shrink images whose longer side exceeds this many pixels, together with their cameras and ground
            truth. Those images are stored as JPEG, and their maps are rounded. By default nothing is shrunk.
        skip: A report from `check`, or the path of a file from `pairdata check --json`. The faulty pairs that it lists
            are left out. By default no pair is left out.
        on_error: What to do with a pair that cannot be read: "raise" an error, or "skip" the pair with a warning.
        seed: The seed for a dataset that generates its pairs, and for a loader that has no seed of its own.
        workers: The number of worker processes, or 0 to work in this process. The default is one per core, divided
            among the ranks on the machine.
        progress: Whether to print an estimate of the pack's size, and to show a progress bar.

    Returns:
        The pack, opened as a `Packed` dataset.

    Example:
        >>> from pairdata import Packed, PairList, pack
        >>> packed = pack(PairList("pairs.csv"), "packed", max_side=150, workers=0, progress=False)
        >>> img1, img2, meta = Packed("packed").get_pair(0)  # The original images are 300 x 300.
        >>> img1.size
        (150, 150)
    """
    if is_url(folder):
        raise DataError(f"{folder}: a pack is written to a folder on disk. Upload it afterwards.")
    path = os.path.expanduser(folder)
    settings = PackOptions(
        None if max_side is None else whole_number("max_side", max_side, _LEAST_SIDE), whole_number("seed", seed)
    )
    skips_unreadable = one_of("on_error", on_error, get_args(OnUnreadable)) == "skip"
    if workers is None:  # The ranks on one machine share its cores.
        workers = max(1, cores() // int(os.environ.get("LOCAL_WORLD_SIZE", 1)))
    with on_cpu():
        run = _PackRun(PackFolder(path), _what_to_pack(dataset, skip, seed), skip, settings, skips_unreadable)
        run.write(whole_number("workers", workers), progress and rank_and_world()[0] == 0)
    return Packed(folder)


def _what_to_pack(given: Any, skip: Any, seed: int) -> Any:
    if is_loader(given):
        if isinstance(given.output_spec, ViewsSpec):
            raise TypeError("samples of several views cannot be packed. Pack the dataset, and give the loader that.")
        if skip is not None:
            raise ValueError("skip is for a dataset. Give the loader `dataset.subset(report.sound)` instead.")
        return given if given.seed is not None else given.with_seed(seed)
    if hasattr(given, "get_image") and not hasattr(given, "get_pair"):
        return checked_images(given)
    if not has_fixed_pairs(checked_pairs(given)):
        warn("a pack holds each pair once, without the weights of a Mix or of `balanced`. Apply those to the pack.")
    elif skip is None:
        return given
    return pairs_of(given)  # That is how `check` counts them, too.


class _PackRun:
    def __init__(
        self, folder: PackFolder, dataset: Any, skip: Any, settings: PackOptions, skips_unreadable: bool
    ) -> None:
        self._folder = folder
        self._dataset = dataset
        self._holds = "pairs" if is_loader(dataset) or hasattr(dataset, "get_pair") else "images"
        length = int(dataset.npairs) if hasattr(dataset, "get_pair") else image_count(dataset)
        self._faulty = [] if skip is None else faulty_pairs(pairs_of(dataset), skip)
        places = np.setdiff1d(np.arange(length), self._faulty).astype(np.int64)
        if not len(places):
            raise ValueError(f"{dataset} has no {self._holds} to pack")
        self._length = length
        self._skips_unreadable = skips_unreadable
        self._items = Items(settings)
        self._parts = parts_of(dataset, places, self._items)
        digest = hashlib.sha256(
            ascii((literal(dataset), _users_settings(dataset), settings, len(self._items.listed))).encode()
        )
        for part in self._parts:
            digest.update(part.fingerprint())
        self._fingerprint = digest.hexdigest()

    def write(self, workers: int, progress: bool) -> None:
        description = self._begin(progress)
        count, per_shard = len(self._items.listed), description["items_per_shard"]
        shards = [range(start, min(start + per_shard, count)) for start in range(0, count, per_shard)]
        missing = [number for number in range(len(shards)) if not self._folder.has(shard_name(number))]
        if description["is_finished"] and not missing and self._folder.has(INDEX):
            if rank_and_world()[0] == 0:
                warn(
                    f"{self._folder.path} already holds this pack, so nothing was written. If the dataset's files have "
                    "changed since, remove the folder and pack again."
                )
            return
        if description["is_finished"]:
            with self._folder.locked(DESCRIPTION):
                self._folder.save_description(description | {"is_finished": False})

        # A rank does its own shards, and then any that no other has done. So none waits for a rank that has died.
        rank, world_size = rank_and_world()
        missing.sort(key=lambda number: number % world_size != rank)
        done = count - sum(len(shards[number]) for number in missing)
        bar = tqdm(desc="packing", total=count, initial=done, unit=" items", disable=not progress, delay=0.5)
        with bar:
            for number in missing:
                with self._folder.locked(shard_name(number)):
                    if self._folder.has(shard_name(number)):
                        bar.update(len(shards[number]))
                    else:
                        self._folder.write_shard(number, self._records(shards[number], workers, bar))
        with self._folder.locked(DESCRIPTION):
            if not self._begun_description()["is_finished"] or not self._folder.has(INDEX):
                self._finish(description, len(shards))
        self._folder.remove_leftovers(with_locks=world_size == 1)

    def _begin(self, progress: bool) -> Record:
        """Return the pack's description. For a new pack, estimate its size and divide it into shards."""
        description: Record
        if not self._folder.has(DESCRIPTION):
            estimate = self._estimated_bytes()
            count = len(self._items.listed)
            shard_bytes = np.clip(estimate / _USUAL_SHARDS, _LEAST_SHARD_BYTES, _MOST_SHARD_BYTES)
            shard_count = max(math.ceil(estimate / shard_bytes), rank_and_world()[1])
            description = {
                "format": FORMAT,
                "version": VERSION,
                "is_finished": False,
                "holds": self._holds,
                "max_side": self._items.settings.max_side,
                "fingerprint": self._fingerprint,
                "items_per_shard": math.ceil(count / shard_count),
                "estimated_bytes": estimate,
            }
            with self._folder.locked(DESCRIPTION):
                if not self._folder.has(DESCRIPTION):
                    self._folder.save_description(description)
            free = shutil.disk_usage(self._folder.path).free
            if estimate > free:
                warn(f"{self._folder.path} has only {_in_units(free)} free, for a pack of about {_in_units(estimate)}")
        description = self._begun_description()
        if progress and not description["is_finished"]:
            amount = counted(sum(len(part.places) for part in self._parts), self._holds[:-1])
            print(f"Packing {amount} into about {_in_units(description['estimated_bytes'])}", file=sys.stderr)
        return description

    def _begun_description(self) -> Record:
        description = self._folder.description() or {}
        if description.get("fingerprint") != self._fingerprint:
            raise DataError(
                f"{self._folder.path}: holds a pack of other data, or with other options. To resume that pack, pass "
                "the same data and options. Otherwise name a new folder."
            )
        return description

    def _estimated_bytes(self) -> int:
        by_kind: dict[Encoder, list[int]] = {}
        for place, item in enumerate(self._items.listed):
            by_kind.setdefault(item.encode, []).append(place)
        total = 0.0
        for places in by_kind.values():
            sampled = places[:: math.ceil(len(places) / _SAMPLED_ITEMS)]
            records = [self._checked(_attempt(self._items, place)) for place in sampled]
            total += sum(map(_bytes_in, records)) / len(sampled) * len(places)
        return math.ceil(total)

    def _records(self, places: range, workers: int, bar: Any) -> Iterator[Record]:
        for result in in_parallel(partial(_attempt, self._items), places, workers, None):
            yield self._checked(result)
            bar.update()

    def _checked(self, result: Record | tuple[str, bool]) -> Record:
        if isinstance(result, dict):
            return result
        message, is_expected = result
        if not self._skips_unreadable and not is_expected:
            raise DataError(f"{message}. To leave out what cannot be read, run again with --on-error skip.")
        warn(f"{message}. It is left out of the pack.")
        return {"is_unreadable": True}

    def _finish(self, description: Record, shard_count: int) -> None:
        """Write the index from the shards' records, and mark the pack as finished."""
        records = Records(b"".join(map(self._folder.records_of_shard, range(shard_count))))

        def stored(place: int) -> Record | None:
            record = records[place]
            return None if "is_unreadable" in record else record

        members: list[tuple[str, Array | bytes]] = []
        part_of = np.full(self._length, -1, np.int32)
        all_facts: list[Record] = []
        unreadable: list[tuple[Part, int]] = []
        numbers = ImageNumbers()
        for part in self._parts:
            facts, tables, is_kept = part.tables(stored, numbers)
            unreadable += [(part, place) for place in part.places[~is_kept].tolist()]
            if is_kept.any():
                members += [(f"{len(all_facts)}/{name}", table) for name, table in tables.items()]
                part_of[part.places[is_kept]] = len(all_facts)
                shrunk_to = facts.get("shrunk_to", 0)  # The original may be a shrunk pack itself.
                if facts.pop("is_shrunk"):
                    shrunk_to = self._items.settings.max_side
                all_facts.append(facts | {"shrunk_to": shrunk_to})
        if not all_facts:
            raise DataError(f"none of the {self._holds} can be read, so {self._folder.path} holds no pack")
        members.append(("part_of_pair", part_of[part_of >= 0]))
        keys = sort_keys(self._dataset, np.flatnonzero(part_of >= 0)) if self._holds == "pairs" else {}
        members.append(("sort_keys", json.dumps(keys).encode() + b"\n"))
        self._folder.write_index(members)

        left_out = []
        faulty = [(self._parts[0], place) for place in self._faulty]
        for reason, lost in (("were found faulty by `check`", faulty), ("could not be read", unreadable)):
            if lost:
                part, place = lost[0]
                left_out.append({"reason": reason, "count": len(lost), "example": part.name(place)})
        files = self._folder.sizes([INDEX, *map(shard_name, range(shard_count))])
        finished = {"is_finished": True, "parts": all_facts, "left_out": left_out, "files": files}
        self._folder.save_description(description | finished | {"cautions": _cautions(self._dataset)})


def _cautions(dataset: Any) -> list[str]:
    """Return the reasons why the labels may be wrong. They lose their examples, which may tell where the files were."""
    cautions = []
    for member in with_all_members(dataset):
        if isinstance(member, Packed | ListedPairs | ListedImages):
            cautions += [note.text for note, _ in member.own_summary().notes.of("caution")]
    # An image that cannot be read is not in the pack, and its pairs are counted among those that were left out.
    return [caution for caution in dict.fromkeys(cautions) if caution != UNREADABLE_IMAGE]


def _users_settings(dataset: Any) -> list[Any]:
    """Return the plain attributes of a user's own datasets, whose `repr` need not show their arguments."""
    settings = []
    for member in with_all_members(dataset):
        if not type(member).__module__.startswith("pairdata."):
            attributes = sorted(getattr(member, "__dict__", {}).items())
            settings.append([(name, value) for name, value in attributes if _is_setting(name, value)])
    return settings


def _is_setting(name: str, value: Any) -> bool:
    values = value if isinstance(value, tuple) else [value]
    return not name.startswith("_") and all(isinstance(each, str | int | float | os.PathLike) for each in values)


def _attempt(items: Items, place: int) -> Record | tuple[str, bool]:
    """Return an item's record, or else why it cannot be read, and whether its dataset is known to have such files."""
    try:
        return items.encode(place)
    except READ_ERRORS as error:
        if is_users_bug(error):
            raise
        return without_credentials(str(error)).rstrip("."), isinstance(error, ExpectedDataError)


def _bytes_in(value: Any) -> int:
    if isinstance(value, Blob):
        return len(value.data)
    if isinstance(value, dict | list):
        return sum(map(_bytes_in, value.values() if isinstance(value, dict) else value))
    return 0


def _in_units(size: int) -> str:
    if size >= 1e9:
        return f"{size / 1e9:,.1f} GB"
    return f"{max(size / 1e6, 0.1):,.1f} MB"
