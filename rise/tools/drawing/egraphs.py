"""An e-graph's schedules: a box for each class, and arrows from patterns to the classes of their parts.

A formula says what is computed and not how, so it is one line in the node of the pattern that has it.
"""

from __future__ import annotations

from rise.ir import lowered
from rise.ir.indexed import Combine, Gen, Store
from rise.ir.lowered import Fused, is_open
from rise.ir.terms import Term, Var
from rise.strategies.search.egraph import EGraph
from rise.strategies.search.searcher import Report
from rise.tools.drawing.diagram import Arrow, Box, Colour, Diagram, Node
from rise.tools.drawing.labels import heading, labelled_children, one_line, settings, shortened

_FORMULA_WIDTH = 26


def egraph_diagram(report: Report) -> Diagram:
    """It stops early if the diagram is too large to draw."""
    graph, diagram = report.graph, Diagram(report.outcome, layout={"rankdir": "LR"})
    boxes, pending = dict[int, Box](), list[tuple[Term, Box]]()
    makers = {graph.node_of(equation.right): equation.rule.name for equation in reversed(graph.equations)}

    def box_of(term: Term) -> Box:
        if (number := graph.class_of(term)) not in boxes:
            diagram.members.append(boxes.setdefault(number, Box(abreast=True)))
            pending.extend((member, boxes[number]) for member in _distinct(graph, term))
        return boxes[number]

    box_of(report.start)
    for term, box in pending:
        if diagram.is_too_large:
            break
        colour = Colour.GIVEN if term is report.start else Colour.OPEN if is_open(term) else Colour.PLAIN
        details = settings(term)
        box.members.append(node := Node(heading(term), details, colour))
        for label, child in labelled_children(term):
            if _is_schedule(child) and not isinstance(term, Fused):
                diagram.arrows.append(Arrow(node, box_of(child), label))
            elif label in ("", "body"):
                details.append(_formula(child, len(_distinct(graph, child))))
        if rule := makers.get(graph.node_of(term)):
            details.append(shortened(f"by {rule}"))
    return diagram


def _distinct(graph: EGraph, term: Term) -> list[Term]:
    """The oldest term for each node of its class."""
    oldest: dict[object, Term] = {}
    for member in graph.equals(term):
        oldest.setdefault(graph.node_of(member), member)
    return [*oldest.values()]


def _is_schedule(term: Term) -> bool:
    return isinstance(term, Gen | Store | Combine) or type(term).__module__ == lowered.__name__


def _formula(term: Term, spellings: int) -> str:
    text = one_line(term)
    if text is None or len(text) > _FORMULA_WIDTH:
        what = f"{len(term.binds)} stages" if isinstance(term, Store) else heading(term)
        arrays = ", ".join(sorted(name.name for name in term.free if isinstance(name, Var)))
        text = shortened(what + f" of {arrays}" * bool(arrays), _FORMULA_WIDTH)
    return text + f" ({spellings} spellings)" * (spellings > 1)
