"""True rules that match nearly anywhere, forced on generated programs."""

import numpy as np
from fuzz_checks import Expectation, _symbolic, step

import rise
from rise.strategies import attempt, everywhere, seq

m, n = rise.Size("m"), rise.Size("n")
INTEGERS, NUMBERS = ["i4", "i8", "u8"], ["i4", "i8", "u8", "f4", "f8"]


def total(x, axis=None):
    return x.sum(axis, dtype=x.dtype)


def rule(name, shapes, dtypes, sides):
    return rise.rule(*shapes, dtypes=dtypes, name=name)(sides)


RULES = [
    rule("reverse_sum", [(n,)], NUMBERS, lambda x: (total(x), total(x[::-1]))),
    rule("roll_maximum", [(n,)], INTEGERS, lambda x: (x.max(), np.roll(x, 1).max())),
    rule("sum_by_scan", [(n,)], INTEGERS, lambda x: (total(x), x.cumsum(dtype=x.dtype)[-1])),
    rule("sum_by_rows", [(m, n)], NUMBERS, lambda x: (total(x), total(total(x, 0)))),
    rule("sum_apart", [(n,), (n,)], INTEGERS, lambda x, y: (total(x + y), total(x) + total(y))),
    rule(
        "scan_twice",
        [(n,)],
        INTEGERS,
        lambda x: (x.cumsum(dtype=x.dtype), (x + x).cumsum(dtype=x.dtype) - x.cumsum(dtype=x.dtype)),
    ),
    rule("difference", [(n,)], INTEGERS, lambda x: (x[1:] - x[:-1], (x[1:] + x[:-1]) - (x[:-1] + x[:-1]))),
    rule("subtract_twice", [(), ()], INTEGERS, lambda x, y: (x * y, x * (y + y) - y * x)),
]


def check_with_rules(case):
    """Raises a `Failure`, or gives how many times a rule was used."""
    program, expected = rise.program(case.function()), Expectation(case)
    if expected.may_raise:
        return 0
    like, expectations = case.symbolic and _symbolic(case, program, expected) or (expected.args, [expected])
    chosen = [RULES[k] for k in np.random.default_rng(len(case.body)).permutation(len(RULES))[:5]]
    with step("compiling with rules"):
        try:
            forced = program.compile(*like, target=case.target, strategy=seq(*map(attempt, map(everywhere, chosen))))
        except rise.StrategyError as error:
            assert "has put a scan inside a loop" in str(error)
            return 0
        kernels = (
            [forced, program.compile(*like, target=case.target, rules=chosen)] if forced.derivation.rewrites else []
        )
    for kernel in kernels:
        for each in expectations:
            each.check("the rewritten kernel", kernel)
        with step("replaying"):
            assert program.compile(*like, strategy=kernel.derivation).source == kernel.source
    return len(forced.derivation.rewrites)
