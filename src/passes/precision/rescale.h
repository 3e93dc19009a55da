/* Holding large values divided by a power of two, which is exact, so that float16 has room for them. */
#ifndef OM_PASSES_PRECISION_RESCALE_H
#define OM_PASSES_PRECISION_RESCALE_H

#include "ir/graph.h"

enum { OM_LARGEST_SCALE_EXPONENT = 15 };

/* The streams of the nodes whose names om_matches `node` are held divided by 2^exponent. */
typedef struct om_scale {
    const char *node;
    int exponent;
} om_scale;

typedef OM_LIST(om_scale) om_scales;

/* A stream is a set of values that sums, moves and the like connect, with the layers that write to it: a residual
 * stream is one. Gives the stream of each op, by id, as an id, in the graph's arena. NULL on failure. */
const int *om_find_streams(om_graph *g, const om_schedule *schedule);

/* A scale ends at a norm or a layer at no cost, and any other reader gets the true value. The graph is still float32,
 * and computes the same. */
void om_rescale(om_graph *g, om_scales scales);

/* Whether the op can be given a scale, and whether it takes on those of its operands. */
bool om_can_scale(om_value op);
bool om_passes_scale_on(om_value op);

#endif
