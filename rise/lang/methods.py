"""Gives traced values their operators, attributes and methods, and lets NumPy's functions dispatch to rise's."""

from __future__ import annotations

import dis
import operator
import sys
from collections.abc import Iterator
from typing import Any, NoReturn

import numpy as np

from rise.ir import sizes
from rise.ir.errors import RiseTypeError
from rise.ir.patterns import Provided
from rise.ir.sizes import Expr
from rise.ir.terms import Term
from rise.ir.types import BOOL, I64, TupleType, element_of, scalar_of
from rise.lang import loops, patterns
from rise.lang.axes import as_int, as_size, broadcast, rank, shape
from rise.lang.context import check_size, current
from rise.lang.dtypes import dtype_of, extremes
from rise.lang.errors import RiseAttributeError, UnknownTruthError
from rise.lang.formulas import checked
from rise.lang.numbers import Number, are_on_host, calculate
from rise.lang.numpy import creation, indexing, products, shaping, ufuncs, updates
from rise.lang.numpy.elementwise import apply, check_converts
from rise.lang.operands import array_term, cast, kind_of, operand, term_of
from rise.lang.public import NUMPY_FUNCTIONS, Function
from rise.lang.values import SymbolicSize, Value, is_weak, unwrap, wrap, wrap_size

_ARITHMETIC = {
    "add": "add",
    "sub": "subtract",
    "mul": "multiply",
    "truediv": "divide",
    "floordiv": "floor_divide",
    "mod": "remainder",
    "divmod": "divmod",
    "pow": "power",
    "and": "bitwise_and",
    "or": "bitwise_or",
    "xor": "bitwise_xor",
    "lshift": "left_shift",
    "rshift": "right_shift",
    "matmul": "matmul",
}
_COMPARISONS = {
    "eq": "equal",
    "ne": "not_equal",
    "lt": "less",
    "le": "less_equal",
    "gt": "greater",
    "ge": "greater_equal",
}
_UNARY = {"neg": "negative", "pos": "positive", "abs": "absolute", "invert": "invert"}
_LOGICAL = ("bitwise_and", "bitwise_or", "bitwise_xor", "invert")
"""In any other operator, Python takes a bool for an int."""
_ALIASES = ("numpy.lib.stride_tricks.sliding_window_view", "numpy.linalg.matmul", "numpy.linalg.vecdot")
_NUMPY_METHODS = (
    "all any argmax argmin astype clip cumprod cumsum diagonal dot max mean min prod ravel repeat round squeeze "
    "std sum swapaxes trace var"
)


def _operate(name: str, *operands: Any) -> Any:
    """A Python operator. Unlike a ufunc, it gives a Python number if its operands are such."""
    if name == "matmul":
        return products.matmul(*operands)
    if name == "divmod":
        return _operate("floor_divide", *operands), _operate("remainder", *operands)
    operands = tuple(map(operand, operands))
    if are_on_host(operands, outgrows_sizes=name in ("power", "left_shift")):
        return calculate(name, *operands)
    weak = all(map(is_weak, operands))
    if weak and name not in _LOGICAL:
        operands = tuple(_operate("bitwise_or", item, 0) if kind_of(item) is BOOL else item for item in operands)
    if weak and name == "power" and type(operands[1]) is int and operands[1] < 0:
        operands = operands[0], float(operands[1])
    result = apply(name, *operands)
    return wrap(checked(name, result, [term_of(item) for item in operands]) if weak else result, weak)


def _update(name: str, target: Any, other: Any) -> Any:
    """`target += other`. As in NumPy, an array keeps its shape and type, and all its names see the change.

    A pattern's function has no effects, so there an array from outside stays as it is.
    """
    result = _assigned(name, array_term(target), _operate(name, target, other))
    if target.ndim == 0 or target._nesting != current().nesting:
        return result
    target._term = unwrap(result)
    return target


def _assigned(name: str, target: Term, result: Any) -> Any:
    if rank(target) == 0:
        return result
    check_converts(name, result, scalar_of(target.type))
    return wrap(broadcast(name, cast(result, scalar_of(target.type)), shape(target)))


def _size_operator(symbol: str, name: str, reflected: bool = False) -> Function:
    """Arithmetic and comparisons on sizes give sizes and Python's bools, where those can say the result."""

    def method(*given: Any) -> Any:
        operands = given[::-1] if reflected else given
        if all(isinstance(x, int | np.integer | Expr | SymbolicSize) and type(x) is not Number for x in operands):
            exact = [as_size(name, item) for item in operands]
            if symbol in _COMPARISONS:
                low, high = sizes.bounds(exact[0] - exact[1])
                outcomes = {getattr(operator, symbol)(gap, 0) for gap in (low, min(max(low, 0), high), high)}
                if len(outcomes) == 1:
                    return outcomes.pop()
            elif symbol not in ("floordiv", "mod") or (exact[1] != 0 and sizes.at_most(0, exact[1])):
                return wrap_size(getattr(operator, symbol)(*exact))
        return _operate(name, *operands)

    return method


def _round(self: Value, decimals: Any = None) -> Any:
    """As for NumPy's scalars, one with no `decimals` becomes an integer."""
    if type(self) is Number:
        return calculate("rint", self) if decimals is None else calculate("round", self, as_int("round", decimals))
    result = ufuncs.round_(self, decimals or 0)
    return _whole(result) if decimals is None and rank(self._term) == 0 else result


def _rounding(name: str) -> Function:
    """For `math.floor` and its kind."""

    def method(self: Value) -> Any:
        if type(self) is Number:
            return calculate(name, self)
        if rank(self._term):
            raise RiseTypeError(f"math.{name} takes one number; for {self} use np.{name}")
        return _whole(wrap(apply(name, self)))

    return method


def _whole(number: Value) -> Any:
    """A whole number as a Python integer. NaN, and what i64 cannot hold, are cast to its least value."""
    integer = cast(unwrap(number), I64)
    if scalar_of(number._term.type).kind != "f":
        return wrap(integer, True)
    return wrap(Provided(integer, integer, extremes(I64)[0] + 1, extremes(I64)[1], "overflow"), True)


def _array_ufunc(self: Value, ufunc: np.ufunc, method: str, *inputs: Any, **keywords: Any) -> Any:
    name = ufunc.__name__
    function = getattr(ufuncs.UFUNCS.get(name) or NUMPY_FUNCTIONS.get(name), method, None)
    if method == "at":
        raise RiseTypeError(f"np.{name}.at changes its array, and traced values never change; use rise.scatter")
    if function is None:
        raise RiseTypeError(
            f"np.{name}{'' if method == '__call__' else '.' + method} is not supported on traced values"
        )
    # `array += traced` arrives as `out=array`. There, but not in a call, the result is bound to the array's name.
    caller = sys._getframe(1)
    if "out" in keywords and dis.opname[caller.f_code.co_code[caller.f_lasti]] == "BINARY_OP":
        return _assigned(name, array_term(inputs[0]), function(*inputs))
    return function(*inputs, **keywords)


def _array_function(self: Value, function: Function, types: Any, args: Any, keywords: Any) -> Any:
    name = f"{function.__module__}.{function.__name__}"
    known = function.__name__ if name in _ALIASES else name.removeprefix("numpy.")
    if known not in NUMPY_FUNCTIONS:
        raise RiseTypeError(f"{name} is not supported on traced values")
    return NUMPY_FUNCTIONS[known](*args, **keywords)


def _length(self: Value) -> int:
    term = unwrap(self)
    if isinstance(term.type, TupleType):
        return len(term.type.items)
    if rank(term) == 0:
        raise RiseTypeError(f"{term.type} is not an array, so it has no length and cannot be unpacked")
    length = shape(term)[0]
    if not isinstance(length, int):
        raise RiseTypeError(f"the length of {term.type} is symbolic; use .shape[0] for it, and map or fold for a loop")
    return length


def _iterate(self: Value) -> Iterator[Any]:
    length = _length(self)
    check_size(length)
    return (wrap(indexing.subscript(unwrap(self), position)) for position in range(length))


def _contains(self: Value, item: Any) -> bool:
    return item in indexing.record_fields(self._term) if isinstance(item, str) else _truth(self)


def _field(self: Value, name: str) -> Any:
    if name.startswith("__") or name in Value.__slots__:
        raise AttributeError(name)
    if type(self) is Number and name != "real":
        if hasattr(self._example, name):
            raise RiseTypeError(f"{name} is not supported on a traced number; make its parameter keyword-only")
        raise RiseAttributeError(f"a Python {self.__class__.__name__} has no {name!r}; use rise.asarray for an array")
    names = indexing.record_fields(self._term)
    if name in names:
        return wrap(indexing.subscript(unwrap(self), name))
    if name == "real" and not names:
        return self
    if name in ("keys", "values", "items") and names:
        return getattr({key: wrap(indexing.subscript(unwrap(self), key)) for key in names}, name)
    raise RiseAttributeError(f"{self._term.type} has no field or method {name!r}")


def _refusal(message: str) -> Function:
    def refuse(self: Value, *args: Any, **keywords: Any) -> NoReturn:
        unwrap(self)  # for one that a trace left behind, that is the cause
        raise RiseTypeError(message.format(value=self))

    return refuse


def _truth(self: Value) -> NoReturn:
    unwrap(self)
    raise UnknownTruthError(
        f"the truth of {self} is not known when tracing, so if, while, and, or, not, min and max cannot test it; "
        "use rise.where(condition, a, b), the operators & | ~, or rise.minimum and rise.maximum"
    )


def _function_first(pattern: Function) -> Function:
    return lambda self, f, *args, **keywords: pattern(f, self, *args, **keywords)


def _spread(function: Function) -> Function:
    """The method takes `x.f(2, 3)` as well as `x.f((2, 3))`."""
    return lambda self, *args, **keywords: function(self, *([args] if len(args) > 1 else args), **keywords)


_TABLE_HINT = "To subscript a captured table, write rise.asarray(table)[i]"
_NUMBER_HINT = (
    "{value} is not known when tracing, so it cannot become a Python number; "
    "cast with rise.f32(x) or rise.i64(x), and use rise.sqrt and the like in place of math's functions"
)
_SIZE_HINT = (
    "the size {value} is symbolic, so it cannot be a Python integer; in place of np.zeros, np.arange and the like use "
    "rise.zeros and rise.arange, and in place of range use rise.generate or rise.iterate"
)
_MEMBERS: dict[str, Any] = {
    "shape": property(lambda self: tuple(map(wrap_size, shape(self._term)))),
    "ndim": property(lambda self: rank(self._term)),
    "size": property(lambda self: wrap_size(sizes.product(shape(self._term)))),
    "dtype": property(lambda self: dtype_of(element_of(self._term.type))),
    "itemsize": property(lambda self: self.dtype.itemsize),
    "nbytes": property(lambda self: self.size * self.dtype.itemsize),
    "conj": lambda self: self,
    "T": property(patterns.transpose),
    "mT": property(lambda self: shaping.swapaxes(self, -1, -2)),
    "at": property(updates.At),
    "copy": creation.copy,
    **{name: NUMPY_FUNCTIONS[name] for name in _NUMPY_METHODS.split()},
    "flatten": shaping.ravel,
    "reshape": _spread(shaping.reshape),
    "transpose": _spread(patterns.transpose),
    "take": indexing.take,
    "zip": patterns.zip_,
    **{f.__name__: f for f in (patterns.unzip, patterns.slide, patterns.split, patterns.join, patterns.pad)},
    **{
        f.__name__: _function_first(f)
        for f in (patterns.map_, loops.reduce, loops.fold, loops.scan, loops.accumulate, loops.iterate, updates.scatter)
    },
    "__getitem__": lambda self, key: wrap(indexing.subscript(unwrap(self), key)),
    "__getattr__": _field,
    "__len__": _length,
    "__iter__": _iterate,
    "__contains__": _contains,
    "__round__": _round,
    **{f"__{name}__": _rounding(name) for name in ("floor", "ceil", "trunc")},
    "__copy__": lambda self: self if type(self) is Number else wrap(unwrap(self), self._weak),
    "__deepcopy__": lambda self, memo: self.__copy__(),
    "__array_ufunc__": _array_ufunc,
    "__array_function__": _array_function,
    "__bool__": _truth,
    "__hash__": _refusal(f"{{value}} is not known when tracing, so it cannot be a key. {_TABLE_HINT}"),
    "__setitem__": _refusal("traced values never change; in place of xs[...] = v, write xs = xs.at[...].set(v)"),
    "__index__": _refusal(
        f"{{value}} is not known when tracing, so it cannot be a Python integer. {_TABLE_HINT}; to loop, use "
        "rise.iterate or rise.generate; to make an argument a constant, make its parameter keyword-only"
    ),
    "__array__": _refusal(
        f"{{value}} has no data when tracing, so NumPy cannot convert it. {_TABLE_HINT}; to build an array from a "
        "list use rise.asarray, to cast use rise.f32(x) or x.astype, and to replace a part use xs.at[...].set(v)"
    ),
    **{name: _refusal(_NUMBER_HINT) for name in ("__int__", "__float__", "__complex__", "item", "tolist")},
}


def install() -> None:
    members = dict(_MEMBERS)
    for symbol, name in (_ARITHMETIC | _COMPARISONS | _UNARY).items():
        members[f"__{symbol}__"] = lambda *operands, name=name: _operate(name, *operands)
    for symbol, name in _ARITHMETIC.items():
        members[f"__r{symbol}__"] = lambda self, other, name=name: _operate(name, other, self)
        members[f"__i{symbol}__"] = lambda self, other, name=name: _update(name, self, other)
    for name, member in members.items():
        setattr(Value, name, member)

    size_members: dict[str, Any] = {"__hash__": lambda self: hash(self._size)}
    size_members |= dict.fromkeys(("__index__", "__array__"), _refusal(_SIZE_HINT))
    for symbol in ("add", "sub", "mul", "floordiv", "mod"):
        size_members[f"__{symbol}__"] = size_members[f"__i{symbol}__"] = _size_operator(symbol, _ARITHMETIC[symbol])
        size_members[f"__r{symbol}__"] = _size_operator(symbol, _ARITHMETIC[symbol], reflected=True)
    for symbol, name in (_COMPARISONS | {"neg": "negative"}).items():
        size_members[f"__{symbol}__"] = _size_operator(symbol, name)
    for name, member in size_members.items():
        setattr(SymbolicSize, name, member)
