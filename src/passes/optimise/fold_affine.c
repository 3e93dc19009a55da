/* layer(x, W, b) * s  ->  layer(x, W * s, b * s)        layer(x, W, b) + t  ->  layer(x, W, b + t)
 * for a convolution, linear layer or norm, and constants that vary only by its channel. This is how batch norm
 * disappears. A weight that is compressed, shared or float16 is not rescaled. */
#include "passes/optimise/optimise.h"

#include <math.h>

#include "ir/range.h"

/* The axes [begin, end) of the layer's result that its bias spans. False if `op` is no such layer. */
static bool channel_axes(om_value op, int *begin, int *end)
{
    *begin = 1;
    *end = 2;
    if (om_is(op, OM_LINEAR) || om_is(op, OM_LAYER_NORM)) {
        *begin = op->kind == OM_LINEAR ? om_rank(op) - 1 : op->attr->axis;
        *end = om_rank(op);
    } else if (!om_is(op, OM_CONV) && !om_is(op, OM_CONV_TRANSPOSE) && !om_is(op, OM_INSTANCE_NORM)) {
        return false;
    }
    for (int i = 1; i < op->n_in; i++)
        if (!op->in[i]->known)
            return false;
    return true;
}

/* `constant` in the shape of the bias, or NULL if it varies along other axes or is not of moderate size. */
static om_value by_channel(om_graph *g, om_value constant, om_value layer, int begin, int end)
{
    constant = om_with_rank(g, constant, om_rank(layer));
    om_ints own = om_ints_part(om_shape(constant), begin, end);
    om_sizes channels = om_sizes_part(om_sizes_of(layer), begin, end);
    if (om_ints_product(own) != om_count(constant) || om_varying(channels))
        return NULL;
    om_range range = om_range_of(g, constant);
    if (!(fmax(-range.low, range.high) < 0x1p15))
        return NULL;
    return om_broadcast(g, om_reshape(g, constant, own), channels);
}

static om_value scale_weight(om_graph *g, om_value layer, om_value scale)
{
    om_value weight = layer->in[1];
    if (layer->kind == OM_LAYER_NORM || layer->kind == OM_INSTANCE_NORM)
        return om_mul(g, weight, scale);
    if (layer->kind != OM_CONV_TRANSPOSE)
        return om_mul(g, weight, om_per_channel(g, scale, om_rank(weight) + 1));
    int64_t groups = layer->attr->groups;
    om_value grouped = om_reshape(g, weight, OM_INTS(groups, om_dim(weight, 0) / groups, om_dim(weight, 1), -1));
    return om_reshape(g, om_mul(g, grouped, om_reshape(g, scale, OM_INTS(groups, 1, -1, 1))), om_shape(weight));
}

om_value om_fold_affine(om_pass *p, om_value op)
{
    om_graph *g = p->g;
    int begin = 0;
    int end = 0;
    bool scales = op->kind == OM_MUL;
    if ((!scales && op->kind != OM_ADD && op->kind != OM_SUB) || !op->in[1]->known)
        return NULL;
    om_value layer = op->in[0];
    if (!channel_axes(layer, &begin, &end) || !om_has_one_use(p, layer) || !om_same_sizes(layer, op))
        return NULL;
    om_value weight = layer->n_in > 1 ? layer->in[1] : NULL;
    om_value bias = layer->n_in > 2 ? layer->in[2] : NULL;
    bool is_norm = layer->kind == OM_LAYER_NORM || layer->kind == OM_INSTANCE_NORM;
    if (scales && !is_norm &&
        (!weight || !om_is_leaf(weight) || !om_count(weight) || !om_has_one_use(p, weight) || op->type.dtype == OM_F16))
        return NULL;
    om_value constant = by_channel(g, op->in[1], layer, begin, end);
    if (!constant)
        return NULL;

    if (scales) {
        weight = weight ? scale_weight(g, layer, constant) : constant;
        bias = bias ? om_mul(g, bias, constant) : NULL;
    } else {
        weight = weight ? weight : om_fill(g, op->type.dtype, om_shape(constant), 1);
        bias = om_binary(g, op->kind, bias ? bias : om_like(g, op, 0), constant);
    }
    return om_build(g, layer->kind, (om_value[]){layer->in[0], weight, bias}, bias ? 3 : 2, layer->attr);
}
