/* Finding and merging multiplications by a scalar. */
#ifndef OM_PASSES_SCALING_H
#define OM_PASSES_SCALING_H

#include "passes/pass.h"

/* Whether `value` is an op of this kind on an operand and a constant whose elements are equal, and has the shape of
 * the operand. */
bool om_is_scalar_op(om_graph *g, om_value value, om_kind kind, double *scalar);

/* Peels multiplications and divisions by a scalar off a float `value`, and multiplies `*factor` by them. */
om_value om_unscaled(om_graph *g, om_value value, double *factor);
/* x * factor, in one op with any scaling that x ends in, and in none if the two cancel to within rounding. */
om_value om_scaled(om_graph *g, om_value x, double factor);

#endif
