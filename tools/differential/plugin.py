"""Runs a graph through the plugin: in each format and on the host engine, with and without ONNX Runtime's optimiser."""

import random
import re
import tempfile
from itertools import cycle
from pathlib import Path

import numpy as np
import onnxruntime as ort

from differential.graph import Graph, Step
from differential.verdict import TARGETS, Options, Verdict, one_line
from harness.compare import first_difference
from harness.sessions import cpu_session, place, quiet_settings

LEVELS = {
    "none": ort.GraphOptimizationLevel.ORT_DISABLE_ALL,
    "basic": ort.GraphOptimizationLevel.ORT_ENABLE_BASIC,
    "extended": ort.GraphOptimizationLevel.ORT_ENABLE_EXTENDED,
    "all": ort.GraphOptimizationLevel.ORT_ENABLE_ALL,
}
# `host` then gives the right answer, but a device has no such check: the compiler had to foresee it. Only integers that
# are made from floats are bounded after the program has run, and there the simulator is bound to be first.
CAUGHT_BY_SIMULATOR = re.compile(r"the int32 result -?\d+ is beyond \d+")
AT_RISK = re.compile(r"(\w+) '\w*': with these inputs it may reach")  # A bound may be far above the true values.
Answers = list[list[np.ndarray]] | str  # by call, or an error


def dims(graph: Graph, rng: random.Random) -> str:
    """Ranges or lists, perhaps for only some names. Every combination in lists must be one that the model accepts."""
    any_combination = "sized" in graph.traits and not graph.dimensions.tied
    form = rng.choice(("{0}:{2}", "{0}:{2}", "{1},{2}" if any_combination else "{1}", "{1}"))
    spelled: list[str] = []
    for name, (low, high) in graph.ranges.items():
        low, high = (low, high) if low < high else (max(1, low - 1), high + 2)
        if (size := graph.named_sizes[name]) and len(spelled) < 3 and rng.random() < 0.9:
            spelled.append(f"{name}=" + form.format(low, size, high))
    return ";".join(spelled)


def configurations(graph: Graph, rng: random.Random) -> list[Options]:
    """The first is an ML Program. Large integers need the default, in which `host` stands behind the program."""
    program = {"Target": rng.choice(TARGETS), "FuseAttention": "1"}
    program |= {"Precision": "fp16"} if "half" in graph.traits else {}
    chosen = [program, {"ModelFormat": "NeuralNetwork"}, {"Engine": "host"}]
    if rng.random() < 0.7 and (sizes := dims(graph, rng)):
        program["Dims"] = sizes
    for options in chosen:
        options["Optimiser"] = rng.choice(("none", "none", "none", "basic", "extended", "all"))
        if "large" in graph.traits:
            options["Strict"] = "0"
    return chosen


def cpu_answers(graph: Graph, level: str) -> Answers:
    settings = quiet_settings()
    settings.graph_optimization_level = LEVELS[level]
    try:
        session = cpu_session(graph.model, settings)
        return [session.run(None, graph.feed(call)) for call in graph.calls]
    except Exception as error:  # ONNX Runtime's errors share no narrower base.
        return one_line(error)


def makes_integers_from_floats(step: Step) -> bool:
    """Such a call is judged by a hidden output after it has run, so the simulator sees its overflow first."""
    if step.node.op_type in ("MatMulInteger", "ConvInteger"):  # which Core ML computes in floats
        return True
    return step.node.op_type.startswith("Cast") and step.reads[0].is_float and step.results[0].value.dtype.kind in "iu"


def plugin_answers(graph: Graph, options: Options) -> Answers:
    """Unless Strict, the calls are made twice, since a shape is served by `host` until it is seen again."""
    options = dict(options)
    level, rounds = LEVELS[options.pop("Optimiser", "none")], 2 if options.get("Strict") == "0" else 1
    if sizes := [entry for entry in options.pop("Dims", "").split(";") if entry.split("=")[0] in graph.named_sizes]:
        options["Dims"] = ";".join(sizes)  # A graph that is being shrunk loses names.
    with tempfile.TemporaryDirectory(prefix="onemil-", ignore_cleanup_errors=True) as cache:  # a load may be under way
        report = Path(cache, "report.json")
        if rounds > 1 and not any(map(makes_integers_from_floats, graph.steps)):
            options["ReportFile"] = str(report)
        try:
            placed = place(graph.model, {"ModelCacheDirectory": cache, "Threads": "1"} | options, level)
            if not placed.whole and not graph.may_split:
                return f"not whole: {placed}"
            answers = [placed.session.run(None, graph.feed(call)) for call in [*graph.calls] * rounds]
        except Exception as error:
            return one_line(error)
        caught = report.exists() and CAUGHT_BY_SIMULATOR.search(report.read_text())
    return f"only the simulator saw that {caught[0]}" if caught else answers


def mistake(graph: Graph, answers: Answers, half: bool = False) -> str:
    if isinstance(answers, str):
        return answers
    return next(filter(None, (graph.difference(call, got, half) for call, got in zip(cycle(graph.calls), answers))), "")


def alike(ours: Answers, theirs: Answers) -> bool:
    if isinstance(ours, str) or isinstance(theirs, str):
        return ours == theirs
    return not any(first_difference(got, want) for got, want in zip(ours, cycle(theirs)))


def judge(graph: Graph, options: Options) -> Verdict:
    """The expected values come from single nodes. A difference is excused only where ONNX Runtime spoils the graph
    before any provider sees it: the CPU provider then gives the very same wrong answers, or the very same error."""
    half = options.get("Precision") == "fp16"
    ours = plugin_answers(graph, options)
    if not (why := mistake(graph, ours, half)):
        return Verdict("right")
    if options.get("Strict") != "0" and (risk := AT_RISK.search(why)):
        lenient = judge(graph, options | {"Strict": "0"})
        return (
            Verdict("refused", f"{risk[1]}: it could overflow, so `host` served")
            if lenient.kind == "right"
            else lenient
        )
    optimised = options.get("Optimiser", "none") != "none"
    theirs = cpu_answers(graph, "basic" if optimised else "none")  # The higher levels come after partitioning.
    if half:
        ours = plugin_answers(graph, options | {"Precision": "fp32"})
    if not mistake(graph, theirs) or not alike(ours, theirs):
        return Verdict("failed", why)
    if not optimised:
        return Verdict("excused", "ONNX Runtime runs each node rightly, but not the graph")
    plain = judge(graph, options | {"Optimiser": "none"})
    return Verdict("excused", "ONNX Runtime's optimiser spoils the graph") if plain.kind == "right" else plain
