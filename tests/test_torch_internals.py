"""Each private part of torch that pairdata leans on. docs/architecture.md lists them, and says what they are for.

If a new torch fails one of these, the code that is named in its docstring needs another way.
"""

import gc
import inspect
import pickle
import weakref
from multiprocessing.reduction import ForkingPickler

import numpy as np
import pytest
import torch
import torchvision
from helpers import save
from processes import run
from torch.utils.data import DataLoader, DistributedSampler, get_worker_info

import pairdata as p
from pairdata.loading import batches
from pairdata.loading.memory import tensor_on
from pairdata.transforms.core.torch_modes import on_cpu


def test_pinning_calls_a_batchs_own_method():
    """loading/packing.py and batches.py."""
    from torch.utils.data._utils.pin_memory import pin_memory

    class Pinnable:
        def pin_memory(self):
            return "pinned"

    assert list(pin_memory((Pinnable(), [{0: "text"}]))) == ["pinned", [{0: "text"}]]


class ReportsItsDataset:
    def __len__(self):
        return 1

    def __getitem__(self, index):
        return get_worker_info().dataset is self


def test_the_dataset_in_worker_info_can_be_replaced():
    """loading/jobs.py."""
    assert next(iter(p.threaded_loader(ReportsItsDataset(), threads=1))).tolist() == [True]


def test_an_attribute_of_a_storage_lives_as_long_as_its_tensors():
    """loading/memory.py. Otherwise a block would be reused under a batch that is still held."""
    buffer = np.zeros(64, np.uint8)
    tensor, alive = tensor_on(buffer, torch.uint8, (64,)), weakref.ref(buffer)
    del buffer
    tensor.share_memory_()  # The storage now has other memory, and only the attribute refers to the buffer.
    gc.collect()
    assert alive() is not None
    del tensor
    gc.collect()
    assert alive() is None


def test_a_shared_block_that_arrives_again_keeps_its_mapping():
    """loading/jobs.py."""
    block = torch.zeros(1024, dtype=torch.uint8).share_memory_()
    assert pickle.loads(ForkingPickler.dumps(block)).data_ptr() == block.data_ptr()


NO_ROOM = """
import resource, signal, torch
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))
try:
    torch.zeros(1 << 20).share_memory_()
except RuntimeError as error:
    print(error)
"""


def test_a_failure_to_get_shared_memory_names_the_file_and_the_cause(tmp_path):
    """loading/packing.py reads this message. A limit on file sizes takes the place of a full disk."""
    pytest.importorskip("resource")
    (tmp_path / "script.py").write_text(NO_ROOM)
    message = run(tmp_path, "script.py")
    assert "/torch_" in message
    assert "File too large" in message


def test_every_option_of_a_dataloader_is_passed_on_or_taken_care_of():
    """loading/batches.py builds an inner DataLoader. A new option would be lost in silence."""
    own = {"dataset", "batch_size", "shuffle", "sampler", "batch_sampler", "collate_fn", "drop_last", "worker_init_fn"}
    assert set(inspect.signature(DataLoader).parameters) == own | set(batches._TORCH_OPTIONS.split())  # noqa: SLF001


def test_our_sampler_overrides_all_of_distributed_sampler():
    """loading/sampler.py never calls its `__init__`, so an inherited method would fail."""
    inherited = {name for name, member in vars(DistributedSampler).items() if inspect.isfunction(member)}
    assert inherited <= vars(type(p.recipes.r2d2().sampler())).keys()


def test_a_default_device_is_a_function_mode():
    """transforms/basics/on_cpu.py."""
    with torch.device("meta"), on_cpu():
        assert torch.zeros(1).is_cpu


def test_assertions_can_be_left_to_the_device():
    """training/export.py."""
    with pytest.raises(RuntimeError, match="the cause"):
        torch._assert_async(torch.tensor(False), "the cause")  # noqa: SLF001


def test_the_generators_of_the_gpus_can_be_listed():
    """transforms/basics/randomness.py. The tuple is empty until CUDA is in use."""
    assert isinstance(torch.cuda.default_generators, tuple)


def test_torchvision_keeps_its_file_lists_where_we_look(tmp_path):
    """datasets/own/torchvision.py."""
    for name in ("left", "right", "left_disp", "right_disp"):
        save(tmp_path / f"InStereo2k/train/a/{name}.png", np.ones((2, 2), np.uint8))
    stereo = torchvision.datasets.InStereo2k(tmp_path)
    assert {"_images", "_disparities", "_read_disparity"} <= set(dir(stereo))
    for name in ("image_2/0_10", "image_2/0_11", "flow_occ/0_10"):
        save(tmp_path / f"KittiFlow/training/{name}.png", np.ones((2, 2), np.uint8))
    assert len(torchvision.datasets.KittiFlow(tmp_path)._image_list) == 1  # noqa: SLF001
