"""Programs as PyTorch's custom operators, which torch.compile and torch.export put into their graphs."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from rise.ir.errors import RiseTypeError, RiseValueError
from rise.ir.sizes import Binary, Size, Symbol, monomials
from rise.ir.terms import Lambda
from rise.ir.traverse import conditions
from rise.ir.types import ScalarType, TupleType, Type, element_of, leaf_types, scalar_of, shape_of
from rise.lang.specs import Array
from rise.runtime.interop import torch_tensors
from rise.tools.program import Program, program

_NUMBERS = {bool: "bool", int: "SymInt", float: "float"}


def torch_operator(name: str, function: Callable[..., Any], /, *examples: Any, **constants: Any) -> Any:
    """Registers a program as the operator `name`, such as "mine::blur", and gives what `torch.library.custom_op` does.

    `examples` say which arguments are tensors and which are numbers; calls may have other shapes and types.
    """
    import torch

    if not isinstance(name, str) or not (len(parts := name.split("::")) == 2 and all(map(str.isidentifier, parts))):
        raise RiseValueError(f'an operator is named like "namespace::name", not {name!r}')
    compiled = program(function)
    kinds = [_kind(example) for example in examples]
    if "Tensor" not in kinds:
        raise RiseTypeError("an operator takes at least one tensor; give an example of each argument")
    traced = compiled._trace(tuple(_stand_in(example, int) for example in examples), constants)
    _refuse_parameters(traced.hidden)
    count = _count_results(traced.term.body.type)

    def run(*args: Any) -> Any:
        _refuse_parameters(traced.hidden)
        return compiled(*args, **constants)

    def run_fake(*args: Any) -> Any:
        tensors = [arg for arg in args if isinstance(arg, torch.Tensor)]
        device = next((tensor.device for tensor in tensors if not tensor.is_cpu), tensors[0].device)
        known = [arg if kind == "Tensor" else like for arg, kind, like in zip(args, kinds, numbers, strict=True)]
        term, lengths = _fake_trace(compiled, known, constants)
        results = tuple(
            torch.empty(
                [_value(size, lengths) for size in shape_of(leaf)],
                dtype=torch_tensors.torch_dtype(scalar_of(leaf)),
                device=device,
            )
            for leaf in leaf_types(term.body.type)
        )
        return results[0] if count is None else results

    numbers = [example if type(example) in _NUMBERS else None for example in examples]
    parameters = ", ".join(f"{kind} arg{n}" for n, kind in enumerate(kinds))
    schema = f"({parameters}) -> {'Tensor' if count is None else '(' + ', '.join(['Tensor'] * count) + ')'}"
    registered = torch.library.custom_op(name, run, mutates_args=(), schema=schema)
    registered.register_fake(run_fake)
    return registered


def _kind(example: Any) -> str:
    import torch

    if isinstance(example, torch.Tensor | Array):
        return "Tensor"
    if type(example) not in _NUMBERS:
        raise RiseTypeError(f"an operator takes tensors and Python numbers, not a {type(example).__name__}")
    return _NUMBERS[type(example)]


def _count_results(result: Type) -> int | None:
    """None for a single array."""
    element = element_of(result)
    if not isinstance(element, TupleType):
        return None
    if element.names or len(element.items) < 2 or not all(isinstance(element_of(t), ScalarType) for t in element.items):
        raise RiseTypeError(f"an operator gives an array of numbers or a tuple of several, not {result}")
    return len(element.items)


def _refuse_parameters(captured: Sequence[Any]) -> None:
    """An operator runs with gradients off, so its call would not notice them."""
    if any(getattr(array, "requires_grad", False) for array in captured):
        raise RiseValueError("the function reads a tensor that requires gradients; make it an argument of the operator")


def _stand_in(value: Any, size_of: Callable[[Any], Size]) -> Any:
    if type(value) in _NUMBERS or isinstance(value, Array):
        return value
    return Array(tuple(map(size_of, value.shape)), torch_tensors.scalar_type(value.dtype).dtype)


def _fake_trace(compiled: Program, args: Sequence[Any], constants: dict[str, Any]) -> tuple[Lambda, dict[Symbol, Any]]:
    """PyTorch's dynamic sizes stay so if the program can be traced with symbols.

    To test one, or to make it an int, has PyTorch guard the outcome, and compile again if that changes.
    """
    # Sizes that PyTorch names apart are compared only if the program needs some of them to be equal.
    for is_same in (lambda a, b: str(a) == str(b), operator.eq):
        lengths: dict[Symbol, Any] = {}
        symbol_for = partial(_symbol_for, lengths, is_same)
        try:
            term = compiled._trace(tuple(_stand_in(arg, symbol_for) for arg in args), constants).term
        except Exception:  # the function may raise anything on meeting a symbol
            continue
        values = [(_value(condition.value, lengths), condition.exact) for condition in conditions(term)]
        if all(value == 0 if exact else value >= 0 for value, exact in values):
            return term, lengths
    return compiled._trace(tuple(_stand_in(arg, int) for arg in args), constants).term, {}


def _symbol_for(lengths: dict[Symbol, Any], is_same: Callable[[Any, Any], Any], length: Any) -> Size:
    if isinstance(length, int):
        return length
    symbol = next((s for s, other in lengths.items() if is_same(other, length)), Symbol(f"size{len(lengths)}"))
    lengths.setdefault(symbol, length)
    return symbol


def _value(size: Size, lengths: Mapping[Symbol, Any]) -> Any:
    import torch

    match size:
        case int():
            return size
        case Symbol():
            return lengths[size]
        case Binary(name, left, right):
            combine = {"%": operator.mod, "min": torch.sym_min, "max": torch.sym_max}.get(name, operator.floordiv)
            return combine(_value(left, lengths), _value(right, lengths))
    return sum(factor * math.prod(_value(atom, lengths) for atom in atoms) for atoms, factor in monomials(size))
