"""The adapters' arguments that have a former name, or that they must not inherit."""

import inspect
import pickle

import numpy as np
import pytest
from helpers import save

import pairdata
from pairdata import ScanNet, from_spec


@pytest.fixture(scope="module")
def scan(tmp_path_factory):
    """A scan of 44 frames, which is long enough for the default gap."""
    root = tmp_path_factory.mktemp("scans") / "scene0000_00"
    for number in range(44):
        save(root / f"color/{number}.jpg", np.zeros((24, 32, 3), np.uint8))
        save(root / f"depth/{number}.png", np.full((24, 32), 2000, np.uint16))
        pose = np.eye(4)
        pose[0, 3] = 0.01 * number
        save(root / f"pose/{number}.txt", pose)
    for camera in ("color", "depth"):
        save(
            root / f"intrinsic/intrinsic_{camera}.txt", [[30, 0, 15.5, 0], [0, 30, 11.5, 0], [0, 0, 1, 0], [0, 0, 0, 1]]
        )
    return str(root)


def first_pair(pairs):
    return pairs.get_key(0), pairs.get_key(1)


def test_scannet_has_a_default_gap_of_ten_frames(scan):
    assert first_pair(ScanNet(scan)) == ("color/0.jpg", "color/10.jpg")


@pytest.mark.parametrize("name", ["gap", "step"])
def test_scannet_takes_its_gap_under_both_names_in_calls_and_specs(scan, name):
    pairs = ScanNet(scan, **{name: 3})
    assert repr(pairs) == f"ScanNet({scan!r}, {name}=3)"
    for each in (pairs, from_spec(repr(pairs)), pickle.loads(pickle.dumps(pairs))):
        assert (len(each), first_pair(each)) == (14, ("color/0.jpg", "color/3.jpg"))
    with pytest.raises(ValueError, match=f"{name} must be"):
        ScanNet(scan, **{name: 0})
    with pytest.raises(ValueError, match=f"{name} would have no effect"):
        ScanNet(scan, "index.npz", **{name: 3})


@pytest.mark.parametrize(("gap", "step"), [(2, 3), (3, 3), (10, 3), (3, 10), (10, 10)])
def test_scannet_refuses_both_names_at_once(scan, gap, step):
    with pytest.raises(TypeError, match="Pass only `gap`"):
        ScanNet(scan, gap=gap, step=step)


def test_a_subclass_may_pass_its_own_gap_on_as_step(scan):
    class Scans(ScanNet):
        def __init__(self, root, gap):
            super().__init__(root, step=gap)

    assert first_pair(Scans(scan, gap=4)) == ("color/0.jpg", "color/4.jpg")


def test_no_adapter_of_a_published_layout_takes_bands():
    public = [getattr(pairdata, name) for name in pairdata.__all__]
    adapters = [each for each in public if inspect.isclass(each) and ".adapters." in each.__module__]
    assert pairdata.HD1K in adapters
    assert [each for each in adapters if "bands" in inspect.signature(each.__init__).parameters] == []
