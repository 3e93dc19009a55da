"""`onemil verify`, and `convert --precision auto`, which searches with the same tracing."""

import numpy as np
import pytest

from harness.segments import segments
from support import assert_whole, case, const, cpu_session, graph, parse, random, run_command
from support.jobs import WITH_ORT, refusal, report, save, save_data


def layers(gains, before="", **extra):
    """Dense layers h0, h1, ..., each scaled by its gain. ReLUs keep them from being merged."""
    weights = {f"w{i}": const(random(16, 16, seed=i) * np.float32(gain / 4)) for i, gain in enumerate(gains)}
    text = "".join(f"h{i} = MatMul(a{i}, w{i})  a{i + 1} = Relu(h{i})  " for i in range(len(gains)))
    return graph(before + text, a0=random(4, 16), **weights, **extra)


# Every weight fits fp16, and so does the output. The result of h2 does not.
OVERFLOWING = layers([1, 1000, 1000, 0.003, 0.003, 1])


@pytest.fixture
def overflowing(tmp_path):
    return save(OVERFLOWING, tmp_path / "model.onnx"), "--data", save_data(tmp_path / "data", OVERFLOWING.feed.values())


def test_names_the_node_that_overflows(overflowing, tmp_path):
    assert report("verify", *overflowing)["passed"]
    run_command("convert", overflowing[0], "-o", tmp_path / "half.mlpackage", "--precision", "fp16")
    for subject in ["--precision", "fp16"], [tmp_path / "half.mlpackage"]:
        verdict = report("verify", *overflowing, *subject, status=1)
        assert (verdict["passed"], verdict["tolerance"]) == (False, 0.05)
        assert verdict["divergence"]["node"] == "h2" and "overflows" in verdict["divergence"]["advice"]
    text = run_command("verify", *overflowing, "--precision", "fp16", status=1, env=WITH_ORT).stdout
    assert "First node that diverges: MatMul 'h2'" in text and "--precision auto" in text


@pytest.mark.parametrize("width", [4, 200])
@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 0.001), ("fp16", 0.05)])
def test_a_neural_network_is_judged_by_the_precision_of_its_weights(tmp_path, precision, tolerance, width):
    example = graph("y = MatMul(x, w)", x=random(2, width), w=const(random(width, width)))
    model, network = save(example, tmp_path / "model.onnx"), tmp_path / "model.mlmodel"
    run_command("convert", model, "-o", network, "--precision", precision)
    verdict = report("verify", model, network, "--compute-units", "CPUOnly")
    assert (verdict["passed"], verdict["tolerance"]) == (True, tolerance)


def test_precision_auto_mends_the_overflow_with_a_scale(overflowing, tmp_path):
    package = tmp_path / "auto.mlpackage"
    text = run_command("convert", *overflowing, "-o", package, "--precision", "auto").stdout
    scales = text.partition("ScaleFp16=")[2].splitlines()[0]
    assert "h2=" in scales and "No node needs to be kept" in text and segments(package) == 1
    assert report("verify", *overflowing, package)["passed"]
    assert_whole(*OVERFLOWING, Precision="fp16", ScaleFp16=scales, Overflow="leave", tolerance=0.05)


def test_precision_auto_keeps_what_no_scale_can_mend(tmp_path):
    text = "h = MatMul(x, w)  g = Gelu(h)  y = MatMul(g, v)"
    example = graph(text, x=300 * random(4, 16), w=const(300 * random(16, 16)), v=const(random(16, 16) / 999))
    model, data = save(example, tmp_path / "m.onnx"), save_data(tmp_path / "data", example.feed.values())
    kept = report("convert", model, "-o", tmp_path / "m.mlpackage", "--precision", "auto", "--data", data)["keep_fp32"]
    assert "g" in kept
    assert report("verify", model, tmp_path / "m.mlpackage", "--data", data)["passed"]


RMS_NORM = "s{0} = Mul(r{0}, r{0})  m{0} = ReduceMean(s{0}, last)  v{0} = Add(m{0}, eps)  q{0} = Sqrt(v{0})"


@pytest.mark.parametrize("norm", ["n{0} = LayerNormalization(r{0}, ones)", RMS_NORM + "  n{0} = Div(r{0}, q{0})"])
def test_precision_auto_scales_a_whole_residual_stream(norm, tmp_path):
    """On other inputs an earlier layer writes more to the stream than the samples showed anywhere."""
    block = norm + "  h{0} = MatMul(n{0}, w{0})  r{1} = Add(r{0}, h{0})  "
    text = (
        "r0 = MatMul(x, first)  " + block.format(0, 1) + block.format(1, 2) + norm.format(2) + "  y = MatMul(n2, out)"
    )
    gains = {"first": 100, "w0": 1, "w1": 20000, "out": 1}
    values = {name: const(random(16, 16, seed=gain) * np.float32(gain / 4)) for name, gain in gains.items()}
    values |= {"ones": const(np.ones(16, np.float32))} if "Layer" in norm else {"last": const([-1]), "eps": const(1e-6)}
    example = graph(text, x=random(4, 16), **values)
    model, package = save(example, tmp_path / "m.onnx"), tmp_path / "m.mlpackage"
    quiet, loud = (save_data(tmp_path / str(k), [k * example.feed["x"]]) for k in (1, 2000))
    found = report("convert", model, "-o", package, "--precision", "auto", "--data", quiet)
    assert len(found["scale_fp16"]) == 1 and found["keep_fp32"] == [] and segments(package) == 1
    assert report("verify", model, package, "--data", loud, "--tolerance", 0.01)["passed"]


def test_a_scale_must_be_a_power_of_two(overflowing):
    for wrong in "h2", "h2=3", "h2=1", "=4", "h2=4x", "h2=65536":
        assert "power of two" in refusal("verify", *overflowing, "--scale-fp16", wrong, status=2)


@pytest.mark.parametrize(
    ("text", "largest"),
    [("h = MatMul(x, w)", 40000), ("g = MatMul(x, w)  t = Slice(g, one, end, one)  h = Neg(t)", 5000)],
)
def test_the_neural_engine_overflows_sooner(text, largest, tmp_path):
    bounds = {"one": const([1]), "end": const([4])} if "Slice" in text else {}
    x = np.float32([[1, largest, 2, 3]])
    example = graph(text + "  y = Mul(h, k)", x=x, w=const(np.eye(4), np.float32), k=const(0.01), **bounds)
    given = save(example, tmp_path / "m.onnx"), "--data", save_data(tmp_path / "data", [x])
    engine, package = ("--compute-units", "CPUAndNeuralEngine", "--engine", "simulator"), tmp_path / "m.mlpackage"
    assert report("verify", *given, "--precision", "fp16")["passed"]
    assert report("verify", *given, "--precision", "fp16", *engine, status=1)["divergence"]["node"]
    run_command("convert", *given, "-o", package, "--precision", "fp16")
    assert not report("verify", *given, package, *engine, status=1)["passed"]
    run_command("convert", *given, "-o", package, "--force", "--precision", "auto", *engine)
    assert report("verify", *given, package, *engine)["passed"]


def test_generated_inputs_are_no_evidence_against_an_overflow(tmp_path):
    example = layers([1, 1])
    line = "verify", save(example, tmp_path / "m.onnx"), "--precision"
    assert "cannot show an overflow" in run_command(*line, "fp16").stdout
    assert "cannot show" not in run_command(*line, "fp32").stdout
    data = save_data(tmp_path / "data", example.feed.values())
    assert "cannot show" not in run_command(*line, "fp16", "--data", data).stdout


def test_precision_auto_keeps_nothing_needlessly(tmp_path):
    example = layers([1, 1])
    line = "convert", save(example, tmp_path / "m.onnx"), "-o", tmp_path / "m.mlpackage", "--precision", "auto"
    assert report(*line, "--data", save_data(tmp_path / "data", example.feed.values()))["keep_fp32"] == []


def test_precision_auto_meets_a_tolerance_that_no_one_node_breaks(tmp_path):
    example = layers([1.4] * 30)
    model, data = save(example, tmp_path / "m.onnx"), save_data(tmp_path / "data", example.feed.values())
    plain = report("verify", model, "--data", data, "--precision", "fp16")["samples"][0]["outputs"][0]
    options = "--data", data, "--tolerance", plain["relative_error"] / 4
    kept = report("convert", model, "-o", tmp_path / "m.mlpackage", "--precision", "auto", *options)["keep_fp32"]
    assert 0 < len(kept) < 60
    assert report("verify", model, tmp_path / "m.mlpackage", *options)["passed"]


def attention(offset, after=""):
    """Every score is `offset` squared and a little, all of it exact in fp16. The softmax takes the offset out."""
    q, k, v = (np.round(4 * random(1, 2, 8, 16, seed=seed)) / 4 for seed in range(3))
    q[..., 0] = k[..., 0] = offset
    text = "t = Transpose<perm = [0,1,3,2]>(k)  s = MatMul(q, t)  d = Div(s, root)  p = Softmax(d)  "
    return text + "mixed = MatMul(p, v)  " + after, {"q": q, "k": k, "v": v, "root": const(4.0)}


def test_precision_auto_judges_attention_as_it_is_emitted(tmp_path):
    text, values = attention(128)
    model, package = save(graph(text, **values), tmp_path / "m.onnx"), tmp_path / "m.mlpackage"
    data = "--data", save_data(tmp_path / "data", [values[name] for name in "qkv"])
    assert report("verify", model, *data, "--precision", "fp16", status=1)["divergence"]["node"] == "mixed"
    assert report("convert", model, "-o", package, "--precision", "auto", *data)["keep_fp32"]
    assert report("verify", model, package, *data)["passed"]


def test_precision_auto_keeps_nodes_inside_a_branch(tmp_path):
    """A merged decoder is one If."""
    text, values = attention(128)
    model = parse(
        f"""(float[1,2,8,16] q, float[1,2,8,16] k, float[1,2,8,16] v) => (y) {{
        y = If(yes) <then_branch = a () => (float[1,2,8,16] mixed) {{ {text} }},
                     else_branch = b () => (float[1,2,8,16] other) {{ other = Neg(v) }}> }}""",
        yes=np.array(True),
        root=np.float32(4),
    )
    source, package = save(model, tmp_path / "m.onnx"), tmp_path / "m.mlpackage"
    data = "--data", save_data(tmp_path / "data", [values[name] for name in "qkv"])
    assert report("convert", source, "-o", package, "--precision", "auto", *data)["keep_fp32"]
    assert report("verify", source, package, *data)["passed"]


@pytest.mark.parametrize(
    "between",
    [
        "q = QuantizeLinear(h, step, middle)  n = DequantizeLinear(q, step, middle)",
        "n = Compress<axis = 0>(h, kept)",
    ],
)
def test_precision_auto_takes_quantisers_and_counts(between, tmp_path):
    constants = {"step": const(0.125), "middle": const(128, np.uint8), "w": const(np.eye(16), np.float32)}
    feed = {"x": np.round(8 * random(4, 16)) / 8, "kept": np.array([True, False, True, False])}
    used = {name: value for name, value in (constants | feed).items() if name in "xw" or name in between}
    example = graph(f"h = MatMul(x, w)  {between}  y = MatMul(n, w)", **used)
    model, package = save(example, tmp_path / "m.onnx"), tmp_path / "m.mlpackage"
    data = "--data", save_data(tmp_path / "data", example.feed.values())
    assert report("convert", model, "-o", package, "--precision", "auto", *data)["keep_fp32"] == []
    assert report("verify", model, package, *data)["passed"]


def test_attention_that_is_right_is_not_blamed(tmp_path):
    text, values = attention(1, "y = MatMul(mixed, w)")
    old, new = (
        save(graph(text, **values, w=const(random(16, 16, seed=seed))), tmp_path / f"{seed}.onnx") for seed in (1, 2)
    )
    run_command("convert", old, "-o", tmp_path / "old.mlpackage", "--precision", "fp16")
    assert report("verify", new, tmp_path / "old.mlpackage", status=1)["divergence"]["node"] == "y"


def test_names_the_node_where_a_stale_package_differs(tmp_path):
    run_command("convert", save(layers([1, 1, 1]), tmp_path / "old.onnx"), "-o", tmp_path / "old.mlpackage")
    verdict = report("verify", save(layers([1, 1.1, 1]), tmp_path / "new.onnx"), tmp_path / "old.mlpackage", status=1)
    assert verdict["divergence"]["node"] == "h1" and "convert it again" in verdict["divergence"]["advice"]


def test_names_the_node_where_onnx_runtime_rounds_otherwise(tmp_path):
    model = save(graph("a = Neg(x)  b = Relu(a)  c = Erf(b)  y = Add(c, c)", x=random(1000)), tmp_path / "model.onnx")
    assert report("verify", model, "--tolerance", "1e-12", status=1)["divergence"]["node"] == "c"


def test_names_the_node_in_a_model_that_splits(tmp_path):
    weights = {name: const(random(512, 512, seed=len(name)) * np.float32(200)) for name in ("w", "ww")}
    text = "n = RandomUniformLike<seed=1.0, low=1.0, high=1.0>(x)"
    text += "  a = MatMul(x, w)  b = Relu(a)  c = MatMul(b, ww)  y = Relu(c)"
    model = save(graph(text, x=random(256, 512), outputs="n y", **weights), tmp_path / "model.onnx")
    assert report("verify", model)["passed"]
    assert report("verify", model, "--precision", "fp16", status=1)["divergence"]["node"] == "c"


def test_figures_against_stored_outputs(tmp_path):
    x = np.float32([1, 2, 3, 4])
    model = save(graph("y = Relu(x)", x=x), tmp_path / "model.onnx")
    want = x + np.float32([0, 0.5, 0, 0])
    data = save_data(tmp_path / "data", [x], [want])
    verdict = report("verify", model, "--data", data, status=1)
    (sample,) = verdict["samples"]
    assert sample["reference"] == "stored outputs" and "stored outputs" in verdict["divergence"]["advice"]
    figures = [sample["outputs"][0][key] for key in ("largest_error", "relative_error", "snr_db")]
    expected = [0.5, 0.5 / (2.5 + np.sqrt(np.mean(want**2)) / 2), 10 * np.log10(np.sum(want**2) / 0.25)]
    assert figures == pytest.approx(expected, 1e-5)
    assert report("verify", model, "--data", data, "--tolerance", "0.2")["passed"]
    assert report("verify", model, "--data", data, "--ort", *WITH_ORT.values())["passed"]


@pytest.mark.parametrize(
    ("x", "want"),
    [
        (np.float32([1, 2]), np.float32([1, np.nan])),
        (np.float32([1, 2]), np.float32([1, np.inf])),
        (np.float32([1, 2]), np.float32([[1, 2]])),
        (np.float32([3e38, 2]), np.float32([3e38, 3])),
        (np.int64([1, 100000]), np.int64([1, 100001])),
    ],
)
def test_differences_that_an_average_would_hide(x, want, tmp_path):
    model = save(graph("y = Abs(x)", x=x), tmp_path / "model.onnx")
    assert not report("verify", model, "--data", save_data(tmp_path / "data", [x], [want]), status=1)["passed"]


def test_every_data_set_is_checked(tmp_path):
    example = layers([1])
    want = cpu_session(example.model).run(None, example.feed)[0]
    for index, output in enumerate([want, want + 1]):
        save_data(tmp_path / f"test_data_set_{index}", example.feed.values(), [output])
    verdict = report("verify", save(example, tmp_path / "model.onnx"), "--data", tmp_path, status=1)
    assert [sample["outputs"][0]["passed"] for sample in verdict["samples"]] == [True, False]


@pytest.mark.parametrize("name", ["bert-tiny-dynamo", "gpt2-tiny-torchscript", "unet-tiny-dynamo"])
def test_generated_inputs_are_valid(name):
    verdict = report("verify", case(f"zoo/{name}") / "model.onnx")
    assert verdict["passed"] and verdict["samples"][0]["data"] == "generated"


def test_generated_token_ids_reach_far_into_the_table(tmp_path):
    def embedding(table):
        return parse("(int64[b,n] ids) => (float[b,n] y) { i = Identity(ids)  y = Gather(t, i) }", t=table)

    table = np.zeros(1000, np.float32)
    run_command(
        "convert", save(embedding(table), tmp_path / "a.onnx"), "-o", tmp_path / "a.mlpackage", "--shape=ids=2x99"
    )
    table[900:] = 1
    verdict = report("verify", save(embedding(table), tmp_path / "b.onnx"), tmp_path / "a.mlpackage", status=1)
    assert verdict["samples"][0]["inputs"][0]["shape"] == [2, 99] and verdict["divergence"]["node"] == "y"


def test_both_ends_of_the_sizes_are_tried(tmp_path):
    model = save(parse("(float[n] x) => (float[n] y) { y = Relu(x) }"), tmp_path / "model.onnx")
    samples = report("verify", model, "--dim", "n=2,5,9")["samples"]
    assert [sample["inputs"][0]["shape"] for sample in samples] == [[2], [9]]


@pytest.mark.parametrize(
    ("sizes", "tried"),
    [
        ("--dim b=1:8 --dim n=1:512", [[1, 1], [2, 16]]),
        ("--dim b=1 --dim n=40:50", [[1, 40], [1, 50]]),
        ("--dim b=1 --dim n=3,5,7", [[1, 3], [1, 7]]),
        ("--dim b=1 --capacity n=24", [[1, 24], [1, 12]]),
        ("--dim b=1 --dim n=5", [[1, 5]]),
    ],
)
def test_a_file_for_many_shapes_is_not_only_tried_at_its_default(sizes, tried, tmp_path):
    """The softmax of one element is 1 whatever it is, and a full capacity has no padding."""
    model = save(parse("(float[b,n] x) => (float[b,n] y) { y = Softmax(x) }"), tmp_path / "model.onnx")
    run_command("convert", model, "-o", tmp_path / "m.mlpackage", *sizes.split())
    samples = report("verify", model, tmp_path / "m.mlpackage")["samples"]
    assert [sample["inputs"][0]["shape"] for sample in samples] == tried


def test_the_other_shape_is_one_that_the_file_takes(tmp_path):
    text = "(float[n] x) => (y) { pairs = Reshape(x, shape)  y = Softmax(pairs) }"
    model = save(parse(text, shape=[-1, 5]), tmp_path / "model.onnx")
    for sizes, tried in ("n=5:100", [[5], [15]]), ("n=5:14", [[5], [10]]):
        run_command("convert", model, "-o", tmp_path / "m.mlpackage", "--force", "--dim", sizes)
        samples = report("verify", model, tmp_path / "m.mlpackage")["samples"]
        assert [sample["inputs"][0]["shape"] for sample in samples] == tried


def test_the_other_shape_is_within_the_ranges_of_the_file(tmp_path):
    """The nearest sizes that the model takes are not among those that the file does."""
    text = """(float[n] x, float[past] earlier, float[all] mask) => (y) {
        j = Concat<axis = 0>(earlier, x)  s = Shape(j)  m = Slice(mask, zero, s)  y = Mul(j, m) }"""
    model = save(parse(text, zero=[0]), tmp_path / "model.onnx")
    run_command("convert", model, "-o", tmp_path / "m.mlpackage", "--dim", "n=2:16", "--dim", "past=2:8")
    samples = report("verify", model, tmp_path / "m.mlpackage")["samples"]
    assert {sample["inputs"][1]["shape"][0] for sample in samples} <= set(range(2, 9))


def test_finds_the_onnx_runtime_of_the_python_on_the_path(overflowing, tmp_path):
    (library,) = WITH_ORT.values()
    (tmp_path / "bin").mkdir()
    (tmp_path / "lib/python3.12/site-packages").mkdir(parents=True)
    (tmp_path / "lib/python3.12/site-packages/onnxruntime").symlink_to(library.parents[1])
    done = run_command("verify", *overflowing, env={"PATH": tmp_path / "bin", "ONEMIL_ORT_LIBRARY": ""})
    assert "against ONNX Runtime 1." in done.stdout
    assert "cannot load ONNX Runtime" in refusal("verify", *overflowing, "--ort", tmp_path / "gone.so")


def test_the_reference_does_not_round_activations_for_an_accuracy_level(tmp_path):
    model = parse(
        """(float[4,64] x) => (float[4,16] y) {
        y = com.microsoft.MatMulNBits<K = 64, N = 16, bits = 4, block_size = 32, accuracy_level = 4>(x, w, scales) }""",
        w=random(16, 2, 16, dtype=np.uint8, high=256),
        scales=random(32),
    )
    result = run_command("verify", save(model, tmp_path / "model.onnx"), "--tolerance", 1e-4, env=WITH_ORT)
    assert "neither side rounds" in result.stderr
