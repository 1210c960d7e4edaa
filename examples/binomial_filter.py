"""The binomial filter, separated into two passes whose rows rotate in registers."""

import numpy as np

import rise
from rise.strategies import contains, saturate, top_down

WEIGHTS = (np.outer([1, 4, 6, 4, 1], [1, 4, 6, 4, 1]) / 256).astype(np.float32)

# Away from the border no index is clamped, so the taps lie in a plain rectangle.
separated = "peel_border" >> top_down("separate")

STAGES = {
    "25 taps, from memory": saturate(["inline_stages", "tile"]),
    "separated, in shared memory": separated >> saturate(["tile_stages", "overlap"]),
    "separated and rotated": separated >> saturate(sketch=contains("stream")),
}


@rise.program
def binomial(image):
    return image.pad(2, "edge").slide((5, 5)).map(lambda window: (window * WEIGHTS).sum(), depth=2)


def main():
    image = np.random.default_rng(0).random((150, 400), np.float32)
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(image, 2, "edge"), (5, 5))
    for name, strategy in STAGES.items():
        small = binomial.compile(image, strategy=strategy)
        np.testing.assert_allclose(small(image), (windows * WEIGHTS).sum((2, 3)), atol=1e-6)
        kernel = binomial.compile(rise.Array((8192, 8192), rise.f32), strategy=strategy)
        print(f"{name:<30} {kernel.predicted_ms:.3f} ms predicted for 8192 x 8192")
    print(kernel.derivation)


if __name__ == "__main__":
    main()
