"""Makes a failing program small, one greedy step at a time."""

import ast
import time
from dataclasses import replace

import numpy as np
from fuzz_blocks import REFUSALS
from fuzz_cases import Input
from fuzz_checks import Failure


def shrink(case, failure, check, seconds=60):
    """A smaller case on which `check` fails in the same way, and that failure."""
    deadline, tried = time.monotonic() + seconds, set()
    while True:
        for candidate in _candidates(case):
            if time.monotonic() > deadline:
                return case, failure
            candidate = candidate.pruned()
            inputs = tuple((name, np.shape(each.values), each.layout) for name, each in candidate.inputs.items())
            if (key := (candidate.body, inputs, candidate.symbolic)) in tried:
                continue
            tried.add(key)
            try:
                check(candidate)
            except Failure as other:
                if other.kind == failure.kind:
                    case, failure = candidate, other
                    break
            except (*REFUSALS, NameError):
                continue
        else:
            return case, failure


def _candidates(case):
    tree = ast.parse(case.body)
    names = [line.targets[0].id for line in tree.body if isinstance(line, ast.Assign)]
    statements = ast.unparse(tree.body[:-1])
    for name in names:
        yield replace(case, body=f"{statements}\nreturn {name}")
    for name in reversed(names):
        yield from _as_input(case, tree, name)
    if case.symbolic:
        yield replace(case, symbolic=None)
    yield replace(case, inputs={name: Input(each.values) for name, each in case.inputs.items()})
    for length in sorted({n for each in case.inputs.values() for n in np.shape(each.values)}, reverse=True):
        yield from (case.resized(length, shorter) for shorter in (2, 3, length // 2) if 0 < shorter < length)
    for body in _with_an_operand_for_its_expression(tree):
        yield replace(case, body=body)


def _as_input(case, tree, name):
    others = [line for line in tree.body if not (isinstance(line, ast.Assign) and line.targets[0].id == name)]
    try:
        values, _ = replace(case, body=f"{ast.unparse(tree.body[:-1])}\nreturn {name}").meaning()
    except REFUSALS:
        return
    if isinstance(values, np.ndarray | np.generic) and values.dtype.names is None:
        yield replace(case, body=ast.unparse(others), inputs={**case.inputs, name: Input(values.copy())})


def _with_an_operand_for_its_expression(tree):
    for line in [node for node in ast.walk(tree) if isinstance(node, ast.Assign | ast.Return)]:
        whole = line.value
        parts = [node for node in ast.walk(whole) if isinstance(node, ast.Name | ast.Call | ast.BinOp | ast.Subscript)]
        for part in parts:
            if part is not whole and ast.unparse(part) not in ("rise", "np", "abs"):
                line.value = part
                yield ast.unparse(tree)
        line.value = whole
