"""What people type, on the command line and in printed terms, means what they meant or is refused."""

import math

import numpy as np
import pytest

import rise
from rise.tools.command.arguments import argument, arguments_for


def options(*, bare, exact=True, hinted: "bool | None" = None, maybe=None, mode="edge", n=1, rate=0.5, size=(1, 1)):
    pass


def given(word):
    name = word.partition("=")[0]
    return arguments_for(options, [word] if name == "bare" else [word, "bare=0"])[1][name]


@pytest.mark.parametrize(
    ("word", "value"),
    [
        *((f"exact={no}", False) for no in ("no", "NO", "off", "0", "False", " false")),
        ("hinted=no", False),
        ("exact=yes", True),
        ("hinted=None", None),
        ("bare=false", False),
        ("mode=no", "no"),
        ("maybe=relu", "relu"),
        ("bare='no'", "no"),
        ("mode=007", "007"),
        ("n=1_000", 1000),
        ("rate=1e-05", 1e-05),
        ("rate=10.05", 10.05),
        ("rate=-inf", -math.inf),
        ("size=128,128", (128, 128)),
        ("bare=(1,500)", (1, 500)),
    ],
)
def test_constants(word, value):
    assert (given(word), type(given(word))) == (value, type(value))


@pytest.mark.parametrize(
    "word",
    [
        *("exact=flase", "exact=", "exact='no'", "exact=2", "hinted=nope", "n=no"),
        *("n=1,000", "n=1,500", "bare=1,500", "n=010", "n=1 000", "n=1'000", "n=1.000.000", "rate=0,5"),
        *("size=(1,000)", "bare=(no,yes)", "bare={'exact':false}"),
    ],
)
def test_constants_that_are_refused(word):
    with pytest.raises(rise.RiseError, match=word.split("=")[0]):
        given(word)


@pytest.mark.parametrize("word", ["bare=no", "bare=flase", "maybe=off", "maybe=none", "n=nope"])
def test_a_word_is_never_true(word):
    assert given(word) == word.split("=")[1]
    with pytest.raises(rise.RiseError, match="write true or false"):
        bool(given(word))


def test_a_word_serves_as_text():
    def padded(x, *, mode, dtype, precision):
        return rise.matmul(rise.pad(x, 1, mode), x[:1].repeat(4), precision=precision).astype(dtype)

    args, keywords = arguments_for(padded, ["f32[2]", "mode=edge", "dtype=float64", "precision=tf32"])
    assert rise.program(padded).evaluate(np.float32([1, 2]), **keywords) == 6
    assert rise.program(padded).compile(*args, **keywords).plan.result_type.name == "f64"


@pytest.mark.parametrize(
    "text",
    [
        "f32[1,000]",
        "f32[4,096]",
        "f32[00]",
        "f32[True]",
        "{a: i8[1,000]}[2]",
        "1,500",
        "0,5",
        "(1,000.5)",
        "f32[1.000]",
    ],
)
def test_arguments_that_are_refused(text):
    with pytest.raises(rise.RiseError):
        argument(text)


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_a_term_from_another_editor(end):
    text = "# twice\nfun(x: f32) =>\n  x  # a comment\n  * f32(2.0)\n"
    assert rise.parse("\ufeff" + text.replace("\n", end)) is rise.parse("fun(x: f32) => x * f32(2.0)")


@pytest.mark.parametrize("text", ["i32([1,000])", "f32([1,000.5])", "fun(x: [010]f32) => x", "bool(no)", "bool(0)"])
def test_terms_that_are_refused(text):
    with pytest.raises(rise.ParseError, match="line 1"):
        rise.parse(text)


def test_a_word_for_fuse():
    with pytest.raises(rise.RiseError, match="fuse= is True or False"):
        rise.program(lambda x: x).compile(np.ones(2), fuse="no")


def test_a_parsed_name_is_a_plain_string():
    """Equal terms are one object, so anything else would reach the cache keys of traced programs."""
    assert repr(rise.parse("fun(unusual: f32) => unusual").params[0].name) == "'unusual'"
