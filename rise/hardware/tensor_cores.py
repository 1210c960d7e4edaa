"""The tensor-core instructions."""

from __future__ import annotations

import dataclasses
import itertools
import textwrap
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from rise.hardware.declarations import Contraction, Descriptor, FragmentLayout, Group, Variant
from rise.ir.types import BYTES, F32, HALVES, I32, ScalarType
from rise.lang.numpy.precision import truncate_tf32


def _row_words(run: int) -> FragmentLayout:
    """A register holds `run` neighbours of a row, four lanes hold 16 bytes of it, and a warp holds 16 rows."""
    return FragmentLayout(
        lambda thread, slot: (
            16 * (thread // 32) + thread % 32 // 4 + 8 * (slot // run % 2),
            4 * run * (slot // (2 * run)) + run * (thread % 4) + slot % run,
        ),
        run=run,
        strip=16,
    )


def _column_words(run: int) -> FragmentLayout:
    return FragmentLayout(lambda thread, slot: (4 * run * (slot // run) + run * (thread % 4) + slot % run, thread // 4))


# By the bytes of an element.
ROW_WORDS = {size: _row_words(4 // size) for size in (1, 2, 4)}
COLUMN_WORDS = {size: _column_words(4 // size) for size in (1, 2, 4)}
ROW_PAIRS = ROW_WORDS[2]
# An accumulator that lies so is, once rounded to halves, an operand that lies so. It is how a unit holds a product.
HELD = ROW_PAIRS
SWIZZLED = Descriptor(swizzle=128, cuda="matrix_descriptor({address}, {leading}, {stride}, {chunks})")
DEPTH_BYTES = 32


def _widening_product(a: Any, b: Any, c: Any) -> Any:
    return c + a.astype(c.dtype) @ b.astype(c.dtype)


def _tf32_product(a: Any, b: Any, c: Any) -> Any:
    return c + truncate_tf32(a) @ truncate_tf32(b)


class _Kind(NamedTuple):
    """The types that an instruction multiplies."""

    name: str
    operands: tuple[ScalarType, ScalarType]
    accumulator: ScalarType
    meaning: Callable[..., Any]

    @property
    def size(self) -> int:
        return self.operands[0].bytes

    @property
    def depth(self) -> int:
        return DEPTH_BYTES // self.size

    def ptx(self) -> list[str]:
        """PTX's names for the types of the accumulator and the operands."""
        operands = ["tf32" if scalar is F32 else scalar.name.replace("i", "s") for scalar in self.operands]
        return [self.accumulator.name.replace("i", "s"), *operands]

    def outputs(self, slots: int) -> str:
        return ", ".join(f'"+{"f" if self.accumulator is F32 else "r"}"(c[{slot}])' for slot in range(slots))


_KINDS = [
    *(_Kind(half.name, (half, half), F32, _widening_product) for half in HALVES),
    *(_Kind(f"{a}_{b}", (a, b), I32, _widening_product) for a, b in itertools.product(BYTES, BYTES)),
    _Kind("tf32", (F32, F32), F32, _tf32_product),
]


def _mma_sync(kind: _Kind, variant: Variant) -> str:
    types = ".".join([*kind.ptx(), kind.ptx()[0]])
    return f"""asm volatile("mma.sync.aligned.m16n8k{kind.depth}.row.col.{types}"
             " {{%0, %1, %2, %3}}, {{%4, %5, %6, %7}}, {{%8, %9}}, {{%0, %1, %2, %3}};"
             : {kind.outputs(4)}
             : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));"""


def _wgmma(kind: _Kind, from_registers: bool, variant: Variant) -> str:
    slots = variant.columns // 2
    numbers = textwrap.wrap(", ".join(f"%{slot}" for slot in range(slots)), 100)
    # Floats take a sign for each operand, and halves whether each one in shared memory is transposed.
    transposed = [variant.a_transposed, variant.b_transposed][from_registers:]
    flags = [1, *[1, 1] * (kind.accumulator is F32), *transposed * (kind.size == 2)]
    inputs = [f'"r"(a[{n}])' for n in range(4)] if from_registers else ['"l"(a)']
    a = ", ".join(f"%{slots + n}" for n in range(len(inputs)))
    operands = [f"{{{a}}}" if from_registers else a, f"%{slots + len(inputs)}", *(str(int(flag)) for flag in flags)]
    lines = [
        f'"wgmma.mma_async.sync.aligned.m64n{variant.columns}k{kind.depth}.{".".join(kind.ptx())} {{"',
        *(f'"{line}"' for line in numbers),
        f'"}}, {", ".join(operands)};"',
        ": " + "\n      ".join(textwrap.wrap(kind.outputs(slots), 100)),
        f': {", ".join(inputs)}, "l"(b));',
    ]
    return "\n    ".join(["asm volatile(", *lines])


MMA_SYNC = [
    Contraction(
        name=f"mma_sync_{kind.name}",
        generations=range(80, 1000),
        meaning=kind.meaning,
        operands=kind.operands,
        accumulator=kind.accumulator,
        level="warp",
        rows=16,
        columns=(8,),
        depth=kind.depth,
        a=ROW_WORDS[kind.size],
        b=COLUMN_WORDS[kind.size],
        c=ROW_PAIRS,
        cuda=partial(_mma_sync, kind),
        rate=0.62,
    )
    for kind in _KINDS
]

WGMMA = [
    Contraction(
        name=f"wgmma_{kind.name}",
        generations=(90,),
        meaning=kind.meaning,
        operands=kind.operands,
        accumulator=kind.accumulator,
        level="warpgroup",
        rows=64,
        columns=tuple(width for width in range(8, 257, 8) if kind.size > 1 or width <= 32 or width % 16 == 0),
        depth=kind.depth,
        a=dataclasses.replace(SWIZZLED, transposes=kind.size == 2),
        b=dataclasses.replace(SWIZZLED, transposes=kind.size == 2),
        c=ROW_PAIRS,
        cuda=partial(_wgmma, kind, False),
        rate=1.0,
        group=Group(begin="wgmma_fence();", commit="wgmma_commit();", wait="wgmma_wait<{pending}>();"),
    )
    for kind in _KINDS
]
WGMMA += [
    dataclasses.replace(shared, name=f"{shared.name}_from_registers", a=HELD, cuda=partial(_wgmma, kind, True))
    for shared, kind in zip(WGMMA, _KINDS, strict=True)
    if kind.size == 2
]
