"""Runs the notebooks that are named, or all of them, and saves their outputs. `make notebooks` runs it."""

import os
import sys
import tempfile
from pathlib import Path

import nbformat
from nbclient import NotebookClient
from traitlets.config import Config

NOTEBOOKS = sorted(Path(__file__).parent.glob("*.ipynb"))


def executed(path: Path) -> nbformat.NotebookNode:
    """With fresh outputs, and nothing about when or where it ran."""
    notebook = nbformat.read(path, as_version=4)
    folder = {"metadata": {"path": path.parent}}
    # Sockets in a private folder cannot clash with those of another run, as ports can.
    with tempfile.TemporaryDirectory() as sockets:
        config = Config(KernelManager={"transport": "ipc", "ip": f"{sockets}/kernel"})
        NotebookClient(notebook, config=config, resources=folder, record_timing=False, coalesce_streams=True).execute()
    notebook.metadata.language_info = {"name": "python", "pygments_lexer": "ipython3"}
    return notebook


def main() -> None:
    # Your own tuned kernels and fits would change what the notebooks show.
    with tempfile.TemporaryDirectory() as empty:
        os.environ |= {"RISE_DATA_DIR": empty, "RISE_DEVICE": "emulator"}
        for path in map(Path, sys.argv[1:] or NOTEBOOKS):
            nbformat.write(executed(path), path)
            print(path.name)


if __name__ == "__main__":
    main()
