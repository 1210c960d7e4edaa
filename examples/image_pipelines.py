"""The six image pipelines of Qiao et al. (CGO 2019), written stage by stage and run on a photograph.

Every stage repeats the edge of its own input. A pipeline takes the spelling of its stencils as `stencil=`, which is
`sliding` or `shifted`: the compiler sees the same reads in both.
"""

import numpy as np

import rise

CORNER, SIDE, CENTRE = 0.057118, 0.124758, 0.272496
GAUSSIAN = np.array([[CORNER, SIDE, CORNER], [SIDE, CENTRE, SIDE], [CORNER, SIDE, CORNER]])
BOX = np.ones((3, 3))
BINOMIAL = np.outer([1, 2, 1], [1, 2, 1])
PREWITT = np.outer([1, 1, 1], [-1, 0, 1])
SOBEL = np.outer([1, 6, 15, 20, 15, 6, 1], [-1, -4, -5, 0, 5, 4, 1])
NIGHT_TINT = np.array([0.6, 0.7, 1.0], np.float32)


def with_border(image, radius):
    return image.pad([(radius, radius)] * 2 + [(0, 0)] * (image.ndim - 2), "edge")


def sliding(f, image, radius):
    """`f(at)` at each pixel, where `at(y, x)` is the neighbour at that offset: a map over windows."""
    windows = with_border(image, radius).slide((2 * radius + 1, 2 * radius + 1))
    return windows.map(lambda window: f(lambda y, x: window[radius + y, radius + x]), depth=2)


def shifted(f, image, radius):
    """The same for all pixels at once: `at(y, x)` is the whole image, shifted."""
    padded, (height, width) = with_border(image, radius), image.shape[:2]
    return f(lambda y, x: padded[radius + y : radius + y + height, radius + x : radius + x + width])


def taps(weights):
    """Each weight that is not zero, with its offset from the centre. Python numbers take the pixels' type."""
    radius = len(weights) // 2
    return [(weight.item(), y - radius, x - radius) for (y, x), weight in np.ndenumerate(weights) if weight]


def correlate(image, weights, stencil):
    return stencil(lambda at: sum(weight * at(y, x) for weight, y, x in taps(weights)), image, len(weights) // 2)


def correlate_integers(image, weights, divisor, stencil):
    """Summed in i32, divided towards zero as in C, and kept as i16."""
    total = correlate(rise.i32(image), weights, stencil)
    return rise.i16(np.where(total < 0, -(-total // divisor), total // divisor))


def luminance(rgb):
    return 0.2126 * rgb[..., 0] + 0.7152 * rgb[..., 1] + 0.0722 * rgb[..., 2]


def with_colours(image, rgb):
    """The RGBA image with other colours, clipped and truncated to u8."""
    return image.at[..., :3].set(rise.u8(rgb.clip(0, 255)))


def structure_tensor(image, stencil):
    dx = correlate_integers(image, PREWITT, 6, stencil)
    dy = correlate_integers(image, PREWITT.T, 6, stencil)
    return [rise.f32(correlate_integers(product, BINOMIAL, 16, stencil)) for product in (dx * dx, dy * dy, dx * dy)]


@rise.program
def harris(image, *, stencil=sliding):
    """Whether each pixel of a u8 image is a corner."""
    xx, yy, xy = structure_tensor(image, stencil)
    return xx * yy - xy * xy - 0.04 * (xx + yy) ** 2 > 20000


@rise.program
def shi_tomasi(image, *, stencil=sliding):
    """Likewise, by the smaller eigenvalue of the structure tensor."""
    xx, yy, xy = structure_tensor(image, stencil)
    return (xx + yy - np.sqrt((xx - yy) ** 2 + 4 * xy**2)) / 2 > 200


@rise.program
def sobel(image, *, stencil=sliding):
    """The magnitude of a u8 image's gradient, over 7 x 7 pixels."""
    dx = rise.f32(correlate_integers(image, SOBEL, 640, stencil))
    dy = rise.f32(correlate_integers(image, SOBEL.T, 640, stencil))
    return rise.u8(np.sqrt(dx * dx + dy * dy).clip(0, 255))


@rise.program
def unsharp(image, *, stencil=sliding):
    """Sharpens the brightness of an RGBA image, and keeps its hues."""
    rgb = rise.f32(image[..., :3])
    grey = luminance(rgb ** (1 / 2.2))
    sharp = 2 * grey - correlate(grey, GAUSSIAN, stencil)
    gain = sharp / np.maximum(grey, 0.01)
    return with_colours(image, rgb * gain[..., None])


@rise.program
def enhancement(image, *, stencil=sliding):
    """Denoises a u8 image, and brightens its shadows; in f32."""
    mean = correlate(rise.f32(image), BOX, stencil) / 9
    return (2 * mean) ** 0.6


def denoise(image, dilation, stencil):
    """A Gaussian with gaps between its taps, in which a neighbour counts for less the more its colour differs."""

    def average(at):
        total = weight_sum = 0
        for weight, y, x in taps(GAUSSIAN):
            neighbour = at(y * dilation, x * dilation)
            likeness = 1 - ((neighbour - at(0, 0)) ** 2).sum(axis=-1, keepdims=True) / 256
            for _ in range(8):
                likeness = likeness * likeness
            total += weight * likeness * neighbour
            weight_sum += weight * likeness
        return total / weight_sum

    smooth = stencil(average, rise.f32(image[..., :3]) * (1 / 255), dilation)
    # Truncating would darken a flat area whenever its average fell just short of its own value.
    return with_colours(image, 255 * smooth + 0.5)


def moonlight(image):
    """A tone map: the darker a pixel, the more its colour gives way to a bluish grey."""
    rgb = rise.f32(image[..., :3])
    grey = luminance(rgb)[..., None]
    colour_kept = grey / (grey + 64)
    return with_colours(image, colour_kept * rgb + (1 - colour_kept) * grey * NIGHT_TINT)


@rise.program
def night(image, *, stencil=sliding):
    """An RGBA image as the eye would see it by night."""
    for dilation in (1, 2, 4, 8):
        image = denoise(image, dilation, stencil)
    return moonlight(image)


ON_GREY = {"harris": harris, "shi_tomasi": shi_tomasi, "sobel": sobel, "enhancement": enhancement}
ON_RGBA = {"unsharp": unsharp, "night": night}
PIPELINES = ON_GREY | ON_RGBA


def main():
    from skimage import data

    # NASA's portrait of Eileen Collins, which is in the public domain and ships with scikit-image.
    photograph = data.astronaut()[:256, 96:352]
    rgba = np.dstack([photograph, np.full(photograph.shape[:2], 255, np.uint8)])
    grey = luminance(photograph).astype(np.uint8)
    for name, pipeline in PIPELINES.items():
        kernel = pipeline.compile(image := grey if name in ON_GREY else rgba)
        result = kernel(image)
        print(f"{name:12} launches: {len(kernel.launches)}, result: {result.dtype}, mean {result.mean():.3f}")


if __name__ == "__main__":
    main()
