"""The host engine under changing shapes: it lowers a model once for all sizes, and is right beyond its guards."""

import numpy as np
import pytest

from harness.compare import first_difference
from harness.sessions import plugin_session
from support import case, cpu_session, data_sets, load_feed, parse, random


@pytest.fixture
def lowerings(monkeypatch, capfd):
    """Checks the answers to a stream of calls, and gives how often the model was lowered for them."""

    def count(model, feeds):
        monkeypatch.setenv("ONEMIL_DUMP", "lower")
        session, reference = plugin_session(model, {"Engine": "host"}), cpu_session(model)
        for feed in feeds:
            why = first_difference(session.run(None, feed), reference.run(None, feed))
            assert not why, f"{[value.shape for value in feed.values()]}: {why}"
        return capfd.readouterr().err.count("# after lower")

    return count


@pytest.mark.parametrize("exporter", ["torchscript", "dynamo"])
def test_an_encoder_is_lowered_for_its_first_shape_and_then_once_for_all(lowerings, exporter):
    folder = case(f"zoo/bert-tiny-{exporter}-dynamic")
    example = load_feed(cpu_session(folder / "model.onnx"), data_sets(folder)[0])
    shapes = [(2, 5), (3, 7), *((batch, length) for batch in (2, 3, 4) for length in range(2, 16))]
    feeds = [{name: np.resize(value, shape) for name, value in example.items()} for shape in shapes]
    assert lowerings(folder / "model.onnx", feeds) == 2


def test_a_growing_cache_needs_one_plan(lowerings):
    model = parse(
        """(float[1,past,8] cache, float[1,new,8] x, float[1,1,total] mask) => (float[1,all,8] keys, float[1,new,8] y) {
        keys = Concat <axis = 1> (cache, x)
        turned = Transpose <perm = [0, 2, 1]> (keys)
        scores = MatMul(x, turned)
        masked = Add(scores, mask)
        weights = Softmax(masked)
        y = MatMul(weights, keys) }"""
    )
    sizes = [(0, 5), *((past, 1) for past in range(5, 40))]
    feeds = [
        {"cache": random(1, past, 8), "x": random(1, new, 8), "mask": random(1, 1, past + new)} for past, new in sizes
    ]
    assert lowerings(model, feeds) == 2


def test_sizes_that_were_equal_by_chance_may_part_and_broadcast(lowerings):
    model = parse("(float[a,b] x, float[c,d] y) => (float[e,f] z) { z = Add(x, y) }")
    shapes = [
        ((2, 2), (2, 2)),
        ((3, 3), (3, 3)),
        ((3, 4), (3, 4)),
        ((5, 6), (5, 6)),
        ((5, 6), (1, 6)),
        ((0, 6), (1, 6)),
    ]
    assert lowerings(model, [{"x": random(*x), "y": random(*y, seed=1)} for x, y in shapes]) == 5


def test_a_value_may_be_empty_at_some_sizes(lowerings):
    model = parse(
        """(float[n,8] x) => (float[m,4] rest, float[1,4] total) {
        tail = Slice(x, start, end)
        rest = MatMul(tail, w)
        total = ReduceSum(rest, zero) }""",
        start=np.array([4]),
        end=np.array([99]),
        zero=np.array([0]),
        w=random(8, 4),
    )
    assert lowerings(model, [{"x": random(n, 8)} for n in (9, 8, 7, 5, 4, 3, 2, 20)]) <= 3


def test_a_convolution_changes_its_method_with_the_size(lowerings):
    model = parse(
        "(float[1,16,h,v] x) => (float[1,32,h,v] y) { c = Conv <pads = [1, 1, 1, 1]> (x, w)\n y = Add(c, bias) }",
        w=random(32, 16, 3, 3) / 8,
        bias=random(32, 1, 1),
    )
    sizes = [(7, 8), (5, 6), (2, 2), (2, 3), (30, 40), (9, 5)]
    assert lowerings(model, [{"x": random(1, 16, *size)} for size in sizes]) == 2


def test_sizes_that_the_model_does_not_take_get_its_own_error():
    session = plugin_session(parse("(float[a] x, float[b] y) => (float[c] z) { z = Add(x, y) }"), {"Engine": "host"})
    for size in (2, 3, 4):
        session.run(None, {"x": random(size), "y": random(size)})
    with pytest.raises(Exception, match=r"Add.*\[4\].*\[5\]"):
        session.run(None, {"x": random(4), "y": random(5)})
    assert session.run(None, {"x": random(6), "y": random(6)})[0].shape == (6,)
