/* conv(upsample(x)) -> upsample(conv(x)), for a 1x1 convolution, which then has fewer pixels to work on.
 * The one mixes only channels and the other only pixels, with weights that sum to 1, so even the bias commutes. */
#include "passes/optimise/optimise.h"

om_value om_hoist_pointwise_conv(om_pass *p, om_value op)
{
    if (op->kind != OM_CONV)
        return NULL;
    om_value upsampled = op->in[0];
    if ((!om_is(upsampled, OM_UPSAMPLE_NEAREST) && !om_is(upsampled, OM_UPSAMPLE_BILINEAR)) ||
        !om_has_one_use(p, upsampled) || !om_is_unit(op->in[1], 2) || !om_is_unit(op->in[1], 3) ||
        om_ints_product(op->attr->strides) != 1 || !om_all_same(OM_ATTR_SIZES(op->attr, pad), om_sizes_fill(4, 0)))
        return NULL;
    return om_with_operand(p->g, upsampled, 0, om_with_operand(p->g, op, 0, upsampled->in[0]));
}
