/* The result of reshapes and transposes, followed as a strided view of their source: a list of runs, outermost first,
 * each some number of steps of one length through the source. A reshape leaves that list alone. A transpose cuts it at
 * the axes' borders, which is possible unless an axis straddles runs unevenly, and reorders the pieces. */
#ifndef OM_PASSES_VIEW_H
#define OM_PASSES_VIEW_H

#include "passes/pass.h"

typedef struct om_strided_view {
    om_sizes sizes, steps;
} om_strided_view;

static inline bool om_is_layout(om_value value)
{
    return om_is(value, OM_RESHAPE) || om_is(value, OM_TRANSPOSE);
}

void om_append_run(om_strided_view *v, om_size size, om_size step);
/* Cuts `v` so that axis i of `shape` is the runs from first[i] up to first[i + 1]. */
bool om_cut_runs(om_strided_view v, om_sizes shape, om_strided_view *out, int *first);
/* The view that `chain` gives, in the fewest runs. It lists its ops from the last to the first. */
bool om_follow_layouts(const om_value *chain, int length, om_strided_view *out);

/* The same transpose on the fewest axes: those of size 1 are dropped, and those that stay neighbours merge. */
void om_merge_transposed_axes(om_value transpose, om_sizes *shape, om_ints *perm);

#endif
