#include "passes/precision/policy.h"

#include <math.h>
#include <string.h>

#include "base/map.h"
#include "base/wildcard.h"
#include "ir/range.h"
#include "passes/precision/layers.h"

/* A logarithm, root or quotient makes an ordinary number of one that float16 cannot hold. What it needs goes back
 * through light ops. */
enum {
    NEEDS_RANGE = 1 << 0,
    THROUGH_LAYER = 1 << 1, /* and through one layer, such as a bank of mel filters */
    FOR_LOGARITHM = 1 << 2, /* which tells the smallest values apart */
    IS_SPECTRUM = 1 << 3    /* its squares go into a logarithm */
};

static bool in_half(om_value op, unsigned traits)
{
    return (om_op_defs[op->kind].half & traits) != 0;
}

static bool is_light(om_value op)
{
    return !in_half(op, OM_HALF_LAYER) || om_is_outer_product(op);
}

static bool is_square(om_value op)
{
    return op->kind == OM_MUL && op->in[0] == op->in[1];
}

static bool magnifies_error(om_value op, const om_precision_note *notes)
{
    if (om_dtype_of(op->in[0]) == OM_F16)
        return false;
    /* A wave of a layer's result is as exact as that result, whatever precision scales it. */
    if (in_half(op, OM_HALF_BOUNDED) && notes[op->id].between && notes[op->in[0]->id].from_layers)
        return false;
    return in_half(op, OM_HALF_MAGNIFIES) || (op->kind == OM_CAST && om_is_integer(op->type.dtype));
}

/* sum(exp(x - max(x))) lies between 1 and the number of its terms. */
static bool is_shifted_sum(om_value sum)
{
    if (!om_is(sum, OM_REDUCE_SUM) || !om_is(sum->in[0], OM_EXP) || !om_is(sum->in[0]->in[0], OM_SUB))
        return false;
    om_value x = sum->in[0]->in[0]->in[0], peak = sum->in[0]->in[0]->in[1];
    peak = om_is(peak, OM_CLIP) && fmin(-peak->attr->alpha, peak->attr->beta) >= OM_LARGEST_HALF ? peak->in[0] : peak;
    return om_is(peak, OM_REDUCE_MAX) && peak->in[0] == x && peak->attr->keep_dims &&
           om_ints_equal(peak->attr->axes, sum->attr->axes) && om_most_terms(sum) <= OM_LARGEST_HALF / 2;
}

static bool is_moderate(om_graph *g, om_value value)
{
    if (is_shifted_sum(value))
        return true;
    om_range range = om_range_of(g, value);
    return range.low >= 0x1p-8 && range.high <= OM_LARGEST_HALF;
}

/* What the op itself needs of the range of an operand. */
static unsigned need_of(om_graph *g, om_value op, int index)
{
    enum { STEEP = 256 };
    om_value x = op->in[index];
    if (x->known || om_dtype_of(x) != OM_F32)
        return 0;
    if (!om_is_float(om_dtype_of(op)))
        return NEEDS_RANGE;
    if (in_half(op, OM_HALF_SHRINKS) && (op->kind != OM_REAL_DIV || index == 1))
        return is_moderate(g, x) ? 0 : NEEDS_RANGE | THROUGH_LAYER | (op->kind == OM_LOG ? FOR_LOGARITHM : 0);
    if (op->kind == OM_REAL_DIV)
        return (op->in[1]->known ? om_largest_finite(g, op->in[1]) >= STEEP : !is_shifted_sum(op->in[1])) * NEEDS_RANGE;
    return op->kind == OM_MUL && op->in[1]->known && om_largest_finite(g, op->in[1]) <= 1.0 / STEEP ? NEEDS_RANGE : 0;
}

static unsigned needs_passed_on(om_value op, unsigned needs)
{
    if (is_square(op))
        return needs & FOR_LOGARITHM ? IS_SPECTRUM : 0;
    if (in_half(op, OM_HALF_BOUNDED))
        return 0;
    if (om_is_layer(op))
        return needs & THROUGH_LAYER ? needs & ~(unsigned)(THROUGH_LAYER | IS_SPECTRUM) : 0;
    return om_has_flag(op, OM_MOVES) ? needs : needs & ~(unsigned)IS_SPECTRUM;
}

static bool follows_layer(om_value op, const om_precision_note *notes)
{
    bool found = false;
    for (int i = 0; i < op->n_in; i++)
        found |= notes[op->in[i]->id].layered;
    return found;
}

/* At the start of a program nothing bounds the data. A spectrum spans more than float16's digits and range, and
 * logits may hold a mask. */
static bool opens_program(om_value op, const om_precision_note *notes)
{
    bool exposed =
        op->kind == OM_SOFTMAX || op->kind == OM_EXP || (om_is_layer(op) && notes[op->id].needs & IS_SPECTRUM);
    return exposed && !follows_layer(op, notes);
}

static void note_sources(const om_schedule *schedule, om_precision_note *notes)
{
    for (int i = 0; i < schedule->count; i++) {
        om_value op = schedule->at[i];
        if (op->known)
            continue;
        om_precision_note *note = &notes[op->id];
        note->layered = om_is_layer(op) || follows_layer(op, notes);
        note->from_layers = note->layered && !in_half(op, OM_HALF_WIDENS);
        for (int k = 0; k < op->n_in && is_light(op); k++)
            note->from_layers &= op->in[k]->known || notes[op->in[k]->id].from_layers;
    }
}

/* Walks from readers to operands. Sensitivity reaches back through light ops, as far as the last layer. */
static void note_readers(om_graph *g, const om_schedule *schedule, om_precision_note *notes)
{
    for (int i = schedule->count - 1; i >= 0; i--) {
        om_value op = schedule->at[i];
        if (op->known)
            continue;
        om_precision_note *note = &notes[op->id];
        note->between = note->before_layer && follows_layer(op, notes);
        note->keep = opens_program(op, notes);
        bool passes_on = note->keep || (op->n_in && magnifies_error(op, notes)) || (note->sensitive && is_light(op));
        for (int k = 0; k < op->n_in; k++) {
            om_precision_note *operand = &notes[op->in[k]->id];
            operand->sensitive |= passes_on;
            operand->before_layer |= note->before_layer || om_is_layer(op);
            operand->needs |= need_of(g, op, k) | needs_passed_on(op, note->needs);
        }
    }
}

static om_nature nature_of_magnitude(double largest)
{
    if (largest > OM_LARGEST_HALF)
        return OM_HUGE;
    return largest > 0 && largest < OM_LEAST_NORMAL_HALF ? OM_STATISTIC : OM_ACTIVATION;
}

static om_nature nature_of_constant(om_graph *g, om_value value)
{
    if (value->kind != OM_DEQUANTIZE || om_is_leaf(value))
        return nature_of_magnitude(om_largest_finite(g, value));
    /* Its scale is what gets narrowed. A few subnormal steps matter little beside those of the quantiser. */
    double scale = om_largest_finite(g, value->in[1]);
    return nature_of_magnitude(scale * (scale > 1 ? 255 : 8));
}

/* Whether the op is treated like the layers around it, whose overflow only data can show. */
static bool is_ordinary(const om_precision_note *note)
{
    return note->between && !note->sensitive && !(note->needs & NEEDS_RANGE);
}

static om_nature nature_of_attrs(om_value op, const om_precision_note *note)
{
    if (op->kind != OM_CLIP && op->kind != OM_PAD)
        return OM_ACTIVATION;
    double low = isfinite(op->attr->alpha) ? fabs(op->attr->alpha) : 0;
    double high = op->kind == OM_CLIP ? fabs(op->attr->beta) : 0;
    om_nature nature = OM_MAX(nature_of_magnitude(low), high > OM_LARGEST_HALF ? OM_EXACT : nature_of_magnitude(high));
    return nature == OM_STATISTIC && is_ordinary(note) ? OM_ACTIVATION : nature;
}

/* What the op makes even of activations. */
static om_nature own_nature(om_value op, const om_precision_note *note)
{
    if (is_ordinary(note) && !in_half(op, OM_HALF_ACCUMULATES))
        return nature_of_attrs(op, note);
    if (is_square(op) || in_half(op, OM_HALF_POWER))
        return OM_STATISTIC;
    om_dtype from = om_dtype_of(op->in[0]);
    bool counts = op->kind == OM_CAST && om_is_integer(from) && om_dtype_size(from) > 1;
    bool vanishes = om_op_defs[op->kind].range == om_op_defs[OM_SOFTMAX].range && note->needs & FOR_LOGARITHM;
    return counts || vanishes || in_half(op, OM_HALF_WIDENS) ? OM_EXACT : nature_of_attrs(op, note);
}

static om_nature nature_of_operand(om_graph *g, om_value op, int index, const om_precision_note *notes)
{
    om_value x = op->in[index];
    const om_precision_note *note = &notes[op->id], *operand = &notes[x->id];
    /* A bias that is all but zero does no harm, nor does an epsilon that guards nothing. */
    bool shifts = op->kind == OM_ADD || op->kind == OM_SUB || op->kind == OM_MAXIMUM || op->kind == OM_SELECT;
    if (operand->nature == OM_STATISTIC && x->known && (is_light(op) ? shifts && is_ordinary(note) : index == 2))
        return OM_ACTIVATION;
    /* Masks and positions that join the layers are rounded like them. An infinite divisor would go unnoticed. */
    if (operand->nature == OM_EXACT && !operand->layered && note->between && !note->sensitive &&
        (!need_of(g, op, index) || om_magnitude(om_range_of(g, x)) <= OM_LARGEST_HALF))
        return OM_ACTIVATION;
    return operand->nature;
}

typedef struct {
    om_nature wildest;
    om_nature wildest_computed;
    bool has_activation; /* among the computed operands */
} operands;

static operands survey(om_graph *g, om_value op, const om_precision_note *notes)
{
    operands found = {0};
    for (int i = 0; i < op->n_in; i++) {
        om_value in = op->in[i];
        if (om_dtype_of(in) != OM_F32)
            continue;
        om_nature nature = nature_of_operand(g, op, i, notes);
        found.wildest = OM_MAX(found.wildest, nature);
        found.wildest_computed = in->known ? found.wildest_computed : OM_MAX(found.wildest_computed, nature);
        found.has_activation |= !in->known && nature == OM_ACTIVATION;
    }
    return found;
}

/* The sums of a quantised layer's whole numbers pass 65504 at once. */
static bool sums_integers(om_graph *g, om_value op)
{
    return op->kind != OM_ATTENTION && om_range_of(g, op->in[1]).integral && om_range_of(g, op->in[0]).integral;
}

static void decide_layer(om_graph *g, om_value op, operands in, om_precision_note *note)
{
    note->nature = in.wildest >= OM_STATISTIC ? in.wildest : OM_ACTIVATION;
    if (note->nature == OM_ACTIVATION && (note->keep || sums_integers(g, op)))
        note->nature = OM_STATISTIC;
    note->keep = note->nature != OM_ACTIVATION;
}

/* A logarithm is mostly offset, as in a spectrum, so it is best rounded after the constants that take that off. */
static bool is_level(om_value op, const om_precision_note *notes)
{
    bool affine = op->kind == OM_ADD || op->kind == OM_SUB || op->kind == OM_MUL || op->kind == OM_REAL_DIV;
    return op->kind == OM_LOG ? notes[op->id].keep : affine && op->in[1]->known && notes[op->in[0]->id].level;
}

static void decide(om_graph *g, om_value op, om_precision_note *notes)
{
    om_precision_note *note = &notes[op->id];
    operands in = survey(g, op, notes);
    if (om_is_layer(op)) {
        decide_layer(g, op, in, note);
        return;
    }
    om_nature own = own_nature(op, note);
    /* An activation that is divided by a statistic, or has an embedding added, is an activation again. */
    bool tamed = in.has_activation && in.wildest_computed != OM_ACTIVATION && in.wildest != OM_HUGE;
    note->nature = OM_MAX(own, tamed || in_half(op, OM_HALF_BOUNDED) ? OM_ACTIVATION : in.wildest);
    note->keep |= own != OM_ACTIVATION || in.wildest != OM_ACTIVATION || op->from_sizes || magnifies_error(op, notes) ||
                  (note->sensitive && is_light(op)) || in_half(op, OM_HALF_NORM | OM_HALF_NEVER);
    note->level = is_level(op, notes);
    note->keep |= note->level;
}

static void note_names(om_graph *g, const om_precision_demands *demands, const om_schedule *schedule,
                       om_precision_note *notes)
{
    om_map plain = {0};
    OM_LIST(const char *) patterns = {0};
    for (int i = 0; i < demands->count; i++) {
        const char *name = demands->keep_fp32[i];
        if (!(strchr(name, '*') ? OM_APPEND(&g->arena, &patterns, name) : om_map_put_name(&g->arena, &plain, name, i)))
            om_out_of_memory(g);
    }
    for (int i = 0; i < schedule->count; i++) {
        const om_origin *origin = schedule->at[i]->known ? NULL : schedule->at[i]->origin;
        if (!origin)
            continue;
        om_precision_note *note = &notes[schedule->at[i]->id];
        note->named = om_map_get_name(&plain, origin->name) >= 0 || om_map_get_name(&plain, origin->op_type) >= 0;
        for (int k = 0; k < patterns.count; k++)
            note->named |= om_matches(patterns.at[k], origin->name) || om_matches(patterns.at[k], origin->op_type);
        note->keep |= note->named || strcmp(origin->op_type, "NonMaxSuppression") == 0; /* whose areas overflow */
    }
}

const om_precision_note *om_choose_precision(om_graph *g, const om_precision_demands *demands)
{
    om_schedule schedule = om_schedule_create(g);
    om_precision_note *notes = OM_GRAPH_NEW(g, om_precision_note, om_op_count(g));
    if (notes) {
        for (int i = 0; i < demands->exact.count; i++)
            notes[demands->exact.at[i]->id].sensitive = true;
        note_sources(&schedule, notes);
        note_readers(g, &schedule, notes);
        for (int i = 0; i < schedule.count; i++) {
            om_value op = schedule.at[i];
            if (op->known)
                notes[op->id].nature = op->type.dtype == OM_F32 ? nature_of_constant(g, op) : OM_ACTIVATION;
            else if (op->n_in)
                decide(g, op, notes);
        }
        note_names(g, demands, &schedule, notes);
    }
    om_schedule_free(&schedule);
    return om_failed(g) ? NULL : notes;
}

const om_precision_note *om_find_named(om_graph *g, const om_precision_demands *demands)
{
    om_schedule schedule = om_schedule_create(g);
    om_precision_note *notes = OM_GRAPH_NEW(g, om_precision_note, om_op_count(g));
    for (int i = 0; notes && i < schedule.count; i++)
        notes[schedule.at[i]->id].keep = true;
    if (notes)
        note_names(g, demands, &schedule, notes);
    om_schedule_free(&schedule);
    return om_failed(g) ? NULL : notes;
}
