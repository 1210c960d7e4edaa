"""A trace stays current until something that its function read has changed."""

import functools
import logging
import types
import weakref

import numpy as np
import pytest

import rise
from rise.lang.captured.guard import Guard
from rise.lang.trace import Argument, trace

PRELUDE = """
import dataclasses, functools, types
import numpy as np
import rise

class Base:
    shift = 1
    def scale(self): return self.k * K
class Model(Base):
    def __init__(self): self.k, self.unread = 2, 0
    def __call__(self, x): return x * self.scale() + self.shift
    @property
    def twice(self): return 2 * self.k

@dataclasses.dataclass(slots=True)
class Slots: k: int = 2

K, UNREAD, model, slots, options = 5, 0, Model(), Slots(), types.SimpleNamespace(k=2)
items, table, small, large = [1, [2]], {"k": 2}, np.ones(3), np.full(5000, np.nan)
settings = types.ModuleType("settings"); settings.k = 2

def helper(x, k=2, *, j=3): return x * K * k * j
def closure():
    k = 2
    def change():
        nonlocal k
        k += 1
    return (lambda x: x * k), change
enclosed, change = closure()
inner = rise.program(helper)
"""

CHANGES = [
    ("lambda x: x * K", "K = 10"),
    ("lambda x: x * K", "K = 5.0"),
    ("lambda x: x * K", "del K"),
    ("lambda x: x.map(lambda a: a * K)", "K = 10"),
    ("lambda x: abs(x)", "abs = np.sin"),
    ("lambda x: helper(x)", "K = 10"),
    ("lambda x: helper(x)", "helper = np.sin"),
    ("lambda x: helper(x)", "helper.__defaults__ = (3,)"),
    ("lambda x: helper(x)", "helper.__kwdefaults__['j'] = 4"),
    ("lambda x: inner(x)", "K = 10"),
    ("functools.partial(helper, k=small)", "small[0] = 2"),
    ("enclosed", "change()"),
    ("lambda x: x * items[1][0]", "items[1][0] = 3"),
    ("lambda x: x * len(items)", "items.append(3)"),
    ("lambda x: x * table['k']", "table['k'] = 3"),
    ("lambda x: x * table.get('j', 1)", "table['j'] = 3"),
    ("lambda x: x * small", "small[1] = -1"),
    ("lambda x: x * large[7]", "large[7] = 0"),
    ("lambda x: x * options.k", "options.k = 3"),
    ("lambda x: x * getattr(options, 'k'.lower())", "options.k = 3"),
    ("lambda x: x * getattr(options, 'j', 1)", "options.j = 3"),
    ("lambda x: x * settings.k", "settings.k = 3"),
    ("lambda x: x * slots.k", "slots.k = 3"),
    ("lambda x: x * model.twice", "model.k = 3"),
    ("model", "model.k = 3"),
    ("model", "K = 3"),
    ("model", "Base.shift = 3"),
    ("model", "Model.shift = 3"),
    ("model.__call__", "model.shift = 3"),
]


def traced(function, **keywords):
    return trace(function, [Argument(rise.Array(3, rise.f32).type)], keywords)


@pytest.mark.parametrize(("function", "change"), CHANGES)
def test_a_change_is_seen(function, change):
    namespace = {"__name__": __name__}
    exec(PRELUDE, namespace)
    result = traced(eval(function, namespace))
    exec("UNREAD = 1; model.unread = 1; small[:] = 1", namespace)
    assert result.is_current()
    exec(change, namespace)
    assert not result.is_current()


def test_a_mutable_keyword_is_guarded():
    options = types.SimpleNamespace(k=2)
    result = traced(lambda x, *, given: x * given.k, given=options)
    options.k = 3
    assert not result.is_current()


def test_what_the_function_itself_counts_is_not_guarded():
    log, count = [], 0

    def f(x):
        nonlocal count
        count += 1
        log.append(x.shape)
        return x

    first, second = traced(f), traced(f)
    assert count == 2 and first.is_current() and second.is_current()


def test_structures_that_contain_themselves_or_are_deep():
    ring, chain = [2], functools.reduce(lambda tail, _: [tail], range(5000), [])
    ring.append(ring)
    assert traced(lambda x: x * ring[1][0] * len(chain)).is_current()


def test_libraries_are_not_entered():
    def f(x):
        logging.getLogger(getattr(pytest, "__name__".lower())).debug("traced")
        return x

    assert len(Guard([f]).bindings) < 10


def test_an_attribute_that_is_not_read_is_not_kept_alive():
    options = types.SimpleNamespace(k=2, unread=np.ones(3))
    result, unread = traced(lambda x: x * options.k), weakref.ref(options.unread)
    del options.unread
    assert unread() is None and result.is_current()


def test_a_call_sees_current_values():
    weights, scale = np.ones(2000, "f4"), 5
    program = rise.program(lambda x: x * scale + weights / weights.max())
    assert program(np.ones(2000, "f4"))[1] == 6
    weights[0], scale = 2, 10
    assert program(np.ones(2000, "f4"))[1] == 10.5


def test_a_global_that_is_looked_up_by_name():
    namespace = {"gain": 2}
    program = rise.program(eval("lambda x: x * globals()['gain']", namespace))
    assert program(1.0) == 2
    namespace["gain"] = 3
    assert program(1.0) == 3
