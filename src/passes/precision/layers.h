/* What the float16 passes ask about an op, beyond its row. */
#ifndef OM_PASSES_PRECISION_LAYERS_H
#define OM_PASSES_PRECISION_LAYERS_H

#include "passes/pass.h"

/* Positions times frequencies, in a rotary embedding, is a product over one element. */
static inline bool om_is_outer_product(om_value op)
{
    return op->kind == OM_MATMUL && om_is_unit(op->in[0], op->attr->transpose_x ? -2 : -1);
}

/* A matrix product, a convolution or attention: the work that float16 is for. */
static inline bool om_is_layer(om_value op)
{
    return om_op_defs[op->kind].half & OM_HALF_HEAVY && !op->known && !om_is_outer_product(op);
}

/* The most elements that x has along these axes together. */
static inline double om_most_along(om_value x, om_ints axes)
{
    double count = 1;
    for (int i = 0; i < axes.count; i++)
        count *= (double)om_size_high(om_size_of(x, (int)axes.at[i]));
    return count;
}

static inline double om_most_terms(om_value reduction)
{
    return om_most_along(reduction->in[0], reduction->attr->axes);
}

#endif
