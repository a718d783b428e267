import sys

import numpy as np
from PIL import Image

from ..normalize import tensor2img
from ..specs import as_loader, build
from .colours import flow_colours, flow_reach, pull_back

if __name__ == "__main__":
    loader = as_loader(build(sys.argv[1] if len(sys.argv) > 1 else "DemoImages()"))
    rows = []
    for index in range(min(6, len(loader))):
        sample = loader[index]
        img1, img2 = (np.asarray(tensor2img(sample[key])) for key in ("img1", "img2"))
        flow = sample["aflow"] - np.indices(sample["mask"].shape)[::-1]
        mask = np.repeat(sample["mask"][..., None], 3, 2).astype(np.uint8) * 255
        rows.append(
            np.hstack([img1, img2, flow_colours(flow, flow_reach(flow)), mask, pull_back(img2, sample["aflow"])])
        )
    Image.fromarray(np.vstack(rows)).save("pairdata-viz.png")
    print("pairdata-viz.png")
