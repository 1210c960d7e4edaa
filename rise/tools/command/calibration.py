"""`rise collect` and `rise fit`."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import Any

from rise.hardware.targets import target_named
from rise.ir.errors import RiseValueError
from rise.runtime import fits

# Each subcommand imports rise.calibration itself, as that brings in the whole compiler.


def add_commands(commands: Any) -> None:
    collecting = commands.add_parser("collect", help="measure variants of many programs on this GPU, for `rise fit`")
    collecting.set_defaults(run=_collect)
    collecting.add_argument("file", type=Path, metavar="OUT.csv", help="a file that exists is continued")
    collecting.add_argument("--variants", type=int, default=64, help="the most for a program (%(default)s)")
    collecting.add_argument("--programs", nargs="+", metavar="NAME", help="only these")
    fitting = commands.add_parser("fit", help="fit the cost model to measurements, report on it, and install it")
    fitting.set_defaults(run=_fit)
    fitting.add_argument("file", type=Path, metavar="IN.csv")
    fitting.add_argument("--dry-run", action="store_true", help="report, but install nothing")


def _collect(options: argparse.Namespace) -> None:
    from rise.tools.calibration.collecting import collect
    from rise.tools.calibration.programs import SUBJECTS

    names = options.programs or SUBJECTS
    if unknown := set(names) - SUBJECTS.keys():
        raise RiseValueError(f"there is no program {min(unknown)!r}; there are {', '.join(SUBJECTS)}")
    collect(options.file, {name: SUBJECTS[name] for name in names}, options.variants)


def _fit(options: argparse.Namespace) -> None:
    from rise.tools.calibration import measurements
    from rise.tools.calibration.fitting import by_program, fitted_weights
    from rise.tools.calibration.report import print_report

    rows = measurements.read(options.file)
    try:
        programs = by_program(rows)
        target, card = target_named(rows[0].target).name, rows[0].card
    except RiseValueError as error:
        raise RiseValueError(f"{options.file}: {error}") from None
    print_report(programs)
    if not options.dry_run:
        print(f"Installed the fit of {card} for {target}: {fits.install(target, fitted_weights(programs), card)}")
