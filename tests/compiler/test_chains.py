"""Products that feed one another in registers: attention, kernel methods and small layers in a row."""

import re
import shutil

import numpy as np
import pytest
from checking import TARGETS, assert_same, bf16, check_variants, normal, rules_in, whole
from test_nvcc import nvcc_report

import rise
from rise import f32

needs_nvcc = pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")


def softmax(x):
    e = np.exp(x - x.max(-1, keepdims=True))
    return e / e.sum(-1, keepdims=True)


def attend(q, k, v, change=lambda scores, i, j: scores):
    arange = rise.arange if rise.is_traced(q) else np.arange
    i, j = arange(q.shape[-2])[:, None], arange(k.shape[-2])
    scores = q.astype("f4") @ k.astype("f4").mT * q.shape[-1] ** -0.5
    return softmax(change(scores, i, j)).astype(v.dtype).astype("f4") @ v.astype("f4")


def causal(q, k, v):
    return attend(q, k, v, lambda s, i, j: np.where(j <= i, s, -np.inf))


def divided_last(q, k, v):
    s = q.astype("f4") @ k.astype("f4").mT
    e = np.exp(s - s.max(-1, keepdims=True))
    return e.astype(v.dtype) @ v / e.sum(-1, keepdims=True)


def plain(function):
    return rise.program(lambda q, k, v: function(q, k, v))


SPELLINGS = {
    "f32 scores": attend,
    "half scores": lambda q, k, v: softmax(q @ k.mT / 8) @ v,
    "scaled queries": lambda q, k, v: softmax(q.astype("f4") * 0.2 @ k.astype("f4").mT).astype(v.dtype) @ v,
    "divided last": divided_last,
    "einsum": lambda q, k, v: np.einsum("hij,hjd->ihd", softmax(np.einsum("hid,hjd->hij", q, k)), v),
    "shared heads": lambda q, k, v: causal(q, np.repeat(k[:1], len(q), 0), np.repeat(v[:1], len(q), 0)),
    "added mask": lambda q, k, v: attend(q, k, v, lambda s, i, j: s + np.where(j > i, np.float32(-np.inf), 0)),
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_attention_is_one_kernel(name):
    args = [normal((2, 150, 32), np.float16, seed) / 2 for seed in range(3)]
    kernel = plain(SPELLINGS[name]).compile(*args, target=TARGETS[len(name) % len(TARGETS)])
    assert len(kernel.launches) == 1 and not kernel.plan.scratch and "rescale" in rules_in(kernel)
    assert_same(kernel(*args), SPELLINGS[name](*args), 1e-2 if name == "einsum" else 3e-3)


@pytest.mark.parametrize("target", TARGETS)
def test_layers_in_a_row_are_one_kernel(target):
    def gated(x, gate, up, down):
        return (np.maximum(x @ gate, 0) * np.sign(x @ up)).astype("f4") @ down.astype("f4")

    args = whole((130, 24)), whole((24, 136), seed=1), whole((24, 136)), whole((136, 40))
    kernel, *_ = check_variants(gated, *args, limit=2, target=target)
    assert len(kernel.launches) == 1 and "hold" in rules_in(kernel)


def test_rows_without_a_finite_score_are_nan_and_spoil_no_other():
    q, k, v = (normal((200, 16), np.float16, seed) for seed in range(3))

    def late(q, k, v):
        return attend(q, k, v, lambda s, i, j: np.where((j > i + 50) & (j > 140), s, -np.inf))

    with np.errstate(invalid="ignore"):
        expected = late(q, k, v)
    assert np.isnan(expected[149:]).all() and not np.isnan(expected[:149]).any()
    assert_same(plain(late)(q, k, v), expected, 2e-3)


def test_large_values_do_not_overflow_before_the_division():
    q, k, v = np.ones((64, 32), bf16), np.ones((256, 32), bf16), np.full((256, 32), 2e38, bf16)
    assert_same(plain(attend)(q, k, v), v[:64].astype("f4"), 1e-6)


@pytest.mark.parametrize(("function", "columns"), [(attend, 1), (lambda *args: attend(*args)[..., 0], 64)])
def test_one_column_of_attention_keeps_its_scores_on_tensor_cores(function, columns):
    like = [rise.Array((8, 1024, width), np.float16) for width in (64, 64, columns)]
    assert plain(function).compile(*like, target="sm_90").features["operations"] < 100 * 8 * 1024**2


def test_a_causal_mask_does_about_half_the_work():
    like = [rise.Array((2, 4096, 64), bf16)] * 3
    full, half = (plain(f).compile(*like, target="sm_90").features["tensor_operations"] for f in (attend, causal))
    assert full == 2 * 4 * 4096**2 * 64 and 0.5 < half / full < 0.56


def test_a_symbolic_length_and_a_printed_schedule():
    program, like = plain(causal), [rise.Array((rise.Size("n"), 32), np.float16)] * 3
    kernel = program.compile(*like)
    assert "skip_idle" in rules_in(kernel) and rise.parse(str(kernel.term)) == kernel.term
    assert program.compile(*like, strategy=str(kernel.term)).term == kernel.term
    assert program.compile(*like, strategy=kernel.derivation).source == kernel.source
    for length in (1, 300):
        args = [normal((length, 32), np.float16, seed) for seed in range(3)]
        assert_same(kernel(*args), causal(*args), 2e-3)
        assert_same(rise.evaluate(kernel.term, *args), causal(*args), 2e-3)


def test_a_product_too_large_to_store_stays_on_tensor_cores():
    def loss(x, weights):
        z = f32(x) @ f32(weights).T
        return (z.max(1) + np.log(np.exp(z - z.max(1, keepdims=True)).sum(1))).mean()

    kernel = rise.program(loss).compile(rise.Array((36864, 512), bf16), rise.Array((128256, 512), bf16))
    assert [step.rule for step in kernel.derivation.steps].count("reduce_fragment") == 2


@needs_nvcc
@pytest.mark.parametrize(("target", "width"), [("sm_90", 64), ("sm_90", 128), ("sm_90", 256), ("sm_80", 128)])
def test_attention_neither_spills_nor_serialises(target, width, tmp_path):
    kernel = plain(causal).compile(*[rise.Array((4, 16, 2048, width), bf16)] * 3, target=target)
    report = nvcc_report(kernel, tmp_path)
    assert set(re.findall(r"(\d+) bytes (?:spill|stack)", report)) == {"0"} and "Performance Loss" not in report


@pytest.mark.parametrize(
    ("right", "wrong", "refusal"),
    [
        (r"_from_registers", "", "cannot take an accumulator"),
        (r"held\[i, (\w+)\]", r"held[i, 127 - \1]", "only its own elements"),
        (r"live=\[i - (\w+)\]", r"live=[i - 2 * \1]", "step by 1"),
        (r"band=1", "band=1, cluster=[2, 1]", "cluster"),
    ],
)
def test_an_edited_chain_that_cannot_run_is_refused(right, wrong, refusal):
    program, like = plain(causal), [rise.Array((32768, 32), np.float16)] * 3
    text = str(program.compile(*like, target="sm_90").term)
    assert re.search(right, text)
    with pytest.raises(rise.RiseError, match=refusal):
        program.compile(*like, target="sm_90", strategy=re.sub(right, wrong, text))


@pytest.mark.parametrize("dtype", [np.float16, bf16])
def test_every_half_is_divided_by_a_constant_as_in_numpy(dtype):
    def quotients(x):
        return tuple(x / dtype(divisor) for divisor in (128**0.5, 3, -8, 10, 1e-7, 0, np.inf))

    x = np.arange(1 << 16, dtype=np.uint16).view(dtype)
    kernel = rise.program(quotients).compile(x)
    with np.errstate(all="ignore"):
        for found, expected in zip(kernel(x), quotients(x), strict=True):
            np.testing.assert_array_equal(found.astype("f4"), expected.astype("f4"))
    assert rise.program(lambda x: x / 128**0.5).compile(x).features["operations"] <= 3 * len(x)
