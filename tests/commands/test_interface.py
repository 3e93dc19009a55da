"""Which values a converted model takes and gives, in which types, and under which names."""

import coremltools as ct
import numpy as np
import pytest

import onemil
from check_package import check
from support import assert_close, parse, random, run_command
from support.jobs import refusal, report, save, save_data
from support.packages import op_types, our_package, read_spec

X, W = random(2, 4), random(4, 4)
ARRAY = ct.proto.FeatureTypes_pb2.ArrayFeatureType
# Only the last node splits it, and only that one reads the second input.
SPLITS = parse(
    """(float[2,4] x, float[n] extra) => (float[] y) {
        p = MatMul(x, W)  r = Relu(p)  t = Tanh(r)  s = Add(t, extra)  y = RandomUniformLike<seed=1.0>(s) }""",
    W=W,
)


def test_outputs_cut_the_model(tmp_path):
    package = our_package(SPLITS, tmp_path, "--outputs", "r,p")
    model = onemil.Model(package)
    assert (model.input_names, model.output_names, op_types(package)) == (["x"], ["r", "p"], ["matmul", "relu"])
    assert_close(model.predict({"x": X})["r"], np.maximum(X @ W, 0))
    assert report("verify", tmp_path / "model.onnx", package, "--outputs", "r", "--outputs", "p")["passed"]
    assert "give it to convert" in refusal("run", package, "--outputs", "r", "-o", tmp_path / "out", status=2)
    assert report("explain", tmp_path / "model.onnx", "--outputs", "t")["whole"]
    assert_close(onemil.Model(tmp_path / "model.onnx", Outputs="p").predict({"x": X})["p"], X @ W)


def test_a_cut_model_takes_its_own_data_or_the_whole_models(tmp_path):
    text = "(float[3] a, float[3] b, float[3] c) => (y, z) { d = Sub(b, c)  y = Add(a, d)  z = Neg(b) }"
    model, (a, b, c) = save(parse(text), tmp_path / "m.onnx"), random(3, 3)
    whole = save_data(tmp_path / "whole", [a, b, c], [a + b - c, -b])
    for data in whole, save_data(tmp_path / "own", [b, c], [b - c]):
        run_command("run", model, "--outputs", "d", "--data", data, "-o", tmp_path / "out", "--force")
        assert_close(np.load(tmp_path / "out/output_0.npy"), b - c)
        assert report("verify", model, "--outputs", "d", "--data", data)["passed"]
    assert report("verify", model, "--outputs", "z", "--data", whole)["passed"]


def test_a_wrong_output_gets_a_right_one(tmp_path):
    SPLITS.graph.node[1].name = "/act/Relu"
    convert = "convert", save(SPLITS, tmp_path / "m.onnx"), "-o", tmp_path / "m.mlpackage", "--outputs"
    assert "name its result, 'r'" in refusal(*convert, "p,/act/Relu", status=2)
    assert "its last values are 'y', 's', 't'" in refusal(*convert, "q", status=2)


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_half_features(precision, tmp_path):
    model = parse("(float[2,4] x, int32[2] i) => (float[] y, int32[] k) { y = MatMul(x, W)  k = Abs(i) }", W=W)
    package = our_package(model, tmp_path, "--io-precision", "fp16", "--precision", precision)
    check(package)
    description = read_spec(package).description
    types = [feature.type.multiArrayType.dataType for feature in (*description.input, *description.output)]
    assert types == [ARRAY.FLOAT16, ARRAY.INT32] * 2
    assert ("cast" in op_types(package)) == (precision == "fp32")
    assert_close(onemil.Model(package).predict({"x": X, "i": [1, -2]})["y"], np.float16(X @ W), 0.01)
    assert report("verify", tmp_path / "model.onnx", package)["passed"]


def test_a_half_model_with_wide_features(tmp_path):
    model = parse("(float16[n,4] x) => (float16[] y) { y = MatMul(x, W) }", W=np.float16(W))
    package = our_package(model, tmp_path, "--io-precision", "fp32", "--dim", "n=1:4")
    assert read_spec(package).description.input[0].type.multiArrayType.dataType == ARRAY.FLOAT32
    assert_close(onemil.Model(package).predict({"x": X})["y"], X @ W, 0.01)
    assert "needs an .mlpackage" in refusal(
        "convert", tmp_path / "model.onnx", "-o", tmp_path / "m.mlmodel", "--dim=n=1", "--io-precision=fp16", status=2
    )


def test_names_are_safe_in_swift(tmp_path):
    model = parse(
        "(float[2] self, float[2] in) => (float[] class, float[] init) { class = Add(self, in)  init = Neg(in) }"
    )
    converted = onemil.Model(our_package(model, tmp_path))
    assert converted.input_names + converted.output_names == ["self_1", "in_1", "class_1", "init_1"]
    assert converted.predict({"self": [1, 2], "in": [3, 4]})["class_1"].tolist() == [4, 6]
