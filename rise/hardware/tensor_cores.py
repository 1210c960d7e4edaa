"""The tensor-core instructions."""

from __future__ import annotations

import textwrap
from functools import partial
from typing import Any

from rise.hardware.declarations import Contraction, Descriptor, FragmentLayout, Group, Variant
from rise.ir.types import F32, HALVES, ScalarType

ROW_PAIRS = FragmentLayout(
    lambda thread, slot: (
        16 * (thread // 32) + thread % 32 // 4 + 8 * (slot // 2 % 2),
        8 * (slot // 4) + 2 * (thread % 4) + slot % 2,
    ),
    run=2,
    strip=16,
)
COLUMN_PAIRS = FragmentLayout(lambda thread, slot: (8 * (slot // 2) + 2 * (thread % 4) + slot % 2, thread // 4))
SWIZZLED = Descriptor(swizzle=128, cuda="matrix_descriptor({address}, {leading}, {stride}, {chunks})")


def _widening_product(a: Any, b: Any, c: Any) -> Any:
    return c + a.astype(F32.dtype) @ b.astype(F32.dtype)


def _mma_sync(operand: ScalarType, variant: Variant) -> str:
    return f"""asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.{operand}.{operand}.f32"
             " {{%0, %1, %2, %3}}, {{%4, %5, %6, %7}}, {{%8, %9}}, {{%0, %1, %2, %3}};"
             : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
             : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));"""


def _wgmma(operand: ScalarType, variant: Variant) -> str:
    slots = variant.columns // 2
    numbers = textwrap.wrap(", ".join(f"%{slot}" for slot in range(slots)), 100)
    outputs = textwrap.wrap(", ".join(f'"+f"(c[{slot}])' for slot in range(slots)), 100)
    lines = [
        f'"wgmma.mma_async.sync.aligned.m64n{variant.columns}k16.f32.{operand}.{operand} {{"',
        *(f'"{line}"' for line in numbers),
        f'"}}, %{slots}, %{slots + 1}, 1, 1, 1, {int(variant.a_transposed)}, {int(variant.b_transposed)};"',
        ": " + "\n      ".join(outputs),
        ': "l"(a), "l"(b));',
    ]
    return "\n    ".join(["asm volatile(", *lines])


MMA_SYNC = [
    Contraction(
        name=f"mma_sync_{operand}",
        generations=range(80, 1000),
        meaning=_widening_product,
        operand=operand,
        accumulator=F32,
        level="warp",
        rows=16,
        columns=(8,),
        depth=16,
        a=ROW_PAIRS,
        b=COLUMN_PAIRS,
        c=ROW_PAIRS,
        cuda=partial(_mma_sync, operand),
        rate=0.62,
    )
    for operand in HALVES
]

WGMMA = [
    Contraction(
        name=f"wgmma_{operand}",
        generations=(90,),
        meaning=_widening_product,
        operand=operand,
        accumulator=F32,
        level="warpgroup",
        rows=64,
        columns=tuple(range(8, 257, 8)),
        depth=16,
        a=SWIZZLED,
        b=SWIZZLED,
        c=ROW_PAIRS,
        cuda=partial(_wgmma, operand),
        rate=1.0,
        group=Group(begin="wgmma_fence();", commit="wgmma_commit();", wait="wgmma_wait<{pending}>();"),
    )
    for operand in HALVES
]
