"""A kernel's machine code, from nvcc and nvdisasm. Neither needs a GPU."""

from __future__ import annotations

import re
import subprocess
import tempfile
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import files
from pathlib import Path


@dataclass(frozen=True)
class Function:
    """The machine code of one launch."""

    allocated_registers: int
    spilled_bytes: int
    instructions: list[str]
    targets: dict[int, int]
    """Where each branch goes, by places among the instructions."""

    @cached_property
    def loops(self) -> list[range]:
        """Without the branches that come back from slow paths, which lie after the last exit."""
        end = max(place for place, text in enumerate(self.instructions) if text.endswith("EXIT"))
        return [range(target, place + 1) for place, target in self.targets.items() if target < place < end]

    @property
    def registers(self) -> int:
        """Warps that trade registers start with an even share, which says nothing of how many they use."""
        if not self.count("USETMAXREG"):
            return self.allocated_registers
        return 1 + max(int(number) for text in self.instructions for number in re.findall(r"\bR(\d+)", text))

    def count(self, pattern: str) -> int:
        return sum(bool(re.search(pattern, instruction)) for instruction in self.instructions)


def nvcc(source: str, arch: str, form: str, folder: Path) -> tuple[Path, str]:
    """The file in that form, `cubin` or `ptx`, and all that nvcc said."""
    (folder / "kernel.cu").write_text(source)
    command = ["nvcc", "-std=c++17", f"-{form}", f"-arch={arch}", "-Xptxas=-v", "kernel.cu"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr)
    return folder / f"kernel.{form}", done.stderr


def ptx(source: str, arch: str) -> str:
    with tempfile.TemporaryDirectory() as folder:
        return nvcc(source, arch, "ptx", Path(folder))[0].read_text()


def disassembled(source: str, arch: str) -> dict[str, Function]:
    nvdisasm = next(file.locate() for file in files("nvidia-cuda-nvdisasm") or () if file.name == "nvdisasm")
    with tempfile.TemporaryDirectory() as folder:
        cubin, report = nvcc(source, arch, "cubin", Path(folder))
        listing = subprocess.check_output([str(nvdisasm), "--print-code", cubin], text=True)
    resources = re.findall(r"entry function '(\w+)'.*?(\d+) bytes spill stores.*?Used (\d+) registers", report, re.S)
    sections = dict(section.split(":", 1) for section in listing.split("\n.text.")[1:])
    return {name: Function(int(used), int(spilled), *_read(sections[name])) for name, spilled, used in resources}


def _read(section: str) -> tuple[list[str], dict[int, int]]:
    instructions, labels = list[str](), dict[str, int]()
    for line in section.splitlines():
        if line.startswith(".L"):
            labels[line.rstrip(":")] = len(instructions)
        elif found := re.search(r"\*/\s+(\S.*?)\s*;", line):
            instructions.append(found[1])
    jumps = {place: re.search(r"\bBRA\b.*\((\S+)\)", text) for place, text in enumerate(instructions)}
    return instructions, {place: labels[jump[1]] for place, jump in jumps.items() if jump}
