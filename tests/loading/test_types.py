"""The types and the docstrings say what the loaders really take and give."""

import inspect
import re
from typing import get_args, get_origin, get_type_hints

import numpy as np
import pytest
import torch

from pairdata import DemoImages, MultiViewLoader, PairLoader, auto_pairs, threaded_loader
from pairdata.loading.batches import DataLoaderOptions
from pairdata.loading.loader import PairLoaderOptions
from pairdata.samples.sample import KEYS as PAIR_KEYS
from pairdata.samples.views.sample import KEYS as VIEW_KEYS
from pairdata.types import Batch, MultiViewBatch, MultiViewSample, Sample

LENGTHS = {"B": 2, "S": 4, "L": 3, "N": 5, "H": 12, "W": 16}


def pair_loader():
    return PairLoader(auto_pairs(DemoImages(2)), (12, 16), what=PAIR_KEYS, seed=0)


def view_loader():
    return MultiViewLoader(DemoImages(2), 4, (12, 16), what=VIEW_KEYS, tracks=5, seed=0)


def assert_described(values, kind):
    """Compare each value with its annotation, and with the dtype and the shape that the docstring gives it."""
    annotations = get_type_hints(kind)
    entries = dict(re.findall(r"^    (\w+): (.*)", inspect.getdoc(kind), re.MULTILINE))
    assert set(values) == set(annotations) == set(entries)
    for key, value in values.items():
        annotation = annotations[key]
        if isinstance(value, np.ndarray):
            assert value.dtype == get_args(get_args(annotation)[-1])[0], key
        else:
            assert isinstance(value, get_origin(annotation) or annotation), key
        if isinstance(value, np.ndarray | torch.Tensor):
            dtype, axes = re.match(r"(\w+) \((.*?),?\)", entries[key]).groups()
            lengths = LENGTHS | {"N": len(value)} if key == "corres" else LENGTHS
            assert str(value.dtype).removeprefix("torch.") == dtype, key
            assert tuple(value.shape) == tuple(int(lengths.get(axis, axis)) for axis in axes.split(", ")), key


@pytest.mark.parametrize(
    ("make_loader", "sample_type", "batch_type"),
    [(pair_loader, Sample, Batch), (view_loader, MultiViewSample, MultiViewBatch)],
)
def test_the_types_describe_the_real_samples_and_batches(make_loader, sample_type, batch_type):
    loader = make_loader()
    assert_described(loader[0], sample_type)
    for device in (None, "cpu"):
        assert_described(next(iter(threaded_loader(loader, batch_size=2, device=device))), batch_type)


@pytest.mark.parametrize(("loader", "keys"), [(PairLoader, PAIR_KEYS), (MultiViewLoader, VIEW_KEYS)])
def test_help_lists_every_key(loader, keys):
    heads = re.findall(r"^- (.*?):", inspect.getdoc(loader), re.MULTILINE)
    assert sorted(re.findall(r"`(\w+)`", " ".join(heads))) == sorted(keys)


def test_the_options_that_are_passed_on_are_the_real_ones():
    arguments = get_type_hints(PairLoader.__init__)
    del arguments["dataset"], arguments["return"]
    assert get_type_hints(PairLoaderOptions) == arguments
    assert set(get_type_hints(DataLoaderOptions)) <= set(inspect.signature(torch.utils.data.DataLoader).parameters)


@pytest.mark.filterwarnings("ignore:.*DataLoader will create")
def test_workers_has_two_other_names():
    loader = pair_loader()
    assert threaded_loader(loader).num_workers == 0
    assert threaded_loader(loader, False, 2).num_workers == 2
    for name in ("workers", "threads", "num_workers"):
        assert threaded_loader(loader, **{name: 2}).num_workers == 2
        in_threads = threaded_loader(loader, backend="thread", **{name: 2})
        assert (in_threads.num_workers, in_threads.threads) == (0, 2)
        with pytest.raises(ValueError, match="workers must be"):
            threaded_loader(loader, **{name: -1})


@pytest.mark.parametrize("name", ["threads", "num_workers"])
@pytest.mark.parametrize("count", [0, 2])
def test_workers_under_two_names_is_an_error(name, count):
    with pytest.raises(TypeError, match=f"both `workers` and `{name}`"):
        threaded_loader(pair_loader(), workers=2, **{name: count})
