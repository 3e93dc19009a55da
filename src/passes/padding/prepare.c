/* Symbolic ops that the padding rules do not take as they are, in terms of those that they do. */
#include "passes/padding/padded.h"
#include "passes/pass.h"

static bool parameters_vary(om_value op)
{
    bool vary = false;
    for (int i = 1; i < op->n_in; i++)
        vary |= op->in[i]->expressions != NULL;
    return vary;
}

static om_value as_matmul(om_graph *g, om_value op)
{
    om_value product = om_matmul_t(g, om_with_rank(g, op->in[0], 2), op->in[1], false, true);
    product = om_reshape(g, product, om_sizes_of(op));
    return op->n_in > 2 ? om_add(g, product, op->in[2]) : product;
}

static om_value with_parameters_apart(om_graph *g, om_value op)
{
    om_value y = om_build(g, op->kind, op->in, 1, op->attr);
    for (int i = 1; i < op->n_in; i++)
        y = om_binary(g, i == 1 ? OM_MUL : OM_ADD, y,
                      op->kind == OM_LAYER_NORM ? op->in[i] : om_per_channel(g, op->in[i], om_rank(op)));
    return y;
}

/* The share of each window that is not the op's own padding. */
static om_value share_inside(om_graph *g, om_value op, const om_attrs *attr, om_sizes apart)
{
    om_sizes image = om_sizes_join(OM_INTS(1, 1), om_sizes_part(om_sizes_of(op->in[0]), 2, om_rank(op)));
    om_value ones = om_pad(g, om_fill(g, om_dtype_of(op), image, 1), apart, OM_PAD_CONSTANT, 0);
    return om_build(g, OM_AVG_POOL, &ones, 1, attr);
}

/* A window's amounts before the image must be fixed, and a mean cannot count by itself where the image ends. */
static om_value with_plain_window(om_graph *g, om_value op)
{
    om_sizes pad = OM_ATTR_SIZES(op->attr, pad), apart = om_sizes_fill(2 * om_rank(op), 0);
    bool moves = false, counts = false;
    for (int at = 0; at < pad.count; at += 2) {
        moves |= om_varies(pad.at[at]);
        counts |=
            op->attr->exclude_padding && om_varies(om_size_of(op->in[0], 2 + at / 2)) && !om_same(pad.at[at + 1], 0);
    }
    if (!moves && !counts)
        return NULL;
    om_attrs attr = *op->attr;
    attr.exclude_padding = false;
    if (moves) {
        apart = om_sizes_join(om_sizes_fill(4, 0), pad);
        OM_SET_SIZES(g, &attr, pad, om_sizes_fill(pad.count, 0));
    }
    om_value in[OM_MAX_OPERANDS] = {op->in[0], op->n_in > 1 ? op->in[1] : NULL, op->n_in > 2 ? op->in[2] : NULL};
    if (op->kind == OM_CONV_TRANSPOSE) {
        om_value y = om_build(g, op->kind, in, op->n_in, &attr);
        for (int axis = 2; axis < om_rank(op); axis++)
            y = om_narrow(g, y, axis, pad.at[2 * axis - 4], om_size_of(op, axis));
        return y;
    }
    in[0] = om_pad(g, in[0], apart, OM_PAD_CONSTANT, om_neutral_element(op));
    om_value y = om_build(g, op->kind, in, op->n_in, &attr);
    return op->attr->exclude_padding ? om_div(g, y, share_inside(g, op, &attr, apart)) : y;
}

/* With the corners aligned, every weight depends on the size. */
static om_value stretch_axis(om_graph *g, om_value x, int axis, om_size size)
{
    om_size last = om_size_sub(om_size_of(x, axis), 1);
    om_value places = om_binary_size(g, OM_MUL, om_iota(g, OM_F32, size), last);
    places = om_binary_size(g, OM_REAL_DIV, places, om_size_max(om_size_sub(size, 1), 1));
    om_value below = om_unary(g, OM_FLOOR, places), first = om_cast(g, below, OM_I32);
    om_value second = om_binary_size(g, OM_MINIMUM, om_binary_scalar(g, OM_ADD, first, 1), last);
    om_value weight = om_cast(g, om_along(g, om_sub(g, places, below), axis, om_rank(x)), om_dtype_of(x));
    om_value near = om_mul(g, om_gather(g, x, first, axis), om_sub(g, om_like(g, x, 1), weight));
    return om_add(g, near, om_mul(g, om_gather(g, x, second, axis), weight));
}

static om_value stretched(om_graph *g, om_value op)
{
    om_value x = op->in[0];
    for (int axis = 2; axis < om_rank(op); axis++)
        x = op->attr->strides.at[axis - 2] > 1 ? stretch_axis(g, x, axis, om_size_of(op, axis)) : x;
    return x;
}

static om_value prepare(om_pass *p, om_value op)
{
    om_graph *g = p->g;
    switch (op->kind) {
    case OM_LINEAR:
        return parameters_vary(op) ? as_matmul(g, op) : NULL;
    case OM_LAYER_NORM:
    case OM_INSTANCE_NORM:
        return parameters_vary(op) ? with_parameters_apart(g, op) : NULL;
    case OM_GATHER_ND:
        return op->in[0]->expressions || op->in[1]->expressions ? om_gather_nd_linear(g, op->in[0], op->in[1], 0)
                                                                : NULL;
    case OM_UPSAMPLE_BILINEAR:
        return op->attr->align_corners && om_varying(om_sizes_of(op)) >> 2 ? stretched(g, op) : NULL;
    default:
        return om_access_of(op) == OM_ACCESS_WINDOW ? with_plain_window(g, op) : NULL;
    }
}

void om_prepare_for_padding(om_graph *g)
{
    static const om_named_rule rules[] = {{"prepare_padding", prepare}, {0}};
    om_rewrite(g, rules, NULL);
}
