"""What a function's code names, and what each of its statements reads and writes.

A name is spelt as code would reach it: `gain` for a variable, `.gain` for an attribute, `['gain']` for an item.
"""

from __future__ import annotations

import dis
import functools
import math
from dataclasses import dataclass, field, replace
from itertools import pairwise
from types import CodeType
from typing import NamedTuple, TypeAlias

Path: TypeAlias = tuple[str, ...]
"""`model.stats['calls']` is `("model", ".stats", "['calls']")`."""


def word_set(text: str) -> frozenset[str]:
    return frozenset(text.split())


_GLOBALS = ("LOAD_GLOBAL", "LOAD_NAME", "STORE_GLOBAL", "DELETE_GLOBAL")
_ATTRIBUTES = ("LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR", "IMPORT_FROM")
_WORDS = (*_ATTRIBUTES, "LOAD_CONST")
_LOADS = ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_DEREF", "LOAD_FAST")
_STORES = ("STORE_GLOBAL", "STORE_NAME", "STORE_DEREF", "STORE_FAST")
_EXITS = ("RETURN", "RAISE", "RERAISE", "YIELD")
_IDLE = ("NOP", "RESUME", "KW_NAMES", "EXTENDED_ARG", "COPY_FREE_VARS", "MAKE_CELL", "NOT_TAKEN")
_DICTS = ("BUILD_MAP", "BUILD_CONST_KEY_MAP")
_REPORTING = word_set("print pprint debug info warning warn error exception critical log next")
"""A call of one of these, whose result is dropped, passes its arguments on to nothing."""
_COLLECTING = word_set("append appendleft extend add update insert setdefault put write")
"""A call of one of these methods passes its arguments on to its object alone."""


class Names(NamedTuple):
    globals: frozenset[str]
    words: frozenset[str]
    """Those that may name attributes. One that is assigned to is spelt `gain=`. Any `IdentityTest` is `is True`."""
    imports: frozenset[str]


@functools.lru_cache(maxsize=4096)
def names_in(code: CodeType) -> Names:
    instructions = list(dis.get_instructions(code))
    global_names = {i.argval for i in instructions if i.opname in _GLOBALS}
    words = {i.argval for i in instructions if isinstance(i.argval, str) and i.opname in _WORDS}
    words |= {f"{i.argval}=" for i in instructions if i.opname == "STORE_ATTR"}
    words |= {"is True"} if identity_tests(code) else set()
    imports = {i.argval for i in instructions if i.opname == "IMPORT_NAME"}
    for inner in inner_codes(code):
        for found, more in zip((global_names, words, imports), names_in(inner), strict=True):
            found |= more
    return Names(frozenset(global_names), frozenset(words), frozenset(imports))


class IdentityTest(NamedTuple):
    """`... is True` or `... is not False`, and the instruction that gives its left side."""

    offsets: range
    variable: str
    line: int


@functools.lru_cache(maxsize=4096)
def identity_tests(code: CodeType) -> list[IdentityTest]:
    if not any(type(constant) is bool for constant in code.co_consts):
        return []
    found = [i for i in dis.get_instructions(code) if i.opname not in (*_IDLE, "COPY")]
    return [
        IdentityTest(
            range(left.offset, right.offset),
            left.argval if left.opname.startswith(_LOADS) else "",
            (left.positions and left.positions.lineno) or code.co_firstlineno,
        )
        for left, right, test in zip(found, found[1:], found[2:], strict=False)
        if test.opname == "IS_OP" and right.opname == "LOAD_CONST" and type(right.argval) is bool
    ]


@functools.lru_cache(maxsize=1024)
def last_argument(code: CodeType, offset: int) -> dis.Instruction | None:
    """The instruction that gives the call at `offset` its last argument, if it has any."""
    found = [i for i in dis.get_instructions(code) if i.opname not in (*_IDLE, "PRECALL")]
    calls = (pair for pair in pairwise(found) if pair[1].offset >= offset and pair[1].opname.startswith("CALL"))
    return next((before if call.arg or call.opname != "CALL" else None for before, call in calls), found[0])


def inner_codes(code: CodeType) -> list[CodeType]:
    return [constant for constant in code.co_consts if isinstance(constant, CodeType)]


def item_name(key: object) -> str | None:
    return f"[{key!r}]" if type(key) is str else None


@dataclass(eq=False)
class Statement:
    """A run of instructions that leaves the stack as it was, or ends in a jump."""

    code: CodeType
    instructions: list[dis.Instruction] = field(default_factory=list)
    line: int = 0
    loads: list[Path] = field(default_factory=list)
    targets: list[Path] = field(default_factory=list)
    """Where it puts what it computes."""
    escapes: bool = False
    """Whether what it computes may go anywhere else: to a caller, a test or another function."""
    only_reports: bool = False
    """As `print(n)` does."""
    only_tests: bool = False
    """Whether it is a condition that hands no argument to a function that might keep it."""
    is_branch: bool = False
    """Whether it computes the `a` of `a if test else b`."""
    branches: list[Statement] = field(default_factory=list)
    """Those whose value it goes on with."""

    def mentions(self, name: str) -> bool:
        return any(name in path for path in (*self.loads, *self.targets))

    def is_dropped(self) -> bool:
        """Whether it is a call that is made only for its effects."""
        return self.escapes and self.instructions[-1].opname == "POP_TOP"

    def looked_up(self) -> list[Path]:
        """The attributes that it may name in strings."""
        is_lookup = any(map(self.mentions, ("getattr", "attrgetter", ".attrgetter")))
        return [(f".{each.argval}",) for each in self.instructions if is_lookup and each.opname == "LOAD_CONST"]

    def reach(self, name: str) -> float:
        """How far from its end it reads a list: 2 for `a[-1] + a[-2]`, 0 for `a.append(x)`, all for `len(a)`."""
        reach: float = 0
        for place, instruction in enumerate(self.instructions):
            if name in _spellings(instruction):
                match self.instructions[place + 1 : place + 3]:
                    case [method, _] if _spellings(method) in ([".append"], [".extend"]):
                        pass
                    case [index, item] if _is_subscript(item) and type(index.argval) is int and index.argval < 0:
                        reach = max(reach, -index.argval)
                    case _:
                        return math.inf
        return reach


def _spellings(instruction: dis.Instruction) -> list[str | None]:
    argument = instruction.argval
    if instruction.opname in _ATTRIBUTES:
        return [f".{argument}"]
    if instruction.opname == "LOAD_CONST":
        return [item_name(argument)]
    return list(argument) if isinstance(argument, tuple) else [argument]


def _is_subscript(instruction: dis.Instruction) -> bool:
    return instruction.opname == "BINARY_SUBSCR" or (instruction.opname, instruction.argrepr) == ("BINARY_OP", "[]")


def statements_of(code: CodeType) -> list[Statement]:
    """In order, without those of the functions inside it."""
    reader = _Reader(code)
    for instruction in dis.get_instructions(code):
        if instruction.opname not in _IDLE:
            reader.read(instruction)
    return reader.statements


class _Reader:
    """Runs code on a stack of paths. A path that is followed further grows in place."""

    def __init__(self, code: CodeType) -> None:
        self.code = code
        self.statements: list[Statement] = []
        self._previous: dis.Instruction | None = None
        self._begin()

    def _begin(self) -> None:
        self._statement = Statement(self.code)
        self._stack: list[list[str] | None] = []
        self._loads: list[list[str]] = []
        self._callee: list[str] | None = None
        self._callee_name = ""
        self._passes_arguments = False
        self._marks = {0: (0, 0)}
        """For each depth of the stack, how many instructions and loads there were when it was last that deep."""
        self._keys: list[str | None] = []
        """For each place on the stack, the item that it became in the dict that was last built."""

    def read(self, instruction: dis.Instruction) -> None:
        name, statement = instruction.opname, self._statement
        statement.instructions.append(instruction)
        statement.line = statement.line or (instruction.positions and instruction.positions.lineno) or 0
        leaves = name.startswith(_EXITS) or instruction.opcode in dis.hasjrel
        depth = len(self._stack) + dis.stack_effect(instruction.opcode, instruction.arg, jump=False)
        stores = self._store(instruction)
        if stores:
            del self._stack[max(depth, 0) :]
        else:
            self._compute(instruction, max(depth, 0))
        if leaves or (stores and depth <= 0):
            is_plain = not (statement.escapes or statement.targets)
            statement.only_reports = is_plain and name == "POP_TOP" and depth == 0 and self._callee_name != "next"
            statement.only_tests = is_plain and depth == 0 and not self._passes_arguments
            statement.is_branch = is_plain and name == "JUMP_FORWARD" and depth == 1
            statement.escapes |= leaves or depth < 0
            statement.loads = [tuple(path) for path in self._loads if path]
            is_local_dict = name == "STORE_FAST" and self._keys and len(statement.targets) == 1
            self.statements += self._by_item() if is_local_dict and not statement.escapes else [statement]
            self._begin()
        elif name not in _DICTS or not self._keys:
            self._keys = []
            self._marks[max(depth, 0)] = len(statement.instructions), len(self._loads)
        self._previous = instruction

    def _by_item(self) -> list[Statement]:
        """`r = {"a": a, "b": b}` as `r["a"] = a; r["b"] = b`."""
        whole, parts = self._statement, []
        for place, key in enumerate(self._keys):
            begin, end = self._marks[place], self._marks[place + 1]
            loads = [tuple(path) for path in self._loads[begin[1] : end[1]] if path]
            target = (*whole.targets[0], key) if key else whole.targets[0]
            parts.append(Statement(self.code, whole.instructions[begin[0] : end[0]], whole.line, loads, [target]))
        return [*parts, replace(whole, instructions=whole.instructions[end[0] :], loads=[])]

    def _top(self, place: int) -> list[str] | None:
        return self._stack[-place] if place <= len(self._stack) else None

    def _load(self, *names: str) -> list[str]:
        self._loads.append(path := list(names))
        return path

    def _constant_item(self) -> str | None:
        key = self._top(1)
        return key[0] if key and len(key) == 1 and key[0].startswith("[") else None

    def _store(self, instruction: dis.Instruction) -> bool:
        name, argument = instruction.opname, instruction.argval
        if name.startswith(_STORES) and isinstance(argument, str):
            self._statement.targets.append((argument,))
        elif name == "STORE_ATTR":
            self._statement.targets.append((f".{argument}",))
        elif name in ("STORE_SUBSCR", "DELETE_SUBSCR"):
            self._change(self._top(2), self._constant_item())
        elif name == "POP_TOP":
            self._drop()
        elif name.startswith("STORE_"):
            self._statement.escapes = True
            self._load(*argument if isinstance(argument, tuple) else ())
        else:
            return False
        return True

    def _change(self, container: list[str] | None, item: str | None = None) -> None:
        """What is put in a local variable's container may be read under any other name."""
        if not container:
            self._statement.escapes = True
            return
        target = [*container, item] if item else [*container]
        self._statement.targets.append(tuple(target))
        if all(name.startswith("[") for name in container[1:]) and container[0] in self.code.co_varnames:
            self._statement.escapes = True
            itself = (target, [*container], [*container, ".__getitem__"])
            self._loads = [path for path in self._loads if path not in itself]

    def _drop(self) -> None:
        callee, previous = self._callee, self._previous
        if not callee or not previous or not previous.opname.startswith("CALL"):
            self._statement.escapes = True  # it may be there to raise
            return
        method = self._callee_name = callee.pop().removeprefix(".")
        if method in _COLLECTING and callee:
            self._change(callee)
        elif method not in _REPORTING or (method == "next" and "StopIteration" in self.code.co_names):
            self._statement.escapes = True
            self._statement.targets += [tuple(callee)] if callee else []
            callee.clear()

    def _compute(self, instruction: dis.Instruction, depth: int) -> None:
        name, argument, stack = instruction.opname, instruction.argval, self._stack
        results: list[list[str] | None] = [None]
        if name == "SWAP" and argument <= len(stack):
            stack[-1], stack[-argument] = stack[-argument], stack[-1]
            return
        if name == "COPY":
            copied = self._top(argument)
            results = [self._load(*copied) if copied and not copied[0].startswith("[") else copied]
        elif name == "LOAD_CONST":
            results = [[item] if (item := item_name(argument)) else None]
        elif name.startswith(_LOADS) or name == "IMPORT_NAME":
            results = [self._load(each) for each in (argument if isinstance(argument, tuple) else [argument])]
        elif name in _ATTRIBUTES:
            path = self._top(1)
            if not path or path[0].startswith("[") or name == "IMPORT_FROM":
                path = self._load()
            path.append(f".{argument}")
            results = [path, *[None] * (depth - len(stack))]
        elif _is_subscript(instruction):
            results = [self._subscripted()]
        elif name == "PRECALL":
            results = []
        elif name.startswith("CALL"):
            self._callee = next(filter(None, stack), None)
            is_length = next(filter(None, stack[depth - 1 :]), None) == ["len"]
            self._passes_arguments |= name != "CALL" or (argument > 0 and not is_length)
        elif name in _DICTS:
            is_seen_whole = depth == 1 and not self._keys and self._marks[0] == (0, 0)
            self._keys = self._keys_of_dict(name) if is_seen_whole else []
        stack += [None] * (depth - len(stack))
        stack[max(depth - len(results), 0) :] = results[-depth:] if depth else []

    def _keys_of_dict(self, opname: str) -> list[str | None]:
        if opname == "BUILD_MAP":
            keys = [key[0] if key and key[0].startswith("[") else None for key in self._stack[::2]]
            return [name for key in keys for name in (None, key)]
        return [*map(item_name, self._previous.argval)] if self._previous else []

    def _subscripted(self) -> list[str] | None:
        container, item = self._top(2), self._constant_item()
        if not container or container[0].startswith("["):
            return None
        if item:
            container.append(item)
            return container
        container.append(".__getitem__")
        return self._load(*container[:-1])
