"""Models run through the bridge: on Core ML on a Mac, and on the stand-in elsewhere."""

import json
import os
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest

import onemil
from harness import fixtures
from harness.grading import grade
from support import FORMATS, assert_whole, case, const, graph, op, parse, random, run_command, run_python

HEADLINE = [f"zoo/{name}-tiny-dynamo" for name in ("bert", "gpt2", "vit", "unet", "gfpgan")]
LAYER = graph("p = MatMul(x, w)  y = Tanh(p)", x=random(2, 3, 8), w=const(random(8, 21) / 3))
CONVOLUTION = graph("c = Conv(x, w)  y = Relu(c)", x=random(1, 3, 6, 7), w=const(random(4, 3, 3, 3)))


def feeds(count):
    return [{"x": random(2, 3, 8, seed=seed)} for seed in range(count)]


@pytest.mark.parametrize("model_format", FORMATS)
@pytest.mark.parametrize("name", [*fixtures.names("core"), *HEADLINE])
def test_stored_case(coreml, name, model_format):
    result = grade(case(name), {"Engine": "coreml", "ModelFormat": model_format})
    assert result.verdict == "whole", result.detail


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.int32, np.int64])
@pytest.mark.parametrize("shape", [(), (1,), (16,), (3, 1), (2, 16), (2, 3, 5), (2, 1, 3, 2, 17)], ids=str)
def test_dtypes_and_shapes_cross_both_ways(coreml, dtype, shape):
    first, second = (op("Sub", *(random(*shape, dtype=dtype, seed=n + k) for k in (0, 1))) for n in (0, 2))
    assert_whole(first.model, first.feed, second.feed, first.feed, Engine="coreml")


@pytest.mark.parametrize("output", ["column-major", "double", "rank5"])
def test_results_may_have_any_layout(standin, output):
    standin.pose(output=output)
    assert_whole(LAYER.model, *feeds(2), Engine="coreml")


def test_a_backing_is_read_only_if_it_was_used(standin):
    assert_whole(LAYER.model, *feeds(4), Engine="coreml")
    assert standin.count("predict", "backing used", "dataPointer") == [4, 2, 0]


def test_a_model_that_refuses_backings_runs_without(standin, watch):
    standin.pose(refuse="backings")
    assert watch(LAYER.model).check(*feeds(3)).variant["compute_units"] == "ALL"
    assert (standin.count("predict"), watch.warnings()) == (3, [])


def test_buffers_may_be_reused_while_core_ml_holds_the_inputs(watch):
    run = watch(LAYER.model, Strict=1)
    feed = feeds(1)[0]
    for _ in range(3):
        run.check(feed)
        feed["x"] += 1


@pytest.mark.parametrize("units", ["ALL", "CPUOnly", "CPUAndGPU", "CPUAndNeuralEngine"])
def test_compute_units_reach_core_ml(standin, units):
    assert_whole(*LAYER, Engine="coreml", MLComputeUnits=units)
    assert standin.count("load", f"load {units}", "fast prediction", "low precision") == [1, 1, 0, 0]


@pytest.mark.parametrize(("name", "units"), [("CPU_ONLY", "CPUOnly"), ("CPU_AND_NE", "CPUAndNeuralEngine")])
def test_coremltools_compute_units_reach_core_ml(standin, tmp_path, name, units):
    onnx.save(LAYER.model, tmp_path / "model.onnx")
    onemil.Model(tmp_path / "model.onnx", compute_units=name, Engine="coreml")
    assert standin.count("load", f"load {units}") == [1, 1]


@pytest.mark.parametrize(
    ("macos", "model_format", "target", "fast", "plan"),
    [
        ("10.15", "NeuralNetwork", None, 0, False),
        ("12.0", "NeuralNetwork", None, 0, False),
        ("13.0", "MLProgram", "ios16", 0, False),
        ("14.0", "MLProgram", "ios17", 0, False),
        ("14.4", "MLProgram", "ios17", 0, True),
        ("15.0", "MLProgram", "ios18", 1, True),
        ("26.0", "MLProgram", "ios18", 1, True),
    ],
)
def test_each_system_is_asked_only_for_what_it_has(standin, watch, macos, model_format, target, fast, plan):
    standin.pose(macos)
    options = {"SpecializationStrategy": "FastPrediction", "AllowLowPrecisionAccumulationOnGPU": 1}
    run = watch(LAYER.model, Strict=1, ProfileComputePlan=1, MLComputeUnits="CPUOnly", **options).check(*feeds(2))
    assert (run.partition["format"], run.partition.get("target")) == (model_format, target)
    assert standin.count("fast prediction", "low precision") == [fast, 1]
    assert bool(run.variant.get("plan")) == plan
    assert any("from macOS 14.4" in warning for warning in watch.warnings()) != plan


@pytest.mark.parametrize(
    ("flags", "units", "hints"),
    [
        (["--dim=n=1:9", "--precision=fp16"], "ALL", [1, 0]),
        (["--dim=n=1:9", "--precision=fp16"], "CPUAndGPU", [0, 1]),
        (["--dim=n=1:9"], "ALL", [0, 1]),
        (["--dim=n=3", "--precision=fp16"], "ALL", [0, 0]),
    ],
)
def test_a_flexible_file_is_told_how_often_it_reshapes(standin, tmp_path, flags, units, hints):
    onnx.save(parse("(float[n,8] x) => (float[n,21] y) { y = MatMul(x, w) }", w=random(8, 21)), tmp_path / "m.onnx")
    run_command("convert", tmp_path / "m.onnx", "-o", tmp_path / "m.mlpackage", *flags)
    onemil.Model(tmp_path / "m.mlpackage", Engine="coreml", MLComputeUnits=units).predict({"x": random(3, 8)})
    assert standin.count(f"load {units}", "infrequent reshapes", "frequent reshapes") == [1, *hints]


@pytest.mark.parametrize(
    ("macos", "options", "units", "hints"),
    [("15.0", {}, "CPUAndGPU", 1), ("15.0", {"MLComputeUnits": "ALL"}, "ALL", 1), ("14.0", {}, "CPUAndGPU", 0)],
)
def test_a_file_that_computes_sizes_is_kept_from_the_neural_engine(standin, tmp_path, macos, options, units, hints):
    standin.pose(macos)
    onnx.save(parse("(float[n,n] x) => (float[n,n] y) { t = Trilu(x)  y = MatMul(t, x) }"), tmp_path / "m.onnx")
    run_command("convert", tmp_path / "m.onnx", "-o", tmp_path / "m.mlpackage", "--dim=n=1:9", "--precision=fp16")
    onemil.Model(tmp_path / "m.mlpackage", Engine="coreml", **options).predict({"x": random(3, 3)})
    assert standin.count(f"load {units}", "infrequent reshapes", "frequent reshapes") == [1, 0, hints]


@pytest.mark.parametrize(("units", "tolerance"), [("ALL", 0.05), ("CPUOnly", 0.001)])
def test_verify_knows_where_a_network_is_float16(standin, tmp_path, units, tolerance):
    onnx.save(LAYER.model, source := tmp_path / "m.onnx")
    run_command("convert", source, "-o", network := tmp_path / "m.mlmodel")
    for words in [network], ["--format=NeuralNetwork"]:
        done = run_command("verify", source, *words, "--engine=coreml", f"--compute-units={units}", "--json")
        assert json.loads(done.stdout)["tolerance"] == tolerance


def test_a_network_is_held_to_float32_only_on_the_cpu(standin):
    example = op("Sin", 10 * random(64))
    assert_whole(*example, Engine="coreml", ModelFormat="NeuralNetwork")
    assert standin.count("load", "load CPUOnly") == [1, 1]
    with pytest.raises(AssertionError, match="feed 0"):
        assert_whole(*example, Engine="coreml", ModelFormat="NeuralNetwork", MLComputeUnits="ALL")


@pytest.mark.parametrize("verb", ["bench", "explain", "verify"])
def test_what_core_ml_prints_stays_out_of_the_results(standin, tmp_path, verb):
    onnx.save(LAYER.model, tmp_path / "model.onnx")
    standin.pose(print="compile,load,predict")
    done = run_command(verb, tmp_path / "model.onnx", "--engine", "coreml", "--json")
    assert json.loads(done.stdout) and "E5RT" in done.stderr


def test_frameworks_may_be_older_than_the_kernel(standin, watch):
    standin.pose("13.0", kernel="24.0.0")
    run = watch(LAYER.model, Strict=1, SpecializationStrategy="FastPrediction", ProfileComputePlan=1)
    assert run.check(LAYER.feed).partition["target"] == "ios16"


def test_a_method_is_not_used_before_its_release(standin, watch):
    standin.pose("15.0", kernel="23.4.0")
    run = watch(LAYER.model, Strict=1, SpecializationStrategy="FastPrediction").check(LAYER.feed)
    assert (run.partition["target"], standin.count("fast prediction")) == ("ios17", 0)


def test_compute_units_that_the_system_lacks_step_down(standin, watch):
    standin.pose("12.0")
    assert (
        watch(LAYER.model, MLComputeUnits="CPUAndNeuralEngine").check(LAYER.feed).variant["compute_units"] == "CPUOnly"
    )
    (warning,) = watch.warnings()
    assert "from macOS 13" in warning


@pytest.mark.parametrize(("settings", "words"), [({"macos": "10.14"}, "older than"), ({"kernel": ""}, "no Core ML")])
def test_a_system_without_a_usable_core_ml_says_so(standin, watch, settings, words):
    standin.pose(**settings)
    with pytest.raises(Exception, match=words):
        watch(LAYER.model)


def test_auto_is_core_ml_only_on_apples_systems(watch):
    assert watch(LAYER.model, Engine="auto").report["engine"] == ("coreml" if sys.platform == "darwin" else "simulator")


@pytest.mark.parametrize(
    ("options", "plan"),
    [
        ({}, [("conv", "NeuralEngine", 0.5), ("relu", "GPU", 0.5)]),
        ({"MLComputeUnits": "CPUOnly"}, [("conv", "CPU", 0.5), ("relu", "CPU", 0.5)]),
        (
            {"ModelFormat": "NeuralNetwork", "MLComputeUnits": "ALL"},
            [("convolution", "NeuralEngine", 0), ("other", "GPU", 0)],
        ),
    ],
)
def test_the_compute_plan_is_logged_and_reported(standin, watch, options, plan):
    reported = watch(CONVOLUTION.model, ProfileComputePlan=1, **options).variant["plan"]
    assert [(step["op"], step["device"], step["cost"]) for step in reported] == plan
    for step, line in zip(reported, watch.warnings(), strict=True):
        assert f"{step['op']} '{step['output']}' runs on the {step['device']}" in line


def test_a_failed_plan_costs_only_a_warning(standin, watch):
    standin.pose(refuse="plan")
    assert watch(LAYER.model, ProfileComputePlan=1).check(LAYER.feed).partition["host_calls"] == 0
    (warning,) = watch.warnings()
    assert "told to refuse to plan" in warning


def test_explain_gives_each_nodes_device(standin, tmp_path, temporary_folder):
    onnx.save(CONVOLUTION.model, tmp_path / "model.onnx")
    report = json.loads(run_command("explain", tmp_path / "model.onnx", "--engine", "coreml", "--json").stdout)
    assert [(step["node"], step["device"]) for step in report["compute_plan"]] == [("c", "NeuralEngine"), ("y", "GPU")]
    assert not list(temporary_folder.iterdir())


def test_a_compiled_model_is_kept_for_one_os_build(standin, watch):
    assert [watch(LAYER.model).check(LAYER.feed).variant["cached"] for _ in range(2)] == [False, True]
    assert standin.count("compile", "load") == [1, 2]
    standin.pose(build="B1")
    assert not watch(LAYER.model).check(LAYER.feed).variant["cached"]
    assert standin.count("compile") == 2


@pytest.mark.parametrize("embed", [0, 1])
def test_a_precompiled_model_needs_no_compiler(standin, watch, embed):
    path = watch.folder / "compiled.onnx"
    config = {"ep.context_enable": 1, "ep.context_embed_mode": embed, "ep.context_file_path": path}
    watch(LAYER.model, config=config).close()
    shutil.rmtree(watch.cache)
    standin.pose(refuse="compile", build="B1")
    assert watch(path, LAYER.model, Strict=1).check(LAYER.feed).variant["cached"]


def test_compilations_at_one_time_do_not_meet(standin, watch, temporary_folder):
    standin.pose(hold="compile")
    examples = [op(op_type, random(3)) for op_type in ("Sin", "Cos", "Relu")]
    runs = [watch(example.model, Warmup="background") for example in examples]
    try:
        standin.wait_for("compile", 3)
    finally:
        standin.pose()
    for run, example in zip(runs, examples):
        assert run.settle().check(example.feed).partition["host_calls"] == 0
    assert not list(temporary_folder.iterdir())


def test_a_cache_may_have_any_name(watch):
    folder = watch.folder / "a b%20#?é"
    assert watch(LAYER.model, Strict=1, ModelCacheDirectory=folder).check(LAYER.feed).variant["engine"] == "coreml"


def test_eight_threads_share_sessions(watch):
    model = parse("(float[n,8] x) => (float[n,21] y) { y = MatMul(x, w) }", w=random(8, 21))
    runs = [watch(model, Strict=1) for _ in range(2)]

    def work(thread):
        for call in range(40):
            runs[call % 2].check({"x": random(1 + (thread + call) % 3, 8, seed=(thread, call))})

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(8)))
    assert [(run.partition["calls"], run.partition["host_calls"]) for run in runs] == [(160, 0)] * 2


def test_many_calls_leave_nothing_behind(standin, watch, heap_bytes):
    run = watch(LAYER.model, Strict=1, ReportFile=None).check(*feeds(100))
    objects, heap = standin.live_objects(), heap_bytes()
    for _ in range(10_000):
        run.session.run(None, LAYER.feed)
    assert standin.count("predict") == 10_100
    assert standin.live_objects() == objects > 0
    assert heap_bytes() - heap < 80_000


def test_many_sessions_leave_nothing_behind(standin, watch, heap_bytes, temporary_folder):
    def use(count):
        for n in range(count):
            watch(LAYER.model, Strict=1, ReportFile=None, ProfileComputePlan=int(n % 10 == 0)).check(LAYER.feed)
            watch.warnings()
        return standin.live_objects(), len(os.listdir("/dev/fd")), len(list(watch.cache.rglob("*"))), heap_bytes()

    objects = standin.live_objects()
    *before, heap = use(15)
    *_, halfway = use(100)
    *after, grown = use(100)
    assert after == before and after[0] == objects
    # A leak shows in both rounds, while Python's table of interned strings doubles in one at most.
    assert min(halfway - heap, grown - halfway) < 100_000
    assert not list(temporary_folder.iterdir())


def test_an_unknown_selector_ends_the_process(standin):
    """Without this, the stand-in would show nothing about the guards."""
    standin.pose("14.0")
    script = """if True:
        from ctypes import CDLL, CFUNCTYPE, c_void_p
        objc = CDLL(None)
        objc.objc_getClass.restype = objc.sel_registerName.restype = c_void_p
        objc.objc_msg_lookup.restype = CFUNCTYPE(c_void_p, c_void_p, c_void_p, c_void_p)
        def send(receiver, name):
            selector = objc.sel_registerName(name)
            return objc.objc_msg_lookup(c_void_p(receiver), c_void_p(selector))(receiver, selector, None)
        send(objc.objc_getClass(b"NSAutoreleasePool"), b"new")
        send(send(objc.objc_getClass(b"MLModelConfiguration"), b"new"), b"setFunctionName:")"""
    result = run_python("-c", script, status=None)
    assert result.returncode != 0 and "unrecognized selector setFunctionName:" in result.stderr
