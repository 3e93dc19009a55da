"""Makes the graph of one seed, and judges onemil on it."""

import random
from collections.abc import Callable
from typing import NamedTuple

from differential import capacity, converted, general, integers, layers, patterns, plugin, symbolic  # noqa: F401  (recipes)
from differential.builder import Builder
from differential.graph import Graph
from differential.verdict import Options, Verdict


class Mode(NamedTuple):
    traits: tuple[str, ...]  # Seeds take these in turn.
    configurations: Callable[[Graph, random.Random], list[Options]]
    judge: Callable[[Graph, Options], Verdict]


MODES = {
    "plugin": Mode(("", "half", "", "large", "", "half", "sized", ""), plugin.configurations, plugin.judge),
    "symbolic": Mode(("sized",) * 7 + ("sized half",), converted.configurations, converted.judge),
    "capacity": Mode(("sized",) * 7 + ("sized half",), capacity.configurations, capacity.judge),
}


class Outcome(NamedTuple):
    nodes: int
    verdicts: list[tuple[Options, Verdict]]


def example(seed: int, mode: str = "plugin") -> Graph:
    traits = MODES[mode].traits
    return Builder(seed, frozenset(traits[seed % len(traits)].split())).grow()


def configurations(graph: Graph, seed: int, mode: str, only: Options | None) -> list[Options]:
    return [only] if only else MODES[mode].configurations(graph, random.Random(f"options {seed}"))


def check(seed: int, mode: str = "plugin", only: Options | None = None) -> Outcome:
    graph = example(seed, mode)
    tried = configurations(graph, seed, mode, only)
    return Outcome(len(graph.steps), [(options, MODES[mode].judge(graph, options)) for options in tried])
