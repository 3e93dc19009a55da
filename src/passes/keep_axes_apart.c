/* Rewrites that spare a flexible program from parting axes that a reshape has merged, which needs their sizes. */
#include "passes/pass.h"
#include "passes/passes.h"

/* [N, G, 1] -> [N, C, 1, 1] */
static om_value by_channel(om_graph *g, om_value by_group, om_value image)
{
    om_ints shape = om_ints_join(OM_INTS(om_dim(by_group, 0), om_dim(image, 1)), om_ints_fill(om_rank(image) - 2, 1));
    return om_reshape(g, om_tile(g, by_group, OM_INTS(1, 1, om_dim(image, 1) / om_dim(by_group, 1))), shape);
}

static om_value group_mean(om_graph *g, om_value x, int64_t groups)
{
    om_value means = om_reduce(g, OM_REDUCE_MEAN, x, om_ints_part(om_ints_iota(om_rank(x)), 2, om_rank(x)), true);
    return om_reduce(g, OM_REDUCE_MEAN, om_reshape(g, means, OM_INTS(om_dim(x, 0), groups, -1)), OM_INTS(2), true);
}

/* reshape(instance_norm(x as [N, G, -1]), [N, C, H, W]), a group norm  ->  the same from the means of each channel. */
static om_value spell_out_group_norm(om_pass *p, om_value op)
{
    om_graph *g = p->g;
    om_value norm = om_is(op, OM_RESHAPE) && om_rank(op) > 3 ? op->in[0] : NULL;
    if (!norm || !om_is(norm, OM_INSTANCE_NORM) || om_rank(norm) != 3 || om_dim(norm, 0) != om_dim(op, 0) ||
        om_dim(op, 1) % om_dim(norm, 1) != 0)
        return NULL;
    int64_t groups = om_dim(norm, 1);
    om_value x = om_cast(g, om_reshape(g, norm->in[0], om_shape(op)), OM_F32);
    om_value centred = om_sub(g, x, by_channel(g, group_mean(g, x, groups), x));
    om_value variance = group_mean(g, om_mul(g, centred, centred), groups);
    om_value deviation = om_unary(g, OM_SQRT, om_binary_scalar(g, OM_ADD, variance, norm->attr->epsilon));
    om_value y = om_cast(g, om_div(g, centred, by_channel(g, deviation, x)), om_dtype_of(op));
    for (int i = 1; i < norm->n_in; i++)
        y = om_binary(g, i == 1 ? OM_MUL : OM_ADD, y,
                      by_channel(g, om_reshape(g, norm->in[i], OM_INTS(1, groups, 1)), x));
    return y;
}

/* slice(x [T * N, C]) of N whole rows  ->  the same from x as [T, N, C], where x is a dense layer's result.
 * This is a step of a recurrent layer. */
static om_value slice_one_step(om_pass *p, om_value op)
{
    om_value x = om_is(op, OM_SLICE) && om_rank(op) == 2 ? op->in[0] : NULL;
    om_value layer = x && om_is(x, OM_RESHAPE) ? x->in[0] : x;
    if (!layer || (!om_is(layer, OM_LINEAR) && !om_is(layer, OM_MATMUL)))
        return NULL;
    int64_t rows = om_dim(op, 0);
    int64_t begin = op->attr->begin.at[0];
    if (om_dim(x, 1) != om_dim(op, 1) || om_dim(x, 0) % rows || begin % rows ||
        !om_ints_equal(op->attr->strides, OM_INTS(1, 1)))
        return NULL;
    om_value steps = om_reshape(p->g, x, OM_INTS(-1, rows, om_dim(x, 1)));
    return om_reshape(p->g, om_narrow(p->g, steps, 0, begin / rows, 1), om_shape(op));
}

void om_keep_axes_apart(om_graph *g)
{
    static const om_named_rule rules[] = {
        {"spell_out_group_norm", spell_out_group_norm}, {"slice_one_step", slice_one_step}, {0}};
    om_rewrite(g, rules, NULL);
}
