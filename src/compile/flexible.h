/* One ML Program for all the sizes of a family. */
#ifndef OM_COMPILE_FLEXIBLE_H
#define OM_COMPILE_FLEXIBLE_H

#include "compile/members.h"
#include "compile/symbolic.h"

/* The graph holds all that this points to, and is the caller's to destroy. */
typedef struct om_flexible_program {
    om_symbolic symbolic;       /* legalised */
    const om_shape_set *shapes; /* by input */
    om_ints lower, upper;       /* by dimension: what is left of its range */
    om_ints excluded;           /* sizes within those that the conditions rule out; empty if there are none */
    bool computes_sizes;        /* see om_coreml_computes_sizes */
    const om_origin *computer;  /* the first node that needs it to; may be NULL */
} om_flexible_program;

/* For the `members`, which it lists, or if that is NULL for the ranges. It is proved from its guards to serve every
 * size that the model takes; else this is OM_UNSUPPORTED, and names the node and sizes that it would not serve. On
 * failure there is no graph. */
om_status om_flexible_compile(const om_family *f, const om_members *members, om_flexible_program *out, om_error *error);

/* After such a refusal, looks for a part of each range that one program does serve. `ends` gets two sizes for each
 * dimension. False if none is found. */
bool om_flexible_narrow(const om_family *f, int64_t (*ends)[2]);

/* The oldest target on which one program can list the family's members; above OM_NEWEST_IOS if there is none. */
int om_ios_to_enumerate(const om_family *f);

#endif
