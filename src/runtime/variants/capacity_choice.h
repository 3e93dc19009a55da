/* Chooses capacities from the shapes that have arrived.
 *
 * Axes that have always been equal are one dimension, and one that has never changed keeps its size. Capacities come
 * from a ladder of round sizes. What padding costs is told by a *survey*: the model lowered once, for wide ranges. */
#ifndef OM_RUNTIME_VARIANTS_CAPACITY_CHOICE_H
#define OM_RUNTIME_VARIANTS_CAPACITY_CHOICE_H

#include "runtime/variants/capacity_program.h"
#include "runtime/variants/table.h"

#define OM_LEAST_SHARE_SAVED 0.05 /* of all work, for a tighter program to be compiled */

typedef struct om_seen_shape {
    om_ints sizes;
    int64_t calls;
    const om_variant *variant; /* valid while the lock is held */
} om_seen_shape;

/* The remembered variants that differ from an example only in sizes. Starts zeroed. */
typedef struct om_history {
    om_arena arena;
    om_extent all; /* from 1 to the largest sizes */
    om_ints now;   /* the example's sizes */
    OM_LIST(om_seen_shape) shapes;
    om_digest pattern; /* of all but the sizes of the dimensions */
} om_history;

/* The unit's lock is held. OM_UNSUPPORTED if too many dimensions vary. Free the arena even after a failure. */
om_status om_history_of(const om_variant_table *table, const om_variant *example, om_history *out, om_error *error);

typedef struct om_survey_of_sizes {
    om_digest pattern;
    om_contract contract; /* without guards */
    unsigned frozen;      /* a bit for each dimension that one program can serve at only one size */
} om_survey_of_sizes;

/* The rest needs no lock. Free the contract even after a failure. */
om_status om_survey_sizes(const om_history *history, const om_variant *example, om_survey_of_sizes *out,
                          om_error *error);

/* An extent for the example, and for all that has arrived which adds little work. It has room to grow, and more of that
 * if the example has `outgrown` other programs. */
om_status om_choose_cover(const om_history *history, const om_survey_of_sizes *survey, bool outgrown, om_extent *out,
                          om_error *error);

/* The extent that would have saved most, given the work with which each shape is served now, or 0 for one that is not.
 * `*shape` is one that it is for, or -1 if none would repay its compile. */
om_status om_choose_refinement(const om_history *history, const om_survey_of_sizes *survey, const double *work_now,
                               om_extent *out, int *shape, om_error *error);

#endif
