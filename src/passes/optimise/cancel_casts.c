/* cast(cast(x, integer), float) -> cast(x, float), where the float x is known to hold whole numbers that fit.
 * Quantised models are full of these, and Core ML would do the integer work in float32 anyway. */
#include "passes/optimise/optimise.h"

#include "ir/range.h"

om_value om_cancel_casts(om_pass *p, om_value op)
{
    if (op->kind != OM_CAST || !om_is_float(op->type.dtype) || !om_is(op->in[0], OM_CAST))
        return NULL;
    om_dtype integer = om_dtype_of(op->in[0]);
    om_value x = op->in[0]->in[0];
    if (!om_is_integer(integer) || !om_is_float(om_dtype_of(x)))
        return NULL;
    /* ONNX leaves a cast that is out of range undefined, but programs lean on narrow integers wrapping. */
    om_range range = om_range_of(p->g, x);
    bool fits = integer == OM_I32 || integer == OM_I64 ||
                (range.low >= om_dtype_lowest(integer) && range.high <= om_dtype_highest(integer));
    return range.integral && fits ? om_cast(p->g, x, op->type.dtype) : NULL;
}
