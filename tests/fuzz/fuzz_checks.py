"""Compares all the ways to run a program with what NumPy gives."""

import re
import traceback
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

import numpy as np
from fuzz_blocks import REFUSALS
from fuzz_reference import Near, is_float, leaves

import rise

VARIANTS = 4


class Failure(Exception):
    def __init__(self, step, error):
        super().__init__(f"{step}: {''.join(traceback.format_exception(error, limit=-3, chain=False))}")
        place = traceback.extract_tb(error.__traceback__)[-1]
        self.kind = step, type(error).__name__, place.name, re.sub(r"[^a-z]", "", str(error))[:8]
        """What must stay the same while the program shrinks."""


@contextmanager
def step(name):
    try:
        yield
    except Exception as error:
        raise Failure(name, error) from error


def assert_matches(found, expected):
    found, expected = leaves(found), leaves(expected)
    assert len(found) == len(expected), f"count: {len(found)} arrays in place of {len(expected)}"
    for got, wanted in zip(found, expected, strict=True):
        got = np.asarray(got)
        values, error = (wanted.values, wanted.error) if isinstance(wanted, Near) else (np.asarray(wanted), 0)
        dtype = wanted.dtype
        assert (got.dtype, got.shape) == (dtype, values.shape), f"type: {got.dtype}{got.shape}, {dtype}{values.shape}"
        if is_float(dtype):
            got, values = got.astype(np.float64), values.astype(np.float64)
            with np.errstate(invalid="ignore"):
                close = np.isfinite(values) & (abs(got - values) <= error)
            right = (got == values) | close | (np.isnan(got) & np.isnan(values))
        else:
            right = got == values
        assert right.all(), f"values: {got[~right][:5]} for {values[~right][:5]} at {np.argwhere(~right)[:5].tolist()}"


class Expectation:
    """An index out of range must be reported if the result changes with what is read there."""

    def __init__(self, case):
        self.result, strayed = case.meaning()
        self.may_raise, self.must_raise = strayed and case.may_fault, False
        if strayed:
            try:
                assert_matches(*(self._plain(result) for result in (case.meaning(junk=1)[0], self.result)))
            except AssertionError:
                self.may_raise = self.must_raise = True
        self.args = [each.laid_out() for each in case.inputs.values()]

    @staticmethod
    def _plain(result):
        return tuple(leaf.values if isinstance(leaf, Near) else leaf for leaf in leaves(result))

    def check(self, name, function):
        with step(name):
            try:
                found = function(*self.args)
            except IndexError as error:
                if self.may_raise and isinstance(error, rise.RiseError):
                    return
                raise
            assert not self.must_raise, "no error for an index out of range"
            assert_matches(_on_host(found), self.result)


def _on_host(value):
    if isinstance(value, tuple | dict):
        return tuple(map(_on_host, value.values() if isinstance(value, dict) else value))
    return value.numpy() if isinstance(value, rise.DeviceArray) else value


def _check_term(name, term, expected):
    with step(f"printing the {name} term"):
        assert rise.parse(str(term)) == term
    expected.check(f"the {name} term", partial(rise.evaluate, term))


def _with_symbol(arg, length):
    shape = np.shape(arg)
    return rise.Array([rise.Size("n") if n == length else n for n in shape], arg.dtype) if length in shape else arg


def _serves(term, expected):
    """Whether the sizes meet the conditions of a symbolic program, which are stricter than NumPy's."""
    try:
        rise.evaluate(term, *expected.args)
    except rise.ShapeError:
        return False
    except Exception:
        pass
    return True


def _symbolic(case, program, expected):
    """The arguments to compile for, and what is expected at each length. None if the program needs the length."""
    like = [_with_symbol(arg, case.symbolic) for arg in expected.args]
    try:
        term = program.trace(*like)
    except rise.RiseError:
        return None
    expectations = [expected]
    for length in (0, 1, case.symbolic + 3, 17 if "def " in case.body else 131):
        try:
            other = case.resized(case.symbolic, length)
            if all(np.size(each.values) < 10_000 for each in other.inputs.values()):
                expectations.append(Expectation(replace(other, may_fault=True)))
        except REFUSALS:
            continue
    served = [each for each in expectations if _serves(term, each)]
    return served and (like, served)


def check(case, explore=True):
    """Raises a `Failure`, or gives the number of kernels that were run."""
    program, expected = rise.program(case.function()), Expectation(case)
    try:
        with step("tracing"):
            program.trace(*expected.args)
    except Failure as failure:
        if expected.may_raise and isinstance(failure.__cause__, IndexError):
            return 0
        raise
    expected.check("the interpreter", program.evaluate)
    like, expectations = case.symbolic and _symbolic(case, program, expected) or (expected.args, [expected])
    with step("compiling"):
        kernels = [program.compile(*like, target=case.target)]
    if explore:
        with step("exploring"):
            kernels += program.explore(*like, target=case.target, limit=VARIANTS)
    kernels = list({kernel.source: kernel for kernel in kernels}.values())
    _check_term("traced", program.trace(*like), expectations[0])
    for kernel in kernels:
        _check_term("lowered", kernel.term, expectations[0])
        for each in expectations:
            each.check("a variant" if kernel is not kernels[0] else "the kernel", kernel)
    return len(kernels)
