/* om_explain: a survey as text, as JSON, and as a page that draws the JSON. */
#include <string.h>

#include "api/convert/conversion.h"
#include "api/explain/survey.h"
#include "api/format.h"
#include "api/run/dimensions.h"

enum { SHOWN_VALUES = 4 };

static const unsigned char page[] = {
#include "page.html.inc"
    0};

static int64_t crossing_bytes(const om_survey *survey, const om_indices *values)
{
    int64_t total = 0;
    for (int i = 0; i < values->count; i++) {
        int64_t bytes = om_known_bytes(&survey->types[values->at[i]]);
        if (bytes < 0)
            return -1;
        total += bytes;
    }
    return total;
}

static om_spelling spell_value_type(const om_survey *survey, int value)
{
    const om_onnx_value *declared = &survey->model->values.at[value];
    const om_type *type = &survey->types[value];
    return om_spell_open_type(type, declared->rank == type->rank ? declared->dim_name : NULL);
}

static void report_crossing(om_job *job, const om_survey *survey, const om_indices *values, bool in)
{
    int64_t bytes = crossing_bytes(survey, values);
    om_text_printf(&job->text, "  %s %s", in ? "in: " : "out:", om_spell_count(values->count, "tensor").text);
    om_text_printf(&job->text, ", %s\n", bytes < 0 ? "size not known" : om_spell_bytes((uint64_t)bytes).text);
    om_emit_count(&job->json, in ? "bytes_in" : "bytes_out", bytes);
    om_emit_open(&job->json, in ? "inputs" : "outputs", '[');
    for (int i = 0; i < values->count; i++) {
        const char *name = survey->model->values.at[values->at[i]].name;
        if (i < SHOWN_VALUES) {
            om_say(&job->text, "       ", name, " ");
            om_say(&job->text, "", spell_value_type(survey, values->at[i]).text, "\n");
        }
        om_emit_open(&job->json, NULL, '{');
        om_emit_string(&job->json, "name", name);
        om_emit_type(&job->json, &survey->types[values->at[i]]);
        om_emit_close(&job->json, '}');
    }
    om_emit_close(&job->json, ']');
    if (values->count > SHOWN_VALUES)
        om_text_printf(&job->text, "       and %d more\n", values->count - SHOWN_VALUES);
}

static void report_part(om_job *job, const om_survey *survey, int index)
{
    const om_part *part = &survey->parts[index];
    om_text_printf(&job->text, "\nPartition %d: %s", index, om_spell_count(part->nodes.count, "node").text);
    if (part->ops >= 0)
        om_text_printf(&job->text, " as %s, with %s of constants", om_spell_count(part->ops, "Core ML op").text,
                       om_spell_bytes((uint64_t)part->weight_bytes).text);
    if (part->segments > 0)
        om_text_printf(&job->text, ", in %s", om_spell_count(part->segments, "fp16 segment").text);
    om_text_puts(&job->text, "\n");
    om_emit_open(&job->json, NULL, '{');
    om_emit_count(&job->json, "nodes", part->nodes.count);
    om_emit_count(&job->json, "ops", part->ops);
    om_emit_count(&job->json, "constant_bytes", part->weight_bytes);
    om_emit_count(&job->json, "segments", part->segments);
    om_emit_string(&job->json, "problem", part->problem);
    report_crossing(job, survey, &part->inputs, true);
    report_crossing(job, survey, &part->outputs, false);
    om_emit_close(&job->json, '}');
    if (part->problem)
        om_say(&job->text, "  not compiled here: ", part->problem, "\n");
}

static void report_summary(om_job *job, const om_survey *survey)
{
    int count = survey->coverage.partitioning.count, nodes = survey->model->graph.n_nodes;
    int on_cpu = survey->coverage.cpu_nodes;
    bool whole = om_is_whole(&survey->coverage);
    om_say(&job->text, "", job->path, ": ");
    om_emit_string(&job->json, "model", job->path);
    om_report_recipe(&job->text, &job->json, &survey->recipe);
    om_text_printf(&job->text, "\n%s: %s, %d of %s on Core ML, %d on the CPU\n", whole ? "Whole" : "Split",
                   om_spell_count(count, "partition").text, nodes - on_cpu, om_spell_count(nodes, "node").text, on_cpu);
    om_emit_bool(&job->json, "whole", whole);
    om_emit_count(&job->json, "cpu_nodes", on_cpu);
}

static void report_hindrance(om_job *job, const om_survey *survey, const om_hindrance *hindrance)
{
    om_text_printf(&job->text, "  %s: %s\n", om_spell_count(hindrance->ops, "op").text, hindrance->cause);
    om_emit_open(&job->json, NULL, '{');
    om_emit_string(&job->json, "cause", hindrance->cause);
    om_emit_string(&job->json, "remedy", hindrance->remedy);
    om_emit_count(&job->json, "ops", hindrance->ops);
    om_report_nodes(job, survey->model, hindrance->nodes.at, hindrance->nodes.count);
    om_emit_close(&job->json, '}');
    om_text_printf(&job->text, "    Remedy: %s\n", hindrance->remedy);
}

static void report_predictions(om_job *job, const om_survey *survey)
{
    bool any = false;
    om_emit_open(&job->json, "neural_engine_predictions", '[');
    for (int i = 0; i < OM_HINDRANCE_COUNT; i++) {
        if (!survey->hindrances[i].ops)
            continue;
        om_text_puts(&job->text, any ? "" : "\nOff the Neural Engine (predictions; only a device can tell)\n");
        report_hindrance(job, survey, &survey->hindrances[i]);
        any = true;
    }
    om_emit_close(&job->json, ']');
}

static void report_plan(om_job *job, const om_survey *survey)
{
    static const char *const devices[] = {"NeuralEngine", "GPU", "CPU"};
    om_text_puts(&job->text, survey->plan.count ? "\nCore ML's own plan for this device\n" : "");
    for (int d = 0; d < OM_COUNT(devices); d++) {
        int count = 0;
        for (int i = 0; i < survey->plan.count; i++)
            count += strcmp(survey->plan.at[i].device, devices[d]) == 0;
        if (count)
            om_text_printf(&job->text, "  %s: %s\n", devices[d], om_spell_count(count, "op").text);
    }
    om_emit_open(&job->json, "compute_plan", '[');
    for (int i = 0; i < survey->plan.count; i++) {
        const om_placed_op *op = &survey->plan.at[i];
        om_emit_open(&job->json, NULL, '{');
        om_emit_string(&job->json, "op", op->op);
        om_emit_string(&job->json, "node", op->node < 0 ? NULL : survey->model->graph.nodes[op->node].name);
        om_emit_string(&job->json, "device", op->device);
        om_emit_real(&job->json, "cost", op->cost);
        om_emit_close(&job->json, '}');
    }
    om_emit_close(&job->json, ']');
}

static void emit_sources(om_text *json, const int *values, int count, const int *producers)
{
    for (int i = 0; i < count; i++)
        if (values[i] != OM_ONNX_ABSENT && producers[values[i]])
            om_emit_count(json, NULL, producers[values[i]] - 1);
}

static om_status emit_nodes(om_job *job, const om_survey *survey, om_error *error)
{
    om_text *json = &job->json;
    const om_onnx_graph *graph = &survey->model->graph;
    int *producers = OM_NEW(&job->arena, int, survey->model->values.count); /* by value: a node plus one */
    if (!producers)
        return om_no_memory(error);
    om_emit_open(json, "nodes", '[');
    for (int i = 0; i < graph->n_nodes; i++) {
        const om_onnx_node *node = &graph->nodes[i];
        bool has_result = node->n_out && node->out[0] != OM_ONNX_ABSENT;
        om_emit_open(json, NULL, '{');
        om_emit_string(json, "name", node->name);
        om_emit_string(json, "op_type", node->op_type);
        om_emit_count(json, "partition", survey->coverage.partitioning.nodes[i].partition);
        om_emit_string(json, "result", has_result ? spell_value_type(survey, node->out[0]).text : NULL);
        om_emit_open(json, "reads", '[');
        emit_sources(json, node->in, node->n_in, producers);
        emit_sources(json, node->captured, node->n_captured, producers);
        om_emit_close(json, ']');
        om_emit_close(json, '}');
        for (int k = 0; k < node->n_out; k++)
            if (node->out[k] != OM_ONNX_ABSENT)
                producers[node->out[k]] = i + 1;
    }
    om_emit_close(json, ']');
    return OM_OK;
}

/* The JSON has no '<', so no name can end the script element that holds it. */
static void fill_page(om_job *job)
{
    static const char marker[] = "@REPORT@";
    const char *before = (const char *)page, *place = strstr(before, marker);
    om_text_append(&job->html, before, (size_t)(place - before));
    om_text_puts(&job->html, om_text_string(&job->json));
    om_text_puts(&job->html, place + strlen(marker));
}

/* By compiling it as `convert` does. */
static om_status report_conversion(om_job *job, const om_survey *survey, om_error *error)
{
    if (!om_gives_several_sizes(job->config) || survey->open_inputs.count || !om_is_whole(&survey->coverage))
        return OM_OK;
    om_family family;
    om_conversion *conversion = OM_NEW(&job->arena, om_conversion, 1);
    if (!conversion)
        return om_no_memory(error);
    OM_TRY(om_family_of_job(job, survey->model, survey->slots, survey->given, &family, error));
    family.recipe = survey->recipe;
    family.recipe.target.standalone = true;
    om_status status = om_conversion_compile(job, &family, conversion, error);
    om_text_puts(&job->text, "\nWhat convert makes of these sizes\n");
    if (status == OM_OK)
        om_conversion_report(job, conversion);
    if (status != OM_UNSUPPORTED)
        return status;
    om_say(&job->text, "It refuses: ", error->message, "\n");
    om_emit_open(&job->json, "shapes", '{');
    om_emit_string(&job->json, "kind", "refused");
    om_emit_string(&job->json, "cause", error->message);
    om_emit_close(&job->json, '}');
    return OM_OK;
}

static om_status explain(om_job *job, om_error *error)
{
    if (job->config->auto_precision)
        return om_error_set(error, OM_BAD_OPTION, "only convert takes --precision auto; give fp16 or fp32");
    om_survey survey;
    OM_TRY(om_survey_model(job, &survey, error));
    om_emit_open(&job->json, NULL, '{');
    report_summary(job, &survey);
    om_emit_open(&job->json, "partitions", '[');
    for (int i = 0; i < survey.coverage.partitioning.count; i++)
        report_part(job, &survey, i);
    om_emit_close(&job->json, ']');
    om_text_puts(&job->text, survey.coverage.fallbacks.count ? "\nWhy it splits\n" : "");
    om_report_fallbacks(job, survey.model, &survey.coverage);
    om_error narrowing;
    if (om_describe_narrowing(survey.model, &survey.coverage.partitioning, &narrowing))
        om_warn(&job->config->log, "%s", narrowing.message);
    om_text_puts(&job->text, survey.open_inputs.count ? "\nTo compile ahead, or to convert\n" : "");
    om_report_lines(job, "open_inputs", &survey.open_inputs);
    OM_TRY(report_conversion(job, &survey, error));
    report_predictions(job, &survey);
    report_plan(job, &survey);
    OM_TRY(emit_nodes(job, &survey, error));
    om_emit_close(&job->json, '}');
    fill_page(job);
    return OM_OK;
}

om_status om_explain(const char *model, const om_config *config, om_result **out, om_error *error)
{
    return om_job_do(explain, model, NULL, config, out, error);
}
