/* What the cache remembers of a model's capacity programs, so that the next process asks for the same ones. It is only
 * a hint: a wrong one costs a compile, and never an answer. */
#ifndef OM_RUNTIME_VARIANTS_CAPACITY_MEMORY_H
#define OM_RUNTIME_VARIANTS_CAPACITY_MEMORY_H

#include "runtime/variants/capacity_program.h"

typedef OM_LIST(om_capacity_program *) om_capacity_programs;

/* Of those that are of the variant's kin, and have not been refused. */
void om_remember_capacities(const om_capacity_programs *programs, const om_variant *kin);
/* Appends cold programs to a list in `arena`, while it has fewer than `most`. */
om_status om_recall_capacities(om_capacity_programs *programs, om_arena *arena, int most, const om_variant *kin,
                               om_error *error);

#endif
