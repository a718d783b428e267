"""Jittered pairs for consumers whose cameras have no skew."""

import numpy as np

from ..datasets.base import Request
from ..datasets.synthetic import TransformedPairs
from ..transforms.geometry.matrices import about_centre
from ..transforms.rendering.view import View
from ..truth.frame import Frame
from ..truth.pair import Pair


class SkewFreePairs(TransformedPairs):
    """`TransformedPairs`, except that a sample which is to have a K is sheared until that has no skew."""

    def describe_pair(self, i: int, request: Request) -> Pair:
        pair = super().describe_pair(i, request)
        if not request.pinhole or pair.truth.frames is None:
            return pair
        return pair.with_views(*map(_without_skew, pair.views, pair.truth.frames))


def _without_skew(view: View, frame: Frame) -> View:
    if (matrix := view.view_from_original.matrix) is None:  # After an elastic warp there is no K.
        return view
    # The projection is K @ R. Its second row, less the part along the third, is fy times the camera's downward axis;
    # and the first row has as much of that axis as K has skew.
    first, second, third = matrix @ frame.camera.intrinsics
    down = second - (second @ third) / (third @ third) * third
    lean = (first @ down) / (down @ down)
    zoom = 1 + abs(lean) * view.size[1] / view.size[0]  # Just enough that the shear brings in no fill.
    return view.warped(about_centre(np.array([[zoom, -zoom * lean, 0], [0, zoom, 0], [0, 0, 1]]), view.size))
