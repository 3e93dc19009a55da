/* Convolutions, pools and resizing. */
#include <math.h>

#include "coreml/compound/compound.h"

#define WINDOW(sweep) (&(om_window){(sweep).strides, (sweep).dilations, om_fixed_sizes((sweep).pad)})

/* How far the dilated kernel reaches on each spatial axis. After an error there are no axes. */
static om_ints extents_of(om_graph *g, om_value x, om_ints kernel, const om_padded_window *window)
{
    om_ints extents = {0};
    for (int i = 0; i < window->strides.count; i++)
        if (i < kernel.count && kernel.at[i] > 0 && window->strides.at[i] > 0 && window->dilations.at[i] > 0)
            om_push(&extents, (kernel.at[i] - 1) * window->dilations.at[i] + 1);
    if (extents.count != om_rank(x) - 2 || extents.count != kernel.count)
        om_fail(g, OM_INVALID, "it needs a kernel size, stride and dilation of at least 1 for each spatial axis");
    return om_failed(g) ? (om_ints){0} : extents;
}

static om_ints kernel_of(om_value weight)
{
    return om_ints_part(om_shape(weight), 2, OM_MAX_RANK);
}

static void share_padding(om_padded_window *sweep, int axis, int64_t total)
{
    total = OM_MAX(total, 0);
    int64_t before = sweep->padding == OM_PADDING_SAME ? total / 2 : total - total / 2;
    sweep->pad.at[2 * axis] = before;
    sweep->pad.at[2 * axis + 1] = total - before;
}

static om_padded_window forward_window(om_value x, om_ints extents, om_padded_window sweep)
{
    for (int i = 0; i < extents.count && sweep.padding != OM_PADDING_GIVEN; i++)
        share_padding(&sweep, i, extents.at[i] - 1 - (om_dim(x, i + 2) - 1) % sweep.strides.at[i]);
    return sweep;
}

om_value om_ml_conv(om_graph *g, om_value x, om_value weight, om_value bias, om_padded_window sweep, int64_t groups)
{
    om_padded_window window = forward_window(x, extents_of(g, x, kernel_of(weight), &sweep), sweep);
    return om_conv(g, OM_CONV, x, weight, bias, WINDOW(window), groups);
}

om_value om_ml_deconv(om_graph *g, om_value x, om_value weight, om_value bias, om_padded_window sweep, int64_t groups,
                      om_ints sizes)
{
    om_ints extents = extents_of(g, x, kernel_of(weight), &sweep);
    bool same = sweep.padding != OM_PADDING_GIVEN;
    om_ints extension = om_ints_fill(2 * om_rank(x), 0);
    for (int i = 0; i < extents.count; i++) {
        int64_t *pad = &sweep.pad.at[2 * i];
        int64_t stride = sweep.strides.at[i];
        int64_t full = (om_dim(x, i + 2) - 1) * stride + extents.at[i];
        int64_t size = same ? om_dim(x, i + 2) * stride : full - pad[0] - pad[1];
        size = i < sizes.count && sizes.at[i] > 0 ? sizes.at[i] : size;
        if (same)
            share_padding(&sweep, i, full - size);
        pad[1] = OM_MAX(full - pad[0] - size, 0);
        extension.at[2 * (i + 2) + 1] = OM_MAX(size + pad[0] - full, 0);
    }
    if (om_ints_equal(extension, om_ints_fill(extension.count, 0)))
        return om_conv(g, OM_CONV_TRANSPOSE, x, weight, bias, WINDOW(sweep), groups);
    om_value y = om_conv(g, OM_CONV_TRANSPOSE, x, weight, NULL, WINDOW(sweep), groups);
    y = om_pad(g, y, extension, OM_PAD_CONSTANT, 0);
    return bias ? om_add(g, y, om_lay_along(g, bias, y, 1)) : y;
}

/* The padding that a last window needs beyond the op's own. */
static om_ints overhang(om_value x, om_ints extents, const om_padded_window *window, om_last_window last)
{
    om_ints extra = om_ints_fill(window->pad.count, 0);
    for (int i = 0; i < extents.count && last != OM_LAST_DROPPED; i++) {
        const int64_t *pad = &window->pad.at[2 * i];
        int64_t stride = window->strides.at[i];
        int64_t room = om_dim(x, i + 2) + pad[0] + pad[1] - extents.at[i];
        int64_t last_start = (room + stride - 1) / stride * stride;
        if (last == OM_LAST_KEPT || last_start < om_dim(x, i + 2) + pad[0])
            extra.at[2 * i + 1] = last_start - room;
    }
    return extra;
}

om_value om_ml_pool(om_graph *g, int kind, om_value x, om_ints kernel, om_padded_window sweep, om_last_window last,
                    bool exclude_padding)
{
    om_ints extents = extents_of(g, x, kernel, &sweep);
    om_padded_window window = forward_window(x, extents, sweep);
    om_ints none = om_ints_fill(window.pad.count, 0);
    om_ints extra = overhang(x, extents, &window, last);
    if (kind == OM_AVG_POOL && !exclude_padding && !om_ints_equal(extra, none)) {
        /* The op's own padding counts in the average, and the extra does not. */
        x = om_pad(g, x, om_ints_join(om_ints_fill(4, 0), window.pad), OM_PAD_CONSTANT, 0);
        window.pad = none;
        exclude_padding = true;
    }
    for (int i = 0; i < extra.count; i++)
        window.pad.at[i] += extra.at[i];
    if (kind != OM_ML_L2_POOL)
        return om_pooling(g, (om_kind)kind, x, kernel, WINDOW(window), exclude_padding);
    om_value mean = om_pooling(g, OM_AVG_POOL, om_mul(g, x, x), kernel, WINDOW(window), false);
    return om_unary(g, OM_SQRT, om_binary_scalar(g, OM_MUL, mean, (double)om_ints_product(kernel)));
}

om_value om_ml_grid(om_graph *g, om_value start, om_value end, int64_t count, om_grid grid)
{
    bool corners = grid == OM_GRID_STRICT_CORNERS || grid == OM_GRID_CORNERS;
    bool centred = grid == OM_GRID_OFFSET || grid == OM_GRID_HALF_PIXEL || (grid == OM_GRID_CORNERS && count == 1);
    om_value span = om_sub(g, end, start);
    if (!corners)
        span = om_binary_scalar(g, grid == OM_GRID_OFFSET ? OM_MAXIMUM : OM_ADD, span, 1);
    om_value steps = om_binary_scalar(g, OM_ADD, om_iota(g, om_dtype_of(start), count), centred ? 0.5 : 0);
    om_value reach = om_mul(g, steps, span);
    om_value offsets = om_div(g, reach, om_like(g, reach, (double)(corners ? OM_MAX(count - 1, 1) : count)));
    return om_binary_scalar(g, OM_SUB, om_add(g, start, offsets), grid == OM_GRID_HALF_PIXEL ? 0.5 : 0);
}

om_value om_ml_blend(om_graph *g, om_value a, om_value b, om_value share_of_b)
{
    om_value of_a = om_mul(g, a, om_sub(g, om_like(g, share_of_b, 1), share_of_b));
    return om_add(g, of_a, om_mul(g, b, share_of_b));
}

static om_value resize_axis(om_graph *g, om_value x, int axis, int64_t size, om_grid grid, bool linear)
{
    double last = (double)om_dim(x, axis) - 1;
    om_value start = om_scalar(g, OM_F64, 0);
    om_value points = om_ml_grid(g, start, om_like(g, start, last), size, grid);
    if (!linear && grid == OM_GRID_HALF_PIXEL)
        points = om_binary_scalar(g, OM_ADD, points, 0.5);
    points = om_clip(g, points, 0, last);
    om_value below = om_unary(g, OM_FLOOR, points);
    om_value near = om_gather(g, x, om_cast(g, below, OM_I32), axis);
    if (!linear)
        return near;
    om_value far = om_gather(g, x, om_cast(g, om_unary(g, OM_CEIL, points), OM_I32), axis);
    om_value share = om_cast(g, om_sub(g, points, below), om_dtype_of(x));
    return om_ml_blend(g, near, far, om_lay_along(g, share, x, axis));
}

om_value om_ml_resize(om_graph *g, om_value x, om_ints sizes, om_grid grid, bool linear)
{
    om_value y = linear ? om_cast(g, x, OM_F32) : x;
    for (int i = 0; i < sizes.count; i++)
        y = resize_axis(g, y, om_rank(x) - sizes.count + i, sizes.at[i], grid, linear);
    return om_cast(g, y, om_dtype_of(x));
}

om_value om_ml_upsample(om_graph *g, om_value x, const double factors[2], om_grid grid, bool linear)
{
    om_ints sizes = {0};
    bool whole = om_rank(x) == 4 && !(linear && grid == OM_GRID_DEFAULT) && om_count(x) > 0;
    for (int i = 0; i < 2; i++) {
        double product = factors[i] * (double)om_dim(x, i - 2);
        /* coremltools multiplies by a fractional factor in float32. */
        double size = factors[i] == floor(factors[i]) ? product : floorf((float)product);
        if (!(size >= 1 && size <= (double)OM_MAX_ELEMENTS))
            return om_fail(g, OM_INVALID, "a factor of %g for the %s is out of range", factors[i],
                           i ? "width" : "height");
        om_push(&sizes, (int64_t)size);
        whole = whole && sizes.at[i] % om_dim(x, i - 2) == 0;
    }
    if (!whole)
        return om_ml_resize(g, x, sizes, grid, linear);
    return om_upsample(g, linear ? OM_UPSAMPLE_BILINEAR : OM_UPSAMPLE_NEAREST, x, sizes.at[0] / om_dim(x, 2),
                       sizes.at[1] / om_dim(x, 3), grid == OM_GRID_STRICT_CORNERS);
}
