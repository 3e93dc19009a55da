"""Programs that know nothing of onemil, under `register`, `install` and `exec`. Each runs in a process of its own."""

import json
import signal
import sys
import textwrap

import pytest

from support import BUILD, ENGINE, ROOT, parse, random, run_python
from support.jobs import save

OURS = "OnemilExecutionProvider"
PRELUDE = """
import json, warnings, numpy, onnxruntime as ort
from onnxruntime import InferenceSession
warnings.simplefilter("error")
CPU = ["CPUExecutionProvider"]
def first(session):
    assert session.run(None, {"x": numpy.zeros((2, 3), "f")})[0].shape == (2, 3)
    return session.get_providers()[0]
def partition(name="report.json"):
    return json.load(open(name))["partitions"][-1]
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    save(parse("(float[2,3] x) => (float[2,3] y) { y = Add(x, w) }", w=random(3)), tmp_path / "model.onnx")
    save(parse("(float[n,3] x) => (float[n,3] y) { y = Sin(x) }"), tmp_path / "rows.onnx")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ONEMIL_OPTIONS", f"Engine={ENGINE}")
    return tmp_path


def write(code, name="program.py"):
    with open(name, "w") as file:
        file.write(PRELUDE + textwrap.dedent(code))
    return name


def printed(code, *before, **options):
    return run_python(*before, write(code), **options).stdout.split()


def execute(*words, **options):
    return run_python("-m", "onemil", "exec", *words, **options)


def test_a_registered_plugin_can_be_named():
    assert printed("""
        import onemil
        onemil.register(), onemil.register()
        print(first(InferenceSession("model.onnx", providers=onemil.get_ep_names())))
        print(first(InferenceSession("model.onnx", providers=CPU)))
    """) == [OURS, "CPUExecutionProvider"]


@pytest.mark.parametrize("release", ["ort.__version__", "'1.24.0'"], ids=["by name", "by device"])
def test_install_reaches_every_way_of_opening_a_session(release):
    assert printed(f"""
        class Theirs(InferenceSession):
            def __init__(self):
                super().__init__(path_or_bytes="model.onnx", providers=["CUDAExecutionProvider", *CPU])
        import onemil
        ort.__version__ = {release}
        onemil.install(), onemil.install(Precision="fp16", ReportFile="report.json")
        shared, changed = ort.SessionOptions(), InferenceSession("model.onnx")
        changed.set_providers(CPU)
        sessions = [
            Theirs(),
            changed,
            ort.InferenceSession(open("model.onnx", "rb").read(), None, CPU, [{{}}]),
            *(InferenceSession(name, shared, providers=CPU) for name in ("model.onnx", "rows.onnx")),
            InferenceSession("model.onnx", changed.get_session_options()),
        ]
        print(*map(first, sessions), partition()["precision"])
        first(onemil.InferenceSession("model.onnx", ReportFile="own.json", Precision="fp32"))
        print(partition("own.json")["precision"])
    """) == [*[OURS] * 6, "fp16", "fp32"]


def test_options_for_the_built_in_provider_carry_over(monkeypatch):
    monkeypatch.setenv("ONEMIL_OPTIONS", f"Engine={ENGINE} ReportFile=report.json MLComputeUnits=CPUAndGPU")
    assert printed("""
        import onemil
        shared, COREML = ort.SessionOptions(), "CoreMLExecutionProvider"
        def show(*providers):
            first(InferenceSession("model.onnx", shared, *providers))
            print(partition()["format"], partition()["variants"][0]["compute_units"])
        onemil.install()
        show([(COREML, {"ModelFormat": "NeuralNetwork", "MLComputeUnits": "CPUOnly", "device_id": 0}), *CPU])
        show([*CPU, COREML], [{}, {"flags": "COREML_FLAG_USE_CPU_ONLY"}])
        show([COREML])
        onemil.install(modelformat="MLProgram")
        show([(COREML, {"ModelFormat": "NeuralNetwork"})])
    """) == ["NeuralNetwork", "CPUOnly", "MLProgram", "CPUOnly", *["MLProgram", "CPUAndGPU"] * 2]


def test_settings_that_a_plugin_cannot_honour_keep_their_providers(folder):
    done = execute(
        write("""
        warnings.simplefilter("always")
        saving, replacing = ort.SessionOptions(), ort.SessionOptions()
        saving.optimized_model_filepath = "optimised.onnx"
        replacing.add_initializer("w", fives := ort.OrtValue.ortvalue_from_numpy(numpy.full(3, 5, "f")))
        print(first(InferenceSession("model.onnx", saving, CPU)))
        print(InferenceSession("model.onnx", replacing, CPU).run(None, {"x": numpy.zeros((2, 3), "f")})[0].sum())
    """)
    )
    assert done.stdout.split() == ["CPUExecutionProvider", "30.0"] and (folder / "optimised.onnx").exists()
    assert "optimized_model_filepath" in done.stderr and "add_initializer" in done.stderr


WORKERS = """
    import multiprocessing, subprocess, sys
    def work(_=None):
        session = InferenceSession("model.onnx", providers=CPU)
        return first(session), partition()["precision"]
    if __name__ == "__main__":
        if sys.argv[1:] == ["install"]:
            import onemil
            onemil.install(Precision="fp16", ReportFile="report.json")
        for method in "spawn", "forkserver", "fork":
            with multiprocessing.get_context(method).Pool(1) as pool:
                print(*pool.apply(work), flush=True)
        subprocess.run([sys.executable, "-c", "import program; print(*program.work())"], check=True)
"""


@pytest.mark.parametrize("how", ["install", "exec"])
def test_workers_follow(how):
    program = write(WORKERS)
    done = (
        run_python(program, how)
        if how == "install"
        else execute("-OPrecision=fp16", "-O", "ReportFile=report.json", program)
    )
    assert done.stdout.split() == [OURS, "fp16"] * 4


@pytest.mark.parametrize("flags", [[], ["--summary"]])
@pytest.mark.parametrize("target", [["plain.py"], ["-m", "plain"], ["plain-command"]], ids=" ".join)
def test_exec_leaves_the_rest_of_a_program_alone(folder, target, flags):
    code = "import sys; print(__name__, sys.argv[1:], input(), 'onemil' in sys.modules, sys.customised); sys.exit(7)"
    (folder / "plain.py").write_text(code)
    (folder / "bin").mkdir()
    (command := folder / "bin/plain-command").write_text(f"#!{sys.executable}\n{code}")
    command.chmod(0o755)
    (folder / "bin/sitecustomize.py").write_text("import sys; sys.customised = True")
    env = {"PYTHONPATH": f"{BUILD / 'python'}:{folder / 'bin'}", "PATH": folder / "bin"}
    done = execute(*flags, *target, "-O", "a b", "--summary", "-m", input="typed", env=env, status=7)
    assert done.stdout == "__main__ ['-O', 'a b', '--summary', '-m'] typed False True\n"
    assert ("opened no ONNX Runtime session" in done.stderr) == bool(flags)


def test_the_summary_says_what_to_change():
    program = write("""
        import os, signal
        session = InferenceSession("rows.onnx", providers=CPU)
        for rows in 2, 3, 4:
            session.run(None, {"x": numpy.zeros((rows, 3), "f")})
        os.kill(os.getpid(), signal.SIGKILL)
    """)
    lines = execute("--summary", "-O", "Warmup=background", program, status=128 + signal.SIGKILL).stderr
    assert "rows.onnx: 1 session, 3 calls: " in lines and " on host" in lines
    assert "-O Strict=1" in lines and "-O Precision=fp16" in lines
    advised = execute("--summary", "-O", "Strict=1", "-O", "Precision=fp16", program, status=None).stderr
    assert advised == f"onemil: rows.onnx: 1 session, 3 calls: 3 on {ENGINE}\n"


@pytest.mark.parametrize(
    ("words", "message"),
    [([], "name the program"), (["absent.py"], "neither a file nor"), (["-O", "Engine=x", "model.onnx"], "simulator")],
)
def test_exec_refuses_wrong_usage(words, message):
    assert message in execute(*words, status=2).stderr


def test_a_third_party_client_with_workers(folder):
    """Google's Magika, with the pretrained model in its wheel, names the CPU provider in its own code."""
    (folder / "identify.py").write_text(
        textwrap.dedent("""
        import concurrent.futures, json, multiprocessing, sys
        from magika import Magika
        def identify(paths):
            return [(str(each.output.label), each.score) for each in map(Magika().identify_path, paths)]
        if __name__ == "__main__":
            with concurrent.futures.ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
                print(json.dumps(sum(pool.map(identify, [sys.argv[1:3], sys.argv[3:]]), [])))
    """)
    )
    files = [ROOT / name for name in ("README.md", "src/cli/main.c", "tests/conftest.py", "CMakeLists.txt")]
    want = json.loads(run_python("identify.py", *files).stdout)
    done = execute("--summary", "-O", "Strict=1", "identify.py", *files)
    assert json.loads(done.stdout) == [[label, pytest.approx(score, abs=1e-4)] for label, score in want]
    assert f"model.onnx: 2 sessions, 4 calls: 4 on {ENGINE}\n" in done.stderr
