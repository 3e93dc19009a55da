/* Values are tapped after the passes have run. Asking for them earlier would stop fusions, and so change the very
 * program that is being examined. */
#include "api/verify/trace.h"

#include "api/run/sample.h"
#include "compile/compile.h"
#include "compile/crops.h"
#include "ir/count.h"
#include "ir/table.h"
#include "lower/lower.h"
#include "passes/passes.h"
#include "passes/precision/neural_engine.h"

/* The intermediate results of a large model do not fit in memory together. */
enum { BATCH_BYTES = 256 << 20, BYTES_IF_UNKNOWN = 1 << 19 };

/* One result of a node, on both sides. */
typedef struct probe {
    int node;
    om_value got;  /* in the one graph, or NULL */
    om_value want; /* in the other graph, or NULL */
    int value;     /* of the ONNX model, where ONNX Runtime is a side */
} probe;

typedef struct trace {
    const om_tracer *tracer;
    om_arena arena;
    om_fed_graph got, want;
    om_reference *split, *reference; /* where not NULL, these take the places of `got` and `want` */
    OM_LIST(probe) probes;
    om_difference *differences; /* by node; not `comparable` where nothing was measured */
} trace;

static void release_store(void *store)
{
    om_exec_store_destroy(store);
}

static void release_pool(void *pool)
{
    om_pool_destroy(pool);
}

om_status om_tracer_init(om_job *job, const om_onnx_model *model, double tolerance, om_tracer *out, om_error *error)
{
    *out = (om_tracer){.job = job, .model = model, .tolerance = tolerance};
    out->target = om_recipe_of(&job->config->options).target;
    OM_TRY(om_pool_create(job->config->options.threads, &out->exec.pool, error));
    OM_TRY(om_job_own(job, release_pool, out->exec.pool, error));
    OM_TRY(om_exec_store_create(&out->exec.store, error));
    return om_job_own(job, release_store, out->exec.store, error);
}

om_status om_trace_compile(const om_tracer *tracer, const om_tensor *inputs, const om_names *keep_fp32,
                           om_fed_graph *out, om_error *error)
{
    om_tensor *typed;
    bool *needed;
    *out = (om_fed_graph){.inputs = inputs};
    OM_TRY(om_lowering_inputs(tracer->job, tracer->model, inputs, &typed, &needed, error));
    OM_TRY(om_compile_graph(tracer->model, typed, &out->graph, error));
    om_rescale(out->graph, tracer->scales);
    if (keep_fp32)
        om_use_half_precision(out->graph, keep_fp32->at, keep_fp32->count);
    return om_graph_status(out->graph, error);
}

void om_trace_imitate(const om_tracer *tracer, om_graph *g)
{
    if (tracer->job->config->options.compute_units == OM_UNITS_CPU_AND_NEURAL_ENGINE)
        om_imitate_neural_engine(g);
}

om_status om_trace_compile_as_emitted(const om_tracer *tracer, const om_tensor *inputs, const om_names *keep_fp32,
                                      om_fed_graph *out, om_error *error)
{
    OM_TRY(om_trace_compile(tracer, inputs, keep_fp32, out, error));
    om_legalise_arithmetic(out->graph, &tracer->target);
    om_trace_imitate(tracer, out->graph);
    return om_graph_status(out->graph, error);
}

om_status om_trace_run_after(const om_tracer *tracer, om_fed_graph fed, om_executable **latest, om_tensor *outputs,
                             om_error *error)
{
    om_graph *g = fed.graph;
    const void **sources = OM_GRAPH_NEW(g, const void *, g->inputs.count);
    void **targets = OM_GRAPH_NEW(g, void *, g->outputs.count);
    if (!sources || !targets)
        return om_graph_status(g, error);
    const om_crops *crops;
    OM_TRY(om_crops_of(g, &g->arena, &crops, error));
    if (crops)
        OM_TRY(om_allocate_results(crops, &g->arena, &targets, error));
    for (int i = 0; i < g->inputs.count; i++)
        sources[i] = fed.inputs[i].data;
    for (int i = 0; i < g->outputs.count && !crops; i++) {
        OM_TRY(om_tensor_alloc(&g->outputs.at[i].type, &outputs[i], error));
        targets[i] = outputs[i].data;
    }
    om_executable *executable;
    OM_TRY(om_executable_create(g, &tracer->exec, &executable, error));
    om_executable_destroy(*latest);
    *latest = executable;
    OM_TRY(om_executable_run(executable, sources, targets, error));
    for (int i = 0; crops && i < crops->n_outputs; i++)
        OM_TRY(om_crop(crops, targets, i, &outputs[i], error));
    return OM_OK;
}

om_status om_trace_run(const om_tracer *tracer, om_fed_graph fed, om_tensor *outputs, om_error *error)
{
    om_executable *executable = NULL;
    om_status status = om_trace_run_after(tracer, fed, &executable, outputs, error);
    om_executable_destroy(executable);
    return status;
}

/* Runs one side with the probed values in place of its outputs. */
static om_status run_tapped(const trace *t, bool wanted, const probe *probes, int count, om_tensor *out,
                            om_error *error)
{
    om_fed_graph fed = wanted ? t->want : t->got;
    om_graph *g = fed.graph;
    om_port *ports = OM_GRAPH_NEW(g, om_port, count);
    if (!ports)
        return om_no_memory(error);
    for (int i = 0; i < count; i++) {
        om_value value = wanted ? probes[i].want : probes[i].got;
        ports[i] =
            (om_port){.name = t->tracer->model->graph.nodes[probes[i].node].name, .type = value->type, .value = value};
    }
    om_port *own_ports = g->outputs.at;
    int own_count = g->outputs.count;
    g->outputs.at = ports;
    g->outputs.count = count;
    om_status status = om_trace_run(t->tracer, fed, out, error);
    g->outputs.at = own_ports;
    g->outputs.count = own_count;
    return status;
}

static om_status run_reference(trace *t, om_reference *reference, const probe *probes, int count, om_tensor *out,
                               om_error *error)
{
    int *values = OM_NEW(&t->arena, int, count);
    if (!values)
        return om_no_memory(error);
    for (int i = 0; i < count; i++)
        values[i] = probes[i].value;
    OM_TRY(om_reference_open(reference, false, values, count, error));
    return om_reference_run(reference, t->got.inputs, out, error);
}

static om_status measure_batch(trace *t, const probe *probes, int count, om_error *error)
{
    om_tensor *got = OM_NEW(&t->arena, om_tensor, 2 * count);
    if (!got)
        return om_no_memory(error);
    om_tensor *want = got + count;
    om_status status = t->split ? run_reference(t, t->split, probes, count, got, error)
                                : run_tapped(t, false, probes, count, got, error);
    if (status == OM_OK)
        status = t->reference ? run_reference(t, t->reference, probes, count, want, error)
                              : run_tapped(t, true, probes, count, want, error);
    for (int i = 0; status == OM_OK && i < count; i++) {
        om_difference difference = om_compare(&got[i], &want[i], OM_COMPARE_INTERMEDIATES),
                      *worst = &t->differences[probes[i].node];
        if (difference.relative >= worst->relative)
            *worst = difference;
        worst->comparable = true;
    }
    for (int i = 0; i < 2 * count; i++)
        om_tensor_free(&got[i]);
    return status;
}

static om_status blame(trace *t, int output, om_divergence *out, om_error *error)
{
    const om_onnx_model *model = t->tracer->model;
    bool *suspects = OM_NEW(&t->arena, bool, model->values.count);
    if (!suspects)
        return om_no_memory(error);
    suspects[model->graph.outputs[output]] = true;
    for (int i = model->graph.n_nodes - 1; i >= 0; i--) {
        const om_onnx_node *node = &model->graph.nodes[i];
        const om_difference *difference = &t->differences[i];
        bool suspect = false;
        for (int k = 0; k < node->n_out; k++)
            suspect |= node->out[k] != OM_ONNX_ABSENT && suspects[node->out[k]];
        if (!suspect || (difference->comparable && difference->relative <= t->tracer->tolerance))
            continue;
        if (difference->comparable)
            *out = (om_divergence){node, *difference};
        for (int k = 0; k < node->n_in + node->n_captured; k++) {
            int value = k < node->n_in ? node->in[k] : node->captured[k - node->n_in];
            if (value != OM_ONNX_ABSENT)
                suspects[value] = true;
        }
    }
    return OM_OK;
}

static om_status measure_and_blame(trace *t, int output, om_divergence *out, om_error *error)
{
    t->differences = OM_NEW(&t->arena, om_difference, t->tracer->model->graph.n_nodes);
    if (!t->differences)
        return om_no_memory(error);
    for (int begin = 0, end = 0; begin < t->probes.count; begin = end) {
        for (size_t bytes = 0; end < t->probes.count && bytes < BATCH_BYTES; end++)
            bytes += t->split ? BYTES_IF_UNKNOWN : om_type_bytes(&t->probes.at[end].got->type);
        OM_TRY(om_job_progress(t->tracer->job, "tracing", (uint64_t)begin, (uint64_t)t->probes.count, error));
        OM_TRY(measure_batch(t, t->probes.at + begin, end - begin, error));
    }
    return blame(t, output, out, error);
}

/* Casts and moves come and go with precision and legalisation, so a node is known by its last op that computes. */
static bool computes_for_a_node(om_value op, int n_nodes)
{
    bool looks_up = op->kind == OM_GATHER && op->in[0]->known;
    return op->origin && op->origin->index >= 0 && op->origin->index < n_nodes && !op->known && op->kind != OM_INPUT &&
           op->kind != OM_CAST && (looks_up || !om_has_flag(op, OM_MOVES));
}

/* Attention that is not fused ends in a product, and a form for float16 may end in any elementwise op. */
static bool may_end_as(om_value op, om_value model)
{
    return op->kind == model->kind || (model->kind == OM_ATTENTION && op->kind == OM_MATMUL) ||
           (om_is_elementwise(op) && om_dtype_of(op) == OM_F16 && om_is_float(om_dtype_of(model)));
}

/* For each node, the last such op; with `like`, the last that resembles the node's op there. NULL on failure. */
static om_value *last_ops(trace *t, om_graph *g, const om_value *like)
{
    int n_nodes = t->tracer->model->graph.n_nodes;
    om_value *last = OM_NEW(&t->arena, om_value, n_nodes);
    om_schedule schedule = om_schedule_create(g);
    for (int i = 0; last && i < schedule.count; i++) {
        om_value op = schedule.at[i];
        if (!computes_for_a_node(op, n_nodes))
            continue;
        om_value model = like ? like[op->origin->index] : op;
        if (model && may_end_as(op, model) && om_count(model) == om_count(op))
            last[op->origin->index] = op;
    }
    om_schedule_free(&schedule);
    return om_failed(g) ? NULL : last;
}

static om_status pair_ops(trace *t, om_error *error)
{
    const om_value *wanted = last_ops(t, t->want.graph, NULL);
    const om_value *got = wanted ? last_ops(t, t->got.graph, wanted) : NULL;
    if (!got)
        return om_no_memory(error);
    for (int i = 0; i < t->tracer->model->graph.n_nodes; i++)
        if (got[i] && !OM_APPEND(&t->arena, &t->probes, (probe){.node = i, .got = got[i], .want = wanted[i]}))
            return om_no_memory(error);
    return OM_OK;
}

om_status om_trace_graphs(const om_tracer *tracer, om_fed_graph got, om_fed_graph want, int output, om_divergence *out,
                          om_error *error)
{
    *out = (om_divergence){0};
    trace t = {.tracer = tracer, .got = got, .want = want};
    om_status status = pair_ops(&t, error);
    if (status == OM_OK)
        status = measure_and_blame(&t, output, out, error);
    om_arena_free(&t.arena);
    return status;
}

static om_status lower(trace *t, om_value *values, om_error *error)
{
    om_tensor *typed;
    bool *needed;
    OM_TRY(om_lowering_inputs(t->tracer->job, t->tracer->model, t->got.inputs, &typed, &needed, error));
    OM_TRY(om_graph_create(&t->got.graph, error));
    om_lower(t->got.graph, t->tracer->model, typed, values);
    om_graph *g = t->got.graph; /* which cannot run past its first count until it is padded */
    for (int i = 0; om_witness_count(g) && i < t->tracer->model->values.count; i++)
        values[i] = values[i] && values[i]->id <= om_witness(g, 0)->id && !om_has_count(values[i]) ? values[i] : NULL;
    return om_graph_status(t->got.graph, error);
}

static om_status probe_values(trace *t, om_error *error)
{
    const om_onnx_model *model = t->tracer->model;
    om_value *values = OM_NEW(&t->arena, om_value, model->values.count);
    if (!values)
        return om_no_memory(error);
    if (!t->split)
        OM_TRY(lower(t, values, error));
    for (int i = 0; i < model->graph.n_nodes; i++)
        for (int k = 0; k < model->graph.nodes[i].n_out; k++) {
            int value = model->graph.nodes[i].out[k];
            if (value != OM_ONNX_ABSENT && (t->split || values[value]) && !model->values.at[value].inlined &&
                !OM_APPEND(&t->arena, &t->probes, (probe){.node = i, .got = values[value], .value = value}))
                return om_no_memory(error);
        }
    return OM_OK;
}

om_status om_trace_values(const om_tracer *tracer, om_reference *split, om_reference *reference,
                          const om_tensor *inputs, int output, om_divergence *out, om_error *error)
{
    *out = (om_divergence){0};
    trace t = {.tracer = tracer, .got.inputs = inputs, .split = split, .reference = reference};
    om_status status = probe_values(&t, error);
    if (status == OM_OK)
        status = measure_and_blame(&t, output, out, error);
    om_graph_destroy(t.got.graph);
    om_arena_free(&t.arena);
    return status;
}
