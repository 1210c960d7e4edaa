"""Translates the terms that one thread computes: arithmetic, reads, and the loops inside an element."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager

from rise.backend.emit import scalars
from rise.backend.emit.code import Code
from rise.backend.emit.kernel import Kernel, Scope, SharedTile
from rise.backend.emit.negation import is_extreme
from rise.backend.emit.tally import UNKNOWN_STEPS, For
from rise.hardware.declarations import ThreadPrimitive
from rise.ir import sizes
from rise.ir.analysis.accesses import memory_of, space_of
from rise.ir.analysis.operators import in_order
from rise.ir.analysis.reciprocals import reciprocal_in
from rise.ir.analysis.rounding import fused_place, fused_places
from rise.ir.analysis.stencils import LOCAL
from rise.ir.analysis.work import work_of
from rise.ir.build import commutative_name, identity_of, in_range, items, size_of
from rise.ir.calls import WORD, Call, Part, Word, Words, per_word
from rise.ir.errors import ScheduleError
from rise.ir.indexed import Loop, Read, Red
from rise.ir.sizes import Axis, Size
from rise.ir.terms import Cast, Const, Get, Idx, Lambda, Op, Term, Tuple, Var, const
from rise.ir.traverse import needs, postorder
from rise.ir.types import BOOL, F32, ScalarType, Type, leaf_types, leaves_of_item, scalar_of, shape_of

# A float sum of more terms than this is added up in blocks of that many, so that its total does not stall.
SUM_BLOCK = 4096
UNROLLED = 32


class Registers:
    """An array of `length` values of a type, with an array of registers for each of its scalars."""

    def __init__(self, code: Code, type_: Type, stem: str, length: int) -> None:
        self._code, self.names = code, [code.array(leaf, stem, length) for leaf in leaf_types(type_)]

    def __getitem__(self, slot: Size) -> list[str]:
        return [f"{name}[{self._code.text(slot)}]" for name in self.names]


class Expressions:
    """The values of terms at one point, as C expressions: one for a scalar, and one for each scalar of a tuple.

    A coordinate of `point` that may lie outside its axis's extent is `loose`. Tiles and fragments have room for it;
    anything else sees the nearest coordinate that exists.
    """

    def __init__(
        self, kernel: Kernel, scope: Scope, point: Mapping[Axis, Size], loose: bool = False, slot: Size = 0
    ) -> None:
        self.kernel, self.code, self.scope, self.slot = kernel, kernel.code, scope, slot
        self.point = dict(point)
        self.existing = {a: sizes.clamp(at, a.extent) if loose else at for a, at in point.items()}
        self.known: dict[Term, list[str]] = {}

    def inner(self, point: Mapping[Axis, Size], values: Mapping[Var, list[str]] | None = None) -> Expressions:
        """For a nested C block, in which these names are bound."""
        bound = {*point, *(values or ())}
        nested = Expressions(self.kernel, self.scope, {}, slot=self.slot)
        nested.point, nested.existing = {**self.point, **point}, {**self.existing, **point}
        nested.known = {term: value for term, value in self.known.items() if bound.isdisjoint(term.free)}
        nested.known.update((values or {}).items())
        return nested

    def values(self, root: Term) -> list[str]:
        for term in postorder(root, children=self._operands):
            if term not in self.known and not isinstance(term, Lambda) and not shape_of(term.type):
                self.known[term] = self._translate(term)
        return self.known[root]

    def value(self, term: Term) -> str:
        return self.values(term)[0]

    def know(self, term: Term, values: list[str]) -> None:
        self.known[term] = values

    def index(self, size: Size) -> Size:
        return sizes.substitute(size, self.existing)

    def named(self, scalar: ScalarType, text: str, stem: str = "v") -> str:
        name = self.code.names.fresh(stem)
        self.code.line(f"const {scalar} {name} = {text};")
        return name

    def _operands(self, term: Term) -> Iterable[Term]:
        if term in self.known:
            return ()
        if (place := fused_place(term)) is not None:
            return (
                (term.children[0], *term.children[1].children)
                if place
                else (*term.children[0].children, term.children[1])
            )
        return [index for index in term.indices if size_of(index) is None] if isinstance(term, Read) else needs(term)

    def _tally(self, term: Term) -> None:
        work = work_of(term)
        self.code.tally.add("lane", operations=math.ceil(work.instructions), f64_operations=math.ceil(work.f64))

    def _translate(self, term: Term) -> list[str]:
        if isinstance(term, Op):
            self._tally(term)
        match term:
            case Const():
                return [scalars.literal(term)]
            case Idx(size):
                return [f"i64({self.code.text(self.index(size))})"]
            case Var():
                name = self.kernel.array(term)
                return [f"bool({name})" if term.type is BOOL else name]
            case Op("rounded", (value,)):
                return self.values(value)
            case Op(name, args) if (place := fused_place(term)) is not None:
                signs = ("-" if name == "subtract" and n else "" for n in (place, 1 - place))
                return [self._multiply_add(args[place], self.value(args[1 - place]), *signs)]
            case Op(_, (half, _)) if reciprocal := reciprocal_in(term):
                scalar = scalar_of(term.type)
                factors = [scalars.cast(self.value(half), scalar, F32), scalars.literal(reciprocal)]
                product = scalars.operation("multiply", [F32, F32], factors)
                return [self.named(scalar, scalars.cast(product, F32, scalar))]
            case Op():
                return [self._operation(term)]
            case Cast(value, to):
                return [self.named(to, scalars.cast(self.value(value), scalar_of(value.type), to))]
            case Call():
                return [self._call(term, [self.value(arg) for arg in term.args])]
            case Word(parts):
                run = f"Vec<{parts[0].type}, {len(parts)}>{{{{{', '.join(map(self.value, parts))}}}}}"
                return [self.named(WORD, f"bit_cast<u32>({run})")]
            case Part(word, position, scalar):
                return [
                    self.named(
                        scalar, f"bit_cast<Vec<{scalar}, {per_word(scalar)}>>({self.value(word)}).at[{position}]"
                    )
                ]
            case Tuple(parts):
                return [text for part in parts for text in self.values(part)]
            case Get(value, position):
                return self.values(value)[leaves_of_item(value.type, position)]
            case Read():
                return [self._read(term)]
            case Red() if type(term) is Red:
                return self._reduce(term)
            case Loop():
                return self.loop(term)
        raise ScheduleError(f"{term.keyword}: cannot stand inside an element's formula")

    def _operation(self, term: Op) -> str:
        types, scalar = [scalar_of(arg.type) for arg in term.args], scalar_of(term.type)
        text = scalars.operation(term.name, types, [self.value(arg) for arg in term.args])
        return self.named(scalar, f"isolated<{scalar}>({text})" if self.kernel.negates and is_extreme(term) else text)

    def _multiply_add(self, product: Term, addend: str, product_sign: str = "", addend_sign: str = "") -> str:
        scalar, (left, right) = scalar_of(product.type), map(self.value, product.children)
        self._tally(product)
        return self.named(scalar, scalars.multiply_add(scalar, product_sign + left, right, addend_sign + addend))

    def _call(self, call: Call, values: Sequence[str]) -> str:
        from rise.backend.emit.wrappers import thread_function  # which translates the meaning with this class

        primitive, supply = call.primitive, iter(values)
        assert isinstance(primitive, ThreadPrimitive)
        if not primitive.runs_on(target := self.scope.frame.target):
            raise ScheduleError(f"call: {target.name} does not have {primitive}")
        operands = [[next(supply) for _ in words] for words in primitive.words]
        arguments = ", ".join(f"{{{', '.join(own)}}}" if len(own) > 1 else own[0] for own in operands)
        self._tally(call)
        return self.named(
            scalar_of(call.type), f"{thread_function(self.kernel.module, target, primitive)}({arguments})"
        )

    def accumulate(self, operator: Lambda, total: list[str], element: Term) -> None:
        """Combines an element into a total. A primitive that takes a total does so itself."""
        step = element.primitive.accumulation if isinstance(element, Call) else None  # type: ignore[attr-defined]
        if isinstance(element, Call) and step and step.total and step.operation == commutative_name(operator):
            place = element.primitive.element.params.index(Var(f"{step.total.name}.0", element.type))
            if element.args[place] is identity_of(step.operation, scalar_of(element.type)):
                values = [total[0] if n == place else self.value(arg) for n, arg in enumerate(element.args)]
                self.assign(total, [self._call(element, values)])
                return
        parts = items(element)
        fused = [place for place in fused_places(operator, element) if parts[place] not in self.known]
        if not fused:
            self.assign(total, self.apply(operator, total, self.values(element)))
            return
        sums = {items(operator.body)[place]: [self._multiply_add(parts[place], total[place])] for place in fused}
        for total_sum in sums:
            self._tally(total_sum)
        operands = ["" if place in fused else self.value(part) for place, part in enumerate(parts)]
        step = self.inner({}, dict(zip(operator.params, (total, operands), strict=True)))
        step.known.update(sums)
        self.assign(total, step.values(operator.body))

    def _read(self, read: Read) -> str:
        scalar, space = scalar_of(read.type), space_of(read.array)
        if space == "registers":
            return f"{self.scope.fragments[read.array]}[{self.code.text(self.slot)}]"
        if space == "shared":
            tile = self.scope.tiles[read.array]
            return self.named(scalar, scalars.loaded(scalar, "*" + tile.pointer(self.code, self._place(read, tile))))
        if space == LOCAL.space:
            indices = [sizes.substitute(size_of(index) or 0, self.point) for index in read.indices]
            return self.named(scalar, self.scope.stages[read.array].element(self.code, indices))
        element, guards = self.location(read)
        element = scalars.loaded(scalar, element)
        if guards:
            element = f"{' && '.join(guards)} ? {element} : {scalars.literal(const(0, scalar))}"
        return self.named(scalar, element)

    def _place(self, read: Read, tile: SharedTile) -> list[Size]:
        """Where an element lies in a shared tile. An index whose value is not used may point outside it."""
        place = []
        for index, axis, start, length in zip(read.indices, tile.axes, tile.origin, tile.layout.shape, strict=True):
            size = size_of(index)
            if size is axis:
                place.append(self.point[axis] - start)
            elif size is None:
                place.append(self.code.let("at", f"min(u64({self.value(index)}), u64({length - 1}))", length))
            else:
                place.append(sizes.clamp(self.index(size) - start, length))
        return place

    def location(self, read: Read, count: int = 1) -> tuple[str, list[str]]:
        """An element of a global array, for one access to `count` of them, and the conditions on which it exists."""
        memory = memory_of(read.array)
        if memory is None:
            raise ScheduleError("read: the array is not stored anywhere")
        offset: Size = 0
        guards, gathered = [], ""
        for n, (index, extent) in enumerate(zip(read.indices, shape_of(read.array.type), strict=True)):
            size = size_of(index)
            if size is None:
                gathered += f" + {self.code.text(memory.step(n, Axis(f'({self.value(index)})', sizes.LARGEST_SIZE)))}"
            else:
                offset += memory.step(n, self.index(size))
            # A loose coordinate of an empty axis has nothing to stand for it.
            if not in_range(index, extent) or (self.point != self.existing and not sizes.at_most(1, extent)):
                text = self.value(index) if size is None else self.code.text(self.index(size))
                guards.append(f"u64({text}) < u64({self.code.text(extent)})" if extent != 0 else "false")
        if isinstance(read.array, Var | Words):
            width = scalar_of(read.type).bytes
            self.code.tally.touch("global", None if gathered else offset * width, count * width)
            if count == 1:
                self.kernel.note_single_read(read.array, offset)
        return f"{self.kernel.array(read.array)}[{(self.code.text(offset) + gathered).removeprefix('0 + ')}]", guards

    def copied(self, like: Term, texts: Sequence[str], constant: bool = True, stem: str = "v") -> list[str]:
        """Variables that hold the values of `texts`, which have the type of `like`."""
        names = [self.code.names.fresh(stem) for _ in texts]
        for type_, name, text in zip(leaf_types(like.type), names, texts, strict=True):
            self.code.line(f"{'const ' * constant}{type_} {name} = {text};")
        return names

    def _variables(self, term: Term, stem: str) -> list[str]:
        return self.copied(term, self.values(term), False, stem)

    def assign(self, names: Sequence[str], texts: Sequence[str]) -> None:
        if len(names) > 1:
            # One variable may be another's next value.
            moved = (text for name, text in zip(names, texts, strict=True) if text in names and text != name)
            held = {text: self.code.names.fresh("held") for text in moved}
            self.code.line(*(f"const auto {name} = {text};" for text, name in held.items()))
            texts = [held.get(text, text) for text in texts]
        self.code.line(*(f"{name} = {text};" for name, text in zip(names, texts, strict=True)))

    def apply(self, function: Lambda, *arguments: list[str]) -> list[str]:
        return self.inner({}, dict(zip(function.params, arguments, strict=True))).values(function.body)

    def _reduce(self, term: Red) -> list[str]:
        totals, shape = self._variables(term.init, "total"), [axis.extent for axis in term.axes]
        length = sizes.product(shape)

        def add(totals: list[str], place: Sequence[Size]) -> None:
            element = self.inner(dict(zip(term.axes, place, strict=True)))
            element.accumulate(in_order(term), totals, term.body)

        is_sum = commutative_name(term.op) == "add" and scalar_of(term.type).kind == "f"
        if is_sum and not sizes.at_most(length, SUM_BLOCK):
            with self.code.loop("k_block", sizes.ceil_divide(length, SUM_BLOCK)) as block:
                partial = self._variables(const(-0.0, scalar_of(term.type)), "partial")
                with self.code.loop("k", sizes.minimum(length - block * SUM_BLOCK, SUM_BLOCK), unroll=8) as step:
                    add(partial, sizes.unravel(block * SUM_BLOCK + step, shape))
                self.assign(totals, self.apply(term.op, totals, partial))
        else:
            # Registers have no addresses, so a loop over them is written out.
            in_registers = self.scope.stages and self.scope.frame.level == "warp"
            unroll = 0 if sizes.at_most(length, UNROLLED) or in_registers else None
            with ExitStack() as loops:
                stems = [counter_stem(axis) for axis in term.axes]
                add(
                    totals,
                    [loops.enter_context(self.code.loop(*x, unroll=unroll)) for x in zip(stems, shape, strict=True)],
                )
        return totals

    def gather_lanes(self, reduction: Red, totals: list[str], lanes: int, spacing: int = 1) -> None:
        """Combines the `totals` of some lanes of a warp, in their order, into those of the first."""
        if lanes > 1:
            self.kernel.synchronises = True
            with self.code.loop("level", lanes.bit_length() - 1, unroll=0) as level:
                later = self.copied(reduction, [f"shuffle_down({total}, {spacing} << {level})" for total in totals])
                self.assign(totals, self.apply(reduction.op, totals, later))

    def loop(self, term: Loop, after_step: Callable[[Size, list[str]], None] | None = None) -> list[str]:
        for part in needs(term):
            if not isinstance(part, Lambda) and not shape_of(part.type):
                self.values(part)
        states = self._variables(term.init, "state")
        with self.code.loop("t", term.axis.extent) if term.times is None else self._counted(term.times) as step:
            inner = self.inner({term.axis: step}, {var: [name] for var, name in zip(term.states, states, strict=True)})
            with ExitStack() as stack:
                if term.until is not None and step == 0:
                    stack.enter_context(self.code.block(f"if (!{inner.value(term.until)})"))
                elif term.until is not None:
                    self.code.line(f"if ({inner.value(term.until)}) break;")
                inner.assign(states, inner.values(term.step))
            if after_step:
                after_step(step, states)
        return states

    @contextmanager
    def _counted(self, times: Term) -> Iterator[Size]:
        step = self.code.variable("t", 1 << 62)
        header = f"for (i64 {step} = 0; {step} < {self.value(times)}; {step}++)"
        with self.code.tally.inside(For(step, 0, UNKNOWN_STEPS, 1)), self.code.block(header):
            yield step


def counter_stem(axis: Axis, suffix: str = "") -> str:
    """A safe C name for a variable along `axis`."""
    return (axis.name if re.fullmatch(r"[ijklm]\d*|part|k\d*_(in_part|rest)", axis.name) else "n") + suffix
