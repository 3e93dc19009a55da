"""A small model for each operator that the random graphs of tools/differential do not have."""

import numpy as np
import onnx

from support import const, graph, op, random

X, ROWS, IMAGE = random(2, 3), random(2, 3, 4), random(1, 2, 4, 4)
WEIGHT, MATRIX, VECTOR = const(random(2, 2, 3, 3)), const(random(4, 4)), const(random(4))
UNARY = {
    "ReduceL1 ReduceLogSum ReduceLogSumExp ReduceProd ReduceSumSquare Det DynamicQuantizeLinear": IMAGE,
    "GlobalAveragePool GlobalLpPool GlobalMaxPool MeanVarianceNormalization": IMAGE,
    "BlackmanWindow HammingWindow HannWindow": const(8),
}
SEQUENCES = """
    empty = SequenceEmpty()  one = SequenceInsert(empty, x)  parts = SplitToSequence(x, size)
    pair = SequenceConstruct(x, x)  rest = SequenceErase(pair, at)  n = SequenceLength(rest)  a = SequenceAt(one, at)
    mapped = SequenceMap<body = body (float[?,?] e) => (float[?,?] r) { r = Relu(e) }>(parts)
    b = ConcatFromSequence<axis = 0, new_axis = 1>(mapped)
"""
OPTIONALS = "o = Optional(x)  has = OptionalHasElement(o)  y = OptionalGetElement(o)"


def microsoft(op_type, *operands, **attributes):
    return op(op_type, *operands, domain="com.microsoft", **attributes)


def octets(*shape):
    return random(*shape, dtype=np.uint8, high=200)


def quantised(*shape, constant=False):
    """A tensor, its scale and its zero point."""
    return const(octets(*shape)) if constant else octets(*shape), const(0.5), const(3, np.uint8)


def standard():
    for names, operand in UNARY.items():
        yield from (op(name, operand, outputs=3 if "Dynamic" in name else 1) for name in names.split())
    yield graph(SEQUENCES, "n a b", x=X, size=const(1), at=const(0))
    yield graph(OPTIONALS, "has y", x=X)
    yield op("Swish", X, alpha=0.5, opset=24)
    yield op("CumProd", X, const(1), exclusive=1, reverse=1, opset=26)
    yield op("MaxRoiPool", IMAGE, const([[0.0, 0, 0, 3, 2]]), pooled_shape=[2, 2], spatial_scale=1.0)
    yield op("Crop", IMAGE, border=[1, 1, 0, 0], scale=[2, 2], opset=9)
    yield op("ImageScaler", IMAGE, scale=2.0, bias=[1.0, 2.0], opset=9)
    yield from (op(name, X, alpha=2.0, beta=0.5, opset=9) for name in ("Affine", "ScaledTanh", "ParametricSoftplus"))
    yield op("Scale", X, scale=2.0, opset=9)
    yield op("Compress", X, const([True, False, True]), axis=1)
    yield op("Col2Im", random(1, 4, 4), const([3, 3]), const([2, 2]), strides=[1, 1], pads=[0] * 4, dilations=[1, 1])
    yield op("MaxUnpool", IMAGE, random(1, 2, 4, 4, dtype=np.int64, low=0), kernel_shape=[2, 2], strides=[2, 2])
    yield op("GroupNormalization", IMAGE, const(random(2)), const(random(2)), num_groups=2)
    yield op("LayerNormalization", ROWS, VECTOR, VECTOR, axis=-1, outputs=3)
    yield op("SimplifiedLayerNormalization", ROWS, VECTOR, axis=-1)
    yield op("RMSNormalization", ROWS, VECTOR, axis=-1, opset=23)
    yield op("LRN", IMAGE, size=3, alpha=0.1)
    yield op("AffineGrid", random(1, 2, 3), const([1, 2, 3, 3]), align_corners=1)
    yield op("DeformConv", IMAGE, WEIGHT, random(1, 18, 2, 2), group=1, offset_group=1, strides=[1, 1], pads=[0] * 4)
    for mode, padding in (("linear", "zeros"), ("nearest", "border"), ("cubic", "reflection")):
        yield op("GridSample", IMAGE, random(1, 2, 2, 2), mode=mode, padding_mode=padding)
    yield op("RoiAlign", IMAGE, random(2, 4), [0, 0], output_height=2, output_width=2, sampling_ratio=2)
    yield op("DFT", random(1, 6, 1), const(8), const(1), onesided=1)
    yield op("STFT", random(1, 12, 1), const(2), VECTOR, const(4), onesided=1)
    yield op("MelWeightMatrix", const(4), const(16), const(8000), const(0.0), const(4000.0))
    yield op("NegativeLogLikelihoodLoss", X, [0, 2], const(random(3)), ignore_index=1)
    yield op("SoftmaxCrossEntropyLoss", X, [0, 2], const(random(3)), reduction="sum", outputs=2)


def attention():
    heads, past, caches = random(1, 2, 3, 4), random(1, 2, 2, 4), (const(random(4, 2)), const(random(4, 2)))
    rows, weight, bias, lengths = random(1, 3, 8), const(random(8, 12)), const(random(12)), np.int32([2])
    yield op("Attention", heads, heads, heads, random(3, 5), past, past, outputs=4, is_causal=1, softcap=2.0, opset=23)
    yield op("Attention", rows, rows, rows, None, None, None, [2], q_num_heads=2, kv_num_heads=2, opset=24)
    yield op("Attention", heads, heads, heads, left_window_size=1, right_window_size=1, opset=25)
    yield op("GroupedMatMul", random(2, 3), const(random(3, 3, 2)), [[0], [2]], random(3, 2), transB=0, opset=29)
    yield op("RotaryEmbedding", heads, *caches, [[0, 1, 2]], rotary_embedding_dim=4, interleaved=1, opset=23)
    yield microsoft("RotaryEmbedding", rows, [[0, 1, 2]], *caches, num_heads=2, rotary_embedding_dim=4)
    yield microsoft("Attention", rows, weight, bias, lengths, num_heads=2, qkv_hidden_sizes=[4, 4, 4])
    yield microsoft("Attention", rows, weight, bias, None, random(2, 1, 2, 2, 2), num_heads=2, outputs=2)
    yield microsoft("QAttention", octets(1, 3, 8), const(octets(8, 12)), bias, const(0.5), const(0.5), num_heads=2)
    yield microsoft("MultiHeadAttention", rows, rows, rows, None, None, None, past, past, num_heads=2, outputs=3)
    grouped = rows, rows, rows, past, past, np.int32([4]), np.int32([5]), *caches
    yield microsoft("GroupQueryAttention", *grouped, num_heads=2, kv_num_heads=2, do_rotary=1, outputs=3)
    for make in (lambda *operands, **options: op(*operands, opset=29, **options), microsoft):
        yield make("CausalConvWithState", ROWS, const(random(3, 1, 2)), None, random(2, 3, 1), outputs=2)
        operands = rows, rows, rows, random(1, 2, 4, 4), random(1, 3, 2), random(1, 3, 2)
        yield make("LinearAttention", *operands, q_num_heads=2, kv_num_heads=2, outputs=2)


def integers():
    a, b, result = quantised(3, 4), quantised(4, 4, constant=True), quantised()[1:]
    image, weight = quantised(1, 2, 4, 4), quantised(2, 2, 3, 3, constant=True)
    yield op("ConvInteger", image[0], weight[0], image[2], weight[2], pads=[1] * 4)
    yield op("MatMulInteger", a[0], b[0], a[2], b[2])
    yield op("QLinearMatMul", *a, *b, *result)
    yield op("QLinearConv", *image, *weight, *result, const([1, 2], np.int32), group=1)
    yield microsoft("QLinearConv", *image, *weight, *result, channels_last=0)
    yield microsoft("DequantizeLinear", *a)
    yield microsoft("QuantizeLinear", X, *result)
    yield microsoft("DynamicQuantizeMatMul", ROWS, *b, VECTOR)
    yield microsoft("MatMulIntegerToFloat", a[0], b[0], a[1], b[1], a[2], b[2], VECTOR)
    yield microsoft("QGemm", *a, *b, None, *result, transB=1)
    yield from (microsoft(f"QLinear{name}", *a, *a, *result) for name in ("Add", "Mul"))
    yield from (microsoft(f"QLinear{name}", *image, *result) for name in ("GlobalAveragePool", "LeakyRelu", "Sigmoid"))
    yield microsoft("QLinearAveragePool", *image, *result, kernel_shape=[2, 2], channels_last=1)
    yield microsoft("NhwcMaxPool", image[0], kernel_shape=[2, 2], strides=[1, 1])
    ids, tables, norm = np.int32([[0, 1, 2]]), [const(octets(4, 4))] * 3, [const(octets(4))] * 2
    yield microsoft("QEmbedLayerNormalization", ids, ids, *tables, *norm, *[result[0]] * 5, *[result[1]] * 5, outputs=2)
    yield microsoft("QLinearSoftmax", *a, *result, axis=1)
    yield microsoft("QLinearConcat", *result, *a, *a, axis=0)
    yield microsoft("QLinearWhere", random(3, 4, dtype=bool), *a, *a, *result)
    gates = const(octets(1, 4, 8)), const(octets(1, 2, 8)), *[None] * 5, *[const([0.5]), const([3], np.uint8)] * 2
    yield microsoft("DynamicQuantizeLSTM", ROWS, *gates, hidden_size=2, outputs=3)
    packed = const(octets(2, 1, 8)), const(random(2)), const(octets(2))
    yield microsoft("MatMulNBits", random(2, 16), *packed, K=16, N=2, bits=4, block_size=16)
    yield microsoft("MatMulBnb4", random(2, 16), const(octets(16)), packed[1], K=16, N=2, block_size=16, quant_type=1)
    yield microsoft("GatherBlockQuantized", const(octets(2, 8)), [1, 0], const(random(2, 1)), block_size=16, bits=4)


def fused():
    channels_last, ids = random(1, 3, 3, 4), np.int32([[0, 1, 2]])
    yield from (microsoft(name, ROWS) for name in ("Gelu", "QuickGelu"))
    yield from (microsoft(name, ROWS, VECTOR) for name in ("BiasGelu", "BiasSplitGelu", "FastGelu"))
    yield from (microsoft(name, ROWS, MATRIX, transB=1, alpha=0.5) for name in ("FusedMatMul", "TransposeMatMul"))
    yield microsoft("BiasAdd", ROWS, VECTOR, ROWS)
    yield microsoft("EmbedLayerNormalization", ids, ids, MATRIX, MATRIX, MATRIX, VECTOR, VECTOR, ids, outputs=3)
    yield microsoft("FusedConv", IMAGE, WEIGHT, activation="Clip", activation_params=[0.0, 6.0])
    yield microsoft("FusedGemm", random(2, 4), MATRIX, VECTOR, activation="LeakyRelu", activation_alpha=0.1)
    yield microsoft("GridSample", IMAGE, random(1, 2, 2, 2), mode="bilinear")
    yield microsoft("GroupNorm", channels_last, VECTOR, VECTOR, groups=2, activation=1)
    yield microsoft("NhwcConv", channels_last, const(random(2, 2, 2, 4)))
    yield microsoft("SkipLayerNormalization", ROWS, ROWS, VECTOR, VECTOR, VECTOR, outputs=4)
    yield microsoft("SkipSimplifiedLayerNormalization", ROWS, ROWS, VECTOR, VECTOR, outputs=4)


def models() -> list[onnx.ModelProto]:
    return [example.model for family in (standard, attention, integers, fused) for example in family()]
