"""What the plugin leaves to ONNX Runtime's CPU provider: a call that is too much for it, or a whole model."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest

from support import assert_close, const, cpu_session, graph, op, parse, random

TAKES_OVER = "such calls run on ONNX Runtime's CPU provider"
LONG = 9376  # The steps of a voice detector on five minutes of audio.


def recurrent(steps="t", hidden=1):
    """The clip makes it one of the layers that are unrolled."""
    layer = f"y = GRU<hidden_size={hidden}, clip=9.0>(x, w, r)"
    text = f"(float[{steps},1,{hidden}] x) => (float[?,1,1,{hidden}] y) {{ {layer} }}"
    return parse(text, w=random(1, 3 * hidden, hidden) / hidden, r=random(1, 3 * hidden, hidden, seed=1) / hidden)


def without_shapes(model):
    for value in (*model.graph.input, *model.graph.output):
        value.type.tensor_type.ClearField("shape")
    return model


COUNTED_LOOP = """(float[2] x, int64 n) => (float[2] y) { a = Neg(x)  y = Loop(n, "", a) <body =
    b (int64 i, bool go, float[2] s) => (bool on, float[2] t) { on = Identity(go)  t = Neg(s) }> }"""
BEYOND_LIMITS = {
    "steps": (recurrent(), {"x": random(LONG, 1, 1)}, "8192"),
    "rounds": (parse(COUNTED_LOOP), {"x": random(2), "n": np.array(250_002)}, "500000"),
    "folded table": (
        parse("(float[1,n,1] x) => (float[1,?,2] y) { y = DFT<onesided=1, axis=1>(x) }", opset=17),
        {"x": random(1, 16001, 1)},
        "DFT",
    ),
    "input rank": (
        without_shapes(parse("(float[1] x) => (float[1] y) { y = Relu(x) }")),
        {"x": random(*[2] * 9)},
        "8 axes",
    ),
    "result rank": (
        without_shapes(parse("(float[1] x, int64[1] s) => (float[1] y) { y = Reshape(x, s) }")),
        {"x": random(512), "s": np.full(9, 2)},
        "Reshape",
    ),
}


@pytest.mark.parametrize("limit", BEYOND_LIMITS)
def test_a_call_beyond_a_limit_runs_on_the_cpu_provider(watch, limit):
    model, feed, cause = BEYOND_LIMITS[limit]
    run = watch(model).check(feed, feed, feed)
    assert (run.partition["cpu_calls"], run.partition["calls"]) == (3, 0)
    (warning,) = watch.warnings()
    assert cause in run.partition["cpu_cause"] in warning
    assert warning.endswith(TAKES_OVER)
    with pytest.raises(Exception, match=f"onemil: .*{cause}"):
        watch(model, Strict=1).check(feed)


def test_other_calls_stay_on_the_engine(watch):
    short, long = {"x": random(5, 1, 1)}, {"x": random(LONG, 1, 1)}
    run = watch(recurrent(), Dims="t=5").check(short, long, short)
    assert [run.partition[count] for count in ("calls", "host_calls", "cpu_calls")] == [2, 0, 1]


@pytest.mark.parametrize(("steps", "options"), [(LONG, {}), ("t", {"Dims": f"t=5,{LONG}"})], ids=["static", "Dims"])
def test_a_shape_that_cannot_be_compiled_ahead_is_no_error(watch, steps, options):
    run = watch(recurrent(steps), **options)
    assert len(watch.warnings()) == 1
    assert run.check({"x": random(LONG, 1, 1)}).partition["cpu_calls"] == 1
    assert not watch.warnings()
    with pytest.raises(Exception, match=r"onemil: .*8192"):
        watch(recurrent(steps), Strict=1, **options)


@pytest.mark.parametrize("embed", [0, 1])
def test_a_precompiled_model_falls_back_too(watch, embed):
    """Its weights are large enough to be passed as external data."""
    model, path = recurrent(hidden=80), watch.folder / "compiled.onnx"
    watch(model, config={"ep.context_enable": 1, "ep.context_embed_mode": embed, "ep.context_file_path": path})
    assert watch(path, model).check({"x": random(LONG, 1, 80)}).partition["cpu_calls"] == 1


def test_the_cpu_provider_gets_bodies_sequences_and_packed_weights(watch):
    text = """(float[t,1,1] x, bool c) => (float[?,1,1,1] y, float[2] z, float[?] u) {
        h = GRU<hidden_size=1, clip=9.0>(x, w, w)  scale = DequantizeLinear(q, one)
        total = ReduceSum<keepdims=0>(scale)
        y, z = If(c) <
            then_branch = p () => (float[?,1,1,1] a, float[2] k) <float[2] k = {1, 2}> { a = Mul(h, total) },
            else_branch = q () => (float[?,1,1,1] a, float[2] k) <float[2] k = {3, 4}> { a = Neg(h) }>
        empty = SequenceEmpty()
        rows = Loop(two, "", empty) <body = b (int64 i, bool go, seq(float) s) => (bool on, seq(float) more) {
            on = Identity(go)  more = SequenceInsert(s, z) }>
        u = ConcatFromSequence<axis=0>(rows) }"""
    model = parse(text, opset=21, w=random(1, 3, 1), one=1.0, two=2)
    model.graph.initializer.append(onnx.helper.make_tensor("q", onnx.TensorProto.INT4, [3], [-3, 7, 1]))
    run = watch(model).check(*({"x": random(LONG, 1, 1), "c": np.array(c)} for c in (True, False)))
    assert (run.partition["nodes"], run.partition["cpu_calls"]) == (len(model.graph.node), 2)


def test_the_cpu_provider_gets_optionals(watch):
    text = """(float[t,1,1] x, bool c) => (float[?,1,1,1] y, bool has) {
        y = GRU<hidden_size=1, clip=9.0>(x, w, w)
        maybe = If(c) <then_branch = p () => (optional(float[?,1,1]) a) { a = Optional(x) },
                       else_branch = q () => (optional(float[?,1,1]) b) { b = Optional<type=float[?,1,1]>() }>
        has = OptionalHasElement(maybe) }"""
    model = parse(text, w=random(1, 3, 1))
    run = watch(model).check(*({"x": random(LONG, 1, 1), "c": np.array(c)} for c in (True, False)))
    assert run.partition["cpu_calls"] == 2
    assert run.partition["nodes"] >= 3


def test_the_cpu_provider_gets_the_shapes_that_a_scan_needs(watch):
    body = "b (float[1,1,1] s, float[1,1,1] e) => (float[1,1,1] next) { next = Max(s, e) }"
    text = f"""(float[t,1,1] x, float[1,1,1] start) => (float[1,1,1] y) {{
        h = GRU<hidden_size=1, clip=9.0>(x, w, w)  y = Scan<body = {body}, num_scan_inputs=1>(start, h) }}"""
    model = parse(text, w=random(1, 3, 1))
    scan = model.graph.node[-1].attribute[0].g
    for value in (*scan.input, *scan.output):
        value.type.tensor_type.ClearField("shape")
    assert watch(model).check({"x": random(LONG, 1, 1), "start": random(1, 1, 1)}).partition["cpu_calls"] == 1


def test_a_wrong_hint_at_the_partitions_input_refuses_no_call(watch):
    text = """(float[n] x) => (float[?,1,1,1] y) <float[7] picked> {
        picked = RandomUniformLike<seed=1.0, low=1.0, high=1.0>(x)  steps = Unsqueeze(picked, axes)
        y = GRU<hidden_size=1, clip=9.0>(steps, w, w) }"""
    model = parse(text, w=random(1, 3, 1), axes=[1, 2])
    assert watch(model).check({"x": np.linspace(-1, 1, LONG, dtype=np.float32)}).partition["cpu_calls"] == 1


def test_threads_fall_back_at_once(watch):
    run, cpu = watch(recurrent()), cpu_session(recurrent())
    feeds = [{"x": random(LONG + n % 12, 1, 1, seed=n)} for n in range(24)]
    with ThreadPoolExecutor(4) as threads:
        for feed, result in zip(feeds, threads.map(lambda feed: run.session.run(None, feed), feeds)):
            assert_close(result[0], cpu.run(None, feed)[0])
    assert len(watch.warnings()) == 1
    run.close()
    assert run.partition["cpu_calls"] == len(feeds)


def test_what_the_cpu_provider_refuses_too_is_an_error(watch):
    text = (
        "(float[t,1,1] x, int64 i) => (float[1,1,1] y) { h = GRU<hidden_size=1, clip=9.0>(x, w, w)  y = Gather(h, i) }"
    )
    run = watch(parse(text, w=random(1, 3, 1)))
    with pytest.raises(Exception, match=r"8192.*The CPU provider cannot take over: .*Gather.*20000"):
        run.session.run(None, {"x": random(LONG, 1, 1), "i": np.array(20000)})
    assert run.partition["cpu_calls"] == 0
    assert not watch.warnings()


def test_taking_nothing_is_warned_of_once_with_the_true_obstacle(watch):
    model, feed = graph("a = Relu(x)  y = RandomUniformLike<seed=1.0, low=1.0, high=1.0>(a)", x=random(3))
    run = watch(model)
    (warning,) = watch.warnings()
    assert warning.startswith("no node of this model runs on Core ML: RandomUniformLike 'y': ")
    assert not run.check(feed, feed).report["partitions"]
    assert not watch.warnings()


def test_taking_a_part_is_not_warned_of(watch):
    model, feed = graph(
        "a = MatMul(x, w)  y = RandomUniformLike<seed=1.0, low=1.0, high=1.0>(a)", x=random(3, 3), w=const(random(3, 3))
    )
    watch(model).check(feed)
    assert not watch.warnings()


@pytest.mark.parametrize(("operator", "warnings"), [("Relu", 0), ("RandomUniformLike<seed=1.0, low=1.0, high=1.0>", 1)])
def test_a_models_own_function_is_judged_by_what_it_holds(watch, operator, warnings):
    model = onnx.parser.parse_model(f"""<ir_version: 10, opset_import: ["": 20, "local": 1]>
        g (float[3] x) => (float[3] y) {{ y = local.Wrapped(x) }}
        <domain: "local", opset_import: ["": 20]> Wrapped (a) => (b) {{ b = {operator}(a) }}""")
    watch(model).check({"x": random(3)})
    assert ["RandomUniformLike" in warning for warning in watch.warnings()] == [True] * warnings


def test_a_model_of_text_is_left_to_the_cpu_provider(watch):
    keys = onnx.helper.make_tensor("keys", onnx.TensorProto.STRING, [2], [b"a", b"b"])
    model, feed = op(
        "LabelEncoder", np.array(["b", "c"], object), domain="ai.onnx.ml", keys_tensor=keys, values_int64s=[1, 2]
    )
    model.opset_import[-1].version = 4
    watch(model).check(feed)
    assert len(watch.warnings()) == 1
