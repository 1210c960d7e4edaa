"""Programs that once gave a wrong result, an error or no answer."""

import numpy as np
import pytest
from fuzz_checks import assert_matches

import rise
from rise.hardware.targets import target_named
from rise.ir.normalise import normalise
from rise.strategies.grouping.kernels import group

SHORT, LONG = np.arange(5), np.arange(200)


def assert_gives(expected, function, *args):
    program = rise.program(function)
    assert_matches(program.evaluate(*args), expected)
    assert_matches(program(*args), expected)


def test_a_reduction_in_a_step_of_one_thread():
    assert_gives(SHORT + 70, lambda x: rise.iterate(lambda s: s + s.sum(), x, 2), SHORT)


def test_a_batch_of_products_with_no_columns():
    assert_gives(np.zeros((0, 0, 0), np.int32), rise.dot, np.zeros((0, 0, 1), np.int32), np.zeros((1, 0), np.int32))


@pytest.mark.parametrize("pattern", [rise.fold, rise.accumulate, rise.reduce, rise.scan])
def test_a_loop_with_no_state(pattern):
    assert_gives(SHORT + 1, lambda x: (pattern(lambda s, _: s, x.map(lambda _: ()), ()), x + 1), SHORT)


@pytest.mark.parametrize("state", [SHORT, LONG], ids=["in a thread", "as launches"])
def test_a_stopping_test_that_reads_out_of_range(state):
    program = rise.program(lambda x, s: rise.iterate(lambda s: s[::-1] + 1, s, 3, until=lambda s: x[s[4] + 9] == 0))
    for run in (program.evaluate, program):
        with pytest.raises(IndexError):
            run(SHORT, state)


def test_a_stopping_test_is_not_made_after_the_last_step():
    def count(table, state, times):
        return times.map(lambda n: rise.iterate(lambda s: s[::-1] * 0 + s + 1, state, n, lambda s: table[s[0]] < 0))

    assert_gives(np.stack([LONG + 5, LONG + 2]), count, SHORT, LONG, np.array([5, 2]))


def test_prefixes_before_an_index_out_of_range_can_be_used():
    expected = np.array([0, 1, 3, 6, 10, 0, 0, 0])
    assert_gives(expected, lambda x, i: rise.where(i < 5, x[i].cumsum(), 0), SHORT, np.arange(8))


def test_a_half_product_is_rounded_by_a_constant_pad_and_not_by_a_gather():
    def sums(a, b, i):
        return (a * b)[i].sum(), rise.pad(a * b, 1).sum(), rise.pad(a * b, 1)[1:-1].sum()

    a, b = np.float16([300, 300]), np.float16([300, -300])
    assert_gives(tuple(np.float16([0, np.nan, np.nan])), sums, a, b, np.array([1, 0]))


def test_a_border_around_joined_rows_of_symbolic_length_zero():
    kernel = rise.program(lambda x: x.join().pad(1)).compile(rise.Array((3, rise.Size("n")), rise.i32))
    assert_matches(kernel(np.zeros((3, 0), np.int32)), np.zeros(2, np.int32))


def test_a_roll_of_symbolic_length_has_no_indices_to_check():
    kernel = rise.program(lambda x: rise.roll(x, 1)).compile(rise.Array(rise.Size("n"), rise.i64))
    assert len(kernel.launches) == 1
    for x in (SHORT, SHORT[:0]):
        assert_matches(kernel(x), np.roll(x, 1))


def assert_groups_to(expected, function, x):
    assert_matches(
        rise.evaluate(group(normalise(rise.program(function).trace(x)), target_named("sm_90"))[0], x), expected
    )


@pytest.mark.parametrize("step", [lambda x: np.roll(x, 1) + x, lambda x: x.reshape(8, 25).T.reshape(-1)])
def test_a_chain_of_remainders_takes_no_exponential_time(step):
    def chain(x):
        for _ in range(20):
            x = step(x)
        return x

    assert_groups_to(chain(LONG), chain, LONG)


@pytest.mark.parametrize("step", [lambda s: s[s % 3], lambda s: rise.tril(rise.ones((3, 3), int)) @ s + s])
def test_a_long_step_on_a_small_array_takes_no_exponential_time(step):
    def chain(state):
        for _ in range(24):
            state = step(state)
        return state

    x = np.array([1, 2, 0])
    expected = rise.program(lambda x: chain(chain(x))).evaluate(x)
    assert_gives(expected, lambda x: rise.iterate(chain, x, 2), x)


def test_a_state_with_an_empty_part_of_symbolic_width():
    program = rise.program(lambda e, x: rise.iterate(lambda s: (s[0], s[1][::-1]), (e, x), 3))
    kernel, empty = program.compile(rise.Array((0, rise.Size("n")), rise.f64), SHORT), np.zeros((0, 4))
    assert_matches(kernel(empty, SHORT), (empty, SHORT[::-1]))


@pytest.mark.parametrize(("step", "x"), [(np.cumsum, SHORT), (lambda x: x[x], LONG[::-1].copy())])
def test_nested_loops_take_no_exponential_time(step, x):
    def nested(x, depth=24):
        return rise.iterate(lambda s: nested(s, depth - 1), x, 1) if depth else step(x)

    assert_groups_to(step(x), nested, x)


def test_a_slice_that_gives_only_its_shape_is_still_checked():
    kernel = rise.program(lambda x: rise.zeros(x[:5].shape)).compile(rise.Array(rise.Size("n"), rise.i64))
    assert_matches(kernel(LONG), np.zeros(5))
    with pytest.raises(ValueError, match="n = 2"):
        kernel(SHORT[:2])


def test_a_window_that_only_the_first_state_of_a_loop_reads():
    def repeated(x, y, steps):
        return rise.accumulate(lambda state, _: state, steps, x.at[3:].add(y))

    x, y = LONG[:49].reshape(7, 7), LONG[:28].reshape(4, 7)
    assert_gives(np.stack([x + np.pad(y, ((3, 0), (0, 0)))] * 5), repeated, x, y, SHORT)
