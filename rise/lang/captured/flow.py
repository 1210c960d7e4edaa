"""Which of the names in a function's code its result may depend on."""

from __future__ import annotations

import bisect
import functools
from collections import defaultdict
from collections.abc import Container, Hashable, Iterable, Iterator
from types import CodeType

from rise.lang.captured.bytecode import Path, Statement, inner_codes, statements_of

_APPENDING = (".append", ".appendleft", ".extend", ".add")
_LISTING = frozenset({"vars", "__dict__", "asdict", "astuple"})


class Flow:
    """Which names may reach a result. After `n += 1` or `log.append(n)` alone, neither `n` nor `log` does.

    It goes by spelling, and so errs towards saying that a name is used. With `executed`, other code is left out.
    """

    def __init__(self, codes: Iterable[CodeType], executed: Container[CodeType] | None = None) -> None:
        found = (statement for code in codes for statement in _statements(code))
        self.statements = [statement for statement in found if executed is None or statement.code in executed]
        self.live: set[Statement] = set()
        self.used: set[str] = set()
        self.used_whole: set[str] = set()
        """Without those of which only items with constant names are taken."""
        self.appended_to: set[str] = set()
        """As in `log.append(x) or x`. That reads nothing, if the name stands for one of Python's collections."""
        self._writers: dict[str, list[Statement]] = defaultdict(list)
        self._item_writers: dict[str, list[Statement]] = defaultdict(list)
        for statement in self.statements:
            for target in statement.targets:
                self._writers[target[-1]].append(statement)
                while target[-1].startswith("[") and (target := target[:-1]):
                    self._item_writers[target[-1]].append(statement)
        pending = [statement for statement in self.statements if statement.escapes]
        while pending:
            if (statement := pending.pop()) not in self.live:
                self.live.add(statement)
                paths = [*statement.loads, *statement.looked_up()]
                pending += [*statement.branches, *(writer for path in paths for writer in self._use(path))]

    def _use(self, path: Path) -> Iterator[Statement]:
        for name, following in zip(path, (*path[1:], ""), strict=True):
            self.used.add(name)
            yield from self._writers.pop(name, ())
            if name.removeprefix(".") in _LISTING:
                for attribute in [each for each in self._writers if each.startswith(".")]:
                    yield from self._writers.pop(attribute)
            if following in _APPENDING:
                self.appended_to.add(name)
            elif not following.startswith("["):
                self.used_whole.add(name)
                yield from self._item_writers.pop(name, ())


@functools.lru_cache(maxsize=1024)
def _statements(code: CodeType) -> tuple[Statement, ...]:
    statements = statements_of(code)
    _follow_jumps(statements)
    return (*statements, *(statement for inner in inner_codes(code) for statement in _statements(inner)))


def _follow_jumps(statements: list[Statement]) -> None:
    """Finds the jumps that pass nothing on to a result.

    Those are the test in `if slow: print(...)`, and the first branch of `t = a if test else b` unless `t` is used.
    """
    ends = [statement.instructions[-1].offset for statement in statements]
    # For each statement, the first from there on that does more than report.
    next_deed: list[Hashable] = [*range(len(statements) + 1)]
    for number, statement in reversed(list(enumerate(statements))):
        last = statement.instructions[-1]
        if last.opname.startswith("RETURN"):
            # Python gives each branch its own copy of a short `return`.
            next_deed[number] = tuple((each.opname, repr(each.argval)) for each in statement.instructions)
        elif statement.only_reports:
            next_deed[number] = next_deed[number + 1]
        elif "JUMP" in last.opname:
            target = bisect.bisect_left(ends, last.argval)
            if last.opname.startswith("POP_JUMP"):
                if statement.only_tests and next_deed[target] == next_deed[number + 1] and target > number:
                    statement.escapes, next_deed[number] = False, next_deed[target]
            elif len(statement.instructions) == 1:
                next_deed[number] = next_deed[target] if target > number else ("back to", target)
            elif statement.is_branch and statements[target].instructions[-1].opname.startswith("STORE"):
                statement.escapes = False
                statements[target].branches.append(statement)
