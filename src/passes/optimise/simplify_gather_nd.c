/* gather_nd(x, positions) -> a slice of x, where the indices are known and walk through it evenly.
 * PyTorch exports the indexing of an attention mask this way, and it is then only a reshape. */
#include "passes/optimise/optimise.h"

om_value om_simplify_gather_nd(om_pass *p, om_value op)
{
    if (op->kind != OM_GATHER_ND || !op->in[1]->known)
        return NULL;
    if (om_varying(om_sizes_part(om_sizes_of(op->in[0]), 0, (int)om_dim(op->in[1], -1))))
        return NULL;
    om_value linear = om_gather_nd_linear(p->g, op->in[0], op->in[1], 0);
    om_value core = linear->kind == OM_RESHAPE ? linear->in[0] : linear;
    return core->kind == OM_GATHER ? NULL : linear;
}
