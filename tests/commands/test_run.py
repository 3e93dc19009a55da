"""`onemil run`: tensor files as people save them, and the folder of outputs."""

import io
import resource

import numpy as np
import pytest
from onnx import numpy_helper

from support import assert_close, case, load_tensors, parse, random, run_command
from support.jobs import WITH_ORT, listing, refusal, save, save_data
from support.models import ROW_MEANS_ON_CPU

X = random(2, 3, 4)
IDS = np.array([3, -1])
MODEL = parse("(float[2,3,4] x, int64[2] ids) => (float[2,3,4] y, int64[2] z) { y = Neg(x)  z = Neg(ids) }")


def npy(array, version=None):
    file = io.BytesIO()
    np.lib.format.write_array(file, np.asanyarray(array), version)
    return file.getvalue()


@pytest.fixture
def run(tmp_path):
    """The command line for the bytes of two input files."""

    def line(**files):
        for name, content in ({"x": npy(X), "ids": npy(IDS)} | files).items():
            (tmp_path / f"{name}.npy").write_bytes(content)
        inputs = [f"--input={name}={tmp_path}/{name}.npy" for name in ("ids", "x")]
        return "run", save(MODEL, tmp_path / "model.onnx"), *inputs, "-o", tmp_path / "out"

    return line


SAVED = {
    "fortran": {"x": npy(np.asfortranarray(X))},
    "big-endian": {"x": npy(X.astype(">f4")), "ids": npy(IDS.astype(">i8"))},
    "all at once": {"x": npy(np.asfortranarray(X.astype(">f8")))},
    "other widths": {"x": npy(X.astype(float)), "ids": npy(IDS.astype(np.int32))},
    "whole floats": {"ids": npy(IDS.astype(float))},
    "versions": {"x": npy(X, (2, 0)), "ids": npy(IDS, (3, 0))},
    "python 2": {"ids": npy(IDS).replace(b"(2,), } ", b"(2L,), }")},
    "onnx tensor": {"x": numpy_helper.from_array(X).SerializeToString()},
}


@pytest.mark.parametrize("files", SAVED.values(), ids=SAVED)
def test_saved_any_way(files, run, tmp_path):
    assert run_command(*run(**files)).stderr == ""
    np.testing.assert_array_equal(np.load(tmp_path / "out/output_0.npy"), -X, strict=True)
    np.testing.assert_array_equal(np.load(tmp_path / "out/output_1.npy"), -IDS, strict=True)


WRONG = {
    "needs float32[2,3,4], but was given float32[4,3,2]": {"x": npy(X.T)},
    "needs float32[2,3,4], but was given float32[1,2,3,4]": {"x": npy(X[None])},
    "needs float32, which cannot hold the value 1e+300": {"x": npy(np.full(X.shape, 1e300))},
    "needs int64, which cannot hold the value 0.5": {"ids": npy([0.5, 1])},
    "cannot hold the value 9.223372037e+18": {"ids": npy(np.uint64([2**63, 1]))},
    "dtype '<c8'": {"x": npy(X.astype(np.complex64))},
    "dtype '|O'": {"ids": npy(np.array([{}, {}]))},
    "dtype '<U1'": {"ids": npy(["a", "b"])},
    "truncated: float32[2,3,4] needs 96 bytes": {"x": npy(X)[:-1]},
    "header is damaged": {"x": npy(X)[:40]},
    "too large": {"ids": npy(IDS).replace(b"(2,), }" + b" " * 10, b"(99999999999,), }")},
    "version 4": {"x": npy(X).replace(b"NUMPY\1", b"NUMPY\4")},
    ".npz": {"x": b"PK\3\4" + bytes(30)},
    "empty": {"x": b""},
    "neither a .npy": {"ids": b"3, -1\n"},
}


@pytest.mark.parametrize(("mention", "files"), WRONG.items(), ids=WRONG)
def test_wrong_file_names_the_input(mention, files, run, tmp_path):
    message = refusal(*run(**files))
    assert mention in message and f"input '{next(iter(files))}'" in message
    assert not (tmp_path / "out").exists()


def test_missing_input(run, tmp_path):
    assert "input 'ids' (int64[2]) is missing" in refusal(*run()[:2], *run()[3:])
    data = save_data(tmp_path / "data", [X])
    assert "input_1.npy" in refusal(*run()[:2], "--data", data, "-o", tmp_path / "out")


@pytest.mark.parametrize("suffix", [".onnx", ".mlpackage", ".mlmodel"])
@pytest.mark.parametrize(
    "name", ["scalar_inputs_and_outputs", "bool_input_and_output", "output_is_input_or_initializer"]
)
def test_source_dtypes_and_ranks_are_restored(name, suffix, tmp_path):
    model, data = case(f"reports/{name}") / "model.onnx", case(f"reports/{name}") / "test_data_set_0"
    if suffix != ".onnx":
        run_command("convert", model, "-o", tmp_path / f"model{suffix}")
        model = tmp_path / f"model{suffix}"
    run_command("run", model, "--data", data, "-o", tmp_path / "deep/out")
    for index, want in enumerate(load_tensors(data, "output")):
        assert_close(np.load(tmp_path / f"deep/out/output_{index}.npy"), want)


def test_model_that_splits_runs_in_onnx_runtime(tmp_path):
    x = random(3, 200)
    model = parse(f"(float[3,200] x) => (float[3,200] y) {{ m = {ROW_MEANS_ON_CPU}(x)  y = Sub(x, m) }}")
    data = save_data(tmp_path / "data", [x], [])
    line = "run", save(model, tmp_path / "model.onnx"), "--data", data, "-o", tmp_path / "out"
    assert "the model splits" in run_command(*line, env=WITH_ORT).stderr
    assert_close(np.load(tmp_path / "out/output_0.npy"), x - x.mean(1, keepdims=True))


def test_force_replaces_earlier_outputs_and_nothing_else(run, tmp_path):
    out = save_data(tmp_path / "out", [X], [X, X, X])
    before = listing(out)
    assert "--force" in refusal(*run())
    assert listing(out) == before
    run_command(*run(), "--force")
    assert sorted(listing(out)) == ["input_0.npy", "output_0.npy", "output_1.npy"]
    assert_close(np.load(out / "output_0.npy"), -X)


def test_full_disk_leaves_earlier_outputs(run, tmp_path):
    out = save_data(tmp_path / "out", [], [X, X])
    before, line = listing(out), [*run(), "--force", "--engine", "host"]
    assert "cannot write" in refusal(*line, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (200, 200)))
    assert listing(out) == before
