"""Footprints, and that blocks with those margins give the whole array's result. The interpreter runs the blocks."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import rise
from rise.ir.patterns import PAD_MODES

da = pytest.importorskip("dask.array")
IMAGE = np.random.default_rng(0).integers(100, size=(251, 170))


@pytest.fixture(autouse=True)
def interpreted(monkeypatch):
    call = rise.Program.__call__
    monkeypatch.setattr(
        rise.Program,
        "__call__",
        lambda self, *args, **kw: (call if any(map(rise.is_traced, args)) else rise.Program.evaluate)(
            self, *args, **kw
        ),
    )


def box(x, mode, radius=1):
    return rise.pad(x, radius, mode).slide((2 * radius + 1,) * 2).map(lambda window: window.sum(), depth=2)


def jacobi(u):
    return u.at[1:-1, 1:-1].set((u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]) // 4)


def check(function, *args, chunks=(80, 85), **constants):
    split = [
        da.from_array(arg, chunks[: arg.ndim] + (-1,) * (arg.ndim - 2)) if np.ndim(arg) > 1 else arg for arg in args
    ]
    found, expected = (
        rise.map_overlap(function, *split, **constants),
        rise.program(function).evaluate(*args, **constants),
    )
    for lazy, whole in zip(*((v if isinstance(v, tuple) else (v,)) for v in (found, expected)), strict=True):
        assert lazy.npartitions > 1 or chunks != (80, 85)
        assert (lazy.shape, lazy.dtype) == (whole.shape, whole.dtype)
        assert_array_equal(lazy.compute(scheduler="sync"), whole, strict=True)


@pytest.mark.parametrize(("first", "second"), list(itertools.product(PAD_MODES, repeat=2)))
def test_every_pair_of_borders(first, second):
    check(lambda x: box(box(x, first, 2) % 97, second), IMAGE)


PROGRAMS = {
    "elementwise": (lambda x: x * x, 0, False),
    "a box": (lambda x: box(x, "constant"), 1, False),
    "a reflected box": (lambda x: box(x, "reflect", 2), 2, False),
    "a torus": (lambda x: box(x, "wrap"), 1, True),
    "rolls": (lambda x: x + np.roll(x, 2, 0) - np.roll(x, -1, 1), 2, True),
    "one-sided": (lambda x: np.pad(x, ((3, 0), (0, 0)), "reflect")[:-3], 3, False),
    "fixed borders": (jacobi, 1, False),
    "copied borders": (lambda x: jacobi(x).at[0].set(x[1]).at[-1].set(x[-3]), 2, False),
    "ghost cells": (lambda x: np.diff(np.concatenate([x[:1], x]), axis=0), 1, False),
    "a gradient": (lambda x: np.gradient(x.astype(float), axis=0), 1, False),
    "a marked row": (lambda x: x.at[3].set(0), 4, False),
    "a table": (lambda x: rise.asarray(np.arange(9) ** 2)[box(x, "edge") % 9], 1, False),
    "iterate": (lambda x: rise.iterate(jacobi, x, 3), 3, False),
    "iterate on a torus": (lambda x: rise.iterate(lambda s: (box(s[0], "wrap") - s[1], s[0]), (x, x), 4)[0], 4, True),
    "a loop for each element": (
        lambda x: x.map(lambda v: rise.iterate(lambda a: a // 2, v, 99, lambda a: a < 5), depth=2),
        0,
        False,
    ),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_footprints_are_tight_and_enough(name):
    function, depth, wraps = PROGRAMS[name]
    found = rise.footprint(function, rise.Array((1000, 1000), rise.i64))[0]
    assert (found.depth, found.wraps) == (depth, wraps)
    check(function, IMAGE)


@pytest.mark.parametrize("mode", ["wrap", "reflect"])
def test_a_stage_that_is_shorter_than_the_array(mode):
    check(lambda x: np.pad(x[1:-3] * 2, ((3, 1), (0, 0)), mode), IMAGE[:, :2], chunks=(1, 2))


@pytest.mark.parametrize("chunks", [(9, 170), (250, 60), (251, 170)])
def test_any_chunks(chunks):
    check(lambda x: box(box(x, "wrap", 2), "symmetric"), IMAGE, chunks=chunks)
    check(lambda x: box(x, "wrap", 9), IMAGE, chunks=chunks)


def test_other_arguments_and_results():
    def both(colours, mask, weights, times, *, mode):
        grey = (colours * weights).sum(axis=-1) * mask
        return rise.iterate(lambda x: box(x, mode) % 97, grey, times), colours.T > 50

    check(both, np.stack([IMAGE, IMAGE + 1, -IMAGE], axis=-1), IMAGE % 2, np.array([1, 2, 3]), 2, mode="edge")
    check(lambda x: x - x.max(axis=1, keepdims=True), IMAGE, chunks=(50, -1))
    check(lambda p: p["a"] + box(p["b"], "edge"), np.rec.fromarrays([IMAGE, -IMAGE], names="a,b").view(np.ndarray))
    found = rise.map_overlap(np.add, da.from_array(IMAGE, 90), da.from_array(IMAGE[0], 70))
    assert_array_equal(found.compute(scheduler="sync"), IMAGE + IMAGE[0])


UNBOUNDED = {
    "reduces": lambda x: x - x.sum(axis=0),
    "scans": lambda x: x.cumsum(axis=0),
    "full length": lambda x: x[::2],
    "inner points": lambda x: x[::-1],
    "inner points ": lambda x: x.at[::2].set(0),
    "inner points  ": lambda x: x - x[0],
    "position": lambda x: x + rise.arange(x.shape[0])[:, None],
    "length": lambda x: x * x.shape[0],
    "length ": lambda x: x * len(x),
    "length  ": lambda x: x + IMAGE,
    "special": lambda x: x + rise.is_traced(x.shape[0]),
    "computed": lambda x: x[x[:, 0] % 3],
    "reduces ": lambda x: rise.iterate(jacobi, x, 3, until=lambda u: u.max() < 5),
    "scatters": lambda x: rise.scatter(np.add, x, x[:, 0] % 3, x),
}


@pytest.mark.parametrize("reason", UNBOUNDED)
def test_programs_without_a_footprint_are_refused(reason):
    with pytest.raises(rise.RiseError, match=f"footprint.*{reason.strip()}"):
        rise.map_overlap(UNBOUNDED[reason], da.from_array(IMAGE, (7, -1)))


def test_bad_arguments():
    x = da.from_array(IMAGE, 7)
    for args, words in [((IMAGE, IMAGE), "no argument"), ((x, x[1:]), "line up"), ((x[x > 1], 1), "unknown")]:
        with pytest.raises(rise.RiseError, match=words):
            rise.map_overlap(np.add, *args)
