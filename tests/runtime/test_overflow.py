"""A float16 program never gives an infinity or a NaN that the host would not."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from support import const, graph, parse, random

WEIGHTS = {"w": random(16, 16), "v": random(16, 16, seed=1) / 500, "u": random(16, 16, seed=2)}
LAYERS = "{ h = MatMul(x, w)  r = Relu(h)  g = MatMul(r, v)  y = MatMul(g, u) }"
FIXED = parse("(float[4,16] x) => (float[4,16] y) " + LAYERS, **WEIGHTS)
QUIET, LOUD = ({"x": level * random(4, 16)} for level in (1, 15000))
HALF = {"Precision": "fp16", "Engine": "simulator"}


@pytest.mark.parametrize("strict", [0, 1])
def test_a_later_overflow_is_mended_with_one_warning(strict, watch):
    run = watch(FIXED, **HALF, Strict=strict).check(QUIET, QUIET, tolerance=0.05)
    assert watch.warnings() == []
    run.check(LOUD, LOUD, QUIET, LOUD, tolerance=0.05)
    (warning,) = watch.warnings()
    assert "MatMul 'h' leaves the range of fp16" in warning and "output 'y'" in warning
    run.close()
    assert (run.partition["calls"], run.partition["host_calls"], run.partition["compiles"]) == (6, 1 - strict, 2)


def test_it_can_be_left(watch):
    run = watch(FIXED, **HALF, Overflow="leave")
    assert not np.isfinite(run.session.run(None, LOUD)[0]).all() and watch.warnings() == []


def test_what_was_learned_serves_other_shapes(watch):
    model = parse("(float[n,16] x) => (float[n,16] y) " + LAYERS, **WEIGHTS)
    run = watch(model, **HALF).check(LOUD, LOUD, LOUD, tolerance=0.05)
    run.check(*({"x": 15000 * random(n, 16)} for n in (5, 5, 5, 9, 7, 9, 3, 3)), tolerance=0.05)
    assert len(watch.warnings()) == 1


def test_an_underflow_is_mended_too(watch):
    example = graph(
        "h = MatMul(x, w)  n = Log(h)  y = MatMul(n, w)", x=np.float32([[1e-9, 1]]), w=const([[1.0, 0], [0, 1]])
    )
    run = watch(example.model, **HALF).check(example.feed, example.feed, example.feed, tolerance=0.01)
    (warning,) = watch.warnings()
    assert "Log 'n'" in warning
    run.close()
    assert run.partition["host_calls"] == 1


def test_an_overflow_inside_unrolled_steps_ends_in_float32(watch):
    text = 'h = RNN<hidden_size=1, activations=["Relu"]>(x, w, r)  y = Mul(h, k)'
    values = {"w": const([[[1.0]]]), "r": const([[[100.0]]]), "k": const(0.01)}
    example = graph(text, x=np.ones((4, 1, 1), np.float32), **values)
    watch(example.model, **HALF, Strict=1).check(example.feed, example.feed, tolerance=0.01)
    assert len(watch.warnings()) == 1


def test_the_models_own_infinities_and_nans_are_no_fault(watch):
    example = graph(
        "h = MatMul(x, w)  y = Where(m, h, low)",
        x=QUIET["x"],
        m=random(4, 16) > 0,
        w=const(WEIGHTS["w"]),
        low=const(-np.inf),
    )
    broken = example.feed | {"x": np.full((4, 16), np.nan, np.float32)}
    run = watch(example.model, **HALF).check(example.feed, example.feed, broken, tolerance=0.05)
    assert watch.warnings() == []
    run.check(example.feed | {"x": 2 * LOUD["x"]}, tolerance=0.05)
    assert len(watch.warnings()) == 1
    run.close()
    assert run.partition["host_calls"] == 1


def test_threads_may_overflow_at_once(watch):
    run = watch(FIXED, **HALF).check(QUIET, tolerance=0.05)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda feed: run.check(feed, tolerance=0.05), [LOUD, QUIET] * 12))
    assert len(watch.warnings()) == 1
