/* Weights that stay compressed in a program. kernels/ops.h says what the ops mean. */
#ifndef OM_IR_COMPRESSED_H
#define OM_IR_COMPRESSED_H

#include "ir/table.h"

/* `kind` is OM_QUANTIZE, OM_PALETTIZE or OM_LUT_TO_DENSE. */
om_value om_by_runs(om_graph *g, om_kind kind, om_value x, om_value rows, int bits);

/* Whether a program holds `value` as codes, with their scales or palettes. */
bool om_is_compressed(om_value value);

/* The largest constant that a known value is made from, such as the weight that it transposes. */
om_value om_source_constant(om_value value);

#endif
