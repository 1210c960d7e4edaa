"""Short texts for terms."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator
from itertools import islice
from typing import Any

from rise.ir.indexed import Store
from rise.ir.sizes import Axis
from rise.ir.syntax import signature
from rise.ir.terms import Cast, Op, Table, Term, Var
from rise.ir.traverse import postorder
from rise.strategies.derivation import describe

WIDTH = 44
_MOST_PRINTED_TERMS = 24


def one_line(term: Term) -> str | None:
    """Its printed form, if that is short."""
    parts = list(islice(postorder(term), _MOST_PRINTED_TERMS + 1))
    if len(parts) > _MOST_PRINTED_TERMS or any(isinstance(x, Table) and len(x.data) > WIDTH for x in parts):
        return None
    lines = [line for line in str(term).splitlines() if not line.startswith("declare ")]
    return lines[0] if len(lines) == 1 and len(lines[0]) <= WIDTH else None


def heading(term: Term) -> str:
    """What it is, with the axes and variables that it binds or cuts."""
    match term:
        case Op(name) | Var(name):
            return shortened(name)
        case Cast(_, to):
            return str(to)
        case Store():
            return term.keyword
    named = [field for field in term.field_names() if field in ("axes", *term.binders)]
    names = ", ".join(map(_text, term.gather(named)))
    return shortened(describe(term) + f"({names})" * bool(named))


def settings(term: Term) -> list[str]:
    """The lines that give its other plain fields, but for those at their defaults."""
    shown = ("axes", "level", *term.binders, *term.subterms)
    if isinstance(term, Op | Var | Cast):
        return []

    def texts() -> Iterator[str]:
        defaults = signature(type(term)).defaults
        for name, value in term.fields().items():
            if name not in shown and not isinstance(value, bytes) and value != defaults.get(name, ...):
                yield name if value is True else f"{name}={_text(value)}"

    return textwrap.wrap(" ".join(texts()), WIDTH * 2 // 3, max_lines=4, placeholder="…", break_long_words=True)


def shortened(text: str, width: int = WIDTH) -> str:
    return text if len(text) <= width else text[: width - 1] + "…"


def _text(value: Any) -> str:
    if isinstance(value, tuple):
        return f"[{','.join(map(_text, value))}]"
    return value.name if isinstance(value, Axis | Var) else str(value)


def labelled_children(term: Term) -> Iterator[tuple[str, Term]]:
    """Each child with its field's name, where there are several fields. A store's values go by their variables."""
    if isinstance(term, Store):
        for bind in term.binds:
            yield shortened(", ".join(variable.name for variable in bind.variables)), bind.value
        yield "", term.body
        return
    for name in term.subterms:
        yield from ((name * (len(term.subterms) > 1), child) for child in term.gather([name]))
