#include "coreml/suppression.h"

#include <math.h>

#include "ir/build.h"

static double common_length(const double *a, const double *b, int axis)
{
    double end = fmin(a[axis] + a[axis + 2] / 2, b[axis] + b[axis + 2] / 2);
    return fmax(end - fmax(a[axis] - a[axis + 2] / 2, b[axis] - b[axis + 2] / 2), 0);
}

static bool suppresses(const om_suppression *how, const double *a, const double *b)
{
    double common = common_length(a, b, 0) * common_length(a, b, 1);
    double overlap = (float)(common / (a[2] * a[3] + b[2] * b[3] - common));
    return overlap > how->overlap || (how->tie_suppresses && overlap > 0 && overlap == how->overlap);
}

int64_t om_suppress(om_graph *g, om_value boxes, om_value scores, const om_suppression *how, int64_t *chosen)
{
    om_value best = om_reduce(g, OM_REDUCE_MAX, scores, OM_INTS(1), false);
    const double *places = om_force_reals(g, boxes), *best_scores = om_force_reals(g, best);
    const int64_t *classes = om_force_ints(g, om_arg_reduce(g, OM_REDUCE_ARGMAX, scores, 1, false));
    const int64_t *order = om_force_ints(g, om_argsort(g, best, 0, false));
    int64_t n = 0;
    for (int64_t k = 0; !om_failed(g) && k < om_dim(boxes, 0) && n < how->most; k++) {
        int64_t box = order[k];
        bool keep = best_scores[box] >= how->least_score;
        for (int64_t i = 0; keep && i < n; i++)
            keep = (how->per_class && classes[box] != classes[chosen[i]]) ||
                   !suppresses(how, places + 4 * box, places + 4 * chosen[i]);
        if (keep)
            chosen[n++] = box;
    }
    for (int64_t i = n; i < how->most; i++)
        chosen[i] = -1;
    return n;
}
