"""The project's own cases. Those that are stored as recipes become folders under build/cases when first asked for."""

import hashlib
import tempfile
from collections.abc import Callable
from functools import cache
from pathlib import Path

import onnx

from harness import core_cases, node_cases, skeletons

ROOT = Path(__file__).resolve().parents[2]
STORED = ROOT / "tests/cases"
SETS = ("core", "reports", "zoo")


@cache
def names(kind: str) -> tuple[str, ...]:
    """The cases in one of SETS. A name is `set/case`."""
    if kind == "core":
        found = list(core_cases.CASES)
    elif kind == "zoo":
        found = [name for archive in (STORED / kind).glob("*.tar.xz") for name in skeletons.names(archive)]
    else:
        found = [model.parent.name for model in (STORED / kind).glob("*/model.onnx")]
    return tuple(f"{kind}/{name}" for name in sorted(found))


def _generated(name: str, sources: list[Path], write: Callable[[Path], None]) -> Path:
    digest = hashlib.sha256(b"".join(source.read_bytes() for source in sources)).hexdigest()
    folder = ROOT / "build/cases" / digest[:12] / name
    if not folder.is_dir():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            write(Path(scratch, name))
            try:
                Path(scratch, name).rename(folder)
            except OSError:
                if not folder.is_dir():  # Otherwise another test process got there first.
                    raise
    return folder


def case(name: str) -> Path:
    """The folder of a case such as "zoo/bert-tiny-dynamo". Do not write in it."""
    kind, _, short = name.partition("/")
    if kind == "core":
        return _generated(short, [Path(core_cases.__file__)], core_cases.write)
    if kind == "zoo":
        archive = STORED / kind / f"{short.partition('-')[0]}.tar.xz"
        return _generated(short, [archive, Path(skeletons.__file__)], lambda folder: skeletons.unpack(archive, folder))
    return STORED / name


def node_suite() -> Path:
    """The folder of the installed onnx package's node tests. Do not write in it."""
    return _generated(f"onnx-{onnx.__version__}-node", [Path(node_cases.__file__)], node_cases.write)
