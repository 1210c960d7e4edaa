"""A kernel keeps what its captured arrays held, and takes with it only what it can read of them."""

import pickle
import re
import zipfile

import numpy as np
import pytest

import rise
from rise.ir.terms import Table
from rise.ir.traverse import postorder

FIRST = 700_001
X = np.ones(4)


def secrets(count):
    return np.arange(FIRST, FIRST + count, dtype="f8")


def held(term):
    """The places in `secrets` of the values in a term's tables."""
    values = {int(value) for part in postorder(term) if isinstance(part, Table) for value in part.value.flat}
    return sorted(value - FIRST for value in values if value >= FIRST)


@pytest.mark.parametrize("count", [1024, 1025])
def test_a_kernel_keeps_what_it_captured_and_a_program_sees_what_is_there(count):
    weights, x = np.ones(count, "f4"), np.ones(count, "f4")
    program = rise.program(lambda x: x * weights)
    kernel, (variant,) = program.compile(x), program.explore(x, limit=1)
    assert program(x)[0] == 1
    weights *= 2
    assert [run(x)[0] for run in (kernel, variant, pickle.loads(pickle.dumps(kernel)), program)] == [1, 1, 1, 2]


def test_a_kernel_reads_a_captured_device_array_where_it_lies():
    weights = rise.to_device(np.ones(4))
    kernel = rise.program(lambda x: x * weights).compile(X)
    rise.program(lambda x: x * 2)(X, out=weights)
    assert np.asarray(kernel(X))[0] == 2


@pytest.mark.parametrize("count", [200, 2000])
@pytest.mark.parametrize(
    ("function", "places"),
    [
        (lambda t, x: t[:4] * x, [0, 1, 2, 3]),
        (lambda t, x: t[9:1:-2] * x, [3, 5, 7, 9]),
        (lambda t, x: t[7] * x + t[2:6], [2, 3, 4, 5, 7]),
        (lambda t, x: t[[5, 1, 1, 8]] * x, [1, 5, 8]),
        (lambda t, x: np.sqrt(t + x[0])[4:8], [4, 5, 6, 7]),
        (lambda t, x: (x[:, None] * t)[:, 3:5].sum(1), [3, 4]),
        (lambda t, x: t.reshape(-1, 10).T[1, :4] * x, [1, 11, 21, 31]),
        (lambda t, x: t.reshape(-1, 10)[:4].sum(1)[1] * x, range(10, 20)),
        (lambda t, x: t[:100].reshape(10, 10).diagonal()[:4] * x, [0, 11, 22, 33]),
        (lambda t, x: np.concatenate([x, t])[2:6], [0, 1]),
        (lambda t, x: np.pad(t, 2, "reflect")[:4] * x, [0, 1, 2]),
        (lambda t, x: np.cumsum(t)[:4] * x, [0, 1, 2, 3]),
        (lambda t, x: np.where(np.arange(len(t)) < 2, t, 0).sum() * x, [0, 1]),
        (lambda t, x: t[x.astype(int) % 3], [0, 1, 2]),
        (lambda t, x: t[x.astype(int)], None),
        (lambda t, x: np.where(x[0] > 0, 1, t).sum() * x, None),
        (lambda t, x: t[:4] * x + t.max(), None),
    ],
)
def test_a_term_holds_only_what_can_be_read(function, places, count):
    table = secrets(count)
    term = rise.program(lambda x: function(rise.asarray(table), x)).trace(X)
    assert held(term) == list(range(count) if places is None else places)
    np.testing.assert_array_equal(rise.evaluate(term, X), function(table, X))


def test_a_loop_reads_what_its_steps_read():
    table = secrets(2000)
    program = rise.program(
        lambda x: rise.iterate(lambda y: y + rise.asarray(table)[1:5] - rise.asarray(table)[9], x, 3)
    )
    assert held(term := program.trace(X)) == [1, 2, 3, 4, 9]
    np.testing.assert_array_equal(rise.evaluate(term, X), program.evaluate(X))


@pytest.mark.parametrize("count", [100, 2000])
def test_a_field_that_is_not_read_is_left_out(count):
    people = np.rec.fromarrays([np.ones(count), secrets(count)], names="weight,salary")
    for captured in (people, people[["weight"]]):
        kernel = rise.program(lambda x, rows=captured: x * rise.asarray(rows).weight.sum()).compile(X)
        assert not held(kernel.term) and secrets(1).tobytes() not in pickle.dumps(kernel)
        assert pickle.loads(pickle.dumps(kernel))(X)[0] == count


@pytest.mark.parametrize(("count", "place"), [(200, np.asarray), (2000, np.asarray), (2000, rise.to_device)])
@pytest.mark.parametrize("function", [lambda t, x: t[:4] * x, lambda t, x: (t * x[0])[:4]])
def test_nothing_else_is_saved_exported_pickled_or_printed(function, count, place, tmp_path):
    table = place(secrets(count))
    program = rise.program(lambda x: function(rise.asarray(table), x))
    kernel = program.compile(X)
    kernel.save(tmp_path / "saved"), kernel.export(tmp_path / "exported.cu")
    with zipfile.ZipFile(tmp_path / "saved") as archive:
        forms = [*map(archive.read, archive.namelist()), (tmp_path / "exported.cu").read_bytes(), pickle.dumps(kernel)]
    everything = b"".join([*forms, f"{kernel.term} {kernel.source} {kernel.derivation}".encode()])
    assert {int(digits) - FIRST for digits in re.findall(rb"\b70[0-2]\d{3}\b", everything)} <= {0, 1, 2, 3}
    assert held(kernel.term) == [0, 1, 2, 3]
    assert not any(value.tobytes() in everything for value in secrets(count)[4:])
    for run in (program, kernel, rise.load(tmp_path / "saved"), pickle.loads(pickle.dumps(kernel))):
        assert np.asarray(run(X)).tolist() == secrets(4).tolist()


def test_a_slice_is_saved_at_its_own_size(tmp_path):
    table = secrets(2000)
    rise.program(lambda x: rise.asarray(table)[:4] * x).compile(X).save(tmp_path / "saved")
    with zipfile.ZipFile(tmp_path / "saved") as archive:
        assert archive.read("captured/0") == table[:4].tobytes()
