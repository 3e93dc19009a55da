/* An overflow has a place, so the search first keeps each node that tracing blames, until the answers are right.
 * Error that builds up has none: then it keeps everything, and lets go of as much as it can. */
#include "api/convert/precision.h"

#include <string.h>

#include "api/verify/tolerance.h"

enum { MAX_BLAMED = 24, MAX_TRIALS = 160, MAX_NAMED_NODES = 64 };

typedef struct search {
    om_tracer tracer;
    const om_samples *samples;
    om_fed_graph *exact;  /* by sample: the fp32 program, */
    om_tensor **expected; /* and its answers */
    om_names keep;
    int given; /* the first names are the user's, and stay */
    int trials;
} search;

static om_status compute_expected(search *s, om_slots inputs, om_error *error)
{
    om_job *job = s->tracer.job;
    s->exact = OM_NEW(&job->arena, om_fed_graph, s->samples->count);
    s->expected = OM_NEW(&job->arena, om_tensor *, s->samples->count);
    if (!s->exact || !s->expected)
        return om_no_memory(error);
    for (int i = 0; i < s->samples->count; i++) {
        OM_TRY(om_require_inputs(inputs, &s->samples->at[i], error));
        OM_TRY(om_trace_compile(&s->tracer, s->samples->at[i].inputs, NULL, &s->exact[i], error));
        OM_TRY(om_job_own_graph(job, s->exact[i].graph, error));
        OM_TRY(om_job_tensors(job, s->tracer.model->graph.n_outputs, &s->expected[i], error));
        OM_TRY(om_trace_run(&s->tracer, s->exact[i], s->expected[i], error));
    }
    return OM_OK;
}

static om_status judge(search *s, int sample, om_fed_graph half, bool *passed, om_divergence *blamed, om_error *error)
{
    int count = half.graph->outputs.count, wrong = -1;
    om_tensor *outputs = OM_GRAPH_NEW(half.graph, om_tensor, count);
    if (!outputs)
        return om_no_memory(error);
    om_status status = om_trace_run(&s->tracer, half, outputs, error);
    for (int i = 0; i < count; i++) {
        if (status == OM_OK &&
            om_compare(&outputs[i], &s->expected[sample][i], OM_COMPARE_OUTPUTS).relative > s->tracer.tolerance)
            wrong = i;
        om_tensor_free(&outputs[i]);
    }
    *passed = status == OM_OK && wrong < 0;
    if (status == OM_INVALID)
        return OM_OK; /* rounding made an index go out of range, since fp32 ran */
    return wrong >= 0 && blamed ? om_trace_graphs(&s->tracer, half, s->exact[sample], wrong, blamed, error) : status;
}

/* Whether all samples meet the tolerance with `keep` in fp32. If not, `blamed` may tell why, unless it is NULL. */
static om_status try_keeping(search *s, const om_names *keep, bool *passed, om_divergence *blamed, om_error *error)
{
    OM_TRY(om_job_progress(s->tracer.job, "searching", (uint64_t)s->trials++, 0, error));
    om_status status = OM_OK;
    *passed = true;
    for (int i = 0; status == OM_OK && *passed && i < s->samples->count; i++) {
        om_fed_graph half;
        status = om_trace_compile(&s->tracer, s->samples->at[i].inputs, keep, &half, error);
        if (status == OM_OK)
            status = judge(s, i, half, passed, blamed, error);
        om_graph_destroy(half.graph);
    }
    return status;
}

static bool contains(const om_names *names, const char *name)
{
    for (int i = 0; i < names->count; i++)
        if (strcmp(names->at[i], name) == 0)
            return true;
    return false;
}

static om_status add(search *s, om_names *names, const char *name, om_error *error)
{
    return contains(names, name) || OM_APPEND(&s->tracer.job->arena, names, name) ? OM_OK : om_no_memory(error);
}

/* A comma would split the name when it is given back as KeepFp32. */
static const char *keepable_name(const om_onnx_node *node)
{
    return strchr(node->name, ',') ? node->op_type : node->name;
}

static om_status keep_the_blamed(search *s, bool *passed, om_error *error)
{
    for (;;) {
        om_divergence blamed = {0};
        OM_TRY(try_keeping(s, &s->keep, passed, &blamed, error));
        if (*passed || !blamed.node || contains(&s->keep, keepable_name(blamed.node)) ||
            s->keep.count - s->given == MAX_BLAMED)
            return OM_OK;
        OM_TRY(add(s, &s->keep, keepable_name(blamed.node), error));
    }
}

/* Drops runs of names, long ones first, wherever the answers stay right. */
static om_status let_go(search *s, int longest_run, om_error *error)
{
    for (int run = longest_run; run > 0; run /= 2)
        for (int at = s->given; at < s->keep.count && s->trials < MAX_TRIALS;) {
            om_names fewer = {0};
            bool passed;
            for (int i = 0; i < s->keep.count; i++)
                if (i < at || i >= at + run)
                    OM_TRY(add(s, &fewer, s->keep.at[i], error));
            OM_TRY(try_keeping(s, &fewer, &passed, NULL, error));
            if (passed)
                s->keep = fewer;
            else
                at += run;
        }
    return OM_OK;
}

static bool is_heavy(const om_onnx_node *node)
{
    return strstr(node->op_type, "Conv") || strstr(node->op_type, "MatMul") || strstr(node->op_type, "Gemm");
}

/* The heavy operators come first, and so are the first to be let go. */
static om_status keep_all_types(search *s, om_error *error)
{
    const om_onnx_graph *graph = &s->tracer.model->graph;
    s->keep.count = s->given;
    for (int heavy = 1; heavy >= 0; heavy--)
        for (int i = 0; i < graph->n_nodes; i++)
            if (is_heavy(&graph->nodes[i]) == heavy)
                OM_TRY(add(s, &s->keep, graph->nodes[i].op_type, error));
    bool passed;
    OM_TRY(try_keeping(s, &s->keep, &passed, NULL, error));
    if (!passed)
        return om_error_set(error, OM_UNSUPPORTED,
                            "no choice of nodes brings fp16 within the tolerance of %g; use fp32, or raise --tolerance",
                            s->tracer.tolerance);
    return let_go(s, 1, error);
}

/* Replaces the kept operator types by their nodes, if those are few enough to print. */
static om_status name_the_nodes(search *s, om_error *error)
{
    const om_onnx_graph *graph = &s->tracer.model->graph;
    om_names nodes = {0};
    for (int i = 0; i < s->given; i++)
        OM_TRY(add(s, &nodes, s->keep.at[i], error));
    for (int i = 0; i < graph->n_nodes && nodes.count - s->given <= MAX_NAMED_NODES; i++)
        if (contains(&s->keep, graph->nodes[i].op_type))
            OM_TRY(add(s, &nodes, keepable_name(&graph->nodes[i]), error));
    bool passed = false;
    if (nodes.count - s->given <= MAX_NAMED_NODES)
        OM_TRY(try_keeping(s, &nodes, &passed, NULL, error));
    if (!passed)
        return OM_OK;
    s->keep = nodes;
    return let_go(s, OM_MAX((nodes.count - s->given) / 2, 1), error);
}

om_status om_search_precision(om_job *job, const om_onnx_model *model, om_slots inputs, const om_samples *samples,
                              om_names *keep_fp32, om_error *error)
{
    const om_config *config = job->config;
    if (!config->data && !config->input_files.count)
        return om_error_set(error, OM_BAD_OPTION, "--precision auto needs real inputs; give them with --data DIR");
    search s = {.samples = samples};
    OM_TRY(om_tracer_init(job, model, config->tolerance > 0 ? config->tolerance : OM_FP16_TOLERANCE, &s.tracer, error));
    OM_TRY(compute_expected(&s, inputs, error));
    for (int i = 0; i < keep_fp32->count; i++)
        OM_TRY(add(&s, &s.keep, keep_fp32->at[i], error));
    s.given = s.keep.count;

    bool passed;
    OM_TRY(keep_the_blamed(&s, &passed, error));
    if (passed) {
        OM_TRY(let_go(&s, 1, error));
    } else {
        OM_TRY(keep_all_types(&s, error));
        OM_TRY(name_the_nodes(&s, error));
    }
    *keep_fp32 = s.keep;
    return OM_OK;
}
