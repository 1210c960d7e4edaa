"""Strategies, sketches and schedules that are written by hand."""

import binomial_filter
import numpy as np
import product_in_stages
import pytest
from checking import TARGETS, assert_same, normal, on_tensor_cores, rules_in, whole

import rise
from rise.ir.lowered import MapAt, MapBlocks, Pipeline
from rise.ir.traverse import postorder
from rise.strategies import (
    at,
    attempt,
    bottom_up,
    by_hand,
    choice,
    contains,
    everywhere,
    identity,
    in_kernel,
    innermost,
    normalise,
    pattern,
    repeat,
    saturate,
    seq,
    sized,
    top_down,
    use,
)

PRODUCT = rise.program(lambda a, b: (a @ b).clip(0))
HALVES = whole((200, 96)), whole((96, 136))
DOUBLE = rise.program(lambda x: x * 2)


def derived(program, args, strategy, **options):
    kernel = program.compile(*args, strategy=strategy, **options)
    assert_same(kernel(*args), program.evaluate(*args), 1e-5)
    assert program.compile(*args, strategy=kernel.derivation).source == kernel.source
    return kernel


def only(kind, kernel):
    (found,) = (term for term in postorder(kernel.term) if isinstance(term, kind))
    return found


@pytest.mark.skipif("sm_90" not in TARGETS, reason="needs sm_90")
def test_the_product_in_stages(capsys):
    product_in_stages.main()
    times = [float(line[32:].split()[0]) for line in capsys.readouterr().out.splitlines()[1:]]
    assert len(times) == 7 and times == sorted(set(times), reverse=True)


def test_the_binomial_filter(capsys):
    binomial_filter.main()
    output = capsys.readouterr().out
    assert "-> stream" in output and ". separate " in output


def test_two_decisions_are_fixed_and_the_rest_is_found():
    sketch = pattern("map_blocks", contains("pipeline", stages=3), sizes=[64, 64])
    kernel = derived(PRODUCT, HALVES, saturate(sketch=sketch))
    assert (only(MapBlocks, kernel).sizes, only(Pipeline, kernel).stages) == ((64, 64), 3) and on_tensor_cores(kernel)


def test_sketches_refine_each_other():
    strategy = saturate(sketch=contains("fold_tiles")) >> saturate(sketch=contains("mma", primitive="mma_sync_f16"))
    assert {"mma_sync_f16", "fold"} <= rules_in(derived(PRODUCT, HALVES, strategy))


def test_a_sketch_guides_rules_that_complete_nothing():
    guided = saturate(
        ["tile", "as_matrix", "hoist"], pattern("map_blocks", pattern("as_matrix", "map_fragment"), threads=128)
    )
    kernel = derived(PRODUCT, HALVES, guided)
    assert [step.rule for step in kernel.derivation.steps][:2] == ["tile", "as_matrix"]
    assert only(MapBlocks, kernel).threads == 128


@pytest.mark.parametrize(
    ("function", "shape", "strategy", "rule"),
    [
        (lambda x: x.sum(1), (40, 700), "tile" >> top_down("form_teams"), "spread"),
        (lambda x: x / x.sum(1, keepdims=True), (40, 700), saturate(sketch=contains("store")), "tile"),
        (
            lambda x: x - x.max(1, keepdims=True),
            (40, 700),
            seq("tile", top_down("form_teams"), top_down("keep")),
            "keep",
        ),
        (lambda x: x.cumsum(), 50000, saturate(sketch=pattern("map_blocks", chained=True)), "chain_blocks"),
        (lambda x: x.T + 1, (70, 90), use("tile", sizes=(32, 32)) >> at((0,), "stage_transposed"), "stage_transposed"),
        (lambda x: x + 1, 5000, use("tile", sizes=(1024,)) >> bottom_up("tile") >> bottom_up("vectorise"), "vectorise"),
        (lambda x: x / x.sum(1, keepdims=True), (9, 301), contains("map_teams", lanes=4), "form_teams"),
        (lambda x: x.sum(), 100000, use("split_reduction"), "split_reduction"),
    ],
)
def test_any_first_steps_are_finished(function, shape, strategy, rule):
    assert rule in rules_in(derived(rise.program(function), [np.abs(normal(shape))], strategy))


def test_the_combinators():
    def rules(strategy):
        steps = DOUBLE.compile(normal(4000), strategy=strategy >> saturate(["tile"])).derivation.steps
        return [step.rule for step in steps if step.rule != "sized"]

    assert rules(identity) == rules(attempt("fold")) == rules(repeat("fold")) == ["tile", "tile"]
    assert rules(normalise(choice("tile", "vectorise"))) == ["tile", "tile", "vectorise"]
    assert rules(use("fold") | "tile" >> at(innermost("gen"), "tile") >> everywhere("vectorise"))[-1] == "vectorise"
    kernel = derived(DOUBLE, [normal(4000)], use("tile") >> sized(sizes=(96,), threads=32))
    assert kernel.launches[0].blocks == 42


def test_a_strategy_applies_in_the_kernels_where_it_can():
    two = rise.program(lambda a, b: (a @ b, a.T + 1))
    kernel = derived(two, HALVES, saturate(sketch=contains("mma_sync_f16")))
    assert "mma_sync_f16" in rules_in(kernel)
    kernel = derived(two, HALVES, in_kernel(1, use("tile", threads=64)))
    assert kernel.launches[1].threads == 64 != kernel.launches[0].threads


@pytest.mark.parametrize(
    ("strategy", "message"),
    [
        (use("tile") >> "fold", r"step 2, use\(fold\): fold needs a gen, and found a map_blocks"),
        (use("tile") >> top_down("fold"), r"step 2, top_down\(fold\): fold needs a gen with fragment=True, not False"),
        (use("tile") >> top_down("sweep"), "sweep needs a gen with level='team', not 'block'"),
        (use("split_reduction"), r"does not hold of the gen there: gen\(I, C\[red"),
        (use("tile", level="warp"), "tile gives map_blocks, which does not fit"),
        (use("tiel"), "there is no rule tiel; did you mean tile"),
        (
            use("tile", threads=100),
            "no schedule completes what the strategy gives: map_blocks: a block cannot have 100 threads",
        ),
        (use("tile", sizes=(64,)), r"\(64,\) are not tile sizes"),
        (saturate(sketch=contains("stream")), r"no term fits contains\(stream\) among the \d+"),
        (contains("pipeline", stages=1), "needs 2 to 16 stages"),
        (contains("pipeline", stages=100), "needs 2 to 16 stages"),
        (saturate(["fold"]), "no complete schedule"),
        (at((5,), "tile"), "a gen has no part 5"),
        (in_kernel(3, "tile"), "there is no kernel 3"),
    ],
)
def test_a_failure_names_the_step_and_the_condition(strategy, message):
    with pytest.raises(rise.StrategyError, match=message):
        PRODUCT.compile(*HALVES, strategy=strategy)


def test_a_strategy_that_never_ends_is_stopped():
    commute = rise.rule((), (), name="commute")(lambda x, y: (x - y, -y - -x))
    with pytest.raises(rise.StrategyError, match="more than 500 steps"):
        rise.program(lambda x: x - x[::-1]).compile(normal(4), strategy=normalise(commute))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: pattern("map_block"), "did you mean map_blocks"),
        (lambda: pattern("mma", stages=2), "mma has no field stages"),
        (lambda: use("tile", sizes=64), "a whole number for each axis"),
        (lambda: seq("tile", 3), "not int"),
        (lambda: sized(level="warp"), "not a tunable"),
    ],
)
def test_an_ill_formed_strategy_is_refused_where_it_is_written(make, message):
    with pytest.raises(rise.StrategyError, match=message):
        make()


def test_patterns_are_written_in_python_and_the_search_fills_their_sizes():
    def blocks_of_threads(gen):
        return MapBlocks(gen.axes, MapAt(gen.axes, gen.replace(level="thread")), sizes=(512,))

    assert derived(DOUBLE, [normal(4000)], by_hand(blocks_of_threads)).launches[0].blocks == 8


def test_a_printed_kernel_is_edited_and_compiled(tmp_path):
    x = normal(4000)
    text = str(DOUBLE.compile(x, strategy=use("tile", sizes=(1024,), threads=256)).term)
    kernel = derived(DOUBLE, [x], text.replace("threads=256", "threads=64"))
    assert kernel.launches[0].threads == 64
    kernel.save(tmp_path / "kernel.rise")
    assert DOUBLE.compile(x, strategy=rise.load(tmp_path / "kernel.rise").derivation).source == kernel.source
    with pytest.raises(rise.StrategyError, match="does not mean what the program does"):
        DOUBLE.compile(x, strategy=text.replace("f32(2.0)", "f32(3.0)"))
    with pytest.raises(rise.StrategyError, match="must keep the parameters and stores"):
        DOUBLE.compile(x[:100], strategy=text)
