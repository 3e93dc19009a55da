/* (clip(round(x / s) + z, low, high) - z) * s  ->  round(clip(x, (low - z) s, (high - z) s) / s) * s
 *
 * That is a QuantizeLinear and its DequantizeLinear. Once x is clipped, float16 holds every step of 8 bits exactly. A
 * value may land one step away from where float32 puts it, as it does after any float16 layer. */
#include "passes/precision/safe_forms.h"

#include <math.h>

#include "passes/scaling.h"

static bool take(const om_rewriter *r, om_value *at, om_kind kind)
{
    bool found = om_is(*at, kind) && !r->notes[(*at)->id].named;
    *at = found ? (*at)->in[0] : *at;
    return found;
}

static double take_scalar(const om_rewriter *r, om_value *at, om_kind kind)
{
    double scalar = 0;
    return om_is_scalar_op(r->g, *at, kind, &scalar) && take(r, at, kind) ? scalar : 0;
}

om_value om_safe_quantiser(const om_rewriter *r, om_value op)
{
    om_graph *g = r->g;
    om_value x = op;
    /* Optimisation may have merged a later factor into this one. */
    double factor = om_dtype_of(op) == OM_F32 ? take_scalar(r, &x, OM_MUL) : 0;
    if (factor == 0)
        return NULL;
    double zero = take_scalar(r, &x, OM_SUB);
    om_value clip = x;
    if (!take(r, &x, OM_CLIP) || take_scalar(r, &x, OM_ADD) != zero || !take(r, &x, OM_ROUND))
        return NULL;
    double scale = take_scalar(r, &x, OM_REAL_DIV), low = clip->attr->alpha - zero, high = clip->attr->beta - zero;
    if (scale < OM_LEAST_NORMAL_HALF || scale * UINT8_MAX > OM_LARGEST_HALF || low != floor(low) ||
        high != floor(high) || fmax(-low, high) > UINT8_MAX || !om_may_narrow(r, x))
        return NULL;
    double step = om_half_to_float(om_float_to_half((float)scale));
    om_value clipped = om_clip(g, om_cast(g, om_replaced(r, x), OM_F16), low * step, high * step);
    om_value steps = om_unary(g, OM_ROUND, om_binary_scalar(g, OM_REAL_DIV, clipped, step));
    return om_scaled(g, om_cast(g, om_binary_scalar(g, OM_MUL, steps, step), OM_F32), factor / scale);
}
