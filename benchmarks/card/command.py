"""Checks and measures rise on a GPU, most valuable part first. Run it again, and it goes on where it stopped.

With no GPU it rehearses the same jobs at small sizes in the emulator, and records no times.
The exit status is 1 if something of rise's failed, and 0 otherwise, even if time ran out.
"""

from __future__ import annotations

import argparse
import math
import os
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from card import COMMITTED, ROOT, fit, machine, results, workers
from card.parts import Part, chosen
from card.results import EMULATOR, CardError, Row
from card.turns import Run
from rise import RiseError, ToolchainError
from rise.runtime.device import device_kind

REHEARSED = ROOT / "build" / "card" / "rehearsal"
# Each worker holds a context on the card.
MOST_WORKERS = 16


def parse_options(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser("make card", description=__doc__)
    parser.add_argument(
        "words",
        nargs="*",
        metavar="WORD",
        help="only these: a part, a group or a job, with wildcards; or a product as M,N,K[,TYPE[,NT]]",
    )
    parser.add_argument("--minutes", type=float, default=20, help="the time for the whole command (%(default)s)")
    parser.add_argument("--out", type=Path, metavar="FOLDER", help="for the results; on a GPU, benchmarks/results")
    cores = min(len(os.sched_getaffinity(0)), MOST_WORKERS)
    parser.add_argument("--workers", type=int, default=cores, help="processes that compile or test (%(default)s)")
    parser.add_argument("--again", action="store_true", help="also run the jobs whose results are current")
    parser.add_argument("--list", action="store_true", help="print the jobs, and run none")
    options = parser.parse_args(argv)
    if not 0.5 <= options.minutes < math.inf:
        parser.error("--minutes must be a number from 0.5")
    if options.workers < 1:
        parser.error("--workers must be 1 or more")
    return options


def probed_setup(is_rehearsal: bool, deadline: float, log: Path) -> dict[str, str]:
    unknown = {"job": "probe", "setup": {"card": EMULATOR if is_rehearsal else "unknown"}, "failures": {}}
    (row,) = workers.run([workers.Task(machine.probe, unknown)], 1, deadline, log)
    if row["failures"] or not row["finished"]:
        raise CardError(f"a first kernel could not be run: {row['failures'].get('job', 'time ran out')}. See {log}")
    return row["setup"]


def line_for(row: Row) -> str:
    if not row["finished"]:
        facts = ["unfinished"]
    elif "not_run" in row:
        facts = [f"not run: {row['not_run']}".splitlines()[0][:120]]
    elif best := results.ratio(row):
        facts = [f"{row['milliseconds']['rise']:.4g} ms, {best[1]:.2f} times as fast as {best[0]}"]
    else:
        facts = ["FAILED" if results.own_failures(row) else "done"]
    facts += [f"    {step}: {' '.join(why.split())[:160]}" for step, why in row["failures"].items()]
    return f"{row['job']:46}" + "\n".join(facts)


def report_fit(folder: Path) -> None:
    try:
        for row in fit.refit(folder):
            shares = ", ".join(f"{way} {score[0]:.0%}" for way, score in row["overall"].items())
            print(f"Fitted to {row['variants']} variants of {row['programs']} programs. First picks: {shares}.")
    except ToolchainError as error:
        print(f"The measurements are kept, and `make docs` will fit them on any machine. Here, {error}")


def summarise(run: Run, parts: Sequence[Part]) -> bool:
    """Says where each part stands, and whether anything failed."""
    failed = []
    print()
    for part in parts:
        rows = [row for job in part.jobs if (row := run.current(part, job))]
        own, finished = [row for row in rows if results.own_failures(row)], sum(row["finished"] for row in rows)
        not_run = sum("not_run" in row for row in rows)
        print(f"{part.name:10}{finished:4} of {len(part.jobs):3} jobs finished; {len(own)} failed, {not_run} not run")
        failed += [row["job"] for row in own]
    if failed:
        print("Failed:", *failed)
    print(f"The results are in {run.path}, and the workers' output in {run.log}.")
    return bool(failed)


def run_parts(options: argparse.Namespace, parts: Sequence[Part]) -> bool:
    start, is_rehearsal = time.monotonic(), device_kind() != "cuda"
    deadline = start + 60 * options.minutes
    folder = (options.out or (REHEARSED if is_rehearsal else COMMITTED)).resolve()
    if is_rehearsal and folder == COMMITTED.resolve():
        raise CardError("there is no GPU, and a rehearsal must not touch the committed results; name another folder")
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="rise-card-", ignore_cleanup_errors=True) as scratch:
        os.environ.update(machine.environment(Path(scratch)))
        setup = probed_setup(is_rehearsal, deadline, folder / "log.txt")
        print(", ".join(f"{name} {value}" for name, value in setup.items()))
        if is_rehearsal:
            print("There is no GPU, so this is a rehearsal: small sizes, and no times.")
        run = Run(setup, folder, [] if is_rehearsal else [COMMITTED], options.again)
        for part in run.turns(parts, deadline):
            print(f"\n{part.name}, from minute {(time.monotonic() - start) / 60:.1f}", flush=True)
            for row in run.take_turn(part, options.workers, deadline):
                print(line_for(row), flush=True)
    report_fit(folder)
    return summarise(run, parts)


def main(argv: Sequence[str] | None = None) -> int:
    options = parse_options(argv)
    try:
        parts = chosen(options.words)
        if options.list:
            print(*(f"{part.name:10}{job.name}" for part in parts for job in part.jobs), sep="\n")
            return 0
        return int(run_parts(options, parts))
    except (CardError, RiseError, OSError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit("Stopped. The results so far are kept.")
