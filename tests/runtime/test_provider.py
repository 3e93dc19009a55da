"""The plugin inside ONNX Runtime: its boundary, bodies, fallbacks, report, threads and lifetime."""

import gc
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import onnxruntime
import pytest

import onemil
from support import (
    ENGINE,
    assert_close,
    assert_right,
    assert_whole,
    case,
    const,
    cpu_session,
    data_sets,
    graph,
    load_feed,
    op,
    parse,
    random,
    run_python,
)
from support.models import ROW_MEANS_ON_CPU

LAYER = graph("p = MatMul(x, w)  y = Tanh(p)", x=random(4, 128), w=const(random(128, 256) / 8))
LARGEST_EXACT = 2**24


def test_a_healthy_run_prints_nothing(tmp_path):
    script = """
import sys, numpy, onemil
session = onemil.InferenceSession(sys.argv[1], ModelCacheDirectory=sys.argv[2])
for length in 3, 3, 3, 5:
    session.run(None, {i.name: numpy.ones((1, length), numpy.int64) for i in session.get_inputs()})
"""
    result = run_python("-c", script, case("zoo/bert-tiny-torchscript-dynamic") / "model.onnx", tmp_path)
    assert (result.stdout, result.stderr) == ("", "")


def test_the_report_tells_where_calls_ran(watch):
    run = watch(LAYER.model).check(LAYER.feed, LAYER.feed)
    variant = {"inputs": "x: float32[4,128]", "engine": ENGINE, "state": "loaded", "calls": 2, "host_calls": 0}
    assert run.variant == variant | {"compute_units": "ALL", "cached": False}
    assert (run.partition["nodes"], run.partition["compiles"]) == (2, 1)


def test_the_report_is_complete_once_the_session_ends(watch):
    run = watch(LAYER.model)
    for _ in range(1100):
        run.session.run(None, LAYER.feed)
    run.close()
    assert run.partition["calls"] == 1100


def test_the_host_engine_writes_no_program(watch):
    assert watch(LAYER.model, Engine="host").check(LAYER.feed).variant["engine"] == "host"
    assert not watch.entries("programs")


def test_background_warmup_serves_at_once_and_then_hands_over(watch):
    run = watch(LAYER.model, Warmup="background").check(LAYER.feed).settle()
    early = run.variant["host_calls"]
    assert run.check(LAYER.feed).variant["host_calls"] == early
    assert run.variant["engine"] == ENGINE


def test_strict_waits_for_a_background_compile(watch):
    assert watch(LAYER.model, Warmup="background", Strict=1).check(LAYER.feed).variant["host_calls"] == 0


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_a_call_with_an_inexact_integer_runs_on_the_host(watch, dtype):
    model, _ = graph("y = Max(x, one)", x=np.zeros(2, dtype), one=const(1, dtype))
    fits, large = {"x": np.array([-LARGEST_EXACT, LARGEST_EXACT], dtype)}, {"x": np.array([0, 2**30 + 1], dtype)}
    run = watch(model).check(fits, large, large, fits)
    assert (run.variant["calls"], run.variant["host_calls"]) == (4, 2)
    (warning,) = watch.warnings()
    assert "input 'x' holds 1073741825" in warning
    assert "1073741825" in run.variant["retreat"]
    with pytest.raises(Exception, match=r"input 'x' holds 1073741825.*Strict=1"):
        watch(model, Strict=1).check(fits, large)


def test_an_int64_is_never_wrapped(watch):
    model, feed = graph("y = Add(x, x)", x=np.array([2**32 + 1, -(2**61)]))
    assert watch(model).check(feed).variant["host_calls"] == 1


def test_a_call_with_an_inexact_integer_result_runs_on_the_host(watch):
    model, small = graph("y = Mul(x, x)", x=np.array([3, 4]))
    large = {"x": np.array([3, 100_001])}
    assert watch(model).check(large, small, large).variant["host_calls"] == 2
    assert len(watch.warnings()) == 1


def test_a_bad_index_is_the_callers_error_and_no_fallback(watch):
    model, feed = graph("y = Gather(table, ids)", table=const(random(4, 2)), ids=np.array([1, 2]))
    run = watch(model, Engine="simulator")
    with pytest.raises(Exception, match=r"onemil: .*9"):
        run.session.run(None, {"ids": np.array([1, 9])})
    assert run.check(feed).variant["host_calls"] == 0
    assert not watch.warnings()


@pytest.mark.parametrize(
    "example",
    [
        graph("y = Shape(x)", x=random(2, 3)),
        graph("y = Identity(x)  z = Identity(x)", outputs="y z", x=random(2, 3, dtype=np.int64) * 2**40),
        graph("y = Relu(x)", x=random(0, 3)),
        graph("s = Shape(x)  y = Expand(c, s)", x=random(300, 400), c=const([1.5])),
    ],
    ids=["shape", "copies", "empty", "fill"],
)
def test_a_graph_with_nothing_to_compute_needs_no_file(tmp_path, example):
    assert_whole(*example, ModelCacheDirectory=tmp_path)
    assert not list(tmp_path.rglob("*.mlpackage"))


def test_outputs_take_every_route_at_once():
    text = "a = Relu(x)  twin = Identity(a)  size = Size(x)  copy = Identity(n)  flag = Less(n, n)  none = Neg(e)"
    values = {"x": random(2, 3), "n": np.array(7), "e": random(0), "unread": random(2)}
    assert_whole(*graph(text, outputs="size a copy none twin flag", **values), check_packages=True)


def test_a_neural_network_with_token_ids_keeps_to_the_cpu(watch):
    model = parse("(int64[n] ids) => (float[n,2] y) { y = Gather(table, ids) }", table=random(3000, 2))
    run = watch(model, ModelFormat="NeuralNetwork", MLComputeUnits="ALL", Strict=1).check(
        *({"ids": np.full(n, 2049)} for n in (1, 2))
    )
    assert [variant["compute_units"] for variant in run.partition["variants"]] == ["CPUOnly"] * 2
    (warning,) = watch.warnings()
    assert "2048" in warning
    watch(model, ModelFormat="NeuralNetwork", Strict=1, MLComputeUnits="CPUOnly").check({"ids": np.array([2049])})
    assert not watch.warnings()


def test_a_neural_network_with_a_mask_may_use_every_device(watch):
    model, feed = graph("y = Where(mask, x, zero)", mask=random(3, dtype=bool), x=random(3), zero=const(0.0))
    assert watch(model, ModelFormat="NeuralNetwork", MLComputeUnits="ALL").check(feed).variant["compute_units"] == "ALL"
    assert not watch.warnings()


def test_an_initializer_that_is_also_an_input_can_be_overridden():
    model = parse("(float[2] x, float[2] b) => (float[2] y) { y = Add(x, b) }", b=[1.0, 2.0])
    assert_whole(model, {"x": random(2)}, {"x": random(2), "b": random(2, seed=1)})


def test_weights_outlive_their_external_file(tmp_path, watch):
    model = parse("(float[n,128] x) => (float[n,256] y) { y = MatMul(x, w) }", w=random(128, 256))
    whole = model.SerializeToString()
    onnx.save(model, tmp_path / "model.onnx", save_as_external_data=True, location="weights")
    run = watch(tmp_path / "model.onnx", reference=whole, Strict=1)
    (tmp_path / "weights").write_bytes(bytes(128 * 256 * 4))
    run.check({"x": random(3, 128)})


def test_a_weight_may_be_shared_with_the_cpu():
    text = f"""a = MatMul(x, w)  b = {ROW_MEANS_ON_CPU}(a)  n = {ROW_MEANS_ON_CPU}(w)
        s = Mul(a, b)  c = MatMul(s, w)  y = Add(c, n)"""
    placed = assert_right(*graph(text, x=random(200, 200), w=const(random(200, 200, seed=1))))
    assert placed.partitions == 2


def test_bodies_capture_inputs_and_constants_and_hide_each_others_names():
    text = """(float[3] x, bool c) => (float[3] y) {
        r = Add(x, w)
        y = If(c) <
            then_branch = t () => (float[3] a) <float[3] k = {1, 2, 3}> { s = Mul(r, k)  a = Add(s, v) },
            else_branch = e () => (float[3] a) <float[3] k = {7, 8, 9}> { s = Sub(r, k)  a = Mul(s, w) }>
    }"""
    model = parse(text, w=random(3), v=random(3, seed=1))
    assert_whole(model, *({"x": random(3, seed=2), "c": np.array(c)} for c in (True, False)))


# The trip count depends on data, so the Loop itself stays on the CPU.
DATA_LOOP = parse(
    """(float[256,256] x) => (float[256,256] y) {
        y = Loop("", go, x) <body = b (int64 i, bool c, float[256,256] s) => (bool again, float[256,256] t) {
            p = MatMul(s, w)  t = Add(p, x)  least = ReduceMin<keepdims = 0>(t)  again = Less(least, goal)
        }>
    }""",
    go=True,
    w=np.eye(256, dtype=np.float32),
    goal=3.5,
)


@pytest.mark.parametrize(("enabled", "calls"), [(0, []), (1, [3])])
def test_bodies_are_claimed_only_on_request(watch, enabled, calls):
    run = watch(DATA_LOOP, EnableOnSubgraphs=enabled, Strict=1).check({"x": np.ones((256, 256), np.float32)})
    assert [partition["calls"] for partition in run.report["partitions"]] == calls


def test_a_broken_shape_is_an_error_that_names_the_node(watch):
    run = watch(parse("(float[n] x, float[m] z) => (float[n] y) { y = Add(x, z) }"))
    for _ in range(3):
        with pytest.raises(Exception, match="onemil: Add 'y'"):
            run.session.run(None, {"x": random(2), "z": random(3)})
    assert not watch.warnings()


@pytest.mark.parametrize("strict", [0, 1])
def test_eight_threads_share_a_session(watch, strict):
    model = case("zoo/bert-tiny-dynamo-dynamic") / "model.onnx"
    run = watch(model, Strict=strict, ReportFile=None)
    cpu = cpu_session(model)
    whole = load_feed(cpu, data_sets(model.parent)[0])
    feeds = [{name: value[:, : 1 + n % 11].copy() for name, value in whole.items()} for n in range(8, 8 * 9)]
    with ThreadPoolExecutor(8) as threads:
        results = list(threads.map(lambda feed: run.session.run(None, feed), feeds))
    for feed, result in zip(feeds, results):
        assert_close(result[0], cpu.run(None, feed)[0])


def holdings(folder):
    """This process's descriptors, threads and mappings of the folder's files, and the files there."""
    gc.collect()
    counts = {"descriptors": len(os.listdir("/dev/fd")), "files": len(list(folder.rglob("*")))}
    if os.path.exists("/proc/self"):
        with open("/proc/self/maps") as maps:
            counts |= {"threads": len(os.listdir("/proc/self/task")), "mappings": maps.read().count(str(folder))}
    return counts


def test_many_calls_and_sessions_leave_nothing_behind(watch, heap_bytes):
    def cycle(sessions, calls):
        for n in range(sessions):
            session = watch(LAYER.model, ReportFile=None, Warmup=["block", "background"][n % 2]).session
            for _ in range(calls):
                session.run(None, LAYER.feed)
        return session

    def growth():
        heap = heap_bytes()
        cycle(200, 2)
        return heap_bytes() - heap

    cycle(10, 10)
    before = holdings(watch.folder)
    # A leak shows in both rounds, while Python's table of interned strings doubles in one at most.
    assert min(growth(), growth()) < 200 * 512
    assert holdings(watch.folder) == before

    session = cycle(1, 100)
    heap = heap_bytes()
    for _ in range(10_000):
        session.run(None, LAYER.feed)
    assert heap_bytes() - heap < 10_000


def test_the_plugin_can_be_registered_again():
    script = """
import sys, numpy, onemil, onnxruntime
session = onemil.InferenceSession(bytes.fromhex(sys.argv[1]), Engine="host")
print(session.run(None, {"x0": numpy.array([-1, 2], "f")})[0])
del session
onnxruntime.unregister_execution_provider_library("onemil")
print(onemil.InferenceSession(bytes.fromhex(sys.argv[1]), Warmup="background").get_providers()[0])
"""
    result = run_python("-c", script, op("Relu", random(2)).model.SerializeToString().hex())
    assert result.stdout == "[0. 2.]\nOnemilExecutionProvider\n"


def test_sessions_may_share_their_settings():
    settings, model = onnxruntime.SessionOptions(), LAYER.model.SerializeToString()
    for _ in range(2):
        session = onemil.InferenceSession(model, settings, Engine="host", Threads=1)
        assert session.get_providers()[0] == onemil.get_ep_name()
        assert_close(session.run(None, LAYER.feed)[0], cpu_session(LAYER.model).run(None, LAYER.feed)[0])
    with pytest.raises(ValueError, match="other provider options"):
        onemil.InferenceSession(model, settings, Engine="host", Threads=2)
