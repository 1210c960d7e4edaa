"""The jobs that run one kernel of each family under compute-sanitizer."""

from __future__ import annotations

import dataclasses
import pickle
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path
from typing import NamedTuple

from catalogue import workload_named
from definition import Workload
from values import error_of, interpreted, require_close

import rise
from card.machine import scratch_folder
from card.notes import Notes
from rise.runtime.device import current_device
from rise.runtime.gpu.nvcc import find_nvcc

TOOLS = ("memcheck", "racecheck", "synccheck")
COMPILE_SECONDS, TOOL_SECONDS = 90, 45


class Family(NamedTuple):
    workload: str
    sizes: dict[int, int]
    """Small, as racecheck is very slow; and ragged, so that tiles overhang."""
    rules: tuple[str, ...]
    """What makes a kernel one of the family. At these sizes the default kernel may not be."""
    target: str | None = None


FAMILIES = {
    "wgmma": Family("table/gemm_bias_relu", {16384: 300, 512: 328, 4096: 264}, ("wgmma_f16", "tma_load"), "sm_90"),
    "mma_sync": Family("table/gemm_odd", {4097: 130, 4099: 139, 4101: 203}, ("mma_sync_f16",), "sm_80"),
    "convolution": Family("types/conv3x3_nhwc", {32: 2, 56: 13, 64: 64, 256: 72}, ("cp_async",)),
    "register_tiles": Family("table/minplus", {2048: 150}, ("fold", "stage")),
    "transpose": Family("table/transpose_add", {8192: 520}, ("stage_transposed",)),
    "reduction": Family("table/dot", {1 << 27: 300_001}, ("split_reduction", "spread")),
    "rows": Family("table/softmax", {16384: 37, 4096: 4100}, ("form_teams", "keep")),
    "scan": Family("table/cumsum", {1 << 27: 100_003}, ("chain_blocks",)),
    "scatter": Family("types/histogram", {1 << 26: 100_003}, ("privatise",)),
    "tiled_stencil": Family("table/unsharp", {8192: 150}, ("overlap",)),
    "streamed_stencil": Family("table/harris", {8192: 520}, ("stream",)),
}


def job_names() -> list[str]:
    return [f"sanitizer/{name}" for name in FAMILIES]


def kernel_of(family: Family) -> rise.Kernel:
    workload = _workload(family)
    stand_ins = [argument.stand_in() for argument in workload.arguments]
    for kernel in workload.program().explore(*stand_ins, target=family.target):
        if set(family.rules) <= {step.rule for step in kernel.derivation.steps}:
            return kernel
    raise LookupError(f"no variant of {family.workload} uses {' and '.join(family.rules)}")


def sanitize(notes: Notes) -> None:
    name = notes.job.removeprefix("sanitizer/")
    family, path = FAMILIES[name], scratch_folder() / f"{name}.kernel"
    if family.target == "sm_90" and current_device().target != "sm_90":
        notes.row["not_run"] = "it needs an sm_90 card"
        return

    def build() -> None:
        kernel = kernel_of(family)
        current_device().build(kernel.plan)
        path.write_bytes(pickle.dumps((name, kernel, interpreted(_workload(family)))))

    def run(tool: str) -> None:
        command = [*([] if notes.is_rehearsal else _under(tool)), sys.executable, "-m", "card.sanitizer", str(path)]
        done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace")
        print(f"{notes.job}, {tool}:\n{done.stdout}")
        if "Device not supported" in done.stdout:
            notes.row["not_run"] = "compute-sanitizer does not support the device on this machine"
        elif done.returncode:
            raise RuntimeError(f"status {done.returncode}: {done.stdout[:250]} ... {done.stdout[-250:]}")
        else:
            notes.row.setdefault("clean", []).append(tool)

    notes.attempt("compiling", COMPILE_SECONDS, build)
    for tool in ["emulator"] if notes.is_rehearsal else TOOLS:
        if path.exists() and "not_run" not in notes.row and tool not in notes.row.get("clean", []):
            notes.attempt(tool, TOOL_SECONDS, partial(run, tool))


def _workload(family: Family) -> Workload:
    return dataclasses.replace(workload_named(family.workload), small=family.sizes).shrunk()


def _under(tool: str) -> list[str]:
    program = shutil.which("compute-sanitizer") or str(find_nvcc().resolve().with_name("compute-sanitizer"))
    # Libraries ask the driver for things that it may lack, and handle the refusal. That is no fault of a kernel.
    quiet = ["--report-api-errors", "no", "--print-limit", "10"]
    # By default only ten can run at once, and each gives Python ten seconds to reach the driver.
    patient = ["--max-connections", "64", "--launch-timeout", "0", "--target-processes", "application-only"]
    return [program, "--tool", tool, "--error-exitcode", "86", *quiet, *patient]


def _run_saved(path: Path) -> None:
    """This is all that runs under the sanitizer."""
    name, kernel, expected = pickle.loads(path.read_bytes())
    workload = _workload(FAMILIES[name])
    require_close(error_of(kernel, workload, expected), workload)


if __name__ == "__main__":
    _run_saved(Path(sys.argv[1]))
