"""Programs that nvcc and ptxas have got wrong. Their values prove most on a card; their machine code needs none."""

import dataclasses
import re
import shutil

import numpy as np
import pytest
import sass
from checking import TARGETS, assert_same, check_variants, normal

import rise
from rise.hardware.copies import TMA
from rise.runtime.device import current_device
from rise.runtime.executable import Executable
from rise.strategies import contains

needs_nvcc = pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
i16, i32, f32 = np.int16, np.int32, np.float32


def machine_code(function, *args, target="sm_90", **options):
    kernel = rise.program(function).compile(*args, target=target, **options)
    return list(sass.disassembled(kernel.source, kernel.plan.arch).values())


def negated_extremes(x):
    table = rise.asarray(np.array([-1, -1, 1, -1], x.dtype))
    return (
        (-x).max(1),
        (x * -1).min(1),
        (~x + 1).max(1),
        (0 - x).argmax(1),
        (x // -1).max(1),
        (x.reshape(len(x), -1, 4) * table).max(2),
        np.where(-x[:, 0] > -x[:, 1], -x[:, 0], -x[:, 1]).clip(x[:, 2]),
    )


def integers(dtype, shape=(8, 1024)):
    limits = np.iinfo(dtype)
    x = np.random.default_rng(0).integers(limits.min, limits.max, shape, dtype, endpoint=True)
    x[::2, 5] = limits.min
    return x


@pytest.mark.parametrize("dtype", [i32, i16])
def test_extremes_of_negations(dtype):
    x = integers(dtype)
    with np.errstate(all="ignore"):
        assert_same(rise.program(negated_extremes)(x), rise.program(negated_extremes).evaluate(x))
    check_variants(lambda x: (-x).max(1), x, limit=3)


@needs_nvcc
@pytest.mark.parametrize(("dtype", "target"), [(i32, "sm_90"), (i32, "sm_100"), (i16, "sm_90")])
def test_no_negation_meets_a_three_way_extreme(dtype, target):
    functions = machine_code(negated_extremes, rise.Array((4096, 1024), dtype), target=target)
    assert sum(x.count("IMNMX") for x in functions) > 50
    assert sum(x.count("VIMNMX3") for x in functions) == 0


@needs_nvcc
@pytest.mark.parametrize(
    "function",
    [
        lambda x: ((x << 31) >> 31).max(1),
        lambda x: (x * 65535 * 65537).max(1),
        lambda x: (x.astype("i8") * 0xFFFFFFFF).astype("i4").max(1),
        lambda x: (-x).astype("i8").max(1),
        lambda x: rise.map(lambda r: rise.fold(lambda a, b: np.where(a.astype("i8") > b, a, b), -r, i32(0)), x),
    ],
)
def test_nor_does_one_that_nvcc_finds(function):
    (code,) = machine_code(function, rise.Array((4096, 1024), i32))
    assert code.count("LDG") and not code.count("VIMNMX3")


@needs_nvcc
def test_each_negation_is_in_the_machine_code():
    (function,) = machine_code(lambda x: (-x).max(1), rise.Array((4096, 1024), i32))
    assert function.count(r"-R\d") >= 4 * function.count(r"LDG.*\.128") > 0


@needs_nvcc
def test_other_extremes_are_still_joined():
    (function,) = machine_code(lambda x: x.max(1), rise.Array((4096, 1024), i32))
    assert function.count("VIMNMX3") > 0


def widened_negations(x, y):
    narrow = -x, abs(x), 0 - x, x * -1, ~x + 1, np.maximum(x, -x), (-y).astype(i16), (-x.astype(i32)).astype(i16)
    return tuple(each.astype(i32) for each in narrow), -x < 0, (-x).astype(f32)


def test_the_least_i16_stays_negative():
    x = np.array([-32768, 32767, 0, -1, 1], i16)
    check_variants(widened_negations, x, x.astype(i32), limit=2)


@needs_nvcc
def test_nothing_is_negated_in_16_bits():
    kernel = rise.program(widened_negations).compile(rise.Array(4096, i16), rise.Array(4096, i32), target="sm_90")
    assert not re.search(r"\b(neg|abs)\.s16", sass.ptx(kernel.source, kernel.plan.arch))


def softmax(z, top=None):
    e = np.exp(z - (z.max(-1, keepdims=True) if top is None else top))
    return e / e.sum(-1, keepdims=True)


def scaled(row):
    return row.map(lambda v: v * 0.3)


SOFTMAXES = {
    "one product": lambda x: softmax(x * 0.3),
    "written twice": lambda x: softmax(x * 0.3, (0.3 * x).max(-1, keepdims=True)),
    "inside a map": lambda x: x.map(lambda row: softmax(row.map(lambda v: v * 0.3 - scaled(row).max()), 0)),
    "a scaled maximum": lambda x: softmax(x * 0.3, x.max(-1, keepdims=True) * 0.3),
    "a product and a sum": lambda x: softmax(x * 0.3 + x),
    "a first element": lambda x: (lambda z: softmax(z, z[:, :1]))(np.concatenate([x[:, :7], x[:, 7:]], 1) * 0.3),
    "neighbours": lambda x: (lambda z: softmax(np.roll(z, 1, 1) + -z, 0))(x * 0.3),
}


@pytest.mark.parametrize("name", SOFTMAXES)
def test_one_value_has_one_rounding(name):
    length = 32000 if name == "one product" else 300
    x = np.full((8, length), -1e10, f32)
    check_variants(SOFTMAXES[name], x, expected=np.full_like(x, 1 / length), limit=3)


def test_a_product_is_rounded_alike_in_every_launch():
    x = normal((300, 300)) * 1e6
    check_variants(lambda x: (lambda z: z - z.max())(x * 0.3), x, limit=3)
    check_variants(lambda x: (lambda z: (z, z + x))(x * 0.3), x, limit=1)
    check_variants(lambda x: (lambda z: z[1:] + z[:-1])(x * 0.3), x, limit=3)


@pytest.mark.parametrize(("dtype", "step"), [(f32, 2.0**-12), (np.float64, 2.0**-27)])
def test_a_product_with_one_use_is_fused(dtype, step):
    x, one = np.full(3, 1 + step, dtype), np.ones(3, dtype)
    rest = np.full(3, 2 * step + step * step, dtype)
    assert_same(rise.program(lambda x, y: x * x - y)(x, one), rest)
    assert_same(rise.program(lambda x, y: y - x * x)(x, one), -rest)
    assert_same(rise.program(lambda x, y: y + x * x)(x, -one), rest)


def arithmetic_in_ptx(function, *args):
    kernel = rise.program(function).compile(*args, target="sm_90")
    return set(re.findall(r"\b(?:add|sub|mul|fma)\.[\w.]*f32", sass.ptx(kernel.source, kernel.plan.arch)))


@needs_nvcc
def test_nvcc_is_left_no_choice_of_rounding():
    x = rise.Array((8, 32000), f32)
    assert arithmetic_in_ptx(lambda x: (lambda z: z - z.max(1)[:, None])(x * 0.3), x) == {"mul.rn.f32", "sub.rn.f32"}
    assert not any(x.count("FFMA") for x in machine_code(lambda x: (lambda z: z - z.max())(x * 0.3), x))


@needs_nvcc
@pytest.mark.parametrize("function", [lambda a, b: a @ b, lambda a, b: ((a * b).sum(1), (a * a).sum(1))])
def test_sums_of_products_are_fused_in_the_machine_code(function):
    functions = machine_code(function, *[rise.Array((1024, 1024), f32)] * 2)
    assert sum(x.count("FFMA") for x in functions) > 0 == sum(x.count("FMUL") for x in functions)


def product_through_tma(size, dtype=f32):
    args = [normal((size, size), dtype).round()] * 2
    return rise.program(np.matmul).compile(*args, target="sm_90", strategy=contains(TMA)), args


@needs_nvcc
def test_a_stage_is_fenced_before_its_release():
    kernel, _ = product_through_tma(1024)
    function = max(sass.disassembled(kernel.source, kernel.plan.arch).values(), key=lambda x: x.count("UTMALDG"))
    events = "".join(
        letter
        for instruction in function.instructions
        for letter, pattern in (("L", r"\bLDS"), ("F", r"FENCE.VIEW.ASYNC"), ("A", r"SYNCS.ARRIVE.TRANS64.A1T0"))
        if re.search(pattern, instruction)
    )
    assert "LFA" in events and "LA" not in events


@pytest.mark.skipif("sm_90" not in TARGETS, reason="needs TMA")
def test_a_product_through_tma():
    kernel, (a, b) = product_through_tma(256)
    assert_same(kernel(a, b), a @ b)


@pytest.mark.skipif(current_device().name != "emulator", reason="a card would hide the race")
@pytest.mark.parametrize("late", [False, True])
def test_the_emulator_catches_a_missing_fence(late):
    kernel, args = product_through_tma(256)
    wrong = r"\1\n async_proxy_fence();" if late else r"\1"
    source, count = re.subn(r"async_proxy_fence\(\);(\s+__syncwarp\(\);\s+if .*)", wrong, kernel.source)
    assert count == 1
    with pytest.raises(rise.DeviceError, match="lacks an async_proxy_fence: a TMA load"):
        Executable(dataclasses.replace(kernel.plan, source=source))(tuple(args))
