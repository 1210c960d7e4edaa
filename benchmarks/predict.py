"""Compiles workloads at their real sizes, and prints their launches, scratch memory and predicted time. Needs no GPU.

The predictions are the cost model's, for this machine's card or else an H100. The exit status is 1 if a workload does
not compile, or misses its goal.
"""

from __future__ import annotations

import argparse
import sys

from catalogue import GROUPS, PROGRAM_GROUPS, matches, names_in, products_in, workload_named
from definition import Workload
from pipelines import summary
from values import error_of, interpreted, require_close

import rise

FREE_SCRATCH_BYTES = 64e6


def misses(workload: Workload, kernel: rise.Kernel) -> list[str]:
    if (goal := workload.goal) is None:
        return []
    missed = {
        "launches": len(kernel.launches) > goal.launches,
        "scratch": workload.scratch_bytes(kernel) > max(FREE_SCRATCH_BYTES, 2 * workload.own_bytes(kernel)),
        "tensor cores": goal.tensor_cores and not kernel.features["tensor_operations"],
        "time": kernel.predicted_ms > goal.within * workload.floor_ms(kernel),
    }
    return [what for what, is_missed in missed.items() if is_missed]


def figures(workload: Workload, kernels: dict[str, rise.Kernel]) -> str:
    kernel, floor = kernels["rise"], workload.floor_ms(kernels["rise"])
    others = (f"; {name} {each.predicted_ms:.3f} ms" for name, each in kernels.items() if each is not kernel)
    return (
        f"{len(kernel.launches):5} launches {workload.scratch_bytes(kernel) / 1e6:6.0f} MB "
        f"{kernel.predicted_ms:10.3f} ms, {kernel.predicted_ms / floor:7.1f} x the floor of {floor:.3f}"
    ) + "".join(others)


def checked_values(workload: Workload) -> str:
    small = workload.shrunk()
    error = error_of(small.compiled()["rise"], small, interpreted(small))
    require_close(error, small)
    return f"differs by {error:.0e}"


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "words",
        nargs="*",
        metavar="WORD",
        default=["table", *PROGRAM_GROUPS],
        help=f"a group ({', '.join(GROUPS)}), a workload, or a product as M,N,K[,TYPE[,NT]]; by default the first four",
    )
    parser.add_argument("--values", action="store_true", help="instead, run at small sizes against the interpreter")
    options = parser.parse_args(argv)
    known = list(dict.fromkeys([*names_in(*GROUPS), *products_in(options.words)]))
    if unknown := [word for word in options.words if not any(matches(name, word) for name in known)]:
        parser.error(f"there is no group or workload {unknown[0]!r}")
    names = [name for name in known if any(matches(name, word) for word in options.words)]
    times, good = {}, 0
    for name in names:
        workload, missed = workload_named(name), []
        try:
            if options.values:
                line = checked_values(workload)
            elif workload.resident_calls:
                line = "its layout is chosen by measuring"
            else:
                kernels = workload.compiled()
                line, missed = figures(workload, kernels), misses(workload, kernels["rise"])
                times[name.partition("/")[2]] = {variant: kernel.predicted_ms for variant, kernel in kernels.items()}
        except Exception as error:
            line, missed = f"{type(error).__name__}: {error}".splitlines()[0], ["error"]
        good += not missed
        print(f"{name:34}{line}", *([f"  misses: {', '.join(missed)}"] if missed else []), flush=True)
    print(*summary(times), f"{good} of {len(names)} miss nothing", sep="\n")
    return int(good < len(names))


if __name__ == "__main__":
    sys.exit(main())
