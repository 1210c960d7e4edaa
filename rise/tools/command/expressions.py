"""Words of the command line as Python expressions, which are never run."""

from __future__ import annotations

import ast
import re
import warnings

from rise.ir.errors import RiseValueError

UNREADABLE = (SyntaxError, ValueError, TypeError, RecursionError, MemoryError)
_STRING = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\"""")
_LEADING_ZERO = re.compile(r"(?<![\w.])(?<![0-9.][eE][-+])0[0-9_]+")


def expression(text: str) -> ast.expr:
    """Python reads `1,000` as two numbers, so a leading zero is refused."""
    if found := _LEADING_ZERO.search(_STRING.sub("''", text)):
        raise RiseValueError(f"{found[0]} has a leading zero; write plain digits, with no separators")
    with warnings.catch_warnings(action="ignore"):
        return ast.parse(text.strip(), mode="eval").body
