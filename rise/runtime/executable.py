"""A whole call of a plan: from the caller's arguments to the caller's results."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeAlias

from rise.backend.plan import Buffer, Plan
from rise.ir.errors import RiseError, RiseTypeError, RiseValueError, ShapeError
from rise.ir.values import bind_sizes, check_conditions
from rise.runtime.exchange import Exchange, leaves_in
from rise.runtime.execute import Sizes, check_clusters, concrete, concrete_all
from rise.runtime.views import (
    Device,
    Leaf,
    Queue,
    Runner,
    Shape,
    View,
    canonical,
    canonical_group,
    intersect,
    may_repeat_elements,
)

Call: TypeAlias = Callable[[tuple[Any, ...], Any], Any]
"""Takes the arguments, and `out` or None."""


class Executable:
    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self._runners: dict[Device, Runner] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Executable, (self.plan,)

    def __call__(self, args: tuple[Any, ...], out: Any = None) -> Any:
        """Runs the plan on any arguments of its types, wherever and however they lie."""
        plan, exchange = self.plan, Exchange()
        leaves, sizes = self._check(args, exchange)
        shapes = [concrete_all(buffer.shape, sizes) for buffer in plan.outputs]
        if out is None:
            results = [exchange.allocate(b.scalar, shape) for b, shape in zip(plan.outputs, shapes, strict=True)]
            self._run(exchange, leaves, results, sizes)
            return exchange.deliver(plan.result_type, results)
        with _blaming("out"):
            targets = leaves_in(exchange.adopt(out, writing=True), plan.result_type)
            for target, shape in zip(targets, shapes, strict=True):
                _check_target(target, shape)
        self._run(exchange, leaves, targets, sizes)
        return out

    def bound(self, args: tuple[Any, ...]) -> Call:
        """The quickest way to call the plan with any arguments that have the `signature` of these."""
        exchange = Exchange()
        leaves, sizes = self._check(args, exchange)
        if not any(isinstance(leaf, View) and leaf.device.name != "emulator" for leaf in leaves):
            return self
        if not all(_conforms(leaf, buffer, sizes) for leaf, buffer in zip(leaves, self.plan.inputs, strict=True)):
            return self
        from rise.runtime.gpu.replay import replayer

        return replayer(self._runner(exchange.device), args, leaves, sizes, self)

    def _runner(self, device: Device) -> Runner:
        if device not in self._runners:
            check_clusters(self.plan)
            self._runners[device] = device.load(self.plan)
        return self._runners[device]

    def _check(self, args: tuple[Any, ...], exchange: Exchange) -> tuple[list[Leaf], Sizes]:
        plan = self.plan
        if len(args) != len(plan.argument_types):
            wanted = ", ".join(map(str, plan.argument_types))
            raise RiseTypeError(f"the kernel takes {len(plan.argument_types)} arguments ({wanted}), not {len(args)}")
        leaves: list[Leaf] = []
        for position, (arg, type_) in enumerate(zip(args, plan.argument_types, strict=True), 1):
            with _blaming(f"argument {position}"):
                leaves += leaves_in(exchange.adopt(arg), type_)
        sizes = bind_sizes([buffer.shape for buffer in plan.inputs], [leaf.shape for leaf in leaves])
        check_conditions(plan.conditions, sizes)
        return leaves, sizes

    def _run(self, exchange: Exchange, leaves: Sequence[Leaf], targets: Sequence[Leaf], sizes: Sizes) -> None:
        runner = self._runner(exchange.device)
        with exchange.working() as queue:
            inputs = [_placed(leaf, b, sizes, queue) for leaf, b in zip(leaves, self.plan.inputs, strict=True)]
            outputs = [
                _room_for(target, buffer, sizes, queue, [*inputs, *targets[:place], *targets[place + 1 :]])
                for place, (target, buffer) in enumerate(zip(targets, self.plan.outputs, strict=True))
            ]
            runner(queue, inputs, outputs, sizes)
            for output, target in zip(outputs, targets, strict=True):
                if not isinstance(target, View):
                    target[...] = queue.download(output)
                elif output is not target:
                    queue.copy(output, target)


@contextmanager
def _blaming(culprit: str) -> Iterator[None]:
    try:
        yield
    except RiseError as error:
        raise type(error)(f"{culprit}: {error}") from None


def _check_target(target: Leaf, shape: Shape) -> None:
    if target.shape != shape:
        raise ShapeError(f"expected an array of shape {shape}, found {target.shape}")
    if not (isinstance(target, View) and target.group_stride) and may_repeat_elements(shape, target.strides):
        raise RiseValueError("some of its elements share their memory")


def _conforms(leaf: Leaf, buffer: Buffer, sizes: Sizes) -> bool:
    """Whether kernels can use `leaf` as it is."""
    if buffer.by_value or not isinstance(leaf, View):
        return buffer.by_value and not isinstance(leaf, View)
    strides = canonical(leaf.shape, concrete_all(buffer.strides, sizes))
    group_stride = canonical_group(leaf.shape, strides, concrete(buffer.group_stride, sizes))
    return (leaf.strides, leaf.group_stride) == (strides, group_stride) and leaf.address % buffer.alignment == 0


def _placed(leaf: Leaf, buffer: Buffer, sizes: Sizes, queue: Queue) -> Leaf:
    """An input, moved or copied if need be so that it lies as `buffer` says."""
    if buffer.by_value:
        return queue.download(leaf) if isinstance(leaf, View) else leaf
    view = leaf if isinstance(leaf, View) else queue.upload(leaf, buffer.scalar)
    if _conforms(view, buffer, sizes):
        return view
    copy = queue.allocate(
        buffer.scalar, view.shape, concrete_all(buffer.strides, sizes), concrete(buffer.group_stride, sizes)
    )
    # Only an array that repeats its elements in the same way fits a layout that does.
    distinct = tuple(n if own or new else 1 for n, own, new in zip(view.shape, view.strides, copy.strides, strict=True))
    if not copy.group_stride and copy.strides != view.strides and may_repeat_elements(distinct, copy.strides):
        raise RiseValueError(
            f"the kernel was compiled for {buffer.name} with the overlapping strides {copy.strides}, "
            f"and cannot take an array with the strides {view.strides}"
        )
    queue.copy(view, copy)
    return copy


def _room_for(target: Leaf, buffer: Buffer, sizes: Sizes, queue: Queue, others: Sequence[Leaf]) -> View:
    """Where kernels write an output: its target if they can, else a temporary."""
    if isinstance(target, View) and _conforms(target, buffer, sizes):
        addresses = target.addresses
        if not any(isinstance(other, View) and intersect(addresses, other.addresses) for other in others):
            return target
    return queue.allocate(buffer.scalar, target.shape)
