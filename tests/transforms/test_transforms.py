import inspect
import pickle
import random
import re
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
import torchvision.transforms as T
from helpers import Images, waves
from PIL import Image, ImageOps

import pairdata
from pairdata import (
    CenterCrop,
    ColorJitter,
    PairLoader,
    Photometric,
    PixelNoise,
    RandomCrop,
    RandomRotation,
    RandomScale,
    RandomTilt,
    RandomTilting,
    Scale,
    StillTransform,
    SyntheticPairDataset,
    Tilt,
    TransformedPairs,
    instanciate_transformation,
    persp_apply,
    persp_mul,
    register,
    transforms,
)

PICTURE = Image.fromarray(waves((120, 80)))
GREY = Image.new("RGB", (200, 200), (128,) * 3)


def draws(transform, count=200, size=(400, 200)):
    rng = np.random.default_rng(0)
    return [transform({"imsize": size}, rng=rng) for _ in range(count)]


@pytest.mark.parametrize(
    ("transform", "size", "persp"),
    [
        (Scale(160), (240, 160), (2, 0, 0, 0, 2, 0, 0, 0)),
        (Scale(60, largest=True), (60, 40), (0.5, 0, 0, 0, 0.5, 0, 0, 0)),
        (Scale((60, 160)), (60, 160), (0.5, 0, 0, 0, 2, 0, 0, 0)),
        (Scale(160, can_upscale=False), (120, 80), (1, 0, 0, 0, 1, 0, 0, 0)),
        (Scale(40, can_downscale=False), (120, 80), (1, 0, 0, 0, 1, 0, 0, 0)),
        (CenterCrop((40, 60)), (60, 40), (1, 0, -30, 0, 1, -20, 0, 0)),
        (RandomCrop((86, 124), padding=(1, 2, 3, 4)), (124, 86), (1, 0, 1, 0, 1, 2, 0, 0)),
        (RandomRotation((90, 90)), (120, 80), (0, 1, 20, -1, 0, 100, 0, 0)),
        (Tilt(2, 0, 10, 0, 2, 0, 0, 0), (120, 80), (0.5, 0, -5, 0, 0.5, 0, 0, 0)),
    ],
)
def test_sizes_and_matrices_worked_out_by_hand(transform, size, persp):
    assert transform(PICTURE).size == size
    for given in ({"img": PICTURE}, {"imsize": PICTURE.size, "persp": (1, 0, 0, 0, 1, 0, 0, 0)}):
        had_pixels, result = "img" in given, transform(given)
        assert result["imsize"] == size
        assert ("img" in result) == had_pixels
        np.testing.assert_allclose(result["persp"], persp, atol=1e-9)


def test_persp_accumulates():
    result = CenterCrop(100)(Scale(160)({"img": PICTURE}))
    np.testing.assert_allclose(persp_apply(result["persp"], [[60, 40]]), [[50, 50]])
    assert persp_mul((2, 0, 0, 0, 2, 0, 0, 0), (1, 0, 5, 0, 1, 0, 0, 0)) == (2, 0, 10, 0, 2, 0, 0, 0)


def test_tilt_draws_what_pillow_draws():
    coefficients = 0.8, 0.1, 3, -0.05, 0.85, 9, 5e-4, -4e-4
    expected = PICTURE.transform(PICTURE.size, Image.Transform.PERSPECTIVE, coefficients, Image.Resampling.BILINEAR)
    assert np.abs(np.subtract(Tilt(*coefficients)(PICTURE), expected, dtype=int)).max() <= 2


def test_random_scale_is_log_uniform_within_its_limits():
    def heights(transform):
        return np.array([draw["imsize"][1] for draw in draws(transform, 1000)])

    assert np.percentile(heights(RandomScale(50, 800, can_upscale=True)), [0, 25, 50, 100]) == pytest.approx(
        [50, 100, 200, 800], rel=0.12
    )
    assert np.percentile(heights(RandomScale(50, 800)), [0, 50, 100]) == pytest.approx([50, 100, 200], rel=0.1)
    assert set(heights(RandomScale(0.5, 0.5))) == {100}
    aspects = [w / h / 2 for w, h in (draw["imsize"] for draw in draws(RandomScale(100, 100, ar=1.5)))]
    assert (min(aspects), max(aspects)) == pytest.approx((1 / 1.5, 1.5), rel=0.03)


def test_tilting_spreads_both_ends_of_the_chosen_edge():
    amounts = []
    for draw in draws(RandomTilt(0.25, "left")):
        moved = persp_apply(draw["persp"], [[0, 0], [0, 200], [400, 0], [400, 200]])
        amounts.append(amount := -moved[0, 1])
        np.testing.assert_allclose(moved, [[0, -amount], [0, 200 + amount], [400, 0], [400, 200]], atol=1e-2)
    assert 1 <= min(amounts) < 5
    assert 95 < max(amounts) <= 100
    assert all(abs(draw["persp"][6]) < 1e-7 < abs(draw["persp"][7]) for draw in draws(RandomTilting(0.5, "up-down")))


def test_a_chain_shows_what_an_intermediate_canvas_would_have_cut():
    chain = instanciate_transformation("CenterCrop(20), CenterCrop((80, 120))")
    np.testing.assert_array_equal(chain(PICTURE), PICTURE)


def test_nearest_interpolation_invents_no_colour():
    stripes = Image.fromarray(np.tile(np.uint8([0, 255, 255]), (30, 10)))
    assert set(np.unique(Scale(13, Image.Resampling.NEAREST)(stripes))) == {0, 255}


def test_noise_is_uniform_and_independent():
    first, second = (np.asarray(PixelNoise(40)(GREY), float) - 128 for _ in range(2))
    assert (first.min(), first.max()) == (-20, 20)
    assert abs(first.mean()) < 0.2
    assert first.std() == pytest.approx(40 / np.sqrt(12), rel=0.02)
    for other in (np.roll(first, 1, 0), np.roll(first, 1, 1), np.roll(first, 1, 2)):
        assert abs(np.corrcoef(first.ravel(), other.ravel())[0, 1]) < 0.02
    assert not np.array_equal(first, second)


@pytest.mark.parametrize("name", ["brightness", "contrast", "saturation"])
def test_colour_jitter_matches_torchvision(name):
    ours, theirs = (kind(**{name: (1.3, 1.3)})(PICTURE) for kind in (ColorJitter, T.ColorJitter))
    assert np.abs(np.subtract(ours, theirs, dtype=int)).max() <= 2


def test_hue_turns_as_in_torchvision_and_spares_grey():
    red = Image.new("RGB", (2, 2), (160, 100, 100))
    assert ColorJitter(hue=(0.2, 0.2))(red).convert("HSV").getpixel((0, 0))[0] / 255 == pytest.approx(0.2, abs=0.02)
    np.testing.assert_array_equal(ColorJitter(hue=0.5)(GREY), GREY)


def test_photometric_steps_run_in_order_on_the_crop():
    class Halve(StillTransform):
        def _transform(self, img):
            assert img.size == (32, 32)
            return img.point(lambda value: value // 2)

    pairs = SyntheticPairDataset(Images(np.full((90, 90), 55, np.uint8)), distort=Photometric(ImageOps.invert))
    sample = PairLoader(pairs, 32, distort=T.Compose([Halve(), RandomScale(50, 60)]), norm=None)[0]
    assert (sample["img1"] == 55).all()
    assert (sample["img2"] == 100).all()


def test_both_uses_one_draw():
    both = [RandomRotation(90), ColorJitter(0.5), Photometric(T.ColorJitter(0.5))]
    sample = PairLoader(TransformedPairs(SyntheticPairDataset(Images(PICTURE)), both=both), norm=None)[0]
    assert torch.equal(sample["img1"], sample["img2"])
    assert not np.array_equal(sample["img1"].permute(1, 2, 0), PICTURE)


@pytest.mark.parametrize(
    "unknown",
    [
        T.RandomHorizontalFlip(),
        ImageOps.mirror,
        lambda img: img.rotate(5),
        lambda _: PICTURE,
        lambda d: {**d, "img": GREY},
    ],
)
def test_a_transform_that_could_hide_a_geometric_change_is_refused(unknown):
    with pytest.raises(TypeError, match="Photometric"):
        PairLoader(SyntheticPairDataset(Images(PICTURE)), distort=unknown)[0]


def test_photometric_may_not_resize():
    with pytest.raises(TypeError, match="must move no pixel"):
        Photometric(T.Resize(10))(PICTURE)


def test_built_ins_leave_the_global_generators_alone():
    before = pickle.dumps((random.getstate(), np.random.get_state(), torch.get_rng_state().numpy()))
    instanciate_transformation(
        "RandomScale(50, 70), RandomTilting(0.3), RandomCrop(30), PixelNoise(), ColorJitter(0.1)"
    )(PICTURE)
    assert pickle.dumps((random.getstate(), np.random.get_state(), torch.get_rng_state().numpy())) == before


@pytest.mark.parametrize(
    "spec",
    [
        "RandomScale(256, 1024, can_upscale=True)",
        "Scale((3, 4), BICUBIC, largest=True)",
        "RandomTilting(0.5, 'left,right'), PixelNoise(25)",
        "ColorJitter(0.2, hue=(-0.1, 0.2))",
        "",
    ],
)
def test_repr_is_the_spec(spec):
    assert repr(pickle.loads(pickle.dumps(instanciate_transformation(spec)))) == spec


def test_the_manual_gives_every_signature_as_it_is():
    page = (Path(__file__).parents[2] / "docs/transforms.md").read_text()
    first_cells = " ".join(re.findall(r"^\| (`.*?) \|", page, re.MULTILINE))
    written = dict(re.findall(r"`(\w+)\((.*?)\)`", first_cells))
    classes = {value.__name__ for name in transforms.__all__ if inspect.isclass(value := getattr(transforms, name))}
    assert written.keys() == classes - {"Effect", "Photometric", "StillTransform"}
    for name, arguments in written.items():
        documented = inspect.signature(eval(f"lambda {arguments}: None", {"BILINEAR": Image.Resampling.BILINEAR}))
        real = inspect.signature(getattr(transforms, name)).parameters.values()
        assert list(documented.parameters.values()) == [each.replace(annotation=each.empty) for each in real], name


def test_specs_take_arithmetic_filters_lists_and_registered_names():
    @register
    class Mine(StillTransform):
        pass

    spec = "Scale(2**7 + 1, Image.NEAREST),\n [RandomTilt(1/4)], Compose([Mine()]),"
    assert repr(instanciate_transformation(spec)) == "Scale(129, NEAREST), RandomTilting(0.25), Mine()"


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("RandomTiltin(0.5)", "Did you mean 'RandomTilting'"),
        ("RandomScale(1, 2, can_upscal=True)", "Did you mean 'can_upscale'"),
        ("RandomTilting(0.5, 'lft')", "Did you mean 'left'"),
        ("RandomScale(300, 200)", "max_size"),
        ("Scale(5", "bad syntax"),
        ("Scale()", "size"),
        ("Scale(-3)", "size"),
        ("Scale(5, 'cubic')", "interpolation"),
        ("PixelNoise", "is a class"),
        ("Tilt(1, 2, 0, 2, 4, 0, 0, 0)", "singular"),
        ("RandomCrop(100000)", "limit"),
        ("Scale(9**9**9)", "too large"),
        ("Scale('a' * 9)", "numbers"),
        ("__import__('os').getcwd()", "unknown name '__import__'"),
        ("Scale.__class__", "unknown name"),
        ("x for x in ()", "calls separated by commas"),
    ],
)
def test_bad_specs_say_what_is_wrong(spec, message):
    with pytest.raises((ValueError, TypeError), match=message):
        instanciate_transformation(spec)


def test_a_tilt_whose_canvas_begins_beyond_the_horizon_shows_what_pillow_shows():
    floor = np.float32([[280, 20], [320, 20], [900, 590], [-300, 590]])  # Its horizon is at y = 0.3.
    matrix = cv2.getPerspectiveTransform(floor, np.float32([[0, 0], [600, 0], [600, 600], [0, 600]]))
    coefficients, image = matrix.ravel()[:8].tolist(), Image.new("RGB", (600, 600), "white")
    theirs = np.asarray(image.transform(image.size, Image.PERSPECTIVE, coefficients, Image.BILINEAR))
    assert np.asarray(pairdata.Tilt(*coefficients)(image)).mean() == pytest.approx(theirs.mean(), abs=1)
