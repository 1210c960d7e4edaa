"""What the printer and the parser agree on. docs/terms.md describes the syntax."""

from __future__ import annotations

import dataclasses
import json
import re
from dataclasses import dataclass
from functools import cache
from typing import Any, get_origin, get_type_hints

from rise.ir.sizes import Expr

# From the loosest to the tightest, as in Python.
INFIX = (
    {"==": "equal", "!=": "not_equal", "<": "less", "<=": "less_equal", ">": "greater", ">=": "greater_equal"},
    {"|": "bitwise_or"},
    {"^": "bitwise_xor"},
    {"&": "bitwise_and"},
    {"<<": "left_shift", ">>": "right_shift"},
    {"+": "add", "-": "subtract"},
    {"*": "multiply", "/": "divide", "//": "floor_divide", "%": "remainder"},
)
PREFIX = {"-": "negative", "~": "invert"}
WORDS = {"true": True, "false": False, "none": None, "inf": float("inf"), "nan": float("nan")}
RESERVED = frozenset({*WORDS, "let", "declare", "store"})
BODY = "body"
"""The field that is written after `=>`."""

DEEPEST_PRINTED = 64
"""The printer nests terms no deeper than this: it names them instead."""

_PLAIN = re.compile(r"[^\W\d]\w*")


def spell(name: str) -> str:
    """A name as it is written: bare if it is an identifier, and otherwise a JSON string between backticks."""
    if _PLAIN.fullmatch(name) and name not in RESERVED:
        return name
    return "`" + quote(name)[1:-1].replace("`", "\\u0060") + "`"


def unspell(text: str) -> str:
    """The name that `text` spells, without the `'2` that tells two things of one name apart."""
    return unquote(text[: text.rindex("`") + 1]) if text[0] == "`" else str(text).partition("'")[0]


def quote(text: str) -> str:
    plain = json.dumps(text, ensure_ascii=False)
    return plain if plain.isprintable() else "".join(map(_escaped, plain))


def _escaped(character: str) -> str:
    code = ord(character)
    return character if character.isprintable() else f"\\u{code:04x}" if code <= 0xFFFF else f"\\U{code:08x}"


def unquote(text: str) -> str:
    """The inverse of `quote`. Raises ValueError for an unknown escape."""
    # One escape at a time, since JSON would merge two surrogates into another character.
    return re.sub(r"\\(?:U[0-9a-f]{8}|u....|.)", lambda match: _unescaped(match[0]), text[1:-1])


def _unescaped(escape: str) -> str:
    return chr(min(int(escape[2:], 16), 0x110000)) if escape[1] == "U" else str(json.loads(f'"{escape}"'))


@dataclass(frozen=True)
class Signature:
    """How a dataclass is written as a call."""

    annotations: dict[str, Any]
    defaults: dict[str, Any]
    positional: tuple[str, ...]
    """The fields that have no default, but for the body."""
    spread: str | None
    """The last positional field if it is a tuple: its items are the remaining arguments."""


@cache
def signature(cls: type) -> Signature:
    hints = get_type_hints(cls, localns={"Size": int | Expr, "Expr": Expr})
    fields = dataclasses.fields(cls)
    defaults = {field.name: field.default for field in fields if field.default is not dataclasses.MISSING}
    positional = tuple(field.name for field in fields if field.name not in defaults and field.name != BODY)
    spread = positional[-1] if positional and get_origin(hints[positional[-1]]) is tuple else None
    return Signature({field.name: hints[field.name] for field in fields}, defaults, positional, spread)
