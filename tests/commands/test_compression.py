"""Palettes and 4-bit blocks: what they store, as Apple's loader reads it, and the search for each layer's bits."""

import re

import coremltools as ct
import coremltools.optimize.coreml as cto
import numpy as np
import pytest
from coremltools.converters.mil.frontend.milproto.load import load
from coremltools.models.neural_network.quantization_utils import _dequantize_wp
from scipy.special import softmax

import onemil
from check_package import check
from support import assert_close, cpu_session, parse, random, run_command
from support.jobs import listing, refusal, report, save, save_data
from support.packages import WEIGHT_FILE, op_types, operations, our_network, our_package, read_spec

W, X = random(256, 512, seed=1), random(3, 512, seed=2)
DENSE = "(float[3,512] x) => (float[] y) { y = Gemm<transB=1>(x, W) }"
# The root mean square error on normal noise of the best quantiser (Lloyd and Max) or of even steps, and 2% for chance.
ERRORS = {"palette4": 0.0995, "palette6": 0.0259, "palette8": 0.0065, "int4": 0.11, "int8": 0.008}


def stored_weights(package):
    model = ct.models.MLModel(str(package), skip_model_load=True)
    spec = model.get_spec()
    ops = load(spec, spec.specificationVersion, model.weights_dir).functions["main"].operations
    return [op for op in ops if op.op_type.startswith("constexpr")]


def stored(weight, folder, *options):
    (op,) = stored_weights(our_package(parse(DENSE, W=weight), folder, "--force", *options))
    return op.materialized_val_inference().astype(np.float32)


def noise(got, want):
    return np.linalg.norm(got - want) / np.linalg.norm(want)


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
@pytest.mark.parametrize(
    ("weights", "target"),
    [
        (weights, target)
        for weights in ERRORS
        for target in ("ios16", "ios18")
        if (weights, target) != ("int4", "ios16")
    ],
)
def test_apple_reads_the_weight_that_the_simulator_runs(weights, target, precision, tmp_path):
    package = our_package(
        parse(DENSE, W=W), tmp_path, "--weights", weights, "--target", target, "--precision", precision
    )
    check(package)
    (op,) = stored_weights(package)
    weight = op.materialized_val_inference().astype(np.float32)
    assert noise(weight, W) < ERRORS[weights]
    assert (package / WEIGHT_FILE).stat().st_size < W.size * (int(weights[-1]) + 0.6) / 8
    assert noise(onemil.Model(package).predict({"x": X})["y"], X @ weight.T) < (1e-5 if precision == "fp32" else 1e-3)
    assert report("verify", tmp_path / "model.onnx", package)["passed"]


@pytest.mark.parametrize("bits", [4, 6, 8])
def test_a_network_holds_a_palette(bits, tmp_path):
    file = our_network(parse(DENSE, W=W), tmp_path, "--weights", f"palette{bits}")
    (layer,) = (layer.innerProduct for layer in read_spec(file).neuralNetwork.layers if layer.HasField("innerProduct"))
    assert len(layer.weights.rawValue) == W.size * bits // 8
    _dequantize_wp(layer.weights, W.shape)
    weight = np.reshape(layer.weights.floatValue, W.shape)
    assert noise(weight, W) < ERRORS[f"palette{bits}"]
    assert noise(onemil.Model(file).predict({"x": X})["y"], X @ weight.T) < 1e-5


def test_a_palette_is_as_good_as_apples_exact_one(tmp_path):
    weight = np.float16(W * np.abs(W) ** 0.5 / 50)
    half = our_package(parse(DENSE, W=np.float32(weight)), tmp_path, "--precision", "fp16", name="half")
    config = cto.OptimizationConfig(cto.OpPalettizerConfig(mode="kmeans", nbits=4))
    cto.palettize_weights(ct.models.MLModel(str(half), skip_model_load=True), config).save(
        str(tmp_path / "a.mlpackage")
    )
    (apples,) = stored_weights(tmp_path / "a.mlpackage")
    weight = np.float32(weight)
    theirs = noise(apples.materialized_val_inference(), weight)
    assert noise(stored(weight, tmp_path, "--weights", "palette4"), weight) <= theirs * 1.0001


def test_from_ios18_each_group_of_rows_has_a_palette(tmp_path):
    weight = W * np.float32(2.0 ** -(np.arange(256)[:, None] // 32))
    got = stored(weight, tmp_path, "--weights", "palette4", "--target", "ios18")
    assert max(noise(*rows) for rows in zip(got.reshape(16, -1), weight.reshape(16, -1))) < 0.11


def test_outliers_are_kept(tmp_path):
    weight = W.copy()
    weight[0, :4] = 17, 15, -60, -18
    got = stored(weight, tmp_path, "--weights", "palette4")
    assert_close(got[0, [0, 2]], weight[0, [0, 2]])
    assert noise(got[1:], weight[1:]) < 0.125


@pytest.mark.parametrize("levels", [[-0.3, 0.7], [1.25, 1.251, 1.252], np.linspace(-0.7, 0.9, 16), [-1e-30, 3e-30]])
def test_a_weight_with_few_values_loses_nothing(levels, tmp_path):
    weight = np.float32(levels)[random(256, 512, dtype=np.int64, low=0, high=len(levels))]
    assert np.array_equal(stored(weight, tmp_path, "--weights", "palette4"), weight)


@pytest.mark.parametrize("weights", ["palette4", "int8"])
def test_a_weight_with_a_nan_stays(weights, tmp_path):
    model = parse(DENSE, W=np.where(W[9, 9] == W, np.float32("nan"), W))
    assert op_types(our_package(model, tmp_path, "--weights", weights)) == ["linear"]


LAYERS = {
    "conv": ("(float[1,24,6,6] x) => (float[] y) { y = Conv(x, W) }", (33, 24, 3, 3)),
    "conv1d": ("(float[1,67,6] x) => (float[] y) { y = Conv(x, W) }", (31, 67, 3)),
    "conv_transpose": ("(float[1,64,4,1] x) => (float[] y) { y = ConvTranspose(x, W) }", (64, 32, 3, 1)),
    "batched": ("(float[2,3,64] x) => (float[] y) { y = MatMul(x, W) }", (2, 64, 48)),
    "embedding": ("(float[3,5] x) => (float[] y) { i = ArgMax(x)  y = Gather(W, i) }", (101, 67)),
}


@pytest.mark.parametrize("layer", LAYERS)
@pytest.mark.parametrize("options", ["palette6", "palette6 --target ios18", "int4", "palette6 .mlmodel"])
def test_each_kind_of_layer(layer, options, tmp_path):
    weight, words = random(*LAYERS[layer][1]), options.removesuffix(" .mlmodel").split()
    model = parse(LAYERS[layer][0], W=weight)
    file = (our_network if ".mlmodel" in options else our_package)(model, tmp_path, "--weights", *words)
    check(file)
    feed = {"x": random(*cpu_session(model).get_inputs()[0].shape)}
    assert (file / WEIGHT_FILE if file.is_dir() else file).stat().st_size < 0.26 * weight.nbytes
    assert noise(onemil.Model(file).predict(feed)["y"], cpu_session(model).run(None, feed)[0]) < 1.3 * ERRORS[words[0]]


def test_functions_share_their_palettes(tmp_path):
    text = """(float[n,512] x) => (float[] y) { p = Gemm<transB=1>(x, W)  n = Shape<end=1>(x)  c = Equal(n, one)
        y = If(c) <then_branch = a () => (float[] r) { r = Tanh(p) },
                   else_branch = b () => (float[] r) { r = Abs(p) }> }"""
    model, package = save(parse(text, W=W, one=[1]), tmp_path / "m.onnx"), tmp_path / "m.mlpackage"
    done = report("convert", model, "-o", package, "--dim", "n=1,3", "--weights", "palette4")
    assert done["shapes"]["kind"] == "functions" and done["compression"]["bytes"] < 0.13 * W.nbytes
    check(package)
    assert noise(onemil.Model(package).predict({"x": X})["y"], np.abs(X @ W.T)) < 0.11


def test_int4_needs_blocks(tmp_path):
    model = save(parse(DENSE, W=W), tmp_path / "m.onnx")
    assert report("convert", model, "-o", tmp_path / "a.mlpackage", "--weights", "int4")["target"] == "ios18"
    for output in (["b.mlmodel"], ["b.mlpackage", "--target", "ios17"]):
        assert "palette4" in refusal("convert", model, "--weights", "int4", "-o", *output, status=2, cwd=tmp_path)


@pytest.fixture
def uneven(tmp_path):
    """A model whose output owes much to one of its weights and little to the other, with data for it."""
    text = """(float[n,512] x) => (float[] y) {
        a = Gemm<transB=1>(x, loud)  b = Gemm<transB=1>(x, quiet)  t = Tanh(b)  y = Add(a, t) }"""
    for k in range(3):
        save_data(tmp_path / f"data/test_data_set_{k}", [random(4, 512, seed=k)])
    model = save(parse(text, loud=W, quiet=random(256, 512, seed=3) / 30), tmp_path / "m.onnx")
    return "convert", model, "-o", tmp_path / "m.mlpackage", "--data", tmp_path / "data"


@pytest.mark.parametrize(
    ("weights", "tolerance", "layers"),
    [
        ("palette4", 0.2, {"palette4": 2}),
        ("palette4", 0.04, {"palette4": 1, "palette6": 1}),
        ("palette4", 0.01, {"palette4": 1, "palette8": 1}),
        ("int4", 0.02, {"int4": 1, "int8": 1}),
        ("palette8", 1e-6, {"float": 2}),
    ],
)
def test_each_layer_gets_the_bits_that_it_needs(weights, tolerance, layers, uneven, tmp_path):
    done = report(*uneven, "--weights", weights, "--tolerance", tolerance)["compression"]
    assert done["layers"] == layers
    feeds = [{"x": random(4, 512, seed=k)} for k in range(3)]
    package, source = onemil.Model(tmp_path / "m.mlpackage"), cpu_session(tmp_path / "m.onnx")
    worst = max(noise(package.predict(feed)["y"], source.run(None, feed)[0]) for feed in feeds)
    assert worst <= tolerance and done["error"] == pytest.approx(worst, abs=1e-4)
    assert report("verify", tmp_path / "m.onnx", tmp_path / "m.mlpackage", *uneven[-2:])["passed"]


def test_bits_are_chosen_for_a_model_whose_output_has_a_count(tmp_path):
    text = """(float[4,512] x) => (float[] y) {
        h = Gemm<transB=1>(x, W)  lead = Gather<axis=1>(x, zero)  kept = Greater(lead, least)
        y = Compress<axis=0>(h, kept) }"""
    rows = random(4, 512)
    rows[:, 0] = 1, -1, 1, -1
    model = save(parse(text, W=W, zero=np.array(0), least=np.float32(0)), tmp_path / "m.onnx")
    package, data = tmp_path / "m.mlpackage", save_data(tmp_path / "data", [rows])
    done = report("convert", model, "-o", package, "--data", data, "--weights", "palette4", "--tolerance", 0.04)
    assert done["compression"]["layers"] == {"palette6": 1}
    assert noise(onemil.Model(package).predict({"x": rows})["y"], rows[::2] @ W.T) <= 0.04
    assert report("verify", model, package, "--data", data)["passed"]


def test_a_search_that_cannot_succeed_says_why(uneven, tmp_path):
    before = listing(tmp_path)
    options = "--weights", "palette4", "--tolerance", "1e-5"
    assert "--precision auto" in refusal(*uneven, *options, "--precision", "fp16", status=2)
    assert listing(tmp_path) == before
    assert "--data DIR" in run_command(*uneven[:-2], *options, "--dim", "n=4").stderr


def test_a_classifier_is_judged_by_its_probabilities(tmp_path):
    """Its logits have an offset that hides their errors, and that the softmax takes away."""
    model = parse("(float[1,512] x) => (float[] y) { y = Gemm<transB=1>(x, W, b) }", W=W / 8, b=np.float32([99] * 256))
    (tmp_path / "labels.txt").write_text("\n".join(map(str, range(256))))
    options = "--weights", "palette4", "--data", save_data(tmp_path / "data", [X[:1]]), "--tolerance", "0.03"
    package = our_package(model, tmp_path, "--labels", tmp_path / "labels.txt", *options)
    got = onemil.Model(package).predict({"x": X[:1]})["classLabel_probs"]
    assert 1e-3 < noise(list(got.values()), softmax(X[0] @ W.T / 8)) < 0.03


@pytest.mark.parametrize("options", [[], ["--precision", "fp16"], ["--weights", "palette4"], ["--weights", "int4"]])
def test_weights_keep_their_names(options, tmp_path):
    names = {"a": "layer.0.weight", "b": "layer/0/weight", "c": "v1", "d": "state", "e": "7"}
    nodes = "  ".join(f"{to} = MatMul({source}, {weight})" for source, to, weight in zip("xpqrs", "pqrsy", names))
    model = parse(f"(float[1,64] x) => (float[] y) {{ {nodes} }}", **{k: random(64, 64, seed=k) for k in names})
    for node, weight in zip(model.graph.node, model.graph.initializer):
        node.input[1] = weight.name = names[weight.name]
    package = our_package(model, tmp_path, *options)
    check(package)
    layers = [op for op in operations(read_spec(package)) if op.type in ("linear", "matmul")]
    got = [op.inputs["weight" if op.type == "linear" else "y"].arguments[0].name for op in layers]
    assert re.fullmatch(r"layer_0_weight layer_0_weight_\d+ v1_\d+ state_\d+ var_7", " ".join(got))


def test_a_position_table_that_is_cut_to_the_length_is_stored_in_half(tmp_path):
    text = """(float[n,512] x) => (float[] y) {
        n = Shape<end=1>(x)  rows = Slice(T, zero, n)  s = Add(x, rows)  y = Gemm<transB=1>(s, W) }"""
    table = random(256, 512, seed=5)
    model = parse(text, T=table, W=W, zero=[0])
    package = our_package(model, tmp_path, "--dim", "n=1:256", "--precision", "fp16", "--weights", "palette8")
    assert (package / WEIGHT_FILE).stat().st_size < 0.51 * table.nbytes + 0.26 * W.nbytes
    assert noise(onemil.Model(package).predict({"x": X})["y"], (X + table[:3]) @ W.T) < 0.01
