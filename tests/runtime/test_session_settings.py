"""What a session's own settings, and the environment, do to the plugin."""

import json
import os
import threading
import time
import tomllib

import numpy as np
import onnxruntime as ort
import pytest
from packaging.requirements import Requirement

from support import ROOT, assert_close, cpu_session, open_session, parse, random, run_command, run_native, run_python
from support.jobs import save

PRODUCT = parse("(float[256,256] x) => (float[256,256] y) { y = MatMul(x, w) }", w=random(256, 256))
ROWS = parse("(float[n,3] x) => (float[n,3] y) { y = Relu(x) }")
COUNT_THREADS = """
import os, sys, numpy, onnxruntime, onemil
settings = onnxruntime.SessionOptions()
settings.intra_op_num_threads = 1
onemil.register()
session = onemil.InferenceSession(sys.argv[1], settings, Engine="host", **dict(a.split("=") for a in sys.argv[2:]))
before = len(os.listdir("/proc/self/task"))
session.run(None, {"x": numpy.ones((512, 512), "f")})
print(len(os.listdir("/proc/self/task")) - before)
"""


@pytest.mark.skipif(not os.path.isdir("/proc/self/task"), reason="threads are counted in /proc")
@pytest.mark.parametrize(("options", "started"), [([], 0), (["Threads=3"], 2)])
def test_calls_run_on_the_sessions_threads_unless_threads_is_set(tmp_path, options, started):
    model = save(parse("(float[n,n] x) => (float[n,n] y) { y = MatMul(x, x) }"), tmp_path / "model.onnx")
    assert int(run_python("-c", COUNT_THREADS, model, *options).stdout) == started


@pytest.mark.parametrize("threads", [1, 2, 7])
def test_the_sessions_threads_give_the_same_answers(threads):
    settings, feed = ort.SessionOptions(), {"x": random(256, 256)}
    settings.intra_op_num_threads = threads
    assert_close(open_session(PRODUCT, settings, Threads=None).run(None, feed), cpu_session(PRODUCT).run(None, feed))


@pytest.mark.parametrize(("engine", "strict"), [("simulator", 1), ("simulator", 0), ("host", 0)])
def test_terminate_stops_a_call_between_ops(watch, engine, strict):
    steps = " ".join(f"x{n + 1} = MatMul(x{n}, w)" for n in range(200))
    model = parse(f"(float[256,256] x0) => (float[256,256] x200) {{ {steps} }}", w=np.eye(256, dtype="f")[::-1].copy())
    run, feed, options = watch(model, Engine=engine, Strict=strict), {"x0": random(256, 256)}, ort.RunOptions()
    options.log_severity_level = 4

    def toggle():
        while not stopped.wait(0.002):
            options.terminate = not options.terminate

    stopped, deadline = threading.Event(), time.monotonic() + 60
    threading.Thread(target=toggle, daemon=True).start()
    while not stopped.is_set():  # ONNX Runtime itself stops the calls that begin with the flag set.
        assert time.monotonic() < deadline, "no call was stopped inside the partition"
        try:
            run.session.run(None, feed, options)
        except Exception as error:
            if "onemil: " in str(error) and "told to terminate" in str(error):
                stopped.set()
    assert_close(run.session.run(None, feed)[0], feed["x0"])
    assert not run.partition.get("cpu_calls") and not watch.warnings()


def test_the_environment_gives_defaults(watch, monkeypatch):
    report = watch.folder / "a report.json"
    monkeypatch.setenv("ONEMIL_OPTIONS", f" Precision=fp16\tDims=n=4,8  Target=ios16 ReportFile='{report}' ")
    watch(ROWS, Target="ios18", ReportFile=None).close()
    (partition,) = json.loads(report.read_text())["partitions"]
    assert (partition["precision"], partition["target"], len(partition["variants"])) == ("fp16", "ios18", 2)


def test_a_flag_replaces_a_default_list(tmp_path):
    source = save(ROWS, tmp_path / "model.onnx")
    for flags, rows in ([], 4), (["--dim", "n=5"], 5):
        done = run_command(
            "convert", source, "-o", tmp_path / f"{rows}.mlpackage", *flags, env={"ONEMIL_OPTIONS": "Dims=n=4"}
        )
        assert f"[{rows},3]" in done.stdout


@pytest.mark.parametrize(
    ("text", "words"), [("fp16", "not Name=Value"), ("A='b", "not closed"), ("Engine=x", "simulator")]
)
def test_a_wrong_default_names_the_variable(monkeypatch, text, words):
    monkeypatch.setenv("ONEMIL_OPTIONS", text)
    with pytest.raises(Exception, match=f"ONEMIL_OPTIONS.*{words}"):
        open_session(ROWS)
    assert words in run_command("cache", status=2).stderr


def test_onnx_runtime_is_loaded_without_its_telemetry(tmp_path, monkeypatch):
    """Each stand-in for ONNX Runtime tells what it finds when it is loaded."""
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY")
    (tmp_path / "onnxruntime.py").write_text("import os; raise SystemExit(os.environ.get('ORT_DISABLE_TELEMETRY'))")
    assert run_python("-c", "import onemil; onemil.register()", cwd=tmp_path, status=1).stderr == "1\n"

    code = '__attribute__((constructor)) void tell(void) { printf("disabled: %s", getenv("ORT_DISABLE_TELEMETRY")); }'
    run_native(
        *["cc", "-shared", "-fPIC", "-include", "stdio.h", "-include", "stdlib.h", "-xc", "-", "-o"],
        tmp_path / "ort.so",
        input=code,
    )
    done = run_command("verify", save(PRODUCT, tmp_path / "model.onnx"), "--ort", tmp_path / "ort.so", status=1)
    assert "disabled: 1" in done.stderr


@pytest.mark.parametrize(
    ("system", "machine", "kernel", "wanted"),
    [
        ("linux", "x86_64", "#1 SMP Debian 6.1.0-18", True),
        ("darwin", "arm64", "Darwin Kernel Version 23.0.0: Fri", True),
        ("darwin", "arm64", "Darwin Kernel Version 22.6.0: Fri", False),
        ("darwin", "x86_64", "Darwin Kernel Version 24.1.0: Fri", False),
    ],
)
def test_onnx_runtime_is_required_only_where_it_has_wheels(system, machine, kernel, wanted):
    requirements = map(Requirement, tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"])
    (marker,) = (each.marker for each in requirements if each.name == "onnxruntime")
    assert marker.evaluate({"sys_platform": system, "platform_machine": machine, "platform_version": kernel}) == wanted


def test_without_onnx_runtime_only_the_plugin_is_missing(tmp_path):
    script = """if True:
        import sys, numpy, onemil
        sys.modules["onnxruntime"] = None
        print(onemil.Model(sys.argv[1]).predict({"x": numpy.ones((1, 3), "f")})["y"].sum())
        onemil.InferenceSession(sys.argv[1])"""
    done = run_python("-c", script, save(ROWS, tmp_path / "model.onnx"), status=1)
    assert done.stdout == "3.0\n" and "needs ONNX Runtime 1.24" in done.stderr and "onemil.Model" in done.stderr
