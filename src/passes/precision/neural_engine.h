/* Where the Neural Engine's float16 is not IEEE's, as two independent sources report; docs/precision.md names them. */
#ifndef OM_PASSES_PRECISION_NEURAL_ENGINE_H
#define OM_PASSES_PRECISION_NEURAL_ENGINE_H

#include "ir/graph.h"

/* The factor by which the op's result overflows sooner there: 2 for a layer, 16 for a slice that starts inside the last
 * axis, and else 1. */
double om_neural_engine_gain(om_value op);

/* Makes the graph overflow likewise on the executor. */
void om_imitate_neural_engine(om_graph *g);

#endif
