"""Precompiled models: ONNX Runtime's EPContext nodes, and the payload that they carry."""

import shutil
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
import pytest

import onemil
from support import (
    ENGINE,
    assert_close,
    case,
    const,
    data_sets,
    graph,
    load_feed,
    parse,
    quiet_settings,
    random,
    run_python,
)
from support.models import ROW_MEANS_ON_CPU

LAYER = graph("p = MatMul(x, w)  y = Tanh(p)", x=random(4, 128), w=const(random(128, 256) / 8))
ROWS = parse("(float[n,128] x) => (float[n,256] y) { y = MatMul(x, w) }", w=random(128, 256) / 8)


def precompile(watch, model, embed=True, **options):
    """The precompiled model's path. The cache that it was made with is gone, as on a user's machine."""
    path = watch.folder / "app/compiled.onnx"
    path.parent.mkdir(exist_ok=True)
    config = {"ep.context_enable": 1, "ep.context_embed_mode": int(embed), "ep.context_file_path": path}
    watch(model, config=config, **options).close()
    shutil.rmtree(watch.cache, ignore_errors=True)
    return path


def payload_of(model):
    return next(attribute for attribute in model.graph.node[0].attribute if attribute.name == "ep_cache_context")


@pytest.mark.parametrize("embed", [True, False], ids=["embedded", "side file"])
def test_a_precompiled_model_brings_its_program(watch, embed):
    path = precompile(watch, LAYER.model, embed)
    assert [node.op_type for node in onnx.load(path).graph.node] == ["EPContext"]
    assert len(list(path.parent.iterdir())) == (1 if embed else 2)
    moved = path.parent.rename(watch.folder / "installed") / path.name
    assert watch(moved, LAYER.model, Strict=1).check(LAYER.feed).variant["cached"]


def test_its_side_file_may_be_rewritten_while_it_is_open(watch):
    path = precompile(watch, ROWS, embed=False)
    (side_file,) = set(path.parent.iterdir()) - {path}
    run = watch(path, ROWS, Strict=1)
    side_file.write_bytes(bytes(side_file.stat().st_size))
    run.check({"x": random(3, 128)})


def test_its_program_serves_no_other_model(watch):
    """Whoever made the file chose the program, which need not compute what the ONNX model does."""
    assert watch(precompile(watch, LAYER.model), LAYER.model, Strict=1).check(LAYER.feed).variant["cached"]
    assert not watch(LAYER.model, Strict=1).check(LAYER.feed).variant["cached"]


@pytest.mark.parametrize("embed", [True, False], ids=["embedded", "side file"])
def test_the_model_compiler_works(watch, embed):
    watch(LAYER.model)  # Registers the plugin.
    settings = quiet_settings()
    settings.add_provider_for_devices([d for d in ort.get_ep_devices() if d.ep_name == onemil.get_ep_name()], {})
    compiler = ort.ModelCompiler(settings, LAYER.model.SerializeToString(), embed_compiled_data_into_model=embed)
    compiler.compile_to_file(str(watch.folder / "compiled.onnx"))
    watch(watch.folder / "compiled.onnx", LAYER.model, Strict=1).check(LAYER.feed)
    watch(compiler.compile_to_bytes(), LAYER.model, {"ep.context_file_path": watch.folder / "x.onnx"}).check(LAYER.feed)


@pytest.mark.parametrize(("made_on", "run_on"), [("host", ENGINE), (ENGINE, "host"), ("simulator", ENGINE)])
def test_it_takes_new_shapes_on_any_engine(watch, made_on, run_on):
    path = precompile(watch, ROWS, Engine=made_on, Dims="n=2")
    run = watch(path, ROWS, Engine=run_on, Strict=1).check(*({"x": random(n, 128)} for n in (2, 7)))
    assert [variant["engine"] for variant in run.partition["variants"]] == [run_on] * 2


def test_it_remembers_its_options_unless_the_session_has_others(watch):
    path = precompile(watch, ROWS, Precision="fp16", Dims="n=2,4", PadDims="n", Target="ios16")
    run = watch(path, ROWS).check({"x": random(3, 128)}, tolerance=1e-2)
    assert (run.partition["precision"], run.partition["target"], run.partition["host_calls"]) == ("fp16", "ios16", 0)
    assert [(program["inputs"], program["cached"]) for program in run.partition["capacities"]] == [
        ("n=1:2", True),
        ("n=1:4", True),
    ]
    assert watch(path, ROWS, Precision="fp32").check({"x": random(3, 128)}).partition["precision"] == "fp32"


def test_variants_share_their_weights_in_the_payload(watch):
    assert precompile(watch, ROWS, Dims="n=1,2,3,4,5").stat().st_size < 2.3 * 128 * 256 * 4


def test_the_same_model_gives_the_same_payload(watch):
    def payload():
        path = precompile(watch, ROWS, Engine="simulator", Dims="n=1,2")
        model = onnx.load(path)
        path.unlink()
        return payload_of(model).s

    assert payload() == payload()


def test_partitions_and_cpu_nodes_stay_as_they_were(watch):
    text = f"a = MatMul(x, w)  b = {ROW_MEANS_ON_CPU}(a)  s = Mul(a, b)  c = MatMul(s, w)  y = Less(c, a)"
    model, feed = graph(text, outputs="y c", x=random(200, 200), w=const(random(200, 200, seed=1)))
    path = precompile(watch, model, embed=False)
    assert [node.op_type for node in onnx.load(path).graph.node] == ["EPContext", "SVMRegressor", "EPContext"]
    assert len(watch(path, model, Strict=1).check(feed).report["partitions"]) == 2


def test_bodies_and_every_kind_of_attribute_survive(watch):
    model = parse(
        """(float[1,1,n,4] x, bool c) => (float[1,1,m,k] y) {
            s = Shape(x)
            half = ConstantOfShape<value = float[1] {0.5}>(s)
            r = LeakyRelu<alpha = 0.25>(x)
            b = If(c) <
                then_branch = t () => (float[1,1,n,4] a) <float[1] k = {2}> { p = Mul(r, k)  a = Add(p, half) },
                else_branch = e () => (float[1,1,n,4] a) <float[1] k = {7}> { p = Sub(r, k)  a = Mul(p, half) }>
            y = MaxPool<kernel_shape = [2, 2], auto_pad = "SAME_UPPER">(b)
        }"""
    )
    path = precompile(watch, model)
    assert len(onnx.load(path).graph.node) == 1
    watch(path, model, Strict=1).check(*({"x": random(1, 1, 3, 4), "c": np.array(c)} for c in (True, False)))


def test_four_bit_weights_survive(watch):
    model = parse("(float[n,3] x) => (float[n,5] y) { w = DequantizeLinear(q, s)  y = MatMul(x, w) }", s=0.5)
    model.graph.initializer.append(onnx.helper.make_tensor("q", onnx.TensorProto.INT4, [3, 5], range(-8, 7)))
    config = {"session.disable_quant_qdq": 1}
    run = watch(precompile(watch, model), config=config, Strict=1)
    x = random(2, 3)
    assert_close(run.session.run(None, {"x": x})[0], x @ np.arange(-8, 7, dtype="f").reshape(3, 5) / 2, 0.05)


@pytest.mark.parametrize("name", ["bert-tiny-dynamo-dynamic", "llama-tiny-torchscript", "gfpgan-tiny-torchscript"])
def test_real_models_survive(watch, name):
    folder = case(f"zoo/{name}")
    run = watch(precompile(watch, folder / "model.onnx"), folder / "model.onnx", Strict=1)
    run.check(*(load_feed(run.session, data_set) for data_set in data_sets(folder)))
    assert "dynamic" in name or run.variant["cached"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda data: data[:-1000], "damaged or cut short; compile the ONNX model again"),
        (lambda data: data[:500] + bytes([data[500] ^ 1]) + data[501:], "damaged"),
        (lambda data: b"", "not a payload of onemil"),
        (lambda data: data[:8] + b"\2" + data[9:], "it has format 2, and onemil .* reads format 1; update onemil"),
    ],
    ids=["truncated", "flipped", "empty", "newer"],
)
def test_a_bad_payload_is_explained(watch, change, message):
    model = onnx.load(precompile(watch, LAYER.model))
    payload_of(model).s = change(payload_of(model).s)
    with pytest.raises(Exception, match=f"onemil: the precompiled payload of model: .*{message}"):
        watch(model)


@pytest.mark.parametrize(
    "text",
    [
        "(float[4,128] x, float[4,128] b) => (float[4,128] y) { y = Add(x, b) }",
        "(int64[4,128] x) => (int64[4,128] y) { y = Neg(x) }",
        "(float[4,128] x) => (int64[4,128] y) { y = Cast<to = 7>(x) }",
    ],
)
def test_a_payload_with_other_ports_is_an_error(watch, text):
    other = payload_of(onnx.load(precompile(watch, parse(text)))).s
    shutil.rmtree(watch.folder / "app")
    model = onnx.load(precompile(watch, LAYER.model))
    payload_of(model).s = other
    with pytest.raises(Exception, match="onemil: "):
        watch(model).session.run(None, LAYER.feed)


FULL_DISK = """
import resource, sys, onemil, onnxruntime
settings = onnxruntime.SessionOptions()
for key, value in {"enable": "1", "embed_mode": "0", "file_path": sys.argv[2]}.items():
    settings.add_session_config_entry(f"ep.context_{key}", value)
resource.setrlimit(resource.RLIMIT_FSIZE, (200000, 200000))  # more than the program, and less than the payload
onemil.InferenceSession(sys.argv[1], settings, ModelCacheDirectory=sys.argv[3])
"""


def test_a_full_disk_is_an_error_that_leaves_nothing(watch):
    source, folder = watch.folder / "model.onnx", watch.folder / "app"
    onnx.save(LAYER.model, source)
    folder.mkdir()
    assert "cannot write" in run_python("-c", FULL_DISK, source, folder / "compiled.onnx", watch.cache, status=1).stderr
    assert not list(folder.iterdir())
    watch(source, Strict=1).check(LAYER.feed)


def test_a_side_file_must_lie_in_the_models_folder(watch):
    path = precompile(watch, LAYER.model, embed=False)
    model = onnx.load(path)
    with pytest.raises(Exception, match=r"set the session's ep\.context_file_path"):
        watch(model)
    watch(model, LAYER.model, {"ep.context_file_path": path}).check(LAYER.feed)

    name = payload_of(model).s.decode()
    (path.parent / name).rename(watch.folder / name)
    with pytest.raises(Exception, match=name):
        watch(path)
    payload_of(model).s = f"../{name}".encode()
    onnx.save(model, path)
    with pytest.raises(Exception, match=r"onemil: the precompiled payload.*\.\./"):
        watch(path)


def test_a_side_file_may_lie_in_a_subfolder(watch):
    path = precompile(watch, LAYER.model, embed=False)
    model = onnx.load(path)
    name = payload_of(model).s.decode()
    (path.parent / "data").mkdir()
    (path.parent / name).rename(path.parent / "data" / name)
    payload_of(model).s = f"data/{name}".encode()
    onnx.save(model, path)
    assert watch(path, LAYER.model).check(LAYER.feed).variant["cached"]
    watch(model, LAYER.model, {"ep.context_file_path": path.with_name("absent.onnx")}).check(LAYER.feed)


@pytest.mark.parametrize(
    ("old", "new", "outcome"),
    [
        ("", "", "EP_SUPPORTED_OPTIMAL"),
        ("version=", "version=0.", "EP_SUPPORTED_PREFER_RECOMPILATION"),
        ("coreml=", "coreml=9", "EP_SUPPORTED_PREFER_RECOMPILATION"),
        ("payload=1", "payload=2", "EP_UNSUPPORTED"),
        ("onemil", "another", "EP_NOT_APPLICABLE"),
    ],
)
def test_onnx_runtime_is_told_whether_a_precompiled_model_suits(watch, old, new, outcome):
    model = onnx.load(precompile(watch, LAYER.model))
    (entry,) = (entry for entry in model.metadata_props if entry.key.endswith(onemil.get_ep_name()))
    assert entry.key.startswith("ep_compatibility_info") and f"version={onemil.__version__}" in entry.value
    devices = [device for device in ort.get_ep_devices() if device.ep_name == onemil.get_ep_name()]
    ask = ort.capi._pybind_state.get_model_compatibility_for_ep_devices
    assert ask(devices, entry.value.replace(old, new)).name == outcome


def test_format_1_still_opens(watch):
    """The file was made by onemil 0.1.0 from y = Relu(x @ [[1, -2], [3, 4]]), with Dims=n=2. Never make it anew."""
    run = watch(Path(__file__).with_name("format_1.onnx"), Strict=1)
    for x in random(2, 2), random(5, 2):
        assert_close(run.session.run(None, {"x": x})[0], np.maximum(x @ np.array([[1, -2], [3, 4]], "f"), 0))
