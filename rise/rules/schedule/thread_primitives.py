"""The rules of a primitive that one thread executes."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from rise.hardware.declarations import ThreadPrimitive
from rise.ir import sizes
from rise.ir.analysis.operators import apart
from rise.ir.build import at_axes, commutative_name, identity_of, instantiate, size_of, unused_name, zero
from rise.ir.calls import Call, Word, Words, lies_in_words, per_word
from rise.ir.indexed import Gen, Read, Red
from rise.ir.sizes import Axis, Size
from rise.ir.terms import Idx, Term, Tuple, Var, const
from rise.ir.types import scalar_of, shape_of
from rise.rules.analysis import names_in
from rise.rules.matching import matches_of
from rise.rules.rule import Rule, like
from rise.rules.surface import head_of


def thread_rules(primitive: ThreadPrimitive) -> tuple[Rule, ...]:
    name, arguments = primitive.name, ", ".join(param.name for param in primitive.parameters)
    whole = Rule(name, head_of(primitive.formula), partial(_whole, primitive), f"its meaning = {name}({arguments})")
    if primitive.accumulation is None:
        return (whole,)
    equation = f"red(K, x) = red(K / {primitive.accumulation.width}, {name}({arguments})), with any rest apart"
    return whole, Rule(f"{name}_reduction", like(Red), partial(_in_steps, primitive), equation)


def _whole(primitive: ThreadPrimitive, term: Term) -> Iterator[Term]:
    for match in itertools.islice(matches_of(Gen((), primitive.formula), term), 1):
        yield _call(primitive, lambda x, at, match=match: match.element(x, at_axes(at), const(0, scalar_of(x.type))))  # type: ignore[misc]


def _in_steps(primitive: ThreadPrimitive, total: Red) -> Iterator[Term]:
    step = primitive.accumulation
    assert step is not None
    if fields := apart(total):
        if (parts := [next(_in_steps(primitive, field), field) for field in fields]) != fields:
            yield Tuple(tuple(parts))
        return
    if commutative_name(total.op) != step.operation or not total.axes or total.init.children:
        return
    match = next(matches_of(Gen((), step.summand), total.body), None)
    *others, depth = total.axes
    if match is None or sizes.at_most(depth.extent, step.width - 1):
        return
    taken, identity = names_in(total), identity_of(step.operation, scalar_of(total.type))
    group = Axis(unused_name(f"{depth.name}_group", taken), depth.extent // step.width)

    def element(parameter: Var, at: Sequence[Size]) -> Term:
        if parameter is step.total:
            return identity
        scalar = Var(parameter.name, scalar_of(parameter.type))
        return instantiate(match.element(scalar, (), scalar), [depth], [Idx(group * step.width + sum(at))])

    result: Term = total.replace(axes=(*others, group), body=_call(primitive, element))
    if (left := depth.extent % step.width) != 0:
        rest = Axis(unused_name(f"{depth.name}_rest", taken), left)
        body = instantiate(total.body, [depth], [Idx(group.extent * step.width + rest)])
        tail = total.replace(axes=(*others, rest), body=body, init=identity)
        result = instantiate(total.op.body, total.op.params, (result, tail))
    yield result


def _call(primitive: ThreadPrimitive, element: Callable[[Var, Sequence[Size]], Term]) -> Call:
    args: list[Term] = []
    for parameter in primitive.parameters:
        shape = [sizes.typical(size) for size in shape_of(parameter.type)]
        items = [element(parameter, at) for at in itertools.product(*map(range, shape))]
        count = per_word(scalar_of(parameter.type)) if shape else 1
        items += [zero(items[0])] * (-len(items) % count)
        args += [_word(items[first : first + count]) for first in range(0, len(items), count)]
    return Call(primitive, tuple(args))


def _word(items: Sequence[Term]) -> Term:
    """Neighbours in a row are one load."""
    match items[0]:
        case _ if len(items) == 1:
            return items[0]
        case Read(Var() as array, (*outer, last)) if lies_in_words(array) and (start := size_of(last)) is not None:
            neighbours = [Read(array, (*outer, Idx(start + n))) for n in range(len(items))]
            inside = sizes.at_most(0, start) and sizes.at_most(start + len(items), shape_of(array.type)[-1])
            if neighbours == list(items) and inside and sizes.divisor_of(start) % len(items) == 0:
                return Read(Words(array), (*outer, Idx(start // len(items))))
    return Word(tuple(items))
