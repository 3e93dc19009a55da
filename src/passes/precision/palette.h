/* Fits palettes to a weight: k-means in one dimension, on a histogram, so that the weight is read once and never held.
 */
#ifndef OM_PASSES_PRECISION_PALETTE_H
#define OM_PASSES_PRECISION_PALETTE_H

#include "ir/graph.h"

/* Fills `tables` with 2^bits ascending entries for each of `runs` equal runs of a known float32 value, which has no
 * infinity. False if it has a NaN, or if the graph fails. */
bool om_fit_palettes(om_graph *g, om_value weight, int64_t runs, int bits, float *tables);

#endif
