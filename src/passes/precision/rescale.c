#include "passes/precision/rescale.h"

#include <math.h>

#include "base/wildcard.h"
#include "ir/print.h"
#include "ir/range.h"
#include "passes/precision/layers.h"

typedef struct {
    const int *streams;
    int *asked;     /* by stream */
    int *exponents; /* by id: the replacement is the value divided by 2 to this power */
} plan;

static bool is_weighted(om_value op)
{
    return om_is_layer(op) && op->kind != OM_ATTENTION;
}

bool om_passes_scale_on(om_value op)
{
    bool computed = false;
    for (int i = 0; i < op->n_in; i++)
        computed |= om_is_float(om_dtype_of(op->in[i])) && !op->in[i]->known;
    return computed && (om_has_flag(op, OM_MOVES | OM_SELECTS) || om_op_defs[op->kind].half & OM_HALF_SCALES);
}

bool om_can_scale(om_value op)
{
    return is_weighted(op) || op->kind == OM_MUL || om_passes_scale_on(op);
}

static int root_of(int *parents, int id)
{
    while (parents[id] != id)
        id = parents[id] = parents[parents[id]];
    return id;
}

const int *om_find_streams(om_graph *g, const om_schedule *schedule)
{
    int *parents = OM_GRAPH_NEW(g, int, schedule->id_count);
    for (int i = 0; parents && i < schedule->id_count; i++)
        parents[i] = i;
    for (int i = 0; parents && i < schedule->count; i++) {
        om_value op = schedule->at[i];
        bool passes_on = om_passes_scale_on(op);
        for (int k = 0; passes_on && k < op->n_in; k++)
            if (is_weighted(op->in[k]) || om_passes_scale_on(op->in[k]))
                parents[root_of(parents, op->in[k]->id)] = root_of(parents, op->id);
    }
    for (int i = 0; parents && i < schedule->id_count; i++)
        parents[i] = root_of(parents, i);
    return parents;
}

static om_value times_power(om_graph *g, om_value x, int exponent)
{
    return exponent ? om_binary_scalar(g, OM_MUL, x, ldexp(1, exponent)) : x;
}

static int exponent_of(const plan *s, om_value op, int index)
{
    return s->exponents[op->in[index]->id];
}

static int align(om_graph *g, const plan *s, om_value op, om_value *in, int exponent)
{
    for (int i = 0; i < op->n_in; i++)
        if (om_dtype_of(in[i]) == OM_F32)
            in[i] = times_power(g, in[i], exponent_of(s, op, i) - exponent);
    return exponent;
}

static int align_to_largest(om_graph *g, const plan *s, om_value op, om_value *in, int asked)
{
    int exponent = asked ? asked : INT32_MIN;
    for (int i = 0; i < op->n_in; i++)
        if (om_dtype_of(in[i]) == OM_F32 && !in[i]->known)
            exponent = OM_MAX(exponent, exponent_of(s, op, i));
    return align(g, s, op, in, exponent);
}

/* The change of scale goes into the weight if that keeps its digits and its range. */
static int scale_layer(om_graph *g, const plan *s, om_value op, om_value *in, int asked)
{
    int natural = exponent_of(s, op, 0) + exponent_of(s, op, 1), change = natural - asked;
    double largest = change && om_is_leaf(in[1]) ? ldexp(om_largest_finite(g, in[1]), change) : 0;
    int exponent = asked;
    if (largest > 0 && (change > 0 ? largest <= 0x1p14 : largest >= 0x1p-4))
        in[1] = times_power(g, in[1], change);
    else if (change < 0)
        in[0] = times_power(g, in[0], change);
    else
        exponent = natural;
    if (op->n_in > 2)
        in[2] = times_power(g, in[2], exponent_of(s, op, 2) - exponent);
    return exponent;
}

/* Scales the operands for `op`, and gives the exponent of its result. */
static int prepare(om_graph *g, const plan *s, om_value op, om_value *in)
{
    int asked = s->asked[s->streams[op->id]], first = exponent_of(s, op, 0);
    if (om_dtype_of(op) != OM_F32)
        return align(g, s, op, in, 0);
    if (is_weighted(op))
        return scale_layer(g, s, op, in, asked);
    if (om_passes_scale_on(op))
        return align_to_largest(g, s, op, in, asked);
    if (op->kind == OM_MUL) {
        int natural = first + exponent_of(s, op, 1), exponent = asked ? OM_MAX(asked, natural) : natural;
        in[0] = times_power(g, in[0], natural - exponent);
        return exponent;
    }
    if (op->kind == OM_REAL_DIV)
        return first - exponent_of(s, op, 1);
    if ((op->kind == OM_SQRT || op->kind == OM_RSQRT) && first % 2 == 0)
        return op->kind == OM_SQRT ? first / 2 : -first / 2;
    return align(g, s, op, in, 0);
}

static om_value rescale(om_pass *p, om_value op, om_value *in)
{
    const plan *s = p->context;
    if (op->known || !op->n_in)
        return op;
    if (om_op_defs[op->kind].half & OM_HALF_NORM && exponent_of(s, op, 0)) {
        om_attrs attr = *op->attr;
        attr.epsilon = ldexp(attr.epsilon, -2 * exponent_of(s, op, 0));
        for (int i = 1; i < op->n_in; i++)
            in[i] = times_power(p->g, in[i], exponent_of(s, op, i));
        return om_build(p->g, op->kind, in, op->n_in, &attr);
    }
    s->exponents[op->id] = prepare(p->g, s, op, in);
    return om_rebuild(p->g, op, in);
}

static plan make_plan(om_graph *g, om_scales scales)
{
    om_schedule schedule = om_schedule_create(g);
    plan s = {om_find_streams(g, &schedule), OM_GRAPH_NEW(g, int, schedule.id_count),
              OM_GRAPH_NEW(g, int, schedule.id_count)};
    for (int i = 0; s.streams && s.asked && i < schedule.count; i++) {
        om_value op = schedule.at[i];
        int *asked = &s.asked[s.streams[op->id]];
        for (int k = 0; op->origin && k < scales.count; k++)
            if (om_matches(scales.at[k].node, op->origin->name))
                *asked = OM_MAX(*asked, scales.at[k].exponent);
    }
    om_schedule_free(&schedule);
    return s;
}

void om_rescale(om_graph *g, om_scales scales)
{
    if (!scales.count)
        return;
    plan s = make_plan(g, scales);
    om_value *before = OM_GRAPH_NEW(g, om_value, g->outputs.count);
    if (om_failed(g))
        return;
    for (int i = 0; i < g->outputs.count; i++)
        before[i] = g->outputs.at[i].value;
    om_translate(g, rescale, &s);
    for (int i = 0; i < g->outputs.count; i++) {
        g->origin = before[i]->origin;
        g->outputs.at[i].value = times_power(g, g->outputs.at[i].value, s.exponents[before[i]->id]);
    }
    g->origin = NULL;
    om_graph_dump(g, "rescale");
}
