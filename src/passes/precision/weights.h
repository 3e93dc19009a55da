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

#endif
