"""A plug-in that uses `pairdata.extend` to add two datasets, a transform, an effect and a kind of ground truth.

python examples/plugin.py [FOLDER]    writes a small dataset in these formats, checks it and draws a few samples
pairdata viz "PairLoader(Slides('FOLDER'), 128, distort='Lean(), Fog()')" --import examples/plugin.py
"""

import json
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image

from pairdata import CatPairDataset, DemoImages, PairLoader, check, extend, show


def read_sixteenths(path: str) -> np.ndarray:
    """A format of our own: the height and the width, and then x and y for each pixel, all int16, in 1/16 px."""
    with extend.open_file(path) as file:
        height, width = np.frombuffer(file.read(4), "<i2")
        return np.frombuffer(file.read(), "<i2").reshape(height, width, 2) / 16


class Slides(extend.ListedPairs):
    """A dataset with its own flow files."""

    layout = "<scene>/a.jpg, <scene>/b.jpg and <scene>/motion.i16"

    def list_pairs(self, folder: extend.Folder) -> Iterator[dict[str, Any]]:
        for flow in folder.find("*/motion.i16"):
            scene = flow.removesuffix("/motion.i16")
            yield {"img1": f"{scene}/a.jpg", "img2": f"{scene}/b.jpg", "flow": (flow, read_sixteenths), "scene": scene}


class Rail(extend.PosedPairs):
    """A posed dataset: a camera that moves to the right, with depth in millimetres."""

    layout = "<scene>/rail.json, and the images and depth maps that it names"

    def list_scenes(self, folder: extend.Folder) -> Iterator[tuple[list[extend.PosedFrame], Any]]:
        for listing in folder.find("*/rail.json"):
            scene, frames = listing.removesuffix("/rail.json"), []
            with extend.open_file(folder.path(listing)) as file:
                rail = json.load(file)
            for image, depth, metres in rail["stops"]:
                pose = np.eye(4)
                pose[0, 3] = metres
                names = f"{scene}/{image}", f"{scene}/{depth}"
                frames.append(extend.PosedFrame(*names, rail["K"], pose, scene, to_world=True, depth_scale=1000))
            yield frames, [(k, k + 1) for k in range(len(frames) - 1)]


@extend.register
class Lean(extend.GeometricTransform):
    """A geometric transform: shear the rows about the middle one."""

    def draw(self, size: tuple[int, int], rng: np.random.Generator) -> tuple[Any, tuple[int, int]]:
        slope = rng.uniform(-0.3, 0.3)
        return [[1, slope, -slope * (size[1] - 1) / 2], [0, 1, 0], [0, 0, 1]], size


@extend.register
class Fog(extend.Effect):
    """An effect, which runs in the worker or on the device: fade towards white."""

    def draw(self, rng: np.random.Generator) -> list[float]:
        return [rng.uniform(0, 0.5)]

    @staticmethod
    def on_batch(images: torch.Tensor, params: torch.Tensor) -> torch.Tensor:
        return images + (255 - images) * params[:, 0, None, None, None]


class RowShift(extend.Truth):
    """A kind of ground truth: each row has moved sideways by its own amount, as under a rolling shutter."""

    def __init__(self, shifts: np.ndarray) -> None:
        self.shifts = shifts

    def map(self, x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return x + np.interp(y, np.arange(len(self.shifts)), self.shifts), y

    def inverse(self) -> "RowShift":
        return RowShift(-self.shifts)


def read_row_shift(path: str) -> RowShift:
    return RowShift(extend.read_numbers(path).ravel())


class Scans(extend.ListedPairs):
    """A dataset that has `RowShift` as its ground truth."""

    layout = "<scene>/a.jpg, <scene>/rolled.jpg and <scene>/rows.txt"

    def list_pairs(self, folder: extend.Folder) -> Iterator[dict[str, Any]]:
        for rows in folder.find("*/rows.txt"):
            scene = rows.removesuffix("/rows.txt")
            yield {"img1": f"{scene}/a.jpg", "img2": f"{scene}/rolled.jpg", "truth": (rows, read_row_shift)}


def write_scene(folder: Path, picture: np.ndarray) -> None:
    """One scene in all three layouts: a wall 2 m away that moves 10 px to the left, and a copy whose rows sway."""
    folder.mkdir(parents=True)
    first, shifts = picture[:320, 20:420], np.arange(320) // 40
    rolled = np.stack([picture[row, 20 - shift : 420 - shift] for row, shift in enumerate(shifts)])
    for name, pixels in (("a", first), ("b", picture[:320, 30:430]), ("rolled", rolled)):
        Image.fromarray(pixels).save(folder / f"{name}.jpg", quality=95)
    (folder / "motion.i16").write_bytes(np.array([320, 400, *(-160, 0) * 320 * 400], "<i2").tobytes())
    np.savetxt(folder / "rows.txt", shifts)
    Image.fromarray(np.full((320, 400), 2000, np.uint16)).save(folder / "depth.png")
    stops = [("a.jpg", "depth.png", 0), ("b.jpg", "depth.png", 0.05)]
    (folder / "rail.json").write_text(json.dumps({"K": [[400, 0, 199.5], [0, 400, 159.5], [0, 0, 1]], "stops": stops}))


def main(root: Path) -> None:
    for k in range(2):
        write_scene(root / f"scene{k}", np.asarray(DemoImages().get_image(k)))
    pairs = CatPairDataset(Slides(root), Rail(root), Scans(root))
    print(check(pairs, workers=0, progress=False))
    loader = PairLoader(pairs, 160, distort="Lean(), Fog()", seed=0, cache=root / "cache")
    print(loader.plan(0))
    show([loader[i] for i in (0, 2, 4)]).save("pairdata-plugin.png")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1] if len(sys.argv) > 1 else scratch))
