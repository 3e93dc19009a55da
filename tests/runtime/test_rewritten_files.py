"""A model's files are rewritten in place while it is open."""

import numpy as np
import onnx
import pytest

import onemil
from support import ENGINE, assert_close, parse, random, run_command


def lookup(rows):
    """Its table is read from the file at each call, and its matrix when a shape is compiled."""
    model = parse(
        "(int64[n] i) => (float[n,64] y) { r = Gather(table, i)  y = MatMul(r, w) }",
        table=random(rows, 64),
        w=random(64, 64, seed=1),
    )
    feed = {"i": np.array([0, rows - 1])}
    return model, feed, [random(rows, 64)[feed["i"]] @ random(64, 64, seed=1)]


def assert_predicts(model, feed, want):
    for _ in range(3):  # The host serves the first call of a shape.
        assert_close([model.predict(feed)["y"]], want)


@pytest.mark.parametrize("damage", [lambda size: bytes(size), lambda size: b""], ids=["zeroed", "emptied"])
@pytest.mark.parametrize("rows", [100, 20000], ids=["small", "large"])
@pytest.mark.parametrize("name", ["model.onnx", "weights.bin"])
def test_neither_the_open_model_nor_a_later_one_is_affected(tmp_path, name, rows, damage):
    model, feed, want = lookup(rows)
    options = {"Engine": ENGINE, "ModelCacheDirectory": tmp_path / "cache"}
    onnx.save(model, tmp_path / "untouched.onnx")
    onnx.save(model, tmp_path / "model.onnx", save_as_external_data=name == "weights.bin", location=name)
    opened = onemil.Model(tmp_path / "model.onnx", **options)
    (tmp_path / name).write_bytes(damage((tmp_path / name).stat().st_size))
    assert_predicts(opened, feed, want)
    assert_predicts(onemil.Model(tmp_path / "untouched.onnx", **options), feed, want)


@pytest.mark.parametrize("name", ["model.mlpackage", "model.mlmodel"])
def test_a_core_ml_file_is_not_affected(tmp_path, name):
    model, feed, want = lookup(100)
    onnx.save(model, tmp_path / "model.onnx")
    run_command("convert", tmp_path / "model.onnx", "-o", tmp_path / name, "--dim", "n=2")
    opened = onemil.Model(tmp_path / name, Engine=ENGINE)
    for file in filter(lambda path: path.is_file(), tmp_path.rglob("*")):
        file.write_bytes(bytes(file.stat().st_size))
    assert_predicts(opened, feed, want)


def test_the_copy_leaves_nothing_in_the_temporary_folder(tmp_path, monkeypatch):
    model, feed, want = lookup(20000)
    onnx.save(model, tmp_path / "model.onnx")
    (tmp_path / "temporary").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "temporary"))
    opened = onemil.Model(tmp_path / "model.onnx", Engine="host")
    assert not list((tmp_path / "temporary").iterdir())
    assert_predicts(opened, feed, want)
