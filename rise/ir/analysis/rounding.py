"""Which products are fused with the sum that takes them, and which are rounded first.

Code generation fuses each product that stands directly in a sum. A formula may be copied into several kernels, so
before that happens, every product that has any other use is wrapped in `rounded`. All its uses then see one value.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from rise.ir.build import items
from rise.ir.indexed import Bind, Gen, Loop, Read, Red, Store
from rise.ir.sizes import Axis
from rise.ir.terms import Cast, Const, Idx, Lambda, Op, Term, Tuple, Var
from rise.ir.traverse import postorder, rewrite
from rise.ir.types import F32, F64, scalar_of


def _is_float_operation(term: Term, *names: str) -> bool:
    return isinstance(term, Op) and term.name in names and term.type in (F32, F64)


def is_fusable(term: Term) -> bool:
    return _is_float_operation(term, "multiply")


def rounded(term: Term) -> Term:
    """`term`, in a form that no sum will fuse."""
    return Op("rounded", (term,)) if is_fusable(term) else term


def fused_place(term: Term) -> int | None:
    """Which operand of an addition or a subtraction is a product that takes no rounding of its own."""
    if not _is_float_operation(term, "add", "subtract"):
        return None
    return next((place for place in (1, 0) if is_fusable(term.children[place])), None)


@lru_cache(maxsize=256)
def summed_places(operator: Lambda) -> tuple[int, ...]:
    """The scalars of an element that `operator` adds to their totals, and uses for nothing else."""
    users = _users(operator.body)
    parts = zip(items(operator.body), *map(items, operator.params), strict=True)
    return tuple(
        place
        for place, (result, total, element) in enumerate(parts)
        if _is_float_operation(result, "add")
        and set(result.children) == {total, element}
        and len(users[element]) == 1
        and len(users[result]) <= 1
    )


def fused_places(operator: Lambda, element: Term) -> list[int]:
    """The scalars of a reduction's element that are products, and are fused with the sum into their totals."""
    return [place for place in summed_places(operator) if is_fusable(items(element)[place])]


def round_shared_products(store: Store) -> Store:
    """The stages of a whole program, with `rounded` on each product that a sum might fuse but must not."""
    terms = list(postorder(store))
    products = [term for term in terms if is_fusable(term) and not _is_exact(term)]
    if not products:
        return store
    flow = _Flow(store, terms)
    uses = {product: flow.uses(product) for product in products}
    shared = {product for product in products if [use.fusable for use in uses[product]] != [True]}
    # A product that is written twice may be one value too. Those that a reduction sums are left to tensor cores.
    spellings = {flow.spelling[product] for product in shared}
    shared.update(x for x in products if flow.spelling[x] in spellings and not isinstance(uses[x][0].user, Red))
    marked = {product for product in shared if any(use.may_be_summed for use in uses[product])}

    def rebuild(term: Term, children: list[Term]) -> Term:
        changed = term if tuple(children) == term.children else term.with_children(children)
        return rounded(changed) if term in marked else changed

    result = rewrite(store, rebuild, lambda _: None) if marked else store
    assert isinstance(result, Store)
    return result


def _is_exact(product: Term) -> bool:
    """Whether both factors were widened from types whose products need no rounding."""
    half = scalar_of(product.type).bytes // 2
    narrow = [scalar_of(factor.value.type) for factor in product.children if isinstance(factor, Cast)]
    return len(narrow) == 2 and all(x.bytes <= (half if x.kind == "f" else half // 2) for x in narrow)


def _users(root: Term) -> dict[Term, list[Term]]:
    users = defaultdict(list)
    for term in postorder(root):
        for child in term.children:
            users[child].append(term)
    return users


class _Use(NamedTuple):
    user: Term
    fusable: bool = False
    """Whether it is a sum that may take the product unrounded."""
    may_be_summed: bool = True
    """Whether it is a sum, or a later simplification might put one in its place."""


class _Flow:
    """Follows values through the stages that hold them."""

    def __init__(self, store: Store, terms: list[Term]) -> None:
        self.users = _users(store)
        self.formulas: dict[Term, Term] = {}
        self.holders: dict[Term, list[Var]] = defaultdict(list)
        for bind in terms:
            if isinstance(bind, Bind) and isinstance(bind.value, Gen) and not isinstance(bind.value.body, Loop):
                for variable, formula in zip(bind.variables, items(bind.value.body), strict=True):
                    self.formulas[variable] = formula
                    self.holders[formula].append(variable)
        loops = [term for term in terms if isinstance(term, Loop)]
        self.carried = {state for loop in loops if isinstance(loop.step, Store) for state in loop.step.body.children}
        self.thread_states = {state for loop in loops for state in loop.states if state.memory is None}
        self.spelling: dict[Term, int] = {}
        """The same number for formulas that differ only in their indices, or in where their stages end."""
        numbers: dict[object, int] = {}
        for term in terms:
            if isinstance(term, Read) and self.formulas.get(term.array) in self.spelling:
                self.spelling[term] = self.spelling[self.formulas[term.array]]
            else:
                self.spelling[term] = numbers.setdefault(self._outline(term), len(numbers))

    def _outline(self, term: Term) -> object:
        match term:
            case Idx():
                return Idx
            case Var() | Const():
                return term
            case Read(array):
                return array
            case Op(name, args):
                operands = [self.spelling[arg] for arg in args]
                return name, *(sorted(operands) if name in ("add", "multiply") else operands)
            case Cast(value, to):
                return to, self.spelling[value]
        return term

    def uses(self, product: Term) -> list[_Use]:
        values = postorder(product, children=self._reads)
        return [use for value in values for use in self._own_uses(value)] or [_Use(product, False, False)]

    def _reads(self, value: Term) -> list[Term]:
        return [user for variable in self.holders[value] for user in self.users[variable] if isinstance(user, Read)]

    def _own_uses(self, value: Term) -> Iterator[_Use]:
        for variable in self.holders[value]:
            # Blocking in time puts the next step's formulas after a state's.
            stored = (user for user in self.users[variable] if not isinstance(user, Read))
            yield from (_Use(user, False, variable in self.carried) for user in stored)
        for user in self.users[value]:
            if isinstance(user, Tuple):
                places = [place for place, item in enumerate(user.items) if item is value]
                yield from (use for outer in self.users[user] for n in places for use in self._use(value, outer, n))
            else:
                yield from self._use(value, user, 0)

    def _use(self, value: Term, user: Term, place: int) -> Iterator[_Use]:
        match user:
            case Op("add" | "subtract" as name, args):
                # Equal products must cancel.
                cancels = name == "subtract" and all(map(self._is_product, args))
                yield _Use(user, not cancels and not self._is_repeated(value, user))
            case Op(name):
                yield _Use(user, False, name == "where")
            case Red(operator) if place in summed_places(operator):
                yield _Use(user, True)
            case Red(operator):
                yield _Use(user, False, any(_is_float_operation(x, "add", "subtract") for x in postorder(operator)))
            case Gen() if self.holders[value]:
                pass
            case _:
                yield _Use(user, False, isinstance(user, Loop))

    def _is_repeated(self, product: Term, total: Term) -> bool:
        """Whether one product serves the sums along an axis that it lacks. It is then computed outside their loop."""
        lacking = (name for name in total.free - product.free if isinstance(name, Axis) and name.extent != 1)
        return bool(list(lacking)) and self.thread_states.isdisjoint(product.free)

    def _is_product(self, term: Term) -> bool:
        while isinstance(term, Read) and term.array in self.formulas:
            term = self.formulas[term.array]
        return is_fusable(term)
