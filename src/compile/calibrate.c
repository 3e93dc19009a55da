#include "compile/calibrate.h"

#include <math.h>
#include <string.h>

#include "ir/range.h"
#include "passes/precision/layers.h"
#include "passes/precision/neural_engine.h"
#include "passes/precision/policy.h"

#define LIMIT 8192.0
#define LIMIT_FOR_SUMS 2048.0

typedef struct {
    om_graph *g;
    const om_calibration *calibration;
    om_schedule schedule;
    /* By id. */
    om_value *wide; /* the same value in float32 */
    float *peaks;   /* of the float16 ops */
} measurement;

static bool is_measured(om_value op)
{
    return om_dtype_of(op) == OM_F16 && !op->known && op->n_in > 0 && !om_is_empty(op);
}

static om_value widened(om_graph *g, om_value x)
{
    if (om_dtype_of(x) != OM_F16)
        return x;
    return om_cast(g, x->known && x->kind == OM_CAST ? x->in[0] : x, OM_F32);
}

static om_value widen(om_pass *p, om_value op, om_value *in)
{
    om_value *wide = (om_value *)p->context;
    if (op->known || !op->n_in)
        return op;
    for (int i = 0; i < op->n_in; i++)
        in[i] = widened(p->g, in[i]);
    bool narrows = op->kind == OM_CAST && om_dtype_of(op) == OM_F16;
    return wide[op->id] = narrows ? om_cast(p->g, in[0], OM_F32) : om_rebuild(p->g, op, in);
}

static om_value peak_of(om_graph *g, om_value x)
{
    om_value all = om_reshape(g, om_unary(g, OM_ABS, om_cast(g, x, OM_F32)), OM_INTS(-1));
    return om_reduce(g, OM_REDUCE_MAX, all, OM_INTS(0), true);
}

static om_value true_peak(const measurement *m, om_value op)
{
    om_graph *g = m->g;
    om_value wide = m->wide[op->id], peak = peak_of(g, wide);
    if (op->kind != OM_ATTENTION || wide->kind != OM_ATTENTION)
        return peak;
    om_value scores = peak_of(g, om_matmul_t(g, wide->in[0], wide->in[1], false, true));
    return om_binary(g, OM_MAXIMUM, peak,
                     om_binary_scalar(g, OM_REAL_DIV, scores, sqrt((double)om_dim(op->in[0], -1))));
}

/* 1 where the op is not finite although it should be. */
static om_value fault(const measurement *m, om_value op)
{
    om_graph *g = m->g;
    om_value broken = om_unary(g, OM_LOGICAL_NOT, om_binary_scalar(g, OM_LESS, om_unary(g, OM_ABS, op), INFINITY));
    om_value sound = om_binary_scalar(g, OM_LESS, om_unary(g, OM_ABS, m->wide[op->id]), INFINITY);
    return peak_of(g, om_cast(g, om_binary(g, OM_LOGICAL_AND, broken, sound), OM_F32));
}

static om_status run(om_graph *g, const om_calibration *calibration, float *out, om_error *error)
{
    const void **inputs = OM_GRAPH_NEW(g, const void *, g->inputs.count);
    OM_TRY(om_graph_status(g, error));
    for (int i = 0; i < g->inputs.count; i++)
        inputs[i] = calibration->inputs[i].data;
    om_executable *executable;
    OM_TRY(om_executable_create(g, &calibration->exec, &executable, error));
    om_status status = om_executable_run(executable, inputs, (void *[]){out}, error);
    om_executable_destroy(executable);
    return status;
}

/* Fills `peaks` with a probe of each float16 op. The probes are the only output, so little memory is live at once. */
static om_status measure(measurement *m, om_value (*probe)(const measurement *, om_value), om_error *error)
{
    om_graph *g = m->g;
    m->schedule = om_schedule_create(g);
    m->wide = OM_GRAPH_NEW(g, om_value, m->schedule.id_count);
    m->peaks = OM_GRAPH_NEW(g, float, m->schedule.id_count);
    om_value *probes = OM_GRAPH_NEW(g, om_value, m->schedule.count);
    float *found = OM_GRAPH_NEW(g, float, m->schedule.count);
    OM_TRY(om_graph_status(g, error));
    om_translate(g, widen, m->wide);
    int count = 0;
    for (int i = 0; i < m->schedule.count && !om_failed(g); i++)
        if (is_measured(m->schedule.at[i]))
            probes[count++] = probe(m, m->schedule.at[i]);
    if (!count)
        return om_graph_status(g, error);
    g->outputs.count = 0;
    om_add_output(g, "probes", om_concat(g, probes, count, 0));
    OM_TRY(run(g, m->calibration, found, error));
    for (int i = 0; i < m->schedule.count; i++)
        if (is_measured(m->schedule.at[i]))
            m->peaks[m->schedule.at[i]->id] = *found++;
    return OM_OK;
}

static om_status add_risk(const measurement *m, om_value op, double peak, int exponent, om_risks *out, om_error *error)
{
    om_arena *arena = m->calibration->arena;
    if (!op->origin)
        return OM_OK;
    om_risk risk = {om_arena_printf(arena, "%s", op->origin->op_type), om_arena_printf(arena, "%s", op->origin->name),
                    peak, exponent};
    return risk.op_type && risk.name && OM_APPEND(arena, out, risk) ? OM_OK : om_no_memory(error);
}

/* A mask is large by design, and for any input no larger. */
static bool is_fill(om_graph *g, om_value x)
{
    om_range range = om_dtype_of(x) == OM_F16 ? om_range_of(g, x) : (om_range){0};
    return range.low < -LIMIT && range.low >= -OM_LARGEST_HALF && range.high <= LIMIT;
}

typedef struct {
    bool masked, large;
    bool derived; /* it is large only because another stream is, whose scale it will get */
    int owner;    /* of a stream: its risk that has the exponent, plus one */
} verdict;

static om_status judge(const measurement *m, om_value op, const int *streams, verdict *verdicts, om_risks *out,
                       om_error *error)
{
    verdict *v = &verdicts[op->id], *stream = &verdicts[streams[op->id]];
    double read = 0, peak = m->peaks[op->id];
    bool passes_on = om_passes_scale_on(op);
    for (int i = 0; i < op->n_in; i++) {
        om_value in = op->in[i];
        const verdict *operand = &verdicts[in->id];
        read = operand->large ? fmax(read, m->peaks[in->id]) : read;
        v->masked |= passes_on && (operand->masked || (!om_has_flag(op, OM_MOVES) && is_fill(m->g, in)));
        v->derived |= !om_is_layer(op) && peak <= 2 * m->peaks[in->id] &&
                      (operand->derived || (!passes_on && m->peaks[in->id] > LIMIT_FOR_SUMS));
    }
    double reach = peak * (m->calibration->neural_engine ? fmax(om_neural_engine_gain(op) / 2, 1) : 1);
    v->masked |= reach > LIMIT && is_fill(m->g, op);
    bool counts = isfinite(reach) && !v->masked;
    v->large = counts && reach > LIMIT;

    double wanted = ceil(log2(reach / (op->kind == OM_ADD ? LIMIT_FOR_SUMS : LIMIT)));
    int had = stream->owner ? out->at[stream->owner - 1].exponent : 0;
    bool owns =
        counts && !v->derived && op->origin && om_can_scale(op) && wanted > had && wanted <= OM_LARGEST_SCALE_EXPONENT;
    if (owns && had)
        out->at[stream->owner - 1].exponent = 0;
    bool follows = om_has_flag(op, OM_MOVES) && op->n_in == 1 && read > 0; /* it has the precision of its operand */
    peak = follows ? 0 : fmax(v->large ? peak : 0, read);
    if (owns || peak > 0)
        OM_TRY(add_risk(m, op, peak, owns ? (int)wanted : 0, out, error));
    stream->owner = owns ? out->count : stream->owner;
    return OM_OK;
}

om_status om_find_risks(om_graph *g, const om_calibration *calibration, om_risks *out, om_error *error)
{
    measurement m = {.g = g, .calibration = calibration};
    om_status status = measure(&m, true_peak, error);
    const int *streams = om_find_streams(g, &m.schedule);
    verdict *verdicts = OM_GRAPH_NEW(g, verdict, m.schedule.id_count);
    for (int i = 0; status == OM_OK && verdicts && i < m.schedule.count; i++)
        if (is_measured(m.schedule.at[i]))
            status = judge(&m, m.schedule.at[i], streams, verdicts, out, error);
    om_schedule_free(&m.schedule);
    return status == OM_OK ? om_graph_status(g, error) : status;
}

om_status om_find_first_fault(om_graph *g, const om_calibration *calibration, om_risks *out, om_error *error)
{
    measurement m = {.g = g, .calibration = calibration};
    om_status status = measure(&m, fault, error);
    bool *feeds = OM_GRAPH_NEW(g, bool, m.schedule.id_count);
    int first = 0;
    while (status == OM_OK && feeds && first < m.schedule.count && m.peaks[m.schedule.at[first]->id] == 0)
        first++;
    for (int i = first; status == OM_OK && feeds && first < m.schedule.count && i >= 0; i--) {
        om_value op = m.schedule.at[i];
        if (!is_measured(op) || (i != first && !feeds[op->id]))
            continue;
        status = add_risk(&m, op, INFINITY, 0, out, error);
        for (int k = 0; k < op->n_in; k++)
            feeds[op->in[k]->id] |= i == first || !om_is_layer(op);
    }
    om_schedule_free(&m.schedule);
    return status == OM_OK ? om_graph_status(g, error) : status;
}

bool om_keep_risks(om_arena *arena, om_risks risks, om_names *keep_fp32)
{
    for (int i = 0; i < risks.count; i++) {
        const om_risk *risk = &risks.at[i];
        if (risk->peak > 0 && !om_add_name(arena, keep_fp32, om_is_listable(risk->name) ? risk->name : risk->op_type))
            return false;
    }
    return true;
}
