"""Which rounds of a loop the walk hands to a backend as laps, which a card runs as a graph."""

from dataclasses import replace

import handwritten_plans as plans
import pytest

from rise.backend.plan import Clear, Repeat, TensorMap, Transfer
from rise.ir.sizes import Axis
from rise.ir.types import BOOL, F32, I64
from rise.runtime.execute import LAP_STEPS, execute

TURN, INNER = Axis("turn", 1 << 40), Axis("inner", 1 << 40)
STEP = plans.launch("step", 8, "a", "b")


class Log:
    """Like a graph, it looks at a lap once and then repeats what it saw. Storages are the buffers' first names."""

    def __init__(self, times=0):
        self.steps, self.laps, self.times = [], [], times

    def allocate(self, buffer, shape, strides):
        return buffer.name

    def launch(self, launch, blocks, arguments):
        self.steps.append(tuple(getattr(argument, "storage", argument) for argument in arguments))

    def transfer(self, source, destination, scalar, offset, count):
        self.steps.append((source, destination))

    def clear(self, storage, size):
        self.steps.append((storage,))

    def read(self, storage, scalar):
        return self.times if storage == "times" else False

    def repeat(self, lap, times):
        start = len(self.steps)
        lap()
        self.laps.append((len(self.steps) - start, times))
        self.steps += self.steps[start:] * (times - 1)


def loop(times, *body, counter=TURN, swaps=(("a", "b"),)):
    return Repeat(counter, times, (), None, body, swaps)


def walked(repeat, times=0):
    scratch = [*(plans.buffer(name, F32, 8) for name in "abc"), plans.buffer("stop", BOOL), plans.buffer("times", I64)]
    log = Log(times)
    execute(plans.plan("", [], [plans.buffer("y", F32, 8)], [repeat, Transfer("a", "y")], scratch), log, ["y"], {})
    return log


@pytest.mark.parametrize("known", [True, False])
@pytest.mark.parametrize("times", [-1, 0, 1, 2 * LAP_STEPS - 1, 2 * LAP_STEPS, 2 * LAP_STEPS + 1, 1000, 1001])
def test_buffers_take_turns_across_laps(times, known):
    log = walked(loop(times if known else "times", STEP), times)
    turns = [("a", "b", 8), ("b", "a", 8)]
    assert log.steps == [*(turns[k % 2] for k in range(times)), ("ab"[max(times, 0) % 2], "y")]
    assert log.laps == [(LAP_STEPS, times // LAP_STEPS)] * (times >= 2 * LAP_STEPS)


@pytest.mark.parametrize("launches", [1, 3, 9, 30, 100])
def test_a_lap_is_an_even_number_of_rounds(launches):
    log = walked(loop(101, *[STEP] * launches, Clear("c"), Transfer("b", "c")))
    ((steps, laps),), period = log.laps, 2 * (launches + 2)
    assert steps % period == 0 and LAP_STEPS <= steps < LAP_STEPS + period
    assert 0 <= len(log.steps) - 1 - steps * laps < steps
    assert len(log.steps) == 101 * (launches + 2) + 1 and log.steps[-2:] == [("b", "c"), ("b", "y")]


UNLIKE_ROUNDS = {
    "counter as a parameter": loop(100, plans.launch("step", 8, "a", 2 * TURN)),
    "counter in the grid": loop(100, replace(STEP, blocks=TURN + 1)),
    "counter in a tensor map": loop(100, replace(STEP, parameters=(TensorMap("a", (8,), (), (8,), 0, 16 * TURN),))),
    "counter in an offset": loop(100, STEP, Transfer("b", "c", 8 * TURN)),
    "until": replace(loop(100, STEP), until="stop"),
    "three buffers in turn": loop(100, STEP, swaps=(("a", "b"), ("b", "c"))),
    "an inner loop": loop(100, loop(1, STEP, counter=INNER), swaps=(("a", "c"),)),
    "no steps": loop(100),
}


@pytest.mark.parametrize("name", UNLIKE_ROUNDS)
def test_rounds_that_may_differ_make_no_laps(name):
    assert walked(UNLIKE_ROUNDS[name]).laps == []


def test_an_inner_loop_may_use_the_outer_counter():
    log = walked(loop(3, loop(2 * LAP_STEPS, plans.launch("step", 8, TURN), counter=INNER), swaps=()))
    assert log.laps == [(LAP_STEPS, 2)] * 3
    assert log.steps[:-1] == [(turn, 8) for turn in range(3) for _ in range(2 * LAP_STEPS)]
