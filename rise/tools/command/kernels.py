"""`rise compile`, `rise explore` and `rise tune`."""

from __future__ import annotations

import argparse
import os
from collections.abc import Callable
from typing import Any, NamedTuple

from rise.ir.errors import RiseValueError
from rise.runtime.files import write_whole
from rise.tools.command import printed, sources
from rise.tools.command.arguments import arguments_for
from rise.tools.command.outputs import Outputs
from rise.tools.export import checked_name
from rise.tools.kernel import Kernel
from rise.tools.program import Program, program

_ARGUMENTS = """\
arguments (quote them, as a shell may read brackets):
  'f16[4096,n]'                       an array; a name is a symbolic size
  '{mass: f32, at: f32[3]}[1000]'     an array of records
  f32, 3, 0.5                         a scalar of that type; a Python number
  '(f32[n], i64)'                     a tuple
  x.npy                               that array
  radius=2, mode=edge, dtype=f32      compile-time constants
"""


class _Subject(NamedTuple):
    program: Program
    args: tuple[Any, ...]
    keywords: dict[str, Any]

    def call(self, method: Callable[..., Any], **options: Any) -> Any:
        if taken := self.keywords.keys() & options:
            raise RiseValueError(f"a constant cannot be called {min(taken)}, which is an option of {method.__name__}")
        return method(self.program, *self.args, **self.keywords, **options)


_SHOWN: dict[str, Callable[[_Subject, Kernel], object]] = {
    "derivation": lambda _, kernel: kernel.derivation,
    "explanation": lambda _, kernel: kernel.explain(),
    "source": lambda _, kernel: kernel.source.rstrip(),
    "term": lambda _, kernel: kernel.term,
    "program": lambda subject, _: subject.call(Program.trace),
}


def add_commands(commands: Any) -> None:
    compiling = _add(commands, "compile", _compile, "derive a kernel; needs no GPU")
    exploring = _add(commands, "explore", _explore, "list different kernels, best predicted first; needs no GPU")
    tuning = _add(commands, "tune", _tune, "find the fastest kernel on this GPU; later calls use it")
    for parser in (compiling, exploring):
        parser.add_argument("--target", help="sm_80 or later (the current device's)")
        parser.add_argument(
            "--rules", action="append", default=[], metavar="FILE.py:NAME", help="a rule, a primitive or a list of them"
        )
        parser.add_argument("--limit", type=int, default=20, help="the most kernels to explore (%(default)s)")
    choice = compiling.add_mutually_exclusive_group()
    choice.add_argument("--variant", type=int, metavar="N", help="that row of `rise explore`, given the same --limit")
    choice.add_argument("--no-fuse", dest="fuse", action="store_false", help="store each array that a stencil reads")
    exploring.add_argument("--measure", action="store_true", help="time each on the GPU")
    exploring.add_argument("--csv", metavar="FILE", help="write each kernel's times and features")
    tuning.add_argument("--budget", type=float, default=30, metavar="SECONDS", help="how long to take (%(default)s)")
    for parser in (compiling, tuning):
        parser.add_argument("--show", choices=_SHOWN, default="derivation", help="what to print (%(default)s)")
        parser.add_argument("--source", metavar="FILE", help="write the CUDA text")
        parser.add_argument("--save", metavar="FILE", help="write a kernel that rise.load opens")
        parser.add_argument(
            "--export", action="append", default=[], metavar="FILE", help="write a .cu with a C launcher, or its .h"
        )


def _add(commands: Any, name: str, run: Callable[[argparse.Namespace], None], summary: str) -> Any:
    parser = commands.add_parser(
        name, help=summary, description=summary, epilog=_ARGUMENTS, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.set_defaults(run=run)
    parser.add_argument(
        "program", metavar="PROGRAM", help="FILE.py:NAME, MODULE:NAME, or a printed program's file or -"
    )
    parser.add_argument("arguments", nargs="*", default=[], metavar="ARGUMENT", help="a printed program needs none")
    return parser


def _subject(options: argparse.Namespace) -> _Subject:
    if not sources.is_printed(options.program):
        found = program(function := sources.named(options.program))
        return _Subject(found, *arguments_for(function, options.arguments))
    term = sources.printed(options.program)
    function = printed.PrintedFunction(term, os.path.basename(options.program))
    if options.arguments:
        return _Subject(program(function), *arguments_for(function, options.arguments))
    return _Subject(program(function), tuple(printed.stand_in(param.type) for param in term.params), {})


def _outputs(options: argparse.Namespace) -> Outputs:
    given = vars(options)
    for path in given.get("export", ()):
        checked_name(path)
    places = [reference.rpartition(":")[0] for reference in (options.program, *given.get("rules", ()))]
    inputs = [options.program, *(place for place in places if sources.is_file(place))]
    return Outputs([*map(given.get, ("source", "save", "csv")), *given.get("export", ())], inputs)


def _search_options(options: argparse.Namespace) -> dict[str, Any]:
    groups = (found if isinstance(found, list | tuple) else [found] for found in map(sources.named, options.rules))
    return {"target": options.target, "rules": [rule for group in groups for rule in group]}


def _compile(options: argparse.Namespace) -> None:
    outputs = _outputs(options)
    # Once before the search, which may be long, and once after it, as tracing may import and read more.
    with outputs.guarded():
        subject, search = _subject(options), _search_options(options)
    with outputs.guarded():
        if options.variant is None:
            kernel = subject.call(Program.compile, strategy=None, fuse=options.fuse, **search)
        else:
            variants = subject.call(Program.explore, limit=options.limit, **search)
            if options.variant not in range(len(variants)):
                raise RiseValueError(f"there is no variant {options.variant}; they run from 0 to {len(variants) - 1}")
            kernel = variants[options.variant]
    _deliver(subject, kernel, options)


def _explore(options: argparse.Namespace) -> None:
    outputs = _outputs(options)
    with outputs.guarded():
        subject, search = _subject(options), _search_options(options)
    with outputs.guarded():
        variants = subject.call(Program.explore, limit=options.limit, **search)
    if options.measure:
        variants.measure(*subject.args)
    if options.csv:
        variants.to_csv(options.csv)
    print(variants)


def _tune(options: argparse.Namespace) -> None:
    outputs = _outputs(options)
    with outputs.guarded():
        subject = _subject(options)
        subject.call(Program.trace)  # what tracing reads is refused before a winner is stored
    with outputs.guarded():
        kernel = subject.call(Program.tune, budget=options.budget)
    _deliver(subject, kernel, options)
    if options.show in ("derivation", "explanation"):
        measured = kernel.measured_ms
        print("There was no time to measure it." if measured is None else f"Measured: {measured:.4g} ms")


def _deliver(subject: _Subject, kernel: Kernel, options: argparse.Namespace) -> None:
    """Files first, so that they are written even if nobody reads the output."""
    for path in options.export:
        kernel.export(path)
    if options.source:
        write_whole(options.source, kernel.source.encode())
    if options.save:
        kernel.save(options.save)
    print(_SHOWN[options.show](subject, kernel))
