"""Writes rules.md from the rule registry. `make docs` runs it."""

import inspect
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

from rise.hardware import PRIMITIVES
from rise.hardware.declarations import Instruction
from rise.hardware.targets import TARGETS
from rise.rules.registry import BUILT_IN
from rise.rules.rule import Rule
from rise.rules.schedule.primitives import rules_of
from rise.rules.schedule.staging import stage_padded

PAGE = Path(__file__).with_name("rules.md")

INTRODUCTION = """\
<!-- `make docs` writes this page from the rules' docstrings. Edit those. -->

# The built-in rules

Each rule is an equation between [terms](terms.md), used from left to right. Its name is what a derivation prints and
what a [strategy](strategies.md) takes. [Extending rise](extending.md) says how to add your own.

| Notation | Meaning |
|---|---|
| `gen(I, e)` | the array of `e` over the axes `I`; `i` is one axis, and `I J` two lists of them |
| `red(K, x, z)` | the reduction of `x` over the axes `K`, starting from `z` |
| `@L` | one unit of level `L` computes it: program, grid, block, team, warpgroup, warp or thread |
| `fragment(I, e)` | a `gen` whose elements stay in registers |
| `C[s]` | a formula with `s` in it |
| `store t = s; e` | `s` is written to memory as `t`, for `e` to read |

The other names are [low-level patterns](architecture.md#the-low-level-patterns). A rule marked † might apply without
end, so each search gives it a budget."""


def page() -> str:
    return "\n\n".join([INTRODUCTION, *_families(), *_primitives()]) + "\n"


def _families() -> Iterator[str]:
    families = defaultdict(list)
    for rule in BUILT_IN:
        families[inspect.getmodule(rule.right)].append(rule)
    for module, rules in families.items():
        yield f"## {module.__name__.rpartition('.')[2].capitalize()}"
        yield inspect.getdoc(module)
        yield markdown_table(["Rule", "Equation"], ([_name(rule), _equation(rule)] for rule in rules))


def _primitives() -> Iterator[str]:
    alike = defaultdict(list)
    for primitive in PRIMITIVES:
        for rule in rules_of(primitive):
            alike[_targets(primitive), _equation(rule)].append(_name(rule))
    yield "## Primitives"
    yield "These follow from the instructions' declarations. A product's rule is named after the types of its factors."
    yield markdown_table(["Rules", "Targets", "Equation"], ([", ".join(names), *key] for key, names in alike.items()))
    yield "A primitive of yours with an [`Opaque`](extending.md#for-a-warp) factor brings one more."
    yield markdown_table(["Rule", "Equation"], [[_name(stage_padded), _equation(stage_padded)]])


def _targets(primitive: Instruction) -> str:
    generations = [generation for generation in range(min(TARGETS), 1000) if generation in primitive.generations]
    return f"sm_{generations[0]} and later" if 999 in generations else ", ".join(f"sm_{n}" for n in generations)


def _name(rule: Rule) -> str:
    return f"`{rule.name}`" + " †" * (not rule.descends)


def _equation(rule: Rule) -> str:
    """The formula as code, and then its condition and the rest of the docstring as words."""
    formula, condition = _split(rule.equation)
    remarks = (inspect.getdoc(rule.right) or "").partition("\n")[2].split()
    return "<br>".join(filter(None, [f"`{formula}`", condition, " ".join(remarks)]))


def _split(equation: str) -> tuple[str, str]:
    """At the first comma outside brackets."""
    depth = 0
    for position, character in enumerate(equation):
        depth += (character in "([") - (character in ")]")
        if character == "," and not depth:
            return equation[:position], equation[position + 1 :].strip()
    return equation, ""


def markdown_table(headings: list[str], rows: Iterable[list[str]]) -> str:
    lines = ["| " + " | ".join(cell.replace("|", "\\|") for cell in row) + " |" for row in (headings, *rows)]
    return "\n".join([lines[0], "|---" * len(headings) + "|", *lines[1:]])


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
