/* One capacity program of a model. It is loaded like a variant, and serves many.
 *
 * Unless a comment says otherwise, the unit's lock is held. */
#ifndef OM_RUNTIME_VARIANTS_CAPACITY_PROGRAM_H
#define OM_RUNTIME_VARIANTS_CAPACITY_PROGRAM_H

#include "runtime/variants/variant.h"

/* The shapes that a program is meant for: those of an example, with some axes tied together as dimensions that vary. */
typedef struct om_extent {
    om_ints *axes;        /* as an om_family's */
    om_ints lower, upper; /* by dimension. A negative upper end leaves it to the model to tie it to the others */
} om_extent;

typedef struct om_capacity_program {
    om_variant *variant;  /* in no table. Its inputs are the example */
    om_extent extent;     /* in the variant's arena */
    bool declared;        /* Dims asks for it */
    om_contract contract; /* once it is loaded */
    double work;          /* likewise: that of each call, padding included */
    om_point point;       /* likewise: at the inputs that it was last asked about */
    double useful_work;   /* of all its calls, without the padding */
} om_capacity_program;

/* The extent is copied, and may be NULL until om_capacity_set_extent. */
om_status om_capacity_create(om_unit *unit, const om_tensor *example, const om_extent *extent,
                             om_capacity_program **out, om_error *error);
om_status om_capacity_set_extent(om_capacity_program *program, const om_extent *extent, om_error *error);
void om_capacity_destroy(om_capacity_program *program);

/* The size of each dimension in inputs of the example's kin. False if they do not have its other sizes, or its ties. */
bool om_extent_read(const om_extent *extent, const om_variant *example, const om_tensor *inputs, om_ints *sizes);
bool om_extent_covers(const om_extent *extent, om_ints sizes);
/* Whether it is meant for the variant. Only its contract tells whether it serves it. */
bool om_capacity_is_for(const om_capacity_program *program, const om_variant *variant);

/* These need no lock. The family lives in `arena`. */
om_status om_extent_family(const om_extent *extent, const om_variant *example, om_arena *arena, om_family *out,
                           om_error *error);
/* Fills `contract` and `work`. The contract is empty after a failure. */
om_status om_capacity_compile(om_capacity_program *program, om_graph **out, om_error *error);

#endif
