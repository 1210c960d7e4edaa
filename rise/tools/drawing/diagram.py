"""Labelled nodes in nested boxes, with arrows. They print as a list, and a notebook draws them."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from enum import Enum

# Nobody can read a larger picture, and its layout cannot be interrupted.
MOST_NODES, MOST_ARROWS = 120, 240
# Graphviz places a point in each row that an arrow crosses, and takes a minute over several thousand.
MOST_ROWS_CROSSED = 600


class Colour(Enum):
    PLAIN = "#ffffff"
    GIVEN = "#ddf4ff"
    RESULT = "#d3f5dc"
    OPEN = "#fff3bf"


@dataclass(eq=False)
class Node:
    heading: str
    details: Sequence[str] = ()
    colour: Colour = Colour.PLAIN


@dataclass(eq=False)
class Box:
    heading: str = ""
    members: list[Node | Box] = field(default_factory=list)
    abreast: bool = False
    """Whether its nodes stand side by side."""

    def nodes(self) -> Iterator[Node]:
        for member in self.members:
            yield from member.nodes() if isinstance(member, Box) else [member]


@dataclass(frozen=True)
class Arrow:
    tail: Node
    head: Node | Box
    label: str = ""
    backwards: bool = False
    """Whether it goes against the flow of the others."""


@dataclass(eq=False, repr=False)
class Diagram(Box):
    arrows: list[Arrow] = field(default_factory=list)
    layout: dict[str, str] = field(default_factory=dict)
    """Attributes of the whole graph, for Graphviz."""

    @property
    def is_too_large(self) -> bool:
        return len(self.arrows) > MOST_ARROWS or len([*self.nodes()]) > MOST_NODES

    @property
    def rows_crossed(self) -> int:
        """By all its arrows together, if everything stands as near the top as it can."""
        import networkx

        within = {node: box for box in self.members if isinstance(box, Box) and box.abreast for node in box.members}
        ends = [(within.get(arrow.tail, arrow.tail), arrow.head) for arrow in self.arrows if not arrow.backwards]
        acyclic = networkx.condensation(networkx.DiGraph(ends))
        rows = {part: row for row, parts in enumerate(networkx.topological_generations(acyclic)) for part in parts}
        part_of = acyclic.graph["mapping"]
        # An arrow within a cycle may cross all of it.
        sizes = Counter(part_of.values())
        return sum(rows[part_of[head]] - rows[part_of[tail]] or sizes[part_of[head]] for tail, head in ends)

    def _repr_svg_(self) -> str | None:
        """None makes a notebook show the text form."""
        if self.is_too_large or self.rows_crossed > MOST_ROWS_CROSSED:
            return None
        try:
            from rise.tools.drawing.graphviz import svg_of
        except ImportError:
            return None
        return svg_of(self)

    def __repr__(self) -> str:
        sources = defaultdict(list)
        for arrow in self.arrows:
            sources[arrow.head].append(arrow.tail.heading)

        def listed(box: Box) -> Iterator[str]:
            for member in box.members:
                if isinstance(member, Box):
                    yield member.heading
                    yield from (f"  {line}" for line in listed(member))
                else:
                    read = f" <- {', '.join(sources[member])}" * bool(sources[member])
                    yield f"{member.heading}: {' '.join(member.details)}{read}"

        return "\n".join(listed(self))
