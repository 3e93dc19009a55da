"""Converts a graph with capacities, and runs it as a careless app would: with NaN and huge values for padding.

The plugin's capacity programs are not the same, since the host pads with zeros and computes their masks. So the graph
goes through the plugin too, with ranges that leave room beyond its largest sizes.
"""

import random
from pathlib import Path

import numpy as np

from differential import converted, plugin
from differential.graph import Graph
from differential.verdict import TARGETS, Options, Verdict
from harness.padding import App


def configurations(graph: Graph, rng: random.Random) -> list[Options]:
    for_file = converted.configurations(graph, rng)
    ranges = (f"{name}=1:{high + rng.randint(1, 9)}" for name, (_, high) in graph.ranges.items())
    for_plugin = {"Dims": ";".join(ranges), "Target": rng.choice(TARGETS), "FuseAttention": rng.choice("01")}
    return [*for_file, for_plugin | ({"Precision": "fp16"} if "half" in graph.traits else {})]


def capacity_flags(graph: Graph) -> list[str]:
    return [f"--capacity={name}={high}" for name, (_, high) in graph.ranges.items()]


def open_as_app(package: Path) -> converted.Predictor:
    """onemil.Model tells the shapes to crop to."""
    with_zeros, app = converted.open_package(package), App(package)

    def predict(feed: dict[str, np.ndarray]) -> list[np.ndarray]:
        return app.predict(feed, [output.shape for output in with_zeros(feed)])

    return predict


def judge(graph: Graph, options: Options) -> Verdict:
    if "Dims" in options:
        return plugin.judge(graph, options)
    return converted.judge(graph, options, capacity_flags, open_as_app)
