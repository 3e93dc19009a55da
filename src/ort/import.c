/* Imports graphs and nodes, and resolves the names of values. */
#include <string.h>

#include "ort/importer.h"
#include "runtime/cache/store.h"

enum { MAX_NESTING = 64 };

typedef struct scope {
    struct scope *outer;
    int depth;
    om_map values;
    OM_LIST(int) inputs;
    bool closed; /* it has all its inputs, so any other value must be a constant or a node's output */
} scope;

static om_status define(om_importer *importer, scope *s, const OrtValueInfo *info, int *out, om_error *error)
{
    om_onnx_model *model = importer->model;
    om_onnx_value value;
    OM_TRY(om_import_value(importer, info, &value, error));
    *out = model->values.count;
    bool added = OM_APPEND(&model->arena, &model->values, value) &&
                 om_map_put_name(&importer->scratch, &s->values, value.name, *out);
    return added ? OM_OK : om_no_memory(error);
}

static om_status define_input(om_importer *importer, scope *s, const OrtValueInfo *info, int *out, om_error *error)
{
    OM_TRY(define(importer, s, info, out, error));
    const om_onnx_value *value = &importer->model->values.at[*out];
    if (value->constant)
        return OM_OK;
    if (s->closed)
        return om_error_set(error, OM_INTERNAL, "ONNX Runtime does not pass '%s' to its partition", value->name);
    return OM_APPEND(&importer->model->arena, &s->inputs, *out) ? OM_OK : om_no_memory(error);
}

/* A name that is not yet defined is an initializer, or comes from around the graph that is being imported. */
static om_status resolve(om_importer *importer, scope *s, const OrtValueInfo *info, int *out, om_error *error)
{
    const char *name = NULL;
    OM_ORT_TRY(importer->api, GetValueInfoName(info, &name));
    for (;; s = s->outer) {
        *out = om_map_get_name(&s->values, name);
        if (*out >= 0)
            return OM_OK;
        if (!s->outer)
            return define_input(importer, s, info, out, error);
    }
}

typedef om_status binder(om_importer *importer, scope *s, const OrtValueInfo *info, int *out, om_error *error);

static om_status bind_all(om_importer *importer, scope *s, om_ort_values values, binder *bind, const int **out,
                          om_error *error)
{
    int *indices = OM_NEW(&importer->model->arena, int, values.count);
    if (!indices)
        return om_no_memory(error);
    for (int i = 0; i < values.count; i++) {
        indices[i] = OM_ONNX_ABSENT;
        if (values.at[i])
            OM_TRY(bind(importer, s, values.at[i], &indices[i], error));
    }
    *out = indices;
    return OM_OK;
}

static om_status bind_side(om_importer *importer, scope *s, const OrtNode *node, om_node_side side, const int **out,
                           int *count, om_error *error)
{
    om_ort_values values;
    OM_TRY(om_ort_node_values(importer->api, node, side, &importer->scratch, &values, error));
    *count = values.count;
    return bind_all(importer, s, values, side == OM_NODE_OUTPUTS ? define : resolve, out, error);
}

static om_status import_graph(om_importer *importer, scope *s, const OrtGraph *graph, const OrtNode *fused,
                              om_onnx_graph *out, om_error *error);

static om_status import_body(om_importer *importer, scope *outer, const OrtGraph *graph, om_onnx_attr *attr,
                             om_error *error)
{
    scope s = {.outer = outer, .depth = outer->depth + 1};
    if (s.depth > MAX_NESTING)
        return om_error_set(error, OM_UNSUPPORTED, "the model nests more than %d bodies", MAX_NESTING);
    om_onnx_graph *body = OM_NEW(&importer->model->arena, om_onnx_graph, 1);
    if (!body)
        return om_no_memory(error);
    *attr = (om_onnx_attr){attr->name, OM_ONNX_ATTR_GRAPH, 1, .graph = body};
    return import_graph(importer, &s, graph, NULL, body, error);
}

static om_status import_bodies(om_importer *importer, scope *s, const OrtNode *node, om_onnx_attr *attrs, int n_attrs,
                               om_error *error)
{
    size_t count = 0;
    OM_ORT_TRY(importer->api, Node_GetNumSubgraphs(node, &count));
    if (!count)
        return OM_OK;
    const OrtGraph **graphs = OM_NEW(&importer->scratch, const OrtGraph *, count);
    const char **names = OM_NEW(&importer->scratch, const char *, count);
    if (!graphs || !names)
        return om_no_memory(error);
    OM_ORT_TRY(importer->api, Node_GetSubgraphs(node, graphs, count, names));
    for (int i = 0; i < n_attrs; i++)
        for (size_t k = 0; k < count; k++)
            if (strcmp(attrs[i].name, names[k]) == 0)
                OM_TRY(import_body(importer, s, graphs[k], &attrs[i], error));
    return OM_OK;
}

static om_status import_attributes(om_importer *importer, scope *s, const OrtNode *node, om_onnx_node *out,
                                   om_error *error)
{
    size_t count = 0;
    OM_ORT_TRY(importer->api, Node_GetNumAttributes(node, &count));
    if (!count || strcmp(out->op_type, "EPContext") == 0) /* whose payload may be a whole model */
        return OM_OK;
    const OrtOpAttr **theirs = OM_NEW(&importer->scratch, const OrtOpAttr *, count);
    om_onnx_attr *attrs = OM_NEW(&importer->model->arena, om_onnx_attr, count);
    if (!theirs || !attrs)
        return om_no_memory(error);
    OM_ORT_TRY(importer->api, Node_GetAttributes(node, theirs, count));
    for (size_t i = 0; i < count; i++)
        OM_TRY(om_import_attribute(importer, theirs[i], &attrs[i], error));
    out->attrs = attrs;
    out->n_attrs = (int)count;
    return import_bodies(importer, s, node, attrs, out->n_attrs, error);
}

static const char *plain_domain(const char *domain)
{
    return strcmp(domain, "ai.onnx") == 0 ? "" : domain;
}

static om_status import_identity(om_importer *importer, const OrtNode *node, om_onnx_node *out, om_error *error)
{
    const OrtApi *api = importer->api;
    OM_ORT_TRY(api, Node_GetName(node, &out->name));
    OM_ORT_TRY(api, Node_GetDomain(node, &out->domain));
    OM_ORT_TRY(api, Node_GetOperatorType(node, &out->op_type));
    OM_TRY(om_import_string(importer, out->name, &out->name, error));
    OM_TRY(om_import_string(importer, plain_domain(out->domain), &out->domain, error));
    OM_TRY(om_import_string(importer, out->op_type, &out->op_type, error));
    out->opset = om_map_get_name(&importer->opsets, out->domain);
    return out->opset >= 0 ? OM_OK : om_from_ort(api, api->Node_GetSinceVersion(node, &out->opset), error);
}

static om_status import_node(om_importer *importer, scope *s, const OrtNode *node, om_onnx_node *out, om_error *error)
{
    OM_TRY(import_identity(importer, node, out, error));
    OM_TRY(bind_side(importer, s, node, OM_NODE_INPUTS, &out->in, &out->n_in, error));
    OM_TRY(bind_side(importer, s, node, OM_NODE_CAPTURES, &out->captured, &out->n_captured, error));
    OM_TRY(import_attributes(importer, s, node, out, error));
    OM_TRY(bind_side(importer, s, node, OM_NODE_OUTPUTS, &out->out, &out->n_out, error));
    for (int i = 0; i < out->n_out && !*out->name; i++)
        if (out->out[i] != OM_ONNX_ABSENT)
            out->name = importer->model->values.at[out->out[i]].name;
    out->name = *out->name ? out->name : out->op_type;
    return OM_OK;
}

/* A body's own initializers hide outer values of the same name, so they cannot wait until they are read. */
static om_status import_initializers(om_importer *importer, scope *s, const OrtGraph *graph, om_error *error)
{
    om_ort_values values;
    OM_TRY(om_ort_graph_values(importer->api, graph, OM_GRAPH_INITIALIZERS, &importer->scratch, &values, error));
    for (int i = 0; i < values.count; i++) {
        const char *name = NULL;
        int value = 0;
        OM_ORT_TRY(importer->api, GetValueInfoName(values.at[i], &name));
        if (om_map_get_name(&s->values, name) < 0)
            OM_TRY(define(importer, s, values.at[i], &value, error));
    }
    return OM_OK;
}

static om_status list_ports(om_importer *importer, const OrtGraph *graph, const OrtNode *fused, bool outputs,
                            om_ort_values *out, om_error *error)
{
    om_arena *arena = &importer->scratch;
    if (fused)
        return om_ort_node_values(importer->api, fused, outputs ? OM_NODE_OUTPUTS : OM_NODE_INPUTS, arena, out, error);
    return om_ort_graph_values(importer->api, graph, outputs ? OM_GRAPH_OUTPUTS : OM_GRAPH_INPUTS, arena, out, error);
}

static om_status import_graph(om_importer *importer, scope *s, const OrtGraph *graph, const OrtNode *fused,
                              om_onnx_graph *out, om_error *error)
{
    om_ort_values ports;
    const int *declared = NULL;
    OM_TRY(list_ports(importer, graph, fused, false, &ports, error));
    OM_TRY(bind_all(importer, s, ports, define_input, &declared, error));
    s->closed = fused != NULL;
    if (s->outer)
        OM_TRY(import_initializers(importer, s, graph, error));

    om_ort_nodes theirs;
    OM_TRY(om_ort_graph_nodes(importer->api, graph, &importer->scratch, &theirs, error));
    om_onnx_node *nodes = OM_NEW(&importer->model->arena, om_onnx_node, theirs.count);
    if (!nodes)
        return om_no_memory(error);
    for (int i = 0; i < theirs.count; i++)
        OM_TRY(import_node(importer, s, theirs.at[i], &nodes[i], error));

    OM_TRY(list_ports(importer, graph, fused, true, &ports, error));
    const int *outputs = NULL;
    OM_TRY(bind_all(importer, s, ports, resolve, &outputs, error));
    *out = (om_onnx_graph){theirs.count, s->inputs.count, ports.count, nodes, s->inputs.at, outputs};
    return OM_OK;
}

static om_status import_opsets(om_importer *importer, const OrtGraph *graph, om_error *error)
{
    size_t count = 0;
    OM_ORT_TRY(importer->api, Graph_GetNumOperatorSets(graph, &count));
    const char **domains = OM_NEW(&importer->scratch, const char *, count);
    int64_t *versions = OM_NEW(&importer->scratch, int64_t, count);
    if (!domains || !versions)
        return om_no_memory(error);
    OM_ORT_TRY(importer->api, Graph_GetOperatorSets(graph, domains, versions, count));
    for (size_t i = 0; i < count; i++)
        if (!om_map_put_name(&importer->scratch, &importer->opsets, plain_domain(domains[i]), (int)versions[i]))
            return om_no_memory(error);
    return OM_OK;
}

static om_status import(om_importer *importer, const OrtGraph *graph, const OrtNode *fused, om_error *error)
{
    OM_TRY(om_onnx_model_create(&importer->model, error));
    OM_TRY(import_opsets(importer, graph, error));
    return import_graph(importer, &(scope){0}, graph, fused, &importer->model->graph, error);
}

static om_status keep_weights(om_importer *importer, om_runtime *runtime, const char *name, om_error *error)
{
    om_onnx_model *model = importer->model;
    om_stored_bytes *blobs = OM_NEW(&importer->scratch, om_stored_bytes, importer->loans.count);
    if (!blobs || !OM_APPEND(&model->arena, &model->mappings, (om_mapping){0}))
        return om_no_memory(error);
    for (int i = 0; i < importer->loans.count; i++)
        blobs[i] =
            (om_stored_bytes){.data = importer->loans.at[i]->data, .size = om_type_bytes(&importer->loans.at[i]->type)};
    OM_TRY(om_store(runtime, name, blobs, importer->loans.count, &model->arena, &model->mappings.at[0], error));
    for (int i = 0; i < importer->loans.count; i++) {
        om_weight *weight = importer->loans.at[i];
        weight->data = blobs[i].data;
        weight->digest = blobs[i].digest;
        weight->mapped = blobs[i].mapped;
    }
    return OM_OK;
}

static om_status finish(om_importer *importer, om_status status, om_onnx_model **out)
{
    om_arena_free(&importer->scratch);
    *out = status == OM_OK ? importer->model : NULL;
    if (status != OM_OK && importer->model)
        om_onnx_model_destroy(importer->model);
    return status;
}

om_status om_ort_view_graph(const OrtApi *api, const OrtGraph *graph, om_onnx_model **out, om_error *error)
{
    om_importer importer = {.api = api};
    return finish(&importer, import(&importer, graph, NULL, error), out);
}

om_status om_ort_import_partition(const OrtApi *api, const OrtGraph *graph, const OrtNode *fused, om_runtime *runtime,
                                  const char *name, om_onnx_model **out, om_error *error)
{
    om_importer importer = {.api = api, .storing = true};
    om_status status = import(&importer, graph, fused, error);
    if (status == OM_OK)
        status = keep_weights(&importer, runtime, name, error);
    return finish(&importer, status, out);
}
