"""The interpreter against NumPy, for the scalar terms and the patterns."""

import math
import tracemalloc
from functools import reduce
from itertools import accumulate

import numpy as np
import pytest
from ir_builders import binary, fun, integers, op, run, same

from rise.ir import patterns as p
from rise.ir.errors import LimitError, RiseIndexError, RiseTypeError, RiseValueError, ShapeError
from rise.ir.interpreter import deferred, evaluate
from rise.ir.operations import COMMUTATIVE, OPERATIONS
from rise.ir.sizes import Symbol
from rise.ir.terms import Cast, Get, Idx, Lambda, Tuple, Var, const, table
from rise.ir.types import BF16, F16, F32, F64, I32, I64, SCALAR_TYPES, TupleType, array_of, element_of, shape_of

pytestmark = pytest.mark.filterwarnings("error")


def mapped(body, *arrays, depth=1):
    return p.Map(fun(body, *(element_of(array.type, depth) for array in arrays)), arrays, depth)


def summed(xs, depth=1):
    scalar = element_of(xs.type)
    return p.Reduce(binary("add", scalar), xs, const(0, scalar), depth)


def times(a, b):
    return op("multiply", a, b)


def right_unless_zero(a, b):
    return op("where", op("equal", b, 0), a, b)


def matmul(a, b, dot=lambda row, column: summed(mapped(times, row, column))):
    return mapped(lambda row: mapped(lambda column: dot(row, column), p.Transpose(b)), a)


@pytest.fixture(params=["whole", "in blocks"])
def any_size(request, monkeypatch):
    """Runs a test again with small arrays treated as large ones are."""
    if request.param == "in blocks":
        for name in ("BLOCK", "LARGE", "LARGE_PRODUCT"):
            monkeypatch.setattr(deferred, name, 7)


@pytest.mark.parametrize("name", sorted(name for name in OPERATIONS if isinstance(getattr(np, name, None), np.ufunc)))
def test_operations_mean_their_ufuncs(name):
    for scalar in SCALAR_TYPES.values():
        if scalar.kind not in OPERATIONS[name].kinds or name == "ldexp" or (name, scalar.kind) == ("power", "i"):
            continue
        special = [np.inf, -np.inf, np.nan, -0.0, 0.3, 300] if scalar.kind == "f" else [-128, 127, 64]
        x = np.array([0, 1, -1, 2, 7, -7, *special]).astype(scalar.dtype)
        args = np.meshgrid(x, x)[: OPERATIONS[name].arity]
        body = (lambda a, b: op(name, a, b)) if len(args) == 2 else (lambda a: op(name, a))
        params = tuple(Var(f"v{i}", array_of(arg.shape, scalar)) for i, arg in enumerate(args))
        found = evaluate(Lambda(params, mapped(body, *params, depth=2)), *args)
        with np.errstate(all="ignore"):
            expected = getattr(np, name)(*args)
            assert found.dtype == (OPERATIONS[name].result or scalar).dtype
            if scalar.kind == "f":
                tolerance = {F16: 1e-3, BF16: 1e-2}.get(scalar, 0) * (name != "nextafter")
                np.testing.assert_allclose(found.astype(float), expected.astype(float), tolerance)
            else:
                same(found, expected)


def test_operations_that_numpy_lacks_or_refuses():
    x = np.array([0.25, 2, 4], np.float32)
    same(run(lambda x: mapped(lambda v: op("erf", v), x), x), np.float32([*map(math.erf, x)]))
    same(run(lambda x: mapped(lambda v: op("rsqrt", v), x), x), np.float32([2, 0.5**0.5, 0.5]))
    same(run(lambda x: mapped(lambda v: op("ldexp", op("mantissa", v), op("exponent", v)), x), x), x)
    bases, exponents = np.array([2, 1, -1, -1, 0, -3]), np.array([-1, -5, -5, -4, -1, 3])
    same(
        run(lambda a, b: mapped(lambda x, y: op("power", x, y), a, b), bases, exponents),
        np.array([0, 1, -1, 1, 0, -27]),
    )


def test_each_intermediate_keeps_its_type():
    same(run(lambda x: op("divide", times(x, x), x), np.float16(300)), np.float16(np.inf))
    same(run(lambda x: Cast(op("add", x, x), I32), np.uint8(128)), np.int32(0))


VIEWS = {
    "slide": (lambda x: p.Slide(x, 3, 2, 1), lambda x: np.stack([x[:, 0:3], x[:, 2:5]], 1)),
    "split": (lambda x: p.Split(x, 2, 1), lambda x: x.reshape(4, 3, 2)),
    "join": (p.Join, lambda x: x.reshape(-1)),
    "transpose": (p.Transpose, lambda x: x.T),
    "slice": (lambda x: p.Slice(x, 4, 3, -2, 1), lambda x: x[:, 4::-2]),
    "slice in place": (lambda x: p.Slice(x, 2, 3, 0), lambda x: x[[2, 2, 2]]),
    "empty slice": (lambda x: p.Join(p.Slice(x, 9, 0)), lambda x: x[9:].reshape(-1)),
    "replicate": (lambda x: p.Replicate(x, 2, 1), lambda x: np.stack([x, x], 1)),
    "index": (lambda x: p.Index(x, const(-2, I64), 1), lambda x: x[:, -2]),
    "two indices": (lambda x: p.Index(p.Index(x, Idx(5), 1), Idx(2)), lambda x: x[2, 5]),
    "concatenate": (lambda x: p.Concat((x, x), 1), lambda x: np.concatenate([x, x], 1)),
    "constant pad": (
        lambda x: p.Pad(x, 1, 2, value=const(9, I64)),
        lambda x: np.pad(x, [(1, 2), (0, 0)], constant_values=9),
    ),
    **{
        mode: (
            lambda x, mode=mode: p.Pad(x, 9, 1, mode, axis=1),
            lambda x, mode=mode: np.pad(x, [(0, 0), (9, 1)], mode),
        )
        for mode in p.PAD_MODES[1:]
    },
}


@pytest.mark.parametrize("name", VIEWS)
def test_views(name, any_size):
    view, expected = VIEWS[name]
    x, u, v = integers(2, 4, 6), integers(4), integers(6)
    same(run(lambda x: view(x), x[0]), expected(x[0]))
    same(run(lambda x: mapped(lambda y: view(y), x), x), np.stack([expected(y) for y in x]))
    for broadcast in (u[:, None], v, u[0]):
        same(run(lambda x: view(x), np.broadcast_to(broadcast, (4, 6))), expected(np.zeros((4, 6), int) + broadcast))
    same(run(lambda u, v: view(mapped(lambda a: mapped(lambda b: times(a, b), v), u)), u, v), expected(np.outer(u, v)))


def test_tuples_records_and_tables():
    x, records = integers(5), np.array([(1, [2, 3])] * 5, [("a", "i8"), ("b", ">f4", (2,))])
    same(run(lambda x: p.Zip((x, table(np.arange(5.0)))), x), (x, np.arange(5.0)))
    found = run(lambda x, r: mapped(lambda v, s: Tuple((v, Get(s, 1)), ("v", "b")), x, r), x, records)
    same((found["v"], found["b"]), (x, records["b"].astype(np.float32)))
    same(
        evaluate(p.Generate(fun(lambda i, j: op("subtract", i, j), I64, I64), (2, 3))), np.subtract(*np.indices((2, 3)))
    )


@pytest.mark.parametrize("name", sorted(COMMUTATIVE))
def test_known_operators(name, any_size):
    x, ufunc = integers(3, 11, dtype=np.int32), getattr(np, name)
    started = np.insert(x, 0, 2, axis=1)
    f, init = binary(name, I32), const(2, I32)
    same(run(lambda x: mapped(lambda row: p.Reduce(f, row, init), x), x), ufunc.reduce(started, 1, np.int32))
    same(run(lambda x: p.Reduce(f, x, init, 2), x), ufunc.reduce(x, None, np.int32, initial=2))
    same(run(lambda x: mapped(lambda row: p.Scan(f, row, init), x), x), ufunc.accumulate(started, 1, np.int32)[:, 1:])


@pytest.mark.parametrize("length", [0, 1, 2, 3, 6, 7, 33])
def test_order_is_kept(length, any_size):
    def compose(f, g):
        return Tuple((times(Get(f, 0), Get(g, 0)), op("add", times(Get(f, 1), Get(g, 0)), Get(g, 1))))

    pair, init = TupleType((I64, I64)), Tuple((const(2, I64), const(5, I64)))
    a, b = integers(length) | 1, integers(length, seed=1)
    states = np.array(
        [*accumulate(zip(a, b, strict=True), lambda f, g: (f[0] * g[0], f[1] * g[0] + g[1]), initial=(2, 5))]
    )
    for pattern, expected in (
        (p.Reduce, states[-1]),
        (p.Fold, states[-1]),
        (p.Scan, states[1:].T),
        (p.Accumulate, states[1:].T),
    ):
        same(
            run(lambda a, b, pattern=pattern: pattern(fun(compose, pair, pair), p.Zip((a, b)), init), a, b),
            tuple(expected),
        )


def test_order_is_kept_over_several_axes(any_size):
    x = np.array([[1, 2, 0], [3, 4, 5], [6, 0, 0], [0, 0, 0]])
    same(run(lambda x: p.Reduce(fun(right_unless_zero, I64, I64), x, const(0, I64), 2), x), np.int64(6))


def test_steps_that_add_a_function_of_the_element():
    x = integers(9)
    squares = fun(lambda a, x: op("add", op("add", times(x, x), a), 1), I64, I64)
    same(run(lambda x: p.Reduce(squares, x, const(5, I64)), x), 5 + (x * x + 1).sum())
    same(run(lambda x: p.Scan(squares, x, const(5, I64)), x), 5 + (x * x + 1).cumsum())
    horner = fun(lambda a, x: op("add", times(a, 2), Cast(x, F64)), F64, I64)
    same(run(lambda x: p.Reduce(horner, x, const(0, F64)), x), np.float64(reduce(lambda a, x: a * 2 + x, x)))


def test_reductions_add_in_f64_and_folds_do_not():
    ones, add, zero = np.ones(2100, np.float16), binary("add", F16), const(0, F16)
    same(run(lambda x: Tuple((summed(x), p.Fold(add, x, zero))), ones), (np.float16(2100), np.float16(2048)))
    same(run(lambda x: p.Scan(add, x, zero), ones), np.arange(1, 2101).astype(np.float16))
    rows, row = np.float16([[2048, 1], [1, 1], [0, 1], [1, 1]]), array_of((2,), F16)
    add_rows = fun(lambda a, b: p.Map(add, (b, a)), row, row)
    same(run(lambda x: p.Reduce(add_rows, x, p.Replicate(zero, 2)), rows), np.float16([2050, 4]))
    both = fun(lambda s, x: Tuple((op("add", Get(s, 0), x), op("maximum", x, Get(s, 1)))), TupleType((F16, F16)), F16)
    same(run(lambda x: p.Reduce(both, x, Tuple((zero, zero))), rows[:, 0]), (np.float16(2050), np.float16(2048)))


def test_only_the_outermost_half_product_is_unrounded(any_size):
    a, b = np.float16([300, 300, 1]), np.float16([300, -300, 1])
    same(run(lambda a, b: summed(mapped(times, a, b)), a, b), np.float16(1))
    same(run(lambda a, b: summed(p.Slice(mapped(times, a, b), 2, 3, -1)), a, b), np.float16(1))
    assert np.isnan(run(lambda a, b: summed(p.Pad(mapped(times, a, b), 1, 1, value=const(2, F16))), a, b))
    same(
        run(lambda a, b: p.Scan(binary("add", F16), mapped(times, a, b), const(0, F16)), a, b),
        np.float16([np.inf, 0, 1]),
    )
    assert np.isnan(run(lambda a, b: summed(mapped(lambda x, y: times(times(x, y), 1), a, b)), a, b))
    assert np.isnan(run(lambda a, b: summed(mapped(lambda x, y: Cast(times(x, y), F32), a, b)), a, b))


@pytest.mark.parametrize("scalar", ["bool", "i8", "u64", "f16", "bf16", "f32"])
@pytest.mark.parametrize("k", [0, 1, 23])
def test_products(scalar, k, any_size):
    a, b = (integers(*shape).astype(SCALAR_TYPES[scalar].dtype) for shape in ((5, k), (k, 9)))
    same(run(lambda a, b: matmul(a, b), a, b), (a @ b).astype(a.dtype))


def peak_bytes(call):
    tracemalloc.start()
    try:
        return call(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_reduced_broadcasts_are_never_built():
    def multiply_add(row, column):
        step = fun(
            lambda s, x: op("add", s, times(Cast(Get(x, 0), F32), Cast(Get(x, 1), F32))), F32, TupleType((F16, F16))
        )
        return p.Reduce(step, p.Zip((row, column)), const(0, F32))

    def min_plus(row, column):
        return p.Reduce(binary("minimum", F32), p.Map(binary("add", F32), (row, column)), const(np.inf, F32))

    a = integers(300, 300, dtype=np.float32)
    for dot, x, expected in (
        (multiply_add, a.astype(np.float16), a @ a),
        (min_plus, a, np.stack([(r + a.T).min(1) for r in a])),
    ):
        found, peak = peak_bytes(lambda dot=dot, x=x: run(lambda a, b: matmul(a, b, dot), x, x))
        same(found, expected)
        assert peak < 300**3 // 2


def test_reduced_gathers_are_never_built():
    def circular_sums(x):
        def row(i):
            return summed(p.Generate(fun(lambda j: p.Index(x, op("subtract", i, j)), I64), (4000,)))

        return p.Generate(fun(row, I64), (4000,))

    x = integers(4000)
    found, peak = peak_bytes(lambda: run(circular_sums, x))
    same(found, np.full(4000, x.sum()))
    assert peak < 2 * 4000**2


def test_long_chains_neither_recurse_nor_keep_their_intermediates():
    def chain(x):
        return reduce(lambda x, _: mapped(lambda v: op("add", v, 1), x), range(1500), x)

    x = np.zeros(20_000)
    term = fun(chain, array_of(x.shape, F64))
    found, peak = peak_bytes(lambda: evaluate(term, x))
    same(found, x + 1500)
    assert peak < 100 * x.nbytes
    same(run(lambda x: reduce(lambda x, _: op("add", x, x), range(40), x), 1), np.int64(2**40))


def test_each_point_iterates_on_its_own():
    double, large = fun(lambda x: times(x, 2), I64), fun(lambda x: op("greater", x, 20), I64)
    starts, counts = np.array([1, 1, 3, 50, 1]), np.array([0, 3, 99, 2, -1])
    same(
        run(lambda s, c: mapped(lambda x, n: p.Iterate(double, x, n, large), s, c), starts, counts),
        np.array([1, 8, 24, 50, 1]),
    )
    rows = fun(lambda row: p.Map(double, (row,)), array_of((5,), I64))
    same(
        run(lambda s, c: mapped(lambda n: p.Iterate(rows, s, n), c), starts, counts[:2]), np.stack([starts, starts * 8])
    )


@pytest.mark.parametrize(
    "operator", [binary("add", I64), fun(lambda a, b: op("subtract", a, op("negative", b)), I64, I64)]
)
def test_scatter(operator):
    base, i, j, values = integers(4, 3), integers(2, 25), integers(2, 25, seed=1) % 3, integers(2, 25, seed=2)
    whole, by_row = base.copy(), np.stack([base, base])
    np.add.at(whole, (i, j), values)
    np.add.at(by_row, ([[0], [1]], i, j), values)
    same(run(lambda b, i, j, v: p.Scatter(operator, b, (i, j), v), base, i, j, values), whole)
    same(
        run(lambda b, i, j, v: mapped(lambda i, j, v: p.Scatter(operator, b, (i, j), v), i, j, v), base, i, j, values),
        by_row,
    )
    for wrong_base in (base[:2], base[:0]):
        with pytest.raises(RiseIndexError):
            run(lambda b, i, j, v: p.Scatter(operator, b, (i, j), v), wrong_base, i, j, values)


def test_an_index_out_of_range_matters_only_if_it_is_used(any_size):
    def taken(x, places):
        return mapped(lambda i: p.Index(x, i), places)

    def guarded(x, places):
        return mapped(lambda i, v: op("where", op("less", i, 3), v, 0), places, taken(x, places))

    x, places = np.array([10, 20, 30]), np.array([-3, 2, 3])
    same(run(guarded, x, places), np.array([10, 30, 0]))
    same(run(guarded, x[:0], places + 9), np.zeros(3, int))
    same(
        run(lambda x, i: p.Slice(p.Scan(binary("add", I64), taken(x, i), Idx(0)), 0, 2), x, places), np.array([10, 40])
    )
    same(run(lambda x, i: p.Fold(fun(lambda a, b: b, I64, I64), taken(x, i), Idx(0)), x, places[::-1]), np.int64(10))
    for used in (
        taken,
        lambda x, i: summed(taken(x, i)),
        lambda x, i: taken(x, mapped(lambda v: times(v, 0), taken(x, i))),
        lambda x, i: p.Iterate(fun(lambda v: v, I64), Idx(0), p.Index(x, Idx(3))),
        lambda x, i: p.Iterate(fun(lambda v: v, I64), Idx(7), Idx(2), fun(lambda v: op("less", p.Index(x, v), 0), I64)),
        lambda x, i: p.Scatter(binary("add", I64), x, (p.Replicate(Idx(0), 3),), taken(x, i)),
    ):
        with pytest.raises(RiseIndexError):
            run(used, x, places)


def test_symbolic_sizes_are_bound_and_checked():
    n = Symbol("n")
    vector = array_of((n,), I64)
    term = fun(
        lambda x, y: Tuple((p.Split(x, 4), p.Require(Idx(shape_of(y.type)[0] // 2), n - 1, False, "empty"))),
        vector,
        vector,
    )
    same(evaluate(term, np.arange(8), np.arange(8)), (np.arange(8).reshape(2, 4), np.int64(4)))
    for lengths, message in (((6, 6), "4 does not divide.*n = 6"), ((4, 8), "n cannot be both"), ((0, 0), "empty")):
        with pytest.raises(ShapeError, match=message):
            evaluate(term, *map(np.arange, lengths))


def test_what_cannot_be_run_is_refused():
    identity = fun(lambda x: x, F32)
    with pytest.raises(RiseValueError, match="no value for x"):
        evaluate(Var("x", F32))
    with pytest.raises(RiseTypeError, match="takes 1 arguments"):
        evaluate(identity)
    with pytest.raises(RiseTypeError, match="a function can only"):
        evaluate(Tuple((identity,)))
    with pytest.raises(LimitError):
        evaluate(reduce(lambda x, _: p.Replicate(x, 1), range(70), Idx(0)))
