"""What rounding can do to a node's results: whether they depend on it, and how far float16 may move them.

Shadows answer the first. A tensor that was rounded has two, off by noise in opposite directions, and they must still
agree with it after the next node.

The second is a running error analysis. Each float element carries a bound on its distance from the float32 value. A
node's bound is the sum of what each operand's bound can do to it in the worst case, to first order, and of the node's
own roundings. Operands of arithmetic count as rounded once more, since the compiler may fold a scale into them.
"""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import onnx

from differential.graph import Rejected, Tensor
from harness.compare import TOLERANCE

NOISE = {"float16": 7e-4, "float32": 4e-6, "float64": 4e-6}
ORDINARY = 1e4  # Beyond it a float is a mask, and says nothing of the size of its neighbours.

UNIT = 2.0**-11  # float16's relative rounding error
SUBNORMAL = 2.0**-25  # and its absolute one
INNER_ROUNDINGS = 4  # allowed to an operator that is several ops, on each operand and on the result
LOOSEST = 0.03  # A node is dropped if its bound passes this share of its size, so that every check stays sharp.
MOST_PROBES = 200


def names(text: str) -> set[str]:
    return set(text.split())


ONE_OP = {"Add", "Sub", "Mul", "Div", "MatMul", "Conv", "ConvTranspose", "Cast", "CastLike", "ReduceSum", "Sqrt"}
# Each result is monotonic in all of an operand's elements at once, so moving them all one way is the worst case.
MONOTONIC = names("""
    Abs Acos Acosh Add Asin Asinh Atan Atanh AveragePool BatchNormalization Cast CastLike Ceil Celu CenterCropPad
    Clip Concat ConstantOfShape Cos Cosh CumSum DepthToSpace DequantizeLinear Div Dropout Elu Erf Exp Expand EyeLike
    Flatten Floor Gather GatherElements GatherND Gelu GlobalAveragePool GlobalMaxPool Greater GreaterOrEqual
    HardSigmoid HardSwish Identity If IsInf IsNaN LeakyRelu Less LessOrEqual Log Max MaxPool Mean Min Mish Mod Mul
    Neg PRelu Pad Pow QuantizeLinear Reciprocal ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin
    ReduceSum Relu Reshape ReverseSequence Round Selu Shape Shrink Sigmoid Sign Sin Sinh Size Slice Softplus
    Softsign SpaceToDepth Split Sqrt Squeeze Sub Sum Swish Tan Tanh TensorScatter ThresholdedRelu Tile Transpose
    Trilu Unsqueeze Upsample Where
""")
# The same holds once every operand is made positive, and no signs are worse.
SIGNED_PRODUCTS = names("""
    Conv ConvTranspose CumProd Einsum Gemm GlobalLpPool LpPool MatMul ReduceL1 ReduceL2 ReduceProd ReduceSumSquare
""")
FIRST_PARAMETER = {"Pow": 1, "Resize": 1, "Upsample": 1, "Range": 0}  # From here on, operands are not computed with.

Run = Callable[[dict[str, np.ndarray]], list[np.ndarray]]


def is_exact(value: np.ndarray) -> bool:
    """Whether sums and products that gave these floats can have rounded nothing."""
    steps, limit = (8, 1 << 8) if value.dtype == np.float16 else (4096, 1 << 21)
    scaled = value.astype(float) * steps
    return bool(((scaled == np.rint(scaled)) & (np.abs(scaled) <= limit)).all())


def scale_of(value: np.ndarray) -> np.ndarray:
    """What an element's error is measured against, as in harness.compare."""
    size = np.abs(value, dtype=float)
    ordinary = size[size < ORDINARY]
    return np.where(np.isfinite(size), size, 0) + np.sqrt(ordinary @ ordinary / max(ordinary.size, 1)) / 2


def distance(moved: np.ndarray, value: np.ndarray) -> np.ndarray:
    """Infinite where the two are not alike at all."""
    if moved.shape != value.shape:
        raise Rejected
    gap = np.abs(np.subtract(moved, value, dtype=float))
    if np.isnan(gap).any():
        alike = (moved == value) | (np.isnan(moved) & np.isnan(value))
        return np.where(alike, 0, np.where(np.isnan(gap), np.inf, gap))
    return gap


def next_shadows(
    value: np.ndarray, shadows: Sequence[np.ndarray], rounds: bool, rng: np.random.Generator
) -> Sequence[np.ndarray]:
    """`shadows` are what the node made of its operands' shadows."""
    if shadows[0] is value and not rounds:
        return shadows
    if value.dtype.kind != "f":
        if not all(np.array_equal(shadow, value) for shadow in shadows):
            raise Rejected
        return value, value
    scale, dtype = scale_of(value), f"float{8 * value.itemsize}"
    if shadows[0] is not value:
        allowed = TOLERANCE[dtype] / 3 * scale + 1e-7
        if any((distance(shadow, value) > allowed).any() for shadow in shadows):
            raise Rejected
    if not rounds:
        return shadows
    noise = np.copysign(NOISE[dtype] * (scale + 1e-3), rng.random(value.shape) - 0.5)
    return np.array(shadows[0] + noise, value.dtype), np.array(shadows[1] - noise, value.dtype)


def magnitude(value: np.ndarray) -> np.ndarray:
    return np.where(np.isfinite(value), np.abs(value, dtype=float), 0)


def storage_error(value: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore", invalid="ignore"):
        return np.fmin(np.abs(value.astype(np.float16) - value), UNIT * magnitude(value) + SUBNORMAL)


def probes(error: np.ndarray, together: bool) -> Iterator[np.ndarray]:
    if together:
        yield from [error] if error.any() else []
        return
    for place in np.flatnonzero(error):
        step = np.zeros_like(error)
        step.flat[place] = error.flat[place]
        yield step


def half_errors(
    node: onnx.NodeProto, kind: str, fed: Sequence[Tensor], call: int, results: Sequence[np.ndarray], run: Run
) -> list[np.ndarray]:
    """Bounds for the results of one call. Every float operand must be among `fed`."""
    name = node.op_type
    decides = name == "Hardmax" or any(result.dtype.kind != "f" for result in results)
    roundings = 0 if kind == "moves" or decides else 1 if name in ONE_OP else INNER_ROUNDINGS
    parameters = node.input[FIRST_PARAMETER.get(name, len(node.input)) :]
    errors = {
        t.name: t.errors[call] + (t.name not in parameters) * roundings * UNIT * magnitude(t.values[call])
        for t in fed
        if t.errors
    }
    tests_equality = name == "Equal" or (name.startswith("Cast") and results[0].dtype == bool)
    if name == "Scan" or (tests_equality and any(error.any() for error in errors.values())):
        raise Rejected  # No probe finds the one value at which a test flips, and a scan rounds without limit.

    feed, centres = {t.name: t.values[call] for t in fed}, results
    if name in SIGNED_PRODUCTS:
        feed |= {key: np.array(np.abs(feed[key])) for key in errors}
        centres = run(feed)
    is_cubic = any(attribute.s == b"cubic" for attribute in node.attribute)
    together = name in MONOTONIC or name in SIGNED_PRODUCTS or (name == "Resize" and not is_cubic)
    if not together and sum(map(np.count_nonzero, errors.values())) > MOST_PROBES:
        raise Rejected
    bounds = [np.zeros(result.shape) for result in results]
    for key, error in errors.items():
        for step in probes(np.array(2 * error if decides else error), together):  # Rivals may move towards each other.
            ends = [run(feed | {key: np.array(feed[key] + way, np.float32)}) for way in (step, -step)]
            for bound, centre, up, down in zip(bounds, centres, *ends):
                bound += np.maximum(distance(up, centre), distance(down, centre))

    for bound, result in zip(bounds, results):
        if result.dtype.kind != "f":
            if bound.any():
                raise Rejected
            continue
        if roundings:  # Inside a composite operator there are terms of size 1, as in exp(x) - 1.
            bound += roundings * UNIT * (magnitude(result) + bound) + (SUBNORMAL if roundings == 1 else UNIT)
        np.maximum(bound, storage_error(result), out=bound)
        if not (bound <= LOOSEST * scale_of(result) + SUBNORMAL).all():
            raise Rejected
    return bounds
