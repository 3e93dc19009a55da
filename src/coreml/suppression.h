/* Non-maximum suppression, as Core ML's op and its pipeline stage both do it. */
#ifndef OM_COREML_SUPPRESSION_H
#define OM_COREML_SUPPRESSION_H

#include "ir/graph.h"

typedef struct om_suppression {
    double overlap, least_score;
    int64_t most;
    bool per_class, tie_suppresses;
} om_suppression;

/* For one image's known `boxes` [n, 4], as centre x, centre y, width and height, and `scores` [n, classes]. A box is
 * judged by its best score. Fills `chosen` with the positions of the boxes that survive, best first, and then with -1s
 * up to `most`. Returns how many survive. */
int64_t om_suppress(om_graph *g, om_value boxes, om_value scores, const om_suppression *how, int64_t *chosen);

#endif
