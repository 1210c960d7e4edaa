"""A compiled program, as its user holds and calls it."""

from __future__ import annotations

import os
from collections.abc import Hashable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from rise.api import saved
from rise.api.compiled import Compiled
from rise.backend.plan import Launch, Plan
from rise.ir.errors import RiseTypeError
from rise.ir.indexed import Bind, Store
from rise.ir.terms import Lambda, Term, table
from rise.ir.values import leaves_of
from rise.lang.arithmetic import Arithmetic
from rise.lang.captured.trimming import blanked
from rise.lang.formulas import passed_terms
from rise.runtime.arrays import DeviceArray, to_device
from rise.runtime.describe import remember, signature
from rise.runtime.executable import Call
from rise.runtime.host import to_host
from rise.runtime.launch_list import LaunchList
from rise.strategies.derivation import Derivation

if TYPE_CHECKING:
    from rise.strategies.cost.features import Features
    from rise.strategies.search.searcher import Report


class Kernel:
    """One schedule of a program for arguments of given types. Call it as you would the program."""

    def __init__(
        self,
        compiled: Compiled,
        captured: Sequence[Any] = (),
        arithmetic: Arithmetic = Arithmetic(),  # noqa: B008
        program: Lambda | None = None,
    ) -> None:
        """`program` is the traced term, which tells what of the captured arrays need not travel with the kernel."""
        self._program = program
        self._compiled, self._captured, self._arithmetic = compiled, tuple(captured), arithmetic
        self._calls: dict[Hashable, Call] = {}
        self.measured_ms: float | None = None
        """Its time on this machine's card, once it has been measured."""

    @property
    def source(self) -> str:
        """The CUDA text."""
        return self._compiled.plan.source

    @property
    def derivation(self) -> Derivation:
        return self._compiled.derivation

    @property
    def predicted_ms(self) -> float:
        return self._compiled.predicted_ms

    @property
    def features(self) -> Features:
        """Counts and resources, read from the lowered term."""
        return self._compiled.features

    @cached_property
    def searches(self) -> list[Report]:
        """How each search for its program went. They are run again to find out."""
        return self.derivation.source_of().searches()

    def explain(self) -> str:
        """Why each product did or did not reach tensor cores, and why stages were not fused."""
        return self.derivation.source_of().explanation(self.derivation)

    @property
    def plan(self) -> Plan:
        return self._compiled.plan

    @property
    def launches(self) -> Sequence[Launch]:
        """Each launch of a call. A loop whose count is known only then is listed once."""
        return LaunchList(self.plan.steps)

    @cached_property
    def term(self) -> Term:
        """The lowered term: a function of the program's own arguments."""
        term = self._compiled.term
        own = len(self._compiled.parameters)
        assert isinstance(term, Lambda) and isinstance(term.body, Store)
        if len(term.params) == own:
            return term
        unpacked = {bind.value: bind.variables for bind in term.body.binds}
        variables = [variable for param in term.params[own:] for variable in unpacked.get(param, (param,))]
        values = [*passed_terms(self._arithmetic, term.params[:own]), *map(table, self._captured_leaves())]
        given = [Bind((variable,), value) for variable, value in zip(variables, values, strict=True)]
        binds = [bind for bind in term.body.binds if bind.value not in term.params[own:]]
        return Lambda(term.params[:own], term.body.replace(binds=(*given, *binds)))

    def __call__(self, /, *args: Any, out: Any = None, **named: Any) -> Any:
        names = self._compiled.parameters
        if named or len(args) != len(names):
            if len(args) > len(names) or set(named) != set(names[len(args) :]):
                given = f"{len(args)} arguments" + "".join(f" and {name}=" for name in named)
                raise RiseTypeError(f"the kernel takes ({', '.join(names)}), but was given {given}")
            args += tuple(named[name] for name in names[len(args) :])
        key = signature(args)
        return (self._calls.get(key) or remember(self._calls, key, self.bound(args)))(args, out)

    def bound(self, args: tuple[Any, ...]) -> Call:
        """The quickest way to call it with any arguments that have the signature of these."""
        captured, arithmetic = self._captured, self._arithmetic
        call = self._compiled.executable.bound(args + arithmetic.stand_ins() + captured)
        if arithmetic.steps:
            return lambda args, out: call(args + arithmetic(args) + captured, out)
        return (lambda args, out: call(args + captured, out)) if captured else call

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a zip file that `rise.load` opens: JSON, and the raw bytes of the arrays that the program captured."""
        saved.write(path, self._compiled, self._captured_leaves(), self._arithmetic)

    def _captured_leaves(self) -> list[np.ndarray[Any, Any]]:
        types = self.plan.argument_types[len(self._compiled.parameters) + len(self._arithmetic.passed) :]
        values = self._blanked([*map(to_host, self._captured)])
        return [leaf for value, type_ in zip(values, types, strict=True) for leaf in leaves_of(value, type_)]

    def _blanked(self, on_host: list[Any]) -> list[Any]:
        return on_host if self._program is None else blanked(self._program, on_host)

    def __reduce__(self) -> tuple[Any, ...]:
        """It travels as it is saved: its term as text, and nothing that is loaded on a device."""
        compiled = Compiled.from_json(self._compiled.to_json())
        on_host = [*map(to_host, self._captured)]
        captured = [*map(_travelling, self._captured, on_host, self._blanked(on_host))]
        return type(self), (compiled, captured, self._arithmetic), {"measured_ms": self.measured_ms}

    def __repr__(self) -> str:
        own = zip(self._compiled.parameters, self.plan.argument_types, strict=False)
        arguments = ", ".join(f"{name}: {type_}" for name, type_ in own)
        return (
            f"<kernel ({arguments}) -> {self.plan.result_type}, {self.plan.arch}, {self.predicted_ms:.3g} ms predicted>"
        )


def _travelling(array: Any, on_host: Any, readable: Any) -> Any:
    """What is pickled for a captured array. A tensor would bring all the memory that it is a view of."""
    if readable is on_host:
        return array.detach().clone() if hasattr(array, "detach") else array
    return to_device(readable, array.layout) if isinstance(array, DeviceArray) else readable
