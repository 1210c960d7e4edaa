"""The built-in rules."""

from __future__ import annotations

from collections.abc import Container, Sequence

from rise.hardware import PRIMITIVES
from rise.hardware.declarations import Contraction, Instruction
from rise.hardware.targets import Target
from rise.ir.errors import RiseTypeError, RiseValueError
from rise.ir.types import Type
from rise.rules.algebra import separation
from rise.rules.algebra import sums as algebra
from rise.rules.fusion import stencils
from rise.rules.rule import Rule
from rise.rules.schedule import chaining, folding, joining, rescaling, skipping, splitting, staging, teams, tiling
from rise.rules.schedule.primitives import rules_of

_PRODUCTS = folding, staging, chaining, rescaling, skipping
BUILT_IN = tuple(
    rule
    for family in (algebra, tiling, teams, *_PRODUCTS, splitting, joining, stencils, separation)
    for rule in family.RULES
)


def rules_for(
    target: Target, extra: Sequence[Rule | Instruction] = (), types: Container[Type] | None = None
) -> dict[str, Rule]:
    """The built-in rules that `target` can use, and `extra` rules or primitives, by name.

    Given a program's `types`, contractions of others are left out, unless an extra rule might bring those in.
    """
    primitives = [
        x
        for x in PRIMITIVES
        if extra or types is None or not isinstance(x, Contraction) or all(t in types for t in x.operands)
    ]
    found: dict[str, Rule] = {}
    for item in (*BUILT_IN, *primitives, *extra):
        if not isinstance(item, Rule | Instruction):
            raise RiseTypeError(f"rules= takes rules and primitives, not {type(item).__name__}")
        for rule in (item,) if isinstance(item, Rule) else rules_of(item) if item.runs_on(target) else ():
            if found.setdefault(rule.name, rule) is not rule:
                raise RiseValueError(f"two rules are named {rule.name}")
    return found
