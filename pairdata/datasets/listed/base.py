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
# For the other kinds of ground truth: the default reader, if there is one, and the function that checks its result.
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
    """Return a description of what a row must hold under `key`, or '' if the cell is valid."""
    is_name = isinstance(cell, str | os.PathLike)
    has_reader = (
        isinstance(cell, tuple) and len(cell) == 2 and isinstance(cell[0], str | os.PathLike) and callable(cell[1])
    )
    if key in ("img1", "img2"):
        return "" if is_name else "a name"
    if key in _MAPS:
        return "" if is_name or has_reader else "a name or (name, reader)"
    if key == "maps":
        is_named = isinstance(cell, dict) and all(
            isinstance(name, str) and CARRIED_KEY.fullmatch(name) for name in cell
        )
        return "" if is_named else "a dict from names that end in 1 or 2 to files"
    if key == "truth":
        is_unknown = isinstance(cell, str) and cell == "unknown"
        return "" if has_reader or is_unknown else "(name, reader) or 'unknown'"
    if key == "scene" or is_name or has_reader or np.asarray(cell, object).ndim > 1:
        return ""
    return "a name or an array"


class ListedPairs(PairDataset):
    """The base class for an adapter that lists pairs of image files, each with the files of its ground truth.

    A subclass defines `list_pairs`. The base class reads the files, checks their sizes, and gives the dataset a cache,
    zip files, URLs and a `summary`. The base class's `__init__` calls `list_pairs`, so a subclass must set its own
    attributes before it calls `super().__init__`. For `get_image` and `get_key`, pair i has the images 2i and 2i + 1.

    Args:
        root: The dataset's folder, a zip file, or a URL.
        exif: Whether images are turned upright by their EXIF orientation. Use False if the ground truth refers to the
            pixels as they are stored.
        levels: The stored values `(black, white)` of 12-bit, thermal or float images, or 'auto' for each image's 0.1
            and 99.9 percentiles. With None, white is the largest value of the file's type. A float image is read as
            0 to 1 if its values fit that range, and otherwise as 0 to 255. A dataset of pairs also takes one setting
            for each image, as in `(None, (7000, 8000))`.
        bands: The one or three bands of a TIFF to use, counted from 0, such as `(2, 1, 0)`. With None, a TIFF is read
            as grey or RGB. A dataset of pairs also takes one setting for each image, as in `([0, 1, 2], [3])`.

    Attributes:
        layout: A description of the expected files, for the error that is raised if there are none.
        is_lazy: Set this to list the files at first use, and not when the dataset is created.
        flow_samples: The number of flow vectors for each pixel along each axis, if flow files are finer than images.
        harmless_folders: Glob patterns for the folders that your adapter may ignore. Any other folder that it does not
            read gives a warning. The default, `("*",)`, never warns, but `summary` still names the unread folders. Set
            None to skip the search for unread folders.

    Example:
        >>> from pairdata.extend import ListedPairs
        >>> class MyFlow(ListedPairs):
        ...     layout = "a.png, b.png and a.flo"
        ...     def list_pairs(self, folder):
        ...         yield {"img1": "a.png", "img2": "b.png", "flow": "a.flo"}
        >>> img1, img2, meta = MyFlow(".").get_pair(0, "flow")
        >>> meta["flow"][0, 100].tolist()
        [-8.0, 0.0]
    """

    layout = "the files that list_pairs looks for"
    is_lazy = False
    flow_samples = 1
    harmless_folders: Sequence[str] | None = ("*",)
    forms_clips = True  # Whether two pairs that name the same image file also get the same pixels from it.
    _has_compared_sizes = False
    _notes: Notes
    _read_folders: Sequence[str]
    _tops: Sequence[str] = ()  # For each scene, the name of a file in the scene's own folder.

    def __init__(
        self, root: StrPath, *, exif: bool = False, levels: PairLevels = None, bands: PairBands = None
    ) -> None:
        self.root = os.path.expanduser(root)
        self.exif = bool(exif)
        self._bands = bands_of_each(bands)
        each = levels_of_each(levels)
        self.levels = each if is_given_for_each(levels) else each[0]
        if not self.is_lazy:
            self.npairs = self._listing.npairs

    def list_pairs(self, folder: Folder) -> Iterable[dict[str, Any]]:
        """List the pairs, as one dict for each. A subclass must define this method.

        A file is given by its name within `folder`. A file of ground truth may also be given as `(name, reader)`, where
        `reader` is a function from a path to an array. These are the keys:

        - `img1`, `img2`: The two images. They are required.
        - `scene`: A name for the pairs that `split` must keep together.
        - `flow`: The flow from image 1 to image 2 in pixels, (H, W, 2), or (H, W) if it is horizontal. For a
            disparity file, give `(name, read_disparity)`, which turns disparity into flow.
        - `flow21`: The backward flow, from image 2 to image 1. It needs `flow`.
        - `mask`: (H, W), set where the ground truth is valid.
        - `occluded`, `occluded21`: (H, W), set where a pixel of image 1, or of image 2, is occluded in the other image.
        - `mask2`: (H, W), set where image 2 is usable.
        - `homography`: (3, 3), from image 1 to image 2, as a file or as the array itself.
        - `corres`: Sparse matches, (N, 2, 2) as [match, image, xy], as a file or as the array itself.
        - `truth`: `(name, reader)` with a reader that returns a `Truth`, or 'unknown' for a pair of a test set.
        - `maps`: Further files that a loader can `carry`, by names that end in 1 or 2, such as `{"seg1": name}`.

        A pair with none of `flow`, `homography`, `corres` and `truth` is taken as aligned, with a flow of zero.

        Args:
            folder: The dataset's folder.

        Returns:
            The dicts, in the order that the dataset should have. The method may be a generator.
        """
        raise NotImplementedError(f"{type(self).__name__} must define list_pairs(folder)")

    def _new_folder(self) -> ListedFolder:
        return ListedFolder(self.root)

    def _list(self, folder: ListedFolder) -> Rows | SceneTable:
        return Rows(map(self._checked, self.list_pairs(folder)))

    def _checked(self, row: Row) -> Row:
        for key in row.keys() - _KEYS:  # With a misspelt key, the pair would be taken as aligned.
            one_of(f"a row of {type(self).__name__}", key, _KEYS)
        row = {key: cell for key, cell in row.items() if cell is not None or key in _TRUTHS}
        if "img1" not in row or "img2" not in row:
            raise TypeError(f"a row of {type(self).__name__} needs 'img1' and 'img2'; got {row!r:.200}")
        for key, cell in row.items():
            expected = _expected_instead(key, cell)
            if expected:
                raise TypeError(f"the {key!r} of the pair {row['img1']!r:.80} must be {expected}, got {cell!r:.80}")
        if ("flow21" in row and "flow" not in row) or ("occluded21" in row and "flow21" not in row):
            raise ValueError(f"the pair {row['img1']!r}: 'flow21' needs a 'flow', and 'occluded21' a 'flow21'")
        if row.get("truth") == "unknown":
            labels = sorted(row.keys() & ({*_MAPS, *_SHAPES} - {"mask2"}))
            if labels:
                raise ValueError(
                    f"the pair {row['img1']!r}: its truth is 'unknown', but it has {labels[0]!r}. Remove one of them."
                )
            row["is_unknown"] = row.pop("truth")
        if "maps" in row:
            row["maps"] = list(row["maps"].items())
        return row

    @lazy
    def _listing(self) -> Any:
        """The rows or scenes that `_list` finds. The first use lists the folder, and gives the dataset's warning."""
        plain, folder = existing_folder(self.root, self.layout), self._new_folder()
        listing = self._list(folder)
        if not listing.npairs:
            raise DataError(f"{self.root}: no pairs found. Expected {self.layout}.{as_hint(folder)}")
        # The loader's policy handles a single missing file. If all sampled files are missing, so is a whole download.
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
        """Do any work that needs the whole listing. It may add notes, since the warning has not been given yet."""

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
        if self.harmless_folders is not None and not self._warns_of_folders():  # The listing skipped this search.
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
            if main == "flow" and self.is_stereo:
                main = "disparity"
            counts[", ".join([main, *extras])] += count
        return counts

    @lazy
    def scene_table(self) -> SceneTable:
        """Internal. The dataset's scenes. Pairs that share an image are in one scene, and edge i is pair i."""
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
        """Internal. Return the dict that `list_pairs` gave for pair `i`."""
        return self._listing[i]

    def map_names(self, i: int) -> list[str]:
        """Internal. Return the names of the maps that a loader can carry for pair `i`."""
        return [name for name, _ in self.row_of(i).get("maps", ())]

    def image_keys(self, i: int) -> list[Hashable]:
        """Internal. Return a key for the pixels of each image of pair `i`: its file, and how the file is read."""
        names = self._listing.names_of_pair(i)[:2]
        if self._has_own_images():
            return [(id(self), self.get_key(2 * i + view), view if self.levels else 0) for view in (0, 1)]
        return list(zip(self.images_in_item(i), self._options_of_pair(names, Store()), strict=True))

    def reads_images_alike(self) -> bool:
        """Internal. Return whether a file gives the same pixels as image 1 and as image 2."""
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
        bands = self._bands[view] if self._bands else None
        return ImageOptions(self.exif, levels_of_each(self.levels)[view], error, bands)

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
                size = self.describe_image(i, replace(request, store=Store())).size
                if size != view.size:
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
        """For each frame of `scene_table`, an index at which `get_image` returns that frame's image."""
        numbers = np.zeros(len(self.scene_table.frames), np.int64)
        numbers[self.scene_table.edges.ravel()] = np.arange(self.nimg)
        return numbers

    def _view_of_file(self, name: str, store: Store, options: ImageOptions) -> View:
        path = joined(os.path.join(self.root, self.img_dir), name)
        return store.image_source(path, options).view()

    def _reader_for(self, key: str, name: str, reader: Reader) -> Reader:
        """Return the function that reads a row's map. A subclass may replace the `reader` that the row names."""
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
            cell = row.get(key)
            if isinstance(cell, list):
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
        files = {plain_name(name): file for name, file in row.get("maps", ())}
        maps: dict[str, Any] = {}
        for name in sorted(request.maps):
            file = files.get(plain_name(name))
            if file is not None:
                size = sizes[carried_label(name).view]
                maps[name] = MapFile(self._path(file), "map", read_map, request.store, "its image", size, ())
        return assemble(*with_maps((view1, view2), maps), parts)
