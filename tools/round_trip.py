"""How well the forward-backward test finds occlusion, on scenes in which it is known exactly.

python tools/round_trip.py
"""

from typing import Any

import numpy as np

import pairdata


class BothFlows:
    """The pairs of a dataset with their flow in both directions, but without what it knows of occlusion."""

    def __init__(self, pair: tuple[Any, Any, dict[str, Any]]) -> None:
        self.npairs = 1
        self._pair = pair

    def get_pair(self, i: int, output: Any = ()) -> tuple[Any, Any, dict[str, Any]]:
        return self._pair


def main() -> None:
    images = pairdata.SyntheticPairDataset(pairdata.DemoImages(32), "Scale(480)", "RandomAffine(3, 0.02, 1.05, 0)")
    what = "aflow visible aflow21"
    layered = pairdata.PairLoader(images, distort="RandomOccluders(8)", what=what, norm=None, seed=0)
    hidden = found = seen = wrongly_found = 0
    for exact in layered:
        first, second = (exact[key].permute(1, 2, 0).numpy() for key in ("img1", "img2"))
        flows = {key: np.moveaxis(exact[key], 0, 2) for key in ("aflow", "aflow21")}
        tested = pairdata.PairLoader(BothFlows((first, second, flows)), what="visible occlusion_known")[0]
        x, y = exact["aflow"]
        judged = tested["occlusion_known"] & (np.minimum(x, y) > 0) & (x < second.shape[1] - 1) & (y < len(second) - 1)
        hidden += (judged & ~exact["visible"]).sum()
        found += (judged & ~exact["visible"] & ~tested["visible"]).sum()
        seen += (judged & exact["visible"]).sum()
        wrongly_found += (judged & exact["visible"] & ~tested["visible"]).sum()
    print(f"{found / hidden:.1%} of {hidden:,} occluded pixels are found")
    print(f"{wrongly_found / seen:.2%} of {seen:,} visible pixels are called occluded")


if __name__ == "__main__":
    main()
