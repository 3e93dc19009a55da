#include "exec/quantised.h"

#include "ir/constant.h"
#include "ir/range.h"

bool om_describe_quantised(om_value weight, om_quantised_weight *out)
{
    if (weight->kind != OM_DEQUANTIZE || !weight->known || om_dtype_of(weight) != OM_F32)
        return false;
    *out =
        (om_quantised_weight){{weight->in[0]->type}, {weight->in[1]->type}, {weight->in[2]->type}, weight->attr->bits};
    return true;
}

static om_value unmoved(om_value x)
{
    while (x->kind == OM_RESHAPE || x->kind == OM_TRANSPOSE || x->kind == OM_SLICE)
        x = x->in[0];
    return x;
}

static bool fits_a_byte(om_range a, om_range b)
{
    return a.integral && b.integral && fmax(a.high, b.high) - fmin(a.low, b.low) <= UINT8_MAX;
}

/* A zero point that is found at run time may be any byte, but it is the same for all the elements. */
static bool counts_steps(om_graph *g, om_value x)
{
    if (x->kind == OM_SUB && om_is_single(x->in[1]) && fits_a_byte(om_range_of(g, x->in[0]), om_range_of(g, x->in[1])))
        return true;
    return fits_a_byte(om_range_of(g, x), (om_range){0, 0, true});
}

float om_quantisation_step(om_graph *g, om_value x)
{
    double step = 1;
    x = unmoved(x);
    if (x->kind == OM_MUL && om_is_single(x->in[1]) && om_is_splat(g, x->in[1], &step))
        x = unmoved(x->in[0]);
    return om_dtype_of(x) == OM_F32 && step >= 0x1p-40 && step <= 0x1p40 && counts_steps(g, x) ? (float)step : 0;
}
