"""Stateful packages that coremltools wrote, on the simulator and through the bridge."""

import gc
from concurrent.futures import ThreadPoolExecutor

import coremltools as ct
import numpy as np
import pytest
from coremltools.converters.mil import Builder as mb
from coremltools.converters.mil.mil import types

import onemil
from support import random, run_command
from support.packages import apples_package, editing, operations

IOS18 = ct.target.iOS18
CACHE = (2, 2, 8, 5)


def state(*shape):
    return mb.StateTensorSpec(shape, types.fp16)


def half(*shape):
    return mb.TensorSpec(shape, types.fp16)


def package(folder, body, *specs, name="model"):
    """With Apple's own passes, which place the writes."""
    program = mb.program(list(specs), opset_version=IOS18)(body)
    options = dict(compute_precision=ct.precision.FLOAT16, pass_pipeline=ct.PassPipeline.DEFAULT)
    return apples_package(program, folder, IOS18, name, **options)


def accumulate(x, total):
    updated = mb.coreml_update_state(state=total, value=mb.add(x=mb.read_state(input=total), y=x))
    return mb.mul(x=updated, y=np.float16(2), name="y")


def write_rows(k, start, cache):
    """As PyTorch's `cache[layer, :, start : start + n] = k`, for each layer in turn."""
    end, written = mb.add(x=start, y=k.shape[1]), mb.read_state(input=cache)
    for layer in range(CACHE[0]):
        updated = mb.slice_update(
            x=written,
            update=k,
            begin=mb.concat(values=[[layer], [0], start, [0]], axis=0),
            end=mb.concat(values=[[0], [0], end, [0]], axis=0),
            end_mask=[False, True, False, True],
            squeeze_mask=[True, False, False, False],
        )
        written = mb.coreml_update_state(state=cache, value=updated)
        k = mb.add(x=k, y=mb.reduce_max(x=written, axes=[0, 1, 2]))
    return mb.identity(x=k, name="y")


def expect_rows(cache, k, start):
    for layer in cache:
        layer[:, start : start + k.shape[1]] = k
        k = k + cache.max(axis=(0, 1, 2))
    return k


def rows(count, seed=0):
    return random(2, count, 5, seed=seed).astype(np.float16)


@pytest.fixture(scope="module")
def accumulator(tmp_path_factory):
    return package(tmp_path_factory.mktemp("accumulator"), accumulate, half(2, 3), state(2, 3))


@pytest.fixture(scope="module")
def decoder(tmp_path_factory):
    folder, functions = tmp_path_factory.mktemp("decoder"), ct.utils.MultiFunctionDescriptor()
    for name, count in ("decode", 1), ("prefill", 3):
        specs = half(2, count, 5), mb.TensorSpec((1,), types.int32), state(*CACHE)
        functions.add_function(str(package(folder, write_rows, *specs, name=name)), "main", name)
    functions.default_function_name = "decode"
    ct.utils.save_multifunction(functions, str(folder / "both.mlpackage"))
    return folder / "both.mlpackage"


@pytest.fixture(params=["simulator", "coreml"])
def load(request):
    if request.param == "coreml":
        request.getfixturevalue("coreml")
    return lambda *arguments: onemil.Model(*arguments, Engine=request.param)


ONES = {"x": np.ones((2, 3), np.float16)}


def test_each_state_object_starts_at_zero_and_keeps_its_own_contents(load, accumulator):
    model = load(accumulator)
    first, second = model.make_state(), model.make_state()
    assert (model.input_names, model.output_names, model.state_names) == (["x"], ["y"], ["total"])
    answers = [model.predict(ONES, state=each)["y"].max() for each in (first, first, second, first)]
    assert answers == [2, 4, 2, 6]


def test_a_state_can_be_read_and_written_and_outlives_its_model(load, accumulator):
    kept = load(accumulator).make_state()
    gc.collect()
    values = np.arange(6).reshape(2, 3)
    kept.write_state("total", values)
    np.testing.assert_array_equal(load(accumulator).predict(ONES, kept)["y"], 2 * values + 2)
    np.testing.assert_array_equal(kept.read_state("total"), (values + 1).astype(np.float16), strict=True)


def test_functions_share_a_cache_that_is_written_at_run_time_positions(load, decoder):
    prefill, decode = load(decoder, "prefill"), load(decoder, "decode")
    shared, expected = decode.make_state(), np.zeros(CACHE, np.float16)
    for model, count, start in (prefill, 3, 0), (decode, 1, 3), (prefill, 3, 5), (decode, 1, -4), (decode, 1, 7):
        k = rows(count, seed=start % 8)
        y = model.predict({"k": k, "start": [start]}, shared)["y"]
        np.testing.assert_array_equal(y, expect_rows(expected, k, start))
        np.testing.assert_array_equal(shared.read_state("cache"), expected)


def test_an_update_that_does_not_fit_changes_nothing(decoder):
    model = onemil.Model(decoder, "prefill", Engine="simulator")
    kept = model.make_state()
    with pytest.raises(ValueError, match="an update of size 3 does not fit from 6 to 8 on axis 2"):
        model.predict({"k": rows(3), "start": [6]}, kept)
    assert not kept.read_state("cache").any()


def test_old_contents_stay_readable_after_a_write(load, tmp_path):
    def swap(x, a, b):
        old_a, old_b = mb.read_state(input=a), mb.read_state(input=b)
        new_a = mb.coreml_update_state(state=a, value=old_b)
        mb.coreml_update_state(state=b, value=mb.slice_update(x=old_a, update=x, begin=[1], end=[2]))
        return mb.sub(x=old_a, y=new_a, name="y")

    model = load(package(tmp_path, swap, half(1), state(3), state(3)))
    both = model.make_state()
    both.write_state("a", [1, 2, 3])
    both.write_state("b", [10, 20, 30])
    assert model.predict({"x": [7]}, both)["y"].tolist() == [-9, -18, -27]
    assert [both.read_state(name).tolist() for name in "ab"] == [[10, 20, 30], [1, 7, 3]]


def test_a_strided_update_at_a_run_time_position(load, tmp_path):
    def strided(x, start, memory):
        updated = mb.slice_update(
            x=mb.read_state(input=memory), update=x, begin=start, end=mb.add(x=start, y=3), stride=[2]
        )
        return mb.reduce_sum(x=mb.coreml_update_state(state=memory, value=updated), keep_dims=True, name="y")

    model = load(package(tmp_path, strided, half(2), mb.TensorSpec((1,), types.int32), state(5)))
    kept = model.make_state()
    assert [model.predict({"x": [1, 2], "start": [start]}, kept)["y"].item() for start in (0, 1)] == [3, 6]
    assert kept.read_state("memory").tolist() == [1, 1, 2, 2, 0]


def test_threads_that_share_a_state_take_turns(load, accumulator):
    models = [load(accumulator) for _ in range(2)]
    shared = models[0].make_state()
    with ThreadPoolExecutor(4) as pool:
        answers = pool.map(lambda n: models[n % 2].predict(ONES, shared)["y"].max(), range(40))
    assert sorted(answers) == list(range(2, 82, 2))


def test_misuse_is_refused_and_leaves_the_state_alone(load, accumulator, decoder):
    model = load(accumulator)
    kept = model.make_state()
    for error, message, misuse in [
        (ValueError, "keeps the state 'total' between calls.*make_state", lambda: model.predict(ONES)),
        (
            ValueError,
            r"holds 'cache' .* keeps 'total' float16",
            lambda: model.predict(ONES, load(decoder).make_state()),
        ),
        (ValueError, "input 'x' needs", lambda: model.predict({"x": np.ones(4)}, kept)),
        (TypeError, "one call at a time", lambda: model.predict([ONES, ONES], kept)),
        (TypeError, "must come from make_state", lambda: model.predict(ONES, {"total": 0})),
        (KeyError, r"no state 'sum'; its states are \['total'\]", lambda: kept.read_state("sum")),
        (ValueError, r"is float16\[2,3\], but was given", lambda: kept.write_state("total", np.ones(6))),
        (ValueError, "cannot hold the value 100000", lambda: kept.write_state("total", np.full((2, 3), 1e5))),
    ]:
        with pytest.raises(error, match=message):
            misuse()
    assert not kept.read_state("total").any()


def test_a_state_stays_on_its_engine(coreml, accumulator):
    simulated = onemil.Model(accumulator, Engine="simulator").make_state()
    with pytest.raises(ValueError, match="made for another engine"):
        onemil.Model(accumulator, Engine="coreml").predict(ONES, simulated)


def test_the_bridge_releases_states_and_survives_an_exception(standin, accumulator):
    before = standin.live_objects()
    kept = onemil.Model(accumulator, Engine="coreml").make_state()
    standin.pose(throw="state")
    with pytest.raises(RuntimeError, match="state 'total': Core ML raised an exception"):
        kept.read_state("total")
    del kept
    assert standin.live_objects() == before


def test_the_command_starts_from_zeros(accumulator, tmp_path):
    np.save(tmp_path / "x.npy", ONES["x"])
    run_command("run", accumulator, "--input", f"x={tmp_path / 'x.npy'}", "-o", tmp_path / "out")
    np.testing.assert_array_equal(np.load(tmp_path / "out/output_0.npy"), 2 * ONES["x"])
    assert "first call" in run_command("bench", accumulator, "--runs", "2").stdout


def test_a_write_of_another_type_is_refused(tmp_path):
    path = package(tmp_path, lambda x, z, total: mb.add(x=accumulate(x, total), y=z), half(2, 3), half(3), state(2, 3))
    with editing(path) as spec:
        next(op for op in operations(spec) if op.type == "write_state").inputs["data"].arguments[0].name = "z"
    model = onemil.Model(path, Engine="host")
    with pytest.raises(ValueError, match=r"writes float16\[3\] into a state of float16\[2,3\]"):
        model.predict(ONES | {"z": np.ones(3)}, model.make_state())
