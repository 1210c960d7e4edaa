"""Keeps what a program cannot read of its captured arrays out of the terms and files that are made from it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from rise.ir.errors import RiseError
from rise.ir.patterns import Index, Slice, Slide
from rise.ir.terms import Const, Get, Lambda, Op, Table, Term, Var, table
from rise.ir.traverse import postorder, rewrite
from rise.ir.types import shape_of
from rise.ir.values import NDArray, leaves_of


def trimmed(program: Lambda, hidden: Sequence[Any]) -> tuple[Lambda, tuple[Any, ...]]:
    """The same function and its hidden arguments, with no more in its tables than it may read.

    A NumPy array that is only used through one slice is cut down to that. Other unread parts of tables are blanked.
    """
    terms = list(postorder(program))
    if not hidden and not any(isinstance(term, Table) for term in terms):
        return program, ()
    own = len(program.params) - len(hidden)
    params: list[Term] = list(program.params)
    arrays: dict[Term, Any] = dict(zip(params[own:], hidden, strict=True))
    readers = Counter(child for term in terms for child in term.children)

    def rebuild(term: Term, children: list[Term]) -> Term:
        if (key := _constant_key(term)) is not None and readers[term.children[0]] == 1:
            if isinstance(source := children[0], Table):
                return table(source.value[key])
            if isinstance(source, Var) and isinstance(arrays.get(source), np.ndarray):
                part = source.replace(declared=term.type)
                arrays[part], params[params.index(source)] = arrays[source][key], part
                return part
        return term if children == list(term.children) else term.with_children(children)

    body = rewrite(program.body, rebuild, lambda _: None)
    cut = program.replace(params=tuple(params), body=body)
    return _with_blanked_tables(cut), tuple(arrays[param] for param in params[own:])


def _constant_key(term: Term) -> tuple[Any, ...] | None:
    """NumPy's subscript for a slice or a row whose place is known."""
    match term:
        case Slice(_, int(start), int(count), step, axis) if step and count:
            stop = start + count * step
            return (*[slice(None)] * axis, slice(start, None if stop < 0 else stop, step))
        case Index(xs, Const() as index, axis) if shape_of(term.type):
            length = shape_of(xs.type)[axis]
            if isinstance(length, int) and 0 <= index.value < length:
                return (*[slice(None)] * axis, int(index.value))
    return None


@lru_cache(maxsize=64)
def _with_blanked_tables(program: Lambda) -> Lambda:
    tables = [term for term in postorder(program) if isinstance(term, Table)]
    masks = _masks(program, {}) if tables else {}
    new: dict[Term, Term] = {}
    for old in tables:
        if old in masks and not (mask := masks[old][0]).all():
            # A table of indices keeps its range, by which reads through it are proved to be in bounds.
            blank = old.value[mask].min() if old.scalar.kind in "iu" and mask.any() else np.zeros((), old.scalar.dtype)
            new[old] = table(np.where(mask, old.value, blank))
    return program.replace(body=replaced(program.body, new))


def blanked(program: Lambda, hidden: Sequence[NDArray]) -> list[NDArray]:
    """The hidden arguments, with zeros where they cannot be read. One that may all be read stays the same object."""
    params = program.params[len(program.params) - len(hidden) :]
    leaves = {param: leaves_of(array, param.type) for param, array in zip(params, hidden, strict=True)}
    masks, results = _masks(program, leaves) if hidden else {}, []
    for param, array in zip(params, hidden, strict=True):
        own = masks.get(param, [np.True_] * len(leaves[param]))
        # The padding between a record's fields may be other fields of the array that it was taken from.
        if array.dtype.names or not all(mask.all() for mask in own):
            array = np.zeros(array.shape, array.dtype.newbyteorder("="))
            for target, leaf, mask in zip(leaves_of(array, param.type), leaves[param], own, strict=True):
                np.copyto(target, leaf, where=mask)
        results.append(array)
    return results


def _masks(program: Lambda, hidden: Mapping[Var, Sequence[NDArray]]) -> dict[Term, list[NDArray]]:
    """What may be read of each table and hidden argument. Nothing is known of a program that cannot be compiled."""
    if not any(map(_may_skip_elements, postorder(program.body))):
        return {}
    from rise.ir.analysis.demand import elements_read

    # As variables, since normalising would fold reads of a table away.
    tables = [term for term in postorder(program) if isinstance(term, Table)]
    variables = {old: Var(f"table {number}", old.type) for number, old in enumerate(tables)}
    opened = Lambda((*program.params, *variables.values()), replaced(program.body, variables))
    try:
        masks = elements_read(opened, {**hidden, **{variable: [old.value] for old, variable in variables.items()}})
    except RiseError:
        return {}
    return {**{param: masks[param] for param in hidden}, **{old: masks[new] for old, new in variables.items()}}


def _may_skip_elements(term: Term) -> bool:
    """A program with no such term reads all its arrays whole, and is spared the analysis."""
    match term:
        case Slice() | Index() | Get() | Op("where"):
            return True
        case Slide(_, _, step):
            return step > 1
        case Lambda(params, body):
            return not body.free.issuperset(params)
    return False


def replaced(root: Term, replacements: Mapping[Any, Term]) -> Term:
    return rewrite(root, Term.with_children, replacements.get) if replacements else root
