"""Runs generated programs in NumPy, the interpreter and kernels, and prints a small form of each that differs."""

import argparse
import multiprocessing
import os
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor

from fuzz_runs import CHUNK, check_chunk

from rise.runtime import cache


def _check_in_empty_cache(seeds):
    """Nothing is compiled twice, so entries would only crowd out the user's own."""
    folder = cache.folder()
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder) as os.environ["RISE_CACHE_DIR"]:
        try:
            return check_chunk(seeds)
        finally:
            os.environ["RISE_CACHE_DIR"] = str(folder)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--programs", type=int, default=10_000)
    parser.add_argument("--seed", type=int, default=0, help="the number of the first program")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    options = parser.parse_args()
    seeds = range(options.seed, options.seed + options.programs)
    chunks = [seeds[start : start + CHUNK] for start in range(0, len(seeds), CHUNK)]
    totals, began = Counter(programs=0, explored=0, kernels=0, failures=0), time.monotonic()
    with ProcessPoolExecutor(options.jobs, multiprocessing.get_context("spawn")) as pool:
        for counts, reports in pool.map(_check_in_empty_cache, chunks):
            totals.update(counts, failures=len(reports))
            print(*reports, sep="", end="", flush=True)
            if totals["programs"] % 500 == 0 or totals["programs"] == len(seeds):
                summary = ", ".join(f"{count} {name}" for name, count in totals.items())
                print(f"{summary}, {time.monotonic() - began:.0f} s", flush=True)
    return 1 if totals["failures"] else 0


if __name__ == "__main__":
    sys.exit(main())
