"""Recipes for what exporters do with sizes that vary. Each is valid for every size in the ranges."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from onnx import numpy_helper

from differential.builder import ANY, FLOATS, Builder, elem_type, recipe
from differential.graph import Rejected, Tensor
from differential.layers import damped, weight
from differential.patterns import attend, reduced, swap
from differential.sizes import least, most, varies

END = 2**63 - 1
Number = int | Tensor  # a constant, or an int64 scalar


def varying(b: Builder, dtypes: Sequence[str] = FLOATS, least_rank: int = 1, most_rank: int = 4) -> tuple[Tensor, int]:
    """A tensor, and an axis of it that varies."""
    x = b.pick(dtypes, least_rank, most_rank)
    axes = [axis for axis, size in enumerate(x.shape) if varies(size)]
    if not axes:
        raise Rejected
    return x, b.choice(*axes)


def with_channels(b: Builder, rank: int, axis: int) -> Tensor:
    """A tensor with a fixed size along `axis`: a sequence or an image."""
    x = b.pick(FLOATS, rank, rank)
    if varies(x.shape[axis]):
        raise Rejected
    return x


def scalar(b: Builder, number: Number) -> Tensor:
    return number if isinstance(number, Tensor) else b.constant(number, "int64")


def calculate(b: Builder, name: str, *numbers: Number) -> Tensor:
    return b.add(name, *(scalar(b, number) for number in numbers))


def change_rank(b: Builder, name: str, x: Tensor, *axes: int) -> Tensor:
    operands, attributes = b.listed("axes", axes, 13)
    return b.move(name, x, *operands, **attributes)


def size_of(b: Builder, x: Tensor, axis: int) -> Number:
    """Exporters fold most of the sizes that are fixed."""
    if not varies(x.shape[axis]) and b.chance(0.9):
        return x.shape[axis]
    axis %= x.rank
    if b.opset >= 15 and b.chance(0.3):
        return change_rank(b, "Squeeze", b.add("Shape", x, start=axis, end=axis + 1), 0)
    if b.chance(0.15):
        return change_rank(b, "Squeeze", cut(b, b.add("Shape", x), 0, axis, axis + 1), 0)
    return calculate(b, "Gather", b.add("Shape", x), b.spelled(axis, x.rank))


def sizes_of(b: Builder, x: Tensor) -> list[Number]:
    return [size_of(b, x, axis) for axis in range(x.rank)]


def vector(b: Builder, numbers: Sequence[Number]) -> Tensor:
    if not any(isinstance(number, Tensor) for number in numbers):
        return b.constant(numbers, "int64")
    parts = [change_rank(b, "Unsqueeze", n, 0) if isinstance(n, Tensor) else b.constant([n], "int64") for n in numbers]
    return parts[0] if len(parts) == 1 else b.add("Concat", *parts, axis=0)


def reshape(b: Builder, x: Tensor, sizes: Sequence[Number]) -> Tensor:
    return b.move("Reshape", x, vector(b, sizes))


def cut(b: Builder, x: Tensor, axis: int, start: Number, end: Number, step: int = 1, private: bool = False) -> Tensor:
    return b.move("Slice", x, *(vector(b, [number]) for number in (start, end, axis, step)), private=private)


def pad(b: Builder, x: Tensor, axis: int, before: Number, after: Number, mode: str | None = None) -> Tensor:
    amounts: list[Number] = [0] * (2 * x.rank)
    amounts[axis], amounts[x.rank + axis] = before, after
    return b.move("Pad", x, vector(b, amounts), mode=mode)


def count_to(b: Builder, end: Number, start: Number = 0) -> Tensor:
    return calculate(b, "Range", start, end, 1)


def along(b: Builder, line: Tensor, axis: int, rank: int) -> Tensor:
    return line if axis == rank - 1 else change_rank(b, "Unsqueeze", line, *range(1, rank - axis))


def cast(b: Builder, number: Number, dtype: str) -> Tensor:
    return b.sum("Cast", scalar(b, number), to=elem_type(dtype))


def full(b: Builder, shape: Tensor, value: float, dtype: str) -> Tensor:
    if b.chance():
        return b.move("Expand", b.constant(value, dtype), shape)
    return b.move("ConstantOfShape", shape, value=numpy_helper.from_array(np.array([value], dtype)))


def mix(b: Builder, x: Tensor, axis: int) -> Tensor:
    """Something that keeps the shape, and in which every element along the axis counts."""
    use = b.between(0, 3)
    if use == 0:
        return b.add(b.choice("Softmax", "LogSoftmax"), x, axis=axis)
    if use == 1:
        return b.sum("CumSum", x, b.constant(axis, "int64"), reverse=b.between(0, 1), exclusive=b.between(0, 1))
    return b.add("Sub", x, reduced(b, b.choice("ReduceMean", "ReduceMax", "ReduceMin", "ReduceSum"), x, [axis]))


@recipe(10, needs="sized")
def merge_and_split(b: Builder) -> None:
    x, _ = varying(b, FLOATS, 2, 5)
    sizes, axis = sizes_of(b, x), b.between(0, x.rank - 2)
    product = -1 if b.chance() else calculate(b, "Mul", *sizes[axis : axis + 2])
    y = reshape(b, x, [*(0 if b.chance(0.3) else size for size in sizes[:axis]), product, *sizes[axis + 2 :]])
    y = mix(b, y, b.between(0, y.rank - 1)) if b.chance(0.7) else y
    if b.chance(0.3):
        sizes[axis : axis + 2] = sizes[axis + 1], sizes[axis]
    if b.chance():
        sizes[b.between(0, x.rank - 1)] = -1
    if b.chance(0.8):
        b.move("Reshape", y, b.add("Shape", x)) if b.chance(0.2) else reshape(b, y, sizes)


@recipe(4, needs="sized")
def windows(b: Builder) -> None:
    """Swin's: pad to a multiple, work within each window, and crop."""
    (x, axis), window = varying(b, FLOATS, 1, 3), b.between(2, 4)
    sizes = sizes_of(b, x)
    if b.chance():
        extra = calculate(b, "Mod", calculate(b, "Sub", window, calculate(b, "Mod", sizes[axis], window)), window)
    else:
        count = calculate(b, "Div", calculate(b, "Add", sizes[axis], window - 1), window)
        extra = calculate(b, "Sub", calculate(b, "Mul", count, window), sizes[axis])
    padded = pad(b, x, axis, 0, extra)
    rows = -1 if b.chance() else calculate(b, "Div", size_of(b, padded, axis), window)
    y = mix(b, reshape(b, padded, [*sizes[:axis], rows, window, *sizes[axis + 1 :]]), axis + b.between(0, 1))
    cut(b, b.move("Reshape", y, b.add("Shape", padded)), axis, 0, sizes[axis])


@recipe(6, needs="sized")
def repeat_to_size(b: Builder) -> None:
    (x, axis), use = varying(b, ANY), b.between(0, 3)
    if use == 0:  # A class token.
        sizes = [1 if k == axis else size_of(b, x, k) for k in range(x.rank)]
        token = b.fresh([1 if k == axis or varies(size) else size for k, size in enumerate(x.shape)], x.dtype)
        b.move("Concat", b.move("Expand", token, vector(b, sizes)), x, axis=axis)
    elif use == 1:  # PyTorch's expand, in which -1 keeps a size.
        wanted = vector(b, [size_of(b, x, axis), *[-1] * x.rank])
        ones = full(b, b.add("Shape", wanted), 1, "int64")
        b.move("Expand", x, b.move("Where", calculate(b, "Equal", wanted, calculate(b, "Mul", ones, -1)), ones, wanted))
    elif use == 2:
        repeats: list[Number] = [1] * x.rank
        repeats[b.between(0, x.rank - 1)] = size_of(b, x, axis)
        b.move("Tile", x, vector(b, repeats))
    else:
        b.move("Concat", x, full(b, b.add("Shape", x), b.between(0, 2), x.dtype), axis=b.axis(x.rank))


@recipe(8, needs="sized")
def positions(b: Builder) -> None:
    (x, axis), use = varying(b), b.between(0, 4)
    length, table = size_of(b, x, axis), b.fresh([most(x.shape[axis]) + b.choice(0, 2, 50)], x.dtype, constant=True)
    if use == 0:
        line = cut(b, table, 0, 0, length)
    elif use == 1:
        line = b.move("Gather", table, count_to(b, length))
    elif use == 2:  # After a cache.
        start = size_of(b, b.fresh([b.dimension("past", "batch"), 2], constant=False), 0)
        line = b.move("Gather", table, count_to(b, calculate(b, "Add", start, length), start))
    elif use == 3:  # From the mask, as RoBERTa has them.
        mask = cast(b, b.fresh([x.shape[axis]], "bool"), "int64")
        line = b.move("Gather", table, b.add("Mul", calculate(b, "CumSum", mask, 0), mask))
    else:
        angles = b.sum("Mul", cast(b, count_to(b, length), x.dtype), b.constant(0.375, x.dtype))
        line = b.add(b.choice("Sin", "Cos"), angles)
    b.add(b.choice("Add", "Mul"), x, along(b, line, axis, x.rank))


@recipe(3, needs="sized")
def grid(b: Builder) -> None:
    """Coordinates, scaled to the image, or the distances between positions as indices into a table."""
    x, _ = varying(b, FLOATS, 2)
    height, width = size_of(b, x, -2), size_of(b, x, -1)
    rows, columns = along(b, count_to(b, height), 0, 2), count_to(b, width)
    if b.chance():
        places = b.add("Add", calculate(b, "Mul", rows, width), columns)
        b.add("Add", x, b.add("Div", cast(b, places, x.dtype), cast(b, calculate(b, "Mul", height, width), x.dtype)))
    else:
        apart = b.add("Abs", b.add("Sub", rows, columns))
        near = b.move("Where", calculate(b, "Less", apart, 3), apart, scalar(b, 3))
        b.add("Add", x, b.move("Gather", b.fresh([4], x.dtype, constant=True), near))


def causal_mask(b: Builder, query: Tensor, key: Tensor) -> Tensor:
    new, total = size_of(b, query, -2), size_of(b, key, -2)
    past, form = calculate(b, "Sub", total, new), b.between(0, 2)
    if form == 0 and b.opset >= 14:
        return b.move("Trilu", full(b, vector(b, [new, total]), 1, "bool"), past, upper=0)
    if form == 1:
        triangle = b.constant(np.tri(most(key.shape[-2])), "bool")
        return cut(b, cut(b, triangle, 0, past, total), 1, 0, total)
    return b.add("Not", b.add("Greater", count_to(b, total), along(b, count_to(b, total, past), 0, 2)))


@recipe(10, needs="sized")
def self_attention(b: Builder) -> None:
    """Perhaps with heads, a cache, a causal mask, and a mask for the padding whose length is tied to the others."""
    x = with_channels(b, 3, 2) if b.chance() else b.fresh([b.dimension("batch"), b.dimension("seq", "width"), 4])
    query, heads = x, b.choice(0, 1, 2)
    if heads:
        sizes = [0, 0] if b.chance() else [size_of(b, x, 0), size_of(b, x, 1)]
        query = swap(b, reshape(b, x, [*sizes, heads, b.choice(-1, x.shape[2] // heads)]), 1, 2)
    key = b.sum("MatMul", query, weight(b, x, query.shape[-1], query.shape[-1]))
    if b.chance():
        key = b.move("Concat", b.fresh([*key.shape[:-2], b.dimension("past"), key.shape[-1]], x.dtype), key, axis=-2)
    if heads and b.opset >= 23 and b.chance():
        y = b.add("Attention", query, key, key, is_causal=b.between(0, 1))
    else:
        kept = causal_mask(b, query, key) if b.chance(0.6) else None
        if b.dimensions.can_declare(key.shape) and b.chance():
            padding = b.drawn([x.shape[0], key.shape[-2]], "bool", lambda sizes, _: prefixes(b, *sizes))
            padding = change_rank(b, "Unsqueeze", padding, *range(1, query.rank - 1))
            kept = b.add("And", kept, padding) if kept else padding
        y = attend(b, query, key, key, kept)
    if heads:
        reshape(b, swap(b, y, 1, 2), [0, 0, -1])


def prefixes(b: Builder, count: int, length: int) -> np.ndarray:
    return np.arange(length) < b.noise.integers(1, length + 1, [count, 1])


@recipe(10, needs="sized")
def computed_slice(b: Builder) -> None:
    (x, axis), use = varying(b, ANY), b.between(0, 5)
    length = size_of(b, x, axis)
    if use == 0:
        b.move("Gather", x, calculate(b, b.choice("Sub", "Div"), length, 1 + b.chance(0.3)), axis=axis)
    elif use == 1:
        cut(b, x, axis, calculate(b, "Div", length, 2), b.choice(END, length), b.choice(1, 1, 2))
    elif use == 2:
        cut(b, x, axis, *b.choice((-3, END), (0, 5), (0, END, 2), (-1, -END, -1), (-1, -END, -2), (-4, 99, 3)))
    elif use == 3:  # A roll, of which one part is empty at some sizes.
        at = b.choice(1, -1, 2, calculate(b, "Div", length, 2))
        b.move("Concat", cut(b, x, axis, at, END, private=True), cut(b, x, axis, 0, at, private=True), axis=axis)
    elif use == 4:
        other, other_axis = varying(b, ANY)
        cut(b, x, axis, 0, size_of(b, other, other_axis))
    else:
        longer = b.move("Concat", x, x, axis=axis)
        parts = vector(b, [calculate(b, "Sub", calculate(b, "Mul", length, 2), 1), 1])
        b.add_many("Split", [longer, parts], 2, kind="moves", axis=axis)


@recipe(4, needs="sized")
def computed_pad(b: Builder) -> None:
    (x, axis), use = varying(b), b.between(0, 2)
    length = size_of(b, x, axis)
    if use == 0:  # To a fixed length.
        y = pad(b, x, axis, 0, calculate(b, "Sub", most(x.shape[axis]), length))
    elif use == 1:
        y = pad(b, x, axis, calculate(b, "Div", length, 2), calculate(b, "Mod", length, 2), b.choice(None, "edge"))
    else:
        y = pad(b, x, axis, least(x.shape[axis]) - 1, least(x.shape[axis]) // 2, "reflect")
    if b.chance():
        mix(b, y, axis)


@recipe(6, needs="sized")
def join(b: Builder) -> None:
    x, axis = varying(b)
    shape = list(x.shape)
    shape[axis] = b.choice(*b.dimensions.free.values())
    parts = [x, b.fresh(shape, x.dtype), *[x] * b.chance(0.2)]
    b.random.shuffle(parts)
    y = b.move("Concat", *parts, axis=axis)
    mix(b, b.sum("Add", y, b.partner(y, grow=False)), axis)


@recipe(4, needs="sized")
def size_as_value(b: Builder) -> None:
    x, axis = varying(b)
    count = cast(b, size_of(b, x, axis), x.dtype)
    total = reduced(b, "ReduceSum", x, [axis], keep=b.chance())
    b.add("Div", total, b.add("Sqrt", count) if b.chance() else count)


def resize(b: Builder, x: Tensor, sizes: Sequence[Number]) -> Tensor:
    shape = b.add("Concat", cut(b, b.add("Shape", x), 0, 0, 2), vector(b, sizes), axis=0)
    unused = b.constant([], "float32") if b.opset < 13 else None
    if b.chance():  # PyTorch's two.
        attributes = {"mode": "nearest", "coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
        return b.move("Resize", x, unused, unused, shape, **attributes)
    transform = b.choice("half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric")
    mode = b.choice("linear", "linear", "cubic", "nearest")
    rounding = b.choice("round_prefer_floor", "round_prefer_ceil", "floor", "ceil") if mode == "nearest" else None
    options: dict[str, Any] = {"kind": "moves" if rounding else "rounds", "mode": mode, "nearest_mode": rounding}
    return b.add("Resize", x, unused, unused, shape, coordinate_transformation_mode=transform, **options)


def by_floats(b: Builder, size: Number) -> Tensor:
    """A size from 1 up that is computed as Python would, in floats."""

    def apply(name: str, x: Tensor, *choices: float) -> Tensor:
        return b.move(name, x, b.constant(b.choice(*choices), "float32"))  # A size has no rounding error to track.

    x = cast(b, size, "float32")
    for _ in range(b.between(1, 2)):
        x = apply(b.choice("Add", "Sub"), x, 0.5, 1, 3) if b.chance(0.4) else x
        x = apply("Mul", x, 0.5, 1.5, 0.75, 0.3, 1.1) if b.chance() else apply("Div", x, 2, 3, 7, 0.5)
        x = b.move(b.choice("Floor", "Ceil", "Round"), x) if b.chance(0.8) else b.move("Cast", x, to=elem_type("int64"))
        x = b.move("Cast", x, to=elem_type("float32"))
    return b.move("Cast", apply("Max", x, 1), to=elem_type("int64"))


@recipe(5, needs="sized")
def computed_resize(b: Builder) -> None:
    x, use = with_channels(b, 4, 1), b.between(0, 2)
    if use == 0:
        resize(b, x, [b.between(1, 6), b.between(1, 6)])
    elif use == 1:
        resize(b, x, [calculate(b, "Mul", size_of(b, x, axis), 2) for axis in (2, 3)])
    else:
        resize(b, x, [by_floats(b, size_of(b, x, axis)) for axis in (2, 3)])


@recipe(5, needs="sized")
def float_arithmetic(b: Builder) -> None:
    (x, axis), use = varying(b), b.between(0, 2)
    size = by_floats(b, size_of(b, x, axis))
    if use == 0:
        cut(b, x, axis, 0, size)
    elif use == 1:
        pad(b, x, axis, size, 0)
    else:
        cast(b, count_to(b, size), x.dtype)


@recipe(8, needs="sized")
def down_and_up(b: Builder) -> None:
    """A level of a U-Net, whose way up must meet the size that it came from."""
    x, name = with_channels(b, b.choice(3, 4, 4), 1), b.choice("Conv", "Conv", "MaxPool", "AveragePool")
    spatial, channels = x.rank - 2, x.shape[1]
    border = b.choice({"pads": [1] * 2 * spatial}, {"auto_pad": b.choice("SAME_UPPER", "SAME_LOWER")})
    kernel = [weight(b, x, channels, channels, *[3] * spatial)] if name == "Conv" else []
    y = b.add(name, x, *kernel, kernel_shape=[3] * spatial, strides=[2] * spatial, **border)
    if b.chance(0.3):
        return
    sizes = [size_of(b, x, axis) for axis in range(2, x.rank)]
    if b.chance():
        y = resize(b, y, sizes)
    else:
        y = b.sum("ConvTranspose", y, weight(b, x, channels, channels, *[2] * spatial), strides=[2] * spatial)
        y = b.move("Slice", y, vector(b, [0] * spatial), vector(b, sizes), vector(b, range(2, x.rank)))
    b.sum("Add", x, y) if b.chance() else b.move("Concat", x, y, axis=1)


@recipe(6, needs="sized")
def recurrent_over_time(b: Builder) -> None:
    """PyTorch's, with the batch first and a state of zeros that is made for it."""
    x, (name, gates) = swap(b, with_channels(b, 3, 2), 0, 1), b.choice(("RNN", 1), ("GRU", 3), ("LSTM", 4), ("LSTM", 4))
    direction, hidden = b.choice("forward", "reverse", "bidirectional"), b.between(1, 3)
    sides = 2 if direction == "bidirectional" else 1
    weights = [damped(b, x, sides, gates * hidden, size) for size in (x.shape[2], hidden)]
    weights.append(damped(b, x, sides, 2 * gates * hidden))
    lengths = b.lengths(x.shape[1], x.shape[0], "int32") if b.chance(0.2) else None
    state = full(b, vector(b, [sides, size_of(b, x, 1), hidden]), 0, x.dtype) if b.chance() else None
    reset = b.between(0, 1) if name == "GRU" else None
    operands = [x, *weights, lengths, state]
    y, _ = b.add_many(name, operands, 2, direction=direction, hidden_size=hidden, linear_before_reset=reset)
    reshape(b, b.move("Transpose", y, perm=[2, 0, 1, 3]), [0, 0, -1])
