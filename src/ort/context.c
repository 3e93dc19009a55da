#include "ort/context.h"

#include <limits.h>
#include <string.h>

#include "base/confine.h"
#include "runtime/cache/disk.h"
#include "runtime/cache/store.h"
#include "runtime/payload.h"

#define OP_TYPE "EPContext"
#define DOMAIN_NAME "com.microsoft"

enum { LARGEST_EMBEDDED = INT_MAX - (1 << 20) }; /* protobuf's limit is on the whole model */

/* Empty if the node has no such attribute. */
static om_status read_attribute(const OrtApi *api, const OrtNode *node, const char *name, OrtOpAttrType type,
                                om_arena *arena, om_bytes *out, om_error *error)
{
    const OrtOpAttr *attribute = NULL;
    void *data = "";
    size_t size = 0;
    if (om_from_ort(api, api->Node_GetAttributeByName(node, name, &attribute), NULL) == OM_OK && attribute)
        OM_TRY(om_ort_read_attribute(api, attribute, type, arena, &data, &size, error));
    *out = (om_bytes){data, size};
    return OM_OK;
}

bool om_context_is_ours(const OrtApi *api, const OrtNode *node)
{
    const char *op_type = NULL;
    if (om_from_ort(api, api->Node_GetOperatorType(node, &op_type), NULL) != OM_OK || strcmp(op_type, OP_TYPE) != 0)
        return false;
    om_arena arena = {0};
    om_bytes source = {0};
    bool ours = read_attribute(api, node, "source", ORT_OP_ATTR_STRING, &arena, &source, NULL) == OM_OK &&
                om_bytes_equal(source, OM_PROVIDER_NAME);
    om_arena_free(&arena);
    return ours;
}

static om_status map_side_file(om_ort_kernel *kernel, const OrtGraph *graph, const char *name, om_error *error)
{
    const char *model = NULL;
    OM_ORT_TRY(kernel->provider->api, Graph_GetModelPath(graph, &model));
    if (!model || !*model)
        model = kernel->provider->context.file;
    if (!*model)
        return om_error_set(error, OM_BAD_OPTION,
                            "it lies in '%s', beside a model that was given as bytes; set the session's "
                            "ep.context_file_path to that model's path",
                            name);
    om_path folder;
    om_path path;
    OM_TRY(om_path_parent(model, &folder, error));
    OM_TRY(strchr(name, '/') ? om_confine(model, name, &path, error)
                             : om_path_format(&path, error, "%s/%s", folder.text, name));
    return om_map_snapshot(path.text, &kernel->payload, error);
}

static om_status load(om_ort_kernel *kernel, const OrtGraph *graph, const OrtNode *node, om_arena *scratch,
                      om_error *error)
{
    const OrtApi *api = kernel->provider->api;
    om_bytes mode;
    om_bytes value;
    OM_TRY(read_attribute(api, node, "embed_mode", ORT_OP_ATTR_INT, scratch, &mode, error));
    OM_TRY(read_attribute(api, node, "ep_cache_context", ORT_OP_ATTR_STRING, scratch, &value, error));
    om_stored_bytes payload = {.data = value.data, .size = value.size};
    if (mode.size == sizeof(int64_t) && *(const int64_t *)mode.data == 0) {
        OM_TRY(map_side_file(kernel, graph, (const char *)value.data, error));
        payload = (om_stored_bytes){.data = kernel->payload.data, .size = kernel->payload.size, .mapped = true};
    } else {
        OM_TRY(om_store(kernel->provider->runtime, kernel->name, &payload, 1, &kernel->arena, &kernel->payload, error));
    }
    return om_payload_read((om_bytes){payload.data, payload.size}, payload.mapped, &kernel->model, &kernel->options,
                           &kernel->shipped, error);
}

om_status om_context_load(om_ort_kernel *kernel, const OrtGraph *graph, const OrtNode *node, om_error *error)
{
    om_arena scratch = {0};
    om_status status = load(kernel, graph, node, &scratch, error);
    om_arena_free(&scratch);
    if (status != OM_OK)
        om_error_prefix(error, "the precompiled payload of %s", kernel->name);
    return status;
}

/* The names of the model's ports, in the model's order, as the fused node has them. */
static om_status name_ports(om_ort_kernel *kernel, const OrtNode *fused, om_node_side side, const char ***out,
                            om_error *error)
{
    const OrtApi *api = kernel->provider->api;
    const int *indices = side == OM_NODE_INPUTS ? kernel->inputs : kernel->outputs;
    int count = side == OM_NODE_INPUTS ? kernel->model->graph.n_inputs : kernel->model->graph.n_outputs;
    om_ort_values values;
    OM_TRY(om_ort_node_values(api, fused, side, &kernel->arena, &values, error));
    *out = OM_NEW(&kernel->arena, const char *, count);
    for (int i = 0; *out && i < count; i++)
        OM_ORT_TRY(api, GetValueInfoName(values.at[indices[i]], &(*out)[i]));
    return *out ? OM_OK : om_no_memory(error);
}

static om_status make_node(om_ort_kernel *kernel, const OrtNode *fused, bool embedded, om_bytes value, OrtNode **out,
                           om_error *error)
{
    const OrtApi *api = kernel->provider->api;
    const char *fused_name = NULL;
    const char **inputs = NULL;
    const char **outputs = NULL;
    OM_ORT_TRY(api, Node_GetName(fused, &fused_name));
    OM_TRY(name_ports(kernel, fused, OM_NODE_INPUTS, &inputs, error));
    OM_TRY(name_ports(kernel, fused, OM_NODE_OUTPUTS, &outputs, error));
    const char *name = om_arena_printf(&kernel->arena, "%s%s", kernel->provider->context.name_prefix, fused_name);
    if (!name)
        return om_no_memory(error);
    const struct {
        const char *name;
        OrtOpAttrType type;
        const void *data;
        size_t length;
    } rows[] = {{"source", ORT_OP_ATTR_STRING, OM_PROVIDER_NAME, strlen(OM_PROVIDER_NAME)},
                {"ep_sdk_version", ORT_OP_ATTR_STRING, ONEMIL_VERSION, strlen(ONEMIL_VERSION)},
                {"partition_name", ORT_OP_ATTR_STRING, name, strlen(name)},
                {"main_context", ORT_OP_ATTR_INT, &(int64_t){1}, 1},
                {"embed_mode", ORT_OP_ATTR_INT, &(int64_t){embedded}, 1},
                {"ep_cache_context", ORT_OP_ATTR_STRING, value.data, value.size}};
    OrtOpAttr *attributes[OM_COUNT(rows)] = {0};
    OrtStatus *status = NULL;
    for (int i = 0; i < OM_COUNT(rows) && !status; i++)
        status = api->CreateOpAttr(rows[i].name, rows[i].data, (int)rows[i].length, rows[i].type, &attributes[i]);
    const om_onnx_graph *graph = &kernel->model->graph;
    if (!status)
        status =
            api->GetModelEditorApi()->CreateNode(OP_TYPE, DOMAIN_NAME, name, inputs, (size_t)graph->n_inputs, outputs,
                                                 (size_t)graph->n_outputs, attributes, OM_COUNT(rows), out);
    for (int i = 0; i < OM_COUNT(rows); i++) /* CreateNode clears those that it has taken */
        api->ReleaseOpAttr(attributes[i]);
    return om_from_ort(api, status, error);
}

static om_status embed(om_ort_kernel *kernel, const OrtNode *fused, const char *path, OrtNode **out, om_error *error)
{
    om_mapping payload;
    OM_TRY(om_map_file(path, &payload, error));
    om_status status = payload.size > LARGEST_EMBEDDED
                           ? om_error_set(error, OM_UNSUPPORTED,
                                          "the precompiled model is too large to embed; set ep.context_embed_mode=0")
                           : make_node(kernel, fused, true, (om_bytes){payload.data, payload.size}, out, error);
    om_unmap(&payload);
    return status;
}

/* The checksum in the name keeps a new compilation from replacing the file that an older model needs. */
static om_status publish_beside(om_ort_kernel *kernel, const OrtNode *fused, om_stage *stage, const char *model,
                                om_digest checksum, OrtNode **out, om_error *error)
{
    int stem = (int)(strlen(model) - (om_path_has_suffix(model, ".onnx") ? strlen(".onnx") : 0));
    OM_TRY(
        om_path_format(&stage->destination, error, "%.*s_onemil_%.12s.bin", stem, model, om_digest_hex(checksum).text));
    OM_TRY(om_stage_publish(stage, true, error));
    const char *name = om_path_name(stage->destination.text);
    return make_node(kernel, fused, false, (om_bytes){(const uint8_t *)name, strlen(name)}, out, error);
}

om_status om_context_save(om_ort_kernel *kernel, const OrtGraph *graph, const OrtNode *fused,
                          const om_archive *programs, OrtNode **out, om_error *error)
{
    const om_context_settings *settings = &kernel->provider->context;
    const char *model = settings->file;
    if (!*model) /* ONNX Runtime then writes beside the source model */
        OM_ORT_TRY(kernel->provider->api, Graph_GetModelPath(graph, &model));
    bool embedded = settings->embed || !model || !*model;
    om_stage stage;
    OM_TRY(embedded ? om_stage_temporary(&stage, "payload", error) : om_stage_begin(&stage, model, error));
    om_digest checksum;
    om_status status = om_payload_write(stage.path.text, kernel->model, &kernel->options, programs, &checksum, error);
    if (status == OM_OK)
        status = embedded ? embed(kernel, fused, stage.path.text, out, error)
                          : publish_beside(kernel, fused, &stage, model, checksum, out, error);
    om_stage_discard(&stage);
    return status;
}
