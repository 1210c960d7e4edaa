"""`rise cache`."""

from __future__ import annotations

import argparse
from collections import defaultdict
from typing import Any

from rise.api import winners
from rise.runtime import cache

_MIB = 1 << 20


def add_commands(commands: Any) -> None:
    parser = commands.add_parser("cache", help="show what the cache holds, or clear it")
    parser.set_defaults(run=_show)
    clearing = parser.add_subparsers(metavar="ACTION").add_parser("clear", help="remove all that can be rebuilt")
    clearing.set_defaults(run=_clear)
    clearing.add_argument("--tuned", action="store_true", help="also forget what tuning has measured")


def _show(_: argparse.Namespace) -> None:
    kinds = defaultdict(list)
    for path, status in sorted(cache.entries().items()):
        kinds[path.parent.name].append(status.st_size)
    total = sum(map(sum, kinds.values()))
    print(f"Cache: {total / _MIB:.1f} of {cache.LIMIT_BYTES // _MIB} MiB, in {cache.folder()}")
    for kind, sizes in kinds.items():
        print(f"  {kind:10}{len(sizes):6} {'entry' if len(sizes) == 1 else 'entries':7}{sum(sizes) / _MIB:8.1f} MiB")
    print(f"Tuned kernels: {len(winners.files('winner'))}, in {winners.folder()}")


def _clear(options: argparse.Namespace) -> None:
    entries, tuned = cache.entries(), len(winners.files("winner"))
    for path in [*entries, *winners.files() * options.tuned]:
        path.unlink(missing_ok=True)
    print(f"Removed {sum(status.st_size for status in entries.values()) / _MIB:.1f} MiB from {cache.folder()}")
    if tuned:
        print(f"Tuned kernels {'forgotten' if options.tuned else 'kept (--tuned forgets them)'}: {tuned}")
