"""Reads terms from lark's tree."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from rise.ir import calls, lowered, patterns  # noqa: F401 (they define terms)
from rise.ir.errors import LimitError, ParseError, RiseError
from rise.ir.indexed import Bind, Read, Store
from rise.ir.limits import MAX_TERMS
from rise.ir.operations import OPERATIONS
from rise.ir.parser.fields import SIZE_FUNCTIONS, FieldReader, Node, children_of, kind
from rise.ir.syntax import INFIX, PREFIX, WORDS, signature, unspell
from rise.ir.terms import Cast, Const, Get, Idx, Op, Term, Tuple, const, table
from rise.ir.types import SCALAR_TYPES, ScalarType, TupleType

_OPERATORS = {symbol: (level, name) for level, row in enumerate(INFIX) for symbol, name in row.items()}


class TermReader(FieldReader):
    def __init__(self) -> None:
        super().__init__()
        self.terms: set[Term] = set()

    def whole(self, node: Node) -> Term:
        try:
            return self.term(node)
        except RecursionError:
            raise LimitError(f"{self.place()}: the text nests too deeply") from None
        except LimitError as error:
            raise LimitError(f"{self.place()}: {error}") from None
        except (RiseError, ValueError, OverflowError) as error:
            raise ParseError(f"{self.place()}: {error}") from None

    def place(self) -> str:
        return f"line {self.at.line}, column {self.at.column}" if self.at else "line 1, column 1"

    def counted(self, term: Term) -> Term:
        self.terms.add(term)
        if len(self.terms) > MAX_TERMS:
            raise LimitError(f"a program may have at most {MAX_TERMS} terms")
        if isinstance(term, Const) and not 0 <= term.bits < 1 << 8 * term.scalar.bytes:
            self.fail(f"{term.bits} are not the bits of a {term.scalar}")
        self.measured(term.type)
        return term

    def field(self, cls: Any, name: str, node: Node) -> Any:
        if name in getattr(cls, "subterms", ()):
            return self.annotated(node, signature(cls).annotations[name], lambda item, _: self.term(item))
        return super().field(cls, name, node)

    def term(self, node: Node) -> Term:
        if self.look(node) == "NAME":
            found = self.names.get(node)
            if not isinstance(found, Term):
                self.fail(f"{node} is not declared" if found is None else f"write the axis {node} as index({node})")
            return found
        if kind(node) == "statements":
            return self.statements(node.children[:-1], node.children[-1])
        with self.nested(), self.scope():
            match kind(node), children_of(node):
                case "call", _:
                    return self.counted(self.call(node))
                case "with_body", [call, body] if call.children[0] in Term.classes:
                    return self.counted(self.construct(Term.classes[call.children[0]], call, body))
                case "chain", children:
                    return self.chain(children)
                case "unary", [*symbols, operand]:
                    term = self.term(operand)
                    for self.at in reversed(symbols):
                        term = self.counted(Op(PREFIX[self.at], (term,)))
                    return term
                case "postfix", [first, *suffixes]:
                    term = self.term(first)
                    for suffix in suffixes:
                        term = self.counted(self.suffixed(term, suffix))
                    return term
                case "tuple", items:
                    return self.counted(Tuple(tuple(map(self.term, items))))
                case "record", fields:
                    values = tuple([self.term(field.children[1]) for field in fields])
                    return self.counted(Tuple(values, self.field_names(fields)))
                case "NUMBER", _:
                    self.fail(f"a number needs its type, as in f32({node})")
        return self.fail("expected a term")

    def statements(self, statements: Sequence[Node], result: Node) -> Term:
        binds = []
        with self.scope():
            for statement in statements:
                match statement.data, statement.children:
                    case "let", [name, value]:
                        self.define(name, self.term(value))
                    case "declare", [item]:
                        self.declaration(item)
                    case "store", [word, *variables, value]:
                        stored = self.term(value)
                        declared = tuple(map(self.declaration, variables))
                        self.at = word
                        binds.append(Bind(declared, stored))
            body = self.term(result)
        return self.counted(Store(tuple(binds), body)) if binds else body

    def call(self, node: Node) -> Any:
        name, *arguments = node.children
        if name in Term.classes:
            return self.construct(Term.classes[name], node)
        if name in OPERATIONS:
            args = tuple(map(self.term, arguments))
            self.at = name
            return Op(str(name), args)
        if name not in SCALAR_TYPES:
            self.fail(f"there is no pattern, operation or type named {name}")
        if len(arguments) != 1:
            self.fail(f"{name} takes one argument")
        scalar, (argument,) = SCALAR_TYPES[name], arguments
        if kind(argument) == "list":
            return table(self.numbers(argument, scalar))
        if _literal(argument) is not None:
            return const(self.numbers(argument, scalar), scalar)
        return Cast(self.term(argument), scalar)

    def numbers(self, node: Node, scalar: ScalarType) -> Any:
        if self.look(node) == "list":
            with self.nested():
                rows = [self.numbers(child, scalar) for child in node.children]
            if len({row.shape for row in rows}) > 1:
                self.fail("the rows of a table differ in length")
            return np.array(rows, scalar.dtype)
        text = _literal(node) or self.fail("expected a number")
        if scalar.kind == "f" and text not in ("true", "false"):
            with np.errstate(over="ignore"):
                return np.array(float(text)).astype(scalar.dtype)
        if scalar.kind == "b" and text in ("true", "false"):
            return np.array(WORDS[text])
        if scalar.kind not in "iu" or not text.lstrip("-").isdigit():
            self.fail(f"{text} is not a value of {scalar}")
        return np.array(int(text), scalar.dtype)

    def chain(self, children: Sequence[Node]) -> Term:
        operands = [self.term(children[0])]
        pending: list[Node] = []

        def apply_down_to(level: int) -> None:
            while pending and _OPERATORS[pending[-1]][0] >= level:
                self.at = pending.pop()
                operands[-2:] = [self.counted(Op(_OPERATORS[self.at][1], tuple(operands[-2:])))]

        for symbol, operand in zip(children[1::2], children[2::2], strict=True):
            apply_down_to(_OPERATORS[symbol][0])
            pending.append(symbol)
            operands.append(self.term(operand))
        apply_down_to(0)
        return operands[0]

    def suffixed(self, term: Term, suffix: Node) -> Term:
        match self.look(suffix):
            case "POSITION":
                return Get(term, int(suffix[1:]))
            case "NAME":
                names = term.type.names if isinstance(term.type, TupleType) else None
                if not names or unspell(suffix) not in names:
                    self.fail(f"{term.type} has no field {suffix}")
                return Get(term, names.index(unspell(suffix)))
        indices = [Idx(self.size(node)) if self.is_size(node) else self.term(node) for node in suffix.children]
        return Read(term, tuple(indices))

    def is_size(self, node: Node) -> bool:
        """Whether a subscript is a size and not a term, which its first operand shows."""
        while kind(node) in ("chain", "unary"):
            node = node.children[0 if kind(node) == "chain" else -1]
        if kind(node) == "NAME":
            return not isinstance(self.names.get(node), Term)
        return kind(node) == "NUMBER" or (kind(node) == "call" and node.children[0] in SIZE_FUNCTIONS)


def _literal(node: Node) -> str | None:
    sign, node = ("-", node.children[1]) if kind(node) == "unary" and node.children[:-1] == ["-"] else ("", node)
    return sign + node if kind(node) == "NUMBER" or (kind(node) == "NAME" and node in WORDS) else None
