"""What opsets 23 to 29 added or changed, beyond Attention. ONNX Runtime 1.32 reads opsets up to 28."""

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

import onemil
from harness.compare import first_difference
from harness.folders import data_sets, load_tensors
from harness.grading import has_plain_tensors
from harness.sessions import float32_units
from run_cases import onnx_suite
from support import ENGINE, FORMATS, TARGETS, assert_whole, const, graph, op, random
from support.jobs import save


def answers(path, inputs, cache, model_format="MLProgram"):
    units = float32_units(network=model_format == "NeuralNetwork")
    model = onemil.Model(
        path, Engine=ENGINE, Strict=1, ModelFormat=model_format, MLComputeUnits=units, ModelCacheDirectory=cache
    )
    results = model.predict(dict(zip(model.input_names, inputs, strict=True)))
    return [results[name] for name in model.output_names]


@pytest.mark.filterwarnings("ignore:.*an integer may pass 2048")
@pytest.mark.parametrize("model_format", FORMATS)
def test_the_node_tests_of_opset_29(model_format, tmp_path):
    """Each is right, unless it needs float64 or an operator that unpacks bits."""
    passed = set()
    for case in onnx_suite("node"):
        model = onnx.load(case / "model.onnx")
        node, *others = model.graph.node
        ports = {value.type.tensor_type.elem_type for value in [*model.graph.input, *model.graph.output]}
        if others or model.opset_import[0].version < 29 or not has_plain_tensors(model.graph):
            continue
        if onnx.TensorProto.DOUBLE in ports or node.op_type in ("Pack", "Unpack", "DequantizePacked"):
            continue
        data = data_sets(case)[0]
        got = answers(case / "model.onnx", load_tensors(data, "input"), tmp_path, model_format)
        assert not (why := first_difference(got, load_tensors(data, "output"))), f"{case.name}: {why}"
        passed.add(node.op_type)
    new = {"Expm1", "GeGLU", "GroupedMatMul", "Log1p", "LogCumSumExp"}
    assert passed >= new | {"CausalConvWithState", "Gemm", "HammingWindow", "LinearAttention", "ScatterND"}


SMALL = np.float32([-0.5, -0.041, -0.039, -1e-3, -1e-8, 0, 1e-20, 1e-4, 0.039, 0.041, 3, np.inf, np.nan])


@pytest.mark.parametrize(("op_type", "function"), [("Expm1", np.expm1), ("Log1p", np.log1p)])
def test_small_arguments_keep_their_digits(op_type, function, tmp_path):
    (got,) = answers(save(op(op_type, SMALL, opset=29), tmp_path / "model.onnx"), [SMALL], tmp_path)
    np.testing.assert_allclose(got, function(SMALL.astype(float)), rtol=1e-5)


@pytest.mark.parametrize(
    "example",
    [
        op("LogCumSumExp", np.float32([-np.inf, -np.inf, -500, -499, 300, np.inf, np.inf, 1, np.nan, 2]), opset=29),
        op("GroupedMatMul", random(1, 3), random(5, 3, 4), [[4, 1]], random(5, 4), opset=29),
        op("GroupedMatMul", random(4, 3), const(random(2, 4, 3)), [[1], [0], [1], [1]], transB=1, opset=29),
        op("Gemm", random(2, 3, 4), const(random(5, 3)), random(2, 1, 5), transA=1, transB=1, beta=0.5, opset=29),
        op("Gemm", random(3), random(3, 2), random(2), transA=1, alpha=2.0, opset=29),
        op(
            "ScatterND",
            np.int32([-4, 1, 2]),
            np.int32([[0], [0], [-1]]),
            np.int32([0, 0, 5]),
            reduction="mean",
            opset=29,
        ),
        op("ScatterND", random(2, 3), np.zeros((2, 0), np.int64), random(2, 2, 3), reduction="mean", opset=29),
        op("MeanVarianceNormalization", random(2, 3), axes=[1], epsilon=0.5, opset=29),
    ],
    ids=lambda example: example.model.graph.node[0].op_type,
)
def test_corners_of_opset_29(example, tmp_path):
    got = answers(save(example, tmp_path / "model.onnx"), example.feed.values(), tmp_path)
    with np.errstate(invalid="ignore"):
        assert not (why := first_difference(got, ReferenceEvaluator(example.model).run(None, example.feed))), why


def test_a_remainder_of_floats_has_the_sign_of_the_divisor():
    x, y = np.float32([5, -5, 6, 7, -7, 3, 1]), np.float32([-3, 3, -2, np.inf, np.inf, -np.inf, 0])
    assert_whole(*op("Mod", x, y, opset=28))


@pytest.mark.parametrize("direction", ["LEFT", "RIGHT"])
def test_shifts_of_signed_constants(direction):
    values, amounts = const([-128, -7, -7, 100, 100, -1], np.int8), const([1, 2, 8, 1, -1, -3], np.int8)
    text = f's = BitShift<direction="{direction}">(a, b)  f = Cast<to=1>(s)  y = Add(x, f)'
    assert_whole(*graph(text, opset=28, a=values, b=amounts, x=random(6)))


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(
    ("given", "scale", "attributes"),
    [
        (np.float32, np.float32, {"opset": 23, "precision": onnx.TensorProto.FLOAT16}),
        (np.float32, np.float16, {"opset": 23}),
        (np.float16, np.float16, {"opset": 23}),
        (np.float16, np.float16, {"opset": 23, "precision": onnx.TensorProto.FLOAT}),
        (np.float16, np.float16, {"opset": 21}),
    ],
)
def test_quantising_divides_in_the_precision_asked_for(given, scale, attributes, target):
    x = np.linspace(-12, 12, 1000).astype(given)
    assert_whole(*op("QuantizeLinear", x, const(scale(0.1)), const(np.int8(0)), **attributes), Target=target)


def test_a_causal_convolution_with_dilation():
    operands = random(2, 3, 2), const(random(3, 1, 3)), None, random(2, 3, 4)
    assert_whole(*op("CausalConvWithState", *operands, outputs=2, dilation=2, domain="com.microsoft"))
