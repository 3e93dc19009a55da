/* What a NeuralNetwork needs beyond an ML Program. Its values are untyped floats, its features cannot be float16, and
 * its layers come for fewer ranks. This runs after the steps for dtypes and ranks, and so keeps within their limits. */
#include "passes/legalise/legalise.h"

#include "ir/range.h"

static om_value truncated(om_graph *g, om_value x)
{
    om_range range = om_range_of(g, x);
    if (range.integral)
        return x;
    om_value down = om_unary(g, OM_FLOOR, x);
    if (range.low >= 0)
        return down;
    om_value negative = om_binary_scalar(g, OM_LESS, x, 0);
    return om_select(g, negative, om_unary(g, OM_CEIL, x), down);
}

/* Only the inner product keeps a matrix as its own weights, with a scale for each column. */
static om_value as_linear(om_graph *g, om_value op)
{
    om_value x = op->in[0];
    om_value y = op->in[1];
    om_ints matrix = OM_INTS(om_dim(y, -2), om_dim(y, -1));
    if (!y->known || !om_is_float(op->type.dtype) || op->attr->transpose_x || om_count(y) > om_ints_product(matrix))
        return NULL;
    y = om_reshape(g, y, matrix);
    x = om_rank(x) > 3 ? om_reshape(g, x, OM_INTS(-1, om_dim(x, -1))) : x;
    return om_reshape(g, om_linear(g, x, op->attr->transpose_y ? y : om_swap_axes(g, y, 0, 1), NULL), om_shape(op));
}

/* A constant has one scale at most, so a table with one for each row is scaled after the lookup. */
static om_value scale_after_gather(om_graph *g, om_value op)
{
    om_value table = op->in[0];
    int axis = op->attr->axis;
    if (table->kind != OM_DEQUANTIZE || om_is_leaf(table) || om_count(table->in[1]) * om_count(table->in[2]) == 1)
        return NULL;
    om_value steps = om_dequantize(g, table->in[0], om_like(g, table, 1), NULL, table->attr->bits);
    om_value result = om_gather(g, steps, op->in[1], axis);
    for (int i = 2; i >= 1; i--) {
        om_value parameter = om_cast(g, table->in[i], op->type.dtype);
        om_value indices = op->in[1];
        if (i == 2 && om_is_all(g, parameter, 0))
            continue;
        if (om_dim(parameter, axis) == 1)
            indices = om_fill(g, OM_I32, om_ints_fill(om_rank(indices), 1), 0);
        result = om_binary(g, i == 2 ? OM_SUB : OM_MUL, result, om_gather(g, parameter, indices, axis));
    }
    return result;
}

/* The same op with a height of 1 before its last axis. */
static om_value with_height(om_graph *g, om_value op)
{
    om_value in[OM_MAX_OPERANDS];
    for (int i = 0; i < op->n_in; i++)
        in[i] = om_rank(op->in[i]) == om_rank(op) ? om_unsqueeze(g, op->in[i], -2) : op->in[i];
    om_attrs a = *op->attr;
    a.strides = om_ints_join(OM_INTS(1), a.strides);
    a.dilations = om_ints_join(OM_INTS(1), a.dilations);
    a.kernel_sizes = om_ints_join(OM_INTS(1), a.kernel_sizes);
    a.pad = om_ints_join(OM_INTS(0, 0), a.pad);
    return om_reshape(g, om_build(g, op->kind, in, op->n_in, &a), om_shape(op));
}

/* [N * C, taps, positions...]: what each tap of the kernel sees, from one strided slice for each tap of each axis. */
static om_value unfolded_input(om_graph *g, om_value conv)
{
    const om_attrs *a = conv->attr;
    om_value x = om_pad(g, conv->in[0], om_ints_join(om_ints_fill(4, 0), a->pad), OM_PAD_CONSTANT, 0);
    x = om_reshape(g, x, om_ints_join(OM_INTS(-1, 1), om_ints_part(om_shape(x), 2, om_rank(x))));
    for (int i = a->strides.count - 1; i >= 0; i--) {
        int count = (int)om_dim(conv->in[1], 2 + i);
        om_value *taps = OM_GRAPH_NEW(g, om_value, count);
        for (int k = 0; taps && k < count; k++)
            taps[k] = om_slice_axis(g, x, 2 + i, k * a->dilations.at[i], om_dim(conv, 2 + i), a->strides.at[i]);
        x = om_concat(g, taps, count, 1);
    }
    return x;
}

/* The layer takes computed weights only in two dimensions, and then neither groups nor a bias. */
static om_value conv_by_computed_weights(om_graph *g, om_value op)
{
    om_value weight = op->in[1];
    int groups = op->attr->groups;
    om_value y = NULL;
    if (groups == 1 && om_rank(op) <= 4) {
        y = om_build(g, OM_CONV, op->in, 2, op->attr);
        y = om_rank(y) == 3 ? with_height(g, y) : y;
    } else {
        weight = om_reshape(g, weight, OM_INTS(1, groups, om_dim(weight, 0) / groups, -1));
        om_value columns = om_reshape(g, unfolded_input(g, op), OM_INTS(om_dim(op, 0), groups, om_dim(weight, 3), -1));
        y = om_reshape(g, om_matmul(g, weight, columns), om_shape(op));
    }
    return op->n_in > 2 ? om_add(g, y, om_per_channel(g, op->in[2], om_rank(op))) : y;
}

/* A layer holds its own copy of its weights, so one that many share, as the steps of a recurrence do, is an operand. */
static bool is_widely_shared(const om_pass *p, om_value weight)
{
    enum { MOST_COPIES = 4, SMALL_WEIGHT = 1024 };
    return om_is_leaf(weight) && om_count(weight) > SMALL_WEIGHT && om_use_count(p, weight) > MOST_COPIES;
}

static om_value as_matmul(om_graph *g, om_value op)
{
    om_value product =
        om_reshape(g, om_matmul_t(g, om_with_rank(g, op->in[0], 2), op->in[1], false, true), om_shape(op));
    return op->n_in > 2 ? om_add(g, product, op->in[2]) : product;
}

static om_value legal_op(om_pass *p, om_value op)
{
    om_graph *g = p->g;
    switch (op->kind) {
    case OM_CAST:
        if (!om_is_float(om_dtype_of(op->in[0])) || !om_is_integer(op->type.dtype))
            return NULL;
        return om_cast(g, truncated(g, op->in[0]), op->type.dtype);
    case OM_SILU:
        return om_mul(g, op->in[0], om_unary(g, OM_SIGMOID, op->in[0]));
    case OM_MATMUL:
        return is_widely_shared(p, op->in[1]) ? NULL : as_linear(g, op);
    case OM_LINEAR:
        return is_widely_shared(p, op->in[1]) ? as_matmul(g, op) : NULL;
    case OM_GATHER:
        return scale_after_gather(g, op);
    case OM_PAD:
        return op->attr->mode != OM_PAD_CONSTANT && om_rank(op) == 1 ? with_height(g, op) : NULL;
    case OM_CONV:
        if (!op->in[1]->known)
            return conv_by_computed_weights(g, op);
        return om_rank(op) == 3 ? with_height(g, op) : NULL;
    case OM_CONV_TRANSPOSE:
    case OM_MAX_POOL:
    case OM_AVG_POOL:
    case OM_INSTANCE_NORM:
        return om_rank(op) == 3 ? with_height(g, op) : NULL;
    default:
        return NULL;
    }
}

static om_value widen_input(om_pass *p, om_value op)
{
    if (op->kind != OM_INPUT || op->type.dtype != OM_F16)
        return NULL;
    om_attrs attr = *op->attr;
    attr.dtype = OM_F32;
    return om_cast(p->g, om_build(p->g, OM_INPUT, NULL, 0, &attr), OM_F16);
}

void om_legalise_network(om_graph *g)
{
    static const om_named_rule rules[] = {{"legalise_network", legal_op}, {"widen_input", widen_input}, {0}};
    om_rewrite(g, rules, NULL);
    for (int i = 0; i < g->outputs.count; i++) {
        om_port *port = &g->outputs.at[i];
        if (port->route == OM_ROUTE_PROGRAM && om_dtype_of(port->value) == OM_F16)
            port->value = om_cast(g, port->value, OM_F32);
    }
}
