"""A program's arguments and stages, with a box round each kernel's stages and round each loop of launches."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from rise.ir.indexed import Bind, Combine, Loop, Read, Red, Store, results_of
from rise.ir.lowered import Fused
from rise.ir.terms import Lambda, Term, Tuple, Var
from rise.ir.traverse import postorder
from rise.strategies.derivation import sites
from rise.tools.drawing.diagram import Arrow, Box, Colour, Diagram, Node
from rise.tools.drawing.labels import shortened


def stage_diagram(program: Lambda) -> Diagram:
    """`program` is grouped into kernels, and may be lowered too."""
    assert isinstance(program.body, Store)
    builder = _Builder(results_of(program.body))
    for param in program.params:
        builder.add_node(builder.diagram, [param]).colour = Colour.GIVEN
    builder.add_stores(builder.diagram, program.body)
    return builder.diagram


class _Builder:
    def __init__(self, results: Sequence[Term]) -> None:
        self.diagram = Diagram()
        self._results = set(results)
        self._kernel_numbers = itertools.count()
        self._holders: dict[Term, Node] = {}

    def add_node(self, box: Box, variables: Sequence[Var], *details: str) -> Node:
        names = ", ".join(variable.name for variable in variables)
        types = ", ".join(dict.fromkeys(str(variable.type) for variable in variables))
        colour = Colour.PLAIN if self._results.isdisjoint(variables) else Colour.RESULT
        box.members.append(node := Node(shortened(names), [*map(shortened, (types, *details))], colour))
        self._holders.update(dict.fromkeys(variables, node))
        return node

    def add_stores(self, box: Box, store: Store) -> None:
        for bind in store.binds:
            if isinstance(bind.value, Var):
                self._holders.update(dict.fromkeys(bind.variables, self._holders[bind.value]))
            elif isinstance(bind.value, Loop):
                self._add_loop(box, bind, bind.value)
            else:
                self._add_kernel(box, bind)

    def _add_kernel(self, box: Box, bind: Bind) -> None:
        box.members.append(kernel := Box(f"kernel {next(self._kernel_numbers)}"))
        fused = next((term.body for term, _ in sites(bind.value, True) if isinstance(term, Fused)), None)
        for local in fused.binds if fused else ():
            self._add_stage(kernel, local.variables, local.value)
        self._add_stage(kernel, bind.variables, fused.body if fused else bind.value)

    def _add_stage(self, box: Box, variables: Sequence[Var], value: Term) -> None:
        parts, sources = list(postorder(value)), self._sources(value)
        reads = Counter(self._holders.get(part.array) for part in parts if isinstance(part, Read))
        node = self.add_node(box, variables, *[*dict.fromkeys(_loops(parts))][:2])
        self.diagram.arrows += (Arrow(x, node, f"{reads[x]} reads" * (reads[x] > 1)) for x in sources)

    def _add_loop(self, box: Box, bind: Bind, loop: Loop) -> None:
        box.members.append(inside := Box("loop" if loop.times or loop.until else f"{loop.axis.extent} steps"))
        states = [self.add_node(inside, [state]) for state in loop.states]
        ends: dict[str, Any] = {}
        for name in loop.subterms:
            if isinstance(part := getattr(loop, name), Store):
                self.add_stores(inside, part)
            ends[name] = part.body if isinstance(part, Store) else part
        for name in ("init", "step"):
            values = ends[name].items if isinstance(ends[name], Tuple) else [ends[name]] * len(states)
            for state, value in zip(states, values, strict=True):
                again = name == "step"
                self.diagram.arrows += (Arrow(x, state, "next" * again, again) for x in self._sources(value))
        final = self.add_node(box, bind.variables)
        self.diagram.arrows += (Arrow(state, final, "each" if loop.history else "last") for state in states)
        for name in ("times", "until"):
            self.diagram.arrows += (Arrow(x, final, name) for x in (self._sources(ends[name]) if ends[name] else ()))

    def _sources(self, value: Term) -> list[Node]:
        used = sorted((name for name in value.free if isinstance(name, Var)), key=lambda variable: variable.name)
        return [*dict.fromkeys(self._holders[variable] for variable in used)]


def _loops(parts: Sequence[Term]) -> Iterator[str]:
    for part in parts:
        if isinstance(part, Red):
            yield f"{part.keyword}({', '.join(f'{axis.name} < {axis.extent}' for axis in part.axes)})"
        elif isinstance(part, Loop | Combine):
            yield part.keyword
