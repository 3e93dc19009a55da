"""Random operators draw anew at every call, from the right distribution."""

import math

import numpy as np
import onnx
import pytest

import onemil
from support import assert_right, const, graph, op, open_session, parse, random, run_command
from support.jobs import save

SHAPE = [200, 100]
ZEROS = np.zeros(SHAPE, np.float32)


def normal(x):
    return (1 + np.vectorize(math.erf)((x - 2) / 3 / math.sqrt(2))) / 2


# Each with the distribution function that its numbers should have.
CONTINUOUS = {
    "RandomNormalLike": (op("RandomNormalLike", ZEROS, mean=2.0, scale=3.0), normal),
    "RandomNormal": (op("RandomNormal", shape=SHAPE, mean=2.0, scale=3.0), normal),
    "RandomUniformLike": (op("RandomUniformLike", ZEROS), lambda x: x),
    "RandomUniform": (op("RandomUniform", shape=SHAPE, low=-1.0, high=3.0), lambda x: (x + 1) / 4),
}


def assert_independent_draws(draw, distribution):
    """Sound noise fails each of these less than once in a billion times."""
    first, second = (distribution(draw().astype(float)) for _ in range(2))
    limit = 1 / math.sqrt(first.size)
    assert np.abs(np.sort(first, None) - np.linspace(0, 1, first.size)).max() < 3.5 * limit
    for a, b in (first, second), (first[1:], first[:-1]), (first[:, 1:], first[:, :-1]):
        assert abs(np.corrcoef(a.ravel(), b.ravel())[0, 1]) < 6.5 * limit


@pytest.mark.parametrize("options", [{}, {"Engine": "host"}, {"Precision": "fp16"}, {"ModelFormat": "NeuralNetwork"}])
@pytest.mark.parametrize("name", CONTINUOUS)
def test_distribution(name, options):
    (model, feed), distribution = CONTINUOUS[name]
    session = open_session(model, **options)
    assert_independent_draws(lambda: session.run(None, feed)[0], distribution)


def test_two_nodes_draw_different_numbers():
    model, feed = graph("a = RandomUniformLike(x)  b = RandomUniformLike(x)", outputs="a b", x=ZEROS)
    draws = iter(open_session(model).run(None, feed))
    assert_independent_draws(lambda: next(draws), lambda x: x)


def test_coins_and_dice():
    chances = np.float32([0, 0.1, 0.3, 0.6])
    model, feed = op("Bernoulli", np.tile(chances, (20_000, 1)))
    np.testing.assert_allclose(open_session(model).run(None, feed)[0].mean(0), chances, atol=0.025)
    model, feed = op("Multinomial", np.log(chances[None] + 1e-30), sample_size=20_000)
    (samples,) = open_session(model).run(None, feed)
    np.testing.assert_allclose(np.bincount(samples[0]) / samples.size, chances, atol=0.025)


def test_a_seed_stays_with_onnx_runtime():
    assert assert_right(*op("RandomNormalLike", ZEROS, seed=1.0)).partitions == 0


NOISY = parse("(float[n,100] x) => (float[n,100] y) { r = RandomNormalLike<mean=2.0, scale=3.0>(x)  y = Add(x, r) }")


@pytest.mark.parametrize("options", ["--dim n=200", "--dim n=1:300", "--capacity n=300"])
def test_a_converted_file_takes_noise_that_the_runtime_makes(options, tmp_path):
    onnx.save(NOISY, tmp_path / "model.onnx")
    files = tmp_path / "model.onnx", tmp_path / "m.mlpackage"
    said = run_command("convert", files[0], "-o", files[1], *options.split()).stdout
    assert "new normal noise for each call" in said
    package = onemil.Model(files[1])
    assert_independent_draws(lambda: package.predict({"x": ZEROS})["y"], normal)
    run_command("verify", *files)


def test_a_capacity_program_draws_too():
    session = open_session(NOISY, Dims="n=1:300")
    assert_independent_draws(lambda: session.run(None, {"x": ZEROS})[0], normal)


def test_verify_compares_all_that_the_noise_goes_through(tmp_path):
    def noisy(gain):
        text = "r = RandomNormalLike(x)  u = RandomUniformLike(x)  s = Mul(r, u)  t = Mul(s, gain)  y = Add(x, t)"
        return save(graph(text, x=random(4, 4), gain=const(gain)), tmp_path / f"{gain}.onnx")

    assert "draws random numbers" in run_command("verify", noisy(1.0)).stderr
    run_command("convert", noisy(1.0), "-o", tmp_path / "m.mlpackage")
    assert "Failed" in run_command("verify", noisy(2.0), tmp_path / "m.mlpackage", status=1).stdout
