#include "passes/scaling.h"

#include <math.h>

bool om_is_scalar_op(om_graph *g, om_value value, om_kind kind, double *scalar)
{
    return om_is(value, kind) && om_same_sizes(value, value->in[0]) && om_is_splat(g, value->in[1], scalar);
}

/* Scales are merged only where the dtype holds the product with its full precision. */
static bool is_moderate(om_value x, double factor)
{
    double limit = om_dtype_of(x) == OM_F16 ? 0x1p14 : 0x1p60;
    return fabs(factor) >= 1 / limit && fabs(factor) <= limit;
}

om_value om_unscaled(om_graph *g, om_value value, double *factor)
{
    enum { LONGEST_CHAIN = 4 };
    double scalar = 0;
    for (int i = 0; i < LONGEST_CHAIN && om_is_float(om_dtype_of(value)); i++) {
        if (om_is_scalar_op(g, value, OM_REAL_DIV, &scalar) && scalar != 0)
            scalar = 1 / scalar;
        else if (!om_is_scalar_op(g, value, OM_MUL, &scalar))
            break;
        if (!is_moderate(value, scalar) || !is_moderate(value, *factor * scalar))
            break;
        *factor *= scalar;
        value = value->in[0];
    }
    return value;
}

om_value om_scaled(om_graph *g, om_value x, double factor)
{
    double rounding = om_dtype_of(x) == OM_F16 ? 0x1p-10 : 0x1p-22;
    if (fabs(factor - 1) <= rounding)
        return x;
    x = om_unscaled(g, x, &factor);
    return fabs(factor - 1) <= rounding ? x : om_binary_scalar(g, OM_MUL, x, factor);
}
