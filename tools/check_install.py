"""Installs onemil as users do, in new environments outside the checkout, and uses the command and the plugin there.

Usage: check_install.py WHEEL. It tries that wheel and the last commit (git+file://), each with the newest
ONNX Runtime and with the oldest that onemil supports.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import venv
import zipfile
from pathlib import Path

import numpy as np

from harness import fixtures
from harness.compare import first_difference
from harness.folders import data_sets, load_feed, load_tensors
from harness.sessions import cpu_session

OLDEST_RUNTIME = "onnxruntime==1.24.*"
WHEEL_CONTENTS = ("onemil/py.typed", "onemil/bin/onemil", "licenses/LICENSE", "licenses/NOTICE")
USE_PLUGIN = """
import numpy as np, onnxruntime as ort, onemil
settings = ort.SessionOptions()
settings.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
session = onemil.InferenceSession("case/model.onnx", settings, Strict=1)
np.savez("outputs.npz", *session.run(None, dict(np.load("feed.npz"))))
print("onemil", onemil.__version__, "on ONNX Runtime", ort.__version__)
"""
THEIR_PROGRAM = """
from onnxruntime import InferenceSession
session = InferenceSession("case/model.onnx", providers=["CPUExecutionProvider"])
assert session.get_providers()[0] == "OnemilExecutionProvider"
"""


def run(folder: Path, program: str, *arguments: str | Path) -> str:
    """Runs a program of the environment in `folder`, out of reach of the checkout and its build."""
    environment = {k: v for k, v in os.environ.items() if k != "PYTHONPATH" and not k.startswith("ONEMIL_")}
    paths = [path for path in environment["PATH"].split(os.pathsep) if not Path(path).is_relative_to(fixtures.ROOT)]
    environment |= {"XDG_CACHE_HOME": str(folder / "cache"), "PATH": os.pathsep.join(paths)}
    command = [folder / "venv/bin" / program, *arguments]
    return subprocess.run(command, cwd=folder, env=environment, check=True, stdout=subprocess.PIPE, text=True).stdout


def use(folder: Path) -> str:
    data_set = data_sets(folder / "case")[0]
    want = load_tensors(data_set, "output")
    run(folder, "onemil", "convert", "case/model.onnx", "-o", "model.mlpackage", "--force")
    run(folder, "onemil", "run", "model.mlpackage", "--data", data_set, "-o", folder / "out")
    run(folder, "onemil", "verify", "case/model.onnx")  # With no data, it must find the installed ONNX Runtime.
    run(folder, "onemil", "selftest", "relu")
    (folder / "theirs.py").write_text(THEIR_PROGRAM)
    run(folder, "onemil", "exec", "theirs.py")
    versions = run(folder, "python", "-c", USE_PLUGIN).strip()
    answers = {
        "command": [np.load(folder / f"out/output_{k}.npy") for k in range(len(want))],
        "plugin": list(np.load(folder / "outputs.npz").values()),
    }
    for front, got in answers.items():
        if why := first_difference(got, want):
            sys.exit(f"{versions}: the {front} is wrong: {why}")
    shutil.rmtree(folder / "out")
    return versions


def check(source: str) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        case = shutil.copytree(fixtures.case("zoo/bert-tiny-dynamo"), folder / "case")
        feed = load_feed(cpu_session(case / "model.onnx"), data_sets(case)[0])
        np.savez(folder / "feed.npz", allow_pickle=False, **feed)
        venv.create(folder / "venv", with_pip=True)
        for requirement in (source, OLDEST_RUNTIME):
            run(folder, "pip", "install", "--quiet", "--disable-pip-version-check", requirement)
            print(f"ok  {source}: {use(folder)}", flush=True)


def main(wheel: Path) -> None:
    names = zipfile.ZipFile(wheel).namelist()
    if missing := [wanted for wanted in WHEEL_CONTENTS if not any(name.endswith(wanted) for name in names)]:
        sys.exit(f"{wheel} lacks {', '.join(missing)}")
    check(str(wheel.resolve()))
    check(f"git+{fixtures.ROOT.as_uri()}")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
