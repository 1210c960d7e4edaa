"""The steps of one call, noted once and made ready for any addresses."""

from __future__ import annotations

import math
from collections.abc import Sequence
from operator import itemgetter
from typing import Any, NoReturn

from rise.backend.plan import Buffer
from rise.runtime.execute import Sizes, concrete_all, execute, span
from rise.runtime.gpu.graphs import Launches
from rise.runtime.gpu.loaded_plan import LoadedPlan
from rise.runtime.gpu.pending import Pending, Recorder, ready_all
from rise.runtime.views import Leaf, Shape, View, c_strides, intersect, padded, reach

MOST_REMEMBERED = 256
_MOST_STEPS = 256


class NotReplayable(Exception):
    pass


class Recording(Recorder):
    """A backend that notes what one call would do. All scratch buffers lie in one block."""

    def __init__(self, loaded: LoadedPlan, leaves: Sequence[Leaf], sizes: Sizes) -> None:
        super().__init__(loaded.module)
        self.loaded = loaded
        self.outputs = [(buffer.scalar, concrete_all(buffer.shape, sizes)) for buffer in loaded.plan.outputs]
        self.scratch_bytes = 0
        self._inputs = len(leaves)
        self._alignments = [(n, v.alignment) for n, v in enumerate(leaves) if isinstance(v, View) and v.addresses]
        self._alignments += [(n, 16) for n, (_, shape) in enumerate(self.outputs, len(leaves)) if 0 not in shape]
        self._reaches = [
            reach(v.scalar, v.shape, v.strides, v.group_stride) if isinstance(v, View) else None for v in leaves
        ]
        self._reaches += [reach(scalar, shape, c_strides(shape)) for scalar, shape in self.outputs]
        self._addresses_in = itemgetter(*[n for n, used in enumerate(self._reaches, 1) if used is not None])
        self._checked: set[Any] = set()
        self._scratch_offsets: list[int] = []
        with loaded.card:
            execute(loaded.plan, self, range(len(self._reaches)), sizes)

    def allocate(self, buffer: Buffer, shape: Shape, strides: Shape) -> int:
        self._scratch_offsets.append(self.scratch_bytes)
        self.scratch_bytes += padded(max(span(shape, strides), 1) * buffer.scalar.bytes)
        return len(self._reaches) + len(self._scratch_offsets) - 1

    def read(self, *_: Any) -> NoReturn:
        raise NotReplayable

    def note(self, step: Pending) -> None:
        if len(self.steps) == _MOST_STEPS:
            raise NotReplayable
        super().note(step)

    def ready(self, stream: int, *values: Any) -> Launches:
        """The steps for these inputs, outputs and block of scratch."""
        if self._scratch_offsets:
            values = (*values[:-1], *[values[-1] + offset for offset in self._scratch_offsets])
        return ready_all(self.steps, values, stream)

    def check(self, key: tuple[Any, ...], has_new_results: bool) -> None:
        """Refuses, of what `ready` takes, addresses that the steps are not for."""
        addresses = self._addresses_in(key)
        if addresses in self._checked:
            return
        values = key[1:]
        # An input that is better aligned than it was has a kernel of its own.
        if any(math.gcd(values[place], 16) != alignment for place, alignment in self._alignments):
            raise NotReplayable
        if not has_new_results and self._overlaps(values):
            raise NotReplayable
        if len(self._checked) >= MOST_REMEMBERED:
            self._checked.clear()
        self._checked.add(addresses)

    def _overlaps(self, values: Sequence[Any]) -> bool:
        """Whether an output shares memory with an input or with another output."""
        used = [
            range(at + r.start, at + r.stop) if r else range(0) for at, r in zip(values, self._reaches, strict=False)
        ]
        return any(intersect(used[i], other) for i in range(self._inputs, len(used)) for other in used[:i])
