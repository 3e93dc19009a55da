/* Gathers and scatters. */
#include <math.h>

#include "ir/range.h"
#include "lower/lowering.h"

static void lower_gather(om_graph *g, const om_node *n)
{
    om_value x = om_input(g, n, 0);
    om_value indices = om_input(g, n, 1);
    int axis = om_attr_axis(g, n, "axis", 0, om_rank(x));
    if (g->taken && indices->known && om_varies(om_size_of(x, axis))) { /* as om_input has it for other indices */
        om_range range = om_range_of(g, indices);
        if (fmax(range.high + 1, -range.low) > (double)om_size_low(om_size_of(x, axis)))
            indices = om_zero_unless(g, g->taken, indices);
    }
    om_set_output(g, n, 0, om_gather(g, x, indices, axis));
}

static void lower_gather_nd(om_graph *g, const om_node *n)
{
    om_value x = om_input(g, n, 0);
    om_value indices = om_input(g, n, 1);
    int64_t batch_dims = om_attr_int(g, n, "batch_dims", 0);
    if (batch_dims < 0 || batch_dims >= OM_MIN(om_rank(x), om_rank(indices))) {
        om_fail(g, OM_INVALID, "'batch_dims' is %lld, but must be below the ranks of the data and the indices",
                (long long)batch_dims);
        return;
    }
    om_set_output(g, n, 0, om_gather_nd(g, x, indices, (int)batch_dims));
}

/* The part of x that element-wise indices can reach: along the other axes they may be shorter than x. */
static om_value within_reach(om_graph *g, om_value x, om_value indices, int axis)
{
    om_sizes size = om_sizes_of(indices);
    bool fits = om_rank(indices) == om_rank(x);
    size.at[axis] = om_size_of(x, axis);
    for (int i = 0; i < size.count; i++)
        fits = fits && om_require_le(size.at[i], om_size_of(x, i));
    if (!fits)
        return om_fail(g, OM_INVALID, "the indices %s must have the rank of the data %s, and exceed it only on axis %d",
                       om_value_spell(indices).text, om_value_spell(x).text, axis);
    return om_slice(g, x, om_sizes_fill(size.count, 0), size, om_ints_fill(size.count, 1));
}

static void lower_gather_elements(om_graph *g, const om_node *n)
{
    om_value x = om_input(g, n, 0);
    om_value indices = om_input(g, n, 1);
    int axis = om_attr_axis(g, n, "axis", 0, om_rank(x));
    om_set_output(g, n, 0, om_gather_along_axis(g, within_reach(g, x, indices, axis), indices, axis));
}

/* Scatters reduce numbers, so bool is taken as 0 and 1. */
static om_value as_number(om_graph *g, om_value x)
{
    return om_dtype_of(x) == OM_BOOL ? om_cast(g, x, OM_I32) : x;
}

/* ScatterElements along `axis`, or ScatterND if that is negative. */
static om_value scattered(om_graph *g, om_value data, om_value indices, om_value updates, int axis,
                          om_scatter_mode mode)
{
    if (axis >= 0)
        return om_scatter_along_axis(g, data, indices, updates, axis, mode);
    if (om_rank(indices) == 0 || om_dim(indices, -1) > 0)
        return om_scatter_nd(g, data, indices, updates, mode);
    /* An index with no coordinates addresses the whole tensor. */
    om_value first = om_pad_axis(g, indices, -1, 0, 1, 0);
    return om_squeeze(g, om_scatter_nd(g, om_unsqueeze(g, data, 0), first, updates, mode), 0);
}

/* Each element's own value counts as one of those averaged. The mean of integers is rounded down. */
static om_value scattered_mean(om_graph *g, om_value data, om_value indices, om_value updates, int axis)
{
    om_value wide = om_is_float(om_dtype_of(data)) ? om_as_wide_float(g, data) : om_cast(g, data, OM_I64);
    om_dtype dtype = om_dtype_of(wide);
    om_value sums = scattered(g, wide, indices, om_cast(g, updates, dtype), axis, OM_SCATTER_ADD);
    om_value own = om_fill(g, dtype, om_sizes_of(data), 1);
    om_value counts = scattered(g, own, indices, om_fill(g, dtype, om_sizes_of(updates), 1), axis, OM_SCATTER_ADD);
    return om_cast(g, om_binary(g, om_is_float(dtype) ? OM_REAL_DIV : OM_FLOOR_DIV, sums, counts), om_dtype_of(data));
}

/* Scatters the node's updates into `data` with the node's reduction. */
static om_value reduce_into(om_graph *g, const om_node *n, om_value data, int axis)
{
    enum { MEAN = OM_SCATTER_MIN + 1 };
    static const char *const names[] = {[OM_SCATTER_UPDATE] = "none",
                                        [OM_SCATTER_ADD] = "add",
                                        [OM_SCATTER_MUL] = "mul",
                                        [OM_SCATTER_MAX] = "max",
                                        [OM_SCATTER_MIN] = "min",
                                        [MEAN] = "mean",
                                        NULL};
    om_value indices = om_input(g, n, 1), updates = as_number(g, om_input(g, n, 2));
    int mode = om_attr_choice(g, n, "reduction", names);
    if (mode == MEAN)
        return scattered_mean(g, data, indices, updates, axis);
    if (mode == OM_SCATTER_ADD && om_dtype_of(data) == OM_BOOL)
        mode = OM_SCATTER_MAX;
    om_value y = scattered(g, as_number(g, data), indices, updates, axis, (om_scatter_mode)mode);
    return om_cast(g, y, om_dtype_of(data));
}

/* `whole` with its leading corner replaced. */
static om_value replace_corner(om_graph *g, om_value whole, om_value corner)
{
    for (int axis = 0; axis < om_rank(corner); axis++) {
        om_sizes begin = om_sizes_fill(om_rank(corner), 0), size = om_sizes_of(corner);
        begin.at[axis] = size.at[axis];
        size.at[axis] = om_size_sub(om_size_of(whole, axis), size.at[axis]);
        if (!om_same(size.at[axis], 0))
            corner = om_concat2(g, corner, om_slice(g, whole, begin, size, om_ints_fill(size.count, 1)), axis);
    }
    return corner;
}

static void lower_scatter_elements(om_graph *g, const om_node *n)
{
    om_value data = om_input(g, n, 0);
    int axis = om_attr_axis(g, n, "axis", 0, om_rank(data));
    om_value corner = reduce_into(g, n, within_reach(g, data, om_input(g, n, 1), axis), axis);
    om_set_output(g, n, 0, replace_corner(g, data, corner));
}

static void lower_scatter_nd(om_graph *g, const om_node *n)
{
    om_set_output(g, n, 0, reduce_into(g, n, om_input(g, n, 0), -1));
}

static void lower_tensor_scatter(om_graph *g, const om_node *n)
{
    static const char *const modes[] = {"linear", "circular", NULL};
    om_value cache = om_input(g, n, 0);
    om_value update = om_input(g, n, 1);
    int axis = om_attr_axis(g, n, "axis", -2, om_rank(cache));
    if (axis == 0)
        om_fail(g, OM_INVALID, "'axis' must not be the batch axis");
    if (om_rank(update) != om_rank(cache) || !om_require_le(om_size_of(update, axis), om_size_of(cache, axis)))
        om_fail(g, OM_INVALID, "the update %s does not fit the cache %s", om_value_spell(update).text,
                om_value_spell(cache).text);

    om_value at = om_positions(g, OM_I64, om_sizes_of(update), axis);
    if (om_has_input(n, 2)) {
        om_sizes per_row = om_sizes_fill(om_rank(cache), 1);
        per_row.at[0] = om_size_of(cache, 0);
        at = om_add(g, at, om_reshape(g, om_input(g, n, 2), per_row));
    }
    if (om_attr_choice(g, n, "mode", modes) == 1)
        at = om_floor_mod(g, at, om_size_value(g, OM_I64, om_size_of(cache, axis)));
    at = om_broadcast(g, at, om_sizes_of(update));
    om_value data = as_number(g, cache);
    om_value result = om_scatter_along_axis(g, data, at, as_number(g, update), axis, OM_SCATTER_UPDATE);
    om_set_output(g, n, 0, om_cast(g, result, om_dtype_of(cache)));
}

const om_onnx_op om_index_ops[] = {
    {"Gather", 1, .lower = lower_gather, .indices = OM_OPERAND(1), .inputs = 2, .attributes = "axis"},
    {"GatherElements", 11, .lower = lower_gather_elements, .indices = OM_OPERAND(1), .inputs = 2, .attributes = "axis"},
    {"GatherND", 11, .lower = lower_gather_nd, .indices = OM_OPERAND(1), .inputs = 2, .attributes = "batch_dims"},
    {"GatherND", 1, .lower = lower_gather_nd, .domain = OM_MICROSOFT, .indices = OM_OPERAND(1), .inputs = 2},
    {"Scatter", 9, .lower = lower_scatter_elements, .indices = OM_OPERAND(1), .inputs = 3, .attributes = "axis"},
    {"ScatterElements", 11, .lower = lower_scatter_elements, .indices = OM_OPERAND(1), .inputs = 3,
     .attributes = "axis reduction"},
    {"ScatterND", 11, .lower = lower_scatter_nd, .indices = OM_OPERAND(1), .inputs = 3, .attributes = "reduction"},
    {"TensorScatter", 24, .lower = lower_tensor_scatter, .indices = OM_OPERAND(2), .inputs = 3,
     .attributes = "axis mode"},
    {0},
};
