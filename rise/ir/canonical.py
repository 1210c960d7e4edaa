"""One spelling for each stage, so that programs that differ only in names or in the order of factors converge."""

from __future__ import annotations

from rise.ir import sizes
from rise.ir.build import rebuilt, renamed, unused_name
from rise.ir.indexed import Gen, Loop, Red
from rise.ir.sizes import Axis
from rise.ir.terms import Idx, Name, Op, Term, Var
from rise.ir.traverse import postorder, rewrite

_OUTPUT_AXES = ("i", "j", "l", "m")


def canonical(stage: Term) -> Term:
    """`stage` with its axes named i, j, ... for outputs and k, k1, ... for reductions."""
    taken = {name.name for name in stage.free}
    names: dict[Name, Name] = {}
    for term in reversed(list(postorder(stage))):
        for position, name in enumerate(term.bound):
            if name not in names and (stem := _stem(term, name, position)):
                names[name] = renamed(name, unused_name(stem, taken))
                taken.add(names[name].name)

    def rename_use(term: Term) -> Term | None:
        if isinstance(term, Idx):
            return Idx(sizes.substitute(term.value, names))  # type: ignore[arg-type]
        return names.get(term) if isinstance(term, Var) else None  # type: ignore[return-value]

    def rename_binder(term: Term, children: list[Term]) -> Term:
        if not isinstance(term, Gen | Red | Loop):
            return rebuilt(term, children)
        changes = {}
        for field in term.binders:
            value = getattr(term, field)
            changes[field] = tuple(names[name] for name in value) if isinstance(value, tuple) else names[value]
        return _order_factors(term.with_children(children, **changes))

    return rewrite(stage, rename_binder, rename_use)


def _stem(binder: Term, name: Name, position: int) -> str | None:
    match binder:
        case Gen():
            return _OUTPUT_AXES[min(position, len(_OUTPUT_AXES) - 1)]
        case Red():
            return "k"
        case Loop():
            return "t" if isinstance(name, Axis) else "state"
    return None


def _order_factors(term: Term) -> Term:
    match term:
        case Red(body=Op("multiply", factors)):
            ordered = sorted(factors, key=lambda f: sorted(name.name for name in f.free if isinstance(name, Axis)))
            return term.replace(body=Op("multiply", tuple(ordered)))
    return term
