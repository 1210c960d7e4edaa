import re

import numpy as np
from handwritten import kernel_plan, needs_nvcc, nvcc, whole_numbers

from rise.backend import prelude
from rise.backend.emit import scalars
from rise.ir.types import SCALAR_TYPES
from rise.runtime.executable import Executable

TYPES = list(SCALAR_TYPES.values())


def test_only_what_is_mentioned_is_defined():
    text = prelude.definitions("floor_remainder(a, b); // barrier_wait\n /* pack */ my_shuffle_xor")
    assert text.index("Int truncated_remainder(") < text.index("Int floor_remainder(")
    assert not re.search("barrier_wait|pack|shuffle_xor|struct f16", text)


def test_names_cover_types_macros_and_functions():
    assert {"i8", "u64", "f64", "bf16", "Vec", "TensorMap", "DEVICE", "add_f16", "tma_load", "pin"} <= prelude.NAMES
    assert not {"x", "type", "T", "alignas", "void"} & prelude.NAMES


def test_host_bodies_get_the_definitions_that_only_they_need():
    kernel = "truncated_remainder(a, b);"
    text = prelude.with_host_bodies(prelude.definitions(kernel) + kernel, "floor_remainder(c, d);")
    assert text.count("Int truncated_remainder(") == 1
    assert text.index("Int floor_remainder(") < text.index("floor_remainder(c, d)") < text.rindex(kernel)


def test_shuffles_atomics_and_vectors_on_every_type():
    inputs, expected, lines = {}, {}, []
    for scalar in TYPES:
        x = inputs[f"x_{scalar}"] = whole_numbers(32, np.int8).astype(scalar.dtype)
        lanes, width = np.arange(32), 16 // scalar.bytes
        expected[f"moved_{scalar}"] = np.stack(
            [x[lanes ^ 5], x[np.where(lanes < 29, lanes + 3, lanes)], x[[7] * 32], x]
        )
        total = expected[f"total_{scalar}"] = np.zeros(3, scalar.dtype)
        np.add.at(total, lanes % 3, x)
        add = scalars.operation("add", [scalar, scalar], ["old", "x"])
        lines.append(f"""{{
            const {scalar} x = x_{scalar}[t];
            {scalar} *moved = moved_{scalar}, *total = total_{scalar};
            moved[t] = shuffle_xor(x, 5), moved[32 + t] = shuffle_down(x, 3), moved[64 + t] = shuffle_from(x, 7);
            if (t % {width} == 0) store_vector<{width}>(moved + 96 + t, load_vector<{width}>(x_{scalar} + t));
            if (t < 3) total[t] = {scalar}{{}};
            __syncthreads();
            {"if (t < 16) atomic_add(total + t % 3, x); else" * (scalar.bytes >= 4)}
            atomic_update(total + t % 3, [=]({scalar} old) {{ return {add}; }});
        }}""")
    results = Executable(kernel_plan("".join(lines), inputs, expected, arch="sm_80"))(tuple(inputs.values()))
    for found, (name, wanted) in zip(results, expected.items(), strict=True):
        assert np.array_equal(found, wanted), name


@needs_nvcc
def test_a_vector_is_one_access(tmp_path):
    cases = [(scalar, width // scalar.bytes) for scalar in TYPES for width in (2, 4, 8, 16) if width > scalar.bytes]
    kernels = []
    for scalar, n in cases:
        add = scalars.operation("add", [scalar, scalar], ["v.at[i]", "y"])
        update = f'_Pragma("unroll") for (int i = 0; i < {n}; i++) v.at[i] = {add};'
        kernels.append(f"""extern "C" __global__ void {scalar}_{n}({scalar}* x, {scalar} y) {{
            {scalar}* const tile = ({scalar}*)shared_memory();
            auto v = load_vector<{n}>(x + {n} * threadIdx.x); {update} store_vector<{n}>(tile + {n} * threadIdx.x, v);
            __syncthreads();
            v = load_vector<{n}>(tile + {n} * (threadIdx.x ^ 1)); {update} store_vector<{n}>(x + {n} * threadIdx.x, v);
        }}""")
    entries = nvcc("".join(kernels), tmp_path, "-arch=sm_80", "-ptx").decode().split(".entry ")[1:]
    for (scalar, n), entry in zip(cases, entries, strict=True):
        found = re.findall(r"\b((?:ld|st)\.(?:global|shared))(?:\.v(\d))?\.\D(\d+)", entry)
        accesses = [(access, int(count or 1) * int(bits) // 8) for access, count, bits in found]
        assert accesses == [(each, n * scalar.bytes) for each in ("ld.global", "st.shared", "ld.shared", "st.global")]


@needs_nvcc
def test_every_wrapper_assembles(tmp_path):
    corners = [", ".join("0" * rank) for rank in range(1, 6)]
    copies = [f"tma_load(s, &m, s, {c}); tma_multicast(s, &m, s, 3, {c}); tma_store(&m, s, {c});" for c in corners]
    loads = [f"ldmatrix<{count}, {transpose}>(r, s);" for count in (1, 2, 4) for transpose in ("true", "false")]
    text = f"""extern "C" __global__ void __launch_bounds__(384, 1) k(const __grid_constant__ TensorMap m, f32* x) {{
        const u32 s = shared_address(shared_memory());
        u32 r[4];
        {"".join(copies + loads)}
        stmatrix(s, r[0], r[1], r[2], pack(to_f16(x[0]), to_f16(x[1])));
        prefetch_tensor_map(&m); tma_store_commit(); tma_store_wait_read<1>(); tma_store_wait<0>();
        cp_async_16(s, x, 4); cp_async_commit(); cp_async_wait<1>(); async_proxy_fence();
        named_barrier(1, 128); cluster_sync(); barrier_init(s, 1); barrier_init_fence(); barrier_expect(s, 16);
        barrier_arrive(s); barrier_arrive_at(s, 1); barrier_wait(s, 0); barrier_wait(s, 1);
        wgmma_fence(); wgmma_commit(); wgmma_wait<0>(); pin(x[0]); pin(((i32*)x)[1]);
        if (threadIdx.x < 128) release_registers<40>(); else claim_registers<232>();
    }}"""
    assert nvcc(text, tmp_path, "-arch=sm_90a", "-cubin").startswith(b"\x7fELF")
