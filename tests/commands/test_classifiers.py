"""Classifiers and segmenters, and the files that their labels come from."""

import json

import coremltools as ct
import numpy as np
import pytest
from coremltools.converters.mil import Builder as mb
from PIL import Image
from scipy.special import expit, softmax

import onemil
from check_package import check
from support import assert_close, cpu_session, parse, random, run_command
from support.jobs import refusal, report, save
from support.packages import apples_package, operations, our_network, our_package, read_spec

POOL = "(float[1,3,8,8] x) => (float[] y) {{ m = ReduceMean<keepdims=0>(x, axes)  {} }}".format
LOGITS = parse(POOL("y = Identity(m)"), axes=[2, 3])
PIXELS = random(8, 8, 3, dtype=np.uint8, low=0, high=256)
MEAN, STD = [0.485, 0.456, 0.406], [0.229, 0.124, 0.325]
NORMALISED = f"x:rgb:mean={','.join(map(str, MEAN))}:std={','.join(map(str, STD))}"
AWKWARD = ["tench, Tinca tinca", '12" record', "jack-o'-lantern 🎃"]


@pytest.fixture
def labels(tmp_path):
    (tmp_path / "labels.txt").write_text("a\nb\nc\n")
    return tmp_path / "labels.txt"


def probabilities(file, feed):
    (found,) = (value for value in onemil.Model(file).predict(feed).values() if isinstance(value, dict))
    return found


@pytest.mark.parametrize("convert", [our_package, our_network])
def test_a_classifier_of_normalised_images(convert, labels, tmp_path):
    file = convert(LOGITS, tmp_path, "--labels", labels, "--image", NORMALISED)
    check(file)
    want = softmax(((PIXELS / 255 - MEAN) / STD).mean((0, 1)))
    feed = {"x": Image.fromarray(PIXELS)}
    assert onemil.Model(file).predict(feed)["classLabel"] == "abc"[want.argmax()]
    assert probabilities(file, feed) == pytest.approx(dict(zip("abc", want)), abs=1e-5)
    assert report("verify", tmp_path / "model.onnx", file, "--image", NORMALISED)["passed"]
    assert not report("verify", tmp_path / "model.onnx", file, "--image", "x:scale=1/255", status=1)["passed"]


def apples_program():
    @mb.program(input_specs=[mb.TensorSpec((1, 3, 8, 8))])
    def program(x):
        return mb.softmax(x=mb.reduce_mean(x=x, axes=[2, 3]), name="y")

    return program


APPLES = {
    "inputs": [ct.ImageType("x", (1, 3, 8, 8), scale=0.5, bias=[1, 2, 3], color_layout=ct.colorlayout.BGR)],
    "classifier_config": ct.ClassifierConfig(["a", "b", "c"]),
}


def without_metadata(spec):
    spec.description.ClearField("metadata")
    return spec.description


def test_a_package_is_as_coremltools_writes_it(labels, tmp_path):
    ours = read_spec(our_package(LOGITS, tmp_path, "--labels", labels, "--image", "x:bgr:scale=0.5:bias=1,2,3"))
    theirs = read_spec(apples_package(apples_program(), tmp_path, name="apples", **APPLES))
    assert without_metadata(ours) == without_metadata(theirs)
    ops = [[op for op in operations(spec) if op.type != "const"] for spec in (ours, theirs)]
    assert [op.type for op in ops[0]] == [op.type for op in ops[1]]
    assert (ops[0][-1].inputs["classes"], ops[0][-1].outputs) == (ops[1][-1].inputs["classes"], ops[1][-1].outputs)


def test_a_network_is_as_coremltools_writes_it(labels, tmp_path):
    ours = read_spec(our_network(LOGITS, tmp_path, "--labels", labels, "--image", "x:bgr:scale=0.5:bias=1,2,3"))
    theirs = ct.convert(apples_program(), convert_to="neuralnetwork", skip_model_load=True, **APPLES).get_spec()
    assert without_metadata(ours) == without_metadata(theirs)
    for field in "stringClassLabels", "labelProbabilityLayerName", "preprocessing":
        assert getattr(ours.neuralNetworkClassifier, field) == getattr(theirs.neuralNetworkClassifier, field)


@pytest.mark.parametrize(
    ("ending", "finish"),
    [
        ("y = Softmax(m)", None),
        ("y = Sigmoid(m)", None),
        ("s = Softmax(m)  q = QuantizeLinear(s, step)  y = DequantizeLinear(q, step)", None),
        ("e = Exp(m)  s = ReduceSum(e)  y = Div(e, s)", None),
        ("l = LogSoftmax(m)  y = Exp(l)", None),
        ("y = LogSoftmax(m)", softmax),
        ("y = Relu(m)", softmax),
    ],
)
def test_a_softmax_is_added_only_to_logits(ending, finish, labels, tmp_path):
    model, feed = parse(POOL(ending), axes=[2, 3], step=1 / 256), {"x": 9 * random(1, 3, 8, 8)}
    want = cpu_session(model).run(None, feed)[0][0]
    got = probabilities(our_package(model, tmp_path, "--labels", labels), feed)
    assert list(got.values()) == pytest.approx(finish(want) if finish else want, abs=1e-5)


@pytest.mark.parametrize("sizes", ["n=1:9", "n=2,5"])
def test_a_classifier_of_any_length_with_a_second_output(sizes, labels, tmp_path):
    model = parse(
        "(float[n,3] x) => (float[] t, float[] y) { t = Tanh(w)  y = ReduceMean(x, first) }", first=[0], w=X[0, :2]
    )
    package = our_package(model, tmp_path, "--labels", labels, "--dim", sizes, "--precision", "fp16")
    check(package)
    result = onemil.Model(package).predict({"x": X})
    assert list(result) == ["t", "classLabel", "classLabel_probs"]
    assert list(result["classLabel_probs"].values()) == pytest.approx(softmax(X.mean(0)), abs=2e-3)


X = random(5, 3)
QUOTED = '"tench, Tinca tinca"\r\n"12"" record"\r\njack-o\'-lantern 🎃\r\n'
FILES = {
    "plain.txt": "\n".join(AWKWARD).encode(),
    "windows.txt": "\r\n".join([*AWKWARD, "", " ", ""]).encode("utf-8-sig"),
    "unicode.txt": "\r\n".join(AWKWARD).encode("utf-16"),
    "big-endian.txt": ("\ufeff" + "\r".join(AWKWARD)).encode("utf-16-be"),
    "spreadsheet.csv": (QUOTED + '""\r\n').encode("utf-8-sig"),
    "list.json": json.dumps(AWKWARD).encode(),
    "config.json": json.dumps({"a": 1, "id2label": {str(i): AWKWARD[i] for i in (2, 0, 1)}}).encode("utf-8-sig"),
    "keras.json": json.dumps({i: ["n01", label] for i, label in enumerate(AWKWARD)}).encode(),
    "python.txt": repr(dict(enumerate(AWKWARD))).replace("}", ",\n}").encode(),
}


def labels_from(name, content, folder):
    (folder / name).write_bytes(content)
    return list(probabilities(our_package(LOGITS, folder, "--labels", folder / name), {"x": random(1, 3, 8, 8)}))


@pytest.mark.parametrize("name", FILES)
def test_labels_as_people_save_them(name, tmp_path):
    assert labels_from(name, FILES[name], tmp_path) == AWKWARD


@pytest.mark.parametrize(
    ("content", "want"),
    [
        ('[PAD]\n"quoted"\n3', ["[PAD]", '"quoted"', "3"]),
        ('"a"\n"b"\n"c"', ["a", "b", "c"]),
        ("crane\ncrane (2)\ncrane", ["crane", "crane (2)", "crane (3)"]),
    ],
)
def test_labels_that_look_like_something_else(content, want, tmp_path):
    assert labels_from("labels.txt", content.encode(), tmp_path) == want


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("l.txt", b"a\nb\n", "l.txt has 2 labels, but output 'y' is float32[1,3], with 3 scores"),
        ("l.txt", b"\n\n", "no labels"),
        ("l.txt", b"", "no labels"),
        ("l.txt", "a\nb\ncafé".encode("latin-1"), "line 3 is not text in UTF-8"),
        ("l.json", b'{"0": "a", "1": "b", "3": "c"}', "class 2 has no label"),
        ("l.json", b'{"model_type": "bert"}', "id2label"),
        ("l.json", b'["a", "b", "c"', "l.json: "),
    ],
)
def test_wrong_labels(name, content, message, tmp_path):
    (tmp_path / name).write_bytes(content)
    model, package = save(LOGITS, tmp_path / "m.onnx"), tmp_path / "m.mlpackage"
    assert message in refusal("convert", model, "-o", package, "--labels", tmp_path / name, status=None)
    assert not package.exists()


def test_run_names_the_likeliest_labels(labels, tmp_path):
    package = our_package(parse(POOL("y = Sigmoid(m)"), axes=[2, 3]), tmp_path, "--labels", labels)
    np.save(tmp_path / "x.npy", np.float32([0, 2, 0])[:, None, None] * np.ones((1, 3, 8, 8)))
    lines = run_command("run", package, "-i", f"x={tmp_path}/x.npy", "-o", tmp_path / "out").stdout.splitlines()
    assert lines[-3:] == [f"  {expit(2):.3f}  b", "  0.500  a", "  0.500  c"]


def test_a_segmenter(labels, tmp_path):
    model = parse("(float[1,3,8,8] x) => (float[] y) { y = Neg(x) }")
    options = "--labels", labels, "--image", "x"
    assert "add --segmenter" in refusal(
        "convert", save(model, tmp_path / "m.onnx"), "-o", tmp_path / "m.mlpackage", *options, status=2
    )
    package = our_package(model, tmp_path, *options, "--segmenter")
    check(package)
    metadata = read_spec(package).description.metadata.userDefined
    assert metadata["com.apple.coreml.model.preview.type"] == "imageSegmenter"
    assert json.loads(metadata["com.apple.coreml.model.preview.params"]) == {"labels": ["a", "b", "c"]}
    assert_close(onemil.Model(package).predict({"x": PIXELS})["y"], np.int32(PIXELS.argmin(-1)))
    assert report("verify", tmp_path / "model.onnx", package, *options, "--segmenter")["passed"]


def test_a_segmenter_with_capacities_is_cropped_to_the_picture(labels, tmp_path):
    model = parse("(float[1,3,h,w] x) => (float[] y) { y = Neg(x) }")
    options = "--labels", labels, "--image", "x", "--segmenter", "--capacity", "h=12", "--capacity", "w=9"
    segmenter = onemil.Model(our_package(model, tmp_path, *options))
    for picture in PIXELS, PIXELS[:5, :7]:
        assert_close(segmenter.predict({"x": picture})["y"], np.int32(picture.argmin(-1)))


def test_padding_is_not_taken_for_classes(labels, tmp_path):
    model = save(parse("(float[1,n] x) => (float[] y) { y = Neg(x) }"), tmp_path / "m.onnx")
    line = "convert", model, "-o", tmp_path / "m.mlpackage", "--labels", labels
    assert "axis 1 of 'y', but that is n; give it with --dim" in refusal(*line, "--capacity", "n=3", status=2)
    run_command(*line, "--dim", "n=3")
