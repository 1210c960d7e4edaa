"""egglog itself, behind two calls. This is the only module that imports it, and only when a search begins.

egglog 13 starts its worker thread on import, and waits for it for ever in a forked child. There it runs in a fresh
process instead: this file, as a script.
"""

from __future__ import annotations

import json
import os
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, TypeAlias

Rows: TypeAlias = dict[str, list[list[int]]]
Engine: TypeAlias = Callable[[Sequence[str], Sequence[str]], Rows]
"""Runs commands, then gives the rows of the named tables. The last column is the output; a class is some number."""

_worker_is_lost = False


def _note_fork() -> None:
    global _worker_is_lost
    _worker_is_lost = "egglog" in sys.modules


os.register_at_fork(after_in_child=_note_fork)


@contextmanager
def open_engine() -> Iterator[Engine]:
    with _in_another_process() if _worker_is_lost else _in_this_process() as engine:
        yield engine


@contextmanager
def _in_this_process() -> Iterator[Engine]:
    from egglog import bindings

    graphs = [bindings.EGraph()]

    def run(commands: Sequence[str], tables: Sequence[str]) -> Rows:
        # One small text for each command: egglog 13 parses in quadratic space.
        for command in commands:
            graphs[0].run_program(*graphs[0].parse_program(command))
        functions, classes = graphs[0].freeze().functions, dict[Any, int]()

        def number(value: Any, sort: str) -> int:
            return graphs[0].value_to_i64(value) if sort == "i64" else classes.setdefault(value, len(classes))

        found = {}
        for name in tables:
            sorts = [*functions[name].input_sorts, functions[name].output_sort]
            found[name] = [list(map(number, (*row.inputs, row.output), sorts)) for row in functions[name].rows]
        return found

    try:
        yield run
    finally:
        # The graph must end on the thread that made it, so it is not left to the garbage collector.
        graphs.clear()


@contextmanager
def _in_another_process() -> Iterator[Engine]:
    command, environment = [sys.executable, "-P", __file__], os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    # In a group of its own it does not see Ctrl-C, which is for its parent.
    with subprocess.Popen(command, env=environment, process_group=0, **pipes) as child:

        def run(commands: Sequence[str], tables: Sequence[str]) -> Rows:
            from rise.ir.errors import ToolchainError  # late, so that the script does not import rise

            assert child.stdin and child.stdout
            try:
                print(json.dumps([commands, tables]), file=child.stdin, flush=True)
                return json.loads(child.stdout.readline())  # type: ignore[no-any-return]
            except (BrokenPipeError, json.JSONDecodeError):
                raise ToolchainError(f"egglog's process ended during a search, with status {child.wait()}") from None

        try:
            yield run
        finally:
            child.kill()
            with suppress(BrokenPipeError):
                child.communicate()


if __name__ == "__main__":
    with _in_this_process() as serve:
        for request in sys.stdin:
            print(json.dumps(serve(*json.loads(request))), flush=True)
