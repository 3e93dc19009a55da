/* Gives each float32 op the precision that policy.c chose, with casts where neighbours differ.
 * The builder shares the casts, and narrows weights as they are written. */
#include "passes/precision/policy.h"

#include "ir/print.h"

/* Very negative for a softmax, yet far enough from -65504 that adding a score cannot overflow. */
#define MASK_LIMIT 49152.0

static om_value to_half(om_graph *g, om_value x)
{
    if (x->kind == OM_DEQUANTIZE && !om_is_leaf(x))
        return om_with_operand(g, x, 1, om_cast(g, x->in[1], OM_F16));
    return om_cast(g, x, OM_F16);
}

/* A finite mask must stay finite, or a row that is masked entirely would turn from uniform into NaN. */
static om_value mask_to_half(om_graph *g, om_value mask)
{
    return om_cast(g, om_clip(g, mask, -MASK_LIMIT, MASK_LIMIT), OM_F16);
}

/* Moving data loses nothing, so it happens in whatever precision the data already has. */
static bool moves_wide_data(om_value op, const om_value *in)
{
    if (!om_has_flag(op, OM_MOVES))
        return false;
    bool computed = false;
    for (int i = 0; i < op->n_in; i++) {
        if (om_dtype_of(in[i]) == OM_F16)
            return false;
        computed |= om_dtype_of(in[i]) == OM_F32 && !in[i]->known;
    }
    return computed;
}

static om_value convert(om_pass *p, om_value op, om_value *in)
{
    om_graph *g = p->g;
    const om_precision_note *note = (const om_precision_note *)p->context + op->id;
    if (op->known || op->kind == OM_INPUT)
        return op;
    bool half = !note->keep && op->type.dtype == OM_F32 && !moves_wide_data(op, in);
    if (op->kind == OM_CAST)
        return om_cast(g, in[0], half && om_dtype_of(in[0]) != OM_F64 ? OM_F16 : op->type.dtype);

    for (int i = 0; i < op->n_in; i++) {
        if (om_dtype_of(op->in[i]) != OM_F32)
            continue;
        if (!half)
            in[i] = om_cast(g, in[i], OM_F32);
        else if (om_is_mask_operand(op, note, i) && om_dtype_of(in[i]) == OM_F32)
            in[i] = mask_to_half(g, in[i]);
        else
            in[i] = to_half(g, in[i]);
    }
    return om_rebuild(g, op, in);
}

void om_use_half_precision(om_graph *g, const char *const *keep_fp32, int count)
{
    const om_precision_note *notes = om_choose_precision(g, keep_fp32, count);
    if (!notes)
        return;
    om_translate(g, convert, notes);
    for (int i = 0; i < g->outputs.count; i++) {
        om_port *port = &g->outputs.at[i];
        g->origin = port->value->origin;
        port->value = om_cast(g, port->value, port->type.dtype);
    }
    g->origin = NULL;
    om_graph_dump(g, "half_precision");
}
