"""The search for candidates. It runs in a process of its own, so that it can be stopped at any moment."""

from __future__ import annotations

import contextlib
import os
import pickle
import subprocess
import sys
from collections.abc import Iterator, Sequence

from rise.api.compiled import Compiled
from rise.api.compiler import Request
from rise.ir.traverse import postorder
from rise.strategies.derivation import Derivation

# A narrow search gives the card something to time while the wider ones run.
LIMITS = (16, 64, 256)


def proposals(request: Request, starts: Sequence[Derivation]) -> Iterator[Compiled]:
    """The kernels that `starts` derive, and then the explored ones, best predicted first. Some come more than once."""
    for derivation in starts:
        with contextlib.suppress(Exception):  # it was made for another shape, perhaps by another release
            yield request.replayed(derivation)
    for limit in LIMITS:
        found = request.variants(limit)
        yield from found
        if len(found) < limit:
            return


class Search:
    """Iterating over it gives the `proposals` as they are found, until it is stopped."""

    def __init__(self, request: Request, starts: Sequence[Derivation]) -> None:
        self._request = request
        # With each part ahead of the whole, pickling a deep term does not recurse deeply.
        self._task = pickle.dumps((list(postorder(request.term)), request, starts))
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", f"from {__name__} import serve; serve()"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
            start_new_session=True,  # Ctrl-C is for the tuner
        )

    def __iter__(self) -> Iterator[Compiled]:
        with contextlib.suppress(BrokenPipeError), self._process as process:
            assert process.stdin and process.stdout
            process.stdin.write(self._task)
            process.stdin.close()
            yield from (self._request.restored(line) for line in process.stdout if line.endswith(b"\n"))

    def stop(self) -> None:
        self._process.kill()
        self._process.wait()


def serve() -> None:
    """The other end of a `Search`."""
    _, request, starts = pickle.load(sys.stdin.buffer)
    for compiled in proposals(request, starts):
        print(compiled.to_json().decode(), flush=True)
