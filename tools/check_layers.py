"""Checks that the folders of src/, and the subfolders of each, include each other only downward."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

# The folders within each folder, lowest first. Those joined by "|" may not include each other, and those joined by "+"
# are one layer. "." is the folder's own files. Where it is left out, they are both the subfolders' shared headers and
# their entry points, so includes may go either way.
ORDER = {
    "": "base kernels ir onnx lower passes coreml exec compile runtime api ort|cli",
    "kernels": ". dense+quantised",
    "lower": "claim|ops",
    "lower/ops": ". layers+quantised image|microsoft|control tensor",
    "passes": ". optimise|padding|precision|legalise",
    "coreml": "compound network|program",
    "coreml/network": ". raise",
    "coreml/program": ". raise",
    "runtime": "cache apple|engines variants",
    "cli": "selftest",
    "api": ". app run decode bench|verify convert explain",
}
INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^">]+)[">]')

Folder = tuple[str, ...]


def place(parent: Folder, name: str) -> tuple[int, str] | None:
    """The level of a folder among its siblings, and its layer."""
    for level, layers in enumerate(ORDER.get("/".join(parent), "").split()):
        for layer in layers.split("|"):
            if name in layer.split("+"):
                return level, layer
    return None


def may_include(own: Folder, other: Folder) -> bool:
    for depth, names in enumerate(zip((*own, "."), (*other, "."))):
        if names[0] != names[1]:
            here, there = (place(own[:depth], name) for name in names)
            return here is None or there is None or here == there or there[0] < here[0]
    return True


def violations(source: Path) -> Iterator[str]:
    for file in sorted(source.rglob("*.[chm]")):
        name, own = file.relative_to(source.parent), file.parent.relative_to(source).parts
        if not own or not all(place(own[:depth], folder) for depth, folder in enumerate(own)):
            yield f"{name}: its folder has no place; add it to ORDER in {Path(__file__).name}"
            continue
        for number, line in enumerate(file.read_text().splitlines(), 1):
            if not (match := INCLUDE.match(line)):
                continue
            header = match[1]
            other = ("api",) if header == "onemil.h" else tuple(header.split("/")[:-1])
            if ".." in other:
                yield f'{name}:{number}: write {header} as "folder/file.h"'
            elif not may_include(own, other):
                yield f"{name}:{number}: {'/'.join(own)}/ may not include {header}, which is not below it"


if __name__ == "__main__":
    sys.exit("\n".join(violations(Path(__file__).resolve().parents[1] / "src")) or 0)
