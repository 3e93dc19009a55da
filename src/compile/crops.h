/* From the *results* of a graph that had counts to the model's outputs. The results are those outputs, padded, and then
 * the counts and the fault. */
#ifndef OM_COMPILE_CROPS_H
#define OM_COMPILE_CROPS_H

#include "ir/graph.h"

typedef struct om_crops {
    int n_outputs, n_results, n_faults;
    om_port *results; /* only their types, roles and `counted_by` */
    const char **faults;
} om_crops;

/* `*out` is NULL if the graph's outputs are the model's as they stand. Else it lives in `arena`. */
om_status om_crops_of(const om_graph *g, om_arena *arena, const om_crops **out, om_error *error);

/* Room for the results and a pointer to each one's data, in `arena`. */
om_status om_allocate_results(const om_crops *crops, om_arena *arena, void ***out, om_error *error);

/* Gives the type of an output, which is the leading corner of its result. OM_INVALID if the call has had a fault. */
om_status om_cropped_type(const om_crops *crops, void *const *results, int index, om_type *out, om_error *error);
void om_copy_cropped(const om_crops *crops, void *const *results, int index, om_tensor *out);
/* Both, into a new tensor. */
om_status om_crop(const om_crops *crops, void *const *results, int index, om_tensor *out, om_error *error);

#endif
