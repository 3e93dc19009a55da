#include <stdlib.h>
#include <unistd.h>

#include "passes/precision/neural_engine.h"
#include "runtime/services.h"

static om_status choose_engine(om_runtime *runtime, om_error *error)
{
    om_engine asked = runtime->options.engine;
    runtime->engine = asked != OM_ENGINE_AUTO ? asked : OM_APPLE_SYSTEM ? OM_ENGINE_COREML : OM_ENGINE_SIMULATOR;
    if (runtime->engine != OM_ENGINE_COREML)
        return OM_OK;
    om_error cause = {0};
    om_status status = om_device_open(&runtime->device, &cause);
    if (status == OM_OK)
        return OM_OK;
    if (asked == OM_ENGINE_COREML || runtime->options.strict)
        return om_error_set(error, status, "the engine 'coreml' cannot run here: %s; use 'simulator' or 'host'",
                            cause.message);
    om_warn(&runtime->log, "%s; the host engine runs the model instead", cause.message);
    runtime->engine = OM_ENGINE_HOST;
    return OM_OK;
}

static om_status start(om_runtime *runtime, const om_options *options, om_error *error)
{
    OM_TRY(om_options_check(options, error));
    OM_TRY(om_options_merge(&runtime->options, options, error));
    OM_TRY(choose_engine(runtime, error));
    if (runtime->device && om_device_system(runtime->device)->ios < OM_OLDEST_IOS &&
        !om_options_given(options, "ModelFormat"))
        OM_TRY(om_options_set(&runtime->options, "ModelFormat", om_format_name(OM_NEURAL_NETWORK), error));
    OM_TRY(om_pool_create(options->threads, &runtime->pool, error));
    OM_TRY(om_exec_store_create(&runtime->exec_store, error));
    OM_TRY(om_cache_open(options->cache_folder, options->cache_limit, runtime->pool, runtime->log, &runtime->cache,
                         error));
    return om_report_start(&runtime->report, om_engine_name(runtime->engine), options->report_file, error);
}

om_status om_runtime_create(const om_options *options, om_log log, om_runtime **out, om_error *error)
{
    om_runtime *runtime = *out = calloc(1, sizeof *runtime);
    if (!runtime)
        return om_no_memory(error);
    runtime->log = log;
    runtime->owner = runtime->state_owner = getpid();
    om_options_init(&runtime->options);
    om_workspace_pool_init(&runtime->workspaces);
    om_workspace_pool_init(&runtime->substitutes);
    om_worker_init(&runtime->worker);
    om_report_init(&runtime->report);
    om_status status = start(runtime, options, error);
    if (status != OM_OK) {
        om_runtime_destroy(runtime);
        *out = NULL;
    }
    return status;
}

void om_runtime_destroy(om_runtime *runtime)
{
    if (!runtime || om_runtime_enter(runtime, NULL) != OM_OK)
        return;
    om_worker_free(&runtime->worker);
    om_report_free(&runtime->report);
    om_workspace_pool_free(&runtime->workspaces);
    om_workspace_pool_free(&runtime->substitutes);
    om_cache_close(runtime->cache);
    if (runtime->exec_store)
        om_exec_store_destroy(runtime->exec_store);
    if (runtime->pool)
        om_pool_destroy(runtime->pool);
    om_device_close(runtime->device);
    om_options_free(&runtime->options);
    free(runtime);
}

om_engine om_runtime_engine(const om_runtime *runtime)
{
    return runtime->engine;
}

const om_options *om_runtime_options(const om_runtime *runtime)
{
    return &runtime->options;
}

void om_runtime_report(om_runtime *runtime, om_text *out)
{
    if (om_runtime_enter(runtime, NULL) != OM_OK) {
        out->failed = true;
        return;
    }
    om_report_print(&runtime->report, out);
    om_runtime_leave(runtime);
}

om_exec_options om_runtime_exec_options(const om_runtime *runtime)
{
    return (om_exec_options){.store = runtime->exec_store, .pool = runtime->pool};
}

om_status om_runtime_executable(om_runtime *runtime, om_graph *g, bool refuse_device_faults, om_executable **out,
                                om_error *error)
{
    om_exec_options options = om_runtime_exec_options(runtime);
    options.refuse_device_faults = refuse_device_faults;
    return om_executable_create(g, &options, out, error);
}

void om_imitate_units(const om_runtime *runtime, om_graph *g)
{
    if (runtime->options.compute_units == OM_UNITS_CPU_AND_NEURAL_ENGINE)
        om_imitate_neural_engine(g);
}

om_device_options om_runtime_device_options(const om_runtime *runtime)
{
    const om_options *options = &runtime->options;
    return (om_device_options){options->compute_units, options->fast_prediction, options->low_precision_accumulation,
                               NULL};
}

static om_status allocate_tensor(void *context, int index, const om_type *type, void **data, om_error *error)
{
    om_tensor *tensor = (om_tensor *)context + index;
    OM_TRY(om_tensor_alloc(type, tensor, error));
    *data = tensor->data;
    return OM_OK;
}

om_outputs om_outputs_into(om_tensor *tensors)
{
    return (om_outputs){allocate_tensor, tensors};
}

void om_tensors_free(om_tensor *tensors, int count)
{
    for (int i = 0; tensors && i < count; i++)
        free(tensors[i].data);
    free(tensors);
}
