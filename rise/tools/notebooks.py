"""Lets a notebook draw terms and searches. What draws them is imported when the first is shown."""

from __future__ import annotations

from typing import Any

from rise.ir.pictured import Pictured
from rise.ir.terms import Term


def install() -> None:
    Pictured.draw = _svg


def _svg(value: Any) -> Any:
    from rise.tools.drawing.egraphs import egraph_diagram
    from rise.tools.drawing.terms import term_diagram

    return (term_diagram(value) if isinstance(value, Term) else egraph_diagram(value))._repr_svg_()
