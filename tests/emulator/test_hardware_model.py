"""TMA and descriptors, against layouts written out in NumPy."""

import itertools

import numpy as np
import pytest
from handwritten import WGMMA_BODY, emulate, swizzle, whole_numbers

from rise.backend.plan import TensorMap
from rise.ir.errors import DeviceError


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
