/* Lowers a family once, for all its sizes.
 *
 * Each dimension starts as a symbol, and lowering tells what the model demands of them. A demand that defines one
 * dimension by the others ties it to them, and one that rules out an end of a range narrows that. Either way the model
 * is lowered again, so that all that follows is built from the simpler sizes. */
#ifndef OM_COMPILE_SYMBOLIC_H
#define OM_COMPILE_SYMBOLIC_H

#include "compile/family.h"
#include "ir/guard.h"

typedef struct om_symbolic {
    om_graph *graph; /* lowered. Symbol k is the family's dimension k, and is unused if that is tied */
    om_sizes dims;
    om_error narrowed[OM_MAX_VARYING]; /* by dimension: the demand that last narrowed its range, if one has */
} om_symbolic;

/* A list counts as the range between its ends. OM_INVALID if the model takes none of the sizes, and OM_UNSUPPORTED if a
 * dimension stays open. The graph's guards may still leave out sizes that the model takes. On failure there is no
 * graph. */
om_status om_symbolic_lower(const om_family *f, om_symbolic *out, om_error *error);

static inline bool om_is_tied(const om_symbolic *s, int dim)
{
    return om_symbol_of(s->dims.at[dim]) != dim;
}

/* The size of every dimension, given those that are not tied. */
om_status om_symbolic_sizes(const om_symbolic *s, om_ints symbols, om_ints *out, om_error *error);

/* The same for the sizes nearest to `wanted` that the model takes. */
om_status om_symbolic_nearest(const om_symbolic *s, om_ints wanted, om_ints *out, om_error *error);

/* "Add 'y' needs seq <= 512". */
void om_guard_explain(const om_guard *guard, om_error *out);

#endif
