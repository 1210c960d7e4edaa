"""Rules that are written as two programs."""

import numpy as np
import pytest
from checking import assert_same, check_kernels, normal, on_tensor_cores, planned, rules_in, whole

import rise
from rise.ir.terms import Op
from rise.rules import Hole, like, op
from rise.strategies import bottom_up, everywhere, top_down, use

m, k, n, p = map(rise.Size, "mknp")


@rise.rule((k,), (k,))
def expand_square(x, c):
    return ((x - c) * (x - c)).sum(), x @ x + c @ c - 2 * (x @ c)


@rise.rule((m, k), (k, n), (n, p))
def reassociate(a, b, c):
    return (a @ b) @ c, a @ (b @ c)


@rise.rule((), (), dtypes=[rise.f32])
def join_exponentials(x, y):
    return np.exp(x) * np.exp(y), np.exp(x + y)


@rise.rule((n,), dtypes=[rise.i64], where=lambda n, size: n > size)
def sum_in_blocks(x, *, size=(4, 16)):
    return x.sum(), x.split(size).sum(1).sum()


@rise.rule((n,), dtypes=[rise.i64], where=lambda n: n > 1)
def telescope(x):
    return (x[1:] - x[:-1]).sum(), x[-1] - x[0]


@rise.rule((n,))
def second_difference(x):
    return (x[2:] - x[1:-1]) - (x[1:-1] - x[:-2]), x[2:] + x[:-2] - 2 * x[1:-1]


@rise.rule((n,), where=lambda n: n > 0)
def mean_of_centred(x):
    return (x - x.mean()).sum(), 0


@rise.rule((), (), dtypes=[rise.i32])
def grow(x, y):
    return x + y, (x + 1) + (y - 1)


def forced(rule, function, *args, tolerance=0.0, **fields):
    program = rise.program(function)
    kernel = program.compile(*args, strategy=top_down(use(rule, **fields)))
    assert_same(kernel(*args), function(*args), tolerance)
    assert program.compile(*args, strategy=kernel.derivation).source == kernel.source
    return kernel


def distances(x, c):
    difference = rise.f32(x)[:, None] - rise.f32(c)[None]
    return (difference * difference).sum(2)


def test_a_rule_on_vectors_takes_all_pairs_to_tensor_cores():
    x, c = whole((300, 256)), whole((264, 256))
    kernel = rise.program(distances).compile(x, c, rules=[expand_square])
    assert on_tensor_cores(kernel) and "expand_square" in rules_in(kernel)
    assert_same(kernel(x, c), rise.program(distances).evaluate(x, c))


def test_lengths_are_not_computed_again_for_each_pair():
    args = rise.Array((65536, 256), rise.f16), rise.Array((1024, 256), rise.f16)
    kernel = rise.program(distances).compile(*args, rules=[expand_square])
    assert kernel.features["operations"] < 20 * 65536 * 1024
    assert kernel.predicted_ms < rise.program(distances).compile(*args).predicted_ms / 3


def test_a_rule_spans_two_kernels():
    chain = rise.program(lambda a, b, c: (a @ b) @ c)
    shapes = [(4096, 64), (64, 4096), (4096, 64)]
    kernel = chain.compile(*(rise.Array(shape, rise.f32) for shape in shapes), rules=[reassociate])
    assert "reassociate" in rules_in(kernel) and kernel.predicted_ms < planned(chain, *shapes).predicted_ms / 3
    forced(reassociate, lambda a, b, c: (a @ b) @ c, *(whole(x, np.float32) for x in [(70, 20), (20, 90), (90, 33)]))


def test_a_rule_that_loses_is_not_used():
    shapes = [(64, 4096), (4096, 64), (64, 4096)]
    chain = rise.program(lambda a, b, c: (a @ b) @ c)
    kernel = chain.compile(*(rise.Array(shape, rise.f32) for shape in shapes), rules=[reassociate], target="sm_90")
    assert kernel.source == planned(chain, *shapes).source


def blurred(x):
    return np.lib.stride_tricks.sliding_window_view(np.pad(x, 1, "edge"), (3, 3)).max((2, 3))


@pytest.mark.parametrize(
    "function",
    [
        lambda x, y: np.exp(y) * np.exp(x.T.T) + 1,
        lambda x, y: (np.exp(x) * np.exp(y), x - y),
        lambda x, y: (np.exp(x) * np.exp(-y * y)).sum(0),
        lambda x, y: blurred(blurred(np.exp(x) * np.exp(y))),
    ],
)
def test_a_cheaper_spelling_is_chosen(function):
    x, y = normal((60, 200)), normal((60, 200), seed=1)
    kernel = rise.program(function).compile(x, y, rules=[join_exponentials])
    assert "join_exponentials" in rules_in(kernel)
    assert_same(kernel(x, y), function(x, y), 1e-5)
    assert rise.program(function).compile(x, y, strategy=kernel.derivation).source == kernel.source


def test_a_rule_is_used_all_over_a_deeply_shared_formula():
    def iterated(x):
        for _ in range(30):
            x = np.exp(-x) * np.exp(x * np.float32(0.25))
        return x

    x = normal(100)
    for options in ({"rules": [join_exponentials]}, {"strategy": everywhere(join_exponentials)}):
        kernel = rise.program(iterated).compile(x, **options)
        assert [step.rule for step in kernel.derivation.steps].count("join_exponentials") == 30
        assert_same(kernel(x), iterated(x), 1e-5)


@pytest.mark.parametrize("size", [4, 16])
def test_a_parameter_is_a_choice(size):
    kernel = forced(sum_in_blocks, lambda x: x.sum(1), whole((5, 48), np.int64), size=size)
    assert f"< {48 // size}" in str(kernel.derivation.history()[0].term)


@pytest.mark.parametrize("length", [50, 4, n])
def test_conditions_must_be_proved(length):
    with pytest.raises(rise.StrategyError, match="matches, but its conditions are not proved for n = "):
        rise.program(lambda x: x.sum()).compile(rise.Array(length, rise.i64), strategy=bottom_up(sum_in_blocks))


def test_an_array_is_any_function_of_its_index():
    x = whole((7, 100), np.int64)
    kernel = forced(telescope, lambda x: (x[:, 3:] * 3 - x[:, 2:-1] * 3).sum(1), x)
    assert "red(" not in str(kernel.term)
    with pytest.raises(rise.StrategyError):
        forced(telescope, lambda x: (x[:, 2:] - x[:, :-2]).sum(1), x)


def test_shifted_slices_and_sizes_as_numbers():
    x = whole((9, 40), np.float32)
    forced(second_difference, lambda x: (x[2:] - x[1:-1]) - (x[1:-1] - x[:-2]), x)
    forced(mean_of_centred, lambda x: (x - x.mean(1, keepdims=True)).sum(1) + 1, x, tolerance=1e-4)


def test_a_scalar_does_not_match_what_varies_in_the_loop():
    @rise.rule((n,), ())
    def factor_out(x, c):
        return (x * c).sum(), x.sum() * c

    x, y = whole((5, 40), np.float32), whole((5, 40), np.float32, seed=1)
    forced(factor_out, lambda x, y: (y[:, :1] * x).sum(1), x, y)
    with pytest.raises(rise.StrategyError):
        forced(factor_out, lambda x, y: (x * y).sum(1), x, y)


@pytest.mark.parametrize(
    "sides",
    [
        lambda x: (x.cumsum()[-1], x.sum()),
        lambda x: (x.sum(), x.cumsum()[-1]),
        lambda x: (x.cumsum() + x.cumsum(), (x + x).cumsum()),
        lambda x: (np.diff(x.cumsum()), x[1:]),
        lambda x: (x[::-1].sum(), x.sum()),
        lambda x: (np.roll(x, 1).sum(), x.sum()),
        lambda x: (rise.slide(x, 8).sum(1), np.pad(x, (1, 0)).cumsum()[8:] - np.pad(x, (1, 0)).cumsum()[:-8]),
    ],
)
def test_a_rule_matches_its_own_left_side_along_any_rows(sides):
    rule, x = rise.rule((n,), dtypes=rise.i64, name="own")(sides), whole((3, 70), np.int64)
    program = rise.program(lambda x: rise.map(lambda row: sides(row)[0], x))
    kernels = [program.compile(x, strategy=rule), program.compile(x, rules=[rule])]
    assert "own" in rules_in(kernels[0])
    check_kernels(kernels, [x], program.evaluate(x))


def test_a_condition_that_the_program_checks_counts_as_proved():
    monotone = rise.rule((k,), name="monotone")(lambda x: (np.exp(x).max(), np.exp(x.max())))
    kernel = rise.program(lambda x: np.exp(x).max()).compile(rise.Array(n, rise.f32), strategy=monotone)
    assert_same(kernel(normal(50)), np.exp(normal(50)).max(), 1e-6)


@pytest.mark.parametrize(
    ("types", "sides", "shapes"),
    [
        ([(m, k), (k, n)], lambda a, b: ((a @ b).sum(), a.sum(0) @ b.sum(1)), [(2048, 2048)] * 2),
        ([(k,)], lambda x: (x.var(), (x * x).mean() - x.mean() * x.mean()), [1 << 24]),
    ],
)
def test_a_rule_gains_as_much_as_its_right_side_written_by_hand(types, sides, shapes):
    rule, args = rise.rule(*types, name="gain")(sides), [rise.Array(shape, rise.f32) for shape in shapes]
    kernel = rise.program(lambda *xs: sides(*xs)[0]).compile(*args, rules=[rule], target="sm_90")
    assert kernel.predicted_ms == pytest.approx(planned(lambda *xs: sides(*xs)[1], *shapes).predicted_ms, rel=0.01)


def test_a_rule_is_used_inside_a_loop_and_along_a_chain():
    def powers(a, b, c):
        return rise.iterate(lambda c: (a @ b @ a.T.T @ c) % 5, c, 3)

    a, b, c = whole((40, 40), np.float64), whole((40, 40), np.float64, seed=1), whole((40, 2), np.float64)
    kernel = rise.program(powers).compile(a, b, c, strategy=everywhere(reassociate))
    assert len(kernel.derivation.rewrites) == 2
    assert_same(kernel(a, b, c), rise.program(powers).evaluate(a, b, c))


def test_an_explanation_says_why_a_rule_was_not_used():
    kernel = rise.program(lambda x: x.sum(1)).compile(whole((5, 50), np.int64), rules=[sum_in_blocks, telescope])
    assert "sum_in_blocks matches, but its conditions are not proved for n = 50" in kernel.explain()
    assert "telescope is not used: nothing has the operations" in kernel.explain()


def test_a_false_rule_that_no_sample_meets_is_caught_where_it_is_used():
    halve = rise.rule(like(Op, name="hypot", args=(Hole("x"), Hole("x"))), name="halve")(lambda term, x: x)
    for shape in (5, 1 << 30):
        with pytest.raises(rise.RuleError, match="halve does not hold where it was used"):
            rise.program(lambda x: np.hypot(x, x)).compile(rise.Array(shape, rise.f32), rules=[halve])


def test_a_rule_that_keeps_growing_is_named_and_does_no_harm():
    x, program = whole(100, np.int32), rise.program(lambda x: x + x * x)
    kernel = program.compile(x, rules=[grow])
    check_kernels([kernel, *program.explore(x, rules=[grow], limit=3)], [x], x + x * x)
    assert kernel.searches[0].over_budget == ["grow"] and "limit, reached by grow" in str(kernel.searches)


def test_editing_a_rule_changes_its_kernels():
    program, x = rise.program(lambda x: x / 5), normal(10)
    for right, text in [(lambda x: x * 0.2, "0.2"), (lambda x: x * 0.4 * 0.5, "0.4")]:
        edition = rise.rule((), name="fifth")(lambda x, right=right: (x / 5, right(x)))
        assert text in program.compile(x, rules=[edition]).source


def test_a_false_rule_is_refused_with_a_counterexample(capsys):
    @rise.rule((n,), (n,))
    def sum_of_products(x, y):
        return (x * y).sum(), x.sum() * y.sum()

    verdict = rise.check_rule(sum_of_products)
    x, y = verdict.counterexample.arguments.values()
    assert not verdict and len(x) <= 3 and x @ y != x.sum() * y.sum()
    assert "sum_of_products does not hold for f32, n = " in capsys.readouterr().out
    with pytest.raises(rise.RuleError, match="the left side is"):
        rise.program(lambda x: x + 1).compile(x, rules=[sum_of_products])


@pytest.mark.parametrize(
    ("dtype", "sides"),
    [
        (rise.i32, lambda x, y: ((x + y) // 2, x + (y - x) // 2)),
        (rise.f32, lambda x, y: (np.sqrt(x) * np.sqrt(y), np.sqrt(x * y))),
        (rise.f32, lambda x, y: (rise.f32(x < y), 1 - rise.f32(y < x))),
        (rise.i8, lambda x, y: (-x < y, x > -y)),
        (rise.i32, lambda x, y: ((x + 1 > x) & (y == y), (x == x) & (y == y))),
        (rise.f32, lambda x, y: (np.round(x) + y, np.floor(x + 0.5) + y)),
        (rise.f32, lambda x, y: (x.clip(-10, 10) + y, x + y)),
        (rise.f64, lambda x, y: (x + y, x + y + 1e-7)),
    ],
)
def test_subtly_false_rules_are_found(dtype, sides):
    assert not rise.check_rule(rise.rule((), (), dtypes=[dtype], name="subtle")(sides))


def test_true_rules_pass():
    for rule in (expand_square, reassociate, sum_in_blocks, telescope):
        assert rise.check_rule(rule, trials=10).tests >= 10


def test_a_rule_that_needs_long_arrays_is_tested_on_them():
    long = rise.rule((n,), where=lambda n: n >= 4096, name="long")(lambda x: (x.sum(), x[:100].sum()))
    assert rise.check_rule(long).counterexample
    assert rise.check_rule(rise.rule((n,), where=lambda n: n == 777, name="one")(lambda x: (x.sum(), x[::-1].sum())))
    assert not rise.check_rule(
        rise.rule(rise.Array(n, bool), name="wraps")(lambda x: (x.sum(), rise.i64(x.sum(dtype="u1"))))
    )
    never = rise.rule((n,), where=lambda n: n < 0, name="never")(lambda x: (x.sum(), x.sum() + 1))
    with pytest.raises(rise.RuleError, match="no sizes were found"):
        rise.program(lambda x: x + 1).compile(normal(3), rules=[never])


def test_a_false_rule_on_the_index_form_is_found():
    @rise.rule(like(Op, name="subtract"))
    def swapped(term):
        yield op("subtract", *term.args[::-1])

    assert not rise.check_rule(swapped)
    assert rise.check_rule(swapped, lambda x: x + 1, normal(4)).tests == 0


@pytest.mark.parametrize(
    ("define", "message"),
    [
        (lambda: rise.rule((n,))(lambda x: (x.sum(), x)), r"left side has type f32, and the right side \[n\]f32"),
        (lambda: rise.rule((n,))(lambda x: (x + x, rise.f16(x))), r"right side \[n\]f16"),
        (lambda: rise.rule((n,))(lambda x: x + x), "returns its left side and its right side"),
        (lambda: rise.rule((n,), (n,))(lambda x, y: (x + x, x + y)), "the right side uses y"),
        (lambda: rise.rule((n,), where=lambda q: q)(lambda x: (x + x, 2 * x)), "q is neither"),
        (lambda: rise.rule((n,))(lambda x, *, size=3: (x + x, 2 * x)), "list the values"),
        (lambda: rise.rule(lambda x: (x, x)), "give the type"),
    ],
)
def test_an_ill_formed_rule_is_refused_where_it_is_defined(define, message):
    with pytest.raises(rise.RuleError, match=message):
        define()
