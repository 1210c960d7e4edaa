"""Operations that take no function. Each writes an expression over the values of a block."""

import math

import numpy as np
from fuzz_blocks import COMMON_TYPES, MIDDLE, SHORT
from fuzz_reference import TYPES, ULPS

ANYTHING = "biufr"


def unary(block):
    x = block.pick()
    forms = [
        "-{x}",
        "abs({x})",
        "np.sign({x})",
        "rise.square({x})",
        "np.logical_not({x})",
        "rise.clip({x}, 1, 3).astype(({x} + 1).dtype)",
    ]
    if x.kind == "f":
        forms += ["np.isnan({x})", "rise.isfinite({x})", "rise.isinf({x})", "rise.floor({x} / 2)", "np.ceil({x} / 3)"]
        forms += ["rise.rint({x} / 2)", "np.trunc({x} / 3)", "np.floor(np.sqrt(abs({x})))", "{x} % 3", "{x} // 2"]
    else:
        forms += ["~{x}", "{x} ** 3", "{x} >> 1", "{x} << 3", "{x} // 3", "{x} % 5"]
    return block.choice(*forms).format(x=x)


def rounded_half(block):
    """An intermediate that rounds or overflows, however it is fused."""
    x = block.cast(block.pick(), TYPES[block.choice("f16", "bf16")])
    return f"np.fmod({x} * {x.type}(107) * {x.type}(53) + {x}, {x.type}(7))"


def binary(block):
    x = block.pick()
    y = block.beside(x)
    forms = ["{} + {}", "{} - {}", "{} * {}"] * 4 + ["rise.maximum({}, {})", "np.minimum({}, {})", "np.fmax({}, {})"]
    forms += ["{} < {}", "{} == {}", "{} >= {}", "{} != {}", "np.logical_and({}, {})", "{} % {}", "np.fmod({}, {})"]
    if not any(each.kind == "f" or each.dtype == np.uint64 for each in (x, y)):
        forms += ["{} & {}", "{} | {}", "{} ^ {}", "{} // {}", "{} << {}", "{} >> {}", "np.gcd({} % 9, {} % 7)"]
    return block.choice(*forms).format(*block.choice((x, y), (y, x)))


def with_number(block):
    """A Python number is weak, whether it is a constant or an argument."""
    x = block.pick()
    number = block.choice(0, 1, 2, 3, -1, *[2.0, 0.0] * (x.dtype != TYPES["bf16"]))
    number = block.draft.input(number) if block.chance(0.4) else number
    return block.choice("{} + {}", "{} * {}", "{1} - {0}", "{} > {}", "np.maximum({}, {})").format(x, number)


def cast(block):
    return block.cast(block.pick(), TYPES[block.choice(*COMMON_TYPES)]).text


def where(block):
    x = block.pick(kinds=ANYTHING)
    other = f"rise.flip({x}, 0)" if x.kind == "r" else block.beside(x)
    return f"rise.where({block.beside(x)} > 0, {', '.join(map(str, block.choice((x, other), (other, x))))})"


def _slice(block, length):
    def end():
        return block.choice("", "", 1, -1, 2, block.random.randint(-length - 1, length + 1))

    return f"{end()}:{end()}:{block.choice('', '', '', -1, 2, -2, 3)}"


def _subscript(block, x):
    def entry(length):
        return block.choice(":", _slice(block, length), _slice(block, length), block.random.randint(-length, length))

    return [str(entry(length)) for length in x.shape[: block.random.randint(1, x.ndim)]]


def subscript(block):
    x = block.pick(1, ANYTHING)
    entries = _subscript(block, x)
    if block.chance(0.2):
        entries.insert(block.random.randint(0, len(entries)), block.choice("None", "..."))
    return f"{x}[{', '.join(entries)}]"


def rearranged(block):
    x = block.pick(1, ANYTHING)
    axis, order = block.random.randrange(x.ndim), block.random.sample(range(x.ndim), x.ndim)
    return block.choice(
        *(f"{x}.T", f"rise.transpose({x}, {order})", f"{x}.swapaxes({axis}, -1)", f"np.flip({x}, {axis})"),
        *(f"rise.roll({x}, {block.choice(1, -1, 2, 9)}, {axis})", f"np.repeat({x}, {block.choice(0, 2, 3)}, {axis})"),
        *(f"{x}.reshape(-1)", f"{x}.reshape({x}.shape[::-1])", f"rise.broadcast_to({x}, (2, *{x}.shape))"),
        *(f"rise.join({x})", f"rise.join({x}.T)", f"rise.tile({x}, 2)"),
    )


def split(block):
    x = block.pick(1, ANYTHING)
    return f"rise.split({x}, {block.choice(*(n for n in (1, 2, 3, 4, 8, 11, 32) if x.shape[0] % n == 0))})"


def slide(block):
    x = block.pick(1, ANYTHING)
    size = block.choice(1, 2, 3, 3, 5, (2, 3), (3, 3))
    return f"rise.slide({x}, {size}, {block.choice(1, 1, 2, 3)})"


def pad(block):
    x = block.pick(1, ANYTHING)
    width = block.choice(1, [(block.choice(0, 1, 2, 7), block.choice(0, 1, 4)) for _ in x.shape])
    mode = block.choice("constant", "constant", "edge", "reflect", "symmetric", "wrap")
    return f"rise.pad({x}, {width}, '{mode}'{f', constant_values={block.choice(0, 1)}' * (mode == 'constant')})"


def stencil(block):
    x = block.pick(1, "iuf")
    mode = block.choice("constant", "edge", "reflect", "wrap")
    padded = block.name(f"rise.pad({x}, {[(1, 1)] + [(0, 0)] * (x.ndim - 1)}, '{mode}')")
    left = block.name(f"{padded}[:-2] + {padded}[2:]")
    return f"{left} - {block.name(f'{x} * 2')}"


def joined(block):
    x = block.pick(1, ANYTHING)
    other = block.name(f"{x}[::-1]") if x.kind == "r" else block.cast(block.shaped(x.shape), x.dtype)
    axis = block.random.randrange(x.ndim)
    return block.choice(
        f"rise.stack([{x}, {other}], {axis})",
        f"np.concatenate([{x}, {other}], {axis})",
        f"rise.concatenate([{x}[1:], {other}[:0], {other}[:1], {x}[::2]])",
    )


def zipped(block):
    x = block.pick(1, ANYTHING)
    return f"rise.zip({x}, {block.along(x)})"


def field(block):
    x = block.find(lambda value: value.kind == "r") or block.records()
    name = block.choice(*x.dtype.names)
    return f"rise.unzip({x})[{name[1:]}]" if name[1:].isdigit() else f"{x}[{name!r}]"


def created(block):
    x = block.pick(1)
    table = block.draft.data.integers(0, 5, block.choice(*SHORT)).tolist()
    return block.choice(
        *(f"rise.arange({x}.shape[0])", f"rise.zeros_like({x})", f"rise.full({x}.shape, 2, {x.type})"),
        *(f"rise.asarray(np.array({table}, {x.type}))", "rise.linspace(0, 8, 5)", f"rise.tril({x})"),
    )


def reduction(block):
    x = block.pick(1)
    name = block.choice("sum", "sum", "sum", "max", "min", "any", "all", "prod", "argmax", "argmin")
    axis = block.choice(None, 0, -1, block.random.randrange(x.ndim), *[(0, -1)] * (not name.startswith("arg")))
    operand = f"np.sign({x})" if name == "prod" and x.kind == "f" else x
    return f"rise.{name}({operand}, axis={axis}{', keepdims=True' * block.chance(0.3)})"


def running_total(block):
    x = block.pick(1)
    return f"rise.cumsum({x}, axis={block.choice(None, 0, -1)})"


def product(block):
    x = block.pick(1)
    y = block.cast(block.shaped(x.shape[-1:] + block.shape(block.choice(0, 1, 1))), x.dtype)
    return block.choice(
        *(f"rise.matmul({x}, {y})", f"rise.dot({x}, {y})", f"rise.einsum('...k,kj->j...', {x}, {y})"),
        *(f"rise.matmul({x}.T, {x})", f"rise.einsum('ij,ij->j', {x}, {x})", f"rise.outer({x}[:3], {y}[:5])"),
        f"rise.max({x}[..., None] + {y}, axis=-2)",
    )


def product_of_halves(block):
    """Large enough for tensor cores, with computed operands. What follows it is an epilogue."""
    if block.repeats > 8:
        return product(block)
    m, k, n = (block.choice(*MIDDLE, *block.choice((), (1, 128, 129, 136))) for _ in range(3))
    half, batch = block.choice("f16", "bf16"), block.choice((), (), (), (2,))

    def operand(shape):
        x = block.fresh(shape, [half])
        forms = ["{x}", "{x}", "{x}[..., ::-1]", "abs({x}) - {t}(1)", "rise.roll({x}, 1, -2)", "{t}({x} == 0)"]
        return block.choice(*forms).format(x=x, t=x.type)

    a, b = operand((*batch, m, k)), operand((k, n))
    wide = block.choice(f"rise.f32({a}), rise.f32({b})", f"{a}, {b}")
    return f"np.fmod(rise.matmul({wide}), rise.{half}(64))" if block.chance(0.5) else f"rise.matmul({wide})"


def _index_shape(block):
    return block.shape(block.choice(0, 0, 1, 1, 2))


def gather(block):
    x = block.pick(1, ANYTHING)
    axis, shape = block.random.randrange(x.ndim), _index_shape(block)
    if block.chance(0.3):
        return f"rise.take({x}, {block.shaped(shape, 'i')}, {axis}, '{block.choice('wrap', 'clip')}')"
    if 0 in x.shape:
        raise IndexError
    entries = [":"] * axis + [block.index(f"{x}.shape[{axis}]", shape).text]
    if axis + 1 < x.ndim and block.chance(0.5):
        entries += ["...", block.index(f"{x}.shape[-1]", shape).text]
    return f"rise.asarray({x})[{', '.join(entries)}]"


def guarded_gather(block):
    x = block.pick(1)
    at = block.name(f"rise.i64({block.shaped(_index_shape(block), 'iu')}) * 3 - 2")
    inside = block.name(f"(({at} >= 0) & ({at} < {x}.shape[0])){'[..., None]' * (x.ndim - 1)}")
    return f"rise.where({inside}, rise.take({x}, {at}, 0), {x.type}(1))"


def unguarded_gather(block):
    x = block.pick(1)
    block.draft.may_fault = True
    return f"rise.take({x}, {block.shaped(_index_shape(block), 'i')}, {block.random.randrange(x.ndim)})"


def _updates(block, base, key):
    part = block.name(f"{base}[{key}]")
    if part.sample.size * block.repeats > 2500 or 0 in base.shape:
        raise IndexError
    return block.cast(block.beside(part), base.dtype)


def scatter(block):
    base = block.name(block.pick(1))
    shape = _index_shape(block)
    indices = [block.index(f"{base}.shape[{axis}]", shape).text for axis in range(block.random.randint(1, base.ndim))]
    key = f"({', '.join(indices)},)"
    operators = ["lambda a, b: a + b", "np.maximum", "np.minimum"]
    operators += ["lambda a, b: a ^ b", "lambda a, b: a + b + a * b", "np.multiply"] * (base.kind in "iu")
    return f"rise.scatter({block.choice(*operators)}, {base}, {key}, {_updates(block, base, key)})"


def update(block):
    base = block.name(block.pick(1))
    entries = _subscript(block, base)
    if block.chance(0.5):
        entries[-1] = block.index(f"{base}.shape[{len(entries) - 1}]", block.shape(block.choice(0, 0, 1))).text
    key = ", ".join(entries)
    return f"{base}.at[{key}].{block.choice('set', 'set', 'add', 'add', 'max')}({_updates(block, base, key)})"


def inexact(block):
    """An expression that rounds, and so may only be a result."""
    x = block.pick()
    name = block.choice(*ULPS, "divide", "divide", "sqrt", "mean", "mean", "mean", "var", "var")
    if name in ("mean", "var"):
        if not math.prod(x.shape) or x.dtype.itemsize == 8:
            raise ValueError
        return f"rise.{name}({x}, {block.choice(None, 0, -1)})"
    # Which zero a sum or a maximum gives is left open, so nothing may depend on its sign.
    return f"rise.divide({x}, abs({block.beside(x)}))" if name == "divide" else f"rise.{name}(abs({x}))"


WEIGHTS = {
    **{unary: 5, binary: 12, with_number: 4, cast: 3, where: 3, rounded_half: 0.5, created: 1.5},
    **{subscript: 5, rearranged: 6, split: 1.5, slide: 2.5, pad: 3, stencil: 2, joined: 2.5},
    **{zipped: 1.5, field: 3, reduction: 8, running_total: 2.5, product: 3, product_of_halves: 0.8},
    **{gather: 4, guarded_gather: 2.5, unguarded_gather: 2, scatter: 3, update: 4},
}
