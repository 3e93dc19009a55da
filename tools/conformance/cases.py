"""Runs one harvested case on the simulator, and judges it as Apple's test would."""

import json
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from coremltools.proto import FeatureTypes_pb2, MIL_pb2, Model_pb2

import onemil
from harness.compare import apple_difference, apple_layer_difference

ARRAY = FeatureTypes_pb2.ArrayFeatureType
DTYPES = {ARRAY.FLOAT16: "float16", ARRAY.FLOAT32: "float32", ARRAY.DOUBLE: "float64", ARRAY.INT32: "int32"}


# Some of Apple's "fp32" cases, which Apple does not run, have fp16 operands and so cannot meet their bounds of 1e-4.
# They get this, where Apple's own bound for fp16 is 0.5.
HALF_TOLERANCE = 4e-3
# These expect 7.899 where bilinear sampling gives exactly 7.9, so they get the same.
MISPRINTED = ("TestCropResize.test_builder_to_backend_ios16", "TestCropResize.test_builder_to_backend_ios17")


@dataclass
class Result:
    folder: Path
    format: str
    ops: set[str]
    precise: bool  # computed in fp32, where Apple's tolerance is tight
    verdict: str  # "passed", "refused" or "wrong"
    reason: str = ""


def read_spec(model: Path) -> Any:
    file = model / "Data/com.apple.CoreML/model.mlmodel" if model.is_dir() else model
    return Model_pb2.Model.FromString(file.read_bytes())


def block_ops(block: Any) -> Iterator[Any]:
    for op in block.operations:
        yield op
        for nested in op.blocks:
            yield from block_ops(nested)


def program_ops(spec: Any) -> list[Any]:
    return [op for f in spec.mlProgram.functions.values() for op in block_ops(f.block_specializations[f.opset])]


def has_half_values(spec: Any) -> bool:
    values = [value for f in spec.mlProgram.functions.values() for value in f.inputs]
    values += [value for op in program_ops(spec) for value in op.outputs]
    return any(
        value.type.HasField("stateType") or value.type.tensorType.dataType == MIL_pb2.FLOAT16 for value in values
    )


def layer_kinds(spec: Any) -> set[str]:
    return {layer.WhichOneof("layer") for layer in getattr(spec, spec.WhichOneof("Type")).layers}


def ops_in(spec: Any) -> set[str]:
    """The op types or layer kinds of a model. Apple's passes have run, so the op that a test names may be gone."""
    if not spec.HasField("mlProgram"):
        return layer_kinds(spec)
    return {op.type for op in program_ops(spec)} - {"const"}


def predict(folder: Path, how: dict[str, Any], spec: Any) -> dict[str, np.ndarray]:
    dtypes = {feature.name: DTYPES.get(feature.type.multiArrayType.dataType) for feature in spec.description.input}
    inputs = {
        name: np.load(folder / f"input_{i}.npy").astype(dtypes[name])
        for i, name in enumerate(how["inputs"])
        if name in dtypes
    }
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Apple tests forms that our rules warn of.
        model = onemil.Model(folder / how["model"], Engine="simulator")
        state = model.make_state()
        return [model.predict(inputs, state) for _ in range(how.get("calls", 1))][-1]


def run_case(folder: Path) -> Result:
    how = json.loads((folder / "case.json").read_text())
    spec = read_spec(folder / how["model"])
    kind = "MLProgram" if spec.HasField("mlProgram") else "NeuralNetwork"
    rough = has_half_values(spec) or folder.parent.name in MISPRINTED
    if rough and how["metric"] == "allclose":
        how |= {bound: max(how[bound], HALF_TOLERANCE) for bound in ("atol", "rtol")}
    ops = ops_in(spec) if how["outputs"] else set()  # A case without expected values vouches for no op.
    result = Result(folder, kind, ops, not rough and "16" not in how["precision"], "passed")
    try:
        outputs = predict(folder, how, spec)
    except NotImplementedError as error:
        result.verdict, result.reason = "refused", str(error)
        return result
    except (ValueError, KeyError, RuntimeError) as error:
        result.verdict, result.reason = "wrong", str(error)
        return result
    for i, name in enumerate(how["outputs"]):
        got, want = np.atleast_1d(outputs[name]), np.load(folder / f"output_{i}.npy")
        is_op_test = how["metric"] == "allclose"
        if why := apple_difference(got, want, how) if is_op_test else apple_layer_difference(got, want, how, name):
            result.verdict, result.reason = "wrong", f"{name}: {why}"
    return result
