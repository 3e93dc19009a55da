"""The rows that measure `onemil convert`: time, memory, growth, and the size of the emitted program."""

import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import onnx
from onnx import helper

from bench.measure import CommandFailed, Cost, Figure, command_cost, medians, seconds
from bench.setup import Setup
from harness.sessions import cpu_session

MB = 1e6
Converter = Callable[[Path, Path], list[str | Path]]


def ours(model: Path, out: Path) -> list[str | Path]:
    return ["onemil", "convert", model, "-o", out]


def ours_in_half(model: Path, out: Path) -> list[str | Path]:
    return [*ours(model, out), "--precision", "fp16"]


def peer(model: Path, out: Path) -> list[str | Path]:
    script = "import sys, onnx2coreml; onnx2coreml.convert(sys.argv[1], compute_precision='fp32').save(sys.argv[2])"
    return [sys.executable, "-c", script, model, out]


def copy(model: Path, out: Path) -> list[str | Path]:
    out.mkdir()
    return ["cp", *model_files(model), out]


def model_files(model: Path) -> list[Path]:
    return list(model.parent.glob(f"{model.name}*"))


def convert(converter: Converter, model: Path, read: Callable[[Cost, Path], float]) -> float:
    """Converts into a new folder, and returns what `read` makes of the cost and the package."""
    with tempfile.TemporaryDirectory() as scratch:
        out = Path(scratch, "model.mlpackage")
        return read(command_cost(*converter(model, out)), out)


def convert_seconds(setup: Setup, converter: Converter, model: Path) -> float:
    return convert(converter, model, lambda cost, _: cost.processor_seconds if setup.processor_time else cost.seconds)


def peer_attempt(name: str, measure: Callable[[], float]) -> float | None:
    try:
        return measure()
    except CommandFailed as error:
        print(f"{name}: onnx2coreml cannot convert it ({error})", file=sys.stderr)
        return None


def time_row(setup: Setup) -> Iterator[Figure]:
    for name, model in setup.models():
        ourselves, other = (partial(convert_seconds, setup, converter, model) for converter in (ours, peer))
        ourselves()  # Reads the file into the page cache for both.
        if peer_attempt(name, other):
            our_time, peer_time = medians([ourselves, other], setup.rounds or 3)
            yield Figure(name, our_time, "onnx2coreml", peer_time, "s", 1 / 15)


def copy_row(setup: Setup) -> Iterator[Figure]:
    for name, model in setup.models():
        contestants = [partial(convert_seconds, setup, converter, model) for converter in (ours, ours_in_half, copy)]
        contestants[0]()
        single, half, copying = medians(contestants, setup.rounds or 5)
        yield Figure(f"{name} fp32", single, "cp", copying, "s", 2)
        yield Figure(f"{name} fp16", half, "cp", copying, "s", 2)


def memory_row(setup: Setup) -> Iterator[Figure]:
    for name, model in setup.models(also="unet"):
        size = sum(file.stat().st_size for file in model_files(model)) / MB
        (peak,) = medians([partial(convert, ours, model, lambda cost, _: cost.peak_bytes / MB)], setup.rounds or 1)
        yield Figure(name, peak, "the file", size, "MB", 200 / size)
        if name == "unet":  # The peer would need more memory than most machines have.
            continue
        if theirs := peer_attempt(name, partial(convert, peer, model, lambda cost, _: cost.peak_bytes / MB)):
            yield Figure(name, peak, "onnx2coreml", theirs, "MB")


def count_ops(_: object, package: Path) -> float:
    from coremltools.proto import Model_pb2  # Importing coremltools takes seconds.

    def count(block: Any) -> int:
        ops = [op for op in block.operations if not op.type.startswith("const")]
        return len(ops) + sum(count(inner) for op in ops for inner in op.blocks)

    spec = Model_pb2.Model.FromString(next(package.rglob("*.mlmodel")).read_bytes())
    main = spec.mlProgram.functions["main"]
    return count(main.block_specializations[main.opset])


def ops_row(setup: Setup) -> Iterator[Figure]:
    for name, model in setup.models():
        emitted = convert(ours, model, count_ops)
        if theirs := peer_attempt(name, partial(convert, peer, model, count_ops)):
            yield Figure(name, emitted, "onnx2coreml", theirs, "ops", 1)
        else:
            yield Figure(name, emitted, "ONNX nodes", len(onnx.load(model, load_external_data=False).graph.node), "ops")


def write_chain(length: int, path: Path) -> Path:
    """Operators that no optimiser can merge or remove, each reading the one before."""
    kinds = ("Sin", "Tanh", "Cos")
    nodes = [helper.make_node(kinds[i % len(kinds)], [f"v{i}"], [f"v{i + 1}"]) for i in range(length)]
    x, y = (helper.make_tensor_value_info(f"v{i}", onnx.TensorProto.FLOAT, [1, 4]) for i in (0, length))
    graph = helper.make_graph(nodes, "chain", [x], [y])
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8), path)
    return path


def growth_row(setup: Setup) -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as scratch:
        chains = [write_chain(length, Path(scratch, f"{length}.onnx")) for length in (20_000, 200_000)]
        converting = [partial(convert_seconds, setup, ours, chain) for chain in chains]
        loading = [partial(seconds, partial(cpu_session, chain), setup.clock) for chain in chains]
        short, long, their_short, their_long = medians([*converting, *loading], setup.rounds or 3)
    yield Figure("200,000 nodes", long, "20,000 nodes", short, "s", 12)
    yield Figure("growth", long / short, "CPU provider's load", their_long / their_short, "x")
