"""Merges stages that go over the same data, so that one pass gives several results."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from rise.ir.analysis.accesses import by_locality, reads_in
from rise.ir.analysis.nests import SHORT_LOOP, loops_once, reductions_once
from rise.ir.analysis.operators import side_by_side
from rise.ir.analysis.rounding import rounded
from rise.ir.build import as_one, at_axes, instantiate, items, replace, size_of
from rise.ir.indexed import Bind, Gen, Prefix, Read, Red, Store
from rise.ir.sizes import Axis, trips
from rise.ir.terms import Name, Term, Var, free_in
from rise.ir.traverse import postorder
from rise.ir.types import ArrayType, typical_elements
from rise.rules.analysis import main_reduction, reduced_contraction

# The most scalars that one merged stage gives, and the most reductions that one kernel does one after another.
MOST_RESULTS, MOST_REDUCTIONS = 16, 4
# How many reads are followed to find what a reduction goes over, and how many earlier stages one may be merged with.
READS_FOLLOWED, STAGES_BACK = 48, 12


def merge_reductions(store: Store) -> Store:
    """Reductions that take the same elements in the same order become one, of tuples. Unused stages go."""
    stages: dict[Any, Bind] = {variable: bind for bind in store.binds for variable in bind.variables}
    used = set(postorder(store.body, children=lambda term: [stages[name] for name in term.free if name in stages]))
    binds = [bind for bind in store.binds if bind in used or isinstance(bind.value, Var)]
    for members in _siblings(binds, stages):
        stages.update(dict.fromkeys((merged := _as_one(members)).variables, merged))
    return in_order(store, binds, stages)


def readers_of(store: Store) -> dict[Name, list[Term]]:
    """For each name, the stages that use it, and the store's body if that does."""
    readers: dict[Name, list[Term]] = defaultdict(list)
    for term in store.children:
        for name in term.free:
            readers[name].append(term)
    return readers


def in_order(store: Store, binds: Sequence[Bind], stages: Mapping[Any, Bind]) -> Store:
    """`binds`, each replaced by the stage that now gives its variables, and each after those that it needs."""
    position = {variable: number for number, variable in enumerate(stages)}

    def needed(term: Term) -> list[Bind]:
        return [stages[name] for name in sorted((x for x in term.free if x in stages), key=position.__getitem__)]

    ordered = postorder(*(stages[bind.variables[0]] if bind.variables else bind for bind in binds), children=needed)
    return store.replace(binds=tuple(ordered))


def _siblings(binds: Sequence[Bind], stages: Mapping[object, Bind]) -> list[list[Bind]]:
    """Reductions with equally many loops before them cannot depend on each other."""
    depth: dict[object, int] = {}
    alike: dict[object, list[Bind]] = defaultdict(list)
    for bind in binds:
        stage, before = bind.value, max((depth.get(name, 0) for name in bind.free), default=0)
        depth.update(dict.fromkeys(bind.variables, before + (not _is_elementwise(stage))))
        if isinstance(stage, Gen) and isinstance(loop := stage.body, Red):
            scanned = tuple(isinstance(loop, Prefix) and axis in loop.last.free for axis in stage.axes)
            alike[before, scanned, _extents(stage), _extents(loop)].append(bind)
    return [
        members for each in alike.values() if len(each) > 1 for members in _by_source(each, stages) if len(members) > 1
    ]


def _by_source(binds: Sequence[Bind], stages: Mapping[object, Bind]) -> list[list[Bind]]:
    groups: list[tuple[set[Term], list[Bind]]] = []
    for bind in binds:
        sources = _sources(bind.value, stages)
        for known, members in groups[-STAGES_BACK:]:
            if not known.isdisjoint(sources) and sum(len(x.variables) for x in (*members, bind)) <= MOST_RESULTS:
                known.update(sources)
                members.append(bind)
                break
        else:
            groups.append((sources, [bind]))
    return [members for _, members in groups]


def _extents(term: Gen | Red) -> tuple[object, ...]:
    return tuple(axis.extent for axis in term.axes)


def _is_elementwise(stage: Term) -> bool:
    return isinstance(stage, Gen) and not loops_once(stage.body)


def _sources(stage: Term, stages: Mapping[object, Bind]) -> set[Term]:
    """The reads, in it or in the elementwise stages behind it, that take another element at each point."""
    assert isinstance(stage, Gen) and isinstance(stage.body, Red)
    loop = stage.body
    axes = [axis for axis in (*stage.axes, *loop.axes) if not isinstance(loop, Prefix) or axis not in loop.last.free]
    plain = [Axis(f"#{n}", axis.extent) for n, axis in enumerate(axes)]
    pending, found = [instantiate(loop.body, axes, at_axes(plain))], set[Term]()
    while pending and len(found) < READS_FOLLOWED:
        for read in reads_in(pending.pop(0), "global"):
            if read not in found and read.free.issuperset(axis for axis in plain if axis.extent != 1):
                found.add(read)
                source = stages[read.array].value if read.array in stages else None
                if isinstance(source, Gen) and _is_elementwise(source):
                    pending.append(instantiate(source.body, source.axes, read.indices))
    return found


def _as_one(members: Sequence[Bind]) -> Bind:
    stages = [bind.value for bind in members if isinstance(bind.value, Gen)]
    axes = stages[0].axes
    loops = [instantiate(stage.body, stage.axes, at_axes(axes)) for stage in stages]
    variables = tuple(variable for bind in members for variable in bind.variables)
    return Bind(variables, Gen(axes, side_by_side([loop for loop in loops if isinstance(loop, Red)])))


def merge_kernels(store: Store) -> Store:
    """Kernels of one shape become one, if they read the same array or one reads the other's result in place."""
    kept: list[Bind] = []
    readers: Counter[object] = Counter(name for term in store.children for name in term.free)
    for bind in store.binds:
        for back in reversed(range(len(kept))[-STAGES_BACK:]):
            earlier, between = kept[back], kept[back + 1 :]
            rises = bind.free.isdisjoint(variable for other in between for variable in other.variables)
            if (rises or free_in(between).isdisjoint(earlier.variables)) and (
                both := _together(earlier, bind, readers)
            ):
                readers.subtract([*earlier.free, *bind.free])
                readers.update(both.free)
                kept[back:] = [both, *between] if rises else [*between, both]
                break
        else:
            kept.append(bind)
    return store.replace(binds=tuple(kept))


def _together(earlier: Bind, later: Bind, readers: Counter[object]) -> Bind | None:
    first, second = earlier.value, later.value
    if not isinstance(first, Gen) or not isinstance(second, Gen) or _extents(first) != _extents(second):
        return None
    common = (name for name in first.free & second.free if isinstance(name, Var) and name.memory)
    if second.free.isdisjoint(earlier.variables) and all(typical_elements(x.type) < trips(first.axes) for x in common):
        return None
    if len(earlier.variables + later.variables) > MOST_RESULTS or any(map(_stands_alone, (first, second))):
        return None
    results: dict[Term, Term] = dict(zip(earlier.variables, items(first.body), strict=True))
    body = instantiate(second.body, second.axes, at_axes(first.axes))
    # The reductions of a row can share its elements with the loop that writes it.
    along_rows = not loops_once(first.body) and bool(reductions_once(body))
    reads = [
        read
        for read in reads_in(body, "global")
        if read.array in results
        and (read.indices == at_axes(first.axes) or (along_rows and _is_in_row(read, first.axes)))
    ]
    wanted = [variable for variable in earlier.variables if readers[variable] > (variable in second.free)]
    # Other kernels read a stored product rounded.
    seen = results | {variable: rounded(results[variable]) for variable in wanted}
    body = replace(body, {read: instantiate(seen[read.array], first.axes, read.indices) for read in reads})
    values = (*(results[variable] for variable in wanted), *items(body))
    merged = Gen(first.axes, as_one(values))
    fits = merged.free.isdisjoint(earlier.variables) and _has_one_schedule(merged)
    return Bind((*wanted, *later.variables), merged) if fits else None


def _is_in_row(read: Read, axes: tuple[Axis, ...]) -> bool:
    along = size_of(read.indices[-1]) if axes else None
    return read.indices[:-1] == at_axes(axes[:-1]) and isinstance(along, Axis) and along not in axes


def _stands_alone(stage: Gen) -> bool:
    return isinstance(stage.body.type, ArrayType) or main_reduction(stage.axes, stage.body) is not None


def _has_one_schedule(stage: Gen) -> bool:
    """Whether its long loops are alike, so that what suits one suits the others."""
    loops = [loop for loop in loops_once(stage.body) if type(loop) is not Red or trips(loop.axes) > SHORT_LOOP]
    reductions = [loop for loop in loops if type(loop) is Red]
    if len(loops) <= 1 or len(reductions) < len(loops):
        return len(loops) <= 1
    kinds = {
        (_extents(x), x.free.intersection(stage.axes), by_locality(x.body, stage.axes + x.axes)[-1] in x.axes)
        for x in reductions
    }
    return len(kinds) == 1 and len(loops) <= MOST_REDUCTIONS and not reduced_contraction(stage)
