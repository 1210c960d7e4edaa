"""A compiled program, and its form on disk."""

from __future__ import annotations

import dataclasses
import io
import json
import os
import zipfile
from collections.abc import Hashable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from rise.backend.plan import Launch, Plan
from rise.hardware.targets import Target, target_named
from rise.ir.errors import RiseTypeError, RiseValueError
from rise.ir.indexed import Bind, Store
from rise.ir.terms import Lambda, Term, table
from rise.ir.types import leaf_types, scalar_of, shape_of
from rise.ir.values import assemble, leaves_of
from rise.lang.narrowing import Narrowing
from rise.runtime.describe import remember, signature
from rise.runtime.executable import Call, Executable
from rise.runtime.files import write_whole
from rise.runtime.host import to_host
from rise.runtime.launch_list import LaunchList
from rise.runtime.serialise import plan_from_data, plan_to_data
from rise.strategies.derivation import Derivation

if TYPE_CHECKING:
    from rise.backend.launches import Survey
    from rise.drawing.diagram import Diagram
    from rise.strategies.features import Features
    from rise.strategies.search import Report

FORMAT = 1
_RECORD = "kernel.json"
_NARROWINGS = "narrowings.json"


@dataclasses.dataclass(frozen=True)
class Compiled:
    """All that compiling gives, which depends on no argument's data."""

    plan: Plan
    lowered: Term | str
    """As text if it was read from disk: parsing it is left until someone asks."""
    derivation: Derivation
    predicted_ms: float
    parameters: tuple[str, ...]
    target: Target | None = None
    surveys: Mapping[str, Survey] | None = None

    @cached_property
    def term(self) -> Term:
        from rise.ir.parser import parse

        return parse(self.lowered) if isinstance(self.lowered, str) else self.lowered

    @cached_property
    def features(self) -> Features:
        from rise.backend.emit import emit
        from rise.strategies.features import features_of

        assert isinstance(self.term, Lambda)
        target = self.target or target_named(self.derivation.target)
        plan, surveys = (self.plan, self.surveys) if self.surveys is not None else emit(self.term, target, "")
        return features_of(plan.steps, surveys, target, self.predicted_ms)

    @cached_property
    def executable(self) -> Executable:
        return Executable(self.plan)

    def to_json(self) -> bytes:
        record = {
            "format": FORMAT,
            "plan": plan_to_data(self.plan),
            "term": str(self.lowered),
            **self.derivation.to_data(),
            "predicted_ms": self.predicted_ms,
            "parameters": self.parameters,
        }
        return json.dumps(record).encode()

    @staticmethod
    def from_json(data: bytes) -> Compiled:
        record = json.loads(data)
        if record["format"] != FORMAT:
            raise RiseValueError(f"it has format {record['format']}, and this release reads format {FORMAT}")
        derivation, parameters = Derivation.from_data(record), tuple(record["parameters"])
        return Compiled(plan_from_data(record["plan"]), record["term"], derivation, record["predicted_ms"], parameters)


class Kernel:
    """One schedule of a program for arguments of given types. Call it as you would the program."""

    def __init__(self, compiled: Compiled, captured: Sequence[Any] = (), narrowings: Sequence[Narrowing] = ()) -> None:
        self._compiled, self._captured, self._narrowings = compiled, tuple(captured), tuple(narrowings)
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

    @cached_property
    def stage_graph(self) -> Diagram:
        """Its arguments and stages, in a box for each kernel. It prints as a list, and a notebook draws it."""
        from rise.drawing.stages import stage_diagram

        origin = self.derivation.origin
        program = origin.lowerer(self.derivation).grouped if origin else self._compiled.term
        assert isinstance(program, Lambda)
        return stage_diagram(program)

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
        if not self._captured:
            return term
        assert isinstance(term, Lambda) and isinstance(term.body, Store)
        own = len(term.params) - len(self._captured)
        unpacked = {bind.value: bind.variables for bind in term.body.binds}
        variables = [variable for param in term.params[own:] for variable in unpacked.get(param, (param,))]
        tables = [Bind((v,), table(leaf)) for v, leaf in zip(variables, self._captured_leaves(), strict=True)]
        binds = [bind for bind in term.body.binds if bind.value not in term.params[own:]]
        return Lambda(term.params[:own], term.body.replace(binds=(*tables, *binds)))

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
        captured, narrowings = self._captured, self._narrowings
        call = self._compiled.executable.bound(args + captured)

        def checked(args: tuple[Any, ...], out: Any) -> Any:
            for narrowing in narrowings:
                narrowing.check(args)
            return call(args + captured, out)

        return checked if captured or narrowings else call

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a zip file that `rise.load` opens: JSON, and the raw bytes of the arrays that the program captured."""
        with zipfile.ZipFile(data := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr(_RECORD, self._compiled.to_json())
            archive.writestr(_NARROWINGS, json.dumps(self._narrowings))
            for number, leaf in enumerate(self._captured_leaves()):
                archive.writestr(f"captured/{number}", leaf.tobytes())
        write_whole(path, data.getvalue())

    def export(self, path: str | os.PathLike[str]) -> None:
        """Writes a `.cu` file that holds the kernel and a C launcher, or to a `.h` file the launcher's declaration."""
        from rise.export import export

        export(path, self.plan, self._captured_leaves(), self._narrowings)

    def _captured_leaves(self) -> list[np.ndarray[Any, Any]]:
        types = self.plan.argument_types[len(self._compiled.parameters) :]
        values = map(to_host, self._captured)
        return [leaf for value, type_ in zip(values, types, strict=True) for leaf in leaves_of(value, type_)]

    def __reduce__(self) -> tuple[Any, ...]:
        """It travels as it is saved: its term as text, and nothing that is loaded on a device."""
        compiled = Compiled.from_json(self._compiled.to_json())
        return Kernel, (compiled, self._captured, self._narrowings), {"measured_ms": self.measured_ms}

    def __repr__(self) -> str:
        own = zip(self._compiled.parameters, self.plan.argument_types, strict=False)
        arguments = ", ".join(f"{name}: {type_}" for name, type_ in own)
        return (
            f"<kernel ({arguments}) -> {self.plan.result_type}, {self.plan.arch}, {self.predicted_ms:.3g} ms predicted>"
        )


def load(path: str | os.PathLike[str]) -> Kernel:
    """The kernel that `Kernel.save` wrote. It holds CUDA text that will be run, so load only files that you trust."""
    try:
        with zipfile.ZipFile(os.fspath(path)) as archive:
            compiled = Compiled.from_json(archive.read(_RECORD))
            narrowings = [Narrowing(*data) for data in json.loads(archive.read(_NARROWINGS))]
            stored = (archive.read(f"captured/{number}") for number in range(len(archive.namelist())))
            captured = [
                assemble(type_, [_array(next(stored), leaf) for leaf in leaf_types(type_)])
                for type_ in compiled.plan.argument_types[len(compiled.parameters) :]
            ]
    except (zipfile.BadZipFile, KeyError, TypeError, ValueError) as error:
        raise RiseValueError(f"{path} is not a kernel that can be loaded: {error}") from error
    return Kernel(compiled, captured, narrowings)


def _array(data: bytes, type_: Any) -> np.ndarray[Any, Any]:
    return np.frombuffer(data, scalar_of(type_).dtype).reshape(shape_of(type_))  # type: ignore[arg-type, no-any-return]
