"""Reads what a term's fields hold, other than subterms: sizes, types, variables and plain values.

A node is a token or a tree of lark's. A field's annotation says how its node is to be read.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from types import NoneType, UnionType
from typing import Any, NoReturn, TypeAlias, Union, get_args, get_origin

from rise.ir import sizes, syntax
from rise.ir.errors import LimitError, RiseValueError
from rise.ir.limits import MAX_NESTING, MAX_RANK, MAX_TERMS
from rise.ir.lowered import Primitive
from rise.ir.sizes import Axis, Binary, Expr, Polynomial, Size, Symbol
from rise.ir.syntax import BODY, WORDS, signature, unspell
from rise.ir.terms import Var
from rise.ir.traverse import postorder
from rise.ir.types import SCALAR_TYPES, ArrayType, FunctionType, Memory, TupleType, Type, shape_of

Node: TypeAlias = Any

DEEPEST = max(MAX_NESTING, syntax.DEEPEST_PRINTED) + MAX_RANK
LONGEST_SIZE = 1000
"""The most numbers, names and operators in one size, once it is multiplied out."""
SIZE_FUNCTIONS = ("min", "max", "exact")


def kind(node: Node) -> str:
    return node.type if isinstance(node, str) else node.data  # type: ignore[attr-defined, no-any-return]


def children_of(node: Node) -> list[Node]:
    return getattr(node, "children", [])


class FieldReader:
    def __init__(self) -> None:
        self.names: dict[str, Any] = {}
        """The variable, axis or term that each spelling means here."""
        self.hidden: list[tuple[str, Any]] = []
        self.at: Node = None
        """The token that an error points to."""
        self.depth = 0
        self.measures: dict[Any, tuple[int, int]] = {}

    def fail(self, message: str) -> NoReturn:
        raise RiseValueError(message)

    def look(self, node: Node) -> str:
        """The node's kind. Errors now point to its first token."""
        first = node
        while not isinstance(first, str) and first.children:
            first = first.children[0]
        self.at = first if isinstance(first, str) else self.at
        return kind(node)

    @contextmanager
    def nested(self) -> Iterator[None]:
        self.depth += 1
        if self.depth > DEEPEST:
            raise LimitError(f"the text nests more than {DEEPEST} deep")
        yield
        self.depth -= 1

    @contextmanager
    def scope(self) -> Iterator[None]:
        start = len(self.hidden)
        yield
        while len(self.hidden) > start:
            spelling, self.names[spelling] = self.hidden.pop()

    def define(self, spelling: str, meaning: Any) -> Any:
        if spelling in WORDS:
            self.fail(f"{spelling} is a reserved word; write `{spelling}`")
        self.hidden.append((spelling, self.names.get(spelling)))
        self.names[spelling] = meaning
        return meaning

    # Calls

    def construct(self, cls: Any, call: Node, body: Node = None, **given: Any) -> Any:
        """The dataclass instance that `call` spells. Arguments are read in the order written, for their names' sake."""
        form, (head, *arguments) = signature(cls), call.children
        unfilled = [name for name in form.positional if name not in given]
        nodes: dict[str, Any] = {}
        for argument in arguments:
            if self.look(argument) == "labelled":
                name, argument = argument.children
            elif unfilled == [form.spread] and isinstance(nodes.setdefault(unfilled[0], []), list):
                nodes[unfilled[0]].append(argument)
                continue
            else:
                name = unfilled.pop(0) if unfilled else self.fail(f"{head} has too many arguments")
            if name in nodes or name in given or name not in form.annotations or name == BODY:
                self.fail(f"{head} takes no {'second ' * (name in nodes)}argument named {name}")
            nodes[str(name)] = argument
        if form.spread:
            nodes.setdefault(form.spread, [])
        if body is not None:
            nodes[BODY] = body if BODY in form.annotations else self.fail(f"{head} takes no body")
        for name, node in nodes.items():
            given[name] = self.field(cls, name, node)
        self.at = head
        if missing := [name for name in form.annotations if name not in given and name not in form.defaults]:
            self.fail(f"{head} needs {', '.join(missing)}")
        return cls(**given)

    def field(self, cls: Any, name: str, node: Node) -> Any:
        return self.annotated(node, signature(cls).annotations[name], self.value)

    def annotated(self, node: Node, annotation: Any, read: Callable[[Node, tuple[type, ...]], Any]) -> Any:
        """Reads the optional values and tuples that `annotation` allows, with `read` for what is in them."""
        options = get_args(annotation) if get_origin(annotation) in (UnionType, Union) else (annotation,)
        if NoneType in options and isinstance(node, str) and node == "none":
            return None
        tuples = [get_args(option) for option in options if get_origin(option) is tuple]
        if tuples and (isinstance(node, list) or self.look(node) == "list"):
            nodes = node if isinstance(node, list) else node.children
            items = tuples[0][:1] * len(nodes) if tuples[0][-1] is ... else tuples[0]
            if len(items) != len(nodes):
                self.fail(f"expected a list of {len(items)}")
            return tuple([self.annotated(*pair, read) for pair in zip(nodes, items, strict=True)])
        classes = tuple(option for option in options if get_origin(option) is None and option is not NoneType)
        found = read(node, classes) if classes else self.fail("expected a list")
        if not isinstance(found, classes):
            self.look(node)
            self.fail(f"expected {' or '.join(option.__name__ for option in classes)}")
        return found

    def value(self, node: Node, classes: tuple[type, ...]) -> Any:
        def allows(base: Any) -> bool:
            return any(issubclass(option, base) for option in classes)

        match self.look(node):
            case "STRING":
                return syntax.unquote(node)
            case "BYTES":
                return bytes.fromhex(node[2:-1])
            case "NAME" if bool in classes and node in ("true", "false"):
                return WORDS[node]
            case "NAME" if allows(Primitive):
                return Primitive.declared.get(unspell(node)) or self.fail(f"no primitive is declared as {node}")
            case "NAME" if allows(Var):
                return self.names.get(node)
            case "NAME" | "call" if allows(Memory):
                return self.memory(node)
        if allows(Var) or (allows(Expr) and _declares_axis(node)):
            return self.declaration(node)
        if allows(Type):
            return self.type(node)
        return self.size(node) if allows(Expr | int) else None

    def declaration(self, node: Node) -> Any:
        """`name: type @ memory`, or `name < extent`."""
        if self.look(node) == "variable":
            name, type_, *memory = node.children
            return self.define(name, Var(unspell(name), self.type(type_), *map(self.memory, memory)))
        if not _declares_axis(node):
            self.fail("expected `name: type` or `name < extent`")
        name, _, *extent = node.children
        return self.define(name, self.measured(Axis(unspell(name), self.sum(extent))))

    def memory(self, node: Node) -> Any:
        if self.look(node) == "NAME":
            return Memory(unspell(node))
        return self.construct(Memory, node, space=unspell(node.children[0]))

    # Types and sizes

    def type(self, node: Node) -> Any:
        with self.nested():
            match self.look(node), children_of(node):
                case "NAME", _ if node in SCALAR_TYPES:
                    return SCALAR_TYPES[node]
                case "array_type", [size, element]:
                    return self.measured(ArrayType(self.length(size), self.type(element)))
                case "tuple", items:
                    return self.measured(TupleType(tuple(map(self.type, items))))
                case "record", fields:
                    types = tuple([self.type(field.children[1]) for field in fields])
                    return self.measured(TupleType(types, self.field_names(fields)))
                case "call", ["function", *params, result]:
                    return self.measured(FunctionType(tuple(map(self.type, params)), self.type(result)))
        return self.fail("expected a type")

    def field_names(self, fields: Sequence[Node]) -> tuple[str, ...]:
        names = tuple(unspell(field.children[0]) for field in fields)
        return names if len(set(names)) == len(names) else self.fail("a record names one field twice")

    def length(self, node: Node) -> Size:
        size = self.size(node)
        return size if not isinstance(size, int) or size >= 0 else self.fail(f"the length {size} is negative")

    def size(self, node: Node) -> Size:
        """Divisions and extremes are kept as written, so that stored text outlives changes to the simplifier."""
        with self.nested():
            match self.look(node), children_of(node):
                case "NUMBER", _ if node.isdigit():
                    return int(node)
                case "NAME", _ if isinstance(self.names.get(node), Axis | NoneType) and node not in WORDS:
                    return self.names.get(node) or Symbol(unspell(node))
                case "unary", [*signs, operand] if "~" not in signs:
                    return self.size(operand) * (-1 if len(signs) % 2 else 1)
                case "chain", children:
                    return self.sum(children)
                case "call", [function, left, right] if function in SIZE_FUNCTIONS:
                    return self.binary(str(function), self.size(left), self.size(right))
        return self.fail("expected a size")

    def sum(self, chain: Sequence[Node]) -> Size:
        products: list[Size] = []
        signs: list[int] = []
        for operator, node in zip(("+", *chain[1::2]), chain[::2], strict=True):
            operand = self.size(node)
            if operator in ("+", "-"):
                products.append(operand)
                signs.append(-1 if operator == "-" else 1)
            elif operator == "*":
                products[-1] = self.measured(products[-1] * operand)
            elif operator in ("//", "%"):
                products[-1] = self.binary(str(operator), products[-1], operand)
            else:
                self.at = operator
                self.fail(f"a size has no operator {operator}")
        return self.measured(sizes.total(product * sign for product, sign in zip(products, signs, strict=True)))

    def binary(self, operator: str, left: Size, right: Size) -> Size:
        if operator not in ("min", "max") and isinstance(right, int) and right <= 0:
            self.fail(f"the divisor {right} is not positive")
        if isinstance(left, int) and isinstance(right, int):
            return sizes.combine(operator, left, right)
        return self.measured(Binary(operator, left, right))

    def measured(self, root: Any) -> Any:
        """Refuses a type or a size that is too large or too deep: a short text can double one again and again."""
        for node in postorder(root, children=lambda node: () if node in self.measures else _parts(node)):
            if node not in self.measures:
                parts = [self.measures[part] for part in _parts(node)]
                weight = 1 + (0 if isinstance(node, Axis) else sum(weight for weight, _ in parts))
                depth = 1 + max((depth for _, depth in parts), default=0)
                self.measures[node] = weight, depth
                if isinstance(node, ArrayType) and len(shape_of(node)) > MAX_RANK:
                    raise LimitError(f"an array may have at most {MAX_RANK} axes")
                too_long = isinstance(node, int) and abs(node) >= 1 << 256
                if too_long or depth > DEEPEST or weight > (LONGEST_SIZE if isinstance(node, Expr) else MAX_TERMS):
                    raise LimitError(f"this {'size' if isinstance(node, Expr | int) else 'type'} is too large")
        return root


def _declares_axis(node: Node) -> bool:
    return kind(node) == "chain" and kind(node.children[0]) == "NAME" and node.children[1] == "<"


def _parts(node: Any) -> Sequence[Any]:
    match node:
        case ArrayType(size, element):
            return size, element
        case TupleType(items):
            return items
        case FunctionType(params, result):
            return *params, result
        case Axis(_, extent):
            return (extent,)
        case Binary(_, left, right):
            return left, right
        case Polynomial(terms):
            return [part for atoms, coefficient in terms for part in (coefficient, *atoms)]
    return ()
