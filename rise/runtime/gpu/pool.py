"""A card's memory: PyCUDA's pool, with a bound on how much of it lies idle."""

from __future__ import annotations

import operator
import sys
from collections import deque
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any

from rise.ir.errors import DeviceError
from rise.runtime.gpu.libraries import beside_captures, bindings, checked, driver
from rise.runtime.views import ALLOCATION_ALIGNMENT

if TYPE_CHECKING:
    from rise.runtime.gpu.card import Card

# To notice each block that comes back would slow small calls. One block is watched in every so many bytes.
_WATCHED_BYTES = 16 << 20


class Pool:
    """The legacy default stream uses all its blocks, so one that comes back may be handed out again at once.

    PyCUDA aborts the process if a block comes back to an empty pool outside the context, as garbage does. So the pool
    always holds one block of a size that nothing asks for.
    """

    def __init__(self, card: Card, most_idle_bytes: int) -> None:
        self._card, self._most_idle_bytes, self._unwatched_bytes = card, most_idle_bytes, 0
        self._retired: dict[int, Any] = {}
        self._retired_bytes = 0
        with card:
            self._blocks = driver.DeviceMemoryPool()

    def take(self, size: int) -> Any:
        """A block, whose address `int` gives. The card's context must be current."""
        size = size if size > ALLOCATION_ALIGNMENT else ALLOCATION_ALIGNMENT
        blocks = self._blocks
        try:
            block = blocks.allocate(size)
        except driver.MemoryError:  # PyCUDA has given up its idle blocks, but knows nothing of the retired ones
            if not self.release():
                raise
            block = blocks.allocate(size)
        finally:
            if not blocks.held_blocks:
                blocks.allocate(1).free()
        self._unwatched_bytes += size
        if self._unwatched_bytes < _WATCHED_BYTES:
            return block
        self._unwatched_bytes = 0
        return _Watched(block, self)

    def lend(self, owner: Any, size: int) -> Any:
        """Keeps memory for another stream. That may outlast the result, so the memory then waits for a `release`."""
        return _Loan(owner, size, self)

    def retire(self, owner: Any, size: int) -> None:
        if id(owner) not in self._retired:
            self._retired[id(owner)] = owner
            self._retired_bytes += size

    def trim(self) -> None:
        """The collector calls it at any moment, even in a forked child, where the driver refuses everything."""
        idle_bytes = self._blocks.managed_bytes - self._blocks.active_bytes + self._retired_bytes
        if idle_bytes > self._most_idle_bytes and not sys.is_finalizing():
            with suppress(DeviceError):
                self.release()

    def release(self) -> bool:
        """Gives all idle memory to the driver, and says whether there was any. It waits for the card.

        Recorded launches and graphs stay right: an address is only a number to them, and each call brings its own.
        """
        if self._blocks.held_blocks <= 1 and not self._retired:
            return False
        cuda = bindings()
        with self._card, beside_captures():
            # While a blocking stream is being captured, this fails, and to wait would spoil the capture.
            if cuda.cuStreamIsCapturing(0)[0]:
                return False
            checked(cuda.cuStreamSynchronize, 0)
            retired, self._retired, self._retired_bytes = self._retired, {}, 0
            self._free_idle()  # which waits for the other streams, as `cuMemFree` does
            if retired:
                retired.clear()
                self._free_idle()
        return True

    def _free_idle(self) -> None:
        # No Python code runs between the two steps, so no other thread can meet an empty pool.
        deque(map(operator.call, (self._blocks.free_held, partial(self._blocks.allocate, 1))), maxlen=0)


class _Watched(int):
    """A block's address. When the block comes back, the pool checks its bound."""

    _block: Any
    _pool: Pool

    def __new__(cls, block: Any, pool: Pool) -> _Watched:
        self = super().__new__(cls, int(block))
        self._block, self._pool = block, pool
        return self

    def __del__(self) -> None:
        self._block = None
        self._pool.trim()


class _Loan:
    def __init__(self, owner: Any, size: int, pool: Pool) -> None:
        self._owner, self._size, self._pool = owner, size, pool

    def __del__(self) -> None:
        self._pool.retire(self._owner, self._size)
        self._owner = None
        self._pool.trim()
