"""The scalar operations. Each means what the NumPy ufunc of its name means on operands of one type."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from rise.ir.errors import RiseTypeError
from rise.ir.types import BOOL, F32, I32, ScalarType, Type


@dataclass(frozen=True)
class Operation:
    arity: int
    kinds: str
    """The kinds of operand that it takes."""
    result: ScalarType | None = None
    """None for the operands' type."""
    only: ScalarType | None = None
    """The one type of operand that it takes, if it does not take all of its kinds."""

    def takes(self, scalar: ScalarType) -> bool:
        return scalar.kind in self.kinds and self.only in (None, scalar)


def _each(names: str, operation: Operation) -> dict[str, Operation]:
    return dict.fromkeys(names.split(), operation)


COMPARISONS = ("equal", "not_equal", "less", "less_equal", "greater", "greater_equal")
OPERATIONS = {
    **_each("add multiply minimum maximum fmin fmax", Operation(2, "biuf")),
    "subtract": Operation(2, "iuf"),
    "divide": Operation(2, "f"),
    **_each("floor_divide remainder fmod power", Operation(2, "iuf")),
    **_each("bitwise_and bitwise_or bitwise_xor", Operation(2, "biu")),
    **_each("left_shift right_shift", Operation(2, "iu")),
    **dict.fromkeys(COMPARISONS, Operation(2, "biuf", BOOL)),
    **_each("arctan2 hypot nextafter copysign", Operation(2, "f")),
    **_each("negative absolute sign", Operation(1, "iuf")),
    "invert": Operation(1, "biu"),
    **_each("floor ceil trunc rint", Operation(1, "f")),
    **_each("isnan isinf isfinite signbit", Operation(1, "f", BOOL)),
    **_each("sqrt rsqrt exp exp2 expm1 log log2 log10 log1p cbrt erf", Operation(1, "f")),
    **_each("sin cos tan arcsin arccos arctan sinh cosh tanh arcsinh arccosh arctanh", Operation(1, "f")),
    # The two results of `frexp`, and `ldexp(float, i32)`.
    "mantissa": Operation(1, "f"),
    "exponent": Operation(1, "f", I32),
    "ldexp": Operation(2, "f"),
    # The nearest value with 10 bits of mantissa, ties away from zero. What is finite, infinite or NaN stays so.
    # The hardware's own: within 2 units of the last place, and 0 where the result is subnormal.
    "exp2_flushed": Operation(1, "f", only=F32),
    "round_tf32": Operation(1, "f", only=F32),
    # Clears the low 13 bits, which a tensor core does not read.
    "truncate_tf32": Operation(1, "f", only=F32),
    # Its operand, which a sum may then not fuse: see `rounding`.
    "rounded": Operation(1, "f"),
    # `where(bool, t, t)`. Only the chosen side counts as used.
    "where": Operation(3, "biuf"),
}

# Regrouping and reordering these changes at most the rounding.
COMMUTATIVE = frozenset(
    ("add", "multiply", "minimum", "maximum", "fmin", "fmax", "bitwise_and", "bitwise_or", "bitwise_xor")
)


def result_type(name: str, operands: Sequence[Type]) -> ScalarType:
    operation = OPERATIONS.get(name)
    if operation is None:
        raise RiseTypeError(f"there is no operation named {name!r}")
    main = operands[name == "where"] if len(operands) == operation.arity else None
    expected = {"where": [BOOL, main, main], "ldexp": [main, I32]}.get(name, [main] * operation.arity)
    if not isinstance(main, ScalarType) or not operation.takes(main) or list(operands) != expected:
        raise RiseTypeError(f"{name} does not take ({', '.join(map(str, operands))})")
    return operation.result or main
