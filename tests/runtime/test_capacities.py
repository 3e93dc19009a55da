"""Changing shapes in the plugin: capacity programs by default, and for Dims and PadDims."""

import re
from pathlib import Path

import numpy as np
import pytest

from harness.disk import disk_usage
from support import ENGINE, case, cpu_session, parse, random
from support.packages import read_spec

ROWS = parse("(float[n,256] x) => (y) { p = MatMul(x, w)  y = Softmax<axis = 0>(p) }", w=random(256, 256) / 16)
IMAGE = parse("(float[batch,h,w] x) => (y) { m = ReduceMean(x)  y = Sub(x, m) }")
MAPPINGS = Path("/proc/self/smaps")
EXPORTERS = ["torchscript", "dynamo"]


def rows(*counts):
    return [{"x": random(n, 256)} for n in counts]


def serve(run, feeds):
    """As on an idle machine, where a compile in the background ends before the next call."""
    for feed in feeds:
        run.check(feed).settle()
    return run


def capacities(run):
    return [(program["inputs"], program["calls"]) for program in run.partition.get("capacities", ())]


def test_one_steady_shape_gets_its_own_program(watch):
    run = serve(watch(ROWS), rows(5, 5, 5))
    assert (capacities(run), len(run.variants("loaded"))) == ([], 1)


def test_a_few_static_programs_serve_shapes_that_keep_changing(watch):
    run = serve(watch(ROWS), rows(*np.random.default_rng(0).integers(1, 300, 150).tolist()))
    assert run.partition["compiles"] <= 6
    assert run.partition["host_calls"] <= 6
    assert 0 < run.partition["padded_share"] < 0.5
    for package in (watch.cache / "programs").rglob("*.mlpackage"):
        inputs = read_spec(package).description.input
        assert not any(each.type.multiArrayType.WhichOneof("ShapeFlexibility") for each in inputs)
    assert not watch.warnings()


def test_several_dimensions_do_not_multiply_into_many_programs(watch):
    shapes = np.random.default_rng(0).integers(1, 40, (200, 3))
    run = serve(watch(IMAGE), [{"x": random(*shape)} for shape in shapes])
    assert run.partition["compiles"] <= 8
    assert run.partition["host_calls"] <= 8


def test_no_program_is_compiled_twice_when_a_second_dimension_starts_to_vary(watch):
    """As an embedder is called: batches of documents, then single queries."""
    model = parse("(float[b,n,256] x) => (y) { y = MatMul(x, w) }", w=random(256, 256) / 16)
    documents = [(8, n) for n in (68, 55, 49, 44, 35, 28, 20, 10, 66, 42, 29, 22)]
    queries = [(1, n) for n in np.random.default_rng(0).integers(4, 27, 100)]
    run = serve(watch(model), [{"x": random(*shape, 256)} for shape in documents + queries])
    names = [name for name, _ in capacities(run)]
    assert len(names) == len(set(names)) > 1


def test_a_shape_that_settles_loses_its_padding(watch):
    run = serve(watch(ROWS), rows(3, 40, *[37] * 12))
    assert [variant["inputs"] for variant in run.variants("loaded")] == ["x: float32[37,256]"]


def test_the_next_session_starts_with_the_same_programs(watch):
    feeds = rows(10, 20, 100, 15, 300, 7)
    first = serve(watch(ROWS), feeds)
    chosen = {name for name, _ in capacities(first)}
    first.close()
    second = serve(watch(ROWS), feeds)
    assert {name for name, _ in capacities(second)} == chosen
    assert second.partition["host_calls"] <= (ENGINE == "coreml")
    assert all(program.get("cached", True) for program in second.partition["capacities"])


def test_a_damaged_memory_costs_no_answer(watch):
    serve(watch(ROWS), rows(10, 20)).close()
    (memory,) = (path for path in (watch.cache / "verdicts").iterdir() if path.read_bytes().startswith(b"\1\0"))
    whole = memory.read_bytes()
    for at in range(0, len(whole), 8):
        memory.write_bytes(whole[:at] + (300).to_bytes(8, "little") + whole[at + 8 :])
        serve(watch(ROWS), rows(10, 20, 13)).close()


def test_a_model_that_cannot_be_padded_says_so_once(watch):
    model = parse("(float[1,n,1] x) => (y) { y = DFT<axis = 1>(x) }", opset=17)
    run = serve(watch(model), [{"x": random(1, n, 1)} for n in range(2, 80)])
    (warning,) = watch.warnings()
    assert "no one program serves them, since DFT 'y' needs n ==" in warning and "list those in Dims" in warning
    assert run.partition["retreat"] in warning


def test_a_dimension_that_cannot_be_padded_leaves_the_others_free(watch):
    model = parse("(float[b,n,1] x) => (y) { y = DFT<axis = 1>(x) }", opset=17)
    run = serve(watch(model), [{"x": random(b, n, 1)} for b in range(8, 0, -1) for n in (5, 7)])
    assert run.partition["host_calls"] <= 5


def test_sizes_that_take_another_branch_get_another_program(watch):
    model = parse(
        """(float[n] x) => (y) { s = Size(x)  c = Less(s, ten)
            y = If(c) <then_branch = a () => (float[n] p) { p = Neg(x) },
                       else_branch = b () => (float[n] q) { q = Relu(x) }> }""",
        ten=np.array(10),
    )
    run = serve(watch(model), [{"x": random(n)} for n in [*range(20, 0, -1), *range(1, 21)]])
    assert run.partition["host_calls"] <= 4


def test_an_index_beyond_the_true_size_is_still_an_error(watch):
    model = parse("(float[n] x, int64[2] i) => (y) { y = Gather(x, i) }")
    run = serve(watch(model), [{"x": random(n), "i": np.array([1, -2])} for n in (9, 5, 6)])
    assert capacities(run)[0][1] > 0
    with pytest.raises(Exception, match="out of range"):
        run.session.run(None, {"x": random(5), "i": np.array([1, 5])})


@pytest.mark.parametrize("warmup", ["block", "background"])
@pytest.mark.parametrize("strict", [0, 1])
def test_a_range_in_dims_is_served_from_the_first_call(watch, warmup, strict):
    run = watch(ROWS, Dims="n=1:20", Warmup=warmup, Strict=strict).settle().check(*rows(*range(1, 21)))
    assert (capacities(run), run.partition["compiles"], run.partition["host_calls"]) == ([("n=1:20", 20)], 1, 0)


def test_a_call_outside_the_ranges_spoils_nothing(watch):
    run = serve(watch(IMAGE, Dims="batch=1;h=2:9;w=4"), [{"x": random(5, 30, 4)}])
    assert run.check(*({"x": random(1, h, 4)} for h in range(2, 10))).partition["host_calls"] == 1


def tokens(length, batch=1):
    ids = random(batch, length, dtype=np.int64, low=1, high=512)
    return {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}


@pytest.mark.parametrize("exporter", EXPORTERS)
def test_three_padded_programs_serve_every_length_of_an_encoder(watch, exporter):
    model = case(f"zoo/bert-tiny-{exporter}-dynamic") / "model.onnx"
    run = watch(model, Dims="batch=1;sequence=16,32,64", PadDims="sequence").check(*map(tokens, range(1, 65)))
    assert capacities(run) == [("sequence=1:16", 16), ("sequence=1:32", 16), ("sequence=1:64", 32)]
    assert (run.partition["compiles"], run.partition["host_calls"]) == (3, 0)
    assert not watch.warnings()


def test_several_dimensions_are_padded_and_larger_sizes_left_alone(watch):
    run = watch(IMAGE, Dims="h=4;w=6", PadDims="h,w", Strict=1)
    run.check(*({"x": random(*shape)} for shape in [(2, 3, 5), (2, 4, 1), (2, 1, 6), (2, 5, 2)]))
    assert capacities(run) == [("h=1:4 and w=1:6", 3), ("w=1:6", 1)]


@pytest.mark.parametrize("strict", [0, 1])
@pytest.mark.parametrize(
    "rest",
    [
        "(float[b,n] y) { y = Softmax(x) }",
        "(int64[2] y) { y = Shape(x) }",
        "(float[b,m] y) { y = Concat<axis = 1>(x, x) }",
        "(float[b,1] y) { y = ReduceMean(x) }",
    ],
    ids=["softmax", "shape", "layout", "mean"],
)
def test_padding_changes_no_answer(watch, rest, strict):
    run = watch(parse(f"(float[b,n] x) => {rest}"), Dims="b=1;n=8", PadDims="n", Strict=strict)
    run.check(*({"x": random(1, n)} for n in range(1, 9)))
    assert (capacities(run), run.partition["host_calls"], watch.warnings()) == ([("n=1:8", 8)], 0, [])


def encoder(width=256, layers=4, longest=200):
    """Its weights outweigh all else, as in real models, and its position table is cut to each length."""
    steps = "  ".join(f"p{n} = MatMul(h{n}, w{n})  h{n + 1} = Tanh(p{n})" for n in range(layers))
    text = f"""(int64[n] ids) => (float[n,{width}] h{layers}) {{
        n = Shape(ids)  places = Slice(positions, zero, n)  e = Gather(words, ids)  h0 = Add(e, places)  {steps}
    }}"""
    weights = {f"w{n}": random(width, width, seed=n) / 16 for n in range(layers)}
    return parse(text, zero=[0], positions=random(longest, width), words=random(2000, width), **weights)


def test_many_lengths_take_little_more_room_than_one(watch, heap_bytes):
    """On the simulator, since what Core ML or its stand-in holds for each loaded program is not ours to share."""

    def cost(lengths, cache):
        feeds = [{"ids": random(n, dtype=np.int64, low=0, high=2000)} for n in lengths]
        before = heap_bytes()
        run = watch(model, ModelCacheDirectory=cache, Engine="simulator")
        for feed in feeds * 2:
            run.session.run(None, feed)
        run.settle()
        heap = heap_bytes() - before
        costs = heap, disk_usage(cache), run.partition["compiles"]
        run.check(*feeds[::20])
        return costs

    model = encoder()
    one_heap, one_cache, _ = cost([100], watch.folder / "one")
    heap, cache, compiles = cost(np.random.default_rng(0).permutation(range(1, 201)).tolist(), watch.folder / "many")
    assert compiles <= 8
    assert heap < 2.5 * one_heap
    assert cache < 2.5 * one_cache


@pytest.mark.skipif(not MAPPINGS.exists(), reason="needs Linux's account of mappings")
def test_the_simulators_programs_read_one_copy_of_a_table(watch):
    feeds = [{"ids": random(n, dtype=np.int64, low=0, high=2000)} for n in (10, 12, 60, 200)]
    run = serve(watch(encoder(), Engine="simulator"), feeds)
    resident = re.findall(
        rf"{re.escape(str(watch.cache))}/programs/.*/weight.bin\n(?:.*\n)*?Rss: +(\d+) kB", MAPPINGS.read_text()
    )
    assert len(resident) == len(capacities(run)) > 1
    assert sum(map(int, resident)) < 1000  # The table has 2,000 kB.


def decode(session, count, between_calls=lambda: None):
    """Greedy decoding from an empty cache."""
    pasts = [i for i in session.get_inputs() if i.name.startswith("past")]
    cache = [np.zeros((1, i.shape[1], 0, i.shape[3]), np.float32) for i in pasts]
    made = [1]
    for step in range(count):
        feed = {"input_ids": [made[-1:]], "attention_mask": [[1] * (step + 1)], "position_ids": [[step]]}
        logits, *cache = session.run(None, feed | {i.name: value for i, value in zip(pasts, cache)})
        made.append(int(logits[0, -1].argmax()))
        between_calls()
    return made


@pytest.mark.parametrize("exporter", EXPORTERS)
@pytest.mark.parametrize("name", ["llama", "gpt2_kv"])
def test_a_few_programs_decode_and_give_back_only_the_new_rows(watch, name, exporter):
    model = case(f"zoo/{name}-tiny-{exporter}-dynamic") / "model.onnx"
    want = decode(cpu_session(model), 60)
    run = watch(model)
    assert decode(run.session, 60, run.settle) == want
    before = run.partition["host_calls"]
    assert decode(run.session, 60) == want
    assert run.partition["compiles"] <= 6
    assert before <= 6 and run.partition["host_calls"] - before <= 1
    for package in (watch.cache / "programs").rglob("*.mlpackage"):
        caches = [each for each in read_spec(package).description.output if each.name.startswith("present")]
        assert {each.type.multiArrayType.shape[2] for each in caches} == {1}
    assert not watch.warnings()
