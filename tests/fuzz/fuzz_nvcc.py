"""What nvcc must make of any kernel: no warning, and none of the PTX that ptxas is known to get wrong."""

import re
import subprocess
import tempfile
from pathlib import Path

_INSTRUCTION = re.compile(r"^\s*(neg|abs|min|max)\.([su](?:16|32))\s+(%\w+), (.*);", re.MULTILINE)


def check_with_nvcc(kernel):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "kernel.cu").write_text(kernel.source)
        command = ["nvcc", "-std=c++17", "-cubin", "--keep", f"-arch={kernel.plan.arch}", "kernel.cu"]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        assert done.returncode == 0 and "warning" not in done.stderr, done.stderr
        functions = Path(folder, "kernel.ptx").read_text().split(".entry")
    for function in functions:
        assert not (found := risky_ptx(function, kernel.plan.arch != "sm_80")), f"ptxas may mistranslate {found}"


def risky_ptx(function, has_three_way_extremes=True):
    """The 16-bit negations that are widened, and the negations under two extremes that ptxas could join."""
    instructions = [
        (name, kind, result, rest.split(", ")) for name, kind, result, rest in _INSTRUCTION.findall(function)
    ]
    negations = {result for name, _, result, _ in instructions if name == "neg"}
    narrow = {result for name, kind, result, _ in instructions if name in ("neg", "abs") and kind == "s16"}
    found = [x for x in narrow if re.search(rf"(cvt\S*|setp\S*|min|max|shr)\.s16\s[^;]*, {x}\b", function)]
    extremes = {result: (name, operands) for name, _, result, operands in instructions if name in ("min", "max")}
    for name, operands in extremes.values() if has_three_way_extremes else ():
        for inner in (extremes[x] for x in operands if x in extremes and extremes[x][0] == name):
            found += negations.intersection(operands + inner[1])
    return found
