/* Operators that read or change a tensor's shape, join tensors or split one. */
#include "lower/lowering.h"

static int clamped_position(int64_t position, int rank)
{
    int64_t from_start = position < 0 ? position + rank : position;
    return (int)OM_MIN(OM_MAX(from_start, 0), rank);
}

static void lower_shape(om_graph *g, const om_node *n)
{
    om_ints shape = om_shape(om_input(g, n, 0));
    int start = clamped_position(om_attr_int(g, n, "start", 0), shape.count);
    int end = clamped_position(om_attr_int(g, n, "end", shape.count), shape.count);
    om_set_output(g, n, 0, om_const_list(g, OM_I64, om_ints_part(shape, start, end)));
}

static void lower_size(om_graph *g, const om_node *n)
{
    om_set_output(g, n, 0, om_scalar(g, OM_I64, (double)om_count(om_input(g, n, 0))));
}

static void lower_reshape(om_graph *g, const om_node *n)
{
    om_value x = om_input(g, n, 0);
    om_ints shape = om_input_ints(g, n, 1);
    bool zero_copies = !om_attr_flag(g, n, "allowzero");
    for (int i = 0; zero_copies && i < shape.count; i++) {
        if (shape.at[i] != 0)
            continue;
        if (i >= om_rank(x))
            om_fail(g, OM_INVALID, "the 0 in shape %s copies an axis that %s does not have", om_ints_spell(shape).text,
                    om_type_spell(&x->type).text);
        shape.at[i] = om_dim(x, i);
    }
    om_set_output(g, n, 0, om_reshape(g, x, shape));
}

static void lower_flatten(om_graph *g, const om_node *n)
{
    om_value x = om_input(g, n, 0);
    om_ints shape = om_shape(x);
    int64_t given = om_attr_int(g, n, "axis", 1);
    int axis = given == shape.count ? shape.count : om_axis(g, given, shape.count);
    int64_t rows = om_ints_product(om_ints_part(shape, 0, axis));
    om_set_output(g, n, 0, om_reshape(g, x, OM_INTS(rows, om_ints_product(om_ints_part(shape, axis, shape.count)))));
}

static void lower_squeeze(om_graph *g, const om_node *n)
{
    om_value x = om_input(g, n, 0);
    om_ints axes = om_list_operand(g, n, "axes", 1, 13), shape = {0};
    for (int i = 0; i < axes.count; i++) /* ONNX Runtime lets an axis repeat here */
        axes.at[i] = om_axis(g, axes.at[i], om_rank(x));
    for (int axis = 0; axis < om_rank(x); axis++) {
        bool dropped = axes.count ? om_ints_find(axes, axis) >= 0 : om_dim(x, axis) == 1;
        if (!dropped)
            om_push(&shape, om_dim(x, axis));
        else if (om_dim(x, axis) != 1)
            om_fail(g, OM_INVALID, "axis %d of %s cannot be squeezed, as its size is not 1", axis,
                    om_type_spell(&x->type).text);
    }
    om_set_output(g, n, 0, om_reshape(g, x, shape));
}

static void lower_unsqueeze(om_graph *g, const om_node *n)
{
    om_value x = om_input(g, n, 0);
    if (n->opset < 13 ? !om_has_attr(n, "axes") : !om_has_input(n, 1))
        om_fail(g, OM_INVALID, "'axes' is missing");
    om_ints axes = om_list_operand(g, n, "axes", 1, 13), shape = {0};
    int rank = om_rank(x) + axes.count;
    axes = om_distinct_axes(g, axes, rank);
    for (int axis = 0, next = 0; axis < rank; axis++)
        om_push(&shape, om_ints_find(axes, axis) >= 0 ? 1 : om_dim(x, next++));
    om_set_output(g, n, 0, om_reshape(g, x, shape));
}

static void lower_transpose(om_graph *g, const om_node *n)
{
    om_value x = om_input(g, n, 0);
    om_ints reversed = {0};
    for (int axis = om_rank(x) - 1; axis >= 0; axis--)
        om_push(&reversed, axis);
    om_set_output(g, n, 0, om_transpose(g, x, om_attr_ints(g, n, "perm", reversed)));
}

static void lower_expand(om_graph *g, const om_node *n)
{
    om_value x = om_input(g, n, 0);
    om_ints wanted = om_input_ints(g, n, 1), shape = {0};
    if (!om_broadcast_shapes(om_shape(x), wanted, &shape))
        om_fail(g, OM_INVALID, "%s does not broadcast with shape %s", om_type_spell(&x->type).text,
                om_ints_spell(wanted).text);
    om_set_output(g, n, 0, om_broadcast(g, x, shape));
}

static void lower_tile(om_graph *g, const om_node *n)
{
    om_value x = om_input(g, n, 0);
    om_set_output(g, n, 0, om_tile(g, x, om_input_ints(g, n, 1)));
}

/* PyTorch lets an empty tensor of any shape take part, and so does ONNX Runtime. */
static void lower_concat(om_graph *g, const om_node *n)
{
    if (!om_has_attr(n, "axis"))
        om_fail(g, OM_INVALID, "attribute 'axis' is missing");
    int count = OM_MAX(om_input_count(n), 1), filled = 0;
    om_value *parts = OM_GRAPH_NEW(g, om_value, count);
    if (!parts)
        return;
    for (int i = 0; i < count; i++) {
        parts[i] = om_input(g, n, i);
        if (om_count(parts[i]) > 0)
            parts[filled++] = parts[i];
    }
    int axis = om_attr_axis(g, n, "axis", 0, om_rank(parts[0]));
    om_set_output(g, n, 0, om_concat(g, parts, filled ? filled : count, axis));
}

/* The size of each output, or NULL if they are to be even. */
static const int64_t *split_sizes(om_graph *g, const om_node *n)
{
    const om_onnx_attr *attr = om_attr(g, n, "split", OM_ONNX_ATTR_INTS);
    om_value input = om_has_input(n, 1) ? om_known_input(g, n, 1) : NULL;
    int64_t count = input ? om_count(input) : attr ? attr->count : 0;
    if (count != 0 && count != om_output_count(n))
        om_fail(g, OM_INVALID, "'split' has %lld sizes for %d outputs", (long long)count, om_output_count(n));
    if (count == 0 || om_failed(g))
        return NULL;
    return input ? om_force_ints(g, input) : attr->ints;
}

static void lower_split(om_graph *g, const om_node *n)
{
    om_value x = om_input(g, n, 0);
    int axis = om_attr_axis(g, n, "axis", 0, om_rank(x)), count = OM_MAX(om_output_count(n), 1);
    const int64_t *sizes = split_sizes(g, n);
    int64_t length = om_dim(x, axis), even = om_ceil_div(length, count), begin = 0;
    if (om_attr_int(g, n, "num_outputs", count) != count)
        om_fail(g, OM_INVALID, "'num_outputs' differs from the %d outputs that the node lists", count);
    if (!sizes && n->opset < 18 && length % count != 0)
        om_fail(g, OM_INVALID, "%lld elements do not split evenly into %d outputs", (long long)length, count);
    bool fits = true;
    for (int i = 0; i < count && fits && !om_failed(g); i++) {
        int64_t size = sizes ? sizes[i] : OM_MIN(even, length - begin);
        fits = size >= 0 && size <= length - begin;
        if (fits) {
            om_set_output(g, n, i, om_narrow(g, x, axis, begin, size));
            begin += size;
        }
    }
    if (!fits || begin != length)
        om_fail(g, OM_INVALID, "the sizes in 'split' must not be negative, and must add up to %lld", (long long)length);
}

const om_onnx_op om_shape_ops[] = {
    {"Concat", 4, .lower = lower_concat, .inputs = OM_VARIADIC, .attributes = "axis"},
    {"Expand", 8, .lower = lower_expand, .known = OM_OPERAND(1), .inputs = 2},
    {"Flatten", 1, .lower = lower_flatten, .inputs = 1, .attributes = "axis"},
    {"Reshape", 5, .lower = lower_reshape, .known = OM_OPERAND(1), .inputs = 2, .attributes = "allowzero"},
    {"Shape", 1, .lower = lower_shape, .unread = OM_OPERAND(0), .result = om_yields_int64, .inputs = 1,
     .attributes = "end start"},
    {"Size", 1, .lower = lower_size, .unread = OM_OPERAND(0), .result = om_yields_int64, .inputs = 1},
    {"Split", 2, .lower = lower_split, .known = OM_OPERAND(1), .inputs = 2, .outputs = OM_VARIADIC,
     .attributes = "axis num_outputs split"},
    {"Squeeze", 1, .lower = lower_squeeze, .known = OM_OPERAND(1), .inputs = 2, .attributes = "axes"},
    {"Tile", 6, .lower = lower_tile, .known = OM_OPERAND(1), .inputs = 2},
    {"Transpose", 1, .lower = lower_transpose, .inputs = 1, .attributes = "perm"},
    {"Unsqueeze", 1, .lower = lower_unsqueeze, .known = OM_OPERAND(1), .inputs = 2, .attributes = "axes"},
    {0},
};
