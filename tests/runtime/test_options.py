"""The provider's options: their names, their values, and what a wrong one does."""

import re

import onnxruntime as ort
import pytest

import onemil
from support import ROOT, assert_right, assert_whole, op, open_session, parse, quiet_settings, random

# Applications pass these names, and precompiled models store some. None may change.
OPTIONS = {
    "ModelFormat": ["MLProgram", "NeuralNetwork"],
    "MLComputeUnits": ["ALL", "CPUOnly", "CPUAndGPU", "CPUAndNeuralEngine"],
    "RequireStaticInputShapes": ["0", "1"],
    "EnableOnSubgraphs": ["0", "1"],
    "SpecializationStrategy": ["Default", "FastPrediction"],
    "ProfileComputePlan": ["0", "1"],
    "AllowLowPrecisionAccumulationOnGPU": ["0", "1"],
    "ModelCacheDirectory": [],
    "CacheSizeLimit": [],
    "Engine": ["auto", "coreml", "simulator", "host"],
    "Strict": ["0", "1"],
    "Precision": ["fp32", "fp16"],
    "KeepFp32": [],
    "ScaleFp16": [],
    "Overflow": ["mend", "leave"],
    "FuseAttention": ["0", "1"],
    "Target": ["auto", "ios16", "ios17", "ios18"],
    "Dims": [],
    "PadDims": [],
    "Warmup": ["block", "background"],
    "Threads": [],
    "ReportFile": [],
}
RELU = op("Relu", random(2, 3))
DYNAMIC = parse("(float[batch,seq] x) => (float[batch,seq] y) { y = Relu(x) }")


def refusal(model=RELU.model, **options):
    with pytest.raises(Exception, match="onemil: ") as caught:
        open_session(model, **options)
    return str(caught.value)


def test_an_unknown_option_lists_all_names():
    assert refusal(Precission="fp16").endswith(f"no option 'Precission'; the options are {', '.join(OPTIONS)}")


def test_the_manual_has_every_option():
    documented = re.findall(r"^\| `(\w+)` \|", (ROOT / "docs/provider.md").read_text(), re.MULTILINE)
    assert documented[: len(OPTIONS)] == list(OPTIONS)


@pytest.mark.parametrize("name", [name for name, values in OPTIONS.items() if values])
def test_a_wrong_value_lists_the_valid_ones(name):
    listed = re.search(f"option {name}: 'nonsense' is not valid; use (.*)", refusal(**{name: "nonsense"}))
    assert re.split(", | or ", listed[1])[: len(OPTIONS[name])] == OPTIONS[name]


def test_names_and_values_match_in_any_case(watch):
    run = watch(RELU.model, Engine=None, engine="HOST", PRECISION="FP16", target="iOS18", strict="True")
    assert run.report["engine"] == "host"
    assert (run.partition["precision"], run.partition["target"]) == ("fp16", "ios18")


def test_the_built_in_providers_dictionary_works():
    options = {name: values[-1] for name, values in list(OPTIONS.items())[1:7]}
    assert_whole(*RELU, ModelFormat="MLProgram", **options)


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("Threads", "-1", "from 1 to 1024"),
        ("Threads", "2x", "from 1 to 1024"),
        ("CacheSizeLimit", "-5", "such as 500MB"),
        ("CacheSizeLimit", "5 parsecs", "such as 500MB"),
        ("CacheSizeLimit", "99999999999TB", "such as 500MB"),
        ("Dims", "seq", "NAME=N, NAME=A,B,C or NAME=MIN:MAX"),
        ("Dims", "=4", "NAME=N"),
        ("Dims", "seq=", "'' is not a size"),
        ("Dims", "seq=4,,8", "'' is not a size"),
        ("Dims", "seq=-4", "'-4' is not a size"),
        ("Dims", "seq=99999999999999999999", "is not a size"),
        ("Dims", "seq=1,2:8", "'1,2' is not a size"),
        ("Dims", "seq=8:4", "smaller size first"),
        ("Dims", "seq=1:2:3", "MIN:MAX"),
        ("Dims", "seq=4;seq=8", "given twice"),
        ("Dims", f"seq={','.join(map(str, range(65)))};batch=1,2", "more than 128 shapes"),
        ("Dims", "sqe=4", "no input has a dimension named 'sqe'; the model names 'batch', 'seq'"),
        ("PadDims", "seq", "give one, as Dims=seq=64,128"),
        ("ReportFile", "/nonexistent/report.json", "option ReportFile: cannot write"),
    ],
)
def test_a_malformed_value_is_explained(name, value, message):
    assert message in refusal(DYNAMIC, **{name: value})


def test_an_error_is_raised_even_if_no_node_could_be_claimed():
    assert "no option 'Nonsense'" in refusal(op("RandomNormalLike", random(3), seed=1.0).model, Nonsense=1)


def test_an_error_is_raised_despite_onnx_runtimes_fallback():
    open_session(RELU.model)  # Registers the plugin.
    settings = quiet_settings()
    devices = [device for device in ort.get_ep_devices() if device.ep_name == onemil.get_ep_name()]
    settings.add_provider_for_devices(devices, {"Precision": "fp8"})
    with pytest.raises(Exception, match="use fp32 or fp16"):
        ort.InferenceSession(RELU.model.SerializeToString(), settings)


def test_static_shapes_can_be_required():
    feed = {"x": random(2, 3)}
    assert assert_right(DYNAMIC, feed, RequireStaticInputShapes=1).partitions == 0
    assert_whole(*RELU, RequireStaticInputShapes=1)


def test_a_name_in_keep_fp32_that_matches_nothing_is_warned_of(watch):
    watch(RELU.model, Precision="fp16", KeepFp32="relu, Relu")
    assert not watch.warnings()
    watch(RELU.model, Precision="fp16", KeepFp32="relu,Rleu")
    (warning,) = watch.warnings()
    assert "KeepFp32 names 'Rleu'" in warning
