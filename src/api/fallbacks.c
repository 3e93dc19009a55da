#include "api/fallbacks.h"

#include "api/format.h"
#include "base/map.h"

enum { SHOWN_NODES = 4 };

om_status om_find_coverage(om_arena *arena, const om_onnx_model *model, const om_options *options,
                           om_claim_options claim, om_coverage *out, om_error *error)
{
    *out = (om_coverage){0};
    claim.require_static_shapes = options->require_static_shapes;
    OM_TRY(om_partition(model, &claim, arena, &out->partitioning, error));
    om_map by_cause = {0};
    for (int i = 0; i < model->graph.n_nodes; i++) {
        const om_placement *place = &out->partitioning.nodes[i];
        out->cpu_nodes += place->partition < 0;
        if (!place->cause)
            continue;
        int group = om_map_get_name(&by_cause, place->cause);
        if (group < 0) {
            group = out->fallbacks.count;
            if (!om_map_put_name(arena, &by_cause, place->cause, group) ||
                !OM_APPEND(
                    arena, &out->fallbacks,
                    (om_fallback){.cause = place->cause, .remedy = place->remedy, .on_cpu = place->partition < 0}))
                return om_no_memory(error);
        }
        if (!OM_APPEND(arena, &out->fallbacks.at[group].nodes, i))
            return om_no_memory(error);
    }
    return OM_OK;
}

void om_report_nodes(om_job *job, const om_onnx_model *model, const int *nodes, int count)
{
    om_emit_open(&job->json, "nodes", '[');
    for (int i = 0; i < count; i++) {
        const om_onnx_node *node = &model->graph.nodes[nodes[i]];
        om_emit_string(&job->json, NULL, node->name);
        if (i < SHOWN_NODES) {
            om_say(&job->text, "      ", node->op_type, " ");
            om_say(&job->text, "'", node->name, "'\n");
        }
    }
    om_emit_close(&job->json, ']');
    if (count > SHOWN_NODES)
        om_text_printf(&job->text, "      and %s\n", om_spell_count(count - SHOWN_NODES, "more node").text);
}

void om_report_lines(om_job *job, const char *key, const om_names *lines)
{
    om_emit_open(&job->json, key, '[');
    for (int i = 0; i < lines->count; i++) {
        om_say(&job->text, "  ", lines->at[i], "\n");
        om_emit_string(&job->json, NULL, lines->at[i]);
    }
    om_emit_close(&job->json, ']');
}

void om_report_fallbacks(om_job *job, const om_onnx_model *model, const om_coverage *coverage)
{
    om_emit_open(&job->json, "fallbacks", '[');
    for (int i = 0; i < coverage->fallbacks.count; i++) {
        const om_fallback *fallback = &coverage->fallbacks.at[i];
        om_text_printf(&job->text, "  %s: ", om_spell_count(fallback->nodes.count, "node").text);
        om_say(&job->text, "", fallback->cause, "\n");
        om_emit_open(&job->json, NULL, '{');
        om_emit_string(&job->json, "cause", fallback->cause);
        om_emit_string(&job->json, "remedy", fallback->remedy);
        om_emit_bool(&job->json, "on_cpu", fallback->on_cpu);
        om_report_nodes(job, model, fallback->nodes.at, fallback->nodes.count);
        om_emit_close(&job->json, '}');
        if (fallback->remedy)
            om_say(&job->text, "    Remedy: ", fallback->remedy, "\n");
    }
    om_emit_close(&job->json, ']');
}

om_status om_require_whole(const om_onnx_model *model, const om_coverage *coverage, om_error *error)
{
    static const char advice[] = "`onemil explain` tells more, and the ONNX Runtime plugin runs a model that splits";
    if (om_is_whole(coverage))
        return OM_OK;
    if (!coverage->fallbacks.count)
        return om_error_set(error, OM_UNSUPPORTED, "the model does not fit Core ML whole; %s", advice);
    const om_fallback *first = &coverage->fallbacks.at[0];
    const om_onnx_node *node = &model->graph.nodes[first->nodes.at[0]];
    return om_error_set(error, OM_UNSUPPORTED,
                        "the model does not fit Core ML whole, first at %.100s '%.200s': %.400s; %s", node->op_type,
                        node->name, first->cause, advice);
}
