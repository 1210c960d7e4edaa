"""The examples in the reference run, in order, and their assertions hold."""

import importlib.util
import re
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[2] / "docs"


PAGES = [path.name for path in sorted(DOCS.glob("*.md")) if "```python" in path.read_text()]


@pytest.mark.parametrize("page", [*PAGES, "../README.md"])
def test_examples(page):
    text, namespace = (DOCS / page).read_text(), {"__name__": "examples"}
    examples = list(re.finditer(r"^```python\n(.*?)^```", text, re.MULTILINE | re.DOTALL))
    assert examples
    for example in examples:
        if "import torch" in example[1] and not importlib.util.find_spec("torch"):
            continue
        # The blank lines make a traceback give the line on the page.
        source = "\n" * text.count("\n", 0, example.start(1)) + example[1]
        exec(compile(source, str(DOCS / page), "exec"), namespace)
