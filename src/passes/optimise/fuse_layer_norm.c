/* d / sqrt(mean(d * d) + epsilon), where d = x - mean(x)  ->  layer_norm(x)
 * The means run over the same trailing axes, or over the spatial axes of an image, which is the same thing.
 * om_fold_affine then takes in gamma and beta. */
#include "passes/optimise/optimise.h"

#include "passes/scaling.h"

/* The first axis of a mean over trailing axes that keeps them, or -1. */
static int trailing_mean_axis(om_value value)
{
    if (!om_is(value, OM_REDUCE_MEAN) || !value->attr->keep_dims)
        return -1;
    const om_ints *axes = &value->attr->axes;
    return axes->at[0] == om_rank(value) - axes->count ? (int)axes->at[0] : -1;
}

/* v, if `op` is centred / sqrt(v) in one of its spellings. */
static om_value divisor_square(om_graph *g, om_value op, om_value other)
{
    if (op->kind == OM_REAL_DIV)
        return om_is(other, OM_SQRT) ? other->in[0] : NULL;
    if (om_is(other, OM_REAL_DIV) && om_is_all(g, other->in[0], 1) && om_is(other->in[1], OM_SQRT))
        return other->in[1]->in[0];
    return om_is(other, OM_RSQRT) ? other->in[0] : NULL;
}

static om_value as_layer_norm(om_graph *g, om_value op, om_value centred, om_value other)
{
    double epsilon = 0;
    om_value guarded = om_is(centred, OM_SUB) ? divisor_square(g, op, other) : NULL;
    if (!guarded || !om_is_scalar_op(g, guarded, OM_ADD, &epsilon))
        return NULL;
    om_value x = centred->in[0];
    om_value mean = centred->in[1];
    om_value variance = guarded->in[0];
    int axis = trailing_mean_axis(mean);
    if (axis < 0 || mean->in[0] != x || trailing_mean_axis(variance) != axis ||
        om_square_root_of(g, variance->in[0]) != centred || !om_same_sizes(x, op))
        return NULL;
    return om_layer_norm(g, x, NULL, NULL, axis, epsilon);
}

om_value om_fuse_layer_norm(om_pass *p, om_value op)
{
    if ((op->kind != OM_REAL_DIV && op->kind != OM_MUL) || op->type.dtype == OM_F64)
        return NULL;
    om_value fused = as_layer_norm(p->g, op, op->in[0], op->in[1]);
    return fused || op->kind != OM_MUL ? fused : as_layer_norm(p->g, op, op->in[1], op->in[0]);
}
