/* cast(matmul(x, y), integer) -> matmul(cast(x), cast(y)), where x and y hold bytes and the sums may pass 2^24.
 * Quantised products are summed in float32, whose rounding is harmless once they are scaled. om_cancel_casts has taken
 * those, so a cast that is left has a reader that needs the very integer. */
#include "passes/optimise/optimise.h"

#include "ir/range.h"
#include "ir/target.h"

static bool holds_bytes(om_graph *g, om_value x)
{
    om_range range = om_range_of(g, x);
    return range.integral && om_magnitude(range) <= UINT8_MAX;
}

om_value om_keep_sums_exact(om_pass *p, om_value op)
{
    om_graph *g = p->g;
    if (op->kind != OM_CAST || op->type.dtype != OM_I32 || !om_is(op->in[0], OM_MATMUL))
        return NULL;
    om_value product = op->in[0];
    if (om_dtype_of(product) != OM_F32 || !holds_bytes(g, product->in[0]) || !holds_bytes(g, product->in[1]) ||
        om_magnitude(om_range_of(g, product)) <= OM_MAX_EXACT_INTEGER)
        return NULL;
    return om_rebuild(g, product, (om_value[]){om_cast(g, product->in[0], OM_I32), om_cast(g, product->in[1], OM_I32)});
}
