"""Batches inside Lightning, Accelerate, Hydra and torch's wrappers."""

import json
import re
from pathlib import Path

import lightning
import pytest
import torch
from helpers import assert_same, reference
from processes import run, run_on_two_ranks
from torch.utils.data import DataLoader, Subset, WeightedRandomSampler, random_split

from pairdata import DemoImages, Mix, threaded_loader

ROOT = Path(__file__).parents[2]
pytestmark = pytest.mark.filterwarnings("ignore:.*(DataLoader will create|does not have many workers)")


def small(n=4, **options):
    return reference(DemoImages(n), **{"crop": 16, "what": "homography index", "seed": 0, **options})


class Recorder(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.weight, self.seen = torch.nn.Parameter(torch.ones(())), []

    def train_dataloader(self):
        return threaded_loader(small(6), batch_size=2, device="cpu")

    def training_step(self, batch):
        self.seen.append(tuple(batch["homography"].flatten().tolist()))
        return self.weight**2 * batch["img1"].mean()

    predict_step = training_step

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)


@pytest.mark.filterwarnings("ignore")
def test_a_checkpoint_resumes_the_stream(tmp_path):
    def fit(folder, checkpoint=None):
        model = Recorder()
        saving = lightning.pytorch.callbacks.ModelCheckpoint(folder, "{step}", every_n_train_steps=1, save_top_k=-1)
        trainer = lightning.Trainer(max_epochs=3, accelerator="cpu", logger=False, callbacks=[saving])
        trainer.fit(model, ckpt_path=checkpoint)
        return model.seen

    whole = fit(tmp_path / "whole")
    assert len(set(whole)) == 9
    for step in (1, 3, 5):
        assert fit(tmp_path / str(step), tmp_path / "whole" / f"step={step}.ckpt") == whole[step:]


@pytest.mark.filterwarnings("ignore")
def test_lightning_predicts_and_overfits_with_checkpoints(tmp_path):
    model = Recorder()
    trainer = lightning.Trainer(max_epochs=2, overfit_batches=1, default_root_dir=tmp_path, logger=False)
    trainer.fit(model, model.train_dataloader())
    assert len(set(model.seen)) == 2
    assert list(tmp_path.rglob("*.ckpt"))
    assert len(lightning.Trainer(barebones=True).predict(model, model.train_dataloader())) == 3


@pytest.mark.parametrize("wrap", [lambda a: a, lambda a: Subset(a, range(4))])
@pytest.mark.parametrize("options", [{"device": "cpu"}, {"workers": 1}, {"workers": 1, "backend": "thread"}])
def test_a_rebuilt_loader_gives_finished_batches_and_moves_on(wrap, options):
    ours = threaded_loader(wrap(small()), batch_size=2, shuffle=False, **options)
    theirs = DataLoader(ours.dataset, 2, sampler=ours.sampler, collate_fn=ours.collate_fn)
    for epoch in range(2):
        assert_same(torch.cat([b["img2"] for b in theirs]), torch.stack([small()[epoch, i]["img2"] for i in range(4)]))


class Own(torch.utils.data.Dataset):
    def __init__(self, loader):
        self.inner = loader

    def __len__(self):
        return len(self.inner)

    def __getitem__(self, i):
        return self.inner[int(i)]


WRAPPERS = [lambda a: Subset(a + a, [5, 2]), lambda a: random_split(a, [2, 2])[0], lambda a: Mix([a]) + a, Own]


@pytest.mark.parametrize("wrap", WRAPPERS)
@pytest.mark.parametrize(
    "options", [{}, {"workers": 1, "persistent_workers": True}, {"workers": 2, "backend": "thread"}]
)
def test_wrappers_pass_the_epoch_on(wrap, options):
    batches = threaded_loader(wrap(small()), **options)
    for epoch in range(2):
        for batch in batches:
            assert_same(batch["img2"][0], small()[epoch, int(batch["index"])]["img2"])


def test_a_sampler_of_your_own_gets_epochs_and_a_state():
    def make():
        return threaded_loader(small(), sampler=WeightedRandomSampler([0, 1, 0, 0], 1))

    batches, resumed = make(), make()
    assert_same([next(iter(batches))["img2"][0] for _ in range(2)], [small()[epoch, 1]["img2"] for epoch in range(2)])
    resumed.load_state_dict(batches.state_dict())
    assert_same(next(iter(resumed))["img2"][0], small()[2, 1]["img2"])
    with pytest.raises(ValueError, match="needs pairdata's sampler"):
        resumed.load_state_dict(threaded_loader(small()).state_dict())


@pytest.mark.parametrize("options", [{}, {"workers": 1}, {"device": "cpu"}, {"workers": 1, "backend": "thread"}])
def test_a_default_device_reaches_no_sample(options):
    def load():
        effects = "RandomShade(), RandomBlur(), RandomGamma(), RandomJPEG(), RandomErasing(1), GaussianNoise()"
        return list(threaded_loader(small(distort=effects, what="aflow visible"), batch_size=2, **options))

    with torch.device("meta"):
        batches = load()
    assert_same(batches, load())


ON_TWO_RANKS = """
import json, accelerate, pairdata as p, torch
from accelerate.data_loader import prepare_data_loader
accelerator, seen = accelerate.Accelerator(cpu=True), {}
loader = p.PairLoader(p.auto_pairs(p.DemoImages(12)), 16, what="index", seed=0)

def make(data=loader, **options):
    return p.threaded_loader(data, batch_size=2, **options)

def read(batches):
    return [[int(i), float(x.sum()), x.ndim] for b in batches for i, x in zip(b["index"], b["img2"])]

prepared = accelerator.prepare(original := make(workers=1))
ways = {
    "prepared": prepared,
    "device": accelerator.prepare(make(device="cpu")),
    "subset": accelerator.prepare(make(torch.utils.data.Subset(loader, range(12)))),
    "plain": accelerator.prepare(torch.utils.data.DataLoader(loader, 2, sampler=loader.sampler())),
    "split": prepare_data_loader(make(), split_batches=True),
    "unprepared": make(),
}
for name, batches in ways.items():
    seen[name] = [len(batches), read(batches), read(batches)]
prepared.set_epoch(1)
seen["resumed"] = read(accelerator.skip_first_batches(prepared, 1))
try:
    original.state_dict()
except ValueError as error:
    seen["state"] = str(error)
json.dump(seen, open(f"{accelerator.process_index}.json", "w"))
accelerator.end_training()
"""


def test_accelerate_on_two_ranks(tmp_path):
    (tmp_path / "script.py").write_text(ON_TWO_RANKS)
    run_on_two_ranks(tmp_path, "script.py")
    ranks = [json.loads((tmp_path / f"{rank}.json").read_text()) for rank in range(2)]
    for name in ("prepared", "device", "subset", "plain", "split", "unprepared"):
        assert ranks[0][name][0] == (6 if name == "split" else 3)
        first, second = (sorted(ranks[0][name][k] + ranks[1][name][k]) for k in (1, 2))
        assert [row[::2] for row in first] == [row[::2] for row in second] == [[i, 3] for i in range(12)]
        assert all(a != b for a, b in zip(first, second, strict=True))
        assert first == sorted(ranks[0]["unprepared"][1] + ranks[1]["unprepared"][1])
    for rank in ranks:
        assert rank["resumed"] == rank["prepared"][2][2:]
        assert "skip_first_batches" in rank["state"]


def test_the_accelerate_example_resumes_within_an_epoch(tmp_path, monkeypatch):
    monkeypatch.setenv("ACCELERATE_USE_CPU", "1")
    script = ROOT / "examples/train_accelerate.py", "data='auto_pairs(DemoImages(12))'", "workers=0", "epochs=2"
    whole = run(tmp_path, *script).splitlines()
    assert run(tmp_path, *script, "checkpoint=run", "stop_after=4").splitlines() == whole[:1]
    assert run(tmp_path, *script, "checkpoint=run").splitlines() == whole[1:] != []


def test_the_readme_survives_spawned_workers(tmp_path, photos):
    code = re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1]
    (tmp_path / "photos").symlink_to(photos)
    start = "import multiprocessing\nmultiprocessing.set_start_method('spawn', force=True)\n"
    (tmp_path / "script.py").write_text(start + code.replace("workers=2", "workers=1") + "    print(loss.isfinite())")
    assert "True" in run(tmp_path, "script.py")
