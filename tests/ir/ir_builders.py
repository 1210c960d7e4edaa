"""Short ways to write terms by hand."""

import inspect
from dataclasses import dataclass
from itertools import count

import numpy as np

from rise.ir import values
from rise.ir.indexed import Read
from rise.ir.interpreter import evaluate
from rise.ir.lowered import Primitive
from rise.ir.terms import Cast, Idx, Lambda, Op, Term, Var, const
from rise.ir.types import F16, F32

_numbers = count()


def fun(body, *types):
    names = list(inspect.signature(body).parameters)[: len(types)]
    params = tuple(Var(f"{name}{next(_numbers)}", type_) for name, type_ in zip(names, types, strict=True))
    return Lambda(params, body(*params))


def op(name, *args):
    """An operation whose Python numbers take the type of its last term."""
    scalar = [arg.type for arg in args if isinstance(arg, Term)][-1]
    return Op(name, tuple(arg if isinstance(arg, Term) else const(arg, scalar) for arg in args))


def binary(name, scalar):
    return fun(lambda a, b: op(name, a, b), scalar, scalar)


def read(array, *indices):
    return Read(array, tuple(index if isinstance(index, Term) else Idx(index) for index in indices))


def run(body, *args):
    return evaluate(fun(body, *map(values.type_of, args)), *args)


def same(found, expected):
    if isinstance(expected, tuple):
        assert isinstance(found, tuple)
        for pair in zip(found, expected, strict=True):
            same(*pair)
    else:
        np.testing.assert_array_equal(found, expected, strict=True)


def integers(*shape, dtype=np.int64, seed=0):
    """Small whole numbers, whose sums are exact in any type and order."""
    return np.random.default_rng([seed, *shape]).integers(-3, 4, shape).astype(dtype)


@dataclass(frozen=True, eq=False, repr=False)
class Contraction(Primitive):
    @property
    def element(self):
        a, b = Var("a", F16), Var("b", F16)
        return Lambda((a, b), op("multiply", Cast(a, F32), Cast(b, F32)))


MMA, COPY = Contraction("example.mma"), Primitive("example_copy")
