"""Walks over term DAGs. None recurses along a chain of operations, so long programs are safe."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator

from rise.ir.terms import Condition, Term


def postorder(*roots: Term, children: Callable[[Term], Iterable[Term]] = lambda term: term.children) -> Iterator[Term]:
    """Each distinct term once, after its children."""
    seen: set[Term] = set()
    stack: list[tuple[Term | None, Iterator[Term]]] = [(None, iter(roots))]
    while stack:
        for child in stack[-1][1]:
            if child not in seen:
                seen.add(child)
                stack.append((child, iter(children(child))))
                break
        else:
            term = stack.pop()[0]
            if term is not None:
                yield term


def needs(term: Term) -> tuple[Term, ...]:
    """What can be evaluated before `term`, in its own scope.

    That is its children, except that where it binds names, it is the largest subterms that do not use them.
    """
    if not term.scope:
        return term.children
    if "needs" not in term.__dict__:
        found = list(term.gather(name for name in term.subterms if name not in term.scope))
        bound = frozenset(term.bound)
        inside = postorder(*term.gather(term.scope), children=lambda t: () if bound.isdisjoint(t.free) else needs(t))
        term.__dict__["needs"] = (*found, *(t for t in inside if bound.isdisjoint(t.free)))
    return term.__dict__["needs"]  # type: ignore[no-any-return]


def rewrite(root: Term, rebuild: Callable[[Term, list[Term]], Term], stop: Callable[[Term], Term | None]) -> Term:
    """Rebuilds `root` from the leaves up. Where `stop` gives a term, that replaces the whole subterm."""
    done: dict[Term, Term] = {}

    def children(term: Term) -> Iterable[Term]:
        replacement = stop(term)
        if replacement is None:
            return term.children
        done[term] = replacement
        return ()

    for term in postorder(root, children=children):
        if term not in done:
            done[term] = rebuild(term, [done[child] for child in term.children])
    return done[root]


def conditions(*roots: Term) -> list[Condition]:
    """What a call must check of its symbolic sizes."""
    return list(dict.fromkeys(c for term in postorder(*roots) for c in term.conditions() if c.decided() is None))
