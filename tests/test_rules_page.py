import runpy
from pathlib import Path

from rise.hardware.targets import TARGETS
from rise.rules.registry import rules_for

WRITER = runpy.run_path(str(Path(__file__).parents[1] / "docs" / "write_rules.py"))


def test_the_page_is_up_to_date():
    assert WRITER["PAGE"].read_text(encoding="utf-8") == WRITER["page"](), "run `make docs`"


def test_the_page_names_every_rule():
    page = WRITER["page"]()
    assert not [name for target in TARGETS.values() for name in rules_for(target) if f"`{name}`" not in page]
