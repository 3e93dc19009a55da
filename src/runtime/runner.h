/* Runs an ONNX model, or one partition of it, on the chosen engine for whatever shapes arrive. */
#ifndef OM_RUNTIME_RUNNER_H
#define OM_RUNTIME_RUNNER_H

#include "runtime/cache/archive.h"
#include "runtime/runtime.h"

typedef struct om_runner om_runner;

/* Every node must be one that om_partition takes. The model is borrowed; `name` is for messages and the report.
 * Compiles ahead where the model's shapes are static or Dims fixes them. */
om_status om_runner_create(om_runtime *runtime, const om_onnx_model *model, const char *name, om_runner **out,
                           om_error *error);

/* What the plugin adds, mostly for a precompiled model. All is borrowed, and any may be NULL. */
typedef struct om_precompiled {
    const om_options *options; /* in place of the runtime's */
    const om_archive *shipped; /* entries that need not be built */
    om_archive *collect;       /* gets the entries that are compiled ahead, for which creation then waits */
    bool has_cpu_fallback;     /* the caller has another way to answer a call that fails, so no limit fails creation */
} om_precompiled;

om_status om_runner_create_precompiled(om_runtime *runtime, const om_onnx_model *model, const char *name,
                                       const om_precompiled *precompiled, om_runner **out, om_error *error);
/* Takes NULL. */
void om_runner_destroy(om_runner *runner);

/* Compiles for these inputs now, and waits. Otherwise, unless Strict is set, `host` serves a new shape at first. */
om_status om_runner_prepare(om_runner *runner, const om_tensor *inputs, om_error *error);

/* Takes a tensor for each input of the model. An output's memory may overlap an input's. Threads may call it at once. A
 * repeated call allocates nothing. */
om_status om_runner_run(om_runner *runner, const om_tensor *inputs, om_outputs outputs, om_error *error);

/* Notes that ONNX Runtime's CPU provider has answered a call that failed with `cause`. */
void om_runner_count_cpu_call(om_runner *runner, const om_error *cause);

/* The engine that answered the latest call. */
om_engine om_runner_last_engine(om_runner *runner);

#endif
