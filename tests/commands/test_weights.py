"""`convert --weights int8` compresses learned weights and nothing else, and `verify` allows for just what was lost."""

import numpy as np
import onnxruntime as ort
import pytest

import onemil
from support import assert_close, cpu_session, parse, quiet_settings, random, run_command
from support.jobs import WITH_ORT, listing, report, save, save_data

IDS = np.array([1, 2, 63])
ANGLES = np.arange(128)[:, None] / 10000 ** (np.arange(64) / 64)
MEL = np.maximum(0, 1 - np.abs(np.arange(128)[:, None] - 3 * np.arange(40)) / 3.3).astype(np.float32)
# Unless a case is about what a table holds, it holds noise: only its use tells it from a weight.
T, W, X = random(128, 64, seed=1), random(64, 64, seed=2), random(3, 64, seed=3)
LOOKUP = "(int64[3] i, float[3,64] x) => ({}[] y) {{ r = Gather(T, i)  {} }}".format
DENSE = "(float[3,64] x) => (float[] y) {{ p = MatMul(x, W)  {} }}".format

TABLES = {
    "integers": (LOOKUP("int64", "y = Cast<to=7>(r)"), {"T": T * 1000}),
    "thresholds": (LOOKUP("bool", "y = Less(x, r)"), {"T": T}),
    "phases": (LOOKUP("float", "s = Sin(r)  y = Neg(s)"), {"T": T * 100}),
    "positions": (LOOKUP("float", "s = Add(x, r)  y = LayerNormalization(s, one)"), {"T": T, "one": W[0]}),
    "rotation": (LOOKUP("float", "y = Mul(x, r)"), {"T": T}),
    "bias of scores": (LOOKUP("float", "s = Add(r, x)  y = Softmax(s)"), {"T": T}),
    "divisors": (LOOKUP("float", "y = Div(one, r)"), {"T": T, "one": W[0]}),
    "coordinates": (LOOKUP("float", "y = Neg(r)"), {"T": random(1000, 4)}),
    "mask": (LOOKUP("float", "y = Softmax(r)"), {"T": np.where(T > 1, np.float32(-1e9), T)}),
    "cosines": (LOOKUP("float", "y = Neg(r)"), {"T": np.cos(ANGLES).astype(np.float32)}),
    "whole numbers": (DENSE("y = Neg(p)"), {"W": np.round(W * 1000)}),
    "mel bank": ("(float[3,128] x) => (float[] y) { y = MatMul(x, W) }", {"W": MEL}),
    "logarithm": (DENSE("a = Abs(p)  y = Log(a)"), {"W": W}),
    "power": (DENSE("q = MatMul(x, V)  a = Mul(p, p)  b = Mul(q, q)  y = Add(a, b)"), {"W": W, "V": T[:64]}),
    "analysis bank": ("(float[1,1,256] x) => (float[] y) { y = Conv<strides=[32]>(x, W) }", {"W": W[:, None]}),
    "synthesis bank": ("(float[1,64,4] x) => (float[] y) { y = ConvTranspose(x, W) }", {"W": W[:, None]}),
    "transform": ("(float[1,101,1] x) => (float[] y) { y = DFT(x) }", {}),
    "also read as it is": ("(float[64,64] x) => (float[] y) { p = MatMul(x, W)  y = Add(p, W) }", {"W": W}),
}
RMS_NORM = "q = Mul({0}, {0})  m = ReduceMean(q, last)  d = Sqrt(m)  n = Div({0}, d)".format
WEIGHTS = {
    "embedding alone": (LOOKUP("float", "y = Neg(r)"), {"T": T}),
    "residual stream": (
        LOOKUP("float", f"{RMS_NORM('r')}  p = MatMul(n, W)  y = Add(r, p)"),
        {"T": T, "W": W, "last": [-1]},
    ),
    "layer before a norm": (DENSE(f"{RMS_NORM('p')}  y = Neg(n)"), {"W": W, "last": [-1]}),
    "log of a softmax": (DENSE("y = LogSoftmax(p)"), {"W": W / 8}),
    "softplus": (DENSE("y = Softplus(p)"), {"W": W}),
    "classifier": (DENSE("k = ArgMax<axis=1>(p)  c = Cast<to=1>(k)  y = Min(c, p)"), {"W": W}),
}


def feed_for(model):
    inputs = cpu_session(model).get_inputs()
    return {given.name: IDS if given.name == "i" else random(*given.shape) for given in inputs}


def convert(model, folder, *options):
    package = folder / f"m{len(options)}.mlpackage"
    run_command("convert", save(model, folder / "m.onnx"), "-o", package, *options)
    return package


def weight_bytes(package):
    return sum(len(content) for name, content in listing(package).items() if name.endswith("weight.bin"))


def predict(package, feed):
    model = onemil.Model(package)
    return model.predict({name: feed[name] for name in model.input_names})["y"]


@pytest.mark.parametrize("weights", ["int8", "palette4"])
@pytest.mark.parametrize("name", TABLES)
def test_a_table_that_is_no_weight_stays(name, weights, tmp_path):
    model = parse(TABLES[name][0], **TABLES[name][1])
    assert listing(convert(model, tmp_path, "--weights", weights)) == listing(convert(model, tmp_path))


@pytest.mark.parametrize("name", WEIGHTS)
def test_a_weight_is_compressed(name, tmp_path):
    model = parse(WEIGHTS[name][0], **WEIGHTS[name][1])
    small, feed = convert(model, tmp_path, "--weights", "int8"), feed_for(model)
    assert weight_bytes(small) < 0.35 * weight_bytes(convert(model, tmp_path))
    assert_close(predict(small, feed), cpu_session(model).run(None, feed)[0], 0.1)


def test_of_summed_tables_the_words_are_compressed_and_the_positions_stay(tmp_path):
    text = "(int64[3] i) => (float[] y) { a = Gather(words, i)  b = Gather(T, i)  s = Add(b, a)  y = MatMul(s, W) }"
    words = random(1024, 64)
    package = convert(parse(text, words=words, T=T, W=W), tmp_path, "--weights", "int8")
    assert weight_bytes(package) < 0.5 * words.nbytes
    assert any(T.tobytes() in (content or b"") for content in listing(package).values())


def test_a_log_spectrogram_keeps_its_quiet_bins(tmp_path):
    """The reference is NumPy's, since the CPU provider's own transform is off by 0.4 in such bins."""
    text = "(float[1,4000,1] x) => (float[] y) { s = STFT(x, hop, window)  p = ReduceSumSquare(s, last)  y = Log(p) }"
    window, x = np.hanning(400).astype(np.float32), np.float32(np.sin(np.arange(4000) * 0.3) + random(4000) / 100)
    package = convert(parse(text, hop=160, window=window, last=[3]), tmp_path, "--weights", "int8")
    frames = np.lib.stride_tricks.sliding_window_view(x.astype(float), 400)[::160]
    want = np.log(np.abs(np.fft.rfft(frames * window)) ** 2).astype(np.float32)
    assert_close(predict(package, {"x": x[None, :, None]})[0, ..., 0], want)


def verdict(model, folder, factor, *subject):
    """Of a model whose stored output is off by `factor`."""
    feed, settings = feed_for(model), quiet_settings()
    settings.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL  # its fusions quantise activations
    (want,) = cpu_session(model, settings).run(None, feed)
    data = save_data(folder / f"data{factor}", feed.values(), [factor * want])
    return report("verify", save(model, folder / "m.onnx"), *subject, "--data", data, status=None)


@pytest.mark.parametrize("converted", [False, True])
def test_weights_that_came_quantised_lost_nothing(converted, tmp_path):
    text = "(float[3,64] x) => (float[] y) { d = DequantizeLinear(q, s)  p = MatMul(x, d)  y = MatMul(p, W) }"
    model = parse(text, q=random(64, 64, dtype=np.int8), s=0.01, W=W)
    subject = [convert(model, tmp_path)] if converted else []
    right, wrong = (verdict(model, tmp_path, factor, *subject) for factor in (1, 1.01))
    assert (right["passed"], wrong["passed"], wrong["tolerance"]) == (True, False, 0.001)


@pytest.mark.parametrize("suffix", [".mlpackage", ".mlmodel"])
def test_compressed_weights_are_allowed_what_they_lose(suffix, tmp_path):
    model, package = parse(DENSE("y = Neg(p)"), W=W), tmp_path / f"m{suffix}"
    run_command("convert", save(model, tmp_path / "m.onnx"), "-o", package, "--weights", "int8")
    right, wrong = (verdict(model, tmp_path, factor, package) for factor in (1, 1.05))
    assert (right["passed"], wrong["passed"]) == (True, False)
    assert 0.001 < right["samples"][0]["outputs"][0]["relative_error"] < right["tolerance"] < 0.15


def test_a_result_that_compression_ruins_does_not_pass(tmp_path):
    outlier = np.where(np.arange(64)[:, None] == 0, np.float32(500), W)  # for an input that is always 0
    model = parse(
        "(float[3,64] x) => (float[] y) { r = Relu(x)  m = Min(r, k)  y = MatMul(m, W) }",
        W=outlier,
        k=np.float32(np.arange(64)),
    )
    assert not verdict(model, tmp_path, 1, convert(model, tmp_path, "--weights", "int8"))["passed"]


def test_an_activation_at_a_tie_may_round_either_way(tmp_path):
    text = "(float[64] x) => (float[] y) { q = QuantizeLinear(x, s, z)  y = DequantizeLinear(q, s, z) }"
    model, x = save(parse(text, s=1.0, z=np.int8(0)), tmp_path / "m.onnx"), np.arange(64, dtype=np.float32)
    tied, tipped = x + np.float32(x == 10) / 2, x + (x == 10)
    for name, given, want, passes in (
        ("tie", tied, tipped, True),
        ("no tie", x, tipped, False),
        ("all", tied, x + 1, False),
    ):
        data = save_data(tmp_path / name, [given], [want])
        assert report("verify", model, "--data", data, status=None)["passed"] == passes, name


def test_a_loss_that_cannot_be_measured_is_not_allowed_for(tmp_path):
    text = """(float[4] x) => (float[] y) {
        q = QuantizeLinear(x, s, z)  d = DequantizeLinear(q, s, z)
        n = RandomUniformLike<seed=1.0, low=1.0, high=1.0>(d)  y = Mul(d, n) }"""
    done = run_command("verify", save(parse(text, s=0.01, z=np.int8(0)), tmp_path / "m.onnx"), env=WITH_ORT)
    assert "cannot be measured" in done.stderr and "tolerance of 0.001" in done.stdout
