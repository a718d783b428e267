"""A user's own pairs, listed in a table."""

import os
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np

from ...errors import DataError, MissingError, StrPath
from ...io.maps.depth import read_disparity_of_column
from ...io.maps.flow import ENCODINGS, FlowEncoding
from ...io.maps.masks import MASK_ENCODINGS, MaskEncoding, read_mask_of_column
from ...io.notes import Notes
from ...io.storage.access import kind_of
from ...io.storage.folder import Folder
from ...io.storage.listed_folder import ListedFolder
from ...io.storage.unreadable import archive_advice
from ...io.store import Reader
from ...io.text.matches import read_matches
from ...io.text.numbers import read_homography
from ...io.text.table import plain_name, read_table
from ...transforms.core.arguments import number, numbers, one_of
from ...transforms.core.user_code import users_bugs
from ...truth.pair import Pair
from ..base import Request, overrides
from ..image_options import PairBands, PairLevels
from ..listed.base import ListedPairs
from ..listed.rows import Row, RowOfSameForm, Rows
from ..pairs import Identity, Provenance
from .columns import ENTRIES, LABELLER, PATHS, TEXTS, TRUTH, checked_columns, is_aligned, sort_cells
from .encodings import column_of, read_marked_flow, usual_readers
from .templates import RowTemplate

_MOST_MODELS = 1000
_SAMPLED_ROWS = 200
_TAKEN_AS_ALIGNED = (
    "rows with no ground truth are taken for aligned pairs, so use `columns` to say what each unknown column means, or "
    "to ignore it with None"
)

_EMPTY_TRUTH = "rows whose ground truth is empty are taken for aligned pairs, with a flow of zero"


class PairList(ListedPairs):
    """Your own pairs, listed in a CSV or JSON Lines table with one row for each pair.

    ```text
    img1,img2,flow,mask,scene
    walk/0.png,walk/1.png,walk/0.flo,walk/0_valid.png,walk
    park/0.png,park/1.png,park/0.flo,,park
    ```

    In JSON Lines, a row is `{"img1": "walk/0.png", "img2": "walk/1.png", "flow": "walk/0.flo"}`. Paths are relative to
    the table, or absolute. Only `img1` and `img2` are required, and any other cell may be empty.

    These columns give the ground truth. **A row with none is taken as an aligned pair**, with a flow of zero.

    - `flow`: A file of displacements from image 1 to image 2, in pixels, in any format of `read_flow`.
    - `disparity`: A file with the disparity of image 1, the left image: pixel x matches x - disparity in image 2. It
      may be a 16-bit PNG, PFM, .npy or another file of numbers. A row cannot have both `flow` and `disparity`.
    - `homography`: The (3, 3) matrix from pixels of image 1 to pixels of image 2, with the centre of the first pixel at
      (0, 0). The cell names a text or .npy file, or holds the nine numbers row by row, or six for an affine map.
    - `h11` to `h33`: The same matrix with one column for each entry. `h13` and `h23` alone give a shift.
    - `corres`: A text or .npy file of sparse matches, with one row of x1, y1, x2, y2 in pixels for each match.
    - `truth`: The word `unknown` marks a pair that has no ground truth and is not aligned, as in a test set.

    These columns name masks, which are images or arrays of the same size as their image:

    - `mask`: Set where the ground truth of image 1 is valid. `invalid` is its opposite.
    - `occluded`: Set where a pixel of image 1 is occluded in image 2.
    - `mask2`: Set where image 2 is usable.

    These columns describe the pair:

    - `scene`: A name for the pairs that `split` must keep together, and that `balanced` counts as one scene.
    - `model_labelled_by`: The name of the model that made the row's labels. The sample's `source` then says so.
    - Any other name that ends in 1 or 2, such as `seg1`: The file of a map on that image, which a loader can `carry`.

    Any other column gives a warning if it might affect the labels, and an error if it looks like ground truth.

    Args:
        file: The path of the table. It may be in a zip file, or at a URL.
        disparity_scale: The number of stored units in one pixel of disparity. With None, it is 256 for a 16-bit PNG,
            as in KITTI, and 1 for floats. A negative scale reverses the sign of the stored values.
        exif: As in `ListedPairs`.
        levels: As in `ListedPairs`.
        columns: A dict from your column names to the names above, such as `{"H": "homography", "preview": None}`,
            where None ignores a column. It also renames the columns in files of matches, to 'x1', 'y1', 'x2' and 'y2'.
        no_data: One or more stored values that mark holes in disparity and flow files, such as 0 or `(0, 255)`. A flow
            vector is a hole if both of its components have such a value. With None, pairdata guesses whether 0 or a
            negative value marks the holes of a disparity file. Pass `()` if zero and negative disparities are real.
            NaN, infinity and customary markers such as -9999 are always holes.
        flow_encoding: The encoding of the flow files: 'kitti', 'dsec', 'vkitti', 'kubric', 'tartanair', 'aachen',
            'parallel-domain' or 'pfm'. With None, the content decides, as in `read_flow`.
        mask_encoding: Which pixels of a mask are set: those that are 'nonzero', 'bright' (in the upper half of the
            range), opaque by their 'alpha', or not at 'index' 0 of a palette. With None, the content decides, and an
            ambiguous mask is refused.
        bands: As in `ListedPairs`.

    Example:
        >>> from pairdata import PairList
        >>> with open("table.csv", "w") as table:
        ...     print("img1,img2,flow", file=table)
        ...     print("a.png,b.png,a.flo", file=table)
        >>> img1, img2, meta = PairList("table.csv").get_pair(0, "flow")
        >>> meta["flow"].shape, meta["flow"][0, 100].tolist()
        ((300, 300, 2), [-8.0, 0.0])
    """

    harmless_folders = None

    def __init__(
        self,
        file: StrPath,
        *,
        disparity_scale: float | None = None,
        exif: bool = False,
        levels: PairLevels = None,
        columns: Mapping[str, str | None] | None = None,
        no_data: float | Iterable[float] | None = None,
        flow_encoding: FlowEncoding | None = None,
        mask_encoding: MaskEncoding | None = None,
        bands: PairBands = None,
    ) -> None:
        self._file = os.path.expanduser(file)
        if kind_of(self._file) != "file":
            expected = "Expected a CSV or JSON Lines table with img1 and img2."
            raise MissingError(f"{self._file}: no such file. {expected} {archive_advice(self._file)}".strip())
        if disparity_scale is not None:
            signed_scale = number("disparity_scale", disparity_scale, -np.inf)
            number("disparity_scale, without its sign,", abs(signed_scale), 1e-6)
        self._columns, self._match_columns = checked_columns({} if columns is None else columns)
        self._disparity: dict[str, Any] = {
            "scale": None if disparity_scale is None else float(disparity_scale),
            "markers": None if no_data is None else numbers("no_data", no_data),
        }
        self._flow_encoding = None if flow_encoding is None else one_of("flow_encoding", flow_encoding, ENCODINGS)
        self._mask_encoding = None if mask_encoding is None else one_of("mask_encoding", mask_encoding, MASK_ENCODINGS)
        self._doubtful: set[str] = set()  # Columns that may be ground truth, unless a loader carries them as maps.
        self.layout = f"the files named in the rows of {self._file}"
        super().__init__(os.path.dirname(self._file) or ".", exif=exif, levels=levels, bands=bands)

    def list_pairs(self, folder: Folder) -> Iterator[Row]:
        return self._read(folder, quickly=False)

    def _list(self, folder: ListedFolder) -> Any:
        return super()._list(folder) if overrides(self, PairList, "list_pairs") else Rows(self._read(folder, True))

    def _read(self, folder: Folder, quickly: bool) -> Iterator[Any]:
        """Yield the rows. With `quickly`, they are already checked, and most are a `RowOfSameForm`."""
        mask = partial(read_mask_of_column, encoding=self._mask_encoding)
        disparity = partial(read_disparity_of_column, **self._disparity)
        flow = partial(read_marked_flow, encoding=self._flow_encoding, markers=self._disparity["markers"])
        readers: dict[str, tuple[str, Reader]] = {  # For each column: its key in a row, and its reader.
            "flow": ("flow", flow),
            "disparity": ("flow", disparity),
            "homography": ("homography", read_homography),
            "corres": ("corres", partial(read_matches, columns=self._match_columns)),
            "invalid": ("mask", partial(mask, invert=True)),
            **{key: (key, mask) for key in ("mask", "occluded", "mask2")},
        }
        models: dict[tuple[str, ...], RowTemplate | None] = {}
        used, endings, declared = set[str](), set[str](), set(self._columns.values())
        noted = set[tuple[str, bool]]()
        ignored = [name for name, meaning in self._columns.items() if meaning is None]
        folder.notes.unused("column", ignored, harmless=["*"])
        header: set[str] = set()
        first_aligned_line = None
        for line, cells in read_table(self._file, ("img1", "img2"), self._columns, header):
            form = tuple(cells)
            model = models.get(form)
            names = None if model is None else model.names_in(cells)
            if model is not None and names:
                if model.disparity is not None:
                    endings.add(f".{cells[model.disparity].rpartition('.')[2].lower()}")
                yield RowOfSameForm(model.row, names)
                continue
            try:
                known = sort_cells(cells, folder, declared)
                row = _as_row(known, readers, folder)
            except ValueError as error:
                raise DataError(f"{self._file}, line {line}: {error}") from error
            used.update(known)
            if first_aligned_line is None and is_aligned(known):
                first_aligned_line = line
            for name, matters in known["unused"].items():
                if (name, matters) not in noted:
                    noted.add((name, matters))
                    folder.notes.unused("column", [name], [] if matters else ["*"], f"line {line}")
                    if matters and is_aligned(known):
                        folder.notes.caution(_TAKEN_AS_ALIGNED)
            for name in known.get("maps", ()):
                if (name, False) not in noted:
                    noted.add((name, False))
                    folder.notes.convention("map to carry", name, "read from the files")
            self._doubtful.update(known.get("doubtful", ()))
            endings.add(os.path.splitext(known.get("disparity", ""))[1].lower())
            if quickly:
                row = self._checked(row)
                if form not in models and len(models) < _MOST_MODELS:
                    models[form] = RowTemplate.of(row, form, known)
            yield row
        self._check_options(used)
        meanings = {self._columns.get(plain_name(name), plain_name(name)) for name in header}
        if first_aligned_line is not None and ("matrix" in used or not meanings.isdisjoint((*TRUTH, *ENTRIES))):
            folder.notes.caution(_EMPTY_TRUTH, f"first in line {first_aligned_line}")
        kinds_of_truth = used & {*TRUTH, "matrix"}
        self.is_stereo = kinds_of_truth == {"disparity"}
        has_mixed_disparities = ".png" in endings and endings - {".png", ""}
        if self._disparity["scale"] not in (None, 1) and has_mixed_disparities:
            disparity.keywords["scales_floats"] = False
            folder.notes.caution(
                "it has disparities of several kinds: disparity_scale is applied to whole numbers only, and floats are "
                "taken as pixels. To scale those too, list them in a table of their own"
            )

    def _after_listing(self, notes: Notes) -> None:
        indices = np.unique(np.linspace(0, self._listing.npairs - 1, _SAMPLED_ROWS).astype(int))
        sampled = [self._listing[i] for i in indices]
        self._usual_readers = usual_readers(sampled, self._path, notes)

    def _reader_for(self, key: str, name: str, reader: Reader) -> Reader:
        return self._usual_readers.get(column_of(key, name, reader), reader)

    def _checked(self, row: Row) -> Row:
        if LABELLER not in row:
            return super()._checked(row)
        return {LABELLER: row[LABELLER], **super()._checked({key: row[key] for key in row if key != LABELLER})}

    def identify_pair(self, i: int, epoch: int) -> Identity:
        identity, model = super().identify_pair(i, epoch), self._listing[i].get(LABELLER)
        if model is None:
            return identity
        return identity._replace(origin=f"{identity.origin} (model-labelled by {model})", labelled_by=model)

    def provenance(self, i: int) -> Provenance:
        found = super().provenance(i)._replace(options={"exif": self.exif})
        if overrides(self, PairList, "list_pairs"):  # Its pairs may not be the table's rows.
            return found
        options = {
            "disparity_scale": self._disparity["scale"],
            "exif": self.exif,
            "levels": self.levels,
            "columns": {**self._columns, **self._match_columns},
            "no_data": self._disparity["markers"],
            "flow_encoding": self._flow_encoding,
            "mask_encoding": self._mask_encoding,
            "bands": self._bands,
        }
        return found._replace(options=options, table=self._file)

    def lines_of(self, indices: Collection[int]) -> dict[int, int]:
        """Internal. Return the line number in the table of each of the given pairs. The table is read once."""
        rows = enumerate(read_table(self._file, ("img1", "img2"), self._columns))
        return {index: line for index, (line, _) in rows if index in indices}

    def map_names(self, i: int) -> list[str]:
        doubtful = set(map(plain_name, self._doubtful))
        return [name for name in super().map_names(i) if plain_name(name) not in doubtful]

    def describe_pair(self, i: int, request: Request) -> Pair:
        carried = set(map(plain_name, request.maps))
        unclaimed = sorted(name for name in self._doubtful if plain_name(name) not in carried)
        if unclaimed:
            with users_bugs():  # Every pair would fail alike, so the loader must not try a replacement.
                raise DataError(
                    f"{self._file}: unknown column {unclaimed[0]!r}. It may be the ground truth of rows that have "
                    "none. If it is a further map, name it in the loader's `carry`, or pass "
                    f"columns={{{unclaimed[0]!r}: "
                    f"{unclaimed[0]!r}}}. Otherwise give its meaning in `columns`, or None to ignore it."
                )
        return super().describe_pair(i, request)

    def _check_options(self, used: set[str]) -> None:
        for name, is_given, columns in (
            ("disparity_scale", self._disparity["scale"] is not None, ["disparity"]),
            ("no_data", self._disparity["markers"] is not None, ["disparity", "flow"]),
            ("flow_encoding", self._flow_encoding, ["flow"]),
            ("mask_encoding", self._mask_encoding, ["mask", "invalid", "occluded", "mask2"]),
            ("columns", self._match_columns, ["corres"]),
        ):
            if used and is_given and not used & set(columns):
                raise DataError(
                    f"{self._file}: {name} would have no effect, since no row has a {columns[0]}. Leave it out."
                )


def _as_row(cells: Mapping[str, Any], readers: Mapping[str, tuple[str, Reader]], folder: Folder) -> Row:
    row: Row = {key: str(cells[key]) for key in TEXTS if key in cells}
    for column in PATHS:
        if column in cells or column in ("img1", "img2"):
            if column not in cells:
                raise ValueError(f"{column} is empty")
            path = cells[column]
            if not isinstance(path, str) or "\n" in path or len(path) > 2000:
                raise ValueError(f"{column} must be a path, got {path!r:.80}")
            key, reader = readers.get(column, (column, None))
            if key in row:
                raise ValueError(f"a row may have {key!r} or {column!r}, not both")
            name = _on_disk(path.replace("\\", "/"), folder)
            row[key] = name if reader is None else (name, reader)
    if "truth" in cells:
        row["truth"] = cells["truth"]
    if "maps" in cells:
        row["maps"] = {name: _on_disk(path.replace("\\", "/"), folder) for name, path in cells["maps"].items()}
    if "matrix" in cells:
        row["homography"] = cells["matrix"]
    return row


def _on_disk(name: str, folder: Folder) -> str:
    """Return the spelling of a name that exists on disk. macOS stores an accented letter as two characters."""
    if name.isascii():
        return name
    for spelling in (name, unicodedata.normalize("NFC", name), unicodedata.normalize("NFD", name)):
        if folder.kind(spelling):
            return spelling
    return name
