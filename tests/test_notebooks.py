import re
import runpy
from pathlib import Path

import nbformat
import pytest

FOLDER = Path(__file__).parents[1] / "notebooks"
REFRESH = runpy.run_path(str(FOLDER / "refresh.py"))
each_notebook = pytest.mark.parametrize("path", REFRESH["NOTEBOOKS"], ids=lambda path: path.stem)


def kinds_of_output(notebook):
    """For each cell of code: which streams it writes to, and in which formats it shows things."""
    cells = (cell for cell in notebook.cells if cell.cell_type == "code")
    return [{kind for output in cell.outputs for kind in output.get("data") or [output.name]} for cell in cells]


@each_notebook
def test_a_notebook_runs_and_shows_what_was_saved(path):
    """Its own assertions check its results. A picture that turns into text, or a new warning, fails here."""
    assert kinds_of_output(REFRESH["executed"](path)) == kinds_of_output(nbformat.read(path, 4))


@each_notebook
def test_a_saved_notebook_is_fit_to_publish(path):
    text, kinds = path.read_text(encoding="utf-8"), set().union(*kinds_of_output(nbformat.read(path, 4)))
    assert len(text) < 400_000
    assert any(kind.startswith("image/") for kind in kinds) and "stderr" not in kinds
    assert str(FOLDER.parent) + "/" not in text and "site-packages" not in text
    assert all((FOLDER / link).exists() for link in re.findall(r"\]\(([\w./]+)\)", text))
