"""`onemil run` and `verify` with the engine `coreml`, on ONNX models and on converted files."""

import coremltools as ct
import numpy as np
import onnx
import pytest
from coremltools.converters.mil import Builder as mb

from harness.folders import save_tensors
from support import assert_close, const, cpu_session, graph, op, parse, random, run_command
from support.packages import apples_package, our_package

LOOKUP = graph("g = Gather(w, i)  y = Tanh(g)", i=random(2, 3, dtype=np.int64), w=const(random(5, 7)))


def run(model, folder, *options, status=0, **inputs):
    """The first output, or the message if it fails."""
    for name, value in inputs.items():
        np.save(folder / f"{name}.npy", value)
        options += ("--input", f"{name}={folder / name}.npy")
    result = run_command("run", model, "--engine", "coreml", "-o", folder / "out", "--force", *options, status=status)
    return result.stderr if status else np.load(folder / "out/output_0.npy")


@pytest.mark.parametrize("suffix", ["onnx", "mlpackage", "mlmodel"])
def test_run(coreml, tmp_path, temporary_folder, suffix):
    onnx.save(LOOKUP.model, tmp_path / "model.onnx")
    if suffix != "onnx":
        run_command("convert", tmp_path / "model.onnx", "-o", tmp_path / f"model.{suffix}")
    (tmp_path / f"link.{suffix}").symlink_to(f"model.{suffix}")
    got = run(tmp_path / f"link.{suffix}", tmp_path, "--compute-units", "CPUOnly", **LOOKUP.feed)
    assert_close(got, cpu_session(LOOKUP.model).run(None, LOOKUP.feed)[0])
    assert not list(temporary_folder.glob("*onemil*"))


@pytest.mark.parametrize(
    "body", ["y = Tanh(x)", "s = Shape(x)  n = Cast<to = 1>(s)  y = Div(x, n)"], ids=["flexible", "functions"]
)
def test_run_at_each_listed_size(coreml, tmp_path, body):
    model = parse(f"(float[k] x) => (float[k] y) {{ {body} }}")
    package = our_package(model, tmp_path, "--dim", "k=2,5")
    for x in random(5), random(2):
        assert_close(run(package, tmp_path, x=x), cpu_session(model).run(None, {"x": x})[0])


def test_verify_sees_what_the_device_gets_wrong(standin, tmp_path):
    package = our_package(LOOKUP.model, tmp_path)
    save_tensors(tmp_path / "data", "input", LOOKUP.feed)
    save_tensors(tmp_path / "data", "output", {"y": cpu_session(LOOKUP.model).run(None, LOOKUP.feed)[0]})
    for files in ([], [package]):
        verify = ("verify", tmp_path / "model.onnx", *files, "--data", tmp_path / "data", "--engine", "coreml")
        standin.pose(output="wrong", on="ALL", build="B1")
        run_command(*verify, status=1)
        run_command(*verify, "--compute-units", "CPUOnly")


@pytest.mark.parametrize("step", ["compile", "load", "predict"])
def test_a_refused_file_is_an_error_in_core_mls_words(standin, tmp_path, temporary_folder, step):
    package = our_package(LOOKUP.model, tmp_path)
    standin.pose(refuse=step)
    assert f"told to refuse to {step}" in run(package, tmp_path, status=1, **LOOKUP.feed)
    assert not list(temporary_folder.iterdir())


@pytest.mark.parametrize(("colours", "channels"), [("rgb", 3), ("bgr", 3), ("grey", 1)])
def test_an_image_input(coreml, tmp_path, colours, channels):
    pixels = random(1, channels, 5, 7, dtype=np.uint8, high=256).astype(np.float32)
    package = our_package(op("Neg", pixels).model, tmp_path, "--image", f"x0:{colours}:scale=0.5")
    assert_close(run(package, tmp_path, x0=pixels), -pixels / 2)
    assert "whole numbers from 0 to 255" in run(package, tmp_path, status=1, x0=pixels + 0.5)


@pytest.mark.parametrize(("layout", "channels"), [("RGB", 3), ("BGR", 3), ("GRAYSCALE", 1), ("GRAYSCALE_FLOAT16", 1)])
def test_an_image_output(coreml, tmp_path, layout, channels):
    @mb.program(input_specs=[mb.TensorSpec((1, channels, 5, 7))], opset_version=ct.target.iOS17)
    def program(x):
        return mb.sub(x=255.0, y=x)

    colours = getattr(ct.colorlayout, layout)
    images = {"inputs": [ct.ImageType("x", (1, channels, 5, 7), color_layout=colours)]}
    images["outputs"] = [ct.ImageType(color_layout=colours)]
    package = apples_package(program, tmp_path, pass_pipeline=None, **images)
    pixels = random(1, channels, 5, 7, dtype=np.uint8, high=256).astype(np.float32)
    np.testing.assert_array_equal(run(package, tmp_path, x=pixels), 255 - pixels)


@pytest.mark.parametrize(("labels", "answer"), [(["a", "b", "c"], 1), ([30, 10, 20], 10)])
def test_a_classifier(coreml, tmp_path, labels, answer):
    @mb.program(input_specs=[mb.TensorSpec((1, 3))], opset_version=ct.target.iOS17)
    def program(x):
        return mb.softmax(x=x)

    package = apples_package(program, tmp_path, classifier_config=ct.ClassifierConfig(labels))
    assert run(package, tmp_path, x=np.log(np.float32([[0.2, 0.5, 0.3]]))) == [answer]
    assert_close(np.load(tmp_path / "out/output_1.npy"), np.float32([0.2, 0.5, 0.3]))
