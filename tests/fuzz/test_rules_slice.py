"""Generated programs keep their values when true rules are forced on them."""

import pytest
from fuzz_patterns import generate
from fuzz_rules import RULES, check_with_rules

import rise


@pytest.mark.parametrize("seed", [74, 188, 194, 308, 332, 396, 430, 505])
def test_a_generated_program_under_rules(seed):
    assert check_with_rules(generate(seed))


def test_a_scan_inside_one_threads_loop_is_refused():
    assert check_with_rules(generate(411)) == 0


def test_a_rule_that_undoes_a_repacking_does_not_call_for_another():
    a = rise.Array((12, 13), rise.bf16)
    kernel = rise.program(lambda a: a @ a.T).compile(a, rules=RULES[:1])
    assert {search.stop_reason for search in kernel.searches} == {"saturated"}
