"""Writes out several steps of an iterated stencil, so that fusion can take them in one pass over memory."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence

from rise.hardware.targets import Target
from rise.ir.analysis.stencils import is_fusable
from rise.ir.build import at_axes, op, read, substitute
from rise.ir.indexed import Bind, Gen, Loop, Store
from rise.ir.sizes import Axis, Size
from rise.ir.terms import Idx, Name, Term, Tuple, Var
from rise.ir.types import I64, dense, shape_of
from rise.strategies.cost.model import EXTRA_LAUNCH
from rise.strategies.grouping.fusion import Fusion, has_window

DEPTHS = (1, 2, 3, 4, 6, 8, 10, 12, 16)
# A loop of no more passes than this is written out whole.
FEW_PASSES = 4


def block_in_time(store: Store, target: Target, inlined: Callable[[Store], Store]) -> Store:
    """`inlined` gives the stages of a step that would be kernels."""
    binds: list[Bind] = []
    for bind in store.binds:
        loop = bind.value
        if isinstance(loop, Loop) and isinstance(loop.step, Store) and _is_plain(loop, loop.step):
            steps = _Steps(loop.replace(step=inlined(loop.step)), bind.variables[0].name)
            if depth := steps.best_depth(target):
                binds += steps.blocked(depth, bind.variables)
                continue
        binds.append(bind)
    return store.replace(binds=tuple(binds))


def _is_plain(loop: Loop, step: Store) -> bool:
    same_steps = loop.until is None and not loop.history and loop.axis not in step.free
    return same_steps and bool(loop.states) and all(isinstance(bind.value, Gen) for bind in step.binds)


class _Steps:
    def __init__(self, loop: Loop, stem: str) -> None:
        assert isinstance(loop.step, Store)
        self.loop, self.step, self.stem, self.made = loop, loop.step, stem, 0

    def _like(self, variables: Sequence[Var]) -> tuple[Var, ...]:
        self.made += 1
        return tuple(variable.replace(name=f"{self.stem} {self.made} {variable.name}") for variable in variables)

    def written_out(self, count: int, states: Sequence[Term], binds: list[Bind]) -> Sequence[Term]:
        """Adds the stages of so many steps from `states`, and gives the states after them."""
        for _ in range(count):
            names: dict[Name, Term] = dict(zip(self.loop.states, states, strict=True))
            for bind in self.step.binds:
                binds.append(Bind(self._like(bind.variables), substitute(bind.value, names)))
                names.update(zip(bind.variables, binds[-1].variables, strict=True))
            states = substitute(self.step.body, names).children
        return states

    def _as_step(self, count: int, states: Sequence[Term]) -> Store:
        binds: list[Bind] = []
        after = self.written_out(count, states, binds)
        return Store(tuple(binds), Tuple(tuple(after)))

    def best_depth(self, target: Target) -> int | None:
        """The steps to a pass that make each step cheapest, if the step is a stencil."""
        if not has_window(self.step.binds) or not all(is_fusable(bind.value) for bind in self.step.binds):
            return None
        best, least = None, math.inf
        for depth in DEPTHS:
            block = self._as_step(depth, self.loop.states)
            cycles = (Fusion(block, target).whole(block.binds).cycles + EXTRA_LAUNCH) / depth
            if cycles >= least:
                break
            best, least = depth, cycles
        return best

    def blocked(self, depth: int, results: Sequence[Var]) -> Iterator[Bind]:
        binds: list[Bind] = []
        states: Sequence[Term] = self.loop.init.children
        count = self.loop.axis.extent
        if self.loop.times is None and isinstance(count, int):
            # The first and the last pass stay outside the loop, where they fuse with what comes before and after.
            passes = count // depth - 2 if count // depth > FEW_PASSES else 0
            states = self.written_out(depth * bool(passes), states, binds)
            states = self._looped(depth, states, passes, None, binds) if passes else states
            states = self.written_out(count - depth * (passes + bool(passes)), states, binds)
        else:
            times = self.loop.times and op("maximum", read(self.loop.times, ()), Idx(0))
            for steps, length, name in ((depth, count // depth, "floor_divide"), (1, count % depth, "remainder")):
                rounds = None
                if times:
                    (rounds,) = self._like([Var("rounds", I64, dense(I64))])
                    binds.append(Bind((rounds,), Gen((), op(name, times, Idx(depth)))))
                states = self._looped(steps, states, count if times else length, rounds, binds)
        yield from binds
        for result, state in zip(results, states, strict=True):
            axes = tuple(Axis(f"c{n}", extent) for n, extent in enumerate(shape_of(result.type)))
            yield Bind((result,), Gen(axes, read(state, at_axes(axes))))

    def _looped(
        self, depth: int, first: Sequence[Term], length: Size, times: Term | None, binds: list[Bind]
    ) -> Sequence[Term]:
        states = self._like(self.loop.states)
        loop = Loop(Axis(self.loop.axis.name, length), states, self._as_step(depth, states), Tuple(tuple(first)), times)
        binds.append(Bind(self._like(self.loop.states), loop))
        return binds[-1].variables
