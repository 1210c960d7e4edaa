"""Programs as custom operators, on a GPU where there is one."""

import itertools

import pytest

import rise
from rise.runtime.device import device_kind

torch = pytest.importorskip("torch")
WHERE = "cuda" if device_kind() == "cuda" and torch.cuda.is_available() else "cpu"
NAMES = (f"tests::operator{n}" for n in itertools.count())
X = torch.arange(24.0, device=WHERE).reshape(6, 4)


def test_it_passes_pytorchs_own_checks():
    def steps(x, scale, *, by):
        return (x[by:] - x[:-by]) * scale, x.argmax(axis=1)

    operator = rise.torch_operator(next(NAMES), steps, X, 1.0, by=2)
    assert set(torch.library.opcheck(operator, (X, 0.5)).values()) == {"SUCCESS"}
    differences, places = operator(X, 0.5)
    assert differences.tolist() == [[4] * 4] * 4 and places.dtype == torch.int64


@pytest.mark.parametrize(
    ("function", "graphs"), [(lambda x, y, n: x[1:] * y[1:] + n, 1), (lambda x, y, n: x[: len(x) // 2] * n, 2)]
)
def test_dynamic_sizes_stay_so_if_they_can(function, graphs):
    operator, seen = rise.torch_operator(next(NAMES), function, X, X, 1), []
    torch.compiler.reset()

    @torch.compile(fullgraph=True, dynamic=True, backend=lambda graph, _: seen.append(graph) or graph)
    def model(x, y):
        return operator(x, y, x.shape[0]).flatten() + 1

    for x in (X.clone(), X[:5].clone()):
        assert torch.equal(model(x, x + 1), function(x, x + 1, len(x)).flatten() + 1)
    assert len(seen) == graphs


def test_gradients_need_a_backward_function():
    x = X.clone().requires_grad_()
    square = rise.torch_operator(next(NAMES), lambda x: x * x, x)
    with pytest.raises(RuntimeError, match="no autograd formula"):
        square(x).sum().backward()
    slope = rise.torch_operator(next(NAMES), lambda x, above: 2 * x * above, x, x)
    square.register_autograd(
        lambda ctx, above: slope(*ctx.saved_tensors, above),
        setup_context=lambda ctx, inputs, output: ctx.save_for_backward(*inputs),
    )
    torch.compile(lambda x: square(x).sum(), fullgraph=True, backend="aot_eager")(x).backward()
    assert torch.equal(x.grad, 2 * X)


def test_refusals():
    weights = torch.nn.Parameter(X.clone())
    for name, function, examples, words in [
        ("plain", abs, [X], "namespace::name"),
        (next(NAMES), abs, [1.0], "at least one tensor"),
        (next(NAMES), abs, [[1.0]], "not a list"),
        (next(NAMES), lambda x: {"a": x}, [X], "array of numbers"),
        (next(NAMES), lambda x: x * weights, [X], "requires gradients"),
    ]:
        with pytest.raises(rise.RiseError, match=words):
            rise.torch_operator(name, function, *examples)


def test_a_plain_program_breaks_the_graph_and_is_right():
    program = rise.program(lambda x: x * x)
    model = torch.compile(lambda x: program(x + 1) + 1, backend="eager")
    for x in (X, 2 * X, X[:3]):
        assert torch.equal(model(x), (x + 1) ** 2 + 1)
