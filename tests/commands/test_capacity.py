"""`convert --capacity`: static programs that are exact for every smaller size."""

import numpy as np
import pytest

import onemil
from check_package import check
from harness.compare import first_difference
from harness.folders import data_sets, load_feed
from harness.padding import App
from support import ENGINE, case, cpu_session, parse, random
from support.commands import run_command
from support.jobs import refusal, report, save
from support.packages import op_types, read_spec

MEAN = parse("(float[b,n,4] x) => (y, z) { y = Softmax<axis = 1>(x)  z = ReduceMean<axes = [1]>(x) }", opset=17)


def convert(tmp_path, model, *flags):
    source = model if isinstance(model, type(tmp_path)) else save(model, tmp_path / "model.onnx")
    package = tmp_path / "model.mlpackage"
    result = report("convert", source, "-o", package, "--force", *flags)
    check(package)
    return package, result


def assert_exact(package, model, *feeds):
    """Through onemil.Model, which pads with zeros, and as an app that pads with NaN."""
    __tracebackhide__ = True
    reference, converted, app = cpu_session(model), onemil.Model(package, Engine=ENGINE), App(package)
    for feed in feeds:
        want = reference.run(None, feed)
        assert not first_difference(list(converted.predict(feed).values()), want)
        assert not first_difference(app.predict(feed, [each.shape for each in want]), want)


@pytest.mark.parametrize("exporter", ["torchscript", "dynamo"])
@pytest.mark.parametrize("name", ["bert", "t5_encoder", "llama", "esrgan", "detr", "unet"])
def test_a_model_is_exact_below_its_capacities(tmp_path, name, exporter):
    model = case(f"zoo/{name}-tiny-{exporter}-dynamic") / "model.onnx"
    session = cpu_session(model)
    feeds = [load_feed(session, folder) for folder in data_sets(model.parent)]
    largest = {}
    for declared in session.get_inputs():
        for axis, dim in enumerate(declared.shape):
            if isinstance(dim, str):
                largest[dim] = max(feed[declared.name].shape[axis] for feed in feeds)
    package, result = convert(tmp_path, model, *(f"--capacity={dim}={size + 2}" for dim, size in largest.items()))
    assert result["shapes"]["kind"] == "capacity"
    assert not {"shape", "range_1d"} & set(op_types(package))
    assert_exact(package, model, *feeds)


def test_the_true_size_is_one_more_input_and_the_swift_pads_and_crops(tmp_path):
    source = save(MEAN, tmp_path / "model.onnx")
    text = run_command("convert", source, "-o", tmp_path / "m.mlpackage", "--dim=b=1", "--capacity=n=16").stdout
    inputs = read_spec(tmp_path / "m.mlpackage").description.input
    assert [(each.name, list(each.type.multiArrayType.shape)) for each in inputs] == [("x", [1, 16, 4]), ("n", [1])]
    assert "xRoom[0..<1, 0..<n, 0..<4] = MLShapedArraySlice(xArray)" in text
    assert "prediction(x: xPadded, n: MLMultiArray([Int32(n)]))" in text
    assert "let yCropped = MLShapedArray<Float>(yResult)[0..<1, 0..<n, 0..<4]" in text
    assert report("verify", source, tmp_path / "m.mlpackage", "--dim=b=1", "--capacity=n=16")["passed"]
    with pytest.raises(Exception, match=r"there is room for .1,16,4. at most"):
        onemil.Model(tmp_path / "m.mlpackage").predict({"x": random(1, 17, 4)})


def test_several_capacities_are_functions_and_the_least_serves(tmp_path):
    package, result = convert(tmp_path, MEAN, "--capacity=b=2", "--capacity=n=4,16")
    assert (result["target"], result["shapes"]["functions"]) == ("ios18", ["b_2_n_4", "b_2_n_16"])
    for feed in ({"x": random(b, n, 4)} for b, n in [(1, 3), (2, 4), (1, 5), (2, 16)]):
        got = onemil.Model(package, Engine=ENGINE).predict(feed)
        assert not first_difference(list(got.values()), cpu_session(MEAN).run(None, feed))


def test_a_neural_network_has_a_capacity_too(tmp_path):
    source, output = save(MEAN, tmp_path / "model.onnx"), tmp_path / "m.mlmodel"
    run_command("convert", source, "-o", output, "--capacity=b=2", "--capacity=n=9")
    feed = {"x": random(1, 5, 4)}
    got = onemil.Model(output, Engine="simulator").predict(feed)
    assert not first_difference(list(got.values()), cpu_session(MEAN).run(None, feed))


@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize("capacity", [6, 200])
@pytest.mark.parametrize(("gates", "form"), [("Sigmoid", "lstm"), ("HardSigmoid", "while_loop")])
def test_a_recurrence_ends_at_the_true_length(tmp_path, direction, capacity, gates, form):
    ways = 1 + (direction == "bidirectional")
    activations = ", ".join([f'"{gates}", "Tanh", "Tanh"'] * ways)
    layer = f'LSTM<hidden_size = 4, direction = "{direction}", activations = [{activations}]>'
    model = parse(
        f"(float[t,2,3] x) => (y, h, c) {{ y, h, c = {layer}(x, W, R, B) }}",
        W=random(ways, 16, 3),
        R=random(ways, 16, 4) / 4,
        B=random(ways, 32),
    )
    package, _ = convert(tmp_path, model, f"--capacity=t={capacity}")
    assert (form in op_types(package)) == (capacity == 200)
    assert_exact(package, model, *({"x": random(t, 2, 3)} for t in (1, 2, 5, capacity)))


@pytest.mark.parametrize(
    ("flags", "status", "cause"),
    [
        ("--capacity=n=8 --dim=b=1:4", 2, "'b' cannot have a range"),
        ("--capacity=n=8,16 --dim=b=1 --target=ios17", 2, "--target ios18"),
        ("--capacity=n=1:8", 2, "NAME=N or NAME=A,B,C"),
        ("--capacity=m=8", 2, "no input has a dimension named 'm'"),
    ],
)
def test_wrong_flags_are_explained(tmp_path, flags, status, cause):
    arguments = [save(MEAN, tmp_path / "model.onnx"), "-o", tmp_path / "m.mlpackage", *flags.split()]
    assert cause in refusal("convert", *arguments, status=status)


def test_what_cannot_be_padded_is_refused(tmp_path):
    model = save(parse("(float[1,n,1] x) => (y) { y = DFT<axis = 1>(x) }", opset=17), tmp_path / "model.onnx")
    said = run_command("convert", model, "-o", tmp_path / "m.mlpackage", "--capacity=n=8", status=1).stderr
    assert "DFT 'y' needs n ==" in said and "with --dim" in said


def test_an_empty_cache_fits(tmp_path):
    model = parse(
        "(float[past,2] old, float[1,2] new) => (y) { c = Concat<axis = 0>(old, new)  y = Softmax<axis = 0>(c) }"
    )
    package, _ = convert(tmp_path, model, "--capacity=past=5")
    assert_exact(package, model, *({"old": random(n, 2), "new": np.ones((1, 2), "f")} for n in (0, 1, 5)))
