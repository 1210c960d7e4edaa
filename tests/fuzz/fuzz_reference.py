"""What generated programs mean, in plain NumPy and Python. It stands in for `rise`, and uses nothing of it.

The compiler may regroup sums and contract multiply-adds. So that results can still be compared for equality, every
named float must be a small integer or not finite: arithmetic from such numbers to such numbers never rounds. A
program that leaves them is `Undecided`. What must round gives a `Near`, which nothing can consume.
"""

import math
from dataclasses import dataclass
from functools import partial

import ml_dtypes
import numpy as np

TYPES = {
    "bool": np.dtype(bool),
    **{f"{kind}{8 * width}": np.dtype(f"{kind}{width}") for kind in "iu" for width in (1, 2, 4, 8)},
    **{f"f{8 * width}": np.dtype(f"f{width}") for width in (2, 4, 8)},
    "bf16": np.dtype(ml_dtypes.bfloat16),
}
# Half of what a half holds, since a regrouped total is the difference of two running totals.
EXACT_BELOW = {TYPES["f16"]: 1024, TYPES["bf16"]: 128, TYPES["f32"]: 1 << 16, TYPES["f64"]: 1 << 16}
# CUDA's documented errors in units of the last place, the larger of those for f32 and f64.
ULPS = {
    **dict.fromkeys(["divide", "sqrt"], 0),
    **dict.fromkeys(["log", "log2", "log1p", "expm1", "cbrt"], 1),
    **dict.fromkeys(["exp", "exp2", "log10", "sin", "cos", "tanh", "cosh", "arctan", "erf", "rsqrt"], 2),
    **dict.fromkeys(["sinh", "arcsinh"], 3),
    "tan": 4,
}
# In elements computed, which bounds the time that a program takes in the emulator too.
MOST_WORK, WORK_OF_A_CALL = 600_000, 150


class Undecided(Exception):
    """The program has more than one right result, or takes too long to follow in Python."""


@dataclass(frozen=True)
class Near:
    """Right values, with how far a result may be from each."""

    values: np.ndarray
    dtype: np.dtype
    error: np.ndarray


def is_float(dtype):
    return dtype in EXACT_BELOW


def parts_of(value):
    """The items of a tuple or record, or the fields of an array of them; None for numbers."""
    if isinstance(value, tuple | dict):
        return list(value.values() if isinstance(value, dict) else value)
    names = value.dtype.names if isinstance(value, np.ndarray | np.void) else None
    return None if names is None else [value[name] for name in names]


def leaves(value):
    parts = parts_of(value)
    return [value] if parts is None else [leaf for part in parts for leaf in leaves(part)]


def exact(value):
    for leaf in leaves(value):
        if isinstance(leaf, np.ndarray | np.generic) and (limit := EXACT_BELOW.get(leaf.dtype)):
            if leaf.ndim:
                wide = leaf.astype(np.float64)
                rounds = (np.isfinite(wide) & ((abs(wide) >= limit) | (wide != np.trunc(wide)))).any()
            else:
                rounds = math.isfinite(leaf) and (abs(float(leaf)) >= limit or not float(leaf).is_integer())
            if rounds:
                raise Undecided
    return value


def _records(names, fields, rank):
    """An array of tuples is held as records with NumPy's default names."""
    names = names or [f"f{position}" for position in range(len(fields))]
    formats = [(name, field.dtype, field.shape[rank:]) for name, field in zip(names, fields, strict=True)]
    records = np.empty(fields[0].shape[:rank], formats)
    for name, field in zip(names, fields, strict=True):
        records[name] = field
    return records


def _stacked(items):
    if not isinstance(items[0], tuple | dict):
        return np.stack(items)
    if not items[0]:
        return np.empty(len(items), [])
    fields = [_stacked(field) for field in zip(*map(parts_of, items), strict=True)]
    return _records(list(items[0]) if isinstance(items[0], dict) else None, fields, 1)


def some_element(xs):
    return xs[0] if len(xs) else np.zeros((1, *xs.shape[1:]), xs.dtype)[0]


def _typed(init, like):
    """`init` with each Python number in the type and shape that a step gives in its place."""
    if isinstance(init, tuple):
        return tuple(map(_typed, init, like))
    if isinstance(init, dict):
        return {name: _typed(item, like[name]) for name, item in init.items()}
    return np.full_like(like, init)[()] if type(init) in (bool, int, float) else init


def _summed(function, *arrays, **options):
    """A sum of elements or of products. Floats are added without rounding, and rounded once."""
    arrays = [np.asarray(array) for array in arrays]
    dtype = (arrays[0].flat[:0] * arrays[-1].flat[:0]).dtype
    if not is_float(dtype):
        return function(*arrays, **options)
    wide = [array.astype(dtype).astype(np.float64) for array in arrays]
    if np.any(function(*(np.nan_to_num(abs(array), posinf=0) for array in wide), **options) >= 1 << 23):
        raise Undecided
    return np.asarray(function(*wide, **options)).astype(np.float32).astype(dtype)[()]


def _elementary(name, *args):
    formulas = {"rsqrt": lambda x: 1 / np.sqrt(x), "erf": np.vectorize(math.erf, [np.float64])}
    if not ULPS[name]:
        values = np.asarray(getattr(np, name)(*args))
        return Near(values.astype(np.float64), values.dtype, np.zeros(()))
    (x,) = args
    dtype = np.sqrt(x).dtype
    values = np.asarray((formulas.get(name) or getattr(np, name))(x.astype(np.float64)))
    info = ml_dtypes.finfo(dtype)
    # The f64 value here may itself be one place off.
    error = (ULPS[name] + (dtype == np.float64)) * np.maximum(abs(values), float(info.tiny)) * float(info.eps)
    return Near(np.where(np.isinf(values.astype(dtype)), values * np.inf, values), dtype, error)


class Reference:
    """One run of a program. An element that `take` finds out of range is `junk`."""

    def __init__(self, junk=0, most_work=MOST_WORK):
        self.junk, self.strayed, self.fuel = junk, False, most_work

    def __getattr__(self, name):
        if name in TYPES:
            return _ElementType(TYPES[name])
        if name in ULPS:
            return partial(_elementary, name)
        if name in ("sum", "cumsum", "matmul", "dot", "outer", "tensordot"):
            return partial(_summed, getattr(np, name))
        return getattr(np, name)

    def einsum(self, subscripts, *arrays):
        return _summed(partial(np.einsum, subscripts), *arrays)

    def mean(self, x, axis):
        values = np.asarray(np.mean(x.astype(np.float64), axis))
        dtype = x.dtype if is_float(x.dtype) else TYPES["f64"]
        self.sum(x.astype(np.float64), axis=axis)
        return Near(values, dtype, abs(values) * float(ml_dtypes.finfo(dtype).eps))

    def var(self, x, axis):
        wide, dtype = x.astype(np.float64), np.var(np.ones(1, x.dtype)).dtype
        if dtype.itemsize < 4:
            raise Undecided
        roundings = 8 + (x.size if axis is None else x.shape[axis])
        return Near(np.asarray(wide.var(axis)), dtype, (wide * wide).mean(axis) * roundings * np.finfo(dtype).eps)

    def _spend(self, work):
        self.fuel -= work
        if self.fuel < 0:
            raise Undecided

    def named(self, value):
        """Takes the value of each statement."""
        self._spend(sum(map(np.size, leaves(value))))
        return exact(value)

    def _call(self, f, *args):
        self._spend(WORK_OF_A_CALL)
        return f(*args)

    def map(self, f, *arrays, depth=1):
        each = partial(self._call, f) if depth == 1 else partial(self.map, f, depth=depth - 1)
        results = [each(*elements) for elements in zip(*arrays, strict=True)]
        return _stacked(results) if results else _stacked([each(*map(some_element, arrays))])[:0]

    def generate(self, f, shape):
        grids = np.indices(np.atleast_1d(shape), np.int64)
        return self.map(f, *grids, depth=len(grids))

    def zip(self, *arrays):
        if len({len(array) for array in arrays}) > 1:
            raise ValueError("lengths differ")
        return _records(None, arrays, 1)

    def unzip(self, xs):
        return tuple(parts_of(xs))

    def _states(self, f, xs, init):
        states = [_typed(init, f(init, some_element(xs)))]
        for x in xs:
            states.append(exact(self._call(f, states[-1], x)))
        return states

    def fold(self, f, xs, init):
        return self._states(f, xs, init)[-1]

    def accumulate(self, f, xs, init):
        return _stacked(self._states(f, xs, init))[1:]

    reduce, scan = fold, accumulate

    def iterate(self, f, x, times, until=None):
        for _ in range(times):
            if until and until(x):
                break
            x = exact(self._call(f, x))
        return x

    def slide(self, xs, size, step=1):
        sizes = np.atleast_1d(size)
        for axis in reversed(range(len(sizes))):
            if sizes[axis] > xs.shape[axis]:
                raise ValueError("the window does not fit")
            xs = xs.take(np.arange(0, xs.shape[axis] - sizes[axis] + 1, step)[:, None] + np.arange(sizes[axis]), axis)
        return xs.swapaxes(1, 2) if len(sizes) == 2 else xs

    def split(self, xs, size):
        if len(xs) % size:
            raise ValueError("the size does not divide the length")
        return xs.reshape(len(xs) // size, size, *xs.shape[1:])

    def join(self, xs):
        return xs.reshape(xs.shape[0] * xs.shape[1], *xs.shape[2:])

    def pad(self, xs, width, mode="constant", **constant):
        if xs.dtype.names is None:
            return np.pad(xs, width, mode, **constant)
        widths = np.broadcast_to(width, (xs.ndim, 2)).tolist()
        fields = [self.pad(x, widths + [[0, 0]] * (x.ndim - xs.ndim), mode, **constant) for x in parts_of(xs)]
        return _records(xs.dtype.names, fields, xs.ndim)

    def take(self, xs, indices, axis, mode="raise"):
        indices, length = np.asarray(indices).astype(np.int64), xs.shape[axis]
        if mode != "raise":
            return xs.take(indices % length if mode == "wrap" else indices.clip(0, length - 1), axis)
        outside = (indices < -length) | (indices >= length)
        self.strayed |= bool(outside.any())
        junk = np.full((*xs.shape[:axis], 1, *xs.shape[axis + 1 :]), self.junk, xs.dtype)
        return np.concatenate([xs, junk], axis).take(np.where(outside, length, indices % max(length, 1)), axis)

    def scatter(self, op, base, indices, values):
        result, places = np.array(base), np.arange(base.size).reshape(base.shape)[indices]
        flat = result.reshape(-1)
        for place, value in zip(np.ravel(places), np.broadcast_to(values, places.shape).flat, strict=True):
            flat[place] = exact(self._call(op, flat[place], value))
        return flat.reshape(base.shape)

    def updated(self, xs, key, method, values):
        """`xs.at[key].method(values)`."""
        if method != "set":
            return self.scatter({"add": np.add, "min": np.minimum, "max": np.maximum}[method], xs, key, values)
        return self.scatter(lambda _, new: new, xs, key, values)


@dataclass(frozen=True)
class _ElementType:
    dtype: np.dtype

    def __call__(self, x):
        return np.asarray(x).astype(self.dtype)[()]
