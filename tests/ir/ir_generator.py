"""Seeded, well-typed terms that mean nothing: open, heavily shared, and full of names that clash."""

import contextlib
import random

from ir_builders import COPY, MMA

from rise.ir import indexed, lowered, patterns, sizes
from rise.ir.errors import RiseError
from rise.ir.operations import OPERATIONS
from rise.ir.sizes import Axis, Symbol
from rise.ir.terms import Cast, Const, Get, Idx, Lambda, Op, Table, Tuple, Var
from rise.ir.types import (
    BOOL,
    F16,
    F32,
    I64,
    SCALAR_TYPES,
    ArrayType,
    FunctionType,
    Memory,
    ScalarType,
    TupleType,
    array_of,
    element_of,
    leaf_types,
    shape_of,
)

NAMES = [
    *[
        "x",
        "x",
        "x",
        "i",
        "i",
        "n",
        "t1",
        "t2",
        "int",
        "größe",
        "a*/b",
        "let",
        "store",
        "true",
        "nan",
        "f32",
        "map",
        "min",
        "x'2",
        "`",
        '"',
        "\\",
        "#",
        "7up",
        "²",
    ],
    "",
    "a\nb",
    "\ud83d\ude00",
    "\U000e0001",
]
COMBINING = [patterns.Reduce, patterns.Fold, patterns.Scan, patterns.Accumulate]
SPECIAL_BITS = [0, 1, 0x8000, 0x7C00, 0x7E01, 0x8000_0000, 0x7FC0_0001, 0xFFC0_0000, 0xFF80_0000, 1 << 63]


class Generator:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.pick = self.random.choice
        self.symbols = [Symbol(self.pick(NAMES)) for _ in range(2)]
        self.axes = []
        for _ in range(4):
            self.axes.append(Axis(self.pick(NAMES), self.pick([4, 6, *self.symbols, *self.axes[:1]])))
        self.pool = [self.constant()]

    def some(self, make, least=0, most=3):
        return tuple(make() for _ in range(self.random.randint(least, most)))

    def maybe(self, value):
        return self.pick([None, value])

    def size(self, depth=2):
        if not depth or self.random.random() < 0.3:
            return self.pick([*self.symbols, *self.axes, 1, 2, 5, -3])
        a, b, divisor = self.size(depth - 1), self.size(depth - 1), self.pick([2, 3, self.symbols[0] + 1])
        return self.pick(
            [a + b, a - b, a * b, sizes.combine(self.pick(["//", "%", "exact", "min", "max"]), a, divisor)]
        )

    def type(self, depth=2):
        if not depth or self.random.random() < 0.3:
            return self.pick([F32, F32, I64, F16, BOOL])
        if self.random.random() < 0.7:
            return ArrayType(self.pick([4, 6, *self.symbols]), self.type(depth - 1))
        items = self.some(lambda: self.type(depth - 1))
        return self.pick([TupleType(items, self.maybe(self.names(len(items))))] * 5 + [FunctionType(items, F32)])

    def names(self, count):
        return tuple(self.random.sample(list(dict.fromkeys(NAMES)), count))

    def variable(self, type_):
        memory = self.pick([None, None, Memory("global", (self.size(1), 1), 4), Memory(self.pick(NAMES), swizzle=64)])
        self.pool.append(variable := Var(self.pick(NAMES), type_, memory))
        return variable

    def constant(self):
        scalar = self.pick([F32, *SCALAR_TYPES.values()])
        return Const(scalar, self.pick([*SPECIAL_BITS, self.random.getrandbits(64)]) % (1 << 8 * scalar.bytes))

    def term(self, wanted=object):
        """A recent term of this type, or class of types."""
        found = [t for t in self.pool if (isinstance(t.type, wanted) if isinstance(wanted, type) else t.type is wanted)]
        if found:
            return self.pick(found[-3:])
        return self.variable(self.type() if isinstance(wanted, type) else wanted)

    def function(self, *types, result=object):
        body = self.term(result)
        used = sorted((name for name in body.free if isinstance(name, Var)), key=self.pool.index)
        params = []
        for type_ in types:
            candidates = [variable for variable in used if variable.type is type_ and variable not in params]
            params.append(self.pick(candidates) if candidates else self.variable(type_))
        return Lambda(tuple(params), body)

    def table(self):
        scalar, shape = self.pick([*SCALAR_TYPES.values()]), self.some(lambda: self.pick([0, 1, 2, 3]))
        return Table(scalar, shape, self.random.randbytes(sizes.product(shape) * scalar.bytes))

    def operation(self):
        name = self.pick([*OPERATIONS][: self.pick([25, 99])] + ["negative", "invert"])
        scalar = self.term(ScalarType).type
        return Op(name, tuple(self.term(scalar) for _ in range(OPERATIONS[name].arity)))

    def store(self):
        values = self.some(self.term)
        binds = tuple(indexed.Bind(tuple(map(self.variable, leaf_types(value.type))), value) for value in values)
        self.grow()
        return self.pick([indexed.Store(binds, self.term())] * 4 + list(binds))

    def product(self):
        i, j, k = self.axes[:3]
        a, b = (lowered.AsFragment(axes, self.term(F16), self.maybe(COPY)) for axes in ((i, k), (k, j)))
        return lowered.Mma(MMA, (i, j), (k,), (i, j, k), a, b, self.term(indexed.over((i, j), F32)))

    def makers(self):
        pick, term, function, variable = self.pick, self.term, self.function, self.variable
        xs, x, axes = term(ArrayType), term(), tuple(self.random.sample(self.axes, pick([0, 1, 2])))
        element, state, items = element_of(xs.type, min(len(shape_of(xs.type)), 1)), x.type, self.some(term)
        tile, vector = self.maybe((2,) * len(axes)), array_of((4,), F32)
        add = Lambda((Var("x", F32), Var("i", F32)), term(F32))
        return [
            *[self.operation] * 12, self.constant, self.table, self.store, self.store, self.product,
            lambda: variable(self.type()),
            lambda: Idx(self.size()),
            lambda: Cast(term(ScalarType), pick([F32, I64, F16])),
            lambda: Tuple(items, self.maybe(self.names(len(items)))),
            lambda: Get(term(TupleType), pick([0, 1])),
            lambda: function(*self.some(self.type)),
            lambda: patterns.Map(function(element), (xs,)),
            lambda: patterns.Zip((xs, term(xs.type))),
            lambda: patterns.Generate(function(I64, I64), (3, self.symbols[0])),
            lambda: pick(COMBINING)(function(state, element, result=state), xs, x),
            lambda: patterns.Iterate(function(state, result=state), x, term(I64), function(state, result=BOOL)),
            lambda: patterns.Scatter(add, term(vector), (term(array_of((4,), I64)),), term(vector)),
            lambda: pick([patterns.Slide, patterns.Split, patterns.Replicate])(xs, 2, axis=pick([0, 1])),
            lambda: pick([patterns.Join, patterns.Transpose])(xs),
            lambda: patterns.Slice(xs, 2, 2, -1),
            lambda: patterns.Index(xs, term(I64)),
            lambda: patterns.Pad(xs, 1, self.symbols[1], value=term(element_of(xs.type))),
            lambda: patterns.Concat((xs, xs), pick([0, 1])),
            lambda: patterns.Require(x, self.size(), pick([True, False]), pick(NAMES)),
            lambda: indexed.Gen(axes, x, self.maybe("warp"), pick([True, False])),
            lambda: indexed.Read(xs, tuple(pick([term(I64), Idx(self.size())]) for _ in shape_of(xs.type))),
            lambda: indexed.Red(add, axes, term(F32), term(F32)),
            lambda: indexed.Loop(pick(self.axes), (variable(state),), Tuple((x,)), Tuple((x,)), until=term(BOOL)),
            lambda: indexed.Combine(add, term(vector), indexed.Gen(axes, Tuple((term(BOOL), term(I64), term(F32))))),
            lambda: indexed.Checked(x, term(BOOL)),
            lambda: indexed.Pack(tuple(map(term, leaf_types(state))), state),
            lambda: pick([lowered.MapBlocks, lowered.MapAt])(axes, indexed.Gen(axes, x), tile),
            lambda: pick([lowered.FoldTiles, lowered.Pipeline])(axes, variable(state), x, term(state), tile),
            lambda: pick([lowered.Vector, lowered.Spread, lowered.FillFragment])(axes, x),
            lambda: lowered.Copy(axes, x, COPY),
            lambda: lowered.MapFragment(axes, variable(F32), x, indexed.Gen(axes, term(F32))),
            lambda: lowered.AsMatrix(xs, True, via=self.maybe(COPY)),
        ]  # fmt: skip

    def grow(self):
        with contextlib.suppress(RiseError):
            self.pool.append(self.pick(self.makers())())


def generated_term(seed, steps=25):
    generator = Generator(seed)
    for _ in range(steps):
        generator.grow()
    return Tuple(tuple(generator.pool[-12::2]))
