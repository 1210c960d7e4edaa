"""Fused stencils: every border, rank and window, in registers and in shared memory."""

import functools
import itertools

import numpy as np
import pytest
from checking import assert_same, check_kernels, check_variants, normal, planned, rules_in, scratch_bytes, whole
from numpy.lib.stride_tricks import sliding_window_view

import rise

MODES = ["constant", "edge", "reflect", "symmetric", "wrap"]
LOPSIDED = np.array([[1, 2, 0], [-1, 3, 1], [2, 0, -2]])
BOTH = ["stream", "overlap"]
BINOMIAL = np.outer([1, 2, 1], [1, 2, 1])


def by_slices(x, weights, mode="edge"):
    padded = np.pad(x, [(n // 2, n // 2) for n in weights.shape] + [(0, 0)] * (x.ndim - weights.ndim), mode)
    places = ((int(w), tuple(map(slice, at, np.add(at, x.shape[: len(at)])))) for at, w in np.ndenumerate(weights) if w)
    return sum(weight * padded[place] for weight, place in places)


def windows(x, shape, mode="edge"):
    return sliding_window_view(np.pad(x, [(n // 2, n // 2) for n in shape], mode), shape)


def by_windows(x, weights, mode="edge"):
    return (windows(x, weights.shape, mode) * weights.astype(x.dtype)).sum((-2, -1))


def check_schedules(function, *args, using=(), tolerance=0.0):
    """Checks the default kernel, and the best that use each set of rules. Gives the rules that any variant uses."""
    program = rise.program(function)
    variants, kernels = program.explore(*args), [program.compile(*args)]
    for wanted in using:
        kernels.append(next(kernel for kernel in variants if set(wanted.split()) <= rules_in(kernel)))
    check_kernels(kernels, args, function(*args), tolerance)
    return set().union(*map(rules_in, variants))


@pytest.mark.parametrize(("first", "second"), [*itertools.product(MODES, MODES)])
def test_each_stage_keeps_its_own_border(first, second):
    def function(x):
        return by_slices(by_windows(x, LOPSIDED, first) + 1, LOPSIDED.T, second)

    check_schedules(function, whole((50, 72), np.float32), using=["peel_border stream"])
    assert len(planned(function, (3024, 4032)).launches) == 1


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("shape", [(1, 2), (2, 3), (3, 40)])
def test_images_smaller_than_the_window(shape, mode):
    weights = whole((5, 7), np.int32)
    check_schedules(
        lambda x: by_slices(by_slices(x, weights, mode), LOPSIDED, "reflect"), whole(shape, np.int32), using=["overlap"]
    )


@pytest.mark.parametrize("width", [140, 141, 142])
@pytest.mark.parametrize("dtype", [np.uint8, np.float32, np.float64])
def test_any_width_and_type(width, dtype):
    def function(x):
        return by_slices(by_slices(x, BINOMIAL) * x, BINOMIAL, "reflect")

    check_schedules(function, whole((52, width), dtype), using=["stream", "separate", "stage_runs"])


def test_each_stage_keeps_its_type():
    def function(x):
        wrapped = by_slices(x, BINOMIAL)
        return by_slices((wrapped.astype(np.float32) / 7).astype(np.float16).astype(np.float64), BINOMIAL)

    check_schedules(function, whole((50, 70), np.uint8), using=BOTH)


def test_one_dimension():
    weights = np.array([1, -2, 3, 1, 2])
    check_schedules(lambda x: by_slices(by_slices(x, weights, "wrap"), weights), whole(3001, np.float32), using=BOTH)
    check_schedules(lambda x: x[2:] - 2 * x[1:-1] + x[:-2], whole(2000, np.float32), using=["stream"])


def test_three_dimensions():
    weights = whole((3, 3, 3), np.int32)
    check_schedules(
        lambda x: by_slices(abs(by_slices(x, weights)), weights, "wrap"),
        whole((17, 19, 52), np.int32),
        using=["stream"],
    )


@pytest.mark.parametrize("channels", [3, 4])
def test_interleaved_channels(channels):
    def function(image):
        grey = image[..., 0].astype(np.int32) + image[..., 2]
        return (by_slices(image.astype(np.int32), BINOMIAL) + by_slices(grey, LOPSIDED)[..., None]).astype(np.uint8)

    check_schedules(function, whole((50, 76, channels), np.uint8), using=["stream"])
    source = planned(function, (3024, 4032, channels), dtype=np.uint8).source
    assert any(f"load_run<{width}>" in source for width in (4, 8, 16))


def test_a_batch_of_images():
    weights = LOPSIDED[None]
    check_schedules(
        lambda x: by_slices(by_slices(x, weights), weights), whole((3, 50, 52), np.float32), using=["stream"]
    )


def test_any_window_function():
    def median(a, b, c):
        return np.maximum(np.minimum(a, b), np.minimum(np.maximum(a, b), c))

    def function(x):
        opened = windows(windows(x, (5, 5)).min((2, 3)), (5, 5)).max((2, 3))
        window = windows(opened - x, (3, 3), "reflect")
        return median(*(median(*(window[..., y, x] for x in range(3))) for y in range(3)))

    check_schedules(function, normal((60, 70)), using=["stream separate"])


def test_weights_that_are_arguments():
    def function(x, weights):
        return (windows((windows(x, (3, 3)) * weights).sum((2, 3)), (3, 3)) * weights).sum((2, 3))

    check_schedules(function, whole((50, 64), np.float32), whole((3, 3), np.float32), using=["stream"])


def test_only_weights_of_rank_one_are_separated():
    gaussian = np.exp(-(np.arange(-3, 4) ** 2) / 3).astype(np.float32)
    weights = np.outer(gaussian, gaussian)
    check_schedules(lambda x: by_windows(x, weights), normal((60, 64)), tolerance=1e-6, using=["separate"])
    assert "separate" in rules_in(planned(lambda x: by_windows(x, weights), (4096, 4096)))
    weights[0, 0] *= 1.001
    assert "separate" not in check_schedules(lambda x: by_windows(x, weights), normal((60, 64)), tolerance=1e-6)


def test_a_zero_weight_still_meets_an_infinity():
    x, weights = whole((50, 64), np.float32), np.outer([1, 2, 1], [-1, 0, 1])
    x[25, 30] = np.inf
    with np.errstate(invalid="ignore"):
        for spelling in (by_windows, by_slices):
            check_schedules(functools.partial(spelling, weights=weights), x, using=["separate"])


def test_different_sizes():
    def down(x):
        return by_slices(by_slices(x, BINOMIAL)[::2, ::2], LOPSIDED, "reflect")

    def up(x):
        return by_slices(np.repeat(np.repeat(by_slices(x, LOPSIDED), 2, 0), 3, 1), BINOMIAL)

    for function in (down, up, lambda x: by_slices(by_slices(x, BINOMIAL)[3:-5, 7:], LOPSIDED)):
        check_schedules(function, whole((67, 90), np.float32), using=["overlap"])
    assert len(planned(down, (4096, 4096)).launches) == 1


def test_shared_inputs_and_several_results():
    def function(x, y):
        smooth = by_slices(x, BINOMIAL)
        return smooth, by_slices(smooth * y, LOPSIDED) > 0, by_slices(x, LOPSIDED.T)

    check_schedules(function, whole((50, 68), np.float32), whole((50, 68), np.float32, seed=1), using=BOTH)
    kernel = planned(function, (4096, 4096), (4096, 4096))
    assert len(kernel.launches) == 1 and not kernel.plan.scratch and "fuses" in str(kernel.derivation)


def test_a_reduction_between_stencils():
    def function(x):
        smooth = by_slices(x, BINOMIAL)
        return by_slices(smooth - smooth.max(), LOPSIDED) + by_slices(x, LOPSIDED)

    check_schedules(function, whole((50, 68), np.float32))


def test_a_fusion_that_would_lose_is_declined():
    def function(x):
        for _ in range(6):
            x = np.tanh(by_windows(x, whole((9, 9), np.float32)))
        return x

    kernel = planned(function, (4096, 4096))
    assert len(kernel.launches) > 1 and "is cut from" in str(kernel.derivation)
    assert scratch_bytes(kernel) <= 2 * 4 * 4096**2


def test_fusion_can_be_turned_off_and_replays():
    program, x = rise.program(lambda x: by_slices(by_slices(x, BINOMIAL), LOPSIDED)), rise.Array((2048, 2048), rise.f32)
    fused, unfused = program.compile(x), program.compile(x, fuse=False)
    assert (len(fused.launches), len(unfused.launches)) == (1, 2) and fused.predicted_ms < unfused.predicted_ms
    for kernel in (fused, unfused):
        assert program.compile(x, strategy=kernel.derivation).source == kernel.source
        assert rise.parse(str(kernel.term)) is kernel.term


def test_both_spellings_get_one_schedule():
    kernels = [planned(lambda x, f=f: f(f(x, BINOMIAL), BINOMIAL), (8192, 8192)) for f in (by_slices, by_windows)]
    assert kernels[0].derivation.steps == kernels[1].derivation.steps


def diffuse(x):
    return x.at[1:-1, 1:-1].set((x[:-2, 1:-1] + x[2:, 1:-1] + x[1:-1, :-2] + x[1:-1, 2:]) / 4)


def wave(state):
    now, before = state
    return by_slices(now, LOPSIDED, "wrap") - before, now


@pytest.mark.parametrize("steps", [0, 1, 7, 131])
def test_any_count_of_steps(steps):
    x, y = whole((50, 68), np.int32), whole((50, 68), np.int32, seed=1)
    expected = functools.reduce(lambda state, _: wave(state), range(steps), (x, y))
    assert_same(rise.program(lambda x, y: rise.iterate(wave, (x, y), steps))(x, y), expected)
    assert_same(COUNTED(x, y, steps), expected)


COUNTED = rise.program(lambda x, y, steps: rise.iterate(wave, (x, y), steps))


def test_fixed_borders_in_time():
    program, x = rise.program(lambda x: rise.iterate(diffuse, x, 19)), normal((70, 80))
    assert_same(program(x), program.evaluate(x), 1e-6)


@pytest.mark.parametrize(("steps", "most_launches"), [(32, 5), (10**6, 10**6 // 4)])
def test_steps_share_passes_over_memory(steps, most_launches):
    kernel = planned(lambda x: rise.iterate(diffuse, x, steps), (8192, 8192))
    assert len(kernel.launches) <= most_launches and kernel.source.count("__global__") <= 6
    assert scratch_bytes(kernel) <= 2 * 4 * 8192**2


@pytest.mark.parametrize(("shape", "axis", "width"), [((3001,), 0, 161), ((3, 1200), 1, 101), ((150, 40), 0, 128)])
def test_a_long_window_along_one_axis(shape, axis, width):
    def filtered(x, weights):
        padded = np.pad(x, [(width // 2 * (n == axis),) * 2 for n in range(x.ndim)], "edge")
        return np.lib.stride_tricks.sliding_window_view(padded, width, axis) @ weights

    check_variants(filtered, whole(shape, np.float32), whole(width, np.float32), limit=4)


def test_a_long_window_takes_long_runs():
    kernel = planned(lambda x: x.slide(101).mean(1), 1 << 26)
    assert "stream run=16" in str(kernel.derivation)


def smoothed(x, mode):
    padded = np.pad(x, 1, mode)
    down = padded[:-2] + 2 * padded[1:-1] + padded[2:]
    return down[:, :-2] + 2 * down[:, 1:-1] + down[:, 2:]


def pyramid(x, mode):
    half = smoothed(x, mode)[::2, 1::2]
    quarter = smoothed(half, mode)[1::3, ::2]
    return half, quarter, smoothed(half.repeat(2, 0).repeat(3, 1)[1:], mode)


@pytest.mark.parametrize("shape", [(5, 4), (71, 206)])
@pytest.mark.parametrize("mode", ["constant", "edge", "reflect", "wrap"])
def test_the_levels_of_a_pyramid(mode, shape):
    check_variants(lambda x: pyramid(x, mode), whole(shape, np.float32), limit=4)


def test_a_pyramid_stores_only_its_levels_and_streams_what_it_upsamples():
    def detail(x, half):
        return x - smoothed(half.repeat(2, 0).repeat(2, 1), "edge")

    assert scratch_bytes(planned(lambda x: detail(x, smoothed(x, "edge")[::2, ::2]), (8192, 8192))) <= 4 * 4096**2
    kernel = planned(detail, (8192, 8192), (4096, 4096))
    assert not scratch_bytes(kernel) and "stream" in rules_in(kernel)
