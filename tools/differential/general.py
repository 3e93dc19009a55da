"""Recipes for the elementwise, shape, index and reduction operators, and for control flow."""

import math
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from differential.builder import ANY, FLOATS, INTEGERS, NUMBERS, Builder, elem_type, recipe
from differential.graph import Rejected, Tensor, declare
from differential.sizes import in_call, least, varies

SMOOTH = "Acos Acosh Asin Asinh Atan Atanh Cos Cosh Erf Exp Log Reciprocal Sin Sinh Sqrt Tan"
ACTIVATIONS = {
    "Celu": ("alpha",),
    "Elu": ("alpha",),
    "HardSigmoid": ("alpha", "beta"),
    "HardSwish": (),
    "LeakyRelu": ("alpha",),
    "Mish": (),
    "Selu": ("alpha", "gamma"),
    "Shrink": ("lambd", "bias"),
    "Sigmoid": (),
    "Softplus": (),
    "Softsign": (),
    "Swish": ("alpha",),
    "Tanh": (),
    "ThresholdedRelu": ("alpha",),
}


@recipe(3)
def smooth(b: Builder) -> None:
    name, x = b.choice(*SMOOTH.split()), b.pick(FLOATS)
    if name in ("Acos", "Asin", "Atanh"):
        x = b.add("Softsign", x)
    elif name in ("Acosh", "Log", "Reciprocal", "Sqrt"):
        x = b.sum("Add", b.move("Abs", x), b.constant(1.25, x.dtype))
    b.add(name, x)


@recipe(3)
def activation(b: Builder) -> None:
    name = b.choice(*ACTIVATIONS, "Gelu")
    if name == "ThresholdedRelu" and b.opset < 10:  # It was experimental then.
        raise Rejected
    if name == "Gelu":
        b.add(name, b.pick(FLOATS), approximate=b.choice(None, "none", "tanh"))
        return
    y = b.add(name, b.pick(FLOATS), **{key: b.choice(None, 0.25, 0.5, 1.5) for key in ACTIVATIONS[name]})
    if name.startswith("Hard") and y.dtype == "float16" and any(v.size and not v.any() for v in y.values):
        raise Rejected  # The slope is rounded to float16, which moves the knee; and zeros alone allow no error.


@recipe(3)
def exact_unary(b: Builder) -> None:
    b.move(b.choice("Abs", "Neg", "Sign", "Floor", "Ceil", "Round", "Relu", "Identity", "Dropout"), b.pick(NUMBERS))


@recipe(8)
def arithmetic(b: Builder) -> None:
    x = b.pick(NUMBERS)
    operands = [x, b.partner(x)]
    b.random.shuffle(operands)
    b.sum(b.choice("Add", "Sub", "Mul"), *operands)


@recipe(2)
def variadic(b: Builder) -> None:
    x = b.pick(NUMBERS)
    name, others = b.choice("Max", "Min", "Sum", "Mean"), [b.partner(x, grow=False) for _ in range(b.between(0, 2))]
    b.add(name, x, *others, kind="rounds" if name == "Mean" else "sums")


@recipe(3)
def division(b: Builder) -> None:
    x = b.pick(NUMBERS)
    y = b.positive(b.broadcastable(x.shape, grow=True), x.dtype)
    if x.value.dtype.kind != "u":
        y = b.drawn(y.shape, x.dtype, lambda sizes, call: y.values[call] * b.noise.choice([-1, 1], sizes))
    if b.chance():
        b.add("Div", x, y)
    else:
        b.sum("Mod", x, y, fmod=int(x.value.dtype.kind == "f" or b.chance()))


@recipe()
def power(b: Builder) -> None:
    x = b.pick((*FLOATS, "int32", "int64"))
    dtype = b.choice(x.dtype, x.dtype, "float32", "int32", "int64")
    if b.chance():
        b.add("Pow", x, b.leaf(b.choice(0, 1, 2, 2, 3, 0.5, -1), dtype))
    else:
        b.add("Pow", b.positive(b.broadcastable(x.shape), x.dtype), x)


@recipe()
def clip(b: Builder) -> None:
    x = b.pick(NUMBERS)
    low, high = b.choice(None, 0, 1, 2), b.choice(None, 1, 3, 6)
    if b.opset < 11:
        b.move("Clip", x, min=low and float(low), max=high and float(high))
    else:
        b.move("Clip", x, *(None if bound is None else b.leaf(bound, x.dtype) for bound in (low, high)))


@recipe()
def prelu(b: Builder) -> None:
    x = b.pick(NUMBERS)
    b.sum("PRelu", x, b.partner(x, grow=False))


@recipe(2)
def softmax(b: Builder) -> None:
    x = b.pick(FLOATS, 1)
    name, axis = b.choice("Softmax", "LogSoftmax", "Hardmax"), b.choice(None, b.axis(x.rank))
    if axis is None and b.opset < 13 and x.rank == 1:
        raise Rejected  # The default axis is out of range, which the CPU provider overlooks in an empty tensor.
    b.add(name, x, axis=axis)


@recipe(3)
def comparison(b: Builder) -> None:
    x = b.pick()
    b.add(b.choice("Equal", "Less", "Greater", "LessOrEqual", "GreaterOrEqual"), x, b.partner(x))


@recipe(2)
def logic(b: Builder) -> None:
    x, name = b.pick(["bool"]), b.choice("And", "Or", "Xor", "Not")
    b.add(name, x, *([] if name == "Not" else [b.partner(x)]))


@recipe()
def special_values(b: Builder) -> None:
    x = b.leaf(b.noise.choice([0, -1, np.inf, -np.inf, np.nan], b.shape()), b.choice(*FLOATS))
    if b.chance():
        b.add("IsNaN", x)
    else:
        b.add("IsInf", x, detect_positive=b.choice(None, 0, 1), detect_negative=b.choice(None, 0, 1))


@recipe(3)
def where(b: Builder) -> None:
    x = b.pick()
    branches = [x, b.partner(x, grow=False)]
    b.random.shuffle(branches)
    b.move("Where", b.partner(x, "bool"), *branches)


@recipe(4)
def cast(b: Builder) -> None:
    x, dtype = b.pick(), b.choice(*ANY)
    if x.value.dtype.kind == "f" and np.dtype(dtype).kind in "iu":  # Out of range, the result is undefined.
        limits = np.iinfo(dtype)
        if not x.lies_within(limits.min, limits.max):
            raise Rejected
    if b.chance(0.8):
        b.sum("Cast", x, to=elem_type(dtype))
    else:
        b.sum("CastLike", x, b.fresh([1], dtype))


def factors(b: Builder, count: int) -> list[int]:
    shape = [1] * b.between(1, 6)
    for prime in (2, 3, 5, 7):
        while count > 1 and count % prime == 0:
            shape[b.between(0, len(shape) - 1)] *= prime
            count //= prime
    shape[b.between(0, len(shape) - 1)] *= count
    return shape


@recipe(4)
def reshape(b: Builder) -> None:
    x = b.pick()
    shape = factors(b, x.value.size)
    if x.value.size == 0:
        b.move("Reshape", x, b.known(shape), allowzero=1)
        return
    shape = [0 if (size,) == x.shape[i : i + 1] and b.chance() else size for i, size in enumerate(shape)]
    if b.chance():
        shape[b.between(0, len(shape) - 1)] = -1
    b.move("Reshape", x, b.known(shape))


@recipe(2)
def shape_arithmetic(b: Builder) -> None:
    x = b.pick(ANY, 1)
    shape = b.add("Shape", x)
    size = b.add("Gather", shape, b.constant(b.axis(x.rank), "int64"))
    use = b.between(0, 4)
    if use == 0:
        b.add("Range", b.constant(0, "int64"), size, b.constant(1, "int64"))
    elif use == 1:
        b.move(
            "ConstantOfShape", shape, value=b.choice(None, numpy_helper.from_array(b.fresh([1], b.choice(*ANY)).value))
        )
    elif use == 2:
        b.move("Reshape", x, b.add("Concat", b.reshape(size, [1]), b.constant([-1], "int64"), axis=0))
    elif use == 3:
        b.sum("Mul", x, b.sum("Cast", b.add("Size", x), to=elem_type(x.dtype)))
    else:
        b.add("Shape", x, start=b.between(-9, 9), end=b.choice(None, b.between(-9, 9)))


@recipe(3)
def change_rank(b: Builder) -> None:
    x, name = b.pick(), b.choice("Flatten", "Squeeze", "Unsqueeze")
    if name == "Flatten":
        b.move(name, x, axis=b.between(-x.rank if b.opset >= 11 else 0, x.rank))
        return
    if name == "Squeeze":
        axes = [b.spelled(axis, x.rank) for axis, size in enumerate(x.shape) if size == 1 and b.chance(0.7)]
    else:
        rank = x.rank + b.between(1, 2)
        axes = [b.spelled(axis, rank) for axis in b.random.sample(range(rank), rank - x.rank)]
    operands, attributes = b.listed("axes", axes, 13) if axes else ([], {})
    b.move(name, x, *operands, **attributes)


@recipe(5)
def transpose(b: Builder) -> None:
    x = b.pick()
    b.move("Transpose", x, perm=b.random.sample(range(x.rank), x.rank) if b.chance(0.9) else None)


@recipe(2)
def repeat(b: Builder) -> None:
    x = b.pick()
    if b.chance():
        b.move("Expand", x, b.known(b.broadcastable(x.shape, grow=True)))
    else:
        b.move("Tile", x, b.known([b.choice(1, 1, 1, 2, 3) if b.chance(0.98) else 0 for _ in x.shape]))


@recipe(3)
def concat(b: Builder) -> None:
    x = b.pick(ANY, 1)
    axis, parts = b.axis(x.rank), [x]
    for _ in range(b.between(0, 3)):
        shape = list(x.shape)
        shape[axis] = b.between(0, 3)
        parts.insert(b.between(0, len(parts)), x if b.chance(0.2) else b.fresh(shape, x.dtype))
    b.move("Concat", *parts, axis=axis)


@recipe(2)
def split(b: Builder) -> None:
    x = b.pick(ANY, 1)
    axis, count = b.axis(x.rank), b.between(1, 3)
    if b.chance(0.3):
        b.add_many("Split", [x], count, kind="moves", axis=axis, num_outputs=count if b.opset >= 18 else None)
        return
    cuts = [0, *sorted(b.between(0, x.shape[axis]) for _ in range(count - 1)), x.shape[axis]]
    operands, attributes = b.listed("split", np.diff(cuts).tolist(), 13)
    b.add_many("Split", [x, *operands], count, kind="moves", axis=axis, **attributes)


@recipe(4)
def slices(b: Builder) -> None:
    x = b.pick(ANY, 1)
    axes = b.axes(x.rank)[:3]
    steps = [b.choice(1, 1, 1, 2, 3, -1, -2) if b.opset >= 10 else 1 for _ in axes]
    starts, ends = [], []
    for axis, step in zip(axes, steps):
        size = x.shape[axis]
        low, high = b.between(0, size // 2), b.between(size // 2 + 1, size + 2)
        if b.chance(0.2):
            low, high = b.choice(-(2**63), -size - 1, -1, size), b.choice(2**63 - 1, -1, 0)
        starts.append(low if step > 0 else high)
        ends.append(high if step > 0 else low)
    if b.opset < 10:
        b.move("Slice", x, starts=starts, ends=ends, axes=axes)
    else:
        b.move("Slice", x, *(b.known(values) for values in (starts, ends, axes, steps)))


@recipe(3)
def pad(b: Builder) -> None:
    x, mode = b.pick(ANY, 1), b.choice("constant", "constant", "reflect", "edge", "wrap")
    if mode == "wrap" and b.opset < 19:
        raise Rejected
    axes = b.axes(x.rank) if b.opset >= 18 and b.chance(0.3) else None
    sizes = [least(x.shape[axis]) for axis in axes or range(x.rank)]
    # The CPU provider reads out of bounds where a reflection or wrap reaches beyond the axis.
    most = [{"reflect": min(size - 1, 2), "wrap": min(size, 2)}.get(mode, 2) for size in sizes] * 2
    fewest = [-1 if mode == "constant" and size > 2 else 0 for size in sizes] * 2
    pads = [b.between(low, high) if b.chance(2 / (x.rank + 1)) else 0 for low, high in zip(fewest, most)]
    if b.opset < 11:
        b.move("Pad", x, mode=mode, pads=pads, value=b.choice(None, 1.5))
    else:
        b.move(
            "Pad", x, b.known(pads), b.choice(None, b.fresh([], x.dtype)), b.known(axes) if axes else None, mode=mode
        )


@recipe(2)
def rearrange(b: Builder) -> None:
    name, dtype, block = (
        b.choice("DepthToSpace", "SpaceToDepth", "Trilu", "Crop", "Reverse"),
        b.choice(*ANY),
        b.between(1, 3),
    )
    n, c, h, w = (b.between(1, 3) for _ in range(4))
    if name == "DepthToSpace":
        b.move(name, b.fresh([n, c * block**2, h, w], dtype), blocksize=block, mode=b.choice(None, "DCR", "CRD"))
    elif name == "SpaceToDepth":
        b.move(name, b.fresh([n, c, h * block, w * block], dtype), blocksize=block)
    elif name == "Trilu":
        b.move(name, b.pick(ANY, 2), b.choice(None, b.leaf(b.between(-6, 6), "int64")), upper=b.choice(None, 0, 1))
    elif name == "Crop":
        x = b.pick(FLOATS, 1)
        axes = b.axes(x.rank)
        b.move("CenterCropPad", x, b.known([b.between(1, 5) for _ in axes]), axes=axes)
    else:
        x, time = b.pick(ANY, 2), b.between(0, 1)
        if x.value.size == 0:
            raise Rejected
        lengths = b.lengths(x.shape[1 - time], x.shape[time], "int64")
        b.move("ReverseSequence", x, lengths, time_axis=time, batch_axis=1 - time)


@recipe(2)
def generate(b: Builder) -> None:
    name = b.choice("Range", "EyeLike", "OneHot")
    if name == "Range":
        dtype = b.choice("float32", "int16", "int32", "int64")
        bounds = b.between(-9, 9), b.between(-9, 9), b.choice(1, 2, -1, -3, 1.25)
        b.sum(name, *(b.known(bound, dtype) for bound in bounds))
    elif name == "EyeLike":
        b.move(name, b.pick(NUMBERS, 2, 2), k=b.between(-3, 3), dtype=b.choice(None, elem_type(b.choice(*NUMBERS))))
    else:
        indices = b.fresh(b.shape(0, 5), b.choice("int64", "int32", "float32"))
        if indices.value.size == 0:  # The CPU provider divides by zero.
            raise Rejected
        indices = b.leaf(np.trunc(indices.value), indices.dtype)  # ONNX truncates fractions, but it ignores them.
        depth, values = (
            b.known(b.between(1, 5), b.choice("int64", "float32")),
            b.fresh([2], b.choice("float32", "int64")),
        )
        b.move(name, indices, depth, values, axis=b.axis(indices.rank + 1))


@recipe(3)
def gather(b: Builder) -> None:
    x = b.pick(ANY, 1)
    axis = b.axis(x.rank)
    shape = b.shape(0, 3) if b.chance(0.7) else []
    indices = b.indices(shape, [x.shape[axis]], b.choice("int64", "int32"))
    if b.chance(0.2):  # Computed, so that the compiler's bounds on their range come into play.
        source = b.pick(("int64", "int32"))
        size = b.constant(least(x.shape[axis]), source.dtype)
        indices = b.add("Mod", source, size, fmod=int(b.opset >= 11 and b.chance()))
    b.move("Gather", x, indices, axis=axis)


def distinct_along(b: Builder, shape: list[int], size: int, axis: int) -> Tensor:
    """Indices that do not repeat along an axis, since the order of writes to one place is not defined."""

    def draw(sizes: list[int], call: int) -> np.ndarray:
        (length,) = in_call([size], call)
        whole = [length if i == axis % len(sizes) else own for i, own in enumerate(sizes)]
        order = np.argsort(b.noise.random(whole), axis).take(range(sizes[axis]), axis)
        return order - length * b.noise.integers(0, 1 + (b.opset >= 11), sizes)

    return b.drawn(shape, b.choice("int64", "int32"), draw, False if varies(size) else None)


def reduction_mode(b: Builder) -> str | None:
    return b.choice(None, *(["add", "mul"] if b.opset >= 16 else []), *(["max", "min"] if b.opset >= 18 else []))


@recipe(3)
def by_element(b: Builder) -> None:
    x = b.pick(ANY, 1)
    axis, shape = b.axis(x.rank), [size if b.chance(0.7) else b.between(1, least(size)) for size in x.shape]
    if b.chance():
        shape[axis] = b.between(1, 5)
        b.move("GatherElements", x, b.indices(shape, [x.shape[axis]]), axis=axis)
        return
    mode = reduction_mode(b)
    indices = b.indices(shape, [x.shape[axis]]) if mode else distinct_along(b, shape, x.shape[axis], axis)
    name = "ScatterElements" if b.opset >= 11 else "Scatter"
    b.sum(name, x, indices, b.fresh(shape, x.dtype), axis=axis, reduction=mode)


@recipe(2)
def gather_nd(b: Builder) -> None:
    x = b.pick(ANY, 1)
    batch = b.between(0, x.rank - 1) if b.opset >= 12 and b.chance() else 0
    depth = b.between(1, x.rank - batch)
    indices = b.indices([*x.shape[:batch], *b.shape(0, 2), depth], x.shape[batch : batch + depth])
    if not batch and b.chance(0.4):  # An even walk, perhaps with one step out of line, may become a slice.
        lines = [np.arange(size)[:: b.choice(1, 1, 2, -1)] for size in x.shape[:depth]]
        walk = np.stack(np.meshgrid(*lines, indexing="ij"), -1)
        if b.chance(0.3):
            walk.flat[b.between(0, walk.size - 1)] = 0
        indices = b.constant(walk, "int64")
    b.move("GatherND", x, indices, batch_dims=batch or None)


@recipe()
def scatter_nd(b: Builder) -> None:
    x = b.pick(ANY, 1)
    depth, mode = b.between(1, x.rank), reduction_mode(b)
    sizes = [least(size) for size in x.shape[:depth]]
    places = math.prod(sizes)
    chosen = b.noise.choice(places, b.between(1, min(places, 6)), replace=bool(mode))
    indices = np.stack(np.unravel_index(chosen, sizes), -1)
    indices -= np.array(sizes) * b.noise.integers(0, 2, [depth] if b.sized else indices.shape)
    updates = b.fresh([len(chosen), *x.shape[depth:]], x.dtype)
    b.sum("ScatterND", x, b.leaf(indices, "int64"), updates, reduction=mode)


@recipe()
def tensor_scatter(b: Builder) -> None:
    cache = b.pick(FLOATS, 2)
    axis, shape = b.between(1, cache.rank - 1), list(cache.shape)
    shape[axis] = b.between(1, least(shape[axis]))
    mode = b.choice("linear", "circular")
    latest = least(cache.shape[axis]) - shape[axis] if mode == "linear" else 9
    starts = b.drawn(shape[:1], "int64", lambda sizes, _: b.noise.integers(0, latest + 1, sizes))
    b.move("TensorScatter", cache, b.fresh(shape, cache.dtype), b.choice(None, starts), axis=axis, mode=mode)


@recipe(5)
def reduce(b: Builder) -> None:
    name = "Reduce" + b.choice("Sum", "Mean", "Max", "Min", "Prod", "L1", "L2", "SumSquare", "LogSum", "LogSumExp")
    x = b.pick(FLOATS if "Log" in name else ANY)
    axes, since = b.axes(x.rank, 0), 13 if name == "ReduceSum" else 18
    empty = x.value.size == 0
    if empty:
        # Of an empty tensor, the CPU provider ignores negative axes and noop_with_empty_axes. It also gives 0 for the
        # extreme of no integers, where ONNX asks for the end of their range.
        axes = [axis % x.rank for axis in axes]
        if name in ("ReduceMax", "ReduceMin") and x.value.dtype.kind != "f":
            raise Rejected
        if x.dtype == "float16" and b.opset >= 18 and name[6:] in ("L1", "L2", "LogSum", "SumSquare"):
            raise Rejected  # The CPU provider crashes.
    operands, attributes = b.listed("axes", axes, since) if axes else ([], {})
    if b.opset >= since and not empty and b.chance(0.2):
        attributes["noop_with_empty_axes"] = 1
    kind = "rounds" if name in ("ReduceMean", "ReduceL2") or "Log" in name else "sums"
    y = b.add(name, x, *operands, keepdims=b.choice(None, 0, 1), kind=kind, **attributes)
    if name == "ReduceL2" and not y.is_float and not y.lies_within(0, 4095):
        raise Rejected  # ONNX defines the root in float32, where the sum must be exact. The CPU provider uses float64.


@recipe(2)
def arg_reduce(b: Builder) -> None:
    x = b.pick(NUMBERS, 1)
    last = b.between(0, 1) if b.opset >= 12 else None
    axis = b.axis(x.rank) if x.value.size else b.between(0, x.rank - 1)  # As for the other reductions.
    if x.shape[axis] == 0:
        raise Rejected
    b.add(b.choice("ArgMax", "ArgMin"), x, axis=axis, keepdims=b.between(0, 1), select_last_index=last)


@recipe()
def top_k(b: Builder) -> None:
    x = b.pick(NUMBERS, 1)
    axis = b.axis(x.rank)
    k = b.between(0, least(x.shape[axis])) if x.value.size else 0  # The CPU provider would divide by zero.
    if b.opset < 10:
        b.add_many("TopK", [x], 2, kind="moves", axis=axis, k=k)
    else:
        b.add_many("TopK", [x, b.known([k])], 2, kind="moves", axis=axis, largest=b.choice(None, 0))


@recipe()
def cumulative(b: Builder) -> None:
    x, name = b.pick(NUMBERS, 1), b.choice("CumSum", "CumProd") if b.opset >= 26 else "CumSum"
    b.sum(name, x, b.known(b.axis(x.rank)), exclusive=b.between(0, 1), reverse=b.between(0, 1))


@recipe()
def on_the_cpu(b: Builder) -> None:
    """These split the model, or cut its partition."""
    x, use = b.pick(INTEGERS, 1), b.between(0, 2)
    if use == 0:
        b.add(b.choice("BitwiseAnd", "BitwiseOr", "BitwiseXor"), x, b.partner(x), splits=True)
    elif use == 1:
        b.add("NonZero", x, splits=True)
    else:
        data = b.pick(FLOATS, 1)
        end = b.add("ArgMax", b.reshape(data, [-1]))
        b.move("Slice", data, b.constant([0], "int64"), end, splits=True)


def body(nodes: list[onnx.NodeProto], inputs: dict[str, np.ndarray], outputs: dict[str, np.ndarray]) -> onnx.GraphProto:
    takes = [declare(name, value, value.shape) for name, value in inputs.items()]
    gives = [declare(name, value, value.shape if inputs else [None] * value.ndim) for name, value in outputs.items()]
    return helper.make_graph(nodes, "body", takes, gives)


@recipe()
def branch(b: Builder) -> None:
    x = b.move("Neg", b.pick(FLOATS))
    bodies = {}
    for key in ("then_branch", "else_branch"):
        name = b.name()
        bodies[key] = body([helper.make_node(b.choice("Relu", "Abs", "Floor"), [x.name], [name])], {}, {name: x.value})
    condition = b.add("Greater", b.sum("ReduceSum", x, keepdims=0), b.constant(0.125, x.dtype))
    b.add_many("If", [b.choice(condition, b.fresh([], "bool"))], 1, kind="moves", captured=[x], **bodies)


@recipe()
def loop(b: Builder) -> None:
    x = b.pick(("float32", "int64"), 1, 7)
    if any(map(varies, x.shape)):  # The bodies declare their shapes.
        raise Rejected
    number, going, state, entry, kept, total, seen = (b.name() for _ in range(7))
    if b.chance():
        truth = np.array(True)
        nodes = [("Identity", [going], [kept]), ("Add", [state, state], [total]), ("Neg", [state], [seen])]
        inputs = {number: np.array(0), going: truth, state: x.value}
        graph = body([helper.make_node(*n) for n in nodes], inputs, {kept: truth, total: x.value, seen: x.value})
        b.add_many("Loop", [b.known(b.between(0, 3)), b.known(b.chance(0.9), "bool"), x], 2, kind="sums", body=graph)
        return
    axis = b.between(0, x.rank - 1)
    start = b.fresh(np.delete(x.shape, axis).tolist(), x.dtype)
    nodes = [("Add", [state, entry], [total]), ("Neg", [total], [seen])]
    inputs, outputs = dict.fromkeys((state, entry), start.value), dict.fromkeys((total, seen), start.value)
    settings: dict[str, Any] = {f"scan_{side}_directions": [b.between(0, 1)] for side in ("input", "output")}
    settings |= {"scan_input_axes": [axis], "scan_output_axes": [b.between(0, x.rank - 1)]}
    graph = body([helper.make_node(*n) for n in nodes], inputs, outputs)
    if x.value.size == 0:  # The CPU provider crashes on a scan of no rounds.
        raise Rejected
    b.add_many("Scan", [start, x], 2, kind="sums", body=graph, num_scan_inputs=1, **settings)
