/* Operators that make a tensor from a description of it. */
#include <math.h>

#include "ir/range.h"
#include "lower/lowering.h"

static int constant_of_shape_result(const om_node *n, const int *in, int output)
{
    (void)in, (void)output;
    const om_onnx_attr *value = om_attr(NULL, n, "value", OM_ONNX_ATTR_TENSOR);
    return value ? value->tensor->elem_type : om_onnx_elem_type(OM_F32);
}

static void lower_constant_of_shape(om_graph *g, const om_node *n)
{
    om_sizes shape = om_input_sizes(g, n, 0);
    const om_onnx_attr *value = om_attr(g, n, "value", OM_ONNX_ATTR_TENSOR);
    if (value && (!value->tensor->weight.data || om_type_count(&value->tensor->weight.type) != 1)) {
        om_fail(g, OM_INVALID, "attribute 'value' must hold one number");
        return;
    }
    om_value element = value ? om_const_view(g, &value->tensor->weight) : om_scalar(g, OM_F32, 0);
    om_set_output(g, n, 0, om_broadcast(g, om_reshape(g, element, (om_ints){0}), shape));
}

/* Unsigned, since the distance between two int64 values need not fit in one. */
static double integer_range_count(int64_t start, int64_t limit, int64_t delta)
{
    if (delta > 0 ? limit <= start : limit >= start)
        return 0;
    uint64_t reach = delta > 0 ? (uint64_t)limit - (uint64_t)start : (uint64_t)start - (uint64_t)limit;
    uint64_t stride = delta > 0 ? (uint64_t)delta : 0 - (uint64_t)delta;
    uint64_t count = (reach - 1) / stride + 1;
    return (double)count;
}

/* 0 on failure. */
static int64_t range_count(om_graph *g, const om_node *n, om_dtype dtype)
{
    double start = om_input_real(g, n, 0, 0), limit = om_input_real(g, n, 1, 0), delta = om_input_real(g, n, 2, 1);
    if (delta == 0)
        om_fail(g, OM_INVALID, "'delta' is 0");
    if (om_failed(g))
        return 0;
    /* The difference is rounded to the operands' type first, which can change the count. */
    double count = ceil((dtype == OM_F64 ? limit - start : (float)limit - (float)start) / delta);
    if (om_is_integer(dtype))
        count = integer_range_count(om_input_int(g, n, 0, 0), om_input_int(g, n, 1, 0), om_input_int(g, n, 2, 1));
    if (isnan(count) || count > (double)OM_MAX_ELEMENTS)
        om_fail(g, OM_INVALID, "the range from %g to %g in steps of %g is too long for a tensor", start, limit, delta);
    return om_failed(g) || count < 0 ? 0 : (int64_t)count;
}

/* A range between whole numbers of which one varies; NULL for any other. */
static om_value varying_range(om_graph *g, const om_node *n, om_dtype dtype)
{
    om_size operands[3];
    for (int i = 0; i < 3; i++) {
        om_value x = om_input(g, n, i);
        om_sizes held;
        if (om_dtype_of(x) != dtype || !om_is_single(x) || !om_range_of(g, x).integral ||
            !om_holds_sizes(g, om_cast(g, x, OM_I64), &held))
            return NULL;
        operands[i] = held.at[0];
    }
    int64_t delta = om_pin(operands[2]);
    if (!delta || delta < -OM_MAX_ELEMENTS || (!om_varies(operands[0]) && !om_varies(operands[1])))
        return NULL;
    om_size reach = om_size_mul(om_size_sub(operands[1], operands[0]), delta > 0 ? 1 : -1);
    om_value steps = om_iota(g, OM_I64, om_size_ceil_div(om_size_max(reach, 0), delta > 0 ? delta : -delta));
    return om_cast(g, om_binary_size(g, OM_ADD, om_times(g, steps, (double)delta), operands[0]), dtype);
}

/* NULL unless its start or its limit is data. */
static om_value range_by_data(om_graph *g, const om_node *n, om_dtype dtype)
{
    om_value start = om_input(g, n, 0), limit = om_input(g, n, 1);
    if (!om_is_data(start) && !om_is_data(limit))
        return NULL;
    double delta = om_input_real(g, n, 2, 1);
    if (delta == 0)
        return om_fail(g, OM_INVALID, "'delta' is 0");
    start = om_reshape(g, start, (om_ints){0});
    om_value reach = delta > 0 ? om_sub(g, limit, start) : om_sub(g, start, limit);
    om_value count = om_is_float(dtype)
                         ? om_unary(g, OM_CEIL, om_binary_scalar(g, OM_REAL_DIV, om_as_f32(g, reach), fabs(delta)))
                         : om_binary_scalar(g, OM_FLOOR_DIV, om_plus(g, reach, fabs(delta) - 1), fabs(delta));
    return om_add(g, om_times(g, om_iota(g, dtype, om_bounded_size(g, n, count, om_fixed(-1))), delta), start);
}

static void lower_range(om_graph *g, const om_node *n)
{
    om_value operands[3];
    om_dtype dtype = om_dtype_of(om_input(g, n, 0)), wide = om_is_float(dtype) ? OM_F64 : OM_I64;
    om_value varying = g->symbols ? varying_range(g, n, dtype) : NULL;
    varying = varying ? varying : range_by_data(g, n, dtype);
    if (varying) {
        om_set_output(g, n, 0, varying);
        return;
    }
    for (int i = 0; i < 3; i++) {
        om_value operand = om_known_input(g, n, i);
        if (om_dtype_of(operand) != dtype)
            om_fail(g, OM_INVALID, "'start', 'limit' and 'delta' must have one dtype");
        operands[i] = om_cast(g, om_reshape(g, operand, (om_ints){0}), wide);
    }
    om_value steps = om_mul(g, om_iota(g, wide, range_count(g, n, dtype)), operands[2]);
    om_set_output(g, n, 0, om_cast(g, om_add(g, steps, operands[0]), dtype));
}

static void lower_eye_like(om_graph *g, const om_node *n)
{
    om_value x = om_input(g, n, 0);
    om_dtype dtype = om_onnx_dtype(om_attr_elem_type(g, n, "dtype", om_onnx_elem_type(om_dtype_of(x))));
    if (om_rank(x) != 2)
        om_fail(g, OM_INVALID, "the input is %s, but must be a matrix", om_value_spell(x).text);
    if (dtype == OM_NO_DTYPE)
        om_fail(g, OM_INVALID, "attribute 'dtype' must name an element type");
    om_value row = om_positions(g, OM_I64, om_sizes_of(x), 0);
    om_value diagonal = om_plus(g, row, (double)om_attr_int(g, n, "k", 0));
    om_value on_diagonal = om_binary(g, OM_EQUAL, om_positions(g, OM_I64, om_sizes_of(x), 1), diagonal);
    om_set_output(g, n, 0, om_cast(g, on_diagonal, dtype));
}

static void lower_one_hot(om_graph *g, const om_node *n)
{
    om_value indices = om_cast(g, om_input(g, n, 0), OM_I64);
    om_input(g, n, 1);
    om_size depth = om_input_size(g, n, 1, 1);
    om_value values = om_reshape(g, om_input(g, n, 2), OM_INTS(2));
    int axis = om_attr_axis(g, n, "axis", -1, om_rank(indices) + 1);
    if (!om_require_le(1, depth))
        om_fail(g, OM_INVALID, "'depth' is %s, but must be positive", om_size_spell(depth).text);

    indices = om_wrap_indices(g, indices, om_size_value(g, OM_I64, depth));
    indices = om_unsqueeze(g, indices, axis);
    om_sizes shape = om_sizes_of(indices);
    shape.at[axis] = depth;
    om_value hot = om_binary(g, OM_EQUAL, indices, om_positions(g, OM_I64, shape, axis));
    om_value off = om_narrow(g, values, 0, 0, 1);
    om_set_output(g, n, 0, om_select(g, hot, om_narrow(g, values, 0, 1, 1), off));
}

const om_onnx_op om_generator_ops[] = {
    {"ConstantOfShape", 9, .lower = lower_constant_of_shape, .known = OM_OPERAND(0), .counted = OM_OPERAND(0),
     .result = constant_of_shape_result, .inputs = 1, .attributes = "value"},
    {"EyeLike", 9, .lower = lower_eye_like, .unread = OM_OPERAND(0), .result = om_yields_dtype_or_first, .inputs = 1,
     .attributes = "dtype k"},
    {"OneHot", 9, .lower = lower_one_hot, .known = OM_OPERAND(1), .result = om_yields_third, .inputs = 3,
     .attributes = "axis"},
    {"Range", 11, .lower = lower_range, .known = OM_OPERAND(0) | OM_OPERAND(1) | OM_OPERAND(2),
     .counted = OM_OPERAND(0) | OM_OPERAND(1), .inputs = 3, .attributes = "stash_type"},
    {0},
};
