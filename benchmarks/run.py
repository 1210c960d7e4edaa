"""Checks each workload's result against float64, then times it beside its peers. Needs a GPU and PyTorch.

Times are milliseconds a call, in a queue of calls. The ratio is the best peer's time over ours, and the floor is
the larger of bytes over bandwidth and arithmetic over peak, on an H100.
"""

from __future__ import annotations

import argparse
import dataclasses
import json
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from per_library import PER_LIBRARY
from pipelines import PIPELINES, summary
from sweeps import ARRAYS, PRODUCTS
from workloads import DTYPES, WORKLOADS, Workload, gemm

if TYPE_CHECKING:
    from measuring import Measurement

PEERS = ("torch", "compile", "jax")
NAMED = WORKLOADS | PER_LIBRARY
WORST_SHOWN = 5


def parse_gemm(text: str) -> tuple[str, Workload]:
    found = re.fullmatch(r"([1-9]\d*),([1-9]\d*),([1-9]\d*)(?:,(\w+)(?:,([NT]{2}))?)?", text)
    dtype = found and DTYPES.get(found[4] or "f16", found[4])
    if not found or dtype not in DTYPES.values() or "float" not in dtype:
        raise argparse.ArgumentTypeError(f"{text!r} is not like 512,1024,768 or 512,1024,768,bf16,NT")
    return text, gemm(int(found[1]), int(found[2]), int(found[3]), str(dtype), found[5] or "NN")


def parse_options() -> tuple[dict[str, Workload], Sequence[str], Path | None]:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"all, or any of {', '.join(NAMED)}")
    parser.add_argument(
        "--gemm", nargs="+", action="extend", default=[], type=parse_gemm, metavar="M,N,K[,DTYPE[,ORDERS]]"
    )
    parser.add_argument("--sweep", action="store_true", help="products of many shapes")
    parser.add_argument(
        "--sweep-arrays",
        action="store_true",
        help="reductions, scans, normalisations, transposes and batched products of many shapes and types",
    )
    parser.add_argument(
        "--pipelines",
        action="store_true",
        help="the six image pipelines at three sizes: fused with slide (rise), fused with slices, and unfused",
    )
    parser.add_argument("--match", type=re.compile, metavar="REGEX", help="keep only the workloads with such a name")
    parser.add_argument("--peers", help=f"any of {','.join(PEERS)}; by default all, or torch with --gemm or a sweep")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the measurements here")
    options = parser.parse_args()
    swept = dict(options.gemm + [parse_gemm(text) for text in PRODUCTS if options.sweep])
    swept |= ARRAYS if options.sweep_arrays else {}
    everything = options.names == ["all"] or not (options.names or swept or options.pipelines)
    names = list(NAMED) if everything else options.names
    peers = options.peers.split(",") if options.peers else ["torch"] if swept else PEERS
    if unknown := (set(names) - set(NAMED)) | (set(peers) - set(PEERS)):
        parser.error(f"there is no workload or peer called {', '.join(sorted(unknown))}")
    chosen = {name: NAMED[name] for name in names} | swept | (PIPELINES if options.pipelines else {})
    kept = {name: workload for name, workload in chosen.items() if not options.match or options.match.search(name)}
    if not kept:
        parser.error(f"no workload's name matches {options.match.pattern!r}")
    return kept, peers, options.json


def cells(found: Measurement, contenders: Sequence[str]) -> list[str]:
    def show(value: object, style: str = "") -> str:
        return "-" if value is None else format(value, style)

    times = ["failed" if who in found.failures else show(found.milliseconds.get(who), ".4f") for who in contenders]
    figures = [(found.ratio, ".2f"), (found.floor_ms, ".4f"), (found.launches, "d"), (found.first_seconds, ".2f")]
    return [found.name, *times, show(found.best_peer), *(show(*figure) for figure in figures), show(found.error, ".0e")]


def main() -> int:
    workloads, peers, json_path = parse_options()
    import torch
    from measuring import Measurement, measure

    if not torch.cuda.is_available():
        sys.exit("The benchmarks need an NVIDIA GPU, and a PyTorch built for CUDA.")
    width = max(map(len, ["workload", *workloads]))

    def print_row(first: str, *others: str) -> None:
        print(first.ljust(width), *(cell.rjust(8) for cell in others), flush=True)

    print(torch.cuda.get_device_name())
    ours = list(dict.fromkeys(["rise", *(variant for workload in workloads.values() for variant in workload.kernels)]))
    print_row("workload", *ours, *peers, "best", "ratio", "floor", "launches", "first s", "error")
    results = []
    for name, workload in workloads.items():
        try:
            found = measure(name, workload, peers)
        except Exception as error:
            found = Measurement(name, failures={"rise": f"while timing: {type(error).__name__}: {error}"})
        print_row(*cells(found, [*ours, *peers]))
        for who, failure in found.failures.items():
            print(f"  {who}: {failure[:600]}", flush=True)
        results.append(dataclasses.asdict(found) | {"best_peer": found.best_peer, "ratio": found.ratio})
        if json_path:
            json_path.write_text(json.dumps(results, indent=1))
    ratios = sorted((result["ratio"], result["name"]) for result in results if result["ratio"] is not None)
    if len(ratios) > WORST_SHOWN:
        print("\nThe worst ratios:")
        for ratio, name in ratios[:WORST_SHOWN]:
            print_row(name, f"{ratio:.2f}")
    if lines := summary({result["name"]: result["milliseconds"] for result in results}):
        print("\nGeometric means of the pipelines' times:", *lines, sep="\n")
    if failed := [result["name"] for result in results if result["failures"].keys() & set(ours)]:
        print("\nFailed:", *failed)
    return int(bool(failed))


if __name__ == "__main__":
    sys.exit(main())
