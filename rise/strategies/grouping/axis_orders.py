"""Chooses the order of an intermediate array's axes, so that its writer and its readers all go along memory."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from rise.ir.analysis.accesses import by_locality, reads_in, typical_step
from rise.ir.analysis.nests import loops_once, scan_in
from rise.ir.build import at_axes, inline_reads, stored_as
from rise.ir.indexed import Bind, Gen, Read, Store
from rise.ir.sizes import Axis, trips
from rise.ir.terms import Term, Var
from rise.ir.types import shape_of, typical_elements
from rise.rules.analysis import contraction_in
from rise.strategies.grouping.merging import readers_of

# A shorter axis does not fill a sector.
SHORTEST_ROW = 8


def reorder_axes(store: Store, reasons: dict[Any, list[str]], stored: dict[Any, str]) -> Store:
    """The notes on an array that is reordered move to its new variable."""
    binds, moved = [], dict[Term, Gen]()
    readers = readers_of(store)
    for bind in store.binds:
        if not moved.keys().isdisjoint(bind.free):
            bind = bind.replace(value=inline_reads(bind.value, moved))
        own = [x.value if isinstance(x, Bind) else x for variable in bind.variables for x in readers[variable]]
        if isinstance(gen := bind.value, Gen) and (last := _better_last(gen, bind.variables, own)) is not None:
            order = [*(n for n in range(len(gen.axes)) if n != last), last]
            axes, before = tuple(gen.axes[n] for n in order), bind.variables
            bind = stored_as(bind, gen.replace(axes=axes))
            pairs = list(zip(before, bind.variables, strict=True))
            moved |= {old: Gen(gen.axes, Read(new, at_axes(axes))) for old, new in pairs}
            stored |= {new: stored[old] for old, new in pairs if old in stored}
            reasons[bind.variables[0]] = [f"is stored with its axes in the order {tuple(order)}, in which it is read"]
        binds.append(bind)
    return store.replace(binds=tuple(binds))


def _better_last(gen: Gen, variables: Sequence[Var], readers: Sequence[Term]) -> int | None:
    """The axis that fewer passes over memory would cross, if it were the last."""
    if len(gen.axes) < 2 or shape_of(gen.body.type) or not all(isinstance(reader, Gen) for reader in readers):
        return None
    votes = [vote for reader in dict.fromkeys(readers) for vote in _wishes(reader, variables)]  # type: ignore[arg-type]
    if not votes or set(votes) == {len(gen.axes) - 1}:
        return None
    if not contraction_in(gen):
        large = [x for x in reads_in(gen, "global") if typical_elements(x.array.type) >= trips(gen.axes)]
        votes += [gen.axes.index(by_locality(read, gen.axes)[-1]) for read in large if read.free.issuperset(gen.axes)]
    best = max(reversed(range(len(gen.axes))), key=votes.count)
    return best if best != len(gen.axes) - 1 and trips([gen.axes[best]]) >= SHORTEST_ROW else None


def _wishes(reader: Gen, variables: Sequence[Var]) -> Iterator[int]:
    """For each read of the variables, the index that its neighbouring threads would best differ in.

    Contractions, reductions and scans have schedules for either order, and so leave it as it is.
    """
    along: Axis | None = next((axis for axis in reversed(reader.axes) if axis.extent != 1), None)
    for read in (read for read in reads_in(reader, "global") if read.array in variables):
        places = [n for n, index in enumerate(read.indices) if along in index.free]
        plain = not scan_in(reader.body) and not any(read.array in loop.free for loop in loops_once(reader.body))
        yield places[-1] if plain and along and places and typical_step(read, along) > 1 else len(read.indices) - 1
