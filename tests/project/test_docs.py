"""Runs the manual: each `onemil` line of a ```sh block, and each ```python block, in the order of its page.

A page has a scratch folder, which holds the files that `scratch` makes, and one Python namespace. A block that cannot
run there follows the line <!-- not run -->. The guides need pretrained models, so `make guides` runs those.
"""

import re
import shutil
import sys

import numpy as np
import pytest

from support import BUILD, ROOT, parse, random, run_native, run_python
from support.decoders import decoder
from support.jobs import WITH_ORT, save, save_data

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
BLOCK = re.compile(r"^(<!-- not run -->\n+)?```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def steps(page):
    """Pairs of a language and its code."""
    for excused, language, code in BLOCK.findall(page.read_text()):
        if not excused and language == "python":
            yield language, code
        elif not excused and language == "sh":
            yield from (
                (language, line) for line in code.replace("\\\n", "").splitlines() if line.startswith("onemil ")
            )


def follow(page):
    namespace = {}
    for language, code in steps(page):
        if language == "python":
            exec(compile(code, page.name, "exec"), namespace)
        else:
            run_native(shutil.which("sh"), "-ec", code, env={"PATH": f"{BUILD}:/usr/bin:/bin", **WITH_ORT})


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    image = "(float[1,3,8,8] x) => (float[1,4,6,6] y) { c = Conv(x, w)  y = Relu(c) }"
    encoder = """(int64[batch,seq] input_ids, int64[batch,seq] attention_mask) => (float[batch,8] embedding) {
        words = Gather(table, input_ids)  mask = Cast<to = 1>(attention_mask)  column = Unsqueeze(mask, last)
        kept = Mul(words, column)  embedding = ReduceSum<keepdims = 0>(kept, one) }"""
    save(parse(image, w=random(4, 3, 3, 3)), tmp_path / "model.onnx")
    save(parse(encoder, table=random(1000, 8), last=[2], one=[1]), tmp_path / "encoder.onnx")
    save(decoder(), tmp_path / "decoder.onnx")
    np.save(tmp_path / "x.npy", random(1, 3, 8, 8))
    save_data(tmp_path / "data", [random(1, 3, 8, 8)])
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "user-cache"))


@pytest.mark.parametrize("page", [page for page in PAGES if any(steps(page))], ids=lambda page: page.name)
def test_examples(page, scratch):
    if any(language == "python" for language, _ in steps(page)):
        run_python(__file__, page)  # A page may register the plugin, which a process can do only once.
    else:
        follow(page)


@pytest.mark.parametrize("page", [*PAGES, *sorted(ROOT.glob("docs/guides/*.md"))], ids=lambda page: page.name)
def test_links(page):
    for target, anchor in re.findall(r"\]\(([^)#:\s]*)(?:#([^)]*))?\)", BLOCK.sub("", page.read_text())):
        file = page.parent / target if target else page
        assert file.exists(), target
        headings = re.findall(r"^#+ (.*)", file.read_text(), re.MULTILINE) if anchor else [""]
        assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings], target


def test_c_examples(scratch):
    examples = BUILD / "examples"
    assert "fp16" in run_native(examples / "convert", "model.onnx", "m.mlpackage", "Precision", "fp16").stdout
    assert "--dim seq=16" in run_native(examples / "convert", "encoder.onnx", "e.mlpackage", status=1).stderr
    run_native(examples / "predict", "m.mlpackage", "x.npy", "half.npy")
    run_native(examples / "predict", "model.onnx", "x.npy", "full.npy")
    assert 0 < np.abs(np.load("half.npy") - np.load("full.npy")).max() < 0.05


if __name__ == "__main__":
    follow(ROOT / sys.argv[1])
