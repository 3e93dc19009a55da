/* Convenient forms of the elementwise ops and reductions. */
#include "ir/build.h"

#include <inttypes.h>
#include <math.h>

int om_axis(om_graph *g, int64_t axis, int rank)
{
    if (axis >= -rank && axis < rank)
        return (int)(axis < 0 ? axis + rank : axis);
    om_fail(g, OM_INVALID, "axis %" PRId64 " is out of range for a tensor of rank %d", axis, rank);
    return 0;
}

om_value om_unary(om_graph *g, om_kind kind, om_value x)
{
    return om_build(g, kind, &x, 1, NULL);
}

om_value om_binary(om_graph *g, om_kind kind, om_value x, om_value y)
{
    return om_build(g, kind, (om_value[]){x, y}, 2, NULL);
}

om_value om_binary_scalar(om_graph *g, om_kind kind, om_value x, double y)
{
    return om_binary(g, kind, x, om_like(g, x, y));
}

om_value(om_binary_size)(om_graph *g, om_kind kind, om_value x, om_size y)
{
    return om_binary(g, kind, x, om_size_value(g, om_dtype_of(x), y));
}

om_value om_add(om_graph *g, om_value x, om_value y)
{
    return om_binary(g, OM_ADD, x, y);
}

om_value om_sub(om_graph *g, om_value x, om_value y)
{
    return om_binary(g, OM_SUB, x, y);
}

om_value om_mul(om_graph *g, om_value x, om_value y)
{
    return om_binary(g, OM_MUL, x, y);
}

om_value om_div(om_graph *g, om_value x, om_value y)
{
    if (!om_is_integer(om_dtype_of(x)))
        return om_binary(g, OM_REAL_DIV, x, y);
    om_value floored = om_binary(g, OM_FLOOR_DIV, x, y);
    if (om_dtype_in(om_dtype_of(x), OM_UNSIGNED))
        return floored;
    /* Dividing magnitudes would be shorter, but the lowest integer has none. */
    om_value inexact = om_binary(g, OM_NOT_EQUAL, om_mul(g, floored, y), x);
    om_value too_low = om_binary(g, OM_LOGICAL_AND, inexact, om_binary_scalar(g, OM_LESS, floored, 0));
    return om_add(g, floored, om_cast(g, too_low, om_dtype_of(x)));
}

om_value om_floor_mod(om_graph *g, om_value x, om_value y)
{
    return om_sub(g, x, om_mul(g, om_binary(g, OM_FLOOR_DIV, x, y), y));
}

om_value om_neg(om_graph *g, om_value x)
{
    if (om_dtype_in(om_dtype_of(x), OM_UNSIGNED))
        return om_sub(g, om_like(g, x, 0), x);
    return om_binary_scalar(g, OM_MUL, x, -1);
}

om_value om_select(om_graph *g, om_value cond, om_value a, om_value b)
{
    return om_build(g, OM_SELECT, (om_value[]){cond, a, b}, 3, NULL);
}

om_value om_cast(om_graph *g, om_value x, om_dtype dtype)
{
    return om_dtype_of(x) == dtype ? x : om_build(g, OM_CAST, &x, 1, &(om_attrs){.dtype = dtype});
}

om_value om_clip(om_graph *g, om_value x, double low, double high)
{
    om_dtype dtype = om_dtype_of(x);
    bool is_float = om_is_float(dtype);
    if (is_float && low >= om_dtype_lowest(dtype) && low < high && high <= om_dtype_highest(dtype))
        return om_build(g, OM_CLIP, &x, 1, &(om_attrs){.alpha = low, .beta = high});
    if (is_float && low == 0)
        x = om_unary(g, OM_RELU, x);
    else if (is_float || low > om_dtype_lowest(dtype))
        x = om_binary_scalar(g, OM_MAXIMUM, x, low);
    return is_float || high < om_dtype_highest(dtype) ? om_binary_scalar(g, OM_MINIMUM, x, high) : x;
}

om_value om_leaky_relu(om_graph *g, om_value x, double alpha)
{
    return om_build(g, OM_LEAKY_RELU, &x, 1, &(om_attrs){.alpha = alpha});
}

om_value om_sigmoid_hard(om_graph *g, om_value x, double alpha, double beta)
{
    return om_build(g, OM_SIGMOID_HARD, &x, 1, &(om_attrs){.alpha = alpha, .beta = beta});
}

om_value om_gelu(om_graph *g, om_value x, om_gelu_mode mode)
{
    return om_build(g, OM_GELU, &x, 1, &(om_attrs){.mode = (int)mode});
}

om_value om_softplus(om_graph *g, om_value x)
{
    om_value decay = om_unary(g, OM_EXP, om_neg(g, om_unary(g, OM_ABS, x)));
    return om_add(g, om_unary(g, OM_RELU, x), om_unary(g, OM_LOG, om_binary_scalar(g, OM_ADD, decay, 1)));
}

om_value om_reduce(om_graph *g, om_kind kind, om_value x, om_ints axes, bool keep_dims)
{
    for (int i = 0; i < axes.count; i++)
        axes.at[i] = om_axis(g, axes.at[i], om_rank(x));
    om_attrs attr = {.keep_dims = keep_dims};
    for (int i = 0; i < om_rank(x); i++)
        if (om_ints_find(axes, i) >= 0)
            om_push(&attr.axes, i);
    return axes.count ? om_build(g, kind, &x, 1, &attr) : x;
}

om_value om_arg_reduce(om_graph *g, om_kind kind, om_value x, int axis, bool keep_dims)
{
    return om_build(g, kind, &x, 1, &(om_attrs){.axis = om_axis(g, axis, om_rank(x)), .keep_dims = keep_dims});
}

om_value om_cumsum(om_graph *g, om_value x, int axis, bool exclusive, bool reverse)
{
    om_attrs attr = {.axis = om_axis(g, axis, om_rank(x)), .exclusive = exclusive, .reverse = reverse};
    return om_build(g, OM_CUMSUM, &x, 1, &attr);
}

om_value om_argsort(om_graph *g, om_value x, int axis, bool ascending)
{
    return om_build(g, OM_ARGSORT, &x, 1, &(om_attrs){.axis = om_axis(g, axis, om_rank(x)), .ascending = ascending});
}

om_value om_log_sum_exp(om_graph *g, om_value x, om_ints axes, bool keep_dims)
{
    /* The shift is kept finite, since subtracting an infinite maximum from itself gives NaN. */
    double limit = om_dtype_highest(om_dtype_of(x));
    om_value shift = om_clip(g, om_reduce(g, OM_REDUCE_MAX, x, axes, true), -limit, limit);
    om_value sum = om_reduce(g, OM_REDUCE_SUM, om_unary(g, OM_EXP, om_sub(g, x, shift)), axes, keep_dims);
    return om_add(g, om_unary(g, OM_LOG, sum), om_reshape(g, shift, om_sizes_of(sum)));
}

om_value om_log_softmax(om_graph *g, om_value x, int axis)
{
    om_value shifted = om_sub(g, x, om_reduce(g, OM_REDUCE_MAX, x, OM_INTS(axis), true));
    om_value sum = om_reduce(g, OM_REDUCE_SUM, om_unary(g, OM_EXP, shifted), OM_INTS(axis), true);
    return om_sub(g, shifted, om_unary(g, OM_LOG, sum));
}
