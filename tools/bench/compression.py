"""The row that measures `--weights`, beside coremltools palettising a package that is already converted."""

import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from bench.conversion import MB
from bench.measure import Cost, Figure, command_cost
from bench.setup import Setup

MODELS = ["bert", "vit"]
SIZES = {"palette8": 0.28, "int8": 0.28, "palette6": 0.21, "palette4": 0.145, "int4": 0.145}  # of the fp32 package's
PEER = """
import sys, coremltools as ct, coremltools.optimize.coreml as cto
config = cto.OptimizationConfig(cto.OpPalettizerConfig(mode="kmeans", nbits=4))
cto.palettize_weights(ct.models.MLModel(sys.argv[1], skip_model_load=True), config).save(sys.argv[2])
"""


def convert(model: Path, out: Path, *options: str) -> Cost:
    return command_cost("onemil", "convert", model, "-o", out, "--force", *options)


def size_of(package: Path) -> float:
    return sum(file.stat().st_size for file in package.rglob("*")) / MB


def layer_weights(package: Path) -> Iterator[tuple[np.ndarray, bool]]:
    """Each layer's weight, and whether it is compressed, as coremltools' loader reads them."""
    import coremltools as ct  # Importing it takes seconds.
    from coremltools.converters.mil.frontend.milproto.load import load

    model = ct.models.MLModel(str(package), skip_model_load=True)
    spec = model.get_spec()
    for op in load(spec, spec.specificationVersion, model.weights_dir).functions["main"].operations:
        weight = op.inputs.get("x" if op.op_type == "gather" else "weight")
        if weight is not None and weight.op.op_type.startswith("const"):
            compressed = weight.op.op_type != "const"
            yield (
                np.asarray(weight.op.materialized_val_inference() if compressed else weight.val, np.float32),
                compressed,
            )


def weight_errors(exact: Path, *packages: Path) -> list[float]:
    """The root mean square of each package's errors, in per cent, over the weights that all have compressed."""
    squares, total = np.zeros(len(packages)), 0.0
    for (want, _), *stored in zip(*map(layer_weights, (exact, *packages)), strict=True):
        if all(compressed for _, compressed in stored):
            squares += [np.square(got - want).sum(dtype=float) for got, _ in stored]
            total += np.square(want).sum(dtype=float)
    return list(100 * np.sqrt(squares / total))


def figures(name: str, model: Path, folder: Path) -> Iterator[Figure]:
    exact, half, ours, theirs = (folder / f"{stem}.mlpackage" for stem in ("exact", "half", "ours", "theirs"))
    convert(model, exact)
    convert(model, half, "--precision", "fp16")  # coremltools is far quicker on fp16
    peer = command_cost(sys.executable, "-c", PEER, half, theirs)
    cost = convert(model, ours, "--precision", "fp16", "--weights", "palette4")
    yield Figure(f"{name}, time", cost.processor_seconds, "coremltools", peer.processor_seconds, "s", 1 / 20)
    yield Figure(
        f"{name}, memory", cost.peak_bytes / MB, "coremltools", peer.peak_bytes / MB, "MB", 150 * MB / peer.peak_bytes
    )
    error, their_error = weight_errors(exact, ours, theirs)
    yield Figure(f"{name}, error", error, "coremltools", their_error, "%", 1)
    for weights, limit in SIZES.items():
        convert(model, ours, "--weights", weights, "--target", "ios18")
        yield Figure(f"{name}, {weights}", size_of(ours), "fp32", size_of(exact), "MB", limit)


def palette_row(setup: Setup) -> Iterator[Figure]:
    for name, model in setup._replace(chosen=setup.chosen or MODELS).models():
        with tempfile.TemporaryDirectory() as scratch:
            yield from figures(name, model, Path(scratch))
