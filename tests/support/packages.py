"""Makes, opens and edits Core ML packages."""

import contextlib

import coremltools as ct

from support.commands import run_command

MODEL_FILE = "Data/com.apple.CoreML/model.mlmodel"
WEIGHT_FILE = "Data/com.apple.CoreML/weights/weight.bin"


def our_package(model, folder, *options, name="model"):
    """Converts an ONNX model, or its bytes, with the command."""
    (folder / f"{name}.onnx").write_bytes(model if isinstance(model, bytes) else model.SerializeToString())
    run_command("convert", folder / f"{name}.onnx", "-o", folder / f"{name}.mlpackage", *options)
    return folder / f"{name}.mlpackage"


def our_network(model, folder, *options):
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    run_command("convert", folder / "model.onnx", "-o", folder / "model.mlmodel", *options)
    return folder / "model.mlmodel"


def apples_package(program, folder, target=ct.target.iOS17, name="model", **options):
    """Converts a MIL program with coremltools, in fp32 and with its ops as they stand, unless told otherwise."""
    options = dict(compute_precision=ct.precision.FLOAT32, pass_pipeline=ct.PassPipeline.EMPTY) | options
    path = folder / f"{name}.mlpackage"
    ct.convert(program, minimum_deployment_target=target, skip_model_load=True, **options).save(str(path))
    return path


def model_file(package):
    return package / MODEL_FILE if package.is_dir() else package


def read_spec(package):
    return ct.proto.Model_pb2.Model.FromString(model_file(package).read_bytes())


@contextlib.contextmanager
def editing(package):
    spec = read_spec(package)
    yield spec
    model_file(package).write_bytes(spec.SerializeToString())


def operations(spec):
    function = spec.mlProgram.functions["main"]
    return function.block_specializations[function.opset].operations


def op_types(package):
    """Those of the ops that are not constants, in order."""
    return [op.type for op in operations(read_spec(package)) if op.type != "const"]


def constant_operand(spec, op_type, parameter):
    """The Value message that the first op of this type takes for a parameter."""
    name = next(op for op in operations(spec) if op.type == op_type).inputs[parameter].arguments[0].name
    return next(op for op in operations(spec) if op.outputs[0].name == name).attributes["val"]
