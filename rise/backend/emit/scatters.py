"""Where the updates of a `Combine` go: atomically into global memory, or first into a block's own copies."""

from __future__ import annotations

from collections.abc import Sequence

from rise.backend.emit import scalars
from rise.backend.emit.expressions import Expressions
from rise.backend.emit.kernel import Kernel
from rise.backend.emit.sinks import Sink
from rise.ir.build import commutative_name, identity_of
from rise.ir.indexed import Combine
from rise.ir.sizes import Size
from rise.ir.terms import Var, const
from rise.ir.types import scalar_of, typical_elements

_INTEGER_ATOMICS = ("minimum", "maximum", "bitwise_and", "bitwise_or", "bitwise_xor")


class AtomicSink(Sink):
    def __init__(self, kernel: Kernel, variable: Var, term: Combine) -> None:
        super().__init__(kernel)
        self.variable, self.operator, self.scalar = variable, term.op, scalar_of(variable.type)
        self.name = commutative_name(term.op)
        kernel.written.add(variable)

    def write(self, at: Expressions, place: Sequence[Size], values: Sequence[str]) -> None:
        assert self.variable.memory is not None
        counts, *indices, value = values
        terms = [f"{i} * {self.code.atom(step)}" for i, step in zip(indices, self.variable.memory.strides, strict=True)]
        with self.code.when([counts] * (counts != "true")):
            self.update(at, " + ".join(terms).removesuffix(" * 1") or "0", value)

    def update(self, at: Expressions, offset: str, value: str) -> None:
        self.code.tally.touch("global", None, self.scalar.bytes)
        self.combine(at, f"&{self.kernel.array(self.variable)}[{offset}]", value, "atomic_add")

    def combine(self, at: Expressions, pointer: str, value: str, add: str) -> None:
        native = self.name == "add" or (self.name in _INTEGER_ATOMICS and self.scalar.kind in "iu")
        if native and self.scalar.bytes >= 4:
            self.code.line(f"{add if self.name == 'add' else f'atomic_{self.name}'}({pointer}, {value});")
            return
        with self.code.block(f"atomic_update({pointer}, [&]({self.scalar} old)"):
            self.code.line(f"return {at.apply(self.operator, ['old'], [value])[0]};")
        self.code.lines[-1] += ");"


class PrivateSink(AtomicSink):
    """The copies of a bin lie side by side, and neighbouring threads use different ones: so they rarely collide."""

    def __init__(self, kernel: Kernel, variable: Var, term: Combine) -> None:
        super().__init__(kernel, variable, term)
        self.bins, self.copies = typical_elements(variable.type), term.copies or 1
        # Only -0.0 leaves both zeros as they are.
        neutral = const(-0.0, self.scalar) if self.name == "add" else identity_of(self.name or "", self.scalar)
        self.identity = scalars.literal(neutral)
        self.shared = self.code.names.fresh("bins", lasting=True)

    def begin(self) -> None:
        kernel, code, count = self.kernel, self.code, self.bins * self.copies
        base = kernel.allocate(self.variable, count * self.scalar.bytes)
        code.line(f"{self.scalar}* const {self.shared} = ({self.scalar}*)(smem + {base});")
        with code.loop("n", count, kernel.thread, kernel.threads) as place:
            code.tally.touch("shared", place * self.scalar.bytes, self.scalar.bytes)
            code.line(f"{self.shared}[{place}] = {self.identity};")
        kernel.synchronise()

    def update(self, at: Expressions, offset: str, value: str) -> None:
        place = f"int({offset}) * {self.copies} + threadIdx.x % {self.copies}" if self.copies > 1 else f"int({offset})"
        self.code.tally.touch("shared", None, self.scalar.bytes)
        self.combine(at, f"&{self.shared}[{place}]", value, "shared_atomic_add")

    def end(self, at: Expressions) -> None:
        code = self.code
        self.kernel.synchronise()
        with code.loop("bin", self.bins, self.kernel.thread, self.kernel.threads) as number:
            total = code.names.fresh("total")
            code.line(f"{self.scalar} {total} = {self.identity};")
            with code.loop("copy", self.copies) as copy:
                offset = number * self.copies + (number + copy) % self.copies
                code.tally.touch("shared", offset * self.scalar.bytes, self.scalar.bytes)
                place = code.text(offset)
                at.assign([total], at.apply(self.operator, [total], [at.named(self.scalar, f"{self.shared}[{place}]")]))
            with code.when([f"to_word({total}) != to_word({self.identity})"]):
                super().update(at, str(number), total)
