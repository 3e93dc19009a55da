"""Checks that each folder of src/ includes only its own headers and those of the folders below it."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

# Lowest first. Folders on one level may not include each other.
LEVELS = ["base", "kernels", "ir", "onnx", "lower", "passes", "coreml", "exec", "compile", "runtime", "api", "ort cli"]
LEVEL = {folder: level for level, folders in enumerate(LEVELS) for folder in folders.split()}
INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^">]+)[">]')


def violations(source: Path) -> Iterator[str]:
    for file in sorted(source.rglob("*.[chm]")):
        name = file.relative_to(source.parent)
        own = name.parts[1]
        if own not in LEVEL:
            yield f"{name}: '{own}' has no level; add it to LEVELS in {Path(__file__).name}"
            continue
        for number, line in enumerate(file.read_text().splitlines(), 1):
            if not (match := INCLUDE.match(line)):
                continue
            header = match[1]
            folder = "api" if header == "onemil.h" else header.partition("/")[0]
            if ".." in header.split("/"):
                yield f'{name}:{number}: write {header} as "folder/file.h"'
            elif folder != own and LEVEL.get(folder, -1) >= LEVEL[own]:
                yield f"{name}:{number}: {own}/ may not include {header}, which is not below it"


if __name__ == "__main__":
    sys.exit("\n".join(violations(Path(__file__).resolve().parents[1] / "src")) or 0)
