"""Stores an array in the narrower type that all its readers cast it to, as with the f32 totals of halves."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from rise.ir.analysis.accesses import types_read
from rise.ir.build import at_axes, cast, inline_reads, stored_as
from rise.ir.indexed import Gen, Read, Store
from rise.ir.terms import Term, free_in
from rise.ir.types import ScalarType


def narrow_stores(store: Store, notes: Sequence[dict[Any, Any]]) -> Store:
    """The notes on an array that is narrowed move to its new variable."""
    values, narrowed, binds = [bind.value for bind in store.binds], dict[Term, Gen](), []
    wanted = types_read(*(value for value in values if isinstance(value, Gen)))
    pinned = free_in([store.body, *(value for value in values if not isinstance(value, Gen))])
    for bind in store.binds:
        if not narrowed.keys().isdisjoint(bind.free):
            bind = bind.replace(value=inline_reads(bind.value, narrowed))
        if isinstance(gen := bind.value, Gen) and isinstance(gen.body.type, ScalarType):
            (old,) = bind.variables
            scalar, *others = wanted[old] or [None]
            if scalar and not others and old not in pinned and scalar.bytes < gen.body.type.bytes:
                bind = stored_as(bind, gen.replace(body=cast(gen.body, scalar)))
                narrowed[old] = Gen(gen.axes, Read(bind.variables[0], at_axes(gen.axes)))
                for own in (own for own in notes if old in own):
                    own[bind.variables[0]] = own[old]
        binds.append(bind)
    return store.replace(binds=tuple(binds))
