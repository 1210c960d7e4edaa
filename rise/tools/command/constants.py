"""Compile-time constants as they are typed on the command line: `radius=2`, `exact=no`, `mode=edge`."""

from __future__ import annotations

import ast
import re
from inspect import Parameter
from typing import Any

import numpy as np

from rise.ir.errors import RiseValueError
from rise.ir.types import SCALAR_TYPES
from rise.lang.specs import ElementType
from rise.tools.command.expressions import UNREADABLE, expression

_TRUTHS = dict.fromkeys(("true", "yes", "on", "1"), True) | dict.fromkeys(("false", "no", "off", "0"), False)
_DENIAL = re.compile(r"no?|f|off|none|null|nil|never|disabled?", re.IGNORECASE)
_NUMERAL = re.compile(r"[-+]?[0-9][0-9,.'_\s]*")
_THOUSANDS = re.compile(r"[-+]?[0-9]{1,3}(,[0-9]{3})+(\.[0-9]*)?")


class Word(str):
    """Text for a constant that may be meant as a truth value. As a plain string, `no` would be true."""

    def __bool__(self) -> bool:
        raise RiseValueError(f"the program asks whether {self} is true; write true or false, or \"'{self}'\" for text")


def constant(text: str, parameter: Parameter | None) -> Any:
    """A Python literal or an element type. Any other text stands for itself, unless the parameter takes no text."""
    text, parameter = text.strip() or text, parameter or Parameter("_", Parameter.KEYWORD_ONLY)
    kinds = _kinds(parameter)
    if kinds - {"None"} == {"bool"} and text != "None":
        if text.lower() not in _TRUTHS:
            raise RiseValueError("it is a truth value; write true or false")
        return _TRUTHS[text.lower()]
    if text in SCALAR_TYPES:
        return ElementType(SCALAR_TYPES[text])
    if text.lower() in ("true", "false"):
        return _TRUTHS[text.lower()]
    is_number = kinds - {"None"} in ({"int"}, {"float"}, {"int", "float"})
    if is_number and text.lower().lstrip("+-") in ("inf", "nan"):
        return float(text)
    if is_number and text != "None" and _DENIAL.fullmatch(text):
        raise RiseValueError("it is a number")
    may_be_one_number = is_number or (_THOUSANDS.fullmatch(text) and "tuple" not in kinds)
    if may_be_one_number and "," in text and _NUMERAL.fullmatch(text):
        raise RiseValueError("write a number with no commas, or a tuple in parentheses")
    try:
        return ast.literal_eval(expression(text))
    except UNREADABLE as error:
        if "str" not in kinds and (_NUMERAL.fullmatch(text) or text.startswith(("(", "[", "{"))):
            problem = error if isinstance(error, RiseValueError) else "this is not a Python literal"
            raise RiseValueError(f"{problem}; for text, write \"'{text}'\"") from None
    takes_text = "str" in kinds or (kinds == {"None"} and not _DENIAL.fullmatch(text))
    return text if not text or (takes_text and "bool" not in kinds) else Word(text)


def _kinds(parameter: Parameter) -> set[str]:
    """The names of the types that its annotation and its default have."""
    annotation, default = parameter.annotation, parameter.default
    spelled = annotation.__name__ if isinstance(annotation, type) else str(annotation)
    kinds = set() if annotation is Parameter.empty else set(re.findall(r"(\w+)\b(?!\.)", spelled))
    if default is not Parameter.empty:
        value = default.item() if isinstance(default, np.generic) else default
        kinds.add("None" if value is None else type(value).__name__)
    return kinds - {"Optional", "Union"}
