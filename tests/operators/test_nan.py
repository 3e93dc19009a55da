"""A NaN or an infinity reaches only the results that depend on it: nothing is masked by a product with 0."""

import numpy as np
import pytest

from support import FORMATS, assert_whole, const, op, random

pytestmark = [
    pytest.mark.parametrize("model_format", FORMATS),
    pytest.mark.parametrize("poison", [np.nan, np.inf, -np.inf]),
]


def poisoned(poison, *shape, at):
    x = random(*shape)
    x[at] = poison
    return x


@pytest.mark.parametrize("mode", ["linear", "nearest"])
def test_grid_sample_outside_the_image(mode, poison, model_format):
    x, grid = poisoned(poison, 1, 1, 5, 5, at=(0, 0, 4, 4)), np.float32([[[[3, 3], [0.9, 3], [0.1, 0.1], [0.9, 0.9]]]])
    assert_whole(*op("GridSample", x, grid, mode=mode), ModelFormat=model_format)


def test_deform_conv_outside_the_image(poison, model_format):
    x, offsets = poisoned(poison, 1, 1, 2, 2, at=(0, 0, 1, 1)), np.full((1, 2, 2, 2), 9, np.float32)
    example = op("DeformConv", x, const(random(1, 1, 1, 1)), offsets, opset=22)
    assert_whole(*example, want=[np.zeros_like(x)], ModelFormat=model_format)


@pytest.mark.parametrize("sampling_ratio", [0, 2])
def test_roi_align(sampling_ratio, poison, model_format):
    x = poisoned(poison, 2, 2, 12, 12, at=(0, 1, 11, 11))
    x[1, 0, 3, 7] = -poison
    regions = np.float32([[1, 1, 5, 5], [6.1, 6.2, 11.9, 11.8], [20, 20, 24, 24], [0.3, 0.2, 10.9, 9.7]])
    example = op("RoiAlign", x, regions, [0, 0, 0, 1], output_height=2, output_width=3, sampling_ratio=sampling_ratio)
    assert_whole(*example, ModelFormat=model_format)


def test_an_empty_bin_of_max_roi_pool(poison, model_format):
    x, regions = poisoned(poison, 1, 1, 4, 4, at=(0, 0, 3, 3)), np.float32([[0, 9, 9, 12, 12], [0, 0, 0, 1, 1]])
    assert_whole(*op("MaxRoiPool", x, regions, pooled_shape=[2, 2]), ModelFormat=model_format)


def test_resize_with_antialiasing(poison, model_format):
    x = poisoned(poison, 1, 1, 4, 20, at=(0, 0, 1, 7))
    example = op("Resize", x, None, None, const([1, 1, 4, 9]), mode="linear", antialias=1)
    assert_whole(*example, ModelFormat=model_format)


def test_col2im(poison, model_format):
    example = op("Col2Im", poisoned(poison, 1, 8, 9, at=(0, 1, 4)), const([4, 4]), const([2, 2]))
    assert_whole(*example, ModelFormat=model_format)


@pytest.mark.parametrize("op_type", ["Conv", "ConvTranspose"])
@pytest.mark.parametrize("held", [const, np.asarray])
def test_the_gaps_of_a_dilated_kernel(op_type, held, poison, model_format):
    x, weight = poisoned(poison, 1, 2, 8, 9, at=(0, 1, 4, 4)), held(random(2, 2, 2, 3))
    example = op(op_type, x, weight, dilations=[3, 2], strides=[1, 2], pads=[1, 0, 0, 2])
    assert_whole(*example, ModelFormat=model_format)


@pytest.mark.parametrize("batch", [1, 2])
def test_a_new_key_spoils_no_other_place_in_the_cache(batch, poison, model_format):
    query, key, value = random(batch, 2, 8), poisoned(poison, batch, 2, 8, at=(0, 0, 3)), random(batch, 2, 8, seed=1)
    past, last = random(batch, 1, 6, 8), np.full(batch, 3, np.int32)
    operands = query, key, value, past, past, last, const(4, np.int32)
    model, feed = op("GroupQueryAttention", *operands, outputs=3, domain="com.microsoft", num_heads=1, kv_num_heads=1)
    del model.graph.output[2], model.graph.output[0]
    want = np.concatenate([past[:, :, :2], key[:, None], np.zeros_like(past[:, :, :2])], 2)
    assert_whole(model, feed, want=[want], ModelFormat=model_format)
