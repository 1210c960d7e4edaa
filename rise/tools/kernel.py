"""Kernels as users get them: they can also be drawn and exported."""

from __future__ import annotations

import os
from functools import cached_property
from typing import TYPE_CHECKING

from rise.api import kernel as core
from rise.api import saved
from rise.ir.terms import Lambda

if TYPE_CHECKING:
    from rise.tools.drawing.diagram import Diagram


class Kernel(core.Kernel):
    """One schedule of a program for arguments of given types. Call it as you would the program."""

    @cached_property
    def stage_graph(self) -> Diagram:
        """Its arguments and stages, in a box for each kernel. It prints as a list, and a notebook draws it."""
        from rise.tools.drawing.stages import stage_diagram

        origin = self.derivation.origin
        program = origin.lowerer(self.derivation).grouped if origin else self._compiled.term
        assert isinstance(program, Lambda)
        return stage_diagram(program)

    def export(self, path: str | os.PathLike[str]) -> None:
        """Writes a `.cu` file that holds the kernel and a C launcher, or to a `.h` file the launcher's declaration."""
        from rise.tools.export import export

        export(path, self.plan, self._captured_leaves(), self._arithmetic)


def load(path: str | os.PathLike[str]) -> Kernel:
    """The kernel that `Kernel.save` wrote. It holds CUDA text that will be run, so load only files that you trust."""
    return Kernel(*saved.read(path))
