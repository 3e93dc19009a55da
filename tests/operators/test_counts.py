"""Sizes that come from data: in the plugin, and in converted files."""

import json

import numpy as np
import onnx
import pytest

import onemil
from support import (
    CONFIGURATIONS,
    assert_close,
    assert_right,
    assert_whole,
    check_packages_below,
    const,
    cpu_session,
    graph,
    op,
    open_session,
    parse,
    random,
    run_command,
)
from support.packages import op_types, our_package

W = random(4, 4, seed=1)
INT64_MAX = 2**63 - 1
CONSTANTS = {"w": W, "half": 0.5, "zero": [0], "one": [1], "two": [2], "nought": 0, "unit": 1}
PICK = "s = ReduceMax<keepdims=0>(x, one)  m = Greater(s, half)  n = NonZero(m)  at = Transpose(n)"
COUNT = "s = ReduceMax<keepdims=0>(x, one)  m = Greater(s, half)  c = Cast<to=7>(m)  k = ReduceSum(c)"


def model_of(text, outputs="float[?,?] y", rows=6):
    used = {name: value for name, value in CONSTANTS.items() if name in text}
    return parse(f"(float[{rows},4] x) => ({outputs}) {{ {text} }}", **used)


def feeds(*sizes):
    """Inputs of which some rows are picked, none, and all."""
    return [{"x": random(rows, 4, seed=rows) + np.float32(shift)} for rows in sizes for shift in (-0.5, -9, 9)]


MODELS = {
    "gather": (f"{PICK}  r = GatherND(x, at)  y = MatMul(r, w)", "float[?,4] y"),
    "scatter": (f"{PICK}  r = GatherND(x, at)  u = MatMul(r, w)  y = ScatterND(x, at, u)", "float[?,4] y"),
    "mix": (f"{PICK}  r = GatherND(x, at)  p = Softmax<axis=0>(r)  y = CumSum(p, nought)", "float[?,4] y"),
    "sum": (f"{PICK}  r = GatherND(x, at)  y = ReduceSum(r, zero)", "float[1,4] y"),
    "mean": (f"{PICK}  r = GatherND(x, at)  y = ReduceMean(r, zero)", "float[1,4] y"),
    "attention": (
        f"{PICK}  r = GatherND(x, at)  t = Transpose(r)  d = MatMul(x, t)  p = Softmax(d)  y = MatMul(p, r)",
        "float[?,4] y",
    ),
    "coordinates": ("m = Greater(x, half)  y = NonZero(m)", "int64[2,?] y"),
    "twice": (f"{PICK}  r = GatherND(x, at)  q = Less(r, half)  y = NonZero(q)", "int64[2,?] y"),
    "concat": (f"{PICK}  r = GatherND(x, at)  y = Concat<axis=0>(r, x, r, r, r, x, r, r)", "float[?,4] y"),
    "compress": (f"{PICK}  y = Compress<axis=0>(x, m)", "float[?,4] y"),
    "slice": (f"{COUNT}  r = Slice(x, zero, k)  y = MatMul(r, w)", "float[?,4] y"),
    "window": (f"{COUNT}  e = Add(k, two)  y = Slice(x, k, e)", "float[?,4] y"),
    "backwards": (f"{COUNT}  b = Neg(k)  d = Neg(two)  y = Slice(x, b, zero, zero, d)", "float[?,4] y"),
    "top": (f"{COUNT}  y, i = TopK<axis=0>(x, k)", "float[?,4] y, int64[?,4] i"),
    "range": (f"{COUNT}  l = Squeeze(k)  y = Range(nought, l, unit)", "int64[?] y"),
    "fill": (f"{COUNT}  d = Concat<axis=0>(k, two)  y = ConstantOfShape(d)", "float[?,2] y"),
    "branch": (
        f"""{PICK}  r = GatherND(x, at)  z = Size(r)  e = Equal(z, nought)
        y = If(e) <then_branch = a () => (float[?,4] p) {{ p = Neg(w) }},
                   else_branch = b () => (float[?,4] q) {{ t = ReduceMax(r)  q = Add(r, t) }}>""",
        "float[?,4] y",
    ),
    "ends, if there are any": (
        f"""{PICK}  r = GatherND(x, at)  z = Size(r)  e = Equal(z, nought)
        y = If(e) <then_branch = a () => (float[1,4] p) {{ p = ReduceMax(w, zero) }},
                   else_branch = b () => (float[1,4] q) {{
                       l = Neg(one)  last = Gather(r, l)  first = Gather(r, zero)  own = ReduceMax<keepdims=0>(r, one)
                       i = ArgMax(own)  best = Gather(r, i)  q = Sum(first, last, best) }}>""",
        "float[1,4] y",
    ),
    "a round for each": (
        f"""{PICK}  r = GatherND(x, at)  z = Shape<end=1>(r)  l = Squeeze(z)
        y = Loop(l, "", w) <body = b (int64 i, bool go, float[4,4] now) => (bool on, float[4,4] next) {{
            on = Identity(go)  row = Gather(r, i)  less = Mul(now, half)  next = Add(less, row) }}>""",
        "float[4,4] y",
    ),
}


@pytest.mark.parametrize("options", [*CONFIGURATIONS, pytest.param({"Engine": "host"}, id="host")])
@pytest.mark.parametrize("name", MODELS)
def test_the_plugin_keeps_it_whole(name, options):
    assert_whole(model_of(*MODELS[name]), *feeds(6), **options)


def assert_one_program_serves(model, inputs, tmp_path):
    report = tmp_path / "report.json"
    session, reference = open_session(model, Dims="rows=1:9", ReportFile=str(report)), cpu_session(model)
    for feed in inputs:
        for got, want in zip(session.run(None, feed), reference.run(None, feed), strict=True):
            assert_close(got, want)
    del session
    (partition,) = json.loads(report.read_text())["partitions"]
    assert (partition["compiles"], partition["host_calls"]) == (1, 0)


@pytest.mark.parametrize("name", MODELS)
def test_one_capacity_program_serves_many_shapes(name, tmp_path):
    assert_one_program_serves(model_of(*MODELS[name], rows="rows"), feeds(9, 1, 4), tmp_path)


def convert(model, tmp_path, *options, status=0):
    onnx.save(model, tmp_path / "model.onnx")
    return run_command("convert", tmp_path / "model.onnx", "-o", tmp_path / "m.mlpackage", *options, status=status)


def assert_package_right(model, tmp_path, inputs):
    package, reference = onemil.Model(tmp_path / "m.mlpackage"), cpu_session(model)
    for feed in inputs:
        got = package.predict(feed)
        assert len(got) == len(model.graph.output)
        for output, want in zip(model.graph.output, reference.run(None, feed), strict=True):
            assert_close(got[output.name], want)


@pytest.mark.parametrize("options", ["--dim rows=6", "--dim rows=1:9", "--capacity rows=9"])
@pytest.mark.parametrize("name", MODELS)
def test_it_converts(name, options, tmp_path):
    model = model_of(*MODELS[name], rows="rows")
    convert(model, tmp_path, *options.split())
    assert_package_right(model, tmp_path, feeds(6) if options.endswith("6") else feeds(9, 1, 4))
    if name in ("gather", "branch"):
        assert check_packages_below(tmp_path)
        run_command("verify", tmp_path / "model.onnx", tmp_path / "m.mlpackage")


def test_select_compute_and_scatter_is_a_mask(tmp_path):
    convert(model_of(*MODELS["scatter"]), tmp_path)
    types = set(op_types(tmp_path / "m.mlpackage"))
    assert "select" in types
    assert not types & {"gather", "gather_nd", "scatter", "cumsum"}


@pytest.mark.parametrize("is_sorted", [0, 1])
@pytest.mark.parametrize("axis", [None, 0, 1])
@pytest.mark.parametrize("dtype", [np.float32, np.int64])
def test_unique(dtype, axis, is_sorted):
    x = random(9, 3, dtype=np.int64, low=-1, high=1).astype(dtype)
    model, feed = op("Unique", x, outputs=4, sorted=is_sorted, **({} if axis is None else {"axis": axis}))
    assert_whole(model, feed, {"x0": x * 0}, {"x0": np.arange(27, dtype=dtype)[::-1].reshape(9, 3).copy()})


@pytest.mark.parametrize("centred", [0, 1])
@pytest.mark.parametrize(("most", "overlap", "least"), [(5, 0.3, None), (INT64_MAX, 0.0, 0.4), (9, 1 / 3, 2.0)])
@pytest.mark.parametrize(("images", "classes"), [(1, 1), (2, 3)])
def test_suppression_keeps_the_same_boxes_in_the_same_order(images, classes, most, overlap, least, centred):
    """Whole coordinates and coarse scores make for ties, empty boxes and overlaps that equal the threshold."""
    boxes = random(images, 30, 4, dtype=np.int64, low=0, high=6).astype(np.float32)
    scores = np.round(random(images, classes, 30), 1)
    thresholds = const([overlap]), None if least is None else const([least])
    example = op("NonMaxSuppression", boxes, scores, const([most]), *thresholds, center_point_box=centred)
    assert_whole(*example)


def detector(boxes, ending):
    corners = random(1, boxes, 2, high=900)
    places = np.concatenate([corners, corners + 300], 2)
    text = f"k = NonMaxSuppression(b, s, all, overlap)  i = Gather<axis=1>(k, two)  {ending}"
    constants = {name: const(value) for name, value in {"all": [INT64_MAX], "overlap": [0.5], "two": [2]}.items()}
    return graph(text, b=places, s=random(1, 1, boxes), zero=const([0]), ten=const([10]), **constants)


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_suppression_goes_only_as_far_as_its_result_is_read(precision):
    assert_whole(*detector(2000, "y = Slice(i, zero, ten)"), Precision=precision)


def test_suppression_of_very_many_boxes_needs_a_bound(tmp_path):
    model, feed = detector(1100, "y = Identity(i)")
    assert not assert_right(model, feed).whole
    assert "--bound" in convert(model, tmp_path, status=1).stderr
    kept = len(cpu_session(model).run(None, feed)[0])
    convert(model, tmp_path, "--bound", kept)
    assert_package_right(model, tmp_path, [feed])
    convert(model, tmp_path, "--bound", kept - 1, "--force")
    with pytest.raises(ValueError, match=f"NonMaxSuppression 'k'.* more than {kept - 1} .*--bound"):
        onemil.Model(tmp_path / "m.mlpackage").predict(feed)


SPEECH = """h = MatMul(x, w)  e = Exp(h)  d = Ceil(e)  t = ReduceSum<keepdims=0>(d)  l = Cast<to=7>(t)
    r = Range(nought, l, unit)  f = Cast<to=1>(r)  c = Unsqueeze(f, one)  g = ReduceMax(h, zero)  p = Mul(c, g)
    y = MatMul(p, w)"""


def test_a_length_without_a_bound_is_a_cut_and_then_a_dimension(watch):
    model, inputs = model_of(SPEECH, "float[?,4] y"), [{"x": random(6, 4, seed=seed) / 3} for seed in range(60)]
    placed = assert_right(model, inputs[0])
    assert (placed.partitions, placed.on_cpu) == (2, {})
    run = watch(model)
    for feed in inputs:
        run.check(feed).settle()
    run.close()
    later = run.report["partitions"][1]
    assert later["compiles"] <= 5
    assert later["host_calls"] <= 6


def test_convert_takes_its_bound_from_the_user(tmp_path):
    model, feed = model_of(SPEECH, "float[?,4] y"), {"x": random(6, 4) / 3}
    assert "convert with --bound N" in convert(model, tmp_path, status=1).stderr
    assert "no node" in convert(model, tmp_path, "--bound", "elsewhere=5", status=2).stderr
    said = convert(model, tmp_path, "--bound", "r=100").stdout
    assert "of which [count, 4] counts" in said
    assert_package_right(model, tmp_path, [feed])
    with pytest.raises(ValueError, match=r"Range 'r': a size is more than 100 .* larger --bound"):
        onemil.Model(tmp_path / "m.mlpackage").predict({"x": feed["x"] * 9})


@pytest.mark.parametrize("sizes", ["--dim=rows=1:9", "--capacity=rows=9"])
def test_other_sizes_are_no_remedy_for_a_missing_bound(sizes, tmp_path):
    said = convert(model_of(SPEECH, "float[?,4] y", rows="rows"), tmp_path, sizes, status=1).stderr
    assert said.count("convert with --bound N") == 2  # the obstacle, and the error
    assert "--dim" not in said


def test_room_that_would_multiply_the_work_keeps_the_cut(tmp_path):
    model = model_of(*MODELS["gather"], rows=500_000)
    placed = assert_right(model, feeds(500_000)[0])
    assert "NonZero" in placed.on_cpu
    onnx.save(model, tmp_path / "model.onnx")
    assert "would cost more than the cut" in run_command("explain", tmp_path / "model.onnx", status=None).stdout


def test_a_node_that_needs_a_number_keeps_the_cut():
    model = model_of(f"{PICK}  r = GatherND(x, at)  u = Unsqueeze(r, zero)  y = Squeeze(u)", "float[] y")
    assert not assert_right(model, *feeds(6), {"x": np.eye(6, 4, 3, np.float32)}).whole


def test_a_check_that_a_branch_shares_holds_outside_it():
    text = f"""{PICK}  r = GatherND(x, at)  k = Cast<to=7>(r)  z = Size(r)  e = Equal(z, nought)
        u = If(e) <then_branch = a () => (int64[1,1] p) {{ p = Unsqueeze(one, zero) }},
                   else_branch = b () => (int64[1,1] q) {{ q = ReduceMax(k) }}>
        y = ReduceMax(k)"""
    model = model_of(text, "int64[1,1] u, int64[1,1] y")
    assert_whole(model, *feeds(6), Strict=0)  # the maximum of nothing is beyond Core ML, and the CPU provider answers
    assert_whole(model_of(text.replace("y = ReduceMax(k)", ""), "int64[1,1] u"), *feeds(6))


def test_two_counts_that_must_agree_are_checked_at_each_call():
    text = f"{PICK}  a = GatherND(x, at)  o = Not(m)  b = Compress<axis=0>(x, o)  y = Add(a, b)"
    model, rows = model_of(text), np.arange(24, dtype=np.float32).reshape(6, 4)
    assert_whole(model, {"x": rows - 11})
    assert_whole(model, {"x": rows - 3}, Strict=0)  # a count of 1 broadcasts, and the CPU provider answers
    with pytest.raises(Exception, match="fails for these inputs"):
        assert_whole(model, {"x": rows - 3})


LOOPS = {
    "exit": ("ten", "t = ReduceMax<keepdims=0>(next)  on = Less(t, limit)"),
    "two conditions": (
        "",
        """t = ReduceMax<keepdims=0>(next)  low = Less(t, limit)
        on = If(low) <then_branch = p () => (bool a) { a = Less(i, six) },
                      else_branch = q () => (bool c) { c = Not(yes) }>""",
    ),
    "trips from data": ("l", "on = Identity(go)"),
    "a mask's length": ("", "j = Add(i, unit)  a = Less(j, l)  b = Less(j, six)  on = And(a, b)"),
}


@pytest.mark.parametrize("name", LOOPS)
def test_a_loop_that_data_end(name, tmp_path):
    trips, exit_test = LOOPS[name]
    text = f"""(float[6,4] x) => (float[6,4] y, float[?,4] grown, float[?,4] rows) {{
        {COUNT}  l = Squeeze(k)
        y, grown, rows = Loop({trips or '""'}, yes, x, w) <body = b (int64 i, bool go, float[6,4] now, float[?,4] all)
                => (bool on, float[6,4] next, float[?,4] more, float[4] row) {{
            p = Abs(now)  next = Add(p, half)  wrapped = Mod(i, six)  row = Gather(next, wrapped)
            line = Unsqueeze(row, zero)  more = Concat<axis=0>(all, line)  {exit_test} }}> }}"""
    model = parse(text, **CONSTANTS, yes=True, ten=10, six=6, limit=5.0)
    assert_whole(model, *feeds(6))
    convert(model, tmp_path)
    assert_package_right(model, tmp_path, feeds(6))


KERAS_EXITS = {
    "trip count": ("steps", "on = Identity(go)"),
    "compared in integers": ('""', "j = Add(i, unit)  on = Less(j, steps)"),
    "both": ("steps", "j = Add(i, unit)  on = Less(j, steps)"),
    "compared in floats": ('""', "j = Add(i, unit)  a = Cast<to=1>(j)  b = Cast<to=1>(steps)  on = Less(a, b)"),
}


@pytest.mark.parametrize("name", KERAS_EXITS)
def test_a_masked_loop_takes_sequences_of_any_length(name, tmp_path):
    """As tf2onnx writes a recurrent layer whose input has a mask."""
    trips, exit_test = KERAS_EXITS[name]
    text = f"""(float[rows,4] x) => (float[4] y, float[?,4] all) {{
        s = ReduceMax<keepdims=0>(x, one)  m = Greater(s, half)  shape = Shape<end=1>(x)  steps = Squeeze(shape)
        start = Gather(w, nought)
        y, all = Loop({trips}, yes, start) <body = b (int64 i, bool go, float[4] now)
                => (bool on, float[4] next, float[4] seen) {{
            row = Gather(x, i)  counts = Gather(m, i)  h = MatMul(now, w)  t = Add(h, row)  new = Tanh(t)
            next = Where(counts, new, now)  seen = Identity(next)  {exit_test} }}> }}"""
    model, inputs = parse(text, **CONSTANTS, yes=True), feeds(9, 1, 4)
    for sizes in "--capacity=rows=9", "--dim=rows=1:9":
        convert(model, tmp_path, sizes, "--force")
        assert_package_right(model, tmp_path, inputs)
    assert_one_program_serves(model, inputs, tmp_path)
    convert(model, tmp_path, "--capacity=rows=200", "--force")
    assert_package_right(model, tmp_path, feeds(200, 77))


def test_the_positions_of_all_ones_need_no_count(tmp_path):
    """TorchScript spells arange so at old opsets."""
    text = """(float[n,4] x) => (float[?,4] y) { n = Shape<end=1>(x)  ones = ConstantOfShape<value=float[1] {1}>(n)
        at = NonZero(ones)  i = Reshape(at, flat)  back = Sub(last, i)  y = Gather(x, back) }"""
    package = our_package(parse(text, flat=[-1], last=[-1]), tmp_path, "--dim", "n=1:9")
    for x in random(1, 4), random(9, 4):
        assert np.array_equal(onemil.Model(package).predict({"x": x})["y"], x[::-1])


def test_one_selected_row_is_its_own_mean(tmp_path):
    """PyTorch's unbiased variance of it is then 0 / 0. The least rounding would make that an infinity."""
    text = f"""{PICK}  r = GatherND(x, at)  mean = ReduceMean(r, zero)  d = Sub(r, mean)  q = Mul(d, d)
        moment = ReduceMean(q, zero)  rows = Shape<end=1>(r)  k = Cast<to=1>(rows)  sum = Mul(moment, k)
        spare = Sub(rows, one)  freedom = Cast<to=1>(spare)  y = Div(sum, freedom)"""
    model = model_of(text, "float[1,4] mean, float[1,4] y", rows=7)
    onnx.save(model, tmp_path / "m.onnx")
    run_command("convert", tmp_path / "m.onnx", "-o", tmp_path / "m.mlpackage")
    package = onemil.Model(tmp_path / "m.mlpackage")
    for seed in range(20):
        x = np.zeros((7, 4), np.float32)
        x[3] = random(4, seed=seed) + np.float32(9)
        got = package.predict({"x": x})
        assert (got["mean"] == x[3]).all() and np.isnan(got["y"]).all()
