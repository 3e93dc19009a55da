#include "api/reference.h"

#include <string.h>

#include "api/libraries.h"
#include "base/pool.h"
#include "base/wire.h"
#include "onnx/write.h"

enum { OLDEST_API = 16, PLUGIN_API = 24 }; /* those of ONNX Runtime 1.16 and 1.24 */
static const char provider_name[] = "OnemilExecutionProvider";

struct om_reference {
    om_job *job;
    const om_onnx_model *model;
    const OrtApi *api;
    const char *name;
    OrtEnv *env;
    const OrtEpDevice *devices[2]; /* the plugin's; none for the CPU provider alone */
    size_t n_devices;
    OrtMemoryInfo *memory;
    OrtSession *session;
    int n_outputs;
    const char **names; /* of the inputs, then of the outputs */
    OrtValue **values;  /* likewise, during a call */
};

static om_status check(const om_reference *r, OrtStatus *status, om_error *error)
{
    if (!status)
        return OM_OK;
    const char *message = r->api->GetErrorMessage(status);
    om_error_format(error, OM_INVALID, "%s cannot run the model: %.*s", r->name, (int)strcspn(message, "\n"), message);
    r->api->ReleaseStatus(status);
    return OM_INVALID;
}

static void release_reference(void *reference)
{
    om_reference *r = reference;
    r->api->ReleaseSession(r->session);
    r->api->ReleaseMemoryInfo(r->memory);
    r->api->ReleaseEnv(r->env);
}

static om_status find_plugin_devices(om_reference *r, om_error *error)
{
    const OrtEpDevice *const *devices;
    size_t count;
    OM_TRY(check(r, r->api->GetEpDevices(r->env, &devices, &count), error));
    for (size_t i = 0; i < count && r->n_devices < OM_COUNT(r->devices); i++)
        if (strcmp(r->api->EpDevice_EpName(devices[i]), provider_name) == 0)
            r->devices[r->n_devices++] = devices[i];
    return OM_OK;
}

/* The environment is the whole process's, so the plugin may be registered already. */
static om_status register_plugin(om_reference *r, om_error *error)
{
    om_path path;
    OM_TRY(find_plugin_devices(r, error));
    if (r->n_devices)
        return OM_OK;
    OM_TRY(om_find_plugin(&path, error));
    OM_TRY(check(r, r->api->RegisterExecutionProviderLibrary(r->env, "onemil", path.text), error));
    OM_TRY(find_plugin_devices(r, error));
    return r->n_devices ? OM_OK : om_error_set(error, OM_UNSUPPORTED, "'%s' offers %s no device", path.text, r->name);
}

om_status om_reference_load(om_job *job, const om_onnx_model *model, bool with_plugin, om_reference **out,
                            om_error *error)
{
    const OrtApiBase *base;
    OM_TRY(om_load_onnxruntime(job->config, &base, error));
    om_reference *r = OM_NEW(&job->arena, om_reference, 1);
    const char *name = om_arena_printf(&job->arena, "ONNX Runtime %s", base->GetVersionString());
    if (!r || !name)
        return om_no_memory(error);
    int version = with_plugin ? PLUGIN_API : OLDEST_API;
    *r = (om_reference){.job = job, .model = model, .api = base->GetApi((uint32_t)version), .name = name};
    if (!r->api)
        return om_error_set(error, OM_UNSUPPORTED, "%s is too old; install 1.%d or later", name, version);
    OM_TRY(om_job_own(job, release_reference, r, error));
    OM_TRY(check(r, r->api->CreateEnv(ORT_LOGGING_LEVEL_FATAL, "onemil", &r->env), error));
    OM_TRY(check(r, r->api->DisableTelemetryEvents(r->env), error));
    OM_TRY(check(r, r->api->CreateCpuMemoryInfo(OrtDeviceAllocator, OrtMemTypeDefault, &r->memory), error));
    if (with_plugin)
        OM_TRY(register_plugin(r, error));
    *out = r;
    return OM_OK;
}

const char *om_reference_name(const om_reference *reference)
{
    return reference->name;
}

static bool is_output(const om_onnx_graph *graph, int value)
{
    for (int i = 0; i < graph->n_outputs; i++)
        if (graph->outputs[i] == value)
            return true;
    return false;
}

/* Protobuf merges a repeated message field, so a second graph that has only outputs adds them to the first. */
static void append_outputs(const om_onnx_model *model, const int *values, int count, om_text *out)
{
    enum { MODEL_GRAPH = 7, GRAPH_OUTPUT = 12, INFO_NAME = 1 };
    size_t graph = om_begin_message(out, MODEL_GRAPH);
    for (int i = 0; i < count; i++) {
        if (is_output(&model->graph, values[i]))
            continue;
        size_t info = om_begin_message(out, GRAPH_OUTPUT);
        om_put_string(out, INFO_NAME, model->values.at[values[i]].name);
        om_end_message(out, info);
    }
    om_end_message(out, graph);
}

static om_status open_tapped(om_reference *r, OrtSessionOptions *options, const int *values, int count, om_error *error)
{
    static const char folder_key[] = "session.model_external_initializers_file_folder_path";
    om_path folder;
    om_mapping file;
    OM_TRY(om_path_parent(r->job->path, &folder, error));
    OM_TRY(check(r, r->api->AddSessionConfigEntry(options, folder_key, folder.text), error));
    OM_TRY(om_map_file(r->job->path, &file, error));
    om_text bytes = {0};
    om_text_append(&bytes, file.data, file.size);
    om_unmap(&file);
    append_outputs(r->model, values, count, &bytes);
    om_status status =
        bytes.failed
            ? om_no_memory(error)
            : check(r, r->api->CreateSessionFromArray(r->env, bytes.data, bytes.size, options, &r->session), error);
    om_text_free(&bytes);
    return status;
}

/* The file has more than the model that Outputs has left, and would demand inputs that this does not have. */
static om_status open_cut(om_reference *r, OrtSessionOptions *options, const int *values, int count, om_error *error)
{
    om_onnx_model model = *r->model;
    om_onnx_export exported;
    model.graph.outputs = values ? values : model.graph.outputs;
    model.graph.n_outputs = values ? count : model.graph.n_outputs;
    OM_TRY(om_onnx_export_model(&model, true, &r->job->arena, &exported, error));
    for (const om_onnx_data_file *file = exported.files.at; file < OM_END(exported.files); file++) {
        char *data = (char *)file->contents.data; /* which is only read */
        OM_TRY(check(
            r, r->api->AddExternalInitializersFromFilesInMemory(options, &file->name, &data, &file->contents.size, 1),
            error));
    }
    return check(r,
                 r->api->CreateSessionFromArray(r->env, exported.model.data, exported.model.size, options, &r->session),
                 error);
}

/* Strict, and with overflows left, so that the engine and the precision that a report names are those that ran. */
static om_status add_plugin(om_reference *r, OrtSessionOptions *options, om_error *error)
{
    const char *keys[OM_OPTION_COUNT], *values[OM_OPTION_COUNT];
    size_t count = 0;
    for (int i = 0; i < OM_OPTION_COUNT; i++) {
        keys[count] = om_option_name(i);
        values[count] = om_options_given(&r->job->config->options, keys[count]);
        if (!values[count] && strcmp(keys[count], "Strict") == 0)
            values[count] = "1";
        if (!values[count] && strcmp(keys[count], "Overflow") == 0)
            values[count] = "leave";
        count += values[count] != NULL;
    }
    return check(r,
                 r->api->SessionOptionsAppendExecutionProvider_V2(options, r->env, r->devices, r->n_devices, keys,
                                                                  values, count),
                 error);
}

static om_status open_with(om_reference *r, OrtSessionOptions *options, bool optimise, const int *values, int count,
                           om_error *error)
{
    const OrtApi *api = r->api;
    int threads = r->job->config->options.threads;
    OM_TRY(check(r, api->SetIntraOpNumThreads(options, threads ? threads : om_core_count()), error));
    OM_TRY(
        check(r, api->SetSessionGraphOptimizationLevel(options, optimise ? ORT_ENABLE_ALL : ORT_DISABLE_ALL), error));
    if (r->n_devices)
        OM_TRY(add_plugin(r, options, error));
    if (r->job->config->outputs.count || r->model->is_rewritten)
        return open_cut(r, options, values, count, error);
    if (values)
        return open_tapped(r, options, values, count, error);
    return check(r, api->CreateSession(r->env, r->job->path, options, &r->session), error);
}

om_status om_reference_open(om_reference *reference, bool optimise, const int *values, int count, om_error *error)
{
    om_reference *r = reference;
    const om_onnx_graph *graph = &r->model->graph;
    const int *outputs = values ? values : graph->outputs;
    r->api->ReleaseSession(r->session);
    r->session = NULL;
    r->n_outputs = values ? count : graph->n_outputs;
    r->names = OM_NEW(&r->job->arena, const char *, graph->n_inputs + r->n_outputs);
    r->values = OM_NEW(&r->job->arena, OrtValue *, graph->n_inputs + r->n_outputs);
    if (!r->names || !r->values)
        return om_no_memory(error);
    for (int i = 0; i < graph->n_inputs + r->n_outputs; i++)
        r->names[i] = r->model->values.at[i < graph->n_inputs ? graph->inputs[i] : outputs[i - graph->n_inputs]].name;

    OrtSessionOptions *options;
    OM_TRY(check(r, r->api->CreateSessionOptions(&options), error));
    om_status status = open_with(r, options, optimise, values, count, error);
    r->api->ReleaseSessionOptions(options);
    return status;
}

static om_status read_type(const om_reference *r, const OrtTensorTypeAndShapeInfo *info, om_type *out, om_error *error)
{
    ONNXTensorElementDataType elem_type;
    size_t rank;
    OM_TRY(check(r, r->api->GetTensorElementType(info, &elem_type), error));
    OM_TRY(check(r, r->api->GetDimensionsCount(info, &rank), error));
    *out = (om_type){.dtype = om_onnx_dtype((int)elem_type), .rank = (int)rank};
    if (rank > OM_MAX_RANK || !out->dtype || om_onnx_elem_type(out->dtype) != (int)elem_type)
        return om_error_set(error, OM_UNSUPPORTED, "%s gives a result of %s and rank %zu, which cannot be compared",
                            r->name, om_onnx_elem_name((int)elem_type), rank);
    OM_TRY(check(r, r->api->GetDimensions(info, out->dim, rank), error));
    return om_type_check(out, error);
}

static om_status copy_result(const om_reference *r, OrtValue *value, om_tensor *out, om_error *error)
{
    OrtTensorTypeAndShapeInfo *info;
    om_type type;
    void *data;
    OM_TRY(check(r, r->api->GetTensorTypeAndShape(value, &info), error));
    om_status status = read_type(r, info, &type, error);
    r->api->ReleaseTensorTypeAndShapeInfo(info);
    OM_TRY(status);
    OM_TRY(check(r, r->api->GetTensorMutableData(value, &data), error));
    OM_TRY(om_tensor_alloc(&type, out, error));
    if (om_type_count(&type))
        memcpy(out->data, data, om_type_bytes(&type));
    return OM_OK;
}

static om_status call(om_reference *r, const om_tensor *inputs, om_tensor *outputs, om_error *error)
{
    int n_in = r->model->graph.n_inputs;
    for (int i = 0; i < n_in; i++) {
        const om_type *type = &inputs[i].type;
        ONNXTensorElementDataType elem_type = (ONNXTensorElementDataType)om_onnx_elem_type(type->dtype);
        OM_TRY(check(r,
                     r->api->CreateTensorWithDataAsOrtValue(r->memory, inputs[i].data, om_type_bytes(type), type->dim,
                                                            (size_t)type->rank, elem_type, &r->values[i]),
                     error));
    }
    OM_TRY(check(r,
                 r->api->Run(r->session, NULL, r->names, (const OrtValue *const *)r->values, (size_t)n_in,
                             r->names + n_in, (size_t)r->n_outputs, r->values + n_in),
                 error));
    for (int i = 0; outputs && i < r->n_outputs; i++)
        OM_TRY(copy_result(r, r->values[n_in + i], &outputs[i], error));
    return OM_OK;
}

om_status om_reference_run(om_reference *reference, const om_tensor *inputs, om_tensor *outputs, om_error *error)
{
    om_status status = call(reference, inputs, outputs, error);
    for (int i = 0; i < reference->model->graph.n_inputs + reference->n_outputs; i++) {
        reference->api->ReleaseValue(reference->values[i]);
        reference->values[i] = NULL;
    }
    return status;
}
