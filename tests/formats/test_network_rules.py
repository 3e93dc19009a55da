"""Each rule for a NeuralNetwork refuses a file of ours that is edited to break it."""

import contextlib

import numpy as np
import pytest

import onemil
from support import const, graph, op, random
from support.packages import editing, our_network
from support.tables import NETWORK_RULES

IMAGE, VOLUME = random(1, 2, 4, 4), random(1, 2, 3, 3, 3)
MODELS = {
    "sin": graph("a = Cos(x)  y = Sin(a)", x=random(2, 3)),
    "convolution": op("Conv", IMAGE, const(random(2, 2, 3, 3)), const(random(2))),
    "convolution computed": op("Conv", IMAGE, random(2, 2, 3, 3)),
    "convolution transposed": op("ConvTranspose", IMAGE, const(random(2, 2, 3, 3))),
    "convolution3d": op("Conv", VOLUME, const(random(2, 2, 2, 2, 2))),
    "pooling": op("MaxPool", IMAGE, kernel_shape=[2, 2]),
    "pooling3d": op("MaxPool", VOLUME, kernel_shape=[2, 2, 2], pads=[1] * 6),
    "innerProduct": op("MatMul", random(2, 3), const(random(3, 4))),
    "batchedMatmul": op("MatMul", random(2, 3), random(3, 4)),
    "batchnorm": op("InstanceNormalization", IMAGE, const(random(2)), const(random(2))),
    "layerNormalization": op("LayerNormalization", random(2, 4), const(random(4))),
    "activation": op("Relu", IMAGE),
    "unary": op("Log", IMAGE),
    "clip": op("Clip", IMAGE, const(0.5), const(1.0)),
    "padding": op("Pad", IMAGE, const([0, 0, 1, 1] * 2), mode="reflect"),
    "constantPad": op("Pad", random(3), const([1, 1])),
    "upsample": op("Resize", IMAGE, None, const([1.0, 1, 2, 2]), mode="nearest"),
    "transpose": op("Transpose", random(2, 3)),
    "reshapeStatic": op("Reshape", random(2, 3), const([3, 2])),
    "sliceStatic": op("Slice", random(4), const([1]), const([3])),
    "softmaxND": op("Softmax", random(2, 3)),
    "reduceSum": op("ReduceSum", random(2, 3), const([1])),
    "argSort": op("TopK", random(2, 3), const([2]), outputs=2),
    "scatter": op("ScatterND", random(4, 3), np.array([[1], [2]]), random(2, 3)),
    "loadConstantND": op("Sub", const(random(3)), random(3)),
}

# The rule, the model, and code that edits `spec`, its `network`, the `layer` of that kind, or its parameters `p`.
BREACHES = [
    ("layer-operands", "sin", "layer.input.append('x')"),
    ("layer-order", "sin", "layer.input[0] = 'nothing'"),
    ("layer-order", "sin", "layer.output[0] = layer.input[0]"),
    ("layer-version", "sin", "spec.specificationVersion = 3"),
    ("layer-version", "argSort", "spec.specificationVersion = 4"),
    ("exact-mapping", "sin", "network.arrayInputShapeMapping = 0"),
    ("exact-mapping", "constantPad", "network.arrayInputShapeMapping = 0"),
    ("exact-mapping", "constantPad", "network.arrayInputShapeMapping = network.imageInputShapeMapping = 0"),
    ("layer-rank", "pooling", "del shape[0]"),
    ("layer-rank", "reshapeStatic", "p.targetShape.extend([1] * 4)"),
    ("scatter-ranks", "scatter", "layer.input[1] = layer.input[0]"),
    ("layer-axis", "softmaxND", "p.axis = 2"),
    ("layer-axis", "reduceSum", "p.axes[0] = -3"),
    ("layer-axis", "argSort", "p.axis = -1"),
    ("layer-weights", "convolution", "del p.weights.floatValue[0]"),
    ("layer-weights", "convolution", "p.bias.Clear(); p.bias.float16Value = bytes(4)"),
    ("layer-weights", "innerProduct", "p.weights.float16Value = bytes(24)"),
    ("layer-weights", "innerProduct", "quantise(p.weights, scales=3)"),
    ("layer-weights", "convolution3d", "quantise(p.weights, scales=1)"),
    ("layer-weights", "loadConstantND", "quantise(p.data, scales=3)"),
    ("layer-weights", "layerNormalization", "p.beta.Clear(); p.beta.float16Value = bytes(8)"),
    ("layer-weights", "batchnorm", "p.computeMeanVar = False"),
    ("layer-required", "convolution", "p.ClearField('valid')"),
    ("layer-required", "pooling", "p.ClearField('valid')"),
    ("layer-required", "padding", "p.ClearField('reflection')"),
    ("layer-required", "activation", "p.ClearField('ReLU')"),
    ("layer-required", "transpose", "p.ClearField('axes')"),
    ("layer-required", "sliceStatic", "p.ClearField('endMasks')"),
    ("layer-parameters", "clip", "p.minVal = 2"),
    ("layer-parameters", "padding", "del p.paddingAmounts.borderAmounts[0]"),
    ("layer-parameters", "constantPad", "del p.padAmounts[0]"),
    ("layer-parameters", "constantPad", "p.padToGivenOutputSizeMode = True"),
    ("layer-parameters", "upsample", "p.scalingFactor.append(2)"),
    ("layer-parameters", "upsample", "p.Clear(); p.fractionalScalingFactor.extend([1.5, 1.5])"),
    ("layer-parameters", "upsample", "p.linearUpsampleMode = 1; spec.specificationVersion = 5"),
    ("layer-parameters", "convolution computed", "p.dilationFactor[0] = 2"),
    ("layer-parameters", "convolution3d", "p.strideDepth = 0"),
    ("layer-parameters", "convolution3d", "p.outputShape.extend([2, 2, 2])"),
    ("layer-parameters", "pooling3d", "p.paddingType = 1"),
    ("layer-parameters", "batchedMatmul", "p.hasBias = True"),
    ("layer-encoding", "clip", "p.Clear(); p.MergeFromString(bytes([8, 1]))"),
    ("plain-computed-weights", "convolution computed", "p.nGroups = 2"),
    ("plain-deconvolution", "convolution transposed", "p.outputShape.extend([6, 6])"),
    ("layer-epsilon", "unary", "p.epsilon = 0"),
    ("layer-epsilon", "batchnorm", "p.epsilon = 0"),
    ("inner-product-rank", "innerProduct", "shape[:] = [2, 1, 1, 3]"),
    ("inputs-read", "batchedMatmul", "layer.input[1] = layer.input[0]"),
    ("outputs-computed", "sin", "layer.output[0] = 'other'"),
    ("description-agrees", "reshapeStatic", "p.targetShape.append(1)"),
]


def quantise(weights, scales):
    weights.rawValue = bytes(len(weights.floatValue))
    weights.ClearField("floatValue")
    weights.quantization.numberOfBits = 8
    weights.quantization.linearQuantization.scale.extend([1] * scales)


def broken_file(model, edit, folder):
    file, kind = our_network(MODELS[model].model, folder), model.split()[0]
    with editing(file) as spec:
        layer = next(layer for layer in spec.neuralNetwork.layers if layer.HasField(kind))
        names = {"spec": spec, "network": spec.neuralNetwork, "layer": layer, "p": getattr(layer, kind)}
        exec(edit, names | {"shape": spec.description.input[0].type.multiArrayType.shape, "quantise": quantise})
    return file


@pytest.mark.parametrize(("rule", "model", "edit"), BREACHES)
def test_a_breach_is_refused(rule, model, edit, tmp_path):
    with pytest.raises(NotImplementedError, match=f"rule '{rule}'"):
        onemil.Model(broken_file(model, edit, tmp_path), Engine="simulator")


def test_every_rule_has_a_breach():
    assert {rule for rule, _, _ in BREACHES} == NETWORK_RULES


@pytest.mark.parametrize(
    ("model", "edit", "warned"), [("argSort", "p.axis = -1", True), ("unary", "p.epsilon = 0", False)]
)
def test_anothers_file_is_only_warned_of_what_core_ml_refuses(model, edit, warned, tmp_path):
    file = broken_file(model, f"{edit}; layer.name = 'theirs'", tmp_path)
    with pytest.warns(match="layer-axis") if warned else contextlib.nullcontext():
        assert onemil.Model(file, Engine="simulator").predict({"x0": abs(MODELS[model].feed["x0"])})
