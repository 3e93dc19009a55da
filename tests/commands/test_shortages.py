"""Fails a job's allocations and writes, and interrupts it, at each point in turn. fuzz/starve.c says what must hold."""

import os
import sys

import numpy as np
import pytest
from PIL import Image

from support import BUILD, cpu_session, parse, random, run_command, run_native
from support.decoders import decoder
from support.jobs import WITH_ORT, save, save_data

pytestmark = pytest.mark.skipif(sys.platform == "darwin", reason="Apple's linker cannot redirect allocations")

SPACING = os.environ.get("ONEMIL_STARVE_SPACING", "40")
LAYERS = """(float[n,2,4,4] x, int64[2] ids) => (float[n,2,40] y, int64[1,n,40] best) {
    c = Conv(x, kernel)  r = Relu(c)  f = Reshape(r, rank3)  p = MatMul(f, w)  rows = Gather(table, ids)
    sum = Add(p, rows)  s = Softmax(sum)  picks = ArgMax<axis = 1, keepdims = 0>(s)  best = Unsqueeze(picks, zero)
    y = If<then_branch = a () => (float[] t) { t = Tanh(s) }, else_branch = b () => (float[] e) { e = Neg(s) }>(yes)
}"""
WHOLE = parse(
    LAYERS, kernel=random(2, 2, 1, 1), w=random(16, 40), table=random(3, 40), yes=True, zero=[0], rank3=[0, 2, 16]
)
SPLIT = parse(
    "(float[2,2] x) => (float[2,2] y) { p = MatMul(x, x)  y = RandomUniformLike<seed=1.0, low=1.0, high=1.0>(p) }"
)
PICTURES = parse(
    "(float[1,3,4,4] x) => (float[] y) { f = Flatten(x)  p = MatMul(f, w)  y = Reshape(p, head) }",
    w=random(48, 48),
    head=[1, 6, 8],
)
APP = "pictures.onnx --image x:mean=0.5:std=0.2,0.3,0.4"
JOBS = [
    f"convert {APP} -o out/model.mlpackage --force --labels 48.txt --weights palette4 --data photos "
    "--tolerance 0.05 --threads 1",
    f"convert {APP} -o out/model.mlpackage --force --labels 2.json --detector yolo --weights int4",
    f"convert {APP} -o out/model.mlmodel --force --labels 48.txt --outputs p --weights palette6",
    "run detector.mlpackage -o out --force --data photos -O Engine=simulator -O Threads=1",
    "explain whole.onnx --dim n=1 --precision fp16",
    "explain split.onnx",
    "convert whole.onnx -o out/model.mlpackage --force --dim n=1 --weights int8 --rename y=scores",
    "convert whole.onnx -o out/model.mlmodel --force --dim n=1",
    "convert whole.onnx -o out/model.mlpackage --force --dim n=1,3",
    "run whole.onnx -o out --force --data data -O Engine=simulator -O Strict=1 -O Threads=1",
    "run whole.onnx -o out --force --data data -O Engine=host -O Threads=2",
    "run converted.mlpackage -o out --force --data data -O Engine=simulator -O Threads=1",
    "run converted.mlmodel -o out --force --data data -O Engine=simulator -O Threads=1",
    "verify whole.onnx --data data -O Engine=simulator -O Threads=1",
    "convert decoder.onnx -o out/model.mlpackage --force --kv-cache 8 --precision fp16",
    "convert decoder.onnx -o out/model.mlpackage --force --kv-cache 8 --decoder swift-transformers",
    "run state.mlpackage -o out --force --data step -O Engine=simulator -O Threads=1",
    "verify decoder.onnx state.mlpackage -O Engine=simulator -O Threads=1",
    "verify decoder.onnx stateless.mlpackage -O Engine=simulator -O Threads=1",
    "bench state.mlpackage --runs 1 -O Engine=simulator -O Threads=1",
]
CASES = [
    *(("memory", job) for job in JOBS),
    *((resource, job) for resource in ("disk", "interrupt") for job in JOBS if " -o " in job),
]


@pytest.mark.parametrize(("resource", "job"), CASES)
def test_a_job_may_run_short_at_any_point(resource, job, tmp_path):
    words = job.split()
    (tmp_path / "out").mkdir()
    save(WHOLE, tmp_path / "whole.onnx")
    save(SPLIT, tmp_path / "split.onnx")
    feed = {"x": random(1, 2, 4, 4), "ids": np.array([2, 0])}
    save_data(tmp_path / "data", feed.values(), cpu_session(WHOLE).run(None, feed))
    save(PICTURES, tmp_path / "pictures.onnx")
    (tmp_path / "48.txt").write_text("\n".join(str(k % 47) for k in range(48)))
    (tmp_path / "2.json").write_text("{0: 'a', 1: 'b'}")
    (tmp_path / "photos").mkdir()
    Image.fromarray(random(5, 7, 3, dtype=np.uint8, high=256)).save(tmp_path / "photos/a.png")
    if words[1].startswith("detector"):
        run_command("convert", *APP.split(), "-o", words[1], "--labels", "2.json", "--detector", "yolo", cwd=tmp_path)
    if words[1].startswith("converted"):
        run_command("convert", "whole.onnx", "-o", words[1], "--dim", "n=1", cwd=tmp_path)
    save(decoder(), tmp_path / "decoder.onnx")
    save_data(tmp_path / "step", [np.array([[3]]), np.array([2])])
    for form in "state", "stateless":
        if (package := f"{form}.mlpackage") in words:
            run_command("convert", "decoder.onnx", "-o", package, "--kv-cache", 8, "--decoder", form, cwd=tmp_path)
    (tmp_path / "tmp").mkdir()
    result = run_native(
        BUILD / "fuzz/starve", resource, SPACING, *words, cwd=tmp_path, env={"TMPDIR": tmp_path / "tmp", **WITH_ORT}
    )
    assert int(result.stdout.split()[0]) >= 2, "too few requests failed for the test to mean anything"
    assert not list(tmp_path.rglob(".onemil-*"))
