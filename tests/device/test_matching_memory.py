"""`match_keypoints` works through its table of distances in blocks."""

import pytest
import torch
from helpers import NoWait, grid
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from pairdata import match_keypoints, to_device
from pairdata.device import matching


def shifted(pairs=1, both_ways=True):
    """64 px pairs that move 10 px right."""
    xy, step = torch.stack([torch.tensor(axis).float() for axis in grid((64, 64))]), torch.tensor([[[10]], [[0]]])
    flows = {"aflow": xy + step, "aflow21": xy - step} if both_ways else {"aflow": xy + step}
    return {key: flow.repeat(pairs, 1, 1, 1) for key, flow in flows.items()}


class Largest(TorchDispatchMode):
    size = 0

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        result = func(*args, **(kwargs or {}))
        self.size = max([self.size, *(leaf.nbytes for leaf in tree_leaves(result) if torch.is_tensor(leaf))])
        return result


@pytest.mark.parametrize(("pairs", "count"), [(1, 8192), (8, 2048)])
def test_many_keypoints_need_no_large_tensor_and_no_wait(pairs, count):
    batch, points = to_device(shifted(pairs), "meta"), torch.empty(pairs, count, 2, device="meta")
    with NoWait(), Largest() as largest:
        labels1, labels2 = match_keypoints(points, points, batch)
    assert labels1.shape == labels2.shape == (pairs, count)
    assert 0 < largest.size < 20e6


@pytest.mark.parametrize("both_ways", [False, True])
@pytest.mark.parametrize("block", [1, 15, 1000])
def test_labels_do_not_depend_on_where_blocks_end(monkeypatch, block, both_ways):
    monkeypatch.setattr(matching, "_BLOCK", block)
    batch = shifted(both_ways=both_ways)
    batch["aflow"][:, :, 50:] = torch.nan
    cases = [  # A keypoint of image 1, and its label.
        ((7, 5), -2),  # 2 px from the first of image 2, to which a later one is nearer.
        ((20, 20), 1),
        ((30, 50), -2),  # No truth, and 2 px from where the last of image 2 comes from.
        ((5, 5), 0),
        ((20, 20), -2),  # A tie, which the earlier one wins.
        ((40, 5), -1),
    ]
    kpts1, expected = (torch.tensor([column]) for column in zip(*cases, strict=True))
    labels1, labels2 = match_keypoints(kpts1, torch.tensor([[(15, 5), (30, 21), (50, 35), (40, 48)]]), batch)
    assert labels1.tolist() == expected.tolist()
    assert labels2.tolist() == [[3, 1, -1, -2]]
