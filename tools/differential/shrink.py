"""Makes a graph as small as it can be while something stays true of it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from differential.graph import Graph, Step, Tensor


def part(graph: Graph, outputs: Sequence[Tensor], without: Step | None = None) -> Graph:
    """What these outputs need. The results of a step that is left out become inputs."""
    needed, steps = set(outputs), []
    for step in reversed(graph.steps):
        if step is not without and needed.intersection(step.results):
            steps.append(step)
            needed.update(step.reads)
    return replace(graph, steps=steps[::-1], outputs=list(outputs))


def smaller(graph: Graph) -> Iterator[Graph]:
    for step in graph.steps:  # The earliest tensor that shows the fault is nearest its cause.
        for candidate in (part(graph, [t]) for t in step.results if not t.private):
            if len(candidate.steps) < len(graph.steps) or len(graph.outputs) > 1:
                yield candidate
    if len(graph.outputs) > 1:
        yield from (part(graph, [t for t in graph.outputs if t is not dropped]) for dropped in graph.outputs)
    for step in reversed(graph.steps):
        if all(
            t not in graph.outputs and not t.private and graph.dimensions.can_declare(t.shape) for t in step.results
        ):
            yield part(graph, graph.outputs, without=step)
    if len(graph.calls) > 1:
        yield from (replace(graph, calls=[call]) for call in graph.calls)


def shrink(graph: Graph, holds: Callable[[Graph], bool]) -> Graph:
    while found := next(filter(holds, smaller(graph)), None):
        graph = found
    return graph
