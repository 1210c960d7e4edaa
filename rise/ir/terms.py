"""The typed lambda calculus: what all terms share, and the scalar terms.

Terms are hash-consed DAGs. A term checks its own type when it is built, so an ill-typed one cannot exist.
`patterns` has the terms that users write, `indexed` the normal form, and `lowered` the schedules.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Self, TypeAlias, dataclass_transform

import numpy as np

from rise.ir import sizes
from rise.ir.errors import RiseTypeError, ShapeError
from rise.ir.interning import Interned
from rise.ir.operations import result_type
from rise.ir.pictured import Pictured
from rise.ir.sizes import Axis, Size
from rise.ir.types import BOOL, I64, FunctionType, Memory, ScalarType, TupleType, Type, array_of, type_of_dtype

Name: TypeAlias = "Var | Axis"


@dataclass(frozen=True)
class Condition:
    """What a pattern demands of sizes: `value == 0` if `exact`, else `value >= 0`."""

    value: Size
    exact: bool
    message: str

    def decided(self) -> bool | None:
        if isinstance(self.value, int):
            return self.value == 0 if self.exact else self.value >= 0
        if sizes.at_most(self.value, -1):
            return False
        return True if not self.exact and sizes.at_most(0, self.value) else None


@dataclass_transform(frozen_default=True, eq_default=False)
class _Node(Interned):
    def __init_subclass__(cls) -> None:
        dataclass(frozen=True, eq=False, repr=False)(cls)


class Term(_Node, Pictured):
    """Subclasses are frozen dataclasses.

    A field holds a subterm or a tuple of subterms if `subterms` names it. `binders` names the fields that hold
    the variables or axes that the term binds, and `scope` the subterm fields in which they are bound.
    """

    keyword: ClassVar[str]
    subterms: ClassVar[tuple[str, ...]] = ()
    binders: ClassVar[tuple[str, ...]] = ()
    scope: ClassVar[tuple[str, ...]] = ()
    classes: ClassVar[dict[str, Any]] = {}

    if TYPE_CHECKING:

        @property
        def type(self) -> Type: ...

        @property
        def children(self) -> tuple[Term, ...]: ...

        @property
        def free(self) -> frozenset[Name]:
            """The variables and axes that the term's value depends on."""

    def __init_subclass__(cls, keyword: str = "") -> None:
        super().__init_subclass__()
        if keyword:
            cls.keyword = keyword
            Term.classes[keyword] = cls

    def __post_init__(self) -> None:
        self.__dict__["children"] = self.gather(self.subterms)
        self.__dict__["type"] = self.infer()
        self.__dict__["free"] = self.find_free()
        for condition in self.conditions():
            if condition.decided() is False:
                raise ShapeError(condition.message)

    def infer(self) -> Type:
        raise NotImplementedError

    def conditions(self) -> Iterable[Condition]:
        return ()

    def gather(self, names: Iterable[str]) -> tuple[Any, ...]:
        found: list[Any] = []
        for name in names:
            value = getattr(self, name)
            if isinstance(value, tuple):
                found += value
            elif value is not None:
                found.append(value)
        return tuple(found)

    @property
    def bound(self) -> tuple[Name, ...]:
        return self.gather(self.binders)

    def find_free(self) -> frozenset[Name]:
        if not self.binders:
            return free_in(self.children)
        outside = self.gather(name for name in self.subterms if name not in self.scope)
        return free_in(self.gather(self.scope)).difference(self.bound) | free_in(outside)

    def replace(self, **changes: Any) -> Self:
        return type(self)(**(self.fields() | changes))

    def with_children(self, children: Iterable[Term], **changes: Any) -> Self:
        """This term with other subterms, in the order of `children`."""
        supply = iter(children)
        for name in self.subterms:
            value = getattr(self, name)
            if value is not None:
                changes[name] = tuple([next(supply) for _ in value]) if isinstance(value, tuple) else next(supply)
        return self.replace(**changes) if changes else self

    def __repr__(self) -> str:
        from rise.ir.printer import show

        return show(self)


def free_in(terms: Iterable[Term]) -> frozenset[Name]:
    found: frozenset[Name] = frozenset()
    for term in terms:
        if not term.free <= found:
            found = term.free if found <= term.free else found | term.free
    return found


def expect(pattern: str, what: str, found: Type, expected: Type) -> None:
    if found is not expected:
        raise RiseTypeError(f"{pattern}: {what} has type {found}, but {expected} is needed")


class Var(Term, keyword="var"):
    """A variable. Once a program is specialised to its arguments, arrays say where they lie."""

    name: str
    declared: Type
    memory: Memory | None = None

    def infer(self) -> Type:
        return self.declared

    def find_free(self) -> frozenset[Name]:
        return frozenset({self})


class Const(Term, keyword="const"):
    """A number, held as its bits so that 0.0 and -0.0 differ and NaN equals itself."""

    scalar: ScalarType
    bits: int

    def infer(self) -> Type:
        return self.scalar

    @property
    def value(self) -> Any:
        return np.array(self.bits, f"u{self.scalar.bytes}").view(self.scalar.dtype)[()]


def const(value: Any, scalar: ScalarType) -> Const:
    with np.errstate(all="ignore"):
        bits = int(np.asarray(value).astype(scalar.dtype).view(f"u{scalar.bytes}"))
    return Const(scalar, min(bits, 1) if scalar is BOOL else bits)


class Table(Term, keyword="table"):
    """A constant array of scalars, in C order."""

    scalar: ScalarType
    shape: tuple[int, ...]
    data: bytes

    def infer(self) -> Type:
        if len(self.data) != math.prod(self.shape) * self.scalar.bytes:
            raise ShapeError(f"table: {len(self.data)} bytes do not fill shape {self.shape} of {self.scalar}")
        return array_of(self.shape, self.scalar)

    @property
    def value(self) -> np.ndarray[Any, Any]:
        return np.frombuffer(self.data, self.scalar.dtype).reshape(self.shape)


def table(array: np.ndarray[Any, Any]) -> Table:
    scalar = type_of_dtype(array.dtype)
    assert isinstance(scalar, ScalarType)
    if scalar is BOOL:
        array = array.view(np.uint8) != 0
    return Table(scalar, array.shape, array.astype(scalar.dtype, copy=False).tobytes())


class Idx(Term, keyword="index"):
    """An integer expression over sizes and axes, as an i64."""

    value: Size

    def infer(self) -> Type:
        return I64

    def find_free(self) -> frozenset[Name]:
        return frozenset(variable for variable in sizes.variables(self.value) if isinstance(variable, Axis))


class Op(Term, keyword="op"):
    """One of `operations.OPERATIONS`, on scalars."""

    name: str
    args: tuple[Term, ...]
    subterms = ("args",)

    def infer(self) -> Type:
        if not all(isinstance(arg, Term) for arg in self.args):
            raise RiseTypeError(f"{self.name}: its operands are terms; `const` makes one of a number")
        return result_type(self.name, [arg.type for arg in self.args])


class Cast(Term, keyword="cast"):
    """NumPy's `astype`, on a scalar."""

    value: Term
    to: ScalarType
    subterms = ("value",)

    def infer(self) -> Type:
        if not isinstance(self.value.type, ScalarType):
            raise RiseTypeError(f"cast: {self.value.type} is not a scalar type")
        return self.to


class Tuple(Term, keyword="tuple"):
    """A tuple, or a record if it has names."""

    items: tuple[Term, ...]
    names: tuple[str, ...] | None = None
    subterms = ("items",)

    def infer(self) -> Type:
        if self.names is not None and not len(set(self.names)) == len(self.names) == len(self.items):
            raise RiseTypeError(f"a record of {len(self.items)} fields cannot have the names {self.names}")
        return TupleType(tuple(item.type for item in self.items), self.names)


class Get(Term, keyword="get"):
    """One item of a tuple or record."""

    value: Term
    position: int
    subterms = ("value",)

    def infer(self) -> Type:
        whole = self.value.type
        if not isinstance(whole, TupleType) or not 0 <= self.position < len(whole.items):
            raise RiseTypeError(f"{whole} has no item {self.position}")
        return whole.items[self.position]


class Lambda(Term, keyword="fun"):
    """A function: a whole program, or the argument of a pattern."""

    params: tuple[Var, ...]
    body: Term
    subterms = scope = ("body",)
    binders = ("params",)

    def infer(self) -> Type:
        if len(set(self.params)) < len(self.params):
            raise RiseTypeError("a function names one parameter twice")
        return FunctionType(tuple(param.type for param in self.params), self.body.type)


def applied(pattern: str, function: Term, *arguments: Type) -> Type:
    """The type that `function` returns for these arguments."""
    if not isinstance(function, Lambda) or tuple(param.type for param in function.params) != arguments:
        raise RiseTypeError(f"{pattern}: a function {function.type} cannot take ({', '.join(map(str, arguments))})")
    return function.body.type
