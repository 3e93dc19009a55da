/* conv(pad(x, zeros)) -> conv(x), with more padding of its own. The pad must touch only the spatial axes. */
#include "passes/optimise/optimise.h"

om_value om_fold_pads(om_pass *p, om_value op)
{
    if (op->kind != OM_CONV || !om_is(op->in[0], OM_PAD))
        return NULL;
    om_value padded = op->in[0];
    const om_attrs *pad = padded->attr;
    om_sizes outer = OM_ATTR_SIZES(pad, pad);
    if (pad->mode != OM_PAD_CONSTANT || pad->alpha != 0 ||
        !om_all_same(om_sizes_part(outer, 0, 4), om_sizes_fill(4, 0)))
        return NULL;
    om_attrs attr = *op->attr;
    om_sizes own = OM_ATTR_SIZES(&attr, pad);
    for (int i = 0; i < own.count; i++)
        own.at[i] = om_size_add(own.at[i], outer.at[4 + i]);
    OM_SET_SIZES(p->g, &attr, pad, own);
    om_value in[] = {padded->in[0], op->in[1], op->n_in > 2 ? op->in[2] : NULL};
    return om_build(p->g, OM_CONV, in, op->n_in, &attr);
}
