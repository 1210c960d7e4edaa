"""Each kernel is right as written, and a fault after one small change."""

import numpy as np
import pytest
from handwritten import emulate

from rise.ir.errors import DeviceError

X = np.arange(64, dtype=np.float32)
TILE = "f32* const s = (f32*)shared_memory();"
BARRIER = TILE + "const u32 bar = shared_address(s + 64);"

# The right kernel and its result, then changes: what to replace, with what, and the message.
KERNELS = {
    "reverse twice": (
        TILE + "s[t] = x[t]; /*1*/__syncthreads(); f32 v = s[63 - t]; /*2*/__syncthreads();"
        "s[t] = v; __syncthreads(); y[t] = s[63 - t];",
        X,
        ("/*1*/__syncthreads();", "", "race"),
        ("/*2*/__syncthreads();", "", "race"),
        ("/*1*/__syncthreads();", "__syncwarp();", "race"),
        ("/*1*/", "if (t != 5)", "race|deadlock"),
        ("s[t] = v", "s[t - 1] = v", "out of bounds: it writes 4 bytes at byte -4 of shared memory"),
        ("s[t] = v", "s[t + 5] = v", "out of bounds: it writes 4 bytes at byte 272 of shared memory"),
    ),
    "tree sum": (
        TILE + "s[t] = x[t]; __syncthreads();"
        "for (int d = 32; d; d /= 2) { if (t < d) s[t] += s[t + d]; /**/__syncthreads(); } y[t] = s[0];",
        X.sum(),
        ("/**/__syncthreads();", "", "race"),
    ),
    "one result stored by all": (
        TILE + "s[0] = x[3]; __syncwarp(); y[t] = s[0];",
        3,
        ("x[3]", "x[t]", "race"),
    ),
    "bounds": (
        "for (int i = t; i < 64; i += 64) y[i] = x[i];",
        X,
        ("i < 64", "i <= 64", "reads 4 bytes at byte 256 of buffer x, which has 256"),
        ("y[i]", "y[i - 1]", "writes 4 bytes at byte -4 of buffer y"),
        ("x[i]", "x[i + (1ll << 40)]", "out of bounds"),
        ("y[i]", "((f32*)x)[0]", "read-only"),
        ("y[i] = x[i]", "((f16*)y)[i + 65] = to_f16(x[i])", "writes 2 bytes at byte 256"),
        ("x[i]", "to_f32(((const bf16*)x)[i - 1])", "reads 2 bytes at byte -2"),
    ),
    "registers and tables": (
        "static const int table[] = {0, 1, 2, 3}; f32 r[4]; for (int i = 0; i < 4; i++) r[i] = t - t % 4 + table[i];"
        "y[t] = r[t % 4 / gridDim.x];",
        X,
        ("r[t % 4 /", "r[t % 5 /", "local array or a table"),
        ("table[i]", "table[i + t]", "local array or a table"),
        ("gridDim.x", "blockIdx.x", "divides an integer by zero"),
    ),
    "vectors": (
        "if (t < 15) store_vector<4>(y + 4 * t, load_vector<4>(x + 4 * t)); if (t >= 60) y[t] = x[t];",
        X,
        ("x + 4 * t", "x + 4 * t + 2", "misaligned: it accesses 16 bytes"),
        ("y + 4 * t", "y + 4 * t + 1", "misaligned"),
        ("= x[t]", "= *(const f32*)((const u8*)x + 2)", "misaligned"),
    ),
    "cp.async": (
        TILE + "if (t < 16) cp_async_16(shared_address(s + 4 * t), x + 4 * t, t < 15 ? 16 : 8);"
        "cp_async_commit(); cp_async_wait<0>(); __syncthreads(); y[t] = s[t];",
        np.where(X < 62, X, 0),
        ("cp_async_wait<0>();", "", "write by cp.async"),
        ("wait<0>", "wait<1>", "write by cp.async"),
        ("cp_async_commit();", "", "write by cp.async"),
        ("cp_async_wait<0>(); __syncthreads();", "__syncthreads(); cp_async_wait<0>();", "race"),
        ("x + 4 * t,", "x + 4 * t + 4,", "out of bounds"),
        ("s + 4 * t", "s + 4 * t + 2", "misaligned"),
    ),
    "producer and consumer": (
        BARRIER + "if (t == 0) barrier_init(bar, 32); __syncthreads();"
        "if (t < 32) { s[t] = x[t], s[t + 32] = x[t + 32]; barrier_arrive(bar); return; }"
        "barrier_wait(bar, 0); __syncthreads(); y[t] = s[t], y[t - 32] = s[t - 32];",
        X,
        ("bar, 32", "bar, 33", "deadlock: threads 0 to 31 of block 0 have ended; threads 32 to 63 .* barrier_wait"),
        ("bar, 0", "bar, 1", "race"),
        ("32); __syncthreads();", "32);", "race|no barrier has been initialised"),
        ("barrier_arrive(bar);", "if (t == 0) s[64] = 1; barrier_arrive(bar);", "overwritten"),
    ),
    "shuffle": (
        "y[t] = shuffle_xor(x[t ^ 1], 1);",
        X,
        ("y[t]", "if (t != 9) y[t]", "deadlock"),
        ("y[t]", "if (t == 9) __syncwarp(); else y[t]", "diverged"),
    ),
    "atomics": (
        TILE + "if (t == 0) s[0] = 0; /*1*/__syncthreads(); shared_atomic_add(s, x[t]); /*2*/__syncthreads();"
        "y[t] = s[0];",
        X.sum(),
        ("/*1*/__syncthreads();", "", "race"),
        ("/*2*/__syncthreads();", "", "race"),
        ("add(s,", "add((f32*)x,", "read-only"),
    ),
    "a promise of alignment": (
        "y[t] = ((const f32*)__builtin_assume_aligned(x, 16))[t];",
        X,
        ("x, 16", "x + 1, 16", "misaligned"),
    ),
    "polling": (
        "if (t == 0) y[0] = 1; __syncthreads(); if (t == 40) y[0] = 0;"
        "if (t == 1) while (*(volatile f32*)y != 0) {} if (t) y[t] = x[t];",
        X,
        ("t == 40", "t == 64", "deadlock: it polls"),
    ),
}
CHANGES = [(name, *change) for name, (_, _, *changes) in KERNELS.items() for change in changes]


def run(body, **options):
    return emulate(body, {"x": X}, {"y": X}, **{"threads": 64, "shared": 272} | options)


@pytest.mark.parametrize("name", KERNELS)
def test_the_kernel_is_right(name):
    body, expected, *_ = KERNELS[name]
    assert (run(body) == expected).all()


@pytest.mark.parametrize(("name", "old", "new", "message"), CHANGES)
def test_the_change_is_caught(name, old, new, message):
    body, expected, *_ = KERNELS[name]
    assert body.count(old) == 1
    with pytest.raises(DeviceError, match=message):
        run(body.replace(old, new))
    assert (run(body) == expected).all(), "a fault must leave the machine usable"


def test_a_plain_loop_is_checked_too():
    with pytest.raises(DeviceError, match="thread 63 of block 0 is out of bounds"):
        run("y[t] = x[t + 1];", sync=False)
    with pytest.raises(DeviceError, match="does not synchronise"):
        run("__syncthreads();", sync=False)


def test_what_was_never_written_is_nan():
    assert np.isnan(run(TILE + "if (t < 32) y[t] = s[t];")).all()


@pytest.mark.parametrize("sync", [True, False])
@pytest.mark.parametrize("neighbour", [-1, 1])
def test_a_stray_write_into_the_next_block_shows(sync, neighbour):
    body = f"const u32 b = blockIdx.x; y[b] = x[b]; if (b + {neighbour} < 64) y[b + {neighbour}] = -1;"
    assert (run(body, blocks=64, threads=1, sync=sync) == -1).any()


@pytest.mark.parametrize("options", [{"threads": 1025}, {"shared": 227 * 1024}, {"cluster": 2, "blocks": 3}])
def test_a_launch_that_the_driver_would_refuse(options):
    with pytest.raises(DeviceError, match="kernel kernel (asks for|has)"):
        run("", **options)
