"""A derivation with the term after each step, and what the step changed."""

from __future__ import annotations

import difflib
import html
from collections.abc import Iterator
from typing import Any, NamedTuple

from rise.ir.terms import Term
from rise.strategies.derivation import Step

_COLOURS = {"+": "rgba(0, 160, 0, 0.18)", "-": "rgba(220, 0, 0, 0.15)"}


class Change(NamedTuple):
    step: Step
    before: Term
    term: Term
    title: str
    """Of the step's kernel."""

    @property
    def difference(self) -> str:
        """Lines that went, with `-`, and lines that came, with `+`. One that only moved sideways is not listed."""
        old, new = _lines(self.before), _lines(self.term)
        matcher = difflib.SequenceMatcher(None, [*map(str.strip, old)], [*map(str.strip, new)], False)
        changes = (change[1:] for change in matcher.get_opcodes() if change[0] != "equal")
        return "\n".join(
            f"{sign} {x}" for a, b, c, d in changes for sign, own in (("-", old[a:b]), ("+", new[c:d])) for x in own
        )

    def __repr__(self) -> str:
        return f"{self.step}\n{self.difference}"


def _lines(term: Term) -> list[str]:
    return [line for line in str(term).splitlines() if not line.startswith("declare ")]


class History(list[Change]):
    """It prints each kernel's first term, and then each step with its difference."""

    def __getitem__(self, index: Any) -> Any:
        return History(super().__getitem__(index)) if isinstance(index, slice) else super().__getitem__(index)

    def _sections(self) -> Iterator[tuple[str, str, Term]]:
        for number, change in enumerate(self):
            if not number or change.title != self[number - 1].title:
                yield change.title, "\n".join(f"  {line}" for line in _lines(change.before)), change.before
            yield f"{number + 1}. {' '.join(str(change.step).split())}", change.difference, change.term

    def __repr__(self) -> str:
        return "\n\n".join(f"{heading}\n{text}" for heading, text, _ in self._sections())

    def _repr_html_(self) -> str:
        def coloured(line: str) -> str:
            return f'<span style="background: {_COLOURS.get(line[:1], "none")}">{html.escape(line)}</span>\n'

        return "".join(
            f"<b>{html.escape(heading)}</b><pre>{''.join(map(coloured, text.splitlines()))}</pre>"
            f"<details><summary>the whole term</summary><pre>{html.escape(str(term))}</pre></details>"
            for heading, text, term in self._sections()
        )
