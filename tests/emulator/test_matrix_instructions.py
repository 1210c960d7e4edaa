"""Each tensor-core instruction beside its host body. Where there is a GPU, the same tests check the model."""

from dataclasses import dataclass

import numpy as np
import pytest
from handwritten import emulate, needs_nvcc, nvcc, on_device, swizzle, whole_numbers

from rise.ir.types import SCALAR_TYPES
from rise.runtime.device import current_target, device_kind

PTX_TYPES = {"i8": "s8", "u8": "u8", "f16": "f16", "f32": "tf32"}
ROW, COLUMN = "t / 32 * 16 + t % 32 / 4 + i / 2 * 8", "t % 4 * 2 + i % 2"
TOTALS = f"[](int t, int i) {{ return emu::Position{{{ROW}, {COLUMN}}}; }}"


@dataclass(frozen=True)
class Types:
    a: str
    b: str
    total: str

    @property
    def per_register(self):
        return 4 // SCALAR_TYPES[self.a].bytes

    def asm(self, instruction, rest, operands):
        """With four totals in each thread."""
        total, kind = ("s32", "r") if self.total == "i32" else ("f32", "f")
        name = instruction.format(f"{total}.{PTX_TYPES[self.a]}.{PTX_TYPES[self.b]}", total, k=8 * self.per_register)
        totals = ", ".join(f'"+{kind}"(c[{i}])' for i in range(4))
        return f'asm volatile("{name} {{%0, %1, %2, %3}}, {rest};" : {totals} : {operands});'

    def contract(self, threads, a, b):
        x, y = ("to_f32(x)", "to_f32(y)") if self.a == "f16" else "xy"
        return f"""emu::contract<{self.a}, {self.total}, {self.b}>(
            {threads}, {threads // 2}, 8, {8 * self.per_register}, {a}, {b},
            emu::in_registers<{self.total}>(c, 4, {TOTALS}), true, {int(threads == 128)},
            []({self.a} x, {self.b} y) -> {self.total} {{ return {x} * {y}; }});"""

    def problem(self, rows, depth):
        """A, the transpose of B, a start for the totals that integers overflow, and the result."""
        dtypes = [SCALAR_TYPES[name].dtype for name in (self.a, self.b, self.total)]
        scale, start = (37, 2**31 - 9) if self.total == "i32" else (1, 1)
        a, b = ((scale * whole_numbers((n, depth), int, n)).astype(t) for n, t in zip((rows, 8), dtypes, strict=False))
        return a, b, start, (a.astype(int) @ b.T.astype(int) + start).astype(dtypes[2])


INTEGERS = [Types(a, b, "i32") for a in ("i8", "u8") for b in ("i8", "u8")]
F16, TF32 = Types("f16", "f16", "f32"), Types("f32", "f32", "f32")
EVERY = [*INTEGERS, F16, TF32]
WRITE = f"for (int i = 0; i < 4; i++) y[({ROW}) * 8 + {COLUMN}] = c[i];"


def function(head, on_card, on_host):
    return {"before": f"#ifndef RISE_EMULATOR\n{head} {{ {on_card} }}\n#endif", "emulated": f"{head} {{ {on_host} }}"}


def mma(types):
    e = types.per_register
    depth = f"t % 4 * {e} + i % {e}"
    a = f"[](int t, int i) {{ return emu::Position{{t / 4 + i / {e} % 2 * 8, {depth} + i / {2 * e} * {4 * e}}}; }}"
    b = f"[](int t, int i) {{ return emu::Position{{{depth} + i / {e} * {4 * e}, t / 4}}; }}"
    return function(
        f"DEVICE void mma({types.total}* c, const u32* a, const u32* b)",
        types.asm(
            "mma.sync.aligned.m16n8k{k}.row.col.{}.{}",
            "{%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3}",
            '"r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1])',
        ),
        types.contract(
            32, f"emu::in_registers<{types.a}>(a, {4 * e}, {a})", f"emu::in_registers<{types.b}>(b, {2 * e}, {b})"
        ),
    )


def wgmma(types):
    immediates = {"f16": "1, 1, 1, 0, 0", "f32": "1, 1, 1"}.get(types.a, "1")
    return function(
        f"DEVICE void wgmma({types.total}* c, u64 a, u64 b)",
        types.asm("wgmma.mma_async.sync.aligned.m64n8k{k}.{}", f"%4, %5, {immediates}", '"l"(a), "l"(b)'),
        types.contract(128, f"emu::in_shared<{types.a}>(a, false)", f"emu::in_shared<{types.b}>(b, false)"),
    )


@pytest.mark.parametrize(("types", "transposed"), [*((types, False) for types in EVERY), (F16, True)], ids=str)
def test_ldmatrix_feeds_mma(types, transposed):
    """It moves whole registers, so it serves elements of any width, unless it transposes."""
    a, b, start, expected = types.problem(16, 8 * types.per_register)
    row_of_b = "t % 16 * 16" if transposed else "t % 8 * 32 + t / 8 % 2 * 16"
    body = f"""const u32 s = shared_address(shared_memory());
        cp_async_16(s + 16 * t, (const u8*)a + 16 * t, 16);
        if (t < 16) cp_async_16(s + 512 + 16 * t, (const u8*)b + 16 * t, 16);
        cp_async_commit(); cp_async_wait<0>(); __syncwarp();
        u32 left[4], right[2];
        ldmatrix<4, false>(left, s + t % 16 * 32 + t / 16 * 16);
        ldmatrix<2, {int(transposed)}>(right, s + 512 + {row_of_b});
        {types.total} c[4] = {{{start}, {start}, {start}, {start}}};
        mma(c, left, right);
        {WRITE}"""
    found = on_device(body, {"a": a, "b": b.T if transposed else b}, {"y": expected}, shared=768, **mma(types))
    assert np.array_equal(found, expected)


def four_wgmmas(types, a, b, start, like):
    """Over rows of 128 bytes, with their swizzle."""
    body = f"""for (int i = t; i < 9216; i += 128) shared_memory()[i] = x[i];
        async_proxy_fence(); __syncthreads();
        const u32 s = shared_address(shared_memory());
        {types.total} c[4] = {{{start}, {start}, {start}, {start}}};
        for (int i = 0; i < 4; i++) pin(c[i]);
        wgmma_fence();
        for (int k = 0; k < 4; k++)
          wgmma(c, matrix_descriptor(s, 16, 1024, 2 * k), matrix_descriptor(s + 8192, 16, 1024, 2 * k));
        wgmma_commit(); wgmma_wait<0>();
        for (int i = 0; i < 4; i++) pin(c[i]);
        {WRITE}"""
    run = on_device if device_kind() == "cuda" and current_target() == "sm_90" else emulate
    memory = np.concatenate([swizzle(a, 128), swizzle(b, 128)])
    return run(body, {"x": memory}, {"y": like}, threads=128, shared=9216, arch="sm_90a", **wgmma(types))


@pytest.mark.parametrize("types", EVERY, ids=str)
def test_wgmma_steps_along_swizzled_rows(types):
    a, b, start, expected = types.problem(64, 32 * types.per_register)
    assert np.array_equal(four_wgmmas(types, a, b, start, expected), expected)


def test_wgmma_truncates_to_tf32():
    a, b, start, expected = TF32.problem(64, 32)
    a, b = ((x.view(np.uint32) | 0x1FFF).view(np.float32) for x in (a, b))
    assert np.array_equal(four_wgmmas(TF32, a, b, start, expected), expected)


@needs_nvcc
def test_every_instruction_assembles(tmp_path):
    text = "".join(
        f"""namespace n{place} {{\n{mma(types)["before"]}\n{wgmma(types)["before"]}
        __global__ void k({types.total}* y, u32* r, u64 descriptor) {{
          {types.total} c[4] = {{}};
          mma(c, r, r + 4); wgmma_fence(); wgmma(c, descriptor, descriptor); wgmma_commit(); wgmma_wait<0>();
          const int t = threadIdx.x; {WRITE}
        }} }}"""
        for place, types in enumerate(EVERY)
    )
    assert nvcc(text, tmp_path, "-arch=sm_90a", "-cubin").startswith(b"\x7fELF")
