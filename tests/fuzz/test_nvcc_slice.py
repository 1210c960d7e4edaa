"""A few of the generated programs, through nvcc."""

import shutil

import pytest
import sass
from fuzz_cases import together
from fuzz_nvcc import check_with_nvcc, risky_ptx
from fuzz_patterns import generate
from fuzz_runs import CHUNK
from fuzz_schedules import Case

import rise

pytestmark = pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")


@pytest.mark.parametrize("first", range(0, 8 * CHUNK, CHUNK))
def test_small_programs(first):
    case = together([case for case in map(generate, range(first, first + CHUNK)) if not case.may_fault])
    args = [each.laid_out() for each in case.inputs.values()]
    check_with_nvcc(rise.program(case.function()).compile(*args, target=("sm_90", "sm_80", "sm_100")[first % 3]))


@pytest.mark.parametrize("seed", range(1, 9))
def test_schedules(seed):
    exec(str(Case(seed)), scope := {})
    check_with_nvcc(rise.program(scope["f"]).compile(*scope["args"], target="sm_90"))


def test_risky_code_is_noticed():
    source = "__global__ void f(int* p, short* q) { p[0] = max(max(-p[1], -p[2]), p[3]); p[4] = short(-q[0]); }"
    assert len(risky_ptx(sass.ptx(source, "sm_90"))) == 3
