"""Runs generated programs in NumPy, the interpreter and kernels, and prints each that differs."""

import argparse
import multiprocessing
import os
import shutil
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
from fuzz_checks import Failure, assert_matches, step
from fuzz_nvcc import check_with_nvcc
from fuzz_runs import CHUNK, check_chunk
from fuzz_schedules import Case

import rise
from rise.runtime import cache
from rise.runtime.device import current_target


def _check_variants(case, target, variants, nvcc, seconds):
    """Raises a `Failure`, or gives the kernels that were run."""
    exec(str(case), scope := {})
    program, host, expected = rise.program(scope["f"]), scope["args"], scope["f"](*scope["args"])
    if case.symbolic:
        like = [rise.Array([rise.Size("n") if n == case.symbolic else n for n in x.shape], x.dtype) for x in host]
        args = [np.ascontiguousarray(x) for x in host]
    else:
        # A view keeps its strides and its offset only if it is taken on the device.
        scope["data"] = partial(scope["data"], upload=rise.to_device)
        like = args = [eval(text, scope) for text in case.inputs.values()]
    with step("compiling"):
        began = time.process_time()
        kernels = [program.compile(*like, target=target)]
        taken = time.process_time() - began
    with step("exploring"):
        explored = list(program.explore(*like, target=target, limit=16)) if variants else []
    seen = set()
    for _ in range(variants):
        seen |= {each.rule for each in kernels[-1].derivation.steps}
        case.shuffle(explored)
        kernels.append(max(explored, key=lambda kernel: len({each.rule for each in kernel.derivation.steps} - seen)))
    kernels = list({kernel.source: kernel for kernel in kernels}.values())
    for kernel in kernels:
        with step(f"the kernel by {sorted({each.rule for each in kernel.derivation.steps})}"):
            assert_matches(kernel(*args), expected)
    kernel = case.choice(kernels)
    with step("replaying"):
        assert program.compile(*like, target=target, strategy=kernel.derivation).source == kernel.source
    if sum(map(np.size, host)) < 8000 and "times" not in case.inputs:
        with step("the lowered term"):
            assert_matches(rise.evaluate(kernel.term, *host), expected)
    if nvcc and shutil.which("nvcc"):
        with step("nvcc"):
            check_with_nvcc(kernel)
    with step("timing"):
        assert seconds is None or taken < seconds, f"compiling took {taken:.1f} s"
    return kernels


def check_schedules(seeds, variants=3, thorough=True):
    """Counts of what was run, and a report for each failure. A thorough run also times the search and uses nvcc."""
    counts, reports = Counter(programs=len(seeds), explored=len(seeds) * bool(variants)), []
    for seed in seeds:
        case, target = Case(seed), "sm_80" if seed % 3 == 2 else current_target()
        try:
            kernels = _check_variants(case, target, variants, thorough and seed % 7 == 0, 3 if thorough else None)
            counts.update(kernels=len(kernels))
        except Failure as failure:
            reports.append(f"Program {seed} for {target} (symbolic size: {case.symbolic}) fails in {failure}\n{case}\n")
    return counts, reports


def _check_in_empty_cache(check, seeds):
    """Nothing is compiled twice, so entries would only crowd out the user's own."""
    folder = cache.folder()
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder) as os.environ["RISE_CACHE_DIR"]:
        try:
            return check(seeds)
        finally:
            os.environ["RISE_CACHE_DIR"] = str(folder)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--programs", type=int, default=10_000)
    parser.add_argument("--seed", type=int, default=0, help="the number of the first program")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--schedules", action="store_true", help="larger programs, in several variants and not shrunk")
    options = parser.parse_args()
    check = partial(_check_in_empty_cache, check_schedules if options.schedules else check_chunk)
    seeds = range(options.seed, options.seed + options.programs)
    chunks = [seeds[start : start + CHUNK] for start in range(0, len(seeds), CHUNK)]
    totals, began = Counter(programs=0, explored=0, kernels=0, failures=0), time.monotonic()
    with ProcessPoolExecutor(options.jobs, multiprocessing.get_context("spawn")) as pool:
        for counts, reports in pool.map(check, chunks):
            totals.update(counts, failures=len(reports))
            print(*reports, sep="", end="", flush=True)
            if totals["programs"] % 500 == 0 or totals["programs"] == len(seeds):
                summary = ", ".join(f"{count} {name}" for name, count in totals.items())
                print(f"{summary}, {time.monotonic() - began:.0f} s", flush=True)
    return 1 if totals["failures"] else 0


if __name__ == "__main__":
    sys.exit(main())
