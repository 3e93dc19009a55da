/* round(clip(x, a, b) / s) * s, with 256 steps, in float16  ->  dequantize(quantize(x))
 * Beside layers with 8-bit weights, that pair lets newer Neural Engines compute in 8 bits. In float32 it is not used,
 * since how Core ML rounds a tie depends on the compute unit. */
#include "passes/legalise/legalise.h"

#include <math.h>

#include "passes/scaling.h"

om_value om_legalise_quantiser(om_pass *p, om_value op)
{
    om_graph *g = p->g;
    const om_target *target = p->context;
    double scale = 0, divisor = 0;
    if (target->format != OM_ML_PROGRAM || target->ios < 17 || om_dtype_of(op) != OM_F16 ||
        !om_is_scalar_op(g, op, OM_MUL, &scale) || !om_is(op->in[0], OM_ROUND))
        return NULL;
    om_value steps = op->in[0]->in[0];
    if (!om_is_scalar_op(g, steps, OM_REAL_DIV, &divisor) || divisor != scale || !(scale > 0) ||
        !om_is(steps->in[0], OM_CLIP))
        return NULL;
    om_value clip = steps->in[0];
    double low = clip->attr->alpha / scale;
    if (low != floor(low) || low > 0 || low < -UINT8_MAX || clip->attr->beta / scale != low + UINT8_MAX)
        return NULL;
    return om_build(g, OM_REQUANTIZE, clip->in, 1, &(om_attrs){.alpha = scale, .index = INT8_MIN - (int)low});
}
