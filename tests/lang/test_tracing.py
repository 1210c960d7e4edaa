"""The terms that tracing builds, symbolic sizes, and what tracing costs."""

import socket
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from vocabulary_cases import CASES, assert_matches, numbers

import rise
from rise.ir import patterns, terms
from rise.ir.traverse import postorder
from rise.lang.trace import Argument, trace, tracing

N = rise.Size("n")


def traced(function, *specs, **keywords):
    return trace(function, [Argument(spec.type) for spec in specs], keywords)


def vector(length=8):
    return rise.Array(length, rise.f32)


def test_terms_are_surface_patterns_with_unique_names():
    for case in CASES:
        nodes = list(postorder(rise.program(case.function).trace(*case.inputs)))
        assert {type(node).__module__ for node in nodes} <= {patterns.__name__, terms.__name__}
        names = [param.name for node in nodes if isinstance(node, terms.Lambda) for param in node.params]
        assert len(names) == len(set(names)), case.name


def test_names_come_from_the_function_and_do_not_vary():
    def f(größe, row_2):
        return größe.map(lambda row: row.fold(lambda total, row: total + row, 0)) + row_2.map(lambda row: row)

    specs = rise.Array((8, 3), rise.f32), vector()
    term = traced(f, *specs).term
    names = {node.name for node in postorder(term) if isinstance(node, terms.Var)}
    assert {"größe", "row", "row_2", "row_3", "row_4", "total"} <= names and "total_2" not in names
    assert traced(f, *specs).term is term


def test_an_elementwise_operation_is_one_map():
    body = traced(lambda x: x * 2, rise.Array((3, 4, 5), rise.f16)).term.body
    assert isinstance(body, patterns.Map) and body.depth == 3 and isinstance(body.f.body, terms.Op)


def test_keywords_are_constants():
    assert str(traced(lambda x, *, k: x[:k], vector(), k=3).term.body.type) == "[3]f32"


def test_large_and_device_arrays_are_hidden_arguments():
    small, large, resident = numbers(1024), numbers(1025), rise.to_device(numbers(1024, seed=1))
    result = traced(lambda x: x + small + rise.asarray(large)[1:] + resident + rise.sum(large), vector(1024))
    assert len(result.hidden) == 2 and result.hidden[0] is large and result.hidden[1] is resident
    expected = small + small + large[1:] + resident.numpy() + large.sum()
    assert_matches(rise.evaluate(result.term, small, *result.hidden), expected)
    assert_matches(rise.evaluate(result.closed(), small), expected)


def test_a_buffer_that_is_refilled_while_tracing():
    def f(x):
        buffer = np.zeros(2000, "f4")
        for k in (1, 2, 3):
            buffer[:] = k
            x = x * buffer
        return x

    assert_matches(rise.program(f).evaluate(np.ones(2000, "f4")), np.full(2000, 6, "f4"))


def test_size_of_the_term_follows_the_program_alone():
    def doubled(x, times):
        for _ in range(times):
            x = x + x
        return rise.iterate(lambda s: s * 0.5, x, 10**12)

    def count(times, length):
        return sum(1 for _ in postorder(traced(lambda x: doubled(x, times), vector(length)).term))

    assert count(3000, 8) - count(2000, 8) == count(2000, 8) - count(1000, 8)
    assert count(40, 8) == count(40, 2**40)


@pytest.mark.parametrize("init", [0, (0, 0.0)])
def test_nested_loops_are_not_traced_exponentially_often(init):
    calls = []

    def nest(x, depth):
        def step(state, a):
            calls.append(depth)
            inner = a + nest(x, depth - 1) if depth else a
            return state + inner if init == 0 else (state[0] + inner, state[1] + a)

        return rise.asarray(rise.fold(step, x, init)).sum()

    assert str(traced(lambda x: nest(x, 24), vector()).term.body.type) == "f32"
    assert len(calls) < 25 * 25


def test_traces_on_other_threads_are_separate():
    def term_traced_in_step(end):
        # A `Barrier` is state that the function would change and read, which is refused.
        def meet():
            end.send(b".")
            end.recv(1)

        def f(x):
            meet()
            return x.map(lambda a: (meet(), a + 1)[1])

        with end:
            end.settimeout(10)
            return traced(f, vector()).term

    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(term_traced_in_step, socket.socketpair())
    assert first is second and not tracing()


SYMBOLIC = {
    "slices": lambda x: x[2:] - 2 * x[1:-1] + x[:-2] + x[::-1][2:],
    "steps": lambda x: (x[::2], x[1::3], x[-2::-2], x[-3:], x[: x.shape[0] // 2], x[-1]),
    "size_as_a_number": lambda x: (x / x.shape[0], x * (1.0 / x.shape[0]), x.size - x, x * np.sqrt(x.shape[0] + 1)),
    "statistics": lambda x: (x.mean(0), x.var(ddof=1), x.max(0), x.argmin(), x.cumsum(0)),
    "products": lambda x: (x @ x.T, x.T @ x, np.einsum("ij,kj,kl->il", x, x, x)),
    "reshapes": lambda x: (x.reshape(-1), x.reshape(4, -1), x.reshape(-1, 2, 2), x.reshape(2, x.shape[0], 2)),
    "halves": lambda x: (x.reshape(-1, 8), x.reshape(x.shape[0] // 2, 2, 4), x[:, 0].reshape(2, -1)),
    "rearranged": lambda x: np.roll(x, 7, 0) + np.pad(x, ((1, 1), (0, 0)), "edge")[2:] + np.concatenate([x[1:], x[:1]]),
    "created": lambda x: np.zeros_like(x) + np.tril(x) + x.repeat(2, 0)[::2],
}


@pytest.mark.parametrize("name", SYMBOLIC)
def test_one_term_serves_every_size(name):
    term = rise.program(SYMBOLIC[name]).trace(rise.Array((N, 4), rise.f32))
    for n in (4, 6, 10) if name == "halves" else (3, 4, 9):
        assert_matches(rise.evaluate(term, numbers(n, 4)), SYMBOLIC[name](numbers(n, 4)))


def test_symbolic_sizes_make_arrays_and_updates():
    def f(x):
        n = x.shape[0]
        assert x.shape == (N,) and n + 1 > n and n >= 0
        return x.at[1:-1].set(0).at[::2].add(1).at[-1].add(n) + rise.arange(n) + rise.linspace(0, 1, n)

    term = rise.program(f).trace(vector(N))
    assert_matches(rise.evaluate(term, np.ones(5, "f4")), np.array([2, 1.25, 3.5, 3.75, 12]))


@pytest.mark.parametrize(
    ("function", "n", "words"),
    [
        (lambda x: x.max(), 0, "empty"),
        (lambda x: x.reshape(-1, 3), 4, "reshape"),
        (lambda x: x[:5], 4, "slice"),
        (lambda x: x.slide(3), 2, "slide"),
    ],
)
def test_a_size_that_breaks_a_condition_is_named(function, n, words):
    term = rise.program(function).trace(vector(N))
    with pytest.raises(rise.ShapeError, match=f"{words}.*n = {n}"):
        rise.evaluate(term, numbers(n))
