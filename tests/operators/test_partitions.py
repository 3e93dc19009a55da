"""Which nodes are claimed, and how they are grouped."""

import numpy as np
import onnx
import pytest

from support import (
    ENGINE,
    assert_close,
    assert_right,
    assert_whole,
    const,
    graph,
    op,
    open_session,
    parse,
    random,
    run_command,
)

X, W = random(4, 4), const(random(4, 4, seed=1))
INT64_MAX = 2**63 - 1


def detour(result, operand):
    """Nodes that stay on the CPU, and keep their operand's shape and dtype."""
    return f"{result}_d = Cast<to=11>({operand})  {result}_s = Sin({result}_d)  {result} = Cast<to=1>({result}_s)"


def explain(model, tmp_path, *arguments):
    onnx.save(model, tmp_path / "model.onnx")
    return run_command("explain", tmp_path / "model.onnx", *arguments, status=None).stdout


def test_parallel_branches_share_partitions():
    text = f"a = MatMul(x, w)  {detour('b', 'a')}  c = MatMul(b, w)"
    text += f"  d = MatMul(w, x)  {detour('e', 'd')}  f = MatMul(e, w)  y = Add(c, f)"
    assert assert_right(*graph(text, x=X, w=W)).partitions == 2


def test_a_path_around_the_cpu_does_not_join_its_ends():
    text = f"a = MatMul(x, w)  {detour('b', 'a')}  y = MatMul(a, b)"
    assert assert_right(*graph(text, x=X, w=W)).partitions == 2


def test_nodes_after_a_leading_cpu_node_join_the_first_partition():
    text = f"a = MatMul(x, w)  {detour('b', 'x')}  y = MatMul(a, b)"
    assert assert_right(*graph(text, x=X, w=W)).partitions == 1


def test_a_cheap_fragment_goes_back_to_the_cpu(tmp_path):
    example = graph(f"a = Relu(x)  {detour('b', 'a')}  y = MatMul(b, w)", x=X, w=W)
    placed = assert_right(*example)
    assert (placed.partitions, placed.on_cpu["Relu"]) == (1, 1)
    assert "too cheap" in explain(example.model, tmp_path)


def test_a_cheap_model_that_is_claimed_whole_stays_whole():
    assert_whole(*op("Relu", X))


def test_a_dequantised_weight_stays_with_its_layer():
    text = f"v = DequantizeLinear(q, s)  a = MatMul(x, w)  {detour('b', 'a')}  y = Gemm(b, v)"
    stored = random(4, 4, dtype=np.int8)
    want = np.sin(X @ W.value) @ (stored * np.float32(0.5))  # The CPU provider would quantise `b` too.
    placed = assert_right(*graph(text, x=X, w=W, q=const(stored), s=const(0.5)), want=[want])
    groups = [
        {node.op_type for node in group.get_nodes()} for group in placed.session.get_provider_graph_assignment_info()
    ]
    assert {"DequantizeLinear", "Gemm"} in groups


def test_a_constant_that_only_the_cpu_reads_costs_no_partition():
    text = "a = MatMul(x, w)  k = Neg(w)  d = Cast<to=11>(k)  e = Cast<to=11>(x)  f = Mul(d, e)  g = Cast<to=1>(f)"
    assert assert_right(*graph(text + "  y = MatMul(a, g)", x=X, w=W)).partitions == 1


@pytest.mark.parametrize("text", ["y = Reshape(x, s)", "t = Abs(s)  u = Min(t, most)  y = Reshape(x, u)"])
def test_a_small_input_joins_the_key(text):
    model = parse(f"(float[4,4] x, int64[2] s) => (float[?,?] y) {{ {text} }}", most=INT64_MAX)
    assert_whole(model, *({"x": X, "s": np.array(shape)} for shape in ([2, 8], [8, 2], [2, 8])))


def test_an_operand_computed_from_data_cuts_the_partition(tmp_path):
    text = """(float[4,4] x) => (float[?,4] y) {
        a = MatMul(x, w)  sums = ReduceSum<keepdims=0>(a, one)  end = ArgMax(sums)
        shape = Concat<axis=0>(end, end)  reps = Max(shape, one)  tiled = Tile(a, reps)
        rows = Reshape(tiled, width)  y = MatMul(rows, w) }"""
    model = parse(text, w=W.value, one=[1], width=[-1, 4])
    placed = assert_right(model, *({"x": random(4, 4, seed=seed)} for seed in range(6)))
    assert (placed.partitions, placed.on_cpu) == (2, {})
    assert "computed from data" in explain(model, tmp_path)


def test_a_shape_crosses_to_a_later_partition():
    text = f"""(float[n,4] x) => (float[?,?] y) {{
        a = MatMul(x, w)  shape = Shape(a)  {detour("b", "a")}
        c = MatMul(b, w)  flipped = Gather(shape, order)  y = Reshape(c, flipped) }}"""
    placed = assert_right(parse(text, w=W.value, order=[1, 0]), {"x": random(3, 4)}, {"x": random(5, 4)})
    assert placed.partitions == 2


@pytest.mark.parametrize(
    "text",
    [
        "d = Cast<to=11>(n)  h = Div(d, two)  f = Floor(h)  end = Cast<to=7>(f)",
        'r = Cast<to=1>(n)  u = Cast<to=13>(r)  h = BitShift<direction="RIGHT">(u, bit)  end = Cast<to=7>(h)',
        "end = BitwiseAnd(n, six)",
        "end = Min(n, most)",
        "o = ConstantOfShape<value=float[1] {1}>(n)  at = NonZero(o)  end = ReduceMax<keepdims=0>(at, first)",
    ],
)
@pytest.mark.parametrize("engine", [ENGINE, "host"])
def test_what_core_ml_lacks_is_taken_where_it_folds(text, engine):
    text = f"(float[n,4] x) => (float[?,4] y) {{ n = Shape<end=1>(x)  {text}  y = Slice(x, zero, end) }}"
    constants = dict(two=np.float64(2), six=[6], most=[INT64_MAX], zero=[0], first=[1], bit=np.uint64([1]))
    assert_whole(parse(text, **constants), *({"x": random(n, 4)} for n in (5, 7, 9)), Engine=engine)


SMALL = random(2, 3, dtype=np.int64)


@pytest.mark.parametrize(
    ("example", "cause"),
    [
        (op("Add", SMALL, const(2**24 + 1)), "2^24"),
        (op("Max", SMALL, const(2**40)), "2^24"),
        (op("Min", SMALL, const(-(2**40))), "2^24"),
        (graph("k = Reshape(big, one)  y = Mul(x, k)", x=SMALL, big=const(2**31), one=const([1])), "2^24"),
        (op("Sqrt", random(2, 3, dtype=np.float64, low=1, high=2)), "float64"),
        (op("Sub", np.uint32([1]), np.uint32([2])), "uint32"),
        (op("Cast", SMALL, to=onnx.TensorProto.UINT64), "wrap"),
        (op("BitwiseAnd", SMALL, SMALL), "bitwise"),
        (op("Relu", random(*[1] * 9)), "rank above 8"),
    ],
)
def test_what_stays_on_the_cpu_is_right_and_explained(example, cause, tmp_path):
    assert assert_right(*example).partitions == 0
    assert cause in explain(example.model, tmp_path)


@pytest.mark.parametrize(
    ("example", "cause"),
    [
        (op("RandomUniformLike", X, seed=1.0), "random numbers"),
        (op("Dropout", X, const(0.5), const(True)), "training mode"),
        (op("Cast", X, to=onnx.TensorProto.STRING), "string"),
        (op("Cast", X, to=onnx.TensorProto.BFLOAT16), "bfloat16"),
        (op("Add", X, X, opset=6), "opset"),
        (op("Twist", X, domain="com.example"), "com.example.Twist"),
    ],
)
def test_a_refusal_names_its_cause(example, cause, tmp_path):
    assert cause in explain(example.model, tmp_path)


@pytest.mark.parametrize(
    "example",
    [
        op("Min", SMALL, const(INT64_MAX)),
        op("Clip", SMALL, const(-INT64_MAX), const(INT64_MAX)),
        op("Less", SMALL, const(2**40)),
        op("Add", SMALL * 0, const(2**24)),
    ],
)
def test_large_bounds_are_claimed(example):
    assert_whole(*example)


def test_types_are_inferred_where_a_file_declares_none(tmp_path):
    model = graph(
        "a = CastLike(x, like)  b = Sin(a)  c = Neg(b)  y = Cast<to=1>(c)", x=X, like=const(np.float64(0))
    ).model
    del model.graph.value_info[:]
    onnx.save(model, tmp_path / "model.onnx")
    message = run_command("convert", tmp_path / "model.onnx", "-o", tmp_path / "model.mlpackage", status=1).stderr
    assert all(word in message for word in ("float64", "Sin", "Neg"))


def test_static_shapes_can_be_required():
    text = "(float[n,4] x, float[4,4] s) => (float[n,4] y, float[4,4] t) { y = MatMul(x, w)  t = Gemm(s, w) }"
    placed = assert_right(parse(text, w=W.value), {"x": X, "s": X}, RequireStaticInputShapes="1")
    assert (placed.partitions, placed.on_cpu) == (1, {"MatMul": 1})


def test_a_sequence_does_not_cross_a_boundary():
    text = f"""a = MatMul(x, w)  s = SequenceConstruct(a, x)  first = SequenceAt(s, zero)  {detour("b", "first")}
        c = MatMul(b, w)  t = SequenceInsert(s, c)  u = ConcatFromSequence<axis=0>(t)  y = MatMul(u, w)"""
    placed = assert_right(*graph(text, x=X, w=W, zero=const(0)))
    assert placed.on_cpu.keys() >= {"SequenceConstruct", "SequenceAt", "SequenceInsert", "ConcatFromSequence"}


def test_a_sequence_is_built_in_the_partition_that_uses_it():
    text = f"""s = SequenceEmpty()  a = MatMul(x, w)  t = SequenceInsert(s, a)  {detour("b", "a")}
        u = SequenceInsert(t, b)  v = ConcatFromSequence<axis=0>(u)  y = MatMul(v, w)"""
    placed = assert_right(*graph(text, x=X, w=W))
    assert (placed.partitions, placed.on_cpu.keys()) == (2, {"Cast", "Sin"})


def test_a_sequence_output_is_made_on_the_cpu():
    model, feed = graph("a = MatMul(x, w)  s = SplitToSequence(a)  y = Relu(a)", outputs="y s", x=X, w=W)
    session = open_session(model)
    assert_close(np.concatenate(session.run(None, feed)[1]), X @ W.value)


def test_a_size_in_floats_may_be_reduced():
    """As Segment Anything finds the longer side of its image."""
    text = """m = MatMul(x, w)  longer = ReduceMax(size)  scale = Div(four, longer)  scaled = Mul(size, scale)
        ends = Cast<to=7>(scaled)  y = Slice(m, origin, ends)"""
    model, feed = graph(text, x=X, w=W, size=np.float32([30, 40]), four=const(4.0), origin=const([0, 0]))
    assert_whole(model, feed, feed | {"size": np.float32([80, 20])})
