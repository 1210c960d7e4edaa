"""A few of the generated programs, and proof that the checks and the shrinker notice a wrong compiler."""

import pytest
from fuzz_checks import Failure, check
from fuzz_patterns import generate
from fuzz_runs import CHUNK, check_chunk
from fuzz_shrinking import shrink

from rise.ir.normalise import views


@pytest.mark.parametrize("first", range(0, 8 * CHUNK, CHUNK))
def test_generated_programs_agree_with_numpy(first):
    counts, reports = check_chunk(range(first, first + CHUNK), seconds_to_shrink=10)
    assert not reports, "\n".join(reports)
    assert counts["kernels"] > 1


def test_a_seed_always_gives_the_same_program():
    assert str(generate(5)) == str(generate(5)) != str(generate(6))


def test_a_wrong_border_is_found_and_shrunk_to_a_program_that_runs(monkeypatch, tmp_path, capsys):
    monkeypatch.setenv("RISE_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(views, "_border", lambda mode, index, length: 0)
    cases = (generate(seed) for seed in range(10_000, 11_000))
    with pytest.raises(Failure, match="values") as caught:
        for case in cases:
            if "'wrap')" in case.body and "rise.pad" in case.body and 4 < case.body.count("\n") < 10:
                check(case, explore=False)
    small, _ = shrink(case, caught.value, lambda each: check(each, explore=False))
    assert "rise.pad" in small.body and small.body.count("\n") <= 1
    exec(str(small), {})
    assert capsys.readouterr().out.startswith("[")
