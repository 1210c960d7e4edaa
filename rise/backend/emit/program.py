"""From a lowered program to its CUDA text and launch plan."""

from __future__ import annotations

import textwrap
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial

from rise.backend import prelude
from rise.backend.check.frame import Frame
from rise.backend.check.patterns import check, frames
from rise.backend.check.reads import check_reads
from rise.backend.emit import scalars
from rise.backend.emit.kernel import Kernel, Module
from rise.backend.emit.launches import Survey, launch
from rise.backend.emit.scatters import AtomicSink, PrivateSink
from rise.backend.emit.sinks import GlobalSink, Sink
from rise.backend.emit.sweeps import chain_length
from rise.backend.plan import Buffer, Clear, Plan, Repeat, Step, Transfer
from rise.hardware.targets import Target
from rise.ir import sizes
from rise.ir.errors import ScheduleError
from rise.ir.indexed import Checked, Combine, Loop, Store, results_of
from rise.ir.lowered import AsArrays, Bordered, MapBlocks, Reshape
from rise.ir.sizes import Symbol
from rise.ir.terms import Condition, Lambda, Table, Term, Tuple, Var, const, free_in
from rise.ir.types import SCALAR_TYPES, ArrayType, Type, dense, leaf_types, scalar_of, shape_of


def emit(
    program: Lambda, target: Target, comment: str, conditions: Sequence[Condition] = ()
) -> tuple[Plan, dict[str, Survey]]:
    """The plan, and a survey of each launch. `program` is a `Store` of lowered stages. `comment` heads the source."""
    store = program.body
    if not isinstance(store, Store):
        raise ScheduleError("a lowered program is a store of stages")
    unpacked = {bind.value: bind.variables for bind in store.binds if isinstance(bind.value, Var)}
    inputs = [variable for param in program.params for variable in unpacked.get(param, (param,))]
    outputs = results_of(store)
    emitter = _Emitter(target, [param.type for param in program.params])
    given = [emitter.declare(variable) for variable in (*inputs, *outputs)]
    emitter.outputs.update(outputs)
    steps = tuple(emitter.stages(store))
    module = emitter.module
    tables = "".join(_table(table, name) for table, name in module.tables.items())
    wrappers = "".join(device for device, _ in module.wrappers.values())
    text = "\n".join(
        filter(None, [tables, wrappers and f"#ifndef RISE_EMULATOR\n{wrappers}#endif\n", *emitter.kernels])
    )
    plan = Plan(
        source=f"{_comment(comment)}\n{prelude.definitions(text)}\n{text}",
        arch=target.arch,
        argument_types=tuple(param.type for param in program.params),
        inputs=tuple(given[: len(inputs)]),
        result_type=store.type,
        outputs=tuple(given[len(inputs) :]),
        scratch=tuple(emitter.buffers[len(given) :]),
        steps=steps,
        conditions=tuple(conditions),
        fault=module.buffers[store.body.fault] if isinstance(store.body, Checked) else None,
        fault_causes=store.body.causes if isinstance(store.body, Checked) else (),
        emulated="".join(host for _, host in module.wrappers.values()),
    )
    return plan, emitter.surveys


def _comment(text: str) -> str:
    # Only printable ASCII, and no backslash, which would join the next line to the comment.
    lines = (line.encode("ascii", "replace").decode() for line in text.splitlines())
    return "".join(
        f"// {''.join(c if c.isprintable() and c != chr(92) else '?' for c in x)}".rstrip() + "\n" for x in lines
    )


def _table(table: Table, name: str) -> str:
    values = ", ".join(scalars.literal(const(value, table.scalar)) for value in table.value.flat)
    lines = textwrap.fill(values, 116, initial_indent="  ", subsequent_indent="  ", break_on_hyphens=False)
    return f"static __device__ const {table.scalar} {name}[{max(table.value.size, 1)}] = {{\n{lines}\n}};\n"


class _Emitter:
    def __init__(self, target: Target, argument_types: Sequence[Type]) -> None:
        self.target, self.module = target, Module()
        self.kernels: list[str] = []
        self.surveys: dict[str, Survey] = {}
        self.buffers: list[Buffer] = []
        self.outputs: set[Term] = set()
        self.spare: dict[object, list[str]] = defaultdict(list)
        lengths = (size for type_ in argument_types for leaf in leaf_types(type_) for size in shape_of(leaf))
        for symbol in dict.fromkeys(symbol for size in lengths for symbol in sorted(sizes.variables(size), key=str)):
            assert isinstance(symbol, Symbol)
            self.module.symbols[symbol] = self.module.names.after(symbol.name)

    def declare(self, variable: Term) -> Buffer:
        assert isinstance(variable, Var)
        name = self.module.buffers[variable] = self.module.names.after(variable.name)
        scalar, shape, memory = scalar_of(variable.type), shape_of(variable.type), variable.memory
        if memory:
            buffer = Buffer(name, scalar, shape, memory.strides, memory.alignment, group_stride=memory.group_stride)
        else:
            buffer = Buffer(name, scalar, (), (), by_value=True)
        self.buffers.append(buffer)
        return buffer

    def stages(self, store: Store, several: bool = False) -> Iterator[Step]:
        """A scratch buffer that nothing reads any more serves the next array of its type and layout."""
        last_use = {
            name: position for position, bind in enumerate(store.binds) for name in (*bind.variables, *bind.free)
        }
        endings: dict[int, list[Var]] = defaultdict(list)
        for position, bind in enumerate(store.binds):
            for variable in bind.variables if not isinstance(bind.value, Var) else ():
                if variable not in store.body.free:
                    endings[last_use[variable]].append(variable)
            if isinstance(bind.value, Loop):
                yield from self._repeat(bind.variables, bind.value, endings[position])
            elif not isinstance(bind.value, Var):
                for variable in bind.variables:
                    if variable not in self.outputs:
                        self._acquire(variable)
                frame = Frame(self.target, sink=bind.variables)
                check(bind.value, frame)
                check_reads(bind.value, frame)
                yield from self._write(bind.value, frame, partial(GlobalSink, variables=bind.variables), several)
            self._release(endings.pop(position, ()))

    def _acquire(self, variable: Var) -> None:
        spare = self.spare[variable.type, variable.memory]
        self.module.buffers[variable] = spare.pop() if spare else self.declare(variable).name

    def _release(self, variables: Iterable[Var]) -> None:
        for variable in variables:
            self.spare[variable.type, variable.memory].append(self.module.buffers.pop(variable))

    def _write(self, term: Term, frame: Frame, sink: Callable[[Kernel], Sink], several: bool) -> Iterator[Step]:
        match term:
            case Store(binds, body):
                own, names = [variable for bind in binds for variable in bind.variables], self.module.buffers
                outer: dict[Term, str] = {variable: names[variable] for variable in own if variable in names}
                yield from self.stages(term, True)
                yield from self._write(body, frame, sink, True)
                self._release(variable for variable in own if variable in body.free)
                names.update(outer)
            case Combine(_, base, updates):
                yield from self._write(base, frame, sink, several)
                atomic = partial(PrivateSink if term.private else AtomicSink, variable=frame.sink[0], term=term)
                yield from self._write(updates, frame, atomic, several)
            case Reshape(body) | AsArrays(body):
                (inner,), names = frames(term, frame), self.module.buffers
                assert inner is not None
                names.update({view: names[variable] for view, variable in zip(inner.sink, frame.sink, strict=True)})
                yield from self._write(body, inner, partial(GlobalSink, variables=inner.sink), several)
                for view in set(inner.sink).difference(frame.sink):
                    del names[view]
            case MapBlocks() | Bordered():
                name = self.module.names.fresh(f"compute_{self.module.buffers[frame.sink[0]].rstrip('_')}")
                chain = None
                if isinstance(term, MapBlocks) and term.chained:
                    type_ = ArrayType(chain_length(term, frame), SCALAR_TYPES["u64"])
                    self._acquire(chain := Var("chain", type_, dense(type_)))
                    yield Clear(self.module.buffers[chain])
                text, step, self.surveys[name] = launch(self.module, name, term, frame, sink, several, chain)
                self.kernels.append(text)
                self._release([chain] if chain else [])
                yield step

    def _repeat(self, results: Sequence[Var], loop: Loop, ending: list[Var]) -> Iterator[Step]:
        """The states take turns in two sets of buffers. One that starts as an array which is `ending` takes its own."""
        names, step, test = self.module.buffers, loop.step, loop.until
        assert isinstance(loop.init, Tuple) and isinstance(step, Store) and isinstance(step.body, Tuple)
        for first, state in zip(loop.init.items, loop.states, strict=True):
            if isinstance(first, Var) and first in ending and first not in free_in(loop.gather(loop.scope)):
                ending.remove(first)
                names[state] = names[first]
            else:
                yield Transfer(names[first], self.declare(state).name)
        states = [names[state] for state in loop.states]
        self.module.symbols[loop.axis] = self.module.names.fresh("round")
        test_steps = tuple(self.stages(test)) if isinstance(test, Store) else ()
        until = names[test.body] if isinstance(test, Store) else None
        body, following = list(self.stages(step)), []
        made: set[object] = set(step.bound)
        for item, state in zip(step.body.items, loop.states, strict=True):
            following.append(names[item])
            if item not in made:
                # A buffer that is not this state's alone cannot be traded away.
                following[-1] = self.declare(state.replace(name=f"{state.name} next")).name
                body.append(Transfer(names[item], following[-1]))
            made.discard(item)
        for result, current, next_state in zip(results, states, following, strict=True):
            if loop.history:
                count = sizes.product(shape_of(result.type)[1:])
                body.append(Transfer(next_state, self.declare(result).name, loop.axis * count))
            else:
                names[result] = current
        times = loop.axis.extent if loop.times is None else names[loop.times]
        yield Repeat(loop.axis, times, test_steps, until, tuple(body), tuple(zip(states, following, strict=True)))
        del self.module.symbols[loop.axis]
        for state, name in zip(loop.states, following, strict=True):
            self.spare[state.type, state.memory].append(name)
