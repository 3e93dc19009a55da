/* GridSample, AffineGrid and DeformConv. */
#include "lower/ops/image/sampler.h"
#include "lower/ops/image/window.h"

#include <inttypes.h>

/* From [-1, 1] to pixels. */
static om_value unnormalised(om_graph *g, om_value x, om_size size, bool align_corners)
{
    om_value half_span = om_times(g, om_size_value(g, OM_F32, om_size_sub(size, align_corners)), 0.5);
    return om_plus(g, om_mul(g, om_plus(g, x, 1), half_span), align_corners ? 0 : -0.5);
}

static void lower_grid_sample(om_graph *g, const om_node *n)
{
    static const char *const old_modes[] = {"bilinear", "nearest", "bicubic", NULL};
    static const char *const modes[] = {"linear", "nearest", "cubic", NULL};
    static const char *const paddings[] = {"zeros", "border", "reflection", NULL};
    om_interpolation mode = (om_interpolation)om_attr_choice(g, n, "mode", n->opset < 20 ? old_modes : modes);
    om_outside outside = (om_outside)om_attr_choice(g, n, "padding_mode", paddings);
    bool align_corners = om_attr_flag(g, n, "align_corners");
    om_value x = om_ranked_input(g, n, 0, 3, OM_MAX_RANK), grid = om_ranked_input(g, n, 1, om_rank(x), om_rank(x));
    int rank = om_rank(x) - 2;
    if (!OM_REQUIRE(g, om_require_eq(om_size_of(grid, 0), om_size_of(x, 0)) && om_dim(grid, -1) == rank,
                    "a grid of %s does not give each image of %s points with %d coordinates", om_value_spell(grid).text,
                    om_value_spell(x).text, rank))
        return;

    om_sampler s = om_sampler_of(g, x, OM_ADD);
    om_value points = om_fold_to_3d(g, om_as_f32(g, grid), 1, rank + 1);
    for (int i = 0; i < rank; i++) {
        om_value coordinate = om_squeeze(g, om_narrow(g, points, 2, rank - 1 - i, 1), 2);
        om_taps t = om_taps_at(g, unnormalised(g, coordinate, s.sizes.at[i], align_corners), mode);
        s.axes[i] = om_confine_taps(g, t, s.sizes.at[i], outside, align_corners);
    }
    om_value y = om_blend(g, &s, 0, om_along(g, om_iota(g, OM_I32, om_size_of(x, 0)), 0, 2));
    om_sizes shape = om_sizes_join(om_sizes_part(om_sizes_of(x), 0, 2), om_sizes_part(om_sizes_of(grid), 1, rank + 1));
    om_set_output(g, n, 0, om_reshape(g, om_swap_axes(g, y, 1, 2), shape));
}

/* theta times the homogeneous coordinates of every point, as a sum of one broadcast term for each axis. A lone
 * point that is aligned to both corners lies at 1, as in ONNX Runtime. */
static void lower_affine_grid(om_graph *g, const om_node *n)
{
    om_value theta = om_ranked_input(g, n, 0, 3, 3);
    om_sizes size = om_input_sizes(g, n, 1);
    int rank = size.count - 2;
    if (!OM_REQUIRE(
            g, (rank == 2 || rank == 3) && om_require_all_eq(om_sizes_of(theta), OM_SIZES(size.at[0], rank, rank + 1)),
            "theta is %s, which does not transform images of shape %s", om_value_spell(theta).text,
            om_sizes_spell(size).text))
        return;
    om_sizes column = om_sizes_fill(rank + 2, 1);
    column.at[0] = size.at[0];
    column.at[rank + 1] = om_fixed(rank);
    om_value wide = om_as_f32(g, theta), grid = om_reshape(g, om_narrow(g, wide, 2, rank, 1), column);
    for (int i = 0; i < rank; i++) {
        om_size count = size.at[2 + i];
        if (!OM_REQUIRE(g, om_require_le(0, count), "the size %s has a negative dimension", om_sizes_spell(size).text))
            return;
        bool aligned = om_attr_flag(g, n, "align_corners");
        om_size lone = aligned ? om_size_at_most(count, 1) : om_fixed(0);
        om_value twice = om_plus_size(g, om_progression(g, count, !aligned, 2), om_size_mul(2, lone));
        om_value places =
            om_plus(g, om_binary_size(g, OM_REAL_DIV, twice, om_size_max(om_size_sub(count, aligned), 1)), -1);
        om_value slope = om_reshape(g, om_narrow(g, wide, 2, rank - 1 - i, 1), column);
        grid = om_add(g, grid, om_mul(g, slope, om_along(g, places, 1 + i, rank + 2)));
    }
    om_set_output(g, n, 0, om_cast(g, grid, om_dtype_of(theta)));
}

/* Where each element of the kernel lies along one axis at each output, as [kernel elements, outputs]. */
static om_value undeformed(om_graph *g, const om_sliding *w, om_sizes out, int axis)
{
    om_value element = om_progression(g, w->kernel.at[axis], 0, (double)w->window.dilations.at[axis]);
    om_value origin = om_progression(g, out.at[axis], 0, (double)w->window.strides.at[axis]);
    origin = om_plus_size(g, origin, om_size_sub(0, om_pad_before(w, axis)));
    element = om_reshape(g, om_broadcast(g, om_along(g, element, axis, out.count), w->kernel), OM_INTS(-1, 1));
    return om_add(
        g, element,
        om_reshape(g, om_broadcast(g, om_along(g, origin, axis, out.count), out), OM_SIZES(om_sizes_product(out))));
}

/* Samples what each element of the kernel sees into channels of their own, which a pointwise convolution mixes. Each
 * group of offsets counts as an image. */
static void lower_deform_conv(om_graph *g, const om_node *n)
{
    om_value x = om_ranked_input(g, n, 0, 3, OM_MAX_RANK), weight = om_ranked_input(g, n, 1, om_rank(x), om_rank(x));
    om_sizes image = om_sizes_from(x, 2), out = {0};
    om_sliding w = om_slide_over(g, n, om_dims_from(weight, 2), image);
    for (int i = 0; i < image.count; i++)
        om_sizes_push(&out, om_window_count(&w, i, image.at[i]));
    int64_t channels = om_dim(x, 1), sets = om_attr_size(g, n, "offset_group", 1), area = om_ints_product(w.kernel);
    om_size batch = om_size_of(x, 0), images = om_size_mul(batch, sets), outputs = om_sizes_product(out);
    if (!OM_REQUIRE(g, channels % sets == 0 && area <= OM_MAX_ELEMENTS / sets,
                    "%" PRId64 " channels do not make %" PRId64 " offset groups", channels, sets))
        return;
    om_value offsets = om_required_input(g, n, 2, om_sizes_join(OM_SIZES(batch, sets * area * image.count), out));
    om_value mask = om_shaped_input(g, n, 4, om_sizes_join(OM_SIZES(batch, sets * area), out));
    if (om_failed(g))
        return;

    om_sampler s = om_sampler_of(g, om_reshape(g, x, om_sizes_join(OM_SIZES(images, channels / sets), image)), OM_ADD);
    offsets = om_reshape(g, om_as_f32(g, offsets), OM_SIZES(images, area, image.count, outputs));
    for (int i = 0; i < image.count; i++) {
        om_value offset = om_squeeze(g, om_narrow(g, offsets, 2, i, 1), 2);
        om_taps t = om_taps_at(g, om_add(g, offset, undeformed(g, &w, out, i)), OM_TAP_LINEAR);
        s.axes[i] = om_confine_taps(g, t, image.at[i], OM_OUTSIDE_ZEROS, false);
    }
    om_value seen = om_move_axis(g, om_blend(g, &s, 0, om_along(g, om_iota(g, OM_I32, images), 0, 3)), -1, 1);
    if (mask)
        seen = om_mul(g, seen, om_reshape(g, mask, OM_SIZES(images, 1, area, outputs)));
    seen = om_reshape(g, seen, OM_SIZES(batch, channels * area, outputs));
    om_value mixer = om_fold_to_3d(g, weight, 1, om_rank(weight)), bias = om_optional_input(g, n, 3);
    om_value y = om_conv(g, OM_CONV, seen, mixer, bias, &(om_window){0}, om_attr_size(g, n, "group", 1));
    om_set_output(g, n, 0, om_reshape(g, y, om_sizes_join(OM_SIZES(batch, om_size_of(weight, 0)), out)));
}

const om_onnx_op om_sample_ops[] = {
    {"AffineGrid", 20, lower_affine_grid, .dtypes = OM_FLOATS, .known = OM_OPERAND(1), .inputs = 2,
     .attributes = "align_corners"},
    {"DeformConv", 19, lower_deform_conv, .dtypes = OM_FLOATS, .inputs = 5,
     .attributes = "dilations group kernel_shape offset_group pads strides"},
    {"GridSample", 16, lower_grid_sample, .dtypes = OM_FLOATS, .inputs = 2,
     .attributes = "align_corners mode padding_mode"},
    {"GridSample", 1, lower_grid_sample, .domain = OM_MICROSOFT, .dtypes = OM_FLOATS, .inputs = 2,
     .attributes = "align_corners mode padding_mode"},
    {0},
};
