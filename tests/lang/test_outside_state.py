"""A function that changes outside state and also reads it is refused. Any other gives what Python gives."""

import contextlib
import cProfile
import decimal
import importlib
import linecache
import logging
import multiprocessing
import re
import sqlite3
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import rise

PRELUDE = """
import collections, contextvars, dataclasses, datetime, functools, io, itertools, logging, operator, os, random
import ctypes, threading, time, types, uuid, weakref
from random import choice
from time import perf_counter as clock
from unittest import mock
import numpy as np
import rise

class Plain:
    made = 0
    def __init__(self): self.t, self.m, self.n, self.w, self.log = 0, 0.0, 0, None, []
    def tick(self):
        self.t += 1
        return self.t
    @functools.cached_property
    def scale(self): return 3
    @property
    def level(self): return self.n
    @level.setter
    def level(self, value): self.n = value

@dataclasses.dataclass(slots=True)
class Slots: t: int = 0

@dataclasses.dataclass
class Timed:
    time: float = 2.0
    def __post_init__(self): self.created = time.time()

@dataclasses.dataclass
class Stamped:
    value: object
    at: float = dataclasses.field(default_factory=time.time)

def count_up():
    yield from range(1, 100)

def enclosed():
    n = 0
    def step():
        nonlocal n
        n += 1
        return n
    return step, lambda: n

@functools.lru_cache
def cached(n): return np.arange(n)

@functools.cache
def settings(): return types.SimpleNamespace(k=N + 2)

@functools.singledispatch
def dispatched(k): return 1
dispatched.register(int, lambda k: k + N)

class Overloaded:
    k = 2
    @functools.singledispatchmethod
    def gain(self, k): return 1
    @gain.register
    def _(self, k: int): return k * self.k
    @functools.lru_cache
    def table(self): return np.arange(4)

s, slots, timed, space, (step, peek) = Plain(), Slots(), Timed(), types.SimpleNamespace(t=0), enclosed()
N, first, log, queue, stats, memo, seen = 0, True, [], collections.deque([1, 2, 3]), {"calls": 0, "k": 2}, {}, set()
counts, box, small, large = collections.Counter(), [0], np.zeros(4), np.zeros(2000)
counter, numbers, items, cycle = itertools.count(), count_up(), iter([1, 2, 3]), itertools.cycle([1, 1, 2])
take, held = itertools.count().__next__, {"it": itertools.count()}
rng, legacy, python = np.random.default_rng(0), np.random.RandomState(0), random.Random(0)
file, raw, spy, logger = io.StringIO("1\\n2\\n"), bytearray(1), mock.Mock(), logging.getLogger("state")
local, variable = threading.local(), contextvars.ContextVar("variable", default=2)
overloaded, pairs, double, event = Overloaded(), stats.items(), ctypes.c_double(2), threading.Event()
local.t, proxy, s.gone = 0, weakref.proxy(s), weakref.proxy(Plain())
line, old_line = np.polynomial.Polynomial([1.0, 2.0]), np.poly1d([2.0, 1.0])
partial, vectorised = functools.partial(np.multiply, small), np.vectorize(lambda a: a + N)
np.random.seed(0), random.seed(0)
"""
FIRST_DRAW = "np.random.RandomState(0).rand()"
X = np.arange(1.0, 5.0)


def define(body):
    """The names round `f(x)`, whose statements `body` separates by ` | `."""
    source = PRELUDE + "def f(x):\n    global N, first\n    " + body.replace(" | ", "\n    ") + "\nf.calls = 0\n"
    linecache.cache["model.py"] = len(source), None, source.splitlines(keepends=True), "model.py"
    namespace = {"__name__": __name__}
    exec(compile(source, "model.py", "exec"), namespace)
    return namespace


@pytest.mark.parametrize(
    ("body", "name", "unchanged"),
    [
        ("s.t += 1 | return x / s.t", "`s.t`", "s.t == 0"),
        ("s.m = s.m / 2 + x | return s.m", "`s.m`", "s.m == 0.0"),
        ("s.t += 1 | return x * (s.t > 100)", "`s.t`", "s.t == 0"),
        ("k = s.t | s.t = k + 1 | return x.map(lambda a: a * (k // 9))", "`s.t`", "s.t == 0"),
        ("s.t += 1 | parts = [] | parts.append(s.t // 9) | return x * parts[0]", "`s.t`", "s.t == 0"),
        ("s.t += 1 | if s.t % 50 == 0: return x | return -x", "`s.t`", "s.t == 0"),
        ("s.t += 1 | return x * (getattr(s, 'T'.lower()) // 9)", "`s.t`", "s.t == 0"),
        ("s.t = 1 - s.t | return x * s.t", "`s.t`", "s.t == 0"),
        ("return x * s.tick()", "`s.t`", "s.t == 0"),
        ("s.level += 1 | return x * s.level", "`s.n`", "s.n == 0"),
        ("s.w = x if s.w is None else s.w + x | return s.w", "`s.w`", "s.w is None"),
        ("s.new = getattr(s, 'new', 0) + x | return s.new", "`s.new`", "not hasattr(s, 'new')"),
        ("if hasattr(s, 'done'): return x | s.done = 1 | return -x", "`s.done`", "not hasattr(s, 'done')"),
        ("Plain.made += 1 | return x * s.made", "`Plain.made`", "Plain.made == 0"),
        ("slots.t += 1 | return x * slots.t", "`slots.t`", "slots.t == 0"),
        ("space.t += 1 | return x * space.t", "`space.t`", "space.t == 0"),
        ("local.t += 1 | return x * local.t", "`local.t`", "local.t == 0"),
        ("f.calls += 1 | return x * f.calls", "`f.calls`", "f.calls == 0"),
        ("N += 1 | log.append(N) | return x * N", "`N`", "N == 0 and not log"),
        ("if not first: return x | first = False | return -x", "`first`", "first"),
        ("return x * step()", "`n`", "peek() == 0"),
        ("box[0] += 1 | return x * box[0]", "`box`", "box == [0]"),
        ("stats['calls'] += 1 | return x * stats['calls']", "`stats['calls']`", "stats == {'calls': 0, 'k': 2}"),
        ("stats['calls'] += 1 | return x * (sum(stats.values()) // 9)", "`stats", "stats['calls'] == 0"),
        ("counts[4] += 1 | return x * counts[4]", "`counts`", "not counts"),
        ("log.append(x) | return sum(log) / len(log)", "`log`", "not log"),
        ("s.log.append(1) | return x * (len(s.log) > 5)", "`s.log`", "not s.log"),
        ("y = x if s.w is None else x - s.w | s.w = x | return y", "`s.w`", "s.w is None"),
        ("y = x if s.w is None else s.w[0] | s.w = x, 1 | return y", "`s.w`", "s.w is None"),
        ("queue.append(x) | return x * (queue[-3] > 0)", "`queue`", "len(queue) == 3"),
        ("box.append(box[-1] + 1) | return x * (box[-1] > 9)", "`box`", "box == [0]"),
        ("log.append(x) | return log[-1] * (len(log) > 9)", "`log`", "not log"),
        ("log.append(x) | mine = log | return log[-1] * (len(mine) > 9)", "`log`", "not log"),
        ("return x * queue.popleft()", "`queue`", "list(queue) == [1, 2, 3]"),
        ("queue.rotate() | return x * queue[0]", "`queue`", "list(queue) == [1, 2, 3]"),
        ("return x * box.pop()", "`box`", "box == [0]"),
        ("if 4 not in memo: memo[4] = x * 2 | return memo[4]", "`memo`", "not memo"),
        ("small[:] += 1 | return x * small", "`small`", "not small.any()"),
        ("np.add(large, 1, out=large) | return x.sum() * large", "`large`", "not large.any()"),
        ("raw[0] += 1 | return x * raw[0]", "`raw`", "raw[0] == 0"),
        ("line.coef[0] += 1 | return x * line(1.0)", "`line.coef`", "line.coef[0] == 1"),
        ("return x * next(counter)", "`counter`", "next(counter) == 0"),
        ("return x * next(numbers)", "`numbers`", "next(numbers) == 1"),
        ("return x * sum(items)", "`items`", "next(items) == 1"),
        ("return x * next(cycle)", "`cycle`", "[next(cycle) for _ in 'abc'] == [1, 1, 2]"),
        ("return x * take()", "`take`", "take() == 0"),
        ("return x * next(held['it'])", "`held['it']`", "next(held['it']) == 0"),
        ("return x * int(file.readline())", "`file`", "file.tell() == 0"),
        ("return x * rng.random(4)", "`rng`", "rng.random() == np.random.default_rng(0).random()"),
        ("return x * (rng.random() < 2)", "`rng`", "rng.random() == np.random.default_rng(0).random()"),
        ("order = np.arange(4) | rng.shuffle(order) | return x[order]", "`rng`", "True"),
        ("return x * legacy.rand()", "`legacy`", f"legacy.rand() == {FIRST_DRAW}"),
        ("return x * python.gauss()", "`python`", "python.gauss() == random.Random(0).gauss()"),
        ("return x + np.random.normal(size=4)", "np.random", f"np.random.rand() == {FIRST_DRAW}"),
        ("return x * (np.random.rand() < 2)", "np.random", f"np.random.rand() == {FIRST_DRAW}"),
        ("return x * random.random()", "`random`", "random.random() == random.Random(0).random()"),
        ("return x * choice([1, 1])", "`choice`", "random.random() == random.Random(0).random()"),
        ("return x * (np.random.default_rng().random() < 2)", "default_rng", "True"),
        ("return x * random.Random().random()", "`Random()`", "True"),
        ("return x * (uuid.uuid4().int % 2**50)", "`uuid4`", "True"),
        ("return x * rng.spawn(1)[0].random()", "`rng`", "rng.bit_generator.seed_seq.n_children_spawned == 0"),
        ("return x * (random.Random().random() < 2)", "`Random()`", "True"),
        ("return x * (np.random.RandomState().rand() < 2)", "`RandomState()`", "True"),
        ("seed = None | return x * (np.random.RandomState(seed).rand() < 2)", "`RandomState()`", "True"),
        ("return x * (np.random.Generator(np.random.PCG64()).random() < 2)", "`PCG64()`", "True"),
        ("try: queue.pop() | except IndexError: return -x | return x", "`queue`", "len(queue) == 3"),
        ("try: del box[0] | except IndexError: return -x | return x", "`box`", "box == [0]"),
        ("try: next(items) | except StopIteration: return -x | return x", "`items`", "next(items) == 1"),
        ("settings().k += 1 | return x * settings().k", ".k`", "True"),
        ("double.value += 1 | return x * (double.value > 9)", "`double`", "double.value == 2"),
        ("proxy.t += 1 | return x * proxy.t", "`proxy.t`", "s.t == 0"),
        ("N += 1 | if N % 99 == 0: print(N); x = -x | return x", "`N`", "N == 0"),
        ("N += 1 | if N % 99: print(N) | else: return -x | return x", "`N`", "N == 0"),
        ("N += 1 | if N > 99 or x is None: raise OSError | return x", "`N`", "N == 0"),
        ("N += 1 | k = N // 99 if len(x) else 0 | return x * k", "`N`", "N == 0"),
        ("return x * (Stamped(x).at > 0)", "`time()`", "True"),
        ("return x * (getattr(Stamped(x), 'at') > 0)", "`time()`", "True"),
        ("return x * (dataclasses.astuple(Stamped(1))[1] > 0)", "`time()`", "True"),
        ("r = {'at': time.time() > 0, 'y': x} | return r['y'] * r['at']", "`time()`", "True"),
        ("r = {'y': x, 'at': time.time() > 0} | return sum(r.values())", "`time()`", "True"),
        ("return x * time.time()", "`time()`", "True"),
        ("t = clock() | return x * (t // 1e9)", "`perf_counter()`", "True"),
        ("return x * datetime.datetime.now().year", "`now()`", "True"),
    ],
)
def test_state_that_is_written_and_read_is_refused_by_name_and_left_as_it_was(body, name, unchanged):
    namespace = define(body)
    program = rise.program(namespace["f"])
    for _ in range(2):
        with pytest.raises(rise.RiseError, match=r"^model\.py:\d+: ") as caught:
            program(X)
        assert name in str(caught.value).splitlines()[0]
    assert eval(unchanged, namespace)


def test_the_refusal_shows_the_line_that_changes_the_state():
    with pytest.raises(rise.RiseError, match=r"pass that state as an argument.*\n +s.t \+= 1$"):
        rise.program(define("y = x * s.t | s.t += 1 | return y")["f"]).compile(X)


def test_another_error_leaves_no_traced_value_in_state_that_is_read():
    namespace = define("s.m = s.m + x | return s.m[9]")
    with pytest.raises(IndexError):
        rise.program(namespace["f"])(X)
    assert namespace["s"].m == 0.0


@pytest.mark.parametrize(
    ("body", "count"),
    [
        ("N += 1 | return x", "N"),
        ("N = N + 1 | print(f'trace {N}') | logger.info('trace %d', N) | return x", "N"),
        ("s.t += 1 | return x * (s.n + 1)", "s.t"),
        ("f.calls += 1 | return x", "f.calls"),
        ("if not hasattr(s, 'calls'): s.calls = 0 | s.calls += 1 | return x", "s.calls"),
        ("box[0] += 1 | return x", "box[0]"),
        ("small[0] += 1 | return x", "small[0]"),
        ("stats['calls'] += 1 | return x * stats['k']", "stats['calls']"),
        ("mine = stats | mine['calls'] += 1 | return x", "stats['calls']"),
        ("counts[x.ndim] += 1 | return x", "counts[1]"),
        ("memo[1] = memo.get(1, 0) + 1 | return x", "memo[1]"),
        ("log.append((len(log), x.shape)) | seen.add(x.shape) | return x", "len(log)"),
        ("return log.append(x) or x", "len(log)"),
        ("s.log.append(x) | return x", "len(s.log)"),
        ("start = time.time() | y = x * timed.time | log.append(time.time() - start) | return y", "len(log)"),
        ("next(counter) | return x", "next(counter)"),
        ("spy(x.shape) | return x", "spy.call_count"),
        ("N += 1 | return x * np.random.default_rng(3).random(len(x))", "N"),
        ("N += 1 | return x * np.random.RandomState(3).rand() * random.Random(3).random()", "N"),
        ("N += 1 | np.random.seed(3) | return x * np.random.rand(len(x))", "N"),
        ("N += 1 | return x * Timed().time", "N"),
        ("N += 1 | log.append(N) | del log[:-1] | return x", "N"),
        ("N += 1 | return Stamped(x * 2).value", "N"),
        ("N += 1 | r = {'y': x * 2, 'at': time.time(), 'n': N} | return r['y']", "N"),
        ("N += 1 | t = clock() | y = x * 2 | if clock() - t > 10: logger.warning('slow') | return y", "N"),
        ("N += 1 | if N % 100 == 0 and x.ndim: print(N) | else: logger.debug(N) | return x", "N"),
        ("log.append(1) | if len(log) > 99 or N: print('many') | return x", "len(log)"),
        ("N += 1 | own = np.random.RandomState() | own.seed(3) | return x * own.rand()", "N"),
        ("N += 1 | return x * np.random.Generator(np.random.PCG64(3).jumped()).random()", "N"),
        ("N += 1 | return x * (next(counter) if x.ndim == 2 else 2)", "N"),
        ("N += 1 | return x * cached(len(x))", "N"),
    ],
)
def test_state_that_is_only_written_changes_once_for_each_trace(body, count):
    namespace, reference = define(body), define(body)["f"]
    program = rise.program(namespace["f"])
    for x in (X, X[:3], X, X[:3]):
        np.testing.assert_array_equal(program.evaluate(x), reference(x))
    assert eval(count, namespace) == 2


@pytest.mark.parametrize(
    ("body", "change"),
    [
        ("if s.n == 0: s.n = 2 | return x * s.n", "s.n = 5"),
        ("if s.n == 0: s.n = 2 | return x * s.n", "s.n = 0"),
        ("if not N: N = 2 | return x * N", "N = 5"),
        ("if not log: log.append(2) | return x * log[0]", "log[0] = 5"),
        ("if not log: log.extend([1, 2]) | return x * sum(log)", "log.append(5)"),
        ("if s.w is None: s.w = rng.random(4) | return x * s.w", "s.w *= 2"),
        ("if not hasattr(s, 'k'): s.k = 2 | return x * s.k", "s.k = 5"),
        ("return x * (s.k if hasattr(s, 'k') else 1)", "s.k = 5"),
        ("return x * s.scale", "s.scale = 5"),
        ("return x * memo.setdefault(len(x), 2)", "memo[4] = 5"),
        ("stats['calls'] += 1 | return x * stats['k']", "stats['k'] = 5"),
        ("s.w = np.full(4, N + 0.5) | return x * s.w", "N = 5"),
        ("small[:] = N | y = x + small | small[:] = 1 | return y * small", "N = 5"),
        ("return x * line(1.0)", "line.coef[0] = 8"),
        ("return x * line.deriv()(1.0)", "line.domain = np.array([0.0, 1.0])"),
        ("return x * old_line(1.0)", "old_line[0] = 8"),
        ("return x * partial(2)", "small[0] = 8"),
        ("return x * vectorised(np.ones(4))", "N = 8"),
        ("return x * s.level", "s.level = 8"),
        ("return x * local.t", "local.t = 8"),
        ("return x * proxy.level", "s.n = 8"),
        ("return x * settings().k", "settings().k = 8"),
        ("return x * settings().k", "settings.cache_clear(); N = 8; settings()"),
        ("return x * cached(len(x))", "cached(4)[1] = 8"),
        ("return x * Overloaded().table() * N", "N = 8"),
        ("return x * dispatched(1)", "N = 8"),
        ("return x * dispatched(1.0)", "dispatched.register(float, lambda k: 8)"),
        ("return x * overloaded.gain(1)", "overloaded.k = 8"),
        ("return x * sum(v for _, v in pairs)", "stats['k'] = 8"),
        ("return x * double.value", "double.value = 8"),
        ("return x * 2 if event.is_set() else x", "event.set()"),
        ("return x * variable.get()", "variable.set(8)"),
        ("return x * float(os.environ.get('RISE_TEST_GAIN', 1))", "os.environ['RISE_TEST_GAIN'] = '8'"),
        ("return x * float(os.getenv('RISE_TEST_GAIN'))", "os.environ['RISE_TEST_GAIN'] = '8'"),
    ],
)
def test_a_later_value_is_used(body, change, monkeypatch):
    monkeypatch.setenv("RISE_TEST_GAIN", "2")
    ours, pythons = define(body), define(body)
    program = rise.program(ours["f"])
    for statement in ("pass", "pass", change, "pass"):
        exec(statement, ours), exec(statement, pythons)
        np.testing.assert_array_equal(program.evaluate(X), pythons["f"](X))
    assert program._trace((X,), {}) is program._trace((X,), {})


@pytest.mark.parametrize(
    ("body", "kept"),
    [
        ("s.w = np.tanh(x) | return s.w * 2", "s.w"),
        ("s.w = {'in': (x, small)} | y = x * 2 | return y * s.w['in'][0]", "s.w['in'][0]"),
        ("memo['h'] = x * 2 | memo['y'] = memo['h'] + 1 | return memo['y']", "memo['h']"),
        ("N = x * 2 | return N + 1", "N"),
        ("log.append(x * 2) | return log[-1] + 1", "log[-1]"),
        ("s.log.extend([x, x * 2]) | return s.log[-1] - s.log[-2].sum()", "s.log[-1]"),
        ("log.clear() | log.append(x) | return sum(log)", "log[0]"),
    ],
)
def test_state_that_is_written_before_it_is_read_works_and_then_holds_a_placeholder(body, kept):
    namespace = define(body + " * stats['k']")
    function = namespace["f"]
    program = rise.program(function)
    traces = [program._trace((x,), {}) for x in (X, X[:3])]
    assert all(trace.is_current() for trace in traces)
    for x in (X, X[:3], -X):
        namespace["stats"]["k"] += 1
        assert not any(trace.is_current() for trace in traces)
        for _ in range(2):
            expected = function(x)
            np.testing.assert_allclose(program.evaluate(x), expected)
            for use in (np.asarray, np.sum, bool, lambda left: left + 1, lambda left: rise.program(lambda _: left)(X)):
                with pytest.raises(rise.RiseError, match=r"another trace|outside the program"):
                    use(eval(kept, namespace))


def assert_follows(function, change):
    program = rise.program(function)
    before = program.evaluate(X)
    assert program._trace((X,), {}) is program._trace((X,), {})
    change()
    np.testing.assert_array_equal(program.evaluate(X), function(X))
    assert (before != function(X)).any()


def test_shared_memory_and_the_decimal_context_are_followed():
    shared = multiprocessing.Value("d", 2)
    assert_follows(lambda x: x * shared.value, lambda: setattr(shared, "value", 8))
    with decimal.localcontext():
        assert_follows(lambda x: x * decimal.getcontext().prec, lambda: setattr(decimal.getcontext(), "prec", 8))
        assert_follows(lambda x: x * float(decimal.Decimal(1) / 3), lambda: decimal.setcontext(decimal.Context(2)))


def test_a_function_that_asks_about_unseen_state_is_traced_at_each_call():
    with contextlib.closing(sqlite3.connect(":memory:")) as database:
        database.execute("create table gain as select 2 as k")

        def scaled(x):
            return x * database.execute("select k from gain").fetchone()[0]

        assert_follows(scaled, lambda: database.execute("update gain set k = 8"))
        program = rise.program(scaled)
        for k in (3, 3, 3, 5):
            database.execute("update gain set k = ?", [k])
            np.testing.assert_array_equal(program(X), X * k)


def test_a_lock_a_logger_and_a_pattern_cost_no_further_traces(capsys):
    lock, logger, pattern = threading.Lock(), logging.getLogger("state"), re.compile("a+")

    @rise.program
    def scaled(x):
        print("traced")
        with lock:
            return x * pattern.match("aab").end() * (1 + logger.isEnabledFor(1))

    scaled.evaluate(X)
    assert capsys.readouterr().out
    assert scaled.evaluate(X)[0] == 2 and not capsys.readouterr().out


def test_the_objects_of_installed_libraries_are_followed():
    interpolate, image = pytest.importorskip("scipy.interpolate"), pytest.importorskip("PIL.Image")
    spline, straight = interpolate.CubicSpline([0, 1, 2], [0, 1, 4]), interpolate.interp1d([0.0, 1.0], [1.0, 2.0])
    picture = image.new("L", (4, 1))
    assert_follows(lambda x: x * spline(0.5), lambda: spline.c.fill(1))
    assert_follows(lambda x: x * straight(0.5), lambda: straight.y.fill(7))
    assert_follows(lambda x: x * np.asarray(picture)[0], lambda: picture.putpixel((1, 0), 9))


def test_a_data_frame_is_followed():
    frame = pytest.importorskip("pandas").DataFrame({"a": X})

    def set_cell():
        frame.loc[0, "a"] = 9

    def set_column():
        frame["a"] = -X

    for change in (set_cell, set_column):
        assert_follows(lambda x: x * frame["a"].to_numpy(), change)
    assert_follows(lambda x: x * frame.a.mean(), set_cell)


def test_pytorchs_generators_and_counters_are_refused():
    torch = pytest.importorskip("torch")
    own, steps = torch.Generator().manual_seed(0), torch.zeros(())
    states = own.get_state(), torch.get_rng_state()
    for function, name in (
        (lambda x: x * torch.rand(4, generator=own).numpy(), "`own`"),
        (lambda x: x * torch.randn(4).numpy(), "PyTorch's default generator"),
        (lambda x: x * steps.add_(1).item(), "`steps`"),
    ):
        with pytest.raises(rise.RiseError, match=name):
            rise.program(function)(X)
    assert own.get_state().equal(states[0]) and torch.get_rng_state().equal(states[1]) and steps == 0


@pytest.mark.parametrize(
    "read",
    [
        np.loadtxt,
        lambda path: float(path.read_text()),
        lambda path: np.fromfile(path, sep=" "),
        lambda path: sum(map(float, open(path))),  # noqa: SIM115
    ],
)
@pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning")
def test_a_file_that_the_function_reads_is_followed(read, tmp_path):
    (path := tmp_path / "gain.txt").write_text("2")
    assert_follows(lambda x: x * read(path), lambda: path.write_text("30"))


def test_threads_may_fill_one_memo_table():
    memo, start = {}, threading.Barrier(4)

    @rise.program
    def scaled(x):
        if len(x) not in memo:
            memo[len(x)] = np.arange(len(x))
        threading.Event().wait(0.005)
        return x * memo[len(x)]

    def total(n):
        start.wait()
        return scaled.evaluate(np.ones(n)).sum()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(total, range(2, 6))) == [1, 3, 6, 10]


@pytest.fixture
def importable(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    yield tmp_path
    for name in [name for name in sys.modules if name.startswith("state_test_")]:
        del sys.modules[name]


def test_a_counter_in_a_module_that_the_function_imports(importable):
    (importable / "state_test_steps.py").write_text("t = 0")

    def f(x):
        import state_test_steps

        state_test_steps.t += 1
        return x * state_test_steps.t

    with pytest.raises(rise.RiseError, match="`t`"):
        rise.program(f)(X)


def test_the_settings_of_an_installed_module_are_followed(importable, monkeypatch):
    (installed := importable / "site-packages").mkdir()
    (installed / "state_test_settings.py").write_text("GAIN = 2\ndef gain(): return GAIN")
    monkeypatch.syspath_prepend(installed)
    settings = importlib.import_module("state_test_settings")
    assert_follows(lambda x: x * settings.GAIN, lambda: setattr(settings, "GAIN", 3))
    assert_follows(lambda x: x * settings.gain(), lambda: setattr(settings, "GAIN", 4))


def test_of_a_large_package_only_the_code_that_ran_is_watched(importable):
    count, lines = 1500, ["GAIN = 2", "class Model:", "    k = 1"]
    lines += ["    def gain(self): return self.m0() if self.k < 0 else getattr(self, 'k') * GAIN"]
    lines += [f"    def m{n}(self): return self.m{(n + 1) % count}() + self.a{n}" for n in range(count)]
    (importable / "state_test_large.py").write_text("\n".join(lines))
    package = importlib.import_module("state_test_large")
    model = package.Model()
    assert_follows(lambda x: x * model.gain(), lambda: setattr(model, "k", 3))
    with cProfile.Profile():
        assert_follows(lambda x: x * model.gain(), lambda: setattr(package, "GAIN", 5))
    assert len(rise.program(lambda x: x * model.gain())._trace((X,), {}).is_current.__self__.bindings) < 20
