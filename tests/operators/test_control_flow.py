"""If, Loop, Scan, sequences and optionals, which are unrolled or turned into selects."""

import numpy as np
import onnx
import onnxruntime
import pytest

import onemil
from support import (
    ENGINE,
    FORMATS,
    assert_close,
    assert_right,
    assert_whole,
    const,
    cpu_session,
    graph,
    op,
    parse,
    random,
    run_command,
)

PASSES_CAPTURES = int(onnxruntime.__version__.split(".")[1]) >= 27
X = random(3, 4)
POSITIVE, NEGATIVE = np.abs(X), -np.abs(X)
SIGN = "total = ReduceSum<keepdims=0>(x)  c = Greater(total, zero)"


def branches(then, otherwise, declared="float[3,4]"):
    """Attributes for an If whose branches compute `t` and `e`."""
    return (
        f"<then_branch = a () => ({declared} t) {{ {then} }}, else_branch = b () => ({declared} e) {{ {otherwise} }}>"
    )


def convert(model, tmp_path, *arguments, status=0):
    onnx.save(model, tmp_path / "model.onnx")
    return run_command(
        "convert", tmp_path / "model.onnx", "-o", tmp_path / "model.mlpackage", *arguments, status=status
    )


def predict(tmp_path, **feed):
    package = onemil.Model(tmp_path / "model.mlpackage", Engine=ENGINE)
    return package.predict({name: feed[name] for name in package.input_names})["y"]


@pytest.mark.parametrize("model_format", FORMATS)
def test_an_if_on_data_selects(model_format):
    choice = branches("t = Sqrt(x)", "e = Neg(x)")
    model = parse(f"(float[3,4] x) => (float[3,4] y) {{ {SIGN}  y = If{choice}(c) }}", zero=0.0)
    assert_whole(model, {"x": POSITIVE}, {"x": NEGATIVE}, ModelFormat=model_format)


def test_elementwise_branches_need_no_declared_shape(tmp_path):
    choice = branches("u = Mul(x, zero)  t = Exp(u)", "e = Neg(x)", "float[]")
    model = parse(f"(float[3,4] x) => (float[3,4] y) {{ {SIGN}  y = If{choice}(c) }}", zero=0.0)
    for attribute in model.graph.node[-1].attribute:
        attribute.g.output[0].type.tensor_type.ClearField("shape")
    convert(model, tmp_path)


@pytest.mark.parametrize("engine", [ENGINE, "host"])
def test_an_index_in_the_branch_not_taken_may_be_out_of_range(engine):
    inner = """<then_branch = p () => (float[4] v) { v = Gather(x, i) },
        else_branch = q () => (float[4] w) { w = Neg(row) }>"""
    choice = branches(f"inside = Less(i, three)  t = If{inner}(inside)", "e = Identity(row)", "float[4]")
    text = f"""(float[3,4] x, int64 i) => (float[4] y) {{
        row = Gather(x, zero)  c = GreaterOrEqual(i, zero)  y = If{choice}(c) }}"""
    feeds = [{"x": X, "i": np.array(i)} for i in (2, 99, -99)]
    assert_whole(parse(text, zero=0, three=3), *feeds, Engine=engine)


def test_branches_of_different_shapes_key_the_variant():
    choice = branches("t = Concat<axis=0>(r, r)", "e = Neg(r)", "float[?,4]")
    model = parse(f"(float[3,4] x, bool c) => (float[?,4] y) {{ r = Relu(x)  y = If{choice}(c) }}")
    assert_whole(model, *({"x": X, "c": np.array(c)} for c in (True, False, True)))


def test_branches_of_different_shapes_on_data_cut_the_partition(tmp_path):
    choice = branches("t = Concat<axis=0>(x, x)", "e = MatMul(x, w)", "float[?,4]")
    nodes = f"x = MatMul(z, w)  {SIGN}  u = If{choice}(c)  y = Concat<axis=0>(u, x)"
    model = parse(f"(float[3,4] z) => (float[?,4] y) {{ {nodes} }}", zero=0.0, w=np.eye(4, dtype=np.float32))
    placed = assert_right(model, {"z": POSITIVE}, {"z": NEGATIVE})
    assert (placed.partitions, placed.on_cpu) == (2, {})
    assert "depends on the values of the inputs" in convert(model, tmp_path, status=1).stderr


def test_only_the_branch_that_a_shape_chooses_is_lowered():
    choice = branches("t = Squeeze(r, first)", "e = Identity(r)", "float[]")
    text = f"(float[n,4] x) => (float[] y) {{ r = Relu(x)  n = Shape<end=1>(x)  c = Equal(n, one)  y = If{choice}(c) }}"
    model = parse(text, first=[0], one=[1])
    for value in (model.graph.output[0], *(attribute.g.output[0] for attribute in model.graph.node[-1].attribute)):
        value.type.tensor_type.ClearField("shape")
    assert_whole(model, {"x": random(1, 4)}, {"x": X})


def test_branches_may_read_an_input_that_nothing_else_reads(tmp_path):
    model = parse(f"(float[3,4] x, bool c) => (float[3,4] y) {{ y = If{branches('t = Abs(x)', 'e = Neg(x)')}(c) }}")
    placed = assert_right(model, *({"x": X, "c": np.array(c)} for c in (True, False)))
    assert placed.whole == PASSES_CAPTURES
    convert(model, tmp_path)


@pytest.mark.parametrize("taken", [True, False])
def test_convert_builds_a_branch_in(tmp_path, taken):
    choice = branches("t = Relu(x)", "e = ReduceMax(x)", "float[?,?]")
    model = parse(f"(float[3,4] x, bool[1] c) => (float[?,?] y) {{ y = If{choice}(c) }}")
    assert "--input c=FILE" in convert(model, tmp_path, status=1).stderr
    np.save(tmp_path / "c.npy", [taken])
    convert(model, tmp_path, "--input", f"c={tmp_path / 'c.npy'}")
    assert_close(predict(tmp_path, x=X, c=np.array([taken])), np.maximum(X, 0) if taken else [[X.max()]])


def named_alike(then, condition):
    """An If whose branches give their sizes one name, truly or not."""
    choice = branches(then, "e = Neg(r)", "float[n,4]")
    text = f"(float[n,4] x, bool flag) => (float[?,4] y) {{ r = Relu(x)  {condition}  y = If{choice}(c) }}"
    return parse(text, zero=0.0, w=random(4, 4))


BOTH_WAYS = [{"x": POSITIVE, "flag": np.array(True)}, {"x": NEGATIVE, "flag": np.array(False)}]


@pytest.mark.parametrize("condition", ["c = Not(flag)", "n = Size(x)  c = Cast<to=9>(n)"])
def test_one_name_does_not_prove_one_size(condition):
    assert_whole(named_alike("t = Concat<axis=0>(r, r)", condition), *BOTH_WAYS)


@pytest.mark.parametrize("node", ["t = MatMul(r, w)", "t = Concat<axis=0>(r, r)"])
def test_branches_of_one_name_may_differ_in_size(node, tmp_path):
    assert_whole(named_alike(node, SIGN), *BOTH_WAYS)
    model = named_alike(node, "c = Not(flag)")
    convert(model, tmp_path, "--dim", "n=3")
    for feed in BOTH_WAYS:
        assert_close(predict(tmp_path, **feed), cpu_session(model).run(None, feed)[0])


def loop(nodes, count="count"):
    body = f"b (int64 i, bool go, float[3,4] s) => (bool on, float[3,4] next, float[3,4] seen) {{ {nodes} }}"
    return f'last, all = Loop<body = {body}>({count}, "", x)'


COUNTING = "on = Identity(go)  f = Cast<to=1>(i)  next = Add(s, f)  seen = Neg(s)"


@pytest.mark.parametrize("count", [0, 1, 5])
def test_a_counted_loop(count):
    assert_whole(*graph(loop(COUNTING), x=X, count=const(count)))


def test_a_count_from_a_shape_or_an_input():
    text = f"""(float[3,4] x, float[n] z, int64 k) => (float[3,4] last, float[?,3,4] all) {{
        n = Size(z)  count = Add(n, k)  {loop(COUNTING)} }}"""
    assert_whole(parse(text), *({"x": X, "z": random(n), "k": np.array(k)} for n, k in ((2, 1), (2, 2), (4, 1))))


def test_a_loop_that_stops_on_a_known_condition():
    nodes = "on = Less(i, three)  next = Add(s, s)  seen = Neg(s)"
    assert_whole(*graph(loop(nodes), x=X, count=const(2**63 - 1), three=const(3)))


def test_a_carried_value_that_decides_a_shape_is_known():
    body = """b (int64 i, bool go, int64[1] p, int64[1] q) => (bool on, int64[1] p2, int64[1] q2, float sum) {
        on = Identity(go)  p2 = Identity(q)  q2 = Identity(p)
        part = Slice(r, zero, p)  sum = ReduceSum<keepdims=0>(part) }"""
    text = f"""(float[3,4] x, int64[1] a, int64[1] b) => (float[3] y) {{
        r = Relu(x)  u, v, y = Loop<body = {body}>(three, "", a, b) }}"""
    feeds = [{"x": X, "a": np.array([1]), "b": np.array([b])} for b in (2, 3)]
    assert_whole(parse(text, zero=[0], three=3), *feeds)


def test_a_loop_that_only_data_can_stop_stays_on_the_cpu(tmp_path):
    nodes = "next = Add(s, s)  top = ReduceMax<keepdims=0>(next)  on = Less(top, limit)  seen = Neg(s)"
    example = graph(loop(nodes), x=X, count=const(2**63 - 1), limit=const(100.0))
    assert assert_right(*example).on_cpu["Loop"] == 1
    assert "number of rounds comes from data" in convert(example.model, tmp_path, status=1).stderr
    convert(example.model, tmp_path, "--bound", 20)
    got = onemil.Model(tmp_path / "model.mlpackage", Engine=ENGINE).predict(example.feed)
    for output, want in zip(got.values(), cpu_session(example.model).run(None, example.feed), strict=True):
        assert_close(output, want)


def test_an_unsupported_node_in_a_body_is_named(tmp_path):
    nodes = "on = Identity(go)  next = RandomNormalLike<seed=1.0>(s)  seen = Neg(s)"
    message = convert(graph(loop(nodes), x=X, count=const(2)).model, tmp_path, status=1).stderr
    assert "its body holds RandomNormalLike 'next'" in message


def test_unrolling_is_bounded(tmp_path):
    too_long = graph(loop(COUNTING), x=X, count=const(10**6)).model
    assert "too long to unroll" in convert(too_long, tmp_path, status=1).stderr
    endless = graph(loop("on = Identity(go)  next = Identity(s)  seen = Identity(s)", count='""'), x=X).model
    assert "unroll to more than 500000 nodes" in convert(endless, tmp_path, status=1).stderr


SUMS = "b (float[4] s, float[4] e) => (float[4] next, float[4] seen) { next = Add(s, e)  seen = Mul(next, e) }"


@pytest.mark.parametrize(
    ("attributes", "shape"),
    [
        ("", (3, 4)),
        (", scan_input_axes=[-1], scan_output_axes=[1]", (4, 3)),
        (", scan_input_directions=[1]", (3, 4)),
        (", scan_output_directions=[1], scan_output_axes=[-1]", (3, 4)),
    ],
)
def test_scan(attributes, shape):
    text = f"last, all = Scan<body = {SUMS}, num_scan_inputs=1{attributes}>(start, x)"
    assert_whole(*graph(text, start=random(4), x=random(*shape)))


@pytest.mark.parametrize("direction", [0, 1])
def test_scan_of_opset_8_has_a_length_for_each_row(direction):
    text = f"last, all = Scan<body = {SUMS}, num_scan_inputs=1, directions=[{direction}]>(lengths, start, x)"
    assert_whole(*graph(text, opset=8, lengths=np.array([3, 2]), start=random(2, 4), x=random(2, 3, 4)))


@pytest.mark.parametrize(
    "text",
    [
        "s = SequenceConstruct(x, z)  t = SequenceInsert(s, x, one)  y = ConcatFromSequence<axis=-1, new_axis=1>(t)",
        "s = SequenceConstruct(x, z, x)  t = SequenceErase(s, back)  y = ConcatFromSequence<axis=1>(t)",
        "s = SequenceConstruct(x, z)  t = SequenceErase(s)  u = SequenceInsert(t, x)  a = SequenceAt(s, one)"
        "  b = SequenceAt(u, one)  y = Sub(a, b)",
        "s = SplitToSequence<axis=1, keepdims=0>(x)  y = SequenceAt(s, back)",
        "s = SplitToSequence<axis=1>(x, three)  n = SequenceLength(s)  k = Sub(n, one)  y = SequenceAt(s, k)",
        "s = SplitToSequence<keepdims=0>(x, one)  y = ConcatFromSequence<axis=0>(s)",
        "s = SplitToSequence(x, sizes)  y = SequenceAt(s, one)",
        "s = SplitToSequence(x)  t = SequenceMap<body = b (float[1,4] e, float[3,4] all) => (float[3,4] f) {"
        " f = Mul(e, all) }>(s, z)  y = ConcatFromSequence<axis=0>(t)",
        "o = Optional(x)  h = OptionalHasElement(o)  e = OptionalGetElement(o)  y = Where(h, e, z)",
    ],
)
def test_sequences_and_optionals(text):
    constants = dict(one=const(1), back=const(-2), three=const(3), sizes=const([1, 2]))
    operands = {name: value for name, value in dict(x=X, z=random(3, 4, seed=1), **constants).items() if name in text}
    assert_whole(*graph(text, **operands))


def test_a_loop_builds_a_sequence():
    body = """b (int64 i, bool go, seq(float[4]) s) => (bool on, seq(float[4]) t) {
        on = Identity(go)  row = Gather(r, i)  t = SequenceInsert(s, row, zero) }"""
    text = f"""r = Relu(x)  e = SequenceEmpty()  rows = Loop<body = {body}>(three, "", e)
        y = ConcatFromSequence<axis=0>(rows)"""
    assert_whole(*graph(text, x=X, zero=const(0), three=const(3)))


def test_a_body_that_does_not_fit_is_invalid(tmp_path):
    model = op("If", const(True)).model
    model.graph.output[0].type.tensor_type.elem_type = onnx.TensorProto.FLOAT
    assert "a body is missing" in convert(model, tmp_path, status=1).stderr
