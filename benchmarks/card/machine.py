"""What a result was measured on: the card, the versions and the source."""

from __future__ import annotations

import importlib.metadata
import importlib.util
import os
import platform
import re
import subprocess
import tomllib
from collections.abc import Iterable
from pathlib import Path

import numpy as np

import rise
from card import COMMITTED, ROOT
from card.notes import Notes
from rise.runtime.cache import digest
from rise.runtime.device import current_device
from rise.runtime.gpu.nvcc import find_nvcc, version_of

_RECORDED = ("numpy", "egglog", "pycuda", "torch", "jax")


def environment(scratch: Path) -> dict[str, str]:
    """What every worker starts with."""
    folders = [str(ROOT), str(ROOT / "benchmarks"), os.environ.get("PYTHONPATH")]
    return {
        "PYTHONPATH": os.pathsep.join(filter(None, folders)),
        "CARD_SCRATCH": str(scratch),
        "RISE_CACHE_DIR": os.environ.get("RISE_CACHE_DIR") or str(ROOT / "build" / "card" / "cache"),
        # The user's own fit and tuned winners would change which kernels are measured.
        "RISE_DATA_DIR": str(scratch / "data"),
        # The workers are the parallelism.
        **dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "TORCHINDUCTOR_COMPILE_THREADS"), "1"),
        # JAX never gives memory back, and eager PyTorch needs half of an H100's for some workloads.
        "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
        "XLA_PYTHON_CLIENT_MEM_FRACTION": "0.3",
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
    }


def scratch_folder() -> Path:
    """Where one command's workers leave files for each other."""
    return Path(os.environ["CARD_SCRATCH"])


def probe(notes: Notes) -> None:
    """A job, since the command itself must not hold the card. If it cannot run a kernel, nothing else is tried."""
    device = current_device()
    if rise.program(lambda x: x + 1)(np.arange(3)).tolist() != [1, 2, 3]:
        raise ArithmeticError("x + 1 is wrong")
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    setup = {"card": device.model, "target": device.target, "release": project["version"]}
    if not notes.is_rehearsal:
        query = ["nvidia-smi", "--query-gpu=driver_version", "--format=csv,noheader"]
        setup["driver"] = subprocess.check_output(query, text=True).split()[0]
        setup["cuda"] = re.findall(r"release ([\d.]+)", version_of(find_nvcc()))[0]
    versions = {name: importlib.metadata.version(name) for name in _RECORDED if importlib.util.find_spec(name)}
    notes.row["setup"] = setup | {"python": platform.python_version(), **versions}


def source_digest(folders: Iterable[str]) -> str:
    parts: list[str | bytes] = []
    for path in sorted(path for folder in folders for path in (ROOT / folder).rglob("*")):
        name = path.relative_to(ROOT)
        is_made = COMMITTED in path.parents or any(piece.startswith((".", "__pycache__")) for piece in name.parts)
        if path.is_file() and not is_made:
            parts += [name.as_posix(), path.read_bytes()]
    return digest(parts).hex()[:12]
