/* Proves from its guards that a symbolic graph serves every size that the model takes. A failure is OM_UNSUPPORTED, and
 * names the node and sizes that it would not serve. */
#ifndef OM_COMPILE_PROOF_H
#define OM_COMPILE_PROOF_H

#include "compile/symbolic.h"

om_status om_prove_ranges(const om_family *f, const om_symbolic *s, om_error *error);
om_status om_prove_member(const om_family *f, const om_symbolic *s, om_ints member, om_error *error);

/* Adds to the graph's conditions each demand of the model that the ranges and the earlier demands do not imply. Returns
 * sizes that they rule out, or an empty list. */
om_ints om_note_conditions(const om_family *f, const om_symbolic *s);
void om_note_condition(om_graph *g, om_condition condition);

#endif
