"""A diagram as SVG, laid out by the Graphviz that pygraphviz's wheels bring with them."""

from __future__ import annotations

import html
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager

from pygraphviz import AGraph

from rise.ir.syntax import quote
from rise.tools.drawing.diagram import Arrow, Box, Diagram, Node

_FONT = {"fontname": "Helvetica", "fontsize": 11}
_GREY = "#57606a"
_BOX_COLOURS = "#f3f5f7", "#e4e8ec"


def svg_of(diagram: Diagram) -> str:
    graph = AGraph(directed=True, strict=False, compound=True, newrank=True, nodesep=0.15, ranksep=0.3, **_FONT)
    graph.graph_attr.update(diagram.layout, label=_escaped(diagram.heading), labelloc="t", labeljust="l")
    graph.graph_attr.update(pad=0.1, dpi=60)
    graph.node_attr.update(shape="box", style="rounded,filled", color=_GREY, height=0.3, margin=0.05, **_FONT)
    graph.edge_attr.update(color=_GREY, fontcolor=_GREY, arrowsize=0.6, **_FONT | {"fontsize": 9})
    names: dict[Node | Box, str] = {}
    _fill(graph, diagram, names)
    for arrow in diagram.arrows:
        _point(graph, arrow, names)
    with _silenced():
        svg = graph.draw(format="svg", prog="dot").decode()
    # Comments and titles hold only the names made up here, which a browser would show as tooltips.
    svg = re.sub(r"<!--.*?-->\n|<title>.*?</title>\n", "", svg[svg.index("<svg") :])
    # Details are styled here, since Graphviz's own styled labels lose their centring where the viewer's font differs.
    return svg.replace("</text>\n<text ", f'</text>\n<text style="font-size: 10px; fill: {_GREY}" ')


def _fill(graph: AGraph, box: Box, names: dict[Node | Box, str], depth: int = 0) -> None:
    for member in box.members:
        # Graphviz draws a frame round a subgraph if its name begins so.
        name = names[member] = f"{'cluster' if isinstance(member, Box) else 'node'}{len(names)}"
        if isinstance(member, Box):
            look = {"style": "rounded,filled", "color": "#afb8c1", "fillcolor": _BOX_COLOURS[depth % 2], "margin": 6}
            _fill(graph.add_subgraph(name=name, label=_escaped(member.heading), **look), member, names, depth + 1)
        else:
            label = "\\n".join(map(_escaped, (member.heading, *member.details)))
            graph.add_node(name, label=label, fillcolor=member.colour.value, width=1.5 if box.heading else 0.4)
    if box.abreast:
        graph.add_subgraph([names[member] for member in box.members], rank="same")


def _point(graph: AGraph, arrow: Arrow, names: dict[Node | Box, str]) -> None:
    head, look = arrow.head, {"label": f" {_escaped(arrow.label)} "} if arrow.label else {}
    if isinstance(head, Box):
        nodes = [*head.nodes()]
        if arrow.tail not in nodes:
            look["lhead"] = names[head]
        head = nodes[0 if arrow.tail in nodes else len(nodes) // 2]
    if arrow.backwards:
        graph.add_edge(names[head], names[arrow.tail], dir="back", style="dashed", **look)
    else:
        graph.add_edge(names[arrow.tail], names[head], **look)


def _escaped(text: str) -> str:
    """Graphviz reads markup in a label, and escapes such as `\\N` too."""
    printable = text if text.isprintable() else quote(text)[1:-1]
    return html.escape(printable).replace("\\", "\\\\")


@contextmanager
def _silenced() -> Iterator[None]:
    """The wheel's fontconfig warns about the system's newer settings, which a notebook would print in red."""
    standard_error, nowhere = os.dup(2), os.open(os.devnull, os.O_WRONLY)
    try:
        os.dup2(nowhere, 2)
        yield
    finally:
        os.dup2(standard_error, 2)
        os.close(standard_error)
        os.close(nowhere)
