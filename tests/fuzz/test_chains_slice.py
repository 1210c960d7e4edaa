"""A few of the generated chains of products."""

import pytest
from checking import TARGETS
from fuzz_chains import check_chain


@pytest.mark.parametrize("seed", [3, 8, 17, 19, 24, 31])
def test_chains(seed):
    kernel = check_chain(seed, TARGETS[seed % len(TARGETS)])
    assert len(kernel.launches) == 1
