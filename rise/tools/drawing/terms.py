"""A term as a tree, in which a subterm that is used twice appears once and a short formula is one leaf."""

from __future__ import annotations

from rise.ir.lowered import is_open
from rise.ir.terms import Lambda, Term, Var
from rise.tools.drawing.diagram import Arrow, Colour, Diagram, Node
from rise.tools.drawing.labels import heading, labelled_children, one_line, settings, shortened


def term_diagram(root: Term) -> Diagram:
    """It stops early if the diagram is too large to draw."""
    diagram, inner, pending = Diagram(layout={"ordering": "out"}), dict[Term, Node](), list[Term]()
    arguments = root.params if isinstance(root, Lambda) else ()

    def node_of(term: Term) -> Node:
        if term in inner:
            return inner[term]
        if term is not root and (text := one_line(term)):
            node = Node(text, _array_type(term), Colour.GIVEN if term in arguments else Colour.PLAIN)
        else:
            colour = Colour.OPEN if is_open(term) and getattr(term, "level", None) else Colour.PLAIN
            node = inner[term] = Node(heading(term), [*settings(term), *_array_type(term)], colour)
            pending.append(term)
        diagram.members.append(node)
        return node

    node_of(root)
    for term in pending:
        for label, child in labelled_children(term):
            if diagram.is_too_large:
                return diagram
            diagram.arrows.append(Arrow(inner[term], node_of(child), label))
    return diagram


def _array_type(term: Term) -> list[str]:
    """Unless the term is a function, or a child says it already."""
    if isinstance(term, Lambda) or any(child.type is term.type for child in term.children):
        return []
    return [shortened(str(term.type))] if isinstance(term, Var) or str(term.type).startswith("[") else []
