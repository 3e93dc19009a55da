"""What goes into a package of ours, as coremltools reads it, and that it gives the right answers."""

import json
import struct

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

import onemil
from support import assert_close, case, check_packages_below, const, cpu_session, graph, op, random
from support.packages import (
    MODEL_FILE,
    WEIGHT_FILE,
    constant_operand,
    editing,
    op_types,
    operations,
    our_package,
    read_spec,
)


def checked_package(example, folder, *options):
    package = our_package(example.model, folder, *options)
    assert check_packages_below(folder) == 1
    got = onemil.Model(package, Engine="simulator").predict(example.feed)
    for value, want in zip(got.values(), cpu_session(example.model).run(None, example.feed), strict=True):
        assert_close(value, want)
    return package


def blob_sizes(package):
    data = (package / WEIGHT_FILE).read_bytes()
    count, version = struct.unpack_from("<II", data)
    sizes, end = [], 64
    for _ in range(count):
        record = -(-end // 64) * 64
        sentinel, _, size, offset = struct.unpack_from("<IIQQ", data, record)
        assert (sentinel, offset) == (0xDEADBEEF, record + 64)
        sizes.append(size)
        end = offset + size
    assert (version, end) == (2, len(data))
    return sizes


def test_equal_models_give_equal_bytes(tmp_path):
    model = graph("h = MatMul(x, w)  y = Softmax(h)", x=random(2, 8), w=const(random(8, 8))).model
    first, second = (our_package(model, tmp_path, name=name) for name in ("first", "second"))
    for file in ("Manifest.json", MODEL_FILE, WEIGHT_FILE):
        assert (first / file).read_bytes() == (second / file).read_bytes()


def test_equal_weights_are_stored_once_and_small_ones_not_at_all(tmp_path):
    table = random(3, 5)
    text = "a = Max(x, v)  b = Sin(a)  c = Min(b, w)  y = Max(c, small)"
    example = graph(text, x=random(3, 5, seed=1), v=const(table), w=const(table.copy()), small=const(random(5)))
    assert blob_sizes(checked_package(example, tmp_path)) == [table.nbytes]


@pytest.mark.parametrize(("target", "ops"), [("ios17", ["cast", "gather"]), ("ios18", ["gather"])])
def test_a_large_index_table_is_in_the_weight_file(tmp_path, target, ops):
    example = op("Gather", random(50), const(random(2000, dtype=np.int64, low=0, high=50)))
    package = checked_package(example, tmp_path, "--target", target)
    assert (op_types(package), blob_sizes(package)) == (ops, [8000])


def test_a_large_mask_is_in_the_weight_file(tmp_path):
    example = op("Where", const(random(40, 40, dtype=bool)), random(40, 40), random(40, 40, seed=1))
    assert blob_sizes(checked_package(example, tmp_path)) == [3200]


def test_gather_nd_keeps_plain_constant_indices(tmp_path):
    example = op("GatherND", random(9, 9), const(random(600, 2, dtype=np.int64, low=0, high=9)))
    assert op_types(checked_package(example, tmp_path)) == ["gather_nd"]


@pytest.mark.parametrize(
    ("target", "dtype", "blocks", "expected_op", "data_bytes"),
    [
        ("ios16", TensorProto.INT8, None, "constexpr_affine_dequantize", 63 * 129),
        ("ios17", TensorProto.UINT8, None, "constexpr_affine_dequantize", 63 * 129),
        ("ios18", TensorProto.INT8, 3, "constexpr_blockwise_shift_scale", 63 * 129),
        ("ios18", TensorProto.INT4, 3, "constexpr_blockwise_shift_scale", (63 * 129 + 1) // 2),
        ("ios18", TensorProto.UINT4, 3, "constexpr_blockwise_shift_scale", (63 * 129 + 1) // 2),
    ],
)
def test_quantised_weights_stay_compressed(tmp_path, target, dtype, blocks, expected_op, data_bytes):
    low = -8 if dtype in (TensorProto.INT8, TensorProto.INT4) else 0
    shape, how = ((63, blocks), "axis=1, block_size=43") if blocks else ((63,), "axis=0")
    text = f"w = DequantizeLinear<{how}>(q, scale, zero)  y = Gemm<transB=1>(x, w)"
    example = graph(text, x=random(2, 129), scale=const(random(*shape, low=0.1, high=1)))
    for name, dims in (("q", (63, 129)), ("zero", shape)):
        values = random(*dims, dtype=np.int32, low=low, high=low + 16)
        example.model.graph.initializer.append(helper.make_tensor(name, dtype, dims, values.ravel()))
    package = checked_package(example, tmp_path, "--target", target)
    assert op_types(package)[0] == expected_op
    assert max(blob_sizes(package)) == data_bytes


def test_a_slice_to_the_end_does_not_mention_the_size(tmp_path):
    example = op("Slice", random(5, 7), const([1, -1]), const([99, -99]), const([0, 1]), const([1, -2]))
    spec = read_spec(checked_package(example, tmp_path))
    assert list(constant_operand(spec, "slice_by_index", "end").immediateValue.tensor.ints.values) == [0, 0]
    assert all(constant_operand(spec, "slice_by_index", "end_mask").immediateValue.tensor.bools.values)


def test_outputs_that_core_ml_would_lose_get_an_op_each(tmp_path):
    text = "same = Identity(x)  y = Relu(x)  twin = Identity(y)  fixed = Identity(c)"
    example = graph(text, outputs="same y twin fixed", x=random(4), c=const(random(3)))
    assert sorted(op_types(checked_package(example, tmp_path))) == ["mul", "mul", "mul", "relu"]


def test_features_may_be_named_like_our_values(tmp_path):
    checked_package(graph("a = Sin(v0)  b = Add(a, v_1)  v2 = Cos(b)", v0=random(3), v_1=random(3, seed=1)), tmp_path)


def test_an_op_is_named_after_its_node(tmp_path):
    example = graph("a = Sin(x)  y = Cos(a)", x=random(3))
    example.model.graph.node[1].name = '/block.0/"cos"'
    names = [op.attributes["name"] for op in operations(read_spec(checked_package(example, tmp_path)))]
    assert [name.immediateValue.tensor.strings.values[0] for name in names] == ["n0_a_0", "n1__block_0__cos__1"]


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_an_image_is_scaled_and_biased(tmp_path, dtype):
    model = op("Neg", random(1, 3, 2, 4, dtype=dtype)).model
    package = our_package(model, tmp_path, "--image", "x0:bgr:scale=0.5:bias=1,2,3")
    check_packages_below(tmp_path)
    image = read_spec(package).description.input[0].type.imageType
    assert (image.width, image.height, image.colorSpace) == (4, 2, image.BGR)
    pixels = random(1, 3, 2, 4, dtype=np.uint8, low=0, high=256)
    got = onemil.Model(package, Engine="simulator").predict({"x0": pixels.astype(dtype)})["y0"]
    np.testing.assert_array_equal(got, -(pixels * 0.5 + np.reshape([1, 2, 3], (3, 1, 1))))


# Files that hold this record are in people's apps, so it must be read for ever.
RECORD_VERSION_1 = {
    "version": 1,
    "functions": {
        "main": {
            "inputs": [
                {"name": "idle", "dtype": "float32", "shape": [2]},
                {"name": "in.0", "dtype": "int64", "shape": [], "feature": "in_0"},
            ],
            "outputs": [{"name": "y", "dtype": "bool", "shape": [], "feature": "y"}],
        }
    },
}


@pytest.fixture
def recorded(tmp_path):
    model = graph("y = Greater(x, c)", idle=random(2), x=np.int64(3), c=const(2)).model
    model.graph.input[1].name = model.graph.node[0].input[0] = "in.0"
    return our_package(model, tmp_path)


def test_the_record_restores_the_source_interface(recorded):
    assert json.loads(read_spec(recorded).description.metadata.userDefined["onemil.interface"]) == RECORD_VERSION_1
    got = onemil.Model(recorded, Engine="simulator").predict({"in.0": np.int64(3)})["y"]
    assert (got.dtype, got.shape, got.item()) == (bool, (), True)


def test_a_later_record_is_refused(recorded):
    with editing(recorded) as spec:
        spec.description.metadata.userDefined["onemil.interface"] = json.dumps(RECORD_VERSION_1 | {"version": 2})
    with pytest.raises(NotImplementedError, match="install a newer onemil"):
        onemil.Model(recorded)


def test_a_record_that_no_longer_fits_is_ignored(recorded):
    with editing(recorded) as spec:
        block = next(iter(spec.mlProgram.functions["main"].block_specializations.values()))
        spec.description.output[0].name = block.outputs[0] = block.operations[-1].outputs[0].name = "renamed"
    got = onemil.Model(recorded, Engine="simulator").predict({"in_0": np.int32([3])})["renamed"]
    assert (got.dtype, got.tolist()) == (np.int32, [1])


def test_metadata_that_is_not_utf8_is_mended(tmp_path):
    model = op("Relu", random(3)).model
    model.doc_string = "caf?\nbar"
    helper.set_model_props(model, {"licence-key": "abc", "onemil.interface": "forged"})
    damaged = model.SerializeToString().replace(b"caf?", b"caf\xe9")
    metadata = read_spec(our_package(damaged, tmp_path)).description.metadata
    assert metadata.shortDescription == "caf\ufffd\nbar"
    assert metadata.userDefined["licence-key"] == "abc"
    assert json.loads(metadata.userDefined["onemil.interface"])["version"] == 1


@pytest.mark.parametrize("exporter", ["dynamo", "torchscript"])
def test_no_convolution_of_gfpgan_has_computed_weights(exporter, tmp_path):
    package = our_package(onnx.load(case(f"zoo/gfpgan-tiny-{exporter}") / "model.onnx"), tmp_path)
    ops = operations(read_spec(package))
    makers = {output.name: each.type for each in ops for output in each.outputs}
    weights = [each.inputs["weight"].arguments[0].name for each in ops if each.type.startswith("conv")]
    assert {makers[name] for name in weights} == {"const"}
