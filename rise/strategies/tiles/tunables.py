"""The sizes that extraction tries for each low-level pattern, likeliest first."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence

from rise.backend.check.demands import contraction_of
from rise.backend.check.frame import Frame
from rise.backend.check.primitives import is_held
from rise.backend.layout.shared_memory import usable_shared_bytes
from rise.backend.layout.shared_tiles import CHUNK
from rise.hardware.declarations import ChunkCopy
from rise.hardware.targets import LINE
from rise.ir.analysis.accesses import box_of, by_locality, reads_in, space_of
from rise.ir.indexed import WARP, Combine, Store
from rise.ir.lowered import (
    AddFragment,
    AsMatrix,
    Copy,
    FoldTiles,
    Fused,
    MapAt,
    MapBlocks,
    MapTeams,
    Mma,
    Overlap,
    Pipeline,
    ReduceFragment,
    Spread,
    Stream,
    Sweep,
    Vector,
)
from rise.ir.sizes import Axis, power_above
from rise.ir.terms import Term
from rise.ir.types import leaf_types, scalar_of, typical_elements
from rise.strategies.cost.usage import Usage
from rise.strategies.tiles.aims import Aim, Proposal, Shape, Tunables, extent_of
from rise.strategies.tiles.contraction_tiles import fold_steps, product_blocks, register_blocks, unit_fragments
from rise.strategies.tiles.stencil_tiles import stencil_blocks
from rise.strategies.tiles.team_shapes import team_blocks

# The most stages of a ring, with a producer and without.
DEEPEST_RING = {True: 8, False: 4}
# More copies of the bins than fit in this would cost more blocks than they save collisions.
PRIVATE_BYTES = 32 << 10
# From this breadth on, sizes round the likeliest are tried too.
WIDE = 8


def proposals(term: Term, frame: Frame, aim: Aim) -> list[Tunables]:
    """Values for the open fields of any term but a launch."""
    match term:
        case MapAt() | Stream() if aim.level == "stream":
            return [{name: value for name, value in aim.inside if name in term.field_names()}]
        case Overlap() | Stream():
            return [{}] * (aim.level == "overlap" and isinstance(term, Overlap))
        case MapAt(level=level) if not frame.sink:
            aimed = aim.fragment and level == aim.level and set(aim.roles[:2]) <= set(term.axes)
            return unit_fragments(term, frame, aim) if aimed else []
        case MapAt(axes) if space_of(frame.sink[0]) == "shared":
            return [{"sizes": shape} for shape in _thread_tiles(frame.shape(axes), _run_of(term))]
        case MapAt(axes):
            wanted = aim.level == "thread" and not aim.fragment and aim.is_square == bool(reads_in(term, "shared"))
            return [{"sizes": shape} for shape in _thread_tiles(frame.shape(axes), aim.width) if wanted]
        case Store() if frame.level == "block" and frame.sink and not aim.is_square:
            return []
        case Copy(axes, body, ChunkCopy()) if frame.ahead == "producer" and box_of(body, axes):
            return []
        case MapTeams():
            return [dict(aim.inside)] * bool(aim.inside)
        case FoldTiles(live=()) if aim.skips:
            return []
        case FoldTiles():
            return [{"sizes": step} for step in fold_steps(term, aim)] if aim.fragment else []
        case ReduceFragment():
            return [{"size": aim.width}] * aim.fragment
        case AsMatrix(via=via) if via:
            return [{"buffers": count} for count in (2, 4)]
        case Mma(primitive, roles=roles, a=a) if not frame.held:
            return [{}] * ((primitive, roles, is_held(a)) == (aim.primitive, aim.roles, aim.is_fed))
        case Combine(private=True):
            size = typical_elements(term.type) * scalar_of(term.type).bytes
            return [{"copies": min(power_above(PRIVATE_BYTES // size + 1) // 2, WARP) or 1}]
    return [{}]


def is_unbeatable(aim: Aim, term: Term) -> bool:
    """Whether the tile is for tensor cores and is filled well enough that slower units need not be tried."""
    if aim.primitive is None or not isinstance(term, MapBlocks):
        return False
    filled = math.prod(min(extent_of(axis) / size, 1) for axis, size in zip(term.axes, term.sizes or (), strict=True))
    return filled > 0.5 and extent_of(aim.roles[2]) >= 8


def ring_depth(term: Pipeline, aim: Aim, step: Usage) -> Tunables:
    """As many stages as there is room for."""
    return {"stages": max(2, min(DEEPEST_RING[term.producer], aim.room // max(step.shared_bytes, 1)))}


def block_proposals(term: MapBlocks, frame: Frame, below: list[Term], breadth: int) -> Iterator[Proposal]:
    """`below` has every pattern that the body may come to hold, the oldest first."""

    def speed(product: Mma) -> tuple[bool, float, int]:
        primitive = contraction_of(product)
        return is_held(product.a), primitive.rate, min(extent_of(product.roles[0]), primitive.rows)

    is_wide = breadth >= WIDE
    if fused := [part for part in below if isinstance(part, Fused)]:
        walks = [part for part in fused if isinstance(part, Stream)]
        walk = (walks[0].down, walks[0].across) if walks else None
        yield from stencil_blocks(fused[0].body, walk, frame, 2 if is_wide else 1)
        return
    target, sums = frame.target, 1 + any(isinstance(part, AddFragment) for part in below)
    reduced = tuple({part.reduced for part in below if isinstance(part, ReduceFragment)})
    written = (part for part in below if isinstance(part, Mma) and set(part.axes) <= {*term.axes, *reduced})
    skips = any(isinstance(part, FoldTiles) and part.live for part in below)
    products = {(part.primitive, part.roles, is_held(part.a)): part for part in written}
    for product in sorted(products.values(), key=speed, reverse=True):
        for proposed, aim in product_blocks(term.axes, product, sums, target, breadth):
            yield proposed, aim._replace(skips=skips and aim.is_fed)
    if any(isinstance(part, FoldTiles) for part in below):
        yield from register_blocks(term.axes, term.axes + reduced, target, is_wide)
    teams = [part for part in below if isinstance(part, Spread | Sweep) and part.axes == term.axes]
    # Rows that are kept in registers do not show how they lie in memory.
    for part in [part for part in teams if not reads_in(part, "registers")] or teams:
        yield from team_blocks(term, part, target, is_wide)
    if not any(isinstance(part, MapAt) for part in below):
        return
    vectors = any(isinstance(part, Vector) and part.axes == term.axes for part in below)
    for shape, threads, run, is_square in dict.fromkeys(_element_blocks(term, frame, vectors, is_wide)):
        tunables: Tunables = {"sizes": shape, "threads": threads}
        if frame.private_bytes:
            fitting = (n for n in (4, 3, 2) if frame.private_bytes <= usable_shared_bytes(target, n))
            tunables["resident"] = min(next(fitting, 1), target.resident_threads // threads)
        yield tunables, Aim("thread", width=run, is_square=is_square)


def _filled(axes: Sequence[Axis], elements: int, run: int = 1) -> Shape:
    """A tile of at most `elements`, which takes as much as it can of each axis from the last."""
    shape = []
    for axis in reversed(axes):
        whole = -(-extent_of(axis) // run) * run
        pieces = -(-whole // elements)
        # Even pieces waste less than a last one that is nearly empty.
        shape.append(whole if pieces == 1 else min(elements, -(-whole // (pieces * WARP * run)) * WARP * run))
        elements, run = max(elements // shape[-1], 1), 1
    return tuple(reversed(shape))


def _run_of(term: Term) -> int:
    """How many elements of the widest result fill one access."""
    return CHUNK // max((scalar_of(leaf).bytes for leaf in leaf_types(term.type)), default=CHUNK)


def _element_blocks(
    term: MapBlocks, frame: Frame, vectors: bool, is_wide: bool
) -> Iterator[tuple[Shape, int, int, bool]]:
    """Tiles, their threads, each thread's run, and whether the tile is square."""
    reads, last = reads_in(term, "global"), term.axes[-1:]
    narrowest = min((scalar_of(read.type).bytes for read in reads if not read.free.isdisjoint(last)), default=CHUNK)
    written, loaded = _run_of(term), CHUNK // narrowest
    is_update = leaf_types(term.type) != [variable.type for variable in frame.sink]
    runs = [loaded] if is_update else [*{written, min(max(loaded, written), 4 * written)}]
    if last and 1 < extent_of(last[0]) <= 4:
        runs = [extent_of(last[0])]
    many = 512 if frame.private_bytes else 256
    wide = [(many, turns, run) for run in runs for turns in (1, 2)]
    more = itertools.product((128, 256, 512, 1024, 64), (1, 2, 4, 8), {1, *(max(n // 2, 1) for n in runs), *runs})
    rarer = [each for each in more if is_wide and (vectors or each[2] == 1)]
    for threads, turns, run in [*wide * vectors, *[(many, 4, 1)] * vectors, (many, 1, 1), (64, 1, 1), *rarer]:
        shape = _filled(term.axes, threads * turns * run, run)
        yield shape, min(threads, -(-math.prod(shape) // (WARP * run)) * WARP), run, False
    # A square tile in shared memory suits a read that runs along another axis than the result.
    for read in reads:
        own = by_locality(read, (axis for axis in term.axes if axis in read.free and axis.extent != 1))
        if last and last[0] in own[:-1] and min(map(extent_of, (own[-1], last[0]))) >= 8:
            side = min(2 * LINE // scalar_of(read.type).bytes, LINE)
            for length in (side, side // 2):
                plane = {axis: min(length, power_above(extent_of(axis))) for axis in (own[-1], last[0])}
                others = [axis for axis in term.axes if axis not in plane]
                tile = plane | dict(zip(others, _filled(others, length**2 // math.prod(plane.values())), strict=True))
                yield tuple(tile[axis] for axis in term.axes), 256, written, True


def _thread_tiles(whole: Shape, run: int) -> list[Shape]:
    ones = (1,) * len(whole)
    return [ones, (*ones[1:], run)] if whole and run > 1 and whole[-1] % run == 0 else [ones]
