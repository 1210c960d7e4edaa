"""A matrix product from the naive schedule to wgmma, with one decision more at each stage."""

import numpy as np

import rise
from rise.strategies import contains, saturate, top_down, use
from rise.tuning import measure

in_registers = use("tile", sizes=(128, 128), threads=256) >> top_down("as_matrix") >> top_down("fold")
in_shared_memory = in_registers >> top_down("stage")
on_warps = in_shared_memory >> top_down(use("tile", level="warp", sizes=(64, 32))) >> top_down("mma_sync_f16")

STAGES = {
    "a thread for each result": saturate(["tile"]),
    "a tile of results in registers": in_registers >> saturate(["tile", "hoist"]),
    "operands in shared memory": in_shared_memory >> saturate(["tile", "vectorise"]),
    "mma.sync": on_warps >> saturate(["tile", "vectorise", "ldmatrix"]),
    "a pipeline of cp.async": on_warps >> top_down("pipeline") >> saturate(["cp_async", "ldmatrix", "stage_result"]),
    "wgmma": saturate(sketch=contains("wgmma_f16")) >> saturate(without=["tma", "specialise_warps"]),
    "TMA and a producer warp": saturate(sketch=contains("wgmma_f16") & contains("pipeline", producer=True)),
}


@rise.program
def product(a, b):
    return rise.f32(a) @ rise.f32(b)


def main():
    large = rise.Array((4096, 4096), rise.f16)
    random = np.random.default_rng(0)
    a, b = (random.integers(-3, 4, shape).astype(np.float16) for shape in [(200, 128), (128, 136)])
    print(f"{'4096^3':<32} {'predicted':>12} {'measured':>12}")
    for name, strategy in STAGES.items():
        small = product.compile(a, b, target="sm_90", strategy=strategy)
        np.testing.assert_array_equal(small(a, b), a.astype(np.float32) @ b)
        kernel = product.compile(large, large, target="sm_90", strategy=strategy)
        try:
            measure([kernel], [random.standard_normal(large.shape).astype(np.float16)] * 2)
        except rise.DeviceError:
            print(f"{name:<32} {kernel.predicted_ms:>9.3f} ms {'no GPU':>12}")
        else:
            print(f"{name:<32} {kernel.predicted_ms:>9.3f} ms {kernel.measured_ms:>9.3f} ms")


if __name__ == "__main__":
    main()
