"""Declaring a hardware primitive by its meaning."""

from __future__ import annotations

import itertools
import math
import re
import string
from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from rise.hardware import PRIMITIVES
from rise.hardware.declarations import Contraction, FragmentLayout, Instruction, OpaqueLayout, ThreadPrimitive, Variant
from rise.hardware.targets import TARGETS, target_named
from rise.hardware.tensor_cores import COLUMN_WORDS, ROW_PAIRS, ROW_WORDS
from rise.ir import sizes
from rise.ir.errors import RuleError
from rise.ir.indexed import THREADS, WARP
from rise.ir.interpreter import evaluate
from rise.ir.sizes import Axis
from rise.ir.types import ScalarType, scalar_of, shape_of
from rise.lang.specs import type_of_spec

# The largest matrices that the emulator multiplies, and the columns that it takes at a time.
LARGEST_SHAPE, COLUMN_STEP = (64, 256, 64), 8


@dataclass(frozen=True)
class Fragment:
    """A matrix in registers. `position(lane, slot)` is the row and column of each element that a thread holds."""

    shape: tuple[int, int]
    dtype: Any
    position: Callable[[Any, Any], tuple[Any, Any]]


@dataclass(frozen=True)
class Opaque:
    """A matrix in registers, in a layout that only the hardware knows.

    `cuda` is statements on `fragment`, `tile` and `pitch`, which load a factor from shared memory or store the
    accumulator there. A factor takes so many 32-bit `registers`, if that is more than its elements need.
    """

    shape: tuple[int, int]
    dtype: Any
    cuda: str
    registers: int = 0


def primitive(
    *operands: Any,
    cuda: str,
    rate: float,
    level: str = "thread",
    targets: str | Sequence[str] = "sm_80+",
    prelude: str = "",
    name: str | None = None,
) -> Callable[[Callable[..., Any]], Instruction]:
    """Makes a primitive of a function that says what an instruction computes from these `operands`.

    `rate` is for one multiprocessor in one cycle: calls at the thread level, and otherwise multiply-adds.
    """

    def declare(meaning: Callable[..., Any]) -> Instruction:
        own = name or meaning.__name__
        if not re.fullmatch(r"[A-Za-z]\w*", own, re.ASCII) or any(own == other.name for other in PRIMITIVES):
            raise RuleError(f"{own!r} cannot name a primitive: give name= a plain identifier that is not built in")
        if level not in THREADS or not isinstance(cuda, str) or not 0 < rate < math.inf:
            raise RuleError(f"{own}: needs CUDA text, a positive rate, and one of the levels {', '.join(THREADS)}")
        common = {"name": own, "generations": _generations(targets), "meaning": meaning, "prelude": prelude}
        declared = (_for_a_thread if level == "thread" else partial(_contraction, level))(operands, cuda, rate, common)
        declared.element  # noqa: B018 (this checks the meaning)
        return declared

    return declare


def _generations(targets: str | Sequence[str]) -> Container[int]:
    found: set[int] = set()
    for name in [targets] if isinstance(targets, str) else targets:
        first = target_named(str(name).removesuffix("+")).generation
        found.update(range(first, 1000) if name.endswith("+") else [first])
    return frozenset(found)


def _for_a_thread(operands: Sequence[Any], cuda: str, rate: float, common: dict[str, Any]) -> Instruction:
    if any(isinstance(operand, Fragment | Opaque) for operand in operands):
        raise RuleError(f'{common["name"]}: a primitive on fragments needs level="warp" or "warpgroup"')
    if not re.search(r"\breturn\b", cuda):
        raise RuleError(f"{common['name']}: its CUDA text is the body of a function, and must return the result")
    return ThreadPrimitive(**common, operands=tuple(map(type_of_spec, operands)), cuda=cuda, rate=rate)


def _contraction(level: str, operands: Sequence[Any], cuda: str, rate: float, common: dict[str, Any]) -> Instruction:
    name = common["name"]
    if len(operands) != 3 or not all(isinstance(operand, Fragment | Opaque) for operand in operands):
        raise RuleError(f"{name}: a {level}'s primitive takes a, b and c, each a rise.Fragment or a rise.Opaque")
    shapes = [shape_of(type_of_spec(tuple(operand.shape), operand.dtype)) for operand in operands]
    a, b, c = (scalar_of(type_of_spec(operand.dtype)) for operand in operands)
    rows, columns, depth = (sizes.typical(shapes[n][position]) for n, position in ((0, 0), (1, -1), (0, -1)))
    if shapes != [(rows, depth), (depth, columns), (rows, columns)] or a.bytes != b.bytes:
        raise RuleError(f"{name}: a, b and c are m x k, k x n and m x n, and the elements of a and b are as wide")
    if columns % COLUMN_STEP or not all(
        0 < n <= most for n, most in zip((rows, columns, depth), LARGEST_SHAPE, strict=True)
    ):
        raise RuleError(f"{name}: m, n and k are at most {LARGEST_SHAPE}, and n is a multiple of {COLUMN_STEP}")
    layouts: dict[str, Any] = {
        role: _layout(f"{name}: {role}", operand, scalar, THREADS[level], role == "c")
        for role, operand, scalar in zip("abc", operands, (a, b, c), strict=True)
    }
    newest = max(
        (x for x in TARGETS.values() if x.generation in common["generations"]),
        key=lambda x: x.generation,
        default=TARGETS[86],
    )
    declared = Contraction(
        **common,
        **layouts,
        operands=(a, b),
        accumulator=c,
        level=level,
        rows=rows,
        columns=(columns,),
        depth=depth,
        cuda=partial(_with_orders, cuda),
        rate=rate * a.bytes / (2 * newest.tensor_rate),
    )
    if evaluate(declared.element, a.dtype.type(0), b.dtype.type(0)) != 0:
        raise RuleError(f"{name}: two zeros must add nothing, since that is what fills a tile past an array's end")
    return declared


def _with_orders(cuda: str, variant: Variant) -> str:
    orders = {"a_order": "col" if variant.a_transposed else "row", "b_order": "row" if variant.b_transposed else "col"}
    return string.Template(cuda).safe_substitute(orders)


def _layout(what: str, operand: Fragment | Opaque, scalar: ScalarType, threads: int, is_total: bool) -> FragmentLayout:
    (rows, columns), slots = operand.shape, math.prod(operand.shape) // threads
    if slots * threads != rows * columns or slots * scalar.bytes % 4:
        raise RuleError(f"{what} does not give each of {threads} threads whole registers")
    strips = [ROW_PAIRS] * (rows == threads // WARP * ROW_PAIRS.strip)
    if isinstance(operand, Opaque):
        in_rows = FragmentLayout(lambda thread, slot: tuple(sizes.unravel(thread * slots + slot, operand.shape)))  # type: ignore[arg-type, return-value]
        known = strips[0] if is_total and strips else in_rows
        registers = max(operand.registers, slots * scalar.bytes // 4)
        return OpaqueLayout(known.position, known.run, known.strip, operand.cuda, registers)
    try:
        operand.position(thread := Axis("lane", threads), slot := Axis("slot", slots))
        formulas = [sizes.total([index]) for index in operand.position(thread, slot)]
    except (TypeError, AttributeError) as error:
        raise RuleError(f"{what} needs a position made of +, -, *, //, %, <<, >> and &: {error}") from error
    points = list(itertools.product(range(threads), range(slots)))
    places = [tuple(operand.position(*point)) for point in points]
    if places != [tuple(sizes.substitute(x, {thread: t, slot: s}) for x in formulas) for t, s in points]:
        raise RuleError(f"{what} needs a position that is one formula, with no branch on the lane or the slot")
    if missing := sorted(set(itertools.product(range(rows), range(columns))).difference(places)):
        raise RuleError(f"{what} has no slot for its element {missing[0]}")
    # A layout that the built-in copies know inherits them.
    familiar = strips if is_total else [x[scalar.bytes] for x in (ROW_WORDS, COLUMN_WORDS) if scalar.bytes in x]
    for layout in familiar:
        if places == [layout.position(*point) for point in points]:
            return layout
    pairs = slots % 2 == 0 and all(
        x[1] % 2 == 0 and y == (x[0], x[1] + 1) for x, y in zip(places[::2], places[1::2], strict=True)
    )
    return FragmentLayout(operand.position, 1 + pairs)
