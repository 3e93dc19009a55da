/* Finds the ops that can read a quantised weight as it is. */
#ifndef OM_EXEC_QUANTISED_H
#define OM_EXEC_QUANTISED_H

#include "ir/graph.h"
#include "kernels/quantised.h"

/* The types of the operands of a float32 OM_DEQUANTIZE of constants. False for any other value. */
bool om_describe_quantised(om_value weight, om_quantised_weight *out);

/* The bytes, if `codes` is the low half and then the high half of each. Else NULL. */
om_value om_paired_codes(om_graph *g, om_value codes);

/* The `input_step` of an om_call whose first operand is `x`. */
float om_quantisation_step(om_graph *g, om_value x);

#endif
