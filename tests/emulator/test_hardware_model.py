"""TMA, descriptors and fragments, against layouts written out in NumPy."""

import itertools

import numpy as np
import pytest
from handwritten import WGMMA_BODY, emulate, kernel_plan, whole_numbers

from rise.backend.plan import TensorMap
from rise.ir.errors import DeviceError
from rise.runtime.executable import Executable


def swizzle(data, width):
    """The shared memory that holds these bytes: chunk c of each 128 bytes moves by the number of that line."""
    chunks = np.ascontiguousarray(data).view(np.uint8).reshape(-1, 16)
    at = np.arange(len(chunks))
    return chunks[at ^ (at // 8 % (max(width, 16) // 16))].ravel()


def tensor_map(name, array, box, width=0):
    return TensorMap(name, array.shape[::-1], array.strides[-2::-1], box[::-1], width)


def load_box(x, box, corner, width=0):
    size = int(np.prod(box)) * x.itemsize
    body = f"""const u32 tile = shared_address(shared_memory()), bar = tile + {size};
        if (t == 0) barrier_init(bar, 1), barrier_expect(bar, {size});
        if (t == 0) tma_load(tile, &map, bar, {", ".join(map(str, corner[::-1]))});
        __syncthreads();
        barrier_wait(bar, 0);
        for (int i = t; i < {size}; i += 32) y[i] = shared_memory()[i];"""
    maps = {"map": tensor_map("x", x, box, width)}
    return emulate(body, {"x": x}, {"y": np.empty(size, np.uint8)}, maps=maps, shared=size + 8)


@pytest.mark.parametrize(("rank", "width"), [(1, 0), (2, 128), (3, 64), (4, 32), (5, 0)])
def test_a_box_is_swizzled_and_filled_with_zeros(rank, width):
    shape, box, corner = (3, 2, 4, 9, 40)[-rank:], (2, 3, 2, 8, width // 2 or 24)[-rank:], (2, -1, 1, 3, 32)[-rank:]
    x = np.arange(1, np.prod(shape) + 1, dtype=np.uint16).reshape(shape)
    padded = np.pad(x, [(1, 64)] if rank == 1 else [(1, size) for size in box])
    expected = padded[tuple(slice(start + 1, start + 1 + size) for start, size in zip(corner, box, strict=True))]
    assert np.array_equal(load_box(x, box, corner, width), swizzle(expected, width))


@pytest.mark.parametrize(
    ("shape", "box", "corner", "width", "message"),
    [
        ((4, 12), (4, 8), (0, 0), 0, "strides that are multiples of 16"),
        ((4, 16), (257, 8), (0, 0), 0, "from 1 to 256"),
        ((4, 16), (4, 4), (0, 0), 0, "multiple of 16 bytes"),
        ((4, 16), (4, 32), (0, 0), 32, "as wide as its swizzle"),
        ((4, 16), (4, 8), (0, 4), 0, "misaligned"),
        ((4, 16), (4, 8), (0,), 0, "1 coordinates for a tensor map of rank 2"),
    ],
)
def test_tma_refuses(shape, box, corner, width, message):
    with pytest.raises(DeviceError, match=message):
        load_box(np.zeros(shape, np.uint16), box, corner, width)


def test_a_store_is_clipped_and_must_be_awaited():
    tile, y = np.arange(8 * 16, dtype=np.float32).reshape(8, 16), np.full((5, 12), np.nan, np.float32)
    body = """for (int i = t; i < 512; i += 32) shared_memory()[i] = x[i];
        async_proxy_fence(); __syncthreads();
        if (t == 0) { tma_store(&map, shared_address(shared_memory()), 4, 2); tma_store_commit(); WAIT }"""
    arrays, options = ({"x": swizzle(tile, 64)}, {"y": y}), {"maps": {"map": tensor_map("y", y, (8, 16), 64)}}
    y[2:, 4:] = tile[:3, :8]
    found = emulate(body.replace("WAIT", "tma_store_wait_read<0>();"), *arrays, shared=512, **options)
    assert np.array_equal(found, y, equal_nan=True)
    with pytest.raises(DeviceError, match="without a wait for its TMA store"):
        emulate(body.replace("WAIT", ""), *arrays, shared=512, **options)


def in_panels(matrix, width):
    """A matrix cut into panels of `width` bytes a line, and the distances between panels and between groups of 8."""
    lines, line = len(matrix), max(width, 16)
    matrix = np.pad(matrix, ((0, 0), (0, -matrix.shape[1] % (line // 2))))
    return swizzle(matrix.reshape(lines, -1, line // 2).swapaxes(0, 1), width), lines * line, 8 * line


@pytest.mark.parametrize(("width", "transposed"), list(itertools.product((0, 32, 64, 128), (False, True))))
def test_wgmma_descriptors(width, transposed):
    n = 24 if width < 64 else 136
    a, b = whole_numbers((64, 16), np.float16, 1), whole_numbers((16, n), np.float16, 2)
    memory, descriptors = np.zeros(32768, np.uint8), []
    for start, operand in ((0, a), (8192, b.T)):
        data, panel, group = in_panels(operand.T if transposed else operand, width)
        memory[start : start + len(data)] = data
        leading, stride = (group, panel) if transposed and not width else (panel, group)
        fields = leading >> 4 << 16 | stride >> 4 << 32 | {0: 0, 128: 1, 64: 2, 32: 3}[width] << 62
        descriptors.append(f"{fields}ull | (shared_address(shared_memory()) + {start}) >> 4")
    body = f"""for (int i = 16 * t; i < 32768; i += 2048) store_vector<16>(shared_memory() + i, load_vector<16>(x + i));
        async_proxy_fence(); __syncthreads();
        f32 d[{n // 2}];
        wgmma_fence();
        for (int round = 0; round < 2; round++)
          wgmma<f16, {n}, {int(transposed)}, {int(transposed)}>(d, {", ".join(descriptors)}, round);
        wgmma_commit(); wgmma_wait<0>();
        for (int i = 0; i < {n // 2}; i++)
          y[(t / 32 * 16 + t % 32 / 4 + i / 2 % 2 * 8) * {n} + i / 4 * 8 + t % 4 * 2 + i % 2] = d[i];"""
    expected = 2 * a.astype(np.float32) @ b.astype(np.float32)
    found = emulate(body, {"x": memory}, {"y": expected}, threads=128, shared=32768, emulated=WGMMA_BODY)
    assert np.array_equal(found, expected)


MMA = """#ifndef RISE_EMULATOR
DEVICE void mma(f32* c, const u32* a, const u32* b) {
  asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
      : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
}
#endif"""
MMA_BODY = """DEVICE void mma(f32* c, const u32* a, const u32* b) {
  const auto by_row = [](int t, int i) { return emu::Position{t / 4 + i / 2 % 2 * 8, t % 4 * 2 + i % 2 + i / 4 * 8}; };
  const auto by_column = [](int t, int i) { return emu::Position{t % 4 * 2 + i % 2 + i / 2 * 8, t / 4}; };
  emu::contract<f16, f32>(32, 16, 8, 16, emu::in_registers<f16>(a, 8, by_row), emu::in_registers<f16>(b, 4, by_column),
                          emu::in_registers<f32>(c, 4, by_row), true, false,
                          [](f16 x, f16 y) -> f32 { return to_f32(x) * to_f32(y); });
}"""


def test_ldmatrix_feeds_mma():
    """On the GPU if there is one, so the same text checks the model against the card."""
    a, b = whole_numbers((16, 16), np.float16, 1), whole_numbers((16, 8), np.float16, 2)
    body = """const u32 s = shared_address(shared_memory());
        cp_async_16(s + 16 * t, a + 8 * t, 16);
        if (t < 16) cp_async_16(s + 512 + 16 * t, b + 8 * t, 16);
        cp_async_commit(); cp_async_wait<0>(); __syncwarp();
        u32 left[4], right[2];
        ldmatrix<4, false>(left, s + t % 16 * 32 + t / 16 * 16);
        ldmatrix<2, true>(right, s + 512 + t % 16 * 16);
        f32 c[4] = {1, 1, 1, 1};
        mma(c, left, right);
        for (int i = 0; i < 4; i++) y[(t / 4 + i / 2 * 8) * 8 + t % 4 * 2 + i % 2] = c[i];"""
    expected = a.astype(np.float32) @ b.astype(np.float32) + 1
    plan = kernel_plan(body, {"a": a, "b": b}, {"y": expected}, before=MMA, emulated=MMA_BODY, shared=768, arch="sm_80")
    assert np.array_equal(Executable(plan)((a, b))[0], expected)
