/* How far a result may lie from the one that was wanted, unless the user says. */
#ifndef OM_API_VERIFY_TOLERANCE_H
#define OM_API_VERIFY_TOLERANCE_H

#include "ir/graph.h"

#define OM_FP32_TOLERANCE 0.001
#define OM_FP16_TOLERANCE 0.05
#define OM_INT8_TOLERANCE (8 * OM_FP16_TOLERANCE) /* three bits fewer than the eleven of fp16 */

/* The one of those that suits the narrowest numbers in the graph. */
double om_tolerance_of(om_graph *g);

#endif
