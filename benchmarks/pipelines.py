"""The six image pipelines of the examples as workloads, with their spelling for PyTorch and JAX."""

from __future__ import annotations

import statistics
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from definition import Workload, arrays
from spellings import cast, with_border

import rise

sys.path.append(str(Path(__file__).parents[1] / "examples"))
import image_pipelines as example  # noqa: E402

# A photograph; then one whose bytes in and out are at least four times an H100's L2 cache, and that at an odd width.
SIZES = [(3024, 4032), (9072, 12096), (9072, 12095)]
# A pixel within rounding of a threshold, or of the next level, may go either way.
TOLERANCE = 5e-3

# As plain numbers, since NumPy's functions would break torch.compile's graph into pieces.
PREWITT, PREWITT_T, SOBEL, SOBEL_T, BINOMIAL, BOX, GAUSSIAN = (
    (len(weights) // 2, example.taps(weights))
    for weights in (
        *(example.PREWITT, example.PREWITT.T, example.SOBEL, example.SOBEL.T),
        *(example.BINOMIAL, example.BOX, example.GAUSSIAN),
    )
)
NIGHT_TINT = example.NIGHT_TINT.tolist()


def shifts(xp: Any, plane: Any, radius: int) -> Callable[[int, int], Any]:
    padded, (height, width) = with_border(xp, plane, radius), plane.shape
    return lambda y, x: padded[radius + y : radius + y + height, radius + x : radius + x + width]


def correlate(xp: Any, plane: Any, weights: Any) -> Any:
    radius, taps = weights
    at = shifts(xp, plane, radius)
    return sum(weight * at(y, x) for weight, y, x in taps)


def correlate_integers(xp: Any, plane: Any, weights: Any, divisor: int) -> Any:
    total = correlate(xp, cast(xp, plane, "int32"), weights)
    return cast(xp, xp.where(total < 0, -(-total // divisor), total // divisor), "int16")


def colour_planes(xp: Any, image: Any) -> list[Any]:
    return [cast(xp, image[..., channel], "float32") for channel in range(3)]


def luminance(red: Any, green: Any, blue: Any) -> Any:
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue


def with_colours(xp: Any, image: Any, planes: list[Any]) -> Any:
    return xp.stack([*(cast(xp, plane.clip(0, 255), "uint8") for plane in planes), image[..., 3]], axis=-1)


def structure_tensor(xp: Any, image: Any) -> list[Any]:
    dx, dy = (correlate_integers(xp, image, weights, 6) for weights in (PREWITT, PREWITT_T))
    products = dx * dx, dy * dy, dx * dy
    return [cast(xp, correlate_integers(xp, product, BINOMIAL, 16), "float32") for product in products]


def harris(xp: Any, image: Any) -> Any:
    xx, yy, xy = structure_tensor(xp, image)
    return xx * yy - xy * xy - 0.04 * (xx + yy) ** 2 > 20000


def shi_tomasi(xp: Any, image: Any) -> Any:
    xx, yy, xy = structure_tensor(xp, image)
    return (xx + yy - xp.sqrt((xx - yy) ** 2 + 4 * xy**2)) / 2 > 200


def sobel(xp: Any, image: Any) -> Any:
    dx, dy = (cast(xp, correlate_integers(xp, image, w, 640), "float32") for w in (SOBEL, SOBEL_T))
    return cast(xp, xp.sqrt(dx * dx + dy * dy).clip(0, 255), "uint8")


def enhancement(xp: Any, image: Any) -> Any:
    return (2 * (correlate(xp, cast(xp, image, "float32"), BOX) / 9)) ** 0.6


def unsharp(xp: Any, image: Any) -> Any:
    planes = colour_planes(xp, image)
    grey = luminance(*(plane ** (1 / 2.2) for plane in planes))
    gain = (2 * grey - correlate(xp, grey, GAUSSIAN)) / grey.clip(0.01)
    return with_colours(xp, image, [plane * gain for plane in planes])


def denoise(xp: Any, image: Any, dilation: int) -> Any:
    planes = [shifts(xp, plane * (1 / 255), dilation) for plane in colour_planes(xp, image)]
    totals, weight_sum = [0, 0, 0], 0
    _, taps = GAUSSIAN
    for weight, y, x in taps:
        neighbour = [at(y * dilation, x * dilation) for at in planes]
        likeness = 1 - sum((value - at(0, 0)) ** 2 for value, at in zip(neighbour, planes, strict=True)) / 256
        for _ in range(8):
            likeness = likeness * likeness
        share = weight * likeness
        totals = [total + share * value for total, value in zip(totals, neighbour, strict=True)]
        weight_sum = weight_sum + share
    return with_colours(xp, image, [255 * (total / weight_sum) + 0.5 for total in totals])


def night(xp: Any, image: Any) -> Any:
    for dilation in (1, 2, 4, 8):
        image = denoise(xp, image, dilation)
    planes = colour_planes(xp, image)
    grey = luminance(*planes)
    kept = grey / (grey + 64)
    return with_colours(xp, image, [kept * p + (1 - kept) * grey * t for p, t in zip(planes, NIGHT_TINT, strict=True)])


FOR_PEERS = {function.__name__: function for function in (harris, shi_tomasi, sobel, enhancement, unsharp, night)}


def workload(name: str, height: int, width: int) -> Workload:
    """All three variants are called as kernels, so that a call costs each the same."""
    for_peers, compile_ = FOR_PEERS[name], example.PIPELINES[name].compile
    kernels: dict[str, Callable[..., rise.Kernel]] = {
        "rise": partial(compile_, stencil=example.sliding),
        "slices": partial(compile_, stencil=example.shifted),
        "unfused": partial(compile_, stencil=example.sliding, fuse=False),
    }

    def reference(xp: Any, image: Any) -> Any:
        return cast(xp, for_peers(xp, cast(xp, image, "uint8")), "float64")

    shape = (height, width) if name in example.ON_GREY else (height, width, 4)
    return Workload(for_peers, arrays("uint8", shape), reference=reference, tolerance=TOLERANCE, kernels=kernels)


BY_SIZE = {
    f"{width}x{height}": {f"{name},{width}x{height}": workload(name, height, width) for name in FOR_PEERS}
    for height, width in SIZES
}
PIPELINES = {label: row for rows in BY_SIZE.values() for label, row in rows.items()}


def summary(milliseconds: dict[str, dict[str, float]]) -> list[str]:
    """Ratios of the times of each workload's variants: for each size, their geometric mean and their range."""

    def line(title: str, ratios: list[float]) -> list[str]:
        if not ratios:
            return []
        mean = statistics.geometric_mean(ratios)
        return [f"{title}: {mean:.2f} over {len(ratios)} pipelines, from {min(ratios):.2f} to {max(ratios):.2f}"]

    lines = []
    for size, rows in BY_SIZE.items():
        timed = [milliseconds.get(label, {}) for label in rows]
        for variant, title in (("unfused", "unfused over fused"), ("slices", "slices over slide")):
            lines += line(f"{size}, {title}", [times[variant] / times["rise"] for times in timed if variant in times])
    _, even, odd = ([milliseconds.get(label, {}).get("rise") for label in rows] for rows in BY_SIZE.values())
    return lines + line("odd width over even", [a / b for a, b in zip(odd, even, strict=True) if a and b])
