"""Simplified sizes against plain integer arithmetic."""

import operator

from hypothesis import given, settings
from hypothesis import strategies as st

from rise.ir import sizes
from rise.ir.sizes import Axis, Symbol

n, m = Symbol("n"), Symbol("m")
AXES = i, j, k, _ = Axis("i", n + 1), Axis("j", 4), Axis("k", 12), Axis("l", m + 1)
PLAIN = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "//": operator.floordiv,
    "%": operator.mod,
    "min": min,
    "max": max,
}

divisors = st.sampled_from([1, 2, 3, 4, 6, 8, 12, ("+", n, 1), ("+", ("*", m, 2), 2), ("+", j, 1), ("max", n, 1)])
# A tree is a size, or an operator and two trees.
trees = st.recursive(
    st.sampled_from([n, m, *AXES]) | st.integers(-13, 13),
    lambda trees: (
        st.tuples(st.sampled_from(["+", "+", "-", "*", "min", "max"]), trees, trees)
        | st.tuples(st.sampled_from(["//", "%"]), trees, divisors)
        | st.builds(lambda a, scale, b: ("+", ("*", a, scale), b), trees, divisors, trees)
    ),
    max_leaves=6,
)
quick = settings(derandomize=True, deadline=None, database=None, max_examples=200)


def points():
    for a, b in ((0, 0), (1, 5), (7, 2), (24, 11)):
        for step in range(12):
            yield {n: a, m: b, i: a - step % (a + 1), j: step * 7 // 3 % 4, k: step, AXES[3]: step * 5 % (b + 1)}


def plain(tree, point):
    if isinstance(tree, tuple):
        return PLAIN[tree[0]](plain(tree[1], point), plain(tree[2], point))
    return point.get(tree, tree)


def simplified(tree):
    if not isinstance(tree, tuple):
        return tree
    return (PLAIN | {"min": sizes.minimum, "max": sizes.maximum})[tree[0]](simplified(tree[1]), simplified(tree[2]))


@quick
@given(trees)
def test_simplifying_keeps_the_value_and_bounds_hold(tree):
    size = simplified(tree)
    low, high = sizes.bounds(size)
    for point in points():
        assert low <= sizes.substitute(size, point) == plain(tree, point) <= high


@quick
@given(trees, trees)
def test_what_is_proved_is_true(a, b):
    left, right = simplified(a), simplified(b)
    ordered, inside = sizes.at_most(left, right), sizes.within(left, right)
    for point in points():
        assert not ordered or plain(a, point) <= plain(b, point)
        assert not inside or 0 <= plain(a, point) < plain(b, point)
    assert left + right == right + left


@quick
@given(trees, trees)
def test_substituting_an_index_for_an_axis(tree, index):
    replaced = sizes.substitute(simplified(tree), {k: simplified(index) % 12})
    for point in points():
        assert sizes.substitute(replaced, point) == plain(tree, point | {k: plain(index, point) % 12})


@quick
@given(trees)
def test_divisors_and_coefficients(tree):
    size = simplified(tree)
    divisor, slope = sizes.divisor_of(size), sizes.coefficient_of(size, k)
    for point in points():
        value = plain(tree, point)
        assert value % divisor == 0 if divisor else value == 0
        if slope is not None:
            assert value == plain(tree, point | {k: 0}) + point[k] * sizes.substitute(slope, point)


def test_splitting_and_joining_cancel():
    assert (i * 4 + j) // 4 is i
    assert (i * 4 + j) % 4 is j
    assert k // 4 * 4 + k % 4 is k
    assert sizes.exact_divide(n, 4) * 4 is n
    assert sizes.within(i * 4 + j, 4 * n + 4)
    assert not sizes.within(i * 4 + j + 1, 4 * n + 4)
