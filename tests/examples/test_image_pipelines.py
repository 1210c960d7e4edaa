"""Both spellings of the six pipelines on scikit-image's photographs, against SciPy and NumPy in float64.

The photographs are `astronaut` (NASA, public domain), `camera` (Lav Varshney, CC0) and `coffee` (Rachel Michetti, CC0).
"""

import itertools

import image_pipelines as pipelines
import numpy as np
import pytest
from scipy import ndimage
from skimage import data, exposure, feature

GAUSSIAN = np.array([[0.057118, 0.124758, 0.057118], [0.124758, 0.272496, 0.124758], [0.057118, 0.124758, 0.057118]])
LUMINANCE = np.array([0.2126, 0.7152, 0.0722])
# How far f32 may stray, in the levels of a u8.
ROUNDING = 2e-3


@pytest.fixture(params=[pipelines.sliding, pipelines.shifted], ids=["slide", "slices"])
def stencil(request):
    return request.param


def crops(photograph, top, left):
    """One with detail up to its borders and an odd width, and one that is smaller than most windows."""
    return [photograph[top : top + height, left : left + width].copy() for height, width in ((44, 71), (2, 3))]


def with_alpha(rgb):
    return np.dstack([rgb, 255 - rgb[..., 1]])


GREY = crops(data.camera(), 135, 250)
RGBA = [with_alpha(crops(data.astronaut(), 330, 270)[0]), with_alpha(crops(data.coffee(), 100, 200)[1])]


def separable(image, down, across, divisor):
    """Sums of integers are exact in float64."""
    rows = ndimage.correlate1d(image.astype(float), down, axis=0, mode="nearest")
    return np.trunc(ndimage.correlate1d(rows, across, axis=1, mode="nearest") / divisor)


def structure_tensor(image):
    dy, dx = (np.trunc(ndimage.prewitt(image.astype(float), axis, mode="nearest") / 6) for axis in (0, 1))
    return [separable(product, [1, 2, 1], [1, 2, 1], 16) for product in (dx * dx, dx * dy, dy * dy)]


def assert_thresholded(found, response, threshold, magnitude):
    assert found.dtype == bool and found.shape == response.shape
    assert ((found == (response > threshold)) | (abs(response - threshold) <= 1e-6 * magnitude)).all()
    assert found.size < 100 or 0 < found.sum() < found.size


def assert_colours(found, image, reference):
    """`reference(rgb, truncate)` is run with every doubtful truncation going down, and with every one going up."""
    rgb, colours = image[..., :3].astype(float), found[..., :3]
    down, up = (reference(rgb, lambda x, e=error: np.floor(x + e).clip(0, 255)) for error in (-ROUNDING, ROUNDING))
    assert found.dtype == np.uint8 and found.shape == image.shape
    assert ((np.minimum(down, up) <= colours) & (colours <= np.maximum(down, up))).all() and (down == up).mean() > 0.9
    assert np.array_equal(found[..., 3], image[..., 3])


def test_harris(stencil):
    for image in GREY:
        xx, xy, yy = structure_tensor(image)
        response = xx * yy - xy**2 - 0.04 * (xx + yy) ** 2
        assert_thresholded(pipelines.harris(image, stencil=stencil), response, 20000, (xx + yy) ** 2)


def test_shi_tomasi(stencil):
    for image in GREY:
        larger, smaller = feature.structure_tensor_eigenvalues(structure_tensor(image))
        assert_thresholded(pipelines.shi_tomasi(image, stencil=stencil), smaller, 200, larger)


def test_sobel(stencil):
    smooth, slope = [1, 6, 15, 20, 15, 6, 1], [-1, -4, -5, 0, 5, 4, 1]
    for image in GREY:
        dx, dy = separable(image, smooth, slope, 640), separable(image, slope, smooth, 640)
        # A correctly rounded root of a small integer never reaches the next integer.
        expected = np.sqrt(dx**2 + dy**2).clip(0, 255).astype(np.uint8)
        np.testing.assert_array_equal(pipelines.sobel(image, stencil=stencil), expected, strict=True)


def test_enhancement(stencil):
    for image in GREY:
        expected = exposure.adjust_gamma(2 * ndimage.uniform_filter(image.astype(float), 3, mode="nearest"), 0.6)
        found = pipelines.enhancement(image, stencil=stencil)
        assert found.dtype == np.float32
        np.testing.assert_allclose(found, expected, rtol=2e-6)


def test_unsharp(stencil):
    def sharpened(rgb, truncate):
        grey = rgb ** (1 / 2.2) @ LUMINANCE
        gain = (2 * grey - ndimage.correlate(grey, GAUSSIAN, mode="nearest")) / np.maximum(grey, 0.01)
        return truncate(rgb * gain[..., None])

    for image in RGBA:
        assert_colours(pipelines.unsharp(image, stencil=stencil), image, sharpened)


def denoised(rgb, dilation):
    rgb = rgb / 255
    rows, columns = np.indices(rgb.shape[:2])
    total = weights = 0
    for y, x in itertools.product((-1, 0, 1), repeat=2):
        other = rgb[(rows + y * dilation).clip(0, rows.max()), (columns + x * dilation).clip(0, columns.max())]
        weight = GAUSSIAN[y + 1, x + 1] * (1 - ((other - rgb) ** 2).sum(axis=2, keepdims=True) / 256) ** 256
        total, weights = total + weight * other, weights + weight
    return 255 * total / weights


def test_night(stencil):
    def by_night(rgb, truncate):
        for dilation in (1, 2, 4, 8):
            rgb = truncate(denoised(rgb, dilation) + 0.5)
        grey = (rgb @ LUMINANCE)[..., None]
        return truncate((grey * rgb + 64 * grey * [0.6, 0.7, 1]) / (grey + 64))

    for image in RGBA:
        assert_colours(pipelines.night(image, stencil=stencil), image, by_night)


def test_the_example_reports_every_pipeline(capsys, monkeypatch):
    # What it crops from this has the shape of the other tests' images, so their kernels serve.
    corner = data.astronaut()[:44, : 96 + 71]
    monkeypatch.setattr(data, "astronaut", lambda: corner)
    pipelines.main()
    assert [line.split()[0] for line in capsys.readouterr().out.splitlines()] == list(pipelines.PIPELINES)
