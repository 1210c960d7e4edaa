"""A thread's dot product of four pairs of bytes, as a primitive."""

import numpy as np

import rise

four_bytes = rise.Array(4, rise.i8)


# Four bytes come as one 32-bit word, the first in the lowest place.
@rise.primitive(four_bytes, four_bytes, rise.i32, cuda="return __dp4a(int(a), int(b), c);", rate=64)
def dp4a(a, b, c):
    return c + rise.i32(a) @ rise.i32(b)


@rise.program
def scores(vectors, query):
    """A product with one column, which tensor cores cannot take."""
    return rise.i32(vectors) @ rise.i32(query)


def main():
    print(rise.check_rule(dp4a))
    random = np.random.default_rng(0)
    vectors, query = (random.integers(-128, 128, shape, np.int8) for shape in [(3000, 768), 768])
    kernel = scores.compile(vectors, query, rules=[dp4a])
    print(kernel.derivation)
    assert "__dp4a" in kernel.source
    np.testing.assert_array_equal(kernel(vectors, query), vectors.astype(np.int32) @ query)
    print("It agrees with NumPy.")


if __name__ == "__main__":
    main()
