"""Plans as JSON data. Reading builds only the classes listed here, and checks every field against its annotation."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Iterable, Sequence
from functools import cache
from types import UnionType
from typing import Any, Union, get_args, get_origin, get_type_hints

from rise.backend.plan import Buffer, Clear, Integer, Launch, Plan, Pointer, Repeat, Step, TensorMap, Transfer
from rise.ir.errors import RiseValueError
from rise.ir.faults import CAUSES
from rise.ir.sizes import Axis, Binary, Expr, Polynomial, Symbol
from rise.ir.terms import Condition
from rise.ir.types import BOOL, I64, SCALAR_TYPES, ArrayType, ScalarType, TupleType, Type, array_of, leaf_types
from rise.runtime.execute import all_steps

_CLASSES: dict[str, Any] = {
    cls.__name__: cls
    for group in (
        (Plan, Buffer, Launch, Transfer, Clear, Repeat, Pointer, Integer, TensorMap, Condition),
        (ScalarType, ArrayType, TupleType),
        (Symbol, Axis, Binary, Polynomial),
    )
    for cls in group
}
# These aliases are strings, which mean nothing in the modules that import them.
_ALIASES = {"Size": int | Expr, "Monomial": tuple[Expr, ...]}
# What older files lack.
_ADDED_FIELDS: dict[str, dict[str, Any]] = {"Buffer": {"group_stride": 0}, "Plan": {"fault_causes": ["index"]}}


def plan_to_data(plan: Plan) -> dict[str, Any]:
    return _encode(plan)


def plan_from_data(data: Any) -> Plan:
    """The plan, or a `RiseValueError` if the data is not a well-formed one. Its CUDA text is taken on trust."""
    try:
        plan = _decode(data)
    except RecursionError:
        raise RiseValueError("not a valid plan: it nests too deeply") from None
    _require(isinstance(plan, Plan), "it is something else")
    _check_plan(plan)
    return plan


def _encode(value: Any) -> Any:
    if isinstance(value, tuple):
        return [_encode(item) for item in value]
    if dataclasses.is_dataclass(value):
        fields = {field.name: _encode(getattr(value, field.name)) for field in dataclasses.fields(value)}
        return {"class": type(value).__name__, **fields}
    return value


def _decode(data: Any) -> Any:
    if isinstance(data, list):
        return tuple([_decode(item) for item in data])
    if not isinstance(data, dict):
        return data
    name = data.get("class")
    _require(isinstance(name, str) and name in _CLASSES, f"there is no class {name!r}")
    annotations, data = _annotations(str(name)), _ADDED_FIELDS.get(str(name), {}) | data
    _require(data.keys() - {"class"} == annotations.keys(), f"a {name} has the fields {', '.join(annotations)}")
    fields = {field: _decode(data[field]) for field in annotations}
    for field, annotation in annotations.items():
        _require(_matches(fields[field], annotation), f"the {field} of a {name} has the wrong type")
    value = _CLASSES[str(name)](**fields)
    _require(_makes_sense(value), f"a {name} has values that it cannot have")
    return value


@cache
def _annotations(name: str) -> dict[str, Any]:
    return get_type_hints(_CLASSES[name], localns=_ALIASES)


def _matches(value: Any, annotation: Any) -> bool:
    origin, parts = get_origin(annotation), get_args(annotation)
    if origin in (Union, UnionType):
        return any(_matches(value, part) for part in parts)
    if origin is not tuple:
        return isinstance(value, Expr) if annotation is Expr else type(value) is annotation
    if not isinstance(value, tuple):
        return False
    parts = parts[:1] * len(value) if parts[-1] is ... else parts
    return len(parts) == len(value) and all(map(_matches, value, parts))


def _makes_sense(value: Any) -> bool:
    match value:
        case ScalarType(name):
            return name in SCALAR_TYPES
        case TupleType(items, names):
            return names is None or len(set(names)) == len(names) == len(items)
        case Binary(operator):
            return operator in ("//", "%", "min", "max", "exact")
        case Buffer(_, _, shape, strides, alignment, by_value, group_stride):
            if group_stride != 0 and not shape:
                return False
            negative = any(isinstance(size, int) and size < 0 for size in shape)
            return len(shape) == len(strides) and alignment > 0 and not negative and not (by_value and shape)
        case TensorMap(_, shape, strides, box, swizzle):
            return len(shape) == len(strides) + 1 == len(box) and swizzle in (0, 32, 64, 128)
        case Launch(name, _, threads, shared_bytes, _, cluster):
            return name.isidentifier() and 0 < threads <= 1024 and shared_bytes >= 0 and cluster > 0
    return True


def _check_plan(plan: Plan) -> None:
    _require(re.fullmatch(r"sm_[0-9]+a?", plan.arch) is not None, f"{plan.arch!r} is not an architecture")
    known = CAUSES.keys() >= set(plan.fault_causes)
    _require(known and (plan.fault is None or bool(plan.fault_causes)), "its fault has no known cause")
    every = plan.inputs + plan.outputs + plan.scratch
    buffers = {buffer.name: buffer for buffer in every}
    _require(len(buffers) == len(every), "two buffers have one name")
    _require(not any(buffer.by_value for buffer in plan.outputs + plan.scratch), "only inputs are passed by value")
    _require(all(buffer.group_stride == 0 for buffer in plan.outputs + plan.scratch), "only inputs lie in groups")
    _require(_hold(plan.inputs, plan.argument_types), "its inputs do not hold its arguments")
    _require(_hold(plan.outputs, [plan.result_type]), "its outputs do not hold its result")
    uses: list[tuple[str | None, ScalarType | None]] = [(plan.fault, BOOL)]
    uses += [use for step in all_steps(plan.steps) for use in _uses(step)]
    for name, scalar in uses:
        if name is not None:
            _require(name in buffers, f"there is no buffer {name!r}")
            _require(scalar in (None, array_of(buffers[name].shape, buffers[name].scalar)), f"{name} is not a {scalar}")
    cleared = {buffers[step.buffer] for step in all_steps(plan.steps) if isinstance(step, Clear)}
    _require(cleared <= set(plan.scratch), "only scratch buffers are cleared")


def _hold(buffers: Sequence[Buffer], types: Iterable[Type]) -> bool:
    return [array_of(b.shape, b.scalar) for b in buffers] == [leaf for type_ in types for leaf in leaf_types(type_)]


def _uses(step: Step) -> list[tuple[str | None, ScalarType | None]]:
    """The buffers that a step names, each with its type if the host reads it."""
    match step:
        case Launch():
            return [(parameter.buffer, None) for parameter in step.parameters if not isinstance(parameter, Integer)]
        case Transfer():
            return [(step.source, None), (step.destination, None)]
        case Clear(name):
            return [(name, None)]
    counted = step.times if isinstance(step.times, str) else None
    return [(counted, I64), (step.until, BOOL), *[(name, None) for pair in step.swaps for name in pair]]


def _require(holds: bool, problem: str) -> None:
    if not holds:
        raise RiseValueError(f"not a valid plan: {problem}")
