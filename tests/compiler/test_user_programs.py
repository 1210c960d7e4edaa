"""Programs that people really write, each against an answer that is found another way."""

import numpy as np
import pytest
from checking import assert_same, normal, on_tensor_cores, whole

import rise


def integers(high, shape, dtype=np.int64):
    return np.random.default_rng(high).integers(0, high, shape, dtype)


def test_k_means():
    def k_means(points, centres):
        def step(centres):
            nearest = ((points[:, None] - centres) ** 2).sum(-1).argmin(1)
            totals = rise.scatter(rise.add, rise.zeros_like(centres), nearest, points)
            return totals / rise.zeros(len(centres), rise.f32).at[nearest].add(1)[:, None]

        return rise.iterate(step, centres, 3)

    clusters = normal((3, 20, 2)) + np.float32([0, 50, 100])[:, None, None]
    assert_same(rise.program(k_means)(clusters.reshape(-1, 2), clusters[:, 0]), clusters.mean(1), 1e-5)


def test_conjugate_gradients():
    def solve(a, b):
        def step(s):
            image = a @ s.direction
            length = s.error / (s.direction @ image)
            rest = s.rest - length * image
            error = rest @ rest
            direction = rest + error / s.error * s.direction
            return {"x": s.x + length * s.direction, "rest": rest, "direction": direction, "error": error}

        start = {"x": np.zeros_like(b), "rest": b, "direction": b, "error": b @ b}
        return rise.iterate(step, start, 100, until=lambda s: s.error < 1e-20).x

    root, b = normal((6, 6), float), normal(6, float)
    a = root @ root.T + np.eye(6)
    assert_same(rise.program(solve)(a, b), np.linalg.solve(a, b), 1e-8)


def test_a_glider_moves():
    def life(grid):
        around = rise.u8(grid).pad(1, "wrap").slide((3, 3)).sum((2, 3)) - grid
        return (around == 3) | grid & (around == 2)

    grid = np.zeros((7, 9), bool)
    grid[[0, 1, 2, 2, 2], [1, 2, 0, 1, 2]] = True
    assert_same(rise.program(lambda g, n: rise.iterate(life, g, n))(grid, 24), np.roll(grid, (6, 6), (0, 1)))


def test_radix_sort():
    def by_bit(keys, bit):
        low = (keys >> bit) & 1 == 0
        before = np.cumsum(low)
        return keys.at[np.where(low, before - 1, before[-1] + np.arange(len(keys)) - before)].set(keys)

    keys = integers(256, 300, np.uint8)
    assert_same(rise.program(lambda x: rise.fold(by_bit, np.arange(8, dtype=np.uint8), x))(keys), np.sort(keys))


def test_a_median_filter_by_a_sorting_network():
    def median(window):
        v = list(window.ravel())
        for round_ in range(9):
            for k in range(round_ % 2, 8, 2):
                v[k], v[k + 1] = np.minimum(v[k], v[k + 1]), np.maximum(v[k], v[k + 1])
        return v[4]

    image = integers(256, (9, 11), np.uint8)
    expected = np.median(np.lib.stride_tricks.sliding_window_view(image, (3, 3)), (2, 3)).astype(np.uint8)
    assert_same(rise.program(lambda x: x.slide((3, 3)).map(median, depth=2))(image), expected)


def test_edit_distance():
    def distance(a, b):
        def row(above, letter):
            first = above[0] + 1
            options = np.minimum(above[1:] + 1, above[:-1] + (b != letter))
            return np.hstack([first, options.accumulate(lambda left, best: np.minimum(left + 1, best), first)])

        return a.fold(row, rise.arange(len(b) + 1))[-1]

    assert rise.program(distance)(list(b"kitten"), list(b"sitting")) == 3


def test_binary_search():
    def positions(table, queries):
        def position(query):
            def halve(ends):
                middle = (ends[0] + ends[1]) // 2
                return rise.where(table[middle] < query, (middle + 1, ends[1]), (ends[0], middle))

            return rise.iterate(halve, (0, len(table)), 64, until=lambda ends: ends[0] >= ends[1])[0]

        return queries.map(position)

    table, queries = np.sort(normal(100)), 3 * normal(77)
    assert_same(rise.program(positions)(table, queries), np.searchsorted(table, queries))


def test_a_running_variance_in_records():
    def merge(a, b):
        count, gap = a["count"] + b["count"], b["mean"] - a["mean"]
        share = b["count"] / np.maximum(count, 1)
        squares = a["squares"] + b["squares"] + gap * gap * a["count"] * share
        return {"count": count, "mean": a["mean"] + gap * share, "squares": squares}

    def variance(x):
        singles = x.map(lambda v: {"count": 1.0, "mean": v, "squares": 0.0})
        return singles.reduce(merge, {"count": 0, "mean": 0, "squares": 0})["squares"] / len(x)

    x = normal(1001, float)
    assert_same(rise.program(variance)(x), x.var(), 1e-12)


def by_dots(dot):
    return lambda a, b: a.map(lambda row: b.T.map(lambda column: dot(row, column)))


SUMS_IN_SINGLE = {
    "sum with a dtype": lambda a, b: np.sum(a[:, :, None] * b, axis=1, dtype=np.float32),
    "reduce from an f32 zero": by_dots(lambda x, y: rise.reduce(rise.add, x * y, rise.f32(0))),
    "multiply and add": by_dots(lambda x, y: x.zip(y).reduce(lambda s, p: p[0] * p[1] + s, rise.f32(0))),
}


@pytest.mark.parametrize("function", SUMS_IN_SINGLE.values(), ids=SUMS_IN_SINGLE)
def test_halves_summed_in_single_precision_are_not_rounded_first(function):
    # Many of these products are past the largest f16.
    a, b, program = 100 * whole((70, 64)), 100 * whole((64, 40)), rise.program(function)
    kernel = program.compile(a, b)
    assert on_tensor_cores(kernel)
    for found in kernel(a, b), program.evaluate(a, b):
        assert_same(found, a.astype(np.float32) @ b.astype(np.float32))
