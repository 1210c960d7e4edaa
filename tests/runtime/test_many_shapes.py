"""A program that meets many shapes moves to symbolic sizes, and its results stay the same."""

from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import rise
from rise.api import families
from rise.api.compiler import Request
from rise.api.instances import is_instance
from rise.ir.sizes import Symbol
from rise.tools.kernel import Kernel


@pytest.fixture
def compiled(monkeypatch):
    """The types that kernels are asked for. The interpreter runs their terms, which keeps these tests quick."""
    asked = set()

    def best(request):
        asked.add(", ".join(str(param.type) for param in request.term.params))
        return SimpleNamespace(term=request.term, plan=SimpleNamespace(fault=None))

    def bound(kernel, args):
        return lambda args, out: rise.evaluate(kernel._compiled.term, *args, *kernel._captured)

    monkeypatch.setattr(Request, "best", best)
    monkeypatch.setattr(Kernel, "bound", bound)
    return asked


def numbers(*shape):
    return np.arange(np.prod(shape), dtype=np.int32).reshape(shape) % 11


def special(x):
    try:
        return x + 1 if x.shape[0] == 21 else x
    except TypeError:
        return x


LENGTHS = [*range(12, 26), 300, 2, 3, 1, 0, 5]
SHARING = {
    "elementwise": lambda x: 2 * x + 1,
    "its shape": lambda x: x.sum() / (x.shape[0] + 1) + x.size,
    "a roll": lambda x: np.roll(x, 3) + x,
    "slices": lambda x: x[1:] - x[:-1],
    "clamped slices": lambda x: x[:10].sum() + x[-4:].sum(),
    "a captured table": lambda x: rise.take(TABLE, x, mode="clip"),
}
TABLE = np.arange(2000) ** 2
TELLING = {
    "len": lambda x: x * len(x),
    "a branch": lambda x: x if x.shape[0] % 2 else -x,
    "a caught error": special,
    "a set": lambda x: x + (x.shape[0] in {22, 23}),
    "its class": lambda x: x + isinstance(x.shape[0], int),
    "a number beyond i64": lambda x: x + x.shape[0] ** 20 // 7**60 % 100,
}


@pytest.mark.parametrize("name", SHARING | TELLING)
def test_results_are_numpys_at_every_length(compiled, name):
    function = (SHARING | TELLING)[name]
    program = rise.program(function)
    for length in LENGTHS:
        assert_array_equal(program(numbers(length)), function(numbers(length)), strict=True)
    if name in SHARING:
        assert not any(f"[{length}]" in types for length in (20, 25, 300) for types in compiled)


def test_a_condition_that_fails_gives_the_usual_error(compiled):
    program = rise.program(lambda x, y: x.reshape(-1, 2) + y.astype("u1")[0] + x.shape[0] * 0)
    for length in range(2, 30, 2):
        program(numbers(length), numbers(1))
    with pytest.raises(rise.ShapeError, match="31"):
        program(numbers(31), numbers(1))
    narrowing = rise.program(lambda x: x.astype("u1") + x.shape[0])
    for length in range(240, 256):
        assert narrowing(numbers(length))[0] == length
    with pytest.raises(OverflowError):
        narrowing(numbers(256))


def test_only_what_varies_is_symbolic(compiled):
    program = rise.program(lambda x, y, edges: x * y + (edges[1:] - edges[:-1])[:, None])
    for rows in range(2, 20):
        program(numbers(rows, 3), numbers(rows, 3), numbers(rows + 1))
    assert len(compiled) == families.FEW_SHAPES + 1
    assert "[size0][3]i32, [size0][3]i32, [size0 + 1]i32" in compiled
    x, y = numbers(40, 3), numbers(1, 3)
    assert_array_equal(program(x, y, np.zeros(41, "i4")), x * y)
    with pytest.raises(rise.ShapeError):
        program(x, numbers(41, 3), numbers(41))


def test_hot_and_compiled_shapes_get_their_own_kernels(compiled, monkeypatch):
    monkeypatch.setattr(families, "MOST_HOT_SHAPES", 1)
    program = rise.program(lambda x: -x)
    for length in [*range(2, 20), *[50, 51] * families.HOT_CALLS]:
        program(numbers(length))
    assert "[50]i32" in compiled and "[51]i32" not in compiled
    program.compile(numbers(60))
    compiled.clear()
    program(numbers(60))
    assert compiled == {"[60]i32"}


def test_a_shared_kernel_sees_new_globals(compiled):
    scale = [2]
    program = rise.program(lambda x: x * scale[0])
    for length in range(2, 20):
        program(numbers(length))
    scale[0] = 3
    assert_array_equal(program(numbers(19)), 3 * numbers(19))
    assert "[19]i32" not in compiled


def test_traces_that_differ_are_told_apart():
    program = rise.program(lambda x: rise.convolve(x, np.arange(5), "same"))
    symbolic = program.trace(rise.Array((rise.Size("n"),), rise.i64))
    alike = [is_instance(program.trace(rise.Array((n,), rise.i64)), symbolic, {Symbol("n"): n}) for n in (3, 9)]
    assert alike == [False, True]


@pytest.mark.parametrize("view", [np.s_[:, :], np.s_[:, ::2], "T"], ids=str)
def test_real_kernels_are_shared_in_any_layout(monkeypatch, view):
    monkeypatch.setattr(families, "FEW_SHAPES", 1)
    plans, best = set(), Request.best
    monkeypatch.setattr(Request, "best", lambda request: plans.add(request) or best(request))
    program = rise.program(lambda x: x + x.shape[1])
    for columns in (6, 8, 10, 38, 140):
        host, array = (
            (a.T if view == "T" else a[view]) for a in (numbers(3, columns), rise.to_device(numbers(3, columns)))
        )
        assert_array_equal(program(array).numpy(), host + host.shape[1])
    assert len(plans) == 2


def test_a_shared_kernel_checks_only_the_indices_that_need_it(monkeypatch):
    monkeypatch.setattr(families, "FEW_SHAPES", 1)
    plans, bound = [], Kernel.bound
    monkeypatch.setattr(Kernel, "bound", lambda kernel, args: plans.append(kernel.plan) or bound(kernel, args))
    last, chosen = rise.program(lambda x: x[-1]), rise.program(lambda x, place: x[place])
    assert [(last(numbers(n)), chosen(numbers(n), 2)) for n in (4, 6)] == [(3, 2), (5, 2)]
    assert [(str(plan.argument_types[0]), plan.fault is None) for plan in plans[2:]] == [
        ("[size0]i32", True),
        ("[size0]i32", False),
    ]
    with pytest.raises(IndexError):
        chosen(numbers(7), 7)
