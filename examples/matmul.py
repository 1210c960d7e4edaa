"""A matrix product from map, reduce and transpose: derived, compiled, run, and checked against NumPy."""

import sys
from pathlib import Path

import numpy as np

import rise
from rise.runtime.device import device_kind


def dot(xs, ys):
    return rise.reduce(lambda a, b: a + b, rise.map(lambda x, y: rise.f32(x) * rise.f32(y), xs, ys), 0)


@rise.program
def matmul(a, b):
    return rise.map(lambda row: rise.map(lambda column: dot(row, column), rise.transpose(b)), a)


def main():
    random = np.random.default_rng(0)
    a, b = (random.standard_normal((512, 512)).astype(np.float16) for _ in range(2))
    kernel = matmul.compile(a, b)
    print(f"{matmul.trace(a, b)}\n\n{kernel.derivation}\n")

    source = Path("build/matmul.cu")
    source.parent.mkdir(exist_ok=True)
    source.write_text(kernel.source)
    print(f"The CUDA is in {source}.")

    place = "on the GPU" if device_kind() == "cuda" else "in the emulator, as no GPU is in use"
    exact = a.astype(np.float64) @ b.astype(np.float64)
    error = np.abs(kernel(a, b) - exact).max() / np.abs(exact).max()
    print(f"Ran {place}. The largest error against NumPy is {error:.1e} of the largest result.")
    if not error < 1e-5:
        sys.exit("That is too large.")
    print("The result matches NumPy.")


if __name__ == "__main__":
    main()
