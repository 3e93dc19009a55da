"""Runs one case folder through the plugin and gives a verdict."""

import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import onnx

from harness.folders import case_difference, expectations
from harness.sessions import cpu_session, place

PLAIN_TYPES = {
    getattr(onnx.TensorProto, name)
    for name in ("FLOAT", "FLOAT16", "DOUBLE", "BOOL", "INT8", "INT16", "INT32", "INT64", "UINT8")
}


class Grade(NamedTuple):
    verdict: str  # whole, split, wrong, error, crash or skipped
    detail: str = ""

    def acceptable_for(self, case: Path) -> bool:
        return self.verdict == "whole" or (self.verdict == "split" and not expectations(case).get("whole", True))


def check_packages_below(folder: Path) -> int:
    """Puts each package and .mlmodel file through coremltools, which raises on a bad one. Returns their number."""
    import check_package  # Importing coremltools takes seconds.

    packages = list(folder.rglob("*.mlpackage"))
    packages += [file for file in folder.rglob("*.mlmodel") if file.parent.name != "com.apple.CoreML"]
    for package in packages:
        check_package.check(package)
    return len(packages)


def grade(
    case: Path,
    options: dict[str, Any],
    tolerance: float | None = None,
    check_packages: bool = False,
    may_emit_nothing: bool = False,
) -> Grade:
    """`may_emit_nothing` is for models that can fold away entirely, and so leave no package to check."""
    expect = expectations(case)
    with tempfile.TemporaryDirectory() as cache:
        placed = place(case / "model.onnx", {"ModelCacheDirectory": cache} | expect.get("options", {}) | options)
        if why := case_difference(placed.session, case, tolerance or expect.get("tolerance")):
            return Grade("wrong", why)
        if check_packages and not check_packages_below(Path(cache)) and placed.partitions and not may_emit_nothing:
            return Grade("error", "no Core ML model in the cache directory")
    return Grade("whole") if placed.whole else Grade("split", str(placed))


def has_plain_tensors(graph: onnx.GraphProto) -> bool:
    return all(value.type.tensor_type.elem_type in PLAIN_TYPES for value in [*graph.input, *graph.output])


def qualifies(case: Path) -> bool:
    """Whether a case of ONNX's suite counts: standard operators on plain tensors, which the CPU provider gets right."""
    graph = onnx.load(case / "model.onnx").graph
    if not has_plain_tensors(graph) or any(node.domain not in ("", "ai.onnx") for node in graph.node):
        return False
    try:
        return not case_difference(cpu_session(case / "model.onnx"), case)
    except Exception:  # ONNX Runtime's errors share no narrower base.
        return False
