"""Questions that a traced value cannot answer by a method of its own: `type(n)`, `... is True`, and its text.

The first gets Python's answer. The others are refused where the result may depend on them.
"""

from __future__ import annotations

import threading
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from types import CodeType, FrameType
from typing import Any

from rise.ir.errors import RiseTypeError
from rise.lang.captured.bytecode import Statement, identity_tests
from rise.lang.captured.flow import Flow
from rise.lang.errors import at_line
from rise.lang.numbers import Number
from rise.lang.outlines import Fields
from rise.lang.values import TEXT_REQUESTS, Callers, Value

_CURE = "use rise.where, or make the parameter keyword-only"


class _LikeType(type):
    def __call__(cls, *args: Any, **keywords: Any) -> Any:
        if cls is not Type:
            return super().__call__(*args, **keywords)
        found = type(*args, **keywords)
        if len(args) == 1 and issubclass(found, Value):
            return args[0]._python_class()
        return Type if found is type else dict if found is Fields else found

    def __instancecheck__(cls, value: Any) -> bool:
        return isinstance(value, type) if cls is Type else super().__instancecheck__(value)

    def __subclasscheck__(cls, other: type) -> bool:
        return issubclass(other, type) if cls is Type else super().__subclasscheck__(other)


class Type(type, metaclass=_LikeType):
    """What the user's modules call `type` while they are traced. It gives the class that a value stands for."""


_LOCK = threading.Lock()
_TRACES: Counter[int] = Counter()
"""For each module's variables, by their id, how many traces have put `Type` among them."""


class Questions:
    """Follows one run of the user's code."""

    def __init__(self, is_library: Callable[[Any], bool]) -> None:
        self._is_library = is_library
        self._namespaces: list[dict[str, Any]] = []
        self.refusal: RiseTypeError | None = None
        self.texts: list[Callers] = []

    def entering(self, frame: FrameType) -> None:
        namespace = frame.f_globals
        if "type" in frame.f_code.co_names and not self._is_library(namespace.get("__name__")):
            with _LOCK:
                if namespace.setdefault("type", Type) is Type:
                    _TRACES[id(namespace)] += 1
                    self._namespaces.append(namespace)

    def leaving(self, frame: FrameType, result: Any, is_users: bool) -> None:
        """A comparison that is given to `is` either has just been returned, or is held by a variable."""
        if _is_comparison(result) and (caller := frame.f_back):
            for test in identity_tests(caller.f_code):
                if caller.f_lasti in test.offsets:
                    self._refuse(caller.f_code, test.line)
        for test in identity_tests(frame.f_code) if is_users else ():
            if _is_comparison(frame.f_locals.get(test.variable)):
                self._refuse(frame.f_code, test.line)

    def _refuse(self, code: CodeType, line: int) -> None:
        message = f"the truth of a comparison of numbers is not known when tracing, so `is` cannot test it; {_CURE}"
        self.refusal = _located(message, code, line)

    def close(self) -> None:
        with _LOCK:
            for namespace in self._namespaces:
                _TRACES[id(namespace)] -= 1
                if not _TRACES[id(namespace)]:
                    del _TRACES[id(namespace)]
                    if namespace.get("type") is Type:
                        del namespace["type"]


@contextmanager
def asking(is_library: Callable[[Any], bool]) -> Iterator[Questions]:
    questions = Questions(is_library)
    token = TEXT_REQUESTS.set(questions.texts)
    try:
        yield questions
    finally:
        TEXT_REQUESTS.reset(token)
        questions.close()
    if questions.refusal:
        raise questions.refusal


def _is_comparison(value: Any) -> bool:
    return type(value) is Number and isinstance(value, bool)


def check_text(requests: Sequence[Callers], flow: Flow) -> None:
    """Refuses a request for a traced number's text, unless some caller keeps that text from the result."""
    statements = {(own.code, each.offset): own for own in flow.statements for each in own.instructions}
    printing = {(own.code, own.line) for own in flow.statements if own.mentions("print")}

    def passes_on(statement: Statement) -> bool:
        return (
            statement in flow.live and not statement.is_dropped() and (statement.code, statement.line) not in printing
        )

    for callers in requests:
        found = list(_statements_at(callers, statements))
        if found and all(map(passes_on, found)):
            message = f"the text of a traced number is not known when tracing, so it can only be printed; {_CURE}"
            raise _located(message, found[0].code, found[0].line)


def _statements_at(callers: Callers, statements: dict[tuple[CodeType, int], Statement]) -> Iterator[Statement]:
    for code, offset in callers:
        # A caller may have come to the cache that follows its instruction.
        earlier = ((code, start) for start in range(offset, -1, -2))
        if place := next((place for place in earlier if place in statements), None):
            yield statements[place]


def _located(message: str, code: CodeType, line: int) -> RiseTypeError:
    error = RiseTypeError(at_line(message, code.co_filename, line))
    error.is_located = True  # type: ignore[attr-defined]
    return error
