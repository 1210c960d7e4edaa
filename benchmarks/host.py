"""Times what runs on the host: importing, calling, compiling, the emulator and the interpreter. Needs no GPU."""

import math
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from definition import Workload
from workloads import IMAGE, WORKLOADS, stencil

import rise


def product(m: int, n: int, k: int) -> None:
    rise.program(np.matmul).compile(rise.Array((m, k), rise.f16), rise.Array((k, n), rise.f16), target="sm_90")


def chain(operations: int) -> None:
    def elementwise(x: Any, y: Any) -> Any:
        for step in range(operations // 2):
            x = x * y + step
        return x

    rise.program(elementwise).compile(*[rise.Array((1000, 1000), rise.f32)] * 2, target="sm_90")


def reductions(operations: int) -> None:
    def centred(x: Any) -> Any:
        for _ in range(operations // 2):
            x = x - x.max(axis=1, keepdims=True)
        return x

    rise.program(centred).compile(rise.Array((1000, 1000), rise.f32), target="sm_90")


def pipeline(stages: int) -> None:
    def filtered(image: Any) -> Any:
        for weights in np.random.default_rng(0).dirichlet(np.ones(9), stages).tolist():
            image = stencil(rise, image, weights)
        return image

    rise.program(filtered).compile(rise.Array(IMAGE, rise.f32), target="sm_90")


def emulated(size: int) -> None:
    ones = np.ones((size, size), np.float16)
    assert (rise.program(np.matmul)(ones, ones) == size).all()


SHAPES = [(4096,) * 3, (16384,) * 3, (4097, 4099, 4101), (512, 512, 16384), (513, 511, 16381)]
COLD_JOBS = {
    **{f"to CUDA text, product {m} x {n} x {k}": partial(product, m, n, k) for m, n, k in SHAPES},
    **{f"to CUDA text, {n} elementwise operations": partial(chain, n) for n in (100, 1000)},
    **{f"to CUDA text, {n} operations, half of them reductions": partial(reductions, n) for n in (100, 1000)},
    **{f"to CUDA text, {n} differing 3 x 3 stencils": partial(pipeline, n) for n in (10, 100)},
    "512 x 512 x 512 product in the emulator": partial(emulated, 512),
}


def time_cold_job(name: str) -> None:
    start = time.perf_counter()
    COLD_JOBS[name]()
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10
    print(f"{name:60}{time.perf_counter() - start:6.2f} s {megabytes:5} MB", flush=True)


def million_elements(shapes: Sequence[tuple[int, ...]]) -> list[tuple[int, ...]]:
    """The shapes with their long axes shortened alike, so that the largest array has about a million elements."""
    largest = max(shapes, key=math.prod)
    scale = (2**20 / math.prod(largest)) ** (1 / max(sum(size > 128 for size in largest), 1))
    return [tuple(max(round(size * min(scale, 1)), 1) if size > 128 else size for size in shape) for shape in shapes]


# These form an array with a further axis in NumPy, and it is that which has the million elements.
SMALLER = {"minplus": [(100, 100)] * 2, "nbody": [(1024, 4)], "attention": [(1, 4, 512, 128)] * 3}


def time_interpreter(name: str, workload: Workload) -> None:
    dtype = getattr(rise, workload.dtype).dtype
    random = np.random.default_rng(0)
    args = [
        random.standard_normal(shape).astype(dtype) for shape in SMALLER.get(name, million_elements(workload.shapes))
    ]
    program = rise.program(lambda *arrays: workload.function(np, *arrays))
    ours, numpy = (
        min(timeit.repeat(partial(run, *args), number=1, repeat=1 if dtype.itemsize == 2 else 7))
        for run in (program.evaluate, partial(workload.function, np))
    )
    print(f"interpreter, {name:20}{ours * 1e3:9.2f} ms, {ours / numpy:5.2f} times NumPy's", flush=True)


def time_import() -> None:
    script = "import numpy, time; start = time.process_time(); import rise; print(time.process_time() - start)"
    with tempfile.TemporaryDirectory() as bytecode:
        environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": bytecode}
        environment["OPENBLAS_NUM_THREADS"] = "1"  # its threads spin after NumPy's import, which would count
        times = [float(subprocess.check_output([sys.executable, "-c", script], env=environment)) for _ in range(10)]
    print(f"{'import rise after NumPy, processor time':60}{statistics.median(times[1:]):6.3f} s", flush=True)


def main() -> None:
    time_import()
    subprocess.run([sys.executable, os.path.join(os.path.dirname(__file__), "calls.py")], check=True)
    for name in COLD_JOBS:
        with tempfile.TemporaryDirectory() as cache:
            environment = os.environ | {"RISE_CACHE_DIR": cache, "RISE_DEVICE": "emulator"}
            subprocess.run([sys.executable, __file__, name], env=environment, check=True)
    for name, workload in WORKLOADS.items():
        time_interpreter(name, workload)


if __name__ == "__main__":
    time_cold_job(sys.argv[1]) if sys.argv[1:] else main()
