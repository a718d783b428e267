"""Users' norms, effects and transforms: what could corrupt a label is refused, and a bug stays a bug."""

import dataclasses
import pickle
import random

import cv2
import numpy as np
import pytest
import torch
from helpers import Images, Pairs, save, waves
from PIL import Image, ImageChops, ImageFilter, ImageOps
from torchvision.transforms import v2

import pairdata
from pairdata import (
    Cache,
    DataError,
    Effect,
    ImgFolder,
    Mix,
    PairLoader,
    Photometric,
    SyntheticPairDataset,
    TransformedPairs,
    collate,
    threaded_loader,
    update_img_and_labels,
)
from pairdata.loading.fill import fill

pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create")

SCENES = SyntheticPairDataset(Images(waves((120, 100)), waves((90, 110))))
FLAT = SyntheticPairDataset(Images(*[np.full((12, 12), 100, np.uint8)] * 2))
OWN_RNG = np.random.default_rng(0)


def torchvision(step):
    return v2.Compose([v2.ToImage(), step, v2.ToDtype(torch.float32, scale=True)])


def pillow(function):
    return lambda pixels: np.array(function(Image.fromarray(pixels)))


MOVING = {
    "resize": torchvision(v2.Resize(40)),
    "pad": torchvision(v2.Pad(1)),
    "crop": lambda x: x[:-1],
    "resize in a dict": lambda x: {"image": x[::2, ::2]},
    "random flip": torchvision(v2.RandomHorizontalFlip()),
    "flip by its own generator": lambda x: x[::-1] if OWN_RNG.random() < 0.5 else x,
    "flip and jitter": torchvision(v2.Compose([v2.RandomVerticalFlip(), v2.ColorJitter(0.5, 0.5)])),
    "transpose": lambda x: x.T,
    "reshape": lambda x: x.reshape(3, *x.shape[:2]),
    "roll by 1": lambda x: np.roll(x, 1, 0),
    "roll by 30": lambda x: np.roll(x, 30, 1),
    "rotate": torchvision(v2.RandomRotation(20)),
    "zoom": lambda x: cv2.resize(x[3:-3, 3:-3], x.shape[1::-1]),
}
STILL = {
    "grey": lambda x: x.mean(2),
    "BGR": lambda x: x[..., ::-1],
    "standardise": lambda x: (x - x.mean()) / x.std(),
    "equalise": pillow(ImageOps.equalize),
    "negative": lambda x: 255 - x,
    "blur": lambda x: cv2.GaussianBlur(x, (0, 0), 3),
    "dilate": pillow(lambda image: image.filter(ImageFilter.MaxFilter(3))),
    "gradient": lambda x: cv2.Sobel(x, cv2.CV_32F, 1, 0),
    "edges": lambda x: cv2.Canny(x, 50, 150),
    "noise": lambda x: x + OWN_RNG.normal(0, 40, x.shape),
    "erase": torchvision(v2.RandomErasing(1)),
    "half": lambda x: torch.tensor(x).permute(2, 0, 1).bfloat16(),
    "batch of one": lambda x: torch.tensor(x)[None],
    "blank": np.zeros_like,
}


@pytest.mark.parametrize("name", MOVING)
@pytest.mark.parametrize("crop", [64, None])
def test_a_norm_that_moves_pixels_is_refused(name, crop):
    with pytest.raises(TypeError, match=r"^norm .*distort="):
        PairLoader(SCENES, crop, norm=MOVING[name], on_error="resample")[0]


@pytest.mark.parametrize("name", STILL)
@pytest.mark.parametrize("crop", [8, 32, (64, 80), None])
def test_a_norm_that_changes_only_values_is_taken(name, crop):
    plain, sample = (PairLoader(SCENES, crop, norm=norm, seed=0)[0] for norm in (None, STILL[name]))
    assert sample["img1"].shape == STILL[name](plain["img1"].permute(1, 2, 0).contiguous().numpy()).shape


def test_a_norm_may_be_made_for_one_size_and_every_size_is_checked():
    loader = PairLoader(SCENES, norm=torchvision(v2.Resize((100, 120))))
    assert loader[0]["img1"].shape == (3, 100, 120)
    for route in (loader, loader.compact()):
        with pytest.raises(TypeError, match="norm must keep the size"):
            route[1]


def test_a_norm_is_probed_once_and_the_global_generators_are_left_alone():
    calls = []

    def norm(pixels):
        calls.append((random.random(), np.random.random(), torch.rand(())))
        return pixels

    def states():
        return pickle.dumps((random.getstate(), np.random.get_state(), torch.get_rng_state().numpy()))

    before = states()
    loader = PairLoader(SCENES, 32, norm=norm)
    assert calls
    assert states() == before
    calls.clear()
    loader[0]
    assert len(calls) == 2


class Mirror(Effect):
    def draw(self, rng):
        return []

    @staticmethod
    def on_batch(images, params):
        return images.flip(-1)


@pytest.mark.parametrize(
    "step",
    [
        Photometric(ImageOps.mirror),
        Photometric(v2.RandomVerticalFlip(1)),
        Photometric(lambda image: image.rotate(90)),
        Photometric(lambda image: ImageChops.offset(image, 1, 0)),
        Photometric(lambda image: image.rotate(0, translate=(-5, 3))),
        Mirror(),
    ],
)
def test_a_photometric_step_that_plainly_moves_pixels_is_refused(step):
    with pytest.raises(TypeError, match="must move no pixel"):
        PairLoader(SCENES, 64, distort=step, seed=0)[0]


@pytest.mark.parametrize("row", [np.arange(256), np.arange(256) // 4 % 2 * 255])
def test_a_negative_that_happens_to_be_a_mirror_image_is_taken(row):
    image = np.tile(row.astype(np.uint8), (20, 1))
    np.testing.assert_array_equal(
        np.array(Photometric(ImageOps.invert)(Image.fromarray(image)))[..., 0], image[:, ::-1]
    )


def lift(amount, name=None):
    """An effect of a new class, which adds `amount`, and one more if it runs in a worker."""

    def on_batch(images, params):
        return images + amount + (torch.utils.data.get_worker_info() is not None)

    members = {"draw": lambda self, rng: [], "on_batch": staticmethod(on_batch), "__module__": __name__}
    return type(name or "Lift", (Effect,), members)()


def levels(batches):
    return {level for batch in batches for level in batch["img2"].unique().tolist()}


@pytest.mark.parametrize("options", [{}, {"threads": 1}, {"threads": 2, "backend": "thread"}])
def test_effects_with_one_name_are_told_apart(options):
    loader = PairLoader(FLAT, 8, distort=[lift(2), lift(10), lift(40)], norm=None)
    lift(-50)
    assert levels(threaded_loader(loader, device="cpu", **options)) == {152}


def test_a_batch_with_a_users_effect_needs_the_loader_that_made_it():
    batch = collate([PairLoader(FLAT, 8, distort=lift(3), norm=None).compact()[0]])
    with pytest.raises(ValueError, match="needs the effect Lift"):
        PairLoader(FLAT, 8, norm=None).finish(batch)


def test_mixed_loaders_keep_their_own_effects():
    mix = Mix([PairLoader(FLAT, 8, distort=lift(amount), norm=None) for amount in (3, 20)])
    assert levels(threaded_loader(mix, threads=0, device="cpu")) == {103, 120}


def test_effects_defined_after_the_workers_forked():
    def define_in_worker(_):
        torch.utils.data.get_worker_info().dataset.distort = lift(30, "Late")

    loader = PairLoader(FLAT, 8, norm=None)
    options = {"worker_init_fn": define_in_worker, "persistent_workers": True, "multiprocessing_context": "fork"}
    batches = threaded_loader(loader, threads=1, device="cpu", **options)
    assert levels(batches) == {131}
    lift(-30, "Late")
    assert levels(batches) == {131}


Reloaded = type(lift(-9, "Reloaded"))


def test_a_spawned_worker_names_a_redefined_effect_as_its_parent_does(monkeypatch):
    effect = lift(9, "Reloaded")
    monkeypatch.setitem(globals(), "Reloaded", type(effect))
    loader = PairLoader(FLAT, 8, distort=effect, norm=None)
    assert levels(threaded_loader(loader, threads=1, device="cpu", multiprocessing_context="spawn")) == {109}


def broken_loader(place, error):
    def fail(*_):
        raise error

    def effect(**members):
        return type("Broken", (Mirror,), members)()

    options = {
        "photometric": lambda: {"distort": Photometric(fail)},
        "protocol": lambda: {"scale": fail},
        "draw": lambda: {"distort": effect(draw=fail)},
        "on_batch": lambda: {"distort": effect(on_batch=staticmethod(fail))},
        "norm": lambda: {"norm": fail},
        "both": lambda: {"dataset": TransformedPairs(SCENES, both=fail)},
        "synthetic": lambda: {"dataset": SyntheticPairDataset(SCENES.dataset, distort=Photometric(fail))},
        "make_pair": lambda: {"dataset": type("Own", (SyntheticPairDataset,), {"make_pair": fail})(SCENES.dataset)},
        "inside get_pair": lambda: {
            "dataset": type(
                "Own", (), {"npairs": 2, "get_pair": lambda _, i, output: TransformedPairs(SCENES, fail).get_pair(i)}
            )()
        },
    }[place]()
    return lambda on_error: PairLoader(**{"dataset": SCENES, **options}, on_error=on_error)


@pytest.mark.parametrize("kind", [ValueError, FileNotFoundError, EOFError, AttributeError])
@pytest.mark.parametrize(
    "place",
    ["photometric", "protocol", "draw", "on_batch", "norm", "both", "synthetic", "make_pair", "inside get_pair"],
)
def test_an_exception_from_a_transform_is_passed_on(place, kind):
    for on_error in ("raise", "resample"):
        error = kind("a slip")
        with pytest.raises(kind) as caught:
            broken_loader(place, error)(on_error)[0]
        assert caught.value is error


def test_a_transform_that_returns_no_image_is_no_bad_file():
    with pytest.raises(ValueError, match=r"^the result of Photometric") as caught:
        PairLoader(SCENES, 32, distort=Photometric(lambda image: None), on_error="resample")[0]
    assert not isinstance(caught.value, DataError)


def test_the_audit_and_the_cache_pass_a_bug_on(tmp_path):
    pairs = broken_loader("both", ValueError("a slip"))("raise").dataset
    for run in (lambda: pairdata.check(pairs), lambda: fill(pairs, Cache(tmp_path), 0)):
        with pytest.raises(ValueError, match="a slip"):
            run()


def test_a_file_that_is_read_for_a_transform_is_still_a_bad_file(tmp_path):
    class Copies(SyntheticPairDataset):
        def make_pair(self, img):
            return img, img.copy()

    save(tmp_path / "good.png", waves((64, 64)))
    (tmp_path / "cut.png").write_bytes((tmp_path / "good.png").read_bytes()[:400])
    images = ImgFolder(tmp_path, ["cut.png", "good.png"])
    for pairs in (Copies(images), SyntheticPairDataset(images, lambda request: request)):
        loader = PairLoader(pairs, 32, what="index", on_error="resample")
        assert loader[0]["index"] == 1
        assert "cut.png" in loader.skipped[0]


def rulers(*sizes):
    """A pair whose red and green values are each pixel's x and y, plus 1 so that only fill is 0."""
    images = [np.dstack([*np.indices(size[::-1])[::-1] + 1, np.ones(size[::-1])]).astype(np.uint8) for size in sizes]
    return Pairs((*images, {"homography": np.eye(3)}))


def both_images(pairs, both, count=30):
    loader = PairLoader(TransformedPairs(pairs, both=both), norm=None, what="", seed=0)
    return [[loader[epoch, 0][key].int().numpy() for key in ("img1", "img2")] for epoch in range(count)]


@pytest.mark.parametrize("sizes", [[(40, 40), (90, 70)], [(90, 40), (40, 70)], [(30, 60), (40, 40)]])
@pytest.mark.parametrize(
    "both",
    [
        "RandomCrop(40), RandomFlip(0.5, 0.5)",
        "RandomApply([RandomCrop(40), RandomFlip()], 0.8), OneOf(RandomFlip(0, 1), RandomFlip(0))",
        lambda request: pairdata.RandomFlip(0.5, 0.5)(pairdata.RandomCrop(40)(request)),
    ],
)
def test_both_draws_the_same_after_a_crop_of_unequal_images(sizes, both):
    def directions(image):
        return image[0, 20, 21] > image[0, 20, 19], image[1, 21, 20] > image[1, 19, 20]

    found = [tuple(map(directions, images)) for images in both_images(rulers(*sizes), both)]
    assert all(first == second for first, second in found)
    assert len(set(found)) == 4


def test_both_crops_at_the_same_relative_place():
    tops = np.array(
        [[image[1, 0, 0] - 1 for image in pair] for pair in both_images(rulers((40, 90), (99, 240)), "RandomCrop(40)")]
    )
    assert np.abs(tops[:, 0] / 50 - tops[:, 1] / 200).max() <= 1 / 50
    assert np.ptp(tops[:, 1]) > 150


def test_both_stays_one_draw_when_a_users_transform_makes_the_sizes_differ():
    def trim(request):
        image = request["img"]
        return update_img_and_labels(request, image.crop(image.getbbox()), (1, 0, 0, 0, 1, 0, 0, 0))

    pairs = rulers((90, 40), (90, 40))
    pairs.pairs[0][0][:, 40:] = 0
    for first, second in both_images(pairs, [trim, "RandomCrop(40), RandomFlip()"]):
        assert (first[0, 0, 1] > first[0, 0, 0]) == (second[0, 0, 1] > second[0, 0, 0])


class Slide(pairdata.extend.GeometricTransform):
    def __init__(self, centimetres=1, *, is_down=False):
        self.shift = [0, 2 * centimetres] if is_down else [2 * centimetres, 0]

    def draw(self, size, rng):
        return np.array([[1, 0, self.shift[0]], [0, 1, self.shift[1]], [0, 0, 1]]), size


class SlideFar(Slide):
    def __init__(self, metres):
        super().__init__(100 * metres)


def test_a_users_transform_prints_the_call_that_rebuilds_it(monkeypatch):
    monkeypatch.setitem(pairdata.transforms.spec.REGISTERED, "Slide", Slide)
    assert (repr(Slide()), repr(SlideFar(2))) == ("Slide()", "SlideFar(2)")
    assert repr(pickle.loads(pickle.dumps(Slide(3)))) == "Slide(3)"
    pairs = pairdata.SyntheticPairDataset(pairdata.DemoImages(1), distort=Slide(3, is_down=True))
    rebuilt = pairdata.from_spec(repr(PairLoader(pairs, what="flow")))
    assert rebuilt[0]["flow"][:, 10, 10].tolist() == [0, 6]


def test_a_dataclass_prints_only_what_its_constructor_takes():
    @dataclasses.dataclass(repr=False)
    class Shear(pairdata.extend.GeometricTransform):
        amount: float
        table: list = dataclasses.field(init=False, default_factory=list)
        axis: int = dataclasses.field(kw_only=True)

    assert repr(Shear(np.float64(2), axis=1)) == "Shear(2.0, axis=1)"


def test_a_mapping_with_no_inverse_is_refused():
    class Bare(pairdata.extend.GeometricTransform):
        def draw(self, size, rng):
            return (lambda x, y: (x + 1, y)), size

    with pytest.raises(TypeError, match=r"Bare\(\) drew has no method inverse"):
        Bare()(Image.new("RGB", (8, 8)))


def test_an_effect_whose_on_batch_takes_self_is_refused():
    class Bound(pairdata.Effect):
        def draw(self, rng):
            return []

        def on_batch(self, images, params):
            return images

    with pytest.raises(TypeError, match=r"Bound\.on_batch must be a @staticmethod"):
        Bound()(Image.new("RGB", (8, 8)))
