"""The emulator's counters, on kernels whose traffic can be worked out on paper."""

import numpy as np
import pytest
from handwritten import kernel_plan

from rise.backend.plan import TensorMap
from rise.runtime import emulator

X = np.arange(2048, dtype=np.float32)


def counted(body, x=X, **options):
    plan = kernel_plan(body, {"x": x}, {"y": np.empty_like(x)}, **options)
    with emulator.counting() as counts:
        emulator.run(plan, [x], {})
    return counts


@pytest.mark.parametrize(("index", "sectors", "lines"), [("t", 4, 1), ("t + 1", 5, 2), ("8 * t", 32, 8), ("0", 1, 1)])
def test_sectors_and_lines_of_a_load(index, sectors, lines):
    counts = counted(f"y[t] = x[{index}];")
    assert (counts.global_loaded, counts.global_stored, counts.global_accesses) == (128, 128, 2)
    assert (counts.sectors, counts.lines) == (sectors + 4, lines + 1)


@pytest.mark.parametrize("sync", [False, True])
def test_each_turn_of_a_loop_is_an_access_of_each_warp(sync):
    body = "for (int i = t; i < 200; i += 64) y[blockIdx.x * 256 + i] = x[i];"
    counts = counted(body, blocks=3, threads=64, sync=sync)
    assert (counts.global_bytes, counts.global_accesses, counts.sectors) == (6 * 800, 6 * 7, 6 * 25)


def test_a_vector_is_one_access():
    counts = counted("f32 run[4]; load_run<4>(run, x + 4 * t); run[1] += 1; store_run<4>(y + 4 * t, run);")
    assert (counts.global_bytes, counts.global_accesses, counts.lines) == (1024, 2, 8)


@pytest.mark.parametrize(
    ("element", "index", "conflicts"),
    [
        ("f32", "t", 0),
        ("f32", "32 * t", 31),
        ("f32", "33 * t", 0),
        ("u8", "t", 0),
        ("f64", "t", 0),
        ("f64", "2 * t", 2),
    ],
)
def test_bank_conflicts(element, index, conflicts):
    body = f"""{element}* const tile = ({element}*)shared_memory();
        tile[{index}] = t;
        __syncthreads();
        y[t] = tile[0];"""
    counts = counted(body, shared=8192)
    assert (counts.shared_accesses, counts.bank_conflicts) == (2, conflicts)
    assert counts.shared_loaded == counts.shared_stored == 4 * int(element[1:])


def test_asynchronous_copies_and_matrix_loads():
    body = """const u32 tile = shared_address(shared_memory());
        cp_async_16(tile + 16 * t, x + 4 * t, t < 16 ? 16 : 0);
        cp_async_commit();
        cp_async_wait<0>();
        __syncthreads();
        u32 fragment[1];
        ldmatrix<1, false>(fragment, tile + 64 * (t % 8));"""
    counts = counted(body, shared=512)
    assert (counts.global_loaded, counts.global_accesses, counts.sectors) == (256, 1, 8)
    assert (counts.shared_stored, counts.shared_loaded, counts.bank_conflicts) == (512, 128, 3)


def test_a_box_reads_only_what_lies_in_its_tensor():
    body = """const u32 tile = shared_address(shared_memory()), bar = tile + 512;
        if (t == 0) barrier_init(bar, 1), barrier_expect(bar, 512), tma_load(tile, &map, bar, 0, 30);
        __syncthreads();
        barrier_wait(bar, 0);"""
    maps = {"map": TensorMap("x", (64, 32), (256,), (32, 4), 0)}
    counts = counted(body, X.reshape(32, 64), maps=maps, shared=520)
    assert (counts.global_loaded, counts.sectors, counts.lines, counts.shared_stored) == (256, 8, 2, 512)


def test_only_launches_inside_the_block_count():
    plan = kernel_plan("atomicAdd(y, x[t]);", {"x": X}, {"y": X})
    emulator.run(plan, [X], {})
    with emulator.counting() as counts:
        emulator.run(plan, [X], {})
    emulator.run(plan, [X], {})
    assert (counts.global_loaded, counts.global_stored, counts.sectors) == (128, 128, 5)
