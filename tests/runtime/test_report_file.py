"""What ReportFile replaces, and sessions that share one."""

import json
import os
from concurrent.futures import ThreadPoolExecutor

import onnx
import pytest

from support import graph, random, run_python

RELU = graph("y = Relu(x)", x=random(4))


def calls_in(path):
    return [partition["calls"] for partition in json.loads(path.read_text())["partitions"]]


@pytest.mark.parametrize(
    "contents",
    [RELU.model.SerializeToString(), b"notes\n", b'{"version": "1.0", "partitions": []}', b"[]"],
    ids=["model", "text", "object", "array"],
)
def test_a_file_that_is_no_report_stays(watch, tmp_path, contents):
    (path := tmp_path / "precious").write_bytes(contents)
    with pytest.raises(Exception, match=r"option ReportFile: '.*precious' is not a report"):
        watch(RELU.model, ReportFile=path)
    assert path.read_bytes() == contents


def test_so_does_one_that_takes_the_reports_place(watch, tmp_path):
    run = watch(RELU.model, ReportFile=(path := tmp_path / "report.json"))
    path.write_text("notes")
    run.check(RELU.feed).close()
    assert path.read_text() == "notes"


@pytest.mark.parametrize("contents", ["", '{"version": "0.1.0", "engine": "host", "partitions": [{"calls": 9}]}'])
def test_an_empty_file_or_an_earlier_report_is_replaced(watch, tmp_path, contents):
    (path := tmp_path / "report.json").write_text(contents)
    for _ in range(2):
        watch(RELU.model, ReportFile=path).check(RELU.feed).close()
        assert calls_in(path) == [1]


def test_sessions_share_a_file(watch, tmp_path):
    path = tmp_path / "report.json"
    first = watch(RELU.model, ReportFile=path).check(RELU.feed)
    second = watch(RELU.model, ReportFile=path).check(*[RELU.feed] * 3)
    first.check(RELU.feed).close()
    assert calls_in(path) == [2, 3]
    assert [partition.get("process") for partition in json.loads(path.read_text())["partitions"]] == [None, os.getpid()]
    watch(RELU.model, ReportFile=path).close()
    second.close()
    assert calls_in(path) == [2, 3, 0]


def test_counts_are_right_after_each_call_and_seldom_replace_the_file(watch, tmp_path):
    run = watch(RELU.model, ReportFile=(path := tmp_path / "report.json"), Engine="host")
    replaced_at = []
    for count in range(1, 102):
        with path.open() as before:
            run.check(RELU.feed)
            if not os.path.samestat(os.fstat(before.fileno()), path.stat()):
                replaced_at.append(count)
        assert calls_in(path) == [count]
    assert replaced_at == [1, 10, 100]


CALLER = """
import os, sys, numpy, onemil
model = onemil.Model(sys.argv[1], ReportFile=sys.argv[2], Engine="host")
for _ in range(200):
    model.predict({"x": numpy.ones(4, "f")})
os._exit(0)
"""


def test_processes_share_a_file(watch, tmp_path):
    path, model = tmp_path / "report.json", tmp_path / "model.onnx"
    onnx.save(RELU.model, model)
    run = watch(RELU.model, ReportFile=path)
    with ThreadPoolExecutor(3) as threads:
        list(threads.map(lambda _: run_python("-c", CALLER, model, path), range(3)))
    run.close()
    assert calls_in(path) == [0, 200, 200, 200]
    watch(RELU.model, ReportFile=path).close()  # They never closed their models, but they are dead.
    assert calls_in(path) == [0]
