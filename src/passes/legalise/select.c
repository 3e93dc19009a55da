/* select(cond, a, b) -> the same on operands of one shape, since Core ML's own broadcasting has failed to load.
 * The builder would take the broadcasts out again, so no pass that rebuilds ops may follow this one. */
#include "passes/legalise/legalise.h"

#include <string.h>

static om_value broadcast_operands(om_pass *p, om_value op, om_value *in)
{
    for (int i = 0; op->kind == OM_SELECT && i < op->n_in; i++)
        in[i] = om_broadcast(p->g, in[i], om_sizes_of(op));
    if (!op->n_in || memcmp(in, op->in, (size_t)op->n_in * sizeof(om_value)) == 0)
        return op;
    return om_build_verbatim(p->g, op->kind, in, op->n_in, op->attr);
}

void om_broadcast_selects(om_graph *g)
{
    om_translate(g, broadcast_operands, NULL);
}
