"""Follows the guides as a reader would, and checks that each prints what it shows.

A guide's ```sh blocks run in one shell and its ```python blocks in one namespace, in an empty folder and a new
environment on top of PyTorch's. A ```text block shows lines that the block before it must print.
"""

import argparse
import math
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from zoo import store

BLOCK = re.compile(r"^```(sh|python|text)\n(.*?)^```", re.MULTILINE | re.DOTALL)
NUMBER = re.compile(r"(-?\d+(?:\.\d+)?(?:e-\d+)?)")
# It runs in the new environment. Each step comes as a line on standard input, and is answered by its exit status.
FOLLOWER = """
import ast, os, subprocess, sys, traceback
namespace, variables = {}, os.path.abspath(".variables")
for line in sys.stdin:
    language, code = ast.literal_eval(line)
    status = 0
    if language == "sh":
        script = f"touch {variables}; . {variables}; set -ea\\n{code}\\nexport -p > {variables}"
        status = subprocess.run(["sh", "-c", script], stdin=subprocess.DEVNULL).returncode
    else:
        try:
            exec(code, namespace)
        except Exception:
            status = traceback.print_exc() or 1
    print(f"\\n\\0{status}", flush=True)
"""


def agrees(shown: str, printed: str) -> bool:
    """The words must be equal. Rounding differs between processors, so a number may be a little off. A line that
    ends in "..." is shown only in part."""
    if shown.endswith(" ..."):
        shown, printed = shown.removesuffix(" ..."), " ".join(printed.split()[: len(shown.split()) - 1])
    ours, theirs = NUMBER.split(shown.strip()), NUMBER.split(printed.strip())
    numbers = zip(map(float, ours[1::2]), map(float, theirs[1::2]))
    return ours[::2] == theirs[::2] and all(math.isclose(a, b, rel_tol=0.05, abs_tol=0.005) for a, b in numbers)


def create_environment(folder: Path) -> dict[str, str]:
    """With the `onemil` command that the wheel installs."""
    subprocess.run([store.torch_python(), "-m", "venv", "--system-site-packages", folder], check=True)
    (command := folder / "bin/onemil").write_text('#!/bin/sh\nexec python -m onemil "$@"\n')
    command.chmod(0o755)
    path = os.pathsep.join([str(folder / "bin"), str(store.torch_python().parent), os.environ["PATH"]])
    # A wheel would load the system's C++ library first, which may be too old for PyTorch's environment.
    libraries = str(store.torch_python().parents[1] / "lib")
    quiet = {"PYTHONNOUSERSITE": "1", "PIP_DISABLE_PIP_VERSION_CHECK": "1"}
    return os.environ | quiet | {"PATH": path, "LD_LIBRARY_PATH": libraries}


def follow(guide: Path, environment: dict[str, str], folder: str) -> bool:
    pipe, printed, as_shown = subprocess.PIPE, [""], True
    with subprocess.Popen(
        ["python", "-u", "-c", FOLLOWER],
        stdin=pipe,
        stdout=pipe,
        stderr=subprocess.STDOUT,
        cwd=folder,
        env=environment,
        text=True,
    ) as follower:
        assert follower.stdin and follower.stdout
        for language, code in BLOCK.findall(guide.read_text()):
            if language == "text":
                for line in filter(str.strip, code.splitlines()):
                    if not any(agrees(line, other) for other in printed):
                        print(f"{guide.name} shows a line that was not printed: {line}")
                        as_shown = False
                continue
            print(repr((language, code)), file=follower.stdin, flush=True)
            printed = []
            while (line := follower.stdout.readline()) and not line.startswith("\0"):
                printed.append(line)
            print(*printed, sep="", end="", flush=True)
            if line != "\x000\n":
                print(f"This step of {guide.name} failed:\n{code}")
                return False
    return as_shown


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("guides", nargs="*", metavar="GUIDE", help="such as classifier; default: all")
    pages = store.ROOT / "docs/guides"
    guides = [pages / f"{name}.md" for name in parser.parse_args().guides] or sorted(pages.glob("*.md"))
    results = {}
    for guide in guides:
        with tempfile.TemporaryDirectory() as place, tempfile.TemporaryDirectory() as folder:
            results[guide.name] = follow(guide, create_environment(Path(place)), folder)
    for name, passed in results.items():
        print(f"{name}: {'as shown' if passed else 'FAILED'}")
    return int(not all(results.values()))


if __name__ == "__main__":
    sys.exit(main())
