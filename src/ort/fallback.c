#include "ort/fallback.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/process.h"
#include "onnx/write.h"

struct om_cpu_fallback {
    const OrtApi *api;
    const om_onnx_model *model;
    const int *inputs, *outputs;
    int threads;

    om_owner owner;
    pthread_mutex_t opening; /* held to set the rest */
    OrtEnv *env;
    /* By whether the model declares its shapes. The CPU provider needs them to run some operators, but it holds inputs
     * to them, and those of a partition are only hints. */
    OrtSession *sessions[2];
};

om_status om_cpu_fallback_create(const OrtApi *api, const om_onnx_model *model, const int *inputs, const int *outputs,
                                 int threads, om_cpu_fallback **out, om_error *error)
{
    *out = malloc(sizeof **out);
    if (!*out)
        return om_no_memory(error);
    **out = (om_cpu_fallback){api, model, inputs, outputs, threads, getpid(), .opening = PTHREAD_MUTEX_INITIALIZER};
    return OM_OK;
}

/* A forked child has none of the sessions' threads, so it can neither use nor release them. */
static om_status forget_sessions(void *context, om_error *error)
{
    (void)error;
    om_cpu_fallback *fallback = context;
    fallback->opening = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    memset(fallback->sessions, 0, sizeof fallback->sessions);
    return OM_OK;
}

void om_cpu_fallback_destroy(om_cpu_fallback *fallback)
{
    if (!fallback || om_take_over(&fallback->owner, getpid(), forget_sessions, fallback, NULL) != OM_OK)
        return;
    for (int i = 0; i < OM_COUNT(fallback->sessions); i++)
        fallback->api->ReleaseSession(fallback->sessions[i]);
    fallback->api->ReleaseEnv(fallback->env);
    pthread_mutex_destroy(&fallback->opening);
    free(fallback);
}

static om_status open_with(om_cpu_fallback *fallback, bool with_shapes, OrtSessionOptions *options, om_arena *arena,
                           om_error *error)
{
    const OrtApi *api = fallback->api;
    om_onnx_export exported;
    OM_TRY(om_onnx_export_model(fallback->model, with_shapes, arena, &exported, error));
    for (int i = 0; i < exported.files.count; i++) {
        const om_onnx_data_file *file = &exported.files.at[i];
        char *data = (char *)file->contents.data; /* which is only read */
        OM_ORT_TRY(api, AddExternalInitializersFromFilesInMemory(options, &file->name, &data, &file->contents.size, 1));
    }
    OM_ORT_TRY(api, SetIntraOpNumThreads(options, fallback->threads));
    OM_ORT_TRY(api, DisableCpuMemArena(options)); /* which would keep the memory of the largest call */
    OM_ORT_TRY(api, SetSessionLogSeverityLevel(options, ORT_LOGGING_LEVEL_FATAL)); /* the caller reports its errors */
    if (!fallback->env) /* the process has one environment, so this is the application's */
        OM_ORT_TRY(api, CreateEnv(ORT_LOGGING_LEVEL_WARNING, "onemil", &fallback->env));
    OM_ORT_TRY(api, CreateSessionFromArray(fallback->env, exported.model.data, exported.model.size, options,
                                           &fallback->sessions[with_shapes]));
    return OM_OK;
}

static om_status open_session(om_cpu_fallback *fallback, bool with_shapes, om_error *error)
{
    OrtSessionOptions *options = NULL;
    OM_ORT_TRY(fallback->api, CreateSessionOptions(&options));
    om_arena arena = {0};
    om_status status = open_with(fallback, with_shapes, options, &arena, error);
    fallback->api->ReleaseSessionOptions(options);
    om_arena_free(&arena);
    return status;
}

static bool has_declared_shape(const OrtApi *api, const OrtValue *value, const om_onnx_value *declared)
{
    ONNXTensorElementDataType elem_type = ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED;
    const int64_t *dims = NULL;
    size_t rank = 0;
    if (!value ||
        om_from_ort(api, api->GetTensorElementTypeAndShapeDataReference(value, &elem_type, &dims, &rank), NULL))
        return false;
    for (int axis = 0; axis < declared->rank && (size_t)axis < rank; axis++)
        if (declared->dim[axis] >= 0 && declared->dim[axis] != dims[axis])
            return false;
    return declared->rank < 0 || (size_t)declared->rank == rank;
}

static om_status choose_session(om_cpu_fallback *fallback, const OrtValue *const *inputs, OrtSession **out,
                                om_error *error)
{
    const om_onnx_model *model = fallback->model;
    bool with_shapes = true;
    for (int i = 0; i < model->graph.n_inputs; i++)
        with_shapes &= has_declared_shape(fallback->api, inputs[i], &model->values.at[model->graph.inputs[i]]);
    pthread_mutex_lock(&fallback->opening);
    om_status status = fallback->sessions[with_shapes] ? OM_OK : open_session(fallback, with_shapes, error);
    *out = fallback->sessions[with_shapes];
    pthread_mutex_unlock(&fallback->opening);
    return status;
}

static om_status copy_result(const om_cpu_fallback *fallback, OrtKernelContext *context, int index,
                             const OrtValue *result, om_error *error)
{
    const OrtApi *api = fallback->api;
    ONNXTensorElementDataType elem_type = ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED;
    const int64_t *dims = NULL;
    size_t rank = 0, size = 0;
    const void *from = NULL;
    OM_ORT_TRY(api, GetTensorElementTypeAndShapeDataReference(result, &elem_type, &dims, &rank));
    OM_ORT_TRY(api, GetTensorSizeInBytes(result, &size));
    OM_ORT_TRY(api, GetTensorData(result, &from));

    OrtValue *output = NULL;
    ONNXTensorElementDataType declared = ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED;
    void *to = NULL;
    OM_ORT_TRY(api, KernelContext_GetOutput(context, (size_t)fallback->outputs[index], dims, rank, &output));
    OM_ORT_TRY(api, GetTensorElementTypeAndShapeDataReference(output, &declared, &dims, &rank));
    if (declared != elem_type || om_onnx_dtype((int)elem_type) == OM_NO_DTYPE)
        return om_error_set(error, OM_INVALID, "an output is declared as %s, but comes out as %s",
                            om_onnx_elem_name((int)declared), om_onnx_elem_name((int)elem_type));
    OM_ORT_TRY(api, GetTensorMutableData(output, &to));
    if (size)
        memmove(to, from, size);
    return OM_OK;
}

/* `names` and `values` have room for the inputs, then the outputs. The caller releases the outputs' values. */
static om_status run(om_cpu_fallback *fallback, OrtKernelContext *context, const char **names, const OrtValue **values,
                     om_error *error)
{
    const OrtApi *api = fallback->api;
    const om_onnx_model *model = fallback->model;
    int n_in = model->graph.n_inputs, n_out = model->graph.n_outputs;
    for (int i = 0; i < n_in; i++) {
        names[i] = model->values.at[model->graph.inputs[i]].name;
        OM_ORT_TRY(api, KernelContext_GetInput(context, (size_t)fallback->inputs[i], &values[i]));
    }
    for (int i = 0; i < n_out; i++)
        names[n_in + i] = model->values.at[model->graph.outputs[i]].name;
    OrtSession *session = NULL;
    OM_TRY(choose_session(fallback, values, &session, error));
    OM_ORT_TRY(
        api, Run(session, NULL, names, values, (size_t)n_in, names + n_in, (size_t)n_out, (OrtValue **)values + n_in));
    for (int i = 0; i < n_out; i++)
        OM_TRY(copy_result(fallback, context, i, values[n_in + i], error));
    return OM_OK;
}

om_status om_cpu_fallback_run(om_cpu_fallback *fallback, OrtKernelContext *context, om_error *error)
{
    const om_onnx_graph *graph = &fallback->model->graph;
    if (!graph->n_outputs) /* ONNX Runtime runs nodes that nothing reads, but no session without outputs */
        return OM_OK;
    OM_TRY(om_take_over(&fallback->owner, getpid(), forget_sessions, fallback, error));
    om_arena arena = {0};
    const char **names = OM_NEW(&arena, const char *, graph->n_inputs + graph->n_outputs);
    const OrtValue **values = OM_NEW(&arena, const OrtValue *, graph->n_inputs + graph->n_outputs);
    om_status status = names && values ? run(fallback, context, names, values, error) : om_no_memory(error);
    for (int i = 0; values && i < graph->n_outputs; i++)
        fallback->api->ReleaseValue((OrtValue *)values[graph->n_inputs + i]);
    om_arena_free(&arena);
    return status;
}
