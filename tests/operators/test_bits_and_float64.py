"""Bit operators become arithmetic, and float64 becomes float32 where that cannot matter."""

import numpy as np
import pytest

from support import assert_right, assert_whole, const, graph, op, random, run_command
from support.jobs import save

MASKS = {"BitwiseAnd": np.bitwise_and, "BitwiseOr": np.bitwise_or, "BitwiseXor": np.bitwise_xor}


def everywhere(dtype, *shape, seed=0):
    limits = np.iinfo(dtype)
    return random(*shape, dtype=dtype, low=max(limits.min, -(2**20)), high=min(limits.max + 1, 2**20), seed=seed)


@pytest.mark.parametrize("name", MASKS)
@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.uint16, np.int16])
def test_narrow_operands_may_both_vary(name, dtype):
    a, b = everywhere(dtype, 30, 20), everywhere(dtype, 20, seed=1)
    assert_whole(*op(name, a, b), want=[MASKS[name](a, b)])
    assert_whole(*op("BitwiseNot", a), want=[~a])


@pytest.mark.parametrize("name", MASKS)
@pytest.mark.parametrize("mask", [0, 15, 0xFF00, 0b101001, -1, -16, [1, 6, -3, 4096]])
def test_a_constant_mask_takes_wide_operands_of_either_sign(name, mask):
    x = everywhere(np.int64, 50, 4)
    assert_whole(*op(name, const(mask), x), want=[MASKS[name](x, mask)])


@pytest.mark.parametrize("name", MASKS)
def test_operands_of_the_greatest_rank(name):
    a, b = everywhere(np.int8, 2, 3, 1, 2, 1, 2, 3, 2), everywhere(np.int8, 2, 1, 3, 1, seed=1)
    assert_whole(*op(name, a, b), want=[MASKS[name](a, b)])


def test_a_word_that_is_inverted_may_use_all_its_bits():
    assert not assert_right(*op("BitwiseNot", np.int32([-356387803, 2**31 - 1, 5]))).partitions


@pytest.mark.parametrize("direction", ["LEFT", "RIGHT"])
def test_shifts(direction):
    x, counts = everywhere(np.uint8, 20, 11), np.arange(11, dtype=np.uint8)
    shifted = x.astype(int) << counts if direction == "LEFT" else x.astype(int) >> counts
    assert_whole(*op("BitShift", x, counts, direction=direction), want=[shifted.astype(np.uint8)])
    assert_whole(*op("BitShift", everywhere(np.uint32, 20, 3), const([0, 1, 3], np.uint32), direction=direction))


def test_a_negative_number_that_is_shifted_as_unsigned_goes_to_the_host():
    text = 'u = Cast<to=13>(x)  s = BitShift<direction="RIGHT">(u, four)  y = Cast<to=7>(s)'
    model, feed = graph(text, x=random(5, 5, dtype=np.int64, low=0, high=9999), four=const(4, np.uint64))
    assert_whole(model, feed)
    assert_whole(model, feed, {"x": -feed["x"]}, Strict=0)
    with pytest.raises(Exception, match="exact only for integers"):
        assert_whole(model, {"x": -feed["x"]})


def in_float64(text, **constants):
    """`text` makes `e` from `d`."""
    constants = {name: const(value, np.float64) for name, value in constants.items()}
    return graph(f"d = Cast<to=11>(x)  {text}  y = Cast<to=1>(e)", x=random(4, 8, low=0.5, high=2), **constants)


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
@pytest.mark.parametrize(
    "example",
    [
        in_float64("e = Div(d, c)", c=3.1),
        in_float64("s = Mul(d, a)  t = Sub(s, b)  e = Div(t, a)", a=1 / 255, b=0.485),
        in_float64("s = Sqrt(d)  e = Transpose(s)"),
        graph("r = Gather(table, ids)  y = Cast<to=1>(r)", table=const(random(9, 4, dtype=np.float64)), ids=[1, 7]),
    ],
)
def test_stray_float64_is_narrowed(example, precision):
    assert_whole(*example, Precision=precision, tolerance=1e-2 if precision == "fp16" else 1e-5)


@pytest.mark.parametrize(
    "example",
    [
        in_float64("s = Add(d, c)  e = Sub(s, c)", c=1e9),
        in_float64("s = Mul(d, a)  t = Add(s, b)  u = Sub(t, b)  e = Div(u, a)", a=1e-9, b=1),
        in_float64("s = Mul(d, c)  e = Sin(s)", c=1e7 / 3),
        in_float64("s = Mul(d, c)  e = Div(s, c)", c=1e200),
        in_float64("s = Mul(d, c)  t = Floor(s)  e = Sub(s, t)", c=1e8 / 3),
    ],
)
def test_float64_that_matters_stays_on_the_cpu(example):
    assert not assert_right(*example, tolerance=1e-6).whole


def test_convert_says_what_it_narrows(tmp_path):
    model = save(in_float64("e = Div(d, c)", c=3.1), tmp_path / "model.onnx")
    said = run_command("convert", model, "-o", tmp_path / "model.mlpackage").stderr
    assert "float64 is narrowed to float32 in 3 nodes, from Cast 'd' on" in said
