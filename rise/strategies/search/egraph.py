"""The bridge to egglog, which holds the e-graph, matches the rules' left sides and keeps congruence.

Every term is entered under a number, as `(T n)`. egglog records each match in a relation; the rule's right side is
computed here, on terms that stand for the matched classes, and its results are unioned in.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, TypeAlias

from rise.hardware.targets import Target
from rise.ir.indexed import Prefix, Store
from rise.ir.lowered import Fused
from rise.ir.terms import Name, Term, Var
from rise.ir.traverse import postorder
from rise.ir.types import shape_of
from rise.rules.rule import Hole, Pattern, Rule
from rise.strategies.search.engine import Engine, Rows, open_engine
from rise.strategies.search.spellings import Equation, Spellings

# What a subterm field holds. Each is a node of the e-graph.
Node: TypeAlias = "Term | tuple[Term, ...] | None"


@dataclass(frozen=True)
class Budget:
    iterations: int = 30
    nodes: int = 6000
    """Beyond those of the term itself."""
    matches: int = 64
    """For each rule that does not descend."""
    forms: int = 6
    """How many equal spellings of a formula a rule is shown."""


DEFAULT_BUDGET = Budget()


class EGraph:
    def __init__(self, root: Term, rules: Sequence[Rule], target: Target, budget: Budget = DEFAULT_BUDGET) -> None:
        self._commands = ["(sort Term)", "(constructor T (i64) Term)"]
        self._rules, self._target, self._budget = rules, target, budget
        self._numbers: dict[Node, int] = {}
        self._nodes: list[Node] = []
        self._values: dict[Any, int] = {}
        self._constructors: set[str] = set()
        self._variables: dict[Rule, list[tuple[str, bool]]] = {}
        self._tried: dict[Rule, set[Term]] = defaultdict(set)
        self._members: dict[int, list[Node]] = {}
        self._oldest: dict[int, int] = {}
        self._class_of: dict[Node, int] = {}
        self.spellings = Spellings(budget.forms)
        self.iterations = 0
        self._seen: set[tuple[Any, ...]] = set()
        self._uses: Counter[Rule] = Counter()
        self.equations: list[Equation] = []
        self.exhausted: set[str] = set()
        """The rules that reached their limit of matches."""
        self._names = {*root.free, *(name for part in postorder(root) for name in part.bound)}
        self._add(root)
        for number, rule in enumerate(rules):
            self._declare(f"Match{number}", rule)
        with open_engine() as engine:
            self.stop_reason = self._saturate(engine)

    def __len__(self) -> int:
        return len(self._nodes)

    def terms(self) -> Iterator[Term]:
        """Oldest first, so that each comes after its children."""
        return (node for node in self._nodes if isinstance(node, Term))

    def class_of(self, term: Term) -> int:
        return self._class_of[term]

    def equals(self, term: Term) -> list[Term]:
        """The terms known to equal `term`, oldest first."""
        return self._members[self._class_of[term]]  # type: ignore[return-value]

    def _saturate(self, engine: Engine) -> str:
        # egglog's own limits are soft and it cannot be interrupted, so it takes one iteration at a time.
        most_nodes = len(self) + self._budget.nodes
        for _ in range(self._budget.iterations):
            self._commands.append("(run 1)")
            self.iterations += 1
            before = len(self.equations)
            for rule, term in list(self._matches(self._read(engine))):
                self._apply(rule, term)
                if len(self) > most_nodes:
                    self._read(engine)
                    growing = (rule for rule, _ in self._uses.most_common() if not rule.descends)
                    self.exhausted.update(rule.name for rule in islice(growing, 1))
                    return "node limit"
            if len(self.equations) == before:
                return "match limit" if self.exhausted else "saturated"
        self._read(engine)
        return "iteration limit"

    def _constructor(self, name: str, values: int, children: int) -> str:
        if name not in self._constructors:
            self._constructors.add(name)
            self._commands.append(f"(constructor {name} ({'i64 ' * values}{'Term ' * children}) Term)")
        return name

    def _head(self, head: type[Term]) -> tuple[str, list[str]]:
        """The constructor for a class of terms, and the fields that it takes: plain values, then subterms."""
        plain = [name for name in head.field_names() if name not in head.subterms]
        return self._constructor(f"N_{head.keyword}", len(plain), len(head.subterms)), [*plain, *head.subterms]

    def _list(self, items: Sequence[str]) -> str:
        return f"({self._constructor(f'List{len(items)}', 0, len(items))} {' '.join(items)})"

    def _value(self, value: Any) -> str:
        return str(self._values.setdefault(value, len(self._values)))

    def _add(self, root: Term) -> str:
        for term in postorder(root, children=lambda term: () if term in self._numbers else term.children):
            if term not in self._numbers:
                name, fields = self._head(type(term))
                parts = [(self._child if f in term.subterms else self._value)(getattr(term, f)) for f in fields]
                self._enter(term, f"({name} {' '.join(parts)})")
        return self._child(root)

    def _child(self, node: Node) -> str:
        if node not in self._numbers:
            assert not isinstance(node, Term)
            self._enter(node, self._list([self._child(term) for term in node or ()]))
        return f"(T {self._numbers[node]})"

    def _enter(self, node: Node, expression: str) -> None:
        self._numbers[node] = len(self._nodes)
        self._nodes.append(node)
        self._commands.append(f"(union (T {self._numbers[node]}) {expression})")

    def _declare(self, relation: str, rule: Rule) -> None:
        variables: dict[str, bool] = {}

        def text(pattern: Any, is_node: bool, path: str) -> str:
            if isinstance(pattern, Pattern):
                (name, fields), given = self._head(pattern.head), dict(pattern.fields)
                parts = [text(given.get(f, ...), f in pattern.head.subterms, f"{path}_{f}") for f in fields]
                return f"({name} {' '.join(parts)})"
            if is_node and isinstance(pattern, tuple):
                return self._list([text(part, True, f"{path}_{n}") for n, part in enumerate(pattern)])
            if pattern is ... or isinstance(pattern, Hole):
                variables[_variable(pattern, path)] = is_node
                return _variable(pattern, path)
            return (
                (self._add(pattern) if pattern is not None else self._child(None)) if is_node else self._value(pattern)
            )

        left = text(rule.left, True, "at")
        self._variables[rule] = list(variables.items())
        self._commands.append(
            f"(relation {relation} ({' '.join('Term' if node else 'i64' for node in variables.values())}))"
        )
        self._commands.append(f"(rule ((= matched {left})) (({relation} {' '.join(variables)})))")

    def _read(self, engine: Engine) -> Rows:
        """Runs the commands so far, and learns the classes. Each is known by the number of its oldest node."""
        tables = engine(self._commands, ["T", *(f"Match{number}" for number in range(len(self._rules)))])
        self._commands, self._members, self._oldest = [], defaultdict(list), {}
        self.spellings.refresh()
        for number, value in sorted(tables["T"]):
            eclass = self._oldest.setdefault(value, number)
            self._members[eclass].append(self._nodes[number])
            self._class_of[self._nodes[number]] = eclass
        return tables

    def _matches(self, tables: Rows) -> Iterator[tuple[Rule, Term]]:
        values = list(self._values)
        for number, rule in enumerate(self._rules):
            for row in tables[f"Match{number}"] if rule.name not in self.exhausted else ():
                columns = zip(self._variables[rule], row, strict=False)
                bound = {name: self._nodes[self._oldest[n]] if is_node else values[n] for (name, is_node), n in columns}
                for own in self._bindings(rule, bound):
                    if (key := (rule, *own.values())) not in self._seen:
                        self._seen.add(key)
                        yield rule, _instance(rule.left, own, "at")

    def _bindings(self, rule: Rule, bound: dict[str, Any]) -> Iterator[dict[str, Any]]:
        """For one match: the oldest term of each class, and then those with one formula respelled."""
        yield bound
        for name, is_node in self._variables[rule] if self.spellings else ():
            if is_node and isinstance(part := bound[name], Term) and is_formula(part, rule.left.head):
                yield from (bound | {name: form} for form in self.spellings.of(part))

    def node_of(self, term: Term) -> tuple[Any, ...]:
        """What congruent terms have in common."""
        plain = (value for name, value in term.fields().items() if name not in term.subterms)
        return type(term), *plain, *map(self.class_of, term.children)

    def _apply(self, rule: Rule, term: Term) -> None:
        tried = self._tried[rule]
        # Respelling what reads a schedule's own arrays could undo what they were made for, and so call for more.
        if term in tried or not (rule.descends or all(x in self._names for x in term.free if _is_array(x))):
            return
        if not rule.descends and self._uses[rule] >= self._budget.matches:
            self.exhausted.add(rule.name)
            return
        tried.add(term)
        for choice, result in enumerate(rule.apply(term, self._target)):
            # A new scan needs a kernel of its own, which only a rewrite before grouping can give it.
            if not rule.descends and _scans(result) - _scans(term):
                continue
            self._commands.append(f"(union {self._add(term)} {self._add(result)})")
            self._uses[rule] += 1
            self.equations.append(Equation(rule, term, result, choice))
            if not rule.descends:
                self.spellings.add(self.equations[-1])


def _is_array(name: Name) -> bool:
    return isinstance(name, Var) and name.memory is not None


def _scans(term: Term) -> set[Term]:
    return {part for part in postorder(term) if isinstance(part, Prefix)}


def is_formula(part: Term, parent: type[Term]) -> bool:
    """Whether it is what a pattern computes, and not how: an element, or fused stages."""
    return (isinstance(part, Store) and issubclass(parent, Fused)) or not shape_of(part.type)


def _variable(pattern: Any, path: str) -> str:
    return f"hole_{pattern.name.encode().hex()}" if isinstance(pattern, Hole) else path


def _instance(pattern: Any, bound: dict[str, Any], path: str) -> Any:
    if isinstance(pattern, Pattern):
        given = dict(pattern.fields)
        return pattern.head(*(_instance(given.get(f, ...), bound, f"{path}_{f}") for f in pattern.head.field_names()))
    if isinstance(pattern, tuple):
        return tuple(_instance(part, bound, f"{path}_{n}") for n, part in enumerate(pattern))
    return bound[_variable(pattern, path)] if pattern is ... or isinstance(pattern, Hole) else pattern
