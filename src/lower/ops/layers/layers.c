/* Limits on what the lowering of a network layer generates. */
#include "lower/ops/layers/layers.h"

#include <inttypes.h>

bool om_may_tabulate(om_graph *g, int64_t rows, int64_t columns)
{
    if (rows > OM_MAX_TABLE || columns > OM_MAX_TABLE || rows * columns > OM_MAX_TABLE)
        om_fail(g, OM_UNSUPPORTED,
                "it needs a table of %" PRId64 " by %" PRId64 " entries, and the limit is %d in all; use smaller sizes",
                rows, columns, OM_MAX_TABLE);
    return !om_failed(g);
}

double *om_new_table(om_graph *g, int64_t rows, int64_t columns)
{
    return om_may_tabulate(g, rows, columns) ? OM_GRAPH_NEW(g, double, rows *columns) : NULL;
}

bool om_may_unroll(om_graph *g, int64_t steps, const char *what)
{
    if (steps > OM_MAX_STEPS)
        om_fail(g, OM_UNSUPPORTED, "it has %" PRId64 " %s, and at most %d are unrolled; use smaller sizes", steps, what,
                OM_MAX_STEPS);
    return !om_failed(g);
}
