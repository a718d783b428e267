"""Labels as colours."""

import cv2
import numpy as np

from ..transforms.matrices import Array, inside

UNKNOWN = (40, 40, 46)


def flow_reach(flow: Array) -> float:
    """The length, in pixels, that gets full colour: a high percentile, so that outliers do not bleach the rest."""
    lengths = np.hypot(*flow)[np.isfinite(flow[0])]
    return max(float(np.percentile(lengths, 99)), 1.0) if lengths.size else 1.0


def flow_colours(flow: Array, reach: float) -> Array:
    """(2, H, W) displacements as (H, W, 3) uint8: hue is direction, saturation is length, and unknown is dark."""
    u, v = np.nan_to_num(flow.astype(np.float32))
    hsv = np.stack([np.degrees(np.arctan2(v, u)) % 360, np.minimum(np.hypot(u, v) / reach, 1), np.ones_like(u)], -1)
    colours = np.rint(cv2.cvtColor(hsv.astype(np.float32), cv2.COLOR_HSV2RGB) * 255).astype(np.uint8)
    colours[np.isnan(flow[0])] = UNKNOWN
    return colours


def pull_back(image2: Array, aflow: Array) -> Array:
    """(H2, W2, 3) image 2 on the grid of image 1, and dark where it has nothing to show."""
    shown = inside(aflow[0], aflow[1], image2.shape[1::-1])
    x, y = np.where(shown, aflow, 0).astype(np.float32)
    pulled = cv2.remap(image2, x, y, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)
    pulled[~shown] = UNKNOWN
    return pulled
