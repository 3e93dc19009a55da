"""Runs clang-tidy, on all cores, over the C files of a configured build.

Usage: run_clang_tidy.py BUILD [REGEX]
"""

import json
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

GCC_ONLY = " -mstringop-strategy=libcall"


def main(build: str, pattern: str = "") -> int:
    def tidy(file: str) -> bool:
        result = subprocess.run(["clang-tidy", "--quiet", "-p", folder, file], capture_output=True, text=True)
        if result.returncode:
            print(result.stdout or result.stderr, end="", flush=True)
        return result.returncode == 0

    commands = Path(build, "compile_commands.json").read_text().replace(GCC_ONLY, "")
    files = {entry["file"] for entry in json.loads(commands)}
    chosen = sorted(file for file in files if file.endswith(".c") and re.search(pattern, file))
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(os.cpu_count()) as pool:
        Path(folder, "compile_commands.json").write_text(commands)
        clean = sum(pool.map(tidy, chosen))
    print(f"clang-tidy: {clean} of {len(chosen)} files are clean")
    return int(not chosen or clean < len(chosen))


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if len(sys.argv) in (2, 3) else __doc__)
