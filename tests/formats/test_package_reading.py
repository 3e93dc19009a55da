"""Packages that coremltools wrote, in the respects that Apple's op tests leave out, and packages that are broken."""

import json
import shutil
import warnings

import coremltools as ct
import coremltools.optimize.coreml as compress
import numpy as np
import pytest
from coremltools.converters.mil import Builder as mb
from coremltools.converters.mil.mil import get_new_symbol, types
from PIL import Image

import onemil
from support import const, graph, op, random
from support.packages import (
    MODEL_FILE,
    WEIGHT_FILE,
    apples_package,
    constant_operand,
    editing,
    op_types,
    operations,
    our_package,
)

IOS15, IOS16, IOS17, IOS18 = ct.target.iOS15, ct.target.iOS16, ct.target.iOS17, ct.target.iOS18


def program(*shapes, target=IOS17, dtypes=()):
    dtypes = dtypes or [types.fp32] * len(shapes)
    return mb.program([mb.TensorSpec(shape, dtype) for shape, dtype in zip(shapes, dtypes)], opset_version=target)


def load(package, *arguments):
    return onemil.Model(package, *arguments, Engine="simulator")


def answer(model, **inputs):
    (value,) = model.predict(inputs).values()
    return value


@pytest.mark.parametrize(
    ("shape", "taken", "message"),
    [
        (ct.Shape((ct.RangeDim(2, 6), 3)), [2, 5, 6], r"takes \[2,3\] to \[6,3\]"),
        (ct.EnumeratedShapes([(2, 3), (5, 3)]), [2, 5], r"takes \[2,3\] or \[5,3\]"),
    ],
)
def test_flexible_shapes(tmp_path, shape, taken, message):
    @program((get_new_symbol(), 3))
    def flatten(x):
        return mb.reshape(x=x, shape=mb.reduce_prod(x=mb.shape(x=x), keep_dims=True))

    model = load(apples_package(flatten, tmp_path, inputs=[ct.TensorType("x", shape)]))
    for rows in taken:
        np.testing.assert_array_equal(answer(model, x=random(rows, 3)), random(rows, 3).ravel())
    with pytest.raises(ValueError, match=message):
        answer(model, x=random(7, 3))


def test_multifunction(tmp_path):
    both = ct.utils.MultiFunctionDescriptor()
    for name, operation in (("plus", mb.add), ("times", mb.mul)):
        function = program((20,), target=IOS18)(lambda x: operation(x=x, y=random(20)))  # noqa: B023
        both.add_function(str(apples_package(function, tmp_path, IOS18, name)), "main", name)
    both.default_function_name = "times"
    package = tmp_path / "both.mlpackage"
    ct.utils.save_multifunction(both, str(package))
    x = random(20, seed=1)
    np.testing.assert_array_equal(answer(load(package), x=x), x * random(20))
    np.testing.assert_array_equal(answer(load(package, "plus"), x=x), x + random(20))
    with pytest.raises(ValueError, match=r"no function 'minus'; it has .*'plus'"):
        load(package, "minus")


def test_an_image_input(tmp_path):
    image = ct.ImageType("x", (1, 3, 2, 4), scale=0.5, bias=[1, 2, 3], color_layout=ct.colorlayout.BGR)
    model = load(apples_package(program((1, 3, 2, 4))(lambda x: mb.relu(x=x)), tmp_path, inputs=[image]))
    pixels = random(2, 4, 3, dtype=np.uint8, low=0, high=256)
    want = (pixels[..., ::-1] * 0.5 + [1, 2, 3]).transpose(2, 0, 1)[None]
    np.testing.assert_array_equal(answer(model, x=Image.fromarray(pixels)), want)


@pytest.mark.parametrize("labels", [["ant", "bee", "cat"], [7, -8, 9]])
def test_a_classifier(tmp_path, labels):
    scores = program((1, 3))(lambda x: mb.relu(x=x))
    model = load(apples_package(scores, tmp_path, classifier_config=ct.ClassifierConfig(labels)))
    got = model.predict({"x": np.float32([[0.25, 0.5, -1]])})
    assert got == {"classLabel": labels[1], "classLabel_probs": dict(zip(labels, [0.25, 0.5, 0]))}


def test_a_branch_and_a_loop_follow_the_data(tmp_path):
    @program((1,), dtypes=[types.int32])
    def collatz(n):
        def step(value, count):
            even = mb.squeeze(x=mb.equal(x=mb.mod(x=value, y=2), y=0))
            halve, grow = (lambda: mb.floor_div(x=value, y=2)), (lambda: mb.add(x=mb.mul(x=value, y=3), y=1))
            return mb.cond(pred=even, _true_fn=halve, _false_fn=grow), mb.add(x=count, y=1)

        start = (n, np.int32([0]))
        return mb.while_loop(_cond=lambda value, _: mb.greater(x=value, y=1), _body=step, loop_vars=start)[1]

    model = load(apples_package(collatz, tmp_path))
    assert [answer(model, n=np.int32([n])).item() for n in (1, 6, 27)] == [0, 8, 111]


def test_an_endless_loop_is_an_error(tmp_path):
    @program((1,))
    def spin(x):
        return mb.while_loop(_cond=lambda v: mb.greater(x=v, y=0.0), _body=lambda v: mb.abs(x=v), loop_vars=(x,))

    with pytest.raises(NotImplementedError, match="onemil's limit"):
        answer(load(apples_package(spin, tmp_path)), x=np.float32([1]))


@pytest.mark.parametrize(
    ("target", "apply", "config", "expected_op"),
    [
        (IOS16, compress.linear_quantize_weights, compress.OpLinearQuantizerConfig(), "affine_dequantize"),
        (IOS16, compress.palettize_weights, compress.OpPalettizerConfig("uniform", 6), "lut_to_dense"),
        (IOS16, compress.prune_weights, compress.OpMagnitudePrunerConfig(0.7), "sparse_to_dense"),
        (
            IOS18,
            compress.linear_quantize_weights,
            compress.OpLinearQuantizerConfig("linear", "int4", "per_block", 16),
            "blockwise_shift_scale",
        ),
        (
            IOS18,
            compress.palettize_weights,
            compress.OpPalettizerConfig("uniform", 3, granularity="per_grouped_channel", group_size=8),
            "lut_to_dense",
        ),
    ],
)
def test_a_package_of_ours_that_coremltools_compressed(tmp_path, target, apply, config, expected_op):
    x = random(2, 64)
    model = op("Gemm", x, const(random(48, 64)), transB=1).model
    ours = our_package(model, tmp_path, "--target", target.name.lower())
    smaller = apply(ct.models.MLModel(str(ours), skip_model_load=True), compress.OptimizationConfig(config))
    smaller.save(str(package := tmp_path / "smaller.mlpackage"))
    assert f"constexpr_{expected_op}" in op_types(package)
    (weight,) = (w.val for w in compress.get_weights_metadata(compress.decompress_weights(smaller)).values())
    np.testing.assert_allclose(answer(load(package), x0=x), x @ weight.T, atol=1e-4)


def test_epsilons_are_added_as_on_the_device(tmp_path):
    functions = program((1,))(lambda x: (mb.inverse(x=x), mb.rsqrt(x=x), mb.log(x=x, epsilon=0.5)))
    got = load(apples_package(functions, tmp_path)).predict({"x": np.float32([0])})
    np.testing.assert_allclose(np.ravel(list(got.values())), [1e4, 1e6, np.log(0.5)], rtol=1e-6)


@pytest.mark.parametrize(("target", "want"), [(IOS15, 30), (IOS17, 10)])
def test_a_negative_index_is_read_as_on_the_device(tmp_path, target, want):
    gather = program((3,), (1,), target=target, dtypes=[types.fp32, types.int32])(
        lambda x, i: mb.gather(x=x, indices=i)
    )
    model = load(apples_package(gather, tmp_path, target))
    assert answer(model, x=np.float32([10, 20, 30]), i=np.int32([-1])) == want


def test_a_broken_rule_stops_a_file_of_ours_and_only_warns_of_another(tmp_path):
    package = our_package(op("Gather", random(4), const([3, 0, 1])).model, tmp_path)
    with editing(package) as spec:
        constant_operand(spec, "gather", "indices").immediateValue.tensor.ints.values[0] = -1
    with pytest.raises(NotImplementedError, match="negative-indices"):
        load(package)
    with editing(package) as spec:
        spec.description.ClearField("metadata")
    with pytest.warns(RuntimeWarning, match="negative-indices"):
        np.testing.assert_array_equal(answer(load(package), x0=random(4)), random(4)[[0, 0, 1]])


def test_what_we_lack_is_refused_by_name(tmp_path):
    noise = program((3,))(lambda x: mb.add(x=x, y=mb.random_uniform(shape=[3])))
    with pytest.raises(NotImplementedError, match="does not run the op 'random_uniform'"):
        answer(load(apples_package(noise, tmp_path)), x=random(3))

    forest = ct.proto.Model_pb2.Model(specificationVersion=1, treeEnsembleRegressor={})
    (tmp_path / "forest.mlmodel").write_bytes(forest.SerializeToString())
    with pytest.raises(NotImplementedError, match="'treeEnsembleRegressor'"):
        load(tmp_path / "forest.mlmodel")


@pytest.fixture(scope="module")
def pristine(tmp_path_factory):
    text = "h = MatMul(x, w)  s = Slice(h, begin, end)  y = Softmax(s)"
    model = graph(text, x=random(2, 4), w=const(random(4, 4)), begin=const([0, 1]), end=const([2, 4])).model
    return our_package(model, tmp_path_factory.mktemp("pristine"))


@pytest.fixture
def package(pristine, tmp_path):
    return shutil.copytree(pristine, tmp_path / "model.mlpackage")


def blob_of(spec):
    return next(op.attributes["val"].blobFileValue for op in operations(spec) if "blobFileValue" in str(op))


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda spec: setattr(spec.mlProgram, "version", 2), "program has version 2"),
        (lambda spec: setattr(spec.mlProgram.functions["main"], "opset", "CoreML99"), "opset is 'CoreML99'"),
        (lambda spec: setattr(spec.mlProgram.functions["main"], "opset", "CoreML6"), "no block for its opset"),
        (lambda spec: spec.mlProgram.functions.clear(), "no function 'main'"),
        (lambda spec: operations(spec).pop(0), "is used before it is defined"),
        (lambda spec: setattr(blob_of(spec), "offset", 128), "has no valid record"),
        (lambda spec: setattr(blob_of(spec), "offset", 2**64 - 1), "beyond the end"),
        (
            lambda spec: constant_operand(spec, "slice_by_index", "begin").immediateValue.tensor.ints.values.pop(),
            "does not have the elements of its type",
        ),
        (
            lambda spec: setattr(operations(spec)[2].outputs[0].type.tensorType.dimensions[1].constant, "size", 5),
            r"declares fp32\[2,5\] where the value is float32\[2,4\]",
        ),
    ],
)
def test_a_broken_program_is_explained(package, edit, message):
    with editing(package) as spec:
        edit(spec)
    with pytest.raises((ValueError, NotImplementedError), match=message):
        answer(load(package), x=random(2, 4))


@pytest.mark.parametrize(
    ("file", "message"), [(MODEL_FILE, "cut short"), (WEIGHT_FILE, "cut short"), ("Manifest.json", "Manifest")]
)
def test_a_truncated_file_is_explained(package, file, message):
    (package / file).write_bytes((package / file).read_bytes()[:-9])
    with pytest.raises(ValueError, match=message):
        load(package)


@pytest.mark.parametrize("way", ["dots", "absolute", "link", "manifest"])
def test_a_package_cannot_read_outside_itself(package, way):
    """The file outside is a sound one, so only the guard can cause the error."""
    file = MODEL_FILE if way == "manifest" else WEIGHT_FILE
    outside = shutil.copy(package / file, package.parent / "outside")
    if way == "link":
        (package / file).unlink()
        (package / file).symlink_to(outside)
    elif way == "manifest":
        manifest = json.loads((package / "Manifest.json").read_text())
        manifest["itemInfoEntries"][manifest["rootModelIdentifier"]]["path"] = "../../outside"
        (package / "Manifest.json").write_text(json.dumps(manifest))
    else:
        with editing(package) as spec:
            blob_of(spec).fileName = "@model_path/../../../outside" if way == "dots" else str(outside)
    with pytest.raises(ValueError, match="outside"):
        load(package)


def test_no_changed_byte_is_fatal(package):
    original = (package / MODEL_FILE).read_bytes()
    places = range(0, len(original), 5)
    refused = 0
    for at in places:
        (package / MODEL_FILE).write_bytes(original[:at] + bytes([original[at] ^ 1 << at % 8]) + original[at + 1 :])
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                onemil.Model(package, Engine="simulator", Threads=1).predict({"x": random(2, 4)})
        except (ValueError, NotImplementedError, KeyError, OSError):
            refused += 1
    assert len(places) / 2 < refused < len(places)
