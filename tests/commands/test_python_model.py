"""`onemil.Model`."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import onemil
from support import ENGINE, assert_close, op, parse, random, run_command, run_python
from support.jobs import save

MODEL = parse("(float[2,3] x, int64 n) => (float[2,3] y, bool big) { y = Neg(x)  big = Greater(n, ten) }", ten=10)
X = random(2, 3)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    source = save(MODEL, tmp_path_factory.mktemp("model") / "model.onnx")
    run_command("convert", source, "-o", source.with_suffix(".mlpackage"), "--rename=x=pixels", "--rename=y=result")
    return onemil.Model(source.with_suffix(".mlpackage"), Engine=ENGINE)


def test_predict(model):
    assert (model.engine, model.input_names, model.output_names) == (ENGINE, ["pixels", "n"], ["result", "big"])
    outputs = model.predict({"pixels": X, "n": 11})
    assert_close(outputs["result"], -X)
    assert_close(outputs["big"], True)


@pytest.mark.parametrize("x", [X.tolist(), X.astype(">f8"), np.asfortranarray(X), np.repeat(X, 2, 1)[:, ::2]])
def test_any_array_under_the_source_name(x, model):
    assert_close(model.predict({"x": x, "n": np.int32([3])})["result"], -X)


def test_list_and_threads(model):
    feeds = [{"pixels": X * n, "n": n} for n in range(40)]
    with ThreadPoolExecutor(4) as pool:
        for results in model.predict(feeds), pool.map(model.predict, feeds):
            assert_close([each["result"] for each in results], [-X * n for n in range(40)])


@pytest.mark.parametrize(
    ("data", "error", "mention"),
    [
        ({"pixels": X}, KeyError, "'n' is missing"),
        ({"pixels": X, "n": 1, "m": 1}, KeyError, "no input 'm'"),
        ({"pixels": X.T, "n": 1}, ValueError, r"needs float32\[2,3\]"),
        ({"pixels": X, "n": "one"}, ValueError, "needs an array of int64"),
        (X, TypeError, "dictionary"),
    ],
)
def test_wrong_data(data, error, mention, model):
    with pytest.raises(error, match=mention):
        model.predict(data)


def test_wrong_model_or_option(tmp_path):
    with pytest.raises(OSError, match=r"gone\.mlpackage"):
        onemil.Model(tmp_path / "gone.mlpackage")
    with pytest.raises(ValueError, match="simulator"):
        onemil.Model(save(MODEL, tmp_path / "model.onnx"), Engine="warp")
    with pytest.raises(NotImplementedError, match="RandomNormalLike"):
        onemil.Model(save(op("RandomNormalLike", X, seed=1.0), tmp_path / "seeded.onnx"))


def test_fallback_is_a_python_warning(tmp_path):
    model = onemil.Model(save(MODEL, tmp_path / "model.onnx"))
    with pytest.warns(RuntimeWarning, match="host"):
        assert model.predict({"x": X, "n": 2**40})["big"]


def test_classifier_with_an_image_from_coremltools(tmp_path):
    import coremltools as ct
    from coremltools.converters.mil import Builder as mb
    from PIL import Image

    @mb.program(input_specs=[mb.TensorSpec((1, 3, 2, 4))], opset_version=ct.target.iOS16)
    def brightest(photo):
        return mb.reduce_mean(x=photo, axes=[2, 3])

    program = ct.convert(
        brightest,
        inputs=[ct.ImageType("photo", (1, 3, 2, 4), scale=1 / 255)],
        classifier_config=ct.ClassifierConfig(["red", "green", "blue"]),
        minimum_deployment_target=ct.target.iOS16,
        compute_precision=ct.precision.FLOAT32,
        skip_model_load=True,
    )
    program.save(str(tmp_path / "colours.mlpackage"))
    outputs = onemil.Model(tmp_path / "colours.mlpackage").predict({"photo": Image.new("RGB", (4, 2), (51, 255, 0))})
    assert outputs == {"classLabel": "green", "classLabel_probs": pytest.approx({"red": 0.2, "green": 1, "blue": 0})}


def test_importing_the_package_stays_light():
    run_python("-c", "import sys, onemil; assert not {'numpy', 'ctypes', 'onnxruntime'} & set(sys.modules)")


def test_code_written_for_coremltools(tmp_path):
    import coremltools as ct

    run_command("convert", save(MODEL, tmp_path / "model.onnx"), "-o", tmp_path / "plain.mlpackage")
    theirs = ct.models.MLModel(str(tmp_path / "plain.mlpackage"), skip_model_load=True)
    theirs.author, theirs.license, theirs.short_description, theirs.version = "Ünal", "MIT", 'a "sign"', "2"
    theirs.input_description["x"], theirs.output_description["big"] = "numbers", "over ten"
    theirs.user_defined_metadata["names"] = "{0: 'cat'}"
    theirs.save(path := str(tmp_path / "described.mlpackage"))

    hints = {"specializationStrategy": ct.SpecializationStrategy.FastPrediction}
    for units in ct.ComputeUnit:
        ours = onemil.Model(path, compute_units=units, optimization_hints=hints, Engine=ENGINE)
        assert_close(ours.predict({"x": X, "n": 11})["y"], -X)
    for name in "author", "license", "short_description", "version", "user_defined_metadata":
        assert getattr(ours, name) == getattr(theirs, name)
    assert ours.input_description == {"x": "numbers", "n": ""}
    assert ours.output_description == {"y": "", "big": "over ten"}
    assert ours.get_spec() == theirs.get_spec()

    source = onemil.Model(tmp_path / "model.onnx", Engine=ENGINE)
    assert (source.author, source.user_defined_metadata, list(source.input_description)) == ("", {}, ["x", "n"])
    with pytest.raises(ValueError, match="not a Core ML file"):
        source.get_spec()
