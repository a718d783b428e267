"""The distractor images of Revisiting Oxford and Paris (revisitop1m), as R2D2 uses them."""

from collections.abc import Iterator

from ...extend import IMAGE_ENDINGS, Folder, IntensityRange, ListedImages, StrPath, read_lines, whole_number


class RandomWebImages(ListedImages):
    """The distractor images of Revisiting Oxford and Paris (revisitop1m), as single images with no ground truth.

    Use `auto_pairs` or `SyntheticPairDataset` to make pairs from them. Some of the files cannot be decoded, and a
    loader replaces their pairs with other pairs. `pairdata.web_images` is a lazy instance with groups 0 to 51. No pip
    extra is needed.

    The download has 4,096 folders, which are named `000` to `fff` in hexadecimal. They are chosen in groups of four:
    group i has the folders 4i to 4i + 3.

    ```text
    000/<name>.jpg          or jpg/000/<name>.jpg
    ...
    fff/<name>.jpg
    image_list_<i>.txt      (optional) the file names of group i, which are then used without listing its folders
    ```

    Args:
        start: The first group.
        end: The group after the last. The default takes all 1,024 groups. Missing folders are skipped.
        root: The download's folder.
        exif: Whether images are turned upright by their EXIF data.
        levels: As in `ListedPairs`.
        lazy: Whether to list the files at first use, and not when the dataset is made.

    Example:
        >>> from pairdata import RandomWebImages
        >>> images = RandomWebImages(1, 2, "data/revisitop1m")
        >>> sorted({images.get_key(i).split("/")[-2] for i in range(len(images))})
        ['004', '005', '006', '007']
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
            listed = f"image_list_{group}.txt"
            if folder.kind(listed):
                yield from sorted(f"{prefix}{name[:3]}/{name}" for _, name in read_lines(folder.path(listed)))
                continue
            for part in (f"{prefix}{number:03x}" for number in range(4 * group, 4 * group + 4)):
                if folder.kind(part) == "folder":
                    yield from (f"{part}/{name}" for name in folder.files(part, IMAGE_ENDINGS))


web_images = RandomWebImages(0, 52, lazy=True)
