"""The `rise` command: its subcommands, and how their failures end the process."""

from __future__ import annotations

import argparse
import os
import signal
import sys
from collections.abc import Sequence
from importlib.metadata import version

from rise.ir.errors import RiseError
from rise.tools.command import caches, calibration, demo, doctor, kernels
from rise.tools.command.sources import blamed

_BY_SIGNAL = 128


def main(argv: Sequence[str] | None = None) -> None:
    options = _parsed(argv)
    try:
        options.run(options)
        sys.stdout.flush()
    except KeyboardInterrupt:
        sys.exit(_BY_SIGNAL + signal.SIGINT)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes again as it ends
        sys.exit(_BY_SIGNAL + signal.SIGPIPE)
    except Exception as error:
        if options.traceback or not (message := _message(error)):
            raise
        sys.exit(f"rise: {message}")


def _message(error: Exception) -> str | None:
    """None for a fault of rise's own, which needs its traceback."""
    if isinstance(error, RiseError):
        return str(error)
    if message := blamed(error):
        return message
    if isinstance(error, OSError):
        return f"{error.filename}: {error.strerror}" if error.filename else str(error)
    return f"out of memory: {error}" if isinstance(error, MemoryError) else None


def _parsed(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser("rise", description="Compiles array programs to CUDA.")
    parser.add_argument("--version", action="version", version=f"rise {version('rise-cuda')}")
    parser.add_argument("--traceback", action="store_true", help="show where an error came from")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for module in (demo, doctor, kernels, caches, calibration):
        module.add_commands(commands)
    # A subcommand's list of arguments ends at its first option, and argparse leaves the rest over.
    options, rest = parser.parse_known_args(argv)
    if rest and ("arguments" not in options or any(word.startswith("--") for word in rest)):
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    if rest:
        options.arguments += rest
    return options
