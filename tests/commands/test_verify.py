"""`onemil verify`, and `convert --precision auto`, which searches with the same tracing."""

import numpy as np
import pytest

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


def test_precision_auto_mends_the_overflow(overflowing, tmp_path):
    package = tmp_path / "auto.mlpackage"
    text = run_command("convert", *overflowing, "-o", package, "--precision", "auto").stdout
    kept = text.partition("KeepFp32=")[2].splitlines()[0]
    assert {"h2", "h3"} <= set(kept.split(",")) <= {"h2", "a3", "h3"}
    assert report("verify", *overflowing, package)["passed"]
    assert_whole(*OVERFLOWING, Precision="fp16", KeepFp32=kept, tolerance=0.05)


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


def test_names_the_node_where_a_stale_package_differs(tmp_path):
    run_command("convert", save(layers([1, 1, 1]), tmp_path / "old.onnx"), "-o", tmp_path / "old.mlpackage")
    verdict = report("verify", save(layers([1, 1.1, 1]), tmp_path / "new.onnx"), tmp_path / "old.mlpackage", status=1)
    assert verdict["divergence"]["node"] == "h1" and "convert it again" in verdict["divergence"]["advice"]


def test_names_the_node_where_onnx_runtime_rounds_otherwise(tmp_path):
    model = save(graph("a = Neg(x)  b = Relu(a)  c = Erf(b)  y = Add(c, c)", x=random(1000)), tmp_path / "model.onnx")
    assert report("verify", model, "--tolerance", "1e-12", status=1)["divergence"]["node"] == "c"


def test_names_the_node_in_a_model_that_splits(tmp_path):
    weights = {name: const(random(512, 512, seed=len(name)) * np.float32(200)) for name in ("w", "ww")}
    text = "n = NonZero(x)  a = MatMul(x, w)  b = Relu(a)  c = MatMul(b, ww)  y = Relu(c)"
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


def test_finds_the_onnx_runtime_of_the_python_on_the_path(overflowing, tmp_path):
    (library,) = WITH_ORT.values()
    (tmp_path / "bin").mkdir()
    (tmp_path / "lib/python3.12/site-packages").mkdir(parents=True)
    (tmp_path / "lib/python3.12/site-packages/onnxruntime").symlink_to(library.parents[1])
    done = run_command("verify", *overflowing, env={"PATH": tmp_path / "bin", "ONEMIL_ORT_LIBRARY": ""})
    assert "against ONNX Runtime 1." in done.stdout
    assert "cannot load ONNX Runtime" in refusal("verify", *overflowing, "--ort", tmp_path / "gone.so")
