"""Text to terms: `parse(str(term)) is term`. docs/terms.md describes the syntax, and grammar.lark is its grammar."""

from __future__ import annotations

import re
from functools import cache
from importlib.resources import files
from itertools import accumulate
from typing import Any

from rise.ir.errors import LimitError, ParseError, RiseTypeError
from rise.ir.limits import MAX_TERMS
from rise.ir.parser.fields import DEEPEST
from rise.ir.parser.terms import TermReader
from rise.ir.terms import Term

_TEXT = re.compile(r'"[^"\\\n]*(?:\\.[^"\\\n]*)*"|`[^`\n]*`|#[^\n]*')
_NOT_OPERATIONS = re.compile(r"\[[^][]*\]|=>|\(-")
_OPERATOR = re.compile(r"[-+*/%&|^<>~]+")
_PIECES_PER_TERM = 8
"""A printed term has fewer operators, brackets and commas than this, on average."""


def parse(text: str) -> Term:
    """The term that `text` spells. Raises `ParseError`, with a line and a column, or `LimitError`."""
    import lark

    if not isinstance(text, str):
        raise RiseTypeError(f"parse: expected text, found a {type(text).__name__}")
    text = re.sub(r"\r\n?", "\n", text.removeprefix("\ufeff"))
    _refuse_at_a_glance(text)
    try:
        tree = _grammar().parse(text)
    except lark.UnexpectedCharacters as error:
        raise ParseError(f"line {error.line}, column {error.column}: unexpected {error.char!r}") from None
    except lark.UnexpectedToken as error:
        found = "end of text" if error.token.type == "$END" else repr(error.token[:40])
        raise ParseError(f"line {error.line}, column {error.column}: unexpected {found}") from None
    return TermReader().whole(tree)


@cache
def _grammar() -> Any:
    import lark

    source = files(__name__).joinpath("grammar.lark").read_text("utf-8")
    return lark.Lark(source, start="block", parser="lalr", lexer="basic", lexer_callbacks={"NUMBER": _plain})


def _plain(number: Any) -> Any:
    """Otherwise `[1,000]` would be a list of two."""
    if re.match(r"0[0-9]", number):
        place = f"line {number.line}, column {number.column}"
        raise ParseError(f"{place}: {number[:40]} has a leading zero; write plain digits, with no separators")
    return number


def _refuse_at_a_glance(text: str) -> None:
    """Counts marks, since parsing a text of the largest size takes seconds."""
    code = _TEXT.sub("", text)
    pieces = sum(map(code.count, "([{,.;+-*/%&|^<>~"))
    operators = len(_OPERATOR.findall(_NOT_OPERATIONS.sub("", code)))
    if max(pieces // _PIECES_PER_TERM, operators, code.count(";")) > MAX_TERMS:
        raise LimitError(f"the text is too long: a program may have at most {MAX_TERMS} terms")
    depths = accumulate(1 if bracket in "([{" else -1 for bracket in re.findall(r"[][(){}]", code))
    if any(depth > 2 * DEEPEST for depth in depths):
        raise LimitError(f"the text nests more than {DEEPEST} deep")
