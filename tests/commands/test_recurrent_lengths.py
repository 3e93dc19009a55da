"""What `convert` makes of recurrent layers whose sequences are long, or vary."""

import numpy as np
import onnx
import pytest

from support import parse, random
from support.commands import run_command
from support.flexible import assert_serves
from support.jobs import save
from support.packages import op_types

RECURRENT = {
    "lstm": ("LSTM", 4, "", "lstm"),
    "both ways": ("LSTM", 4, ', direction = "bidirectional"', "lstm"),
    "gru": ("GRU", 3, "", "while_loop"),
    "gru of PyTorch": ("GRU", 3, ', linear_before_reset = 1, direction = "reverse"', "while_loop"),
    "rnn": ("RNN", 1, ', activations = ["Relu"]', "while_loop"),
    "leaky rnn": ("RNN", 1, ', activations = ["LeakyRelu"], activation_alpha = [0.3]', "while_loop"),
    "gru of old Keras": ("GRU", 3, ', activations = ["HardSigmoid", "Tanh"]', "while_loop"),
    "lstm of old Keras": ("LSTM", 4, ', activations = ["HardSigmoid", "Tanh", "Tanh"]', "while_loop"),
    "lstm with a relu": ("LSTM", 4, ', activations = ["Sigmoid", "Tanh", "Relu"]', "while_loop"),
}


def recurrent(name, with_lengths=False, size=8):
    kind, gates, attributes, _ = RECURRENT[name]
    ways = 1 + ("bidirectional" in attributes)
    outputs = "y, h, c" if kind == "LSTM" else "y, h"
    inputs = f"float[t,b,5] x, float[{ways},b,{size}] start" + ", int32[b] lengths" * with_lengths
    layer = f"{kind}<hidden_size = {size}{attributes}>(x, W, R, B, {'lengths' * with_lengths}, start)"
    weights = dict(W=random(ways, gates * size, 5), R=random(ways, gates * size, size, seed=1) / size)
    model = parse(f"({inputs}) => ({outputs}) {{ {outputs} = {layer} }}", B=random(ways, 2 * gates * size), **weights)

    def feed(t, b):
        lengths = {"lengths": np.int32([t, t // 2, 1][:b])} if with_lengths else {}
        return {"x": random(t, b, 5), "start": random(ways, b, size, seed=2)} | lengths

    return model, feed


@pytest.mark.parametrize("with_lengths", [False, True])
@pytest.mark.parametrize("name", RECURRENT)
def test_a_recurrent_layer_takes_any_length(convert_flexible, name, with_lengths):
    model, feed = recurrent(name, with_lengths)
    package, _ = convert_flexible(model, "t=1:20000", "b=1:3")
    assert RECURRENT[name][-1] in op_types(package)
    assert_serves(package, model, feed(1, 1), feed(2, 3), feed(77, 2))


@pytest.mark.parametrize("name", RECURRENT)
def test_only_a_short_recurrence_is_unrolled(convert_flexible, name):
    model, feed = recurrent(name)
    for steps, unrolled in (6, True), (9000, False):
        package, _ = convert_flexible(model, f"t={steps}", "b=2")
        assert (RECURRENT[name][-1] not in op_types(package)) == unrolled
        assert_serves(package, model, feed(steps, 2))


@pytest.mark.parametrize("constant", ["x", "start"])
@pytest.mark.parametrize("name", RECURRENT)
def test_a_long_recurrence_may_start_from_constants(convert_flexible, name, constant):
    model, feed = recurrent(name, size=2)
    given = feed(150, 1)
    model.graph.initializer.append(onnx.numpy_helper.from_array(given.pop(constant), constant))
    del model.graph.input[["x", "start"].index(constant)]
    package, _ = convert_flexible(model, "b=1", *["t=150"] * (constant != "x"))
    assert {"lstm", "while_loop"} & set(op_types(package))
    assert_serves(package, model, given)


def test_a_cell_that_grows_without_bound_stops_at_its_length(convert_flexible):
    layer = 'LSTM<hidden_size = 1, activations = ["Sigmoid", "Relu", "Relu"]>(x, W, R, , lengths)'
    text = f"(float[t,1,1] x, int32[1] lengths) => (y, h, c) {{ y, h, c = {layer} }}"
    model = parse(text, W=np.ones((1, 4, 1), np.float32), R=np.ones((1, 4, 1), np.float32))
    package, _ = convert_flexible(model, "t=1:100")
    assert_serves(package, model, {"x": np.ones((90, 1, 1), np.float32), "lengths": np.int32([80])})


def test_the_width_of_a_recurrent_layers_input_follows_from_its_weight(convert_flexible):
    text = "(float[t,1,features] x) => (y) { y = GRU<hidden_size = 4>(x, W, R) }"
    _, result = convert_flexible(parse(text, W=random(1, 12, 5), R=random(1, 12, 4)), "t=1:9")
    assert result["shapes"]["dims"][1]["equals"] == "5"


def test_unrolled_steps_run_backwards_for_nothing(convert_flexible):
    counts = []
    for direction in "forward", "reverse":
        layer = f'y, h = LSTM<hidden_size = 4, direction = "{direction}">(x, W, R)'
        model = parse(f"(float[6,2,5] x) => (y, h) {{ {layer} }}", W=random(1, 16, 5), R=random(1, 16, 4))
        package, _ = convert_flexible(model)
        assert_serves(package, model, {"x": random(6, 2, 5)})
        counts.append(len(op_types(package)))
    assert counts[0] == counts[1]


def test_the_steps_of_a_neural_network_share_their_weight(tmp_path):
    model, feed = recurrent("lstm", size=256)
    output = tmp_path / "m.mlmodel"
    run_command("convert", save(model, tmp_path / "model.onnx"), "-o", output, "--dim=t=100", "--dim=b=1")
    assert output.stat().st_size < 1.5 * model.ByteSize()
    assert_serves(output, model, feed(100, 1))
