"""Between two layers, float16 is enough: one segment, and right for any finite input."""

import numpy as np
import onnx
import pytest

import onemil
from check_package import check
from harness import fixtures
from harness.folders import load_tensors
from harness.grading import grade
from harness.segments import segments
from harness.sessions import cpu_session
from support import case, const, graph, parse, random, run_command
from support.jobs import report
from support.packages import op_types, our_package

LOWEST = np.finfo(np.float32).min


def half(example, folder, *options):
    """The float16 package's one output, the CPU provider's, and the package."""
    model, feed = example
    package = our_package(model, folder, "--precision", "fp16", "--force", *options)
    (got,) = onemil.Model(package).predict(feed).values()
    return got, cpu_session(model).run(None, feed)[0], package


def assert_one_right_segment(example, folder, *options, error=0.004):
    got, want, package = half(example, folder, *options)
    assert segments(package) == 1
    rows = np.abs(want).max(-1, keepdims=True)
    assert (np.abs(got - want) <= error * np.maximum(rows, 0.05)).all()


def between_layers(text, data, dtype=np.float32, **constants):
    """`text` makes n of x. The layers around it change nothing."""
    data = data.astype(np.float16).astype(dtype)
    typed = {k: const(v, dtype if np.asarray(v).dtype.kind == "f" else None) for k, v in constants.items()}
    eye = const(np.eye(data.shape[-1]), dtype)
    return graph(f"x = MatMul(data, eye)  {text}  y = MatMul(n, eye)", data=data, eye=eye, **typed)


def hard_rows(width=96):
    noise = random(width) / np.abs(random(width)).max()
    spike, sides = np.eye(width)[3], np.where(np.arange(width) > 2, 1, -1)
    rows = [level * noise for level in (0, 2e-4, 1e-3, 1, 300, 65504)]
    return np.float32([[*rows, 65504 * spike + noise, 65504 * sides, np.full(width, 2)]])


SQUARES = "s = Mul(x, x)  m = ReduceMean(s, last)  v = Add(m, eps)"
NORMS = {
    "layer": "n = LayerNormalization(x, gamma, beta)",
    "bert's layer": "n = LayerNormalization<epsilon=1e-12>(x, gamma, beta)",
    "instance": "n = InstanceNormalization(x, nine, nine)",
    "group": "n = GroupNormalization<num_groups=9>(x, nine, nine)",
    "rms": f"{SQUARES}  r = Sqrt(v)  n = Div(x, r)",
    "rms by a reciprocal": f"{SQUARES}  r = Sqrt(v)  i = Reciprocal(r)  u = Mul(i, x)  n = Mul(gamma, u)",
    "rms by a power": f"{SQUARES}  r = Pow(v, minus_half)  n = Mul(x, r)",
    "lp": "n = LpNormalization(x)",
    "torch's normalize": "r = ReduceL2(x, last)  c = Clip(r, tiny)  d = Shape(x)  e = Expand(c, d)  n = Div(x, e)",
    "l2 with an offset": "r = ReduceL2(x, last)  c = Add(r, offset)  n = Div(x, c)",
    "tensorflow's l2": "s = ReduceSumSquare(x, last)  c = Max(s, eps)  r = Sqrt(c)  n = Div(x, r)",
    "channels first": "t = Transpose<perm=[0,2,1]>(x)  u = ReduceMean(t, second)  d = Sub(t, u)  s = Mul(d, d)"
    "  m = ReduceMean(s, second)  v = Add(m, eps)  r = Sqrt(v)  q = Div(d, r)  n = Transpose<perm=[0,2,1]>(q)",
    "unbiased deviation": "u = ReduceMean(x, last)  d = Sub(x, u)  s = Mul(d, d)  m = ReduceMean(s, last)"
    "  t = Mul(m, count)  v = Div(t, one_fewer)  r = Sqrt(v)  c = Add(r, offset)  n = Div(d, c)",
    "flax's layer": "u = ReduceMean(x, last)  s = Mul(x, x)  m = ReduceMean(s, last)  q = Mul(u, u)  f = Sub(m, q)"
    "  c = Max(zero, f)  v = Add(c, eps)  r = Sqrt(v)  i = Reciprocal(r)  k = Mul(i, gamma)  d = Sub(x, u)"
    "  n = Mul(d, k)",
    "tensorflow's layer": "u = ReduceMean(x, last)  d = Sub(x, u)  s = Mul(d, d)  m = ReduceMean(s, last)"
    "  v = Add(m, eps)  r = Sqrt(v)  i = Reciprocal(r)  k = Mul(i, gamma)  p = Mul(x, k)  q = Mul(u, k)"
    "  b = Sub(beta, q)  n = Add(p, b)",
}
PARAMETERS = {"gamma": random(96), "beta": random(96, seed=1), "nine": random(9), "last": [-1], "second": [1]}
PARAMETERS |= {
    "eps": 1e-6,
    "tiny": 1e-12,
    "offset": 1e-3,
    "minus_half": -0.5,
    "zero": 0.0,
    "count": 96.0,
    "one_fewer": 95.0,
}


def norm(name, data, dtype=np.float32):
    used = {k: v for k, v in PARAMETERS.items() if f" {k})" in NORMS[name] or f"{k}," in NORMS[name]}
    return between_layers(NORMS[name], data, dtype, **used)


@pytest.mark.parametrize("name", NORMS)
def test_a_norm_is_right_for_any_finite_row(name, tmp_path):
    rows = hard_rows()
    # That form subtracts two products, so float32 itself loses a constant row.
    assert_one_right_segment(norm(name, rows[:, :-1] if name == "tensorflow's layer" else rows), tmp_path)


@pytest.mark.parametrize("name", ["bert's layer", "torch's normalize"])
def test_a_subnormal_row_is_as_right_as_its_few_bits_allow(name, tmp_path):
    assert_one_right_segment(norm(name, 1e-5 * random(1, 9, 96)), tmp_path, error=2**-24 / 1e-5 * 2)


@pytest.mark.parametrize("name", ["layer", "rms"])
def test_the_norms_of_a_float16_model_are_rewritten_too(name, tmp_path):
    assert_one_right_segment(norm(name, hard_rows()[:, 3:], np.float16), tmp_path)


def test_a_spike_in_a_large_image_keeps_its_norm(tmp_path):
    image = np.zeros((1, 1, 512, 512), np.float32)
    image[0, 0, 5, 7] = 9000
    text = "x = Conv(image, w)  n = InstanceNormalization(x, one, one)  y = Conv(n, w)"
    assert_one_right_segment(graph(text, image=image, w=const([[[[1.0]]]]), one=const([1.0])), tmp_path)


@pytest.mark.parametrize("level", [0, 1e-3, 1, 65504])
@pytest.mark.parametrize("spread", [1, 1e-3])
def test_a_response_norm_is_right_at_any_level(level, spread, tmp_path):
    image = random(2, 30, 40, 16, low=-1, high=1) * level * np.float32([1] + [spread] * 14 + [0])
    text = "r = ReduceL2(x, sides)  m = ReduceMean(r, last)  d = Add(m, eps)  n = Div(r, d)"
    assert_one_right_segment(between_layers(text, image, sides=[1, 2], last=[-1], eps=1e-6), tmp_path)


@pytest.mark.parametrize("level", [0, 1e-3, 1, 5000])
def test_demodulation_is_right_for_any_style(level, tmp_path):
    text = """s = MatMul(style, eye)  t = Reshape(s, by_input)  w = Mul(kernel, t)  q = Mul(w, w)
        e = ReduceSum(q, axes)  v = Add(e, eps)  r = Sqrt(v)  d = Reciprocal(r)  k = Mul(w, d)  c = Conv(image, k)
        y = Conv(c, last)"""
    values = {"kernel": const(random(6, 8, 3, 3)), "eye": const(np.eye(8), np.float32), "eps": const(1e-8)}
    values |= {"by_input": const([1, 8, 1, 1]), "axes": const([1, 2, 3]), "last": const(random(2, 6, 1, 1))}
    example = graph(text, style=level * random(1, 8), image=9 * random(1, 8, 5, 12), **values)
    assert_one_right_segment(example, tmp_path, error=0.01)


@pytest.mark.parametrize("kept", ["LayerNormalization", "Layer*", "*Norm*ion"])
def test_a_named_norm_is_core_mls_own_in_float32(kept, tmp_path):
    *_, package = half(norm("layer", hard_rows()), tmp_path, "--keep-fp32", kept)
    assert op_types(package) == ["cast", "matmul", "cast", "layer_norm", "cast", "matmul", "cast"]


def test_naming_any_step_keeps_a_spelled_norm(tmp_path):
    *_, package = half(norm("rms", hard_rows()), tmp_path, "--keep-fp32", "ReduceMean")
    assert op_types(package)[2:-3] == ["cast", "mul", "reduce_mean", "add", "sqrt", "real_div"]


@pytest.mark.parametrize("precision", ["fp16", "fp32"])
def test_nodes_of_a_float16_model_can_be_kept_in_float32(precision, tmp_path):
    model = parse("(float16[2] x) => (float16[2] y) { s = Exp(x)  t = Sqrt(s)  y = Neg(t) }")
    package = our_package(model, tmp_path, "--precision", precision, "--keep-fp32", "Exp,Sq*")
    (y,) = onemil.Model(package).predict({"x": np.float16([20, 0])}).values()
    assert np.allclose(y, [-np.exp(10), -1], rtol=1e-3)


OPEN = np.array([[1, 1, 0, 1], [0, 1, 0, 0], [0, 0, 0, 0]], bool)
MASKS = {
    "an input": ("t = Add(x, lowest)", {}),
    "and then a bias": ("u = Add(x, lowest)  t = Add(u, bias)", {}),
    "twice": ("u = Add(x, billion)  t = Add(u, twice)", {}),
    "before a scale": ("u = Add(billion, x)  t = Div(u, k)", {"k": const(4.0)}),
    "subtracted": ("m = Mul(shut, k)  t = Sub(x, m)", {"k": const(1e9)}),
    "small enough to keep the scores": ("m = Mul(shut, k)  t = Add(x, m)", {"k": const(-1e4)}),
    "a selection": ("t = Where(open, x, k)", {"k": const(LOWEST)}),
    "a selection and a sum": ("u = Where(open, x, k)  t = Add(u, bias)", {"k": const(LOWEST)}),
    "clamped": ("u = Add(x, lowest)  t = Max(u, k)", {"k": const(LOWEST)}),
    "less the peak": ("u = Add(x, lowest)  p = ReduceMax(u, k)  t = Sub(u, p)", {"k": const([-1])}),
    "logits that are merely large": ("m = Mul(bias, k)  t = Add(x, m)", {"k": const(-1e6)}),
}


@pytest.mark.parametrize("name", MASKS)
def test_a_mask_is_followed_into_its_softmax(name, tmp_path):
    text, constants = MASKS[name]
    shut = np.float32(~OPEN)
    inputs = {"lowest": shut * LOWEST, "billion": shut * -1e9, "twice": np.float32([0, -1e9, 0, 0]) * shut}
    inputs |= {"bias": random(3, 4), "shut": shut, "open": OPEN}
    used = {k: v for k, v in inputs.items() if f"{k})" in text or f"({k}," in text}
    text = f"x = MatMul(data, eye)  {text}  p2 = Softmax(t)  y = MatMul(p2, eye)"
    example = graph(text, data=random(3, 4, seed=1), eye=const(np.eye(4), np.float32), **used, **constants)
    assert_one_right_segment(example, tmp_path)


@pytest.mark.parametrize(
    ("options", "fused"),
    [
        ([], False),
        (["--compute-units", "CPUAndGPU"], True),
        (["-O", "FuseAttention=1"], True),
        (["--compute-units", "CPUAndGPU", "-O", "FuseAttention=0"], False),
    ],
)
def test_attention_is_fused_for_the_gpu_or_on_request(options, fused, tmp_path):
    text = "s = MatMul(q, k)  t = Add(s, mask)  p = Softmax(t)  y = MatMul(p, v)"
    inputs = {name: random(1, 2, 4, 4, seed=ord(name)) for name in "qkv"}
    example = graph(text, **inputs, mask=np.triu(np.full((4, 4), LOWEST), 1))
    got, want, package = half(example, tmp_path, "--target", "ios18", *options)
    assert ("scaled_dot_product_attention" in op_types(package)) == fused
    assert np.abs(got - want).max() < 0.01


def test_a_row_hidden_by_infinities_is_zeroed_without_a_test_for_nan(tmp_path):
    text = """x = MatMul(data, eye)  t = Where(open, x, low)  p = Softmax(t)  q = IsNaN(p)  n = Where(q, zero, p)
        y = MatMul(n, eye)"""
    values = {"eye": const(np.eye(4), np.float32), "low": const(-np.inf), "zero": const(0.0)}
    assert_one_right_segment(graph(text, data=random(3, 4), open=OPEN, **values), tmp_path)


@pytest.mark.parametrize(
    "text",
    [
        "p = Softmax(x)  n = Log(p)",
        "n = LogSoftmax(x)",
        "n = Softplus(x)",
        "n = Mish(x)",
        "n = Elu(x)",
        "r = Relu(x)  n = Mul(r, r)",
        "s = Sin(x)  q = Mul(s, s)  n = Add(x, q)",
    ],
)
def test_other_ops_between_layers_stay_in_float16(text, tmp_path):
    assert_one_right_segment(between_layers(text, 20 * random(4, 16)), tmp_path)


def test_an_epsilon_that_guards_a_logarithm_still_gets_float32(tmp_path):
    example = between_layers("p = Softmax(x)  q = Add(p, eps)  n = Log(q)", 20 * random(4, 16), eps=1e-12)
    got, want, package = half(example, tmp_path)
    assert segments(package) == 2
    assert np.abs(got - want).max() < 0.02


@pytest.mark.parametrize("kind", ["Softmax", "LogSoftmax"])
def test_logits_that_are_inputs_keep_their_digits(kind, tmp_path):
    got, want, _ = half(graph(f"y = {kind}(x)", x=np.float32([[10000, 10001, 10003]])), tmp_path)
    assert np.abs(got - want).max() < 0.004


def test_decibels_are_rounded_after_their_offset_is_taken_off(tmp_path):
    text = "p = Mul(x, x)  l = Log(p)  d = Mul(l, decibels)  n = Sub(d, mean)  y = MatMul(n, eye)"
    constants = {
        "decibels": const(10 / np.log(10), np.float32),
        "mean": const(80.0),
        "eye": const(np.eye(8), np.float32),
    }
    assert_one_right_segment(graph(text, x=random(4, 8, low=9e3, high=11e3), **constants), tmp_path, error=0.001)


def test_a_spectrum_at_the_start_keeps_its_range(tmp_path):
    text = "c = Conv<strides=[32]>(wave, bank)  p = Mul(c, c)  q = Add(p, one)  n = Log(q)  y = MatMul(n, last)"
    bank = np.sin(np.arange(8)[:, None, None] * 0.05 * np.arange(256), dtype=np.float32)
    wave = 20000 * np.sin(0.2 * np.arange(512, dtype=np.float32))[None, None]
    example = graph(text, wave=wave, bank=const(bank), one=const(1.0), last=const(random(9, 4)))
    assert_one_right_segment(example, tmp_path)


@pytest.mark.parametrize(
    "text", ["y = MatMul(x, w)", "y = Gemm<transB=1>(x, w, b)", "t = Transpose(w)  y = MatMul(x, t)"]
)
def test_a_shift_of_all_logits_costs_them_no_digits(text, tmp_path):
    x, w = random(5, 32), random(32, 20000) / 8
    x[:, [7, 20]], w[[7, 20]] = 128, -1 + w[[7, 20]] / 100
    bias = {"b": const(random(20000))} if "Gemm" in text else {}
    got, want, _ = half(graph(text, x=x, w=const(w if "(x, w)" in text else w.T.copy()), **bias), tmp_path)
    assert (got - want).std(-1).max() < 0.002


def first_inputs(folder):
    inputs = onnx.load(folder / "model.onnx").graph.input
    return zip(inputs, load_tensors(folder / "test_data_set_0", "input"))


@pytest.mark.parametrize("name", [name for name in fixtures.names("zoo") if "torchscript" in name])
def test_a_whole_architecture_is_one_segment(name, tmp_path):
    """With padding, where its sizes vary."""
    folder, package = case(name), tmp_path / "model.mlpackage"
    sizes = {
        f"--capacity={dim.dim_param}={max(size, 1)}"
        for declared, tensor in first_inputs(folder)
        for dim, size in zip(declared.type.tensor_type.shape.dim, tensor.shape)
        if dim.dim_param.isidentifier()
    }
    run_command("convert", folder / "model.onnx", "-o", package, "--precision", "fp16", *sizes)
    assert segments(package) == 1
    assert report("verify", folder / "model.onnx", package, "--data", folder / "test_data_set_0")["passed"]


def test_quantised_attention_has_no_test_for_nan(tmp_path):
    text = """x = MatMul(data, eye)  t = Add(x, mask)  p = Softmax(t)  q = QuantizeLinear(p, step)
        n = DequantizeLinear(q, step)  y = MatMul(n, eye)"""
    values = {
        "eye": const(np.eye(4), np.float32),
        "step": const(1 / 255),
        "mask": np.float32(np.where(OPEN, 0, -np.inf)),
    }
    got, want, package = half(graph(text, data=random(3, 4), **values), tmp_path)
    assert "greater_equal" not in op_types(package)
    assert np.abs(got - want).max() < 1.2 / 255


def quantised_convolutions(zero):
    def pair(x, y, scale):
        return f"{y}_q = QuantizeLinear({x}, {scale}, zero)  {y} = DequantizeLinear({y}_q, {scale}, zero)  "

    text = "w = DequantizeLinear<axis=0>(bytes, steps)  " + pair("x", "a", "fine") + "b = Conv<pads=[1,1,1,1]>(a, w)  "
    text += pair("b", "c", "coarse") + "d = Conv<pads=[1,1,1,1]>(c, w)  " + "e = Add(d, c)  " + pair("e", "y", "coarse")
    weights = {"bytes": const(random(8, 8, 3, 3, dtype=np.int8, low=-127, high=128))}
    weights["steps"] = const(random(8, low=0.001, high=0.002))
    return graph(text, x=random(1, 8, 12, 12), zero=const(zero), fine=const(0.02), coarse=const(0.03), **weights)


@pytest.mark.parametrize("zero", [np.int8(0), np.int8(-20), np.uint8(0), np.uint8(131)], ids=repr)
@pytest.mark.parametrize("target", ["ios16", "ios17", "ios18"])
def test_quantised_activations_are_core_mls_own(zero, target, tmp_path):
    got, want, package = half(quantised_convolutions(zero), tmp_path, "--target", target)
    check(package)
    pair = ["quantize", "dequantize"]
    ops = [name for name in op_types(package) if not name.startswith("constexpr")]
    assert (ops == ["cast", *pair, "conv", *pair, "conv", "add", *pair, "cast"]) == (target != "ios16")
    steps = np.abs(got - want) / 0.03
    assert steps.max() < 2.2 and steps.mean() < 0.3


@pytest.mark.parametrize("name", [name for name in fixtures.names("zoo") if name.endswith("dynamo")])
def test_scales_change_no_answer(name):
    """Every stream is scaled and all stays float32, so the answers must be those of float32."""
    result = grade(case(name), {"Precision": "fp16", "KeepFp32": "*", "ScaleFp16": "*=16,*a*=64"})
    assert result.acceptable_for(case(name)), f"{result.verdict}: {result.detail}"
