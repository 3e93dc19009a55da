"""Corners of the elementwise, shape, index and reduction operators that random graphs do not reach, and the errors
for invalid nodes."""

import math

import numpy as np
import onnx
import pytest

from support import FORMATS, assert_right, assert_whole, const, graph, op, open_session, random, run_command

X = random(2, 3)
INT64_MAX = 2**63 - 1
WIDE = np.float32([1e-20, 1e-6, 1e-3, 0.03, 0.04, 0.5, 0.99, 1.0, 3, 249, 251, 1e4, 1e30])


def assert_relatively_close(example, want, tolerance):
    """Each element on its own scale, which the usual tolerance does not ask for."""
    got = open_session(example.model).run(None, example.feed)[0]
    np.testing.assert_allclose(got, want, rtol=tolerance, atol=0)


@pytest.mark.parametrize(
    ("name", "function", "values"),
    [
        ("Asinh", np.arcsinh, np.concatenate([WIDE, -WIDE])),
        ("Acosh", np.arccosh, np.concatenate([WIDE, -WIDE])),
        ("Atanh", np.arctanh, np.concatenate([WIDE, -WIDE])),
    ],
)
def test_inverse_hyperbolic_functions_are_precise_everywhere(name, function, values):
    with np.errstate(all="ignore"):
        assert_relatively_close(op(name, values), function(values.astype(float)), 2e-5)


def test_a_float_remainder_by_a_constant_is_exact_for_small_quotients():
    x = np.float32([1, -1, 0.3, 100, 6 * math.pi, 0.05])
    for y in np.float32([0.1, -0.1, 2 * math.pi, np.inf]):
        assert_relatively_close(op("Mod", x, const(y), fmod=1), np.fmod(x, y), 0)


@pytest.mark.parametrize("model_format", FORMATS)
@pytest.mark.parametrize(
    "example",
    [
        op("Pow", const(np.int64(3)), np.arange(12)),
        op("Pow", np.int32([-3, -1, 1, 2, 10]), np.int32([5, -3, -2, -1, 6])),
        op("Pow", np.int64([4, 9, 10]), np.float32([0.5, 0.5, 1.5])),
        op("Clip", X, const(2.0), const(1.0)),
        op("Slice", X, const([-1]), const([INT64_MAX]), const([1]), const([-1])),
        op("Slice", X, const([0]), const([INT64_MAX]), const([1]), const([INT64_MAX])),
        op("Slice", X, const([2]), const([-INT64_MAX - 1]), const([1]), const([-INT64_MAX - 1])),
        op("Concat", random(2, 0), X, random(2, 0), axis=1),
        op("Split", random(40, 2), const([2] * 20), outputs=20),
        op("Pad", X, const([0, -1, 0, 2]), mode="edge"),
        op("Pad", random(2, 3, dtype=np.int64), const([1, 0, 0, 2]), const(-7)),
        op("Pad", random(0, 3), const([1, 0, 1, 0]), const(1.5)),
        op("Trilu", X, const(100), upper=0),
        op("Range", const(0.0), const(0.9), const(0.3)),
        op("Compress", X, const([False, True]), axis=1),
        op("Compress", X, const([False, True, True, False, True])),
        op("ReduceLogSumExp", np.float32([[1000, 1001], [-1000, -1002]]), const([1])),
        op("ReduceL2", np.float16([300, 400])),
        op("ThresholdedRelu", np.float16([0.3, 0.2]), alpha=0.3),
        op("Mean", np.float16([60000, 1]), np.float16([60000, 2])),
        op("BatchNormalization", np.float16([[999], [1002]]), *(const([v], np.float16) for v in (0.7, 0, 1000, 1))),
        op("Equal", np.int64([2**24, -(2**24), 1]), const([2**24 + 1, -(2**24) - 1, 1])),
        op("Less", np.int64([2**24, 5]), const(2**24 + 1)),
        op("DynamicSlice", X, const([1]), const([9]), const([1]), opset=9),
        op("Trilu", X, const(1), upper=0, domain="com.microsoft"),
        op("GatherND", X, np.int32([[1, 0], [0, -1]]), domain="com.microsoft"),
        op("Dropout", X, const(0.0), const(True), outputs=2),
    ],
    ids=lambda example: example.model.graph.node[0].op_type,
)
def test_corner(example, model_format):
    assert_whole(*example, ModelFormat=model_format)


@pytest.mark.parametrize("mode", ["reflect", "wrap", "edge"])
@pytest.mark.parametrize("length", [1, 3])
def test_padding_may_be_longer_than_its_axis(mode, length):
    x = random(2, length)
    assert_whole(*op("Pad", x, const([0, 7, 1, 5]), mode=mode), want=[np.pad(x, ((0, 1), (7, 5)), mode)])


def test_a_range_may_span_more_than_int64():
    example = op("Range", const(-INT64_MAX), const(INT64_MAX), const(INT64_MAX))
    assert_whole(*example, want=[np.int64([-INT64_MAX, 0])])


def test_unsigned_differences_are_taken_only_where_they_fold():
    sizes = "s = Shape(x)  u = Cast <to = 13> (s)  d = Sub(u, one)  f = Cast <to = 1> (d)  y = Mul(x, f)"
    assert_whole(*graph(sizes, x=random(3, 2), one=const(1, np.uint64)), want=[random(3, 2) * np.float32([2, 1])])
    assert not assert_right(*op("Cast", np.int32([-1, 2]), to=onnx.TensorProto.UINT32)).whole


@pytest.mark.parametrize("model_format", FORMATS)
def test_an_integer_result_beyond_float32_is_not_rounded(model_format):
    model, feed = op("Mul", np.int64([4097, 2]), const(4097))
    with pytest.raises(Exception, match="16777216"):
        open_session(model, ModelFormat=model_format).run(None, feed)
    assert_right(model, feed, ModelFormat=model_format, Strict="0")


def test_a_crop_may_reach_into_the_padding():
    assert_whole(*op("Pad", X, const([0, -4, 0, 3]), 1.5), want=[np.full((2, 2), 1.5, np.float32)])


@pytest.mark.parametrize(
    ("example", "message"),
    [
        (op("Add", X, random(4)), "broadcast"),
        (op("Add", X), "input 1 is missing"),
        (op("Relu", X, outputs=2), "does not give its output 1"),
        (op("Elu", X, alpha=1), "'alpha' must be a float"),
        (op("Gelu", X, approximate="cubic"), "must be one of: none, tanh"),
        (op("Softmax", X, axis=2), "axis 2 is out of range"),
        (op("Cast", X), "'to' must name an element type"),
        (op("Reshape", X, const([4, -1])), "cannot be reshaped"),
        (op("Reshape", X, const([2, 3, 0])), "copies an axis"),
        (op("Squeeze", X, const([0])), "its size is not 1"),
        (op("Unsqueeze", X, const([1, 1])), "twice"),
        (op("Expand", X, const([2, 2])), "does not broadcast"),
        (op("Concat", X, X), "'axis' is missing"),
        (op("Split", X, const([1, 1]), outputs=2, axis=1), "must add up to 3"),
        (op("Split", X, outputs=2, axis=1, opset=13), "do not split evenly"),
        (op("Slice", X, const([0]), const([1]), const([0]), const([0])), "a step is 0"),
        (op("Slice", X, const([0, 0]), const([1])), "equally many"),
        (op("Pad", X, const([1, 1])), "needs two for each"),
        (op("Pad", X, const([0, -2, 0, -2])), "removes more than"),
        (op("Pad", X, const([0, 0, 0, INT64_MAX])), "larger than any tensor"),
        (op("DepthToSpace", random(1, 3, 2, 2), blocksize=2), "not a multiple"),
        (op("Range", const(0), const(5), const(0)), "'delta' is 0"),
        (op("Range", const(0), const(INT64_MAX), const(1)), "too long"),
        (op("OneHot", np.int64([0]), const(0), const([0.0, 1.0])), "must be positive"),
        (op("Gather", X, const(2)), "out of range"),
        (op("GatherElements", X, np.zeros((3, 3), np.int64), axis=1), "exceed it only on axis 1"),
        (op("GatherND", X, np.zeros((2, 1), np.int64), batch_dims=2), "'batch_dims' is 2"),
        (op("TopK", X, const([4]), outputs=2), "from 0 to the 3 elements"),
        (op("CumSum", X, const([0, 1])), "must be one number"),
    ],
)
def test_an_invalid_node_is_named_with_its_fault(example, message, tmp_path):
    onnx.save(example.model, tmp_path / "model.onnx")
    error = run_command("convert", tmp_path / "model.onnx", "-o", tmp_path / "model.mlpackage", status=1).stderr
    assert message in error and example.model.graph.node[0].op_type in error
