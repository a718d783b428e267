"""The effects and the normalisation on one image: against values worked out by hand, and against the device's route."""

import numpy as np
import pytest
import torch
from scipy.ndimage import correlate

from pairdata import (
    ColorJitter,
    GaussianNoise,
    Normalize,
    PixelNoise,
    RandomBlur,
    RandomErasing,
    RandomGamma,
    RandomGrayscale,
    RandomShade,
)
from pairdata.transforms.photometric.effect import applied

EFFECTS = [
    ColorJitter(0.4, 0.4, 0.4, 0.2),
    PixelNoise(510),
    PixelNoise(25.3),
    GaussianNoise((0, 40)),
    GaussianNoise(50_000),
    RandomGamma(3),
    RandomShade(1),
    RandomGrayscale(),
    RandomErasing(area=(0, 1)),
    RandomBlur(),
    RandomBlur(4.5, 17),
    RandomBlur(0, 0),
]


def speckle(height, width):
    return np.random.default_rng(0).integers(256, size=(height, width, 3), dtype=np.uint8)


def flat(value, height=64, width=64):
    return np.full((height, width, 3), value, np.uint8)


def numbers(*drawn):
    return np.array([*drawn, *[0] * (15 - len(drawn))], np.float32)


def drawn_by(effect, seed=0):
    return numbers(*effect.draw(np.random.default_rng(seed)))


def on_device(effect, image, params):
    result = applied(type(effect), torch.tensor(image).permute(2, 0, 1)[None], torch.tensor(params)[None])
    return result[0].permute(1, 2, 0).numpy()


@pytest.mark.parametrize("effect", EFFECTS, ids=repr)
@pytest.mark.parametrize("shape", [(1, 1), (2, 37), (45, 3), (61, 83)])
def test_both_routes_give_the_same_picture(effect, shape):
    image = speckle(*shape)
    for seed in range(8):
        params = drawn_by(effect, seed)
        difference = np.abs(effect.on_image(image, params).astype(int) - on_device(effect, image, params))
        assert difference.max() <= 1
        assert difference.sum() <= 1 + difference.size / 500


@pytest.mark.parametrize("effect", [PixelNoise(), GaussianNoise()], ids=repr)
def test_noise_agrees_past_the_ends_of_its_tables(effect):
    image, params = speckle(500, 777), numbers(8190, 8000, effect.draw(np.random.default_rng(0))[2])
    assert np.array_equal(effect.on_image(image, params), on_device(effect, image, params))


@pytest.mark.parametrize("effect", EFFECTS, ids=repr)
def test_an_input_may_lie_anyhow_and_is_not_written_to(effect):
    whole, params = speckle(40, 60), drawn_by(effect)
    locked = whole.copy()
    locked.flags.writeable = False
    for image in whole, locked, whole[::-1, ::2], whole[..., ::-1], whole[3:20, 5:30], np.asfortranarray(whole):
        result = effect.on_image(image, params)
        assert np.array_equal(result, effect.on_image(image.copy(), params))
        assert not np.shares_memory(result, image)
    assert np.array_equal(whole, speckle(40, 60))


@pytest.mark.parametrize("effect", EFFECTS[1:], ids=repr)
@pytest.mark.parametrize("image", [np.zeros((4, 4), np.uint8), np.zeros((4, 4, 1), np.uint8), np.zeros((4, 4, 3))])
def test_a_wrong_image_never_reaches_a_loop(effect, image):
    with pytest.raises(ValueError, match=r"\(H, W, 3\) uint8"):
        effect.on_image(image, drawn_by(effect))


def test_noise_has_the_spread_that_was_asked_for():
    uniform = PixelNoise.on_image(flat(100), drawn_by(PixelNoise(40))) - 100.0
    assert (uniform.min(), uniform.max()) == (-20, 20)
    assert uniform.std() == pytest.approx(40 / 12**0.5, rel=0.02)
    normal = GaussianNoise.on_image(flat(100), drawn_by(GaussianNoise(10))) - 100.0
    assert (normal.min(), normal.max()) == (-29, 29)
    assert normal.std() == pytest.approx(10, rel=0.02)
    assert (np.abs(normal) <= 10).mean() == pytest.approx(0.706, abs=0.015)  # Within 1.05 deviations, after rounding.


@pytest.mark.parametrize("effect", [PixelNoise(40), GaussianNoise(7)], ids=repr)
def test_noise_saturates(effect):
    assert effect.on_image(flat(0), drawn_by(effect)).max() == 20
    assert effect.on_image(flat(255), drawn_by(effect)).min() == 235


def test_gamma_and_grey_by_hand():
    image = np.array([[[0, 128, 255], [255, 0, 0], [0, 255, 0], [0, 0, 255]]], np.uint8)
    assert RandomGamma.on_image(image, numbers(2))[0, 0].tolist() == [0, 64, 255]
    assert RandomGrayscale.on_image(image, numbers())[0].tolist() == [[104] * 3, [76] * 3, [150] * 3, [29] * 3]


def test_a_shade_is_deep_at_its_centre_and_half_as_deep_on_its_rim():
    # Upright, about pixel (10, 5), with half axes of 2 pixels in x and 4 in y.
    result = RandomShade.on_image(flat(200, 20, 40), numbers(0.5, 0, 1, 12, 10.5 / 40, 5.5 / 20, 4 / 20, 2 / 40))
    assert [result[y, x, 1] for x, y in [(10, 5), (12, 5), (10, 9), (14, 5), (39, 19)]] == [100, 150, 150, 200, 200]


def test_erasing_paints_the_mean_on_the_pixels_whose_centres_it_covers():
    image = flat(0, 4, 10)
    image[0] = 40, 80, 123
    expected = image.copy()
    expected[1:3, 2:6] = 10, 20, 31
    assert np.array_equal(RandomErasing.on_image(image, numbers(0.16, 0.3, 0.64, 0.7)), expected)


def test_a_blur_is_a_gaussian_about_a_segment_with_edges_repeated():
    image, (y, x) = speckle(30, 41), np.mgrid[-9:10, -9:10]
    # A deviation of 0.8 px, and 2 px each way along the falling diagonal.
    along, across = np.maximum(np.abs(x + y) / 2**0.5 - 2, 0), (x - y) / 2**0.5
    weights = np.exp(-(along**2 + across**2) / (2 * 0.8**2))
    expected = correlate(image.astype(float), weights[..., None] / weights.sum(), mode="nearest")
    assert np.abs(RandomBlur.on_image(image, numbers(1 / 0.8, 2, 0.5**0.5, 0.5**0.5)) - expected).max() < 1.5


def test_a_subclass_with_its_own_on_batch_does_not_inherit_the_fast_loop():
    class Negative(RandomShade):
        @staticmethod
        def on_batch(images, params):
            return 255 - images

    assert (Negative.on_image(flat(55), drawn_by(Negative())) == 200).all()


def test_normalising_by_hand():
    image = np.array([[[255, 0, 51], [9, 9, 9], [0, 255, 102]]], np.uint8)[:, ::2]
    batch = torch.tensor(image).permute(2, 0, 1)[None]
    for norm, expected in [
        (Normalize([0.5, 0, 0.2], [0.5, 2, 0.1]), [[[1.0, -1]], [[0, 0.5]], [[0, 2]]]),
        (Normalize(0.1, 0.5, gray=True), [[[0.4436, 1.0652]]]),
    ]:
        torch.testing.assert_close(norm(image), torch.tensor(expected))
        torch.testing.assert_close(norm.apply_to_batch(batch)[0], torch.tensor(expected))
