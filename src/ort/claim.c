/* GetCapability: tells ONNX Runtime which nodes the provider takes, and how they group. It may be asked several times
 * about one graph, with or without a Compile in between. */
#include <string.h>

#include "compile/compile.h"
#include "lower/lower.h"
#include "ort/context.h"
#include "ort/import.h"
#include "runtime/services.h"

enum { FIRST_RELEASE_TO_PASS_CAPTURES = 27 };

typedef struct claim {
    om_provider *provider;
    const OrtGraph *graph;
    OrtEpGraphSupportInfo *support;
    om_arena arena;
    om_ort_nodes nodes;
    bool *taken; /* by another provider, or by this one in an earlier round */
    bool made;   /* some node has been claimed */
} claim;

static om_status fuse(claim *c, const OrtNode *const *nodes, int count, bool drop_constants, om_error *error)
{
    const OrtApi *api = c->provider->api;
    OrtNodeFusionOptions options = {OM_ORT_VERSION, drop_constants};
    c->made = true;
    c->provider->idle_cause = NULL;
    return om_from_ort(
        api, api->GetEpApi()->EpGraphSupportInfo_AddNodesToFuse(c->support, nodes, (size_t)count, &options), error);
}

static om_status list_nodes(claim *c, om_error *error)
{
    const OrtApi *api = c->provider->api;
    OM_TRY(om_ort_graph_nodes(api, c->graph, &c->arena, &c->nodes, error));
    c->taken = OM_NEW(&c->arena, bool, c->nodes.count);
    if (!c->taken)
        return om_no_memory(error);
    for (int i = 0; i < c->nodes.count; i++) {
        const char *owner = NULL;
        OM_ORT_TRY(api, Node_GetEpName(c->nodes.at[i], &owner));
        c->taken[i] = owner && *owner;
    }
    return OM_OK;
}

static om_status fuse_partitions(claim *c, const om_partitioning *partitioning, om_error *error)
{
    typedef OM_LIST(const OrtNode *) node_list;
    node_list *groups = OM_NEW(&c->arena, node_list, partitioning->count);
    if (!groups)
        return om_no_memory(error);
    for (int i = 0; i < c->nodes.count; i++) {
        int partition = partitioning->nodes[i].partition;
        if (partition >= 0 && !OM_APPEND(&c->arena, &groups[partition], c->nodes.at[i]))
            return om_no_memory(error);
    }
    for (int i = 0; i < partitioning->count; i++)
        OM_TRY(fuse(c, groups[i].at, groups[i].count, true, error));
    return OM_OK;
}

static const char *find_unmatched_keep(const om_options *options, const om_onnx_model *model)
{
    for (int i = 0; i < options->keep_fp32.count; i++)
        if (!om_names_a_node(&model->graph, options->keep_fp32.at[i]))
            return options->keep_fp32.at[i];
    for (int i = 0; i < options->scales.count; i++)
        if (!om_names_a_node(&model->graph, options->scales.at[i].node))
            return options->scales.at[i].node;
    return NULL;
}

/* ---- Taking nothing ---- */

void om_provider_tell_idle(om_provider *provider)
{
    const char *cause = provider->idle_cause ? atomic_exchange(&provider->idle_cause, NULL) : NULL;
    if (!cause)
        return;
    provider->told_idle = true;
    om_warn(&provider->runtime->log, "no node of this model runs on Core ML: %s", cause);
}

/* ONNX Runtime offers a model again once it has inlined the model's own functions, which have domains of their own. */
static bool may_call_functions(const om_onnx_graph *graph)
{
    for (const om_onnx_node *node = graph->nodes; node < graph->nodes + graph->n_nodes; node++) {
        if (*node->domain && strcmp(node->domain, "ai.onnx.ml") != 0 && strcmp(node->domain, "com.microsoft") != 0)
            return true;
        for (int i = 0; i < node->n_attrs; i++)
            if (node->attrs[i].type == OM_ONNX_ATTR_GRAPH && may_call_functions(node->attrs[i].graph))
                return true;
    }
    return false;
}

/* The warning waits for the first call if a later offer may still bring nodes that the provider takes. */
static void note_idle(om_provider *provider, const char *cause, bool is_last_offer)
{
    if (provider->kernels.count || provider->told_idle)
        return;
    provider->idle_cause = cause;
    if (is_last_offer)
        om_provider_tell_idle(provider);
}

static void note_first_obstacle(om_provider *provider, const om_onnx_graph *graph, const om_placement *places)
{
    int first = 0;
    while (first + 1 < graph->n_nodes && places[first].is_side_effect)
        first++;
    const char *cause = om_arena_printf(&provider->arena, "%s '%s': %s; %s. `onemil explain` lists every cause",
                                        graph->nodes[first].op_type, graph->nodes[first].name, places[first].cause,
                                        places[first].remedy);
    note_idle(provider, cause, !may_call_functions(graph));
}

/* ---- The offer ---- */

static om_status claim_model(claim *c, const om_onnx_model *model, bool is_body, om_error *error)
{
    const om_options *options = om_runtime_options(c->provider->runtime);
    if (!is_body && om_dims_check(&options->dims, model, error) != OM_OK) {
        om_error_prefix(error, "option Dims");
        return error->status;
    }
    if (!is_body && !c->provider->kernels.count)
        c->provider->unmatched_keep = find_unmatched_keep(options, model);
    om_claim_options wishes = {.require_static_shapes = options->require_static_shapes,
                               .taken = c->taken,
                               .loses_captures = c->provider->ort_release < FIRST_RELEASE_TO_PASS_CAPTURES};
    om_partitioning partitioning;
    OM_TRY(om_partition(model, &wishes, &c->arena, &partitioning, error));
    if (!is_body && !partitioning.count && model->graph.n_nodes)
        note_first_obstacle(c->provider, &model->graph, partitioning.nodes);
    om_error narrowing;
    if (om_describe_narrowing(model, &partitioning, &narrowing))
        om_warn(&c->provider->runtime->log, "%s", narrowing.message);
    return fuse_partitions(c, &partitioning, error);
}

/* What a precompiled model has beside its EPContext nodes was left to the CPU when it was compiled. */
static om_status claim_contexts(claim *c, om_error *error)
{
    for (int i = 0; i < c->nodes.count; i++)
        if (!c->taken[i] && om_context_is_ours(c->provider->api, c->nodes.at[i]))
            OM_TRY(fuse(c, &c->nodes.at[i], 1, false, error));
    return OM_OK;
}

static om_status claim_graph(claim *c, om_error *error)
{
    om_provider *provider = c->provider;
    const OrtNode *parent = NULL;
    OM_ORT_TRY(provider->api, Graph_GetParentNode(c->graph, &parent));
    if (parent && (!om_runtime_options(provider->runtime)->enable_on_subgraphs || provider->context.enabled))
        return OM_OK;
    OM_TRY(claim_contexts(c, error));
    if (c->made)
        return OM_OK;
    om_onnx_model *model = NULL;
    om_status status = om_ort_view_graph(provider->api, c->graph, &model, error);
    if (status == OM_OK) {
        status = claim_model(c, model, parent != NULL, error);
        om_onnx_model_destroy(model);
    }
    if (status == OM_OK || status == OM_BAD_OPTION || c->made || om_runtime_options(provider->runtime)->strict)
        return status;
    if (!parent) /* a graph that onemil cannot read is left to the CPU provider */
        note_idle(provider, om_arena_printf(&provider->arena, "%s", error->message), true);
    return OM_OK;
}

static om_status claim_or_keep_error(claim *c, om_error *error)
{
    om_error *kept = &c->provider->kept;
    OM_TRY(list_nodes(c, error));
    if (kept->status == OM_OK && claim_graph(c, error) != OM_OK)
        *kept = *error;
    for (int i = 0; i < c->nodes.count && kept->status != OM_OK && !c->made; i++)
        if (!c->taken[i])
            OM_TRY(fuse(c, &c->nodes.at[i], 1, false, error));
    return OM_OK;
}

om_status om_provider_claim(om_provider *provider, const OrtGraph *graph, OrtEpGraphSupportInfo *support,
                            om_error *error)
{
    claim c = {.provider = provider, .graph = graph, .support = support};
    om_status status = claim_or_keep_error(&c, error);
    om_arena_free(&c.arena);
    return status;
}
