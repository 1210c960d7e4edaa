"""The body of a function, while it is being generated.

Each statement is run in NumPy as soon as it is written, on a sample of each name. That gives its type, and a
statement that NumPy refuses is dropped. So the operations need no typing rules of their own.
"""

import itertools
import math
import random
from typing import NamedTuple

import numpy as np
from fuzz_cases import LAYOUTS, Input, run_in_numpy
from fuzz_reference import TYPES, Reference, Undecided, is_float, leaves

SHORT = (0, 1, 1, 2, 2, 2, 3, 3, 3, 4, 4, 4, 5, 5, 6, 7, 7, 8, 8)
MIDDLE = (9, 12, 13, 16, 17, 24, 31, 32, 33, 64, 65, 72)
LONG = (127, 128, 129, 131, 256, 257, 300, 521, 1025, 2053, 4099, 33001)
MOST_ELEMENTS = 40_000
# A statement is measured only after it has run, so its arguments must at least fit in memory.
MOST_DRAWN = 20_000_000
TYPE_NAMES = {dtype: name for name, dtype in TYPES.items()}
COMMON_TYPES = (*TYPES, "i32", "i32", "i32", "i64", "f32", "f32", "f32", "f16")
REFUSALS = (Undecided, ArithmeticError, AttributeError, LookupError, TypeError, ValueError)


class Value(NamedTuple):
    text: str
    sample: object

    def __str__(self):
        return self.text

    @property
    def shape(self):
        return np.shape(self.sample)

    @property
    def ndim(self):
        return len(self.shape)

    @property
    def dtype(self):
        return np.asarray(self.sample).dtype

    @property
    def kind(self):
        """As NumPy's, or `w` for a Python number and `r` for tuples and records."""
        if type(self.sample) in (int, float):
            return "w"
        return "f" if is_float(self.dtype) else "r" if self.dtype.names is not None else self.dtype.kind

    @property
    def type(self):
        return f"rise.{TYPE_NAMES[self.dtype]}"


class Draft:
    """What the blocks of one program share."""

    def __init__(self, seed, operations):
        self.random, self.data = random.Random(seed), np.random.default_rng(seed)
        # Each program favours a few operations, so that rare ones meet each other.
        self.operations = {
            each: weight * self.random.choice((0.2, 0.2, 1, 1, 1, 8)) for each, weight in operations.items()
        }
        self.inputs, self.samples, self.counter = {}, {"np": np}, itertools.count()
        self.may_fault = False
        # A few lengths and types for each program, so that its arrays often fit together.
        choice = self.random.choice
        self.lengths = [choice(SHORT), choice(SHORT + MIDDLE), choice(choice([SHORT, SHORT, MIDDLE, LONG]))]
        self.types = [choice(COMMON_TYPES) for _ in range(2)]

    def name(self, stem):
        return f"{stem}{next(self.counter)}"

    def numbers(self, shape, dtype):
        if math.prod(shape) > MOST_DRAWN:
            raise Undecided
        values = self.data.integers(0 if dtype.kind in "bu" else -3, 2 if dtype.kind == "b" else 5, shape).astype(dtype)
        if values.size and dtype.kind != "b" and self.random.random() < 0.15:
            info = None if is_float(dtype) else np.iinfo(dtype)
            special = np.array(
                [info.min, info.max, info.max // 2 + 1] if info else [np.nan, np.inf, -np.inf, -0.0], dtype
            )
            values.flat[self.data.integers(0, values.size, 3)] = self.data.choice(special, 3)
        return values

    def input(self, values):
        layout = self.random.choice(list(LAYOUTS)) if np.ndim(values) and self.random.random() < 0.4 else "plain"
        if layout == "broadcast":
            values = np.broadcast_to(values[:1], values.shape).copy()
        name = self.name("x")
        self.inputs[name], self.samples[name] = Input(values, layout), values
        return Value(name, values)


class Block:
    def __init__(self, draft, outer=None, repeats=1):
        self.draft, self.outer, self.random = draft, outer, draft.random
        self.depth = outer.depth + 1 if outer else 0
        self.repeats = repeats * (outer.repeats if outer else 1)
        """How often the block runs."""
        self.values, self.lines = [], []

    def chance(self, probability):
        return self.random.random() < probability

    def choice(self, *options):
        return self.random.choice(options)

    def shape(self, rank):
        shape = [self.choice(*self.draft.lengths) for _ in range(rank)]
        while math.prod(shape) * self.repeats > MOST_ELEMENTS and max(shape, default=0) > 2:
            shape[self.random.randrange(rank)] = self.choice(1, 2, min(self.draft.lengths))
        return tuple(shape)

    def fresh(self, shape, types=None):
        """A new argument of the program."""
        return self.draft.input(self.draft.numbers(shape, TYPES[self.choice(*(types or self.draft.types))])[()])

    def records(self):
        """A new argument that is an array of records, packed or aligned."""
        shape, fields = self.shape(self.choice(1, 1, 2)), {}
        for name in ("mass", "int", "größe")[: self.choice(1, 2, 3)]:
            scalar = TYPES[self.choice("i8", "u16", "i32", "f16", "f32", "f64")]
            fields[name] = self.draft.numbers(shape + self.choice((), (), (3,)), scalar)
        formats = [(name, field.dtype, field.shape[len(shape) :]) for name, field in fields.items()]
        values = np.zeros(shape, np.dtype(formats, align=self.chance(0.5)))
        for name, field in fields.items():
            values[name] = field
        return self.draft.input(values)

    def find(self, fits):
        """A value in scope, most often the latest that fits, or None."""
        for value in reversed(self.values):
            if fits(value) and self.chance(0.7):
                return value
        return self.outer.find(fits) if self.outer else None

    def pick(self, rank=0, kinds="biuf"):
        """A value with at least `rank` axes, whose elements are of one of these kinds."""
        found = self.find(lambda value: value.ndim >= rank and value.kind in kinds)
        types = [name for name in self.draft.types if name.lstrip("b")[0].replace("o", "b") in kinds] or ["i32"]
        if not found and "r" in kinds and self.chance(0.2):
            return self.records()
        return found or self.fresh(self.shape(max(rank, self.choice(1, 1, 2, 2, 3))), types)

    def shaped(self, shape, kinds="biuf"):
        found = self.find(lambda value: value.shape == shape and value.kind in kinds)
        return found or self.fresh(shape, None if "f" in kinds else ["i32", "i64", "i8", "u8"])

    def beside(self, value):
        """A value that broadcasts to the shape of `value`."""
        shape = value.shape[self.choice(0, 0, 0, self.random.randint(0, value.ndim)) :]
        shape = tuple(1 if self.chance(0.1) else length for length in shape)
        other = self.find(lambda each: each is not value and each.shape in (shape, ()) and each.kind in "biuf")
        return other or self.fresh(shape)

    def along(self, value, depth=1):
        """A value whose first axes are those of `value`."""
        found = self.find(lambda each: each is not value and each.shape[:depth] == value.shape[:depth])
        return found or self.fresh(value.shape[:depth] + self.choice((), (), (self.choice(*SHORT),)))

    def name(self, text):
        """Writes a statement, and gives its value."""
        if str(text).isidentifier():
            return Value(str(text), self.draft.samples[str(text)])
        name = self.draft.name("v")
        self.run(f"{name} = {text}")
        sample = self.draft.samples[name]
        if sum(map(np.size, leaves(sample))) * self.repeats > 2 * MOST_ELEMENTS:
            raise Undecided
        return Value(name, sample)

    def run(self, text):
        self.draft.samples["rise"] = Reference()
        run_in_numpy(text, self.draft.samples)
        self.lines += text.splitlines()

    def offer(self, value):
        """Puts a value in scope; for one tuple or record, its items."""
        sample = value.sample
        if isinstance(sample, np.void) and sample.dtype.names[:1] not in ((), ("f0",)):
            sample = {name: sample[name] for name in sample.dtype.names}
        if isinstance(sample, tuple | dict | np.void):
            for key in sample if isinstance(sample, dict) else range(len(sample)):
                self.offer(Value(f"{value}[{key!r}]", sample[key]))
        elif isinstance(sample, np.ndarray | np.generic) and value.ndim <= 5:
            self.values.append(value)
        else:
            raise Undecided

    def grow(self, count):
        """Adds up to `count` statements."""
        functions, weights = zip(*self.draft.operations.items(), strict=True)
        for _ in range(4 * count):
            lines, values, may_fault = len(self.lines), len(self.values), self.draft.may_fault
            try:
                self.offer(self.name(self.random.choices(functions, weights)[0](self)))
                count -= 1
            except REFUSALS:
                del self.lines[lines:], self.values[values:]
                self.draft.may_fault = may_fault
            if not count:
                return

    def function(self, samples, repeats, result):
        """Defines a function of arguments like `samples`, which returns the text `result(body, *parameters)`."""
        if self.depth >= 3 or self.repeats * repeats > 1100:
            raise Undecided
        body = Block(self.draft, self, max(repeats, 1))
        parameters = [Value(self.draft.name("a"), sample) for sample in samples]
        for parameter in parameters:
            self.draft.samples[parameter.text] = parameter.sample
            body.offer(parameter)
        body.grow(self.choice(0, 1, 1, 1, 2, 2, 3))
        name, last = self.draft.name("f"), f"return {result(body, *parameters)}"
        self.run("\n    ".join([f"def {name}({', '.join(map(str, parameters))}):", *body.lines, last]))
        return name

    def cast(self, value, dtype):
        """`value` as `dtype`. NumPy leaves open what an integer makes of a float that it cannot hold."""
        if value.dtype == dtype:
            return value
        text = value.text
        if value.kind == "f" and dtype.kind in "iu":
            text = f"rise.where(abs({value}) < 100, {'abs' * (dtype.kind == 'u')}({value}), {value.type}(3))"
        elif is_float(dtype) and value.kind in "iu":
            text = f"({value} % 5)"
        name = f"rise.{TYPE_NAMES[dtype]}"
        return self.name(self.choice(f"{name}({text})", f"{text}.astype({name})"))

    def index(self, length, shape):
        """Indices into an axis whose length is the text `length`, which depend on data."""
        source = self.cast(self.shaped(shape, "iu"), TYPES[self.choice("i32", "i64")])
        return self.name(f"{source} % {length}" + f" - {length}" * self.chance(0.2))
