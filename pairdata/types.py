"""Types for annotating your own code, so that an editor completes the keys of samples and batches.

At run time, samples and batches are plain dicts. Each type lists every key that is possible, but a dict holds only the
images and the keys that the loader's `what` names. The maps of `PairLoader(carry=...)` have names of your own, which a
type checker cannot know: to read those maps, annotate the batch as `Mapping[str, Any]`.

Positions are (x, y) in pixels, and the centre of the top-left pixel is (0, 0). H and W are the height and the width of
the crop. "Fill" is the black area of a crop that lies outside the source image.
"""

from typing import TypedDict

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from .datasets.interfaces import ImageSource, PairSource

__all__ = ["Batch", "ImageSource", "MultiViewBatch", "MultiViewSample", "PairSource", "Sample"]


class Sample(TypedDict):
    """One pair from a `PairLoader`. The images are tensors, and the other values are NumPy arrays or plain values.

    The keys that end in 21 lead from `img2` to `img1`. They are known for homographies, sparse matches, pairs with two
    depth maps and datasets with backward flow. For other pairs they are NaN or false.

    Attributes:
        img1: float32 (3, H, W). The first image in RGB, after the loader's `norm`. It is uint8 with `norm=None`.
        img2: float32 (3, H, W). The second image, in the same form.
        aflow: float32 (2, H, W). Absolute flow: the position (x, y) in `img2` of each pixel of `img1`. It is NaN where
            the position is unknown, and may point outside `img2`.
        flow: float32 (2, H, W). Optical flow: `aflow` minus the pixel's own position. It is NaN where `aflow` is.
        mask: bool (H, W). True exactly where `aflow` is finite. It is false on fill.
        visible: bool (H, W). True where the pixel lands on a real part of `img2`, and is not known to be occluded.
        no_match: bool (H, W). True where the ground truth is known, but the pixel is occluded or out of view.
        occlusion_known: bool (H, W). True where the ground truth settles whether the pixel is visible. Supervise a
            covisibility or occlusion head only there.
        aflow21: float32 (2, H, W). The position in `img1` of each pixel of `img2`, or NaN where it is unknown.
        mask21: bool (H, W). True exactly where `aflow21` is finite.
        visible21: bool (H, W). As `visible`, for the pixels of `img2`.
        no_match21: bool (H, W). As `no_match`, for the pixels of `img2`.
        occlusion_known21: bool (H, W). As `occlusion_known`, for the pixels of `img2`.
        real1: bool (H, W). True where a pixel of `img1` is not fill, and the dataset has not marked it to be ignored.
        real2: bool (H, W). The same for `img2`.
        homography: float32 (3, 3). Maps pixels of `img1` to `img2`, and has 1 as its last entry. It is NaN if the pair
            has no homography, and after an elastic warp or occluders.
        corres: float32 (N, 2, 2). The dataset's sparse matches that lie inside both crops, indexed as
            `[match, image, xy]`.
        K1: float32 (3, 3). The intrinsics of the crop `img1`. It is NaN without cameras, and after an elastic warp. A
            tilt gives it skew, and a flip makes fx negative.
        K2: float32 (3, 3). The same for `img2`.
        T_1to2: float32 (4, 4). The relative pose, which maps points from camera 1's coordinates to camera 2's. It is
            NaN without cameras, and after an elastic warp.
        depth1: float32 (H, W). The depth of `img1` along its optical axis, in the dataset's unit. It is 0 where the
            depth is unknown.
        depth2: float32 (H, W). The same for `img2`.
        overlap: float. The overlap of the two crops, from 0 to 1, or NaN if the pair has no pixel-wise ground truth.
        index: int. The index of the pair that was delivered, which differs from the index asked for if the loader
            replaced the pair.
        name: str. The names of the two images, joined by " -> ".
        source: str. The name of the dataset that the pair comes from.
        scene: str. The pair's scene. A dataset's `split` keeps each scene in one part.
        source_from_img1: float32 (3, 3). The homography that maps pixels of `img1` to its image file, with 1 as its
            last entry. It is NaN after an elastic warp, and if lens distortion was removed.
        source_from_img2: float32 (3, 3). The same for `img2`.
        size1: int64 (2,). The (width, height) of the first image file. If the dataset applies the EXIF orientation,
            this key and `source_from_img1` refer to the upright image.
        size2: int64 (2,). The same for the second image file.

    Example:
        >>> from pairdata import DemoImages, PairLoader, auto_pairs
        >>> from pairdata.types import Sample
        >>> sample: Sample = PairLoader(auto_pairs(DemoImages(1)), crop=(48, 64), what="flow mask")[0]
        >>> sorted(sample)
        ['flow', 'img1', 'img2', 'mask']
    """

    img1: Tensor
    img2: Tensor
    aflow: NDArray[np.float32]
    flow: NDArray[np.float32]
    mask: NDArray[np.bool_]
    visible: NDArray[np.bool_]
    no_match: NDArray[np.bool_]
    occlusion_known: NDArray[np.bool_]
    aflow21: NDArray[np.float32]
    mask21: NDArray[np.bool_]
    visible21: NDArray[np.bool_]
    no_match21: NDArray[np.bool_]
    occlusion_known21: NDArray[np.bool_]
    real1: NDArray[np.bool_]
    real2: NDArray[np.bool_]
    homography: NDArray[np.float32]
    corres: NDArray[np.float32]
    K1: NDArray[np.float32]
    K2: NDArray[np.float32]
    T_1to2: NDArray[np.float32]
    depth1: NDArray[np.float32]
    depth2: NDArray[np.float32]
    overlap: float
    index: int
    name: str
    source: str
    scene: str
    source_from_img1: NDArray[np.float32]
    source_from_img2: NDArray[np.float32]
    size1: NDArray[np.int64]
    size2: NDArray[np.int64]


class Batch(TypedDict):
    """B pairs from a `PairLoader`, as `threaded_loader` and `collate` give them. `Sample` says more about each key.

    If the loader has no crop and the pairs differ in size, the images and maps are lists of B tensors.

    Attributes:
        img1: float32 (B, 3, H, W). The first images in RGB, after the loader's `norm`. They are uint8 with `norm=None`.
        img2: float32 (B, 3, H, W). The second images, in the same form.
        aflow: float32 (B, 2, H, W). The position (x, y) in `img2` of each pixel of `img1`, or NaN where it is unknown.
        flow: float32 (B, 2, H, W). Optical flow: `aflow` minus the pixel's own position.
        mask: bool (B, H, W). True exactly where `aflow` is finite.
        visible: bool (B, H, W). True where the pixel lands on a real part of `img2`, and is not known to be occluded.
        no_match: bool (B, H, W). True where the ground truth is known, but the pixel is occluded or out of view.
        occlusion_known: bool (B, H, W). True where the ground truth settles whether the pixel is visible.
        aflow21: float32 (B, 2, H, W). The position in `img1` of each pixel of `img2`, or NaN where it is unknown.
        mask21: bool (B, H, W). True exactly where `aflow21` is finite.
        visible21: bool (B, H, W). As `visible`, for the pixels of `img2`.
        no_match21: bool (B, H, W). As `no_match`, for the pixels of `img2`.
        occlusion_known21: bool (B, H, W). As `occlusion_known`, for the pixels of `img2`.
        real1: bool (B, H, W). True where a pixel of `img1` is neither fill nor marked to be ignored.
        real2: bool (B, H, W). The same for `img2`.
        homography: float32 (B, 3, 3). Maps pixels of `img1` to `img2`. It is NaN for a pair that has no homography.
        corres: list of B float32 tensors (N, 2, 2). Each pair's sparse matches, indexed as `[match, image, xy]`.
        K1: float32 (B, 3, 3). The intrinsics of the crops `img1`, or NaN for a pair without cameras.
        K2: float32 (B, 3, 3). The same for `img2`.
        T_1to2: float32 (B, 4, 4). Maps points from camera 1's coordinates to camera 2's. It is NaN without cameras.
        depth1: float32 (B, H, W). The depth of `img1` along its optical axis, or 0 where it is unknown.
        depth2: float32 (B, H, W). The same for `img2`.
        overlap: float64 (B,). The overlap of each pair's crops, from 0 to 1, or NaN without pixel-wise ground truth.
        index: int64 (B,). The indices of the pairs that were delivered.
        name: list of B strings. The names of each pair's images, joined by " -> ".
        source: list of B strings. The name of each pair's dataset.
        scene: list of B strings. Each pair's scene.
        source_from_img1: float32 (B, 3, 3). Maps pixels of `img1` to its image file, or is NaN if no homography does.
        source_from_img2: float32 (B, 3, 3). The same for `img2`.
        size1: int64 (B, 2). The (width, height) of the first image files.
        size2: int64 (B, 2). The same for the second image files.

    Example:
        >>> from pairdata import DemoImages, PairLoader, auto_pairs, threaded_loader
        >>> from pairdata.types import Batch
        >>> def labelled_pixels(batch: Batch) -> int:
        ...     return int(batch["mask"].sum())
        >>> loader = PairLoader(auto_pairs(DemoImages(2)), crop=32, seed=0)
        >>> [labelled_pixels(batch) for batch in threaded_loader(loader, batch_size=2)]
        [2048]
    """

    img1: Tensor
    img2: Tensor
    aflow: Tensor
    flow: Tensor
    mask: Tensor
    visible: Tensor
    no_match: Tensor
    occlusion_known: Tensor
    aflow21: Tensor
    mask21: Tensor
    visible21: Tensor
    no_match21: Tensor
    occlusion_known21: Tensor
    real1: Tensor
    real2: Tensor
    homography: Tensor
    corres: list[Tensor]
    K1: Tensor
    K2: Tensor
    T_1to2: Tensor
    depth1: Tensor
    depth2: Tensor
    overlap: Tensor
    index: Tensor
    name: list[str]
    source: list[str]
    scene: list[str]
    source_from_img1: Tensor
    source_from_img2: Tensor
    size1: Tensor
    size2: Tensor


class MultiViewSample(TypedDict):
    """One sample from a `MultiViewLoader`, with S views, L links and N tracks.

    A link is an ordered pair of views that has dense labels. The images are a tensor, and the other values are NumPy
    arrays or plain values.

    Attributes:
        images: float32 (S, 3, H, W). The views in RGB, after the loader's `norm`. They are uint8 with `norm=None`.
        real: bool (S, H, W). True where a pixel is not fill, and the dataset has not marked it to be ignored.
        depth: float32 (S, H, W). The depth along each view's optical axis, in the dataset's unit. It is 0 where the
            depth is unknown, and everywhere in a view that has no `K`.
        points: float32 (S, H, W, 3). Each pixel's 3D point in the dataset's world, or NaN where it is unknown.
        K: float32 (S, 3, 3). The intrinsics of the crops. It is NaN for clips and photographs, and after an elastic
            warp.
        cam_from_world: float32 (S, 4, 4). The world-to-camera poses. They are NaN where `K` is.
        links: int64 (L, 2). The first and the second view of each link. It comes with any of the next five keys.
        aflow: float32 (L, 2, H, W). The position (x, y) in a link's second view of each pixel of its first view, or NaN
            where the position is unknown.
        flow: float32 (L, 2, H, W). Optical flow: `aflow` minus the pixel's own position.
        mask: bool (L, H, W). True exactly where `aflow` is finite.
        visible: bool (L, H, W). True where the pixel lands on a real part of the second view, and is not known to be
            occluded.
        occlusion_known: bool (L, H, W). True where the ground truth settles whether the pixel is visible.
        tracks: float32 (S, N, 2). The position (x, y) in each view of N pixels of view 0, or NaN where it is unknown.
            In a posed scene, an occluded point still has a position. It comes with the loader's `tracks=N`.
        track_visible: bool (S, N). True where a track's point is visible. It comes with `tracks`.
        track_occlusion_known: bool (S, N). True where the ground truth settles whether a track's point is visible.
        index: int. The index of the sample that was delivered.
        name: str. The names of the images, joined by " -> ".
        scene: str. The scene that the views show.
        source: str. The name of the dataset that the sample comes from.

    Example:
        >>> from pairdata import DemoImages, MultiViewLoader
        >>> from pairdata.types import MultiViewSample
        >>> sample: MultiViewSample = MultiViewLoader(DemoImages(1), views=3, crop=32)[0]
        >>> sample["links"].tolist()
        [[0, 1], [0, 2]]
    """

    images: Tensor
    real: NDArray[np.bool_]
    depth: NDArray[np.float32]
    points: NDArray[np.float32]
    K: NDArray[np.float32]
    cam_from_world: NDArray[np.float32]
    links: NDArray[np.int64]
    aflow: NDArray[np.float32]
    flow: NDArray[np.float32]
    mask: NDArray[np.bool_]
    visible: NDArray[np.bool_]
    occlusion_known: NDArray[np.bool_]
    tracks: NDArray[np.float32]
    track_visible: NDArray[np.bool_]
    track_occlusion_known: NDArray[np.bool_]
    index: int
    name: str
    scene: str
    source: str


class MultiViewBatch(TypedDict):
    """B samples from a `MultiViewLoader`, with S views, L links and N tracks. `MultiViewSample` says more of each key.

    Attributes:
        images: float32 (B, S, 3, H, W). The views in RGB, after the loader's `norm`. They are uint8 with `norm=None`.
        real: bool (B, S, H, W). True where a pixel is neither fill nor marked to be ignored.
        depth: float32 (B, S, H, W). The depth along each view's optical axis, or 0 where it is unknown.
        points: float32 (B, S, H, W, 3). Each pixel's 3D point in the dataset's world, or NaN where it is unknown.
        K: float32 (B, S, 3, 3). The intrinsics of the crops, or NaN for a sample without cameras.
        cam_from_world: float32 (B, S, 4, 4). The world-to-camera poses, or NaN for a sample without cameras.
        links: int64 (B, L, 2). The first and the second view of each link. All samples have the same links.
        aflow: float32 (B, L, 2, H, W). The position (x, y) in a link's second view of each pixel of its first view, or
            NaN where the position is unknown.
        flow: float32 (B, L, 2, H, W). Optical flow: `aflow` minus the pixel's own position.
        mask: bool (B, L, H, W). True exactly where `aflow` is finite.
        visible: bool (B, L, H, W). True where the pixel lands on a real part of the second view, and is not known to be
            occluded.
        occlusion_known: bool (B, L, H, W). True where the ground truth settles whether the pixel is visible.
        tracks: float32 (B, S, N, 2). The position (x, y) in each view of N pixels of view 0, or NaN where unknown.
        track_visible: bool (B, S, N). True where a track's point is visible.
        track_occlusion_known: bool (B, S, N). True where the ground truth settles whether a track's point is visible.
        index: int64 (B,). The indices of the samples that were delivered.
        name: list of B strings. The names of each sample's images, joined by " -> ".
        scene: list of B strings. Each sample's scene.
        source: list of B strings. The name of each sample's dataset.
    """

    images: Tensor
    real: Tensor
    depth: Tensor
    points: Tensor
    K: Tensor
    cam_from_world: Tensor
    links: Tensor
    aflow: Tensor
    flow: Tensor
    mask: Tensor
    visible: Tensor
    occlusion_known: Tensor
    tracks: Tensor
    track_visible: Tensor
    track_occlusion_known: Tensor
    index: Tensor
    name: list[str]
    scene: list[str]
    source: list[str]
