"""Recipes for the groups of nodes that the optimiser rewrites. Each condition of a rule is broken now and then, which
gives a group that looks like the pattern and must be left alone."""

import math

import numpy as np

from differential.builder import FLOATS, Builder, elem_type, recipe
from differential.general import factors
from differential.graph import Rejected, Tensor
from differential.layers import convolve, filled, scale_and_shift, weight


def misses(b: Builder) -> bool:
    return b.chance(0.1)


def either_way(b: Builder, name: str, x: Tensor, y: Tensor, private: bool = False) -> Tensor:
    return b.add(name, *b.choice((x, y), (y, x)), private=private)


def swap(b: Builder, x: Tensor, first: int = -2, second: int = -1) -> Tensor:
    perm = list(range(x.rank))
    perm[first], perm[second] = perm[second], perm[first]
    return b.move("Transpose", x, perm=perm)


def reduced(b: Builder, name: str, x: Tensor, axes: list[int], keep: bool = True) -> Tensor:
    operands, attributes = b.listed("axes", axes, 13 if name == "ReduceSum" else 18)
    return b.add(name, x, *operands, keepdims=int(keep), **attributes)


def power(b: Builder, x: Tensor, exponent: int) -> Tensor:
    if b.chance():
        return b.add("Pow", x, b.constant(exponent, x.dtype))
    return x if exponent == 1 else either_way(b, "Mul", x, b.add("Mul", x, x) if exponent == 3 else x)


def inverse_root(b: Builder, x: Tensor) -> Tensor:
    form = b.between(0, 2)
    if form == 0:
        return b.add("Pow", x, b.constant(-0.5, x.dtype))
    root = b.add("Sqrt", x)
    return b.add("Reciprocal", root) if form == 1 else b.add("Div", b.constant(b.choice(1, 1, 2), x.dtype), root)


@recipe()
def cast_and_back(b: Builder) -> None:
    """The optimiser drops a trip through integers, but only where the floats are whole and fit."""
    x = b.pick(FLOATS)
    whole = b.move(b.choice("Floor", "Ceil", "Identity"), x)
    narrow = b.choice("int32", "int64", "int8")
    if not whole.lies_within(-np.iinfo(narrow).max, np.iinfo(narrow).max):
        raise Rejected
    stored = b.add("Cast", whole, to=elem_type(narrow))
    stored = b.add("Cast", stored, to=elem_type("uint8")) if b.chance(0.3) else stored
    b.sum("Cast", stored, to=elem_type(b.choice(*FLOATS)))


@recipe(3)
def layout_chain(b: Builder) -> None:
    """The optimiser merges reshapes and transposes, and moves elementwise nodes through them."""
    x = b.pick()
    for _ in range(b.between(2, 5)):
        use = b.between(0, 4)
        if use < 2:
            x = b.move("Transpose", x, perm=b.random.sample(range(x.rank), x.rank))
        elif use < 4:
            x = b.reshape(x, factors(b, x.value.size))
        else:
            x = b.sum("Add", x, b.partner(x, grow=False))


@recipe(4)
def operands_in_one_layout(b: Builder) -> None:
    """f(layout(x), layout(y)), and perhaps the way back."""
    x = b.pick(FLOATS, 2) if b.chance(0.7) else b.fresh([2] * b.between(3, 4), constant=False)  # Any order fits it.
    perm, shape = b.random.sample(range(x.rank), x.rank), factors(b, x.value.size)
    transposes = b.chance()
    other = b.fresh(x.shape[::-1] if misses(b) else x.shape, x.dtype, constant=False)
    if transposes:
        perms = perm, b.random.sample(perm, x.rank) if b.chance(0.4) else perm
        pair = [b.move("Transpose", t, perm=order) for t, order in zip((x, other), perms)]
    else:
        pair = [b.reshape(t, shape) for t in (x, other)]
    y = scale_and_shift(b, b.sum(b.choice("Add", "Sub", "Mul", "Max"), *pair), b.axis(pair[0].rank))
    if b.chance(0.7):
        b.move("Transpose", y, perm=np.argsort(perm).tolist()) if transposes else b.reshape(y, x.shape)


@recipe(10)
def spelled_out_norm(b: Builder) -> None:
    x = filled(b, 1, 5)
    axes = list(range(b.between(0, x.rank - 1), x.rank)) if b.chance(0.8) else b.axes(x.rank)
    centred = x
    if b.chance(0.8):
        mean = reduced(b, "ReduceMean", b.move("Abs", x) if misses(b) else x, axes, keep=not misses(b))
        centred = b.add("Sub", *((mean, x) if misses(b) else (x, mean)))
    squares = power(b, x if misses(b) else centred, 2)
    variance = reduced(b, "ReduceSum" if misses(b) else "ReduceMean", squares, b.axes(x.rank) if misses(b) else axes)
    epsilon = b.positive(variance.shape[-1:], x.dtype) if misses(b) else b.constant(b.choice(0.01, 0.5, 1e-5), x.dtype)
    guarded = either_way(b, "Add", variance, epsilon)
    if b.chance():
        y = b.add("Div", centred, b.add("Sqrt", guarded))
    else:
        y = either_way(b, "Mul", centred, inverse_root(b, guarded))
    scale_and_shift(b, y, -1)


@recipe(6)
def spelled_out_activation(b: Builder) -> None:
    x, form = b.pick(FLOATS), b.choice("erf", "tanh", "sigmoid", "hard")

    def near(value: float) -> Tensor:
        return b.constant(value * b.choice(1.25, 1.02, -1) if misses(b) else value, x.dtype)

    inner = b.partner(x) if misses(b) else b.add("Mul", x, near(1.702)) if b.chance(0.3) else x
    if form in ("sigmoid", "hard"):
        gate = b.add("Sigmoid", inner) if form == "sigmoid" else b.add("HardSigmoid", inner, alpha=b.choice(1 / 6, 0.2))
        either_way(b, "Mul", x, gate)
        return
    if form == "erf":
        scaled = b.add("Div", inner, near(math.sqrt(2))) if b.chance() else b.add("Mul", inner, near(math.sqrt(0.5)))
        curve = b.add("Erf", scaled)
    else:
        if b.chance():
            cubic = either_way(b, "Add", inner, b.add("Mul", power(b, inner, 3 - misses(b)), near(0.044715)))
        else:
            cubic = b.add("Mul", inner, b.add("Add", b.add("Mul", power(b, inner, 2), near(0.044715)), near(1)))
        curve = b.add("Tanh", b.add("Mul", cubic, near(math.sqrt(2 / math.pi))))
    if b.chance(0.2):
        either_way(b, "Mul", x, b.add("Add", b.add("Mul", curve, near(0.5)), near(0.5)))
        return
    terms = [x, either_way(b, "Add", curve, near(1)), near(0.5)]
    b.random.shuffle(terms)
    b.add("Mul", b.add("Mul", terms[0], terms[1]), terms[2])


@recipe(2)
def scales(b: Builder) -> None:
    """A scale moves into another, into the smaller of two factors, or through a root into a layer."""
    x, form = filled(b, 1, 5), b.between(0, 2)
    if form == 0:
        x = b.add("Mul", power(b, x, b.between(1, 3)), b.constant(b.choice(3, -0.5, 1 / 64, 100, 0), x.dtype))
    elif form == 1:
        x = either_way(b, "Mul", x, b.move("Abs", b.partner(x)))
    else:
        layer = b.sum("MatMul", b.move("Abs", x), b.positive([x.shape[-1], 3], x.dtype, constant=True))
        x = inverse_root(b, b.sum("Add", layer, b.positive([3], x.dtype, constant=True)))
    either_way(b, "Mul", x, b.constant(b.choice(0.3, 2, 7, -2, 1 / 64, 40), x.dtype))


@recipe(5)
def dense_layer(b: Builder) -> None:
    """With transposed operands, between two reshapes, or with a weight that another layer shares."""
    x = filled(b, 2, 4)
    columns = b.choice(b.between(1, 4), min(x.shape[-2], 8))
    if b.chance(0.3):
        x = swap(b, x, b.between(0, x.rank - 2))
    elif b.chance(0.4):
        x = b.reshape(x, [-1, x.shape[-2 if misses(b) else -1]])
    kernel = swap(b, weight(b, x, columns, x.shape[-1])) if b.chance() else weight(b, x, x.shape[-1], columns)
    for source in [x, b.move("Abs", x)] if b.chance(0.2) else [x]:
        y = b.sum("MatMul", source, kernel)
        shape = b.choice([columns], [columns], [columns, 1], b.broadcastable(y.shape, grow=True))
        scale_and_shift(b, either_way(b, "Add", y, weight(b, x, *shape)), -1)


@recipe(3)
def padded_convolution(b: Builder) -> None:
    x = filled(b, 3, 5)
    pads = [b.between(0, 2) if axis % x.rank >= 2 else int(b.chance(0.05)) for axis in range(2 * x.rank)]
    if misses(b):
        pads[-1] = -1
    mode, value = "edge" if misses(b) and min(pads) >= 0 else None, float(misses(b))
    if b.opset < 11:
        padded = b.move("Pad", x, pads=pads, mode=mode, value=value)
    else:
        padded = b.move("Pad", x, b.constant(pads, "int64"), b.constant(value, x.dtype), mode=mode)
    if padded.value.size == 0:
        raise Rejected
    scale_and_shift(b, convolve(b, padded), 1)


@recipe(3)
def modulated_convolution(b: Builder) -> None:
    """StyleGAN's: the weights are scaled by a style, and perhaps normalised again."""
    batch, inputs, outputs, size = b.choice(1, 1, 2, 3), b.between(1, 4), b.between(1, 4), b.choice(1, 3)
    x = b.fresh([batch, inputs, b.dimension("height"), b.dimension("width", "seq")], constant=False)
    style = b.positive([batch, outputs if misses(b) else 1, inputs, size if misses(b) else 1, 1], constant=False)
    kernel = either_way(
        b, "Mul", b.fresh([batch if misses(b) else 1, outputs, inputs, size, size], constant=True), style
    )
    if misses(b):
        kernel = b.add("Mul", kernel, b.positive([batch, outputs, 1, 1, 1], constant=False))
    if b.chance(0.7):
        total = reduced(b, "ReduceSum", power(b, kernel, 2), [3, 4] if misses(b) else [2, 3, 4])
        kernel = b.add("Mul", kernel, inverse_root(b, b.add("Add", total, b.constant(1e-8, "float32"))))
    x = b.reshape(x, [1, batch * inputs, 0, 0])
    if b.chance(0.7):
        kernel = b.reshape(kernel, [batch * outputs, inputs, size, size])
        b.add("Conv", x, kernel, b.choice(None, weight(b, x, batch * outputs)), pads=[size // 2] * 4, group=batch)
    else:
        kernel = b.reshape(kernel if misses(b) else swap(b, kernel, 1, 2), [batch * inputs, outputs, size, size])
        b.add("ConvTranspose", x, kernel, strides=[2, 2], group=batch)


def masked(b: Builder, scores: Tensor, kept: Tensor) -> Tensor:
    lowest = -np.inf if b.chance() else b.choice(-1e4, np.finfo(scores.dtype).min)
    hidden, form = b.constant(lowest, scores.dtype), b.between(0, 2)
    if form == 0:
        return b.move("Where", kept, scores, hidden, private=True)
    if form == 1 and np.isfinite(lowest):
        dropped = b.sum("Sub", b.constant(1, scores.dtype), b.sum("Cast", kept, to=elem_type(scores.dtype)))
        mask = b.move("Mul", dropped, hidden, private=True)
    else:
        mask = b.move("Where", kept, b.constant(0, scores.dtype), hidden, private=True)
    return either_way(b, "Add", scores, mask, private=True)


def attend(b: Builder, query: Tensor, key: Tensor, value: Tensor, kept: Tensor | None) -> Tensor:
    """As exporters spell it, perhaps with PyTorch's guard for rows that are masked entirely."""
    scale, place = b.constant(b.choice(1 / math.sqrt(query.shape[-1]), 0.25, -0.5), query.dtype), b.between(0, 4)
    query = b.add("Mul", query, scale) if place in (0, 1) else query
    key = b.add("Mul", swap(b, key), scale) if place == 1 else swap(b, key)
    scores = b.add("MatMul", query, key)
    scores = b.add(b.choice("Mul", "Div"), scores, scale) if place in (2, 3) else scores
    scores = masked(b, scores, kept) if kept else b.add("Add", scores, b.partner(scores)) if b.chance() else scores
    guarded = b.chance()
    weights = b.add("Softmax", scores, axis=scores.rank - 1 - misses(b), private=guarded)
    if guarded:
        weights = b.move("Where", b.add("IsNaN", weights), b.constant(b.choice(0, 0, 0.5), query.dtype), weights)
    if b.chance(0.2):
        weights = b.add(
            "Mul", weights, b.fresh(weights.shape[-1:] if b.chance() else [weights.shape[-2], 1], query.dtype)
        )
    return b.add("MatMul", weights, value)


@recipe(8)
def attention(b: Builder) -> None:
    query = filled(b, 2, 5)
    batch, (length, width), keys = query.shape[:-2], query.shape[-2:], b.dimension("past", "seq")
    key, value = (
        b.fresh([*(b.broadcastable(batch, grow=True) if misses(b) else batch), keys, size], query.dtype)
        for size in (width, b.choice(width, 3))
    )
    kept = b.fresh(b.broadcastable([*batch, length, keys], grow=misses(b)), "bool") if b.chance(0.7) else None
    attend(b, query, key, value, kept)
