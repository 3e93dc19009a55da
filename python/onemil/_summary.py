"""What `onemil exec --summary` says: for each model, what served its calls, and what to change."""

import json
import os
import shlex
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

Report = dict[str, Any]


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


def _served(reports: list[Report]) -> str:
    calls: dict[str, int] = defaultdict(int)
    for report in reports:
        for part in report["partitions"]:
            calls[report["engine"]] += part["calls"] - part["host_calls"]
            calls["host"] += part["host_calls"]
            calls["the CPU provider"] += part.get("cpu_calls", 0)
    shares = ", ".join(f"{number} on {engine}" for engine, number in calls.items() if number)
    return f"{_count(sum(calls.values()), 'call')}: {shares}" if shares else "no calls"


def _advice(path: str, reports: list[Report]) -> Iterator[str]:
    explain = f"`onemil explain {shlex.quote(path) if path else 'MODEL'}` says why"
    parts = [part for report in reports if report["engine"] != "host" for part in report["partitions"]]
    pieces = max(len(report["partitions"]) for report in reports)
    if pieces != 1:
        yield f"It splits into {pieces} partitions; {explain}." if pieces else f"onemil takes none of it; {explain}."
    variants = [variant for part in parts for variant in part["variants"]]
    causes = [each.get(key) for each in parts + variants for key in ("cpu_cause", "retreat")]
    if cause := next(filter(None, causes), None):
        yield f"Not all ran as asked: {cause}."
    waiting = [variant for variant in variants if variant["host_calls"] and "retreat" not in variant]
    if sum(variant["host_calls"] for variant in waiting) > 0.1 * sum(part["calls"] for part in parts):
        shapes = len({variant["inputs"] for variant in waiting})
        yield (
            f"host served {_count(shapes, 'shape')} that had no program yet, such as {waiting[-1]['inputs']}. "
            "Name the sizes with -O Dims=..., or compile each at once with -O Strict=1."
        )


def summarise(folder: Path) -> Iterator[str]:
    """Each session has left NAME.model, with its model's path, and NAME.json if it started."""
    models: dict[str, list[Report]] = defaultdict(list)
    for file in sorted(folder.glob("*.json")):
        if text := file.read_text():
            models[os.fsdecode(file.with_suffix(".model").read_bytes())].append(json.loads(text))
    if not models:
        yield "onemil: the program opened no ONNX Runtime session"
    for path, reports in sorted(models.items()):
        name = os.path.basename(path) or "models given as bytes"
        yield f"onemil: {name}: {_count(len(reports), 'session')}, {_served(reports)}"
        yield from (f"  {line}" for line in _advice(path, reports))
    parts = [part for reports in models.values() for report in reports for part in report["partitions"]]
    if any((part["format"], part["precision"]) == ("MLProgram", "fp32") for part in parts):
        yield "onemil: float32 runs on the CPU and the GPU only. For the Neural Engine, add -O Precision=fp16."
