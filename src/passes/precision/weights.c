/* A weight's rounding errors are small beside its channel's largest value, and the next layer averages them out. So the
 * question is what happens to an op's result before that layer, and one walk from the outputs back answers it. */
#include "passes/precision/weights.h"

#include <math.h>
#include <string.h>

#include "ir/compressed.h"
#include "passes/pass.h"

enum {
    SMALLEST_WEIGHT = 2048,
    SMALLEST_CHANNEL = 8,     /* shorter ones hold coordinates or colours, and their scales would take the room saved */
    NARROWEST_EMBEDDING = 64, /* of those that no layer of this model reads */
    LONGEST_PLAIN_SUM = 4     /* a longer reduction averages errors, as a layer does */
};

/* What a value is used for, up to the next layer. */
enum {
    FEEDS_LAYER = 1,
    JOINS = 2,       /* it is added to, or multiplies, something that carries more of the model's data */
    NEEDS_EXACT = 4, /* it is compared, rounded, made an index, or taken as a phase or a mask */
    NEEDS_SMALL = 8  /* its small values matter as much as its large ones, as in a spectrum before a logarithm */
};

typedef struct facts {
    unsigned uses;
    int64_t source_size; /* of the largest table whose rows it holds; INT64_MAX for what a layer or the caller gives */
    int weight_readers;
} facts;

om_weight_place om_weight_place_of(om_value op)
{
    switch (op->kind) {
    case OM_CONV:
    case OM_LINEAR:
        return (om_weight_place){1, 0};
    case OM_CONV_TRANSPOSE:
        return (om_weight_place){1, 1};
    case OM_MATMUL:
        return (om_weight_place){1, om_rank(op->in[1]) - 1 - op->attr->transpose_y};
    case OM_GATHER:
        return (om_weight_place){0, op->attr->axis};
    default:
        return (om_weight_place){-1, 0};
    }
}

static bool is_layer(om_value op)
{
    if (om_is_elementwise(op) || om_has_flag(op, OM_MOVES))
        return false;
    return (om_op_defs[op->kind].half & (OM_HALF_LAYER | OM_HALF_NORM)) ||
           !om_surely_le(om_total(op->in[0]), om_size_mul(LONGEST_PLAIN_SUM, om_total(op)));
}

static int64_t source_size(om_value op, const facts *all)
{
    if (om_is_leaf(op) || !om_is_float(om_dtype_of(op)))
        return 0;
    if (op->kind == OM_GATHER && op->in[0]->known)
        return om_count(op->in[0]);
    if (op->kind == OM_INPUT || (op->kind != OM_GATHER && om_weight_place_of(op).operand >= 0))
        return INT64_MAX;
    int64_t largest = 0;
    for (int i = 0; i < op->n_in; i++)
        largest = OM_MAX(largest, all[op->in[i]->id].source_size);
    return largest;
}

static bool is_square(om_graph *g, om_value x)
{
    return (x->kind == OM_MUL && x->in[0] == x->in[1]) || (x->kind == OM_POW && om_is_all(g, x->in[1], 2));
}

/* re * re + im * im */
static bool is_power_spectrum(om_graph *g, om_value op)
{
    return (op->kind == OM_ADD && is_square(g, op->in[0]) && is_square(g, op->in[1])) ||
           (op->kind == OM_REDUCE_SUM && is_square(g, op->in[0]));
}

static bool joins(om_value op, int index, const facts *all)
{
    if (op->n_in != 2 || !om_is_elementwise(op))
        return false;
    om_value own = op->in[index], other = op->in[1 - index];
    bool scales_rows = op->kind != OM_ADD && op->kind != OM_SUB && om_is_unit(other, -1) && !om_is_unit(own, -1);
    return !scales_rows && all[other->id].source_size > all[own->id].source_size;
}

/* What `op` uses its operand for. */
static unsigned uses_of_operand(om_graph *g, om_value op, int index, const facts *all)
{
    enum { ATTENTION_MASK = 3 };
    unsigned onward = all[op->id].uses;
    double exponent = 0;
    if (!om_is_float(om_dtype_of(op)) || (op->kind == OM_ATTENTION && index == ATTENTION_MASK))
        return NEEDS_EXACT;
    if (is_layer(op))
        return FEEDS_LAYER;
    if (joins(op, index, all))
        onward = (onward & ~(unsigned)FEEDS_LAYER) | JOINS;
    if (op->kind == OM_SIGN || (om_op_defs[op->kind].half & OM_HALF_MAGNIFIES))
        onward |= NEEDS_EXACT;
    switch (op->kind) {
    case OM_LOG:
    case OM_SQRT:
    case OM_RSQRT:
    case OM_COS: /* of a layer's result, it makes Fourier features; a sine alone is also an activation */
        return onward | NEEDS_SMALL;
    case OM_POW:
        return om_is_splat(g, op->in[1], &exponent) && exponent >= 1 ? onward : onward | NEEDS_SMALL;
    case OM_REAL_DIV:
        return index == 1 ? onward | NEEDS_SMALL : onward;
    case OM_EXP:
    case OM_SIGMOID: /* these undo a logarithm */
        return onward & ~(unsigned)NEEDS_SMALL;
    default:
        return is_power_spectrum(g, op) ? onward | NEEDS_SMALL : onward;
    }
}

static bool belongs_to_a_transform(om_value op)
{
    return op->origin && (strcmp(op->origin->op_type, "DFT") == 0 || strcmp(op->origin->op_type, "STFT") == 0);
}

/* It cuts one signal into bands, or joins bands into one. */
static bool is_filter_bank(om_value op)
{
    bool convolves = op->kind == OM_CONV || op->kind == OM_CONV_TRANSPOSE;
    return convolves && op->attr->groups == 1 && om_dim(op->in[1], 1) == 1;
}

static bool is_read_as_a_weight(om_value op, om_weight_place place, unsigned uses)
{
    om_value weight = op->in[place.operand];
    if (!om_is_leaf(weight) || !om_is_float(om_dtype_of(weight)) || om_count(weight) < SMALLEST_WEIGHT)
        return false;
    int64_t channel = om_count(weight) / om_dim(weight, place.channel_axis);
    if (channel < SMALLEST_CHANNEL || (uses & NEEDS_SMALL))
        return false;
    if (op->kind != OM_GATHER)
        return !is_filter_bank(op) && !belongs_to_a_transform(op) && !belongs_to_a_transform(weight);
    return !(uses & NEEDS_EXACT) && ((uses & FEEDS_LAYER) || (!(uses & JOINS) && channel >= NARROWEST_EMBEDDING));
}

/* Training gives no whole numbers, no masks, no shares that start at 0, and no cosines that end at 1. */
static bool may_be_learned(om_graph *g, om_value constant)
{
    static const double mask = 1e4;
    om_range range = om_range_of(g, om_unrounded(constant));
    return !range.integral && range.low > -mask && isfinite(range.high) && range.low != 0 && range.high != 0 &&
           !(range.high == 1 && range.low >= -1);
}

const bool *om_find_weights(om_graph *g)
{
    om_schedule schedule = om_schedule_create(g);
    facts *all = OM_GRAPH_NEW(g, facts, schedule.id_count);
    bool *weights = OM_GRAPH_NEW(g, bool, schedule.id_count);
    for (int i = 0; weights && i < schedule.count; i++)
        all[schedule.at[i]->id].source_size = source_size(schedule.at[i], all);
    for (int i = schedule.count - 1; weights && i >= 0; i--) {
        om_value op = schedule.at[i];
        const facts *own = &all[op->id];
        if (om_is_leaf(op)) {
            weights[op->id] = own->weight_readers == schedule.uses[op->id] && may_be_learned(g, op);
            continue;
        }
        for (int k = 0; k < op->n_in; k++)
            all[op->in[k]->id].uses |= uses_of_operand(g, op, k, all);
        om_weight_place place = om_weight_place_of(op);
        if (place.operand >= 0 && is_read_as_a_weight(op, place, own->uses))
            all[op->in[place.operand]->id].weight_readers++;
    }
    om_schedule_free(&schedule);
    return om_failed(g) ? NULL : weights;
}

om_layers om_find_layers(om_graph *g, bool compressed)
{
    om_layers layers = {0};
    const bool *weights = compressed ? NULL : om_find_weights(g);
    om_schedule schedule = om_schedule_create(g);
    for (int i = 0; i < schedule.count; i++) {
        om_value op = schedule.at[i];
        if (om_is_leaf(op) || om_weight_place_of(op).operand < 0)
            continue;
        bool listed = weights ? weights[om_weight_of(op)->id] : om_is_compressed(om_weight_of(op));
        if (listed && !OM_APPEND(&g->arena, &layers, op))
            om_out_of_memory(g);
    }
    om_schedule_free(&schedule);
    return layers;
}
