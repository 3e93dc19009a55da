"""Each fault of the device ends in right answers and one warning, and is remembered if it lasts."""

import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import onnxruntime
import pytest

import onemil
from support import assert_close, const, cpu_session, graph, parse, random, run_command, run_python

LAYER = graph("p = MatMul(x, w)  y = Tanh(p)", x=random(4, 8), w=const(random(8, 20) / 3))
FEEDS = [{"x": random(4, 8, seed=seed)} for seed in range(3)]
STEPS = ("compile", "load", "predict")
FAULTS = {
    "load": (
        {"refuse": "load"},
        "cannot load the model: The stand-in failed (code 0): told to refuse to load (code -14)",
    ),
    "predict": ({"refuse": "predict"}, "told to refuse to predict"),
    "exception in load": ({"raise": "load"}, "raised an exception: told to raise at load"),
    "exception in predict": ({"raise": "predict"}, "raised an exception: told to raise at predict"),
    "wrong": ({"output": "wrong"}, "result is not the host's"),
    "nan": ({"output": "nan"}, "result is not the host's"),
    "short": ({"output": "short"}, "returned float32[79] instead of float32[4,20]"),
    "missing": ({"output": "missing"}, "did not return it"),
}


def outcome(run):
    variant = run.variant
    return "host" if variant["host_calls"] == variant["calls"] else variant["compute_units"]


def assert_falls_back(standin, watch, settings, words, end, **options):
    standin.pose(**settings)
    for _ in range(1 if "not the host's" in words else 2):  # A wrong answer need not repeat.
        run = watch(LAYER.model, **options).check(*FEEDS)
        (warning,) = watch.warnings()
        assert outcome(run) == end and words in warning and words in run.variant["retreat"]
        assert "remembered" not in warning

    standin.pose()
    before = standin.count(*STEPS)
    assert outcome(watch(LAYER.model, **options).check(*FEEDS)) == end
    (warning,) = watch.warnings()
    assert words in warning and "remembered" in warning
    steps = [now - earlier for now, earlier in zip(standin.count(*STEPS), before)]
    assert steps == ([0, 0, 0] if end == "host" else [0, 1, len(FEEDS)])


@pytest.mark.parametrize(
    ("on", "end"),
    [
        ("ALL,CPUAndGPU", "CPUAndNeuralEngine"),
        ("ALL,CPUAndNeuralEngine", "CPUAndGPU"),
        ("ALL,CPUAndNeuralEngine,CPUAndGPU", "CPUOnly"),
        ("ALL,CPUAndNeuralEngine,CPUAndGPU,CPUOnly", "host"),
    ],
)
@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_steps_down(standin, watch, fault, on, end):
    settings, words = FAULTS[fault]
    assert_falls_back(standin, watch, settings | {"on": on}, words, end)


@pytest.mark.parametrize("units", ["CPUAndNeuralEngine", "CPUAndGPU"])
def test_a_step_down_adds_no_unit(standin, watch, units):
    assert_falls_back(
        standin, watch, {"output": "wrong", "on": units}, "not the host's", "CPUOnly", MLComputeUnits=units
    )


@pytest.mark.parametrize("how", ["refuse", "raise"])
def test_a_failure_to_compile_goes_to_the_host(standin, watch, temporary_folder, how):
    assert_falls_back(standin, watch, {how: "compile"}, f"told to {how}", "host")
    assert how == "raise" or not list(temporary_folder.iterdir())


def test_an_array_is_not_read_beyond_its_end(standin, watch):
    assert_falls_back(standin, watch, {"output": "overrun"}, "strides that leave its memory", "host")


def test_a_target_that_is_too_new_goes_to_the_host(standin, watch):
    assert_falls_back(standin, watch, {"macos": "13.0", "build": "A15.0"}, "too new", "host", Target="ios18")


@pytest.mark.parametrize("how", ["refuse", "raise"])
def test_an_error_after_good_calls_costs_only_that_call(standin, watch, how):
    run = watch(LAYER.model).check(*FEEDS, *FEEDS)
    for _ in range(4):
        standin.pose(**{how: "predict"})
        run.check(FEEDS[0])
        standin.pose()
        run.check(*FEEDS)
    assert (outcome(run), run.partition["host_calls"], len(watch.warnings())) == ("ALL", 4, 1)
    later = watch(LAYER.model).check(*FEEDS)
    assert (outcome(later), later.partition["host_calls"], watch.warnings()) == ("ALL", 0, [])


@pytest.mark.parametrize(("on", "host_calls"), [({"on": "ALL,CPUAndGPU"}, 2), ({}, 66)])
def test_units_that_have_worked_are_tried_again_after_errors(standin, watch, on, host_calls):
    """As when iOS refuses the GPU to an app in the background."""
    for _ in range(3):
        standin.pose()
        run = watch(LAYER.model).check(*FEEDS)
        assert (outcome(run), run.partition["host_calls"], watch.warnings()) == ("ALL", 0, [])
        standin.pose(refuse="predict", **on)
        run.check(*FEEDS * 3)
        assert len(watch.warnings()) >= 1 and (not on or outcome(run) == "CPUAndNeuralEngine")
        standin.pose()
        run.check(*FEEDS * 25)
        assert (outcome(run), run.partition["host_calls"]) == ("ALL", host_calls) and "retreat" not in run.variant


def test_lasting_errors_are_tried_ever_more_rarely(standin, watch):
    standin.pose(refuse="predict", on="ALL")
    watch(LAYER.model).check(*FEEDS * 200)
    assert standin.count("load ALL") == 4  # at the start, and after 64, 128 and 256 more calls


@pytest.mark.parametrize("step", STEPS)
def test_one_error_at_the_start_is_not_held_against_a_program(standin, watch, step):
    standin.pose(refuse=step)
    assert outcome(watch(LAYER.model).check(*FEEDS)) == "host" and watch.warnings()
    standin.pose()
    assert outcome(watch(LAYER.model).check(*FEEDS)) == "ALL" and not watch.warnings()


def test_a_prediction_that_waits_or_throws_holds_up_no_other_model(standin, watch):
    stuck, free = watch(LAYER.model, Strict=1), watch(LAYER.model, Strict=1, MLComputeUnits="CPUOnly")
    standin.pose(hold="predict", on="ALL")
    with ThreadPoolExecutor(2) as pool:
        try:
            waiting = pool.submit(stuck.check, FEEDS[0])
            standin.wait_for("predict ALL")
            pool.submit(free.check, *FEEDS).result(timeout=60)
        finally:
            standin.pose(on="ALL", **{"raise": "predict"})
        assert "told to raise" in str(waiting.exception(timeout=60))
        standin.pose()
        pool.submit(stuck.check, *FEEDS).result(timeout=60)


PRODUCT = graph("p = MatMul(x, w)  y = Mul(p, gain)", x=random(4, 8), gain=random(20), w=const(random(8, 20)))


@pytest.mark.parametrize("in_one_session", [True, False])
@pytest.mark.parametrize("zeros", [["x"], ["gain"], ["x", "gain"]], ids="+".join)
def test_a_call_of_zeros_does_not_earn_trust(standin, watch, zeros, in_one_session):
    standin.pose(output="doubled", on="ALL")
    run = watch(PRODUCT.model).check(*[PRODUCT.feed | {name: 0 * PRODUCT.feed[name] for name in zeros}] * 3)
    assert outcome(run) == "ALL"
    run = run if in_one_session else watch(PRODUCT.model)
    assert outcome(run.check(PRODUCT.feed)) == "CPUAndNeuralEngine"


def test_a_call_of_ones_does_not_earn_trust_but_a_varied_one_does(standin, watch):
    model = parse("(float[8] x) => (float[8] y) { y = Neg(x) }")
    for name, first, compared in ("ones", np.ones(8, "f"), True), ("varied", random(8), False):
        standin.pose()
        run = watch(model, ModelCacheDirectory=watch.folder / name).check({"x": first})
        standin.pose(output="doubled", on="ALL")
        x = random(8, seed=1)
        assert np.array_equal(run.session.run(None, {"x": x})[0], -x if compared else -2 * x)


MANY_PROGRAMS = """
import os, resource, sys, numpy, onemil
resource.setrlimit(resource.RLIMIT_NOFILE, (64, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
source, package, cache = sys.argv[1:]
options = dict(Engine="coreml", Strict=1, ModelCacheDirectory=cache)
sessions = [onemil.InferenceSession(source, **options) for _ in range(80)]
models = [onemil.Model(package, **options) for _ in range(80)]
feed = {"x": numpy.ones((4, 8), "f")}
assert all(numpy.array_equal(s.run(None, feed)[0], m.predict(feed)["y"]) for s, m in zip(sessions, models))
print(len(os.listdir("/dev/fd")))
"""


def test_loaded_programs_leave_descriptors_for_the_application(standin, tmp_path):
    onnx.save(LAYER.model, source := tmp_path / "model.onnx")
    run_command("convert", source, "-o", package := tmp_path / "model.mlpackage")
    assert int(run_python("-c", MANY_PROGRAMS, source, package, tmp_path / "cache").stdout) <= 20


def test_a_fault_in_every_shape_warns_once(standin, watch):
    standin.pose(output="wrong")
    run = watch(parse("(float[n,3] x) => (float[n,3] y) { y = Sin(x) }"), Dims="n=1,2,3")
    run.check(*({"x": random(n, 3)} for n in (1, 2, 3)))
    assert run.partition["host_calls"] == 3 and len(watch.warnings()) == 1


SINES = parse("(float[n,3] x) => (float[n,3] y) { y = Sin(x) }")


def test_a_capacity_program_is_compiled_and_loaded_once(standin, watch):
    run = watch(SINES, Dims="n=1:200").check(*({"x": random(n, 3)} for n in range(1, 21)))
    assert (standin.count(*STEPS), run.partition["host_calls"]) == ([1, 1, 20], 0)
    assert not watch.warnings()


def test_a_capacity_program_that_is_wrong_gives_way_to_the_host(standin, watch):
    standin.pose(output="wrong")
    run = watch(SINES, Dims="n=1:9").check({"x": random(2, 3)})
    assert (run.partition["capacities"][0]["state"], run.partition["host_calls"]) == ("refused", 1)
    assert len(watch.warnings()) == 1


@pytest.mark.parametrize("forget", ["another OS build", "onemil cache clear"])
def test_a_verdict_can_be_forgotten(standin, watch, forget):
    standin.pose(output="wrong")
    watch(LAYER.model).check(*FEEDS).close()
    assert len(watch.warnings()) == 1
    if forget == "another OS build":
        standin.pose(build="B1")
    else:
        standin.pose()
        run_command("cache", "clear", "-O", f"ModelCacheDirectory={watch.cache}")
    assert outcome(watch(LAYER.model).check(*FEEDS)) == "ALL" and not watch.warnings()


@pytest.mark.parametrize("fault", [*FAULTS, "compile"])
def test_strict_makes_the_first_fault_an_error(standin, watch, fault):
    settings, words = FAULTS.get(fault, ({"refuse": "compile"}, "told to refuse to compile"))
    for pose in [settings | {"on": "ALL"}, *[{}] * ("not the host's" in words)]:
        standin.pose(**pose)
        with pytest.raises(Exception) as error:
            watch(LAYER.model, Strict=1).session.run(None, LAYER.feed)
        assert words in str(error.value)
    assert standin.count("load") == standin.count("load ALL")


def test_a_damaged_bundle_is_compiled_again(standin, watch):
    watch(LAYER.model).check(*FEEDS).close()
    (file,) = watch.cache.glob("compiled/*/model.mlmodelc/**/model.mlmodel")
    file.write_bytes(file.read_bytes()[:40])
    assert outcome(watch(LAYER.model).check(*FEEDS)) == "ALL"
    assert standin.count("compile") == 2


@pytest.mark.parametrize(
    ("step", "end"), [("compile", "host"), ("load", "CPUAndNeuralEngine"), ("predict", "CPUAndNeuralEngine")]
)
def test_what_killed_a_process_is_not_tried_again(standin, watch, temporary_folder, step, end):
    onnx.save(LAYER.model, watch.folder / "model.onnx")
    script = "import sys, numpy, onemil; s = onemil.InferenceSession(sys.argv[1], Engine='coreml', "
    script += "ModelCacheDirectory=sys.argv[2]); s.run(None, {'x': numpy.ones((4, 8), 'f')})"
    standin.pose(die=step, on="ALL")
    run_python("-c", script, watch.folder / "model.onnx", watch.cache, status=-signal.SIGKILL)
    standin.pose()
    assert outcome(watch(LAYER.model).check(*FEEDS)) == end
    (warning,) = watch.warnings()
    assert "a process ended" in warning and standin.count(f"{step} ALL") == 0

    watch(LAYER.model, Precision="fp16")  # Any later compilation sweeps up.
    assert not list(temporary_folder.glob("*.mlmodelc"))


def test_the_host_serves_until_core_ml_is_ready(standin, watch):
    standin.pose(hold="load")
    run = watch(LAYER.model, Warmup="background")
    try:
        standin.wait_for("load")
        assert (run.check(*FEEDS).variant["state"], outcome(run)) == ("loading", "host")
    finally:
        standin.pose()
    run.settle().check(*FEEDS)
    assert (run.partition["host_calls"], standin.count("predict"), watch.warnings()) == (3, 3, [])


def test_calls_during_a_slow_compile_are_no_cause_for_a_warning(standin, watch):
    model = parse("(float[9] x, int64[1] n) => (float[k] y) { s = Slice(x, n, end)  y = Neg(s) }", end=[9])
    standin.pose(hold="load")
    run = watch(model, Warmup="background")
    try:
        run.check(*[{"x": random(9), "n": np.array([1])}] * 100)
    finally:
        standin.pose()
    run.settle().check({"x": random(9), "n": np.array([2])})
    assert (run.partition["host_calls"], watch.warnings()) == (101, [])


def test_a_fault_in_the_background_warns_once(standin, watch):
    standin.pose(refuse="load")
    run = watch(LAYER.model, Warmup="background").check(*FEEDS).settle().check(*FEEDS)
    assert outcome(run) == "host" and len(watch.warnings()) == 1


def test_an_output_in_an_inputs_buffer_leaves_no_false_verdict(standin, watch):
    model, feed = graph("p = MatMul(x, w)  y = Add(p, x)", x=random(4, 8), w=const(random(8, 8)))
    run = watch(model)
    value, binding = onnxruntime.OrtValue.ortvalue_from_numpy(feed["x"].copy()), run.session.io_binding()
    binding.bind_ortvalue_input("x", value)
    binding.bind_ortvalue_output("y", value)
    run.session.run_with_iobinding(binding)
    assert_close([value.numpy()], cpu_session(model).run(None, feed))
    assert outcome(run) == outcome(watch(model).check(feed)) == "ALL" and not watch.warnings()


def test_an_open_file_may_be_converted_again(standin, tmp_path):
    source, package = tmp_path / "model.onnx", tmp_path / "model.mlpackage"
    onnx.save(LAYER.model, source)
    run_command("convert", source, "-o", package)
    opened = onemil.Model(package, Engine="coreml")
    onnx.save(graph("y = MatMul(x, w)", x=random(4, 8), w=const(random(8, 20, seed=1))).model, source)
    run_command("convert", source, "-o", package, "--force")
    assert_close([opened.predict(LAYER.feed)["y"]], cpu_session(LAYER.model).run(None, LAYER.feed))


def test_an_overflow_is_not_held_against_the_device(standin, watch):
    text = "h = MatMul(x, w)  r = Relu(h)  y = MatMul(r, v)"
    example = graph(text, x=15000 * random(4, 16), w=const(random(16, 16)), v=const(random(16, 4) / 500))
    run = watch(example.model, Precision="fp16").check(example.feed, example.feed, tolerance=0.05)
    run.settle().check(example.feed, tolerance=0.05).close()
    (warning,) = watch.warnings()
    assert "MatMul 'h' leaves the range of fp16" in warning
    assert outcome(run) == "ALL"


def test_a_nan_without_a_cause_in_the_model_is_held_against_it(standin, watch):
    standin.pose(output="nan")
    run = watch(LAYER.model, Precision="fp16")
    for feed in FEEDS * 2:
        run.check(feed, tolerance=0.05).settle()
    first, second = watch.warnings()
    assert "no node shows why" in first and "result is not the host's" in second
