"""The limits of docs/limits.md on sizes: past one, a message names it; below it, a large size alone costs nothing."""

import numpy as np
import pytest

from support import assert_whole, const, graph, parse, random, run_command
from support.jobs import listing, refusal, save

PAST = {
    "a rank above 8": "(float[1,1,1,1,1,1,1,1] x) => (float[] y) { y = Unsqueeze(x, zero) }",
    "the limit is 2147483647": "(float[65536,1] x, float[32768] z) => (float[] y) { y = Add(x, z) }",
    "the limit is 1024 MiB": "(float[1] x) => (float[] y) { r = Range(start, end, step)  y = Add(x, r) }",
    "counts exactly only to 16777216": "(float[20000000] x, int64[1] i) => (float[] y) { y = Gather(x, i) }",
}


@pytest.mark.parametrize("mention", PAST)
def test_past_a_limit(mention, tmp_path):
    model = save(parse(PAST[mention], zero=[0], start=0.0, end=1e9, step=1.0), tmp_path / "model.onnx")
    assert mention in refusal("convert", model, "-o", tmp_path / "model.mlpackage")
    assert list(tmp_path.iterdir()) == [model]


def test_constant_indices_are_not_computed_for_each_repeat(tmp_path):
    text = "(float[3,2,100000000] x) => (float[] y) { y = ReverseSequence(x, lengths) }"
    model = save(parse(text, lengths=[3, 2]), tmp_path / "model.onnx")
    run_command("convert", model, "-o", tmp_path / "model.mlpackage")
    assert sum(len(content or "") for content in listing(tmp_path).values()) < 10000


@pytest.mark.parametrize("count", [2**16, 2**16 + 1, 3 * 2**16])
def test_positions_along_a_long_axis(count):
    """From some length on they are computed only when needed."""
    assert_whole(*graph("y = Hardmax(x)", x=random(2, count) + np.linspace(0, 1000, count, dtype=np.float32)))
    limits = {"start": const(0), "limit": const(count), "delta": const(1)}
    assert_whole(*graph("r = Range(start, limit, delta)  y = Add(x, r)", x=np.int64([5]), **limits))
