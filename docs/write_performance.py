"""Writes the measured parts of performance.md from the result files. `make docs` runs it."""

import re
import textwrap
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from card import COMMITTED, fit, results
from card.checks import SHARES
from card.results import Row
from catalogue import GROUPS, PROGRAM_GROUPS, names_in
from definition import DTYPES, Workload
from pipelines import summary
from write_rules import markdown_table

PAGE = Path(__file__).with_name("performance.md")
_BLOCK = re.compile(r"(<!-- results: (\w+) -->\n).*?(<!-- end of results -->)", re.DOTALL)
_OTHER_GROUPS = ("types", "pipelines", "arrays")
_NAMES = {"cuda": "CUDA", "driver": "driver", "torch": "PyTorch", "jax": "JAX", "torch.compile": "torch.compile"}
_NOT_MEASURED = "Not measured on a GPU."


def page(folder: Path = COMMITTED) -> str:
    rows = results.measured(folder)
    blocks = {
        "summary": _summary(rows),
        "table": [*_speeds(rows, "table"), *_unmeasured_targets(rows)],
        "products": [*_speeds(rows, "products"), *_unmeasured(rows, "products")],
        "graphs": _each_setup(rows_of(rows, "graphs"), _graph_ratios),
        "programs": [*_speeds(rows, *PROGRAM_GROUPS), *_unmeasured(rows, *PROGRAM_GROUPS)],
        "others": [*_speeds(rows, *_OTHER_GROUPS), *_unmeasured_counts(rows)],
        "calls": _each_setup(rows_of(rows, "calls"), _calls) or [_NOT_MEASURED],
        "checks": _each_setup(rows_of(rows, "tests"), _checks) or ["Not run on a GPU by `make card`."],
        "sanitizer": _each_setup(rows_of(rows, "sanitizer"), _sanitizer) or ["Not run on a GPU."],
        "fit": _each_setup(rows_of(rows, fit.JOB), _fit) or ["Not measured on a GPU, so the package has no fit."],
    }
    text = PAGE.read_text(encoding="utf-8")
    return _BLOCK.sub(lambda found: found[1] + "\n" + "\n\n".join([*blocks[found[2]], found[3]]), text)


def rows_of(rows: Iterable[Row], *groups: str) -> list[Row]:
    """Workloads come in the order of their tables, and whatever else by name."""
    places = {name: place for place, name in enumerate(names_in(*GROUPS))}
    own = [row for row in rows if row["job"].partition("/")[0] in groups]
    return sorted(own, key=lambda row: (places.get(row["job"], len(places)), *_numbers_apart(row["job"])))


def by_setup(rows: Iterable[Row]) -> list[list[Row]]:
    """Newest first. Rows that were measured on different cards, versions or sources never share a table."""
    groups: dict[str, list[Row]] = {}
    for row in rows:
        groups.setdefault(str(row["setup"]), []).append(row)
    return sorted(groups.values(), key=lambda own: max(row["date"] for row in own), reverse=True)


def measured_on(setup: dict[str, str]) -> str:
    source = f" (source {setup['source']})" if "source" in setup else ""
    return f"{setup['card']}, release {setup['release']}{source}"


def name_of(row: Row) -> str:
    return row["job"].partition("/")[2]


def workload_of(row: Row) -> Workload | None:
    return GROUPS.get(row["job"].partition("/")[0], {}).get(name_of(row))


def _numbers_apart(text: str) -> list[int | str]:
    return [int(piece) if piece.isdigit() else piece for piece in re.split(r"(\d+)", text)]


def _each_setup(rows: Sequence[Row], write: Callable[[list[Row]], Iterable[str]]) -> list[str]:
    paragraphs = []
    for own in by_setup(rows):
        setup = own[0]["setup"]
        versions = ", ".join(f"{name} {setup[key]}" for key, name in _NAMES.items() if key in setup)
        paragraphs += [f"**{measured_on(setup)}**, with {versions}:", *write(own)]
        if notes := [f"- `{name_of(row)}`: {row['note']}" for row in own if "note" in row]:
            paragraphs.append("\n".join(notes))
    return paragraphs


def _timed(rows: Iterable[Row]) -> set[str]:
    return {row["job"] for row in rows if results.ratio(row)}


def _summary(rows: Sequence[Row]) -> list[str]:
    def share(*groups: str) -> str:
        return f"{len(_timed(rows) & set(names_in(*groups)))} of the {len(names_in(*groups))}"

    cards = " and ".join(sorted({row["setup"]["card"] for row in rows})) or "no card"
    return [
        f"Timed so far, on {cards}: {share('table')} workloads of the speed table, {share('products')} other "
        f"products,\n{share(*PROGRAM_GROUPS)} programs and {share(*_OTHER_GROUPS)} other workloads. "
        "**Everything else is not measured on a GPU.**"
    ]


def _speeds(rows: Sequence[Row], *groups: str) -> list[str]:
    return _each_setup(rows_of(rows, *groups), _speed_table)


def _speed_table(rows: Sequence[Row]) -> Iterator[str]:
    cells = [_speed_cells(row) for row in rows]
    headings = ["Workload", "Arguments", "rise", "Best peer", "Ratio", "Target", "Floor", "Launches", "Remarks"]
    headings = [heading for heading in headings if any(each.get(heading) for each in cells)]
    yield markdown_table(headings, ([each.get(heading, "") for heading in headings] for each in cells))
    if means := summary({name_of(row): row["milliseconds"] for row in rows if results.ratio(row)}):
        yield "Geometric means of the pipelines' times:"
        yield "\n".join(f"- {line}" for line in means)


def _speed_cells(row: Row) -> dict[str, str]:
    cells = {"Workload": f"`{name_of(row)}`", "Launches": str(row.get("launches", "")), "Remarks": _remarks(row)}
    if "floor_ms" in row:
        cells["Floor"] = _milliseconds(row["floor_ms"])
    if (workload := workload_of(row)) and workload.target:
        cells |= {"Arguments": _arguments(workload), "Target": f"{workload.target:g}"}
    if best := results.ratio(row):
        (peer, ratio), times = best, row["milliseconds"]
        cells["Best peer"] = f"{_milliseconds(times[peer])}, {_NAMES[peer]}"
        cells |= {"rise": _milliseconds(times["rise"]), "Ratio": f"{ratio:.2f}"}
    return cells


def _milliseconds(time: float) -> str:
    return f"{time:.2f}" if time >= 10 else f"{time:.3f}"


def _remarks(row: Row) -> str:
    """The result files have the messages."""
    remarks = [f"not run: {row['not_run'].partition(':')[0]}"] if "not_run" in row else []
    if row["failures"]:
        remarks.append("failed: " + ", ".join(f"`{step}`" for step in row["failures"]))
    return "; ".join(remarks)


def _arguments(workload: Workload) -> str:
    short = {long: name for name, long in DTYPES.items()}.get(workload.dtype, workload.dtype)
    return f"{short} " + ", ".join(" x ".join(map(str, shape)) for shape in workload.shapes)


def _missing(rows: Sequence[Row], *groups: str) -> list[str]:
    timed = _timed(rows)
    return [name.partition("/")[2] for name in names_in(*groups) if name not in timed]


def _unmeasured(rows: Sequence[Row], *groups: str) -> Iterator[str]:
    if names := _missing(rows, *groups):
        yield textwrap.fill("Not measured on a GPU: " + ", ".join(f"`{name}`" for name in names) + ".", 120)


def _unmeasured_targets(rows: Sequence[Row]) -> Iterator[str]:
    if workloads := {name: GROUPS["table"][name] for name in _missing(rows, "table")}:
        cells = ([f"`{name}`", _arguments(each), f"{each.target:g}"] for name, each in workloads.items())
        yield "Not measured on a GPU:"
        yield markdown_table(["Workload", "Arguments", "Target"], cells)


def _unmeasured_counts(rows: Sequence[Row]) -> Iterator[str]:
    counts = {group: len(_missing(rows, group)) for group in _OTHER_GROUPS}
    if shares := [f"{count} of the {len(GROUPS[group])} in `{group}`" for group, count in counts.items() if count]:
        yield f"Not measured on a GPU: {', '.join(shares)}."


def _graph_ratios(rows: Sequence[Row]) -> Iterator[str]:
    ratios = [f"{row['ratio']:.2f}" for row in rows]
    yield markdown_table(["M,N,K", *(f"`{name_of(row)}`" for row in rows)], [["Ratio", *ratios]])


def _calls(rows: Sequence[Row]) -> Iterator[str]:
    (row,) = rows
    times = row.get("milliseconds", {})
    cells = ([_NAMES.get(name, f"rise on {name}"), f"{1e3 * time:.1f}"] for name, time in times.items())
    yield markdown_table(["Call", "Microseconds"], cells)
    if remarks := _remarks(row):
        yield remarks


def _checks(rows: Sequence[Row]) -> Iterator[str]:
    files: dict[str, list[Row]] = {}
    for row in rows:
        files.setdefault(name_of(row).rpartition("/")[0], []).append(row)

    def cells(file: str, own: list[Row]) -> list[str]:
        passed, skipped = (sum(row.get(outcome, 0) for row in own) for outcome in ("passed", "skipped"))
        remarks = "; ".join(dict.fromkeys(filter(None, map(_remarks, own))))
        return [f"`{file}`", f"{len(own)} of {SHARES}", str(passed), str(skipped), remarks]

    yield markdown_table(["File", "Shares run", "Passed", "Skipped", "Remarks"], map(cells, files, files.values()))


def _sanitizer(rows: Sequence[Row]) -> Iterator[str]:
    cells = ([f"`{name_of(row)}`", ", ".join(row.get("clean", [])), _remarks(row)] for row in rows)
    yield markdown_table(["Family", "Clean under", "Remarks"], cells)


def _fit(rows: Sequence[Row]) -> Iterator[str]:
    (row,) = rows
    verdict = "The package may take this fit" if row["is_shipped"] else "The package does not take this fit"
    yield f"{row['variants']} variants of {row['programs']} programs. Shares are of the best one's speed. {verdict}."
    for heading, scores in (("Ranked by", row["overall"]), ("Program, by the fitted model", row["by_program"])):
        cells = ([name, f"{first:.1%}", f"{five:.1%}", f"{runs:.1f}"] for name, (first, five, runs) in scores.items())
        yield markdown_table([heading, "First pick", "Best of five", "Runs to 90%"], cells)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
