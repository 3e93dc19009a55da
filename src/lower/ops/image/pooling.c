/* Pools. What Core ML's pools lack (dilation, indices, more than three spatial axes) is built one axis at a time from
 * strided slices, a slice for each element of the kernel along that axis. */
#include "lower/ops/image/window.h"

#include <math.h>

typedef struct pool {
    om_sliding given;   /* with the node's padding */
    om_sliding reached; /* with the further padding that ceil_mode's last window reaches into */
    om_sizes out;       /* the spatial sizes of the result */
    bool native;        /* Core ML's pools can do it */
} pool;

/* Division truncates, so a kernel that overhangs by less than a stride has one window, as in ONNX Runtime. With
 * `round_up` a last window may reach past the padding, but none starts in it. */
static om_size count_windows(const om_sliding *s, int axis, om_size size, bool round_up)
{
    int64_t stride = s->window.strides.at[axis];
    om_size room = om_size_sub(om_padded_size(s, axis, size), om_dilated(s, axis));
    if (!om_assume_le(1 - stride, room))
        return om_size_add(om_size_ceil_div(room, stride), 1);
    om_size last_start = om_size_sub(om_size_add(om_pad_before(s, axis), size), 1);
    room = round_up ? om_size_min(om_size_add(room, stride - 1), last_start) : om_size_max(room, 0);
    return om_size_add(om_size_div(room, stride), 1);
}

/* Where the padding that the last window needs varies with the size, the most that it may need serves all sizes. */
static om_size padding_reached(const om_sliding *s, int axis, om_size size, om_size count)
{
    om_size before = om_pad_before(s, axis);
    om_size needed = om_size_sub(om_window_cover(s, axis, count), om_size_add(before, size));
    needed = om_size_max(needed, om_pad_after(s, axis));
    om_sliding widest = *s;
    om_set_pads(&widest, axis, before, om_fixed(OM_MIN(om_size_high(needed), om_dilated(s, axis) - 1)));
    return om_varies(needed) && om_same(om_window_count(&widest, axis, size), count) ? om_pad_after(&widest, axis)
                                                                                     : needed;
}

static pool read_pool(om_graph *g, const om_node *n, om_value x)
{
    om_sizes image = om_sizes_from(x, 2);
    if (om_rank(x) < 3)
        om_fail(g, OM_INVALID, "the image is %s, but its rank must be at least 3", om_value_spell(x).text);
    om_sliding s = om_slide_over(g, n, om_attr_ints(g, n, "kernel_shape", (om_ints){0}), image);
    pool p = {.given = s, .reached = s, .native = image.count <= 3};
    bool round_up = om_attr_flag(g, n, "ceil_mode"), same = s.auto_pad == OM_SAME_UPPER || s.auto_pad == OM_SAME_LOWER;
    for (int i = 0; i < image.count; i++) {
        om_size size = image.at[i], before = om_pad_before(&s, i);
        bool fitted = same && om_varies(size); /* the padding was made for just so many windows */
        om_size count = fitted ? om_size_ceil_div(size, s.window.strides.at[i]) : count_windows(&s, i, size, round_up);
        if (!om_require_le(0, count))
            om_fail(g, OM_INVALID, "the kernel %s does not fit the padded image %s", om_ints_spell(s.kernel).text,
                    om_value_spell(x).text);
        if (!om_require_le(om_size_max(before, om_pad_after(&s, i)), om_dilated(&s, i) - 1))
            om_fail(g, OM_INVALID, "the pads must be smaller than the kernel %s", om_ints_spell(s.kernel).text);
        if (!fitted)
            om_set_pads(&p.reached, i, before, padding_reached(&s, i, size, count));
        om_sizes_push(&p.out, count);
        p.native = p.native && s.window.dilations.at[i] == 1 && om_assume_le(1, count);
    }
    return p;
}

static om_value pad_for_windows(om_graph *g, const pool *p, om_value x, int axis, double constant)
{
    return om_pad_axis(g, x, 2 + axis, om_pad_before(&p->reached, axis), om_pad_after(&p->reached, axis), constant);
}

/* Element `k` of every window along a spatial axis. */
static om_value tap(om_graph *g, const pool *p, om_value padded, int axis, int64_t k)
{
    const om_window *w = &p->given.window;
    int64_t first = k * w->dilations.at[axis];
    return om_slice_axis(g, padded, 2 + axis, first, p->out.at[axis], w->strides.at[axis]);
}

static om_value combine_taps(om_graph *g, const pool *p, om_value x, om_kind kind, double identity)
{
    for (int i = 0; i < p->out.count && om_may_unroll(g, p->given.kernel.at[i], "kernel elements"); i++) {
        om_value padded = pad_for_windows(g, p, x, i, identity);
        x = tap(g, p, padded, i, 0);
        for (int64_t k = 1; k < p->given.kernel.at[i]; k++)
            x = om_binary(g, kind, x, tap(g, p, padded, i, k));
    }
    return x;
}

static om_value native_pool(om_graph *g, const pool *p, om_value x, om_kind kind, bool exclude_padding)
{
    om_window window = {.strides = p->reached.window.strides, .pad = p->reached.window.pad};
    return om_pooling(g, kind, x, p->reached.kernel, &window, exclude_padding);
}

/* The position of each element within its channel, as [1, 1, spatial...]. */
static om_value positions(om_graph *g, om_sizes image, bool column_major)
{
    om_ints order = {0};
    om_sizes shape = {0};
    for (int i = 0; i < image.count; i++) {
        om_push(&order, column_major ? image.count - 1 - i : i);
        om_sizes_push(&shape, image.at[order.at[i]]);
    }
    om_value counted = om_reshape(g, om_iota(g, OM_I64, om_sizes_product(image)), shape);
    return om_with_rank(g, om_transpose(g, counted, order), image.count + 2);
}

/* Going from the last axis to the first, and letting only a greater element win, finds each window's first maximum. */
static om_value indices_of_maxima(om_graph *g, const pool *p, om_value x, bool column_major)
{
    om_sizes image = om_sizes_from(x, 2),
             channels = om_sizes_join(om_sizes_part(om_sizes_of(x), 0, 2), om_sizes_fill(image.count, 1));
    om_value where = positions(g, image, column_major);
    for (int i = image.count - 1; i >= 0 && om_may_unroll(g, p->given.kernel.at[i], "kernel elements"); i--) {
        om_value values = pad_for_windows(g, p, x, i, -INFINITY), places = pad_for_windows(g, p, where, i, 0);
        x = tap(g, p, values, i, 0);
        where = tap(g, p, places, i, 0);
        for (int64_t k = 1; k < p->given.kernel.at[i]; k++) {
            om_value rival = tap(g, p, values, i, k), wins = om_binary(g, OM_GREATER, rival, x);
            where = om_select(g, wins, tap(g, p, places, i, k), where);
            x = om_binary(g, OM_MAXIMUM, x, rival);
        }
    }
    om_value channel = om_reshape(g, om_iota(g, OM_I64, om_sizes_product(channels)), channels);
    return om_add(g, where, om_binary_size(g, OM_MUL, channel, om_sizes_product(image)));
}

enum { CHANNELS_FIRST = 1, CHANNELS_LAST = -1 };

static void lower_max_pool(om_graph *g, const om_node *n)
{
    om_value input = om_input(g, n, 0), x = om_is_float(om_dtype_of(input)) ? input : om_as_f32(g, input);
    x = om_rank(x) > 2 ? om_move_axis(g, x, n->variant, 1) : x;
    pool p = read_pool(g, n, x);
    if (om_failed(g))
        return;
    om_value y = p.native ? native_pool(g, &p, x, OM_MAX_POOL, false) : combine_taps(g, &p, x, OM_MAXIMUM, -INFINITY);
    om_set_output(g, n, 0, om_cast(g, om_move_axis(g, y, 1, n->variant), om_dtype_of(input)));
    if (om_wants_output(n, 1))
        om_set_output(g, n, 1, indices_of_maxima(g, &p, x, om_attr_flag(g, n, "storage_order")));
}

static om_value window_sums(om_graph *g, const pool *p, om_value x)
{
    if (!p->native)
        return combine_taps(g, p, x, OM_ADD, 0);
    return om_times(g, native_pool(g, p, x, OM_AVG_POOL, false), (double)om_ints_product(p->given.kernel));
}

om_value om_average_pool_layer(om_graph *g, const om_node *n, om_value x)
{
    pool p = read_pool(g, n, x);
    bool count_pads = om_attr_flag(g, n, "count_include_pad");
    if (om_failed(g))
        return x;
    if (p.native && (!count_pads || om_all_same(p.given.window.pad, p.reached.window.pad)))
        return native_pool(g, &p, x, OM_AVG_POOL, !count_pads);

    /* The divisors are the same sums over ones. What only ceil_mode reaches is never counted. */
    om_value ones = om_fill(g, om_dtype_of(x), om_sizes_join(OM_SIZES(1, 1), om_sizes_from(x, 2)), 1);
    pool counting = p;
    if (count_pads) {
        ones = om_pad(g, ones, om_sizes_join(om_sizes_fill(4, 0), p.given.window.pad), OM_PAD_CONSTANT, 1);
        for (int i = 0; i < p.out.count; i++)
            om_set_pads(&counting.reached, i, om_fixed(0),
                        om_size_sub(om_pad_after(&p.reached, i), om_pad_after(&p.given, i)));
    }
    om_value counts = om_binary_scalar(g, OM_MAXIMUM, window_sums(g, &counting, ones), 1);
    return om_div(g, window_sums(g, &p, x), counts);
}

static void lower_average_pool(om_graph *g, const om_node *n)
{
    om_set_output(g, n, 0, om_average_pool_layer(g, n, om_input(g, n, 0)));
}

static void lower_global_pool(om_graph *g, const om_node *n)
{
    om_value x = om_ranked_input(g, n, 0, 2, OM_MAX_RANK);
    om_set_output(g, n, 0, om_reduce(g, (om_kind)n->variant, x, om_axes_from(x, 2), true));
}

enum { WINDOWED, GLOBAL };

static void lower_lp_pool(om_graph *g, const om_node *n)
{
    om_value x = om_ranked_input(g, n, 0, 2, OM_MAX_RANK), wide = om_as_f32(g, x), sums;
    double order = (double)om_attr_size(g, n, "p", 2);
    om_value powers =
        order == 2 ? om_mul(g, wide, wide) : om_binary_scalar(g, OM_POW, om_unary(g, OM_ABS, wide), order);
    if (n->variant == GLOBAL) {
        sums = om_reduce(g, OM_REDUCE_SUM, powers, om_axes_from(x, 2), true);
    } else {
        pool p = read_pool(g, n, x);
        sums = window_sums(g, &p, powers);
    }
    om_value y = order == 2 ? om_unary(g, OM_SQRT, sums) : om_binary_scalar(g, OM_POW, sums, 1 / order);
    om_set_output(g, n, 0, om_cast(g, y, om_dtype_of(x)));
}

/* The indices address the result even when `output_shape` enlarges it, as in ONNX Runtime and PyTorch. */
static void lower_max_unpool(om_graph *g, const om_node *n)
{
    om_value x = om_ranked_input(g, n, 0, 3, OM_MAX_RANK), indices = om_input(g, n, 1);
    om_sizes image = om_sizes_from(x, 2), shape = om_sizes_part(om_sizes_of(x), 0, 2);
    om_sliding s = om_read_sliding(g, n, om_attr_ints(g, n, "kernel_shape", (om_ints){0}), image.count);
    for (int i = 0; i < image.count; i++)
        om_sizes_push(&shape, om_size_sub(om_window_cover(&s, i, image.at[i]), om_padded_size(&s, i, om_fixed(0))));
    if (om_has_input(n, 2))
        shape = om_input_sizes(g, n, 2);
    om_sizes flat = OM_SIZES(om_total(x));
    om_value zeros = om_reshape(g, om_fill(g, om_dtype_of(x), shape, 0), OM_SIZES(-1));
    om_value places = om_reshape(g, indices, flat);
    om_value y = om_scatter(g, zeros, places, om_reshape(g, x, flat), 0, OM_SCATTER_UPDATE);
    om_set_output(g, n, 0, om_reshape(g, y, shape));
}

const om_onnx_op om_pooling_ops[] = {
    {"AveragePool", 1, lower_average_pool, .dtypes = OM_FLOATS, .inputs = 1,
     .attributes = "auto_pad ceil_mode count_include_pad dilations kernel_shape pads strides"},
    {"GlobalAveragePool", 1, lower_global_pool, OM_REDUCE_MEAN, .dtypes = OM_FLOATS, .inputs = 1},
    {"GlobalLpPool", 2, lower_lp_pool, GLOBAL, .dtypes = OM_FLOATS, .inputs = 1, .attributes = "p"},
    {"GlobalMaxPool", 1, lower_global_pool, OM_REDUCE_MAX, .dtypes = OM_FLOATS, .inputs = 1},
    {"LpPool", 2, lower_lp_pool, WINDOWED, .dtypes = OM_FLOATS, .inputs = 1,
     .attributes = "auto_pad ceil_mode dilations kernel_shape p pads strides"},
    {"MaxPool", 1, lower_max_pool, CHANNELS_FIRST, .dtypes = OM_FLOATS | OM_BYTES, .result = om_yields_with_indices,
     .inputs = 1, .outputs = 2, .attributes = "auto_pad ceil_mode dilations kernel_shape pads storage_order strides"},
    {"MaxUnpool", 9, lower_max_unpool, .dtypes = OM_FLOATS, .known = OM_OPERAND(2), .indices = OM_OPERAND(1),
     .inputs = 3, .attributes = "kernel_shape pads strides"},
    {"NhwcMaxPool", 1, lower_max_pool, CHANNELS_LAST, OM_MICROSOFT, OM_BYTES, .inputs = 1,
     .attributes = "auto_pad ceil_mode dilations kernel_shape pads strides"},
    {0},
};
