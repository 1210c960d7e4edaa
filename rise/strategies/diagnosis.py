"""Why a kernel is as it is: what kept a product off the tensor cores, and what kept two stages apart."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator

from rise.hardware import PRIMITIVES
from rise.hardware.declarations import Contraction
from rise.ir.build import commutative_name
from rise.ir.indexed import Gen, Red
from rise.ir.lowered import Fuse, Mma
from rise.ir.sizes import Axis
from rise.ir.terms import Cast, Op, Term, Var
from rise.ir.traverse import postorder
from rise.ir.types import F32, scalar_of
from rise.rules.analysis import contraction_in
from rise.rules.rule import Rule
from rise.rules.schedule.primitives import rules_of
from rise.strategies.derivation import Derivation
from rise.strategies.lowering import Job, Lowerer, Schedule
from rise.strategies.sketches import contains


class Text(str):
    """Shows as its lines at a prompt and in a notebook."""

    def __repr__(self) -> str:
        return str(self)


def explain(lowerer: Lowerer, derivation: Derivation) -> Text:
    lines = []
    for job, schedule in zip(lowerer.jobs, lowerer.schedules_of(derivation), strict=True):
        head, *reasons = job.title.splitlines()
        remarks = [
            *(
                f"By a rough estimate before the search, it {x.strip()}." if " ms" in x else f"It {x.strip()}."
                for x in reasons
            ),
            *_products(lowerer, job, schedule),
            *_apart(lowerer, job),
        ]
        lines += [head, f"  Its schedule is predicted to take {schedule.milliseconds:.3g} ms."]
        lines += (textwrap.fill(remark, 116, initial_indent="  ", subsequent_indent="    ") for remark in remarks)
    return Text("\n".join([*lines, *_unused(lowerer, derivation)]))


def _unused(lowerer: Lowerer, derivation: Derivation) -> Iterator[str]:
    """Of the rules and primitives that were given."""
    used, target = {step.rule for step in derivation.steps}, lowerer.target
    for item in lowerer.extra:
        names = {item.name} if isinstance(item, Rule) else {rule.name for rule in rules_of(item)}
        if not used.isdisjoint(names):
            continue
        if not names & lowerer.rules.keys():
            yield f"{item.name} is not used: {target.name} does not have it."
            continue
        lowerer.best()
        wide, parts = lowerer.whole.rules.get(item.name), list(postorder(lowerer.whole.term))
        if any(names & report.fired.keys() for report in lowerer.reports) or (
            wide and any(wide.apply(x, target) for x in parts)
        ):
            yield f"{item.name} applies, but is not predicted to gain."
        else:
            reason = max(map(wide.obstacle, parts), key=lambda pair: pair[1])[0] if wide else "nothing matches it"
            yield f"{item.name} is not used: {reason}."


def _apart(lowerer: Lowerer, job: Job) -> Iterator[str]:
    for array in job.frame.sink:
        # Between stencils it is the cut that decides, and the later group says why.
        others = (x for x in lowerer.jobs if not (isinstance(job.term, Fuse) and isinstance(x.term, Fuse)))
        readers = [other.frame.sink[0].name for other in others if array in other.term.free]
        if readers and (reason := lowerer.notes.stored.get(array)):
            yield f"{array.name} is not fused into {' and '.join(readers[:4])}: {reason}."


def _products(lowerer: Lowerer, job: Job, schedule: Schedule) -> Iterator[str]:
    if used := {part.primitive.name for part in postorder(schedule.term) if isinstance(part, Mma)}:
        yield f"Its product is on tensor cores, by {' and '.join(sorted(used))}."
        return
    found = contraction_in(job.term) if isinstance(job.term, Gen) else None
    if found and (other := next(lowerer.search(job, contains("mma")), None)):
        why = (
            "so it was not chosen"
            if other.milliseconds >= schedule.milliseconds
            else "but another schedule was asked for"
        )
        yield f"Its product can reach tensor cores. That is predicted to take {other.milliseconds:.3g} ms, {why}."
    elif found:
        yield f"Its product does not reach tensor cores: {_obstacle(lowerer, *found)}."
    elif any(type(part) is Red and _factors(part.body) for part in postorder(job.term)):
        yield (
            "Its sum of products does not reach tensor cores: they need results along two axes, with one factor "
            "the same along each, so that a tile reuses what it loads."
        )


def _factors(term: Term) -> tuple[Term, ...]:
    term = term.value if isinstance(term, Cast) else term
    return term.args if isinstance(term, Op) and term.name == "multiply" else ()


def _obstacle(lowerer: Lowerer, axes: tuple[Axis, ...], total: Red) -> str:
    factors, target = _factors(total.body), lowerer.target
    if (operation := commutative_name(total.op)) != "add":
        return f"they only add, and it combines by {operation or 'a function of its own'}"
    if not factors:
        outermost = total.body.name if isinstance(total.body, Op) else total.body.keyword
        return f"what it adds is not a product of two factors, but ends in `{outermost}`"
    if all(factor.free.issuperset(axes) for factor in factors[:1]) or factors[1].free.issuperset(axes):
        return "one factor varies along every axis of the result; each must be the same along one"
    if isinstance(total.body, Cast):
        return f"each product is rounded to {total.body.value.type} before it is added; cast the factors instead"
    types = tuple(scalar_of((x.value if isinstance(x, Cast) else x).type) for x in factors)
    known = [x for x in (*PRIMITIVES, *lowerer.extra) if isinstance(x, Contraction) and x.runs_on(target)]
    if types == (F32, F32):
        arrays = (x for x in total.free if isinstance(x, Var) and scalar_of(x.type).bytes < 4)
        hint = "; a factor that is computed in f32 from narrower arrays counts as f32" * any(arrays)
        return f'they would round its f32 factors; ask for precision="split" or "tf32", or cast to f16 or bf16{hint}'
    if not any(set(x.operands) == set(types) and x.accumulator is total.type for x in known):
        offered = dict.fromkeys(
            f"{a} x {b} into {x.accumulator}" for x in known for a, b in [x.operands] if a is not F32
        )
        return f"no primitive takes {types[0]} x {types[1]} into {total.type}; {target.name} has {', '.join(offered)}"
    return "no tile that the instructions take fits how its operands lie in memory"
