"""Counts the float16 segments of a package from its file, with coremltools' schema."""

import logging
from pathlib import Path

logging.getLogger("coremltools").setLevel(logging.ERROR)  # Off macOS it warns of each part that it lacks.
from coremltools.proto import MIL_pb2, Model_pb2  # noqa: E402

LAYERS = {"matmul", "linear", "conv", "conv_transpose", "scaled_dot_product_attention"}


def segments(package: Path) -> int:
    """The most float16 stretches of layers that one path crosses. An op with another result ends a stretch."""
    spec = Model_pb2.Model.FromString((package / "Data/com.apple.CoreML/model.mlmodel").read_bytes())
    most = 0
    for function in spec.mlProgram.functions.values():
        reached: dict[str, tuple[int, bool]] = {}
        for op in function.block_specializations[function.opset].operations:
            names = [argument.name for group in op.inputs.values() for argument in group.arguments]
            count, ended = max((reached.get(name, (0, True)) for name in names), default=(0, True))
            if any(value.type.tensorType.dataType != MIL_pb2.FLOAT16 for value in op.outputs):
                ended = True
            elif op.type in LAYERS and ended:
                count, ended = count + 1, False
            reached |= {value.name: (count, ended) for value in op.outputs}
            most = max(most, count)
    return most
