"""Builds small ONNX models and their inputs."""

import zlib
from typing import NamedTuple

import numpy as np
import onnx
import onnx.parser
from onnx import helper, numpy_helper

OPSET = 21
# An operator that onemil leaves to the CPU provider, for a matrix with 200 columns.
ROW_MEANS_ON_CPU = f"""ai.onnx.ml.SVMRegressor<
    kernel_type="LINEAR", kernel_params=[0.0, 0.0, 0.0], n_supports=0, coefficients={[0.005] * 200}, rho=[0.0]>"""


class Example(NamedTuple):
    """A model with inputs for it, in the order that `assert_whole(*example)` takes them."""

    model: onnx.ModelProto
    feed: dict[str, np.ndarray]


class Constant(NamedTuple):
    value: np.ndarray


def _array(value, dtype=None):
    """Python's floats become float32, and its integers int64."""
    array = np.asarray(value, dtype)
    is_python_float = dtype is None and array.dtype == np.float64 and not isinstance(value, np.ndarray | np.generic)
    return array.astype(np.float32) if is_python_float else array


def const(value, dtype=None):
    """Marks an operand as an initializer rather than an input."""
    return Constant(_array(value, dtype))


def random(*shape, dtype=np.float32, low=None, high=None, seed=0):
    """Repeatable noise: normal floats, integers in [-5, 5), or uniform in [low, high). Vary it with `seed`."""
    rng = np.random.default_rng(zlib.crc32(repr((shape, seed)).encode()))
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        values = rng.random(shape) < 0.5
    elif dtype.kind in "iu":
        lowest = 0 if dtype.kind == "u" else -5
        values = rng.integers(lowest if low is None else low, 5 if high is None else high, shape)
    elif low is None and high is None:
        values = rng.standard_normal(shape)
    else:
        values = rng.uniform(0 if low is None else low, 1 if high is None else high, shape)
    return np.asarray(values).astype(dtype)


def _model(body, opset):
    domains = {node.domain for node in body.node} - {""}
    versions = {"": opset} | {domain: 2 if domain == "ai.onnx.ml" else 1 for domain in sorted(domains)}
    imports = [helper.make_opsetid(*each) for each in versions.items()]
    ir_version = max(8, helper.find_min_ir_version_for(imports[:1], ignore_unknown=True))
    return onnx.shape_inference.infer_shapes(helper.make_model(body, opset_imports=imports, ir_version=ir_version))


def _example(nodes, values, outputs, opset):
    constants = [numpy_helper.from_array(v.value, name) for name, v in values.items() if isinstance(v, Constant)]
    feed = {name: _array(value) for name, value in values.items() if not isinstance(value, Constant)}
    inputs = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(value.dtype), value.shape)
        for name, value in feed.items()
    ]
    results = [onnx.ValueInfoProto(name=name) for name in outputs if name]
    return Example(_model(helper.make_graph(nodes, "test", inputs, results, constants), opset), feed)


def op(op_type, *operands, outputs=1, opset=OPSET, domain="", **attributes):
    """One node: op("Clip", random(2, 3), None, const(0.5)). An operand is an input, a `const`, or None if omitted."""
    names = ["" if operand is None else f"x{k}" for k, operand in enumerate(operands)]
    results = [f"y{k}" for k in range(outputs)]
    attributes = {k: numpy_helper.from_array(v) if isinstance(v, np.ndarray) else v for k, v in attributes.items()}
    node = helper.make_node(op_type, names, results, op_type.lower(), domain=domain, **attributes)
    return _example([node], {name: operand for name, operand in zip(names, operands) if name}, results, opset)


def graph(text, /, outputs=None, opset=OPSET, **values):
    """Several nodes in ONNX's text syntax: graph("s = Add(x, b)  y = Relu(s)", x=random(2, 3), b=const(1.0)).

    `outputs` are names divided by spaces, by default those of the last node.
    """
    nodes = onnx.parser.parse_graph(f"test () => () {{ {text} }}").node
    return _example(nodes, values, outputs.split() if outputs else nodes[-1].output, opset)


def parse(text, /, opset=OPSET, **constants):
    """A model with declared, perhaps symbolic, shapes: parse("(float[n,3] x) => (float[n,3] y) { y = Relu(x) }")."""
    body = onnx.parser.parse_graph(f"test {text}")
    body.initializer.extend(numpy_helper.from_array(_array(value), name) for name, value in constants.items())
    return _model(body, opset)
