/* Conv, ConvTranspose and Col2Im. */
#include "lower/ops/image/window.h"

#include <inttypes.h>

enum { MAX_SPATIAL_AXES = 3 };

static const char too_many_axes[] = "Core ML convolves over three spatial axes at most";

static const char *refuse_many_axes(const om_node *n)
{
    return om_attr_ints(NULL, n, "kernel_shape", (om_ints){0}).count > MAX_SPATIAL_AXES ? too_many_axes : NULL;
}

static om_ints kernel_of(om_graph *g, const om_node *n, om_value x, om_value weight)
{
    om_ints kernel = om_dims_from(weight, 2), declared = om_attr_ints(g, n, "kernel_shape", kernel);
    if (om_rank(x) < 3 || om_rank(x) != om_rank(weight))
        om_fail(g, OM_INVALID, "the image is %s and the weight %s, but they must have the same rank, of 3 or more",
                om_value_spell(x).text, om_value_spell(weight).text);
    else if (!om_ints_equal(kernel, declared))
        om_fail(g, OM_INVALID, "'kernel_shape' is %s, but the weight is %s", om_ints_spell(declared).text,
                om_value_spell(weight).text);
    else if (kernel.count > MAX_SPATIAL_AXES)
        om_fail(g, OM_UNSUPPORTED, "%s", too_many_axes);
    return kernel;
}

om_value om_conv_layer(om_graph *g, const om_node *n, om_value x, om_value weight, om_value bias)
{
    om_sliding s = om_slide_over(g, n, kernel_of(g, n, x, weight), om_sizes_from(x, 2));
    return om_conv(g, OM_CONV, x, weight, bias, &s.window, om_attr_size(g, n, "group", 1));
}

static void lower_conv(om_graph *g, const om_node *n)
{
    om_value x = om_input(g, n, 0), weight = om_input(g, n, 1);
    om_set_output(g, n, 0, om_conv_layer(g, n, x, weight, om_optional_input(g, n, 2)));
}

/* A transposed convolution whose result has the spatial `sizes`: what it lacks at the far ends is zero. */
static om_value spread(om_graph *g, om_value x, om_value weight, om_value bias, om_sliding s, int64_t groups,
                       om_sizes sizes)
{
    om_sizes zeros = om_sizes_fill(4, 0);
    bool extended = false;
    for (int i = 0; i < sizes.count; i++) {
        om_size cover = om_window_cover(&s, i, om_size_of(x, 2 + i));
        om_size surplus = om_size_sub(cover, om_size_add(om_pad_before(&s, i), sizes.at[i]));
        om_set_pads(&s, i, om_pad_before(&s, i), om_size_max(surplus, 0));
        zeros = om_sizes_join(zeros, OM_SIZES(0, om_size_sub(om_pad_after(&s, i), surplus)));
        extended = extended || !om_surely_le(0, surplus);
    }
    if (!extended)
        return om_conv(g, OM_CONV_TRANSPOSE, x, weight, bias, &s.window, groups);

    om_window uncropped = {.strides = s.window.strides, .dilations = s.window.dilations};
    om_value y =
        om_pad(g, om_conv(g, OM_CONV_TRANSPOSE, x, weight, NULL, &uncropped, groups), zeros, OM_PAD_CONSTANT, 0);
    for (int i = 0; i < sizes.count; i++)
        y = om_narrow(g, y, 2 + i, om_pad_before(&s, i), sizes.at[i]);
    return bias ? om_add(g, y, om_per_channel(g, bias, om_rank(y))) : y;
}

static void lower_conv_transpose(om_graph *g, const om_node *n)
{
    om_value x = om_input(g, n, 0), weight = om_input(g, n, 1);
    om_sizes image = om_sizes_from(x, 2), sizes = {0};
    om_sliding s = om_read_sliding(g, n, kernel_of(g, n, x, weight), image.count);
    om_ints extra = om_attr_counts(g, n, "output_padding", image.count, 0);
    om_ints wanted = om_attr_ints(g, n, "output_shape", (om_ints){0});
    if (wanted.count == om_rank(x))
        wanted = om_ints_part(wanted, 2, wanted.count);
    if (!OM_REQUIRE(g, wanted.count == 0 || wanted.count == image.count,
                    "'output_shape' is %s, but the image has %d spatial axes", om_ints_spell(wanted).text, image.count))
        return;

    for (int i = 0; i < image.count; i++) {
        om_size full = om_size_add(om_window_cover(&s, i, image.at[i]), extra.at[i]);
        om_size size = om_fixed(wanted.count ? om_checked_size(g, "output_shape", wanted.at[i]) : 0);
        if (wanted.count)
            om_share_pads(&s, i, om_size_max(om_size_sub(full, size), 0));
        else if (s.auto_pad == OM_SAME_UPPER || s.auto_pad == OM_SAME_LOWER)
            om_share_pads(&s, i, om_size_max(om_size_sub(full, om_size_mul(image.at[i], s.window.strides.at[i])), 0));
        if (!wanted.count)
            size = om_size_sub(full, om_padded_size(&s, i, om_fixed(0)));
        if (!OM_REQUIRE(g, om_require_le(1, size), "the pads leave nothing of spatial axis %d", i))
            return;
        om_sizes_push(&sizes, size);
    }
    int64_t groups = om_attr_size(g, n, "group", 1);
    om_value bias = om_shaped_input(g, n, 2, OM_INTS(om_dim(weight, 1) * groups));
    om_set_output(g, n, 0, spread(g, x, weight, bias, s, groups, sizes));
}

/* Adds each element at its place in the padded image. A transposed convolution would spread a NaN over its block. */
static void lower_col2im(om_graph *g, const om_node *n)
{
    om_value x = om_ranked_input(g, n, 0, 3, 3);
    om_sizes image = om_input_sizes(g, n, 1), blocks = {0};
    om_ints block = om_input_ints(g, n, 2);
    if (image.count > MAX_SPATIAL_AXES) {
        om_fail(g, OM_UNSUPPORTED, "%s", too_many_axes);
        return;
    }
    om_sliding s = om_read_sliding(g, n, block, image.count);
    for (int i = 0; i < image.count; i++)
        om_sizes_push(&blocks, om_window_count(&s, i, om_positive_size(g, "image_shape", image.at[i])));
    int64_t area = om_ints_product(s.kernel);
    om_size channels = om_size_div(om_size_of(x, 1), area);
    if (!OM_REQUIRE(
            g, om_require_all_eq(om_sizes_from(x, 1), OM_SIZES(om_size_mul(channels, area), om_sizes_product(blocks))),
            "the input is %s, which is not %s blocks of shape %s", om_value_spell(x).text, om_sizes_spell(blocks).text,
            om_ints_spell(block).text))
        return;
    om_sizes grid = om_sizes_join(block, blocks), padded = OM_SIZES(om_size_of(x, 0), channels);
    om_value places = om_scalar(g, OM_I64, 0);
    for (int i = 0; i < image.count; i++) {
        om_sizes_push(&padded, om_padded_size(&s, i, image.at[i]));
        om_value within = om_times(g, om_positions(g, OM_I64, grid, i), (double)s.window.dilations.at[i]);
        om_value origin = om_times(g, om_positions(g, OM_I64, grid, image.count + i), (double)s.window.strides.at[i]);
        om_value place = om_add(g, within, origin);
        places = om_add(g, om_binary_size(g, OM_MUL, places, padded.at[2 + i]), place);
    }
    om_value zeros = om_fold_to_3d(g, om_fill(g, om_dtype_of(x), padded, 0), 1, 2);
    om_value elements = om_reshape(g, x, OM_SIZES(om_size_of(x, 0), channels, om_total(places)));
    places = om_reshape(g, places, OM_SIZES(om_total(places)));
    om_value y = om_reshape(g, om_scatter(g, zeros, places, elements, 2, OM_SCATTER_ADD), padded);
    for (int i = 0; i < image.count; i++)
        y = om_narrow(g, y, 2 + i, om_pad_before(&s, i), image.at[i]);
    om_set_output(g, n, 0, y);
}

#define UP_TO_3D .dtypes = OM_FLOATS, .note = "one to three spatial axes"

const om_onnx_op om_convolution_ops[] = {
    {"Conv", 1, lower_conv, UP_TO_3D, .refuse = refuse_many_axes, .inputs = 3,
     .attributes = "auto_pad dilations group kernel_shape pads strides"},
    {"ConvTranspose", 1, lower_conv_transpose, UP_TO_3D, .refuse = refuse_many_axes, .inputs = 3,
     .attributes = "auto_pad dilations group kernel_shape output_padding output_shape pads strides"},
    {"Col2Im", 18, lower_col2im, UP_TO_3D, .known = OM_OPERAND(1) | OM_OPERAND(2), .inputs = 3,
     .attributes = "dilations pads strides"},
    {0},
};
