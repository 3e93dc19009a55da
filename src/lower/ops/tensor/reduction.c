/* Reductions, arg-reductions, TopK and cumulative sums and products. */
#include <math.h>

#include "lower/lowering.h"

typedef struct reduction {
    om_value x;
    om_ints axes;
    bool keep_dims;
} reduction;

/* ReduceSum took its axes as an input in opset 13 and the others in 18, so whichever is there counts. */
static reduction read_reduction(om_graph *g, const om_node *n)
{
    reduction r = {.x = om_input(g, n, 0)};
    r.keep_dims = om_attr_int(g, n, "keepdims", 1) != 0;
    om_ints given = om_has_input(n, 1) ? om_input_ints(g, n, 1) : om_attr_ints(g, n, "axes", (om_ints){0});
    if (given.count == 0 && !om_attr_flag(g, n, "noop_with_empty_axes"))
        given = om_ints_iota(om_rank(r.x));
    for (int i = 0; i < given.count; i++) {
        int axis = om_axis(g, given.at[i], om_rank(r.x));
        if (om_ints_find(r.axes, axis) < 0) /* ONNX Runtime lets an axis repeat */
            om_push(&r.axes, axis);
    }
    return r;
}

static void lower_reduce(om_graph *g, const om_node *n)
{
    reduction r = read_reduction(g, n);
    bool logical = om_dtype_of(r.x) == OM_BOOL;
    om_value y = om_reduce(g, (om_kind)n->variant, logical ? om_cast(g, r.x, OM_I32) : r.x, r.axes, r.keep_dims);
    /* Not a cast: the maximum of no elements is the lowest integer, and must be false. */
    om_set_output(g, n, 0, logical ? om_binary_scalar(g, OM_GREATER, y, 0) : y);
}

/* ONNX leaves the mean of no elements undefined, and ONNX Runtime gives 0. */
static void lower_reduce_mean(om_graph *g, const om_node *n)
{
    reduction r = read_reduction(g, n);
    bool is_counted = om_is_from_data(om_total(r.x)), is_empty = !is_counted && om_assume_le(om_total(r.x), 0);
    om_value y = om_reduce(g, is_empty ? OM_REDUCE_SUM : OM_REDUCE_MEAN, r.x, r.axes, r.keep_dims);
    om_size terms = om_fixed(1);
    for (int i = 0; is_counted && i < r.axes.count; i++)
        terms = om_size_mul(terms, om_size_of(r.x, (int)r.axes.at[i]));
    if (om_size_low(terms) < 1)
        y = om_zero_unless(g, om_binary_scalar(g, OM_GREATER, om_size_value(g, OM_I32, terms), 0), y);
    om_set_output(g, n, 0, y);
}

static void lower_reduce_l1(om_graph *g, const om_node *n)
{
    reduction r = read_reduction(g, n);
    om_set_output(g, n, 0, om_reduce(g, OM_REDUCE_SUM, om_unary(g, OM_ABS, r.x), r.axes, r.keep_dims));
}

static om_value sum_of_squares(om_graph *g, om_value x, const reduction *r)
{
    return om_reduce(g, OM_REDUCE_SUM, om_mul(g, x, x), r->axes, r->keep_dims);
}

static void lower_reduce_sum_square(om_graph *g, const om_node *n)
{
    reduction r = read_reduction(g, n);
    om_set_output(g, n, 0, sum_of_squares(g, r.x, &r));
}

static void lower_reduce_l2(om_graph *g, const om_node *n)
{
    reduction r = read_reduction(g, n);
    om_value norm = om_unary(g, OM_SQRT, sum_of_squares(g, om_as_wide_float(g, r.x), &r));
    om_set_output(g, n, 0, om_cast(g, norm, om_dtype_of(r.x)));
}

static void lower_reduce_log_sum(om_graph *g, const om_node *n)
{
    reduction r = read_reduction(g, n);
    om_value sum = om_reduce(g, OM_REDUCE_SUM, om_as_wide_float(g, r.x), r.axes, r.keep_dims);
    om_set_output(g, n, 0, om_cast(g, om_unary(g, OM_LOG, sum), om_dtype_of(r.x)));
}

static void lower_reduce_log_sum_exp(om_graph *g, const om_node *n)
{
    reduction r = read_reduction(g, n);
    om_value y = om_log_sum_exp(g, om_as_wide_float(g, r.x), r.axes, r.keep_dims);
    om_set_output(g, n, 0, om_cast(g, y, om_dtype_of(r.x)));
}

static void lower_arg_reduce(om_graph *g, const om_node *n)
{
    om_value x = om_input(g, n, 0);
    int axis = om_attr_axis(g, n, "axis", 0, om_rank(x));
    bool keep_dims = om_attr_int(g, n, "keepdims", 1), last = om_attr_flag(g, n, "select_last_index");
    om_value at = om_arg_reduce(g, (om_kind)n->variant, last ? om_flip(g, x, axis) : x, axis, keep_dims);
    if (last)
        at = om_sub(g, om_size_value(g, OM_I32, om_size_sub(om_size_of(x, axis), 1)), at);
    om_set_output(g, n, 0, om_cast(g, at, OM_I64));
}

static om_size how_many(om_graph *g, const om_node *n, om_size length)
{
    if (n->opset < 10)
        return om_fixed(om_attr_int(g, n, "k", -1));
    om_value k = om_input(g, n, 1);
    if (!om_is_data(k))
        return om_input_size(g, n, 1, -1);
    om_fail_at_run_time(g, om_binary(g, OM_NOT_EQUAL, om_clip_to_sizes(g, k, om_fixed(0), length), k),
                        "'k' is negative or beyond the axis for these inputs");
    return om_bounded_size(g, n, k, length);
}

static void lower_top_k(om_graph *g, const om_node *n)
{
    om_value x = om_input(g, n, 0);
    int axis = om_attr_axis(g, n, "axis", -1, om_rank(x));
    om_size k = how_many(g, n, om_size_of(x, axis));
    bool largest = om_attr_int(g, n, "largest", 1);
    if (!om_require_le(0, k) || !om_require_le(k, om_size_of(x, axis)))
        om_fail(g, OM_INVALID, "'k' must be given, and from 0 to the %s elements of axis %d",
                om_size_spell(om_size_of(x, axis)).text, axis);
    om_value at = om_same(k, 1) ? om_arg_reduce(g, largest ? OM_REDUCE_ARGMAX : OM_REDUCE_ARGMIN, x, axis, true)
                                : om_narrow(g, om_argsort(g, x, axis, !largest), axis, 0, k);
    om_set_output(g, n, 0, om_gather_along_axis(g, x, at, axis));
    om_set_output(g, n, 1, om_cast(g, at, OM_I64));
}

/* x moved `distance` places along an axis, towards its end unless `reverse`, with `filler` in the gap. */
static om_value shifted(om_graph *g, om_value x, int axis, int64_t distance, bool reverse, double filler)
{
    om_value longer = om_pad_axis(g, x, axis, reverse ? 0 : distance, reverse ? distance : 0, filler);
    return om_narrow(g, longer, axis, reverse ? distance : 0, om_size_of(x, axis));
}

/* Core ML has no cumulative product. Each round doubles how many factors an element has. */
static om_value cumulative_product(om_graph *g, om_value x, int axis, bool exclusive, bool reverse)
{
    if (exclusive)
        x = shifted(g, x, axis, 1, reverse, 1);
    for (int64_t distance = 1; distance < om_size_high(om_size_of(x, axis)); distance *= 2)
        x = om_mul(g, x, shifted(g, x, axis, distance, reverse, 1));
    return x;
}

/* log(exp(a) + exp(b)), also where both are the same infinity. */
static om_value log_add_exp(om_graph *g, om_value a, om_value b)
{
    om_value differ = om_binary(g, OM_NOT_EQUAL, a, b);
    om_value gap = om_zero_unless(g, differ, om_unary(g, OM_ABS, om_sub(g, a, b)));
    om_value lesser = om_unary(g, OM_LOG, om_plus(g, om_unary(g, OM_EXP, om_neg(g, gap)), 1));
    return om_add(g, om_binary(g, OM_MAXIMUM, a, b), lesser);
}

/* By doubling too. One shift for the whole axis would let the early sums underflow. */
static void lower_log_cum_sum_exp(om_graph *g, const om_node *n)
{
    om_value given = om_input(g, n, 0), x = om_as_wide_float(g, given);
    int axis = om_attr_axis(g, n, "axis", 0, om_rank(x));
    for (int64_t distance = 1; distance < om_size_high(om_size_of(x, axis)); distance *= 2)
        x = log_add_exp(g, x, shifted(g, x, axis, distance, false, -INFINITY));
    om_set_output(g, n, 0, om_cast(g, x, om_dtype_of(given)));
}

static void lower_cumulative(om_graph *g, const om_node *n)
{
    om_value x = om_input(g, n, 0);
    om_known_input(g, n, 1);
    int axis = om_axis(g, om_input_int(g, n, 1, 0), om_rank(x));
    bool exclusive = om_attr_flag(g, n, "exclusive"), reverse = om_attr_flag(g, n, "reverse");
    om_set_output(g, n, 0,
                  n->variant == OM_ADD ? om_cumsum(g, x, axis, exclusive, reverse)
                                       : cumulative_product(g, x, axis, exclusive, reverse));
}

const om_onnx_op om_reduction_ops[] = {
    {"ArgMax", 1, .lower = lower_arg_reduce, .variant = OM_REDUCE_ARGMAX, .result = om_yields_int64,
     .conditioning = OM_NEEDS_UNROUNDED, .inputs = 1, .attributes = "axis keepdims select_last_index"},
    {"ArgMin", 1, .lower = lower_arg_reduce, .variant = OM_REDUCE_ARGMIN, .result = om_yields_int64,
     .conditioning = OM_NEEDS_UNROUNDED, .inputs = 1, .attributes = "axis keepdims select_last_index"},
    {"CumProd", 26, .lower = lower_cumulative, .variant = OM_MUL, .known = OM_OPERAND(1), .inputs = 2,
     .attributes = "exclusive reverse"},
    {"CumSum", 11, .lower = lower_cumulative, .variant = OM_ADD, .known = OM_OPERAND(1), .inputs = 2,
     .attributes = "exclusive reverse"},
    {"LogCumSumExp", 29, .lower = lower_log_cum_sum_exp, .dtypes = OM_FLOATS, .inputs = 1, .attributes = "axis"},
    {"ReduceL1", 1, .lower = lower_reduce_l1, .known = OM_OPERAND(1), .inputs = 2,
     .attributes = "axes keepdims noop_with_empty_axes"},
    {"ReduceL2", 1, .lower = lower_reduce_l2, .known = OM_OPERAND(1), .inputs = 2,
     .attributes = "axes keepdims noop_with_empty_axes"},
    {"ReduceLogSum", 1, .lower = lower_reduce_log_sum, .known = OM_OPERAND(1), .inputs = 2,
     .attributes = "axes keepdims noop_with_empty_axes"},
    {"ReduceLogSumExp", 1, .lower = lower_reduce_log_sum_exp, .known = OM_OPERAND(1), .inputs = 2,
     .attributes = "axes keepdims noop_with_empty_axes"},
    {"ReduceMax", 1, .lower = lower_reduce, .variant = OM_REDUCE_MAX, .known = OM_OPERAND(1), .conditioning = OM_PICKS,
     .inputs = 2, .attributes = "axes keepdims noop_with_empty_axes"},
    {"ReduceMean", 1, .lower = lower_reduce_mean, .known = OM_OPERAND(1), .inputs = 2,
     .attributes = "axes keepdims noop_with_empty_axes"},
    {"ReduceMin", 1, .lower = lower_reduce, .variant = OM_REDUCE_MIN, .known = OM_OPERAND(1), .conditioning = OM_PICKS,
     .inputs = 2, .attributes = "axes keepdims noop_with_empty_axes"},
    {"ReduceProd", 1, .lower = lower_reduce, .variant = OM_REDUCE_PROD, .known = OM_OPERAND(1), .inputs = 2,
     .attributes = "axes keepdims noop_with_empty_axes"},
    {"ReduceSum", 1, .lower = lower_reduce, .variant = OM_REDUCE_SUM, .known = OM_OPERAND(1), .inputs = 2,
     .attributes = "axes keepdims noop_with_empty_axes"},
    {"ReduceSumSquare", 1, .lower = lower_reduce_sum_square, .known = OM_OPERAND(1), .inputs = 2,
     .attributes = "axes keepdims noop_with_empty_axes"},
    {"TopK", 1, .lower = lower_top_k, .known = OM_OPERAND(1), .counted = OM_OPERAND(1),
     .result = om_yields_with_indices, .note = "Core ML may order equal values differently", .inputs = 2, .outputs = 2,
     .attributes = "axis k largest sorted"},
    {0},
};
