"""How the emulator lays out buffers, takes arguments and reports what it cannot do."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from handwritten import emulate, plan_of

from rise.backend.plan import Buffer, Integer, Launch, Pointer, Repeat, Transfer
from rise.ir.errors import DeviceError, RiseIndexError, ToolchainError
from rise.ir.sizes import Axis, Symbol, ceil_divide
from rise.ir.types import BOOL, F16, F32, I64
from rise.runtime import emulator
from rise.runtime.emulator import build

N = Symbol("n")
GATHER = """extern "C" __global__ void gather(const f32* x, f32* y, f16 scale, i64 n, i64 step) {
  const i64 i = blockIdx.x * 32 + threadIdx.x;
  if (i < n) y[i] = x[i * step] * to_f32(scale) + u64(x) % 8;
}"""


def gather_plan(step, text=GATHER):
    inputs = [Buffer("x", F32, (N,), (step,), alignment=4), Buffer("scale", F16, (), (), by_value=True)]
    parameters = Pointer("x"), Pointer("y"), Pointer("scale"), Integer(N), Integer(step)
    launch = Launch("gather", ceil_divide(N, 32), 32, 0, parameters, synchronises=False)
    return plan_of(text, inputs, [Buffer("y", F32, (N,), (1,))], [launch])


@pytest.mark.parametrize("step", [1, 3, -2, 0])
@pytest.mark.parametrize("n", [0, 1, 70])
def test_inputs_get_their_strides_and_no_more_than_their_alignment(step, n):
    x = np.arange(2 * n, dtype=">f4")[::-2] if step else np.broadcast_to(np.float32(5), n)
    (y,) = emulator.run(gather_plan(step), [x, np.float16(0.5)], {N: n})
    assert np.array_equal(y, x / 2 + 4)


def test_loops_transfers_and_the_fault_flag():
    text = """extern "C" __global__ void add(const i64* x, i64* y, bool* fault, i64 round) {
      *y = *x + round;
      if (round == 5) *fault = true;
    }"""
    counter = Axis("round", 100)
    add = Launch("add", 1, 1, 0, (Pointer("old"), Pointer("new"), Pointer("fault"), Integer(counter)))
    loop = Repeat(counter, "times", (), None, (add,), (("old", "new"),))
    times, y, old, new = (Buffer(name, I64, (), ()) for name in ("times", "y", "old", "new"))
    steps = [Transfer("times", "old"), loop, Transfer("old", "y")]
    plan = plan_of(text, [times], [y], steps, scratch=(old, new, Buffer("fault", BOOL, (), ())), fault="fault")
    assert emulator.run(plan, [np.int64(4)], {})[0] == 4 + 0 + 1 + 2 + 3
    with pytest.raises(RiseIndexError):
        emulator.run(plan, [np.int64(6)], {})


def test_python_threads_take_turns():
    def reverse(seed):
        x = np.arange(64, dtype=np.int32) + seed
        body = "i32* s = (i32*)shared_memory(); s[t] = x[t]; __syncthreads(); y[t] = s[63 - t];"
        return np.array_equal(emulate(body, {"x": x}, {"y": x}, threads=64, blocks=50, shared=256), x[::-1])

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(reverse, range(40)))


def test_a_parameter_of_the_wrong_size():
    with pytest.raises(DeviceError, match="disagree on the size of a parameter"):
        emulator.run(gather_plan(1, GATHER.replace("i64 n", "int n")), [np.ones(1, "f4"), np.float16(1)], {N: 1})


def test_a_missing_compiler_says_what_to_install(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(build, "compiler", build.compiler.__wrapped__)
    monkeypatch.setenv("RISE_CACHE_DIR", str(tmp_path))
    with pytest.raises(ToolchainError, match=r"install g\+\+"):
        emulate("y[t] = 12345;", {}, {"y": np.empty(32)})
