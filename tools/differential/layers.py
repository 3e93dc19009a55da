"""Recipes for network layers."""

from typing import Any

from differential.builder import FLOATS, Builder, recipe
from differential.graph import Rejected, Tensor
from differential.sizes import least, varies


def filled(b: Builder, least_rank: int, most_rank: int) -> Tensor:
    """The CPU provider's layers crash, or leave their results unwritten, on some empty tensors."""
    x = b.pick(FLOATS, least_rank, most_rank)
    if x.value.size == 0:
        raise Rejected
    return x


def weight(b: Builder, x: Tensor, *shape: int) -> Tensor:
    return b.fresh(shape, x.dtype, constant=b.chance(0.85))


def damped(b: Builder, x: Tensor, *shape: int) -> Tensor:
    """A recurrent layer with larger weights is chaotic: it magnifies its own roundings at every step."""
    return b.drawn(shape, x.dtype, lambda sizes, _: b.noise.integers(-4, 5, sizes) / 8, constant=b.chance(0.85))


def window(b: Builder, x: Tensor, dilated: bool) -> dict[str, Any]:
    spatial = range(x.rank - 2)
    kernel = [b.between(1, 3) for _ in spatial]
    attributes: dict[str, Any] = {"kernel_shape": kernel, "strides": [b.choice(1, 1, 2, 3) for _ in spatial]}
    if b.chance(0.2):
        attributes["auto_pad"] = b.choice("SAME_UPPER", "SAME_LOWER", "VALID")
        attributes["strides"] = [min(pair) for pair in zip(kernel, attributes["strides"])]
        reach = kernel if attributes["auto_pad"] == "VALID" else [1] * len(kernel)
    else:
        pads = attributes["pads"] = [b.between(0, size - 1) for size in kernel * 2]
        dilations = [b.choice(1, 1, 2) if dilated and least(x.shape[2 + i]) > 2 else 1 for i in spatial]
        attributes["dilations"] = dilations if dilated else None
        reach = [(kernel[i] - 1) * dilations[i] + 1 - pads[i] - pads[i + len(kernel)] for i in spatial]
    if any(least(size) < needed for size, needed in zip(x.shape[2:], reach)):
        raise Rejected
    return attributes


def convolve(b: Builder, x: Tensor) -> Tensor:
    channels, attributes = x.shape[1], window(b, x, dilated=True)
    group = b.choice(1, 1, *(count for count in range(1, channels + 1) if channels % count == 0))
    outputs = group * b.between(1, 3)
    bias = b.choice(None, weight(b, x, outputs))
    if b.chance(0.7):
        kernel = weight(b, x, outputs, channels // group, *attributes["kernel_shape"])
        return b.sum("Conv", x, kernel, bias, group=group, **attributes)
    kernel = weight(b, x, channels, outputs // group, *attributes["kernel_shape"])
    if "pads" in attributes:
        attributes["output_padding"] = [b.between(0, stride - 1) for stride in attributes["strides"]]
    return b.sum("ConvTranspose", x, kernel, bias, group=group, **attributes)


def batch_norm(b: Builder, x: Tensor) -> Tensor:
    channels = x.shape[1]
    statistics = [weight(b, x, channels) for _ in range(3)]
    return b.add("BatchNormalization", x, *statistics, b.positive([channels], x.dtype, b.chance(0.85)))


def scale_and_shift(b: Builder, x: Tensor, axis: int) -> Tensor:
    """Constants along one axis, which a layer before or after could absorb, or along another, which it cannot."""
    for _ in range(b.between(0, 3)):
        along = axis % x.rank if b.chance(0.8) else b.between(0, x.rank - 1)
        shape = [] if varies(x.shape[along]) or b.chance() else [x.shape[along]] + [1] * (x.rank - 1 - along)
        name, constant = b.choice("Mul", "Add", "Sub", "Div"), b.positive(shape, x.dtype, constant=True)
        operands = (constant, x) if name != "Div" and b.chance(0.3) else (x, constant)
        x = b.add(name, *operands, kind="rounds" if name == "Div" else "sums")
    return x


@recipe(4)
def convolution(b: Builder) -> None:
    x = filled(b, 3, 5)
    y = convolve(b, scale_and_shift(b, x, 1) if b.chance(0.2) else x)
    y = scale_and_shift(b, batch_norm(b, y) if b.chance(0.3) else y, 1)
    if b.chance(0.3):
        b.move("Relu", y)


@recipe(2)
def pool(b: Builder) -> None:
    x, name = filled(b, 3, 5), b.choice("MaxPool", "AveragePool", "LpPool")
    if b.chance(0.2):
        b.add("Global" + name, x)
        return
    attributes = window(b, x, dilated=b.opset >= {"MaxPool": 10, "AveragePool": 19, "LpPool": 18}[name])
    if name == "AveragePool":
        attributes["count_include_pad"] = b.between(0, 1)
    if b.opset >= 19 and "pads" in attributes:
        attributes["ceil_mode"] = b.between(0, 1)
    b.add(name, x, kind="moves" if name == "MaxPool" else "rounds", **attributes)


@recipe(2)
def norm(b: Builder) -> None:
    x, name = filled(b, 2, 6), b.choice("Batch", "Instance", "Layer", "RMS", "Lp")
    axis = b.axis(x.rank)
    if name == "Batch":
        batch_norm(b, x)
    elif name == "Instance":
        y = b.add("InstanceNormalization", x, weight(b, x, x.shape[1]), weight(b, x, x.shape[1]), epsilon=0.01)
        scale_and_shift(b, y, 1)
    elif name == "Lp":
        b.add("LpNormalization", x, axis=axis, p=b.between(1, 2))
    else:
        bias = [weight(b, x, *x.shape[axis:])] if name == "Layer" and b.chance() else []
        y = b.add(name + "Normalization", x, weight(b, x, *x.shape[axis:]), *bias, axis=axis, epsilon=0.01)
        scale_and_shift(b, y, -1)


@recipe(4)
def matrix_product(b: Builder) -> None:
    x, columns = b.pick((*FLOATS, "int32", "int64"), 1, 7), b.between(1, 5)
    if x.value.size == 0:
        raise Rejected
    if x.rank == 2 and b.chance():
        flip_a, flip_b = b.between(0, 1), b.between(0, 1)
        other = weight(b, x, *[x.shape[1 - flip_a], columns][:: 1 - 2 * flip_b])
        bias = b.choice(None, weight(b, x, *b.broadcastable([x.shape[flip_a], columns])))
        y = b.sum(
            "Gemm", x, other, bias, transA=flip_a, transB=flip_b, alpha=b.choice(None, 0.5), beta=b.choice(None, 2.0)
        )
    else:
        x = scale_and_shift(b, x, -1) if b.chance(0.2) else x
        batch = b.broadcastable(x.shape[:-2], grow=True) if b.chance(0.4) else []
        y = b.sum("MatMul", x, weight(b, x, *b.choice([*batch, x.shape[-1], columns], [x.shape[-1]])))
    if y.rank:
        scale_and_shift(b, y, -1)


@recipe()
def einsum(b: Builder) -> None:
    sizes = {letter: b.between(1, 4) for letter in "abcde"}
    terms = ["".join(b.random.sample("abcde", b.between(1, 4))) for _ in range(b.between(1, 3))]
    used = sorted(set("".join(terms)))
    result = "".join(b.random.sample(used, b.between(0, len(used))))
    operands = [b.fresh([sizes[letter] for letter in term]) for term in terms]
    b.sum("Einsum", *operands, equation=f"{','.join(terms)}->{result}")


@recipe(2)
def resize(b: Builder) -> None:
    x, mode = filled(b, 4, 4), b.choice("nearest", "linear", "cubic")
    scales = b.known([1, 1, b.choice(1, 2, 2, 3, 0.5, 1.5), b.choice(1, 2, 2, 4, 0.75)], "float32")
    kind = "moves" if mode == "nearest" else "rounds"
    if b.opset < 11:
        b.add("Resize" if b.opset == 10 else "Upsample", x, scales, mode=mode, kind=kind)
        return
    attributes = {
        "coordinate_transformation_mode": b.choice("half_pixel", "asymmetric", "align_corners", "pytorch_half_pixel"),
        "nearest_mode": b.choice("floor", "ceil", "round_prefer_floor", "round_prefer_ceil"),
    }
    y = b.add("Resize", x, b.constant([], "float32"), scales, mode=mode, kind=kind, **attributes)
    if b.chance(0.3):  # A 1x1 convolution may change places with an upsampling.
        kernel, bias = weight(b, y, 2, y.shape[1], 1, 1), b.choice(None, weight(b, y, 2))
        b.add("Conv", y, kernel, bias, strides=b.choice(None, None, [2, 1]), pads=b.choice(None, None, [0, 1, 0, 0]))


@recipe(2)
def quantise(b: Builder) -> None:
    dtype = b.choice("int8", "uint8")
    x = filled(b, 1, 6)
    if x.dtype != "float32":
        raise Rejected
    if b.chance():
        x = b.fresh([x.shape[-1], b.between(1, 5)], dtype, constant=True) if b.chance() else x
    axis = b.axis(x.rank) if b.opset >= 13 and b.chance() else None
    shape = [] if axis is None else [x.shape[axis]]
    scale = b.constant(2.0 ** b.noise.integers(-5, 1, shape), "float32")
    zero = b.fresh(shape, dtype, constant=True)
    stored = x if x.dtype == dtype else b.add("QuantizeLinear", x, scale, zero, axis=axis)
    y = b.sum("DequantizeLinear", stored, scale, zero, axis=axis)
    if stored.is_constant:
        b.sum("MatMul", b.fresh([2, y.shape[0]], constant=False), y)


@recipe()
def recurrent(b: Builder) -> None:
    x, (name, gates) = filled(b, 3, 3), b.choice(("RNN", 1), ("GRU", 3), ("LSTM", 4))
    direction, hidden = b.choice("forward", "reverse", "bidirectional"), b.between(1, 3)
    sides = 2 if direction == "bidirectional" else 1
    weights = [damped(b, x, sides, gates * hidden, size) for size in (x.shape[2], hidden)]
    bias = b.choice(None, weight(b, x, sides, 2 * gates * hidden))
    lengths = b.choice(None, b.lengths(x.shape[1], x.shape[0], "int32"))
    state = b.choice(None, b.fresh([sides, x.shape[1], hidden], x.dtype))
    b.add_many(name, [x, *weights, bias, lengths, state], 2, direction=direction, hidden_size=hidden)
