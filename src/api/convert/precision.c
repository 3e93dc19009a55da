/* Overflow is settled by measuring: values that come near the end of float16 are scaled, or else kept in float32.
 * Lost digits show only in trials. The search first keeps each node that tracing blames, until the answers are right.
 * Error that builds up has no place: then it keeps everything, and lets go of as much as it can. */
#include "api/convert/precision.h"

#include <string.h>

#include "api/format.h"
#include "api/verify/tolerance.h"
#include "compile/calibrate.h"

enum { MAX_MEASUREMENTS = 6, MAX_BLAMED = 24, MAX_TRIALS = 160, MAX_NAMED_NODES = 64 };

typedef struct search {
    om_tracer tracer;
    const om_samples *samples;
    om_fed_graph *exact;         /* by sample: the fp32 program, */
    om_tensor **expected;        /* and its answers */
    OM_LIST(om_onnx_node) nodes; /* those in bodies too */
    om_names keep;
    int given; /* the first names are the user's or were measured, and stay */
    int trials;
} search;

static om_status compute_expected(search *s, om_error *error)
{
    om_job *job = s->tracer.job;
    s->exact = OM_NEW(&job->arena, om_fed_graph, s->samples->count);
    s->expected = OM_NEW(&job->arena, om_tensor *, s->samples->count);
    if (!s->exact || !s->expected)
        return om_no_memory(error);
    for (int i = 0; i < s->samples->count; i++) {
        OM_TRY(om_trace_compile(&s->tracer, s->samples->at[i].inputs, NULL, &s->exact[i], error));
        OM_TRY(om_job_own_graph(job, s->exact[i].graph, error));
        OM_TRY(om_job_tensors(job, s->tracer.model->graph.n_outputs, &s->expected[i], error));
        OM_TRY(om_trace_run(&s->tracer, s->exact[i], s->expected[i], error));
    }
    return OM_OK;
}

static om_status judge(search *s, int sample, om_fed_graph half, bool *passed, om_divergence *blamed, om_error *error)
{
    int count = s->tracer.model->graph.n_outputs, wrong = -1; /* the graph may have counts after these */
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
        status = om_trace_compile_as_emitted(&s->tracer, s->samples->at[i].inputs, keep, &half, error);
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
    return om_add_name(&s->tracer.job->arena, names, name) ? OM_OK : om_no_memory(error);
}

static const char *keepable_name(const om_onnx_node *node)
{
    return om_is_listable(node->name) ? node->name : node->op_type;
}

/* Those of all samples, with what is kept and scaled so far. */
static om_status find_risks(search *s, om_risks *out, om_error *error)
{
    om_job *job = s->tracer.job;
    *out = (om_risks){0};
    for (int i = 0; i < s->samples->count; i++) {
        OM_TRY(om_job_progress(job, "measuring", (uint64_t)i, (uint64_t)s->samples->count, error));
        om_calibration calibration = {s->samples->at[i].inputs, s->tracer.exec,
                                      job->config->options.compute_units == OM_UNITS_CPU_AND_NEURAL_ENGINE,
                                      &job->arena};
        om_fed_graph half;
        om_status status = om_trace_compile(&s->tracer, calibration.inputs, &s->keep, &half, error);
        if (status == OM_OK)
            status = om_find_risks(half.graph, &calibration, out, error);
        om_graph_destroy(half.graph);
        OM_TRY(status);
    }
    return OM_OK;
}

static om_status scale_risks(search *s, om_risks risks, om_error *error)
{
    om_scales *scales = &s->tracer.scales;
    for (int i = 0; i < risks.count; i++) {
        const om_risk *risk = &risks.at[i];
        int at = 0;
        while (at < scales->count && strcmp(scales->at[at].node, risk->name) != 0)
            at++;
        if (at < scales->count)
            scales->at[at].exponent = OM_MAX(scales->at[at].exponent, risk->exponent);
        else if (risk->exponent && om_is_listable(risk->name) &&
                 !OM_APPEND(&s->tracer.job->arena, scales, (om_scale){risk->name, risk->exponent}))
            return om_no_memory(error);
    }
    return OM_OK;
}

static void drop_scales_of_kept(search *s)
{
    om_scales *scales = &s->tracer.scales;
    int count = 0;
    for (int i = 0; i < scales->count; i++)
        if (!contains(&s->keep, scales->at[i].node))
            scales->at[count++] = scales->at[i];
    scales->count = count;
}

/* Scales that the user has chosen are left as they are. */
static om_status leave_headroom(search *s, om_error *error)
{
    bool chooses_scales = !s->tracer.scales.count;
    for (int round = 0; round < MAX_MEASUREMENTS; round++) {
        om_risks risks;
        OM_TRY(find_risks(s, &risks, error));
        if (round == 0 && chooses_scales) {
            OM_TRY(scale_risks(s, risks, error));
            if (s->tracer.scales.count)
                continue;
        }
        int kept = s->keep.count;
        if (!om_keep_risks(&s->tracer.job->arena, risks, &s->keep))
            return om_no_memory(error);
        if (s->keep.count == kept)
            break;
        if (chooses_scales)
            drop_scales_of_kept(s);
    }
    return OM_OK;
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

static om_status list_nodes(search *s, const om_onnx_graph *graph, om_error *error)
{
    for (const om_onnx_node *node = graph->nodes; node < graph->nodes + graph->n_nodes; node++) {
        if (!OM_APPEND(&s->tracer.job->arena, &s->nodes, *node))
            return om_no_memory(error);
        for (int i = 0; i < node->n_attrs; i++)
            if (node->attrs[i].type == OM_ONNX_ATTR_GRAPH)
                OM_TRY(list_nodes(s, node->attrs[i].graph, error));
    }
    return OM_OK;
}

/* The heavy operators come first, and so are the first to be let go. */
static om_status keep_all_types(search *s, om_error *error)
{
    s->keep.count = s->given;
    for (int heavy = 1; heavy >= 0; heavy--)
        for (int i = 0; i < s->nodes.count; i++)
            if (is_heavy(&s->nodes.at[i]) == heavy)
                OM_TRY(add(s, &s->keep, s->nodes.at[i].op_type, error));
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
    om_names nodes = {0};
    for (int i = 0; i < s->given; i++)
        OM_TRY(add(s, &nodes, s->keep.at[i], error));
    for (int i = 0; i < s->nodes.count && nodes.count - s->given <= MAX_NAMED_NODES; i++)
        if (contains(&s->keep, s->nodes.at[i].op_type))
            OM_TRY(add(s, &nodes, keepable_name(&s->nodes.at[i]), error));
    bool passed = false;
    if (nodes.count - s->given <= MAX_NAMED_NODES)
        OM_TRY(try_keeping(s, &nodes, &passed, NULL, error));
    if (!passed)
        return OM_OK;
    s->keep = nodes;
    return let_go(s, OM_MAX((nodes.count - s->given) / 2, 1), error);
}

om_status om_search_precision(om_job *job, const om_onnx_model *model, om_slots inputs, const om_samples *samples,
                              om_recipe *recipe, om_error *error)
{
    const om_config *config = job->config;
    if (!config->data && !config->input_files.count)
        return om_error_set(error, OM_BAD_OPTION, "--precision auto needs real inputs; %s",
                            om_how_to_give_samples(config));
    search s = {.samples = samples};
    OM_TRY(om_tracer_init(job, model, config->tolerance > 0 ? config->tolerance : OM_FP16_TOLERANCE, &s.tracer, error));
    s.tracer.target = recipe->target;
    s.tracer.scales = recipe->scales;
    for (int i = 0; i < samples->count; i++)
        OM_TRY(om_require_inputs(inputs, &samples->at[i], error));
    for (int i = 0; i < recipe->keep_fp32.count; i++)
        OM_TRY(add(&s, &s.keep, recipe->keep_fp32.at[i], error));
    OM_TRY(leave_headroom(&s, error));
    s.given = s.keep.count;
    OM_TRY(compute_expected(&s, error));

    bool passed;
    OM_TRY(keep_the_blamed(&s, &passed, error));
    if (passed) {
        OM_TRY(let_go(&s, 1, error));
    } else {
        OM_TRY(list_nodes(&s, &model->graph, error));
        OM_TRY(keep_all_types(&s, error));
        OM_TRY(name_the_nodes(&s, error));
    }
    recipe->keep_fp32 = s.keep;
    recipe->scales = s.tracer.scales;
    return OM_OK;
}

void om_report_precision(om_job *job, const om_recipe *recipe)
{
    om_text *text = &job->text, *json = &job->json;
    om_emit_open(json, "scale_fp16", '{');
    for (int i = 0; i < recipe->scales.count; i++) {
        const om_scale *scale = &recipe->scales.at[i];
        om_say(text, i ? "," : "These are scaled down: ScaleFp16=", om_spell_for_shell(scale->node).text, "");
        om_text_printf(text, "=%d%s", 1 << scale->exponent, i + 1 == recipe->scales.count ? "\n" : "");
        om_emit_count(json, scale->node, 1 << scale->exponent);
    }
    om_emit_close(json, '}');
    om_text_puts(text, recipe->keep_fp32.count ? "These stay fp32: KeepFp32=" : "No node needs to be kept in fp32.");
    om_emit_open(json, "keep_fp32", '[');
    for (int i = 0; i < recipe->keep_fp32.count; i++) {
        om_say(text, i ? "," : "", om_spell_for_shell(recipe->keep_fp32.at[i]).text, "");
        om_emit_string(json, NULL, recipe->keep_fp32.at[i]);
    }
    om_emit_close(json, ']');
    om_text_puts(text, "\n");
}
