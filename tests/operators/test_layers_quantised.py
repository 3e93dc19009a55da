"""Quantised operators. Integer results must equal the CPU provider's exactly."""

import numpy as np
import pytest
from onnx import TensorProto, helper

from support import CONFIGURATIONS, assert_whole, const, cpu_session, graph, op, parse, random

INT4, UINT4 = (helper.tensor_dtype_to_np_dtype(t) for t in (TensorProto.INT4, TensorProto.UINT4))


def microsoft(op_type, *operands, **attributes):
    return op(op_type, *operands, domain="com.microsoft", **attributes)


def integers(*shape, dtype=np.uint8, seed=0):
    """Signed bytes take seven bits: without VNNI, the CPU provider's sums of larger products saturate."""
    low, high = {np.uint8: (0, 256), np.int8: (-64, 64), np.int16: (-999, 999), INT4: (-8, 8), UINT4: (0, 16)}[dtype]
    return random(*shape, dtype=np.int32, low=low, high=high, seed=seed).astype(dtype)


def scales(*shape, seed=0):
    return random(*shape, low=0.01, high=0.03, seed=seed)


LAYOUTS = {
    "tensor": ((), {}),
    "axis": ((3,), {"axis": 0}),
    "last axis": ((8,), {"axis": -1}),
    "blocks": ((3, 2), {"axis": 1, "block_size": 4}),
    "ragged blocks": ((2, 8), {"axis": 0, "block_size": 2}),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.int16])
def test_quantize_and_dequantize(layout, dtype):
    shape, attributes = LAYOUTS[layout]
    parameters = const(scales(*shape)), const(integers(*shape, dtype=dtype, seed=1))
    assert_whole(*op("QuantizeLinear", random(3, 8) * 3, *parameters, **attributes))
    assert_whole(*op("DequantizeLinear", integers(3, 8, dtype=dtype), *parameters, **attributes))


def test_quantize_rounds_ties_to_even_and_saturates():
    x = np.array([-np.inf, -1e30, -2.5, -1.5, -0.5, 0.5, 1.5, 2.5, 1e30, np.inf], np.float32)
    assert_whole(*op("QuantizeLinear", x, const(1.0), const(3, np.int8)))


@pytest.mark.parametrize("options", CONFIGURATIONS)
def test_quantising_a_masked_row_leaves_no_nan(options):
    text = "p = Softmax(x)  q = QuantizeLinear(p, scale, zero)  y = DequantizeLinear(q, scale, zero)"
    x = np.float32([[1, 2, -np.inf], [-np.inf] * 3])
    assert_whole(*graph(text, x=x, scale=const(1 / 255), zero=const(-128, np.int8)), **options)


def weighted(dtype, layout, held=const):
    """With a MatMul, the CPU provider would quantise the activations too."""
    shape, attributes = LAYOUTS[layout]
    listed = ", ".join(f"{name} = {value}" for name, value in attributes.items())
    text = f"w = DequantizeLinear {f'<{listed}>' if listed else ''} (q, scale, zero)  y = Gemm <transB = 1> (x, w)"
    q, zero = const(integers(3, 8, dtype=dtype)), const(integers(*shape, dtype=dtype, seed=1))
    return graph(text, x=random(2, 8), q=q, scale=held(scales(*shape)), zero=zero)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", [np.int8, INT4, UINT4], ids=str)
@pytest.mark.parametrize("target", ["ios17", "ios18"])
def test_constant_weights(dtype, layout, target):
    assert_whole(*weighted(dtype, layout), Target=target)


@pytest.mark.parametrize("layout", ["axis", "blocks"])
def test_constant_weights_with_a_scale_from_outside(layout):
    assert_whole(*weighted(np.uint8, layout, np.asarray))


def test_activations_in_four_bits():
    text = "q = QuantizeLinear(x, scale, zero)  y = DequantizeLinear(q, scale, zero)"
    assert_whole(*graph(text, x=random(3, 8), scale=const(0.2), zero=const(np.array(-2).astype(INT4))))


@pytest.mark.parametrize(
    "x", [random(3, 5), random(4, low=1, high=2), random(4, low=-2, high=-1), np.zeros(3, np.float32)]
)
def test_dynamic_quantize(x):
    assert_whole(*op("DynamicQuantizeLinear", x, outputs=3))


@pytest.mark.parametrize("columns", [(), (5,)])
@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
@pytest.mark.parametrize("held", [const, np.asarray])
def test_integer_matrix_products(columns, dtype, held):
    a, b, zero = integers(2, 3, 200), held(integers(200, 5, dtype=dtype)), held(integers(*columns, dtype=dtype))
    a_zero, b_scale = np.uint8(120), held(scales(*columns))
    assert_whole(*op("MatMulInteger", a, b, a_zero, zero))
    assert_whole(*op("QLinearMatMul", a, 0.02, a_zero, b, b_scale, zero, const(0.7), const(100, np.uint8)))
    assert_whole(*microsoft("MatMulIntegerToFloat", a, b, 0.02, b_scale, a_zero, zero, const(random(5))))
    assert_whole(*microsoft("DynamicQuantizeMatMul", random(3, 200), b, b_scale, zero, const(random(5))))


@pytest.mark.parametrize("output", [(), (const(0.1), const(90, np.uint8))])
def test_qgemm(output):
    weight = const(integers(4, 6, dtype=np.int8)), const(scales(4)), const(np.zeros(4, np.int8))
    bias = const(random(4, dtype=np.int32, low=-999, high=999))
    assert_whole(*microsoft("QGemm", integers(3, 6), 0.02, np.uint8(120), *weight, bias, *output, transB=1, alpha=0.5))


def test_a_bias_beyond_exact_integers():
    weight = const(integers(4, 6, dtype=np.int8)), const(1e-7), const(0, np.int8)
    bias = const([2**30, -(2**30), 5, 0], np.int32)
    assert_whole(*microsoft("QGemm", integers(3, 6), 0.02, np.uint8(120), *weight, bias, transB=1))


def test_padding_of_an_integer_image_is_its_zero_point():
    x, weight, attributes = integers(1, 4, 5, 5), const(integers(6, 2, 3, 3)), {"group": 2, "pads": [1, 2, 0, 1]}
    assert_whole(*op("ConvInteger", x, weight, np.uint8(100), const(130, np.uint8), **attributes))


def qlinear_conv(x, **attributes):
    weight = const(integers(6, 4, 3, 3, dtype=np.int8)), const(scales(6)), const(np.zeros(6, np.int8))
    bias = const(random(6, dtype=np.int32, low=-999, high=999))
    return op(
        "QLinearConv",
        x,
        const(0.02),
        const(100, np.uint8),
        *weight,
        const(0.1),
        const(128, np.uint8),
        bias,
        pads=[1] * 4,
        **attributes,
    )


@pytest.mark.parametrize("options", CONFIGURATIONS)
def test_qlinear_conv(options):
    assert_whole(*qlinear_conv(integers(1, 4, 5, 5)), **options)


def test_qlinear_conv_with_channels_last():
    assert_whole(*qlinear_conv(integers(1, 5, 5, 4), domain="com.microsoft", channels_last=1))


@pytest.mark.parametrize("columns", [(2,), (2, 12)])
def test_dynamically_quantised_lstm(columns):
    weights = [const(integers(2, features, 12, dtype=np.int8)) for features in (5, 3)]
    parameters = [const(p) for k in range(2) for p in (scales(*columns, seed=k), np.zeros(columns, np.int8))]
    operands = random(4, 1, 5), *weights, const(random(2, 24)), None, random(2, 1, 3), None, None, *parameters
    assert_whole(*microsoft("DynamicQuantizeLSTM", *operands, outputs=3, hidden_size=3, direction="bidirectional"))


def operand(*shape, seed=0):
    return integers(*shape, seed=seed), const(scales(seed=seed)), const(120 + seed, np.uint8)


RESULT = const(0.0317), const(110, np.uint8)
QLINEAR = {
    "Add": ([*operand(2, 3, 4), *operand(3, 1, seed=1), *RESULT], {}),
    "Mul": ([*operand(2, 3, 4), *operand(4, seed=1), *RESULT], {}),
    "Sigmoid": ([*operand(2, 9), *RESULT], {}),
    "LeakyRelu": ([*operand(2, 9), *RESULT], {"alpha": 0.3}),
    "Softmax": ([*operand(2, 3, 4), const(1 / 256), const(0, np.uint8)], {"axis": 1, "opset_": 13}),
    "Softmax of 254 steps": ([*operand(9, 2), const(1 / 255), const(0, np.uint8)], {"opset_": 13}),
    "AveragePool": ([*operand(1, 2, 5, 5), *RESULT], {"kernel_shape": [3, 3], "pads": [1] * 4, "strides": [2, 2]}),
    "GlobalAveragePool": ([*operand(1, 3, 3, 4), *RESULT], {"channels_last": 1}),
    "Concat": ([*RESULT, *operand(2, 3), *operand(2, 4, seed=1)], {"axis": -1}),
    "Where": ([random(2, 3, dtype=bool), *operand(2, 3), *operand(3, seed=1), *RESULT], {}),
}


@pytest.mark.parametrize("name", QLINEAR)
def test_qlinear_operators(name):
    operands, attributes = QLINEAR[name]
    model, feed = microsoft(f"QLinear{name.split()[0]}", *operands, **attributes)
    for attribute in model.graph.node[0].attribute:
        attribute.name = attribute.name.removesuffix("_")  # op() takes `opset` for the model's
    assert_whole(model, feed)


def matmul_nbits(features, bits, zeros):
    blocks = -(-features // 16)
    zero = {"none": None, "packed": const(integers(5, -(-blocks * bits // 8))), "float": const(random(5, blocks) + 8)}
    operands = const(integers(5, blocks, 2 * bits)), const(scales(5 * blocks)), zero[zeros], None, const(random(5))
    return microsoft("MatMulNBits", random(2, 3, features), *operands, K=features, N=5, bits=bits, block_size=16)


@pytest.mark.parametrize("features", [32, 40])
@pytest.mark.parametrize(
    ("bits", "zeros"), [(4, "none"), (4, "packed"), (4, "float"), (8, "none"), (8, "packed"), (2, "packed")]
)
def test_matmul_nbits(features, bits, zeros):
    assert_whole(*matmul_nbits(features, bits, zeros), Target="ios18")


@pytest.mark.parametrize("rows", [1, 9])
@pytest.mark.parametrize("bits", [2, 4, 8])
def test_the_host_multiplies_by_a_large_weight_as_it_is_packed(rows, bits):
    operands = const(integers(70, 4, 32 * bits // 8)), const(scales(70 * 4) / 8)
    example = microsoft("MatMulNBits", random(rows, 128), *operands, K=128, N=70, bits=bits, block_size=32)
    assert_whole(*example, Engine="host")


@pytest.mark.parametrize("groups", [np.arange(48) * 7 % 48 // 16, np.arange(48) % 5 % 3], ids=["shuffled", "uneven"])
def test_matmul_nbits_with_group_indices(groups):
    def example(zero):
        operands = const(integers(5, 3, 8)), const(scales(15)), zero, const(groups, np.int32)
        return microsoft("MatMulNBits", random(2, 48), *operands, K=48, N=5, block_size=16)

    assert_whole(*example(None), Target="ios18")
    packed = integers(5, 2)  # which the CPU provider ignores, though not the same zero points as floats
    model, feed = example(const(np.stack([packed & 15, packed >> 4], -1).reshape(5, 4)[:, :3], np.float32))
    assert_whole(*example(const(packed)), want=cpu_session(model).run(None, feed), Target="ios18")


@pytest.mark.parametrize("options", CONFIGURATIONS)
def test_matmul_nbits_in_every_format(options):
    assert_whole(*matmul_nbits(48, 4, "packed"), **options)


@pytest.mark.parametrize(("target", "bytes_per_weight"), [("ios17", 1.2), ("ios18", 0.7)])
def test_weights_stay_compressed(target, bytes_per_weight, tmp_path):
    size, block = 256, 32 if target == "ios18" else 256
    operands = const(integers(size, size // block, block // 2)), const(scales(size * size // block))
    example = microsoft("MatMulNBits", random(1, size), *operands, K=size, N=size, bits=4, block_size=block)
    assert_whole(*example, Target=target, ModelCacheDirectory=str(tmp_path), check_packages=True)
    (weights,) = tmp_path.glob("programs/*/*.mlpackage/**/weight.bin")
    assert weights.stat().st_size < bytes_per_weight * size * size


@pytest.mark.parametrize("target", ["ios17", "ios18"])
def test_unpacked_weights_are_not_written_into_each_variant(target, tmp_path):
    text = """(float[n,256] x) => (float[n,256] y) {
        h = com.microsoft.MatMulNBits <K = 256, N = 256, block_size = 32> (x, w, s)
        y = com.microsoft.MatMulBnb4 <K = 256, N = 256, block_size = 32, quant_type = 1> (h, w, s)
    }"""
    model = parse(text, w=integers(256, 8, 16), s=scales(2048))
    assert_whole(model, {"x": random(2, 256)}, Target=target, ModelCacheDirectory=str(tmp_path))
    (program,) = tmp_path.glob("programs/*/*.mlpackage/**/model.mlmodel")
    assert program.stat().st_size < 4096


@pytest.mark.parametrize("quant_type", [0, 1])
def test_matmul_bnb4(quant_type):
    operands = random(2, 21), const(integers(53)), const(scales(7))
    assert_whole(*microsoft("MatMulBnb4", *operands, K=21, N=5, block_size=16, quant_type=quant_type), tolerance=1e-5)


@pytest.mark.parametrize(
    ("dtype", "columns", "zeros"), [(INT4, 32, 2), (UINT4, 32, 0), (np.uint8, 16, 1), (np.uint8, 16, 0)]
)
def test_gather_block_quantized(dtype, columns, zeros):
    data, zero = const(integers(6, columns, dtype=dtype)), [const(integers(6, zeros, dtype=dtype))] * bool(zeros)
    assert_whole(*microsoft("GatherBlockQuantized", data, [[5, 0], [-2, 1]], const(scales(6, 2)), *zero, block_size=16))
