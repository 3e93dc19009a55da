"""An index that arrives out of range is an error, on every way that it can take through a model."""

import numpy as np
import pytest

from support import CONFIGURATIONS, assert_close, const, op, open_session, random

SIZE = 3
X, WIDE = random(SIZE, SIZE), random(SIZE, 1, 2, 1, 2, 2)
MODELS = {
    "Gather": lambda i: op("Gather", X, [0, i], axis=1),
    "Gather from a table": lambda i: op("Gather", const(X), np.array([[i]])),
    "Gather by a scalar": lambda i: op("Gather", X, i),
    "Gather of rank 6": lambda i: op("Gather", WIDE, [i]),
    "Gather of bool": lambda i: op("Gather", X > 0, [i]),
    "GatherElements": lambda i: op("GatherElements", X, [[0, i]], axis=1),
    "GatherND, first axis": lambda i: op("GatherND", X, [[i, 1]]),
    "GatherND, last axis": lambda i: op("GatherND", X, [[1, i]]),
    "GatherND with batches": lambda i: op("GatherND", X, [[0], [i], [0]], batch_dims=1),
    "ScatterElements": lambda i: op("ScatterElements", X, [[0, i]], random(1, 2), axis=1),
    "ScatterND, first axis": lambda i: op("ScatterND", X, [[i, 1]], random(1)),
    "ScatterND, last axis": lambda i: op("ScatterND", X, [[1, i]], random(1), reduction="add"),
}
WRONG = [SIZE, -SIZE - 1, -2 * SIZE, 2**20, 2**31, 2**32, -(2**32), 2**63 - 1, -(2**63)]


@pytest.mark.parametrize("options", [*CONFIGURATIONS, pytest.param({"Engine": "host"}, id="host")])
@pytest.mark.parametrize("make", MODELS.values(), ids=MODELS)
def test_index_out_of_range(make, options):
    session = open_session(make(0).model, **options)
    session.disable_fallback()
    accepted = []
    for index in WRONG:
        try:
            session.run(None, make(index).feed)
            accepted.append(index)
        except Exception as error:
            assert "range" in str(error) or (abs(index) > 2**24 and "exact" in str(error))
    assert accepted == []
    for got, want in zip(session.run(None, make(-SIZE).feed), session.run(None, make(0).feed)):
        assert_close(got, want)
