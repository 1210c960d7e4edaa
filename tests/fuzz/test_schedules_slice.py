"""A few of the generated programs that are large enough to be tiled, streamed and pipelined."""

import pytest
from fuzz_schedules import Case
from run import check_schedules


@pytest.mark.parametrize("seed", range(1, 12))
def test_generated_schedules_agree_with_numpy(seed):
    counts, reports = check_schedules([seed], variants=1, thorough=False)
    assert not reports, reports[0]
    assert counts["kernels"]


def test_a_seed_always_gives_the_same_program():
    assert str(Case(4)) == str(Case(4)) != str(Case(8))
