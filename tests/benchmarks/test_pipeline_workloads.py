"""The peers are timed on the same pipelines as rise."""

import image_pipelines
import numpy as np
import pytest
from pipelines import BY_SIZE, FOR_PEERS, summary, workload


@pytest.mark.parametrize("name", FOR_PEERS)
def test_the_peers_spelling_agrees_with_the_example(name):
    row = workload(name, 20, 23)
    image = np.random.default_rng(0).integers(0, 256, row.shapes[0], np.uint8)
    found, expected = image_pipelines.PIPELINES[name].evaluate(image), row.reference(np, image)
    assert found.dtype == row.function(np, image).dtype
    assert np.linalg.norm(found - expected) < row.tolerance * np.linalg.norm(expected)


def test_the_summary_leaves_out_what_was_not_timed():
    _, (even, other, *_), (odd, *_) = BY_SIZE.values()
    times = {even: {"rise": 1, "unfused": 2}, other: {"rise": 2, "unfused": 16}, odd: {"rise": 1.25}, "dot": {}}
    assert summary(times) == [
        "12096x9072, unfused over fused: 4.00 over 2 pipelines, from 2.00 to 8.00",
        "odd width over even: 1.25 over 1 pipelines, from 1.25 to 1.25",
    ]
