"""The `rise` command, as it is typed."""

import io
import os
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import rise
from rise.api import winners
from rise.runtime import cache
from rise.runtime.device import current_device
from rise.tools.command import main
from rise.tools.command.arguments import argument
from rise.tools.tuning import candidates

MODEL = """\
import numpy as np
import rise

@rise.program
def windows(x, scale, *, radius=1, mode="edge", dtype=rise.f32, negate=False):
    return dtype(x.pad(radius, mode).slide(2 * radius + 1).sum(axis=1)) * (-scale if negate else scale)

def pairs(x):
    return x.split(2).sum(axis=1)

def mistaken(x):
    return y

number = 3
"""


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs a command line in a folder that holds model.py, and gives what it prints."""
    (tmp_path / "model.py").write_text(MODEL)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setenv("RISE_DATA_DIR", str(tmp_path / "data"))
    yield lambda line: main(shlex.split(line)) or capsys.readouterr().out
    sys.modules.pop("model", None)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("f16[4096, n]", rise.Array((4096, rise.Size("n")), rise.f16)),
        ("{mass: f32, 'at 0': i8[3]}[5]", rise.Array(5, np.dtype([("mass", "f4"), ("at 0", "i1", 3)]))),
        ("(u8[()], {x: -2.5})", (rise.Array((), rise.u8), {"x": -2.5})),
        ("i16", np.int16(1)),
        ("-3", -3),
    ],
)
def test_arguments(text, expected):
    assert (argument(text), type(argument(text))) == (expected, type(expected))


def test_compile_writes_each_form(run, tmp_path):
    line = "compile model.py:windows i32[n] --target sm_80 -0.5 radius=2 mode=wrap dtype=f64 negate=false"
    derivation = run(f"{line} --save k.rise --source k.txt --export k.cu --export k.h")
    kernel, x = rise.load("k.rise"), np.arange(9, dtype=np.int32)
    assert derivation == f"{kernel.derivation}\n" and derivation.startswith("Derivation for sm_80")
    assert_array_equal(kernel(x, 2.0), 2.0 * sum(np.roll(x, shift) for shift in range(-2, 3)), strict=True)
    assert (tmp_path / "k.txt").read_text() == kernel.source == run(f"{line} --show source")
    assert kernel.source in (tmp_path / "k.cu").read_text() and "int rise_k(" in (tmp_path / "k.h").read_text()
    assert rise.parse(run(f"{line} --show term")) is kernel.term


def test_a_printed_program_takes_its_own_types_or_fixed_sizes(run, tmp_path, monkeypatch):
    text = run("compile model:pairs f32[n] --show program")
    (tmp_path / "pairs.txt").write_text("\ufeff" + text, newline="\r\n")
    assert run("compile pairs.txt --show source") == run("compile model:pairs f32[n] --show source")
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text.encode())))
    np.save("x.npy", x := np.arange(6, dtype=np.float32))
    assert "out: [3]f32" in run("compile - x.npy --save k.rise")
    assert_array_equal(rise.load("k.rise")(x), [1, 5, 9])
    for argument_, message in [("f32[7]", "split"), ("f16[6]", r"takes x: \[6\]f32, not \[6\]f16$")]:
        with pytest.raises(SystemExit, match=message):
            run(f"compile pairs.txt {argument_}")


def test_explore_and_then_compile_a_row(run, tmp_path):
    table = run("explore model.py:pairs f32[100000] --limit 3 --csv rows.csv")
    assert "\n2 " in table and len((tmp_path / "rows.csv").read_text().splitlines()) == 4
    variants = rise.program(sys.modules["model"].pairs).explore(rise.Array(100000, rise.f32), limit=3)
    assert run("compile model.py:pairs f32[100000] --limit 3 --variant 2") == f"{variants[2].derivation}\n"


def test_a_users_primitive_and_the_explanation(run):
    file = Path(__file__).parents[2] / "examples/primitives/dmma.py"
    line = f"compile {file}:product f64[2048,2048] f64[2048,2048] --target sm_90"
    assert "m16n8k8.row.col.f64" in run(f"{line} --rules {file}:dmma --show source")
    kernel = sys.modules["dmma"].product.compile(*[rise.Array((2048, 2048), rise.f64)] * 2, target="sm_90")
    assert run(f"{line} --show explanation") == f"{kernel.explain()}\n"


def test_what_tuning_found_outlives_the_cache(run, tmp_path, monkeypatch):
    class Offered(list):
        stop = list.clear

    def offer(request, starts):
        default = str(request.best().lowered)
        offered.append(next(each for each in request.variants(3) if str(each.lowered) != default))
        return offered

    offered, line = Offered(), "model.py:pairs f32[1000]"
    monkeypatch.setattr(candidates, "Search", offer)
    monkeypatch.setattr(type(current_device()), "stopwatch", lambda _: lambda work: 2 - (work.compiled in offered))
    default, tuned = run(f"compile {line}"), run(f"tune {line} --budget 100")
    assert tuned.endswith("Measured: 1 ms\n") and not tuned.startswith(default)

    monkeypatch.setenv("RISE_CACHE_DIR", str(tmp_path))
    cache.store("plans", ["key"], b"plan")
    (tmp_path / "plans/notes.txt").write_text("mine")
    assert "plans          1 entry" in run("cache") and "Tuned kernels: 1" in run("cache")
    assert "Tuned kernels kept" in run("cache clear")
    assert [path.name for path in (tmp_path / "plans").iterdir()] == ["notes.txt"]
    winners._replayed.cache_clear()
    assert tuned.startswith(run(f"compile {line}"))
    winners.files("winner")[0].write_text('{"format": 1, "cont')
    with pytest.raises(SystemExit, match="winner-.* is not a tuned kernel"):
        run(f"compile {line}")
    assert "forgotten: 1" in run("cache clear --tuned") and not winners.files()
    assert run(f"compile {line}") == default


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("model.py f32[4]", "not of the form file.py:name"),
        ("gone.py:f", "gone.py: No such file"),
        ("gone:f", "there is no module 'gone'"),
        ("gone.txt", "gone.txt: No such file"),
        ("model.py:other", "model.py has no 'other'"),
        ("model.py:number", "not from int"),
        ("broken.py:f", "broken.py:1: SyntaxError"),
        ("broken.txt", "broken.txt: line 1, column"),
        ("model.py:mistaken f32[4]", "model.py:12: NameError"),
        ("model.py:pairs", r"takes \(x\): missing"),
        ("model.py:pairs f32[4] size=2", "unexpected keyword argument 'size'"),
        ("model.py:pairs float[4]", "float is not an element type"),
        ("model.py:pairs f32[4", "is not an argument"),
        ("model.py:pairs f32[1.5]", r"f32\[1.5\]: "),
        ("model.py:pairs __import__(os)", "is not an argument"),
        ("model.py:pairs f32[4] --target sm_70", "sm_80 or later"),
        ("model.py:pairs f32[4] --rules model.py:number", "not int"),
        ("model.py:pairs f32[4] --variant 99 --limit 1", "no variant 99"),
        ("model.py:pairs f32[4] --save gone/k.rise", "a folder that exists"),
        ("model.py:pairs f32[4] --source model.py", "would be overwritten"),
    ],
)
def test_bad_input_gets_one_line(run, tmp_path, line, message):
    for name in ("broken.py", "broken.txt"):
        (tmp_path / name).write_text("def f(:")
    with pytest.raises(SystemExit, match=f"^rise: .*{message}") as ended:
        run(f"compile {line}")
    assert "\n" not in ended.value.code and (tmp_path / "model.py").read_text() == MODEL


READER = """\
import numpy as np
import helper
import rise

TABLE = np.loadtxt("table.txt")

def f(x):
    import late
    return x * TABLE
"""


@pytest.mark.parametrize(
    "line",
    [
        "compile reader:f x.npy --source reader.py",
        "compile reader.py:f x.npy --source ./data/../helper.py",
        "compile reader:f x.npy --source late.py",
        "compile reader:f x.npy --save table.txt",
        "compile reader:f x=x.npy --save x.npy",
        "compile reader:f x.npy --export soft.cu",
        "compile reader:f x.npy --export hard.h",
        "compile reader:f x.npy --rules rules.py:NONE --source rules.py",
        "compile reader:f x.npy --rules rules:NONE --source rules.py",
        "compile reader:f x.npy --source new.cu --export dangling.cu",
        "compile reader:f x.npy --export soft.cu --export hard.h",
        "compile term.txt --source term.txt",
        "explore reader:f x.npy --limit 1 --csv x.npy",
        "tune reader:f x.npy --save late.py",
    ],
)
def test_no_output_overwrites_an_input_or_another_output(run, tmp_path, line):
    texts = {"reader.py": READER, "helper.py": "", "late.py": "", "rules.py": "NONE = []", "table.txt": "1 2"}
    for name, text in (texts | {"term.txt": "fun(x: f32) => x"}).items():
        Path(name).write_text(text)
    np.save("x.npy", np.ones(2))
    Path("data").mkdir()
    Path("soft.cu").symlink_to("x.npy")
    Path("hard.h").hardlink_to("x.npy")
    Path("dangling.cu").symlink_to("new.cu")
    before = {path: path.read_bytes() for path in tmp_path.iterdir() if path.is_file()}
    try:
        with pytest.raises(SystemExit, match="would be overwritten"):
            run(line)
    finally:
        for name in texts:
            sys.modules.pop(name.removesuffix(".py"), None)
    assert before == {path: path.read_bytes() for path in tmp_path.iterdir() if path.is_file()}


def test_outputs_may_replace_earlier_ones_and_go_to_streams(run):
    Path("k.cu").write_text("earlier")
    with pytest.raises(SystemExit, match="not to k.txt"):
        run("compile model:pairs f32[4] --export k.cu --export k.txt")
    assert Path("k.cu").read_text() == "earlier"
    run("compile model:pairs f32[4] --export k.cu --source /dev/null --save /dev/null")
    assert "rise_k" in Path("k.cu").read_text()


def test_the_demo(run):
    output = run("demo")
    assert "mma" in output and output.endswith("The results match NumPy.\n")


def test_the_doctor_says_what_to_do(run, tmp_path, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "sklearn", None)
    report = run("doctor")
    assert "`pip install scikit-learn`" in report and report.endswith("rise is ready.\n")
    monkeypatch.setenv("RISE_CACHE_DIR", str(tmp_path / "model.py"))
    with pytest.raises(SystemExit, match="PROBLEM"):
        run("doctor")
    (problem,) = (line for line in capsys.readouterr().out.splitlines() if line.startswith("PROBLEM"))
    assert "set RISE_CACHE_DIR" in problem


def test_a_closed_pipe_and_ctrl_c_end_quietly(tmp_path):
    (tmp_path / "stop.py").write_text("raise KeyboardInterrupt")
    reading, writing = os.pipe()
    os.close(reading)
    for words, number in [(["cache"], signal.SIGPIPE), (["compile", f"{tmp_path}/stop.py:f"], signal.SIGINT)]:
        done = subprocess.run([sys.executable, "-m", "rise", *words], stdout=writing, stderr=subprocess.PIPE)
        assert (done.returncode, done.stderr) == (128 + number, b"")
    os.close(writing)
