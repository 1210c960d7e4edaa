"""The reference interpreter: what every term means, in NumPy. It shares no code with the normaliser.

scalars, deferred, leaves   values: operations, arrays that are never built, and batches of arrays
schedule, scope             what is evaluated when, and the meaning of the scalar terms
views, reductions, loops,   the meaning of the other terms
scatters, tiles
"""

from __future__ import annotations

from functools import lru_cache
from typing import Any

import numpy as np

from rise.ir import traverse, values
from rise.ir.errors import LimitError, RiseTypeError, RiseValueError, ScheduleError
from rise.ir.faults import fault_error
from rise.ir.interpreter import loops, reductions, scatters, tiles, views  # noqa: F401 (they register meanings)
from rise.ir.interpreter.leaves import Leaf, flatten, unflatten
from rise.ir.interpreter.schedule import Scheduler
from rise.ir.interpreter.scope import Scope
from rise.ir.patterns import Index, Provided, Scatter
from rise.ir.terms import Condition, Lambda, Term, Tuple
from rise.ir.types import FunctionType, element_of, leaf_types, shape_of


def evaluate(term: Term, *args: Any) -> Any:
    """The result of a function on these arguments, or the value of any other closed term."""
    if not isinstance(term, Term):
        raise RiseTypeError(f"expected a term, found a {type(term).__name__}")
    conditions, scheduler = _prepared(term)
    params, body = (term.params, term.body) if isinstance(term, Lambda) else ((), term)
    if len(args) != len(params):
        raise RiseTypeError(f"the term takes {len(params)} arguments, but was given {len(args)}")
    arrays = {param: values.leaves_of(arg, param.type) for param, arg in zip(params, args, strict=True)}
    sizes = values.bind_sizes(
        (shape_of(leaf) for param in params for leaf in leaf_types(param.type)),
        (array.shape for leaves in arrays.values() for array in leaves),
    )
    values.check_conditions(conditions, sizes)
    scope = Scope(scheduler, sizes)
    names = {param: unflatten(param.type, map(Leaf, leaves)) for param, leaves in arrays.items()}
    with np.errstate(all="ignore"):
        try:
            leaves = flatten(scope.bind(names.items()).run(body))
        except RecursionError:
            raise LimitError("the term's binders nest too deeply to evaluate") from None
        if any(leaf.fault is not None and leaf.fault.any() for leaf in leaves):
            raise fault_error(_possible_causes(term))
        if [leaf.shape for leaf in leaves] != [scope.shape(type_) for type_ in leaf_types(body.type)]:
            raise ScheduleError(f"the term gives only a tile of its result {body.type}")
        return values.assemble(body.type, [np.array(leaf.array, order="C") for leaf in leaves])


def _possible_causes(root: Term) -> set[str]:
    terms = list(traverse.postorder(root))
    subscripted = any(isinstance(term, Index | Scatter) for term in terms)
    causes = {term.cause for term in terms if isinstance(term, Provided)}
    return causes | {"index"} if subscripted or not causes else causes


@lru_cache(maxsize=8)
def _prepared(root: Term) -> tuple[list[Condition], Scheduler]:
    """What is the same each time that a term is evaluated."""
    if root.free:
        raise RiseValueError(f"the term has no value for {', '.join(sorted(name.name for name in root.free))}")
    for term in traverse.postorder(root):
        for data in term.children if isinstance(term, Lambda | Tuple) else (term,):
            if isinstance(element_of(data.type), FunctionType):
                raise RiseTypeError("a function can only be a whole program, or the argument of a pattern")
    return traverse.conditions(root), Scheduler()
