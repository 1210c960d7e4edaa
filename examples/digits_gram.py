"""The Gram matrix of scikit-learn's handwritten digits (1797 images of 64 pixels), on tensor cores."""

import numpy as np
from sklearn.datasets import load_digits

import rise


@rise.program
def gram(x):
    return rise.f32(x) @ rise.f32(x).T


def main():
    digits = load_digits().data.astype(np.float16)
    kernel = gram.compile(digits)
    print(kernel.derivation)
    # Pixels are integers up to 16, so every product and sum is exact in f32.
    np.testing.assert_array_equal(kernel(digits), digits.astype(np.float64) @ digits.T.astype(np.float64))
    print(f"The {len(digits)} x {len(digits)} Gram matrix equals NumPy's exactly.")


if __name__ == "__main__":
    main()
