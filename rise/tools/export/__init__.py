"""A kernel as one CUDA file with a C launcher, which needs neither Python nor rise."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from pathlib import Path

from rise.backend.plan import Launch, Plan
from rise.ir.errors import RiseValueError
from rise.ir.values import NDArray
from rise.lang.arithmetic import Arithmetic
from rise.runtime.execute import all_steps
from rise.runtime.files import write_whole
from rise.tools.export.interface import Interface
from rise.tools.export.launcher import launcher


def export(path: str | os.PathLike[str], plan: Plan, captured: Sequence[NDArray], arithmetic: Arithmetic) -> None:
    """`captured` holds the values of the plan's last inputs."""
    file = checked_name(path)
    stem = "_".join(re.findall(r"[A-Za-z0-9]+", file.stem)) or "kernel"
    interface = Interface(f"rise_{stem}", plan, len(arithmetic.passed), len(captured))
    parts = [interface.declarations()]
    if file.suffix == ".cu":
        support = Path(__file__).with_name("call.cuh").read_text()
        if arithmetic.steps:
            support += Path(__file__).with_name("numbers.cuh").read_text()
        parts += [_requirements(interface), plan.source, support, launcher(interface, captured, arithmetic)]
    write_whole(path, "\n".join(parts).encode())


def checked_name(path: str | os.PathLike[str]) -> Path:
    if (file := Path(path)).suffix not in (".cu", ".h"):
        raise RiseValueError(f"a kernel is exported to a .cu file, or its declarations to a .h file, not to {path}")
    return file


def _requirements(interface: Interface) -> str:
    arch = interface.plan.arch
    generation = arch.removeprefix("sm_").removesuffix("a")
    unfit = f"!defined(__CUDA_ARCH_FEAT_SM{generation}_ALL)" if arch[-1] == "a" else f"__CUDA_ARCH__ < {generation}0"
    kernels = dict.fromkeys(step.name for step in all_steps(interface.plan.steps) if isinstance(step, Launch))
    return (
        f'#if defined(__CUDA_ARCH__) && {unfit}\n#error "compile this file with {interface.nvcc_flags}"\n#endif\n\n'
        "// So that several exported files can be linked together.\n"
    ) + "".join(f"#define {name} {interface.function}_{name}\n" for name in kernels)
