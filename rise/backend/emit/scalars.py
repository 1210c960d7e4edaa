"""C++ expressions for scalar operations, casts and constants, with NumPy's meaning and no undefined behaviour.

Each expression has exactly its result's type. Operands must bind as tightly as identifiers, and may be repeated.
Casts and literals bind that tightly themselves.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from rise.backend import prelude
from rise.ir.operations import result_type
from rise.ir.terms import Const, const
from rise.ir.types import BF16, BOOL, F16, F32, F64, HALVES, SCALAR_TYPES, ScalarType

I16 = SCALAR_TYPES["i16"]

_COMPARISONS = {
    "equal": "==",
    "not_equal": "!=",
    "less": "<",
    "less_equal": "<=",
    "greater": ">",
    "greater_equal": ">=",
}
_ARITHMETIC = {"add": "+", "subtract": "-", "multiply": "*", "divide": "/"}
_BITWISE = {"bitwise_and": "&", "bitwise_or": "|", "bitwise_xor": "^"}

# The C library's names, for f64; those for f32 end in `f`.
_LIBRARY = {
    **{name: name for name in ("fmin", "fmax", "fmod", "hypot", "nextafter", "copysign", "ldexp")},
    **{name: name for name in ("floor", "ceil", "trunc", "rint", "sqrt", "rsqrt", "cbrt", "erf")},
    **{name: name for name in ("exp", "exp2", "expm1", "log", "log2", "log10", "log1p")},
    **{name: name for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
    **{f"arc{name}": f"a{name}" for name in ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")},
    "power": "pow",
    "absolute": "fabs",
}

NAMES = prelude.NAMES | {name + suffix for name in (*_LIBRARY.values(), "fma") for suffix in ("", "f")}
"""Every identifier that these expressions may use, and that a kernel's variables must not hide."""

# Formats. {0} and {1} are the operands, {T} is their type, and {U} the unsigned type that they wrap around in.
_BOOL = {
    **dict.fromkeys(("add", "maximum", "fmax", "bitwise_or"), "{0} || {1}"),
    **dict.fromkeys(("multiply", "minimum", "fmin", "bitwise_and"), "{0} && {1}"),
    "bitwise_xor": "{0} != {1}",
    "invert": "!{0}",
}
_INTEGER = {
    **{name: f"{{T}}({{U}}({{0}}) {symbol} {{U}}({{1}}))" for name, symbol in _ARITHMETIC.items()},
    **{name: f"{{T}}({{0}} {symbol} {{1}})" for name, symbol in _BITWISE.items()},
    **dict.fromkeys(("minimum", "fmin"), "{0} < {1} ? {0} : {1}"),
    **dict.fromkeys(("maximum", "fmax"), "{0} > {1} ? {0} : {1}"),
    "negative": "{T}(0 - {U}({0}))",
    "invert": "{T}(~{0})",
    "left_shift": "{T}({U}({1}) < {bits} ? {U}({0}) << ({1} & {last}) : 0)",
}
_SIGNED = {
    **_INTEGER,
    "floor_divide": "{T}(floor_quotient({0}, {1}))",
    "remainder": "floor_remainder({0}, {1})",
    "fmod": "truncated_remainder({0}, {1})",
    "power": "signed_power({0}, {1})",
    "right_shift": "{T}({0} >> ({U}({1}) < {bits} ? {1} & {last} : {last}))",
    "absolute": "{T}({0} < 0 ? 0 - {U}({0}) : {U}({0}))",
    "sign": "{T}(({0} > 0) - ({0} < 0))",
}
_UNSIGNED = {
    **_INTEGER,
    "floor_divide": "{T}({1} ? {0} / {1} : 0)",
    **dict.fromkeys(("remainder", "fmod"), "{T}({1} ? {0} % {1} : 0)"),
    "power": "{T}(unsigned_power<{U}>({0}, {1}))",
    "right_shift": "{T}({1} < {bits} ? {0} >> ({1} & {last}) : 0)",
    "absolute": "{0}",
    "sign": "{T}({0} != 0)",
}
_FLOAT = {
    # nvcc contracts no operation that names its rounding, not even with one inside a function such as `logf`.
    **{name: f"__{{f_or_d}}{name[:3]}_rn({{0}}, {{1}})" for name in ("add", "subtract", "multiply")},
    "divide": "{0} / {1}",
    "rounded": "{0}",
    "minimum": "{0} < {1} || {0} != {0} ? {0} : {1}",
    "maximum": "{0} > {1} || {0} != {0} ? {0} : {1}",
    "floor_divide": "float_quotient({0}, {1})",
    "remainder": "float_remainder({0}, {1})",
    "negative": "-{0}",
    "sign": "{0} != {0} ? {0} : {T}(({0} > 0) - ({0} < 0))",
    "isnan": "{0} != {0}",
    "isinf": "fabs{f}({0}) == {infinity}",
    "isfinite": "fabs{f}({0}) < {infinity}",
    "signbit": "bit_cast<i{bits}>({0}) < 0",
    "mantissa": "mantissa_of({0})",
    "exponent": "exponent_of({0})",
}
_HALF = {
    **{name: f"{name}_{{T}}({{0}}, {{1}})" for name in ("add", "subtract", "multiply", "minimum", "maximum")},
    "negative": "{T}{{u16({0}.bits ^ 0x8000)}}",
    "absolute": "{T}{{u16({0}.bits & 0x7fff)}}",
    "copysign": "{T}{{u16(({0}.bits & 0x7fff) | ({1}.bits & 0x8000))}}",
    "signbit": "{0}.bits >= 0x8000",
    "nextafter": "next_half({0}, {1})",
}
_F16_TESTS = {
    "less_equal": "at_most_f16({0}, {1})",
    "greater_equal": "at_most_f16({1}, {0})",
    "isnan": "!at_most_f16({0}, {0})",
}
_BY_KIND = {"b": _BOOL, "i": _SIGNED, "u": _UNSIGNED, "f": _FLOAT}
_BY_TYPE = {
    F32: {
        **_FLOAT,
        **{name: f"{name}_f32({{0}}, {{1}})" for name in ("minimum", "maximum")},
        **{name: f"{name}({{0}})" for name in ("exp2_flushed", "round_tf32", "truncate_tf32")},
    },
    # NumPy and ml_dtypes differ on which zero these two give.
    F16: _HALF | _F16_TESTS | {"nextafter": "to_f32({0}) == to_f32({1}) ? {0} : next_half({0}, {1})"},
    BF16: _HALF | {"sign": "fabsf(to_f32({0})) > 0 ? bf16{{u16(({0}.bits & 0x8000) | 0x3f80)}} : {0}"},
}


def operation(name: str, operand_types: Sequence[ScalarType], operands: Sequence[str]) -> str:
    """One of `ir.operations.OPERATIONS` applied to `operands`."""
    result = result_type(name, operand_types)
    if name == "where":
        return "{} ? {} : {}".format(*operands)
    scalar = operand_types[0]
    if form := _BY_TYPE.get(scalar, _BY_KIND[scalar.kind]).get(name):
        bits = 8 * scalar.bytes
        infinity = _infinity(scalar)
        fields: dict[str, object] = {"U": f"u{max(bits, 32)}", "bits": bits, "last": bits - 1, "f": _suffix(scalar)}
        fields["T"] = "wrap_i16" if scalar is I16 else scalar
        return form.format(*operands, infinity=infinity, f_or_d="f" if scalar is F32 else "d", **fields)
    if scalar in HALVES:
        wide = [F32 if each in HALVES else each for each in operand_types]
        text = operation(name, wide, [*map(cast, operands, operand_types, wide)])
        return cast(text, F32, result) if result is scalar else text
    if name in _COMPARISONS:
        return f" {_COMPARISONS[name]} ".join(operands)
    return f"{_LIBRARY[name]}{_suffix(scalar)}({', '.join(operands)})"


def multiply_add(scalar: ScalarType, left: str, right: str, addend: str) -> str:
    return f"fma{_suffix(scalar)}({left}, {right}, {addend})"


def loaded(scalar: ScalarType, element: str) -> str:
    """The value of an element in memory."""
    return f"load_bool(&{element})".replace("&*", "") if scalar is BOOL else element


def cast(text: str, source: ScalarType, target: ScalarType) -> str:
    """NumPy's `astype`, rounding once."""
    if source is target:
        return text
    if source in HALVES:
        return cast(f"to_f32({text})", F32, target)
    if target in HALVES:
        # An integer that f32 cannot hold is infinite in f16 however it was rounded.
        if source is F32 or source.bytes < 4 or (target is F16 and source is not F64):
            return f"to_{target}({cast(text, source, F32)})"
        return f"to_{target}(round_to_odd({text if source.bytes == 8 else cast(text, source, F64)}))"
    if source.kind == "f" and target.kind in "iu":
        through = {"u64": "u64", "i64": "i64", "u32": "i64"}.get(target.name, "i32")
        text = f"to_{through}({text})"
        if through == target.name:
            return text
    return f"wrap_i16({text})" if target is I16 and source.bytes > 1 else f"{target}({text})"


def literal(constant: Const) -> str:
    """A constant expression with exactly the constant's bits, except that nvcc makes a signalling NaN quiet."""
    scalar, value = constant.scalar, constant.value
    if scalar is BOOL:
        return "true" if value else "false"
    if scalar in HALVES:
        return f"{scalar}{{{constant.bits:#06x}}}"
    if scalar.kind == "f":
        magnitude = _float_magnitude(constant)
        return f"(-{magnitude})" if np.signbit(value) else magnitude
    if scalar.bytes < 4:
        return f"{scalar}({value})"
    suffix = "u" * (scalar.kind == "u") + "ll" * (scalar.bytes == 8)
    if value >= 0:
        return f"{value}{suffix}"
    # C++ has no negative literals, and the least integer's magnitude does not fit its type.
    return f"({value + 1}{suffix} - 1)" if value == np.iinfo(scalar.dtype).min else f"({value}{suffix})"


def _suffix(scalar: ScalarType) -> str:
    return "f" if scalar is F32 else ""


def _infinity(scalar: ScalarType) -> str:
    return f"__builtin_huge_val{_suffix(scalar)}()"


def _float_magnitude(constant: Const) -> str:
    scalar, value = constant.scalar, constant.value
    if np.isinf(value):
        return _infinity(scalar)
    if np.isnan(value):
        quiet = const(np.nan, scalar).bits ^ const(np.inf, scalar).bits
        payload = constant.bits % quiet
        kind = "nan" if constant.bits & quiet else "nans"
        return f'__builtin_{kind}{_suffix(scalar)}("{hex(payload) if payload else ""}")'
    positional = value == 0 or 1e-4 <= abs(value) < 1e16
    text = (
        np.format_float_positional(abs(value), trim="0")
        if positional
        else np.format_float_scientific(abs(value), trim="-")
    )
    return text + _suffix(scalar)
