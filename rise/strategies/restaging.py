"""Users' rules on a whole program, before it is grouped. There a match may span stages, and a result may add some."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from rise.ir.build import at_axes, items, rebind, rebuilt
from rise.ir.canonical import canonical
from rise.ir.errors import StrategyError
from rise.ir.indexed import Bind, Gen, Loop, Prefix, Read, Red, Store
from rise.ir.sizes import Axis
from rise.ir.terms import Condition, Idx, Lambda, Term, Tuple, Var
from rise.ir.traverse import postorder, rewrite
from rise.ir.types import TupleType, dense, leaf_types, shape_of
from rise.rules.surface import Setting, SurfaceRule


def across_stages(rules: Sequence[Any], program: Lambda, assumed: Sequence[Condition]) -> dict[str, SurfaceRule]:
    """Those of `rules` that are written as programs, made to see what each stage of a normalised `program` holds."""
    if not (own := [rule for rule in rules if isinstance(rule, SurfaceRule)]):
        return {}
    stages: dict[Term, Gen] = {}
    for bind in (term for term in postorder(program) if isinstance(term, Bind)):
        if isinstance(gen := bind.value, Gen) and not shape_of(gen.body.type):
            stages |= {x: Gen(gen.axes, item) for x, item in zip(bind.variables, items(gen.body), strict=False)}
    return {rule.name: rule.within(Setting(stages, assumed)) for rule in own}


def restaged(store: Store, before: Store) -> Store:
    """As normalising would have left it: each new loop is a stage, and no stage is unread."""
    return _Restaging(set(postorder(before))).run(store)


class _Restaging:
    def __init__(self, old: set[Term]) -> None:
        self._old, self._numbers = old, itertools.count()

    def run(self, store: Store) -> Store:
        made: dict[Term, Bind] = {}
        binds = [part for bind in store.binds for part in self._stages(bind, made)]
        needed, kept = set(store.body.free), []
        for bind in reversed(binds):
            if isinstance(bind.value, Var) or not needed.isdisjoint(bind.variables):
                kept.append(bind)
                needed |= bind.free
        return store.replace(binds=tuple(reversed(kept)))

    def _stages(self, bind: Bind, made: dict[Term, Bind]) -> Iterator[Bind]:
        value, count = bind.value, len(made)
        if bind in self._old:
            yield bind
        elif isinstance(value, Loop):
            yield bind.replace(
                value=value.with_children(self.run(x) if isinstance(x, Store) else x for x in value.children)
            )
        else:
            ranks = {name: n for n, name in enumerate(x for part in postorder(value) for x in part.bound)}
            value = rewrite(value, lambda *node: self._lifted(rebuilt(*node), ranks, bind, made), lambda _: None)
            yield from [*list(made.values())[count:], bind.replace(value=value)]

    def _lifted(self, term: Term, ranks: Mapping[Any, int], user: Bind, made: dict[Term, Bind]) -> Term:
        if not isinstance(term, Red):
            return term
        if any(isinstance(x, Var) and x in ranks for x in term.free):
            if isinstance(term, Prefix):
                raise StrategyError("a rule has put a scan inside a loop that one thread runs")
            return term
        axes = sorted((x for x in term.free if isinstance(x, Axis) and x not in user.free), key=ranks.__getitem__)
        loop = rebind(term, {axis: self._axis(axis) for axis in term.axes})
        if isinstance(term, Prefix):
            inside = term.body.free | term.init.free
            axes, last = [axis for axis in axes if axis in inside], self._axis(term.axes[0])
            stage, place = Gen((*axes, last), loop.replace(last=Idx(last))), (*at_axes(axes), term.last)
        else:
            stage, place = Gen(tuple(axes), loop), at_axes(axes)
        if (key := canonical(stage)) not in made:
            made[key] = Bind(tuple(Var(f"#{next(self._numbers)}", x, dense(x)) for x in leaf_types(stage.type)), stage)
        reads = tuple(Read(variable, place) for variable in made[key].variables)
        return Tuple(reads) if isinstance(term.type, TupleType) else reads[0]

    def _axis(self, like: Axis) -> Axis:
        return Axis(f"r{next(self._numbers)}", like.extent)
