#include "runtime/fork.h"

#include <unistd.h>

#include "runtime/services.h"

static om_status abandon_state(om_runtime *runtime, om_error *error)
{
    om_exec_store *store = NULL;
    OM_TRY(om_exec_store_create(&store, error));
    runtime->exec_store = store;
    om_workspace_pool_init(&runtime->workspaces);
    om_workspace_pool_init(&runtime->substitutes);
    if (runtime->device) {
        runtime->device = NULL;
        runtime->engine = OM_ENGINE_HOST;
        runtime->lost_device = true;
    }
    runtime->state_owner = getpid();
    return OM_OK;
}

static om_status adopt(void *context, om_error *error)
{
    om_runtime *runtime = context;
    if (runtime->entered || runtime->device || !om_worker_was_idle(&runtime->worker))
        OM_TRY(abandon_state(runtime, error));
    runtime->entered = 0;
    om_pool_forget_threads(runtime->pool);
    om_worker_init(&runtime->worker);
    /* The report, and its file, stay the parent's. */
    om_report_init(&runtime->report);
    return om_report_start(&runtime->report, om_engine_name(runtime->engine), "", error);
}

om_status om_runtime_enter(om_runtime *runtime, om_error *error)
{
    OM_TRY(om_take_over(&runtime->owner, getpid(), adopt, runtime, error));
    runtime->entered++;
    return OM_OK;
}

void om_runtime_leave(om_runtime *runtime)
{
    runtime->entered--;
}

pid_t om_runtime_state_owner(const om_runtime *runtime)
{
    return runtime->state_owner;
}

typedef struct rebuilding {
    om_runtime *runtime;
    om_repair *rebuild;
    void *runner;
} rebuilding;

static om_status rebuild_runner(void *context, om_error *error)
{
    static const char cause[] = "Core ML cannot be used in a forked process";
    static const char remedy[] = "start the process with 'spawn', and open the model there";
    const rebuilding *r = context;
    if (r->runtime->lost_device && r->runtime->options.strict)
        return om_error_set(error, OM_DEVICE_ERROR, "%s; %s", cause, remedy);
    if (r->runtime->lost_device)
        om_warn(&r->runtime->log, "%s, so the host engine runs the model; %s", cause, remedy);
    return r->rebuild(r->runner, error);
}

om_status om_runtime_enter_runner(om_runtime *runtime, om_owner *owner, om_repair *rebuild, void *runner,
                                  om_error *error)
{
    OM_TRY(om_runtime_enter(runtime, error));
    om_status status =
        om_take_over(owner, runtime->state_owner, rebuild_runner, &(rebuilding){runtime, rebuild, runner}, error);
    if (status != OM_OK)
        om_runtime_leave(runtime);
    return status;
}

bool om_runtime_enter_if_intact(om_runtime *runtime, const om_owner *owner)
{
    if (om_runtime_enter(runtime, NULL) != OM_OK)
        return false;
    bool intact = *owner == runtime->state_owner;
    if (!intact)
        om_runtime_leave(runtime);
    return intact;
}
