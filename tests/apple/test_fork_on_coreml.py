"""Core ML does not survive a fork, so the host serves a forked child."""

import onnx
import pytest

from support import const, graph, random, run_command, run_python

LAYER = graph("p = MatMul(x, w)  y = Tanh(p)", x=random(4, 8), w=const(random(8, 20) / 3))

FORKING = """
import os, signal, sys, numpy, onemil
path, cache, strict = sys.argv[1:]
model = onemil.Model(path, Engine="coreml", ModelCacheDirectory=cache, Strict=strict)
feed = {"x": numpy.ones((4, 8), "f")}
want = model.predict(feed)["y"]
if not (child := os.fork()):
    signal.alarm(30)
    try:
        print(numpy.allclose(model.predict(feed)["y"], want, atol=1e-5), flush=True)
    except Exception as error:
        print(error, flush=True)
    del model
    os._exit(0)
assert os.waitpid(child, 0)[1] == 0 and (model.predict(feed)["y"] == want).all()
"""


@pytest.mark.parametrize("converted", [False, True])
def test_a_forked_child_leaves_core_ml_to_its_parent(standin, tmp_path, converted):
    path = tmp_path / "model.onnx"
    onnx.save(LAYER.model, path)
    if converted:
        run_command("convert", path, "-o", path := tmp_path / "model.mlpackage")
    done = run_python("-c", FORKING, path, tmp_path / "cache", 0)
    assert done.stdout == "True\n" and done.stderr.count("Core ML cannot be used in a forked process") == 1
    assert "start the process with 'spawn'" in run_python("-c", FORKING, path, tmp_path / "cache", 1).stdout


FORKING_WHILE_HELD = """
import os, signal, sys, numpy, onemil, onnxruntime
from concurrent.futures import ThreadPoolExecutor
from support.standin import STANDIN
path, cache, step = sys.argv[1:]
settings = onnxruntime.SessionOptions()
settings.intra_op_num_threads = 1
feed = {"x": numpy.ones((4, 8), "f")}
(want,) = onnxruntime.InferenceSession(path, settings).run(None, feed)
warmup = "block" if step == "predict" else "background"
session = onemil.InferenceSession(path, settings, Engine="coreml", ModelCacheDirectory=cache, Warmup=warmup)
is_right = lambda: numpy.allclose(session.run(None, feed)[0], want, atol=1e-5)
call = ThreadPoolExecutor(1).submit(is_right)
STANDIN.wait_for(step)
assert step == "predict" or call.result()
if not (child := os.fork()):
    signal.alarm(30)
    right = is_right()
    del session
    os._exit(not right)
status = os.waitpid(child, 0)[1]
STANDIN.pose()
assert status == 0 and call.result() and is_right()
"""


@pytest.mark.parametrize("step", ["compile", "load", "predict"])
def test_a_session_is_forked_while_another_thread_waits_for_core_ml(standin, tmp_path, step):
    onnx.save(LAYER.model, path := tmp_path / "model.onnx")
    standin.pose(hold=step)
    done = run_python("-c", FORKING_WHILE_HELD, path, tmp_path / "cache", step)
    assert done.stderr.count("Core ML cannot be used in a forked process") == 1
