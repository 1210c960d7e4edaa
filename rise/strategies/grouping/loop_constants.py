"""Moves arrays that cost less to make than to read into the loops of launches that use them."""

from __future__ import annotations

import itertools

from rise.ir.analysis.nests import loops_once
from rise.ir.analysis.work import total_work
from rise.ir.build import substitute
from rise.ir.indexed import Bind, Gen, Loop, Store
from rise.ir.terms import Name, Term, free_in
from rise.ir.traverse import postorder

MOST_WORK = 25


def move_constants_into_loops(store: Store) -> Store:
    """Those are made from indices alone, as a mask is. Inside the loop, they fuse with their readers."""
    constants: dict[Name, Bind] = {}
    binds = []
    for bind in store.binds:
        value = bind.value
        if isinstance(value, Gen) and value.free <= constants.keys() and not loops_once(value.body):
            sources = itertools.islice(
                postorder(bind, children=lambda x: map(constants.__getitem__, x.free)), MOST_WORK
            )
            if total_work(postorder(bind, *sources)).instructions <= MOST_WORK:
                constants.update(dict.fromkeys(bind.variables, bind))
        elif isinstance(value, Loop) and isinstance(value.step, Store) and bind.variables:
            bind = bind.replace(value=value.replace(step=_with_own(value.step, constants, bind.variables[0].name)))
        binds.append(bind)
    return store.replace(binds=tuple(binds))


def _with_own(step: Store, constants: dict[Name, Bind], suffix: str) -> Store:
    wanted, copies, names = set(free_in(step.binds)), list[Bind](), dict[Name, Term]()
    for variable, bind in reversed(constants.items()):
        wanted.update(bind.free if variable in wanted else ())
    for bind in dict.fromkeys(bind for variable, bind in constants.items() if variable in wanted):
        variables = tuple(variable.replace(name=f"{variable.name} in {suffix}") for variable in bind.variables)
        copies.append(Bind(variables, substitute(bind.value, names)))
        names.update(zip(bind.variables, variables, strict=True))
    return step.replace(binds=(*copies, *(bind.replace(value=substitute(bind.value, names)) for bind in step.binds)))
