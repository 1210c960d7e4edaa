"""Every operation, cast and literal against NumPy: on the GPU if there is one, else in the emulator."""

import math
import shutil
import subprocess

import numpy as np
import pytest
from handwritten import kernel_plan

from rise.backend import prelude
from rise.backend.emit import scalars
from rise.ir.interpreter.scalars import operation as interpreted
from rise.ir.operations import OPERATIONS, result_type
from rise.ir.terms import Const, const
from rise.ir.types import BOOL, F32, F64, HALVES, I32, SCALAR_TYPES
from rise.runtime.executable import Executable

TYPES = list(SCALAR_TYPES.values())
FLOATS = [0, 0.1, 0.5, 1, 1.5, 2, 2.5, 3, 7, 100.75, 300, 65504, 65519.9, 65520, 2.0**-24, 2.0**-25, 3e-5, 1e-40]
FLOATS += [2.0**31, 3e9, 2.0**63, 1e19, 3e38, 1e300, 5e-324, np.inf, np.nan]
# Just past a tie in f16 and in bf16, by less than f32 can hold.
FLOATS += [1 + 2.0**-11 + 2.0**-40, 1 + 2.0**-8 + 2.0**-40]
INTEGERS = [0, 1, 2, 3, 7, 8, 15, 16, 31, 32, 63, 64, 127, 128, 2049, 2**15, 2**31 - 1, 2**31, 2**63 - 1, 2**63]
INTEGERS += [2**30 + 2**22 + 1, 2**60 + 2**52 + 1, 2**60 + 2**36 + 1]

INEXACT = {"power", "arctan2", "hypot", "rsqrt", "exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "cbrt", "erf"}
INEXACT |= {f"{arc}{name}{h}" for arc in ("", "arc") for name in ("sin", "cos", "tan") for h in ("", "h")}
# NumPy's choice between 0.0 and -0.0 depends on the processor, or on its version.
EITHER_ZERO = {"minimum", "maximum", "fmin", "fmax", "nextafter"}


@pytest.fixture(autouse=True)
def quiet_numpy():
    with np.errstate(all="ignore"):
        yield


def special_values(scalar):
    if scalar is BOOL:
        return np.array([False, True])
    if scalar.kind == "f":
        return np.array([*FLOATS, *(-x for x in FLOATS)]).astype(scalar.dtype)
    return np.unique(np.array([sign * x % 2**64 for x in INTEGERS for sign in (1, -1)], np.uint64).astype(scalar.dtype))


def operands_of(scalar):
    """Every pair of special values, with a condition and an exponent for each."""
    values = special_values(scalar)
    a, b = np.repeat(values, len(values)), np.tile(values, len(values))
    exponents = np.resize(np.array([0, 1, -1, 10, -20, 130, -140, 1000, -1070, 2**31 - 1, -(2**31)], np.int32), len(a))
    return {"a": a, "b": b, "c": np.arange(len(a)) % 3 == 0, "e": exponents}


def integer_power(a, b):
    whole = np.power(a, np.where(b < 0, b % 2, b))
    return np.where((b < 0) & (a != 1) & (a != -1), 0, whole).astype(a.dtype)


def reference(name, *operands):
    a = operands[0]
    if name == "power" and a.dtype.kind == "i":
        return integer_power(*operands)
    if name in ("mantissa", "exponent"):
        return np.frexp(a)[name == "exponent"]
    if name == "rounded":
        return a
    if name.endswith(("tf32", "flushed")):
        return interpreted(name, F32, F32)(a)
    if name in INEXACT and a.dtype.kind != "u":
        function = {"rsqrt": lambda x: 1 / np.sqrt(x), "erf": np.vectorize(math.erf)}.get(name) or getattr(np, name)
        return function(*(x.astype(np.float64) for x in operands)).astype(a.dtype)
    return getattr(np, name)(*operands)


def cases_of(scalar):
    """For each name: the C++, its type, and what NumPy gives."""
    values, cases = operands_of(scalar), {}
    for name, operation in OPERATIONS.items():
        if operation.takes(scalar):
            names = {"where": "cab", "ldexp": "ae"}.get(name, "ab"[: operation.arity])
            types = [{"c": BOOL, "e": I32}.get(each, scalar) for each in names]
            text = scalars.operation(name, types, [f"{each}[i]" for each in names])
            cases[name] = text, result_type(name, types), reference(name, *map(values.get, names))
    for target in TYPES:
        cases[f"as_{target}"] = scalars.cast("a[i]", scalar, target), target, values["a"].astype(target.dtype)
    return values, cases


def plan_for(scalar):
    values, cases = cases_of(scalar)
    count = len(values["a"])
    lines = [f"const int i = blockIdx.x * 128 + t; if (i >= {count}) return;"]
    for name, (text, result, _) in cases.items():
        lines.append(f"{{ const auto x = {text}; static_assert(Same<decltype(x), const {result}>); {name}_[i] = x; }}")
    same = "template <class, class> constexpr bool Same = false; template <class T> constexpr bool Same<T, T> = true;"
    outputs = {f"{name}_": np.empty(count, result.dtype) for name, (_, result, _) in cases.items()}
    options = {"blocks": -(-count // 128), "threads": 128, "sync": False, "arch": "sm_80"}
    return kernel_plan("\n".join(lines), values, outputs, before=same, **options)


def agree(name, found, expected, scalar):
    if scalar.kind != "f":
        return found == expected
    same = found.view(f"u{scalar.bytes}") == expected.view(f"u{scalar.bytes}")
    x, y = found.astype(np.float64), expected.astype(np.float64)
    if name in INEXACT:
        ulp = np.abs(np.nextafter(expected, np.zeros_like(expected)).astype(np.float64) - y)
        same |= np.isfinite(y) & (y != 0) & (np.abs(x - y) <= ulp * (2 if scalar in HALVES else 8))
    return same | (np.isnan(x) & np.isnan(y)) | ((x == y) & (name in EITHER_ZERO))


def defined(source, target):
    """Where NumPy's cast from a float to an integer does not depend on the processor."""
    x, limits = np.trunc(source.astype(np.float64)), np.iinfo(target.dtype)
    return (x >= min(limits.min, -100)) & (x < float(limits.max + 1))


@pytest.mark.parametrize("scalar", TYPES, ids=str)
def test_operations_and_casts(scalar):
    values, cases = cases_of(scalar)
    results = Executable(plan_for(scalar))(tuple(values.values()))
    wrong = {}
    for (name, (_, result, expected)), found in zip(cases.items(), results, strict=True):
        if name.startswith("as_") and scalar.kind == "f" and result.kind in "iu":
            expected = values["a"].astype(np.float64).astype(result.dtype)
            bad = defined(values["a"], result) & (found != expected)
        else:
            bad = ~agree(name, found, expected.astype(result.dtype), result)
        if bad.any():
            wrong[name] = [array[bad][:4].tolist() for array in (values["a"], values["b"], found, expected)]
    assert not wrong


@pytest.mark.parametrize("half", HALVES, ids=str)
def test_every_half_widens_and_every_tie_rounds(half):
    x = np.arange(2**16, dtype=np.uint16).view(half.dtype)
    wide = x.astype(np.float32)
    ties = wide / 2 + np.roll(wide, -1) / 2
    near = np.stack([np.nextafter(ties, np.float32(0)), ties, np.nextafter(ties, 2 * ties)])
    body = f"""const int i = blockIdx.x * 256 + t;
        wide[i] = {scalars.cast("x[i]", half, F32)};
        for (int j = i; j < {near.size}; j += 65536) narrow[j] = {scalars.cast("near[j]", F32, half)};"""
    expected = {"wide": wide, "narrow": near.astype(half.dtype)}
    plan = kernel_plan(body, {"x": x, "near": near}, expected, blocks=256, threads=256, sync=False, arch="sm_80")
    found = Executable(plan)((x, near))
    assert agree("cast", found[0], wide, F32).all()
    assert agree("cast", found[1], expected["narrow"], half).all()


def literal_plan():
    constants = {scalar: [const(value, scalar) for value in special_values(scalar)] for scalar in TYPES}
    constants[F32].append(Const(F32, 0xFFC00123))
    constants[F64].append(Const(F64, 0x7FF8000000000123))
    tables, lines, expected = [], [], {}
    for scalar, row in constants.items():
        texts = [scalars.literal(constant) for constant in row]
        tables.append(f"static __device__ const {scalar} table_{scalar}[] = {{{', '.join(texts)}}};")
        lines.append(f"for (int i = t; i < {len(row)}; i++) of_{scalar}[i] = table_{scalar}[i];")
        lines += [f"of_{scalar}[{len(row) + at}] = {text};" for at, text in enumerate(texts)]
        expected[f"of_{scalar}"] = np.array([each.bits for each in row * 2], f"u{scalar.bytes}").view(scalar.dtype)
    return kernel_plan("\n".join(lines), {}, expected, before="\n".join(tables), threads=1, arch="sm_80"), expected


def test_literals_keep_their_bits():
    plan, expected = literal_plan()
    for found, (name, wanted) in zip(Executable(plan)(()), expected.items(), strict=True):
        assert found.tobytes() == wanted.tobytes(), name


@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
@pytest.mark.parametrize("arch", ["sm_80", "sm_90a"])
def test_nvcc_takes_the_same_text(arch, tmp_path):
    plans = [*map(plan_for, TYPES), literal_plan()[0]]
    kernels = [plan.source.partition("// End of the prelude.")[2] for plan in plans]
    text = "".join(
        f"namespace n{at} {{{each.replace('kernel(', f'kernel{at}(')}}}\n" for at, each in enumerate(kernels)
    )
    (tmp_path / "all.cu").write_text(prelude.definitions(text) + text)
    command = ["nvcc", "-std=c++17", f"-arch={arch}", "-cubin", "-Xptxas=-O0", "all.cu"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
