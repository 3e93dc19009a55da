"""The .onnx reader, beyond the files of test_hard_files.py: encodings, functions, bodies, external data and limits."""

import bz2
import lzma
import pickle
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from onnx.helper import make_node as node

import onemil
from support import assert_close, cpu_session, random
from support import hard_files as files
from support.hard_files import B, Case, W, build, dense, external, stored, tensor
from support.jobs import save

X = random(1, 4)


@pytest.fixture
def predict(tmp_path):
    def run(model, **feed):
        path = model if isinstance(model, Path) else save(model, tmp_path / "model.onnx")
        return onemil.Model(path, Engine="host").predict({"x": X} | feed)["y"]

    return run


def parsed(text):
    header = '<ir_version: 10, opset_import: ["": 21, "local": 1]>'
    return onnx.parser.parse_model(
        header + text.replace("def ", '<domain: "local", opset_import: ["": 21, "local": 1]>')
    )


@pytest.mark.parametrize(
    "dtype", ["bool", "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64", "float16", "float32"]
)
def test_typed_fields(dtype, predict):
    values = np.array([1, 0, 100, 3 if dtype[0] in "ub" else -3]).astype(dtype)
    typed = helper.make_tensor("t", helper.np_dtype_to_tensor_dtype(values.dtype), [4], values.tolist())
    model = build([node("Cast", ["t"], ["c"], to=TensorProto.FLOAT), node("Add", ["x", "c"], ["y"])], [typed])
    assert_close(predict(model), X + values.astype(np.float32))


@pytest.mark.parametrize("raw", [False, True])
@pytest.mark.parametrize(("elem_type", "last"), [(TensorProto.INT4, -8), (TensorProto.UINT4, 8)])
def test_odd_number_of_four_bit_elements(elem_type, last, raw, predict):
    packed = TensorProto(name="q", dims=[3, 1], data_type=elem_type)
    packed.MergeFrom(TensorProto(raw_data=b"\x71\x08") if raw else TensorProto(int32_data=[0x71, 0x08]))
    nodes = [node("DequantizeLinear", ["q", "s"], ["w"]), node("Mul", ["x", "w"], ["y"])]
    model = build(nodes, [packed, tensor("s", 0.5)], y=(3, 4))
    model.opset_import[0].version = 21
    assert_close(predict(model), X * np.float32([[0.5], [3.5], [last / 2]]))


def test_any_nonzero_byte_is_true(predict):
    flags = TensorProto(name="t", dims=[4], data_type=TensorProto.BOOL, raw_data=b"\0\1\2\xff")
    model = build([node("Cast", ["t"], ["c"], to=TensorProto.FLOAT), node("Mul", ["x", "c"], ["y"])], [flags])
    assert_close(predict(model), X * np.float32([0, 1, 1, 1]))


def sparse(coordinates):
    return helper.make_sparse_tensor(tensor("", [2, 3]), tensor("", coordinates, "<i8"), [4, 4])


def test_sparse_constant_with_coordinates(predict):
    nodes = [node("Constant", [], ["w"], sparse_value=sparse([[0, 1], [3, 2]])), node("MatMul", ["x", "w"], ["y"])]
    assert_close(predict(build(nodes)), np.float32([[0, 2 * X[0, 0], 3 * X[0, 3], 0]]))


FUNCTIONS = {
    "default, override and reference through two calls": """
        g (float[1,4] x) => (float[1,4] y) { a = local.Leak(x)  b = local.Outer<slope = 0.5>(a)  y = Add(a, b) }
        def Leak <alpha: float = 0.25> (p) => (r) { r = LeakyRelu<alpha: float = @alpha>(p) }
        def Outer <slope> (p) => (r) { r = local.Leak<alpha: float = @slope>(p) }""",
    "attribute left out": """
        g (float[1,4] x) => (float[1,4] y) { y = local.Leak(x) }
        def Leak <alpha> (p) => (r) { r = LeakyRelu<alpha: float = @alpha>(p) }""",
    "constant from an attribute, and an omitted input": """
        g (float[1,4] x) => (float[1,4] y) { y = local.Cap<top = 0.1>(x) }
        def Cap <top> (p, low) => (r) { t = Constant<value_float: float = @top>()  r = Clip(p, low, t) }""",
    "names that the caller uses too, in a body": """
        g (float[1,4] x) => (float[1,4] y) { t = Neg(x)  y = local.Pick(t, x) }
        def Pick (x, t) => (y) {
            s = ReduceSum<keepdims = 0>(x)  z = Constant<value_float = 0.0>()  c = Less(s, z)
            y = If(c) <then_branch = a () => (float[1,4] u) { u = Sub(x, t) },
                       else_branch = b () => (float[1,4] v) { v = Mul(x, t) }> }""",
}


@pytest.mark.parametrize("text", FUNCTIONS.values(), ids=FUNCTIONS)
def test_functions(text, predict):
    model = parsed(text)
    assert_close(predict(model), cpu_session(model).run(None, {"x": X})[0])


def test_function_that_returns_its_input_and_one_value_twice(predict):
    model = parsed("""
        g (float[1,4] x) => (float[1,4] y) { a, b, c = local.Three(x)  y = Sum(a, b, c) }
        def Three (p) => (p, r, r) { r = Abs(p) }""")
    assert_close(predict(model), X + 2 * np.abs(X))


def test_overloads(predict):
    model = parsed("""
        g (float[1,4] x) => (float[1,4] y) { a = local.F(x)  y = local.F(a) }
        def F (p) => (r) { r = Abs(p) }
        def F (p) => (r) { r = Neg(p) }""")
    model.functions[1].overload = model.graph.node[1].overload = "second"
    assert_close(predict(model), -np.abs(X))


def test_captured_value_that_is_computed_later_in_the_file(predict):
    model = parsed("""
        g (float[1,4] x, bool c) => (float[1,4] y) {
            y = If(c) <then_branch = a () => (float[1,4] u) {
                           u = If(c) <then_branch = d () => (float[1,4] p) { p = Relu(late) },
                                      else_branch = e () => (float[1,4] q) { q = Neg(x) }> },
                       else_branch = b () => (float[1,4] v) { v = Abs(x) }>
            late = Neg(x) }""")
    assert_close(predict(model, c=True), np.maximum(-X, 0))


def test_weights_beyond_four_gigabytes_into_a_file(tmp_path, predict):
    offset = 2**32 + 1
    with open(tmp_path / "w.bin", "wb") as file:  # The hole takes no room.
        file.seek(offset)
        file.write(W.tobytes())
    model = dense(stored("w", W, "w.bin", offset=offset, length=W.nbytes), tensor("b", B))
    assert_close(predict(model), np.maximum(X @ W + B, 0))


def test_model_file_over_two_gigabytes(tmp_path, predict):
    with open(tmp_path / "big.onnx", "wb") as file:
        file.write(files.varint(999 << 3 | 2) + files.varint(2**31 + 5))
        file.seek(2**31 + 5, 1)
        file.write(dense().SerializeToString())
    assert_close(predict(tmp_path / "big.onnx"), np.maximum(X @ W + B, 0))


def test_link_to_a_model_whose_weights_lie_beside_the_real_file(tmp_path, predict):
    content = {"store/real.onnx": external("w.bin"), "store/w.bin": W.tobytes()}
    path = files.write(tmp_path / "case", Case("", Path("../store/real.onnx"), files=content, model="here/model.onnx"))
    assert_close(predict(path), np.maximum(X @ W + B, 0))


def doubling_functions(depth):
    text = "g (float[1,4] x) => (float[1,4] y) { y = local.F0(x) }"
    text += "".join(f"def F{i} (p) => (r) {{ t = local.F{i + 1}(p)  r = local.F{i + 1}(t) }}" for i in range(depth))
    model = parsed(text + f"def F{depth} (p) => (r) {{ r = Relu(p) }}")
    model.functions[-1].doc_string = "x" * 2**20
    return model


def without_opsets():
    model = dense()
    del model.opset_import[:]
    return model


def with_sparse(value):
    return build([node("Constant", [], ["w"], sparse_value=value), node("MatMul", ["x", "w"], ["y"])])


UP = Path("..", files.OUTSIDE)
LFS = b"version https://git-lfs.github.com/spec/v1\n"
REFUSED = [
    Case("link that leaves", external("w.bin"), ["outside the model's folder"], {"w.bin": UP}),
    Case("linked folder that leaves", external(f"up/{files.OUTSIDE}"), ["outside the"], {"up": Path("..")}),
    Case("absolute path", external("/no/such/weights.bin"), ["outside the model's folder"]),
    Case("path that climbs midway", external(f"a/../../{files.OUTSIDE}"), ["outside the"], {"a/keep": b""}),
    Case("weights that are a pointer", external("w.bin"), ["Git LFS"], {"w.bin": LFS}),
    Case("weights that are a folder", external("w"), ["folder"], {"w/keep": b""}),
    Case(
        "negative offset", dense(stored("w", W, "w.bin", offset=-8), tensor("b", B)), ["'-8'"], {"w.bin": W.tobytes()}
    ),
    Case("too few typed values", dense(TensorProto(name="w", dims=[4, 4], data_type=1, float_data=B)), ["4 values"]),
    Case("false size", dense(TensorProto(name="w", dims=[2**30], data_type=7, int64_data=[1])), ["1 values"]),
    Case("rank 9", dense(tensor("w", np.zeros([1] * 9))), ["limit of 8"]),
    Case("sparse index", with_sparse(sparse([[0, 1], [0, 4]])), ["out of range"]),
    Case("sparse count", with_sparse(sparse([0, 1, 2])), ["do not match"]),
    Case("functions that double", doubling_functions(40), ["beyond the limit"]),
    Case("cut after the graph", without_opsets(), ["truncated"]),
    Case("undefined output", build([node("Relu", ["x"], ["z"])]), ["output 'y'"]),
    Case("pickle", pickle.dumps({"w": 1}), ["pickle"]),
    Case("xz", lzma.compress(b"model"), ["xz"]),
    Case("bzip2", bz2.compress(b"model"), ["bzip2"]),
    Case("json", b'{"error": "Entry not found"}', ["JSON"]),
    Case("text form", onnx.printer.to_text(dense()).encode(), ["text"]),
    Case("zeros", bytes(4096), ["incomplete download"]),
    Case("tflite", b"\x1c\0\0\0TFL3" + bytes(32), ["TensorFlow Lite"]),
    Case("ort format", b"\x14\0\0\0ORTM" + bytes(32), [".ort"]),
    Case("tensor", numpy_helper.from_array(W).SerializeToString(), ["single ONNX tensor"]),
    Case("bare graph", dense().graph.SerializeToString(), ["bare graph"]),
]


@pytest.mark.parametrize("case", REFUSED, ids=lambda case: case.name)
def test_refused(case, tmp_path, predict, monkeypatch):
    files.write(tmp_path / "case", case)
    monkeypatch.chdir(tmp_path / "case")
    with pytest.raises((ValueError, NotImplementedError, OSError), match=case.mentions[0]):
        predict(Path(case.model))


def test_every_truncation_is_refused(tmp_path, predict):
    whole, path = dense().SerializeToString(), tmp_path / "cut.onnx"
    for size in range(1, len(whole)):
        path.write_bytes(whole[:size])
        with pytest.raises(ValueError, match=r"the file is truncated|may be truncated"):
            predict(path)


def test_newest_opset_is_that_of_onnx(predict):
    model = dense()
    model.opset_import[0].version = onnx.defs.onnx_opset_version()
    assert_close(predict(model), np.maximum(X @ W + B, 0))
    model.opset_import[0].version += 1
    with pytest.raises(NotImplementedError, match=f"opset {model.opset_import[0].version}"):
        predict(model)
