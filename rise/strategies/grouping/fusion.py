"""Fuses stencils with the stages around them, by recursive minimum cut.

Stages are the nodes of a graph, and an edge weighs what fusing its ends would save. A block of stages is kept if it is
legal and is predicted to beat the best that its two sides can do; otherwise it is cut where that loses least.
"""

from __future__ import annotations

import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from rise.backend.check.frame import Frame
from rise.hardware.targets import Target
from rise.ir.analysis.accesses import reads_in, types_read
from rise.ir.analysis.stencils import fused_stages, gen_of, is_fusable, is_windowed, local_variable, stream_axes
from rise.ir.build import as_one, at_axes, instantiate, items, rebuilt, size_of
from rise.ir.errors import ScheduleError
from rise.ir.indexed import Bind, Gen, Read, Store, over
from rise.ir.lowered import Fuse, MapAt, MapBlocks, Overlap, Stream
from rise.ir.sizes import Axis
from rise.ir.terms import Cast, Idx, Name, Term, Var, free_in
from rise.ir.traverse import rewrite
from rise.ir.types import shape_of, typical_bytes
from rise.rules.fusion.stencils import border_tile
from rise.strategies.cost import stencil_cost
from rise.strategies.cost.correction import LAUNCH
from rise.strategies.cost.model import EXTRA_LAUNCH, milliseconds, usage_of
from rise.strategies.grouping.merging import in_order
from rise.strategies.grouping.scales import finer_index, upsampling
from rise.strategies.tiles.stencil_tiles import WARPS, stencil_blocks

MOST_STAGES = 48
# A cut takes scratch memory, so it must gain more than the cost model can tell from a tie.
WORTH_A_CUT = 1.05
Reasons = dict[Name, list[str]]


def fuse_stencils(store: Store, target: Target, reasons: Reasons, together: bool = True) -> Store:
    """`store` with each group as one stage. `reasons` is told why, under each group's first result."""
    blocks = _components(store.binds)
    if not blocks:
        return store
    fusion, stages = Fusion(store, target), {variable: bind for bind in store.binds for variable in bind.variables}
    for block in blocks:
        plans = fusion.best(block).groups if together else [fusion.whole([bind]) for bind in block]
        for group in plans:
            stages.update(dict.fromkeys((x for bind in group.members for x in bind.variables), group.bind))
            reasons[group.bind.variables[0]] = group.reasons
    return in_order(store, store.binds, stages)


def windowed_arrays(stages: Iterable[Gen]) -> list[Term]:
    reads = defaultdict(list)
    for stage in stages:
        for read in reads_in(stage.body, "global"):
            reads[read.array].append((read, stage.axes))
    return [array for array, own in reads.items() if isinstance(array, Var) and is_windowed(own)]


def has_window(binds: Iterable[Bind]) -> bool:
    return any(is_fusable(bind.value) and windowed_arrays([gen_of(bind.value)]) for bind in binds)


def _components(binds: Sequence[Bind]) -> list[list[Bind]]:
    """The connected sets of stages that have a stencil. No path leaves one and comes back, so each may be a kernel."""
    if not has_window(binds):
        return []
    import networkx

    depth: dict[Name, int] = {}
    graph = networkx.Graph()
    for bind in binds:
        before, fusable = max((depth.get(name, 0) for name in bind.free), default=0), is_fusable(bind.value)
        depth.update(dict.fromkeys(bind.variables, before + (not fusable)))
        if fusable:
            large = (x for x in bind.free if isinstance(x, Var) and shape_of(x.type))
            graph.add_edges_from((bind, (before, array)) for array in (*large, *bind.variables))
    blocks = [[bind for bind in binds if bind in nodes] for nodes in networkx.connected_components(graph)]
    return list(filter(has_window, blocks))


@dataclass
class Group:
    members: Sequence[Bind]
    bind: Bind
    cycles: float
    """Infinite if the members cannot be one kernel."""
    reasons: list[str]


@dataclass
class _Plan:
    groups: list[Group]

    @property
    def cycles(self) -> float:
        return sum(group.cycles + EXTRA_LAUNCH for group in self.groups)


class Fusion:
    def __init__(self, store: Store, target: Target) -> None:
        self.target = target
        self.readers: Counter[Name] = Counter(name for term in store.children for name in term.free)

    def best(self, block: Sequence[Bind]) -> _Plan:
        whole = self.whole(block)
        if len(block) == 1:
            return _Plan([whole])
        first, second = _cut(block)
        # If moving the two sides' arrays takes longer already, there is no need to schedule them.
        least = sum(LAUNCH + _memory_cycles(side, self._results(side), self.target) for side in (first, second))
        if whole.cycles < least + EXTRA_LAUNCH:
            whole.reasons = [
                f"fuses {len(block)} stages: {self._time(whole.cycles)}, against over {self._time(least)} if cut"
            ]
            return _Plan([whole])
        parts = _Plan([*self.best(first).groups, *self.best(second).groups])
        apart = f"{self._time(parts.cycles - EXTRA_LAUNCH)} in {len(parts.groups)} launches"
        if whole.cycles + EXTRA_LAUNCH < WORTH_A_CUT * parts.cycles:
            whole.reasons = [f"fuses {len(block)} stages: {self._time(whole.cycles)}, against {apart}"]
            return _Plan([whole])
        why = (
            whole.reasons[0] if math.isinf(whole.cycles) else f"would take {self._time(whole.cycles)}, against {apart}"
        )
        later = next(group for group in parts.groups if group.members[0] in second)
        later.reasons.append(f"is cut from the {len(first)} stages before it: all {len(block)} as one {why}")
        return parts

    def _time(self, cycles: float) -> str:
        return f"{milliseconds(cycles, self.target):.3g} ms"

    def _results(self, block: Sequence[Bind]) -> list[Var]:
        inside = Counter(name for bind in block for name in bind.free)
        return [x for bind in block for x in bind.variables if self.readers[x] > inside[x]] or list(block[-1].variables)

    def whole(self, block: Sequence[Bind]) -> Group:
        results = self._results(block)
        try:
            if len(block) > MOST_STAGES or len({shape_of(x.type) for x in results}) > 1:
                raise ScheduleError("have results of different shapes" if len(block) <= MOST_STAGES else "are too many")
            group = _as_group(block, results)
            cycles = self._cycles(group, tuple(results))
            return Group(block, Bind(tuple(results), group) if group.body.binds else _plain(results, group), cycles, [])
        except ScheduleError as error:
            # By itself, a stage can always be computed from global memory.
            cycles = math.inf if len(block) > 1 else 4 * _memory_cycles(block, results, self.target)
            return Group(block, block[0], cycles, [str(error)] * (len(block) > 1))

    def _cycles(self, group: Fuse, results: tuple[Var, ...]) -> float:
        """With the best of its likely schedules. Its border, which always goes through shared memory, has to fit."""
        store, frame = group.body, Frame(self.target, sink=results)
        indices = (index for stage in fused_stages(store) for use in stage.uses for index in use.read.indices)
        if any(size_of(index) is None for index in indices):
            raise ScheduleError("would index a stage by data")
        axes, walk, found = gen_of(store.body).axes, stream_axes(fused_stages(store, inner=True)), []
        border = {"sizes": tuple(border_tile(axes).values()), "threads": WARPS * 32}
        if math.isinf(_launch_cycles(store, frame, border, None, {})):
            raise ScheduleError("would not fit in shared memory")
        for tunables, aim in stencil_blocks(store, walk, frame, 0):
            found.append(
                _launch_cycles(store, frame, tunables, walk if aim.level == "stream" else None, dict(aim.inside))
            )
        if math.isinf(min(found)):
            raise ScheduleError("would not fit in shared memory")
        return min(found)


def _launch_cycles(
    store: Store, grid: Frame, tunables: dict[str, Any], walk: tuple[Axis | None, Axis] | None, inside: dict[str, Any]
) -> float:
    axes, threads = gen_of(store.body).axes, tunables["threads"]
    block = grid.narrowed(axes, tunables["sizes"], level="block", threads=threads, block_threads=threads)
    body: Term = Overlap(store)
    parts = []
    if walk:
        stream = Stream(store, *walk, run=inside["run"], ahead=inside["ahead"])
        body = MapAt(axes, stream, inside["sizes"], "warp")
        parts = [stencil_cost.stream(stream, block.narrowed(axes, inside["sizes"], level="warp"), inner=True)]
    try:
        return usage_of(MapBlocks(axes, body, **tunables), grid, [usage_of(body, block, parts)]).span
    except ScheduleError:
        return math.inf


def _plain(results: Sequence[Var], group: Fuse) -> Bind:
    return Bind(tuple(results), group.body.body)


def _memory_cycles(block: Sequence[Bind], results: Sequence[Var], target: Target) -> float:
    sources = free_in(block).difference(variable for bind in block for variable in bind.variables)
    traffic = sum(typical_bytes(array.type) for array in (*results, *sources) if isinstance(array, Var))
    return traffic / (target.memory_bytes_per_cycle if traffic > target.l2_bytes / 2 else target.l2_bytes_per_cycle)


def _cut(block: Sequence[Bind]) -> tuple[list[Bind], list[Bind]]:
    """Two sides, of which the first needs nothing from the second."""
    import networkx

    graph, users = networkx.empty_graph(len(block)), defaultdict(list)
    for number, bind in enumerate(block):
        for name in (*bind.variables, *bind.free):
            users[name].append(number)
    for array, numbers in users.items():
        # An array that is not made here is read once instead of twice. One that is, is neither written nor read.
        made = array in block[numbers[0]].variables
        for a, b in itertools.pairwise(numbers) if isinstance(array, Var) else ():
            saved = typical_bytes(array.type) * (1 + made / (len(numbers) - 1))  # type: ignore[union-attr]
            # Of equal cuts, the one nearest the middle is taken, so that a chain is halved.
            saved *= 1 + abs(a + b + 1 - len(block)) / len(block) / 100
            graph.add_edge(a, b, weight=graph.get_edge_data(a, b, {"weight": 0})["weight"] + saved)
    if networkx.is_connected(graph):
        side = next(set(side) for side in networkx.stoer_wagner(graph)[1] if len(block) - 1 in side)
    else:
        side = networkx.node_connected_component(graph, len(block) - 1)
    # All that depends on the later side joins it, and if that is everything, it is the other side that goes later.
    for seed in (side, set(range(len(block))) - side, {len(block) - 1}):
        later, made_later = list[Bind](), set[Name]()
        for number, bind in enumerate(block):
            if number in seed or not made_later.isdisjoint(bind.free):
                later.append(bind)
                made_later.update(bind.variables)
        if len(later) < len(block):
            break
    return [bind for bind in block if bind not in later], later


def _as_group(block: Sequence[Bind], results: Sequence[Var]) -> Fuse:
    """The stages, with local variables, after a stage for each array under their windows."""
    made, numbers = {x for bind in block for x in bind.variables}, itertools.count()
    needed = made.intersection(name for bind in block for name in bind.free)
    stages, binds, reads = [gen_of(bind.value) for bind in block], list[Bind](), dict[Term, Var]()

    def own_axes(like: Term) -> tuple[Axis, ...]:
        return tuple(Axis(f"s{next(numbers)}", extent) for extent in shape_of(like.type))

    def add(axes: tuple[Axis, ...], body: Term) -> tuple[Var, ...]:
        names = (f"stage{len(binds) or ''}" + f"_{n}" * bool(n) for n in itertools.count())
        variables = tuple(local_variable(next(names), over(axes, item.type)) for item in items(body))
        binds.append(Bind(variables, Gen(axes, body)))
        return variables

    def redirected(stage: Gen, axes: tuple[Axis, ...]) -> Term:
        body = instantiate(stage.body, stage.axes, at_axes(axes))
        return rewrite(body, redirect, lambda _: None)

    def redirect(term: Term, children: list[Term]) -> Term:
        if isinstance(term, Cast) and isinstance(term.value, Read) and term.value.array in widened:
            return children[0]
        if isinstance(term, Read) and term.array in reads:
            places = zip(children[1:], factors.get(term.array) or [1] * len(term.indices), strict=True)
            return Read(reads[term.array], tuple(x if n == 1 else Idx(finer_index(x, n)) for x, n in places))
        return rebuilt(term, children)

    widened, factors, casts = set[Term](), dict[Term, list[int]](), types_read(*stages)
    for array in (x for x in windowed_arrays(stages) if x not in made):
        # An array that is upsampled is loaded at its readers' scale, at which its windows are plain offsets.
        factors[array] = upsampling([x for stage in stages for x in reads_in(stage, "global") if x.array is array])
        axes = tuple(Axis(x.name, x.extent * n) for x, n in zip(own_axes(array), factors[array], strict=True))
        element = Read(array, at_axes(axis // n for axis, n in zip(axes, factors[array], strict=True)))
        # If every element is cast to one type, it is cast once.
        to = next(iter(casts[array])) if len(casts[array]) == 1 else None
        (reads[array],) = add(axes, Cast(element, to) if to else element)
        widened.update([array] * bool(to))
    axes, values = own_axes(results[0]), dict[Term, Term]()
    for bind, stage in zip(block, stages, strict=True):
        if needed.isdisjoint(bind.variables):
            values.update(zip(bind.variables, items(redirected(stage, axes)), strict=True))
        else:
            reads.update(zip(bind.variables, add(stage.axes, redirected(stage, stage.axes)), strict=True))
    body = as_one([values.get(x) or Read(reads[x], at_axes(axes)) for x in results])
    return Fuse(Store(tuple(binds), Gen(axes, body)))
