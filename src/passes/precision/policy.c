#include "passes/precision/policy.h"

#include <math.h>

#include "base/map.h"
#include "ir/range.h"

#define SMALLEST_NORMAL_HALF 0x1p-14
#define LARGEST_HALF 65504.0

static bool in_half(om_value op, unsigned traits)
{
    return (om_op_defs[op->kind].half & traits) != 0;
}

static bool magnifies_error(om_value op)
{
    return in_half(op, OM_HALF_MAGNIFIES) || (op->kind == OM_CAST && om_is_integer(op->type.dtype));
}

/* Positions times frequencies, in a rotary embedding, is a product over one element. */
static bool is_outer_product(om_value op)
{
    return op->kind == OM_MATMUL && om_is_unit(op->in[0], op->attr->transpose_x ? -2 : -1);
}

static bool is_light(om_value op)
{
    return !in_half(op, OM_HALF_LAYER) || is_outer_product(op);
}

/* Walks from readers to operands. Sensitivity reaches back through light ops, as far as the last layer. */
static void note_readers(const om_schedule *schedule, om_precision_note *notes)
{
    for (int i = schedule->count - 1; i >= 0; i--) {
        om_value op = schedule->at[i];
        bool passes_on = magnifies_error(op) || (notes[op->id].sensitive && is_light(op));
        for (int k = 0; k < op->n_in && !om_is_leaf(op); k++)
            notes[op->in[k]->id].sensitive |= passes_on;
        /* A mask that is made finite gives no NaN for a row that it hides entirely, and a reader may test for that. */
        om_value scores = op->kind == OM_SOFTMAX && !notes[op->id].sensitive ? op->in[0] : NULL;
        if (scores && schedule->uses[scores->id] == 1 && (scores->kind == OM_ADD || scores->kind == OM_SELECT))
            notes[scores->id].is_masking = true;
        notes[op->id].is_masking |= op->kind == OM_ATTENTION;
    }
}

static om_nature nature_of_magnitude(double largest)
{
    if (largest > LARGEST_HALF)
        return OM_HUGE;
    return largest > 0 && largest < SMALLEST_NORMAL_HALF ? OM_STATISTIC : OM_ACTIVATION;
}

static om_nature nature_of_constant(om_graph *g, om_value value)
{
    if (value->kind != OM_DEQUANTIZE || om_is_leaf(value))
        return nature_of_magnitude(om_largest_finite(g, value));
    /* Its scale is what gets narrowed. A few subnormal steps matter little beside those of the quantiser. */
    double scale = om_largest_finite(g, value->in[1]);
    return nature_of_magnitude(scale * (scale > 1 ? 255 : 8));
}

static om_nature nature_of_attrs(om_value op)
{
    if (op->kind != OM_CLIP && op->kind != OM_PAD)
        return OM_ACTIVATION;
    double low = isfinite(op->attr->alpha) ? fabs(op->attr->alpha) : 0;
    double high = op->kind == OM_CLIP ? fabs(op->attr->beta) : 0;
    return OM_MAX(nature_of_magnitude(low), high > LARGEST_HALF ? OM_EXACT : nature_of_magnitude(high));
}

/* What the op makes even of activations. */
static om_nature own_nature(om_value op)
{
    bool squares = op->kind == OM_MUL && op->in[0] == op->in[1];
    if (squares || in_half(op, OM_HALF_POWER))
        return OM_STATISTIC;
    om_dtype from = om_dtype_of(op->in[0]);
    bool counts = op->kind == OM_CAST && om_is_integer(from) && om_dtype_size(from) > 1;
    return counts || in_half(op, OM_HALF_WIDENS) ? OM_EXACT : nature_of_attrs(op);
}

typedef struct {
    om_nature wildest;
    om_nature wildest_computed;
    bool has_activation; /* among the computed operands */
} operands;

static operands survey(om_value op, const om_precision_note *notes)
{
    operands found = {0};
    for (int i = 0; i < op->n_in; i++) {
        om_value in = op->in[i];
        if (om_dtype_of(in) != OM_F32 || om_is_mask_operand(op, &notes[op->id], i))
            continue;
        om_nature nature = notes[in->id].nature;
        /* A bias that is all but zero does a layer no harm. */
        if (nature == OM_STATISTIC && in->known && i == 2 && !is_light(op))
            continue;
        found.wildest = OM_MAX(found.wildest, nature);
        found.wildest_computed = in->known ? found.wildest_computed : OM_MAX(found.wildest_computed, nature);
        found.has_activation |= !in->known && nature == OM_ACTIVATION;
    }
    return found;
}

/* The sums of a quantised layer's whole numbers pass 65504 at once. */
static bool sums_integers(om_graph *g, om_value op)
{
    return op->kind != OM_ATTENTION && om_range_of(g, op->in[0]).integral && om_range_of(g, op->in[1]).integral;
}

static void decide_heavy(om_graph *g, om_value op, operands in, om_precision_note *note)
{
    note->nature = in.wildest >= OM_STATISTIC ? in.wildest : OM_ACTIVATION;
    if (note->nature == OM_ACTIVATION && sums_integers(g, op))
        note->nature = OM_STATISTIC;
    note->keep = note->nature != OM_ACTIVATION;
}

static void decide(om_graph *g, om_value op, om_precision_note *notes)
{
    om_precision_note *note = &notes[op->id];
    operands in = survey(op, notes);
    if (in_half(op, OM_HALF_HEAVY) && !is_outer_product(op)) {
        decide_heavy(g, op, in, note);
        return;
    }
    om_nature own = own_nature(op);
    /* An activation that is divided by a statistic, or has an embedding added, is an activation again. */
    bool tamed = in.has_activation && in.wildest_computed != OM_ACTIVATION && in.wildest != OM_HUGE;
    note->nature = OM_MAX(own, tamed || in_half(op, OM_HALF_BOUNDED) ? OM_ACTIVATION : in.wildest);
    note->keep = own != OM_ACTIVATION || in.wildest != OM_ACTIVATION || magnifies_error(op) ||
                 (note->sensitive && is_light(op)) || in_half(op, OM_HALF_NORM | OM_HALF_NEVER);
}

static bool is_named(const om_map *names, const om_origin *origin)
{
    return origin && (om_map_get_name(names, origin->name) >= 0 || om_map_get_name(names, origin->op_type) >= 0);
}

const om_precision_note *om_choose_precision(om_graph *g, const char *const *keep_fp32, int count)
{
    om_map names = {0};
    for (int i = 0; i < count; i++)
        if (!om_map_put_name(&g->arena, &names, keep_fp32[i], i))
            om_out_of_memory(g);
    om_schedule schedule = om_schedule_create(g);
    om_precision_note *notes = OM_GRAPH_NEW(g, om_precision_note, schedule.id_count);
    if (notes)
        note_readers(&schedule, notes);
    for (int i = 0; notes && i < schedule.count; i++) {
        om_value op = schedule.at[i];
        if (op->known)
            notes[op->id].nature = op->type.dtype == OM_F32 ? nature_of_constant(g, op) : OM_ACTIVATION;
        else if (op->n_in)
            decide(g, op, notes);
        notes[op->id].keep |= is_named(&names, op->origin);
    }
    om_schedule_free(&schedule);
    return om_failed(g) ? NULL : notes;
}
