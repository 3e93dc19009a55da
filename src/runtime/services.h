/* The inside of an om_runtime. Every service is thread-safe. */
#ifndef OM_RUNTIME_SERVICES_H
#define OM_RUNTIME_SERVICES_H

#include "exec/exec.h"
#include "exec/workspace.h"
#include "runtime/cache/cache.h"
#include "runtime/device.h"
#include "runtime/fork.h"
#include "runtime/report.h"
#include "runtime/runtime.h"
#include "runtime/worker.h"

struct om_runtime {
    om_options options;
    om_log log;
    om_engine engine;
    om_device *device; /* NULL unless the engine is `coreml` */
    om_pool *pool;
    om_exec_store *exec_store;
    om_cache *cache;
    om_workspace_pool workspaces;
    om_workspace_pool substitutes; /* for outputs that overlap something */
    om_worker worker;
    om_report report;

    /* See fork.h. */
    om_owner owner;
    pid_t state_owner; /* the process that last built its state from nothing */
    atomic_int entered;
    bool lost_device;
};

/* The runtime's threads and packed weights, and an executable on them. */
om_exec_options om_runtime_exec_options(const om_runtime *runtime);
om_status om_runtime_executable(om_runtime *runtime, om_graph *g, bool refuse_device_faults, om_executable **out,
                                om_error *error);

/* Gives a graph that the simulator has read the arithmetic of the Neural Engine, if the options choose that unit. */
void om_imitate_units(const om_runtime *runtime, om_graph *g);

om_device_options om_runtime_device_options(const om_runtime *runtime);

/* Frees the data of each tensor, and the array. Takes NULL. */
void om_tensors_free(om_tensor *tensors, int count);

#endif
