"""Converts a graph with capacities, and runs it as a careless app would: with NaN and huge values for padding."""

from pathlib import Path

import numpy as np

from differential import converted
from differential.graph import Graph
from differential.verdict import Options, Verdict
from harness.padding import App


def capacity_flags(graph: Graph) -> list[str]:
    return [f"--capacity={name}={high}" for name, (_, high) in graph.ranges.items()]


def open_as_app(package: Path) -> converted.Predictor:
    """onemil.Model tells the shapes to crop to."""
    with_zeros, app = converted.open_package(package), App(package)

    def predict(feed: dict[str, np.ndarray]) -> list[np.ndarray]:
        return app.predict(feed, [output.shape for output in with_zeros(feed)])

    return predict


def judge(graph: Graph, options: Options) -> Verdict:
    return converted.judge(graph, options, capacity_flags, open_as_app)
