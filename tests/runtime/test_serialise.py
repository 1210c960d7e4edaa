import json
import random
from dataclasses import replace

import handwritten_plans as plans
import pytest

from rise.backend.plan import Clear
from rise.ir.errors import RiseValueError
from rise.runtime.serialise import plan_from_data, plan_to_data

PLANS = [plans.even_axpy(), plans.on_records(), plans.doubling(), plans.gather(), plans.scale_by_tma(plans.N, 64)]
PLANS += [plans.counting()]


@pytest.mark.parametrize("plan", PLANS)
def test_round_trip(plan):
    assert plan_from_data(json.loads(json.dumps(plan_to_data(plan)))) == plan


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('"class": "Transfer"', '"class": "Popen"'),
        ('"threads": 128', '"threads": true'),
        ('"threads": 128', '"threads": 4096'),
        ('"name": "f32"', '"name": "f128"'),
        ('"buffer": "stop"', '"buffer": "nothing"'),
        ('"until": "stop"', '"until": "a"'),
        ('"arch": "sm_80"', '"arch": "sm_80 --run"'),
        ('"fault": null, ', ""),
    ],
)
def test_malformed_plans_are_refused(old, new):
    text = json.dumps(plan_to_data(plans.doubling()))
    assert old in text
    with pytest.raises(RiseValueError, match="not a valid plan"):
        plan_from_data(json.loads(text.replace(old, new)))


@pytest.mark.parametrize(("name", "problem"), [("nothing", "no buffer"), ("at", "only scratch"), ("y", "only scratch")])
def test_only_scratch_is_cleared(name, problem):
    with pytest.raises(RiseValueError, match=problem):
        plan_from_data(plan_to_data(replace(plans.counting(), steps=(Clear(name),))))


def places(data):
    for key in data if isinstance(data, dict) else range(len(data)) if isinstance(data, list) else ():
        yield data, key
        yield from places(data[key])


def test_any_damage_gives_a_plan_or_our_error():
    generator, refused = random.Random(0), 0
    for _ in range(300):
        data = plan_to_data(generator.choice(PLANS))
        (holder, key), (other, other_key) = generator.sample(list(places(data)), 2)
        holder[key] = generator.choice([None, -1, 1.5, "x", [], {}, other[other_key]])
        try:
            plan_from_data(data)
        except RiseValueError:
            refused += 1
    assert refused > 200
