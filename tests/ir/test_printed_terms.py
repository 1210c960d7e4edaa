"""Printing and parsing."""

import random
import re
from functools import reduce
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from ir_builders import fun, integers, op, read, same
from ir_generator import generated_term

from rise.ir import patterns
from rise.ir.errors import LimitError, ParseError
from rise.ir.indexed import Bind, Gen, Red, Store
from rise.ir.interpreter import evaluate
from rise.ir.limits import MAX_RANK, MAX_TERMS
from rise.ir.parser import parse
from rise.ir.sizes import Axis
from rise.ir.terms import Const, Idx, Lambda, Term, Tuple, Var, const, table
from rise.ir.types import F16, F32, I64, array_of

SAMPLES = re.findall(r"```rise\n(.*?)\n```", (Path(__file__).parents[2] / "docs/terms.md").read_text("utf-8"), re.S)
i, x = Axis("i", 4), Var("x", F32)
ADD = fun(lambda a, b: op("add", a, b), F32, F32)


@settings(derandomize=True, deadline=None, database=None, max_examples=150)
@given(st.integers(0))
def test_round_trip(seed):
    term = generated_term(seed)
    assert parse(str(term)) is term


@settings(derandomize=True, deadline=None, database=None)
@given(st.text(), st.integers(0, 2**32 - 1))
def test_any_name_and_any_bits(name, bits):
    term = Tuple((Var(name, F32), Const(F32, bits), Const(F16, bits >> 16)), (name, name + "a", name + "b"))
    assert parse(str(term)) is term


@pytest.mark.parametrize("text", SAMPLES)
def test_stored_samples_print_as_they_were_stored_and_multiply_matrices(text):
    term = parse(text)
    assert str(term) == text
    a, b = integers(40, 64, dtype=np.float16), integers(64, 32, dtype=np.float16)
    same(evaluate(term, a, b), (a @ b).astype(np.float32))


@pytest.mark.parametrize(
    ("term", "text"),
    [
        (
            Lambda((x,), op("multiply", op("subtract", x, op("subtract", x, -0.0)), np.inf)),
            "fun(x: f32) => (x - (x - f32(-0.0))) * f32(inf)",
        ),
        (Const(F32, 0x7FC00001), f"const(f32, {0x7FC00001})"),
        (table(np.uint8([[1, 2], [3, 4]])), "u8([[1, 2], [3, 4]])"),
        (Lambda((x,), Lambda((Var("x", I64),), x)), "fun(x: f32) => fun(x'2: i64) => x"),
        (
            Gen((i,), read(Var("a*/b", array_of((8,), F32)), 2 * i + 1)),
            "declare `a*/b`: [8]f32;\ngen(i < 4) => `a*/b`[2 * i + 1]",
        ),
    ],
)
def test_forms(term, text):
    assert str(term) == text
    assert parse(text) is term


def test_names_in_written_text_are_lexical():
    term = parse("fun(x: f32) => (gen(i < 2) => let x = index(i); x, x)  # a comment")
    same(evaluate(term, 1.5), (np.arange(2), np.float32(1.5)))


def test_a_new_class_needs_nothing_from_printer_or_parser(monkeypatch):
    monkeypatch.setattr(Term, "classes", dict(Term.classes))

    class Unrolled(Term, keyword="unrolled"):
        axis: Axis
        body: Term
        factors: tuple[int, ...] | None = None
        note: bytes = b""
        subterms = ("body",)

        def infer(self):
            return self.body.type

    term = Unrolled(i, Idx(i), (2, 1))
    assert str(term) == "unrolled(i < 4, factors=[2, 1]) => index(i)"
    assert parse(str(term)) is term


def stored(value, _):
    variable = Var("v", value.type)
    return Store((Bind((variable,), value),), op("add", variable, x))


CHAINS = {
    "doubling": (x, lambda t, _: op("add", t, t)),
    "sum": (x, lambda t, n: op("add", const(n, F32), t)),
    "maps": (Var("xs", array_of((4,), F32)), lambda t, _: patterns.Map(ADD, (t, t))),
    "gens": (Var("xs", array_of((4,), F32)), lambda t, _: Gen((i,), op("add", read(t, 3 - i), x))),
    "stored values": (x, stored),
    "stored bodies": (x, lambda t, n: Store((Bind((x,), op("add", x, n)),), t)),
    "shared by sibling binders": (
        x,
        lambda t, _: op("add", Red(ADD, (i,), t, x), Red(ADD, (i,), op("add", t, read(table(np.ones(4, "f")), i)), t)),
    ),
}


@pytest.mark.parametrize("name", CHAINS)
def test_long_chains_are_short_and_shallow(name):
    first, step = CHAINS[name]
    term = reduce(step, range(600), first)
    text = str(term)
    assert len(text) < 600 * 500
    assert parse(text) is term


def test_a_long_written_chain():
    assert evaluate(parse("fun(x: i64) => x" + " + x" * 2999), 1) == 3000


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "line 1, column 1: unexpected end"),
        ("fun(x: f32) =>\n  x $ x", r"line 2, column 5: unexpected '\$'"),
        ("fun(x: f32) =>\n  x + y", "line 2, column 7: y is not declared"),
        ("fun(x: f32) =>\n  x + i8(1)", r"line 2, column 5: add does not take \(f32, i8\)"),
        ("fun(x: f32) => x + 1", "needs its type"),
        ("fun(x: f33) => x", "column 8: expected a type"),
        ("fun(x: [4]f32) => split(x, 3)", "column 19: split: 3 does not divide"),
        ("fun(x: [4]f32) => split(x, 2, axis=true)", "expected a size"),
        ("fun(x: [4]f32) => split(x)", "split needs size"),
        ("fun(x: [4]f32) => map(x, x)", "expected Lambda"),
        ("index(n // 0)", "not positive"),
        ("u8(256)", "out of bounds"),
        ("const(u8, 256)", "not the bits"),
        ("f32([[1], [2, 3]])", "differ in length"),
        ("copy([], unknown) => f32(0)", "no primitive"),
    ],
)
def test_bad_text(text, message):
    with pytest.raises(ParseError, match=message):
        parse(text)


PAST_THE_LIMITS = {
    "terms": "x+" * (MAX_TERMS + 1),
    "brackets": "(" * 100_000,
    "bodies": "gen() => " * 2000 + "f32(0)",
    "rank": "fun(x: " + "[1]" * (MAX_RANK + 1) + "f32) => x",
    "doubled type": "let x = f32(0);" + "let x = (x, x);" * 60 + "x",
    "multiplied size": "index(1" + " * (a + b + c + d)" * 60 + ")",
    "nested size": "index(n" + " // m" * 2000 + ")",
}


@pytest.mark.parametrize("name", PAST_THE_LIMITS)
def test_limits(name):
    with pytest.raises(LimitError):
        parse(PAST_THE_LIMITS[name])


def mutated(text, chance):
    pieces = re.findall(r"\w+|\s+|=>|.", text)
    for _ in range(chance.randint(1, 2)):
        place, other = (
            chance.randrange(len(pieces)),
            chance.choice([*pieces, "none", "-1", "0", "[]", "()", "\0", "1e9"]),
        )
        alike = [piece for piece in pieces if piece.isalnum() == pieces[place].isalnum()] or pieces
        pieces[place] = chance.choice(["", other, pieces[place] + other, *chance.choices(alike, k=4)])
    return "".join(pieces)


def test_mutated_text_is_a_term_or_an_error_with_a_place():
    chance, accepted = random.Random(0), 0
    for text in [*SAMPLES, *(str(generated_term(seed, 8)) for seed in range(60))] * 15:
        try:
            term = parse(mutated(text, chance))
        except (ParseError, LimitError) as error:
            assert re.match(r"line \d+, column \d+: ", str(error))
        else:
            accepted += 1
            assert parse(str(term)) is term
    assert accepted
