"""Compares the cost model's instructions and registers with those of ptxas. It needs nvcc, and no GPU.

For the costliest launch of each workload, one thread of a typical block is followed through the machine code.
"""

from __future__ import annotations

import argparse
import re
import sys
from collections import Counter
from typing import NamedTuple

import sass
from sass_walk import executed
from workloads import WORKLOADS, Workload

import rise
from rise.hardware.targets import target_named

TOLERANCE = 0.25
# The first warp has chores of its own, and a warp's outer lanes may only serve their neighbours.
THREAD = 48
F64_KINDS = ("DADD", "DMUL", "DFMA", "DSETP")


class Comparison(NamedTuple):
    modelled_instructions: float
    instructions: int
    modelled_registers: float
    registers: int
    hot_loop: int
    """The instructions of the loop in which the thread issues most, or 0 if most are in no loop."""
    hot_share: float
    kinds: Counter[str]

    @property
    def ratios(self) -> tuple[float, float]:
        return self.modelled_instructions / self.instructions, self.modelled_registers / self.registers

    @property
    def agrees(self) -> bool:
        return all(abs(ratio - 1) <= TOLERANCE for ratio in self.ratios)


def compare(kernel: rise.Kernel) -> Comparison:
    launches = dict.fromkeys(kernel.launches)
    launch, features = max(zip(launches, kernel.features.launches, strict=True), key=lambda x: x[1]["analytic_ms"])
    function = sass.disassembled(kernel.source, kernel.plan.arch)[launch.name]
    # The blocks of a border come first, and ragged tiles last.
    blocks = {launch.blocks // 2, launch.blocks * 63 // 64, max(launch.blocks - 2, 0)}
    walks = (executed(function, THREAD % launch.threads, block, launch.threads, launch.blocks) for block in blocks)
    counts = max(walks, key=Counter.total)
    by_loop, kinds = Counter[range](), Counter[str]()
    for place, count in counts.items():
        by_loop[min((loop for loop in function.loops if place in loop), key=len, default=range(0))] += count
        kinds[re.sub(r"^@\S+ |[. ].*", "", function.instructions[place])] += count
    ((hot, issued),), total = by_loop.most_common(1), counts.total()
    # The model counts an f64 instruction for as long as it holds its unit.
    target = target_named(kernel.derivation.target)
    slots = total + sum(kinds[kind] for kind in F64_KINDS) * (target.lanes // target.f64_lanes - 1)
    modelled = features["instructions"], features["registers"]
    return Comparison(modelled[0], slots, modelled[1], function.registers, len(hot), issued / total, kinds)


def compiled(workload: Workload) -> rise.Kernel:
    return workload.program().compile(*(each.stand_in() for each in workload.arguments), target="sm_90")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--match", default="", metavar="REGEX", help="only the workloads with such names")
    parser.add_argument("--kinds", action="store_true", help="also list the commonest instructions")
    options, missed = parser.parse_args(), 0
    print(f"{'':20}{'instructions of a thread':>28}{'registers':>22}{'hot loop':>18}")
    print(
        f"{'':20}{'model':>10}{'ptxas':>10}{'ratio':>8}{'model':>8}{'ptxas':>7}{'ratio':>7}{'length':>10}{'share':>8}"
    )
    for name, workload in WORKLOADS.items():
        if not re.search(options.match, name) or workload.resident_calls:
            continue
        row = compare(compiled(workload))
        missed += not row.agrees
        print(
            f"{name:20}{row.modelled_instructions:10.0f}{row.instructions:10}{row.ratios[0]:8.2f}"
            f"{row.modelled_registers:8.0f}{row.registers:7}{row.ratios[1]:7.2f}{row.hot_loop or '-':>10}"
            f"{row.hot_share:8.0%}{'' if row.agrees else '  apart'}",
            flush=True,
        )
        if options.kinds:
            print("   ", ", ".join(f"{count} {kind}" for kind, count in row.kinds.most_common(14)))
    return int(missed > 0)


if __name__ == "__main__":
    sys.exit(main())
