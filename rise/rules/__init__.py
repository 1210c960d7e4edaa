"""The rule interface, and a file for each family of rules. The names here are those for rules on the index form."""

from rise.ir.build import cast, op, replace
from rise.ir.terms import const
from rise.rules.rule import Hole, Rule, like

__all__ = ["Hole", "Rule", "cast", "const", "like", "op", "replace"]
