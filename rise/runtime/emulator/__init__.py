"""A CUDA device on the host, which is stricter than the card.

A plan's CUDA text is compiled by g++ against `include/`, with a check on every load and store, and runs on the
model of the hardware in `machine/`. These end in a `DeviceError`:

- an access outside a buffer, shared memory, a local array or a table; a misaligned one; a write to an input;
- a race on shared memory, whichever thread happened to run first;
- touching the shared memory of a cp.async, TMA copy or wgmma before its wait, or with no `async_proxy_fence`;
- a deadlock, or a warp that has diverged at a collective instruction;
- a launch or a tensor map that the driver would refuse.

Races on global memory are not detected, but threads and blocks run in changing orders, and memory that has not been
written holds NaN. Inside `with counting() as counts`, launches also count the memory that they touch.

`Plan.emulated` is inserted between the source's prelude and its kernels. So it sees the prelude's types and any of
its functions, and `emu::contract` (see `include/contract.h`); and the kernels see what it defines.
"""

from rise.runtime.emulator.backend import run
from rise.runtime.emulator.counters import Counts, counting

__all__ = ["Counts", "counting", "run"]
