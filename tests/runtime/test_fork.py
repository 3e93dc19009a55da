"""A forked child uses and closes a model that its parent opened."""

import json

import onnx
import pytest

from support import parse, random, run_command, run_python

# Changing shapes start compiles, which the next fork meets. With `calls` they come from a thread, so that forks meet
# calls and held locks too. That is not asked of a session: ONNX Runtime holds locks of its own during a call, and hangs
# in such a child with any provider. tests/apple/test_fork_on_coreml.py forks one whose call waits inside the plugin.
FORKING = """
import itertools, os, signal, sys, threading, numpy, onemil, onnxruntime
path, folder, kind, meets = sys.argv[1:]
options = dict(Engine="simulator", Warmup="background", Threads=2, Dims="n=1,2", ModelCacheDirectory=f"{folder}/cache",
               ReportFile=f"{folder}/report.json")
if kind == "session":
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = 1  # ONNX Runtime's own threads do not survive a fork
    model = onemil.InferenceSession(path, settings, **options)
    predict = lambda feed: model.run(None, feed)[0]
else:
    model = onemil.Model(path, **options)
    predict = lambda feed: model.predict(feed)["y"]
call = lambda rows: predict({"x": numpy.ones((rows, 256), "f")})
want = call(1)
while meets == "nothing" and '"loading"' in open(options["ReportFile"]).read():
    pass
forking = True

def keep_busy():
    for step in itertools.takewhile(lambda _: forking and meets == "calls", itertools.count()):
        call(1 + step // 3 % 40)

(thread := threading.Thread(target=keep_busy, daemon=True)).start()
for step in range(15):
    for _ in range(3 * (meets == "compiles")):
        call(3 * step + 3)
    if not (child := os.fork()):
        signal.alarm(30)
        right = all(numpy.allclose(call(rows), want, atol=1e-4) for rows in (1, 2, 50, 50, 50))
        del model
        os._exit(not right)
    assert (status := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])) == 0, status
forking = False
thread.join()
assert numpy.allclose(call(1), want, atol=1e-4)
"""


@pytest.mark.parametrize(
    ("kind", "meets"),
    [
        ("session", "nothing"),
        ("session", "compiles"),
        ("model", "nothing"),
        ("model", "calls"),
        ("package", "nothing"),
        ("package", "calls"),
    ],
)
def test_a_child_gets_right_answers_and_ends(tmp_path, kind, meets):
    path = tmp_path / "model.onnx"
    model = parse("(float[n,256] x) => (float[n,512] y) { p = MatMul(x, w)  y = Tanh(p) }", w=random(256, 512) / 16)
    onnx.save(model, path)
    if kind == "package":
        run_command("convert", path, "-o", path := tmp_path / "model.mlpackage", "--dim", "n=1:50")
    run_python("-c", FORKING, path, tmp_path, kind, meets)
    if kind != "package" and meets == "nothing":
        (partition,) = json.loads((tmp_path / "report.json").read_text())["partitions"]
        assert partition["calls"] == 2, "a child wrote the parent's report"
