/* Small shapes of graph that lowerings share. */
#include "lower/ops/idiom.h"

om_ints om_axes_from(om_value x, int first)
{
    return om_ints_part(om_ints_iota(om_rank(x)), first, om_rank(x));
}

om_sizes om_sizes_from(om_value x, int first)
{
    return om_sizes_part(om_sizes_of(x), first, om_rank(x));
}

om_ints om_dims_from(om_value x, int first)
{
    return om_pin_all(om_sizes_from(x, first));
}

om_value om_repeat_each(om_graph *g, om_value x, int axis, int64_t times)
{
    om_sizes shape = om_sizes_of(x);
    shape.at[axis] = om_size_mul(shape.at[axis], times);
    om_value rows = om_fold_to_3d(g, x, axis + 1, axis + 1);
    return om_reshape(g, om_tile(g, rows, OM_SIZES(1, times, 1)), shape);
}

om_value om_pair(om_graph *g, om_value a, om_value b)
{
    om_value first = om_unsqueeze(g, a, -1);
    return om_concat2(g, first, om_unsqueeze(g, b, -1), -1);
}

om_value om_times(om_graph *g, om_value x, double factor)
{
    return factor == 1 ? x : om_binary_scalar(g, OM_MUL, x, factor);
}

om_value om_plus(om_graph *g, om_value x, double term)
{
    return term == 0 ? x : om_binary_scalar(g, OM_ADD, x, term);
}

om_value om_accumulate(om_graph *g, om_value x, om_value y)
{
    if (x && y)
        return om_add(g, x, y);
    return x ? x : y;
}

om_value om_as_f32(om_graph *g, om_value x)
{
    return x ? om_cast(g, x, OM_F32) : NULL;
}

om_value om_as_wide_float(om_graph *g, om_value x)
{
    bool exact = om_dtype_of(x) == OM_F64 || (x->known && om_is_integer(om_dtype_of(x)));
    return om_cast(g, x, exact ? OM_F64 : OM_F32);
}

om_value(om_positions)(om_graph *g, om_dtype dtype, om_sizes shape, int axis)
{
    return om_along(g, om_iota(g, dtype, shape.at[axis]), axis, shape.count);
}

om_value(om_progression)(om_graph *g, om_size count, double first, double step)
{
    return om_plus(g, om_times(g, om_iota(g, OM_F32, count), step), first);
}

om_value om_clip_to_sizes(om_graph *g, om_value x, om_size low, om_size high)
{
    if (!om_varies(low) && !om_varies(high))
        return om_clip(g, x, (double)om_pin(low), (double)om_pin(high));
    return om_binary_size(g, OM_MINIMUM, om_binary_size(g, OM_MAXIMUM, x, low), high);
}

om_value om_plus_size(om_graph *g, om_value x, om_size term)
{
    return om_same(term, 0) ? x : om_binary_size(g, OM_ADD, x, term);
}

om_value om_zero_unless(om_graph *g, om_value condition, om_value x)
{
    return om_select(g, condition, x, om_like(g, x, 0));
}

om_value om_exponential_unit(om_graph *g, om_value x, double alpha, double width)
{
    om_value negative = om_binary_scalar(g, OM_REAL_DIV, om_binary_scalar(g, OM_MINIMUM, x, 0), width);
    om_value tail = om_times(g, om_plus(g, om_unary(g, OM_EXP, negative), -1), alpha);
    return om_add(g, om_unary(g, OM_RELU, x), tail);
}

om_value om_softsign(om_graph *g, om_value x)
{
    return om_div(g, x, om_plus(g, om_unary(g, OM_ABS, x), 1));
}

/* In float32, since a threshold that is rounded to float16 can land on x. */
om_value om_thresholded_relu(om_graph *g, om_value x, double alpha)
{
    return om_zero_unless(g, om_binary_scalar(g, OM_GREATER, om_as_wide_float(g, x), alpha), x);
}
