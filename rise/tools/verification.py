"""Tests a user's rule against the interpreter, and a primitive's CUDA text against its meaning."""

from __future__ import annotations

import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from rise.api.checks.programs import difference, random_arguments
from rise.api.checks.rules import TRIALS, Verdict, judge
from rise.api.compiler import choose_target
from rise.hardware.declarations import Contraction, ThreadPrimitive
from rise.ir.errors import RiseTypeError, ToolchainError
from rise.ir.terms import Lambda
from rise.ir.types import array_of, scalar_of, shape_of
from rise.lang.patterns import map_
from rise.lang.specs import Array
from rise.rules.rule import Rule
from rise.runtime.device import current_device
from rise.runtime.emulated_device import EmulatedDevice
from rise.runtime.gpu.nvcc import OPTIONS
from rise.strategies.combinators import saturate
from rise.strategies.sketches import contains
from rise.tools.kernel import Kernel
from rise.tools.program import Program, program

CALLS, RUNS = 1024, 4


def check_rule(rule: Any, /, *example: Any, trials: int = 4 * TRIALS, seed: int = 0) -> Verdict:
    """Tests a rule or a primitive on random instances, and prints a counterexample if there is one.

    For a rule on the index form, `example` is a program that it applies to, and that program's arguments.
    """
    if isinstance(rule, Contraction | ThreadPrimitive):
        verdict = _judge_primitive(rule, np.random.default_rng(seed))
    elif isinstance(rule, Rule):
        programs = [program(example[0]).trace(*example[1:])] if example else []
        verdict = judge(rule, trials, seed, [term for term in programs if isinstance(term, Lambda)])
    else:
        raise RiseTypeError(f"check_rule takes a rule or a primitive that computes, not {type(rule).__name__}")
    if not verdict:
        print(verdict)
    return verdict


def _users(primitive: Contraction | ThreadPrimitive) -> list[tuple[Program, list[Any]]]:
    """Programs that are made of its meaning, with the types of their arguments."""
    meaning = primitive.meaning
    if isinstance(primitive, ThreadPrimitive):
        return [(program(lambda *xs: map_(meaning, *xs)), [array_of([CALLS], x) for x in primitive.operands])]
    m, n, k = 3 * primitive.rows, 5 * primitive.columns[0], 4 * primitive.depth
    (left, right), total = primitive.operands, array_of((m, n), primitive.accumulator)
    return [
        (program(meaning), [array_of((m, k), left), array_of((k, n), right), total]),
        (program(lambda a, b, c: meaning(a.T, b.T, c)), [array_of((k, m), left), array_of((n, k), right), total]),
    ]


def _judge_primitive(primitive: Contraction | ThreadPrimitive, random: np.random.Generator) -> Verdict:
    emulated, target, tests = isinstance(current_device(), EmulatedDevice), choose_target(None), 0
    if not primitive.runs_on(target):
        if not emulated:
            return Verdict(primitive.name, 0, remark=f": this card is {target.name}, which does not have it")
        target = choose_target(f"sm_{next(n for n in range(80, 1000) if n in primitive.generations)}")
    builds = not emulated or shutil.which("nvcc")
    for user, types in _users(primitive):
        specs = [Array(shape_of(type_), scalar_of(type_).dtype) for type_ in types]
        kernel = user.compile(*specs, target=target.name, strategy=saturate(sketch=contains(primitive)))
        if emulated and builds:
            _build(kernel)
        for _ in range(RUNS):
            arguments, term, tests = random_arguments(types, {}, random), user.trace(*specs), tests + 1
            assert isinstance(term, Lambda)
            if found := difference(term, arguments, user.evaluate(*arguments), kernel(*arguments)):
                return Verdict(primitive.name, tests, found, ", with its meaning on the left and its CUDA on the right")
    text = "compiles, but only a GPU can run it" if builds else "was not compiled, as there is no nvcc"
    return Verdict(
        primitive.name, tests, remark=f" in the emulator; its CUDA text {text}" if emulated else " on the GPU"
    )


def _build(kernel: Kernel) -> None:
    """Without PyCUDA, which needs a driver."""
    command = ["nvcc", *OPTIONS, "-cubin", f"-arch={kernel.plan.arch}", "-o", "kernel.cubin", "kernel.cu"]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "kernel.cu").write_text(kernel.source)
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if done.returncode:
        raise ToolchainError(f"nvcc could not compile the primitive's text:\n{done.stdout}{done.stderr}")
