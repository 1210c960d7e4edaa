"""Programs as users get them: they can also be explored and tuned."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from rise.api import program as core
from rise.api.program import as_rules, kept
from rise.ir.errors import RiseValueError

if TYPE_CHECKING:
    from rise.tools.kernel import Kernel
    from rise.tools.variants import Variants


class Program(core.Program["Kernel"]):
    """Call it to run it. Keyword-only parameters are compile-time constants; all others are run-time values."""

    def explore(
        self, /, *args: Any, target: str | None = None, rules: Sequence[Any] = (), limit: int = 20, **keywords: Any
    ) -> Variants:
        """Up to `limit` different kernels, best predicted first."""
        from rise.tools.variants import Variants

        if not isinstance(limit, int) or limit < 1:
            raise RiseValueError(f"limit= is a positive number of kernels, not {limit!r}")
        traced, request = self._request(*self._split(args, keywords), target)
        frozen, variants = kept(traced), dataclasses.replace(request, rules=as_rules(rules)).variants(limit)
        return Variants(self._kernel(compiled, frozen) for compiled in variants)

    def tune(self, /, *args: Any, budget: float = 30, **keywords: Any) -> Kernel:
        """The fastest kernel that is measured in `budget` seconds. Later calls use it, in other processes too.

        Ctrl-C ends the run early, and keeps the best so far.
        """
        from rise.tools.tuning.measuring import deadline_after

        deadline = deadline_after(budget)
        from rise.tools.tuning.tuner import tune

        args, keywords = self._split(args, keywords)
        traced, request = self._request(args, keywords, None)
        name = getattr(self, "__name__", "program")
        try:
            compiled, milliseconds = tune(request, (*args, *traced.arithmetic(args), *traced.hidden), name, deadline)
        finally:
            self._forget_calls()
        kernel = self._kernel(compiled, kept(traced))
        kernel.measured_ms = milliseconds
        return kernel

    def _kernel_class(self) -> type[Kernel]:
        from rise.tools.kernel import Kernel

        return Kernel


def program(function: Callable[..., Any]) -> Program:
    """Makes a program of a function. Also a decorator."""
    return function if isinstance(function, Program) else Program(function)
