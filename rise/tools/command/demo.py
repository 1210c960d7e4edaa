"""`rise demo`: three programs, each derived, run and checked against NumPy."""

from __future__ import annotations

import argparse
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

import rise
from rise.runtime.device import current_device, device_kind

_TOLERANCE = 1e-5


def matmul(a: Any, b: Any) -> Any:
    def dot(xs: Any, ys: Any) -> Any:
        return rise.reduce(lambda s, p: s + p, rise.map(lambda x, y: rise.f32(x) * rise.f32(y), xs, ys), 0)

    return a.map(lambda row: b.T.map(lambda column: dot(row, column)))


def softmax(x: Any) -> Any:
    weights = np.exp(x - x.max(axis=1, keepdims=True))
    return weights / weights.sum(axis=1, keepdims=True)


def blur(image: Any) -> Any:
    return image.pad(1, "edge").slide((3, 3)).map(lambda window: window.sum() / 9, depth=2)


def add_commands(commands: Any) -> None:
    commands.add_parser("demo", help="derive three kernels, run them and check them").set_defaults(run=_demo)


def _demo(_: argparse.Namespace) -> None:
    a, b, x = np.random.default_rng(0).standard_normal((3, 256, 256), np.float32)
    a, b, exact = a.astype(np.float16), b.astype(np.float16), x.astype(np.float64)
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(exact, 1, "edge"), (3, 3))
    _show(matmul, (a, b), a.astype(np.float64) @ b)
    _show(softmax, (x,), softmax(exact))
    _show(blur, (x,), windows.mean(axis=(2, 3)))
    place = f"on the {current_device().model}" if device_kind() == "cuda" else "in the emulator, as no GPU is in use"
    print(f"All three ran {place}. The results match NumPy.")


def _show(function: Callable[..., Any], args: tuple[Any, ...], expected: Any) -> None:
    print(inspect.getsource(function).replace(": Any", "").replace(" -> Any", ""), flush=True)
    kernel = rise.program(function).compile(*args)
    print(f"{kernel.derivation}\n", flush=True)
    error = np.abs(kernel(*args) - expected).max() / np.abs(expected).max()
    if not error < _TOLERANCE:
        raise rise.DeviceError(f"{function.__name__} differs from NumPy by {error:.1e} of its largest result")
    lines = kernel.source.count("\n")
    print(f"{lines} lines of CUDA. The largest error is {error:.1e} of the largest result.\n{'-' * 80}")
