"""Copies between any two layouts, for arrays that do not lie as a kernel needs them."""

from __future__ import annotations

import math
import struct

from rise.runtime.gpu.kernels import Module
from rise.runtime.views import View

_MOST_AXES = 48  # those of extent 1 are left out, so no array that fits in memory has more
_THREADS = 256
_MOST_BLOCKS = 1 << 16

SOURCE = (
    f"constexpr int MOST_AXES = {_MOST_AXES};"
    + """
using i64 = long long;
struct Axis { i64 extent, from, to; };
struct Copy { const void* source; void* destination; i64 count, bytes, rank; Axis axes[MOST_AXES]; };

template <typename T>
__device__ void move(const Copy& copy, i64 from, i64 to) {
  static_cast<T*>(copy.destination)[to] = static_cast<const T*>(copy.source)[from];
}

extern "C" __global__ void strided_copy(const __grid_constant__ Copy copy) {
  for (i64 i = i64(blockIdx.x) * blockDim.x + threadIdx.x; i < copy.count; i += i64(gridDim.x) * blockDim.x) {
    i64 rest = i, from = 0, to = 0;
    for (int a = 0; a < copy.rank; ++a) {
      const i64 index = rest % copy.axes[a].extent;
      rest /= copy.axes[a].extent;
      from += index * copy.axes[a].from;
      to += index * copy.axes[a].to;
    }
    if (copy.bytes == 1) move<char>(copy, from, to);
    else if (copy.bytes == 2) move<short>(copy, from, to);
    else if (copy.bytes == 4) move<int>(copy, from, to);
    else move<i64>(copy, from, to);
  }
}
"""
)
_COPY = struct.Struct(f"=2Q3q{3 * _MOST_AXES}q")


def launch(module: Module, source: View, destination: View, stream: int) -> None:
    axes = [axis for axis in zip(source.shape, source.strides, destination.strides, strict=True) if axis[0] > 1]
    axes.sort(key=lambda axis: abs(axis[2]))  # neighbouring threads write neighbouring elements
    numbers = [number for axis in axes for number in axis] + [0] * (3 * (_MOST_AXES - len(axes)))
    count = math.prod(source.shape)
    packed = _COPY.pack(source.address, destination.address, count, source.scalar.bytes, len(axes), *numbers)
    blocks = min(-(-count // _THREADS), _MOST_BLOCKS)
    module.kernel("strided_copy", (_COPY.size,), _THREADS, 0).ready(blocks, [packed], stream)()
