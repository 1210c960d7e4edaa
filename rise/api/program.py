"""Programs: Python functions that are traced, compiled and run on demand."""

from __future__ import annotations

import copy
import dataclasses
import functools
import inspect
import itertools
import os
import sys
import threading
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, Generic, Self, TypeVar

import numpy as np

from rise.ir.errors import RiseTypeError
from rise.ir.terms import Term
from rise.ir.types import Type
from rise.lang.arithmetic import OtherClass
from rise.lang.captured.snapshot import Snapshot
from rise.lang.numbers import Example
from rise.lang.outlines import map_leaves
from rise.lang.trace import Argument, Traced, trace, tracing
from rise.runtime.describe import describe, remember, signature
from rise.runtime.device import has_unlike_gpus
from rise.runtime.exchange import device_of
from rise.runtime.views import uploaded_strides

# `import rise` stays quick because what compiles and runs a program is imported when it is first needed.
if TYPE_CHECKING:
    from rise.api.compiled import Compiled
    from rise.api.compiler import Request
    from rise.api.families import Extents, Family
    from rise.api.kernel import Kernel
    from rise.runtime.executable import Call

AnyKernel = TypeVar("AnyKernel", bound="Kernel")
_NO_CALL: tuple[Callable[[], bool], None] = bool, None


class Program(Generic[AnyKernel]):
    """Traces, compiles and runs a function, once for each kind of arguments."""

    def __init__(self, function: Callable[..., Any]) -> None:
        if not callable(function):
            raise RiseTypeError(f"a program is made from a function, not from {type(function).__name__}")
        functools.update_wrapper(self, function, updated=())
        self._function = function
        self._calls: dict[Hashable, tuple[Callable[[], bool], Call]] = {}
        self._latest: tuple[Callable[[], bool], Call | None] = _NO_CALL
        """The last call, if it can tell by itself whether arguments are for it. That is quicker than a look-up."""
        self._traces: dict[Hashable, Traced] = {}
        self._tracing: dict[int, threading.RLock] = {}
        self._families: dict[Hashable, Family] = {}

    def __call__(self, /, *args: Any, out: Any = None, **keywords: Any) -> Any:
        if (torch_compiler := sys.modules.get("torch.compiler")) and torch_compiler.is_dynamo_compiling():
            # It would trace rise itself. This breaks its graph instead.
            return torch_compiler.disable(self.__call__)(*args, out=out, **keywords)
        if tracing():
            if out is not None:
                raise RiseTypeError("a program that another one calls has no out=; use its result")
            return self._function(*args, **keywords)
        if keywords:
            args, keywords = self._split(args, keywords)
            key: Hashable = (signature(args), _constants_key(keywords))
        else:
            is_current, attempt = self._latest
            if attempt is not None and is_current() and (result := attempt(args, out)) is not None:
                return result
            key = signature(args)
        placed = out if out is not None and has_unlike_gpus() else None
        if placed is not None:  # it may be all that says which card to plan for
            key = key, device_of([placed])
        while True:
            known = self._calls.get(key)
            if known is None or not known[0]():
                known = remember(self._calls, key, self._bind(args, keywords, placed))
            if not keywords:
                self._latest = known[0], getattr(known[1], "attempt", None)
            try:
                return known[1](args, out)
            except OtherClass as error:
                key = key, error.outcome

    def _bind(self, args: tuple[Any, ...], keywords: dict[str, Any], out: Any) -> tuple[Callable[[], bool], Call]:
        """Whether the call still serves, and the call."""
        from rise.api.compiler import request_for
        from rise.api.families import HOT_CALLS
        from rise.api.winners import is_tuned, tuned_or_best

        traced, request = self._request(args, keywords, None, out)
        family, extents = self._family(request, keywords)
        # A kernel for many shapes needs all of each captured array.
        whole, general = self._trace(args, keywords), request
        if whole.term is not traced.term:
            general = request_for(whole.term, whole.stand_ins(args), len(args), None, out)
        shared = family.shared(extents, general, lambda types: self._trace(args, keywords, types).term)
        if shared is None or (general is not request and is_tuned(request)):
            call = self._kernel(tuned_or_best(request), traced).bound(args)
            family.specialise(extents, request)
            return traced.is_current, call
        calls = itertools.count(2)

        def serves() -> bool:
            if next(calls) == HOT_CALLS:
                family.promote(extents, request)
            return not family.has_own(extents) and traced.is_current()

        return serves, self._kernel(shared, whole).bound(args)

    def _family(self, request: Request, keywords: dict[str, Any]) -> tuple[Family, Extents]:
        from rise.api.families import Family, kind_and_extents

        kind, extents = kind_and_extents([param.type for param in request.term.params[: len(request.parameters)]])
        key = kind, _constants_key(keywords)
        return self._families.get(key) or remember(self._families, key, Family()), extents

    def trace(self, /, *args: Any, **keywords: Any) -> Term:
        """The typed term for arguments like these."""
        return self._trace(*self._split(args, keywords)).trimmed().closed()

    def evaluate(self, /, *args: Any, **keywords: Any) -> Any:
        """What the reference interpreter gives, with no rewriting."""
        args, keywords = self._split(args, keywords)
        traced = self._trace(args, keywords)
        return evaluate(traced.term, *args, *traced.arithmetic(args), *traced.hidden)

    def compile(
        self,
        /,
        *args: Any,
        target: str | None = None,
        strategy: Any = None,
        rules: Sequence[Any] = (),
        fuse: bool = True,
        **keywords: Any,
    ) -> AnyKernel:
        """The kernel for arguments like these: the best predicted one, or the one that `strategy` derives.

        With none of the options it is the tuned one, if there is one, and calls with this shape use it too.
        Without `fuse`, each array that a stencil reads is stored.
        """
        from rise.api.winners import tuned_or_best
        from rise.strategies.derivation import Derivation

        if isinstance(fuse, str | bytes):
            raise RiseTypeError(f"fuse= is True or False, not {fuse!r}")
        args, keywords = self._split(args, keywords)
        traced, plain = self._request(args, keywords, target)
        if isinstance(strategy, Derivation) and target is None and strategy.target != plain.target.name:
            traced, plain = self._request(args, keywords, target := strategy.target)
        request = dataclasses.replace(plain, rules=as_rules(rules), strategy=strategy, fuse=bool(fuse))
        if not (request.is_plain and request.fuse and target is None):
            return self._kernel(request.best(), kept(traced))
        kernel = self._kernel(tuned_or_best(request), kept(traced))
        family, extents = self._family(request, keywords)
        family.specialise(extents, request)
        return kernel

    def _split(self, args: tuple[Any, ...], keywords: dict[str, Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """Run-time arguments in order, and compile-time constants by name."""
        if not keywords or keywords.keys() <= self._constant_names:
            return args, keywords
        parameters = inspect.signature(self._function)
        try:
            bound = parameters.bind(*args, **keywords)
        except TypeError as error:
            raise RiseTypeError(f"{getattr(self, '__name__', 'the program')}: {error}") from None
        kinds = {name: parameter.kind for name, parameter in parameters.parameters.items()}
        if any(kinds.get(name) is inspect.Parameter.POSITIONAL_OR_KEYWORD for name in bound.kwargs):
            bound.apply_defaults()
        return bound.args, bound.kwargs

    @functools.cached_property
    def _constant_names(self) -> frozenset[str]:
        parameters = inspect.signature(self._function).parameters
        return frozenset(name for name, parameter in parameters.items() if parameter.kind is parameter.KEYWORD_ONLY)

    def _trace(self, args: tuple[Any, ...], keywords: dict[str, Any], types: Sequence[Type] | None = None) -> Traced:
        """With `types`, as if the arguments had other sizes."""
        key: Hashable = (
            signature(args) if types is None else (*types, repr(map_leaves(_class_of, args))),
            _constants_key(keywords),
        )
        while (traced := self._traces.get(key)) and (outcome := traced.arithmetic.other_outcome(args)):
            key = key, outcome
        if traced is None or not traced.is_current():
            types = types or [describe(arg).type for arg in args]
            arguments = [*map(Argument, types, map_leaves(_outline, args))]
            # Another thread's trace would seem to be this one's doing. A forked child starts with a lock of its own.
            with self._tracing.setdefault(os.getpid(), threading.RLock()):
                traced = remember(self._traces, key, trace(self._function, arguments, keywords))
        return traced

    def _request(
        self, args: tuple[Any, ...], keywords: dict[str, Any], target: str | None, out: Any = None
    ) -> tuple[Traced, Request]:
        from rise.api.compiler import request_for

        traced = self._trace(args, keywords).trimmed()
        return traced, request_for(traced.term, traced.stand_ins(args), len(args), target, out)

    def _kernel(self, compiled: Compiled, traced: Traced) -> AnyKernel:
        return self._kernel_class()(compiled, traced.hidden, traced.arithmetic, traced.term)

    def _kernel_class(self) -> type[AnyKernel]:
        """A subclass adds the tools that stand on programs, and its kernels those that stand on kernels."""
        raise NotImplementedError

    def _forget_calls(self) -> None:
        self._calls.clear()
        self._latest = _NO_CALL

    def __get__(self, instance: object, owner: type | None = None) -> Self:
        """As a method, it is a program of its own for each instance, which it captures."""
        if instance is None or not hasattr(self._function, "__get__"):
            return self
        bound = type(self)(self._function.__get__(instance, owner))
        if hasattr(instance, "__dict__") and getattr(owner, self._function.__name__, None) is self:
            instance.__dict__[self._function.__name__] = bound
        return bound

    def __reduce__(self) -> str | tuple[Any, ...]:
        from rise.api.pickling import reduced

        return reduced(self)

    def __copy__(self) -> Self:
        return type(self)(self._function)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return type(self)(copy.deepcopy(self._function, memo))

    def __repr__(self) -> str:
        return f"<program {getattr(self, '__qualname__', self._function)}>"


def _outline(value: Any) -> Example | bool | None:
    return None if value is None else type(value) in (bool, int, float) and Example(value)


def _class_of(value: Any) -> Any:
    """All that a trace knows of a leaf beside its type."""
    if value is None or type(value) is bool:
        return value
    return "number" if type(value) in (int, float) else "array"


def kept(traced: Traced) -> Traced:
    """With copies of the large NumPy arrays, so that a kernel keeps what they hold now, as it does for small ones."""
    return dataclasses.replace(traced, hidden=tuple(map(_copy_on_host, traced.hidden)))


def _copy_on_host(array: Any) -> Any:
    if not isinstance(array, np.ndarray):
        return array
    kept = Snapshot(array).saved
    return kept if uploaded_strides(kept) == uploaded_strides(array) else array.copy()


def as_rules(rules: Any) -> tuple[Any, ...]:
    return tuple(rules) if isinstance(rules, Iterable) else (rules,)


def _constants_key(keywords: dict[str, Any]) -> Hashable:
    """The text tells apart what is equal but traces differently, as 1 and 1.0, or 0.0 and -0.0."""
    try:
        return frozenset((name, value, repr(value)) for name, value in keywords.items())
    except TypeError:
        return object()


def evaluate(term: Term, /, *args: Any) -> Any:
    """Runs any term, traced or lowered, in the reference interpreter."""
    from rise.ir import interpreter
    from rise.runtime.host import to_host

    return interpreter.evaluate(term, *map(to_host, args))
