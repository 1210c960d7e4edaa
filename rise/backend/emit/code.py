"""Indented C++ text, the names in it, and integer expressions."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import takewhile
from operator import methodcaller

from rise.backend.emit import scalars
from rise.backend.emit.negation import may_be_negation
from rise.backend.emit.tally import For, If, Let, Tally
from rise.ir import sizes
from rise.ir.sizes import Axis, Binary, Size, Symbol
from rise.ir.types import I32, I64

_INT_LIMIT = 2**31 - 1
# A variable below this is an int, with room for a loop's last step to pass its end by a whole grid.
_INT_REACH = 2**30
_OWN_NAMES = frozenset(
    (
        "min",
        "max",
        "smem",
        "smem_address",
        "thread",
        "warp",
        "lane",
        "threadIdx",
        "blockIdx",
        "gridDim",
        "blockDim",
        "emu",
    )
)


class Names:
    """Hands out distinct C identifiers."""

    def __init__(self) -> None:
        self.counts: dict[str, int] = {}
        self.taken = set(scalars.NAMES | _OWN_NAMES)
        self._local: list[str] = []

    @contextmanager
    def scope(self) -> Iterator[None]:
        """The names that are handed out inside are free again afterwards."""
        outer, counts = self._local, dict(self.counts)
        self._local = []
        yield
        self.taken.difference_update(self._local)
        self._local, self.counts = outer, counts

    def fresh(self, stem: str, lasting: bool = False) -> str:
        """For a stem that rise chose. A `lasting` name outlives the scope."""
        name = stem
        while name in self.taken:
            self.counts[stem] = self.counts.get(stem, 0) + 1
            name = f"{stem}{'_' * stem[-1].isdigit()}{self.counts[stem]}"
        self.taken.add(name)
        self._local += [name] * (not lasting)
        return name

    def after(self, text: str) -> str:
        """For any text, such as a user's name.

        C++ and its headers reserve many plain words, but none that is one letter or ends in an underscore.
        """
        words = "_".join(re.findall(r"[A-Za-z0-9]+", text))[:40]
        stem = words if words[:1].isalpha() else f"x{words}"
        safe = re.fullmatch(r"[a-z]|[ijklmt]\d+|(out|tmp|partial|state|chain)\d*|[a-z]\w*_packed\d*", stem)
        return self.fresh(stem if safe else f"{stem.lower()}_")


class Code:
    def __init__(self, names: Names, depth: int = 1) -> None:
        self.names, self.depth = names, depth
        self.lines: list[str] = []
        self._integers: dict[str, str] = {}
        """The lines that only name an integer, and that name."""
        self.symbols: dict[Symbol | Axis, str] = {}
        """The C names of sizes and host counters. Any other axis is a C variable of its own name."""
        self.tally = Tally()
        self._bounds: dict[str, tuple[Size, Size]] = {}
        self._last_test = If(())

    def line(self, *texts: str) -> None:
        self.lines += ["  " * self.depth + line for text in texts for line in text.splitlines()]

    @contextmanager
    def block(self, header: str) -> Iterator[None]:
        self.line(f"{header} {{".lstrip())
        self.depth += 1
        with self.names.scope(), self.tally.inside():
            yield
        self.depth -= 1
        self.line("}")
        self._last_test = If(())

    @contextmanager
    def when(self, conditions: Sequence[str]) -> Iterator[None]:
        test = If(tuple(self._bounds[text] for text in conditions if text in self._bounds))
        with ExitStack() as stack:
            if conditions:
                self.tally.add("warp", branches=1)
                stack.enter_context(self.tally.inside(test))
                stack.enter_context(self.block(f"if ({' && '.join(conditions)})"))
            yield
        self._last_test = test

    @contextmanager
    def otherwise(self) -> Iterator[None]:
        """Follows a block."""
        self.lines.pop()
        other = [self._last_test._replace(holds=False)] * bool(self._last_test.bounds)
        with self.tally.inside(*other), self.block("} else"):
            yield

    def array(self, scalar: object, stem: str, length: int) -> str:
        """Declares an array of registers."""
        name = self.names.fresh(stem)
        self.line(f"{scalar} {name}[{length}];")
        return name

    def variable(self, stem: str, extent: Size) -> Axis:
        return Axis(self.names.fresh(stem), extent)

    def let(self, stem: str, value: Size | str, extent: Size) -> Size:
        """Names an integer in `range(extent)`, unless it is trivial."""
        if extent == 1:
            return 0
        if isinstance(value, int | Axis):
            return value
        variable = self.variable(stem, extent)
        self.line(f"const {_type_below(extent)} {variable} = {value if isinstance(value, str) else self.text(value)};")
        self._integers[self.lines[-1]] = variable.name
        if not isinstance(value, str):
            self.tally.nest += (Let(variable, value),)
        return variable

    def used_lines(self) -> list[str]:
        """The lines, less those that name an integer which nothing in their block mentions."""
        kept: list[str] = []
        for line in reversed(self.lines):
            if name := self._integers.get(line):
                indent, word = line[: -len(line.lstrip())], re.compile(rf"\b{name}\b")
                if not any(map(word.search, takewhile(methodcaller("startswith", indent), reversed(kept)))):
                    continue
            kept.append(line)
        return kept[::-1]

    @contextmanager
    def loop(
        self, stem: str, stop: Size, start: Size | str = 0, step: int | str = 1, unroll: int | None = None
    ) -> Iterator[Size]:
        """A `for` loop. `unroll` is a count, or 0 for all of it."""
        if stop == 1 and start == 0:
            yield 0
            return
        if unroll is not None:
            self.line(f"#pragma unroll {unroll or ''}".rstrip())
        with self.names.scope():
            counter, first = self.variable(stem, stop), start if isinstance(start, str) else self.text(start)
            advance = f"{counter}++" if step == 1 else f"{counter} += {step}"
            header = f"for ({_type_below(stop)} {counter} = {first}; {counter} < {self.text(stop)}; {advance})"
            trips = [] if isinstance(start, str) or isinstance(step, str) else [For(counter, start, stop, step)]
            with self.tally.inside(*trips), self.block(header):
                if unroll != 0:
                    self.tally.add("warp", branches=1)
                yield counter

    def unravel(self, index: Size, shape: Sequence[Size], stems: Iterable[str] | None = None) -> list[Size]:
        """The coordinates of a flat index in C order, named if `stems` are given."""
        place = sizes.unravel(index, shape)
        return place if stems is None else [self.let(*parts) for parts in zip(stems, place, shape, strict=True)]

    def below(self, index: Size, extent: Size) -> list[str]:
        """The condition `index < extent`, unless it is proved."""
        if sizes.at_most(index + 1, extent):
            return []
        self._bounds[text := f"{self.text(index)} < {self.text(extent)}"] = index, extent
        return [text]

    def text(self, size: Size) -> str:
        """An expression that is computed in 64 bits if 32 might not do."""
        match size:
            case int():
                return str(size)
            case Symbol(name) | Axis(name):
                return self.symbols.get(size, name)
            case Binary("min" | "max" as operator, left, right):
                wide = self.is_wide(left) or self.is_wide(right)
                sides = [f"i64({self.text(x)})" if wide else self.text(x) for x in (left, right)]
                for place, side in enumerate((left, right)):
                    if isinstance(side, Binary) and side.operator == operator and not wide and may_be_negation(size):
                        sides[place] = f"isolated({sides[place]})"
                return f"{operator}({', '.join(sides)})"
            case Binary(operator, left, right):
                operands = self.atom(left), self.atom(right)
                if sizes.bounds(left)[0] >= 0 and sizes.bounds(right)[0] > 0:
                    return f"{operands[0]} {'%' if operator == '%' else '/'} {operands[1]}"
                name = "remainder" if operator == "%" else "floor_divide"
                if not (self.is_wide(left) or self.is_wide(right)):
                    return scalars.operation(name, (I32, I32), [f"i32({x})" for x in operands])
                return scalars.operation(name, (I64, I64), [f"i64({x})" for x in operands])
        terms = sorted(sizes.monomials(size), key=lambda term: (not term[0], -abs(term[1])))
        overflows = sum(max(map(abs, sizes.bounds(c * sizes.product(atoms)))) for atoms, c in terms) > _INT_LIMIT
        text = ""
        for atoms, coefficient in terms:
            factors = [self.atom(atom) for atom in atoms]
            if overflows and factors and not self.is_wide(atoms[0]):
                factors[0] = f"i64({self.text(atoms[0])})"
            factors += [str(abs(coefficient))] * (abs(coefficient) != 1 or not atoms)
            text += (" - " if coefficient < 0 else " + ") + " * ".join(factors)
        return text[3:] if text[1] == "+" else "-" + text[3:]

    def atom(self, size: Size) -> str:
        text = self.text(size)
        bare = re.fullmatch(r"\w+", text) or (isinstance(size, Binary) and size.operator in ("min", "max"))
        return text if bare else f"({text})"

    def is_wide(self, size: Size) -> bool:
        """Whether the C type of `size` may be i64; for a symbol or a host counter, whether it is."""
        match size:
            case int():
                return abs(size) > _INT_LIMIT
            case Symbol() | Axis():
                return size in self.symbols or sizes.bounds(size)[1] >= _INT_REACH
            case Binary(_, left, right):
                return self.is_wide(left) or self.is_wide(right)
        parts = sizes.monomials(size)
        reach = sum(max(map(abs, sizes.bounds(c * sizes.product(atoms)))) for atoms, c in parts)
        return reach > _INT_LIMIT or any(self.is_wide(atom) for atoms, _ in parts for atom in atoms)


def _type_below(extent: Size) -> str:
    return "int" if sizes.bounds(extent)[1] <= _INT_REACH else "i64"
