"""Which subterms the printer names with `let`, and where, so that text is linear in the DAG and shallow."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from rise.ir.indexed import Read, Store
from rise.ir.syntax import BODY, DEEPEST_PRINTED
from rise.ir.terms import Idx, Name, Table, Term, Var
from rise.ir.traverse import postorder

SMALL = 4
"""A term of this many nodes is written out at each use."""
LONGEST_RUN = 6
"""How deep operands nest between one `=>` and the next."""
TALLEST = DEEPEST_PRINTED * 3 // 8


@dataclass(eq=False)
class Block:
    """A place for `let`s: the whole text, a subterm in which names are bound, or one line of a `Store`."""

    parent: Block | None = None
    bound: frozenset[Name] = frozenset()
    nesting: int = 0
    """How many terms surround it in the text."""
    in_store: bool = False
    depth: int = 0
    lets: list[Term] = field(default_factory=list)

    def inner(self, bound: tuple[Name, ...], nesting: int, in_store: bool = False) -> Block:
        return Block(self, frozenset(bound), nesting, in_store, self.depth + 1)


class Sharing:
    """The `let`s of one term: `top` holds the outermost, and `blocks[term, position]` those before a subterm."""

    def __init__(self, root: Term) -> None:
        self.top = Block()
        self.blocks: dict[tuple[Term, int], Block] = {}
        order = list(postorder(root, children=parts))
        named = _worth_naming(order) - {root}
        places = {root: (self.top, 0)}
        homes = []
        for term in reversed(order):
            block, nesting = places[term]
            if term in named:
                block = self._home(term, block)
                nesting = block.nesting
                homes.append((term, block))
            for child, inner in zip(parts(term), self._open(term, block, nesting + 1), strict=True):
                other, _ = places.get(child, (inner, 0))
                places[child] = _common(inner, other), nesting + 1
        for term, block in reversed(homes):
            block.lets.append(term)

    def _home(self, term: Term, block: Block) -> Block:
        """Where `term` is named, if `block` holds all of its uses: outside every binder that it does not depend on."""
        home = block
        while block.parent is not None and block.bound.isdisjoint(term.free):
            home = home if block.in_store else block.parent
            block = block.parent
        return home if home.nesting + TALLEST + SMALL < DEEPEST_PRINTED else self.top

    def _open(self, term: Term, block: Block, nesting: int) -> Iterator[Block]:
        """The block of each of `parts(term)`."""
        if isinstance(term, Store) and term.binds:
            for position, bound in enumerate([(), *(bind.variables for bind in term.binds)]):
                block = self.blocks[term, position] = block.inner(bound, nesting, in_store=True)
                yield block
            return
        for position, name in enumerate(_part_fields(term)):
            if name in term.scope or name == BODY:
                self.blocks[term, position] = block.inner(term.bound, nesting)
            yield self.blocks.get((term, position), block)


def parts(term: Term) -> tuple[Term, ...]:
    """The subterms as they are written: a `Store`'s lines are part of it."""
    return (*(bind.value for bind in term.binds), term.body) if isinstance(term, Store) else term.children


def _part_fields(term: Term) -> list[str]:
    return [name for name in term.subterms for _ in term.gather([name])]


def _worth_naming(order: list[Term]) -> set[Term]:
    uses = Counter(child for term in order for child in parts(term))
    subscripted = {term.array for term in order if isinstance(term, Read)}
    named: set[Term] = set()
    weights: dict[Term, int] = {}
    heights: dict[Term, int] = {}
    runs: dict[Term, int] = {}
    for term in order:
        below = parts(term)
        weights[term] = min(_own_weight(term) + sum(weights[child] for child in below), SMALL + 1)
        heights[term] = 1 + max((heights[child] for child in below), default=0)
        runs[term] = 0 if BODY in term.subterms else 1 + max((runs[child] for child in below), default=0)
        awkward = term in subscripted or runs[term] > LONGEST_RUN or heights[term] >= TALLEST
        if weights[term] > SMALL and (uses[term] > 1 or awkward):
            named.add(term)
            heights[term] = runs[term] = 0
    return named


def _own_weight(term: Term) -> int:
    match term:
        case Table():
            return SMALL + 1
        case Idx(value):
            return 1 + len(str(value)) // 16
        case Var():
            return 1
    return 1 + len(term.bound) // 4


def _common(a: Block, b: Block) -> Block:
    while a is not b:
        a, b = (a, b) if a.depth >= b.depth else (b, a)
        assert a.parent is not None
        a = a.parent
    return a
