"""CUDA's WMMA interface as a primitive: 16 x 16 x 16 fragments, whose layout only the hardware knows."""

import numpy as np

import rise

PRELUDE = """
#include <mma.h>
namespace wmma = nvcuda::wmma;
template <class Order> using A16 = wmma::fragment<wmma::matrix_a, 16, 16, 16, half, Order>;
template <class Order> using B16 = wmma::fragment<wmma::matrix_b, 16, 16, 16, half, Order>;
using C16 = wmma::fragment<wmma::accumulator, 16, 16, 16, float>;
"""
# rise writes `row` or `col` for each $order, as the tile lies in shared memory.
LOAD = "wmma::load_matrix_sync(*(%s<wmma::${order}_major>*)fragment, (const half*)tile, pitch);"
STORE = "wmma::store_matrix_sync(tile, *(const C16*)fragment, pitch, wmma::mem_row_major);"
MULTIPLY = "wmma::mma_sync(*(C16*)c, *(A16<wmma::${a_order}_major>*)a, *(B16<wmma::${b_order}_major>*)b, *(C16*)c);"


@rise.primitive(
    rise.Opaque((16, 16), rise.f16, LOAD % "A16", registers=8),
    rise.Opaque((16, 16), rise.f16, LOAD % "B16", registers=8),
    rise.Opaque((16, 16), rise.f32, STORE),
    level="warp",
    cuda=MULTIPLY,
    prelude=PRELUDE,
    rate=1200,
)
def wmma_16x16x16(a, b, c):
    return c + rise.f32(a) @ rise.f32(b)


@rise.program
def layer(x, weights, bias):
    return (rise.f32(x) @ rise.f32(weights.T) + bias).clip(0)


def main():
    print(rise.check_rule(wmma_16x16x16))
    random = np.random.default_rng(0)
    x, weights, bias = (random.standard_normal(shape).astype(np.float16) for shape in [(300, 200), (136, 200), 136])
    kernel = layer.compile(x, weights, bias, rules=[wmma_16x16x16])
    print(kernel.derivation)
    assert "wmma::mma_sync" in kernel.source
    expected = (x.astype(np.float64) @ weights.T + bias).clip(0)
    np.testing.assert_allclose(kernel(x, weights, bias), expected, atol=1e-3)
    print("It agrees with NumPy.")


if __name__ == "__main__":
    main()
