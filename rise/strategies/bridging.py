"""Keeps together the stages that a user's rule spans, so that one search sees the whole of its left side."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from rise.hardware.targets import Target
from rise.ir.build import in_range, instantiate, items, rebuilt
from rise.ir.indexed import Bind, Gen, Loop, Prefix, Read, Store
from rise.ir.terms import Name, Term, Var
from rise.ir.traverse import postorder
from rise.ir.types import shape_of
from rise.rules.rule import Rule


def bridge(store: Store, rules: Sequence[Rule], target: Target) -> Store:
    """`store_reused` can give a stage that is written into its reader a launch of its own again."""
    stages: dict[Name, Gen] = {}
    binds: list[Bind] = []
    for bind in store.binds:
        if isinstance(gen := bind.value, Gen):
            own = {array: stage for array, stage in stages.items() if array in gen.free}
            options = [
                *({array: stage} for array, stage in own.items()),
                *[own] * (len(own) > 1),
            ]
            gen = next(filter(None, (_exposing(gen, option, rules, target) for option in options)), gen)
            bind = bind.replace(value=gen)
            if not any(isinstance(part, Loop | Prefix) for part in postorder(gen)):
                stages |= {x: Gen(gen.axes, item) for x, item in zip(bind.variables, items(gen.body), strict=True)}
        binds.append(bind)
    needed, kept = set(store.body.free), []
    for bind in reversed(binds):
        if not isinstance(bind.value, Gen) or not needed.isdisjoint(bind.variables):
            kept.append(bind)
            needed |= bind.free
    return store.replace(binds=tuple(reversed(kept)))


def _exposing(gen: Gen, stages: Mapping[Name, Gen], rules: Sequence[Rule], target: Target) -> Gen | None:
    """`gen` with those stages written into it, if a rule then applies where it did not."""
    done, exposes = dict[Term, Term](), False
    for term in postorder(gen.body):
        stage = stages.get(term.array) if isinstance(term, Read) and isinstance(term.array, Var) else None
        if stage and all(map(in_range, term.children[1:], shape_of(stage.type))):
            done[term] = instantiate(stage.body, stage.axes, term.children[1:])
            continue
        new = done[term] = rebuilt(term, [done[child] for child in term.children])
        if new is not term and not exposes:
            exposes = any(rule.apply(new, target) and not rule.apply(term, target) for rule in rules)
    return gen.replace(body=done[gen.body]) if exposes else None
