"""Programs large enough to be tiled, streamed and pipelined. Their data are small integers, so results are exact."""

import random
from functools import reduce

import numpy as np

import rise

PRELUDE = """import numpy as np, rise
from numpy import float16, float32, float64, int8, int16, int32, int64, uint8
from numpy.lib.stride_tricks import sliding_window_view as windows
from fuzz_schedules import affine, data, index, iterate, put, scatter, taps
"""
MODES = ["constant", "edge", "reflect", "symmetric", "wrap"]
TYPES = ["float32"] * 4 + ["int32", "int32", "uint8", "int16", "float16", "float64", "int64"]


def data(shape, dtype, seed, layout="C", upload=np.asarray):
    x = np.random.default_rng(seed).integers(-3, 4, shape).astype(dtype)
    if layout in "CF":
        return upload(np.asarray(x, order=layout))
    room = np.full((*shape[:-1], 2 * shape[-1] + 2), 99, dtype)
    place = np.s_[..., 1 : shape[-1] + 1] if layout == "offset" else np.s_[..., :-2:2]
    room[place] = x
    return upload(room)[place]


def taps(x, weights):
    """A stencil as a sum of slices. `weights` maps offsets to numbers."""
    shape = np.subtract(x.shape, np.max(list(weights), 0)).tolist()
    parts = (x[tuple(slice(o, o + n) for o, n in zip(at, shape, strict=True))] for at in weights)
    terms = (-part if w == -1 else part * w for part, w in zip(parts, weights.values(), strict=True))
    return reduce(lambda a, b: a + b, terms)


def index(like, length):
    return (rise if rise.is_traced(like) else np).arange(length)


def put(x, place, value):
    if rise.is_traced(x):
        return x.at[place].set(value)
    x = x.copy()
    x[place] = value
    return x


def iterate(f, state, times):
    if rise.is_traced(state[0]):
        return rise.iterate(f, state, times)
    return reduce(lambda s, _: f(s), range(times), state)


def scatter(op, bins, at, values):
    if rise.is_traced(values):
        return rise.scatter(op, rise.zeros(bins, values.dtype), at, values)
    op.at(base := np.zeros(bins, values.dtype), at, values)
    return base


def affine(pattern, a, b):
    """The offsets of the maps `x -> a * x + b` composed along the last axis, which does not commute."""
    if not rise.is_traced(a):
        scales = np.cumprod(a, -1, a.dtype)  # Each factor is its own inverse.
        totals = scales * np.cumsum(scales * b, -1, a.dtype)
        return totals if pattern == "scan" else totals[..., -1]
    if a.ndim > 1:
        return rise.map(lambda x, y: affine(pattern, x, y), a, b)
    found = getattr(rise, pattern)(lambda p, q: (p[0] * q[0], p[1] * q[0] + q[1]), rise.zip(a, b), (1, 0))
    return (rise.unzip(found) if pattern == "scan" else found)[1]


class Case(random.Random):
    """A program's text. NumPy runs each line as it is written, which gives the next its shapes and magnitudes."""

    def __init__(self, seed):
        super().__init__(seed)
        self.inputs, self.lines, self.values, self.symbolic = {}, [], {}, None
        exec(PRELUDE, self.values)
        self.results = [self.stencils, self.reductions, self.stencils, self.contractions][seed % 4]()

    def __str__(self):
        lines = [*self.lines, f"return ({', '.join(dict.fromkeys(self.results))},)"]
        body = "".join(f"    {line}\n" for line in lines)
        return f"{PRELUDE}def f({', '.join(self.inputs)}):\n{body}args = [{', '.join(self.inputs.values())}]\n"

    def pick(self, *options):
        return self.choice(options)

    def input(self, shape, dtype):
        name, layout = f"x{len(self.inputs)}", self.pick(*"CCCCCCF", "offset", "strided")
        self.inputs[name] = f"data({tuple(shape)}, {dtype}, {len(self.inputs)}, {layout!r})"
        self.values[name] = eval(self.inputs[name], self.values)
        return name

    def let(self, text, tame=True):
        name = f"v{len(self.lines)}"
        self.lines.append(f"{name} = {text}")
        exec(self.lines[-1], self.values)
        value = self.values[name]
        if tame and value.dtype.kind == "f" and abs(value).max() > (7 if value.dtype == np.float16 else 3000):
            return self.let(f"{name} % 7 - 3")
        return name

    def padded(self, x, spans):
        before = [self.pick(n // 2, n // 2, n // 2, 0, n) for n in spans]
        mode = self.choice(MODES)
        extra = f", constant_values={self.pick(0, 0, 2)}" if mode == "constant" else ""
        return f"np.pad({x}, {[(b, n - b) for b, n in zip(before, spans, strict=True)]}, {mode!r}{extra})"

    def window(self, x, like, axes, valid=False):
        size, gap = self.pick(2, 3, 3, 3, 4, 5, 7) if len(axes) < 3 else self.pick(2, 3), self.pick(1, 1, 1, 1, 2, 3)
        shape = [self.pick(size, size, size, size, 1, 3) if a in axes else 1 for a in range(like.ndim)]
        spans, rng = [(n - 1) * gap for n in shape], np.random.default_rng(self.getrandbits(30))
        if not valid or any(n < span + 8 for n, span in zip(like.shape, spans, strict=True) if span):
            x = self.padded(x, spans)
        weights = rng.integers(-1, 4, shape)
        if self.random() < 0.4:
            weights = reduce(np.multiply.outer, [rng.integers(1, 3, n) for n in shape])
        if self.random() < 0.5:
            weights.flat[-1] = 1
            return f"taps({x}, { {tuple(i * gap for i in at): int(w) for at, w in np.ndenumerate(weights) if w} })"
        view = f"windows({x}, {tuple(spans[a] + 1 for a in axes)}, {axes})[...{f', ::{gap}' * len(axes)}]"
        weights, last = weights.reshape([shape[a] for a in axes]), tuple(range(-len(axes), 0))
        if self.random() < 0.35:
            return f"{view}.{self.pick('max', 'min')}({last})"
        text = f"np.array({weights.tolist()}).astype({like.dtype})"
        text = self.input(weights.shape, like.dtype) if self.random() < 0.15 else text
        return f"({view} * {text}).sum({last}, dtype={like.dtype})"

    def between(self, x, axes, earlier):
        """What may stand between two stencils."""
        v, axis = self.values[x], self.choice(axes)
        n, dtype, lead, tail = v.shape[axis], v.dtype, ":, " * axis, ", None" * (v.ndim - 1 - axis)
        twin = self.choice([e for e in [*earlier, x] if self.values[e].shape == v.shape])
        inner = ", ".join(self.pick("1:-1", "1:-1", "2:", ":-3", "::2") if a in axes else ":" for a in range(v.ndim))
        large, small, wide = min(v.shape[a] for a in axes) > 20, v.size < 30_000, [0] * v.ndim
        wide[axis] = self.pick(1, 4, 9, 50)
        options = [
            (True, lambda: f"np.maximum({x}, {twin}) + 1"),
            (True, lambda: f"{twin} - {x}"),
            (True, lambda: f"np.where({twin} > 0, {x}, {x} * 2)"),
            (True, lambda: f"{x} * {self.input(v.shape, dtype)}"),
            (True, lambda: f"{x} + {self.input([n], dtype)}[:{tail}]"),
            (True, lambda: f"{x} + (index({x}, {n}) % 5).astype({dtype})[:{tail}]"),
            (True, lambda: f"np.take({self.input([16], dtype)}, {x}.astype(int32) & 15)"),
            (True, lambda: f"({x}.astype(int32) % 11).astype({self.choice(TYPES)})"),
            (True, lambda: f"np.roll({x}, {self.pick(1, -1, 3, -17)}, {axis})"),
            (True, lambda: self.pick(f"np.swapaxes({x}, {axes[0]}, {axes[-1]})", f"np.flip({x}, {axis})")),
            (True, lambda: f"{x} - {x}.max({self.pick(axis, None)}, keepdims=True)"),
            (large, lambda: f"put({twin}.astype({dtype}), np.s_[{inner}], {self.pick(f'{x}[{inner}]', 1)})"),
            (large, lambda: f"{x}[{lead}{self.pick('::2', '1::2', '::3', '3:-5', '1:', ':-2')}]"),
            (large, lambda: f"{x}[{inner}]"),
            (small, lambda: f"np.repeat({x}, {self.pick(2, 2, 3)}, {axis})"),
            (small, lambda: self.padded(x, wide)),
            (small and v.ndim < 4, lambda: f"np.stack([{x}, {twin} + 1{self.pick('', f', -{x}')}], -1)"),
            (v.shape[-1] < 5, lambda: self.pick(f"{x}[..., ::-1] + {x}[..., :1]", f"{x}[..., 0] - {x}[..., -1]")),
            (v.shape[-1] < 5, lambda: f"{x} @ {self.input([v.shape[-1], 3], dtype)}"),
        ]
        text = self.choice([make for possible, make in options if possible])()
        return self.let(text) if np.ndim(eval(text, self.values)) > axes[-1] else x

    def stencils(self):
        rank = self.pick(1, 2, 2, 2, 2, 3)
        shape = [self.randint(*{1: (500, 5000), 2: (40, 200), 3: (12, 30)}[rank]) for _ in range(rank)]
        shape[-1] = (shape[-1] + 30 * (rank == 3)) & self.pick(-1, -4, -8)
        batch, channels = self.pick([], [], [], [2]), self.pick([], [], [], [self.randint(2, 4)]) if rank < 3 else []
        axes = tuple(range(len(batch), len(batch) + rank))
        names = [self.input(batch + shape + channels, self.choice(TYPES))]
        for _ in range(self.pick(1, 2, 2, 3, 3, 4, 5)):
            v = self.values[x := names[-1]]
            if self.random() < 0.12 and not any("iterate" in line for line in self.lines):
                times = self.pick(1, 2, 3, 5, 8, 13)
                if self.random() < 0.4:
                    self.inputs["times"], self.values["times"], times = str(times), times, "times"
                new = f"({self.window('s[0]', v, axes)} - s[-1]){'' if v.dtype.kind in 'iu' else ' % 7'}"
                inner = f"np.s_[{', '.join('1:-1' if a in axes else ':' for a in range(v.ndim))}]"
                new = self.pick(new, f"put(s[0], {inner}, ({new})[{inner}])")
                state = self.pick(f"({new},), ({x},)", f"({new}, s[0]), ({x}, {x} + 1)")
                names.append(self.let(f"iterate(lambda s: {state}, {times})[{self.pick(0, -1)}]"))
                continue
            names.append(self.let(self.window(x, v, axes, valid=self.random() < 0.2)))
            while self.random() < 0.45:
                names.append(self.between(names[-1], axes, names))
        return [names[-1], *self.sample(names[1:], min(len(names) - 1, self.pick(0, 0, 1, 2)))]

    def reductions(self):
        shape, room = [], self.pick(5000, 30_000, 100_000)
        for _ in range(self.pick(0, 1, 1, 1, 2, 2, 3)):
            shape.append(self.choice([n for n in (1, 2, 3, 5, 8, 17, 32, 33, 100, 128, 257, 1000) if n <= room]))
            room //= shape[-1]
        shape.append(max(self.randint(room // 2, room) & self.pick(-1, -8), 2))
        self.shuffle(shape)
        names, results = [self.input(shape, self.choice(TYPES)) for _ in range(self.pick(1, 1, 2))], []
        self.symbolic = self.choice(shape) if self.random() < 0.25 and shape.count(1) == 0 else None
        for _ in range(self.randint(1, 4)):
            x, y, axis = self.choice(names), self.choice(names), self.randrange(len(shape))
            axes = self.pick(axis, axis, None, tuple(self.sample(range(len(shape)), self.randint(1, len(shape)))))
            x = self.pick(x, x, f"({x} * {y})", f"np.flip({x}, {axis})", f"np.roll({x}, 1, {axis})")
            wide = f"({x}.astype(int32) % 5).astype({self.pick('float32', 'int32', 'float64', 'int64')})"
            total = self.pick(f"{wide}.sum(", f"{wide}.sum(", f"{x}.max(", f"{x}.min(", f"({x} > 2).sum(")
            signs, rows = (f"np.swapaxes({e}.astype(int32), {axis}, -1)" for e in (f"np.where({x} > 1, -1, 1)", y))
            at, op = f"{y}.astype(int32).reshape(-1)", self.pick("add", "add", "maximum")
            bins = self.pick(4, 37, 256, 20_000)
            keeps = [f"{y} - {total}{axes}, keepdims=True)", f"np.cumsum({wide}, {axis})"]
            keeps += [f"np.swapaxes(affine('scan', {signs}, {rows}), {axis}, -1)", keeps[0]]
            ends = [f"{total}{axes})", f"{x}.arg{self.pick('min', 'max')}({self.pick(axis, axis, None)})"]
            ends += [f"affine('reduce', {signs}, {rows})", f"({x} > 2).{self.pick('any', 'all')}({axes})", ends[0]]
            ends += [f"scatter(np.{op}, {bins}, {at} * 1237 % {bins}, {wide}.reshape(-1))"]
            ends += [f"{total}{axis}).max()", f"np.cumsum({wide})"]
            if self.random() < 0.45:
                names.append(self.let(self.choice(keeps)))
            else:
                results.append(self.let(self.choice(ends), tame=False))
        return results + names[-1:] if not results or self.random() < 0.4 else results

    def contractions(self):
        m, n, k = (self.pick(self.randint(9, 150), self.randint(2, 20) * 8, 64, 128) for _ in range(3))
        dtype, kind = self.pick(*["float16"] * 5, "float32", "float64", "int8", "uint8", "int32"), self.randrange(7)
        wide = {"float16": self.pick("float32", "float16"), "int8": "int32", "uint8": "int32"}.get(dtype, dtype)

        def operand(*shape):
            x = f"{self.input(shape, dtype)}"
            return (
                f"{self.pick(x, x, x, x, f'np.maximum({x}, 0)', f'{x}[::-1]', f'np.roll({x}, 3, -1)')}.astype({wide})"
            )

        if kind < 2:
            sizes = {"i": m, "j": n, "k": k, "b": self.pick(2, 3), "l": self.pick(2, 3)}
            left, right, out = self.pick(
                *map(str.split, ["ik kj ij", "bik bkj bij", "bik kj bij", "ikl klj ij", "ik k i"])
            )
            left, right, out = (
                "".join(self.sample(s, len(s))) if self.random() < 0.4 else s for s in (left, right, out)
            )
            a, b = (operand(*map(sizes.get, s)) for s in (left, right))
            text = f"np.einsum('{left},{right}->{out}', {a}, {b})"
        elif kind < 4:
            size, c, stride = self.pick(1, 2, 3, 3), self.pick(3, 8, 16, 24, 32, 64), self.pick(1, 1, 2)
            sizes = {"n": self.pick(1, 2), "h": self.randint(6, 18), "w": self.randint(6, 18), "c": c}
            order, bank = self.pick("nhwc", "nhwc", "nchw"), self.pick("yxco", "ocyx", "oyxc")
            image = self.padded(operand(*map(sizes.get, order)), [(size - 1) * (s in "hw") for s in order])
            place = ", ".join(f"::{stride if s in 'hw' else 1}" for s in order)
            image = f"windows({image}, {size, size}, {order.index('h'), order.index('w')})[{place}]"
            weights = operand(*({"c": c, "o": n // 2}.get(s, size) for s in bank))
            text = f"np.einsum('{order}yx,{bank}->{order.replace('c', 'o')}', {image}, {weights})"
        elif kind == 4:
            text = f"{operand(50, k)}[{self.input([m], 'int32')} * 7] @ {operand(k, n)}"
        elif kind == 5:
            pairs = f"{operand(m, k)}[:, None] - {operand(n, k)}"
            text = self.pick(f"({pairs}).min(2)", f"abs({pairs}).sum(2, dtype={wide})")
        else:
            text, self.symbolic = f"{operand(m, k)} @ {operand(k, n)}", self.pick(None, None, m, n, k)
        names = [self.let(text, tame=False)]
        for _ in range(self.pick(0, 1, 1, 2)):
            v = self.values[x := names[-1]]
            if v.ndim:
                axis, small = self.randrange(v.ndim), f"({x} % 3).astype({dtype})"
                options = [f"{x}.max({axis})", f"{x}.argmin({axis})", f"({x} % 3).sum({axis}, dtype=float32)"]
                options += [f"{x}.T", f"{x} - {x}.max({axis}, keepdims=True)", f"{x}[1::2]" if len(v) > 1 else x]
                options += [f"np.maximum({x} + {{}}, 0)", f"{x} - {{}}", f"{small}.astype({wide}) @ {{}}"]
                shape = {6: v.shape[-1:], 7: v.shape, 8: (v.shape[-1], 40)}.get(choice := self.randrange(9))
                names.append(self.let(options[choice].format(shape and operand(*shape)), tame=False))
        return [names[-1], self.choice(names)]
