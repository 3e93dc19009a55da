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


def size_of(folder):
    return sum(len(content or "") for content in listing(folder).values())


def test_a_huge_mask_is_computed_by_the_program(tmp_path):
    text = "(float[1,1,24000,4] q) => (float[1,1,24000,4] y) { y = Attention<is_causal = 1>(q, q, q) }"
    run_command("convert", save(parse(text, opset=23), tmp_path / "m.onnx"), "-o", tmp_path / "m.mlpackage")
    assert size_of(tmp_path) < 1000000


def chain(rounds, step, seed):
    """A loop that makes a new constant in each round, from the last."""
    text = f"""(float[1,n] x) => (float[1,n] y) <bool go = {{1}}> {{ {seed}  y, last = Loop(rounds, go, x, first)
        <body = b (int64 i, bool c, float[1,n] h, float[n,n] w) => (bool c2, float[1,n] h2, float[n,n] w2) {{
            c2 = Identity(c)  w2 = {step}(w)  p = MatMul(h, w2)  h2 = Tanh(p) }}> }}"""
    return lambda **constants: parse(text, rounds=np.int64(rounds), **constants)


def test_the_sum_of_folded_constants_is_limited(tmp_path):
    model = chain(300, "Sin", "first = Add(column, row)")(column=random(1000, 1), row=random(1000))
    source = save(model, tmp_path / "m.onnx")
    assert "come to 1144 MiB" in refusal("convert", source, "-o", tmp_path / "m.mlpackage", "--dim=n=1000")


def test_a_long_chain_of_constants_is_right():
    """Its links are computed from checkpoints along the way."""
    assert_whole(chain(100, "Sin", "first = Identity(weight)")(weight=random(40, 40) / 9), {"x": random(1, 40)})
