"""A broken layer, or one beyond a stated limit, gets an error that names the node and the cause."""

import numpy as np
import onnx
import pytest

from support import const, op, random, run_command

IMAGE, KERNEL, ROWS, BYTES = (
    random(1, 2, 4, 4),
    const(random(2, 2, 3, 3)),
    random(2, 3, 4),
    random(2, 3, dtype=np.uint8),
)
MICROSOFT = {"domain": "com.microsoft"}


def zeros(*shape):
    return np.zeros(shape, np.float32)


CASES = {
    "'strides' is [0,1]": ("Conv", [IMAGE, KERNEL], {"strides": [0, 1]}),
    "'pads' is [1,1]": ("Conv", [IMAGE, KERNEL], {"pads": [1, 1]}),
    "'kernel_shape' is [2,2]": ("Conv", [IMAGE, KERNEL], {"kernel_shape": [2, 2]}),
    "'group' is 0": ("Conv", [IMAGE, KERNEL], {"group": 0}),
    "must have the same rank": ("Conv", [ROWS, KERNEL], {}),
    "dilated kernel": ("Conv", [IMAGE, KERNEL], {"dilations": [2**31 - 1, 1]}),
    "leave nothing": ("ConvTranspose", [IMAGE, KERNEL], {"pads": [3, 3, 3, 3]}),
    "blocks of shape": ("Col2Im", [ROWS, const([4, 4]), const([2, 2])], {}),
    "does not fit the padded image": ("MaxPool", [IMAGE], {"kernel_shape": [9, 1]}),
    "smaller than the kernel": ("AveragePool", [IMAGE], {"kernel_shape": [2, 2], "pads": [2, 0, 0, 0]}),
    "its shape must be [2]": ("BatchNormalization", [IMAGE, *[const(random(3))] * 4], {}),
    "do not make 2 groups": ("GroupNormalization", [ROWS, random(3), random(3)], {"num_groups": 2}),
    "does not broadcast to the data": ("LayerNormalization", [ROWS, random(5)], {}),
    "'size' is missing": ("LRN", [IMAGE], {}),
    "a scale of -1": ("Resize", [IMAGE, None, const([1.0, 1, -1, 1])], {}),
    "a scale of nan": ("Resize", [IMAGE, None, const([1.0, 1, np.nan, 1])], {}),
    "2 scales for 4 axes": ("Resize", [IMAGE, None, const([2.0, 2])], {}),
    "exactly one of": ("Resize", [IMAGE], {}),
    "the limit is 16777216": ("Resize", [zeros(3), None, None, const([2**26])], {"mode": "cubic"}),
    "with 2 coordinates": ("GridSample", [IMAGE, random(1, 2, 2, 3)], {}),
    "has a negative dimension": ("AffineGrid", [random(1, 2, 3), const([1, 1, 2, -(2**63)])], {}),
    "multiplies matrices": ("Gemm", [ROWS, random(4, 4)], {}),
    "not square": ("Det", [ROWS], {}),
    "gives 2 labels": ("Einsum", [ROWS], {"equation": "ij->i"}),
    "sizes 4 and 3": ("Einsum", [ROWS, ROWS], {"equation": "abc,acd"}),
    "no input has": ("Einsum", [ROWS], {"equation": "abc->d"}),
    "fewer terms": ("Einsum", [ROWS, ROWS], {"equation": "abc->a"}),
    "other than letters": ("Einsum", [ROWS], {"equation": "aéb"}),
    "its shape must be [1,8,4]": ("LSTM", [ROWS, random(1, 7, 4), random(1, 8, 2)], {"hidden_size": 2}),
    "no activation 'Cube'": ("RNN", [ROWS, random(1, 2, 4), random(1, 2, 2)], {"activations": ["Cube"]}),
    "9000 time steps": ("RNN", [zeros(9000, 1, 1), zeros(1, 1, 1), zeros(1, 1, 1)], {"clip": 9.0}),
    "does not split into 3 heads": ("Attention", [ROWS] * 3, {"q_num_heads": 3, "kv_num_heads": 3}),
    "does not broadcast to the scores": ("Attention", [IMAGE] * 3 + [random(3, 4)], {}),
    "1 (real) or 2 (complex)": ("DFT", [ROWS], {}),
    "table of 4099 by 4099": ("DFT", [zeros(1, 4099, 1)], {}),
    "longer than the signal": ("STFT", [zeros(1, 8, 1), const(2), None, const(9)], {}),
    "half the sample rate": ("MelWeightMatrix", [const(v) for v in (8, 16, 8000, 0.0, 9000.0)], {}),
    "does not fit axis 1": ("DequantizeLinear", [BYTES, const(random(2))], {}),
    "rows of 8": (
        "MatMulNBits",
        [zeros(16), const(BYTES), const(zeros(2))],
        {"K": 16, "N": 2, "block_size": 16} | MICROSOFT,
    ),
    "query, key and value of the sizes": ("Attention", [ROWS, random(4, 7)], {"num_heads": 1} | MICROSOFT),
}


@pytest.mark.parametrize("cause", CASES)
def test_error_names_the_node_and_the_cause(cause, tmp_path):
    op_type, operands, attributes = CASES[cause]
    onnx.save(op(op_type, *operands, opset=23, **attributes).model, tmp_path / "model.onnx")
    message = run_command("convert", tmp_path / "model.onnx", "-o", tmp_path / "model.mlpackage", status=1).stderr
    assert f"'{op_type.lower()}'" in message and cause in message
    assert not (tmp_path / "model.mlpackage").exists()
