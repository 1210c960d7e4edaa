"""Checks the generated programs a few at a time."""

from collections import Counter
from dataclasses import replace
from functools import partial

from fuzz_cases import together
from fuzz_checks import Failure, check
from fuzz_patterns import generate
from fuzz_shrinking import shrink

from rise.runtime.device import current_target

CHUNK = 10
"""Of each run of this many programs, the first is explored, and those of the rest that can share a compilation do."""


def _failure(case, explore):
    try:
        return None, check(case, explore)
    except Failure as failure:
        return failure, 0


def check_chunk(seeds, seconds_to_shrink=60):
    """Counts of what was run, and a report for each failure."""
    target = "sm_80" if seeds[0] // CHUNK % 3 == 2 else current_target()
    cases = {seed: replace(generate(seed), target=target) for seed in seeds}
    counts, reports = Counter(programs=len(cases)), []

    def run(title, case, explore=False):
        failure, kernels = _failure(case, explore)
        counts.update(kernels=kernels, explored=explore)
        if failure:
            case, failure = shrink(case, failure, partial(check, explore=explore), seconds_to_shrink)
            reports.append(f"{title} fails in {failure}\n{case}\n")

    shared = [seed for seed in seeds if seed % CHUNK and not (cases[seed].may_fault or cases[seed].symbolic)]
    whole = replace(together([cases[seed] for seed in shared]), target=target)
    failure, kernels = _failure(whole, explore=False)
    counts.update(kernels=kernels)
    for seed in seeds:
        if failure or seed not in shared:
            run(f"Program {seed}", cases[seed], explore=seed % CHUNK == 0)
    if failure and not reports:
        run(f"The sum of programs {shared}", whole)
    return counts, reports
