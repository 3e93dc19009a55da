"""Norms, matrices, recurrent layers, signals and losses, on what ONNX's node suite lacks."""

import numpy as np
import pytest

from support import assert_whole, const, cpu_session, op, random


@pytest.mark.parametrize("shape", [(4, 3), (2, 3, 5), (2, 3, 2, 2, 2)])
@pytest.mark.parametrize("held", [const, np.asarray])
def test_batch_norm(shape, held):
    parameters = [held(random(3, low=0.5, high=2, seed=k)) for k in range(4)]
    assert_whole(*op("BatchNormalization", random(*shape), *parameters, epsilon=0.1))


def test_batch_norm_of_each_position_at_opset_7():
    parameters = [const(random(3, 4, low=0.5, high=2, seed=k)) for k in range(4)]
    assert_whole(*op("BatchNormalization", random(2, 3, 4), *parameters, spatial=0, opset=7))


@pytest.mark.parametrize("shape", [(2, 4, 5), (1, 4, 2, 3, 2)])
def test_instance_and_group_norm(shape):
    operands = random(*shape), const(random(4)), random(4, seed=1)
    assert_whole(*op("InstanceNormalization", *operands))
    assert_whole(*op("GroupNormalization", *operands, num_groups=2))


@pytest.mark.parametrize(("axis", "scale"), [(-1, (4,)), (1, (3, 4)), (1, (4,)), (2, (2, 1, 4)), (0, (2, 3, 4))])
def test_layer_and_rms_norm_broadcast_their_scale(axis, scale):
    x, gamma, beta = random(2, 3, 4), const(random(*scale)), const(random(*scale, seed=1))
    assert_whole(*op("LayerNormalization", x, gamma, beta, axis=axis, outputs=3))
    assert_whole(*op("RMSNormalization", x, gamma, axis=axis, opset=23))


@pytest.mark.parametrize("op_type", ["LayerNormalization", "RMSNormalization"])
def test_half_precision_statistics_do_not_overflow(op_type):
    x = (random(2, 16) * 3000).astype(np.float16)
    assert_whole(*op(op_type, x, const(random(16, dtype=np.float16)), opset=23))


@pytest.mark.parametrize("p", [1, 2])
def test_lp_norm_of_a_zero_vector_is_zero(p):
    x = random(3, 4, 2)
    x[1, :, 0] = 0
    assert_whole(*op("LpNormalization", x, p=p, axis=1))


@pytest.mark.parametrize("size", [1, 3, 9])
def test_lrn(size):
    assert_whole(*op("LRN", random(2, 5, 3, 2), size=size, alpha=0.5, beta=0.6, bias=2.0))


def test_mean_variance_norm():
    assert_whole(*op("MeanVarianceNormalization", random(2, 3, 4), axes=[0, 2]))


@pytest.mark.parametrize(
    ("a", "b"),
    [((4,), (4,)), ((4,), (2, 4, 3)), ((2, 1, 3, 4), (5, 4, 2)), ((3, 0), (0, 2)), ((2, 1, 2, 1, 2, 3), (3,))],
)
@pytest.mark.parametrize("dtype", [np.float32, np.int64])
def test_matmul(a, b, dtype):
    assert_whole(*op("MatMul", random(*a, dtype=dtype), random(*b, dtype=dtype, seed=1)))


@pytest.mark.parametrize("bias", [(), (4,), (1, 4), (4, 1), (4, 4)])
@pytest.mark.parametrize("attributes", [{}, {"transA": 1, "transB": 1, "alpha": 0.5, "beta": -2.0}])
def test_gemm_with_constant_weights(bias, attributes):
    assert_whole(*op("Gemm", random(4, 4), const(random(4, 4, seed=1)), const(random(*bias, seed=2)), **attributes))


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("bhqd,bhkd->bhqk", [(2, 3, 4, 5), (2, 3, 6, 5)]),
        ("bhwc,hkc->bhwk", [(2, 3, 4, 5), (3, 6, 5)]),
        ("ij,jk,kl->li", [(2, 3), (3, 4), (4, 5)]),
        ("ij,ij,ij->j", [(2, 3), (2, 3), (2, 3)]),
        ("i,j", [(2,), (3,)]),
        ("ba", [(2, 3)]),
        ("aB,Bc", [(2, 3), (3, 4)]),
        ("ii", [(3, 3)]),
        ("iji->ji", [(3, 2, 3)]),
        ("iii->i", [(3, 3, 3)]),
        ("...ij, ...jk -> ...ik", [(2, 1, 3, 4), (1, 5, 4, 2)]),
        ("i...,i...", [(2, 3, 4), (2, 3, 1)]),
        ("abc,cd->", [(2, 3, 4), (4, 1)]),
        (",ij->ji", [(), (2, 3)]),
        ("ij,jk->ik", [(2, 0), (0, 3)]),
    ],
)
def test_einsum(equation, shapes):
    operands = [random(*shape, seed=k) for k, shape in enumerate(shapes)]
    assert_whole(*op("Einsum", *operands, equation=equation), want=[np.einsum(equation, *operands)])


@pytest.mark.parametrize("size", [1, 2, 5])
def test_det_pivots(size):
    x = random(2, 2, size, size)
    x[0, 0] = np.eye(size)[::-1]
    x[1, 1, :, 0] = 0
    assert_whole(*op("Det", x))


GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}


def recurrent(op_type, lengths=None, peepholes=False, **attributes):
    """Five steps of a batch of three, with four features in and two hidden."""
    directions, width = 1 + (attributes.get("direction") == "bidirectional"), 2 * GATES[op_type]
    weights = [const(random(directions, *shape)) for shape in [(width, 4), (width, 2), (2 * width,)]]
    states = [random(directions, 3, 2, seed=k) for k in range(1, 2 + (op_type == "LSTM"))]
    operands = [random(5, 3, 4), *weights, lengths, *states] + [const(random(directions, 6))] * peepholes
    return op(op_type, *operands, outputs=1 + len(states), hidden_size=2, **attributes)


@pytest.mark.parametrize("lengths", [None, np.array([5, 2, 0], np.int32)])
@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize("op_type", GATES)
def test_recurrent_directions_and_lengths(op_type, direction, lengths):
    assert_whole(*recurrent(op_type, lengths, direction=direction))


@pytest.mark.parametrize(
    ("op_type", "attributes"),
    [
        ("RNN", {"clip": 0.5}),
        ("GRU", {"clip": 0.5}),
        ("LSTM", {"clip": 0.5}),
        ("GRU", {"linear_before_reset": 1}),
        ("LSTM", {"input_forget": 1}),
        ("LSTM", {"peepholes": True, "direction": "bidirectional"}),
        ("LSTM", {"peepholes": True, "clip": 0.7}),
        ("RNN", {"activations": ["Relu", "Softsign"], "direction": "bidirectional"}),
        ("GRU", {"activations": ["HardSigmoid", "Elu"], "activation_alpha": [0.3, 0.7], "activation_beta": [0.4]}),
        ("GRU", {"activations": ["Sigmoid", "ThresholdedRelu"], "activation_alpha": [0.3]}),
        ("GRU", {"activations": ["HardSigmoid", "LeakyRelu"], "activation_alpha": [0.3, 0.7]}),
        ("LSTM", {"activations": ["Relu", "Tanh", "Sigmoid"], "lengths": np.array([5, 2, 0], np.int32)}),
        ("LSTM", {"activations": ["HardSigmoid", "Relu", "Relu"], "lengths": np.array([5, 2, 0], np.int32)}),
        ("LSTM", {"activations": ["HardSigmoid", "Softplus", "LeakyRelu"]}),
        (
            "LSTM",
            {
                "activations": ["Sigmoid", "ScaledTanh", "Affine"],
                "activation_alpha": [2.0, 0.5],
                "activation_beta": [0.3, 0.1],
            },
        ),
    ],
)
def test_recurrent_attributes(op_type, attributes):
    assert_whole(*recurrent(op_type, **attributes))


def test_batch_first_layout():
    """The CPU provider has no such layout, so it gets the same layer with time first."""
    time_first = recurrent("LSTM", direction="bidirectional")
    y, *last = cpu_session(time_first.model).run(None, time_first.feed)
    x, hidden, cell = (value.swapaxes(0, 1).copy() for value in time_first.feed.values())
    weights = [const(random(2, *shape)) for shape in [(8, 4), (8, 2), (16,)]]
    example = op("LSTM", x, *weights, None, hidden, cell, outputs=3, hidden_size=2, direction="bidirectional", layout=1)
    assert_whole(*example, want=[y.transpose(2, 0, 1, 3), *(state.swapaxes(0, 1) for state in last)])


def parts(z):
    return np.stack([z.real, z.imag], -1).astype(np.float32)


@pytest.mark.parametrize(("samples", "length"), [(7, 7), (5, 8), (9, 6), (1, 1), (1500, 2310), (1031, 1031)])
def test_dft_against_numpy(samples, length):
    x = random(2, samples, 3, 2)
    z, real = x[..., 0] + 1j * x[..., 1], x[..., :1].copy()
    size, axis = const(length), const(1)
    assert_whole(*op("DFT", x, size, axis), want=[parts(np.fft.fft(z, length, 1))])
    assert_whole(*op("DFT", x, size, inverse=1, opset=17), want=[parts(np.fft.ifft(z, length, 1))])
    assert_whole(*op("DFT", real, size, axis, onesided=1), want=[parts(np.fft.rfft(z.real, length, 1))])


@pytest.mark.parametrize("length", [8, 9, 14])
def test_inverse_of_a_one_sided_spectrum(length):
    x = random(2, 5, 2)
    want = np.fft.irfft(x[..., 0] + 1j * x[..., 1], length)[..., None].astype(np.float32)
    assert_whole(*op("DFT", x, const(length), inverse=1, onesided=1), want=[want])


@pytest.mark.parametrize(("length", "step"), [(8, 4), (10, 3), (4, 7), (30, 1000)])
@pytest.mark.parametrize("components", [1, 2])
def test_stft(length, step, components):
    x, window = random(2, 31, components), random(length)
    z = x[..., 0] + 1j * x[..., 1] if components == 2 else x[..., 0]
    frames = np.lib.stride_tricks.sliding_window_view(z, length, 1)[:, ::step] * window
    want = parts(np.fft.fft(frames) if components == 2 else np.fft.rfft(frames))
    assert_whole(*op("STFT", x, const(step), const(window), const(length), onesided=2 - components), want=[want])


@pytest.mark.parametrize("op_type", ["HannWindow", "HammingWindow", "BlackmanWindow"])
@pytest.mark.parametrize("periodic", [0, 1])
def test_windows(op_type, periodic):
    assert_whole(*op(op_type, 9, periodic=periodic))


@pytest.mark.parametrize("settings", [(80, 400, 16000, 0.0, 8000.0), (10, 255, 22050, 300.0, 7000.0)])
def test_mel_weight_matrix(settings):
    assert_whole(*op("MelWeightMatrix", *settings))


@pytest.mark.parametrize("op_type", ["NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss"])
@pytest.mark.parametrize("reduction", ["none", "sum", "mean"])
def test_loss_ignores_an_index_that_is_no_class(op_type, reduction):
    target = np.array([[0, -100, 3], [2, 2, -100]])
    assert_whole(*op(op_type, random(2, 4, 3), target, random(4, low=0.5), reduction=reduction, ignore_index=-100))
