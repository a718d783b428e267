"""Scene Flow, Sintel's stereo and ETH3D, on a slanted surface whose two views are painted analytically."""

import numpy as np
import pytest
from helpers import MEASURED, grid, is_exact, label_errors, loader_errors, save, wave_colours
from layouts import pfm

from pairdata import ETH3DStereo, PairLoader, SceneFlow, SintelStereo

X, Y = grid((160, 120))
LEFT_DISPARITY = 5.3 + X / 10 + Y / 20
RIGHT_DISPARITY = (X + 5.3 + Y / 20) / 0.9 - X
LEFT, RIGHT = wave_colours(X, Y, 24), wave_colours(X + RIGHT_DISPARITY, Y, 24)


def test_scene_flow_both_ways(tmp_path):
    shots = "things/{}/TRAIN/A/0000", "things/{}/TEST/A/0000", "monkaa/{}/rain", "driving/{}/15mm/forwards/fast"
    for shot, sign in zip(shots, (1, 1, -1, 1), strict=True):
        for side, image, disparity in (("left", LEFT, sign * LEFT_DISPARITY), ("right", RIGHT, RIGHT_DISPARITY)):
            save(tmp_path / shot.format("frames_cleanpass") / side / "0006.png", image)
            pfm(tmp_path / shot.format("disparity") / side / "0006.pfm", disparity)
    assert [len(SceneFlow(tmp_path, split)) for split in ("train", "test", "all")] == [3, 1, 4]
    loader = PairLoader(SceneFlow(tmp_path), **{**MEASURED, "what": "aflow visible aflow21 visible21"})
    assert is_exact(loader_errors(loader, 3))
    for sample in loader:
        assert is_exact(label_errors(sample["img2"], sample["img1"], sample["aflow21"], sample["visible21"]))
    (tmp_path / "monkaa/frames_cleanpass/rain/right/0006.png").unlink()
    with pytest.warns(match=r"pairs that lack an image .*rain/right/0006\.png"):
        assert len(SceneFlow(tmp_path)) == 2


def test_sintel_stereo(tmp_path):
    fixed = np.rint(LEFT_DISPARITY * 16384).astype(int)
    coded = np.uint8(np.dstack([fixed >> 16, fixed >> 8 & 255, fixed & 255]))
    coded[0, 0] = 100, 32, 0
    files = {"clean_left": LEFT, "clean_right": RIGHT, "disparities": coded, "occlusions": Y < 9, "outofframe": Y > 110}
    for name, content in files.items():
        save(tmp_path / f"training/{name}/alley_1/frame_0001.png", content)
    loader = PairLoader(SintelStereo(tmp_path), **MEASURED)
    assert is_exact(loader_errors(loader, 1))
    assert loader[0]["aflow"][0, 0, 0] == -400.5
    assert np.flatnonzero(loader[0]["visible"][:, 80]).tolist() == list(range(9, 111))


@pytest.mark.parametrize("truth", ["two_view_training_gt", "two_view_training"])
def test_eth3d_stereo(tmp_path, truth):
    for name, image in (("im0", LEFT), ("im1", RIGHT)):
        save(tmp_path / f"two_view_training/forest_1s/{name}.png", image[..., 0])
    pfm(tmp_path / truth / "forest_1s/disp0GT.pfm", np.where(Y < 5, np.inf, LEFT_DISPARITY))
    save(tmp_path / truth / "forest_1s/mask0nocc.png", np.uint8(np.where(Y < 9, 128, 255)))
    loader = PairLoader(ETH3DStereo(tmp_path), **MEASURED)
    assert is_exact(loader_errors(loader, 1))
    assert [loader[0][key][:, 80].argmax() for key in ("mask", "visible")] == [5, 9]
