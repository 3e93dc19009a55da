/* Operators that read or change a tensor's shape, join tensors or split one. */
#include "lower/lowering.h"

static int clamped_position(int64_t position, int rank)
{
    int64_t from_start = position < 0 ? position + rank : position;
    return (int)OM_MIN(OM_MAX(from_start, 0), rank);
}

static void lower_shape(om_graph *g, const om_node *n)
{
    om_sizes shape = om_sizes_of(om_input(g, n, 0));
    int start = clamped_position(om_attr_int(g, n, "start", 0), shape.count);
    int end = clamped_position(om_attr_int(g, n, "end", shape.count), shape.count);
    om_set_output(g, n, 0, om_size_list(g, OM_I64, om_sizes_part(shape, start, end)));
}

static void lower_size(om_graph *g, const om_node *n)
{
    om_set_output(g, n, 0, om_size_value(g, OM_I64, om_total(om_input(g, n, 0))));
}

static void lower_reshape(om_graph *g, const om_node *n)
{
    om_value x = om_input(g, n, 0);
    om_sizes shape = om_input_sizes(g, n, 1);
    bool zero_copies = !om_attr_flag(g, n, "allowzero");
    for (int i = 0; i < shape.count; i++) {
        if (om_varies(shape.at[i]) && !om_assume_le(0, shape.at[i]))
            shape.at[i] = om_fixed(om_pin(shape.at[i]));
        bool copied_anyway = i < om_rank(x) && om_same(shape.at[i], om_size_of(x, i));
        if (!zero_copies || copied_anyway || !om_assume_eq(shape.at[i], 0))
            continue;
        if (i >= om_rank(x))
            om_fail(g, OM_INVALID, "the 0 in shape %s copies an axis that %s does not have", om_sizes_spell(shape).text,
                    om_value_spell(x).text);
        shape.at[i] = om_size_of(x, i);
    }
    om_set_output(g, n, 0, om_reshape(g, x, shape));
}

static void lower_flatten(om_graph *g, const om_node *n)
{
    om_value x = om_input(g, n, 0);
    om_sizes shape = om_sizes_of(x);
    int64_t given = om_attr_int(g, n, "axis", 1);
    int axis = given == shape.count ? shape.count : om_axis(g, given, shape.count);
    om_size rows = om_sizes_product(om_sizes_part(shape, 0, axis));
    om_set_output(g, n, 0, om_reshape(g, x, OM_SIZES(rows, om_sizes_product(om_sizes_part(shape, axis, shape.count)))));
}

static void lower_squeeze(om_graph *g, const om_node *n)
{
    om_value x = om_input(g, n, 0);
    om_ints axes = om_list_operand(g, n, "axes", 1, 13);
    om_sizes shape = {0};
    for (int i = 0; i < axes.count; i++) /* ONNX Runtime lets an axis repeat here */
        axes.at[i] = om_axis(g, axes.at[i], om_rank(x));
    for (int axis = 0; axis < om_rank(x); axis++) {
        om_size size = om_size_of(x, axis);
        if (!axes.count && om_is_from_data(size) && om_size_low(size) <= 1)
            om_fail(g, OM_UNSUPPORTED,
                    "its rank would depend on whether a size from data is 1; name the axes, as squeeze(1) does");
        else if (axes.count ? om_ints_find(axes, axis) < 0 : !om_assume_eq(size, 1))
            om_sizes_push(&shape, size);
        else if (!om_require_eq(size, 1))
            om_fail(g, OM_INVALID, "axis %d of %s cannot be squeezed, as its size is not 1", axis,
                    om_value_spell(x).text);
    }
    om_set_output(g, n, 0, om_reshape(g, x, shape));
}

static void lower_unsqueeze(om_graph *g, const om_node *n)
{
    om_value x = om_input(g, n, 0);
    if (n->opset < 13 ? !om_has_attr(n, "axes") : !om_has_input(n, 1))
        om_fail(g, OM_INVALID, "'axes' is missing");
    om_ints axes = om_list_operand(g, n, "axes", 1, 13);
    om_sizes shape = {0};
    int rank = om_rank(x) + axes.count;
    axes = om_distinct_axes(g, axes, rank);
    for (int axis = 0, next = 0; axis < rank; axis++)
        om_sizes_push(&shape, om_ints_find(axes, axis) >= 0 ? om_fixed(1) : om_size_of(x, next++));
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
    om_sizes wanted = om_input_sizes(g, n, 1), shape = {0};
    if (!om_broadcast_sizes(om_sizes_of(x), wanted, &shape))
        om_fail(g, OM_INVALID, "%s does not broadcast with shape %s", om_value_spell(x).text,
                om_sizes_spell(wanted).text);
    om_set_output(g, n, 0, om_broadcast(g, x, shape));
}

static void lower_tile(om_graph *g, const om_node *n)
{
    om_value x = om_input(g, n, 0);
    om_set_output(g, n, 0, om_tile(g, x, om_input_sizes(g, n, 1)));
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
        if (!om_is_empty(parts[i]))
            parts[filled++] = parts[i];
    }
    int axis = om_attr_axis(g, n, "axis", 0, om_rank(parts[0]));
    om_set_output(g, n, 0, om_concat(g, parts, filled ? filled : count, axis));
}

/* The size of each output, or NULL if they are to be even. */
static const om_size *split_sizes(om_graph *g, const om_node *n)
{
    const om_onnx_attr *attr = om_attr(g, n, "split", OM_ONNX_ATTR_INTS);
    om_value input = om_optional_input(g, n, 1);
    int64_t count = input ? om_count(input) : attr ? attr->count : 0;
    if (count != 0 && count != om_output_count(n))
        om_fail(g, OM_INVALID, "'split' has %lld sizes for %d outputs", (long long)count, om_output_count(n));
    om_size *sizes = count ? OM_GRAPH_NEW(g, om_size, count) : NULL;
    om_sizes few = {0};
    const int64_t *many = attr ? attr->ints : NULL;
    if (sizes && input)
        many = om_holds_sizes(g, input, &few) ? NULL : om_force_ints(g, om_known_input(g, n, 1));
    for (int i = 0; sizes && i < count && !om_failed(g); i++)
        sizes[i] = many ? om_fixed(many[i]) : few.at[i];
    return sizes;
}

static void lower_split(om_graph *g, const om_node *n)
{
    om_value x = om_input(g, n, 0);
    int axis = om_attr_axis(g, n, "axis", 0, om_rank(x)), count = OM_MAX(om_output_count(n), 1);
    const om_size *sizes = split_sizes(g, n);
    om_size length = om_size_of(x, axis), even = om_size_ceil_div(length, count), begin = {0};
    if (om_attr_int(g, n, "num_outputs", count) != count)
        om_fail(g, OM_INVALID, "'num_outputs' differs from the %d outputs that the node lists", count);
    bool exact = !sizes && n->opset < 18;
    if (exact && !om_require_eq(om_size_mod(length, count), 0))
        om_fail(g, OM_INVALID, "%s elements do not split evenly into %d outputs", om_size_spell(length).text, count);
    bool fits = true;
    for (int i = 0; i < count && fits && !om_failed(g); i++) {
        om_size left = om_size_sub(length, begin);
        om_size size = sizes ? sizes[i] : exact ? om_size_div(length, count) : om_size_min(even, left);
        fits = om_require_le(0, size) && om_require_le(size, left);
        if (fits) {
            om_set_output(g, n, i, om_narrow(g, x, axis, begin, size));
            begin = om_size_add(begin, size);
        }
    }
    if (!fits || !om_require_eq(begin, length))
        om_fail(g, OM_INVALID, "the sizes in 'split' must not be negative, and must add up to %s",
                om_size_spell(length).text);
}

const om_onnx_op om_shape_ops[] = {
    {"Concat", 4, .lower = lower_concat, .inputs = OM_VARIADIC, .attributes = "axis"},
    {"Expand", 8, .lower = lower_expand, .known = OM_OPERAND(1), .counted = OM_OPERAND(1), .inputs = 2},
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
