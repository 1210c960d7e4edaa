import dataclasses
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pytest
from image_pipelines import harris
from IPython.core.formatters import DisplayFormatter

import rise
from rise.rules.schedule.tiling import vectorise
from rise.strategies import saturate
from rise.tools.drawing.diagram import MOST_NODES, Box, Colour
from rise.tools.drawing.egraphs import egraph_diagram
from rise.tools.drawing.terms import term_diagram

SQUARE = rise.Array((512, 512), rise.f16)
IMAGE = rise.Array((2048, 2048), rise.u8)
VECTOR = rise.Array(100_000, rise.f32)
product = rise.program(lambda a, b: a @ b)


def shown(thing):
    """What a notebook is sent."""
    return DisplayFormatter().format(thing)[0]


def texts(thing):
    picture = ElementTree.fromstring(shown(thing)["image/svg+xml"])
    assert {part.tag.partition("}")[2] for part in picture.iter()} <= {"svg", "g", "path", "polygon", "text"}
    return [part.text.strip() for part in picture.iterfind(".//{*}text")]


def boxes(box):
    return {inner.heading: inner for inner in box.members if isinstance(inner, Box)}


def arrows(diagram):
    return {(arrow.tail.heading, arrow.head.heading, arrow.label) for arrow in diagram.arrows}


def test_a_term_shows_its_patterns_and_keeps_short_formulas_whole():
    term = rise.program(lambda x: x.map(lambda row: rise.reduce(lambda a, b: a + b, row, 0))).trace(SQUARE)
    assert {"fun(x)", "map", "fun(row)", "reduce", "[512][512]f16"} <= set(texts(term))
    assert any(text.endswith("=> a + b") for text in texts(term))


def test_a_lowered_term_shows_its_sizes_and_primitives():
    drawn = " ".join(texts(product.compile(SQUARE, SQUARE, target="sm_90").term))
    assert all(part in drawn for part in ("map_blocks(i, j)", "threads=", "primitive=wgmma_f16", "a_tile"))


def test_a_shared_subterm_is_drawn_once():
    diagram = term_diagram(rise.parse("fun(x: f32) => let t = tanh(" + "exp(" * 12 + "x" + ")" * 13 + "; t * t"))
    [shared] = [node for node in diagram.nodes() if node.heading == "tanh"]
    assert sum(arrow.head is shared for arrow in diagram.arrows) == 2


def test_a_long_term_is_shown_as_text_without_being_walked():
    def long(x):
        for _ in range(1000):
            x = np.sin(x) + x
        return x

    term = rise.program(long).trace(VECTOR)
    assert len(term_diagram(term).members) <= MOST_NODES + 1
    assert set(shown(term)) == {"text/plain"}


def test_a_term_with_many_long_arrows_is_shown_as_text():
    lets = "".join(f"let t{n + 1} = exp(t{n}) * t{n // 8};" for n in range(44))
    term = rise.parse(f"fun(t0: f32) => {lets} t44")
    assert not term_diagram(term).is_too_large
    assert set(shown(term)) == {"text/plain"}


@pytest.mark.parametrize("name", ["<script>alert(1)</script>", "a&amp;b", r"\N\G\l", 'x"];y->z', "<b>é</b>"])
def test_a_name_stays_text(name):
    records = np.zeros(100, [(name, "f4")])
    kernel = rise.program(lambda p: p[name] * 2).compile(records)
    assert f"[100]{{{name}: f32}}" in texts(kernel.stage_graph)

    renamed = dataclasses.replace(vectorise, name=name)
    kernel = rise.program(lambda x: x * 2).compile(VECTOR, strategy=saturate(["tile", renamed]))
    assert f"by {name}" in texts(kernel.searches[0])


def test_a_name_that_cannot_be_printed_is_escaped():
    term = rise.parse("fun(`a\\u0000\\nb`: f32) => f32(1.0)")
    assert r"fun(a\u0000\nb)" in texts(term)


def test_fused_stages_share_a_box():
    graph = harris.compile(IMAGE, target="sm_90").stage_graph
    [kernel] = boxes(graph).values()
    assert [node.colour for node in kernel.members] == [Colour.PLAIN] * (len(kernel.members) - 1) + [Colour.RESULT]
    assert [label for _, head, label in arrows(graph) if head == "out"] == ["9 reads"] * 3
    assert {"image", "kernel 0", "out"} <= set(texts(graph))


def test_each_kernel_has_a_box():
    kernel = harris.compile(IMAGE, target="sm_90", fuse=False)
    assert len(boxes(kernel.stage_graph)) == len(kernel.derivation.stages) > 1


def test_a_loop_encloses_its_kernels():
    kernel = rise.program(lambda x, s: rise.iterate(lambda u: s * u / u.sum(), x, 10)).compile(VECTOR, 2.0)
    loop = boxes(kernel.stage_graph)["10 steps"]
    [step] = boxes(loop).values()
    assert (step.members[-1].heading, "state", "next") in arrows(kernel.stage_graph)
    assert "10 steps" in texts(kernel.stage_graph)


def test_a_loop_shows_what_stops_it():
    @rise.program
    def settle(x, steps):
        return rise.iterate(lambda u: (u + np.roll(u, 1)) / 2, x, steps, until=lambda u: u.max() < 1)

    assert {"times", "until", "next"} <= set(texts(settle.compile(VECTOR, 5).stage_graph))


@pytest.mark.parametrize("fuse", [True, False])
def test_a_loaded_kernel_has_its_stage_graph(tmp_path, fuse):
    kernel = harris.compile(IMAGE, target="sm_90", fuse=fuse)
    kernel.save(tmp_path / "kernel.rise")
    loaded = rise.load(tmp_path / "kernel.rise").stage_graph
    after, before = ([len(box.members) for box in boxes(graph).values()] for graph in (loaded, kernel.stage_graph))
    # A schedule may inline a few stages, and a loaded kernel has only its schedules.
    assert after == before if fuse else len(after) == len(before) == 4
    assert "image" in texts(loaded)


def test_an_egraph_has_a_box_for_each_class_of_schedules():
    report = rise.program(lambda x: x * 2).compile(VECTOR, target="sm_90").searches[0]
    classes = [[node.heading for node in box.members] for box in egraph_diagram(report).members]
    assert classes[0] == ["gen@program(i)", "map_blocks(i)"] and ["gen@thread(i)", "vector(i)"] in classes
    assert {"x[i] * f32(2.0)", "by vectorise", report.outcome} <= set(texts(report))


def test_the_egraph_of_a_product_is_small_enough_to_draw():
    report = product.compile(*[rise.Array((4096, 4096), rise.f16)] * 2, target="sm_90").searches[0]
    assert {"by wgmma_f16", "by mma_sync_f16", "by tma_load"} <= set(texts(report))


def test_a_large_egraph_is_shown_as_its_summary(monkeypatch):
    monkeypatch.setattr("rise.tools.drawing.diagram.MOST_NODES", 10)
    report = product.compile(SQUARE, SQUARE, target="sm_90").searches[0]
    assert shown(report) == {"text/plain": repr(report)}


def test_without_graphviz_everything_is_shown_as_text(monkeypatch):
    monkeypatch.setitem(sys.modules, "pygraphviz", None)
    monkeypatch.delitem(sys.modules, "rise.tools.drawing.graphviz", raising=False)
    kernel = rise.program(lambda x: x.sum(axis=1)).compile(SQUARE)
    for thing in (kernel.term, kernel.stage_graph, kernel.searches[0]):
        assert shown(thing) == {"text/plain": repr(thing)}
    assert repr(kernel.stage_graph) == "x: [512][512]f16\nkernel 0\n  out: [512]f16 red(k < 512) <- x"


def test_drawing_is_imported_late_and_prints_nothing():
    script = """
import sys, rise
term = rise.parse("fun(x: f32) => x")
assert not any("drawing" in name or "graphviz" in name for name in sys.modules)
assert term._repr_svg_().startswith("<svg")
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
