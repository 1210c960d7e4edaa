"""A normalised function as one formula, for small programs such as a primitive's meaning."""

from __future__ import annotations

from rise.ir.build import inline_reads, items
from rise.ir.errors import RiseTypeError
from rise.ir.indexed import Gen, Store
from rise.ir.terms import Lambda, Term


def inline_stages(program: Lambda) -> Gen:
    """The one result of a normalised `program`, with every stage computed where it is read."""
    assert isinstance(program.body, Store)
    formulas: dict[Term, Gen] = {}
    for bind in program.body.binds:
        stage = inline_reads(bind.value, formulas)
        if isinstance(stage, Gen):
            parts = zip(bind.variables, items(stage.body), strict=True)
            formulas.update({variable: Gen(stage.axes, part) for variable, part in parts})
    if program.body.body not in formulas:
        raise RiseTypeError("expected a function with one result, made of maps and reductions")
    return formulas[program.body.body]
