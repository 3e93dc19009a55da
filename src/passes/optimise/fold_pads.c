/* conv(pad(x, zeros)) -> conv(x), with more padding of its own. The pad must touch only the spatial axes. */
#include "passes/optimise/optimise.h"

om_value om_fold_pads(om_pass *p, om_value op)
{
    if (op->kind != OM_CONV || !om_is(op->in[0], OM_PAD))
        return NULL;
    om_value padded = op->in[0];
    const om_attrs *pad = padded->attr;
    if (pad->mode != OM_PAD_CONSTANT || pad->alpha != 0 ||
        !om_ints_equal(om_ints_part(pad->pad, 0, 4), om_ints_fill(4, 0)))
        return NULL;
    om_attrs attr = *op->attr;
    for (int i = 0; i < attr.pad.count; i++)
        attr.pad.at[i] += pad->pad.at[4 + i];
    om_value in[] = {padded->in[0], op->in[1], op->n_in > 2 ? op->in[2] : NULL};
    return om_build(p->g, OM_CONV, in, op->n_in, &attr);
}
