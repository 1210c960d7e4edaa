"""The cost model's fit and its leave-one-out report, from stored measurements. It needs scikit-learn, but no GPU.

`make docs` runs this on the committed results, and so gives the package its fit.
"""

from __future__ import annotations

import os
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from unittest.mock import patch

from card import COMMITTED, ROOT, results
from card.notes import rounded
from card.results import CardError, Row
from rise import RiseError
from rise.runtime import fits
from rise.runtime.files import write_whole
from rise.tools.calibration.fitting import by_program, fitted_weights
from rise.tools.calibration.measurements import Measurement
from rise.tools.calibration.programs import SUBJECTS
from rise.tools.calibration.ranking import leave_one_out, overall

JOB = "fit"
_BROAD = 0.75 * len(SUBJECTS)


def refit(folder: Path) -> list[Row]:
    """Adds a fit for each card whose measurements have none yet, and returns those that it added."""
    rows, added = results.measured(folder), []
    timed = [row for row in rows if row["job"].startswith("model/") and row.get("milliseconds")]
    for card, newest in {row["setup"]["card"]: row for row in timed}.items():
        # The analytic times of other sources are another model's.
        alike = [row for row in timed if row["setup"] == newest["setup"]]
        fit = {"job": JOB, "date": newest["date"], "setup": newest["setup"], "finished": True, "failures": {}}
        fit |= {"programs": len(alike), "variants": sum(len(row["milliseconds"]) for row in alike)}
        last = next((row for row in rows if row["job"] == JOB and row["setup"]["card"] == card), {})
        # A few new measurements must not displace a fit that is in use.
        fewest = _BROAD if last.get("is_shipped") else 2
        if len(alike) >= fewest and not fit.items() <= last.items():
            added.append(fit | _fitted(alike))
            path = results.file_for(card, folder)
            results.write(path, [*results.read(path), added[-1]])
    return added


def _fitted(rows: Sequence[Row]) -> Row:
    programs = by_program([_measurement(row, variant) for row in rows for variant in row["milliseconds"]])
    scores, weights = leave_one_out(programs), fitted_weights(programs)
    totals = {way: overall([*each.values()]) for way, each in scores.items()}
    is_broad = len(programs) >= _BROAD
    return {
        "is_shipped": is_broad and totals["fitted model"].first_pick >= totals["analytic model"].first_pick,
        "weights": {name: rounded(weight) for name, weight in weights.items()},
        "overall": {way: [*map(rounded, score)] for way, score in totals.items()},
        "by_program": {name: [*map(rounded, score)] for name, score in scores["fitted model"].items()},
    }


def _measurement(row: Row, variant: str) -> Measurement:
    predictors = dict(row["variants"][variant])
    times = row["milliseconds"][variant], predictors.pop("analytic_ms"), predictors.pop("roofline_ms")
    labels = row["setup"]["card"], row["setup"]["target"], row["job"].removeprefix("model/"), variant
    return Measurement(*labels, *times, predictors)


def ship(folder: Path, package_fits: Path) -> None:
    """For each target, the newest fit that covers most programs and ranks them no worse than the analytic model."""
    good = [row for row in results.measured(folder) if row["job"] == JOB and row["is_shipped"]]
    for outdated in package_fits.glob("*.json"):
        outdated.unlink()
    for target, row in {row["setup"]["target"]: row for row in good}.items():
        # The package's fits have the form of a user's.
        with tempfile.TemporaryDirectory() as data, patch.dict(os.environ, RISE_DATA_DIR=data):
            made = fits.install(target, row["weights"], row["setup"]["card"])
            package_fits.mkdir(exist_ok=True)
            write_whole(package_fits / made.name, made.read_bytes())


if __name__ == "__main__":
    try:
        refit(COMMITTED)
        ship(COMMITTED, ROOT / "rise" / "runtime" / "shipped_fits")
    except (CardError, RiseError) as error:
        sys.exit(f"error: {error}")
