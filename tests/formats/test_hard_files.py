"""Every ordinary file converts and computes what ONNX Runtime does. Every broken one is refused for its real fault."""

import numpy as np
import onnxruntime
import pytest

import onemil
from support import assert_close, hard_files, random, run_command
from support.jobs import refusal, report, save

ORDINARY = [*hard_files.ordinary_files(), *hard_files.ordinary_encodings(), *hard_files.ordinary_graphs()]
BROKEN = [*hard_files.broken_files(), *hard_files.broken_tensors(), *hard_files.broken_graphs()]


@pytest.mark.parametrize("case", ORDINARY, ids=lambda case: case.name)
def test_ordinary(case, tmp_path):
    path = hard_files.write(tmp_path / "case", case)
    run_command("convert", path, "-o", tmp_path / "out.mlpackage")
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    (info,) = session.get_inputs()
    feed = {"x": random(*info.shape, dtype=np.float16 if "float16" in info.type else np.float32)}
    assert_close(onemil.Model(tmp_path / "out.mlpackage").predict(feed)["y"], session.run(None, feed)[0])


@pytest.mark.parametrize("case", BROKEN, ids=lambda case: case.name)
def test_broken(case, tmp_path):
    hard_files.write(tmp_path / "case", case)
    (tmp_path / "out").mkdir()
    message = refusal("convert", case.model, "-o", "../out/out.mlpackage", cwd=tmp_path / "case").lower()
    assert any(phrase in message for phrase in case.mentions), message
    assert not any((tmp_path / "out").iterdir())


@pytest.mark.parametrize(
    ("make", "size", "rows"),
    [
        (hard_files.chain, 20_000, 1),
        (hard_files.chain, 200_000, 1),
        (hard_files.many_initializers, 10_000, 1),
        (hard_files.wide_concat, 5_000, 5_000),
    ],
)
def test_huge(make, size, rows, tmp_path):
    converted = report("convert", save(make(size), tmp_path / "model.onnx"), "-o", tmp_path / "out.mlpackage")
    assert [output["shape"] for output in converted["outputs"]] == [[rows, 4]]
