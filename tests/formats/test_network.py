"""The NeuralNetwork format: what is written, what is read, and the format's own limits."""

import re

import coremltools as ct
import numpy as np
import pytest
from coremltools.converters.mil import Builder as mb
from coremltools.models import datatypes
from coremltools.models.neural_network import NeuralNetworkBuilder, quantization_utils
from onnx.external_data_helper import set_external_data
from PIL import Image

import check_package
import onemil
from support import FORMATS, assert_close, assert_right, const, graph, op, random
from support.jobs import refusal, report, save
from support.packages import editing, our_network, read_spec


def builder(*shape, **options):
    return NeuralNetworkBuilder(
        [("x", datatypes.Array(*shape))], [("y", None)], disable_rank5_shape_mapping=True, **options
    )


def answer(spec, x, folder):
    (folder / "apple.mlmodel").write_bytes(spec.SerializeToString())
    return onemil.Model(folder / "apple.mlmodel", Engine="simulator").predict({"x": x})["y"]


@pytest.mark.parametrize(
    ("example", "version"),
    [
        (op("Conv", random(1, 2, 5), const(random(3, 2, 2))), 4),
        (op("Conv", random(1, 2, 3, 3, 3), const(random(3, 2, 2, 2, 2))), 5),
        (op("CumSum", random(4), const(0)), 5),
    ],
)
def test_the_version_is_the_oldest_that_has_the_layers(example, version, tmp_path):
    spec = read_spec(our_network(example.model, tmp_path))
    assert spec.specificationVersion == version
    assert spec.neuralNetwork.arrayInputShapeMapping == ct.proto.NeuralNetwork_pb2.EXACT_ARRAY_MAPPING


def test_a_field_that_the_schema_lacks_is_noticed(tmp_path):
    file = our_network(op("Sin", random(2)).model, tmp_path)
    check_package.check(file)
    with editing(file) as spec:
        spec.neuralNetwork.layers[0].sin.MergeFromString(b"\x08\x01")
    with pytest.raises(Exception, match="fields that the schema lacks"):
        check_package.check(file)


@pytest.mark.parametrize("kernel", [(2, 3), (2, 3, 2)])
def test_a_deconvolution_stores_its_weights_as_coremltools_does(kernel, tmp_path):
    x, weight = random(1, 2, *kernel), random(2, 3, *kernel)
    program = mb.program([mb.TensorSpec(x.shape)])(lambda x: mb.conv_transpose(x=x, weight=weight))
    apples = ct.convert(program, convert_to="neuralnetwork", skip_model_load=True).get_spec()
    ours = read_spec(our_network(op("ConvTranspose", x, const(weight)).model, tmp_path))
    (theirs,), (mine,) = apples.neuralNetwork.layers, ours.neuralNetwork.layers
    kind = theirs.WhichOneof("layer")
    assert len(getattr(mine, kind).weights.floatValue) == weight.size
    assert getattr(mine, kind).weights == getattr(theirs, kind).weights


@pytest.mark.parametrize(
    ("options", "field", "size", "tolerance"),
    [(["--precision", "fp16"], "float16Value", 2, 2e-3), (["--weights", "int8"], "rawValue", 1, 5e-2)],
)
def test_weights_can_be_narrowed(options, field, size, tolerance, tmp_path):
    x, weight = random(2, 64), random(64, 128)
    file = our_network(op("MatMul", x, const(weight)).model, tmp_path, *options)
    (layer,) = read_spec(file).neuralNetwork.layers
    assert len(getattr(layer.innerProduct.weights, field)) == size * weight.size
    assert_close(onemil.Model(file).predict({"x0": x})["y0"], x @ weight, tolerance)


def test_an_image_is_scaled_by_the_networks_preprocessing(tmp_path):
    pixels = random(4, 5, 3, dtype=np.uint8, high=256)
    file = our_network(op("Neg", random(1, 3, 4, 5)).model, tmp_path, "--image", "x0:bgr:scale=0.5:bias=1,2,3")
    check_package.check(file)
    scaler = read_spec(file).neuralNetwork.preprocessing[0].scaler
    assert (scaler.channelScale, scaler.blueBias, scaler.greenBias, scaler.redBias) == (0.5, 1, 2, 3)
    want = -(pixels[..., ::-1] / 2 + [1, 2, 3]).transpose(2, 0, 1)[None].astype(np.float32)
    assert_close(onemil.Model(file).predict({"x0": Image.fromarray(pixels)})["y0"], want)


def test_a_gather_by_a_scalar_has_no_value_of_rank_0(tmp_path):
    example = op("Gather", random(3, 4), np.array(-1))
    layers = read_spec(our_network(example.model, tmp_path)).neuralNetwork.layers
    assert [layer.WhichOneof("layer") for layer in layers][-2:] == ["gather", "reshapeStatic"]
    assert_right(*example, ModelFormat="NeuralNetwork")


@pytest.mark.parametrize("name", ["Log", "Reciprocal", "Sqrt"])
def test_no_epsilon_is_added(name):
    assert_right(*op(name, np.float32([1e-9, 1e-7, 1e-5])), ModelFormat="NeuralNetwork")


@pytest.mark.parametrize(
    "text",
    [
        "y = Mul(a, b)",
        "p = Mul(a, b)  y = Mod(p, b)",
        "p = Mul(a, a)  y = Add(p, one)",
        "p = MatMul(a, b)  y = Mod(p, b)",
        "y = Pow(b, three)",
        "p = Pow(b, three)  y = Mod(p, b)",
        "y = Cast<to = 7>(huge)",
        "c = Cast<to = 7>(huge)  y = Mod(c, b)",
        "j = Concat<axis = 0>(a, b)  p = ReduceProd(j)  y = Mod(p, b)",
    ],
)
@pytest.mark.parametrize("model_format", FORMATS)
def test_an_integer_that_a_float_cannot_hold_fails_the_call_or_goes_to_the_host(text, model_format):
    values = {"a": np.array([4096]), "b": np.array([4099]), "one": const(1), "three": np.array(3)}
    values["huge"] = np.float32([2**32])
    example = graph(text, **{name: value for name, value in values.items() if re.search(rf"\b{name}\b", text)})
    with pytest.raises(Exception, match="16777216"):
        assert_right(*example, ModelFormat=model_format)
    assert_right(*example, ModelFormat=model_format, Strict=0)


def test_a_model_over_2_gib_is_pointed_to_ml_program(tmp_path):
    """Each table is 4 MiB, and starts one element later in the same file."""
    count = 513
    random(1024 * 1024 + count).tofile(tmp_path / "tables")
    text = "".join(f"y{k} = Gather(t{k}, ids)  " for k in range(count))
    tables = {f"t{k}": const(np.zeros((1, 1024), np.float32)) for k in range(count)}
    example = graph(text, " ".join(f"y{k}" for k in range(count)), ids=np.array([1]), **tables)
    for k, table in enumerate(example.model.graph.initializer):
        set_external_data(table, "tables", offset=4 * k, length=4 << 20)
        table.ClearField("raw_data")
        table.dims[0] = 1024
    message = refusal("convert", save(example, tmp_path / "model.onnx"), "-o", tmp_path / "out.mlmodel")
    assert "at most 2 GiB" in message and "ML Program" in message
    assert sorted(file.name for file in tmp_path.iterdir()) == ["model.onnx", "tables"]


def test_explain_shows_what_the_operator_table_refuses(tmp_path):
    example = graph(
        "a = MatMul(x, w)  y = RandomUniformLike<seed=1.0, low=1.0, high=1.0>(a)",
        x=random(512, 512),
        w=const(random(512, 512)),
    )
    explained = report("explain", save(example, tmp_path / "model.onnx"), "--format", "NeuralNetwork")
    (fallback,) = explained["fallbacks"]
    assert explained["format"] == "NeuralNetwork" and explained["partitions"][0]["ops"] == 1
    assert fallback["nodes"] == ["y"] and fallback["cause"] and fallback["remedy"]
    assert assert_right(*example, ModelFormat="NeuralNetwork").partitions == 1


@pytest.mark.parametrize(
    ("mode", "points"),
    [
        ("STRICT_ALIGN_ENDPOINTS_MODE", [0, 4]),
        ("ALIGN_ENDPOINTS_MODE", [0, 4]),
        ("UPSAMPLE_MODE", [0, 2.5]),
        ("ROI_ALIGN_MODE", [1, 3]),
    ],
)
def test_resizing_samples_where_the_schema_says(mode, points, tmp_path):
    network = builder(1, 1, 5)
    network.add_resize_bilinear("resize", "x", "y", 1, 2, mode)
    assert_close(answer(network.spec, np.arange(5.0).reshape(1, 1, 5), tmp_path).ravel(), np.float64(points))


@pytest.mark.parametrize("bits", [3, 8])
@pytest.mark.parametrize("mode", ["_linear_quantization", "_lookup_table_quantization_linear"])
def test_weights_that_coremltools_quantised(bits, mode, tmp_path):
    network, x = builder(2, 5), random(2, 5).astype(float)
    network.add_inner_product("dense", random(3, 5), None, 5, 3, False, "x", "y")
    spec = quantization_utils._quantize_spec_weights(network.spec, bits, mode)
    got = answer(spec, x, tmp_path)
    weights = spec.neuralNetwork.layers[0].innerProduct.weights
    assert weights.quantization.numberOfBits == bits
    quantization_utils._dequantize_wp(weights, (3, 5))
    assert_close(got, x @ np.reshape(weights.floatValue, (3, 5)).T, 1e-3)


def test_a_kind_of_layer_that_we_lack_is_refused_by_name(tmp_path):
    network = builder(3)
    network.add_where_nonzero("search", "x", "y")
    with pytest.raises(NotImplementedError, match=r"layer 'search'.*'whereNonZero'"):
        answer(network.spec, random(3), tmp_path)
