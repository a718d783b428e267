import pickle
import random
import shutil

import cv2
import numpy as np
import pytest
import torch
import torchvision.transforms as T
from helpers import Images, Pairs, assert_same, reference, waves
from torch.utils.data import DataLoader
from torchvision.transforms import v2

from pairdata import (
    DataError,
    ImgFolder,
    Normalize,
    PairLoader,
    Photometric,
    RGB_mean,
    RGB_std,
    SyntheticPairDataset,
    collate,
    tensor2img,
    threaded_loader,
)

pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create")


@pytest.fixture
def make(photos):
    return lambda **options: reference(ImgFolder(photos), **{"crop": 32, "what": "aflow index homography", **options})


def jitters(batches):
    return [tuple(matrix.flatten().tolist()) for batch in batches for matrix in batch["homography"]]


def test_shapes_and_types(make):
    sample = make(crop=(24, 40), what="aflow flow mask visible real1 real2 homography corres overlap index")[-1]
    assert isinstance(sample.pop("overlap"), float)
    assert sample.pop("index") == 5
    found = {key: (tuple(value.shape), str(value.dtype)) for key, value in sample.items()}
    assert found == {
        **dict.fromkeys(["img1", "img2"], ((3, 24, 40), "torch.float32")),
        **dict.fromkeys(["aflow", "flow"], ((2, 24, 40), "float32")),
        **dict.fromkeys(["mask", "visible", "real1", "real2"], ((24, 40), "bool")),
        "homography": ((3, 3), "float32"),
        "corres": ((0, 2, 2), "float32"),
    }


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"what": "aflow msk"}, "Did you mean 'mask'"),
        ({"valid": "all"}, "valid"),
        ({"on_empty": "skip"}, "on_empty"),
        ({"on_error": "skip"}, "on_error"),
        ({"crop": 0}, "crop"),
        ({"crop": (20000, 20000)}, "crop.*limit"),
        ({"crop": "Scale(10)"}, "crop"),
        ({"crop": 19.5}, "crop"),
        ({"seed": -1}, "seed"),
        ({"norm": "imagenet"}, "norm"),
        ({"search": "best"}, "search"),
    ],
)
def test_bad_arguments_fail_at_construction(make, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        make(**options)


def test_iteration_ends_and_only_at_the_end(make):
    assert [sample["index"] for sample in make(on_error="resample")] == list(range(6))
    for key in (6, -7, (0, 6)):
        with pytest.raises(IndexError):
            make(on_error="resample")[key]
    short = Pairs()
    short.npairs = 2
    with pytest.raises(IndexError):
        list(PairLoader(short))


def test_normalisation(make):
    raw = make(norm=None, seed=0)[0]["img1"]
    expected = T.Normalize(RGB_mean, RGB_std)(raw / 255)
    recognised = [
        T.Compose([T.ToTensor(), T.Normalize(RGB_mean, RGB_std)]),
        v2.Compose([v2.ToImage(), v2.ToDtype(torch.float32, scale=True), v2.Normalize(RGB_mean, RGB_std)]),
    ]
    for norm in [*recognised, lambda pixels: recognised[0](pixels)]:
        loader = make(norm=norm, seed=0)
        assert isinstance(loader.norm, Normalize) == (norm in recognised)
        torch.testing.assert_close(loader[0]["img1"], expected)
    grey = make(norm=Normalize(0.5, 0.5, gray=True), seed=0)[0]["img1"]
    torch.testing.assert_close(grey, T.Grayscale()(raw / 255) * 2 - 1, atol=1e-3, rtol=0)
    for form in (expected, expected.numpy(), expected.clone().requires_grad_(), raw):
        np.testing.assert_array_equal(tensor2img(form), raw.permute(1, 2, 0))


def test_seeding_modes(make):
    seeded, fixed, fresh = make(seed=1), make(idx_as_rng_seed=True), make()
    assert_same(seeded[2], pickle.loads(pickle.dumps(seeded))[0, 2])
    assert_same(fixed[2], fixed[7, 2])
    others = [seeded[0, 2], seeded[1, 2], make(seed=2)[0, 2], make(seed=0)[1, 2], fresh[2], fresh[2]]
    assert len(set(jitters([collate(others)]))) == 6
    torch.manual_seed(5)
    first = fresh[2]
    torch.manual_seed(5)
    assert_same(first, fresh[2])


def test_users_code_is_seeded_and_the_globals_restored():
    def tint(img):
        return np.full_like(img, (random.randrange(256), np.random.randint(256), torch.randint(256, ()).item()))

    class Tinted(Images):
        def get_image(self, i):
            return tint(self.images[i])

    def states():
        return pickle.dumps((random.getstate(), np.random.get_state(), torch.get_rng_state().numpy()))

    loader = PairLoader(SyntheticPairDataset(Tinted(waves((9, 9)))), 8, distort=Photometric(tint), seed=0)
    before, first = states(), loader[0]
    assert states() == before
    tint(waves((9, 9)))
    assert_same(first, loader[0])
    assert all((first[key] != loader[1, 0][key]).all() for key in ("img1", "img2"))


@pytest.mark.parametrize("persistent", [False, True])
def test_a_plain_dataloader_never_repeats_jitter(persistent):
    batches = DataLoader(
        reference(Images(*[waves((300, 200))] * 6), crop=32, what="homography"),
        num_workers=2,
        persistent_workers=persistent,
    )
    assert len(set(jitters([*batches, *batches]))) == 12


def test_the_epoch_reaches_persistent_workers(make):
    loader = make(seed=0)
    sampler = loader.sampler()
    batches = DataLoader(loader, 6, sampler=sampler, num_workers=1, persistent_workers=True, collate_fn=collate)
    epochs = [*batches, *batches]
    sampler.set_epoch(0)
    assert_same(epochs[:1], list(batches))
    assert epochs[0]["index"].tolist() != epochs[1]["index"].tolist()
    assert_same(epochs[1], collate([loader[1, i] for i in epochs[1]["index"].tolist()]))


def test_a_seeded_loader_read_by_bare_index_warns_once(make, monkeypatch):
    monkeypatch.setattr(torch.utils.data, "get_worker_info", lambda: type("Worker", (), {"id": 0}))
    monkeypatch.setattr(cv2, "setNumThreads", lambda count: None)
    with pytest.warns(match="bare index") as caught:
        list(make(seed=0))
    assert len(caught) == 1


@pytest.mark.parametrize(
    "workers", [{"backend": "thread"}, *({"multiprocessing_context": name} for name in ("fork", "spawn", "forkserver"))]
)
def test_every_kind_of_worker_gives_the_same_epochs(make, workers):
    cv2.GaussianBlur(np.zeros((2000, 2000), np.uint8), (31, 31), 5)  # Starts OpenCV's pool, which a fork can hang on.
    threads = cv2.getNumThreads()
    expected = threaded_loader(make(seed=0), batch_size=4)
    options = {} if "backend" in workers else {"timeout": 120}
    batches = threaded_loader(make(seed=0), False, 2, 4, persistent_workers=True, **workers, **options)
    assert isinstance(batches, DataLoader)
    assert len(batches) == 2
    assert_same([*batches, *batches], [*expected, *expected])
    assert cv2.getNumThreads() == threads


@pytest.mark.parametrize("backend", ["thread", "process"])
def test_manual_seed_repeats_an_unseeded_run(make, backend):
    runs = []
    for seed in (1, 1, 2):
        torch.manual_seed(seed)
        batches = threaded_loader(make(), workers=2, backend=backend)
        runs.append(jitters([*batches, *batches]))
    assert runs[0] == runs[1]
    assert len(set(runs[1] + runs[2])) == 24


@pytest.mark.parametrize("backend", ["thread", "process"])
def test_bad_files_from_inside_a_worker(photos, tmp_path, backend, caplog):
    shutil.copytree(photos, tmp_path, dirs_exist_ok=True)
    (tmp_path / "3.jpg").write_bytes((photos / "3.jpg").read_bytes()[:5000])
    with pytest.raises(DataError, match=r"pair 3 .*3\.jpg: the JPEG data is truncated"):
        list(threaded_loader(reference(ImgFolder(tmp_path)), workers=2, backend=backend))

    loader = reference(ImgFolder(tmp_path), on_error="resample", what="index")
    batches = threaded_loader(loader, workers=2, batch_size=6, backend=backend)
    assert all(len(batch["index"]) == 6 and 3 not in batch["index"] for batch in [*batches, *batches])
    assert len(caplog.records) == len(loader.skipped) == 1
    assert "3.jpg" in loader.skipped[0]


def test_a_mostly_bad_dataset_ends_in_an_error():
    image = waves((16, 16))
    pairs = Pairs(*[(image, image, {"homography": np.eye(3) * (k % 4 == 0)}) for k in range(200)])
    with pytest.raises(DataError, match="most of the dataset is unusable"):
        list(PairLoader(pairs, 8, on_error="resample", seed=0))


def test_collate():
    def sample(k):
        nested = {"pair": [k, np.float32(k)], "flag": k > 1}
        return {
            "flipped": np.arange(3)[::-1],
            "ragged": np.zeros(k),
            "corres": np.zeros((4, 2, 2)),
            "name": f"n{k}",
            "none": None,
            "nested": nested,
            "mixed": k / 2 if k == 1 else k,
        }

    batch = collate([sample(1), sample(2)])
    assert batch["flipped"].tolist() == [[2, 1, 0]] * 2
    assert batch["mixed"].tolist() == [0.5, 2]
    assert [len(part) for part in batch["ragged"]] == [1, 2]
    assert isinstance(batch["corres"], list)
    assert isinstance(batch["corres"][0], torch.Tensor)
    assert batch["name"] == ["n1", "n2"]
    assert batch["none"] == [None, None]
    assert [column.dtype for column in batch["nested"]["pair"]] == [torch.int64, torch.float32]
    assert batch["nested"]["flag"].dtype == torch.bool
    with pytest.raises(ValueError, match="same keys"):
        collate([{"a": 1}, {"b": 1}])


def test_threaded_loader_names_mistaken_arguments(photos):
    pairs = SyntheticPairDataset(ImgFolder(photos))
    with pytest.raises(TypeError, match=r"is a dataset\. Pass PairLoader"):
        threaded_loader(pairs)
    with pytest.warns(UserWarning, match="second argument is `iscuda`, but it got 4"):
        threaded_loader(PairLoader(pairs, crop=32), 4)
