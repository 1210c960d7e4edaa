"""Calls of primitives that one thread executes, and the 32-bit words in which they take narrow elements."""

from __future__ import annotations

from functools import cached_property

from rise.ir import sizes
from rise.ir.errors import RiseTypeError
from rise.ir.lowered import Primitive
from rise.ir.terms import Term, Var, applied, expect
from rise.ir.types import BOOL, SCALAR_TYPES, Memory, ScalarType, Type, array_of, scalar_of, shape_of

WORD = SCALAR_TYPES["u32"]


def per_word(scalar: ScalarType) -> int:
    return max(WORD.bytes // scalar.bytes, 1)


class Call(Term, keyword="call"):
    """`primitive.element` of these scalars."""

    primitive: Primitive
    args: tuple[Term, ...]
    subterms = ("args",)

    def infer(self) -> Type:
        return applied(self.keyword, self.primitive.element, *(arg.type for arg in self.args))


class Word(Term, keyword="word"):
    """The bits of narrow scalars side by side, the first in the lowest place."""

    items: tuple[Term, ...]
    subterms = ("items",)

    def infer(self) -> Type:
        types = {item.type for item in self.items}
        if len(types) != 1 or not all(isinstance(x, ScalarType) and x.bytes * len(self.items) == 4 for x in types):
            raise RiseTypeError("word: needs four bytes, in scalars of one type")
        return WORD


class Part(Term, keyword="part"):
    """One of the scalars of a `Word`."""

    word: Term
    position: int
    scalar: ScalarType
    subterms = ("word",)

    def infer(self) -> Type:
        expect(self.keyword, "the word", self.word.type, WORD)
        if not 0 <= self.position < WORD.bytes // self.scalar.bytes:
            raise RiseTypeError(f"part: a word has no {self.scalar} number {self.position}")
        return self.scalar


class Words(Term, keyword="words"):
    """A global array seen as the whole `Word`s of its rows. It moves no data."""

    array: Var
    subterms = ("array",)

    def infer(self) -> Type:
        if not lies_in_words(self.array):
            raise RiseTypeError("words: needs a global array of narrow elements, whose rows are aligned")
        *outer, last = shape_of(self.array.type)
        return array_of((*outer, last // per_word(scalar_of(self.array.type))), WORD)

    @cached_property
    def memory(self) -> Memory:
        own, count = self.array.memory, per_word(scalar_of(self.array.type))
        assert own is not None
        return Memory("global", (*(stride // count for stride in own.strides[:-1]), 1), own.alignment)


def lies_in_words(array: Term) -> bool:
    if not isinstance(array, Var) or not (memory := array.memory) or memory.space != "global" or not memory.strides:
        return False
    count = per_word(scalar_of(array.type))
    aligned = memory.alignment % WORD.bytes == 0 and all(sizes.divisor_of(x) % count == 0 for x in memory.strides[:-1])
    # A bool's byte need not be 0 or 1.
    narrow = count > 1 and scalar_of(array.type) is not BOOL
    return narrow and aligned and memory.strides[-1] == 1 and memory.group_stride == 0
