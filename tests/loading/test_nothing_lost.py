"""No pair is skipped or repeated in silence: after a peek, under a framework, or within a user's dataset."""

import pickle
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import lightning
import pytest
import torch
from accelerate import PartialState
from accelerate.data_loader import prepare_data_loader, skip_first_batches
from helpers import reference
from lightning.pytorch.callbacks import ModelCheckpoint
from processes import run
from torch.utils.data import DataLoader

import pairdata as p
from pairdata import DemoImages, Mix, threaded_loader

pytestmark = pytest.mark.filterwarnings("ignore:.*(DataLoader will create|does not have many workers)")


def small(n=6, **options):
    return reference(DemoImages(n), **{"crop": 16, "what": "homography index", "seed": 0, **options})


def marks(batches):
    """One number for each batch, which tells its pair and its jitter from all others."""
    return [float(batch["homography"].sum()) for batch in batches]


@pytest.fixture(scope="module")
def stream():
    batches = threaded_loader(small())
    return marks(batches) + marks(batches) + marks(batches)


def resumed_after(steps, **options):
    original, resumed = threaded_loader(small()), threaded_loader(small(), **options)
    for _ in zip(range(steps), original, strict=False):
        pass
    resumed.load_state_dict(original.state_dict())
    return resumed


@pytest.mark.parametrize(
    "options", [{}, {"workers": 1, "persistent_workers": True}, {"workers": 1, "backend": "thread"}], ids=str
)
def test_a_peek_within_a_pass_leaves_no_trace(stream, options):
    batches, seen = threaded_loader(small(), **options), []
    for step, batch in enumerate(batches, 1):
        seen += marks([batch])
        if step in (1, 3):
            before = batches.state_dict()
            next(iter(batches))
            assert batches.state_dict() == before
    assert seen + marks(batches) == stream[:12]


@pytest.mark.parametrize("steps", [2, 6])
@pytest.mark.parametrize("sets_epoch", [False, True])
def test_peeks_do_not_use_up_a_restored_position(stream, steps, sets_epoch):
    batches = resumed_after(steps)
    next(iter(batches))
    kept = iter(batches)
    next(kept)
    if sets_epoch:
        batches.set_epoch(steps // 6)
    seen = marks(batches) + marks(batches)
    assert seen == stream[steps : steps + len(seen)]
    assert len(seen) > 6


def test_a_loop_of_peeks_moves_on_from_a_restored_position():
    batches = resumed_after(2)
    with pytest.warns(UserWarning, match="Keep one iterator"):
        seen = marks(next(iter(batches)) for _ in range(7))
    assert len(set(seen[3:])) == 4


def test_dropping_a_restored_position_is_reported():
    with pytest.warns(UserWarning, match="rest of epoch 0 is skipped"):
        resumed_after(2).set_epoch(1)


def test_a_peek_that_costs_a_mix_some_pairs_is_reported():
    batches = threaded_loader(Mix([small(), small(4)], length=4))
    next(iter(batches))
    with pytest.warns(UserWarning, match=r"set_epoch\(0\)"):
        marks(batches)
    next(iter(batches))
    batches.set_epoch(2)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        marks(batches)


class Recorder(lightning.LightningModule):
    def __init__(self, asks_for_steps=False):
        super().__init__()
        self.weight, self.seen, self.asks_for_steps = torch.nn.Parameter(torch.ones(())), [], asks_for_steps

    def training_step(self, batch):
        self.seen += marks([batch])
        return self.weight**2

    def configure_optimizers(self):
        if self.asks_for_steps:
            assert self.trainer.estimated_stepping_batches
        return torch.optim.SGD(self.parameters(), 0.1)


def fit(folder, start=None, asks_for_steps=False, every=None, loader=None, **options):
    """Return what the model saw, and the checkpoint of the last step."""
    saver = ModelCheckpoint(folder, "{step}", every_n_train_steps=every, save_top_k=-1)
    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
    model, trainer = (
        Recorder(asks_for_steps),
        lightning.Trainer(accelerator="cpu", callbacks=[saver], **quiet, **options),
    )
    trainer.fit(model, threaded_loader(loader or small()), ckpt_path=start)
    return model.seen, Path(folder, f"step={trainer.global_step}.ckpt")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("asks_for_steps", [False, True])
@pytest.mark.parametrize("every", [None, 1], ids=["saved at the stop", "saved at each step"])
def test_jobs_that_stop_at_max_steps_add_up_to_the_unbroken_stream(tmp_path, stream, asks_for_steps, every):
    seen, checkpoint = [], None
    for steps in (2, 5, 6, 9, 16):
        more, checkpoint = fit(tmp_path / str(steps), checkpoint, asks_for_steps, every, max_steps=steps)
        seen += more
    assert seen == stream[:16]


@pytest.mark.filterwarnings("ignore")
def test_no_epoch_is_skipped_after_a_stop_when_lightning_reloads_the_batches(tmp_path, stream):
    class Reloading(Recorder):
        def train_dataloader(self):
            return threaded_loader(small())

    seen, checkpoint = [], None
    for steps in (2, 9, 16):
        model = Reloading()
        trainer = lightning.Trainer(barebones=True, max_steps=steps, reload_dataloaders_every_n_epochs=1)
        trainer.fit(model, ckpt_path=checkpoint)
        trainer.save_checkpoint(checkpoint := tmp_path / f"{steps}.ckpt")
        seen += model.seen
    assert seen == stream[:16]


def test_lightnings_count_of_a_cut_epoch_is_reported(tmp_path):
    _, checkpoint = fit(tmp_path / "first", max_steps=2)
    with pytest.warns(UserWarning, match="raise max_epochs by one"):
        fit(tmp_path / "second", checkpoint, max_epochs=2)


@pytest.mark.filterwarnings("ignore")
def test_an_epoch_that_ends_at_limit_train_batches_is_over(tmp_path):
    whole, _ = fit(tmp_path / "whole", max_epochs=3, limit_train_batches=2)
    assert fit(tmp_path / "rest", tmp_path / "whole/step=2.ckpt", max_epochs=3, limit_train_batches=2)[0] == whole[2:]


def test_lightning_may_go_on_with_other_data_after_an_epoch(tmp_path):
    _, checkpoint = fit(tmp_path / "first", max_epochs=1)
    with pytest.warns(UserWarning, match="different dataset"):
        assert len(fit(tmp_path / "second", checkpoint, loader=small(3), max_epochs=2)[0]) == 3


@pytest.fixture
def as_second_of_two_ranks(monkeypatch):
    PartialState(cpu=True)
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "2")


def test_with_one_accelerate_shard_each_rank_gets_everything(stream, as_second_of_two_ranks):
    prepared = prepare_data_loader(threaded_loader(small()), num_processes=1, process_index=0)
    assert len(prepared) == 6
    assert marks(prepared) == stream[:6]
    with pytest.warns(UserWarning, match="Give the loader a seed"):
        marks(prepare_data_loader(threaded_loader(small(seed=None)), num_processes=1, process_index=0))


def test_skipping_batches_that_are_not_prepared_keeps_the_ranks_share(stream, as_second_of_two_ranks):
    assert marks(skip_first_batches(threaded_loader(small()), 1)) == stream[3:6:2]


def test_an_unknown_reader_in_accelerate_is_refused(as_second_of_two_ranks):
    renamed = {"__name__": "accelerate.sharding"}
    exec("class Splitter:\n def read(sampler): return list(sampler)", renamed)
    with pytest.raises(RuntimeError, match="through Splitter"):
        renamed["Splitter"].read(small().sampler())


def in_own_thread(loader):
    def read(index):
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(loader.__getitem__, index).result()

    return read


class Wrapper:
    def __init__(self, read):
        self.read = read

    def __len__(self):
        return 6

    def __getitem__(self, index):
        return self.read(index)


@pytest.mark.parametrize("options", [{}, {"workers": 1}, {"workers": 2, "backend": "thread"}], ids=str)
@pytest.mark.parametrize(
    "hold",
    [lambda loader: loader.__getitem__, lambda _: lambda i: small()[i], in_own_thread],
    ids=["method", "made late", "thread"],
)
def test_a_loader_gets_the_epoch_however_a_dataset_holds_it(hold, options):
    dataset = Wrapper(hold(small()))
    batches = threaded_loader(dataset, shuffle=False, **options)
    assert batches.dataset is dataset
    for epoch in range(2):
        assert marks(batches) == pytest.approx([small()[epoch, i]["homography"].sum() for i in range(6)], abs=1e-4)


def test_a_loader_within_a_pair_dataset_gets_the_epoch():
    class Rewrapped:
        npairs, inner = 1, small(norm=None)

        def get_pair(self, i, output=()):
            sample = self.inner[i]
            images = [sample[key].permute(1, 2, 0).numpy() for key in ("img1", "img2")]
            return *images, {"homography": sample["homography"]}

    outer = p.PairLoader(Rewrapped(), what="homography", seed=0)
    assert len({float(outer[epoch, 0]["homography"].sum()) for epoch in range(3)}) == 3


def test_a_plain_dataloader_with_no_workers_is_told_that_it_repeats():
    with pytest.warns(UserWarning, match="repeats the same jitter"):
        marks(DataLoader(small()))


FILE_SYSTEM = """
import os, torch, pairdata as p
torch.multiprocessing.set_sharing_strategy("file_system")
loader = p.PairLoader(8 * p.auto_pairs(p.DemoImages(2)), 128, seed=0)
batches = p.threaded_loader(loader, workers=3, batch_size=2, multiprocessing_context="fork", timeout=120)
in_this_process = p.threaded_loader(loader, batch_size=2)
for epoch in range(3):
    for batch, expected in zip(batches, in_this_process, strict=True):
        assert torch.equal(batch["img2"], expected["img2"])
"""


def test_epochs_go_on_under_file_system_sharing(tmp_path):
    (tmp_path / "script.py").write_text(FILE_SYSTEM + "print('done')")
    assert run(tmp_path, "script.py") == "done\n"


class OwnMix(Mix):
    def __init__(self, members, title):
        super().__init__(members)
        self.title = title


@pytest.mark.parametrize("make", [Mix, lambda members: OwnMix(members, "mine")], ids=["Mix", "subclass"])
def test_a_mix_of_datasets_can_be_told_from_a_mix_of_loaders(make):
    def traits(mix):
        return isinstance(mix, Mix), isinstance(mix, p.PairDataset), hasattr(mix, "get_pair"), hasattr(mix, "compact")

    of_datasets, of_loaders = make([small().dataset]), make([small()])
    for copied in (lambda mix: mix, lambda mix: pickle.loads(pickle.dumps(mix))):
        assert traits(copied(of_datasets)) == (True, True, True, False)
        assert traits(copied(of_loaders)) == (True, False, False, True)
    assert len(Mix.subset(of_datasets, [0, 1])) == 2


def test_a_state_saved_after_assigning_the_dataset_resumes_with_that_dataset():
    first, second = (p.auto_pairs(p.DemoImages(4, seed=seed)) for seed in (0, 1))
    loader = p.PairLoader(first, 32, what="name", seed=0)
    batches = p.threaded_loader(loader)
    batches.state_dict()
    loader.dataset = second
    next(iter(batches))
    resumed = p.threaded_loader(p.PairLoader(second, 32, what="name", seed=0))
    resumed.load_state_dict(batches.state_dict())
    assert len(list(resumed)) == 3
