"""Computes a thread's elements one at a time, or in runs of neighbours that wide accesses load and store."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

from rise.backend.emit import scalars
from rise.backend.emit.expressions import Expressions
from rise.backend.emit.kernel import Kernel, Scope
from rise.backend.emit.sinks import Access, Sink, global_access, run_step
from rise.ir import sizes
from rise.ir.analysis.accesses import address
from rise.ir.calls import Words
from rise.ir.indexed import Loop, Read, Red
from rise.ir.sizes import Axis, Size
from rise.ir.terms import Term, Var, const
from rise.ir.traverse import postorder
from rise.ir.types import BOOL, leaf_types, scalar_of

Point = Mapping[Axis, Size]
Prepare = Callable[[Expressions, Size], None]


def exists(kernel: Kernel, axes: Sequence[Axis], point: Point) -> list[str]:
    return [condition for axis in axes for condition in kernel.code.below(point[axis], axis.extent)]


def shifted(point: Point, along: Axis, step: Size) -> dict[Axis, Size]:
    return {**point, along: point[along] + step}


def is_whole_runs(along: Axis, point: Point, run: int) -> bool:
    """Whether a run that starts inside the axis always ends inside it."""
    return sizes.divisor_of(point[along]) % run == 0 and sizes.divisor_of(along.extent) % run == 0


def write_element(
    sink: Sink, scope: Scope, axes: Sequence[Axis], point: Point, body: Term, prepare: Prepare | None = None
) -> None:
    """Computes and writes one element, if it exists."""
    kernel, place = sink.kernel, [point[axis] for axis in axes]
    conditions = exists(kernel, axes, point)
    with kernel.code.when(conditions):
        at = Expressions(kernel, scope, point)
        if prepare:
            prepare(at, 0)
        if isinstance(body, Loop) and body.history:
            at.loop(body, lambda step, states: sink.write(at, (*place, step), states))
        else:
            sink.write(at, place, at.values(body))
    if conditions and sink.fills:
        with kernel.code.otherwise():
            sink.write(at, place, [scalars.literal(const(0, scalar_of(body.type)))])


def write_run(
    sink: Sink,
    scope: Scope,
    axes: Sequence[Axis],
    along: Axis,
    point: Point,
    run: int,
    body: Term,
    prepare: Prepare | None = None,
) -> None:
    """Computes and writes `run` neighbours along an axis, in wide accesses unless the run is cut short."""
    kernel, code = sink.kernel, sink.code

    def one_by_one() -> None:
        with code.loop("e", run, unroll=0) as step:
            moved = (lambda at, _: prepare(at, step)) if prepare else None
            write_element(sink, scope, axes, shifted(point, along, step), body, moved)

    if run == 1:
        one_by_one()
        return
    whole = exists(kernel, axes, shifted(point, along, run - 1))
    with code.when(whole):
        loaded, place = load_runs(kernel, along, point, run, body), shifted(point, along, run_step(run))
        accesses = sink.accesses([place[axis] for axis in axes], run_step(run))
        results = [code.array(scalar_of(type_), "results", run) for type_ in leaf_types(body.type) if accesses]
        with code.loop("e", run, unroll=0) as step:
            at = Expressions(kernel, scope, shifted(point, along, step))
            at.known.update({read: [f"{name}[{step}]"] for read, name in loaded.items()})
            if prepare:
                prepare(at, step)
            if accesses:
                at.assign([f"{result}[{step}]" for result in results], at.values(body))
            else:
                sink.write(at, [at.point[axis] for axis in axes], at.values(body))
        for access, result in zip(accesses, results, strict=True):
            move_run(kernel, access, result, 0, run, store=True)
    if whole and (sink.fills or not is_whole_runs(along, point, run)):
        with code.otherwise():
            one_by_one()


def wide_access(kernel: Kernel, read: Term, point: Point, step: Axis) -> Access | None:
    """How to load a global read, as `step` takes `point` through a run, if wide accesses can."""
    if not isinstance(read, Read) or not isinstance(read.array, Var | Words) or (at := address(read)) is None:
        return None
    access = global_access(kernel, read.array, sizes.substitute(at, point), step)
    return access if access.width > 1 else None


def run_stem(kernel: Kernel, read: Read) -> str:
    array = read.array.array if isinstance(read.array, Words) else read.array
    return f"{kernel.array(array).rstrip('_')}_run"


def load_runs(kernel: Kernel, along: Axis, point: Point, run: int, body: Term) -> dict[Term, str]:
    """An array for each read of `body` that wide accesses can load at `run` neighbouring points, which all exist."""
    loaded, step = dict[Term, str](), run_step(run)
    for term in postorder(body, children=lambda term: () if isinstance(term, Red | Loop) else term.children):
        if isinstance(term, Read) and (access := wide_access(kernel, term, shifted(point, along, step), step)):
            loaded[term] = kernel.code.array(access.scalar, run_stem(kernel, term), run)
            move_run(kernel, access, loaded[term], 0, run, store=False)
    return loaded


def move_run(kernel: Kernel, memory: Access, registers: str, first: Size, run: int, store: bool) -> None:
    """Between memory and the slots of `registers` from `first` on."""
    code = kernel.code
    with code.loop("piece", run // memory.width, unroll=0) as piece, code.when(memory.guards(piece * memory.width)):
        pointer, slot = memory.pointer(piece * memory.width, memory.width), code.text(first + piece * memory.width)
        form = f"{memory.width}, true" if memory.descends and memory.width > 1 else memory.width
        if store:
            code.line(f"store_run<{form}>({pointer}, &{registers}[{slot}]);")
        else:
            load = "load_bool_run" if memory.scalar is BOOL else "load_run"
            code.line(f"{load}<{form}>(&{registers}[{slot}], {pointer});")
