"""Converts a graph once, for whole ranges of sizes, and runs the one package at the sizes of every call."""

import random
import re
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx

import onemil
from differential.graph import Graph
from differential.verdict import TARGETS, Options, Verdict, one_line
from harness.sessions import ENGINE


def configurations(graph: Graph, rng: random.Random) -> list[Options]:
    """Each option is a flag of `onemil convert`."""
    return [{"target": rng.choice(TARGETS)} | ({"precision": "fp16"} if "half" in graph.traits else {})]


def size_flags(graph: Graph) -> list[str]:
    return [f"--dim={name}={low}:{high}" for name, (low, high) in graph.ranges.items()]


def flags(graph: Graph, options: Options, sizes: Callable[[Graph], list[str]] = size_flags) -> list[str]:
    return [*sizes(graph), *(f"--{flag}={value}" for flag, value in options.items())]


def reason(refusal: str) -> str:
    """Without the names, numbers and remedy that would make each refusal one of a kind."""
    cause = re.sub(r"^.*(?=: \w+ '\w+': )|^.*=[\d:]+(?=: )|(, which fails at|;).*", "", refusal).removeprefix(": ")
    cause = re.sub(r"needs .*?(?=, since|$)", "needs other sizes", cause)
    return re.sub(r"\d+", "N", re.sub(r" '[^']*'|\[[^]]*\]", "", cause))


Predictor = Callable[[dict[str, np.ndarray]], list[np.ndarray]]


def open_package(package: Path) -> Predictor:
    model = onemil.Model(package, Engine=ENGINE, Strict=1, Threads=1, ModelCacheDirectory=package.parent)
    return lambda feed: list(model.predict(feed).values())


def judge(
    graph: Graph,
    options: Options,
    sizes: Callable[[Graph], list[str]] = size_flags,
    opener: Callable[[Path], Predictor] = open_package,
) -> Verdict:
    with tempfile.TemporaryDirectory(prefix="onemil-") as folder:
        source, package = Path(folder, "model.onnx"), Path(folder, "model.mlpackage")
        onnx.save(graph.model, source)
        command = ["onemil", "convert", str(source), "-o", str(package), "--json", *flags(graph, options, sizes)]
        done = subprocess.run(command, capture_output=True, text=True, errors="replace")
        if done.returncode:
            said = one_line(done.stderr).removeprefix("onemil: error: ")
            if done.returncode == 1 and done.stdout and "please report" not in said:  # It has listed obstacles.
                return Verdict("refused", said)
            return Verdict("failed", f"convert ended with status {done.returncode}: {said}")
        try:
            predict = opener(package)
        except (ValueError, RuntimeError, OSError) as error:
            return Verdict("failed", one_line(error))
        for call in graph.calls:
            try:
                got = predict(graph.feed(call))
            except (ValueError, RuntimeError) as error:
                return Verdict("failed", f"{graph.describe_call(call)}: {one_line(error)}")
            if why := graph.difference(call, got, half=options.get("precision") == "fp16"):
                return Verdict("failed", why)
    return Verdict("right")
