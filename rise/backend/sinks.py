"""Where a tile's elements are written, one at a time or in aligned runs."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from rise.backend import scalars
from rise.backend.code import Code
from rise.backend.expressions import Expressions
from rise.backend.kernel import Kernel, Scope, SharedTile
from rise.backend.shared_tiles import CHUNK
from rise.ir import sizes
from rise.ir.accesses import address
from rise.ir.build import commutative_name
from rise.ir.indexed import Loop, Read, Red
from rise.ir.sizes import Axis, Size
from rise.ir.terms import Lambda, Term, Var, const
from rise.ir.traverse import postorder
from rise.ir.types import ScalarType, leaf_types, scalar_of


def aligned_width(offset: Size, alignment: int, scalar: ScalarType, run: int) -> int:
    """The most elements of a `run` at `offset` that one access can move."""
    width = CHUNK // scalar.bytes
    while width > 1 and (run % width or sizes.divisor_of(offset) % width or alignment % (width * scalar.bytes)):
        width //= 2
    return width


@dataclass(frozen=True)
class Access:
    """One array's place for a run of elements."""

    scalar: ScalarType
    width: int
    pointer: Callable[[Size], str]
    """To the element that many places into the run."""


class Sink:
    fills = False
    """Whether places past an axis's extent are written too, with zero."""

    def __init__(self, kernel: Kernel) -> None:
        self.kernel, self.code = kernel, kernel.code

    def accesses(self, place: Sequence[Size], run: int) -> list[Access]:
        raise NotImplementedError

    def write(self, at: Expressions, place: Sequence[Size], values: Sequence[str]) -> None:
        for access, value in zip(self.accesses(place, 1), values, strict=True):
            self.code.line(f"{_element(access.pointer(0))} = {value};")


def _element(pointer: str) -> str:
    return pointer[1:] if pointer.startswith("&") else f"*{pointer}"


class GlobalSink(Sink):
    def __init__(self, kernel: Kernel, variables: Sequence[Var]) -> None:
        super().__init__(kernel)
        self.variables = variables
        kernel.written.update(variables)

    def accesses(self, place: Sequence[Size], run: int) -> list[Access]:
        return [self._access(variable, place, run) for variable in self.variables]

    def _access(self, variable: Var, place: Sequence[Size], run: int) -> Access:
        assert variable.memory is not None
        strides, scalar = variable.memory.strides, scalar_of(variable.type)
        offset = sizes.total(index * stride for index, stride in zip(place, strides, strict=True))
        name, step = self.kernel.array(variable), strides[-1] if strides else 1
        width = aligned_width(offset, variable.memory.alignment, scalar, run) if step == 1 else 1
        return Access(scalar, width, partial(_pointer, self.code, name, offset, step))


class SharedSink(Sink):
    fills = True

    def __init__(self, kernel: Kernel, tile: SharedTile) -> None:
        super().__init__(kernel)
        self.tile = tile

    def accesses(self, place: Sequence[Size], run: int) -> list[Access]:
        tile, layout = self.tile, self.tile.layout
        *outer, column = tile.place(dict(zip(tile.axes, place, strict=True)))
        alignment = CHUNK if layout.swizzle else layout.pitch & -layout.pitch
        width = aligned_width(column, alignment, layout.scalar, run)
        return [Access(layout.scalar, width, lambda n: tile.pointer(self.code, (*outer, column + n)))]


class AtomicSink(Sink):
    """Takes the updates of a `Combine`."""

    def __init__(self, kernel: Kernel, variable: Var, operator: Lambda) -> None:
        super().__init__(kernel)
        self.variable, self.operator = variable, operator
        kernel.written.add(variable)

    def write(self, at: Expressions, place: Sequence[Size], values: Sequence[str]) -> None:
        assert self.variable.memory is not None
        counts, *indices, value = values
        terms = [f"{i} * {self.code.atom(step)}" for i, step in zip(indices, self.variable.memory.strides, strict=True)]
        pointer, scalar = (
            f"&{self.kernel.array(self.variable)}[{' + '.join(terms) or 0}]",
            scalar_of(self.variable.type),
        )
        with self.code.when([counts]):
            if commutative_name(self.operator) == "add" and scalar.bytes >= 4:
                self.code.line(f"atomic_add({pointer}, {value});")
                return
            with self.code.block(f"atomic_update({pointer}, [&]({scalar} old)"):
                self.code.line(f"return {at.apply(self.operator, ['old'], [value])[0]};")
            self.code.lines[-1] += ");"


def exists(kernel: Kernel, axes: Sequence[Axis], point: Mapping[Axis, Size]) -> list[str]:
    return [condition for axis in axes for condition in kernel.code.below(point[axis], axis.extent)]


Prepare = Callable[[Expressions, Size], None]


def write_element(
    sink: Sink,
    scope: Scope,
    axes: Sequence[Axis],
    point: Mapping[Axis, Size],
    body: Term,
    prepare: Prepare | None = None,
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
    point: Mapping[Axis, Size],
    run: int,
    body: Term,
    prepare: Prepare | None = None,
) -> None:
    """Computes and writes `run` neighbours along an axis, in wide accesses unless the run is cut short."""
    kernel, code = sink.kernel, sink.code

    def one_by_one() -> None:
        with code.loop("e", run, unroll=0) as step:
            shifted = (lambda at, _: prepare(at, step)) if prepare else None
            write_element(sink, scope, axes, {**point, along: point[along] + step}, body, shifted)

    if isinstance(sink, AtomicSink) or run == 1:
        one_by_one()
        return
    whole = exists(kernel, axes, {**point, along: point[along] + run - 1})
    with code.when(whole):
        results = _compute_run(kernel, scope, along, point, run, body, prepare)
        place = [point[axis] for axis in axes]
        if along is axes[-1]:
            for access, result in zip(sink.accesses(place, run), results, strict=True):
                _move_run(kernel, access, result, run, store=True)
        else:
            with code.loop("e", run, unroll=0) as step:
                moved = [index + step * (axis is along) for index, axis in zip(place, axes, strict=True)]
                sink.write(Expressions(kernel, scope, {}), moved, [f"{result}[{step}]" for result in results])
    if whole and (sink.fills or not is_whole_runs(along, point, run)):
        with code.otherwise():
            one_by_one()


def is_whole_runs(along: Axis, point: Mapping[Axis, Size], run: int) -> bool:
    """Whether a run that starts inside the axis always ends inside it."""
    return sizes.divisor_of(point[along]) % run == 0 and sizes.divisor_of(along.extent) % run == 0


def load_runs(kernel: Kernel, along: Axis, point: Mapping[Axis, Size], run: int, body: Term) -> dict[Term, str]:
    """An array for each read of `body` that wide accesses can load at `run` neighbouring points, which all exist."""
    code, loaded = kernel.code, dict[Term, str]()
    for term in postorder(body, children=lambda term: () if isinstance(term, Red | Loop) else term.children):
        if isinstance(term, Read) and isinstance(term.array, Var) and (at := address(term)) is not None:
            assert term.array.memory is not None
            start, scalar = sizes.substitute(at, point), scalar_of(term.type)
            width = aligned_width(start, term.array.memory.alignment, scalar, run)
            if width > 1 and sizes.coefficient_of(at, along) == 1:
                name = kernel.array(term.array)
                loaded[term] = _declare_run(kernel, scalar, f"{name.rstrip('_')}_run", run)
                _move_run(
                    kernel, Access(scalar, width, partial(_pointer, code, name, start, 1)), loaded[term], run, False
                )
    return loaded


def _compute_run(
    kernel: Kernel, scope: Scope, along: Axis, point: Mapping[Axis, Size], run: int, body: Term, prepare: Prepare | None
) -> list[str]:
    """Arrays that hold `body` at `run` neighbouring points."""
    loaded = load_runs(kernel, along, point, run, body)
    results = [_declare_run(kernel, scalar_of(type_), "results", run) for type_ in leaf_types(body.type)]
    with kernel.code.loop("e", run, unroll=0) as step:
        element = Expressions(kernel, scope, {**point, along: point[along] + step})
        element.known.update({read: [f"{name}[{step}]"] for read, name in loaded.items()})
        if prepare:
            prepare(element, step)
        element.assign([f"{result}[{step}]" for result in results], element.values(body))
    return results


def _pointer(code: Code, array: str, start: Size, stride: Size, step: Size) -> str:
    return f"&{array}[{code.text(start + step * stride)}]"


def _declare_run(kernel: Kernel, scalar: ScalarType, stem: str, run: int) -> str:
    name = kernel.code.names.fresh(stem)
    kernel.code.line(f"{scalar} {name}[{run}];")
    return name


def _move_run(kernel: Kernel, memory: Access, registers: str, run: int, store: bool) -> None:
    code = kernel.code
    with code.loop("part", run // memory.width, unroll=0) as part:
        pointer, first = memory.pointer(part * memory.width), code.text(part * memory.width)
        if store:
            code.line(f"store_run<{memory.width}>({pointer}, &{registers}[{first}]);")
        else:
            code.line(f"load_run<{memory.width}>(&{registers}[{first}], {pointer});")
