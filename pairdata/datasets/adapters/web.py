"""The distractor images of Revisiting Oxford and Paris (revisitop1m), as R2D2 uses them."""

from collections.abc import Iterator

from ...extend import IMAGE_ENDINGS, Folder, IntensityRange, ListedImages, StrPath, read_lines, whole_number


class RandomWebImages(ListedImages):
    """Groups `start` to `end` (exclusive) of revisitop1m; group i is the four folders 4i to 4i+3, named in hex.

    Some of its files cannot be decoded; a loader replaces their pairs. With `lazy`, the disk is read at first use.
    """

    has_bad_files = True

    def __init__(
        self,
        start: int = 0,
        end: int = 1024,
        root: StrPath = "data/revisitop1m",
        *,
        exif: bool = True,
        levels: IntensityRange = None,
        lazy: bool = False,
    ) -> None:
        self._groups = range(whole_number("start", start), whole_number("end", end, start + 1))
        self.layout = f"folders 000 to fff of images, with some in groups {start} to {end}"
        super().__init__(root, exif=exif, levels=levels, lazy=lazy)

    def list_images(self, folder: Folder) -> Iterator[str]:
        prefix = "jpg/" if folder.kind("jpg") == "folder" else ""
        for group in self._groups[:1024]:
            if folder.kind(listed := f"image_list_{group}.txt"):
                yield from sorted(f"{prefix}{name[:3]}/{name}" for _, name in read_lines(folder.path(listed)))
                continue
            for part in (f"{prefix}{number:03x}" for number in range(4 * group, 4 * group + 4)):
                if folder.kind(part) == "folder":
                    yield from (f"{part}/{name}" for name in folder.files(part, IMAGE_ENDINGS))


web_images = RandomWebImages(0, 52, lazy=True)
