"""rise and its peers are given the same programs, and `predict.py` judges them."""

import dataclasses

import numpy as np
import predict
import pytest
from catalogue import PROGRAM_GROUPS, names_in, workload_named
from definition import Goal, outcome
from values import error_of, interpreted

import rise

PROGRAMS = names_in(*PROGRAM_GROUPS)
IN_PATTERNS = ["search/any_size_unsharp", "search/window_of_row_sums", "loops/selective_scan"]


def small(name):
    return dataclasses.replace(workload_named(name).shrunk(), fastmath=False)


def in_float64(workload):
    """By NumPy, unless the program is written in patterns."""
    if workload.function.__name__ in str(IN_PATTERNS):
        return interpreted(workload)
    pairs = zip(workload.drawn(), workload.arguments, strict=True)
    return outcome(workload.over(np), [array if each.below else array.astype(np.float64) for array, each in pairs])


@pytest.mark.parametrize("name", [name for name in PROGRAMS if name not in IN_PATTERNS])
def test_rise_and_numpy_agree(name):
    workload = small(name)
    try:
        error = error_of(workload.program().evaluate, workload, in_float64(workload))
    except rise.RiseError as refusal:
        if "traced values never change" not in str(refusal):
            raise
        pytest.skip("the language has no updates in place")
    assert error <= workload.allowed_error


@pytest.mark.parametrize("name", PROGRAMS)
@pytest.mark.parametrize("peer", ["torch", "jax"])
def test_a_peer_computes_the_same(name, peer):
    library, workload = pytest.importorskip(peer), small(name)

    def in_torch(*arrays):
        tensors = [library.tensor(x.astype(np.float64)).to(getattr(library, x.dtype.name)) for x in arrays]
        return tuple(result.double().numpy() for result in outcome(workload.over(library), tensors))

    if peer == "torch":
        error = error_of(in_torch, workload, in_float64(workload))
    elif peer in workload.peers:
        with library.enable_x64(workload.dtype == "float64"), library.default_matmul_precision("highest"):
            # On the CPU, its attention refuses f16.
            jitted = library.jit(workload.over(library.numpy))
            function = lambda *arrays: jitted(*(x.astype("f4") if x.dtype == "f2" else x for x in arrays))  # noqa: E731
            error = error_of(function, workload, in_float64(workload))
    else:
        pytest.skip("it is not a peer here")
    # The peers round some products to halves that rise keeps in f32, and that may decide a near tie.
    assert error <= (0.2 if workload.is_argmin else 2 * workload.allowed_error)


def test_each_way_to_miss_a_goal():
    workload = dataclasses.replace(workload_named("table/dot"), goal=Goal(launches=2, within=2))
    assert predict.misses(workload, workload.compiled()["rise"]) == []
    wasteful = dataclasses.replace(
        workload,
        function=lambda xp, x, y: (x[:, None] * y[:8]).reshape(-1).cumsum()[::1000].sum(),
        goal=Goal(tensor_cores=True),
    )
    assert predict.misses(wasteful, wasteful.compiled()["rise"]) == ["launches", "scratch", "tensor cores", "time"]


def test_the_command_predicts_and_checks_values(capsys):
    assert predict.main(["table/dot"]) == predict.main(["--values", "table/dot"]) == 0
    figures, _, values, total = capsys.readouterr().out.splitlines()
    assert "x the floor of 0.358" in figures and "differs by" in values and total == "1 of 1 miss nothing"
