"""Inputs on which a kernel could quietly differ from NumPy: each gives NumPy's answer, or its error."""

import functools
import pickle

import numpy as np
import pytest
from checking import assert_same, bf16, check_variants, on_tensor_cores, whole

import rise

f16, f32 = np.float16, np.float32


def odd_bools(shape):
    """As Pillow gives them, and more: any byte but 0 is true."""
    return np.random.default_rng(0).choice(np.array([0, 0, 0, 1, 2, 128, 255], np.uint8), shape).view(bool)


def test_a_true_byte_need_not_be_one():
    m = np.array([0, 255, 255, 0], np.uint8).view(bool)
    expected = np.int64(2), np.array([True, False, False, True]), np.array([2, 2])
    check_variants(lambda m: (m.sum(), ~m, np.bincount(m, minlength=2)), m, expected=expected)


BOOL_PROGRAMS = {
    "elements": lambda m: (m ^ m[::-1], m == m[::-1], m & m[::-1], m.astype("u1"), m * f32(2), np.where(m, 1, 2)),
    "reductions": lambda m: (m.sum(0), m.sum(1), m.argmax(1), m.all(0), m.cumsum(1)),
    "a transpose": lambda m: m.T.astype("i4"),
    "a stencil": lambda m: np.pad(m, 1)[2:, 2:].astype("u1") + m + np.pad(m, 1)[:-2, :-2],
    "a product": lambda m: m.astype(f16) @ m.T.astype(f16),
    "a logical product": lambda m: (m[:, None] ^ m).sum(2, dtype="i4"),
    "an index": lambda m: np.take(m.astype("i4")[0, :2] + 5, m.astype("i8")),
}


@pytest.mark.parametrize("name", BOOL_PROGRAMS)
def test_odd_bytes_in_every_kind_of_kernel(name):
    function, m = BOOL_PROGRAMS[name], odd_bools((64, 128))
    expected = function(m.view(np.uint8) != 0)
    check_variants(function, m, expected=expected, limit=3)
    assert_same(rise.program(function).evaluate(m), expected)


def test_odd_bytes_in_scalars_records_and_tables():
    m, flag = odd_bools(8), np.array(255, np.uint8).view(bool)
    records, plain = np.zeros(8, [("on", bool), ("size", "u1")]), m.view(np.uint8) != 0
    records.view(np.uint8)[::2] = m.view(np.uint8)
    program = rise.program(lambda flag, p, i: (flag * 3, p["on"] * 3, rise.asarray(m)[i] * 3, rise.asarray(flag) * 3))
    assert_same(program(flag, records, np.arange(8)), (np.int64(3), plain * 3, plain * 3, np.int64(3)))


@pytest.mark.parametrize("function", [lambda i: 2**-i, lambda i: np.power(i, 1 - i), lambda i: (i**-i).sum()])
def test_a_negative_integer_power(function):
    program, i = rise.program(function), np.arange(4, dtype=np.int32)
    for run in function, program, program.evaluate:
        with pytest.raises(ValueError, match="negative integer power"):
            run(i)
        assert_same(run(i[:1]), function(i[:1]))


@pytest.mark.parametrize("exponent", [lambda i: i & 7, lambda i: i.astype("u1"), lambda i: rise.arange(4)])
def test_a_proved_exponent_needs_no_check(exponent):
    assert rise.program(lambda i: 2 ** exponent(i)).compile(np.arange(4)).plan.fault is None


def test_an_error_with_two_possible_causes_is_both():
    with pytest.raises(IndexError, match="out of range.*, or .*negative") as caught:
        rise.program(lambda x, i: x[i] ** i)(np.arange(4), np.array([-1]))
    assert isinstance(pickle.loads(pickle.dumps(caught.value)), ValueError)


@pytest.mark.parametrize(
    "function",
    [
        lambda x, i: x[i - 1 : i + 2].sum(),
        lambda x, i: x[i : i + 3][::-1][2],
        lambda x, i: x[i + 2 : i - 1 : -1],
        lambda x, i: x[i : i + 5 : 2],
    ],
)
@pytest.mark.parametrize("number", [int, np.int64])
def test_a_run_time_slice_is_numpys_or_refused(function, number):
    program, x, given = rise.program(function), np.arange(8.0) ** 2, 0
    for i in map(number, range(-11, 11)):
        for run in program, program.evaluate:
            try:
                found = run(x, i)
            except IndexError as error:
                assert isinstance(error, rise.RiseError)
            else:
                assert_same(found, function(x, i))
                given += 1
    assert given >= 14


def test_a_slice_that_always_fits_needs_no_check():
    program = rise.program(lambda x: rise.generate(lambda i: x[i : i + 3].sum(), x.shape[0] - 2))
    for length in 8, rise.Size("n"):
        assert program.compile(rise.Array(length, f32)).plan.fault is None


@pytest.mark.parametrize("dtype", [f16, bf16])
def test_einsum_rounds_halves_once(dtype):
    a, g = np.array([300], dtype), np.array([0.001], dtype)
    expected = (f32(a[0]) * f32(a[0]) * f32(g[0])).astype(dtype)
    check_variants(lambda a, g: np.einsum("i,i,i", a, a, g), a, g, expected=expected, limit=2)
    check_variants(lambda a, g: np.concatenate([a, a, g]).prod(), a, g, expected=expected, limit=2)


def test_an_optimised_einsum_of_halves_follows_numpy():
    def chain(a, b, c):
        return np.einsum("ij,jk,kl->li", a, b, c, optimize=True)

    args = whole((64, 256)), whole((256, 256)), whole((256, 32))
    (kernel, *_) = check_variants(chain, *args, limit=1, tolerance=1e-3)
    assert on_tensor_cores(kernel) and "tf32" not in kernel.source and "fmaf" not in kernel.source


ZEROS = {
    "cumsum": lambda z: z.cumsum(),
    "cumsum of columns": lambda z: z.reshape(-1, 2).cumsum(0),
    "cumsum of halves": lambda z: z.astype(f16).cumsum(),
    "sum": lambda z: z.sum(),
    "a backward scan": lambda z: z[::-1].cumsum()[::-1],
    "sort": lambda z: np.sort(np.concatenate([z[:2], -z[:2], z[:2]]).astype("f8")).reshape(1, -1),
}


@pytest.mark.parametrize("length", [2, 5000])
@pytest.mark.parametrize("name", ZEROS)
def test_the_sign_of_zero(name, length):
    def negatives(z):
        return np.signbit(ZEROS[name](z)).sum()

    z = np.full(length, -0.0, f32)
    check_variants(negatives, z, limit=3)
    assert rise.program(negatives).evaluate(z) == negatives(z)


def test_patterns_start_from_the_zero_that_they_are_given():
    def function(z, i):
        totals = [rise.scan(rise.add, z, 0.0), rise.scan(rise.add, z, -0.0), rise.reduce(rise.add, z, -0.0)]
        return [np.signbit(x).sum() for x in (*totals, rise.scatter(rise.add, z[:4], i, z))]

    expected = tuple(map(np.int64, (0, 5000, 1, 4)))
    check_variants(function, np.full(5000, -0.0, f32), np.zeros(5000, np.uint8), expected=expected, limit=6)


def test_a_counter_must_fit_the_type_that_it_meets():
    program = rise.program(lambda x, n: rise.iterate(lambda s: (s[0] + s[1], s[1] + 1), (x, 0), n)[0])
    x = np.zeros(3, np.uint8)
    for run in program, program.evaluate:
        assert_same(run(x, 256), x + sum(range(256)) % 256)
        with pytest.raises(OverflowError):
            run(x, 257)


def test_round_of_one_element_is_an_integer():
    x = np.array([2.5, np.nan], f32)
    check_variants(lambda x: x.astype("f2")[:1].astype("i2") * round(x[0]), x, limit=1)
    with pytest.raises(OverflowError):
        rise.program(lambda x: round(x[1]))(x)


def test_a_pillow_mask_over_a_photograph(capsys):
    import masked_photo

    masked_photo.main()
    assert "hold the byte 255" in capsys.readouterr().out


def test_a_power_of_a_size_is_a_long_integer():
    program = rise.program(lambda x: x / 2**x.size + x / (1 << x.size) + x / x.size**12)
    kernel = program.compile(rise.Array((rise.Size("n"),), rise.f64))
    for n in (3, 63, 64, 70):
        np.testing.assert_allclose(kernel(np.ones(n)), 2 / 2**n + 1 / n**12, rtol=1e-15)


@pytest.mark.parametrize(
    ("step", "most"),
    [(lambda s: (s[0] * 3000000, 0), 2), (lambda s: (s[0] + s[1], s[0]), 90), (lambda s: (s[0] << 1, 0), 62)],
)
def test_a_python_integer_in_a_loop_does_not_wrap(step, most):
    program, state = rise.program(lambda x, n: x / rise.iterate(step, (1, 1), n)[0]), (1, 1)
    for _ in range(most):
        state = step(state)
    for run in (program, program.evaluate):
        np.testing.assert_allclose(run(np.ones(2), most), 1 / state[0], rtol=1e-15)
        with pytest.raises(OverflowError):
            run(np.ones(2), most + 1)


def test_its_low_bits_are_right_even_so():
    def step(seed):
        return ((seed * 2654435761 + 1) ^ (seed << 40)) & 0xFFFFFFFF

    expected = functools.reduce(lambda seed, _: step(seed), range(50), 1)
    assert rise.program(lambda x: x * rise.iterate(step, 1, 50))(np.ones(1)) == expected


def test_a_python_integer_in_a_printed_term_does_not_wrap():
    x = np.ones(2)
    program = rise.program(lambda x, n: x * (n**3 % 7) + x / (1 << n % 100))
    printed = functools.partial(rise.evaluate, rise.parse(str(program.trace(x, 70))))
    np.testing.assert_array_equal(printed(x, 70), program(x, 70))
    with pytest.raises(OverflowError):
        printed(x, 3_000_000)


@pytest.mark.parametrize(
    "function",
    [
        lambda x, i: x.sum() / len(x[i : i + 3]),
        lambda x, i: (x, np.zeros_like(x[i : i + 3] * 2)),
        lambda x, i: rise.generate(lambda k: len(x[i + k : i + k + 2]), 2),
    ],
)
def test_a_run_time_slice_must_fit_if_only_its_length_is_used(function):
    program, x = rise.program(function), np.arange(8.0)
    for run in program, program.evaluate:
        assert_same(run(x, 5), program.evaluate(x, 0))
        for i in 6, -2:
            with pytest.raises(IndexError, match="reaches past an end"):
                run(x, i)


def test_a_run_time_slice_need_not_fit_where_it_is_not_chosen():
    program = rise.program(lambda x, i: np.where(i + 3 <= 8, x[i : i + 3].mean(), -1))
    assert program.evaluate(np.arange(8.0), 6) == -1


@pytest.mark.parametrize(
    "function", [np.gradient, lambda z: z.sum(initial=-0.0), lambda z: z.sum(initial=-0.0, where=z > 0)]
)
def test_the_sign_of_a_zero_result(function):
    program, zeros = rise.program(lambda z: function(z)), np.full(3, -0.0, np.float32)
    for run in program, program.evaluate:
        assert np.array_equal(np.signbit(run(zeros)), np.signbit(function(zeros)))
