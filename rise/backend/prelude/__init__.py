"""The C++ definitions that emitted kernels rely on.

In the `.cuh` files beside this one, blank lines separate definitions, and each may use only those before it.
The emulator includes `types.cuh` itself, and has a host body for everything in the `ptx_` files.
"""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path

FOLDER = Path(__file__).parent
_DEVICE_FILES = ("types", "ptx_scalars", "ptx_memory", "ptx_synchronisation")
_PORTABLE_FILES = ("arithmetic", "cooperation", "atomics", "look_back", "runs")
_END = "// End of the prelude.\n"

_WORD = re.compile(r'//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"|\b([A-Za-z_]\w*)', re.DOTALL)
_DEFINED_NAME = re.compile(
    r"""(?:^|;\ (?=typedef))(?:template\ <[^>]*>\ )?
        (?: \#define\ (\w+) | typedef\ [\w ]+\ (\w+)(?=;) | struct\ (?:alignas\(.*?\)\ )?(\w+)
          | (?:DEVICE|(?:inline\ )?__device__)\ [^(]*?(\w+)\( | HALF_OPERATION\((\w+) )""",
    re.MULTILINE | re.VERBOSE,
)


@dataclass(frozen=True)
class _Definition:
    text: str
    names: frozenset[str]
    mentions: frozenset[str]
    portable: bool


def _mentions(text: str) -> set[str]:
    """The identifiers outside comments and strings."""
    return set(_WORD.findall(text))


def _defined(text: str) -> frozenset[str]:
    return frozenset(match[match.lastindex or 0] for match in _DEFINED_NAME.finditer(text))


def _read(file: str) -> list[_Definition]:
    found = []
    for text in (FOLDER / f"{file}.cuh").read_text().strip().split("\n\n"):
        found.append(_Definition(text + "\n", _defined(text), frozenset(_mentions(text)), file in _PORTABLE_FILES))
    return found


_DEFINITIONS = [definition for file in _DEVICE_FILES + _PORTABLE_FILES for definition in _read(file)]
NAMES = frozenset(name for definition in _DEFINITIONS for name in definition.names)


def _needed_by(text: str) -> list[_Definition]:
    wanted = _mentions(text) | {"DEVICE"}
    needed = []
    for definition in reversed(_DEFINITIONS):
        if not wanted.isdisjoint(definition.names):
            needed.append(definition)
            wanted |= definition.mentions
    return needed[::-1]


def definitions(text: str) -> str:
    """The basic types, and the definitions that `text` needs, to be put before it."""
    needed = _needed_by(text)
    on_device = "".join(definition.text for definition in needed if not definition.portable)
    portable = "".join(definition.text for definition in needed if definition.portable)
    return f"#ifndef RISE_EMULATOR\n{on_device}#endif\n{portable}{_END}"


def with_host_bodies(source: str, bodies: str) -> str:
    """`source` with `bodies`, and any portable definitions still missing, between its prelude and its kernels."""
    head, _, kernels = source.rpartition(_END)
    # By name, since a saved kernel brings the definitions of its own release.
    present = _defined(head.rpartition("#endif\n")[2])
    missing = [each.text for each in _needed_by(bodies + kernels) if each.portable and present.isdisjoint(each.names)]
    return f"{head}{''.join(missing)}{bodies}\n{kernels}"


def with_device_definition(source: str, name: str) -> str:
    """`source`, with a wrapper of PTX at the end of its prelude's part for the device, unless it has that already."""
    head, _, kernels = source.rpartition(_END)
    on_device, end, portable = head.rpartition("#endif\n")
    missing = (each.text for each in _DEFINITIONS if name in each.names - _defined(on_device))
    return f"{on_device}{''.join(missing)}{end}{portable}{_END}{kernels}"
