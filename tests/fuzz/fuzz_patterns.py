"""The patterns that take a function, whose body is generated in turn; and whole programs."""

import itertools
import math
from contextlib import suppress
from dataclasses import replace

import fuzz_vocabulary
import numpy as np
from fuzz_blocks import REFUSALS, Block, Draft
from fuzz_cases import Case, quietly
from fuzz_reference import TYPES, Undecided, some_element
from fuzz_vocabulary import ANYTHING

# In lines. Most programs are short, since the time to compile one grows with its kernels.
SHORT_PROGRAM, LONG_PROGRAM = 20, 60


def _packed(block, texts):
    """A tuple or a record, as a function of its items."""
    if len(texts) == 1 and block.chance(0.9):
        return "{}"
    if block.chance(0.3):
        return "{{" + ", ".join(f"'{name}': {{}}" for name in "pqr"[: len(texts)]) + "}}"
    return "({}, ({}, {}))" if len(texts) == 3 and block.chance(0.5) else f"({'{}, ' * len(texts)})"


def _results(body, *_):
    others = [body.choice(*body.values, body.pick(kinds=ANYTHING)) for _ in range(body.choice(0, 0, 0, 1, 2))]
    values = [body.values[-1], *others]
    return _packed(body, values).format(*values)


def mapped(block):
    xs = block.pick(1, ANYTHING)
    depth = block.choice(1, 1, 1, min(2, xs.ndim), xs.ndim)
    arrays = [xs, *(block.along(xs, depth) for _ in range(block.choice(0, 0, 1, 2)))]
    elements = [array.sample for array in arrays]
    for _ in range(depth):
        elements = [some_element(element) for element in elements]
    f = block.function(elements, math.prod(xs.shape[:depth]), _results)
    return f"rise.map({f}, {', '.join(map(str, arrays))}{f', depth={depth}' * (depth > 1)})"


def generated(block):
    like, rank = block.pick(1, ANYTHING), block.choice(1, 1, 2)
    shape = like.shape[:rank]
    f = block.function([np.int64(0)] * len(shape), math.prod(shape), _results)
    return f"rise.generate({f}, {like}.shape[:{rank}])"


def _next_state(body, old, latest):
    """A value of the type of `old`."""
    same = [value for value in body.values if value.shape == old.shape and value.kind != "r"]
    if body.chance(0.15):
        return body.cast(body.choice(*same), old.dtype)
    if latest.shape not in (old.shape, ()):
        digests = ["rise.sum(rise.i32({x} > 0))", "rise.sum(({x} > 0).ravel() * rise.arange({x}.size))"]
        digests += [f"{{x}}[{'-1, ' * latest.ndim}]"] * (0 not in latest.shape)
        latest = body.name(body.choice(*digests).format(x=latest))
    new = body.cast(latest, old.dtype)
    if old.kind == "b":
        return f"{old} ^ {new}"
    shifted = body.choice(old, old, old, *[f"{old}[::-1]", f"rise.roll({old}, 1, 0)"] * bool(old.ndim))
    if old.kind != "f":
        return body.choice(f"{shifted} * 3 + {new}", f"{shifted} + {new}", f"{new} - {shifted}")
    total = body.name(body.choice(f"{shifted} + {new}", f"{new} - {shifted}"))
    return f"np.fmod({total}, {old.type}(7))"


def _loop(block, elements, steps):
    """The step of a loop, and its first state."""
    first = [block.shaped(block.choice((2,), (3,), (5,), (2, 3))) if block.chance(0.2) else block.pick()]
    first += [block.choice(block.pick, lambda: block.shaped(first[0].shape))() for _ in range(block.choice(0, 0, 1, 2))]
    first = [block.name(f"{value.type}(1)") if block.chance(0.25) else value for value in first]
    form = _packed(block, first)
    init = block.name(form.format(*first))

    def result(body, *_):
        states, latest = body.values[: len(first)], body.find(lambda value: value.kind != "r") or body.values[0]
        return form.format(*(_next_state(body, state, body.choice(latest, latest, body.pick())) for state in states))

    return block.function([init.sample, *elements], steps, result), init


def folded(block):
    xs = block.pick(1, ANYTHING)
    xs = xs if xs.shape[0] < 40 or block.chance(0.1) else block.name(f"{xs}[:5]")
    f, init = _loop(block, [some_element(xs.sample)], xs.shape[0])
    return f"rise.{block.choice('fold', 'fold', 'accumulate')}({f}, {xs}, {init})"


def _stops(body, _):
    x = body.find(lambda value: value.kind != "r")
    return f"rise.sum(rise.i32({x} > 1)) % 3 == 1" if x.ndim else f"{x} > 1"


def iterated(block):
    times = block.choice(0, 1, 2, 3, 3, 4, 5)
    if block.chance(0.4):
        times = block.draft.input(times - 1) if block.chance(0.3) else f"{block.shaped((), 'iu')} % 5"
    f, init = _loop(block, [], 4)
    until = f", until={block.function([init.sample], 4, _stops)}" if block.chance(0.4) else ""
    return f"rise.iterate({f}, {init}, {times}{until})"


def _regrouped(block, operator, xs, identity):
    if xs.shape[0] * block.repeats > 2500:
        raise ValueError
    return f"rise.{block.choice('reduce', 'reduce', 'scan')}(lambda a, b: {operator}, {xs}, {identity})"


def _lowest(x):
    return f"{x.type}({'-np.inf' if x.kind == 'f' else 0 if x.kind == 'b' else np.iinfo(x.dtype).min})"


def _filled(x, scalar):
    return f"rise.full({x}.shape[1:], {scalar}, {x.type})"


def combined(block):
    """Of numbers, or of rows."""
    xs = block.pick(1, "iuf")
    monoids = [("a + b", 0), ("b + a", 0), ("np.maximum(a, b)", _filled(xs, _lowest(xs)))]
    monoids += [("rise.where(b != 0, b, a)", _filled(xs, 0)), ("rise.where(a != 0, a, b)", _filled(xs, 0))]
    monoids += [("a * b", 1), ("a ^ b", 0), ("a + b + a * b", 0)] * (xs.kind != "f")
    operator, identity = block.choice(*monoids)
    return _regrouped(block, operator, xs, identity)


def combined_tuples(block):
    x = block.pick(1, "iu")
    y, z = block.cast(block.shaped(x.shape), x.dtype), block.along(x)
    z = z if z.kind in "iuf" else y
    zero, one = _filled(x, 0), _filled(x, 1)
    operator, second, identity = block.choice(
        ("(a[0] * b[0], a[1] * b[0] + b[1])", y, f"({one}, {zero})"),
        ("(a[0] | b[0], rise.where(b[0] != 0, b[1], a[1] + b[1]))", y, f"({zero}, {zero})"),
        ("(a[0] + b[0], np.maximum(a[1], b[1]))", z, f"(0, {_filled(z, _lowest(z))})"),
        ("(a[0] + b[0], rise.where(b[1] != 0, b[1], a[1]))", z, f"({zero}, {_filled(z, 0)})"),
        ("a + b[0] * b[1]", y, "0"),
    )
    return _regrouped(block, operator, block.name(f"rise.zip({x}, {second})"), identity)


def combined_matrices(block):
    """The elements of the state depend on each other, and the operator does not commute."""
    order = block.choice(2, 2, 3, 9)
    xs = block.cast(block.shaped((*block.shape(1), order, order), "iu"), TYPES["i32"])
    return _regrouped(block, "a @ b", xs, f"rise.eye({order}, dtype=rise.i32)")


WEIGHTS = {mapped: 14, generated: 4, folded: 9, iterated: 7, combined: 4, combined_tuples: 3, combined_matrices: 0.7}


def generate(seed):
    """The program with this number."""
    attempts = itertools.count(seed << 8)
    while True:
        case = _case(Draft(next(attempts), fuzz_vocabulary.WEIGHTS | WEIGHTS))
        if case.body.count("\n") < (LONG_PROGRAM if seed % 8 == 0 else SHORT_PROGRAM):
            with suppress(Undecided):
                case.meaning()
                return case


def _case(draft):
    block = Block(draft)
    with quietly():
        while not block.values:
            block.grow(block.choice(1, 2, 2, 3, 3, 4, 6))
        result = _results(block)
        if block.chance(0.12):
            result = f"{result}, {_rounded(block)}"
    case = Case("\n".join([*block.lines, f"return {result}"]), draft.inputs, draft.may_fault).pruned()
    shapes = [np.shape(each.values) for each in case.inputs.values()]
    # A kernel is planned for large symbolic sizes, and so its grid may be too large to emulate often.
    most = 1 if "def " in case.body else 2
    lengths = sorted({n for shape in shapes for n in shape if n > 1 and all(s.count(n) <= most for s in shapes)})
    symbolic = block.choice(*lengths) if lengths and block.chance(0.2) else None
    return replace(case, symbolic=symbolic)


def _rounded(block):
    try:
        text = fuzz_vocabulary.inexact(block)
        block.run(text)
    except REFUSALS:
        return "()"
    return block.lines.pop()
