"""The interpreter against NumPy, for the index form and the low-level patterns."""

from functools import reduce

import numpy as np
import pytest
from ir_builders import COPY, MMA, binary, fun, integers, op, read, run, same

from rise.ir import lowered as low
from rise.ir import sizes
from rise.ir.errors import RiseIndexError, ScheduleError
from rise.ir.indexed import Bind, Checked, Combine, Gen, Loop, Pack, Red, Store
from rise.ir.interpreter import evaluate
from rise.ir.interpreter.scope import meaning
from rise.ir.sizes import Axis
from rise.ir.terms import Cast, Get, Idx, Term, Tuple, Var, const
from rise.ir.types import F16, F32, I64, Memory, array_of

pytestmark = pytest.mark.filterwarnings("error")

i, j, k = Axis("i", 10), Axis("j", 7), Axis("k", 13)
ADD, ZERO = binary("add", I64), const(0, I64)


def stored(name, value, body, space="shared"):
    variable = Var(name, value.type, Memory(space))
    return Store((Bind((variable,), value),), body(variable))


def test_every_term_has_a_meaning():
    assert not [keyword for keyword, cls in Term.classes.items() if meaning.dispatch(cls) is meaning.dispatch(Term)]


def test_index_arithmetic_and_reads_out_of_range():
    x = integers(10)
    index = sizes.minimum((i * 3 + j) // 4, 8) + i % 2
    rows, columns = np.indices((10, 7))
    same(run(lambda x: Gen((i, j), read(x, index)), x), x[np.minimum((rows * 3 + columns) // 4, 8) + rows % 2])
    same(run(lambda x: Gen((i,), op("where", op("less", Idx(i), 5), read(x, i + 5), 0)), x), np.pad(x[5:], (0, 5)))


def test_a_nested_array_may_reuse_an_axis():
    def rotated(x, _):
        return Gen((i,), read(x, (i + 1) % 10))

    x = integers(10)
    same(run(lambda x: reduce(rotated, range(1203), x), x), np.roll(x, -3))
    same(run(lambda x: low.MapBlocks((i,), reduce(rotated, range(1203), x), (4,)), x), np.roll(x, -3))


def test_a_nested_reduction_is_whole_though_its_axis_is_being_tiled():
    def program(x):
        state = Var("state", array_of((7,), I64))
        scaled = op("multiply", read(x, k), Red(ADD, (k,), read(x, k), ZERO))
        return low.FoldTiles((k,), state, Gen((j,), Red(ADD, (k,), scaled, read(state, j))), Gen((j,), ZERO), (4,))

    same(run(program, np.arange(13)), np.full(7, 78**2))


def test_tiles_really_are_cut():
    def tile_sums(x):
        return low.MapBlocks((i,), stored("t", Red(ADD, (i,), read(x, i), ZERO), lambda t: Gen((i,), t)), (4,))

    same(run(tile_sums, np.arange(10)), np.repeat([6, 22, 17], [4, 4, 2]))
    state = Var("state", I64)
    lengths = op("add", op("multiply", state, 10), Red(ADD, (k,), Idx(1), ZERO))
    same(evaluate(low.FoldTiles((k,), state, lengths, ZERO, (5,))), np.int64(553))


@pytest.mark.parametrize("tile", [None, (4, 3), (1, 1), (16, 16)])
def test_a_pipelined_product_on_ragged_tiles(tile):
    def program(a, b, bias):
        total, element = Var("total", array_of((10, 7), F32), Memory("registers")), Var("element", F32)

        def step(left, right):
            operands = low.AsFragment((i, k), read(left, i, k)), low.AsFragment((k, j), read(right, k, j), COPY)
            return low.MapAt((i, j), low.Mma(MMA, (i, j), (k,), (i, j, k), *operands, total), (2, 2), "warp")

        left, right = low.Copy((i, k), read(a, i, k), COPY), low.Vector((k, j), read(b, k, j))
        body = stored("left", left, lambda left: stored("right", right, lambda right: step(left, right)))
        product = low.Pipeline((k,), total, body, low.FillFragment((i, j), const(0, F32)), (4,), 3)
        biased = low.MapFragment((i, j), element, op("add", Cast(element, F16), read(bias, j)), product)
        launch = low.MapBlocks((i, j), low.AsMatrix(biased), tile)
        return stored("out", launch, lambda out: low.Spread((j, i), read(out, i, j)), "global")

    a, b, bias = (integers(*shape, dtype=np.float16) for shape in ((10, 13), (13, 7), (7,)))
    same(run(program, a, b, bias), (a @ b + bias).T)


def test_stores_see_earlier_ones_and_pack_rebuilds_the_value():
    def program(x):
        first, second = Var("first", x.type), Var("second", x.type)
        pair = Gen((i,), Tuple((read(x, i), Idx(i))))
        again = Gen((i,), op("add", read(first, i), read(second, i)))
        return Store((Bind((first, second), pair), Bind((first,), again)), Pack((first, second), pair.type))

    x = integers(10)
    same(run(program, x), (x + np.arange(10), np.arange(10)))


def test_loops_of_scalars():
    total, x = Var("total", I64), integers(10, 13)

    def loop(x, **options):
        return Loop(k, (total,), Tuple((op("add", total, read(x, i, k)),)), Tuple((ZERO,)), **options)

    same(run(lambda x: Gen((i,), loop(x, history=True)), x), (x.cumsum(1),))
    same(run(lambda x: Gen((i,), Get(loop(x, times=Idx(i)), 0)), x), np.tril(x, -1).sum(1))
    same(run(lambda x: Gen((i,), Get(loop(x, until=op("equal", Idx(k), 3)), 0)), x), x[:, :3].sum(1))


def test_a_loop_of_launches():
    def program(x):
        state = Var("state", x.type, Memory("global"))
        step = stored("next", Gen((i,), op("add", read(state, 9 - i), Idx(j))), lambda next_: Tuple((next_,)), "global")
        return Loop(j, (state,), step, Tuple((x,)))

    same(run(program, np.arange(10)), (np.arange(10)[::-1] + 21,))


def test_combine_skips_updates_that_do_not_count():
    def histogram(x):
        update = Tuple((op("greater_equal", read(x, k), 0), read(x, k), Idx(1)))
        return Combine(ADD, Gen((j,), ZERO), Gen((k,), update))

    x = integers(13)
    same(run(histogram, x), np.bincount(x[x >= 0], minlength=7))


def test_a_result_that_is_only_a_tile_is_refused():
    rows = Gen((k,), ZERO)
    with pytest.raises(ScheduleError, match="only a tile"):
        evaluate(low.FoldTiles((k,), Var("state", rows.type), rows, rows, (5,)))


def test_checked():
    term = fun(lambda x: Checked(x, op("less", x, 0)), I64)
    same(evaluate(term, 3), np.int64(3))
    with pytest.raises(RiseIndexError):
        evaluate(term, -3)
