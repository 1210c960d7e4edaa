"""A product that is right on an H100 must be right in the emulator."""

import itertools
import re
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from handwritten import WGMMA_BODY, dense_buffer, plan_of, whole_numbers

from rise.backend.plan import Buffer, Launch, Pointer, TensorMap
from rise.ir.errors import DeviceError
from rise.ir.types import I32
from rise.runtime import emulator

REFERENCE = Path(__file__).parents[3] / "shared" / "hardware" / "gemm_wgmma.cu"
pytestmark = pytest.mark.skipif(not REFERENCE.exists(), reason="the reference kernel is not beside the repository")

# The kernel's own wrappers, in terms of the prelude's. None means that the prelude has the same one.
WRAPPERS = {
    **dict.fromkeys(["barrier_init", "barrier_expect", "barrier_arrive_at", "barrier_wait"]),
    **dict.fromkeys(["cluster_sync", "tma_load"]),
    "warpgroup_sync": "named_barrier(id, 128);",
    "tma_load_to_cluster": "tma_multicast(dst, map, bar, (1 << CLUSTER) - 1, inner, outer);",
    "tma_store": "tma_store<int, int>(map, src, inner, outer); tma_store_commit();",
    "descriptor": "return matrix_descriptor(address, leading, stride);",
    "wgmma_64x256x16": "wgmma<HALF, 256, false, B_IS_KN>(d, a, b, accumulate);",
    "pack": "return pack(TO_HALF(low), TO_HALF(high));",
}
# By how each statement of inline PTX begins.
INSTRUCTIONS = {
    "fence.mbarrier_init": "barrier_init_fence();",
    "setmaxnreg.dec": "release_registers<40>();",
    "setmaxnreg.inc": "claim_registers<232>();",
    "wgmma.fence": "wgmma_fence();",
    "wgmma.commit_group": "wgmma_commit(); wgmma_wait<1>();",
    "wgmma.wait_group": "wgmma_wait<0>();",
    "cp.async.bulk.wait_group.read": "tma_store_wait_read<1>();",
    "cp.async.bulk.wait_group 0": "tma_store_wait<0>();",
    "fence.proxy.async": "async_proxy_fence();",
}


def on_prelude(text):
    for name, body in WRAPPERS.items():
        definition = rf"(DEVICE \w+ {name}\([^\n]*?\)) {{(?: [^\n]*}}|\n.*?\n}})\n"
        text = re.sub(definition, rf"\1 {{ {body} }}\n" if body else "", text, count=1, flags=re.DOTALL)
    for start, call in INSTRUCTIONS.items():
        text = re.sub(rf'asm volatile\("{start}[^\n]*\);', call, text)
    store = re.search(r'asm volatile\("stmatrix.*?::(.*?) : "memory"\);', text, re.DOTALL)
    text = text.replace(store[0], f"stmatrix({store[1]});").replace('"r"', "")
    text = text.replace("((u32)__cvta_generic_to_shared(smem) + 1023) & ~1023u", "shared_address(shared_memory())")
    return re.sub(r"(?m)^(struct alignas|#define DEVICE|  extern __shared__).*", "", text)


def multiply(a, b, *, b_is_kn=1, tma_store=1, cluster=1, blocks=2, without=None):
    (m, k), n = a.shape, b.shape[1]
    operands = [a, b if b_is_kn else b.T.copy()]
    buffers = [dense_buffer(*item) for item in zip("abc", [*operands, np.empty((m, n), a.dtype)], strict=True)]
    half = buffers[0].scalar
    switches = {"HALF": half, "TO_HALF": f"to_{half}", "B_IS_KN": b_is_kn, "TMA_STORE": tma_store, "CLUSTER": cluster}
    text = "".join(f"#define {name} {value}\n" for name, value in switches.items()) + on_prelude(REFERENCE.read_text())
    if without:
        assert without in text
        text = "{}".join(text.rsplit(without, 1))
    maps = [
        TensorMap(buffer.name, buffer.shape[::-1], (2 * buffer.shape[1],), (64, rows), 128)
        for buffer, rows in zip(buffers, (128, 64 if b_is_kn else 128, 64), strict=True)
    ]
    extents = [Buffer(name, I32, (), (), by_value=True) for name in "mnk"]
    launch = Launch("gemm", blocks, 384, 230464, (*maps, *map(Pointer, "cmnk")), cluster)
    plan = plan_of(text, buffers[:2] + extents, buffers[2:], [launch], emulated=WGMMA_BODY)
    return emulator.run(plan, [*operands, *map(np.int32, (m, n, k))], {})[0]


def check(dtype=np.float16, m=300, n=264, k=200, **options):
    a, b = whole_numbers((m, k), dtype, 1), whole_numbers((k, n), dtype, 2)
    expected = (a.astype(np.float32) @ b.astype(np.float32)).astype(dtype)
    assert np.array_equal(multiply(a, b, **options), expected)


@pytest.mark.parametrize(("b_is_kn", "tma_store", "cluster"), list(itertools.product((0, 1), (0, 1), (1, 2))))
def test_ragged_product(b_is_kn, tma_store, cluster):
    check(b_is_kn=b_is_kn, tma_store=tma_store, cluster=cluster)


def test_bf16_in_clusters_of_four():
    check(ml_dtypes.bfloat16, m=520, n=72, k=328, cluster=4, blocks=4)


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("barrier_wait(full + 8 * s, it / STAGES & 1);", "wgmma .* write by a TMA load"),
        ("barrier_wait(empty + 8 * s, (it / STAGES & 1) ^ 1);", "race|already has all its arrivals"),
        ("wgmma_wait<0>();", "race.* wgmma|without a wait for a wgmma"),
        ("tma_store_wait_read<1>();", "stmatrix .* before the wait"),
        ("async_proxy_fence();", "lacks an async_proxy_fence"),
        ("cluster_sync();", "after it has ended|may still arrive"),
    ],
)
def test_every_wait_is_needed(statement, message):
    with pytest.raises(DeviceError, match=message):
        check(cluster=2, without=statement)
