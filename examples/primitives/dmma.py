"""Hopper's f64 tensor cores as a primitive. Tiling, staging and pipelining come from the built-in rules."""

import numpy as np

import rise

# The layouts are those of mma.m16n8k8 with .f64 in the PTX manual.
A = rise.Fragment((16, 8), rise.f64, lambda lane, slot: (lane // 4 + 8 * (slot % 2), lane % 4 + 4 * (slot // 2)))
B = rise.Fragment((8, 8), rise.f64, lambda lane, slot: (lane % 4 + 4 * slot, lane // 4))
C = rise.Fragment((16, 8), rise.f64, lambda lane, slot: (lane // 4 + 8 * (slot // 2), 2 * (lane % 4) + slot % 2))

MMA = """
asm("mma.sync.aligned.m16n8k8.row.col.f64.f64.f64.f64"
    " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
    : "+d"(c[0]), "+d"(c[1]), "+d"(c[2]), "+d"(c[3])
    : "d"(a[0]), "d"(a[1]), "d"(a[2]), "d"(a[3]), "d"(b[0]), "d"(b[1]));
"""


@rise.primitive(A, B, C, level="warp", cuda=MMA, targets="sm_90", rate=128)
def dmma(a, b, c):
    return c + a @ b


@rise.program
def product(a, b):
    return a @ b


def main():
    large = rise.Array((4096, 4096), rise.f64)
    built_in, extended = (product.compile(large, large, target="sm_90", rules=rules) for rules in ([], [dmma]))
    print(extended.derivation)
    print(f"Predicted for 4096^3: {extended.predicted_ms:.2f} ms, and {built_in.predicted_ms:.2f} ms without it.")

    print(rise.check_rule(dmma))
    random = np.random.default_rng(0)
    a, b = random.standard_normal((150, 70)), random.standard_normal((70, 131))
    kernel = product.compile(a, b, target="sm_90", rules=[dmma])
    assert "m16n8k8.row.col.f64" in kernel.source
    np.testing.assert_allclose(kernel(a, b), a @ b, atol=1e-12)
    print("It agrees with NumPy.")


if __name__ == "__main__":
    main()
