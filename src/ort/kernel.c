/* Compile and Compute for one partition. */
#include <stdlib.h>
#include <string.h>

#include "base/map.h"
#include "ort/context.h"
#include "ort/import.h"
#include "runtime/services.h"

typedef struct call {
    const om_ort_kernel *kernel;
    OrtKernelContext *context;
} call;

static om_status fetch_input(const call *c, int index, om_tensor *out, om_error *error)
{
    const OrtApi *api = c->kernel->provider->api;
    const om_onnx_model *model = c->kernel->model;
    const OrtValue *value = NULL;
    OM_ORT_TRY(api, KernelContext_GetInput(c->context, (size_t)c->kernel->inputs[index], &value));
    ONNXTensorElementDataType elem_type = ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED;
    const int64_t *dims = NULL;
    size_t rank = 0;
    if (value)
        OM_ORT_TRY(api, GetTensorElementTypeAndShapeDataReference(value, &elem_type, &dims, &rank));
    out->type.dtype = om_onnx_dtype((int)elem_type);
    if (om_onnx_elem_type(out->type.dtype) != (int)elem_type || !value || rank > OM_MAX_RANK)
        return om_error_set(error, OM_UNSUPPORTED, "input '%s' is not a tensor of numbers with at most %d axes",
                            model->values.at[model->graph.inputs[index]].name, OM_MAX_RANK);
    out->type.rank = (int)rank;
    for (size_t axis = 0; axis < OM_MAX_RANK; axis++)
        out->type.dim[axis] = axis < rank ? dims[axis] : 0;
    const void *data = NULL;
    OM_ORT_TRY(api, GetTensorData(value, &data));
    out->data = (void *)data;
    return OM_OK;
}

static om_status allocate_output(void *context, int index, const om_type *type, void **data, om_error *error)
{
    const call *c = context;
    const OrtApi *api = c->kernel->provider->api;
    OrtValue *value = NULL;
    OM_ORT_TRY(api, KernelContext_GetOutput(c->context, (size_t)c->kernel->outputs[index], type->dim,
                                            (size_t)type->rank, &value));
    /* ONNX Runtime chooses the dtype, and so the size of the memory. */
    ONNXTensorElementDataType elem_type = ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED;
    const int64_t *dims = NULL;
    size_t rank = 0;
    OM_ORT_TRY(api, GetTensorElementTypeAndShapeDataReference(value, &elem_type, &dims, &rank));
    const om_onnx_model *model = c->kernel->model;
    if ((int)elem_type != om_onnx_elem_type(type->dtype))
        return om_error_set(error, OM_INVALID, "output '%s' is declared as %s, but comes out as %s",
                            model->values.at[model->graph.outputs[index]].name, om_onnx_elem_name((int)elem_type),
                            om_dtype_name(type->dtype));
    return om_from_ort(api, api->GetTensorMutableData(value, data), error);
}

static om_status fetch_inputs(const call *c, om_tensor *inputs, om_error *error)
{
    for (int i = 0; i < c->kernel->model->graph.n_inputs; i++)
        OM_TRY(fetch_input(c, i, &inputs[i], error));
    return OM_OK;
}

/* Hands a call that failed with `error` to the CPU provider. If that refuses it too, the call is at fault. Our message
 * then stands, and gains the CPU provider's if it tells only of a limit of ours. */
static om_status fall_back(const call *c, om_error *error)
{
    om_error theirs;
    if (om_cpu_fallback_run(c->kernel->fallback, c->context, &theirs) == OM_OK) {
        om_runner_count_cpu_call(c->kernel->runner, error);
        return OM_OK;
    }
    if (error->status == OM_UNSUPPORTED) {
        om_error_prefix(&theirs, "%.400s. The CPU provider cannot take over", error->message);
        *error = theirs;
    }
    return error->status;
}

static om_status run(call *c, om_tensor *inputs, om_error *error)
{
    om_status status = fetch_inputs(c, inputs, error);
    if (status == OM_OK)
        status = om_runner_run(c->kernel->runner, inputs, (om_outputs){allocate_output, c}, error);
    return status == OM_OK || status == OM_INTERRUPTED || !c->kernel->fallback ? status : fall_back(c, error);
}

/* A plugin cannot read intra_op_num_threads, but it can use the threads that the session has made by it. */
static void run_on_session_threads(void *context, void (*work)(void *, size_t), size_t count, void *argument)
{
    const call *c = context;
    const OrtApi *api = c->kernel->provider->api;
    if (om_from_ort(api, api->KernelContext_ParallelFor(c->context, work, count, 0, argument), NULL) != OM_OK)
        work(argument, 0); /* which takes all that is left */
}

static OrtStatus *compute(OrtNodeComputeInfo *self, void *state, OrtKernelContext *context)
{
    (void)state;
    call c = {(om_ort_kernel *)self, context};
    om_runtime *runtime = c.kernel->provider->runtime;
    om_error error;
    om_status status = om_runtime_enter(runtime, &error);
    if (status == OM_OK) {
        size_t size = (size_t)c.kernel->model->graph.n_inputs * sizeof(om_tensor);
        om_tensor *inputs = om_workspace_take(&runtime->workspaces, size);
        om_lent_threads session_threads = {run_on_session_threads, &c};
        om_borrow_threads(c.kernel->provider->has_own_threads ? NULL : &session_threads);
        status = inputs ? run(&c, inputs, &error) : om_no_memory(&error);
        om_borrow_threads(NULL);
        om_workspace_give(&runtime->workspaces, inputs);
        om_runtime_leave(runtime);
    }
    return om_to_ort(c.kernel->provider->api, status, &error);
}

static OrtStatus *create_state(OrtNodeComputeInfo *self, OrtNodeComputeContext *context, void **state)
{
    (void)context;
    *state = self;
    return NULL;
}

static void release_state(OrtNodeComputeInfo *self, void *state)
{
    (void)self, (void)state;
}

/* Finds the model's inputs or outputs among the fused node's. `context` is the EPContext node that holds the model, and
 * has its ports in order, under whatever names; without one, the model's own names are looked for. */
static om_status match_ports(om_ort_kernel *kernel, const OrtNode *fused, const OrtNode *context, om_node_side side,
                             const int **out, om_error *error)
{
    const OrtApi *api = kernel->provider->api;
    const om_onnx_graph *graph = &kernel->model->graph;
    int count = side == OM_NODE_INPUTS ? graph->n_inputs : graph->n_outputs;
    om_ort_values offered;
    om_ort_values renamed = {0};
    OM_TRY(om_ort_node_values(api, fused, side, &kernel->arena, &offered, error));
    if (context)
        OM_TRY(om_ort_node_values(api, context, side, &kernel->arena, &renamed, error));
    om_map positions = {0};
    int *indices = OM_NEW(&kernel->arena, int, count);
    for (int i = 0; indices && i < offered.count; i++) {
        const char *name = NULL;
        OM_ORT_TRY(api, GetValueInfoName(offered.at[i], &name));
        if (!om_map_put_name(&kernel->arena, &positions, name, i))
            return om_no_memory(error);
    }
    for (int i = 0; indices && i < count; i++) {
        const char *name = kernel->model->values.at[(side == OM_NODE_INPUTS ? graph->inputs : graph->outputs)[i]].name;
        if (i < renamed.count && renamed.at[i])
            OM_ORT_TRY(api, GetValueInfoName(renamed.at[i], &name));
        indices[i] = om_map_get_name(&positions, name);
        if (indices[i] < 0)
            return om_error_set(error, OM_INVALID, "the node of %s is not connected to '%s'", kernel->name, name);
    }
    *out = indices;
    return indices ? OM_OK : om_no_memory(error);
}

static om_status name_kernel(om_ort_kernel *kernel, const OrtGraph *graph, om_error *error)
{
    const om_provider *provider = kernel->provider;
    const char *path = NULL;
    OM_ORT_TRY(provider->api, Graph_GetModelPath(graph, &path));
    const char *model = path && *path ? om_path_name(path) : "model";
    int number = provider->kernels.count;
    kernel->name = number > 1 ? om_arena_printf(&kernel->arena, "%s, partition %d", model, number)
                              : om_arena_string(&kernel->arena, model, strlen(model));
    return kernel->name ? OM_OK : om_no_memory(error);
}

static om_status load_model(om_ort_kernel *kernel, const OrtGraph *graph, const OrtNode *fused, om_error *error)
{
    om_provider *provider = kernel->provider;
    om_ort_nodes nodes;
    OM_TRY(om_ort_graph_nodes(provider->api, graph, &kernel->arena, &nodes, error));
    const OrtNode *context = nodes.count == 1 && om_context_is_ours(provider->api, nodes.at[0]) ? nodes.at[0] : NULL;
    if (context)
        OM_TRY(om_context_load(kernel, graph, context, error));
    else
        OM_TRY(om_ort_import_partition(provider->api, graph, fused, provider->runtime, kernel->name, &kernel->model,
                                       error));
    OM_TRY(om_options_merge(&kernel->options, om_runtime_options(provider->runtime), error));
    OM_TRY(match_ports(kernel, fused, context, OM_NODE_INPUTS, &kernel->inputs, error));
    return match_ports(kernel, fused, context, OM_NODE_OUTPUTS, &kernel->outputs, error);
}

static om_status start(om_ort_kernel *kernel, const OrtGraph *graph, const OrtNode *fused, OrtNode **context_node,
                       om_error *error)
{
    OM_TRY(name_kernel(kernel, graph, error));
    OM_TRY(load_model(kernel, graph, fused, error));
    if (!kernel->options.strict)
        OM_TRY(om_cpu_fallback_create(kernel->provider->api, kernel->model, kernel->inputs, kernel->outputs,
                                      kernel->options.threads, &kernel->fallback, error));
    om_archive programs = {0};
    om_precompiled precompiled = {&kernel->options, &kernel->shipped, context_node ? &programs : NULL,
                                  .has_cpu_fallback = kernel->fallback != NULL};
    om_status status = om_runner_create_precompiled(kernel->provider->runtime, kernel->model, kernel->name,
                                                    &precompiled, &kernel->runner, error);
    if (status == OM_OK && context_node)
        status = om_context_save(kernel, graph, fused, &programs, context_node, error);
    om_archive_free(&programs);
    return status;
}

om_status om_provider_compile(om_provider *provider, const OrtGraph *graph, const OrtNode *fused, om_ort_kernel **out,
                              OrtNode **context_node, om_error *error)
{
    *out = NULL;
    om_ort_kernel *kernel = malloc(sizeof *kernel);
    if (!kernel || !OM_APPEND(&provider->arena, &provider->kernels, kernel)) {
        free(kernel);
        return om_no_memory(error);
    }
    *kernel = (om_ort_kernel){.base = {OM_ORT_VERSION, create_state, compute, release_state}, .provider = provider};
    om_options_init(&kernel->options);
    OM_TRY(start(kernel, graph, fused, context_node, error));
    *out = kernel;
    return OM_OK;
}

void om_ort_kernel_destroy(om_ort_kernel *kernel)
{
    om_runner_destroy(kernel->runner);
    om_cpu_fallback_destroy(kernel->fallback);
    if (kernel->model)
        om_onnx_model_destroy(kernel->model);
    om_archive_free(&kernel->shipped);
    om_unmap(&kernel->payload);
    om_options_free(&kernel->options);
    om_arena_free(&kernel->arena);
    free(kernel);
}
