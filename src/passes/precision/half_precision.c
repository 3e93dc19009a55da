/* Gives ops their safe forms, then each op the precision that policy.c chose, with casts where
 * neighbours differ. The builder shares the casts, and narrows weights as they are written. */
#include "passes/precision/safe_forms.h"

#include "ir/print.h"

static om_value to_half(om_graph *g, om_value x)
{
    if (x->kind == OM_DEQUANTIZE && !om_is_leaf(x))
        return om_with_operand(g, x, 1, om_cast(g, x->in[1], OM_F16));
    /* The rows of a position table that a size selects: the table itself is narrowed, and takes half the room. */
    om_value rows = x->kind == OM_RESHAPE ? x->in[0] : x;
    if (!om_is(rows, OM_SLICE) || !om_is_leaf(rows->in[0]))
        return om_cast(g, x, OM_F16);
    om_value narrow = om_with_operand(g, rows, 0, om_cast(g, rows->in[0], OM_F16));
    return rows == x ? narrow : om_with_operand(g, x, 0, narrow);
}

static bool is_half_or_single(om_value x)
{
    return om_dtype_of(x) == OM_F16 || om_dtype_of(x) == OM_F32;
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

/* For an operand, or the result, that has `own` in the model. */
static om_dtype precision_of(om_dtype own, om_value op, const om_precision_note *note, const om_value *in)
{
    if (note->named || moves_wide_data(op, in))
        return OM_F32;
    return note->keep || !is_half_or_single(op) ? own : OM_F16;
}

static om_value convert(om_pass *p, om_value op, om_value *in)
{
    om_graph *g = p->g;
    const om_precision_note *note = (const om_precision_note *)p->context + op->id;
    if (op->known || op->kind == OM_INPUT)
        return op;
    if (op->kind == OM_CAST) {
        bool free_to_choose = is_half_or_single(op) && om_dtype_of(in[0]) != OM_F64;
        return om_cast(g, in[0], free_to_choose ? precision_of(om_dtype_of(op), op, note, in) : om_dtype_of(op));
    }
    om_dtype dtype = om_has_flag(op, OM_UPDATES) ? om_dtype_of(in[0]) : OM_NO_DTYPE;
    for (int i = 0; i < op->n_in; i++) {
        if (!is_half_or_single(op->in[i]))
            continue;
        dtype = dtype ? dtype : precision_of(om_dtype_of(op->in[i]), op, note, in);
        in[i] = dtype == OM_F16 ? to_half(g, in[i]) : om_cast(g, in[i], OM_F32);
    }
    return om_rebuild(g, op, in);
}

static void apply(om_graph *g, const om_precision_note *notes)
{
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

static om_value make_safe(om_pass *p, om_value op, om_value *in)
{
    const om_rewriter *r = p->context;
    om_value safe = op->known ? NULL : r->form(r, op);
    return r->replacements[op->id] = safe ? safe : om_rebuild(p->g, op, in);
}

/* Gives the notes for the new graph. */
static const om_precision_note *rewrite(om_graph *g, om_safe_form *form, const om_precision_note *notes,
                                        om_precision_demands *demands)
{
    om_rewriter r = {g, form, notes, OM_GRAPH_NEW(g, om_value, om_op_count(g)), &demands->exact};
    int earlier = demands->exact.count;
    if (om_failed(g) || !om_translate(g, make_safe, &r))
        return om_failed(g) ? NULL : notes;
    for (int i = 0; i < earlier; i++)
        demands->exact.at[i] = om_replaced(&r, demands->exact.at[i]);
    return om_choose_precision(g, demands);
}

void om_use_half_precision(om_graph *g, const char *const *keep_fp32, int count)
{
    om_precision_demands demands = {.keep_fp32 = keep_fp32, .count = count};
    const om_precision_note *notes = om_choose_precision(g, &demands);
    /* Each clears the way for the next: all before a rounding seems sensitive, and all after a mask huge. */
    notes = rewrite(g, om_safe_quantiser, notes, &demands);
    notes = rewrite(g, om_safe_softmax, notes, &demands);
    notes = rewrite(g, om_safe_variance, notes, &demands);
    notes = rewrite(g, om_safe_norm, notes, &demands);
    notes = rewrite(g, om_safe_logits, notes, &demands);
    om_graph_dump(g, "safe_forms");
    apply(g, notes);
}

void om_widen_named(om_graph *g, const char *const *keep_fp32, int count)
{
    if (count)
        apply(g, om_find_named(g, &(om_precision_demands){.keep_fp32 = keep_fp32, .count = count}));
}
