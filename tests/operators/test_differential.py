"""A short run of the random-graph test, and checks that it can fail. `make differential` is the long run."""

import numpy as np
import pytest

from differential import converted, plugin
from differential.builder import Builder
from differential.graph import Rejected
from differential.run import check, example
from differential.shrink import shrink
from harness.sessions import cpu_session

BATCH = 40
HOST = {"Engine": "host"}


@pytest.mark.parametrize("first", range(0, 4 * BATCH, BATCH))
@pytest.mark.parametrize("mode", ["plugin", "symbolic", "capacity"])
def test_random_graphs_give_the_cpu_providers_answers(mode, first):
    verdicts = [(seed, *pair) for seed in range(first, first + BATCH) for pair in check(seed, mode).verdicts]
    assert not [found for found in verdicts if found[2].kind == "failed"]
    rare = ("excused", "refused") if mode == "plugin" else ("excused",)
    assert sum(verdict.kind in rare for _, _, verdict in verdicts) <= BATCH // 10
    assert any(verdict.kind == "right" for _, _, verdict in verdicts)


def test_a_seed_always_gives_the_same_graph():
    assert example(7).model == example(7).model != example(8).model


def chain(*traits):
    b = Builder(1, frozenset(traits))
    x = b.fresh([*b.dimensions.free.values(), 3], constant=False)
    product = b.sum("MatMul", b.add("Tanh", x), b.fresh([3, 2], constant=True))
    b.move("Neg", product)
    return b.finish(), product


def test_a_wrong_answer_is_not_excused_when_the_cpu_provider_is_wrong_in_another_way(monkeypatch):
    graph, _ = chain()
    assert plugin.judge(graph, HOST).kind == "right"
    want = graph.outputs[-1].value
    monkeypatch.setattr(plugin, "plugin_answers", lambda *_: [[want + 1]])
    assert plugin.judge(graph, HOST).kind == "failed"
    monkeypatch.setattr(plugin, "cpu_answers", lambda *_: [[want + 2]])
    assert plugin.judge(graph, HOST).kind == "failed"
    monkeypatch.setattr(plugin, "cpu_answers", lambda *_: [[want + 1]])
    assert plugin.judge(graph, HOST).kind == "excused"


def test_a_package_that_is_wrong_at_one_size_is_noticed():
    graph, _ = chain("sized")
    assert converted.judge(graph, {}).kind == "right"
    graph.outputs[-1].values[graph.calls[-1]] += 1
    assert converted.judge(graph, {}).why.startswith(graph.describe_call(graph.calls[-1]))


def test_the_float16_bound_admits_rounding_and_little_more():
    graph, _ = chain("half")
    (want,) = (t.value for t in graph.outputs)
    half = plugin.plugin_answers(graph, {"Precision": "fp16"})[0][0]
    assert (half != want).any() and not graph.difference(0, [half], half=True)
    assert graph.difference(0, [want + np.float32(0.03)], half=True)


def test_a_node_that_float16_could_flip_is_dropped():
    def compare(*traits):
        b = Builder(1, frozenset(traits))
        return b.add("Less", b.leaf([1.0001], "float32"), b.leaf([1.0002], "float32")).value

    assert compare().all()
    with pytest.raises(Rejected):
        compare("half")


@pytest.mark.parametrize("seed", range(8))
def test_the_calls_have_both_ends_of_every_range_and_valid_graphs_hold_between_them(seed):
    graph = example(seed, "symbolic")
    session, names = cpu_session(graph.model), graph.dimensions.free
    for step in range(1, 18):
        sizes = {name: min(min(size.each) + step, max(size.each)) for name, size in names.items()}
        sizes |= dict.fromkeys(graph.dimensions.tied, sizes.get("past", 0) + sizes.get("seq", 0))
        shapes = {x: [sizes.get(size, size) for size in graph.declared_shape(x)] for x in graph.inputs}
        session.run(None, {x.name: np.full(shape, x.values[2].flat[0]) for x, shape in shapes.items()})
    ends = [[end(size.each) for size in names.values()] for end in (min, max)]
    assert all(end in [[size.each[call] for size in names.values()] for call in graph.calls] for end in ends)


def test_shrinking_ends_at_a_node_with_two_results():
    b = Builder(1, frozenset(["sized"]))
    b.add_many("TopK", [b.fresh([3], constant=False), b.constant([1], "int64")], 2)
    assert len(shrink(b.finish(), lambda _: True).outputs) == 1


def test_shrinking_leaves_the_node_at_fault_and_one_call(tmp_path):
    graph, product = chain("sized")
    small = shrink(graph, lambda candidate: any(product in step.results for step in candidate.steps))
    assert [node.op_type for node in small.model.graph.node] == ["MatMul"] and len(small.calls) == 1
    assert plugin.judge(small, HOST).kind == "right"
    small.save(tmp_path)
    assert sorted(path.name for path in tmp_path.rglob("*.*")) == ["input_0.pb", "model.onnx", "output_0.pb"]
