"""The base for pairs that are listed as files."""

import os
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ...errors import DataError, ExpectedDataError, MissingError, StrPath, reading, warn_once
from ...io.cache.parsed import parsed_once
from ...io.images.file import ImageOptions
from ...io.maps.carried import read_map
from ...io.maps.flow import read_flow
from ...io.maps.masks import read_mask
from ...io.maps.sizes import NOT_ALIGNED, check_not_turned
from ...io.notes import Notes
from ...io.storage.folder import Folder, Names, existing_folder
from ...io.storage.listed_folder import ListedFolder
from ...io.storage.paths import absolute, joined
from ...io.store import MapFile, Reader, Store
from ...io.text.matches import checked_matches, read_matches
from ...io.text.numbers import read_homography
from ...io.text.table import plain_name
from ...transforms.core.arguments import one_of
from ...transforms.core.arrays import Array
from ...transforms.core.plain import lazy
from ...transforms.geometry.matrices import checked_matrix, resizing
from ...transforms.rendering.view import View
from ...truth.base import Truth, checked_truth
from ...truth.labels import CARRIED_KEY, carried_label
from ...truth.pair import Pair
from ..base import Request, checked_index, overrides, view_of
from ..image_options import (
    PairBands,
    PairLevels,
    bands_of_each,
    for_deep_images,
    is_given_for_each,
    levels_of_each,
    note_idle_bands_of_pairs,
)
from ..meta import assemble, with_maps
from ..pairs import Identity, PairDataset, Provenance, StoredFile
from ..scenes.scene import SceneTable
from ..scenes.sequences import scenes_of_pairs
from ..summary import Contents, as_hint, warn_of
from .rows import Row, Rows, path_and_reader
from .unused import note_unused_folders

# For each map: what it is, its usual reader, and the image (0 or 1) on whose pixels it lies.
_MAPS: dict[str, tuple[Any, Reader, int]] = {
    "flow": ("flow", read_flow, 0),
    "flow21": ("flow", read_flow, 1),
    "mask": ("mask", read_mask, 0),
    "mask2": ("mask", read_mask, 1),
    "occluded": ("mask", read_mask, 0),
    "occluded21": ("mask", read_mask, 1),
}
# For the other kinds of truth: the usual reader, if there is one, and the check of what is read.
_WHOLE_FILES: dict[str, tuple[Any, Callable[[Any], Any]]] = {
    "homography": (read_homography, partial(checked_matrix, name="the homography")),
    "corres": (read_matches, checked_matches),
    "truth": (None, checked_truth),
}
_SHAPES = {"homography": (3, 3), "corres": (-1, 2, 2)}
_TRUTHS = {"flow", *_WHOLE_FILES}
_TRUTH_NAMES = {"truth": "a plug-in's own", "flow": "flow", "homography": "homography", "corres": "listed matches"}
_TRUTH_NAMES["is_unknown"] = "unknown"  # A stored row has this key in place of {"truth": "unknown"}.
_EXTRA_NAMES = {"flow21": "both directions", "mask": "a mask", "occluded": "occlusions", "mask2": "a mask of image 2"}
_KEYS = ("img1", "img2", "scene", "maps", *_MAPS, *_WHOLE_FILES)


def _expected_instead(key: str, cell: Any) -> str:
    """What a row should hold under that key; empty if the cell will do."""
    is_name = isinstance(cell, str | os.PathLike)
    is_read = (
        isinstance(cell, tuple) and len(cell) == 2 and isinstance(cell[0], str | os.PathLike) and callable(cell[1])
    )
    if key in ("img1", "img2"):
        return "" if is_name else "a name"
    if key in _MAPS:
        return "" if is_name or is_read else "a name or (name, reader)"
    if key == "maps":
        is_named = isinstance(cell, dict) and all(
            isinstance(name, str) and CARRIED_KEY.fullmatch(name) for name in cell
        )
        return "" if is_named else "a dict from names that end in 1 or 2 to files"
    if key == "truth":
        return "" if is_read or (isinstance(cell, str) and cell == "unknown") else "(name, reader) or 'unknown'"
    return "" if key == "scene" or is_name or is_read or np.asarray(cell, object).ndim > 1 else "a name or an array"


class ListedPairs(PairDataset):
    """Base for pairs of image files. A subclass implements `list_pairs`, and says in `layout` what it expects.

    `exif` turns images upright, and `levels` is (lo, hi) or 'auto'. Pair i has images 2i and 2i + 1. Set `is_lazy` to
    list at first use, and `flow_samples` if flow files have more than one sample per pixel along each axis.

    Folders that are not read are named in the `summary`. Those that match no glob pattern in `harmless_folders` also
    give a warning. With None, they are not looked for.

    Args:
        root: The dataset's folder, a zip file, or a URL.
        exif: Whether images are turned upright by their EXIF data. Leave it off if the ground truth refers to the
            pixels as they are stored.
        levels: The stored values `(black, white)` of 12-bit, thermal or float images, or 'auto' for each image's 0.1
            and 99.9 percentiles. With None, white is the largest value of the file's type, or 1 for floats.
        bands: The one or three bands of a TIFF to use, counted from 0, such as `(2, 1, 0)`. With None, a TIFF is read
            as grey or RGB.
    """

    layout = "the files that list_pairs looks for"
    is_lazy = False
    flow_samples = 1
    harmless_folders: Sequence[str] | None = ("*",)
    forms_clips = True  # Pairs that share the name of an image also share its pixels.
    _has_compared_sizes = False
    _notes: Notes
    _read_folders: Sequence[str]
    _tops: Sequence[str] = ()  # A name within each scene's own folder.

    def __init__(
        self, root: StrPath, *, exif: bool = False, levels: PairLevels = None, bands: PairBands = None
    ) -> None:
        self.root = os.path.expanduser(root)
        self.exif, self._bands, each = bool(exif), bands_of_each(bands), levels_of_each(levels)
        self.levels = each if is_given_for_each(levels) else each[0]
        if not self.is_lazy:
            self.npairs = self._listing.npairs

    def list_pairs(self, folder: Folder) -> Iterable[dict[str, Any]]:
        """Yield a dict for each pair: `img1`, `img2`, perhaps a `scene`, and its truth. With none it is aligned.

        The truth is any of `flow`, `mask`, `occluded`, `flow21`, `occluded21`, `mask2`, `homography`, `corres` and
        `truth`. Each is a name in `folder`, or (name, reader) for a function from a path to an array (for `truth`,
        to a `Truth`). `homography` and `corres` may also be the array itself. `maps` is a dict such as
        {'seg1': name}, of files that a loader can carry. A pair with no ground truth, as in a test set, has
        {'truth': 'unknown'}.
        """
        raise NotImplementedError(f"{type(self).__name__} must define list_pairs(folder)")

    def _new_folder(self) -> ListedFolder:
        return ListedFolder(self.root)

    def _list(self, folder: ListedFolder) -> Rows | SceneTable:
        return Rows(map(self._checked, self.list_pairs(folder)))

    def _checked(self, row: Row) -> Row:
        for key in row.keys() - _KEYS:  # Truth under another name would make the pair an aligned one.
            one_of(f"a row of {type(self).__name__}", key, _KEYS)
        row = {key: cell for key, cell in row.items() if cell is not None or key in _TRUTHS}
        if "img1" not in row or "img2" not in row:
            raise TypeError(f"a row of {type(self).__name__} needs 'img1' and 'img2'; got {row!r:.200}")
        for key, cell in row.items():
            if expected := _expected_instead(key, cell):
                raise TypeError(f"the {key!r} of the pair {row['img1']!r:.80} must be {expected}, got {cell!r:.80}")
        if ("flow21" in row and "flow" not in row) or ("occluded21" in row and "flow21" not in row):
            raise ValueError(f"the pair {row['img1']!r}: 'flow21' needs a 'flow', and 'occluded21' a 'flow21'")
        if row.get("truth") == "unknown":
            if labels := sorted(row.keys() & {*_MAPS, *_SHAPES} - {"mask2"}):
                raise ValueError(f"the pair {row['img1']!r}: its truth is 'unknown', but it has {labels[0]!r}")
            row["is_unknown"] = row.pop("truth")
        return row | {"maps": list(row["maps"].items())} if "maps" in row else row

    @lazy
    def _listing(self) -> Any:
        """What `_list` has found."""
        plain, folder = existing_folder(self.root, self.layout), self._new_folder()
        listing = self._list(folder)
        if not listing.npairs:
            raise DataError(f"{self.root}: no pairs found. Expected {self.layout}.{as_hint(folder)}")
        # One missing file is for the loader's policy. If none of a sample is there, a download is missing.
        sampled = [listing.names_of_pair(i) for i in range(0, listing.npairs, listing.npairs // 20 + 1)]
        for view in (0, 1):
            if not any(plain.kind(names[view]) for names in sampled):
                raise MissingError(f"{folder.path(sampled[0][view])}: no such file. Expected {self.layout}.")
        vars(self).update(_listing=listing, _notes=folder.notes, _read_folders=Names(sorted(folder.read_folders)))
        self._after_listing(folder.notes)
        note_idle_bands_of_pairs(folder, self._bands, sampled)
        if self._warns_of_folders():
            self._note_unused_folders(folder, folder.notes)
        vars(self).pop("_tops", None)
        warn_of(folder.notes, f"{type(self).__name__} in {self.root}")
        return listing

    def _after_listing(self, notes: Notes) -> None:
        """Settle what needs all the pairs, before the dataset's one warning is given."""

    def _warns_of_folders(self) -> bool:
        return self.harmless_folders is not None and "*" not in self.harmless_folders

    def _used_folders(self) -> Iterable[str]:
        names = {os.path.dirname(file.path) for i in range(self.npairs) for file in self._files_of_row(i).values()}
        return {*names, *self._read_folders}

    def _note_unused_folders(self, folder: ListedFolder, notes: Notes) -> None:
        note_unused_folders(folder, notes, self._used_folders(), self._tops, self.harmless_folders or ())

    def own_summary(self) -> Contents:
        notes, count = Notes(), self._listing.npairs
        notes.add_rows(self._notes.rows())
        if self.harmless_folders is not None and not self._warns_of_folders():  # It could wait until now.
            self._note_unused_folders(ListedFolder(self.root), notes)
        sampled = [self._listing.names_of_pair(i) for i in sorted({0, count // 2, count - 1})]
        for view in (0, 1):
            self._note_image_options(notes, [self._path(names[view]) for names in sampled], self._image_options(view))
        return Contents(notes, self._truths() if isinstance(self._listing, Rows) else {})

    def _truths(self) -> dict[str, int]:
        counts = Counter[str]()
        for keys, count in self._listing.key_counts():
            main = next((name for key, name in _TRUTH_NAMES.items() if key in keys), "aligned images")
            extras = [name for key, name in _EXTRA_NAMES.items() if key in keys]
            counts[", ".join(["disparity" if main == "flow" and self.is_stereo else main, *extras])] += count
        return counts

    @lazy
    def scene_table(self) -> SceneTable:
        """The dataset's scenes. Pairs that share an image are in one scene, and edge i is pair i."""
        if isinstance(self._listing, SceneTable):
            return self._listing
        return scenes_of_pairs(map(self._listing.names_of_pair, range(self.npairs)))

    @lazy
    def npairs(self) -> int:  # type: ignore[override]
        return self._listing.npairs

    @lazy
    def nimg(self) -> int:  # type: ignore[override]
        return 2 * self.npairs

    def get_key(self, i: int) -> str:
        pair, view = divmod(checked_index(i, self.nimg), 2)
        return self._listing.names_of_pair(pair)[view]

    def identify_pair(self, i: int, epoch: int) -> Identity:
        first, second, scene = self._listing.names_of_pair(i)
        return Identity(type(self).__name__, (first, second), scene or first)

    def images_in_item(self, i: int) -> Iterable[Hashable]:
        return [absolute(self._path(name)) for name in self._listing.names_of_pair(i)[:2]]

    def provenance(self, i: int) -> Provenance:
        return Provenance(self, i, self._files_of_row(i))

    def _files_of_row(self, i: int) -> dict[str, StoredFile]:
        files = {}
        for key, cell in self._listing[i].items():
            if key in ("img1", "img2", *_MAPS, *_WHOLE_FILES) and isinstance(cell, str | tuple):
                files[key] = self._stored_file(cell)
        return files

    def row_of(self, i: int) -> Row:
        """Return what `list_pairs` gave for pair `i`."""
        return self._listing[i]

    def map_names(self, i: int) -> list[str]:
        """Return the keys of the further maps that pair `i` has."""
        return [name for name, _ in self.row_of(i).get("maps", ())]

    def image_keys(self, i: int) -> list[Hashable]:
        """Return for both images of pair `i` what tells their pixels from all others: the file, and how it is read."""
        names = self._listing.names_of_pair(i)[:2]
        if self._has_own_images():
            return [(id(self), self.get_key(2 * i + view), view if self.levels else 0) for view in (0, 1)]
        return list(zip(self.images_in_item(i), self._options_of_pair(names, Store()), strict=True))

    def reads_images_alike(self) -> bool:
        """Return whether a file is read in the same way as image 1 and as image 2."""
        return self._image_options(0) == self._image_options(1)

    def _stored_file(self, cell: Any) -> StoredFile:
        return StoredFile(self._path(cell[0]), cell[1]) if isinstance(cell, tuple) else StoredFile(self._path(cell))

    def describe_pair(self, i: int, request: Request) -> Pair:
        row = self._listing[i]
        view1, view2 = self._views_of_pair(i, (row["img1"], row["img2"]), request)
        return self._pair(row, view1, view2, request)

    def _views_of_pair(self, i: int, names: Sequence[str], request: Request) -> list[View]:
        if self._has_own_images():
            return [self._own_image(2 * i + view, request) for view in (0, 1)]
        options = self._options_of_pair(names, request.store)
        return [self._view_of_file(name, request.store, own) for name, own in zip(names, options, strict=True)]

    def describe_image(self, i: int, request: Request) -> View:
        if any(overrides(self, ListedPairs, method) for method in ("get_filename", "get_key")):
            options = self._image_options(i % 2)
        else:
            pair, view = divmod(checked_index(i, self.nimg), 2)
            options = self._options_of_pair(self._listing.names_of_pair(pair)[:2], request.store)[view]
        return request.store.image_source(os.fspath(self.get_filename(i)), options).view()

    def _image_options(self, view: int = 0) -> ImageOptions:
        error = ExpectedDataError if self.has_bad_files else DataError
        return ImageOptions(self.exif, levels_of_each(self.levels)[view], error, (self._bands or (None, None))[view])

    def _options_of_pair(self, names: Sequence[str], store: Store) -> list[ImageOptions]:
        options = [self._image_options(0), self._image_options(1)]
        if self.levels is None or is_given_for_each(self.levels):
            return options
        are_deep = [store.is_deep_image(self._path(name), options[0]) for name in names]
        levels = for_deep_images(self.levels, are_deep)
        return [replace(own, intensity_range=each) for own, each in zip(options, levels, strict=True)]

    def _own_image(self, i: int, request: Request) -> View:
        view = view_of(self, i, request)
        if overrides(self, ListedPairs, "get_image") and not self._has_compared_sizes:
            self._has_compared_sizes = True
            with suppress(DataError):  # The subclass may read a format that pairdata does not.
                if (size := self.describe_image(i, replace(request, store=Store())).size) != view.size:
                    warn_once(
                        f"{type(self).__name__}.get_image returns {view.size[0]} x {view.size[1]} pixels for a file of "
                        f"{size[0]} x {size[1]}, but the ground truth is not moved with them. Resize and crop by "
                        "TransformedPairs instead."
                    )
        return view

    def _has_own_images(self) -> bool:
        """Whether a user's subclass has changed how an image is found or read."""
        return any(overrides(self, ListedPairs, method) for method in ("get_image", "get_filename", "get_key"))

    @lazy
    def _image_numbers(self) -> Array:
        """For each frame of `scene_table`, a number under which `get_image` has it."""
        numbers = np.zeros(len(self.scene_table.frames), np.int64)
        numbers[self.scene_table.edges.ravel()] = np.arange(self.nimg)
        return numbers

    def _view_of_file(self, name: str, store: Store, options: ImageOptions) -> View:
        path = joined(os.path.join(self.root, self.img_dir), name)
        return store.image_source(path, options).view()

    def _reader_for(self, key: str, name: str, reader: Reader) -> Reader:
        """Return the function that reads one of a row's maps, for which the row names that `reader`."""
        return reader

    def _path(self, name: str) -> str:
        return joined(self.root, name)

    def _pair(self, row: Row, view1: View, view2: View, request: Request) -> Pair:
        sizes, parts = (view1.size, view2.size), dict[str, Any]()
        for key, (role, usual_reader, side) in _MAPS.items():
            if key in row and not (key == "mask" and request.unmasked):
                name, reader = path_and_reader(row[key], usual_reader)
                samples = (1, self.flow_samples) if role == "flow" else (1,)
                parts[key] = MapFile(
                    self._path(name),
                    role,
                    self._reader_for(key, name, reader),
                    request.store,
                    f"image {side + 1}",
                    sizes[side],
                    samples,
                )
        for key, (usual_reader, checked) in _WHOLE_FILES.items():
            if isinstance(cell := row.get(key), list):
                parts[key] = checked(np.array(cell))
            elif cell is not None:
                name, reader = path_and_reader(cell, usual_reader)
                if key in _SHAPES:
                    parts[key] = parsed_once(self._path(name), reader, checked, request.store).reshape(_SHAPES[key])
                else:
                    with reading(self._path(name)):
                        parts[key] = checked(reader(self._path(name)))
        if "is_unknown" in row:
            parts["truth"] = Truth()
        elif not parts.keys() & _TRUTHS:
            check_not_turned(self._path(row["img2"]), sizes[1], sizes[0], NOT_ALIGNED)
            parts["homography"] = resizing(*sizes)
        files, maps = {plain_name(name): file for name, file in row.get("maps", ())}, dict[str, Any]()
        for name in sorted(request.maps):
            if (file := files.get(plain_name(name))) is not None:
                size = sizes[carried_label(name).view]
                maps[name] = MapFile(self._path(file), "map", read_map, request.store, "its image", size, ())
        return assemble(*with_maps((view1, view2), maps), parts)
