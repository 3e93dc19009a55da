/* One flexible program for a family. Its template is guessed from a few variants, and serves only those members that
 * have been lowered and compared with it. */
#ifndef OM_COMPILE_MERGE_H
#define OM_COMPILE_MERGE_H

#include "base/memo.h"
#include "compile/family.h"

typedef struct om_merge {
    om_family family; /* as the program declares it: lists that Core ML cannot enumerate have become ranges */
    om_flexible flexible;
    int64_t fitted;     /* members that were compared and fit, */
    int64_t rejected;   /* and those that the model itself does not take */
    om_error rejection; /* the first of those */
    bool exhaustive;    /* no member was left out */

    om_graph *samples[OM_MAX_SAMPLES];
    int n_samples;
    om_memo memo;
    om_arena arena;
} om_merge;

/* Asks that the members be compared now, for a file that will have no host to do it. */
typedef struct om_proof {
    om_status (*progress)(void *context, uint64_t done, uint64_t total, om_error *error);
    void *context;
} om_proof;

/* A family without a range must have been listed. `proof` may be NULL, and `error` may not.
 * OM_UNSUPPORTED names the node that prevents the merge. The family's recipe is for an ML Program. */
om_status om_merge_create(const om_family *family, const om_proof *proof, om_merge **out, om_error *error);
/* Takes NULL. */
void om_merge_destroy(om_merge *merge);

#endif
