"""Outputs that the caller binds to memory that the call also reads."""

import numpy as np
import pytest

from support import ENGINE, assert_close, cpu_session, parse, random

RESIDUAL = parse(
    """(float[n,16,8,8] x) => (float[n,16,8,8] y) {
        a = Conv<pads = [1, 1, 1, 1]>(x, w)  b = Conv<pads = [1, 1, 1, 1]>(a, w)  y = Add(b, x) }""",
    w=random(16, 16, 3, 3) / 10,
)


def run_in_place(session, inputs, outputs):
    binding = session.io_binding()
    for bind, arrays in (binding.bind_input, inputs), (binding.bind_output, outputs):
        for name, array in arrays.items():
            bind(name, "cpu", 0, array.dtype, array.shape, array.ctypes.data)
    session.run_with_iobinding(binding)


@pytest.mark.parametrize("shift", [0, 16, -16])
@pytest.mark.parametrize("options", [{}, {"Engine": "host"}, {"Dims": "n=4", "PadDims": "n"}], ids=str)
def test_an_output_may_overlap_an_input(watch, options, shift):
    x = random(2, 16, 8, 8)
    memory = np.zeros(x.size + 32, np.float32)
    source, result = (memory[start:][: x.size].reshape(x.shape) for start in (16, 16 + shift))
    session = watch(RESIDUAL, **options).session
    for _ in range(3):  # The host serves the first call of a shape.
        source[...] = x
        run_in_place(session, {"x": source}, {"y": result})
        assert_close([result], cpu_session(RESIDUAL).run(None, {"x": x}))


@pytest.mark.parametrize("engine", [ENGINE, "host"])
def test_outputs_may_swap_the_inputs_buffers(watch, engine):
    model = parse("(float[4,4] a, float[4,4] b) => (float[4,4] p, float[4,4] q) { p = MatMul(a, b)  q = MatMul(b, a) }")
    feed = {"a": random(4, 4, seed=1), "b": random(4, 4, seed=2)}
    want = cpu_session(model).run(None, feed)
    run_in_place(watch(model, Engine=engine, Strict=1).session, feed, {"p": feed["b"], "q": feed["a"]})
    assert_close([feed["b"], feed["a"]], want)


def test_the_host_gets_the_inputs_that_a_program_gave_up_on(watch):
    model = parse("(int32[2] x) => (int32[2] y) { y = Mul(x, x) }")
    x = np.array([3, 5001], np.int32)
    run_in_place(watch(model).session, {"x": x}, {"y": x})
    assert x.tolist() == [9, 5001**2]
