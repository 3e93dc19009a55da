"""Recipes for integers that outgrow Core ML, which may round them beyond 2^24 and wraps them at 2^31."""

import numpy as np

from differential.builder import MAX_INTEGER, Builder, elem_type, recipe
from differential.graph import Rejected, Tensor

WIDE = ("int64", "int64", "int32")
# Around the square roots and cube roots of the two limits, and around the limits themselves.
REACHES = (257, 1291, 4097, 46341, 65536, 1 << 20, 1 << 23, (1 << 24) - 1, 1 << 24, (1 << 24) + 1, (1 << 31) - 1)


def large(b: Builder, shape: list[int], dtype: str, constant: bool | None = None) -> Tensor:
    """An input is small in some calls, so that what is learnt from one call is no use for the next."""
    reach, signs, spread = b.choice(*REACHES), b.choice([1], [1], [-1, 1]), b.choice(0, 2, 1000)

    def draw(sizes: list[int], call: int) -> np.ndarray:
        top = min(reach, MAX_INTEGER) if is_constant else reach if call % 2 else 6
        return (top - b.noise.integers(0, min(top, spread) + 1, sizes)) * b.noise.choice(signs, sizes)

    is_constant = b.chance(0.4) if constant is None else constant
    return b.drawn(shape, dtype, draw, is_constant)


def operand(b: Builder, least_rank: int = 0) -> Tensor:
    x = b.pick(WIDE, least_rank, 4) if b.chance() else large(b, b.shape(least_rank, 3), b.choice(*WIDE), False)
    if x.value.size == 0:
        raise Rejected
    return x


def bring_back(b: Builder, y: Tensor) -> None:
    """A small result hides that it was computed from a large one."""
    use = b.between(0, 6)
    if use == 0:
        b.add("Mod", y, b.constant(b.choice(2, 7, 16384), y.dtype), fmod=b.between(0, 1))
    elif use == 1:
        b.add("Div", y, b.constant(b.choice(3, 4097, 1 << 20), y.dtype))
    elif use == 2:
        b.add(b.choice("Sub", "Equal", "Less"), b.add("Add", y, b.fresh([], y.dtype)), y)
    elif use == 3:
        b.add("Min", b.add("Max", y, b.constant(-5, y.dtype)), b.constant(100, y.dtype))
    elif use == 4:
        b.add("Cast", y, to=elem_type(b.choice("uint8", "int16", "int32", "bool", "float32")), private=True)


@recipe(30, needs="large")
def arithmetic(b: Builder) -> None:
    x = operand(b)
    y = x if b.chance(0.3) else large(b, b.broadcastable(x.shape), x.dtype)
    bring_back(b, b.add(b.choice("Mul", "Mul", "Add", "Sub"), x, y))


@recipe(8, needs="large")
def power(b: Builder) -> None:
    if b.chance():
        x = operand(b)
        base, exponent = x, b.leaf(b.between(2, 3), x.dtype)
    else:
        dtype = b.choice(*WIDE)
        base = b.leaf(b.between(2, 3), dtype)
        exponent = b.drawn(b.shape(0, 2), dtype, lambda sizes, call: b.noise.integers(0, 4 + call % 2 * 30, sizes))
    bring_back(b, b.add("Pow", base, exponent))


@recipe(20, needs="large")
def reduction(b: Builder) -> None:
    x = operand(b, 1)
    if b.chance(0.2):  # Many bytes.
        pixels = b.drawn([b.choice(300, 20000)], "uint8", lambda sizes, _: b.noise.integers(200, 256, sizes), False)
        x = b.add("Mul", b.add("Cast", pixels, to=elem_type(x.dtype)), b.constant(b.choice(1, 5, 999), x.dtype))
    name = b.choice("ReduceSum", "ReduceSum", "ReduceProd", "ReduceSumSquare", "ReduceL1", "ReduceMean", "CumSum")
    if name == "CumSum":
        bring_back(b, b.add(name, x, b.constant(b.axis(x.rank), "int64"), reverse=b.between(0, 1)))
        return
    operands, attributes = b.listed("axes", b.axes(x.rank), 13 if name == "ReduceSum" else 18)
    bring_back(b, b.add(name, x, *operands, **attributes))


@recipe(12, needs="large")
def matrix_product(b: Builder) -> None:
    if b.chance(0.3):
        depth, dtype = b.choice(3, 300, 1100), b.choice("uint8", "int8")
        top = np.iinfo(dtype).max
        pair = [
            b.drawn(shape, dtype, lambda sizes, _: b.noise.integers(top - 9, top + 1, sizes), constant)
            for shape, constant in (([2, depth], False), ([depth, 3], None))
        ]
        bring_back(b, b.add("MatMulInteger", *pair))
        return
    x = operand(b, 1)
    y = large(b, [x.shape[-1], b.between(1, 3)], x.dtype)
    bring_back(b, b.add("MatMul", x, y) if b.chance(0.7) else b.add("Einsum", x, y, equation="...i,ij->...j"))


@recipe(12, needs="large")
def scatter(b: Builder) -> None:
    x, count = operand(b, 1), b.between(1, 6)
    shape, mode = [count, *x.shape[1:]], b.choice("add", "add", "mul")
    updates = large(b, shape, x.dtype) if b.chance() else b.fresh(shape, x.dtype)
    if b.chance():
        y = b.add("ScatterElements", x, b.indices(shape, x.shape[:1]), updates, reduction=mode)
    else:
        y = b.add("ScatterND", x, b.indices([count, 1], x.shape[:1]), updates, reduction=mode)
    bring_back(b, b.add("Sub", y, x) if b.chance(0.3) else y)


@recipe(6, needs="large")
def from_floats(b: Builder) -> None:
    """No check of the integer inputs sees these."""
    x = b.fresh(b.shape(0, 3), constant=False)
    scaled = b.move("Mul", x, b.constant(2.0 ** b.choice(12, 16, 24, 31), "float32"), private=True)
    y = b.add("Cast", scaled, to=elem_type("int64"))
    bring_back(b, b.add(b.choice("Add", "Mul"), y, y if b.chance() else b.fresh([], "int64")))
