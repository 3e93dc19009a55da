"""`onemil explain`, as text, as JSON and as a page."""

import json
import re
from html.parser import HTMLParser

import numpy as np
import pytest

from support import assert_right, case, const, graph, parse, random, run_command
from support.jobs import refusal, report, save

SPLIT = graph(
    "a = MatMul(x, w)  d = RandomUniformLike<seed=1.0, low=1.0, high=1.0>(a)  s = Mul(a, d)  y = MatMul(s, w)",
    x=random(512, 512),
    w=const(random(512, 512)),
)


def test_whole_model():
    model = case("zoo/bert-tiny-dynamo") / "model.onnx"
    explained = report("explain", model)
    (part,) = explained["partitions"]
    assert explained["whole"] and explained["fallbacks"] == [] and part["nodes"] == len(explained["nodes"])
    assert part["bytes_in"] == sum(8 * np.prod(value["shape"]) for value in part["inputs"]) and part["ops"] > 0
    assert "Whole: 1 partition" in run_command("explain", model).stdout


def test_split_model_agrees_with_the_plugin(tmp_path):
    explained = report("explain", save(SPLIT, tmp_path / "model.onnx"))
    assert len(explained["partitions"]) == assert_right(*SPLIT).partitions == 2
    assert [node["partition"] for node in explained["nodes"]] == [0, None, 1, 1]
    assert [node["reads"] for node in explained["nodes"]] == [[], [0], [0, 1], [2]]
    (fallback,) = explained["fallbacks"]
    assert fallback["nodes"] == ["d"] and "random" in fallback["cause"] and fallback["remedy"] and fallback["on_cpu"]
    assert explained["partitions"][0]["bytes_out"] == 512 * 512 * 4
    assert [value["name"] for value in explained["partitions"][1]["inputs"]] == ["a", "d"]


def test_goes_as_far_as_the_shapes_allow(tmp_path):
    model = save(parse("(float[n,4] x) => (float[n,4] y) { y = Relu(x) }"), tmp_path / "model.onnx")
    explained = report("explain", model)
    assert explained["whole"] and "--dim n=1" in explained["open_inputs"][0]
    assert explained["partitions"][0]["ops"] is explained["partitions"][0]["bytes_in"] is None
    assert report("explain", model, "--dim", "n=2")["partitions"][0]["bytes_in"] == 32


def test_broken_model_is_a_failure(tmp_path):
    model = parse("(float[4] x) => (float[4] y) { y = Add(x, b) }", b=random(3))
    assert "Add 'y'" in refusal("explain", save(model, tmp_path / "model.onnx"))


def predicted(model, *options):
    return [group["nodes"] for group in report("explain", model, *options)["neural_engine_predictions"]]


def test_neural_engine_predictions(tmp_path):
    text = """a = Conv<strides = [1, 5]>(x, w)  s = Sin(a)  b = Conv(s, wide)  f = Flatten(b)  c = MatMul(f, many)
        y = Sin(c)"""
    weights = {"w": random(2, 2, 1, 1), "wide": random(1, 2, 1, 14), "many": random(3, 16385)}
    example = graph(text, x=random(1, 2, 1, 80), **{name: const(value) for name, value in weights.items()})
    model = save(example, tmp_path / "model.onnx")
    assert predicted(model) == [["a", "s", "b", "f", "c", "y"], ["a"], ["b"]]
    assert predicted(model, "--precision", "fp16") == [["s"], ["c"], ["a"], ["b"]]
    assert "predictions" in run_command("explain", model).stdout


def test_segments_and_the_ops_that_end_them(tmp_path):
    text = "a = MatMul(x, w)  n = LayerNormalization(a, g)  b = MatMul(n, w)  y = LayerNormalization(b, g)"
    model = save(graph(text, x=random(2, 4), w=const(random(4, 4)), g=const(random(4))), tmp_path / "model.onnx")
    half = model, "--precision", "fp16"
    kept = *half, "--keep-fp32", "Layer*"
    counts = [report("explain", *line)["partitions"][0]["segments"] for line in ([model], half, kept)]
    assert counts == [0, 1, 2]
    assert predicted(*half) == [] and predicted(*kept) == [["n"]]
    assert "in 2 fp16 segments" in run_command("explain", *kept).stdout


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, attributes))

    def handle_data(self, data):
        self.texts.append(data)


@pytest.mark.parametrize("name", [b"</script><img src=x><!--", b'\x1b[2J"\\\n\x07', b"\xff\xfe@REPORT@"])
def test_names_stay_text(name, tmp_path):
    model = graph("y = RandomUniformLike<seed=1.0, low=1.0, high=1.0>(x)", x=random(3)).model
    model.graph.node[0].name = "N" * len(name)
    path, page = tmp_path / "model.onnx", tmp_path / "page.html"
    path.write_bytes(model.SerializeToString())
    run_command("explain", path, "--html", page)
    plain = Page(page.read_text())
    path.write_bytes(model.SerializeToString().replace(b"N" * len(name), name))

    for shown in (
        run_command("explain", path, "--html", page).stdout,
        refusal("convert", path, "-o", f"{path}.mlpackage"),
    ):
        assert not re.search("[\0-\t\v-\x1f\ufffd]", shown)
    explained, hostile = report("explain", path), Page(page.read_text())
    assert explained["nodes"][0]["name"] == name.decode(errors="replace")
    assert hostile.tags == plain.tags and not any(key in ("src", "href") for _, pairs in plain.tags for key, _ in pairs)
    assert [json.loads(text) for text in hostile.texts if text.startswith('{"')] == [explained]


def test_page_does_not_replace_another_kind_of_file(tmp_path):
    model = save(graph("y = Relu(x)", x=random(3)), tmp_path / "model.onnx")
    before = model.read_bytes()
    assert "not a .html file" in run_command("explain", model, "--html", model, status=1).stderr
    assert model.read_bytes() == before
