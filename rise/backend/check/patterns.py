"""What makes a lowered term runnable. Extraction and the emitter both walk terms through `frames`."""

from __future__ import annotations

import math
from functools import lru_cache

from rise.backend.check.demands import axes_of, contraction_of, counters_of, require
from rise.backend.check.frame import Frame, Team
from rise.backend.check.primitives import check_copy, check_mma, check_primitive, check_write, tile_of
from rise.backend.layout.shared_memory import MOST_STAGES, own_shared_bytes, usable_shared_bytes
from rise.backend.layout.stream_layout import stream_layout
from rise.backend.plan import LARGEST_CLUSTER
from rise.hardware.declarations import MatrixCopy
from rise.hardware.targets import Target
from rise.ir import sizes
from rise.ir.analysis.accesses import reads_in, space_of
from rise.ir.analysis.conditions import axes_in
from rise.ir.analysis.nests import runs_backwards, scan_in, scanned_axis
from rise.ir.analysis.operators import commutes
from rise.ir.analysis.stencils import fused_stages, is_straight, stream_axes
from rise.ir.build import commutative_name, items, size_of
from rise.ir.indexed import THREADS, WARP, Bind, Combine, Gen, Loop, Red, Store
from rise.ir.lowered import (
    AddFragment,
    AsArrays,
    AsFragment,
    AsMatrix,
    Bordered,
    Copy,
    FillFragment,
    FoldTiles,
    Fuse,
    MapAt,
    MapBlocks,
    MapFragment,
    MapTeams,
    Mma,
    Overlap,
    Pipeline,
    ReduceFragment,
    Reshape,
    Spread,
    Stream,
    Sweep,
    Vector,
)
from rise.ir.sizes import Axis
from rise.ir.terms import Term, Var, free_in
from rise.ir.traverse import postorder
from rise.ir.types import Memory, ScalarType, array_of, dense, dense_strides, scalar_of, shape_of, typical_elements

MOST_THREADS = 1024
PRODUCER_THREADS = THREADS["warpgroup"]
MATRIX_UNITS = ("warp", "warpgroup")
DEPTH = 16


def frames(term: Term, frame: Frame) -> list[Frame | None]:
    """Checks `term` alone, and gives the frame of each of its children that is itself a schedule."""
    require(
        not frame.ahead or frame.sink or isinstance(term, Store | Bind), term, "a pipeline's body begins with a store"
    )
    require(frame.ahead != "producer" or isinstance(term, Store | Bind | Copy), term, "a producer only starts copies")
    is_border = isinstance(term, MapBlocks) and isinstance(term.body, Fuse | Overlap)
    require(not frame.hole or frame.level != "grid" or is_border, term, "a border is a launch of overlapping tiles")
    match term:
        case Store(binds):
            space = {"grid": "global", "block": "shared", "thread": None}.get(frame.level, "registers")
            spaces = {space_of(variable) for bind in binds for variable in bind.variables}
            require(spaces <= {space}, term, "the grid stores to global memory, a block to shared, a team to registers")
            require(all(space_of(variable) == "global" for variable in frame.sink), term, "cannot be inside another")
            require(frame.level not in MATRIX_UNITS or not frame.sink, term, "is part of a fold's step")
            frame = _with_whole_axes(term, frame) if frame.level == "block" else frame
            bound = frame._replace(staged=0, gatherer=None, reduced=None)
            bound = bound._replace(rows=(), live=()) if frame.level == "block" else bound
            return [*[bound] * len(binds), frame._replace(ahead="")]
        case Bind(variables, value) if frame.level in MATRIX_UNITS:
            is_tile = len(variables) == 1 and isinstance(value, Gen | Mma | Spread) and value.axes
            require(is_tile, term, f"a {frame.level} holds a product, or what is computed from one")
            return [frame._replace(reduced=axes_of(value)[-1], held=True)]
        case Bind(variables):
            return [frame._replace(sink=variables)]
        case Combine():
            require(frame.level == "grid", term, "is a whole stage")
            require(not term.private or (term.copies and commutative_name(term.op)), term, "has no private copies")
            require(term.private or not term.copies, term, "only a private one has copies")
            private = typical_elements(term.type) * scalar_of(term.type).bytes * (term.copies or 0) * term.private
            return [None, frame, frame._replace(private_bytes=private)]
        case Reshape() | AsArrays():
            is_dense = all(variable.memory == dense(variable.type) for variable in frame.sink)
            require(frame.level == "grid" and is_dense, term, "gives a whole dense array")
            return [frame._replace(sink=tuple(_reshaped(variable, term) for variable in frame.sink))]
        case Bordered(corner, _, interior):
            require(frame.level == "grid", term, "is a whole launch")
            box = zip(corner, shape_of(interior.type), strict=True)
            return [frame._replace(hole=tuple(range(start, start + sizes.typical(n)) for start, n in box)), frame]
        case Overlap(store):
            _check_stages(term, "block", frame)
            spans = [span for stage in fused_stages(store) for span in stage.spans if span.axis]
            whole = all((span.slope * frame.size(span.axis)).denominator == 1 for span in spans if span.axis)
            require(whole, term, "each tile must start at a point of every stage")
        case Stream():
            _check_stream(term, frame)
        case MapTeams():
            return [_teams(term, frame)]
        case ReduceFragment(reduced=axis, size=size):
            require(frame.level == "block" and frame.sink and size, term, "writes a block's tile, and needs a size")
            require(all(space_of(variable) == "global" for variable in frame.sink), term, "writes to global memory")
            return [None, frame.narrowed((axis,), (size or 0,), sink=(), reduced=axis)]
        case AddFragment():
            require(frame.level != "block" and not frame.sink, term, "gives a unit's fragment")
            return [frame, None]
        case MapBlocks():
            return [_blocks(term, frame)]
        case MapAt():
            return [_units(term, frame)]
        case FoldTiles(axes, sizes=shape):
            require(frame.level == "block" and not frame.sink, term, "gives a block's fragment")
            require(shape is not None and all(shape), term, "has no sizes")
            stages = term.stages if isinstance(term, Pipeline) else None
            require(stages is None or 1 < stages <= MOST_STAGES, term, f"needs 2 to {MOST_STAGES} stages")
            ahead = ("producer" if term.producer else "threads") if isinstance(term, Pipeline) else ""
            require(ahead == "producer" or not frame.cluster, term, "only a producer's copies serve a cluster")
            require(ahead != "producer" or frame.target.producers, term, f"{frame.target.name} has no producers")
            require(bool(term.rows) == bool(term.carried), term, "has rows only if it carries their values")
            require(not term.live or not frame.cluster, term, "the blocks of a cluster take the same steps")
            known = {*dict(frame.tile), *axes}
            require(all(known.issuperset(axes_in(gap)) for gap in term.live), term, "skips by the axes of its tile")
            threads = frame.threads + PRODUCER_THREADS * (ahead == "producer")
            registers = starting_registers(frame.target, threads, frame.resident)
            return [
                frame.narrowed(axes, shape or (), ahead=ahead, registers=registers, rows=term.rows, live=term.live),
                None,
            ]
        case MapFragment():
            require(not frame.sink, term, "gives a fragment")
            if frame.level != "block":
                first, *rest = items(term.body)
                along = free_in(rest).intersection((term.element, *term.axes))
                require(
                    first is term.element and along <= set(frame.rows), term, "only adds the values of rows to a step"
                )
            return [None, frame]
        case AsMatrix():
            check_write(term, frame)
            return [frame._replace(sink=(), staged=scalar_of(term.type).bytes * term.staged, gatherer=term.gatherer)]
        case Mma():
            check_mma(term, frame)
            forms = contraction_of(term).a, contraction_of(term).b
            return [
                *(frame._replace(operand=form, depth=term.roles[2]) for form in forms),
                None if _is_given(term.c) else frame,
            ]
        case AsFragment(via=via):
            check_primitive(term, via, frame)
            if isinstance(via, MatrixCopy):
                require(frame.operand in via.layouts, term, f"{via} does not give the layout that is needed")
                require(frame.layout(tile_of(term), term.axes).swizzle, term, f"{via} loads from a swizzled tile")
                require(scalar_of(term.type).bytes <= 4, term, f"{via} loads elements of up to 4 bytes")
                turns = term.axes[-1] is not frame.depth
                require(not turns or scalar_of(term.type).bytes == 2, term, f"{via} transposes only 2-byte elements")
        case Copy():
            check_copy(term, frame)
        case Spread() if frame.held:
            _check_held_spread(term, frame)
        case Spread():
            _check_spread(term, frame)
        case Sweep():
            _check_sweep(term, frame)
        case Vector():
            require(frame.level == "thread" and frame.sink, term, "is a thread's tile, written to memory")
        case Gen(level=level, fragment=fragment):
            require(level == frame.level == "thread", term, f"a tile at level {level} is not yet given to threads")
            require(fragment == (not frame.sink) and not frame.staged, term, "is not held where its user expects")
            require(not frame.rows, term, "only tensor cores carry the values of rows")
            nested = (x for part in term.body.children[1:] for x in postorder(part) if isinstance(x, Red))
            require(not fragment or not any(reads_in(x, "shared") for x in nested), term, "has a loop in its step")
            require(not scan_in(term.body), term, "one thread would compute each prefix afresh")
        case _:
            require(False, term, "is not a low-level pattern")
    return [None] * len(term.children)


def _with_whole_axes(store: Store, frame: Frame) -> Frame:
    """A shared tile has all of an axis that no loop has cut, and zeros up to a whole instruction's depth."""
    uncut = {axis: None for bind in store.binds for axis in axes_of(bind.value) if axis not in dict(frame.tile)}
    require(all(isinstance(axis.extent, int) for axis in uncut), store, "a tile takes only a known length whole")
    return frame.narrowed(tuple(uncut), tuple(sizes.typical(sizes.round_up(axis.extent, DEPTH)) for axis in uncut))


def _reshaped(variable: Var, term: Reshape | AsArrays) -> Var:
    """The same memory under the axes of the body. It does not step along those that the variable lacks."""
    shape = shape_of(term.body.type)
    kept = term.kept_axes(shape_of(variable.type)) if isinstance(term, AsArrays) else len(shape)
    strides = dense_strides(shape[:kept]) + (0,) * (len(shape) - kept)
    return Var(variable.name, array_of(shape, scalar_of(variable.type)), Memory("global", strides))


def _is_given(accumulator: Term) -> bool:
    corrected = isinstance(accumulator, MapFragment) and isinstance(accumulator.fragment, Var)
    return corrected or isinstance(accumulator, Var | FillFragment)


def _blocks(term: MapBlocks, frame: Frame) -> Frame:
    require(frame.level == "grid", term, f"cannot be nested in a {frame.level}")
    require(term.sizes is not None and term.threads, term, "has no sizes")
    threads = term.threads or 0
    require(threads % 32 == 0 and 0 < threads <= MOST_THREADS, term, f"a block cannot have {threads} threads")
    cluster = tuple((axis, n) for axis, n in zip(term.axes, term.cluster or (), strict=False) if n > 1)
    require(not cluster or frame.target.clusters, term, f"{frame.target.name} has no clusters")
    together = math.prod(count for _, count in cluster)
    require(together <= LARGEST_CLUSTER, term, f"a cluster has at most {LARGEST_CLUSTER} blocks, not {together}")
    require(not term.chained or not (term.resident or term.band or cluster), term, "a chain takes tiles in order")
    require(not term.chained or isinstance(term.body, MapTeams | Gen), term, "only a sweep makes a chain")
    require(all(term.sizes or ()) or isinstance(term.body, MapTeams | Gen), term, "only teams take a whole axis")
    sides = zip(frame.hole, term.axes, term.sizes or (), strict=False)
    around = all(box.start % n == 0 and (box.stop % n == 0 or box.stop == axis.extent) for box, axis, n in sides if n)
    require(
        around and not (frame.hole and (term.resident or term.band or cluster)), term, "its tiles must ring the hole"
    )
    block = frame._replace(
        level="block", threads=threads, block_threads=threads, cluster=cluster, resident=term.resident or 1
    )
    return block.narrowed(term.axes, term.sizes or (), chained=term.chained, counters=counters_of(term))


def starting_registers(target: Target, threads: int, resident: int) -> int:
    return target.registers // (resident * threads) // 8 * 8


def _units(term: MapAt, frame: Frame) -> Frame:
    threads, shape = THREADS[term.level], term.sizes or ()
    nested = frame.level != "grid" and frame.threads % threads == 0 and frame.level not in (term.level, "thread")
    require(nested, term, f"{term.level}s cannot be nested in a {frame.level} of {frame.threads} threads")
    require(term.sizes is not None and all(shape), term, "has no sizes")
    require(dict(frame.tile).keys() >= set(term.axes) and not frame.chained, term, "needs a plain tile to share out")
    whole = frame.shape(term.axes)
    require(all(a % b == 0 for a, b in zip(whole, shape, strict=True)), term, f"{shape} does not divide {whole}")
    one_each = math.prod(whole) // math.prod(shape) == frame.threads // threads
    require(frame.sink or one_each, term, f"a fragment needs one tile for each {term.level}")
    require(not frame.cluster or not frame.sink, term, "only a producer's copies serve a cluster")
    in_runs = not frame.sink and term.level == "thread" and not any(map(int.__mod__, shape, term.runs or ()))
    require(term.runs is None or in_runs, term, f"only a thread's fragment can be in runs, which divide {shape}")
    if frame.reduced:
        across = frame.size(frame.reduced) // shape[-1] * threads
        within = term.axes[-1] is frame.reduced and across <= max(WARP, threads) and across == sizes.power_above(across)
        require(within, term, "the rows that are reduced must each lie in one warp")
    return frame.narrowed(term.axes, shape, level=term.level, threads=threads)


def _teams(term: MapTeams, frame: Frame) -> Frame:
    require(frame.level == "block" and frame.sink and not frame.cluster, term, "writes a block's tile to memory")
    require(term.sizes is not None and term.lanes and term.run and term.turns, term, "has no sizes")
    whole, shape = frame.shape(term.axes), term.sizes or ()
    require(all(b == 0 or a % b == 0 for a, b in zip(whole, shape, strict=True)), term, f"{shape} does not fit {whole}")
    teams = math.prod(a // b for a, b in zip(whole, shape, strict=True) if b)
    team = Team(teams, term.lanes or 0, bool(term.strided), term.run or 0, term.turns or 0)
    even = team.teams * team.lanes == frame.threads == sizes.power_above(frame.threads)
    require(even and frame.resident == 1, term, "needs a power of two of threads, and one tile for each team")
    return frame.narrowed(term.axes, shape, level="team", team=team)


def _check_team_tile(term: Spread | Sweep, along: tuple[Axis, ...], frame: Frame) -> None:
    """Besides the axes that its lanes go along, a team has one point, or a run of points along the last axis."""
    require(frame.level == "team" and frame.team and frame.sink, term, "is a team's tile, written to memory")
    own = [axis for axis in term.axes if axis not in along]
    require(dict(frame.tile).keys() >= set(own), term, "a team cannot take the whole of an axis that it does not share")
    width = math.prod(frame.shape(tuple(own)))
    if width > 1:
        whole_runs = width == frame.size(own[-1]) and sizes.divisor_of(own[-1].extent) % width == 0
        require(whole_runs and frame.team and frame.team.run == 1, term, "its runs must divide their one axis")


def _check_spread(term: Spread, frame: Frame) -> None:
    _check_team_tile(term, term.along, frame)
    require(not frame.chained and not scan_in(term.body), term, "has no scan")
    if space_of(frame.sink[0]) == "registers":
        known = all(frame.is_whole(axis) and isinstance(axis.extent, int) for axis in term.along)
        require(known, term, "only a whole row of known length stays in registers")


def _check_held_spread(term: Spread, frame: Frame) -> None:
    rows, loops = frame.rows, [part for part in postorder(term.body) if isinstance(part, Red | Loop)]
    is_plain = isinstance(term.body.type, ScalarType) and not term.along and not reads_in(term.body, "shared")
    require(
        is_plain and rows and rows in (term.axes, term.axes[:-1]), term, "lies over the rows, and one more axis or none"
    )
    reduces = type(term.body) is Red and term.axes == rows and len(term.body.axes) == 1 and commutes(term.body.op)
    require(loops == [term.body] * reduces, term, "has no loop, or is a commutative reduction of each row")


def _check_sweep(term: Sweep, frame: Frame) -> None:
    scan = scan_in(term.body)
    axis = scanned_axis(scan) if scan else None
    require(axis in term.axes, term, "needs a scan along one of its axes")
    assert axis is not None
    _check_team_tile(term, (axis,), frame)
    assert frame.team is not None and scan is not None
    held = [read for space in ("shared", "registers") for read in reads_in(term.body, space)]
    require(not (held and runs_backwards(scan)), term, "goes backwards only through global memory")
    if frame.chained:
        span = frame.team.lanes * frame.team.run * frame.team.turns
        require(
            dict(frame.tile).get(axis) == span, term, f"a tile of a chain has the {span} points that its lanes hold"
        )
        uniform = all(part.free.isdisjoint(term.axes) for part in (scan.op, scan.init))
        require(uniform, term, "chains share one operator")
    else:
        require(frame.is_whole(axis), term, "only chained blocks share a scan")


def _check_stages(term: Overlap | Stream, level: str, frame: Frame) -> None:
    require(frame.level == level and frame.sink, term, f"is a {level}'s tile, written to memory")
    require(all(space_of(variable) == "global" for variable in frame.sink), term, "writes to global memory")
    stages = fused_stages(term.body)
    known = all(isinstance(axis.extent, int) for stage in stages for axis in stage.gen.axes)
    require(known and dict(frame.tile).keys() >= set(stages[-1].gen.axes), term, "needs axes of known lengths")
    indices = (index for stage in stages for use in stage.uses for index in use.read.indices)
    require(all(size_of(index) is not None for index in indices), term, "cannot index a stage by data")


def _check_stream(term: Stream, frame: Frame) -> None:
    _check_stages(term, "warp", frame)
    stages = fused_stages(term.body)
    require(stream_axes(stages) == (term.down, term.across) and is_straight(term.body), term, "needs constant offsets")
    require(term.run and term.ahead and (term.down or term.ahead == 1), term, "has no sizes")
    run, width, axes = term.run or 1, frame.size(term.across), stages[-1].gen.axes
    lanes = stream_layout(term.body, term.down, term.across, run).lanes
    require(width % run == 0 and width <= lanes * run, term, f"{lanes} lanes of {run} do not make up {width} points")
    after = axes[axes.index(term.across) + 1 :]
    require(all(frame.size(axis) == axis.extent for axis in after), term, "takes the axes after its lanes' whole")


@lru_cache(maxsize=256)
def check(term: Term, frame: Frame) -> int:
    """Refuses a schedule that cannot run. Gives the most shared memory that one of its blocks needs."""
    needs = [check(child, inner) for child, inner in zip(term.children, frames(term, frame), strict=True) if inner]
    if isinstance(term, Bordered):
        launches = [part for part in term.children if isinstance(part, MapBlocks) and not part.resident]
        fused = len(launches) == 2 and all(
            isinstance(x.body, Overlap) or isinstance(x.body.children[0], Stream) for x in launches
        )
        require(fused and launches[0].threads == launches[1].threads, term, "needs blocks of fused stages, of one size")
    if isinstance(term, Pipeline):
        require(term.stages, term, "has no sizes")
        return sum(needs) * (term.stages or 0)
    if isinstance(term, MapBlocks):
        room = usable_shared_bytes(frame.target) - frame.private_bytes
        require(needs[0] <= room, term, f"needs {needs[0]} bytes of shared memory, and a block has {room}")
    return max(needs, default=0) if frame.level == "grid" else own_shared_bytes(term, frame) + sum(needs)
