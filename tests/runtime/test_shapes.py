"""Changing shapes: which variants are compiled, Dims and PadDims."""

import numpy as np
import pytest

from harness.disk import disk_usage
from support import ENGINE, case, cpu_session, parse, random

ROWS = parse("(float[n,8] x) => (float[n,4] y) { y = MatMul(x, w) }", w=random(8, 4))
EXPORTERS = ["torchscript", "dynamo"]


def rows(*counts):
    return [{"x": random(n, 8)} for n in counts]


def loaded_rows(run):
    return sorted(int(variant["inputs"].partition("[")[2].partition(",")[0]) for variant in run.variants("loaded"))


def serve(run, feeds):
    """As on an idle machine, where a compile in the background ends before the next call."""
    for feed in feeds:
        run.check(feed).settle()
    return run


def test_a_shape_is_compiled_at_its_second_call(watch):
    run = serve(watch(ROWS), rows(1, 2, 3))
    assert (run.partition["compiles"], run.partition["host_calls"]) == (0, 3)
    serve(run, rows(2))
    before = run.partition["host_calls"]
    assert loaded_rows(run) == [2]
    assert serve(run, rows(2)).partition["host_calls"] == before
    assert not watch.warnings()


def test_strict_compiles_at_once_and_keeps_the_eight_most_recent(watch):
    run = watch(ROWS, Strict=1).check(*rows(*range(1, 9), 1, 9, 10))
    assert loaded_rows(run) == [1, 4, 5, 6, 7, 8, 9, 10]
    assert run.check(*rows(2)).partition["host_calls"] == 0


def test_cycling_through_more_shapes_than_fit_does_not_thrash(watch):
    run = serve(watch(ROWS), rows(*range(1, 13)) * 10)
    assert run.partition["compiles"] == 8


def test_bursts_that_never_return_do_not_thrash(watch):
    run = serve(watch(ROWS), [feed for feed in rows(*range(1, 60)) for _ in range(3)])
    assert run.partition["compiles"] <= 10


def test_random_shapes_do_not_thrash(watch):
    run = serve(watch(ROWS), rows(*np.random.default_rng(0).integers(1, 40, 500).tolist()))
    assert run.partition["compiles"] <= 12


def test_a_new_favourite_displaces_the_least_recently_used(watch):
    run = serve(watch(ROWS), rows(*range(1, 9)) * 2 + rows(1, 20, 20, 20))
    assert loaded_rows(run) == [1, 3, 4, 5, 6, 7, 8, 20]


def test_forgotten_shapes_keep_their_place_in_the_totals(watch):
    run = watch(ROWS)
    for feed in rows(*range(1100)):
        run.session.run(None, feed)
    run.close()
    assert (run.partition["calls"], len(run.partition["variants"])) == (1100, 512)


WINDOW = parse(
    "(float[200] x, int64[1] start) => (float[k] y) { end = Add(start, two)  s = Slice(x, start, end)  y = Neg(s) }",
    two=[2],
)


def test_an_integer_that_always_changes_costs_no_compile(watch):
    run = serve(watch(WINDOW), [{"x": random(200), "start": np.array([n])} for n in range(100)])
    assert run.partition["compiles"] == 0


def test_a_known_integer_is_part_of_the_key(watch):
    run = watch(WINDOW, Strict=1).check(*({"x": random(200), "start": np.array([n])} for n in (3, 4, 3)))
    three, four = run.partition["variants"]
    assert ("start: int64[1] = 3" in three["inputs"], three["calls"], four["calls"]) == (True, 2, 1)


IMAGE = parse("(float[batch,h,w] x) => (float[batch,h,w] y) { y = Relu(x) }")


def test_dims_compiles_every_combination_ahead(watch):
    run = watch(IMAGE, Dims=" h = 4, 2, 4 ; w=3,5;batch=1;")
    assert len(run.variants("loaded")) == 4
    assert run.check({"x": random(1, 2, 5)}).partition["host_calls"] == 0


def test_sizes_in_dims_need_no_second_call(watch):
    run = watch(IMAGE, Dims="h=4")
    assert serve(run, [{"x": random(2, 3, 3)}]).partition["compiles"] == 0
    assert serve(run, [{"x": random(2, 4, 3)}]).partition["compiles"] == 1


def test_a_size_that_the_model_cannot_take_is_an_error_at_once(watch):
    model = parse("(float[n] x) => (float[n] y) { y = Add(x, b) }", b=random(3))
    with pytest.raises(Exception, match=r"onemil: .*Add 'y'"):
        watch(model, Dims="n=4")


def tokens(length, batch=1):
    ids = random(batch, length, dtype=np.int64, low=1, high=512)
    return {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}


@pytest.mark.parametrize("exporter", EXPORTERS)
def test_three_padded_programs_serve_every_length_of_an_encoder(watch, exporter):
    model = case(f"zoo/bert-tiny-{exporter}-dynamic") / "model.onnx"
    run = watch(model, Dims="batch=1;sequence=16,32,64", PadDims="sequence").check(*map(tokens, range(1, 65)))
    assert [(v["engine"], v["calls"]) for v in run.partition["variants"]] == [(ENGINE, 16), (ENGINE, 16), (ENGINE, 32)]
    assert (run.partition["compiles"], run.partition["host_calls"]) == (3, 0)
    assert not watch.warnings()


def test_several_dimensions_are_padded_and_larger_sizes_left_alone(watch):
    run = watch(IMAGE, Dims="h=4;w=6", PadDims="h,w", Strict=1)
    run.check(*({"x": random(*shape)} for shape in [(2, 3, 5), (2, 4, 1), (2, 1, 6), (2, 0, 2), (2, 5, 2)]))
    assert [(v["inputs"], v["calls"]) for v in run.partition["variants"]] == [
        ("x: float32[2,4,6]", 4),
        ("x: float32[2,5,6]", 1),
    ]


@pytest.mark.parametrize("strict", [0, 1])
@pytest.mark.parametrize(
    "rest",
    [
        "(float[b,n] y) { y = Softmax(x) }",
        "(int64[2] y) { y = Shape(x) }",
        "(float[b,m] y) { y = Concat<axis = 1>(x, x) }",
        "(float[b,3] y) <float[3] three = {1, 2, 3}> { y = Add(x, three) }",
    ],
    ids=["values", "shape", "layout", "invalid"],
)
def test_padding_that_changes_the_answers_switches_itself_off(watch, rest, strict):
    model = parse(f"(float[b,n] x) => {rest}")
    run = watch(model, Dims="n=8", PadDims="n", Strict=strict).check(*[{"x": random(1, 3)}] * 3)
    (warning,) = watch.warnings()
    assert "PadDims is switched off" in warning
    assert "PadDims is switched off" in run.partition["retreat"]


def test_neither_blank_input_nor_slight_padding_proves_padding_safe(watch):
    model = parse("(float[n] x) => (float[1] y) { y = ReduceMean(x) }")
    blank, nearly_full, short = np.zeros(100, "f"), np.ones(19_999, "f"), np.ones(10_000, "f")
    run = watch(model, Dims="n=20000", PadDims="n").check({"x": blank}, {"x": nearly_full})
    assert not watch.warnings()
    run.check({"x": short})
    assert len(watch.warnings()) == 1


def encoder(width=256, layers=4, longest=200):
    """Its weights outweigh all else, as in real models, and its position table is cut to each length."""
    steps = "  ".join(f"p{n} = MatMul(h{n}, w{n})  h{n + 1} = Tanh(p{n})" for n in range(layers))
    text = f"""(int64[n] ids) => (float[n,{width}] h{layers}) {{
        n = Shape(ids)  places = Slice(positions, zero, n)  e = Gather(words, ids)  h0 = Add(e, places)  {steps}
    }}"""
    weights = {f"w{n}": random(width, width, seed=n) / 16 for n in range(layers)}
    return parse(text, zero=[0], positions=random(longest, width), words=random(2000, width), **weights)


def test_many_lengths_take_little_more_room_than_one(watch, heap_bytes):
    def cost(lengths, cache):
        feeds = [{"ids": random(n, dtype=np.int64, low=0, high=2000)} for n in lengths]
        before = heap_bytes()
        run = watch(model, ModelCacheDirectory=cache)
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


def decode(session, count):
    """Greedy decoding from an empty cache."""
    pasts = [i for i in session.get_inputs() if i.name.startswith("past")]
    cache = [np.zeros((1, i.shape[1], 0, i.shape[3]), np.float32) for i in pasts]
    made = [1]
    for step in range(count):
        feed = {"input_ids": [made[-1:]], "attention_mask": [[1] * (step + 1)], "position_ids": [[step]]}
        logits, *cache = session.run(None, feed | {i.name: value for i, value in zip(pasts, cache)})
        made.append(int(logits[0, -1].argmax()))
    return made


@pytest.mark.parametrize("exporter", EXPORTERS)
def test_llama_decodes_with_a_bounded_number_of_compiles(watch, exporter):
    model = case(f"zoo/llama-tiny-{exporter}-dynamic") / "model.onnx"
    want = decode(cpu_session(model), 64)
    assert len(set(want)) > 4
    run = watch(model)
    for _ in range(3):
        assert decode(run.session, 64) == want
    assert run.settle().partition["compiles"] <= 8
    assert not watch.warnings()
