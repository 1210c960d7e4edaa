"""Every equation that saturation uses holds in the interpreter, and every rule is used."""

import numpy as np
import pytest
from checking import assert_same, bf16, whole
from test_chains import attend
from test_derivations import distances, expand_square

import rise
from rise.hardware.targets import target_named
from rise.ir.indexed import Bind, Store
from rise.lang.trace import Argument, trace
from rise.rules.registry import rules_for
from rise.runtime.describe import describe
from rise.strategies.derivation import Stage, replay
from rise.strategies.lowering import Lowerer, Problem

HALVES = np.float16, bf16
HOPPER = target_named("sm_90")
PROGRAMS = [
    (lambda a, b, c: (a @ b + c).clip(0), [whole((70, 136)), whole((136, 72)), whole(72)]),
    (lambda a, b: a @ b.T, [whole((2, 33, 67), bf16), whole((19, 67), bf16)]),
    (lambda a, b: a @ b, [whole((9, 1031)), whole((1031, 17))]),
    (lambda a, b: (a[:, :, None] + b[None]).min(1), [whole((35, 21), np.int32), whole((21, 37), np.int32)]),
    (lambda a, b: (-2 * np.maximum(rise.f32(a), 0)) @ rise.f32(b), [whole((70, 64)), whole((64, 72))]),
    (lambda x: x.slide(5).max(1), [whole(3000, np.float32)]),
    (lambda x: x.argmax(1), [whole((3, 2100), np.float32)]),
    (lambda x: x[1:] * x[:-1].sum(), [whole((9, 301), np.float32)]),
    (lambda x: (x - x.max(1, keepdims=True)) * x.sum(1, keepdims=True), [whole((5, 100), np.float32)]),
    (lambda x: x.sum(0), [whole((5003, 3), np.int32)]),
    (lambda x: x.cumsum(1) + x, [whole((2, 9001), np.float32)]),
    (lambda a, b: a.T + b, [whole((40, 35), np.float32), whole((35, 40), np.float32)]),
    (lambda x, i: rise.scatter(rise.add, x, i % 9, 1), [whole(9, np.int32), whole(5000, np.int32)]),
    (
        lambda x: x.pad(1, "wrap").slide((3, 3)).sum((2, 3)).pad(1, "edge").slide((3, 3)).max((2, 3)),
        [whole((50, 53), np.float32)],
    ),
    (lambda a, b: (a @ b).argmin(1), [whole((70, 32)), whole((32, 300))]),
    (lambda a, b: (a @ b).max(1), [whole((9, 400)), whole((400, 40))]),
    (lambda x, w: rise.einsum("yxrsc,orsc->yxo", x.slide((3, 3)), w), [whole((9, 8, 16)), whole((24, 3, 3, 16))]),
    (lambda a, b: rise.matmul(a, b, precision="split"), [whole((33, 40), np.float32), whole((40, 24), np.float32)]),
    (lambda a, b: a @ b.T, [whole((33, 64), np.int8), whole((24, 64), np.int8)]),
    *(
        (lambda a, b: rise.i32(a) @ rise.i32(b.T), [whole((33, 64), np.int8), whole((24, 64), np.uint8)][::n])
        for n in (1, -1)
    ),
    (distances, [whole((33, 64)), whole((24, 64))]),
    (lambda a: rise.i32(a) @ rise.i32(a.T), [whole((33, 64), np.uint8)]),
    *((lambda x, a, b: np.tril(x @ a) @ b, [whole((40, 16), half)] + [whole((16, 16), half)] * 2) for half in HALVES),
    # Weights of 0 and 1 are exact, whichever maximum they are taken from.
    (lambda q, k, v: attend(1024 * q, k, v), [whole((33, 16)), whole((70, 16)), whole((70, 8))]),
]


def steps_by_rule():
    """For each rule, programs that are lowered up to and including a step of it, with their arguments and values."""
    found = {}
    for function, args in PROGRAMS:
        descriptions = [describe(arg) for arg in args]
        term = trace(function, [Argument(each.type) for each in descriptions], {}).term
        lowerer = Lowerer(Problem(term, [each.memories for each in descriptions], HOPPER, [expand_square]))
        binds, expected = lowerer.grouped.body.binds, rise.evaluate(term, *args)
        for variant in lowerer.variants(60):
            for position, (job, stage) in enumerate(zip(lowerer.jobs, variant.derivation.stages, strict=True)):
                for count, step in enumerate(stage.steps, 1):
                    cases = found.setdefault(step.rule, {})
                    if sum(other is args for other, _ in cases.values()) < 4:
                        partly = replay(Stage("", stage.steps[:count]), job.term, lowerer.rules, HOPPER)
                        changed = (*binds[:position], Bind(binds[position].variables, partly), *binds[position + 1 :])
                        cases[lowerer.grouped.replace(body=Store(changed, lowerer.grouped.body.body))] = args, expected
    return found


def test_each_rule_keeps_the_meaning(subtests):
    """One test for all the rules, so that only one worker builds the slow table."""
    found = steps_by_rule()
    for name in rules_for(HOPPER):
        with subtests.test(name):
            assert found.get(name), f"nothing exercises the rule {name}"
            for term, (args, expected) in found[name].items():
                assert_same(rise.evaluate(term, *args), expected)
                assert rise.parse(str(term)) == term


@pytest.mark.parametrize("name", rules_for(HOPPER))
def test_a_rule_states_its_equation(name):
    assert " = " in rules_for(HOPPER)[name].equation
