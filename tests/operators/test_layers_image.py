"""Convolutions, pools, resizing and sampling, on attribute combinations that ONNX's node suite lacks."""

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

from support import CONFIGURATIONS, FORMATS, assert_right, assert_whole, const, op, random


def assert_as_specified(example):
    """For what the CPU provider refuses or plainly gets wrong, ONNX's reference is the judge."""
    assert_whole(*example, want=ReferenceEvaluator(example.model).run(None, example.feed))


@pytest.mark.parametrize("bias", [None, const(np.float32([2.5, -3]))])
def test_a_convolution_of_nothing_but_padding(bias):
    assert_whole(*op("Conv", random(1, 4, 3, 0), random(2, 4, 1, 1), bias, pads=[0, 1, 0, 0]))


@pytest.mark.parametrize(
    ("image", "weight", "attributes"),
    [
        ((2, 4, 9), (6, 2, 3), {"group": 2, "dilations": [2], "pads": [3, 1]}),
        ((1, 3, 7, 8), (2, 3, 2, 3), {"auto_pad": "SAME_UPPER", "strides": [2, 3]}),
        ((1, 3, 7, 8), (2, 3, 2, 4), {"auto_pad": "SAME_LOWER", "strides": [2, 1]}),
        ((1, 3, 8, 8), (2, 3, 1, 1), {"auto_pad": "SAME_UPPER", "strides": [2, 2]}),
        ((1, 4, 6, 5), (8, 1, 3, 3), {"group": 4, "auto_pad": "VALID"}),
        ((1, 2, 2, 2), (3, 2, 2, 2), {"pads": [3, 0, 0, 4]}),
        ((1, 2, 4, 5, 6), (3, 2, 2, 3, 2), {"strides": [1, 2, 2], "pads": [1, 0, 1, 0, 1, 1], "dilations": [2, 1, 1]}),
        ((0, 2, 4, 4), (3, 2, 2, 2), {}),
    ],
)
@pytest.mark.parametrize("held", [const, np.asarray])
def test_conv(image, weight, attributes, held):
    assert_whole(*op("Conv", random(*image), held(random(*weight)), held(random(weight[0])), **attributes))


def test_same_padding_counts_the_dilation():
    example = op("Conv", random(1, 1, 7, 6), const(random(2, 1, 3, 2)), auto_pad="SAME_LOWER", dilations=[2, 3])
    padded = op("Conv", random(1, 1, 7, 6), const(random(2, 1, 3, 2)), pads=[2, 2, 2, 1], dilations=[2, 3])
    assert_whole(*example, want=ReferenceEvaluator(padded.model).run(None, padded.feed))


@pytest.mark.parametrize(
    ("image", "weight", "attributes"),
    [
        ((2, 4, 5), (4, 3, 4), {"strides": [2], "pads": [1, 1]}),
        ((1, 4, 3, 4), (4, 1, 3, 3), {"group": 2, "strides": [2, 3], "output_padding": [1, 2], "pads": [1, 0, 1, 1]}),
        ((1, 2, 3, 4), (2, 3, 3, 2), {"strides": [2, 2], "dilations": [2, 3], "output_padding": [1, 0]}),
        ((1, 2, 3, 4), (2, 3, 3, 3), {"strides": [2, 2], "auto_pad": "SAME_UPPER"}),
        ((1, 2, 3, 4), (2, 3, 3, 3), {"strides": [2, 2], "auto_pad": "SAME_LOWER"}),
        ((1, 2, 3, 4), (2, 3, 3, 3), {"strides": [2, 2], "auto_pad": "SAME_UPPER", "output_padding": [1, 0]}),
        ((1, 2, 3, 4), (2, 3, 1, 2), {"strides": [3, 3], "auto_pad": "SAME_UPPER"}),
        ((1, 2, 3, 4), (2, 3, 3, 3), {"strides": [2, 2], "output_shape": [6, 10]}),
        ((1, 2, 3, 4), (2, 3, 3, 3), {"strides": [2, 2], "output_shape": [4, 8], "auto_pad": "SAME_UPPER"}),
        ((1, 2, 5, 1), (2, 2, 3, 1), {"strides": [2, 1]}),
        ((1, 2, 2, 3, 2), (2, 2, 2, 2, 3), {"strides": [2, 1, 2], "pads": [0, 1, 1, 1, 0, 0]}),
    ],
)
def test_conv_transpose(image, weight, attributes):
    bias = random(weight[1] * attributes.get("group", 1))
    assert_whole(*op("ConvTranspose", random(*image), const(random(*weight)), const(bias), **attributes))


def test_col2im_with_a_remainder_that_no_block_covers():
    attributes = {"strides": [3, 2], "dilations": [1, 2], "pads": [1, 0, 0, 1]}
    assert_whole(*op("Col2Im", random(2, 12, 6), const([8, 5]), const([3, 2]), **attributes))


POOLS = [
    ((1, 2, 6, 6), {"kernel_shape": [7, 3], "strides": [7, 2]}),
    ((1, 2, 3, 6), {"kernel_shape": [4, 3]}),
    ((2, 3, 9), {"kernel_shape": [3], "strides": [2], "pads": [2, 1]}),
    ((1, 2, 7, 8), {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1, 1, 1, 1], "ceil_mode": 1}),
    ((1, 2, 5, 5), {"kernel_shape": [2, 2], "strides": [2, 3], "pads": [1, 1, 1, 1], "ceil_mode": 1}),
    ((1, 2, 2, 7), {"kernel_shape": [3, 2], "strides": [2, 2], "ceil_mode": 1}),
    ((1, 2, 7, 6), {"kernel_shape": [2, 3], "strides": [2, 2], "auto_pad": "SAME_UPPER"}),
    ((1, 2, 7, 6), {"kernel_shape": [2, 3], "strides": [2, 2], "auto_pad": "SAME_LOWER"}),
    (
        (1, 2, 9, 8),
        {"kernel_shape": [3, 2], "dilations": [2, 3], "strides": [3, 2], "pads": [1, 0, 2, 1], "ceil_mode": 1},
    ),
    ((1, 2, 4, 5, 6), {"kernel_shape": [2, 2, 3], "strides": [2, 2, 2], "pads": [1, 0, 1, 0, 1, 1], "ceil_mode": 1}),
]


@pytest.mark.parametrize(("image", "attributes"), POOLS)
@pytest.mark.parametrize("storage_order", [0, 1])
def test_max_pool_finds_the_first_of_equal_maxima(image, attributes, storage_order):
    x = random(*image, dtype=np.int8).astype(np.float32) - 10
    assert_whole(*op("MaxPool", x, outputs=2, storage_order=storage_order, **attributes))


@pytest.mark.parametrize(("image", "attributes"), POOLS)
@pytest.mark.parametrize("count_include_pad", [0, 1])
def test_average_pool(image, attributes, count_include_pad):
    assert_whole(*op("AveragePool", random(*image), count_include_pad=count_include_pad, **attributes))


@pytest.mark.parametrize(("image", "attributes"), POOLS)
def test_lp_pool(image, attributes):
    assert_whole(*op("LpPool", random(*image), p=len(image) - 2, **attributes))


def test_pools_that_the_cpu_provider_gets_wrong():
    x = np.array([[[1, 2, 3, 4]]], np.float32)
    assert_whole(*op("MaxPool", x, kernel_shape=[1], strides=[4], auto_pad="SAME_UPPER"), want=[x[..., :1]])
    overhanging = op("AveragePool", x, kernel_shape=[3], strides=[3], ceil_mode=1, count_include_pad=1, opset=11)
    assert_whole(*overhanging, want=[x[..., 1::2]])


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.float16])
def test_max_pool_of_narrow_types(dtype):
    assert_whole(*op("MaxPool", random(1, 2, 5, 5, dtype=dtype), kernel_shape=[2, 3], pads=[1, 1, 0, 2]))


@pytest.mark.parametrize("op_type", ["GlobalAveragePool", "GlobalMaxPool", "GlobalLpPool"])
@pytest.mark.parametrize("shape", [(2, 3, 5), (1, 2, 3, 4, 2)])
def test_global_pool(op_type, shape):
    assert_whole(*op(op_type, random(*shape)))


@pytest.mark.parametrize("output_shape", [None, const([1, 2, 5, 5])])
def test_max_unpool(output_shape):
    indices = np.array([1, 3, 8, 15, 16, 22, 29, 30]).reshape(1, 2, 2, 2)
    operands = [random(1, 2, 2, 2), indices] + [output_shape] * (output_shape is not None)
    assert_whole(*op("MaxUnpool", *operands, kernel_shape=[2, 2], strides=[2, 2]))


TRANSFORMS = ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric"]
SCALES = [[1, 1, 2, 3], [1, 1, 0.6, 1.7], [1, 1, 0.2, 2]]


def resize(x, scales=None, sizes=None, roi=None, **attributes):
    roi, scales = (None if values is None else const(values, np.float32) for values in (roi, scales))
    return op("Resize", x, roi, scales, *([const(sizes)] if sizes else []), **attributes)


@pytest.mark.parametrize("scales", SCALES)
@pytest.mark.parametrize("transform", TRANSFORMS)
@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_resize_by_scales(mode, transform, scales):
    assert_whole(*resize(random(1, 2, 6, 5), scales, mode=mode, coordinate_transformation_mode=transform))


@pytest.mark.parametrize("rounding", ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"])
@pytest.mark.parametrize("transform", ["half_pixel", "asymmetric", "align_corners"])
def test_nearest_rounds_ties(rounding, transform):
    x = random(2, 4, 6, 3, dtype=np.int32, low=0, high=999)
    assert_whole(*resize(x, sizes=[3, 2, 4, 6], nearest_mode=rounding, coordinate_transformation_mode=transform))


@pytest.mark.parametrize("rounding", ["round_prefer_floor", "round_prefer_ceil"])
@pytest.mark.parametrize("transform", ["half_pixel", "asymmetric"])
@pytest.mark.parametrize(("before", "after"), [(9, 8), (7, 4), (7, 38), (14, 19), (14, 1)])
def test_a_tie_that_float_division_misses(rounding, transform, before, after):
    attributes = {"coordinate_transformation_mode": transform, "nearest_mode": rounding}
    assert_whole(*resize(random(before), sizes=[after], **attributes))


@pytest.mark.parametrize("exclude_outside", [0, 1])
@pytest.mark.parametrize("mode", ["linear", "cubic"])
@pytest.mark.parametrize("sizes", [[1, 2, 3, 7], [1, 2, 22, 4]])
def test_antialias(mode, exclude_outside, sizes):
    attributes = {"mode": mode, "antialias": 1, "exclude_outside": exclude_outside, "cubic_coeff_a": -0.5}
    assert_whole(*resize(random(1, 2, 11, 16), sizes=sizes, **attributes))


def test_antialias_skips_an_axis_that_keeps_its_size():
    assert_whole(*resize(random(1, 2, 9, 9), [1, 1, 1.5, 1.1], mode="linear", antialias=1))


def test_crop_applies_to_an_axis_that_keeps_its_size():
    x = np.arange(5, dtype=np.float32)
    example = resize(x, sizes=[5], roi=[0.25, 0.75], mode="linear", coordinate_transformation_mode="tf_crop_and_resize")
    assert_whole(*example, want=[1 + x / 2])


@pytest.mark.parametrize("policy", ["stretch", "not_larger", "not_smaller"])
def test_resize_keeps_the_aspect_ratio(policy):
    assert_whole(
        *resize(random(1, 2, 5, 8), sizes=[11, 4], axes=[3, 2], keep_aspect_ratio_policy=policy, mode="linear")
    )


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_crop_and_resize_extrapolates(mode):
    attributes = {"coordinate_transformation_mode": "tf_crop_and_resize", "extrapolation_value": 7.0, "mode": mode}
    assert_whole(*resize(random(1, 2, 5, 6), sizes=[1, 2, 4, 8], roi=[0, 0, -0.3, 0.2, 1, 1, 0.8, 1.3], **attributes))


@pytest.mark.parametrize(
    ("shape", "scales"),
    [((4, 5), [2, 2]), ((2, 3, 5), [1, 1, 4]), ((1, 3, 4, 2), [1, 2, 2, 1]), ((1, 2, 3, 2, 4), [1, 1, 2, 2, 2])],
)
@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_resize_at_other_ranks_and_layouts(shape, scales, mode):
    assert_whole(*resize(random(*shape), scales, mode=mode))


def test_resize_along_axes_that_the_cpu_provider_refuses():
    assert_as_specified(resize(random(2, 3, 2, 4, 3), [1.5, 2, 1, 0.5, 2], mode="cubic"))


@pytest.mark.parametrize("scales", [[1, 1, 0.7, 0.9], [1, 1, 1.05, 1.05], [1, 1, 1.05, 2]])
def test_scales_that_barely_reach_a_size(scales):
    assert_whole(*resize(random(1, 1, 10, 10), scales, mode="linear"))


@pytest.mark.parametrize("transform", TRANSFORMS)
@pytest.mark.parametrize(("shape", "width_scale"), [((1, 2, 6, 4), 0.5), ((1, 2, 2, 5), 0.5), ((1, 2, 4, 3), 2)])
def test_halving(shape, width_scale, transform):
    scales = [1, 1, 0.5, width_scale]
    assert_whole(*resize(random(*shape), scales, mode="linear", coordinate_transformation_mode=transform))


def test_a_nan_stays_near_its_place():
    x = random(1, 1, 9, 9)
    x[0, 0, 4, 4] = np.nan
    assert_whole(*resize(x, sizes=[1, 1, 14, 14], mode="linear"))


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_resizing_before_opset_11(mode):
    x = random(1, 2, 5, 6)
    assert_whole(*op("Upsample", x, scales=[1.0, 1.0, 2.0, 1.5], mode=mode, opset=7))
    assert_whole(*op("Upsample", x, const([1.0, 1.0, 2.5, 3.0]), mode=mode, opset=9))
    assert_whole(*op("Resize", x, const([1.0, 1.0, 0.6, 1.7]), mode=mode, opset=10))


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
@pytest.mark.parametrize(("shape", "scales"), [((1, 2, 4, 5), [1, 1, 2, 4]), ((1, 4, 5, 2), [1, 2, 4, 1])])
def test_interpolated_bytes(dtype, shape, scales):
    x = random(*shape, dtype=dtype, low=np.iinfo(dtype).min, high=np.iinfo(dtype).max)
    assert_whole(*resize(x, scales, mode="linear"))


def test_a_level_image_of_bytes_stays_level():
    x = np.full((1, 1, 3, 3), 255, np.uint8)
    assert_whole(*resize(x, sizes=[1, 1, 7, 11], mode="linear"), want=[np.full((1, 1, 7, 11), 255, np.uint8)])


def test_wider_interpolated_integers_stay_on_the_cpu():
    assert not assert_right(*resize(random(1, 1, 3, 3, dtype=np.int32), [1, 1, 2, 2], mode="linear")).whole


@pytest.mark.parametrize("align_corners", [0, 1])
@pytest.mark.parametrize("padding_mode", ["zeros", "border", "reflection"])
@pytest.mark.parametrize(
    ("mode", "image"), [("linear", (4, 5)), ("nearest", (4, 5)), ("cubic", (4, 5)), ("linear", (3, 2, 4))]
)
def test_grid_sample_far_outside_the_image(mode, image, padding_mode, align_corners):
    grid = random(2, *(size + 1 for size in image), len(image), low=-4, high=4) ** 3 / 16
    attributes = {"mode": mode, "padding_mode": padding_mode, "align_corners": align_corners}
    assert_whole(*op("GridSample", random(2, 3, *image), grid, **attributes))


def test_grid_sample_along_one_axis():
    assert_as_specified(op("GridSample", random(2, 3, 5), random(2, 7, 1), mode="cubic"))


def test_grid_sample_names_its_modes_differently_at_opset_16():
    assert_whole(*op("GridSample", random(1, 2, 4, 4), random(1, 3, 3, 2), mode="bicubic", opset=16))


@pytest.mark.parametrize("align_corners", [0, 1])
@pytest.mark.parametrize("size", [[2, 3, 4, 5], [2, 1, 3, 1, 4]])
def test_affine_grid(size, align_corners):
    assert_whole(*op("AffineGrid", random(2, len(size) - 2, len(size) - 1), const(size), align_corners=align_corners))


REGIONS = np.array([[0, 0, 9, 7], [3.2, 1.1, 3.6, 1.5], [-6, -5, 8, 4], [7, 6, 30, 22]], np.float32)


@pytest.mark.parametrize("mode", ["avg", "max"])
@pytest.mark.parametrize("opset", [10, 16])
def test_roi_align(mode, opset):
    attributes = {"mode": mode, "sampling_ratio": 2, "output_height": 2, "output_width": 3, "spatial_scale": 0.5}
    assert_whole(*op("RoiAlign", random(2, 3, 6, 7), REGIONS, [1, 0, 1, 0], opset=opset, **attributes))


def test_sampling_in_half_precision():
    example = op("RoiAlign", random(2, 3, 6, 7), REGIONS, [1, 0, 1, 0], sampling_ratio=3, spatial_scale=0.3)
    assert_whole(*example, Precision="fp16", tolerance=1e-2)
    far = op("RoiAlign", random(1, 1, 4, 3001), [[2101.3, 0, 2110, 3]], [0], output_width=3)
    assert_whole(*far, Precision="fp16", tolerance=1e-2)
    wide = op("GridSample", random(1, 2, 3, 5001), random(1, 4, 4, 2) / 2)
    assert_whole(*wide, Precision="fp16", tolerance=1e-2)


@pytest.mark.parametrize("model_format", FORMATS)
@pytest.mark.parametrize("opset", [10, 16])
@pytest.mark.parametrize("bins", [{}, {"output_height": 3, "output_width": 7, "spatial_scale": 0.7}])
def test_adaptive_roi_align(bins, opset, model_format):
    example = op("RoiAlign", random(2, 3, 6, 7), REGIONS, [1, 0, 1, 0], opset=opset, **bins)
    assert_whole(*example, ModelFormat=model_format)


def test_an_adaptive_maximum_stays_on_the_cpu():
    assert not assert_right(*op("RoiAlign", random(2, 3, 6, 7), REGIONS, [1, 0, 1, 0], mode="max")).whole


@pytest.mark.parametrize("model_format", FORMATS)
@pytest.mark.parametrize(("bins", "scale"), [([1, 1], 1.0), ([2, 3], 0.5), ([7, 4], 0.8)])
def test_max_roi_pool(bins, scale, model_format):
    regions = np.hstack([np.float32([[1], [0], [1], [0]]), REGIONS])
    example = op("MaxRoiPool", random(2, 3, 8, 11) - 3, regions, pooled_shape=bins, spatial_scale=scale)
    assert_whole(*example, ModelFormat=model_format)


def test_max_pool_with_channels_last():
    x = random(2, 5, 6, 3, dtype=np.uint8, high=256)
    assert_whole(*op("NhwcMaxPool", x, domain="com.microsoft", kernel_shape=[2, 3], pads=[1, 0, 0, 2], strides=[2, 1]))


@pytest.mark.parametrize(
    ("op_type", "attributes"),
    [
        ("Affine", {"alpha": 2.0, "beta": -1.0}),
        ("Crop", {"border": [1, 0, 2, 1]}),
        ("Crop", {"border": [1, 2, 0, 0], "scale": [2, 3]}),
        ("ImageScaler", {"scale": 0.5, "bias": [1.0, -2.0]}),
        ("MeanVarianceNormalization", {}),
        ("MeanVarianceNormalization", {"across_channels": 1, "normalize_variance": 0}),
        ("ParametricSoftplus", {"alpha": 2.0, "beta": 0.5}),
        ("Scale", {"scale": 3.0}),
        ("ScaledTanh", {"alpha": 2.0, "beta": 0.5}),
        ("ThresholdedRelu", {"alpha": 0.3}),
    ],
)
def test_experimental_operators(op_type, attributes):
    assert_whole(*op(op_type, random(1, 2, 5, 6), opset=8, **attributes))


def test_deform_conv():
    attributes = {"group": 2, "offset_group": 2, "strides": [2, 1], "dilations": [1, 2], "pads": [1, 0, 1, 1]}
    operands = random(2, 4, 5, 6), const(random(6, 2, 3, 2)), random(2, 24, 3, 5), const(random(6)), random(2, 12, 3, 5)
    assert_as_specified(op("DeformConv", *operands, **attributes))


EVERYWHERE = {
    "conv1d": op("Conv", random(1, 2, 6), const(random(3, 2, 2))),
    "transpose": op("ConvTranspose", random(1, 2, 3, 3), const(random(2, 1, 2, 2)), strides=[2, 2], pads=[1, 0, 0, 1]),
    "indices": op("MaxPool", random(1, 2, 5, 5), outputs=2, kernel_shape=[2, 2], pads=[1, 1, 0, 0]),
    "bilinear": resize(random(1, 2, 3, 3), [1, 1, 2, 2], mode="linear"),
    "cubic": resize(random(1, 2, 3, 3), sizes=[1, 2, 5, 4], mode="cubic"),
    "grid": op("GridSample", random(1, 2, 4, 4), random(1, 3, 3, 2)),
}


@pytest.mark.parametrize("name", EVERYWHERE)
@pytest.mark.parametrize("options", CONFIGURATIONS)
def test_every_format(name, options):
    assert_whole(*EVERYWHERE[name], **options)
