"""The checks that other tests lean on can fail."""

import os
import shutil
import time

import numpy as np
import pytest

import check_layers
from harness import fixtures
from harness.folders import save_tensors
from harness.grading import grade
from harness.worker import JobFailed, Worker, WorkerDied
from support import ROOT, assert_whole, case, data_sets, difference, graph, load_tensors, op, random, run_python

VALUES = np.array([1, -2, np.inf, np.nan], np.float32)


@pytest.mark.parametrize(
    ("got", "why"),
    [
        (VALUES.astype(np.float16), "got float16[4], want float32[4]"),
        (VALUES[None], "got float32[1, 4], want float32[4]"),
        (VALUES * np.float32(1.01), "2 of 4 differ"),
        (np.array([1, -2, 3e38, np.nan], np.float32), "1 of 4 differ"),
        (np.array([1, -2, np.inf, 0], np.float32), "1 of 4 differ"),
    ],
)
def test_difference_is_seen(got, why):
    assert difference(got, VALUES).startswith(why)


def test_rounding_is_a_difference_only_at_tolerance_zero():
    rounded = VALUES * np.float32(1.000001)
    assert not difference(rounded, VALUES)
    assert difference(rounded, VALUES, tolerance=0)
    assert difference(np.array([2**53 + 1]), np.array([2**53]))


def test_wrong_answer_is_graded_wrong(tmp_path):
    folder = shutil.copytree(case("core/gather_nd_float"), tmp_path / "case")
    (output,) = load_tensors(data_sets(folder)[0], "output")
    save_tensors(data_sets(folder)[0], "output", {"y": output + 1})
    assert grade(folder, {}).verdict == "wrong"


def test_assert_whole_sees_a_split_and_a_wrong_answer():
    with pytest.raises(AssertionError, match=r"not whole.*RandomUniformLike"):
        assert_whole(*graph("r = Relu(x)  y = RandomUniformLike<seed=1.0, low=1.0, high=1.0>(r)", x=random(4)))
    with pytest.raises(AssertionError, match="differ"):
        assert_whole(*op("Neg", random(4)), want=[random(4)])


def test_no_stored_case_is_lost():
    assert [len(fixtures.names(kind)) for kind in fixtures.SETS] == [23, 31, 69]


def misbehave(how):
    if how == "exit":
        os._exit(3)
    if how == "hang":
        time.sleep(1000)
    return 1 / how


def test_worker_outlives_its_jobs():
    with Worker(misbehave, timeout=60) as worker:
        with pytest.raises(WorkerDied, match="exit status 3"):
            worker("exit")
        with pytest.raises(JobFailed, match="division by zero"):
            worker(0)
        assert worker(4) == 0.25
    with Worker(misbehave, timeout=0.1) as worker, pytest.raises(WorkerDied, match="no answer"):
        worker("hang")


@pytest.mark.parametrize(("setting", "status", "summary"), [("", 0, "1 skipped"), ("1", 1, "1 failed")])
def test_skips_can_be_forbidden(setting, status, summary, tmp_path):
    shutil.copy(ROOT / "tests/conftest.py", tmp_path)
    (tmp_path / "test_skip.py").write_text("import pytest\ndef test_skip(): pytest.skip()\n")
    assert summary in run_python("-m", "pytest", cwd=tmp_path, env={"ONEMIL_NO_SKIPS": setting}, status=status).stdout


def test_upward_and_sideways_includes_are_found(tmp_path):
    includes = {"ir/a.c": "base/x.h", "ir/b.c": "lower/x.h", "cli/c.c": "ort/x.h", "exec/d.c": "../api/x.h"}
    for name, header in includes.items():
        (tmp_path / "src" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "src" / name).write_text(f'#include "{header}"\n')
    found = [message.partition(":")[0] for message in check_layers.violations(tmp_path / "src")]
    assert found == ["src/cli/c.c", "src/exec/d.c", "src/ir/b.c"]
