"""A short run of the differential test. `make differential` runs 20,000 graphs."""

import pytest

from differential.run import check, example, fault

BATCH = 50


@pytest.mark.parametrize("first", range(0, 4 * BATCH, BATCH))
def test_random_graphs_give_the_cpu_providers_answers(first):
    outcomes = {seed: check(seed) for seed in range(first, first + BATCH)}
    assert not {seed: outcome.faults for seed, outcome in outcomes.items() if outcome.faults}
    assert sum(outcome.skipped for outcome in outcomes.values()) <= BATCH // 10


def test_a_seed_always_gives_the_same_graph():
    assert example(7).model == example(7).model != example(8).model


def test_a_wrong_answer_is_noticed():
    made = next(made for made in map(example, range(20)) if made.want[0].size and made.want[0].dtype.kind == "f")
    made.want[0].flat[0] += 1 + abs(made.want[0]).max()
    assert "differ" in fault(made, {"Engine": "host"})
