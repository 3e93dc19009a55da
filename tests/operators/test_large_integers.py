"""Integer arithmetic that may pass 2^24 runs on the host or draws a warning; index arithmetic does neither."""

import numpy as np
import pytest

from support import FORMATS, assert_right, assert_whole, open_session, parse, random, run_command
from support.jobs import save


def ints(*values, dtype=np.int64):
    return np.array(values, dtype)


# The operator at risk, the model, a feed that is safe, and one that is not.
GROWING = {
    "product": ("Mul", "(int64[2] a) => (y) { y = Mul(a, a) }", {"a": ints(4096, -3)}, {"a": ints(65536, 65537)}),
    "uneven factors": (
        "Mul",
        "(int32[1] a, int32[1] b) => (y) { y = Mul(a, b) }",
        {"a": ints(5000000, dtype=np.int32), "b": ints(3, dtype=np.int32)},
        {"a": ints(5000000, dtype=np.int32), "b": ints(1000, dtype=np.int32)},
    ),
    "hash": (
        "Mul",
        "(int64[2] a) => (y) { p = Mul(a, prime)  h = Mod(p, rows)  y = Gather(table, h) }",
        {"a": ints(0, 335)},
        {"a": ints(30521, 9)},
    ),
    "short integers": (
        "Mul",
        "(int16[1] a) => (y) { y = Mul(a, a) }",
        {"a": ints(300, dtype=np.int16)},
        {"a": ints(32767, dtype=np.int16)},
    ),
    "sum": (
        "ReduceSum",
        "(uint8[100000] a) => (y) { c = Cast<to = 7>(a)  y = ReduceSum(c) }",
        {"a": np.full(100000, 167, np.uint8)},
        {"a": np.full(100000, 173, np.uint8)},
    ),
    "running sum": (
        "CumSum",
        "(int64[300] a) => (y) { s = CumSum(a, zero)  y = Mod(s, rows) }",
        {"a": np.arange(300)},
        {"a": np.full(300, 2**24 - 1)},
    ),
    "mean": (
        "ReduceMean",
        "(int32[300] a) => (y) { y = ReduceMean(a) }",
        {"a": np.arange(300, dtype=np.int32)},
        {"a": np.full(300, 2**20 + 1, np.int32)},
    ),
    "power": ("Pow", "(int64[1] a) => (y) { y = Pow(a, five) }", {"a": ints(27)}, {"a": ints(1001)}),
    "all factors": (
        "ReduceProd",
        "(int64[3] a) => (y) { y = ReduceProd(a) }",
        {"a": ints(2, 3, 255)},
        {"a": ints(2048, 2048, 1025)},
    ),
    "matrix product": (
        "MatMul",
        "(int64[1,2] a, int64[2,1] b) => (y) { y = MatMul(a, b) }",
        {"a": ints([1, 2]), "b": ints([300], [400])},
        {"a": ints([65536, 1]), "b": ints([65536], [1])},
    ),
    "scatter": (
        "ScatterElements",
        """(int64[1] a, int64[300] b, int64[300] i) => (y) {
            t = ScatterElements<reduction = "add">(a, i, b)  y = Sub(t, a) }""",
        {"a": ints(7), "b": np.ones(300, np.int64), "i": np.zeros(300, np.int64)},
        {"a": ints(2**24), "b": np.ones(300, np.int64), "i": np.zeros(300, np.int64)},
    ),
    "computed floats": (
        "Mul",
        "(float[2] x) => (y) { e = Exp(x)  a = Cast<to = 7>(e)  p = Mul(a, prime)  y = Mod(p, rows) }",
        {"x": np.float32([1, 5])},
        {"x": np.float32([1, 9])},
    ),
}

ORDINARY = {
    "row and column": "(int64[2] a, int64[2] b) => (y) { p = Mul(a, width)  i = Add(p, b)  y = Gather(table, i) }",
    "offset positions": "(int64[2] a, int64[2] b) => (y) { y = Add(a, b) }",
    "quotient and remainder": "(int64[2] a, int64[2] b) => (y, z) { y = Div(a, b)  z = Mod(a, b) }",
    "positions from a mask": """(int64[2] a, int64[2] b) => (y) {
        m = Tile(a, many)  s = CumSum(m, zero)  p = Mul(s, m)  i = Sub(p, five)  y = Gather(table, i) }""",
    "coordinates": """(int64[2] a, int64[2] b) => (y) {
        i = Concat<axis = 0>(a, b)  t = Reshape(i, pairs)  y = ScatterND(wide, t, two) }""",
}


def build(text):
    constants = dict(
        prime=np.int64(50021),
        rows=np.int64(16384),
        width=np.int64(4000),
        five=np.int64(5),
        zero=np.int64(0),
        many=[4000],
        pairs=[2, 2],
        table=random(16384),
        wide=random(2, 50000),
        two=random(2),
    )
    return parse(text, **{name: value for name, value in constants.items() if f" {name}" in text or f"({name}" in text})


@pytest.mark.parametrize("model_format", FORMATS)
@pytest.mark.parametrize("name", GROWING)
def test_a_call_that_may_overflow_is_refused_before_anything_is_trusted(name, model_format):
    node, text, safe, unsafe = GROWING[name]
    assert_whole(build(text), safe, ModelFormat=model_format)
    assert_right(build(text), unsafe, unsafe, safe, unsafe, Strict=0, ModelFormat=model_format)
    if name != "computed floats":  # there the simulator sees the product before the host sees the float
        with pytest.raises(Exception, match=f"{node} '.*': with these inputs it may reach"):
            open_session(build(text), ModelFormat=model_format).run(None, unsafe)


@pytest.mark.parametrize(
    "body", ["y = Mul(a, a)", "f = Cast<to = 1>(a)  e = Abs(f)  b = Cast<to = 7>(e)  y = Mul(b, b)"]
)
def test_a_flexible_program_is_bounded_too(body):
    feeds = [{"a": ints(3, 4)}, {"a": ints(65536, 65537)}, {"a": ints(65536, 1, 2)}]
    assert_right(build(f"(int64[n] a) => (y) {{ {body} }}"), *feeds, *feeds, Strict=0, Dims="n=1:4")


@pytest.mark.parametrize("model_format", FORMATS)
def test_a_long_product_of_bytes_is_exact_unless_it_becomes_a_float(model_format):
    feed = {"a": np.arange(2200, dtype=np.uint8).reshape(2, -1) | 240}
    weights = np.arange(3300, dtype=np.uint8).reshape(-1, 3) | 248
    text = "(uint8[2,1100] a) => (y) { y = MatMulInteger(a, w) }"
    assert_right(parse(text, w=weights), feed, feed, Strict=0, ModelFormat=model_format)
    assert_whole(parse(text, w=weights), {"a": feed["a"] % 16}, ModelFormat=model_format)
    scaled = "(uint8[2,1100] a) => (y) { p = MatMulInteger(a, w)  y = Cast<to = 1>(p) }"
    assert_whole(parse(scaled, w=weights), feed, ModelFormat=model_format)


def test_a_float_that_the_program_casts_is_checked_afterwards():
    """The products are small, so only the float's size can tell that they might not be."""
    text = "(float[2] x, int64[2] k) => (y) { e = Exp(x)  a = Cast<to = 7>(e)  y = Mul(a, k) }"
    with pytest.raises(Exception, match=r"Mul '.*': with these inputs it may reach"):
        open_session(parse(text)).run(None, {"x": np.float32([0, 10]), "k": ints(10000, 1)})


def warnings_of(text, tmp_path):
    return run_command("convert", save(build(text), tmp_path / "m.onnx"), "-o", tmp_path / "m.mlpackage").stderr


@pytest.mark.parametrize("name", GROWING)
def test_convert_names_the_node_that_may_overflow(name, tmp_path):
    node, text, _, _ = GROWING[name]
    assert f"warning: {node} '" in warnings_of(text, tmp_path)


def test_convert_gives_the_inputs_that_are_safe(tmp_path):
    assert "between -335 and 335" in warnings_of(GROWING["hash"][1], tmp_path)


@pytest.mark.parametrize("name", ORDINARY)
def test_index_arithmetic_is_whole_and_silent(name, tmp_path):
    b = ints(1, 49999) if name == "coordinates" else ints(3, 3999)
    assert_whole(build(ORDINARY[name]), {"a": ints(1, 0), "b": b})
    assert warnings_of(ORDINARY[name], tmp_path) == ""
