"""Primitives that are declared outside the package."""

import runpy
import shutil
from pathlib import Path

import numpy as np
import pytest
from checking import TARGETS, assert_same, check_kernels, normal, rules_in, whole
from primitives.dmma import MMA, A, B, C, dmma
from primitives.dp4a import dp4a
from primitives.wmma import wmma_16x16x16
from test_nvcc import nvcc_report

import rise
from rise.strategies import contains, saturate

EXAMPLES = sorted((Path(__file__).parents[2] / "examples" / "primitives").glob("*.py"))
needs_hopper = pytest.mark.skipif("sm_90" not in TARGETS, reason="needs sm_90")
needs_nvcc = pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")


@needs_hopper
@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.stem)
def test_an_example_is_short_and_checks_itself(path, capsys):
    runpy.run_path(str(path), run_name="__main__")
    assert "held in" in (output := capsys.readouterr().out) and "agrees with NumPy" in output
    assert len(path.read_text().splitlines()) < 60 and "from rise" not in path.read_text()


def used(primitive, function, *args, expected=None, limit=0):
    """The kernel, after it and any explored ones have been checked."""
    program = rise.program(function)
    expected = program.evaluate(*args) if expected is None else expected
    kernel = program.compile(*args, rules=[primitive])
    assert any(name.startswith(primitive.name) for name in rules_in(kernel)), kernel.derivation
    check_kernels([kernel, *(program.explore(*args, rules=[primitive], limit=limit) if limit else ())], args, expected)
    assert_same(rise.evaluate(kernel.term, *args), expected)
    assert program.compile(*args, strategy=kernel.derivation).source == kernel.source
    return kernel


def any_bytes(shape, dtype=np.int8):
    return np.random.default_rng(np.prod(shape)).integers(0, 256, shape).astype(dtype)


@pytest.mark.parametrize(
    ("function", "shapes"),
    [
        (lambda a, x: rise.i32(a) @ rise.i32(x), [(50, 64), (64,)]),
        (lambda a, x: rise.i32(a) @ rise.i32(x), [(50, 67), (67,)]),
        (lambda a, x: rise.i32(x) @ rise.i32(a), [(70, 52), (70,)]),
        (lambda a, b: (rise.i32(a) * rise.i32(b)).sum(), [(9, 4000), (9, 4000)]),
        (lambda a, b: rise.i32(a[:, 1:]) @ rise.i32(b[:, 1:].T) + 1, [(70, 41), (33, 41)]),
        (lambda a, x: (rise.i32(a) @ rise.i32(x), a.max(1)), [(50, 68), (68,)]),
        (lambda a, b: rise.i32(a) @ rise.i32(b.T), [(70, 72), (40, 72)]),
    ],
)
def test_dp4a_is_found_in_any_sum_of_products_of_bytes(function, shapes):
    used(dp4a, function, *map(any_bytes, shapes))


def test_dp4a_loads_words_and_takes_the_total():
    kernel = used(dp4a, lambda a, x: rise.i32(a) @ rise.i32(x), any_bytes((600, 1024)), any_bytes(1024), limit=4)
    assert "load_run<4>" in kernel.source and "const u32*" in kernel.source
    assert all("total" in line for line in kernel.source.splitlines() if "= primitive_dp4a(" in line)


def test_dp4a_serves_any_length():
    n = rise.Size("n")
    kernel = rise.program(lambda a, b: rise.i32(a) @ rise.i32(b)).compile(*[rise.Array(n, rise.i8)] * 2, rules=[dp4a])
    assert "dp4a" in kernel.source
    for length in (0, 3, 4, 20001):
        a = any_bytes(length)
        assert kernel(a, a) == a.astype(np.int32) @ a


def test_an_operand_may_fill_part_of_a_word():
    @rise.primitive(
        rise.Array(2, "i2"), rise.Array(2, "i1"), rise.i32, cuda="return __dp2a_lo(int(a), int(b), c);", rate=64
    )
    def dp2a(a, b, c):
        return c + rise.i32(a) @ rise.i32(b)

    used(dp2a, lambda a, x: rise.i32(a) @ rise.i32(x), any_bytes((20, 51), np.int16) * 99, any_bytes(51))


def test_a_primitive_is_not_used_on_other_types():
    a = any_bytes((8, 64), np.uint8)
    kernel = rise.program(lambda a: (rise.i32(a) * rise.i32(a)).sum(1)).compile(a, rules=[dp4a])
    assert "dp4a" not in kernel.source


@rise.primitive(rise.i32, rise.i32, rise.i32, cuda="return __viaddmin_s32(a, b, c);", rate=128)
def add_min(a, b, c):
    return np.minimum(a + b, c)


@rise.primitive(rise.u32, rise.u32, cuda="return __popc(a ^ b);", rate=128)
def hamming(a, b):
    return np.bitwise_count(a ^ b)


@rise.primitive(*[rise.Array(4, rise.f16)] * 2, cuda="return to_f32(f16{u16(a[0])});", rate=64)
def four_halves(a, b):
    return rise.f32(a) @ rise.f32(b)


def test_a_primitive_on_scalars_serves_a_reduction_and_a_formula():
    a, b = whole((70, 50), np.int32), whole((50, 60), np.int32)
    kernel = used(add_min, lambda a, b: (a[:, :, None] + b[None]).min(1), a, b)
    assert "= primitive_add_min(" in kernel.source
    used(add_min, lambda a: np.minimum(a[::-1], a + 3), a)
    used(hamming, lambda a: np.bitwise_count(a[:, None] ^ a[None]).sum(2), any_bytes((40, 16), np.uint32))


@pytest.mark.skipif(rise.runtime.device.current_device().model != "emulator", reason="its text is not its meaning")
def test_an_operand_may_take_several_words():
    used(four_halves, lambda a, x: rise.f32(a) @ rise.f32(x), whole((30, 70)), whole(70))


@pytest.mark.parametrize(
    ("function", "shapes"),
    [
        (lambda a, b: a @ b, [(33, 47), (47, 19)]),
        (lambda a, b: a.T @ b.T + 1, [(64, 72), (40, 64)]),
        (lambda a, b: (a @ b).argmax(1), [(70, 32), (32, 100)]),
        (lambda a, b: a @ b, [(9, 16, 32), (9, 32, 16)]),
    ],
)
@pytest.mark.parametrize("primitive", [wmma_16x16x16, pytest.param(dmma, marks=needs_hopper)], ids=str)
def test_a_contraction_inherits_the_built_in_rules(primitive, function, shapes):
    used(primitive, function, *(whole(shape, primitive.operands[0].dtype) for shape in shapes))


ROWS = rise.Fragment((8, 4), rise.f64, lambda lane, slot: (lane >> 2, lane & 3))
COLUMNS = rise.Fragment((4, 8), rise.f64, lambda lane, slot: (lane & 3, lane >> 2))
PAIRS = rise.Fragment((8, 8), rise.f64, lambda lane, slot: (lane >> 2, ((lane & 3) << 1) + (slot & 1)))
SMALL = """asm("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0, %1}, {%2}, {%3}, {%0, %1};"
    : "+d"(c[0]), "+d"(c[1]) : "d"(a[0]), "d"(b[0]));"""


def test_a_layout_that_is_like_no_built_in_one():
    small = rise.primitive(ROWS, COLUMNS, PAIRS, level="warp", cuda=SMALL, rate=64, name="m8")(
        lambda a, b, c: a @ b + c
    )
    assert rise.check_rule(small)
    a, b = whole((45, 37), np.float64), whole((37, 50), np.float64)
    used(small, lambda a, b: a @ b, a, b, limit=3)
    assert_same(rise.program(lambda a, b: (a @ b).max(1)).compile(a, b, rules=[small])(a, b), (a @ b).max(1))


@needs_nvcc
@pytest.mark.parametrize(("primitive", "dtype"), [(dmma, rise.f64), (wmma_16x16x16, rise.f16)], ids=str)
def test_a_large_product_keeps_to_its_registers(primitive, dtype, tmp_path):
    strategy, large = saturate(sketch=contains(primitive)), rise.Array((4096, 4096), dtype)
    kernel = rise.program(lambda a, b: a @ b).compile(large, large, target="sm_90", strategy=strategy)
    assert "pipeline" in rules_in(kernel)
    assert "0 bytes stack frame, 0 bytes spill stores" in nvcc_report(kernel, tmp_path)


def test_a_slower_primitive_loses_on_a_large_product_and_an_absent_one_is_not_tried():
    product, halves, doubles = rise.program(lambda a, b: a @ b), *(rise.Array((4096,) * 2, x) for x in ("f2", "f8"))
    assert "wgmma_f16" in rules_in(product.compile(halves, halves, target="sm_90", rules=[wmma_16x16x16]))
    assert "dmma" not in rules_in(product.compile(doubles, doubles, target="sm_80", rules=[dmma]))


@needs_hopper
def test_a_saved_kernel_needs_no_declaration(tmp_path):
    a = normal((20, 20), np.float64)
    rise.program(lambda a: a @ a).compile(a, rules=[dmma]).save(tmp_path / "kernel.rise")
    declared = rise.ir.lowered.Primitive.declared
    with pytest.MonkeyPatch.context() as patch:
        patch.delitem(declared, "dmma")
        assert_same(rise.load(tmp_path / "kernel.rise")(a), a @ a, 1e-12)


@needs_nvcc
def test_text_that_does_not_compile_is_reported():
    broken = rise.primitive(rise.f32, cuda="return no_such_function(x);", rate=16, name="broken")(lambda x: np.tanh(x))
    with pytest.raises(rise.ToolchainError, match="no_such_function"):
        rise.check_rule(broken)


def contraction(meaning=lambda a, b, c: c + a @ b, operands=(A, B, C), **options):
    return rise.primitive(*operands, **{"level": "warp", "cuda": MMA, "rate": 1, "name": "faulty"} | options)(meaning)


@pytest.mark.parametrize(
    ("declare", "message"),
    [
        (lambda: contraction(lambda a, b, c: c * (a @ b)), "the meaning is not"),
        (lambda: contraction(lambda a, b, c: c + a @ b.T), "the meaning is not"),
        (lambda: contraction(lambda a, b, c: c + (a + 1) @ (b + 1)), "two zeros"),
        (lambda: contraction(operands=(A, A, C)), "m x k, k x n and m x n"),
        (
            lambda: contraction(operands=(A, rise.Fragment((8, 8), rise.f64, lambda t, s: (t % 4, t // 4)), C)),
            r"\(4, 0\)",
        ),
        (lambda: contraction(operands=(A, rise.Fragment((8, 8), rise.f64, lambda t, s: (t > 3, s)), C)), "position"),
        (lambda: contraction(name="wgmma_f16"), "not built in"),
        (lambda: contraction(name="a); evil("), "plain identifier"),
        (lambda: contraction(level="thread"), "needs level"),
        (lambda: contraction(rate=0), "positive rate"),
        (lambda: rise.primitive(rise.i32, cuda="-a;", rate=1, name="mute")(lambda a: -a), "must return"),
        (
            lambda: rise.primitive(rise.Array(4, "i1"), cuda="return 0;", rate=1, name="many")(lambda a: -a),
            "one scalar",
        ),
    ],
)
def test_an_ill_formed_primitive_is_refused(declare, message):
    with pytest.raises(rise.RuleError, match=message):
        declare()
