/* Type rules of the neural network layers. */
#include "ir/internal.h"

#include <inttypes.h>

/* Checks the optional operands from `first` on. */
static void expect_parameters(om_graph *g, const om_op *op, int first, om_sizes shape)
{
    for (int i = first; i < op->n_in; i++)
        if (!om_require_all_eq(om_sizes_of(op->in[i]), shape))
            om_type_error(g, op, "%s must have the shape %s", om_op_defs[op->kind].operands[i].name,
                          om_sizes_spell(shape).text);
}

static om_sizes batch_shape(om_value x)
{
    return om_sizes_part(om_sizes_of(x), 0, om_rank(x) - 2);
}

om_sized_type om_type_layer_norm(om_graph *g, const om_op *op)
{
    om_sized_type out = om_type_along_axis(g, op);
    expect_parameters(g, op, 1, om_sizes_part(out.shape, op->attr->axis, out.shape.count));
    return out;
}

om_sized_type om_type_instance_norm(om_graph *g, const om_op *op)
{
    if (om_rank(op->in[0]) < 3)
        return om_type_error(g, op, "x must have rank 3 or more");
    expect_parameters(g, op, 1, OM_SIZES(om_size_of(op->in[0], 1)));
    return om_type_of(op->in[0]);
}

om_sized_type om_type_matmul(om_graph *g, const om_op *op)
{
    om_value x = op->in[0];
    om_value y = op->in[1];
    int x_turned = op->attr->transpose_x;
    int y_turned = op->attr->transpose_y;
    om_sizes shape;
    if (om_rank(x) < 2 || om_rank(y) < 2)
        return om_type_error(g, op, "both operands must have rank 2 or more");
    if (!om_require_eq(om_size_of(x, -1 - x_turned), om_size_of(y, -2 + y_turned)))
        return om_type_error(g, op, "the inner dimensions differ");
    if (!om_broadcast_sizes(batch_shape(x), batch_shape(y), &shape))
        return om_type_error(g, op, "the batch dimensions do not broadcast");
    om_sizes_push(&shape, om_size_of(x, -2 + x_turned));
    om_sizes_push(&shape, om_size_of(y, -1 - y_turned));
    return (om_sized_type){om_dtype_of(x), shape};
}

om_sized_type om_type_linear(om_graph *g, const om_op *op)
{
    om_sized_type out = om_type_of(op->in[0]);
    om_value weight = op->in[1];
    if (out.shape.count < 1 || om_rank(weight) != 2 || !om_require_eq(om_size_of(weight, 1), om_size_of(op->in[0], -1)))
        return om_type_error(g, op, "the inner dimensions differ");
    out.shape.at[out.shape.count - 1] = om_size_of(weight, 0);
    expect_parameters(g, op, 2, OM_SIZES(om_size_of(weight, 0)));
    return out;
}

om_sized_type om_type_attention(om_graph *g, const om_op *op)
{
    om_value query = op->in[0];
    om_value key = op->in[1];
    om_value value = op->in[2];
    om_sizes batch = batch_shape(query);
    for (int i = 0; i < 3; i++)
        if (om_rank(op->in[i]) < 2 || !om_require_all_eq(batch_shape(op->in[i]), batch))
            return om_type_error(g, op, "the batch dimensions differ");
    if (!om_require_eq(om_size_of(query, -1), om_size_of(key, -1)) ||
        !om_require_eq(om_size_of(key, -2), om_size_of(value, -2)))
        return om_type_error(g, op, "the inner dimensions differ");
    om_sizes scores = om_sizes_join(batch, OM_SIZES(om_size_of(query, -2), om_size_of(key, -2)));
    if (op->n_in > 3 && !om_broadcasts_to(om_sizes_of(op->in[3]), scores))
        return om_type_error(g, op, "the mask does not broadcast to %s", om_sizes_spell(scores).text);
    return (om_sized_type){om_dtype_of(query),
                           om_sizes_join(batch, OM_SIZES(om_size_of(query, -2), om_size_of(value, -1)))};
}

/* Gives `out` the spatial sizes that a window sliding over the first operand leaves. */
static om_sized_type slide(om_graph *g, const om_op *op, om_sized_type out, om_sizes kernel, const om_ints *dilations)
{
    const om_attrs *a = op->attr;
    om_sizes pads = OM_ATTR_SIZES(a, pad);
    om_ints kernel_hints = om_hints(kernel);
    int spatial = out.shape.count - 2;
    if (spatial < 1 || spatial > 3)
        return om_type_error(g, op, "x must have one to three spatial axes");
    if (!om_expect_ints(g, op, "the kernel", &kernel_hints, spatial, 1) ||
        !om_expect_ints(g, op, "strides", &a->strides, spatial, 1) ||
        !om_expect_ints(g, op, "dilations", dilations, spatial, 1) || !om_expect_sizes(g, op, "pad", pads, 2 * spatial))
        return out;
    for (int i = 0; i < spatial; i++) {
        om_size *size = &out.shape.at[2 + i];
        om_size reach = om_size_add(om_size_mul(om_size_sub(kernel.at[i], 1), dilations->at[i]), 1);
        om_size pad = om_size_add(pads.at[2 * i], pads.at[2 * i + 1]);
        om_size slack = op->kind == OM_CONV_TRANSPOSE
                            ? om_size_add(om_size_mul(om_size_sub(*size, 1), a->strides.at[i]), om_size_sub(reach, pad))
                            : om_size_sub(om_size_add(*size, pad), reach);
        if (!om_require_le(0, slack))
            return om_type_error(g, op, "axis %d is too short for a window of %s with %s of padding", 2 + i,
                                 om_size_spell(reach).text, om_size_spell(pad).text);
        *size = op->kind == OM_CONV_TRANSPOSE ? slack : om_size_add(om_size_div(slack, a->strides.at[i]), 1);
    }
    return out;
}

om_sized_type om_type_conv(om_graph *g, const om_op *op)
{
    om_sized_type out = om_type_of(op->in[0]);
    om_value weight = op->in[1];
    int64_t groups = op->attr->groups;
    if (out.shape.count < 3 || om_rank(weight) != out.shape.count)
        return om_type_error(g, op, "x and the weight must have one rank, from 3 to 5");
    bool transposed = op->kind == OM_CONV_TRANSPOSE;
    om_size first = om_size_of(weight, 0);
    om_size second = om_size_mul(om_size_of(weight, 1), groups);
    if (groups < 1 || !om_require_eq(om_size_mod(first, groups), 0) ||
        !om_require_eq(transposed ? first : second, out.shape.at[1]))
        return om_type_error(g, op, "the channel dimensions do not fit %" PRId64 " group(s)", groups);
    out.shape.at[1] = transposed ? second : first;
    expect_parameters(g, op, 2, OM_SIZES(out.shape.at[1]));
    return slide(g, op, out, om_sizes_part(om_sizes_of(weight), 2, out.shape.count), &op->attr->dilations);
}

om_sized_type om_type_pool(om_graph *g, const om_op *op)
{
    om_ints no_dilation = om_ints_fill(om_rank(op->in[0]) - 2, 1);
    return slide(g, op, om_type_of(op->in[0]), om_fixed_sizes(op->attr->kernel_sizes), &no_dilation);
}

om_sized_type om_type_upsample(om_graph *g, const om_op *op)
{
    om_sized_type out = om_type_of(op->in[0]);
    if (out.shape.count != 4)
        return om_type_error(g, op, "x must have rank 4");
    for (int i = 0; i < 2 && om_expect_ints(g, op, "the scale", &op->attr->strides, 2, 1); i++)
        out.shape.at[2 + i] = om_size_mul(out.shape.at[2 + i], op->attr->strides.at[i]);
    return out;
}

om_sized_type om_type_move_blocks(om_graph *g, const om_op *op)
{
    const om_attrs *a = op->attr;
    return om_type_of(om_move_blocks(g, op->in[0], a->strides, (om_block_place)a->mode, !a->reverse));
}

static bool divides_into_blocks(om_value data, om_value parameter)
{
    for (int i = 0; i < om_rank(data) && !om_is_empty(data); i++)
        if (!om_require_eq(om_size_mod(om_size_of(data, i), om_size_of(parameter, i)), 0))
            return false;
    return om_rank(parameter) == om_rank(data);
}

om_sized_type om_type_dequantize(om_graph *g, const om_op *op)
{
    if (!divides_into_blocks(op->in[0], op->in[1]) || !divides_into_blocks(op->in[0], op->in[2]))
        return om_type_error(g, op, "the dimensions of scale and offset must divide those of the data");
    if (op->attr->bits != 4 && op->attr->bits != 8)
        return om_type_error(g, op, "it has 4 or 8 bits, not %d", op->attr->bits);
    return (om_sized_type){om_dtype_of(op->in[1]), om_sizes_of(op->in[0])};
}

static om_sized_type recurrence_type(om_value steps, om_size size, bool has_cell)
{
    return (om_sized_type){OM_F32, OM_SIZES(om_size_add(om_size_of(steps, 0), has_cell), om_size_of(steps, 1), size)};
}

om_sized_type om_type_recurrent(om_graph *g, const om_op *op)
{
    om_value fed = op->in[0];
    bool has_cell = op->attr->mode == OM_LSTM_CELL;
    om_size size = om_size_of(op->in[1], 1);
    om_size width = om_size_mul(size, om_gate_count((om_recurrence_kind)op->attr->mode));
    if (om_rank(fed) != 3 || !om_require_le(1, om_size_of(fed, 0)) || !om_require_eq(om_size_of(fed, 2), width) ||
        !om_require_all_eq(om_sizes_of(op->in[1]), OM_SIZES(width, size)) ||
        !om_require_all_eq(om_sizes_of(op->in[2]), OM_SIZES(width)) ||
        !om_require_all_eq(om_sizes_of(op->in[3]), OM_SIZES(1 + has_cell, om_size_of(fed, 1), size)))
        return om_type_error(g, op, "the steps, the weight, the bias and the state do not agree");
    return recurrence_type(fed, size, has_cell);
}

om_sized_type om_type_lstm(om_graph *g, const om_op *op)
{
    (void)g;
    return recurrence_type(op->in[0], om_size_of(op->in[2], 1), true);
}

om_sized_type om_type_result(om_graph *g, const om_op *op)
{
    (void)g;
    om_sizes shape = om_sizes_of(op->in[0]);
    shape.at[0] = om_size_sub(shape.at[0], op->attr->mode == OM_LSTM_CELL);
    return (om_sized_type){OM_F32, om_sizes_part(shape, op->attr->index, 3)};
}
