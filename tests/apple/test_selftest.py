"""`onemil selftest`."""

import getpass
import json
import signal
import socket
import subprocess
import time

import pytest

from support import COMMAND, native_environment, run_command, run_python
from support.tables import EMITTED

UNITS = {"CPUOnly", "CPUAndGPU", "CPUAndNeuralEngine", "ALL"}


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch, temporary_folder):
    monkeypatch.chdir(tmp_path)


def selftest(*words, status=0, engine="coreml", **options):
    done = run_command("selftest", *words, "--engine", engine, status=status, **options)
    with open("onemil-selftest.json") as file:
        return done.stdout, json.load(file)


def test_it_passes_on_the_simulator_and_tries_all_that_we_emit(temporary_folder):
    text, report = selftest(engine="simulator")
    assert not report["failures"] and f"{len(report['trials'])} trials passed on the engine 'simulator'" in text
    for model_format, ops in EMITTED.items():
        trials = [
            each for each in report["trials"] if (each["file"] == "NeuralNetwork") == (model_format != "MLProgram")
        ]
        assert ops - {op for trial in trials for op in trial["ops"]} == set(), "add a row to selftest/probes.c"
    assert not list(temporary_folder.iterdir())


@pytest.mark.parametrize(
    "prefix", ["cos", "flexible_range", "weights_palette4", "classifier", "image", "capacity_functions", "state"]
)
def test_it_passes_on_each_compute_unit(standin, prefix):
    _, report = selftest(prefix)
    assert not report["failures"] and {trial["compute_units"] for trial in report["trials"]} == UNITS


def test_it_reports_the_machine_and_the_plan(standin):
    standin.pose(chip="M9", release="15.0", machine="Mac99,1")
    text, report = selftest("relu")
    assert (report["chip"], report["os_release"], report["target"]) == ("M9", "15.0", 18) and "A15.0" in report[
        "os_build"
    ]
    plans = {(trial["file"], trial["compute_units"]): trial["plan"] for trial in report["trials"]}
    assert {"op": "relu", "device": "GPU", "predicted": "NeuralEngine"} in plans["fp16", "ALL"]
    assert {"op": "conv", "device": "NeuralEngine", "predicted": "NeuralEngine"} in plans["fp16", "ALL"]
    assert {step["predicted"] for step in plans["fp32", "CPUAndGPU"]} == {"GPU"} and "where onemil predicted" in text


@pytest.mark.parametrize(
    ("fault", "step", "words"),
    [
        ({"output": "wrong"}, "run", "differs"),
        ({"die": "predict"}, "run", "died of signal 9"),
        ({"raise": "load"}, "run", "raised an exception"),
        ({"die": "plan"}, "plan", "died of signal 9"),
    ],
    ids=str,
)
def test_it_names_the_op_and_the_unit(standin, temporary_folder, fault, step, words):
    standin.pose(op="sinh", on="CPUAndGPU", **fault)
    text, report = selftest("sin", status=1)
    found = [(each["probe"], each["compute_units"], each["step"], each["suspects"]) for each in report["failures"]]
    assert found == [("sinh", "CPUAndGPU", step, ["sinh"])] * 2 and words in report["failures"][0]["message"]
    assert "Suspect ops (fp16, CPUAndGPU): sinh\n" in text and not list(temporary_folder.iterdir())


def test_a_decoder_that_goes_wrong_is_found(standin):
    standin.pose(op="slice_update", output="wrong", on="CPUAndNeuralEngine")
    _, report = selftest("state_prefill", status=1)
    (failure,) = report["failures"]
    assert "prefill differs with 0 tokens in the cache" in failure["message"]


def test_an_op_that_other_probes_need_is_blamed_alone(standin):
    standin.pose(op="conv", output="wrong", on="CPUAndGPU")
    text, report = selftest("con", status=1)
    assert "Suspect ops (fp32, CPUAndGPU): conv\n" in text and "concat" in {
        each["probe"] for each in report["failures"]
    }


def test_the_report_holds_nothing_personal(standin, tmp_path):
    (home := tmp_path / "Jo Doe").mkdir()
    standin.pose(op="relu", refuse="compile")
    _, report = selftest("relu", status=1, env={"TMPDIR": home, "HOME": home})
    text = json.dumps(report)
    assert "told to refuse to compile PATH" in text
    assert not [word for word in ("Doe", "/", f'"{getpass.getuser()}"', f'"{socket.gethostname()}"') if word in text]


@pytest.mark.parametrize(("macos", "files", "target"), [("12.0", 1, 0), ("13.0", 3, 16)])
def test_an_older_system_gets_what_it_can_run(standin, macos, files, target):
    standin.pose(macos)
    _, report = selftest("relu")
    assert (len({trial["file"] for trial in report["trials"]}), report["target"]) == (files, target)


def test_it_runs_from_the_python_package_and_replaces_only_its_own_report(tmp_path):
    for _ in range(2):
        done = run_python("-m", "onemil", "selftest", "relu", "--json", "-o", "mine.json")
        assert json.loads(done.stdout) == json.loads((tmp_path / "mine.json").read_text())
    (tmp_path / "mine.json").write_text("{}")
    assert "no earlier report" in run_command("selftest", "-o", "mine.json", status=1).stderr
    assert "no probe" in run_command("selftest", "nothing", status=2).stderr


def test_a_signal_leaves_nothing(tmp_path, temporary_folder):
    with subprocess.Popen([COMMAND, "selftest"], env=native_environment(), stderr=subprocess.DEVNULL) as process:
        while not list(temporary_folder.iterdir()):
            assert process.poll() is None
            time.sleep(0.005)
        process.terminate()
    assert process.returncode == -signal.SIGTERM and list(tmp_path.rglob("*")) == [temporary_folder]
