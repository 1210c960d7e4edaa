"""The CUDA of the speed table's workloads, so that a change shows. `pytest --update-golden` rewrites the files."""

from pathlib import Path

import pytest
from machine_code import compiled
from workloads import WORKLOADS

PRELUDE_END = "// End of the prelude.\n"


@pytest.mark.parametrize("name", [name for name, workload in WORKLOADS.items() if not workload.resident_calls])
def test_the_source_is_unchanged(name, request):
    source, file = compiled(WORKLOADS[name]).source, Path(__file__).with_name(f"{name}.cu")
    # The prelude has files of its own.
    text = source[: source.index("#ifndef")] + source.partition(PRELUDE_END)[2].lstrip("\n")
    if request.config.getoption("update_golden"):
        file.write_text(text)
    assert text == file.read_text(), "if the change is meant, run pytest tests/golden --update-golden"
