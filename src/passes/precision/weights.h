/* Tells a model's learned weights, which bear being rounded, from its other constants: position tables, masks, lookup
 * tables, filter banks. It errs towards leaving a constant alone, which costs only room. */
#ifndef OM_PASSES_PRECISION_WEIGHTS_H
#define OM_PASSES_PRECISION_WEIGHTS_H

#include "ir/graph.h"

/* Where an op would have a weight. */
typedef struct om_weight_place {
    int operand; /* -1 if it has none */
    int channel_axis;
} om_weight_place;

om_weight_place om_weight_place_of(om_value op);

/* By id, whether a constant is large and all its readers read it as a weight. In the graph's arena; NULL on failure. */
const bool *om_find_weights(om_graph *g);

/* A weight as it was before the precision was chosen. */
static inline om_value om_unrounded(om_value weight)
{
    return weight->kind == OM_CAST && om_dtype_of(weight->in[0]) == OM_F32 ? weight->in[0] : weight;
}

typedef OM_LIST(om_value) om_layers;

/* The ops that read such a weight, or if `compressed`, one that has been compressed. In the graph's arena. */
om_layers om_find_layers(om_graph *g, bool compressed);

static inline om_value om_weight_of(om_value layer)
{
    return layer->in[om_weight_place_of(layer).operand];
}

#endif
