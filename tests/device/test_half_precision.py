"""Labels stay exact under trainers that cast to half precision, or else they are refused."""

import contextlib

import lightning
import pytest
import torch
from helpers import every_helper, posed_loader
from processes import run
from torch.utils._pytree import tree_leaves

import pairdata as p
from pairdata import collate, metrics, recipes, threaded_loader

POINTS = torch.rand(2, 50, 2, generator=torch.Generator().manual_seed(0)) * 96


@pytest.fixture(scope="module")
def loader(tmp_path_factory):
    return posed_loader(tmp_path_factory.mktemp("posed"))


@pytest.fixture(scope="module")
def batch(loader):
    return collate([loader[0, 0], loader[1, 0]]) | {"homography": torch.eye(3).expand(2, 3, 3)}


USES = {
    "sample_matches": ("aflow", lambda batch: p.sample_matches(batch, 4)),
    "warp": ("aflow", lambda batch: p.warp(batch["img2"], batch["aflow"])),
    "to_grid": ("aflow", lambda batch: p.to_grid(batch["aflow"], 9)),
    "gather": ("xy", lambda batch: p.gather(batch["img1"], batch["xy"])),
    "match_keypoints": ("aflow aflow21 xy", lambda batch: p.match_keypoints(POINTS, batch["xy"], batch)),
    "coarse_matches": ("aflow", p.coarse_matches),
    "epipolar_distance": ("K1 K2 T_1to2 xy", lambda batch: p.epipolar_distance(POINTS, batch["xy"], batch)),
    "mma": ("aflow xy", lambda batch: metrics.mean_matching_accuracy(POINTS, batch["xy"], batch)),
    "repeatability": ("aflow aflow21 xy", lambda batch: metrics.repeatability(POINTS, batch["xy"], batch)),
    "end_point_error": ("flow", lambda batch: metrics.end_point_error(torch.zeros(2, 2, 100, 132), batch)),
    "corner_error": ("homography", lambda batch: metrics.corner_error(batch["K1"], batch["homography"], 9)),
    "to_raft": ("flow", lambda batch: p.to_raft(batch, pad=True)),
    "to_loftr": ("K1 T_1to2 depth2", p.to_loftr),
    "to_roma": ("K2 depth1 aflow", p.to_roma),
    "to_gluefactory": ("K1 homography", p.to_gluefactory),
}


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("name", USES)
def test_rounded_positions_and_cameras_are_refused(batch, name, dtype):
    keys, use = USES[name]
    batch = batch | {"xy": POINTS}
    use(batch | {key: batch[key].to(dtype) for key in ("img1", "img2")})  # Images may have any precision.
    for key in keys.split():
        with pytest.raises(TypeError, match="must stay float32"):
            use(batch | {key: batch[key].to(dtype)})


@contextlib.contextmanager
def default_dtype(dtype):
    """Lightning's true half precision sets this around each step."""
    torch.set_default_dtype(dtype)
    try:
        yield
    finally:
        torch.set_default_dtype(torch.float32)


def assert_identical(found, expected):
    for value, wanted in zip(tree_leaves(found), tree_leaves(expected), strict=True):
        if torch.is_tensor(value):
            torch.testing.assert_close(value, wanted, rtol=0, atol=0, equal_nan=True)


def test_the_default_dtype_changes_no_result(batch):
    expected = every_helper(batch, POINTS)
    with default_dtype(torch.bfloat16):
        found = every_helper(batch, POINTS)
    assert_identical(found, expected)


@pytest.mark.parametrize("device", [None, "cpu"])
@pytest.mark.parametrize("recipe", [recipes.r2d2, recipes.lightglue, recipes.raft])
def test_the_default_dtype_changes_no_batch(recipe, device):
    def first_batch():
        loader = recipe(p.DemoImages(4), crop=48, seed=0, distort="RandomGrayscale(1), RandomShade(), RandomErasing(1)")
        return next(iter(threaded_loader(loader, batch_size=4, device=device)))

    expected = first_batch()
    with default_dtype(torch.bfloat16):
        found = first_batch()
    assert_identical(found, expected)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("precision", ["bf16-true", "16-true"])
def test_keep_float32_gets_exact_labels_through_lightning(loader, precision):
    class Model(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.net = torch.nn.Conv2d(3, 2, 1)

        def training_step(self, batch):
            self.labels = dict(batch)
            return p.masked_mean(p.warp(self.net(batch["img2"].to(self.dtype)), batch["aflow"]), batch["visible"])

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0)

    model = Model()
    trainer = lightning.Trainer(max_steps=1, accelerator="cpu", precision=precision, barebones=True)
    trainer.fit(model, threaded_loader(loader, keep_float32=True, device="cpu"))
    assert_identical(model.labels, next(iter(threaded_loader(loader, device="cpu"))))


UNDER_FSDP = """
import torch, pairdata as p
from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard
from torch.distributed.device_mesh import init_device_mesh

class Model(torch.nn.Linear):
    def forward(self, batch):
        print(batch["aflow"].dtype)
        return self.weight.sum()

torch.distributed.init_process_group("gloo", store=torch.distributed.HashStore(), rank=0, world_size=1)
model = fully_shard(Model(2, 2), mesh=init_device_mesh("cpu", (1,)), mp_policy=MixedPrecisionPolicy(torch.bfloat16))
for keep in (False, True):
    model(next(iter(p.threaded_loader(p.recipes.r2d2(crop=16), keep_float32=keep))))
"""


def test_keep_float32_gets_exact_labels_through_fsdp(tmp_path):
    (tmp_path / "script.py").write_text(UNDER_FSDP)
    assert run(tmp_path, "script.py", GLOO_SOCKET_IFNAME="lo").split()[-2:] == ["torch.bfloat16", "torch.float32"]


def test_a_batch_that_keeps_float32_works_wherever_a_dict_does(loader):
    sealed = p.to_device(next(iter(threaded_loader(loader, keep_float32=True))), "cpu", keep_on_cpu="depth1")
    assert not isinstance(sealed, dict)
    assert_identical(every_helper(sealed, POINTS[:1]), every_helper(dict(sealed), POINTS[:1]))
    assert sealed.to("meta")["aflow"].is_meta


@pytest.mark.parametrize("device", [None, "cpu"])
def test_no_match_tells_occluded_from_unknown_without_the_bits_of_a_nan(device):
    flow = torch.zeros(8, 8, 2)
    flow[0], flow[1] = torch.nan, 50  # Row 0 is unknown, row 1 leaves the view, and row 2 is occluded.
    occluded = torch.arange(8)[:, None].expand(8, 8) == 2
    image = torch.zeros(8, 8, 3, dtype=torch.uint8).numpy()

    class One:
        npairs = 1

        def get_pair(self, i, output=()):
            return image, image, {"flow": flow.numpy(), "occluded": occluded.numpy()}

    batch = next(iter(threaded_loader(p.PairLoader(One(), what="aflow no_match", valid="visible"), device=device)))
    assert batch["no_match"][0, :, 4].tolist() == [False, True, True] + [False] * 5
    batch["aflow"] = torch.where(batch["aflow"].isnan(), torch.nan, batch["aflow"])  # The bits are gone.
    points = torch.tensor([[[4.0, 0], [4, 1], [4, 2]]])
    assert p.match_keypoints(points, points[:, :0], batch)[0].tolist() == [[-2, -1, -1]]
