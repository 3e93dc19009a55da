/* RoiAlign and MaxRoiPool. Axis 0 is the height and axis 1 the width, while a region lists x before y. */
#include "lower/ops/image/sampler.h"
#include "lower/ops/layers/layers.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

/* Where each region lies along one axis, in pixels, as [regions, 1, 1]. */
typedef struct span {
    om_value start, length;
} span;

/* A corner's coordinate along `axis`; `corner` is 0 or 1. */
static om_value coordinate(om_graph *g, const om_node *n, om_value regions, int corner, int axis)
{
    om_value given = om_unsqueeze(g, om_narrow(g, om_as_f32(g, regions), 1, 2 * corner + 1 - axis, 1), 2);
    return om_times(g, given, om_attr_real(g, n, "spatial_scale", 1));
}

static om_value within_image(om_graph *g, om_value x, om_size size)
{
    return om_clip_to_sizes(g, x, om_fixed(0), om_size_max(om_size_sub(size, 1), 0));
}

/* ---- RoiAlign ---- */

static span aligned_span(om_graph *g, const om_node *n, om_value regions, int axis)
{
    static const char *const transforms[] = {"half_pixel", "output_half_pixel", NULL};
    bool half_pixel = n->opset >= 16 && om_attr_choice(g, n, "coordinate_transformation_mode", transforms) == 0;
    om_value start = om_plus(g, coordinate(g, n, regions, 0, axis), half_pixel ? -0.5 : 0);
    om_value length = om_sub(g, om_plus(g, coordinate(g, n, regions, 1, axis), half_pixel ? -0.5 : 0), start);
    return (span){start, half_pixel ? length : om_binary_scalar(g, OM_MAXIMUM, length, 1)};
}

static int64_t bin_count(om_graph *g, const om_node *n, int axis)
{
    return om_attr_size(g, n, axis == 0 ? "output_height" : "output_width", 1);
}

/* A sample further outside the image is 0. */
static om_value is_in_reach(om_graph *g, om_value x, om_size size)
{
    om_value from_start = om_binary_scalar(g, OM_GREATER_EQUAL, x, -1);
    return om_binary(g, OM_LOGICAL_AND, from_start, om_binary_size(g, OM_LESS_EQUAL, x, size));
}

/* The taps of `count` evenly spread samples of each region along an axis, shaped [regions, rows, columns]. */
static om_taps even_taps(om_graph *g, span region, int axis, int64_t count, om_size size)
{
    om_value step = om_binary_scalar(g, OM_REAL_DIV, region.length, (double)count);
    om_value x = om_add(g, region.start, om_mul(g, step, om_along(g, om_progression(g, count, 0.5, 1), 1 + axis, 3)));
    om_value in_reach = is_in_reach(g, x, size);
    om_taps t = om_taps_at(g, within_image(g, x, size), OM_TAP_LINEAR);
    for (int k = 0; k < t.count; k++)
        t.valid[k] = in_reach;
    return om_confine_taps(g, t, size, OM_OUTSIDE_BORDER, false);
}

/* Mode max takes the greatest weighted corner, not the greatest sample, as ONNX's reference and ONNX Runtime do. */
static om_value align_evenly(om_graph *g, const om_node *n, om_value x, om_value regions, om_value images)
{
    static const char *const modes[] = {"avg", "max", NULL};
    bool average = om_attr_choice(g, n, "mode", modes) == 0;
    int64_t samples = om_attr_size(g, n, "sampling_ratio", 0);
    om_sampler s = om_sampler_of(g, x, average ? OM_ADD : OM_MAXIMUM);
    for (int i = 0; i < 2; i++) {
        int64_t count = bin_count(g, n, i) * samples;
        s.axes[i] = even_taps(g, aligned_span(g, n, regions, i), i, count, s.sizes.at[i]);
    }
    om_value points = om_move_axis(g, om_blend(g, &s, 0, om_along(g, images, 0, 3)), -1, 1);
    om_window bin = {.strides = OM_INTS(samples, samples)};
    return om_pooling(g, average ? OM_AVG_POOL : OM_MAX_POOL, points, bin.strides, &bin, false);
}

/* Each pixel's share in the mean of each bin along an axis, as [regions, bins, size]. A bin has a sample for each pixel
 * or part of one that it spans, so however many there are, they lie more than half a pixel apart, and those that touch
 * one pixel are among NEARBY neighbours. */
static om_value adaptive_weights(om_graph *g, span region, int64_t bins, om_size size)
{
    enum { NEARBY = 6 };
    om_value width = om_binary_scalar(g, OM_REAL_DIV, om_unsqueeze(g, region.length, 3), (double)bins);
    om_value samples = om_unary(g, OM_CEIL, width), divisor = om_binary_scalar(g, OM_MAXIMUM, samples, 1);
    om_value step = om_div(g, width, divisor), offset = om_mul(g, om_along(g, om_iota(g, OM_F32, bins), 1, 4), width);
    om_value start = om_add(g, om_unsqueeze(g, region.start, 3), offset);
    om_value pixel = om_along(g, om_iota(g, OM_F32, size), 2, 4), ahead = om_sub(g, om_plus(g, pixel, -1), start);

    om_value first = om_plus(g, om_div(g, ahead, om_binary_scalar(g, OM_MAXIMUM, step, 0.5)), -0.5);
    first = om_binary_scalar(g, OM_MAXIMUM, om_unary(g, OM_FLOOR, first), 0);
    om_value sample = om_add(g, first, om_iota(g, OM_F32, NEARBY));
    om_value x = om_add(g, start, om_mul(g, om_plus(g, sample, 0.5), step)),
             exists = om_binary(g, OM_LESS, sample, samples);
    /* By way of a floor, which keeps the coordinates out of float16. */
    om_value inside = within_image(g, x, size), below = om_unary(g, OM_FLOOR, inside), rest = om_sub(g, inside, below);
    om_value distance = om_unary(g, OM_ABS, om_add(g, om_sub(g, below, pixel), rest));
    om_value share = om_div(g, om_unary(g, OM_RELU, om_plus(g, om_neg(g, distance), 1)), divisor);
    share = om_zero_unless(g, om_binary(g, OM_LOGICAL_AND, exists, is_in_reach(g, x, size)), share);
    return om_reduce(g, OM_REDUCE_SUM, share, OM_INTS(3), false);
}

/* rows [regions, bins, N * H] times x [N * H, C * W] times columns [regions, bins, W], as [regions, bins, C, bins]. A
 * fixed number of regions is taken in parts, since the first product holds whole rows of the image. */
static om_value weigh_both_axes(om_graph *g, om_value rows, om_value x, om_value columns, om_size channels)
{
    enum { PART_ELEMENTS = 1 << 24, MOST_PARTS = 256 };
    om_size count = om_size_of(rows, 0), bins = om_size_of(rows, 1), width = om_size_of(columns, 2);
    int64_t most = om_size_high(count), per_region = om_size_high(om_size_mul(bins, om_size_of(x, 1)));
    int64_t part = om_varies(count) ? most : OM_MAX(PART_ELEMENTS / per_region, om_ceil_div(most, MOST_PARTS));
    om_value parts[MOST_PARTS];
    int filled = 0;
    for (int64_t done = 0; done < most; done += part) {
        om_size size = om_size_min(part, om_size_sub(count, done));
        om_value flat = om_narrow(g, rows, 0, done, size);
        flat = om_reshape(g, flat, OM_SIZES(om_size_mul(size, bins), om_size_of(x, 0)));
        om_value lines = om_reshape(g, om_matmul(g, flat, x), OM_SIZES(size, om_size_mul(bins, channels), width));
        parts[filled++] = om_matmul_t(g, lines, om_narrow(g, columns, 0, done, size), false, true);
    }
    return om_reshape(g, om_concat(g, parts, filled, 0), OM_SIZES(count, bins, channels, om_size_of(columns, 1)));
}

/* Taps that take a bin's sum along `axis` from a table of running sums. A bin is the run of pixels that have weight. */
static om_taps summing_taps(om_graph *g, om_value weights, int axis)
{
    om_value touched = om_binary_scalar(g, OM_GREATER, weights, 0), pixel = om_iota(g, OM_I32, om_size_of(weights, 2));
    om_value end = om_reduce(g, OM_REDUCE_MAX, om_zero_unless(g, touched, om_plus(g, pixel, 1)), OM_INTS(2), true);
    om_value begin = om_reduce(g, OM_REDUCE_MIN, om_select(g, touched, pixel, end), OM_INTS(2), true);
    om_taps t = {.count = 2};
    for (int k = 0; k < t.count; k++) {
        t.position[k] = om_swap_axes(g, k ? end : begin, 1, 1 + axis);
        t.weight[k] = om_scalar(g, OM_F32, k ? 1 : -1);
    }
    return t;
}

/* For each bin, `infinity` if it touches an element of x that is that or NaN, and otherwise 0. */
static om_value infinite_part(om_graph *g, om_value x, const om_value *weights, om_value images, double infinity)
{
    om_value harmless = om_binary_scalar(g, infinity > 0 ? OM_LESS : OM_GREATER, x, infinity);
    om_value counts = om_cast(g, om_unary(g, OM_LOGICAL_NOT, harmless), OM_F32);
    for (int axis = 2; axis < 4; axis++)
        counts = om_cumsum(g, om_pad_axis(g, counts, axis, 1, 0, 0), axis, false, false);
    om_sampler s = om_sampler_of(g, counts, OM_ADD);
    for (int i = 0; i < 2; i++)
        s.axes[i] = summing_taps(g, weights[i], i);
    om_value found = om_binary_scalar(g, OM_GREATER, om_blend(g, &s, 0, om_along(g, images, 0, 3)), 0);
    return om_move_axis(g, om_zero_unless(g, found, om_like(g, x, infinity)), -1, 1);
}

/* With a sampling_ratio of 0 the number of samples depends on data, but their mean is still linear in the image. A
 * product would carry a NaN or an infinity to every bin, so those are taken out, and added where they belong. */
static om_value align_adaptively(om_graph *g, const om_node *n, om_value x, om_value regions, om_value images)
{
    om_sizes shape = OM_SIZES(om_total(images), om_size_of(x, 1), bin_count(g, n, 0), bin_count(g, n, 1));
    om_value weights[2];
    for (int i = 0; i < 2; i++) {
        om_value wide = adaptive_weights(g, aligned_span(g, n, regions, i), bin_count(g, n, i), om_size_of(x, 2 + i));
        weights[i] = om_cast(g, wide, om_dtype_of(x));
    }
    if (om_failed(g) || om_is_empty(x) || om_is_empty(images))
        return om_fill(g, om_dtype_of(x), shape, 0);
    om_value batch = om_along(g, om_iota(g, OM_I32, om_size_of(x, 0)), 2, 4);
    om_value is_own = om_binary(g, OM_EQUAL, batch, om_along(g, images, 0, 4));
    om_value rows = om_fold_to_3d(g, om_zero_unless(g, is_own, om_unsqueeze(g, weights[0], 2)), 1, 2);
    om_sizes matrix =
        OM_SIZES(om_size_mul(om_size_of(x, 0), om_size_of(x, 2)), om_size_mul(om_size_of(x, 1), om_size_of(x, 3)));
    om_value finite = om_zero_unless(g, om_binary_scalar(g, OM_LESS, om_unary(g, OM_ABS, x), INFINITY), x);
    om_value lines = om_reshape(g, om_swap_axes(g, finite, 1, 2), matrix);
    if (om_failed(g))
        return x;
    om_value y = om_swap_axes(g, weigh_both_axes(g, rows, lines, weights[1], om_size_of(x, 1)), 1, 2);
    y = om_add(g, y, infinite_part(g, x, weights, images, INFINITY));
    return om_add(g, y, infinite_part(g, x, weights, images, -INFINITY));
}

static bool is_adaptive(const om_node *n)
{
    return om_attr_int(NULL, n, "sampling_ratio", 0) == 0;
}

static void lower_roi_align(om_graph *g, const om_node *n)
{
    om_value x = om_ranked_input(g, n, 0, 4, 4), images = om_cast(g, om_ranked_input(g, n, 2, 1, 1), OM_I32);
    om_value regions = om_ranked_input(g, n, 1, 2, 2);
    om_size count = om_size_of(images, 0);
    if (!OM_REQUIRE(g, om_require_all_eq(om_sizes_of(regions), OM_SIZES(count, 4)),
                    "the regions are %s, but must be four coordinates for each of the %s batch indices",
                    om_value_spell(regions).text, om_size_spell(count).text))
        return;
    if (om_is_from_data(count)) { /* the room is filled with empty regions */
        regions = om_pad_axis(g, om_narrow(g, regions, 0, 0, count), 0, 0, om_size_sub(om_size_high(count), count), 0);
        images = om_pad_axis(g, images, 0, 0, om_size_sub(om_size_high(count), count), 0);
    }
    om_value y = (is_adaptive(n) ? align_adaptively : align_evenly)(g, n, x, regions, images);
    om_set_output(g, n, 0, om_narrow(g, y, 0, 0, count));
}

static const char *refuse_adaptive_maximum(const om_node *n)
{
    return is_adaptive(n) && strcmp(om_attr_string(NULL, n, "mode", "avg"), "avg") != 0
               ? "with a sampling_ratio of 0, a maximum is over a number of samples that depends on data"
               : NULL;
}

/* ---- MaxRoiPool ----
 * A window of any length is the union of two whose length is a power of two, so it is read from a table of those. */

/* Along `axis`, the maxima of the runs of 1, 2, 4, ... elements that start at each position, one level after another.
 */
static om_value maxima_of_runs(om_graph *g, om_value x, int axis)
{
    int64_t size = om_dim(x, axis);
    om_value table = x;
    for (int64_t run = 1; 2 * run <= size; run *= 2) {
        om_value later = om_pad_axis(g, om_narrow(g, x, axis, run, size - run), axis, 0, run, 0);
        x = om_binary(g, OM_MAXIMUM, x, later);
        table = om_concat2(g, table, x, axis);
    }
    return table;
}

/* Halves go away from zero, as with C's round. */
static om_value nearest_pixel(om_graph *g, om_value x)
{
    om_value magnitude = om_unary(g, OM_FLOOR, om_plus(g, om_unary(g, OM_ABS, x), 0.5));
    return om_mul(g, om_unary(g, OM_SIGN, x), magnitude);
}

static span pooled_span(om_graph *g, const om_node *n, om_value regions, int axis)
{
    om_value start = nearest_pixel(g, coordinate(g, n, regions, 0, axis));
    om_value length = om_plus(g, om_sub(g, nearest_pixel(g, coordinate(g, n, regions, 1, axis)), start), 1);
    return (span){start, om_binary_scalar(g, OM_MAXIMUM, length, 1)};
}

/* The two entries of that table that cover each bin. An empty bin is 0. */
static om_taps covering_taps(om_graph *g, span region, int axis, int64_t bins, int64_t size)
{
    om_value width = om_binary_scalar(g, OM_REAL_DIV, region.length, (double)bins), edges[2];
    for (int side = 0; side < 2; side++) {
        om_value offset = om_mul(g, om_along(g, om_progression(g, bins, side, 1), 1 + axis, 3), width);
        edges[side] =
            om_clip(g, om_add(g, om_unary(g, side ? OM_CEIL : OM_FLOOR, offset), region.start), 0, (double)size);
    }
    om_value length = om_sub(g, edges[1], edges[0]), level = om_like(g, length, 0), run = om_like(g, length, 1);
    for (int64_t power = 2; power <= size; power *= 2) {
        om_value fits = om_cast(g, om_binary_scalar(g, OM_GREATER_EQUAL, length, (double)power), OM_F32);
        level = om_add(g, level, fits);
        run = om_add(g, run, om_times(g, fits, (double)power / 2));
    }
    om_value origin = om_times(g, level, (double)size), one = om_like(g, length, 1);
    om_value filled = om_binary_scalar(g, OM_GREATER, length, 0);
    om_value starts[2] = {edges[0], om_sub(g, edges[1], run)};
    om_taps t = {2, .weight = {one, one}, .valid = {filled, filled}};
    for (int k = 0; k < t.count; k++)
        t.position[k] = om_cast(g, om_add(g, origin, within_image(g, starts[k], om_fixed(size))), OM_I32);
    return t;
}

static void lower_max_roi_pool(om_graph *g, const om_node *n)
{
    om_value x = om_ranked_input(g, n, 0, 4, 4), listed = om_ranked_input(g, n, 1, 2, 2);
    om_ints bins = om_attr_ints(g, n, "pooled_shape", (om_ints){0});
    if (!OM_REQUIRE(g, om_dim(listed, 1) == 5, "the regions are %s, but each must be an image and four coordinates",
                    om_value_spell(listed).text) ||
        !OM_REQUIRE(g, bins.count == 2, "'pooled_shape' must be a height and a width"))
        return;
    om_value regions = om_narrow(g, listed, 1, 1, 4), images = om_cast(g, om_narrow(g, listed, 1, 0, 1), OM_I32);
    om_sampler s = om_sampler_of(g, maxima_of_runs(g, maxima_of_runs(g, x, 2), 3), OM_MAXIMUM);
    for (int i = 0; i < 2; i++) {
        int64_t count = om_checked_size(g, "pooled_shape", bins.at[i]);
        s.axes[i] = covering_taps(g, pooled_span(g, n, regions, i), i, count, om_dim(x, 2 + i));
    }
    om_set_output(g, n, 0, om_move_axis(g, om_blend(g, &s, 0, om_along(g, images, 0, 3)), -1, 1));
}

const om_onnx_op om_region_ops[] = {
    {"MaxRoiPool", 1, lower_max_roi_pool, .dtypes = OM_FLOATS, .indices = OM_OPERAND(1), .inputs = 2,
     .attributes = "pooled_shape spatial_scale"},
    {"RoiAlign", 10, lower_roi_align, .dtypes = OM_FLOATS, .indices = OM_OPERAND(2), .refuse = refuse_adaptive_maximum,
     .note = "mode max needs a positive sampling_ratio", .inputs = 3,
     .attributes = "coordinate_transformation_mode mode output_height output_width sampling_ratio spatial_scale"},
    {0},
};
