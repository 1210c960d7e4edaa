"""Derivations replay, and rules from outside the package saturate with the built-in ones."""

import dataclasses

import numpy as np
import pytest
from checking import assert_same, on_tensor_cores, rules_in, whole

import rise
from rise.backend.check.frame import Frame
from rise.backend.check.patterns import check
from rise.hardware.targets import target_named
from rise.ir.build import op, operator_of
from rise.ir.indexed import Red
from rise.ir.lowered import MapAt
from rise.ir.terms import Op, const
from rise.ir.types import F32
from rise.rules.rule import Hole, like, rule

PRODUCT = rise.program(lambda a, b: (a @ b).clip(0))
ARGS = rise.Array((1000, 2001), rise.f16), rise.Array((2001, 520), rise.f16)


@pytest.mark.parametrize("target", ["sm_80", "sm_90"])
def test_each_variant_replays_to_the_same_source(target):
    kernels = PRODUCT.explore(*ARGS, target=target, limit=12)
    assert len({kernel.term for kernel in kernels}) == 12
    assert [kernel.predicted_ms for kernel in kernels] == sorted(kernel.predicted_ms for kernel in kernels)
    for kernel in kernels:
        again = PRODUCT.compile(*ARGS, strategy=kernel.derivation)
        assert (again.source, again.term, again.predicted_ms) == (kernel.source, kernel.term, kernel.predicted_ms)


def test_explored_kernels_differ_in_their_code():
    kernels = rise.program(lambda x: 2 * x + 1).explore(rise.Array(1 << 20, rise.f32), limit=50)
    assert len({kernel.source.partition("#ifndef")[2] for kernel in kernels}) == 50


def test_a_derivation_heads_the_source_and_names_its_sizes():
    kernel = PRODUCT.compile(*ARGS, target="sm_90")
    assert all(f"// {line}" in kernel.source for line in str(kernel.derivation).splitlines())
    assert "wgmma_f16" in str(kernel.derivation) and "stages=" in str(kernel.derivation)


def test_a_step_that_does_not_apply_is_named():
    derivation = PRODUCT.compile(*[rise.Array((512, 512), rise.f16)] * 2, target="sm_90").derivation
    with pytest.raises(rise.StrategyError, match=r"step \d+ \(tma_load\).*rows are aligned"):
        PRODUCT.compile(rise.Array((512, 511), rise.f16), rise.Array((511, 512), rise.f16), strategy=derivation)
    with pytest.raises(rise.StrategyError, match=r"step \d+ \(\w+\).*sm_80 has no such rule"):
        PRODUCT.compile(*[rise.Array((512, 512), rise.f16)] * 2, strategy=derivation, target="sm_80")


def test_too_much_shared_memory_is_refused():
    args = [rise.Array((4096, 4096), rise.f16)] * 2
    derivation = PRODUCT.compile(*args, target="sm_90").derivation
    steps = tuple(
        dataclasses.replace(step, tunables=tuple((k, 12 if k == "stages" else v) for k, v in step.tunables))
        for step in derivation.steps
    )
    deeper = dataclasses.replace(derivation, stages=(dataclasses.replace(derivation.stages[0], steps=steps),))
    with pytest.raises(rise.StrategyError, match="bytes of shared memory"):
        PRODUCT.compile(*args, strategy=deeper)


def test_wrong_nesting_of_levels_is_refused():
    (bind,) = rise.program(lambda x: x + 1).compile(rise.Array(4096, rise.f32)).term.body.binds
    threads = bind.value.body
    upside_down = bind.value.replace(body=threads.replace(body=MapAt(threads.axes, threads.body, (1,), "warp")))
    with pytest.raises(rise.ScheduleError, match="warps cannot be nested in a thread"):
        check(upside_down, Frame(target_named("sm_90"), sink=bind.variables))


DIFFERENCE = like(Op, name="subtract", args=(Hole("x"), Hole("c")))


@rule(like(Red, op=operator_of("add", F32), body=like(Op, name="multiply", args=(DIFFERENCE, DIFFERENCE))))
def expand_square(total, x, c):
    """sum((x - c)^2) = sum(x^2) + sum(c^2) - 2 sum(x c)"""
    xx, cc, xc = (total.replace(body=op("multiply", a, b)) for a, b in ((x, x), (c, c), (x, c)))
    if total.init is const(0, F32):
        yield op("subtract", op("add", xx, cc), op("multiply", const(2, F32), xc))


@rule(like(Op, name="divide", args=(Hole("a"), like(Op, name="divide", args=(const(1, F32), Hole("b"))))))
def cancel_reciprocal(term, a, b):
    """a / (1 / b) = a * b"""
    yield op("multiply", a, b)


@rule(like(Op, name="add", args=(Hole("a"), Hole("b"))))
def grow(term, a, b):
    """a + b = (a + 0) + (b + 0)"""
    zero = const(0, term.type)
    yield op("add", op("add", a, zero), op("add", b, zero))


def test_a_users_rule_exposes_a_product_to_tensor_cores():
    hidden = rise.program(lambda a, b: (rise.f32(a)[:, :, None] / (1 / rise.f32(b)[None])).sum(1))
    a, b = whole((130, 64)), 2 ** whole((64, 136))
    assert not on_tensor_cores(hidden.compile(a, b))
    kernel = hidden.compile(a, b, rules=[cancel_reciprocal])
    assert on_tensor_cores(kernel) and "cancel_reciprocal" in rules_in(kernel)
    assert_same(kernel(a, b), a.astype(np.float32) @ b)
    assert hidden.compile(a, b, strategy=kernel.derivation).source == kernel.source


def distances(x, c):
    difference = rise.f32(x)[:, None] - rise.f32(c)[None]
    return (difference * difference).sum(2)


def test_a_users_rule_may_make_several_reductions():
    x, c = whole((300, 256)), whole((264, 256))
    kernel = rise.program(distances).compile(x, c, rules=[expand_square])
    assert on_tensor_cores(kernel)
    assert_same(kernel(x, c), rise.program(distances).evaluate(x, c))
    assert rise.program(distances).compile(x, c, strategy=kernel.derivation).source == kernel.source


def test_a_rule_that_never_stops_still_gives_a_right_kernel():
    x = whole(100, np.int32)
    assert_same(rise.program(lambda x: x + x * x).compile(x, rules=[grow])(x), x + x * x)


def test_a_rule_that_changes_the_type_is_refused():
    wrong = rule(like(Op, name="add"), "wrong")(lambda term: [op("less", *term.args)])
    with pytest.raises(TypeError, match="the rule wrong"):
        rise.program(lambda x: x + 1).compile(whole(4), rules=[wrong])
