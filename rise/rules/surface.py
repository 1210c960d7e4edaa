"""Rules whose two sides are written as programs."""

from __future__ import annotations

import dataclasses
import inspect
import itertools
import textwrap
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial, wraps
from types import MappingProxyType
from typing import Any, NamedTuple

from rise.hardware.targets import Target
from rise.ir import sizes
from rise.ir.build import FALSE, size_of
from rise.ir.errors import RiseTypeError, RuleError
from rise.ir.indexed import Checked, Gen, Read, Store
from rise.ir.normalise import normalise
from rise.ir.normalise.inlining import inline_stages
from rise.ir.patterns import Require
from rise.ir.sizes import Axis, Size, Symbol
from rise.ir.terms import Condition, Lambda, Op, Term, Tuple
from rise.ir.traverse import conditions, postorder
from rise.ir.types import ScalarType, Type, element_of, shape_of
from rise.lang.numpy.creation import full_like
from rise.lang.specs import f32, f64, type_of_spec
from rise.lang.trace import Argument, trace
from rise.rules import rule as index_form
from rise.rules.matching import matches_of
from rise.rules.rule import Hole, Pattern, Rule, like


@dataclass(frozen=True)
class Instance:
    """An equation for one choice of element type and parameters, and for any sizes."""

    parameters: Mapping[str, Any]
    programs: tuple[Lambda, Lambda]
    left: Gen
    right: Gen
    faults: Sequence[Gen]
    """Whether an index is out of range."""
    conditions: Sequence[Condition]
    where: Callable[..., Any] | None

    def holds(self, known: Mapping[Symbol, Size], assumed: Sequence[Condition] = ()) -> bool:
        """Whether these sizes are proved to meet its conditions."""
        if not known.keys() >= set(self.symbols):
            return False
        given = {(x.value, x.exact) for x in assumed}
        asked_of = [(sizes.substitute(x.value, known), x.exact) for x in self.conditions]
        if not all(pair in given or Condition(*pair, "").decided() for pair in asked_of):
            return False
        if self.where is None:
            return True
        values = {symbol.name: value for symbol, value in known.items()} | dict(self.parameters)
        asked = {name: values[name] for name in inspect.signature(self.where).parameters}
        return not any(isinstance(value, sizes.Expr) for value in asked.values()) and bool(self.where(**asked))

    @property
    def symbols(self) -> list[Symbol]:
        lengths = (size for param in self.programs[0].params for size in shape_of(param.type))
        return list(dict.fromkeys(size for size in lengths if isinstance(size, Symbol)))


class Setting(NamedTuple):
    """What is known of a whole program: what its stages compute, and the conditions that each call checks."""

    stages: Mapping[Term, Gen] = MappingProxyType({})
    assumed: Sequence[Condition] = ()


@dataclass(frozen=True, eq=False, repr=False)
class SurfaceRule(Rule):
    instances: tuple[Instance, ...] = ()
    setting: Setting = Setting()

    def within(self, setting: Setting) -> SurfaceRule:
        return dataclasses.replace(self, setting=setting)

    @property
    def has_loops(self) -> bool:
        sides = (side.body for instance in self.instances for side in (instance.left, instance.right))
        return any(part.bound for part in postorder(*sides))

    def apply(self, term: Term, target: Target) -> list[Term]:
        return [result for _, result in _rewrites(self.instances, term, self.setting)]

    def choices(self, term: Term) -> list[Mapping[str, Any]]:
        return [instance.parameters for instance, _ in _rewrites(self.instances, term, self.setting)]

    def obstacle(self, term: Term) -> tuple[str, float]:
        for instance in self.instances:
            for match in matches_of(instance.left, term, self.setting.stages):
                found = ", ".join(f"{symbol} = {size}" for symbol, size in match.sizes.items())
                return f"{self.name} matches, but its conditions are not proved{f' for {found}' * bool(found)}", 1
        types = " or ".join(dict.fromkeys(str(instance.left.body.type) for instance in self.instances))
        return f"nothing has the operations, constants and type ({types}) of the left side of {self.equation}", 0.5


def _rewrites(instances: Sequence[Instance], term: Term, setting: Setting) -> Iterator[tuple[Instance, Term]]:
    # A stage that is read whole is rewritten where it is computed, for all its readers.
    if (
        isinstance(term, Read)
        and term.array in setting.stages
        and all(isinstance(size_of(x), Axis) for x in term.indices)
    ):
        return
    for instance in instances:
        found = matches_of(instance.left, term, setting.stages)
        fitting = (match for match in found if instance.holds(match.sizes, setting.assumed))
        fitting = (match for match in fitting if all(match.instance(fault) is FALSE for fault in instance.faults))
        if (match := next(fitting, None)) and (result := match.instance(instance.right)) is not term:
            yield instance, result


def rule(
    *arguments: Any, where: Callable[..., Any] | None = None, dtypes: Sequence[Any] = (f32, f64), **options: Any
) -> Callable[[Callable[..., Any]], Rule]:
    """Makes a rule of a function that returns its left side and its right side.

    `arguments` are the types of its parameters; a bare shape has each of the `dtypes` in turn. A keyword-only
    parameter lists values to try. `where` is given the sizes and parameters that it names, and says if the rule holds.
    Given a pattern of the index form instead, the function is given each match and yields the terms that equal it.
    """
    if arguments and isinstance(arguments[0], Pattern):
        return index_form.rule(*arguments, **options)
    if not arguments or inspect.isfunction(arguments[0]):
        raise RuleError("rule: give the type of each parameter, as in @rise.rule(rise.Array(n, rise.f32))")
    return partial(_define, arguments, where, dtypes if isinstance(dtypes, tuple | list) else [dtypes], **options)


def _define(
    arguments: Sequence[Any], where: Any, dtypes: Sequence[Any], function: Any, name: str | None = None
) -> Rule:
    name = name or function.__name__
    typings = dict.fromkeys(tuple(type_of_spec(argument, dtype) for argument in arguments) for dtype in dtypes)
    instances = tuple(
        _instance(name, function, types, parameters, where) for types in typings for parameters in _settings(function)
    )
    if not instances:
        raise RuleError(f"{name}: there is no element type, or a parameter has no value, to try")
    heads = {head_of(instance.left.body) for instance in instances}
    if len(heads) > 1:
        raise RuleError(f"{name}: its left side begins with different operations for different types; write two rules")

    def right(term: Term) -> Iterator[Term]:
        return (result for _, result in _rewrites(instances, term, Setting()))

    equation = (inspect.getdoc(function) or "").partition("\n")[0] or _equation(instances[0])
    return SurfaceRule(name, heads.pop(), right, equation, instances=instances)


def head_of(formula: Term) -> Pattern:
    """What egglog looks for. Each hole is shown in its several spellings."""
    if isinstance(formula, Op):
        return like(Op, name=formula.name, args=tuple(Hole(f"operand{n}") for n in range(len(formula.args))))
    return like(type(formula) if formula.children else Read)


def _settings(function: Callable[..., Any]) -> Iterator[dict[str, Any]]:
    named = [x for x in inspect.signature(function).parameters.values() if x.kind is x.KEYWORD_ONLY]
    for parameter in named:
        if not isinstance(parameter.default, tuple | list | range):
            raise RuleError(f"{function.__name__}: list the values to try for {parameter.name}, as in `=(8, 16)`")
    for values in itertools.product(*(parameter.default for parameter in named)):
        yield {parameter.name: value for parameter, value in zip(named, values, strict=True)}


def _instance(name: str, function: Any, types: Sequence[Type], parameters: dict[str, Any], where: Any) -> Instance:
    @wraps(function)
    def both(*args: Any, **keywords: Any) -> Any:
        sides = function(*args, **keywords)
        if not isinstance(sides, tuple) or len(sides) != 2:
            return sides[:1] if isinstance(sides, tuple) else (sides,)
        return (sides[0], full_like(*sides)) if isinstance(sides[1], int | float) else sides

    traced = trace(both, [Argument(type_) for type_ in types], parameters)
    body = traced.term.body
    while isinstance(body, Require):
        body = body.children[0]
    if not isinstance(body, Tuple) or len(body.items) != 2:
        raise RuleError(f"{name}: a rule returns its left side and its right side")
    if traced.hidden:
        raise RuleError(f"{name}: its sides may read only its parameters and small constant arrays")
    left, right = (traced.term.replace(body=side) for side in body.items)
    if left.type is not right.type:
        raise RuleError(f"{name}: the left side has type {left.body.type}, and the right side {right.body.type}")
    (pattern, *left_faults), (result, *right_faults) = _formulas(name, left), _formulas(name, right)
    if unused := sorted(x.name for x in result.free - pattern.free):
        raise RuleError(f"{name}: the right side uses {', '.join(unused)}, which the left side does not")
    faults = [Gen(pattern.axes, fault.body) for fault in left_faults + right_faults]
    instance = Instance(parameters, (left, right), pattern, result, faults, conditions(traced.term), where)
    names = {symbol.name for symbol in instance.symbols}
    used = {x.name for type_ in types for size in shape_of(type_) for x in sizes.variables(size)}
    if missing := (used - names) | set(inspect.signature(where).parameters if where else ()) - names - set(parameters):
        raise RuleError(f"{name}: {', '.join(sorted(missing))} is neither a parameter nor the length of a whole axis")
    return instance


def _formulas(name: str, program: Lambda) -> list[Gen]:
    """Its one result, element by element, and then its fault if it has one."""
    normal = normalise(program)
    store, types = normal.body, [*(param.type for param in program.params), program.body.type]
    assert isinstance(store, Store)
    with suppress(RiseTypeError):
        if all(isinstance(element_of(type_), ScalarType) for type_ in types):
            results = store.body.children if isinstance(store.body, Checked) else [store.body]
            formulas = [inline_stages(normal.replace(body=store.replace(body=result))) for result in results]
            if formulas[0].free <= set(normal.params) and not any(fault.free for fault in formulas[1:]):
                return formulas
    raise RuleError(f"{name}: each side is one array of numbers, made by maps, reductions, scans and views")


def _equation(instance: Instance) -> str:
    def text(side: Gen) -> str:
        return " ".join(line.strip() for line in str(side.body).splitlines() if not line.startswith("declare"))

    return " = ".join(textwrap.shorten(text(side), 100, placeholder=" ...") for side in (instance.left, instance.right))
