"""A dataset of your own: written, checked and viewed.

python examples/own_data.py
pairdata check "Panning(backwards=True)" --import examples/own_data.py
"""

from typing import Any

import numpy as np

from pairdata import DemoImages, PairLoader, check, show


class Panning:
    """A camera that pans over a scene. Any object with `npairs` and `get_pair` is a pair dataset."""

    def __init__(self, backwards: bool = False) -> None:
        self.scenes, self.npairs = DemoImages(4), 4
        self.sign = -1 if backwards else 1  # A wrong sign shows how `check` reports a mistake.

    def get_pair(self, i: int, output: Any = ()) -> tuple[np.ndarray, np.ndarray, dict[str, np.ndarray]]:
        scene, dx, dy = np.asarray(self.scenes.get_image(i)), 10 + 5 * i, 7
        img1, img2 = scene[:400, :400], scene[dy : dy + 400, dx : dx + 400]
        # The camera moves right and down, so the scene moves left and up.
        return img1, img2, {"flow": self.sign * np.full((400, 400, 2), (-dx, -dy), np.float32)}


def main() -> None:
    print(check(Panning()))
    print("\nWith the flow's sign wrong:")
    print(check(Panning(backwards=True)))

    loader = PairLoader(Panning(), crop=192, distort="RandomRotation(20), PixelNoise()", seed=0)
    show(list(loader)).save("pairdata-own-data.png")
    print("\nWhat the network sees is in pairdata-own-data.png")


if __name__ == "__main__":
    main()
