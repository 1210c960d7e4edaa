"""Which code is a library's, and the state that libraries keep out of sight."""

from __future__ import annotations

import functools
import io
import os
import sys
from collections.abc import Callable
from typing import Any

from rise.lang.captured.places import Reading, alike

_STANDARD = os.path.dirname(os.__file__)
_INSTALLED = frozenset({"site-packages", "dist-packages"})
_LARGEST_RESTORED_TENSOR = 1 << 18

_GENERATORS: tuple[tuple[str, str, Callable[[Any], Any], Callable[[Any, Any], Any]], ...] = (
    ("random", "Random", lambda g: g.getstate(), lambda g, state: g.setstate(state)),
    ("numpy.random", "RandomState", lambda g: g.get_state(legacy=False), lambda g, state: g.set_state(state)),
    ("numpy.random", "BitGenerator", lambda g: g.state, lambda g, state: setattr(g, "state", state)),
    ("numpy.random", "SeedSequence", lambda g: g.state, lambda g, state: g.__init__(**state)),
    (
        "torch",
        "Generator",
        lambda g: _really(lambda: g.get_state().numpy()),
        lambda g, state: _really(lambda: g.set_state(sys.modules["torch"].from_numpy(state))),
    ),
)
"""The module and class of each kind of random generator, and how to get and set its state."""

_SHARED_GENERATORS = (
    ("random", "_inst", "the generator behind the module `random`"),
    ("numpy.random.mtrand", "_rand", "the generator behind `np.random`"),
    ("torch", "default_generator", "PyTorch's default generator"),
)


def package_of(module: Any) -> str:
    return module.partition(".")[0] if isinstance(module, str) else ""


def is_library(module: Any, own_package: str) -> bool:
    """Whether a module is Python's, rise's or NumPy's, or is installed and not the traced function's package."""
    package = package_of(module)
    file = getattr(sys.modules.get(package), "__file__", None) or ""
    standard = package in sys.stdlib_module_names and (not file or file.startswith(_STANDARD))
    if standard or package in ("rise", "numpy"):
        return True
    return not _INSTALLED.isdisjoint(file.split(os.sep)) and package != own_package


def is_instance(value: Any, module: str, name: str) -> bool:
    """`isinstance`, for a class of a module that may not have been imported."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def generator_state(value: Any) -> Reading | None:
    """The state of a random generator."""
    if is_instance(value, "random", "SystemRandom"):
        return None
    for module, name, get, set_ in _GENERATORS:
        if is_instance(value, module, name):
            read = functools.partial(get, value)
            return Reading(value, None, read(), read, functools.partial(set_, value), _same_state)
    return None


def _really(work: Callable[[], Any]) -> Any:
    """Works on real tensors, though `torch.compile` may be tracing with fake ones."""
    with sys.modules["torch"]._C._DisableTorchDispatch():
        return work()


def _same_state(a: Any, b: Any) -> bool:
    return a == b if isinstance(a, tuple) else alike(a, b)


def shared_generators() -> dict[Reading, str]:
    """The generators that any code may draw from, and what to call each."""
    found = ((getattr(sys.modules.get(module), name, None), title) for module, name, title in _SHARED_GENERATORS)
    return {state: title for generator, title in found if (state := generator_state(generator))}


def file_position(file: io.IOBase) -> Reading | None:
    def read() -> int | None:
        try:
            return file.tell() if file.readable() else None
        except (OSError, ValueError):  # a pipe, or it is closed
            return None

    return None if read() is None else Reading(file, None, read(), read, file.seek)


def file_state(path: str) -> Reading:
    def read() -> tuple[int, ...] | None:
        try:
            status = os.stat(path)
        except OSError:
            return None
        return status.st_ino, status.st_size, status.st_mtime_ns

    return Reading(path, None, read(), read)


def device_state(array: Any) -> Reading:
    read = functools.partial(_device_state, array)
    if not (is_instance(array, "torch", "Tensor") and array.is_cpu and array.numel() <= _LARGEST_RESTORED_TENSOR):
        return Reading(array, None, read(), read)
    contents = _really(lambda: array.detach().clone())
    return Reading(array, None, read(), read, lambda _: _really(lambda: array.detach().copy_(contents)))


def _device_state(array: Any) -> tuple[Any, ...]:
    # PyTorch counts in-place changes, which matter if the function computed something from the tensor when traced.
    try:
        version = array._version
    except (AttributeError, RuntimeError):
        version = None
    return tuple(array.shape), array.dtype, version
