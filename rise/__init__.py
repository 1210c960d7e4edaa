"""Array programs from patterns, rewritten by equality saturation into CUDA."""

# ruff: noqa: F401
import importlib
from math import e, inf, nan, pi
from typing import TYPE_CHECKING

from rise.api.program import evaluate
from rise.ir.errors import (
    DeviceError,
    LimitError,
    ParseError,
    RiseError,
    RuleError,
    ScheduleError,
    ShapeError,
    StrategyError,
    ToolchainError,
)
from rise.lang.loops import accumulate, fold, iterate, reduce, scan
from rise.lang.numpy.creation import (
    arange,
    asarray,
    copy,
    eye,
    full,
    full_like,
    linspace,
    meshgrid,
    ones,
    ones_like,
    tril,
    triu,
    zeros,
    zeros_like,
)
from rise.lang.numpy.filters import convolve, correlate, diff, gradient
from rise.lang.numpy.histograms import bincount
from rise.lang.numpy.indexing import take, take_along_axis
from rise.lang.numpy.precision import tf32
from rise.lang.numpy.products import dot, einsum, inner, matmul, matvec, outer, tensordot, vdot, vecdot, vecmat
from rise.lang.numpy.reductions import all_ as all
from rise.lang.numpy.reductions import any_ as any
from rise.lang.numpy.reductions import argmax, argmin, count_nonzero, cumprod, cumsum, mean, prod, ptp, std, var
from rise.lang.numpy.reductions import max_ as max
from rise.lang.numpy.reductions import min_ as min
from rise.lang.numpy.reductions import sum_ as sum
from rise.lang.numpy.shaping import (
    broadcast_arrays,
    broadcast_to,
    column_stack,
    concatenate,
    diagonal,
    expand_dims,
    flip,
    hstack,
    moveaxis,
    ravel,
    repeat,
    reshape,
    roll,
    squeeze,
    stack,
    swapaxes,
    tile,
    trace,
    vstack,
)
from rise.lang.numpy.sorting import median, sort
from rise.lang.numpy.ufuncs import (
    absolute,
    add,
    arccos,
    arccosh,
    arcsin,
    arcsinh,
    arctan,
    arctan2,
    arctanh,
    astype,
    bitwise_and,
    bitwise_count,
    bitwise_or,
    bitwise_xor,
    cbrt,
    ceil,
    clip,
    conjugate,
    copysign,
    cos,
    cosh,
    deg2rad,
    degrees,
    divide,
    equal,
    erf,
    exp,
    exp2,
    expm1,
    fabs,
    float_power,
    floor,
    floor_divide,
    fmax,
    fmin,
    fmod,
    frexp,
    gcd,
    greater,
    greater_equal,
    heaviside,
    hypot,
    invert,
    isclose,
    isfinite,
    isinf,
    isnan,
    lcm,
    ldexp,
    left_shift,
    less,
    less_equal,
    log,
    log1p,
    log2,
    log10,
    logaddexp,
    logaddexp2,
    logical_and,
    logical_not,
    logical_or,
    logical_xor,
    maximum,
    minimum,
    modf,
    multiply,
    nan_to_num,
    negative,
    nextafter,
    not_equal,
    positive,
    power,
    rad2deg,
    radians,
    reciprocal,
    remainder,
    right_shift,
    rint,
    rsqrt,
    sign,
    signbit,
    sin,
    sinh,
    spacing,
    sqrt,
    square,
    subtract,
    tan,
    tanh,
    trunc,
    where,
)
from rise.lang.numpy.ufuncs import divmod_ as divmod
from rise.lang.numpy.ufuncs import round_ as round
from rise.lang.numpy.updates import scatter
from rise.lang.patterns import generate, join, pad, slide, split, transpose, unzip
from rise.lang.patterns import map_ as map
from rise.lang.patterns import zip_ as zip
from rise.lang.specs import Array, Size, bf16, f16, f32, f64, i8, i16, i32, i64, u8, u16, u32, u64
from rise.lang.specs import bool_ as bool
from rise.lang.trace import is_traced
from rise.runtime.arrays import DeviceArray, to_device
from rise.tools import notebooks as _notebooks
from rise.tools.program import Program, program

if TYPE_CHECKING:
    from rise.hardware.interface import Fragment, Opaque, primitive
    from rise.ir.parser import parse
    from rise.rules.surface import rule
    from rise.runtime.device import release_memory
    from rise.tools.frameworks.dask_arrays import footprint, map_overlap
    from rise.tools.frameworks.torch_operators import torch_operator
    from rise.tools.kernel import Kernel, load
    from rise.tools.tuning import tune_layout
    from rise.tools.variants import Variants
    from rise.tools.verification import check_rule

_notebooks.install()

# Imported on first use, which keeps `import rise` quick.
_LATE = {
    "Kernel": "tools.kernel",
    "load": "tools.kernel",
    "Variants": "tools.variants",
    "parse": "ir.parser",
    "tune_layout": "tools.tuning",
    "footprint": "tools.frameworks.dask_arrays",
    "map_overlap": "tools.frameworks.dask_arrays",
    "torch_operator": "tools.frameworks.torch_operators",
    "Fragment": "hardware.interface",
    "Opaque": "hardware.interface",
    "primitive": "hardware.interface",
    "rule": "rules.surface",
    "release_memory": "runtime.device",
    "check_rule": "tools.verification",
}


def __getattr__(name: str) -> object:
    if name == "tuning":
        return importlib.import_module("rise.tuning")
    if name not in _LATE:
        raise AttributeError(f"module 'rise' has no attribute {name!r}")
    return getattr(importlib.import_module(f"rise.{_LATE[name]}"), name)


def __dir__() -> list[str]:
    return [*globals(), *_LATE]


# NumPy's other names for the same things.
newaxis = None
array, concat, permute_dims, around = asarray, concatenate, transpose, round
amin, amax, abs, pow, mod, true_divide, conj = min, max, absolute, power, remainder, divide, conjugate
asin, acos, atan, atan2, asinh, acosh, atanh = arcsin, arccos, arctan, arctan2, arcsinh, arccosh, arctanh
bitwise_not = bitwise_invert = invert
bitwise_left_shift, bitwise_right_shift = left_shift, right_shift
bool_, float16, bfloat16, float32, float64 = bool, f16, bf16, f32, f64
int8, int16, int32, int64, uint8, uint16, uint32, uint64 = i8, i16, i32, i64, u8, u16, u32, u64

_INTERNAL = ("importlib", "TYPE_CHECKING", "ir", "lang", "runtime", "api", "tools")
__all__ = [name for name in __dir__() if not name.startswith("_") and name not in _INTERNAL]
