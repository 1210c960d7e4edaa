"""Measures variants on this machine's card, and fits the cost model to them."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from rise.calibration import measurements
from rise.calibration.collecting import VARIANTS, collect
from rise.calibration.fitting import by_program, fitted_weights
from rise.calibration.programs import SUBJECTS
from rise.calibration.report import print_report
from rise.hardware.targets import target_named
from rise.ir.errors import RiseError
from rise.runtime import fits


def main(argv: Sequence[str] | None = None) -> None:
    options = _parser().parse_args(argv)
    try:
        if options.command == "collect":
            collect(options.file, {name: SUBJECTS[name] for name in options.programs}, options.variants)
        else:
            _fit(options.file, options.dry_run)
    except (RiseError, OSError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit("Interrupted." + " The same command goes on from here." * (options.command == "collect"))


def _fit(path: Path, dry_run: bool) -> None:
    rows = measurements.read(path)
    programs = by_program(rows)
    target, card = target_named(rows[0].target).name, rows[0].card
    print_report(programs)
    if not dry_run:
        print(f"Installed the fit of {card} for {target}: {fits.install(target, fitted_weights(programs), card)}")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m rise.calibration", description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    collecting = commands.add_parser("collect", help="measure variants on the GPU, going on where the file ends")
    collecting.add_argument("file", type=Path, metavar="OUT.csv")
    collecting.add_argument("--variants", type=int, default=VARIANTS, help="the most for a program (%(default)s)")
    collecting.add_argument(
        "--programs", nargs="+", choices=SUBJECTS, default=SUBJECTS, metavar="NAME", help="some of: %(choices)s"
    )
    fitting = commands.add_parser("fit", help="fit the weights, report how well they rank, and install them")
    fitting.add_argument("file", type=Path, metavar="IN.csv")
    fitting.add_argument("--dry-run", action="store_true", help="report, but install nothing")
    return parser


if __name__ == "__main__":
    main()
