"""Makes the first inputs of each fuzz target. They are small, since a fuzzer's speed goes with the size."""

import io
import tempfile
from collections.abc import Iterator
from functools import cache
from itertools import count, islice
from pathlib import Path
from typing import TypeVar

import numpy as np
import onnx
import onnxruntime as ort

from differential.run import example
from fuzz import foreign, operators
from harness import fixtures
from support import BUILD, hard_files, open_session, quiet_settings, run_command, run_native
from support.hard_files import wire
from support.packages import apples_package

T = TypeVar("T")

TARGETS = ("onnx", "program", "network", "weights", "payload", "tensor", "options")
FINDINGS = Path(__file__).parent / "findings"  # a folder for each target
LARGEST = 8192  # bytes
MODELS = 600  # random graphs, for a real run
MANIFEST_FIELD, WEIGHTS_FIELD = 198, 199  # as in harness.h
# Bits of model_version, as in onnx.c: each target, then float16, int8 weights, a converted file, wild inputs, the jobs.
CHOICES = (1, 3, 0, 2, 1 | 4, 3 | 16, 2 | 8 | 16, 1 | 32, 3, 0 | 4 | 16, 2 | 64)
FLAGS = (
    ["--target", "ios16", "--weights", "palette6"],
    [],
    ["--target", "ios18", "--weights", "int8"],
    ["--precision", "fp16"],
)

OPTIONS = """
Dims=n=1;c=3;h=4;w=2|Warmup=background
Dims=n=1:4;c=3|Dims=h=2,4;w=2|Target=ios18|PadDims=h|Precision=FP16|KeepFp32=Add
Shape=x=1x3x2x2|Shape=b=[2]|Image=x:bgr:scale=1/255:bias=-1,0.5,1e-1|Rename=y=out|Weights=int8|Force=1
Shape=x=1x3x2x2|Image=x:mean=0.5:std=1,2,3|ImageOutput=y:bgr:scale=255|IoPrecision=fp16|Outputs=y|Weights=palette4
Shape=x=1x3x2x2|Image=x|Detector=y,y:xyxy:pixels:softmax:background=last:iou=0.5|Segmenter=0
Shape=x=1,1,2,2|ModelFormat=NeuralNetwork|MLComputeUnits=CPUOnly|Image=x:grey
Strict=1|Threads=2|Engine=host|CacheSizeLimit=2.5GB|Tolerance=1e-2|Runs=10|Function=main|Precision=auto
RequireStaticInputShapes=0|EnableOnSubgraphs=0|SpecializationStrategy=FastPrediction|Dims=n=1;c=1;h=1;w=1
convert|model.onnx|-o|model.mlpackage|--shape|x=1x3x2x2|--precision=fp16|--rename|x=image|--force|--json
explain|model.onnx|--dim|n=1|--dim|c=2|--dim|h=1|--dim|w=4|--html|page.html|-O|Target=ios16
verify|model.onnx|model.mlpackage|--data|inputs|--tolerance|0.01|--input|x=x.npy|--shape|x=1,2,3,4
cache|list|--help
"""


def random_graphs(number: int) -> Iterator[onnx.ModelProto]:
    models = (example(seed).model for seed in count())
    return islice((model for model in models if model.ByteSize() < LARGEST // 4), number)


@cache
def models(number: int) -> list[onnx.ModelProto]:
    """The one-operator models, `number` random graphs, and the stored cases that are small."""
    cases = [fixtures.case(name) / "model.onnx" for kind in ("core", "reports") for name in fixtures.names(kind)]
    stored = [onnx.load(path) for path in cases if path.stat().st_size < LARGEST]
    return [*operators.models(), *random_graphs(number), *stored]


def spread(items: list[T], number: int) -> list[T]:
    return items[:: max(1, len(items) // number)]


def onnx_seeds(number: int) -> Iterator[bytes]:
    for k, model in enumerate(models(number)):
        model.model_version = CHOICES[k % len(CHOICES)]
        yield model.SerializeToString()
    for family in (hard_files.ordinary_encodings, hard_files.ordinary_graphs, hard_files.ordinary_files):
        for content in (case.content for case in family() if isinstance(case.content, onnx.ModelProto | bytes)):
            yield content if isinstance(content, bytes) else content.SerializeToString()


def packed(package: Path, manifest: bool) -> bytes:
    """A package as one input."""
    data = package / "Data/com.apple.CoreML"
    parts = {WEIGHTS_FIELD: data / "weights/weight.bin"}
    parts |= {MANIFEST_FIELD: package / "Manifest.json"} if manifest else {}
    extras = b"".join(wire(field, path.read_bytes()) for field, path in parts.items() if path.exists())
    return (data / "model.mlmodel").read_bytes() + extras


def converted(number: int, suffix: str) -> Iterator[Path]:
    for k, model in enumerate(spread(models(number), number)):
        with tempfile.TemporaryDirectory() as folder:
            source, output = Path(folder, "model.onnx"), Path(folder, f"model{suffix}")
            onnx.save(model, source)
            names = {d.dim_param for value in model.graph.input for d in value.type.tensor_type.shape.dim} - {""}
            flags = [word for name in sorted(names) for word in ("--dim", f"{name}={('2', '2,3', '1:4')[k % 3]}")]
            flags += FLAGS[k % len(FLAGS)] if suffix == ".mlpackage" else []
            if run_command("convert", source, "-o", output, *flags, status=None).returncode == 0:
                yield output


def program_seeds(number: int) -> Iterator[bytes]:
    yield from (packed(package, manifest=False) for package in converted(number, ".mlpackage"))
    for program, target, options in spread(list(foreign.conversions()), number // 4):
        with tempfile.TemporaryDirectory() as folder:
            yield packed(apples_package(program, Path(folder), target, **options), manifest=False)


def accepted(target: str, paths: list[Path]) -> list[Path]:
    """Those that reach the end of the target. A finding is an AssertionError."""
    lines = run_native(BUILD / "fuzz/replay", f"--target={target}", *paths).stdout.splitlines()
    return [path for path, line in zip(paths, lines, strict=True) if line == f"{path}: accepted"]


def network_seeds(number: int) -> Iterator[bytes]:
    yield from (path.read_bytes() for path in converted(number, ".mlmodel"))
    for kind in spread(foreign.layer_kinds(), number // 4):
        with tempfile.TemporaryDirectory() as folder:
            candidates = {Path(folder, str(k)): model for k, model in enumerate(dict.fromkeys(foreign.networks(kind)))}
            for path, model in candidates.items():
                path.write_bytes(model)
            yield from (candidates[path] for path in spread(accepted("network", list(candidates)), 5))


def weights_seeds(number: int) -> Iterator[bytes]:
    for package in converted(min(number, 200), ".mlpackage"):
        if next(package.rglob("weight.bin"), None):
            yield packed(package, manifest=True)


def payload_seeds(number: int) -> Iterator[bytes]:
    """The first has its envelope; payload.c adds it to the others."""
    choices = ({}, {"Precision": "fp16", "Target": "ios16"}, {"ModelFormat": "NeuralNetwork"}, {"Engine": "host"})
    for k, model in enumerate(spread(models(number), min(number, 60))):
        names = sorted({d.dim_param for value in model.graph.input for d in value.type.tensor_type.shape.dim} - {""})
        dims = {"Dims": ";".join(f"{name}=2" for name in names)} if names else {}
        with tempfile.TemporaryDirectory() as folder:
            settings, path = quiet_settings(), Path(folder, "compiled.onnx")
            settings.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
            for key, value in {"enable": 1, "embed_mode": 1, "file_path": path}.items():
                settings.add_session_config_entry(f"ep.context_{key}", str(value))
            try:
                open_session(model, settings, **choices[k % len(choices)], **dims)
            except Exception:  # ONNX Runtime lacks the operator, or those sizes do not fit the model.
                continue
            for node in onnx.load(path).graph.node if path.exists() else ():
                yield from (a.s[12:-16] if k else a.s for a in node.attribute if a.name == "ep_cache_context")


def tensor_seeds(_: int) -> Iterator[bytes]:
    dtypes = ["?", "i1", "u1", "<i2", ">u2", ">i4", "<u4", "<i8", ">u8", "<f2", ">f4", "<f4", "<f8"]
    for k, dtype in enumerate(dtypes * 2):
        shape = [(), (3,), (2, 3), (2, 0), (2, 1, 3)][k % 5]
        array = np.arange(np.prod(shape, dtype=int)).reshape(shape).astype(dtype, order="CF"[k % 2])
        file = io.BytesIO()
        np.lib.format.write_array(file, array, version=(1 + k % 3, 0))
        yield file.getvalue()
        native = array.astype(array.dtype.newbyteorder("="))
        elem_type = onnx.helper.np_dtype_to_tensor_dtype(native.dtype)
        content = native.tobytes() if k % 2 else native.ravel()
        yield onnx.helper.make_tensor("x", elem_type, shape, content, raw=bool(k % 2)).SerializeToString()


def options_seeds(_: int) -> Iterator[bytes]:
    return (line.replace("|", "\n").encode() for line in OPTIONS.split())


def write(target: str, folder: Path, number: int) -> list[Path]:
    """`number` is about how many models go into the seeds."""
    folder.mkdir(parents=True, exist_ok=True)
    made = [seed for seed in globals()[f"{target}_seeds"](number) if len(seed) <= 2 * LARGEST]
    paths = [folder / f"seed-{k}" for k in range(len(made))]
    for path, seed in zip(paths, made):
        path.write_bytes(seed)
    return paths
