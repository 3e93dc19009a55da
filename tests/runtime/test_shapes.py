"""Which shapes get a program of their own, and Dims. test_capacities.py has the programs that shapes share."""

import numpy as np
import pytest

from support import parse, random

# The value of an input decides its size, so no two sizes can share a program.
FILL = parse("(float[1] x, int64[1] n) => (float[k] y) { e = Expand(x, n)  y = Neg(e) }")


def fills(*counts):
    return [{"x": random(1), "n": np.array([n])} for n in counts]


def loaded_sizes(run):
    return sorted(int(variant["inputs"].rpartition(" ")[2]) for variant in run.variants("loaded"))


def serve(run, feeds):
    """As on an idle machine, where a compile in the background ends before the next call."""
    for feed in feeds:
        run.check(feed).settle()
    return run


def test_a_shape_is_compiled_at_its_second_call(watch):
    run = serve(watch(FILL), fills(1, 2, 3))
    assert (run.partition["compiles"], run.partition["host_calls"]) == (0, 3)
    serve(run, fills(2))
    before = run.partition["host_calls"]
    assert loaded_sizes(run) == [2]
    assert serve(run, fills(2)).partition["host_calls"] == before
    assert not watch.warnings()


def test_strict_compiles_at_once_and_keeps_the_eight_most_recent(watch):
    run = watch(FILL, Strict=1).check(*fills(*range(1, 9), 1, 9, 10))
    assert loaded_sizes(run) == [1, 4, 5, 6, 7, 8, 9, 10]
    assert run.check(*fills(2)).partition["host_calls"] == 0


def test_cycling_through_more_shapes_than_fit_does_not_thrash(watch):
    run = serve(watch(FILL), fills(*range(1, 13)) * 10)
    assert run.partition["compiles"] == 8


def test_bursts_that_never_return_do_not_thrash(watch):
    run = serve(watch(FILL), [feed for feed in fills(*range(1, 60)) for _ in range(3)])
    assert run.partition["compiles"] <= 10


def test_random_shapes_do_not_thrash(watch):
    run = serve(watch(FILL), fills(*np.random.default_rng(0).integers(1, 40, 500).tolist()))
    assert run.partition["compiles"] <= 12


def test_a_new_favourite_displaces_the_least_recently_used(watch):
    run = serve(watch(FILL), fills(*range(1, 9)) * 2 + fills(1, 20, 20, 20))
    assert loaded_sizes(run) == [1, 3, 4, 5, 6, 7, 8, 20]


def test_forgotten_shapes_keep_their_place_in_the_totals(watch):
    run = watch(FILL)
    for feed in fills(*range(1100)):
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
    (warning,) = watch.warnings()
    assert "the CPU has served 64 of 64 calls: the value of 'start' decides a shape" in warning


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
