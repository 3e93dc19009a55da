"""The command as a whole: usage, exit statuses, what goes to which stream, and the cache and bench verbs."""

import os
import pty
import subprocess

import pytest

import onemil
from support import COMMAND, ENGINE, native_environment, parse, run_command
from support.jobs import WITH_ORT, refusal, report, save

VERBS = ["explain", "convert", "run", "verify", "bench", "cache"]


@pytest.fixture
def model(tmp_path):
    return save(parse("(float[n,4] x) => (float[n,4] y) { y = Relu(x) }"), tmp_path / "model.onnx")


def test_version():
    assert run_command("--version").stdout == f"onemil {onemil.__version__}\n"


@pytest.mark.parametrize("verb", VERBS)
def test_help(verb):
    assert verb in run_command("--help").stdout
    text = run_command(verb, "--help").stdout
    assert text.startswith(f"usage: onemil {verb} ") and max(map(len, text.splitlines())) <= 100
    assert run_command("help", verb).stdout == text


@pytest.mark.parametrize(
    ("line", "mention"),
    [
        ("", "name a command"),
        ("convrt model.onnx", "explain, convert, run"),
        ("--json explain model.onnx", "name the command before --json"),
        ("explain", "the model is missing"),
        ("explain model.onnx other.onnx", "one argument too many"),
        ("explain model.onnx --jsno", "no option --jsno"),
        ("explain model.onnx --json=1", "takes no value"),
        ("explain model.onnx --force", "explain does not take --force"),
        ("explain model.onnx --html --json", "--html needs a value"),
        ("explain model.onnx --precision fp8", "fp32, fp16"),
        ("explain model.onnx --precision auto", "only convert"),
        ("explain model.onnx --target ios12", "ios16"),
        ("explain model.onnx --dim m=1", "'m'"),
        ("explain model.onnx --dim n", "NAME="),
        ("explain model.onnx --shape x=1xfour", "1x3x224x224"),
        ("explain model.onnx --shape z=1x4", "the model has 'x'"),
        ("explain model.onnx --shape x=1x5", "float32[n,4]"),
        ("explain model.onnx -O Strikt=1", "Strict"),
        ("explain model.onnx -O Strict", "KEY=VALUE"),
        ("convert model.onnx", "-o is missing"),
        ("convert model.onnx -o out.zip", ".mlpackage"),
        ("convert model.onnx -o out.mlpackage --format NeuralNetwork", ".mlmodel"),
        ("convert model.onnx -o out.mlpackage --dim n=1 --precision auto", "--data"),
        ("verify model.onnx other.onnx", ".mlpackage or .mlmodel"),
        ("verify model.onnx --tolerance -1", "above 0"),
        ("bench model.onnx --runs 0", "whole number"),
        ("cache purge", "list and clear"),
    ],
)
def test_wrong_usage(line, mention, model):
    assert mention in refusal(*line.split(), status=2, cwd=model.parent)
    assert list(model.parent.iterdir()) == [model]


@pytest.mark.parametrize("shape", ["--shape x=3x4", "--shape=x=3,4", "--shape x=[3,4]", "--shape x=3X4", "--dim n=3"])
def test_ways_to_give_a_shape(shape, model):
    explained = report("explain", model, *shape.split(), "--precision", "FP16", "--target=IOS18")
    assert explained["partitions"][0]["inputs"][0]["shape"] == [3, 4]
    assert (explained["precision"], explained["target"]) == ("fp16", "ios18")


@pytest.mark.parametrize("verb", ["explain", "verify", "bench"])
def test_missing_model(verb, tmp_path):
    assert "gone.onnx': No such file" in refusal(verb, tmp_path / "gone.onnx")


def test_result_that_cannot_be_printed_is_a_failure(model):
    with open(model, "rb") as read_only:
        done = subprocess.run(
            [COMMAND, "explain", model], stdout=read_only, stderr=subprocess.PIPE, env=native_environment()
        )
    assert done.returncode == 1 and b"stdout" in done.stderr


def test_progress_shows_on_a_terminal_only(model):
    arguments = ["bench", model, "--engine", "host", "--dim", "n=100000", "--runs", "1000000"]
    ours, theirs = pty.openpty()
    with subprocess.Popen([COMMAND, *arguments], stderr=theirs, env=native_environment(TERM="xterm")) as process:
        os.close(theirs)
        shown = b""
        while b"%" not in shown:
            shown += os.read(ours, 1000)
        process.terminate()
    os.close(ours)
    assert b"\rtiming" in shown
    assert run_command(*arguments[:-1], "300", env=WITH_ORT).stderr == ""


def test_bench(model):
    timed = report("bench", model, "--runs", "30", "--threads", "1", "--engine", ENGINE)
    assert (timed["engine"], timed["threads"], timed["inputs"][0]["shape"]) == (ENGINE, 1, [1, 4])
    for times in timed["onemil"], timed["cpu_provider"]:
        assert times["runs"] == 30 and times["first_call_ms"] > 0 and times["std_ms"] >= 0
        assert 0 < times["p50_ms"] <= times["p95_ms"] <= times["p99_ms"] == times["max_ms"] >= times["mean_ms"]


def test_bench_of_a_package_does_not_pass_for_core_ml(model):
    package = model.with_suffix(".mlpackage")
    run_command("convert", model, "-o", package, "--dim", "n=2")
    text = run_command("bench", package, "--runs", "2", "--engine", "simulator").stdout
    assert "float32[2,4]" in text and "nothing about Core ML's speed" in text and "ONNX Runtime" not in text


def test_cache(model, tmp_path):
    where = ["--cache-dir", tmp_path / "cache"]
    assert report("cache", *where)["entries"] == []
    report("verify", model, *where)
    (tmp_path / "cache/notes.txt").write_text("mine")
    listed = report("cache", "list", *where)
    assert "programs" in [entry["kind"] for entry in listed["entries"]]
    assert listed["bytes"] == sum(entry["bytes"] for entry in listed["entries"]) > 0
    cleared = report("cache", "clear", *where)
    assert cleared["freed"] > 0 and cleared["entries"] == [] and (tmp_path / "cache/notes.txt").exists()


def test_the_graph_can_be_printed_after_any_pass(tmp_path):
    text = "(float[2,3] x) => (y) { s = Sigmoid(x)  y = Mul(x, s) }"
    arguments = ["convert", save(parse(text), tmp_path / "m.onnx"), "-o", tmp_path / "m.mlpackage", "--force"]
    first, second = run_command(*arguments, env={"ONEMIL_DUMP": "lower,fuse_activations"}).stderr.split("# after ")[1:]
    assert first.startswith("lower\n") and "%2: float32[2,3] = mul(%0, %1)" in first
    assert second.startswith("fuse_activations\n") and "%1: float32[2,3] = silu(%0)" in second
    assert "# after legalise\n" in run_command(*arguments, env={"ONEMIL_DUMP": "all"}).stderr
    assert run_command(*arguments, env={"ONEMIL_DUMP": "low"}).stderr == ""
