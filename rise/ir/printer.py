"""Terms as text that people and `parser` can read. docs/terms.md describes the syntax.

Any term is written as a call, from its class's keyword and fields; only the commonest have a form of their own.
"""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from typing import Any

import numpy as np

from rise.ir import syntax
from rise.ir.indexed import Read, Store
from rise.ir.lowered import Primitive
from rise.ir.sharing import Block, Sharing
from rise.ir.sizes import Axis, Binary, Expr, Size, Symbol, polynomial_text
from rise.ir.syntax import BODY, INFIX, PREFIX, signature, spell
from rise.ir.terms import Cast, Const, Get, Idx, Op, Table, Term, Tuple, Var
from rise.ir.types import ArrayType, FunctionType, Memory, ScalarType, TupleType, Type

WIDTH = 96
LARGEST_LISTED = 256
"""Tables with more elements are written in hexadecimal."""
MOST_POSITIONAL = 3

# How tightly a piece of text holds together. The levels of `INFIX` lie between the first two.
_OPEN, _UNARY, _ATOM = -1, len(INFIX), len(INFIX) + 1
_INFIX = {name: (symbol, level) for level, row in enumerate(INFIX) for symbol, name in row.items()}
_PREFIX = {name: symbol for symbol, name in PREFIX.items()}


def show(term: Term) -> str:
    return _Printer(term).text()


class _Printer:
    def __init__(self, root: Term) -> None:
        self.root = root
        self.sharing = Sharing(root)
        self.spellings: ChainMap[Any, str] = ChainMap({}, {})
        """Of the variables, axes, sizes and named terms in scope: the local ones, then those of the whole text."""
        self.visible: set[str] = set()
        self.ever_used: set[str] = set()
        self.declarations: list[str] = []
        self.let_numbers = count(1)

    def text(self) -> str:
        lines = [*self.lets(self.sharing.top), self.term(self.root)]
        return "\n".join([*self.declarations, *lines])

    # Names

    def introduce(self, thing: Any, name: str, everywhere: bool = False) -> str:
        """Brings `thing` into scope, spelled so that it hides nothing."""
        if thing not in self.spellings:
            taken = self.ever_used if everywhere else self.visible
            candidates = (spell(name) + (f"'{number}" if number > 1 else "") for number in count(1))
            self.spellings.maps[everywhere][thing] = spelling = next(text for text in candidates if text not in taken)
            self.visible.add(spelling)
            self.ever_used.add(spelling)
        return self.spellings[thing]

    @contextmanager
    def scope(self) -> Iterator[None]:
        start = len(self.spellings.maps[0])
        yield
        while len(self.spellings.maps[0]) > start:
            self.visible.remove(self.spellings.popitem()[1])

    def mention(self, name: Var | Axis | Symbol) -> str:
        """A use. A variable or axis that is not in scope is declared at the top, where nothing local is in scope."""
        if name in self.spellings:
            return self.spellings[name]
        if isinstance(name, Symbol):
            return self.introduce(name, name.name, everywhere=True)
        local, self.spellings.maps[0] = self.spellings.maps[0], {}
        self.declarations.append(f"declare {self.declare(name, everywhere=True)};")
        self.spellings.maps[0] = local
        return self.spellings[name]

    def declare(self, name: Var | Axis, everywhere: bool = False) -> str:
        if isinstance(name, Axis):
            details = f" < {self.size(name.extent)}"
        else:
            details = f": {self.type(name.declared)}" + (f" @ {self.memory(name.memory)}" if name.memory else "")
        return self.introduce(name, name.name, everywhere) + details

    # Terms

    def lets(self, block: Block | None) -> list[str]:
        lines = []
        for term in block.lets if block else ():
            text = self.term(term)
            text = _group("(", [text], ")") if isinstance(term, Store) and term.binds else text
            lines.append(f"let {self.introduce(term, f't{next(self.let_numbers)}')} = {text};")
        return lines

    def term(self, term: Term, at_least: int = _OPEN) -> str:
        text, level = (self.spellings[term], _ATOM) if term in self.spellings else self.form(term)
        return text if level >= at_least else _group("(", [text], ")")

    def form(self, term: Term) -> tuple[str, int]:
        match term:
            case Var():
                return self.mention(term), _ATOM
            case Const(scalar) | Table(scalar) if (numbers := _numbers(term)) is not None:
                return f"{scalar}({numbers})", _ATOM
            case Op(name, (left, right)) if name in _INFIX:
                symbol, level = _INFIX[name]
                first, second = self.term(left, max(level, 1)), self.term(right, level + 1)
                long = len(first.rpartition("\n")[2]) + len(second.partition("\n")[0]) > WIDTH
                return first + ("\n  " if long else " ") + f"{symbol} {second}", level
            case Op(name, (operand,)) if name in _PREFIX:
                return _PREFIX[name] + self.term(operand, _ATOM), _UNARY
            case Op(name, args) if name not in Term.classes:
                return _group(f"{name}(", [self.term(arg) for arg in args], ")"), _ATOM
            case Cast(value, to):
                return _group(f"{to}(", [self.term(value)], ")"), _ATOM
            case Tuple(items, names):
                return _tuple([self.term(item) for item in items], names), _ATOM
            case Get(value, position):
                assert isinstance(value.type, TupleType)
                names = value.type.names
                return f"{self.term(value, _ATOM)}.{spell(names[position]) if names else position}", _ATOM
            case Read(array, indices):
                opening = self.term(array, _ATOM) + "["
                subscripts = [self.size(i.value) if isinstance(i, Idx) else self.term(i) for i in indices]
                return _group(opening, subscripts, "]"), _ATOM
            case Store(binds) if binds:
                with self.scope():
                    return "\n".join(self.store(term)), _OPEN
        with self.scope():
            return self.call(term), _OPEN if BODY in term.subterms else _ATOM

    def store(self, term: Store) -> Iterator[str]:
        for position, bind in enumerate(term.binds):
            yield from self.lets(self.sharing.blocks[term, position])
            value = self.term(bind.value, _ATOM if isinstance(bind.value, Store) else _OPEN)
            head = f"store {', '.join(map(self.declare, bind.variables))} ="
            yield _continued(head, value) + ";"
        yield from self.lets(self.sharing.blocks[term, len(term.binds)])
        yield self.term(term.body, _ATOM if isinstance(term.body, Store) else _OPEN)

    def call(self, term: Term) -> str:
        form, fields = signature(type(term)), term.fields()
        labelled = len(form.positional) > MOST_POSITIONAL
        optional = [name for name, default in form.defaults.items() if fields[name] != default and name != BODY]
        arguments = []
        for name in (*form.positional, *optional):
            items = self.field(term, name)
            if name == form.spread and not labelled:
                arguments += items
            else:
                text = _group("[", items, "]") if isinstance(fields[name], tuple) else items[0]
                arguments.append(f"{name}={text}" if labelled or name in optional else text)
        head = _group(f"{term.keyword}(", arguments, ")")
        return _continued(f"{head} =>", self.field(term, BODY)[0]) if BODY in fields else head

    def field(self, term: Term, name: str) -> list[str]:
        """The text of each item of a field that is a tuple, or else of the field itself."""
        value = getattr(term, name)
        if name not in term.subterms or value is None:
            return [self.value(item) for item in (value if isinstance(value, tuple) else [value])]
        texts = []
        first = len(term.gather(term.subterms[: term.subterms.index(name)]))
        for position, child in enumerate(term.gather([name]), first):
            with self.scope():
                texts.append("\n".join([*self.lets(self.sharing.blocks.get((term, position))), self.term(child)]))
        return texts

    # Everything else that a field may hold

    def value(self, value: Any) -> str:
        match value:
            case None | bool():
                return str(value).lower()
            case str():
                return syntax.quote(value)
            case bytes():
                return f'x"{value.hex()}"'
            case tuple():
                return _group("[", [self.value(item) for item in value], "]")
            case Var():
                return self.declare(value)
            case Axis() if value not in self.spellings:
                return self.declare(value)
            case Primitive(name):
                return spell(name)
            case Memory():
                return self.memory(value)
            case ScalarType() | ArrayType() | TupleType() | FunctionType():
                return self.type(value)
        return self.size(value)

    def type(self, type_: Type) -> str:
        match type_:
            case ArrayType(size, element):
                return f"[{self.size(size)}]{self.type(element)}"
            case TupleType(items, names):
                return _tuple([self.type(item) for item in items], names)
            case FunctionType(params, result):
                return f"function({', '.join(map(self.type, (*params, result)))})"
        return type_.name

    def memory(self, memory: Memory) -> str:
        settings = []
        for name, default in signature(Memory).defaults.items():
            value = getattr(memory, name)
            if value != default:
                text = f"[{', '.join(map(self.size, value))}]" if isinstance(value, tuple) else self.value(value)
                settings.append(f"{name}={text}")
        return spell(memory.space) + (f"({', '.join(settings)})" if settings else "")

    def size(self, size: Size) -> str:
        match size:
            case Symbol() | Axis():
                return self.mention(size)
            case Binary(operator, left, right) if operator.isalpha():
                return f"{operator}({self.size(left)}, {self.size(right)})"
            case Binary(operator, left, right):
                return f"{self.factor(left)} {operator} {self.factor(right)}"
            case Expr():
                return polynomial_text(size, self.factor)
        return str(size)

    def factor(self, size: Size) -> str:
        bare = isinstance(size, int | Symbol | Axis) or (isinstance(size, Binary) and size.operator.isalpha())
        return self.size(size) if bare else f"({self.size(size)})"


def _numbers(term: Const | Table) -> str | None:
    """The constant in decimal, if that reads back to the same bits."""
    array = np.asarray(term.value)
    if isinstance(term, Table) and not (array.ndim and 0 < array.size <= LARGEST_LISTED):
        return None
    if term.scalar.kind == "f":
        texts = [str(number) for number in array.flat]
        with np.errstate(all="ignore"):
            read = np.array([*map(float, texts)]).astype(array.dtype)
    else:
        texts = [str(number).lower() for number in array.ravel().tolist()]
        read = np.array(array.tolist(), array.dtype)
    if read.tobytes() != array.tobytes() or (isinstance(term, Const) and term.scalar.kind == "b" and term.bits > 1):
        return None
    for length in reversed(array.shape):
        texts = [f"[{', '.join(texts[start : start + length])}]" for start in range(0, len(texts), length)]
    return texts[0]


def _indent(text: str) -> str:
    return "  " + text.replace("\n", "\n  ")


def _group(opening: str, items: Sequence[str], closing: str) -> str:
    """On one line if it fits, and otherwise with a line for each item."""
    flat = ", ".join(items)
    if not items or ("\n" not in flat and len(opening.rpartition("\n")[2]) + len(flat) <= WIDTH):
        return opening + flat + closing
    return "\n".join([opening, _indent(",\n".join(items)), closing])


def _continued(head: str, rest: str) -> str:
    fits = "\n" not in rest and len(head.rpartition("\n")[2]) + len(rest) <= WIDTH
    return f"{head} {rest}" if fits else f"{head}\n{_indent(rest)}"


def _tuple(items: Sequence[str], names: Sequence[str] | None) -> str:
    if names is None:
        return _group("(", [f"{items[0]},"] if len(items) == 1 else items, ")")
    return _group("{", [f"{spell(name)}: {item}" for name, item in zip(names, items, strict=True)], "}")
