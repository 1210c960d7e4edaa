"""Small programs with known results, for the interpreter and for compiled kernels alike.

    for case in CASES:
        assert_matches(rise.program(case.function)(*case.inputs), case.expected())

A case with no `reference` is plain NumPy, so calling its function on the inputs gives the right result.
"""

import functools
import itertools
import math
import operator
from collections import namedtuple
from collections.abc import Callable
from dataclasses import dataclass

import ml_dtypes
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

import rise

BF16 = np.dtype(ml_dtypes.bfloat16)
TOLERANCES = {BF16: 2e-2, np.dtype("f2"): 3e-3, np.dtype("f4"): 1e-5, np.dtype("f8"): 1e-12}


@dataclass(frozen=True)
class Case:
    name: str
    function: Callable
    inputs: tuple
    reference: Callable | None = None

    def expected(self):
        with np.errstate(all="ignore"):
            return (self.reference or self.function)(*self.inputs)


def assert_matches(found, expected):
    """The same structure, shapes and dtypes; equal integers, and floats within a few roundings."""
    if isinstance(expected, dict):
        assert list(found) == list(expected)
        found, expected = tuple(found.values()), tuple(expected.values())
    if isinstance(expected, tuple | list):
        assert isinstance(found, tuple) and len(found) == len(expected)
        for pair in zip(found, expected, strict=True):
            assert_matches(*pair)
        return
    found, expected = np.asarray(found), np.asarray(expected)
    if expected.dtype.names:
        assert_matches(*({name: array[name] for name in array.dtype.names} for array in (found, expected)))
        return
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
    if expected.dtype in TOLERANCES:
        tolerance = TOLERANCES[expected.dtype]
        np.testing.assert_allclose(found.astype("f8"), expected.astype("f8"), rtol=tolerance, atol=tolerance)
    else:
        np.testing.assert_array_equal(found, expected)


def numbers(*shape, dtype="f4", seed=0):
    random = np.random.default_rng([seed, *shape])
    if np.dtype(dtype).kind in "biu":
        return random.integers(-9 * (np.dtype(dtype).kind == "i"), 2 if dtype == "?" else 10, shape).astype(dtype)
    return random.normal(size=shape).astype(dtype)


def records(dtype, **fields):
    array = np.zeros(len(next(iter(fields.values()))), dtype)
    for name, values in fields.items():
        array[name] = values
    return array


def assigned(x, key, values, combine=None):
    """What `x.at[key]` should give."""
    copy = x.copy()
    if combine is None:
        copy[key] = values
    else:
        combine.at(copy, key, values)
    return copy


def folded(f, xs, init):
    return functools.reduce(f, xs, init)


def accumulated(f, xs, init):
    return np.array(list(itertools.accumulate(xs, f, initial=init))[1:])


V, W = numbers(12), numbers(12, seed=1)
M, N, SQUARE = numbers(4, 6), numbers(6, 5), numbers(5, 5)
CUBE = numbers(3, 4, 5)
INTS, BYTES, FLAGS = numbers(4, 6, dtype="i4"), numbers(4, 6, dtype="u1") * 25, numbers(4, 6, dtype="?")
HALF = numbers(4, 6, dtype="f2")
SPECIAL = np.array([0.0, -0.0, 1.0, -2.5, np.inf, -np.inf, np.nan, 0.5], "f4")
PLACES = np.array([3, 0, -1, 3, 2])
EMPTY = np.zeros((0, 3), "f4")
BODY = np.dtype([("mass", "f4"), ("place", "f8", (3,)), ("type", "u1")], align=True)
BODIES = records(BODY, mass=V[:4], place=M[:, :3], type=[1, 0, 2, 1])
TABLE, LARGE = numbers(10), numbers(40, 40)
Span = namedtuple("Span", "low high")

CASES = []


def case(name, function, *inputs, reference=None):
    CASES.append(Case(name, function, inputs, reference))


def add_patterns():
    case("map", lambda x: rise.map(lambda a: a * 2, x), V, reference=lambda x: x * 2)
    case("map_in_step", lambda x, y: x.map(operator.sub, y), V, W, reference=np.subtract)
    case("map_depth", lambda x: x.map(lambda r: r.max(), depth=2), CUBE, reference=lambda x: x.max(2))
    case("map_to_tuple", lambda x: x.map(lambda a: (a, a > 0)), V, reference=lambda x: (x, x > 0))
    case("map_to_number", lambda x: x.map(lambda a: 7), V, reference=lambda x: np.full(12, 7))
    case("zip", lambda x, y: x.zip(y).map(lambda p: p[0] * p[1]), V, W, reference=np.multiply)
    case("unzip", lambda x, y: rise.unzip(rise.zip(x, y))[::-1], V, W, reference=lambda x, y: (y, x))
    case("generate", lambda x: rise.generate(lambda i, j: x[j, i], (6, 4)), M, reference=np.transpose)
    case("generate_indices", lambda: rise.generate(lambda i: i * i, 5), reference=lambda: np.arange(5) ** 2)
    case("slide", lambda x: x.slide(3, 2), V, reference=lambda x: sliding_window_view(x, 3)[::2])
    case("slide_2d", lambda x: x.slide((2, 3), (1, 2)), M, reference=lambda x: sliding_window_view(x, (2, 3))[:, ::2])
    case("split", lambda x: x.split(4), V, reference=lambda x: x.reshape(3, 4))
    case("join", lambda x: x.join(), CUBE, reference=lambda x: x.reshape(12, 5))
    case(
        "window_at_an_index",
        lambda x: rise.generate(lambda i: x[2 * i + 1 : 2 * i + 4].sum(), 5),
        V,
        reference=lambda x: sliding_window_view(x[1:], 3)[::2].sum(1),
    )
    case(
        "guarded_index",
        lambda x: rise.generate(lambda i: rise.where(i < 11, x[i + 1], 0), 12),
        V,
        reference=lambda x: np.append(x[1:], np.float32(0)),
    )
    for mode in ("constant", "edge", "reflect", "symmetric", "wrap"):
        case(f"pad_{mode}", lambda x, mode=mode: np.pad(x, ((1, 9), (7, 0)), mode), M)
    case("pad_constants", lambda x: np.pad(x, (1, 2), constant_values=((1, 2), (3, 4))), INTS)
    case("pad_traced_constant", lambda x, c: np.pad(x, 2, constant_values=c), V, 1.5)


def add_loops():
    def loop(name, pattern, f, xs, init, reference):
        case(name, lambda x: pattern(f, x, init), xs, reference=lambda x: reference(f, x, init))

    loop("reduce", rise.reduce, operator.add, V, 0, folded)
    loop("reduce_bytes_wrap", rise.reduce, operator.add, BYTES[0], 0, folded)
    loop("reduce_rows", rise.reduce, np.maximum, M, -math.inf, folded)
    loop("reduce_truth", rise.reduce, np.logical_or, FLAGS[0], 0, folded)
    loop("reduce_in_order", rise.reduce, lambda a, b: np.where(b != 0, b, a), np.arange(1, 257), 0, folded)
    loop("reduce_matrices", rise.reduce, operator.matmul, numbers(4, 2, 2), np.eye(2, dtype="f4"), folded)
    loop("fold", rise.fold, lambda s, x: s * 0.5 + x, V, 0, folded)
    loop("fold_to_float", rise.fold, lambda s, x: s / 2 + x, INTS[0], 1, folded)
    loop("fold_with_counter", rise.fold, lambda s, x: (s[0] + (x - s[0]) / (s[1] + 1), s[1] + 1), V, (0, 0), folded)
    loop("fold_passes_shapes_on", rise.fold, lambda s, row: (s[0] + s[1], s[1] + row), M, (0, 0), folded)
    loop("fold_record", rise.fold, lambda s, x: {"n": s["n"] + 1, "sum": s["sum"] + x}, V, {"n": 0, "sum": 0}, folded)
    loop("fold_namedtuple", rise.fold, lambda s, x: Span(np.fmin(s.low, x), np.fmax(s.high, x)), V, Span(9, -9), folded)
    loop("scan", rise.scan, operator.add, V, 0, accumulated)
    loop("scan_rows", rise.scan, np.minimum, INTS, 99, accumulated)
    loop("accumulate", rise.accumulate, lambda s, x: 0.9 * s + x, M, 0.0, accumulated)
    case(
        "reduce_multiply_add",
        lambda x, y: rise.zip(x, y).reduce(lambda s, p: s + p[0] * p[1], 0),
        V,
        W,
        reference=np.dot,
    )
    case(
        "reduce_tuples_from_one_number",
        lambda x, y: rise.zip(x, y).reduce(lambda a, b: (a[0] + b[0], a[1] + b[1]), 0),
        V,
        W,
        reference=lambda x, y: (x.sum(), y.sum()),
    )
    case(
        "reduce_rows_by_map",
        lambda x: x.reduce(lambda a, b: rise.map(operator.add, a, b), 0),
        M,
        reference=lambda x: x.sum(0),
    )
    case(
        "fold_inside_map",
        lambda x: x.map(lambda plane: plane.fold(lambda s, row: np.maximum(s, 0) + row, 0)),
        CUBE,
        reference=lambda x: np.array([folded(lambda s, row: np.maximum(s, 0) + row, plane, 0) for plane in x]),
    )
    case("iterate", lambda x: x.iterate(lambda s: s * 2, 5), V, reference=lambda x: x * 32)
    case("iterate_run_time", lambda x, n: rise.iterate(lambda s: s + x, 0, n), V, 3, reference=operator.mul)
    case(
        "iterate_until",
        lambda x: x.map(lambda a: rise.iterate(lambda s: (s[0] // 2, s[1] + 1), (a, 0), 99, lambda s: s[0] == 0)[1]),
        np.array([0, 1, 7, 1024]),
        reference=lambda x: np.array([int(a).bit_length() for a in x]),
    )


def add_elementwise():
    case("broadcasting", lambda x, y: x[:, None, :] * y[:4, :1] - x[0], M, N)
    case("weak_numbers", lambda x, b: (x * 2.5 + 1, b + 3, b / 2, b * 1.5, 2**b), HALF, BYTES // 50)
    case("weak_arguments", lambda x, b, s, n: (x * (s / 2), b + n, x + n * s, -n), HALF, BYTES, 0.3, 7)
    case("weak_truth", lambda x, s: (x * ((s > 0) * 0.5), x * ((s > 0) - (s < 0)), (s > 0) & (x > 0)), HALF, -2)
    case("numbers_that_wrap", lambda b: (np.where(b > 99, b, 44), np.pad(b, 1, constant_values=-1)), BYTES)
    case("strong_scalars", lambda x, s: (x * np.float64(2), x * np.sqrt(s), x + np.int8(1)), HALF, 2.0)
    case("narrow_integers", lambda b: (b + b).astype("i2"), BYTES)
    case("floor_division", lambda x, y: (x // y, x % y, *divmod(x, 0)), np.array([-7, 7, -7, 7]), PLACES[:4] - 1)
    case("bits", lambda x, f: (~x & 5 | x << 2 ^ x >> 1, ~f | f & True), INTS, FLAGS)
    case("powers", lambda x: tuple(abs(x) ** p for p in (-1, 0, 0.5, 1, 2, 3, 4, 2.5)), V)
    case("out_of_range_comparisons", lambda b: (b < 300, b == -1, -1 < b, b >= 2**70, b != 256), BYTES)  # noqa: SIM300
    case("run_time_comparisons", lambda b, n: (b < n, b == n, n <= b.astype("u8")), BYTES, -200)
    signed, unsigned = np.array([-1, 2**63 - 1, 5, 0]), np.array([2**64 - 1, 2**63, 5, 0], "u8")
    case("signed_against_unsigned", lambda i, u: (i < u, i == u, u >= i, u != i, u < i), signed, unsigned)
    case("bf16_stays", lambda x: (x * 2.5 + 1, np.where(x > 0, x, 0.0), x + x.astype("f2")), M.astype(BF16))
    case("nan_propagates", lambda x: (np.maximum(x, 0), np.minimum(0, x), np.fmax(x, 0), x * 0), SPECIAL)
    case("where", lambda x, i: (np.where(x > 0, x, 0), np.where(i, 1, 2.5), np.where(i > 0, i, x[0])), M, INTS)
    case("clip", lambda x, b: (x.clip(0), np.clip(x, -1, x[3]), b.clip(-5, 300), b.clip(max=1.5)), SPECIAL, BYTES)
    case("casts", lambda x: (x.astype(rise.i8), x.astype(bool), x.astype(dtype=rise.bf16)), M * 9)
    case("round", lambda x, i: (x.round(), np.round(x, 1), np.round(i * 7, -1), i.round()), M * 9, INTS)
    case("nan_to_num", lambda x: (np.nan_to_num(x), np.nan_to_num(x, nan=2, neginf=-3)), SPECIAL)
    case(
        "isclose", lambda x: (np.isclose(x, x + 1e-7), np.isclose(x, 1, 0.6), np.isclose(x, x, equal_nan=True)), SPECIAL
    )
    case("gcd", lambda x, y: (np.gcd(x, y), np.lcm(x, y)), INTS * 6, INTS[::-1])
    case("two_results", lambda x: (*np.modf(x), *np.frexp(x[:4])), SPECIAL)

    def in_place(x, h):
        total = np.zeros(x.shape, "f2")
        total += x
        total *= h + 1
        return total

    case("in_place_operators", in_place, M, HALF)

    def chosen(x, y):
        return rise.map(lambda a, b: rise.where(a < b, (a, 0), (b, 1)), x, y)

    case("where_on_tuples", chosen, V, W, reference=lambda x, y: (np.minimum(x, y), (x >= y).astype(int)))
    case("rsqrt", lambda x: rise.rsqrt(x * x), V, reference=lambda x: 1 / abs(x))
    case("erf", rise.erf, V, reference=lambda x: np.array([math.erf(a) for a in x], "f4"))


def add_reductions():
    for name in ("sum", "prod", "mean", "var", "std", "min", "max", "any", "all", "ptp", "count_nonzero"):
        f = getattr(np, name)
        case(name, lambda x, f=f: (f(x), f(x, axis=1), f(x, axis=(2, 0), keepdims=True), f(x, axis=())), CUBE)
        case(f"{name}_of_integers", lambda i, b, f=f: (f(i, axis=0), f(b, axis=-1)), INTS, BYTES)
    for f in (np.argmax, np.argmin):
        case(f.__name__, lambda x, f=f: (f(x), f(x, 1), f(x, 0, keepdims=True), f(x, keepdims=True)), CUBE)
        case(f"{f.__name__}_ties", lambda x, b, f=f: (f(x), f(x[:6]), f(b, 1), f(x * 0 - np.inf)), SPECIAL, FLAGS)
    case("statistics_of_halves", lambda x: (x.mean(0), x.var(1), x.std(ddof=1), x.sum()), HALF)
    case("sum_options", lambda x, f: (f.sum(), x.sum(dtype="f8"), x.sum(1, initial=2, where=f)), M, FLAGS)
    case("masked_statistics", lambda x, f: (x.mean(where=f), x.var(where=f), x.max(where=f, initial=-9)), M, FLAGS)
    case("empty", lambda e: (e + e, e.sum(), e.prod(0), e.max(1), e.all(), e.max(initial=2), e.T @ e), EMPTY)
    case("cumsum", lambda x, b: (x.cumsum(), np.cumsum(x, 1), b.cumsum(0), np.cumprod(x, -1)), CUBE, BYTES)
    case(
        "ufunc_methods",
        lambda x, i: (np.add.reduce(x), np.maximum.accumulate(x, 1), np.bitwise_and.reduce(i), np.subtract.outer(x, i)),
        M,
        INTS,
    )


def add_products():
    case("matmul", lambda a, b: (a @ b, a[0] @ b, a @ b[:, 0], a[0] @ a[1]), M, N)
    case("matmul_batched", lambda a, b: (a @ b, a[:, None] @ np.stack([b, -b])), CUBE, SQUARE)
    case("matmul_types", lambda h, i, f, b: (h @ h.T, h @ i.T, f @ f.T, b @ b.T), HALF, INTS, FLAGS, BYTES)
    case("dot", lambda a, c: (np.dot(a, a), c.dot(a), np.dot(a[:, :4], c), np.dot(a, a[0, 0])), SQUARE, CUBE)
    case("other_products", lambda a, v: (np.outer(a, v), np.inner(a, a), np.vdot(v, v), np.vecdot(a, a, axis=0)), M, V)
    case("tensordot", lambda c: (np.tensordot(c, c, ([0, 2], [0, 2])), np.tensordot(c, c.T, 1)), CUBE)
    for subscripts, *inputs in [
        ("ij,jk", M, N),
        ("ij,jk->ki", M, N),
        ("ij,jk,kl,lm->im", M, N, SQUARE, SQUARE),
        ("ii", SQUARE),
        ("ii->i", SQUARE),
        ("ji", M),
        ("ij,ij->", M, M),
        ("ij,ij->j", M, M[:1]),
        ("...j,jk->...k", CUBE, SQUARE),
        ("i...,i...->...", M, M[:, :1]),
        ("i,j,k->kij", V[:2], V[:3], V[:4]),
    ]:
        case(f"einsum {subscripts}", functools.partial(lambda text, *xs: np.einsum(text, *xs), subscripts), *inputs)
    case("einsum_lists", lambda a, b: np.einsum(a, [0, 1], b, [1, 2], [2, 0]), M, N)


def add_shapes():
    for shape in [(12, 5), (-1,), (3, 2, 2, 5), (5, -1, 2), (1, 3, 1, 20, 1)]:
        case(f"reshape {shape}", lambda x, shape=shape: x.reshape(*shape), CUBE)
    case(
        "reshape_edges", lambda x, e: (x[:1, :1].reshape(()), x.reshape(3, 8, order="F"), e.reshape(3, 0, 2)), M, EMPTY
    )
    case("transposes", lambda x: (x.T, x.mT, x.transpose(1, 2, 0), x.swapaxes(0, -1), np.moveaxis(x, 0, 2)), CUBE)
    case("unit_axes", lambda x: (np.expand_dims(x, (0, 3)), x[:1].squeeze(), np.broadcast_to(x[:1], (2, 3, 6))), M)
    case("stack", lambda x, i: (np.stack([x, i], -1), np.stack([x[0, 0], x[1, 1]]), np.stack(x, 1)), M, INTS)
    case("concatenate", lambda x, i: (np.concatenate([x, i, x[:0]]), np.concatenate((x, x), None)), M, BYTES)
    case("other_stacks", lambda v, m: (np.vstack([v, v]), np.hstack([m, m]), np.column_stack([v, v])), V, M)
    case("numpy_split", lambda x: (*np.split(x, 2, axis=1), *np.split(x, [1, 3])), M)
    case("roll", lambda x, n: (np.roll(x, 5), np.roll(x, (-1, 8), (0, 1)), np.roll(x, n, 1)), M, -8)
    case("flip", lambda x: (np.flip(x), np.flip(x, 1), np.flipud(x)), CUBE)
    case("repeat", lambda x: (x.repeat(2), x.repeat(3, 1), np.repeat(x, [2, 0, 1, 3], 0), np.tile(x, (2, 1, 2))), M)
    case("diagonals", lambda x: (x.diagonal(1), np.diagonal(x, -1, 2, 0), x.trace(), np.tril(x), np.triu(x, 1)), CUBE)
    case("diff", lambda x, f: (np.diff(x, 2), np.diff(f, axis=0)), M, FLAGS)
    case("sliding_window_view", lambda x: sliding_window_view(x, (2, 3), (2, 0)), CUBE)
    case("unpacking", lambda x: [a - b for a, b in zip(x, reversed(x), strict=True)][: len(x) - x.ndim], M)
    case("like", lambda x: (np.zeros_like(x), np.ones_like(x, "i2"), np.full_like(x, x[0, 0], shape=3)), M)

    def made(name, *args, **keywords):
        given = functools.partial(getattr(np, name), *args, **keywords)
        case(f"{name}{args}", lambda: getattr(rise, name)(*args, **keywords), reference=given)

    made("zeros", (2, 3))
    made("ones", 4, dtype=rise.u8)
    made("full", (2, 3), [1, 2, 3])
    made("asarray", [[1, 2], [3, 4]], dtype="f2")
    made("eye", 3, 4, 1)
    made("meshgrid", [1, 2], [3.0, 4.0, 5.0])
    for args in [(5,), (9, -3, -4), (3, 1), (0, 1, 0.15)]:
        made("arange", *args)
    made("arange", 0.5, 4, dtype="f4")
    for args in [(0, 1, 7), (2, -3, 5, False), (4, 9, 1), (0, 1, 0)]:
        made("linspace", *args)
    case("linspace_traced", lambda x: np.linspace(x[0], x[1], 4, axis=1), M)
    case(
        "asarray_traced",
        lambda x: rise.asarray([[x[0], 1], x[1:3]]),
        V,
        reference=lambda x: np.array([[x[0], 1], x[1:3]]),
    )


def add_subscripts():
    keys = {
        "integers": np.s_[1, -2],
        "slices": np.s_[::-1, 1:99, -2::-2],
        "empty_slice": np.s_[2:1],
        "new_axes": np.s_[None, ..., 2, None],
        "steps": np.s_[1:, ::3, 4:0:-2],
        "one_array": np.s_[:, PLACES],
        "adjacent_arrays": np.s_[:, [[0], [3]], [1, 2, 4]],
        "parted_arrays": np.s_[[0, 2], :, [1, 1]],
        "integer_and_array": np.s_[0, :, [1, 2]],
        "leading_array": np.s_[[2, 0, 2]],
        "constant_mask": np.s_[np.array([True, False, True]), 1:],
    }
    for name, key in keys.items():
        values = numbers(*CUBE[key].shape)
        case(f"index_{name}", lambda x, key=key: x[key], CUBE)
        for method, combine in [("set", None), ("add", np.add)]:
            case(
                f"at_{method}_{name}",
                lambda x, v, key=key, method=method: getattr(x.at[key], method)(v),
                CUBE,
                values,
                reference=lambda x, v, key=key, combine=combine: assigned(x, key, v, combine),
            )
    case("gather", lambda x, i, n: (x[i], x[i, i], x[:, i.astype("i1")], x[n], x[n, i]), M, PLACES, -2)
    case("take", lambda x, i: (x.take(i), np.take(x, i, 1), np.take(x, i * 3, 0, mode="wrap")), M, PLACES)
    case("take_clip", lambda x, i: np.take(x, i * 3, 0, mode="clip"), M, PLACES)
    case("take_along_axis", lambda x: np.take_along_axis(x, x.argmax(1, keepdims=True), 1), CUBE)
    case("captured_table", lambda i: rise.asarray(TABLE)[i], PLACES, reference=lambda i: TABLE[i])
    case("captured_large", lambda x: LARGE @ x - LARGE.T[0], numbers(40))
    case("at_run_time", lambda x, n: x.at[n, 1:].set(7), M, -2, reference=lambda x, n: assigned(x, np.s_[n, 1:], 7))
    case("at_window", lambda x, n: x.at[n : n + 2].max(0), V, 4, reference=lambda x, n: assigned(x, [4, 5], 0, np.fmax))
    case("at_mask", lambda x: x.at[x < 0].set(0), M, reference=lambda x: x.clip(0))
    for name, key, values in [("rows", PLACES, numbers(5, 6)), ("pairs", (PLACES, PLACES), 1), ("one", (1, 2), 5)]:
        case(
            f"scatter_{name}",
            lambda x, i, v: rise.scatter(operator.add, x, i, v),
            M,
            key,
            values,
            reference=lambda x, i, v: assigned(x, i, v, np.add),
        )
    case(
        "histogram",
        lambda b: rise.zeros(10, rise.i32).scatter(rise.add, b // 25, 1),
        BYTES,
        reference=lambda b: np.bincount(b.ravel() // 25, minlength=10).astype("i4"),
    )


def add_records():
    case("fields", lambda p: (p["mass"][:, None] * p["place"], p[1:]["type"], p[2]["place"]), BODIES)
    case(
        "fields_as_attributes",
        lambda p: p.map(lambda body: body.mass * body.place.sum() + body.type),
        BODIES,
        reference=lambda p: p["mass"] * p["place"].sum(1) + p["type"],
    )
    case(
        "build_records",
        lambda x: x.map(lambda a: {"value": a, "positive": a > 0}),
        V,
        reference=lambda x: records([("value", "f4"), ("positive", "?")], value=x, positive=x > 0),
    )
    case("move_records", lambda p, i: np.where((i > 0)[:4], p[i[:4]], np.roll(p, 1)), BODIES, PLACES)
    case("captured_records", lambda i: rise.asarray(BODIES)[i].mass, PLACES, reference=lambda i: BODIES[i]["mass"])
    case("at_field", lambda p: p.at["mass"].set(1), BODIES, reference=lambda p: assigned(p, "mass", 1))
    case("pad_records", lambda p: p.pad((0, 1)), BODIES, reference=lambda p: np.append(p, np.zeros(1, BODY)))
    case("tuple_and_dict_arguments", lambda t, d: {"sum": t[0] + t[1], "x": d["x"]}, (V, W), {"x": M})


for add in (add_patterns, add_loops, add_elementwise, add_reductions, add_products, add_shapes, add_subscripts):
    add()
add_records()
