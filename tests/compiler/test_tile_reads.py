"""Schedules by hand, in which a tile is read at other indices than it was stored at."""

import numpy as np
import pytest
from checking import assert_same, whole

import rise
from rise.ir.build import at_axes
from rise.ir.indexed import Bind, Gen, Read, Store
from rise.ir.lowered import MapAt, MapBlocks, MapTeams, Spread
from rise.ir.terms import Var
from rise.ir.traverse import postorder, rewrite
from rise.ir.types import Memory
from rise.strategies import by_hand, use


def through_a_tile(sizes, space="shared"):
    """Stores the argument `x` as it lies, and leaves the formula's indices as they are."""

    def schedule(gen):
        x = next(term for term in postorder(gen) if isinstance(term, Var) and term.name == "x")
        tile, axes, element = Var("t", x.type, Memory(space)), gen.axes, Read(x, at_axes(gen.axes))
        body = rewrite(gen.body, lambda term, children: term.with_children(children), {x: tile}.get)
        if space == "registers":
            kept = Store((Bind((tile,), Spread(axes, element, axes)),), Spread(axes, body, axes))
            return MapBlocks(axes, MapTeams(axes, kept, sizes, 32, False, 1, 2), sizes=sizes, threads=32)
        stored, result = (MapAt(axes, Gen(axes, each, "thread"), (1,) * len(axes)) for each in (element, body))
        return MapBlocks(axes, Store((Bind((tile,), stored),), result), sizes=sizes, threads=32)

    return by_hand(schedule)


@pytest.mark.parametrize(
    ("function", "shape", "sizes"),
    [
        (lambda x: x[::-1], (64,), (64,)),
        (lambda x: np.roll(x, 25), (50,), (64,)),
        (lambda x: np.pad(x, (1, 0))[:-1], (64,), (64,)),
        (lambda x: x[x & 63], (64,), (64,)),
        (lambda x: x.T, (32, 32), (32, 32)),
        (lambda x: x[:, ::-1], (10, 32), (4, 32)),
        (lambda x: x.reshape(-1, 32)[:, ::-1].ravel(), (128,), (32,)),
    ],
)
def test_a_shared_tile_is_read_where_the_term_says(function, shape, sizes):
    x = whole(shape, np.int32)
    assert_same(rise.program(function).compile(x, strategy=through_a_tile(sizes))(x), function(x))


@pytest.mark.parametrize(
    ("length", "sizes", "space", "message"),
    [(1 << 28, (32,), "shared", "outside the part"), (64, (0,), "registers", "only its own elements")],
)
def test_an_element_that_is_not_there_is_refused(length, sizes, space, message):
    """The longer array is too long for its values to be compared."""
    with pytest.raises(rise.RiseError, match=message):
        rise.program(lambda x: x[::-1]).compile(rise.Array(length, rise.i32), strategy=through_a_tile(sizes, space))


def test_a_cluster_of_over_eight_blocks_is_refused():
    args = [rise.Array((4096, 4096), rise.f16)] * 2
    with pytest.raises(rise.StrategyError, match="a cluster has at most 8 blocks, not 16"):
        rise.program(np.matmul).compile(*args, target="sm_90", strategy=use("tile", cluster=(4, 4)))
