import numpy as np
import pytest
from handwritten import emulate, needs_nvcc, nvcc, on_device

from rise.ir.types import SCALAR_TYPES

INTEGERS = ("i32", "u32", "i64", "u64")
FUNCTIONS = {
    f"atomic_{name}": getattr(np, name) for name in ("minimum", "maximum", "bitwise_and", "bitwise_or", "bitwise_xor")
} | {"atomic_add": np.add, "shared_atomic_add": np.add}


def cases(memory):
    names = [name for name in FUNCTIONS if memory == "shared" or name != "shared_atomic_add"]
    return [(name, scalar) for name in names for scalar in INTEGERS + ("f32", "f64") * name.endswith("add")]


@pytest.mark.parametrize("memory", ["global", "shared"])
def test_every_atomic_on_every_type(memory):
    """Integers take their whole range, so that sums carry and wrap."""
    generator, inputs, expected, lines = np.random.default_rng(0), {}, {}, []
    for place, (name, scalar) in enumerate(cases(memory)):
        dtype = SCALAR_TYPES[scalar].dtype
        whole = np.frombuffer(generator.bytes(80 * dtype.itemsize), dtype)
        x = inputs[f"x{place}"] = whole if scalar in INTEGERS else generator.integers(-99, 99, 80).astype(dtype)
        expected[f"y{place}"] = FUNCTIONS[name].reduce(x.reshape(5, 16), dtype=dtype)
        lines.append(f"""{{
            {scalar}* const bins = {f"({scalar}*)shared_memory()" if memory == "shared" else f"y{place}"};
            if (t < 16) bins[t] = x{place}[64 + t];
            __syncthreads();
            {name}(bins + t % 16, x{place}[t]);
            __syncthreads();
            if (t < 16) y{place}[t] = bins[t];
            __syncthreads();
        }}""")
    results = on_device("".join(lines), inputs, expected, threads=64, shared=128)
    for case, found, wanted in zip(cases(memory), results, expected.values(), strict=True):
        assert np.array_equal(found, wanted), case


@pytest.mark.parametrize("scalar", ["u32", "u64"])
def test_a_sum_hands_out_tickets(scalar):
    body = "if (t == 0) *next = 0; __syncthreads(); y[t] = atomic_add(next, 1);"
    dtype = SCALAR_TYPES[scalar].dtype
    _, tickets = on_device(body, {}, {"next": np.empty(1, dtype), "y": np.empty(64, dtype)}, threads=64)
    assert sorted(tickets) == list(range(64))


def test_sums_keep_subnormal_numbers():
    """Every pair of numbers around the edge of the subnormal range, and around where the method changes."""
    edges = np.float32(2.0) ** np.array([-149, -127, -126, -125, -103, -102, -101, -100, -99], np.float32)
    near = np.concatenate([np.nextafter(edges, np.float32(0)), edges, np.nextafter(edges, np.float32(1))])
    a, b = (grid.ravel() for grid in np.meshgrid(*[np.concatenate([near, -near])] * 2))
    body = f"for (int i = t; i < {a.size}; i += 32) y[i] = a[i], ADD(y + i, b[i]);"
    ours, cudas = (
        on_device(body.replace("ADD", add), {"a": a, "b": b}, {"y": a}) for add in ("atomic_add", "atomicAdd")
    )
    assert ours.tobytes() == (a + b).tobytes() != cudas.tobytes()


def test_narrow_updates_in_shared_memory_leave_their_neighbours_alone():
    x = np.random.default_rng(0).integers(0, 256, 64, np.uint8)
    body = """u8* const bins = shared_memory();
        if (t < 8) bins[t] = 100;
        __syncthreads();
        atomic_update(bins + t % 8, [=](u8 old) { return u8(old > x[t] ? old : x[t]); });
        __syncthreads();
        if (t < 8) y[t] = bins[t];"""
    found = on_device(body, {"x": x}, {"y": x[:8]}, threads=64, shared=8)
    assert np.array_equal(found, x.reshape(8, 8).max(0, initial=100))


@pytest.mark.parametrize(("step", "expected"), [(0, [10, 1]), (5, [15, 2])])
def test_an_update_tries_again_only_if_it_changes_something(step, expected):
    """The first try is overtaken by another write."""
    body = f"y[0] = y[1] = 0; atomic_update(y, [=](i32 old) {{ if (y[1]++ == 0) y[0] = 10; return old + {step}; }});"
    assert emulate(body, {}, {"y": np.empty(2, np.int32)}, threads=1).tolist() == expected


@needs_nvcc
def test_integers_need_no_loops(tmp_path):
    calls = [
        f"{name}(({scalar}*){'shared_memory()' if name.startswith('shared') else 'y'} + threadIdx.x, x);"
        for name, scalar in cases("shared")
        if scalar in INTEGERS
    ]
    text = f'extern "C" __global__ void k(u8* y, i64 x) {{ {"".join(calls)} }}'
    ptx = nvcc(text, tmp_path, "-arch=sm_80", "-ptx").decode()
    assert ptx.count("atom.shared.add.u32") == 6 and ptx.count("atom.") == len(calls) + 2 and ".cas." not in ptx
