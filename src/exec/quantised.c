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

om_value om_paired_codes(om_graph *g, om_value codes)
{
    enum { BYTE_VALUES = 256 };
    om_value lookup = codes->kind == OM_RESHAPE ? codes->in[0] : codes;
    if (lookup->kind != OM_GATHER || lookup->attr->axis != 0 || lookup->in[1]->kind != OM_CAST)
        return NULL;
    om_value table = lookup->in[0], bytes = lookup->in[1]->in[0];
    if (om_dtype_of(bytes) != OM_U8 || om_dim(table, 0) != BYTE_VALUES || om_count(table) != (int64_t)2 * BYTE_VALUES)
        return NULL;
    const uint8_t *halves = om_force(g, table);
    for (int i = 0; halves && i < 2 * BYTE_VALUES; i++)
        if (halves[i] != (i % 2 ? i / 32 : i / 2 % 16))
            return NULL;
    return bytes;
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
