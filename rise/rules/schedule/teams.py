"""Rules that share a reduction or a scan among the lanes of a team, and a scan among blocks."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from rise.ir import sizes
from rise.ir.analysis.accesses import space_of
from rise.ir.analysis.nests import reductions_once, scan_in, scanned_axis, varying_parts
from rise.ir.build import at_axes, instantiate, rebuilt, replace
from rise.ir.indexed import Bind, Gen, Prefix, Read, Red, Store, over
from rise.ir.lowered import MapBlocks, MapTeams, Spread, Sweep
from rise.ir.sizes import Axis, trips
from rise.ir.terms import Cast, Term, Var
from rise.ir.traverse import postorder, rewrite
from rise.ir.types import ArrayType, Memory, ScalarType
from rise.rules.analysis import name_after, names_in, unreduced_axes
from rise.rules.rule import like, scheduling_rule

# Half of a multiprocessor's registers.
LONGEST_KEPT = 1 << 15


@scheduling_rule(like(Gen, level="block", fragment=False))
def form_teams(gen: Gen) -> Iterator[Term]:
    """gen@block(I, e) = map_teams(I, gen@team(I, e)), where e has a reduction or a scan"""
    if not isinstance(gen.body.type, ArrayType) and (scan_in(gen.body) or reductions_once(gen.body)):
        yield MapTeams(gen.axes, gen.replace(level="team"))


@scheduling_rule(like(Gen, level="team"))
def spread(gen: Gen) -> Iterator[Term]:
    """gen@team(I J, C[red(K, x)]) = spread(I J, C[red(K, x)], along J), where x does not vary along J"""
    if not scan_in(gen.body):
        yield Spread(gen.axes, gen.body, unreduced_axes(gen))


@scheduling_rule(like(Gen, level="team"))
def sweep(gen: Gen) -> Iterator[Term]:
    """gen@team(I j, C[prefix(k, x, j)]) = sweep(I j, C[prefix(k, x, j)])"""
    scans = [part for part in postorder(gen.body) if isinstance(part, Prefix)]
    if len(scans) == 1 and scan_in(gen.body) and scanned_axis(scans[0]) in gen.axes:
        yield Sweep(gen.axes, gen.body)


@scheduling_rule(like(MapBlocks, chained=False, body=like(Gen)))
def chain_blocks(launch: MapBlocks) -> Iterator[Term]:
    """map_blocks(I, e) = map_blocks(I, e, chained), where e has a scan"""
    if scan_in(launch.body.children[0]):
        yield launch.replace(chained=True)


@scheduling_rule(like(Gen, level="team"))
def keep(gen: Gen) -> Iterator[Term]:
    """gen@team(I, C[s]) = store t = spread(axes of s, s) in registers; spread(I, C[t]), for s that loops share"""
    along = unreduced_axes(gen)
    reductions = reductions_once(gen.body, along)
    if scan_in(gen.body) or not reductions:
        return
    row = along or max(reductions, key=lambda reduction: trips(reduction.axes)).axes
    if not sizes.at_most(sizes.product(axis.extent for axis in row), LONGEST_KEPT) or not trips(row):
        return
    body = _along_one_row(gen.body, reductions, row)
    loops = [reduction.body for reduction in reductions_once(body, along) if reduction.axes == row]
    axes, taken = (*(axis for axis in gen.axes if axis not in along), *row), names_in(gen)
    # A loop that one lane runs through alone cannot read the row, of which the lane has only a part.
    inner = (part for part in postorder(body) if not set(row).isdisjoint(part.bound))
    binds, reads = [], dict[Term, Term]({part: part for part in inner if part not in reductions_once(body, along)})
    for part in _shared_parts([*loops, *[body] * bool(along)], row):
        variable = Var(name_after(part, "row", taken), over(axes, part.type), Memory("registers"))
        binds.append(Bind((variable,), Spread(axes, replace(part, reads), row)))
        reads[part] = Read(variable, at_axes(axes))
    if binds:
        yield Store(tuple(binds), Spread(gen.axes, replace(body, reads), along))


def _along_one_row(body: Term, reductions: list[Red], row: tuple[Axis, ...]) -> Term:
    """`body`, with each of the reductions that is as long as the row running over the row's own axes."""
    shape = [axis.extent for axis in row]

    def renamed(term: Term, children: list[Term]) -> Term:
        new = rebuilt(term, children)
        if isinstance(new, Red) and term in reductions and [axis.extent for axis in new.axes] == shape:
            return new.replace(axes=row, body=instantiate(new.body, new.axes, at_axes(row)))
        return new

    return rewrite(body, renamed, lambda _: None)


def _shared_parts(loops: list[Term], row: tuple[Axis, ...]) -> list[Term]:
    """The largest parts that several loops compute, after the reads in them, which are best started early."""
    users: dict[Term, set[int]] = defaultdict(set)
    for number, loop in enumerate(loops):
        for part in varying_parts(loop, row):
            users[part].add(number)
    wanted = {*loops, *(part for part in users if isinstance(part, Read) and space_of(part.array) == "global")}
    wanted.update(child for part in users for child in part.children if users.get(child, set()) > users[part])
    for part in reversed(users):
        # A cast costs less than the register that its result would take.
        if isinstance(part, Cast) and part in wanted:
            wanted = wanted - {part} | {part.value}
    shared = (part for part in users if part in wanted and len(users[part]) > 1)
    return [part for part in shared if isinstance(part.type, ScalarType) and _reads_memory(part, row)]


def _reads_memory(part: Term, row: tuple[Axis, ...]) -> bool:
    return any(isinstance(term, Read) for term in varying_parts(part, row))


RULES = (form_teams, spread, sweep, chain_blocks, keep)
