"""What `convert` makes of dimensions with several sizes: one flexible program, a function for each, or a refusal."""

import ctypes
import re

import numpy as np
import pytest

import onemil
from harness.compare import first_difference
from harness.folders import data_sets, load_feed
from support import cpu_session, parse, random
from support.commands import run_command
from support.flexible import array_of, assert_serves, ranges_of, shapes_of, zoo
from support.jobs import listing, refusal, report, save, save_data
from support.packages import WEIGHT_FILE, op_types, read_spec


def tokens(batch, length):
    ids = random(batch, length, dtype=np.int64, low=1, high=512)
    return {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}


@pytest.mark.parametrize("exporter", ["torchscript", "dynamo"])
@pytest.mark.parametrize("name", ["esrgan", "resnet50", "mobilenetv3", "convnext"])
def test_a_convolutional_net_takes_any_size_in_its_ranges(convert_flexible, name, exporter):
    model = zoo(name, exporter)
    package, result = convert_flexible(model, "batch=1:2", "height=32:138", "width=40:146")
    assert (result["shapes"]["kind"], result["shapes"]["compute_units"]) == ("range", "ALL")
    description = read_spec(package).description
    assert ranges_of(description.input[0]) == [(1, 2), (3, 3), (32, 138), (40, 146)]
    assert list(array_of(description.input[0]).shape) == [1, 3, 32, 40]
    assert not array_of(description.output[0]).shape
    assert "shape" not in op_types(package)
    assert_serves(
        package, model, *({"image": random(n, 3, h, w)} for n, h, w in [(1, 32, 40), (2, 34, 46), (1, 38, 42)])
    )


def batch_of(model, batch):
    """The case's stored inputs, whose first sample is repeated and disturbed."""
    feed = load_feed(cpu_session(model), data_sets(model.parent)[0])
    return {name: np.stack([np.roll(value[0], n, -1) for n in range(batch)]) for name, value in feed.items()}


@pytest.mark.parametrize(
    ("name", "target"),
    [("bert", "ios16"), ("bert", "ios18"), ("t5_encoder", "ios17"), ("lstm_tagger", "ios17"), ("detr", "ios17")],
)
def test_a_model_takes_any_batch(convert_flexible, name, target):
    model = zoo(name)
    feed = batch_of(model, 1)
    names = {
        dim: size
        for declared in cpu_session(model).get_inputs()
        for dim, size in zip(declared.shape[1:], feed[declared.name].shape[1:])
        if isinstance(dim, str)
    }
    package, _ = convert_flexible(
        model, "batch=1:6", *(f"{n}={size}" for n, size in names.items()), options=["--target", target]
    )
    assert_serves(package, model, feed, batch_of(model, 5))


FORMS = {
    "same padding": 'y = Conv<auto_pad = "SAME_UPPER", strides = [2, 2]>(x, k)',
    "same pooling": 'y = AveragePool<auto_pad = "SAME_UPPER", kernel_shape = [3, 3], strides = [2, 2]>(x)',
    "rounded up": "y = MaxPool<ceil_mode = 1, kernel_shape = [3, 3], strides = [2, 2]>(x)",
    "transposed": "y = ConvTranspose<strides = [2, 2], pads = [1, 1, 1, 1]>(x, k)",
    "crop": "y = Slice(x, one, minus_one, two)",
    "last row": "y = Gather<axis = 2>(x, last)",
    "flip": "y = Slice(x, minus_one, lowest, two, minus_one)",
    "flatten": "y = Flatten(x)",
    "pixel shuffle": 'y = DepthToSpace<blocksize = 2, mode = "CRD">(x)',
    "depth to space": "y = DepthToSpace<blocksize = 2>(x)",
    "upsample": "y = Resize(x, , scales)",
    "bilinear": 'y = Resize<mode = "linear">(x, , scales)',
    "reflect": 'y = Pad<mode = "reflect">(x, pads)',
    "group norm": "s = Shape(x)  r = Reshape(x, groups)  i = InstanceNormalization(r, pair, pair)  y = Reshape(i, s)",
    "expand": "s = Shape(x)  m = GlobalAveragePool(x)  e = Expand(m, s)  y = Concat<axis = 1>(x, e)",
    "fill": "s = Shape(x)  z = ConstantOfShape(s)  y = Concat<axis = 1>(x, z)",
    "to a computed size": 's = Shape(x)  t = Add(s, more)  y = Resize<mode = "cubic">(x, , , t)',
    "to a fixed size": 'y = Resize<mode = "linear", antialias = 1, axes = [2, 3]>(x, , , fixed)',
    "by a fraction": "y = Resize(x, , fractions)",
    "by float arithmetic": """s = Shape(x)  f = Cast<to = 1>(s)  m = Mul(f, fractions)  c = Ceil(m)  t = Cast<to = 7>(c)
        y = Resize<mode = "linear", coordinate_transformation_mode = "align_corners">(x, , , t)""",
    "by rounding": """s = Shape(x)  f = Cast<to = 1>(s)  m = Mul(f, halves)  c = Round(m)  t = Cast<to = 7>(c)
        y = Resize(x, , , t)""",
    "by rounding a quotient": """s = Shape(x)  f = Cast<to = 1>(s)  m = Div(f, odd)  c = Round(m)  t = Cast<to = 7>(c)
        y = Resize(x, , , t)""",
    "timm's same padding": """s = Shape(x)  f = Cast<to = 1>(s)  q = Div(f, scales)  c = Ceil(q)  d = Sub(c, unit)
        e = Mul(d, scales)  g = Add(e, scales)  i = Add(g, unit)  j = Sub(i, f)  all = Clip(j, half)
        l = Div(all, scales)  m = Cast<to = 7>(l)  o = Cast<to = 1>(m)  p = Sub(all, o)  r = Abs(p)
        both = Concat<axis = 0>(o, r)  t = Cast<to = 7>(both)  y = Pad(x, t)""",
    "deformable": """c = Conv<pads = [1, 1, 1, 1]>(x, offsetting)
        y = DeformConv<pads = [1, 1, 1, 1]>(x, k, c)""",
    "fold": """s = Shape<start = 2>(x)  t = Add(s, one)  r = Reshape(x, columns)  y = Col2Im(r, t, block)""",
    "roi align": "y = RoiAlign<output_height = 2, output_width = 3, sampling_ratio = 2>(x, boxes, zero)",
    "adaptive roi align": "y = RoiAlign<output_height = 2, output_width = 3>(x, boxes, zero)",
    "tile": "s = Shape(x)  y = Tile(x, s)",
    "two sizes merged": "y = Reshape(x, rows)",
    "lower triangle": "y = Trilu<upper = 0>(x)",
    "einsum": 'y = Einsum<equation = "nchw,ndhv->ncdwv">(x, x)',
    "grid sample": "t = Transpose<perm = [0, 2, 3, 1]>(x)  p = Slice(t, two, four, minus_one)  y = GridSample(x, p)",
    "where": "m = ReduceMean<axes = [1]>(x)  c = Greater(m, half)  y = Where(c, x, half)",
}


def image_model(body):
    constants = dict(
        k=random(4, 4, 3, 3),
        offsetting=random(18, 4, 3, 3) / 4,
        columns=[0, 0, -1],
        block=[2, 2],
        boxes=np.float32([[0.5, 1, 6, 7.25]]),
        odd=np.float32([1, 1, 3, 6]),
        zero=[0],
        one=[1],
        far=[99],
        unit=np.float32(1),
        halves=np.float32([1, 1, 0.5, 1.5]),
        shift=[0, 0, 1, 1, 0, 0, -1, 0],
        two=[2],
        four=[4],
        minus_one=[-1],
        lowest=[-(2**62)],
        last=np.array(-1),
        groups=[0, 2, -1],
        pair=random(2),
        half=np.float32(0.5),
        more=[0, 0, 3, -2],
        fixed=[3, 11],
        fractions=np.float32([1, 1, 0.7, 1.5]),
        rows=[0, -1, 2],
        scales=np.float32([1, 1, 2, 2]),
        pads=[0, 0, 1, 2, 0, 0, 2, 1],
    )
    used = {name: value for name, value in constants.items() if name in re.findall(r"\w+", body)}
    opset = 19 if re.search("antialias|Deform|Col2Im", body) else 17
    return parse(f"(float[n,4,h,w] x) => (y) {{ {body} }}", opset=opset, **used)


@pytest.mark.parametrize("body", FORMS.values(), ids=FORMS)
def test_ops_whose_arguments_follow_the_sizes(convert_flexible, body):
    model = image_model(body)
    package, result = convert_flexible(model, "n=1:2", "h=4:9", "w=4:9")
    assert (result["shapes"]["kind"], result["shapes"]["conditions"]) == ("range", [])
    shapes = [(1, 4, 4), (2, 5, 8), (1, 8, 7), (2, 6, 6), (2, 9, 9)]
    assert_serves(package, model, *({"x": random(n, 4, h, w)} for n, h, w in shapes))


SOMETIMES_EMPTY = {
    "roll": "a = Slice(x, two, far, two)  b = Slice(x, zero, two, two)  y = Concat<axis = 2>(a, b)",
    "shift": "a = Slice(x, zero, minus_one, two)  m = ReduceMax<axes = [2]>(x)  y = Concat<axis = 2>(m, a)",
    "backwards": "a = Slice(x, minus_one, zero, two, minus_one)  y = Concat<axis = -2>(x, a, a)",
    "shift by padding": "y = Pad(x, shift, half)",
    "fill": "a = Slice(x, one, far, two)  s = Shape(a)  z = ConstantOfShape(s)  y = Concat<axis = 2>(x, z)",
}


@pytest.mark.parametrize("body", SOMETIMES_EMPTY.values(), ids=SOMETIMES_EMPTY)
def test_a_joined_part_may_be_empty_at_some_sizes(convert_flexible, body):
    model = image_model(body)
    package, _ = convert_flexible(model, "n=1:2", "h=1:9", "w=3")
    assert_serves(package, model, *({"x": random(n, 4, h, 3)} for n, h in [(1, 1), (2, 2), (1, 3), (2, 9)]))


def test_a_tile_needs_no_computed_counts(tmp_path):
    model = save(image_model(FORMS["tile"]), tmp_path / "model.onnx")
    assert not run_command("convert", model, "-o", tmp_path / "m.mlpackage", "--shape=x=1:2x4x4:9x4:9").stderr


def test_a_cut_to_a_fixed_size_has_the_type_that_apple_infers(convert_flexible):
    model = image_model("y = Slice(x, one, four, two)")
    package, _ = convert_flexible(model, "n=2", "h=4:9", "w=4:9")
    assert_serves(package, model, {"x": random(2, 4, 7, 5)})


@pytest.mark.parametrize(
    "body",
    [
        "at = Mod(n, three)  y = Gather(table, at)",
        "at = Mod(n, three)  picked = Gather(ratios, at)  y = Cast<to=7>(picked)",
        "y, at = TopK(s, two)",
    ],
)
def test_small_tables_are_read_at_indices_that_follow_the_sizes(convert_flexible, body):
    text = "(float[n,3,4] x) => (y, z) { s = Shape(x)  n = Shape<end=1>(x)  z = Relu(x)  " + body + " }"
    model = parse(text, three=[3], two=[2], table=[7, 5, 9], ratios=np.float32([1.5, 4.5, 2.5]))
    package, _ = convert_flexible(model, "n=1:6")
    assert_serves(package, model, *({"x": random(n, 3, 4)} for n in range(1, 7)))


def test_what_core_ml_cannot_say_is_refused(tmp_path):
    model = save(parse("(float[n,h,1,1,1,2] x) => (y) { y = Relu(x) }"), tmp_path / "model.onnx")
    arguments = ["-o", tmp_path / "m.mlpackage", "--dim=n=1:3", "--dim=h=2:5"]
    assert "'x' has 6 axes" in run_command("convert", model, *arguments, status=1).stderr


ROWS = parse("(float[n,8] x) => (float[n,4] y) { y = MatMul(x, w) }", w=random(8, 4))
PAIR = parse("(float[n,3] a, float[n,3] b) => (float[n,3] y) { y = Add(a, b) }")


def test_a_list_is_enumerated_and_other_sizes_are_refused(convert_flexible, tmp_path):
    package, result = convert_flexible(ROWS, "n=5,1,2")
    assert (result["target"], result["shapes"]["kind"]) == ("ios17", "enumerated")
    assert shapes_of(read_spec(package).description.input[0]) == [[1, 8], [2, 8], [5, 8]]
    assert_serves(package, ROWS, *({"x": random(n, 8)} for n in (5, 1, 2)))
    data = save_data(tmp_path / "data", [random(3, 8)])
    assert "[1,8] or [2,8] or [5,8]" in refusal("run", package, "--data", data, "-o", tmp_path / "out")


@pytest.mark.parametrize(
    ("options", "target", "kind"), [([], "ios18", "enumerated"), (["--target", "ios17"], "ios17", "range")]
)
def test_lists_on_several_inputs_need_ios18_or_become_ranges(convert_flexible, options, target, kind):
    package, result = convert_flexible(PAIR, "n=2,4", options=options)
    assert (result["target"], result["shapes"]["kind"]) == (target, kind)
    assert_serves(package, PAIR, *({"a": random(n, 3), "b": random(n, 3, seed=1)} for n in (2, 4)))


def test_the_command_runs_and_verifies_any_size(convert_flexible, tmp_path):
    model = image_model(FORMS["same padding"])
    package, _ = convert_flexible(model, "n=1", "h=8:200", "w=8:200")
    image = random(1, 4, 37, 90)
    run_command("run", package, "--data", save_data(tmp_path / "data", [image]), "-o", tmp_path / "out")
    assert not first_difference([np.load(tmp_path / "out/output_0.npy")], cpu_session(model).run(None, {"x": image}))
    assert report("verify", tmp_path / "model.onnx", package, "--shape", "x=1x4x51x20")["passed"]


def branching(test):
    return parse(
        f"""(float[h,w] x) => (float[h,w] y) {{
            size = Size(x)  c = {test}
            y = If(c) <then_branch = a () => (float[h,w] p) {{ p = Neg(x) }},
                       else_branch = b () => (float[h,w] q) {{ q = Relu(x) }}>
        }}""",
        odd=np.array(37 * 53),
    )


def test_one_shape_that_differs_among_thousands_is_found(tmp_path):
    model = save(branching("Equal(size, odd)"), tmp_path / "model.onnx")
    result = run_command("convert", model, "-o", tmp_path / "m.mlpackage", "--dim=h=2:70", "--dim=w=2:70", status=1)
    assert re.search(r"If 'y' needs h \* w != 1961, which fails at h=(37, w=53|53, w=37)", result.stderr)
    assert list(listing(tmp_path)) == ["model.onnx"]


def test_a_constant_that_follows_the_size_is_never_frozen(convert_flexible):
    text = "(float[n] x) => (float[n] y) { s = Shape(x)  f = Cast<to = 1>(s)  m = Min(f, cap)  y = Div(x, m) }"
    model = parse(text, cap=np.float32([3]))
    assert_serves(convert_flexible(model, "n=1:40")[0], model, *({"x": random(n)} for n in (1, 2, 3, 40)))


@pytest.mark.parametrize(
    ("body", "dims", "cause"),
    [
        ("y = Relu(x)", "n=0:32", "'n' may be 0"),
        (
            "y = Slice(x, two, far)",
            "n=1:32",
            "Slice 'y' needs n >= 3, since Core ML has no empty tensors, which fails at n=2",
        ),
        ("y = Reshape(x, eight)", "n=1:32", "Reshape 'y' needs n == 8, so the model takes only n=8"),
        ("u = Unsqueeze(x, ends)  y = DFT(u)", "n=4:32", "DFT 'y' needs n == 32"),
    ],
)
def test_a_refusal_names_the_node_and_a_remedy_that_works(tmp_path, body, dims, cause):
    constants = dict(two=[2], far=[99], eight=[8], ends=[0, 2])
    used = {name: value for name, value in constants.items() if name in body}
    model = save(parse(f"(float[n] x) => (y) {{ {body} }}", opset=17, **used), tmp_path / "model.onnx")
    arguments = ["convert", model, "-o", tmp_path / "m.mlpackage", "--force"]
    failure = report(*arguments, "--dim", dims, status=1)["failures"][0]
    assert re.search(cause, failure)
    assert list(listing(tmp_path)) == ["model.onnx"]
    assert report("explain", model, "--dim", dims)["shapes"] == {"kind": "refused", "cause": failure}
    remedies = re.findall(r"--dim (n=[\d:]+(?:,\d+)?)", failure)
    assert remedies
    for remedy in remedies:
        run_command(*arguments, "--dim", remedy)


def test_lists_that_no_one_program_serves_need_ios18(tmp_path):
    model = save(branching("Equal(size, odd)"), tmp_path / "model.onnx")
    arguments = ["convert", model, "-o", tmp_path / "m.mlpackage", "--dim=h=37,38", "--dim=w=53", "--target"]
    assert "use --target ios18" in run_command(*arguments, "ios17", status=1).stderr
    assert report(*arguments, "ios18")["shapes"]["kind"] == "functions"


@pytest.mark.parametrize("exporter", ["torchscript", "dynamo"])
def test_an_encoder_takes_any_length_that_its_table_has(convert_flexible, tmp_path, exporter):
    model = zoo("bert", exporter)
    package, result = convert_flexible(model, "batch=1:4", "sequence=1:100000")
    longest = result["shapes"]["dims"][1]["max"]
    assert ranges_of(read_spec(package).description.input[0]) == [(1, 4), (1, longest)]
    assert result["shapes"]["compute_units"] == "CPUAndGPU"
    assert_serves(package, model, tokens(1, 1), tokens(3, 7), tokens(4, longest))
    with pytest.raises(Exception, match="ONNXRuntimeError"):
        cpu_session(model).run(None, tokens(1, longest + 1))
    assert report("explain", model, "--dim=batch=1:4", "--dim=sequence=1:100000")["shapes"] == result["shapes"]


@pytest.mark.parametrize("exporter", ["torchscript", "dynamo"])
@pytest.mark.parametrize("name", ["llama", "gpt2_kv"])
def test_a_dimension_that_the_model_ties_needs_no_sizes(convert_flexible, name, exporter):
    model = zoo(name, exporter)
    dims = ["batch=1:2", "sequence=1:9", "past=1:20"]
    package, result = convert_flexible(model, *dims)
    (total,) = (dim for dim in result["shapes"]["dims"] if dim["name"] == "total")
    assert (sorted(total["equals"].split()), total["min"], total["max"]) == (["+", "past", "sequence"], 2, 29)
    feeds = [load_feed(cpu_session(model), folder) for folder in data_sets(model.parent)]
    feeds = [feed for feed in feeds if all(value.size for value in feed.values())]
    assert_serves(package, model, *feeds)
    assert report("verify", model, *(f"--dim={dim}" for dim in dims))["passed"]
    with pytest.raises(Exception, match=r"'attention_mask' .* axis 1 must be"):
        onemil.Model(package).predict(feeds[0] | {"attention_mask": feeds[0]["attention_mask"][:, 1:]})


def test_a_name_that_is_an_expression_needs_no_sizes(convert_flexible):
    model = parse("(float[n] a, float[m] b) => (y, z) { y = Relu(a)  z = Neg(b) }")
    model.graph.input[1].type.tensor_type.shape.dim[0].dim_param = "2*n + 1"
    package, _ = convert_flexible(model, "n=1:8")
    assert ranges_of(read_spec(package).description.input[1]) == [(3, 17)]
    assert convert_flexible(model, "n=3")[1]["inputs"][1]["shape"] == [7]


@pytest.mark.parametrize(
    ("output", "option", "cause"),
    [("m.mlpackage", "--dim=n=1:8", "has 6 axes"), ("m.mlmodel", "--dim=n=1,8", "for fixed shapes only")],
)
def test_a_refusal_needs_no_sizes_for_such_a_name(tmp_path, output, option, cause):
    model = parse("(float[n,1,1,1,1,2] a, float[m] b) => (y, z) { y = Relu(a)  z = Neg(b) }")
    model.graph.input[1].type.tensor_type.shape.dim[0].dim_param = "2*n + 1"
    source = save(model, tmp_path / "model.onnx")
    assert cause in run_command("convert", source, "-o", tmp_path / output, option, status=1).stderr


def test_what_the_model_demands_of_its_sizes_is_told_and_checked(convert_flexible):
    model = image_model("y = SpaceToDepth<blocksize = 2>(x)")
    package, result = convert_flexible(model, "n=1", "h=3:9", "w=4")
    assert ranges_of(read_spec(package).description.input[0])[2] == (4, 8)
    assert len(result["shapes"]["conditions"]) == 1
    assert_serves(package, model, {"x": random(1, 4, 6, 4)})
    with pytest.raises(Exception, match="takes only sizes for which"):
        onemil.Model(package).predict({"x": random(1, 4, 5, 4)})


def test_the_multiples_that_a_strided_net_takes_are_told(tmp_path):
    pool = "MaxPool<kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1]>"
    model = image_model(f"a = {pool}(x)  b = {pool}(a)  c = Resize(b, , scales)  y = Concat<axis = 1>(a, c)")
    arguments = [save(model, tmp_path / "model.onnx"), "-o", tmp_path / "m.mlpackage", "--dim=n=1:2", "--dim=h=3:90"]
    assert "wherever 'h' and 'w' are multiples of 4." in run_command("convert", *arguments, "--dim=w=3:90").stdout


def test_the_sizes_that_are_suggested_are_ones_that_the_model_takes(tmp_path):
    text = "(float[b,mels,frames] x) => (y) { c = Conv<strides = [2], pads = [1, 1]>(x, k)  y = Add(c, table) }"
    model = save(parse(text, k=random(2, 80, 3), table=random(1500)), tmp_path / "whisper.onnx")
    message = run_command("convert", model, "-o", tmp_path / "m.mlpackage", status=1).stderr
    assert "--dim b=1 --dim mels=80 --dim frames=3000" in message
    assert report("verify", model)["passed"]


def test_a_failure_at_an_assumed_size_is_no_fault_of_the_model(tmp_path):
    text = """(float[n] x) => (y) { u = Unsqueeze(x, ends)  f = DFT(u)  y = Reshape(f, twelve) }"""
    model = save(parse(text, opset=17, ends=[0, 2], twelve=[12]), tmp_path / "model.onnx")
    failure = report("convert", model, "-o", tmp_path / "m.mlpackage", "--dim=n=4:32", status=1)["failures"][0]
    assert "DFT 'f' needs n == 32, and then fails: Reshape 'y'" in failure


def test_the_mask_of_group_query_attention_covers_the_cache_and_the_new_tokens(convert_flexible):
    model = parse(
        """(float[1,new,32] x, int32[1,total] mask, float[1,1,past,width] k, float[1,1,past,width] v) => (y, ks, vs) {
            sum = ReduceSum<keepdims = 0>(mask, axes)  last = Sub(sum, one)
            size = Size(mask)  length = Cast<to = 6>(size)
            y, ks, vs = com.microsoft.GroupQueryAttention<num_heads = 2, kv_num_heads = 1>(x, , , k, v, last, length)
        }""",
        axes=[1],
        one=np.int32(1),
    )
    package, _ = convert_flexible(model, "new=1:9", "past=1:20")
    feeds = [
        {"x": random(1, new, 32), "mask": np.ones([1, past + new], np.int32)}
        | {"k": random(1, 1, past, 8, seed=1), "v": random(1, 1, past, 8, seed=2)}
        for new, past in [(1, 1), (1, 7), (4, 2), (9, 20)]
    ]
    assert_serves(package, model, *feeds)


def test_shape_gives_ranges_to_axes_without_names_and_chooses_the_default(convert_flexible, tmp_path):
    model = parse("(float[?,3,?] x) => (y) { y = Softmax(x) }")
    package, _ = convert_flexible(model, options=["--shape", "x=1:6x3x16:320"])
    assert ranges_of(read_spec(package).description.input[0]) == [(1, 6), (3, 3), (16, 320)]
    assert_serves(package, model, {"x": random(5, 3, 77)})
    assert report("verify", tmp_path / "model.onnx", package, "--shape", "x=1:6x3x16:320")["passed"]
    package, _ = convert_flexible(ROWS, "n=1:9", options=["--shape", "x=4x8"])
    assert list(array_of(read_spec(package).description.input[0]).shape) == [4, 8]


def test_stft_takes_any_length(convert_flexible):
    model = parse("(float[b,n,1] x) => (y) { y = STFT(x, hop, w) }", opset=17, hop=np.array(6), w=random(16))
    package, _ = convert_flexible(model, "b=1:3", "n=16:4000")
    assert_serves(package, model, *({"x": random(b, n, 1)} for b, n in [(1, 16), (2, 21), (3, 22), (1, 4000)]))


def test_a_neural_network_has_one_shape(tmp_path):
    model = save(ROWS, tmp_path / "model.onnx")
    assert ".mlpackage" in run_command("convert", model, "-o", tmp_path / "m.mlmodel", "--dim=n=1,2", status=1).stderr


def test_lengths_become_functions_that_share_their_weights(convert_flexible, tmp_path):
    model = zoo("bert")
    alone = (convert_flexible(model, "batch=1", "sequence=32")[0] / WEIGHT_FILE).stat().st_size
    package, result = convert_flexible(model, "batch=1", "sequence=8,16,32")
    names = ["sequence_8", "sequence_16", "sequence_32"]
    assert (result["target"], result["shapes"]["functions"]) == ("ios18", names)
    description = read_spec(package).description
    assert ([function.name for function in description.functions], description.defaultFunctionName) == (names, names[0])
    assert (package / WEIGHT_FILE).stat().st_size < 1.1 * alone
    assert_serves(package, model, tokens(1, 16), tokens(1, 8), tokens(1, 32))
    assert report("verify", model, package, "--dim=batch=1", "--dim=sequence=16,32")["passed"]

    data = save_data(tmp_path / "data", tokens(1, 9).values())
    assert "no function takes 'input_ids' [1,9]" in refusal("run", package, "--data", data, "-o", tmp_path / "out")
    with pytest.raises(Exception, match=r"needs int64\[1,32\]"):
        onemil.Model(package, "sequence_32").predict(tokens(1, 8))


CACHE = parse(
    """(float[past,2] old, float[1,2] new, float[total,1] mask) => (float[total,2] y) {
        c = Concat<axis = 0>(old, new)  s = Shape(mask)  n = Gather(s, first)  shape = Concat<axis = 0>(n, two)
        r = Reshape(c, shape)  y = Mul(r, mask)
    }""",
    first=[0],
    two=[2],
)


def step(past):
    return {"old": random(past, 2), "new": random(1, 2), "mask": random(past + 1, 1)}


def test_sizes_that_depend_on_each_other_and_an_empty_cache(convert_flexible):
    package, result = convert_flexible(CACHE, "past=0,3", "total=1,4")
    assert result["shapes"]["functions"] == ["past_0_total_1", "past_3_total_4"]
    assert_serves(package, CACHE, step(0), step(3))
    assert report("verify", package.with_suffix(".onnx"), package)["passed"]
    with pytest.raises(Exception, match="no function takes"):
        onemil.Model(package).predict(step(0) | {"old": random(2, 2)})

    package, result = convert_flexible(CACHE, "past=1:20", "total=2:21")
    assert result["shapes"]["dims"][1] == {"name": "total", "min": 2, "max": 21, "equals": "past + 1"}
    assert_serves(package, CACHE, step(1), step(13))


def test_the_library_reads_its_file_back_before_the_file_appears(tmp_path):
    """The warning of a range that is cut is part of the report, which is made from the written file."""
    model, package = save(CACHE, tmp_path / "model.onnx"), tmp_path / "model.mlpackage"
    library, config, seen = ctypes.CDLL(onemil.get_library_path()), ctypes.c_void_p(), []

    @ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_char_p)
    def on_warning(_, message):
        seen.append(
            (b"the range of 'past' is cut to 1:2" in message, len(list(tmp_path.glob(".*/*"))), package.exists())
        )

    assert library.om_config_create(ctypes.byref(config), None) == 0
    assert library.om_config_set(config, b"Dims", b"past=1:3;total=2:3", None) == 0
    library.om_config_on_warning(config, on_warning, None)
    assert library.om_convert(bytes(model), bytes(package), config, None, None) == 0
    library.om_config_destroy(config)
    assert seen == [(True, 1, False)]
    assert_serves(package, CACHE, step(2))


def test_an_input_that_nothing_reads_need_not_be_given(convert_flexible):
    model = parse("(float[n] x, float[n] idle) => (float[n] y) { s = Shape(x)  k = Cast<to = 1>(s)  y = Div(x, k) }")
    package, _ = convert_flexible(model, "n=2,4")
    assert onemil.Model(package).predict({"x": np.ones(4)})["y"].tolist() == [0.25] * 4


@pytest.mark.parametrize("sizes", ["--dim=n=1:8", "--capacity=n=8"])
def test_an_input_that_gives_only_its_size_is_checked_when_it_is_given(convert_flexible, sizes):
    model = parse("(float[n] x, float[n] ruler) => (y) { s = Shape(ruler)  k = Cast<to = 1>(s)  y = Div(x, k) }")
    package, _ = convert_flexible(model, options=[sizes])
    assert_serves(package, model, {"x": random(4), "ruler": random(4)})
    with pytest.raises(Exception, match=r"'ruler' is float32\[2\], but its axis 0 must be n, which is 4"):
        onemil.Model(package).predict({"x": random(4), "ruler": random(2)})


@pytest.mark.parametrize("name", ["bert", "detr", "llama"])
def test_sizes_that_are_still_open_are_not_taken_for_data(tmp_path, name):
    obstacles = report("convert", zoo(name, "dynamo"), "-o", tmp_path / "m.mlpackage", "--bound=64", status=1)
    assert obstacles["open_inputs"] and not obstacles["failures"]


def test_shape_sizes_the_dimensions_without_names(convert_flexible, tmp_path):
    model = parse("(float[n,?] x) => (y) { y = Relu(x) }")
    package, _ = convert_flexible(model, "n=2:6", options=["--shape", "x=2x3"])
    assert_serves(package, model, {"x": random(5, 3)})
    arguments = [tmp_path / "model.onnx", "-o", tmp_path / "m.mlpackage", "--dim=n=2:6", "--shape=x=9x3"]
    assert "--dim lets 'n' vary" in refusal("convert", *arguments, status=2)


def test_a_listed_size_that_the_model_never_takes_is_an_error(tmp_path):
    model = save(CACHE, tmp_path / "model.onnx")
    message = refusal("convert", model, "-o", tmp_path / "m.mlpackage", "--dim=past=1,2,7", "--dim=total=2,3")
    assert "past=7" in message and "Reshape 'r'" in message


def test_an_image_of_any_size_with_a_new_name_in_half_precision(convert_flexible):
    model = parse("(float[1,3,h,w] x) => (float[1,2,h,w] y) { y = Conv(x, k) }", k=random(2, 3, 1, 1))
    options = ["--image", "x:scale=1/255", "--rename", "x=photo", "--precision", "fp16"]
    package, _ = convert_flexible(model, "h=4:20", "w=6:30", options=options)
    (feature,) = read_spec(package).description.input
    sizes = feature.type.imageType.imageSizeRange
    assert (feature.name, sizes.heightRange.upperBound, sizes.widthRange.upperBound) == ("photo", 20, 30)
    source = package.with_suffix(".onnx")
    assert report("verify", source, package, *options[:2], "--dim=h=7", "--dim=w=13")["passed"]


@pytest.mark.parametrize("options", [["--precision", "fp16"], ["--weights", "int8"]], ids=["fp16", "int8"])
def test_narrow_weights_are_those_of_the_static_model(convert_flexible, options):
    model, feed = zoo("resnet50"), {"image": random(1, 3, 35, 40)}
    static = onemil.Model(convert_flexible(model, "batch=1", "height=35", "width=40", options=options)[0])
    (want,) = static.predict(feed).values()
    del static
    (got,) = (
        onemil.Model(convert_flexible(model, "batch=1", "height=33:40", "width=40", options=options)[0])
        .predict(feed)
        .values()
    )
    assert np.array_equal(got, want)


def test_the_printed_interface_shows_the_sizes(tmp_path):
    model = save(ROWS, tmp_path / "model.onnx")
    text = run_command("convert", model, "-o", tmp_path / "a.mlpackage", "--dim=n=1:9").stdout
    assert "x: MLMultiArray, float32[1,8], from [1,8] to [9,8]\n" in text
    assert "y: MLMultiArray, float32[?,4], depending on the inputs\n" in text
    text = run_command(
        "convert", zoo("bert"), "-o", tmp_path / "b.mlpackage", "--dim=batch=1", "--dim=sequence=4,8"
    ).stdout
    assert 'configuration.functionName = "sequence_4"' in text
