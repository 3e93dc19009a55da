/* Runs a Core ML file, ours or another converter's, on the simulator or the device. */
#ifndef OM_RUNTIME_ENGINES_FILE_RUNNER_H
#define OM_RUNTIME_ENGINES_FILE_RUNNER_H

#include "coreml/coreml.h"
#include "runtime/engines/state.h"
#include "runtime/runtime.h"

typedef struct om_file_runner om_file_runner;

/* `path` is a .mlpackage or .mlmodel. The `host` engine runs it like the simulator, without checking the rules. */
om_status om_file_runner_open(om_runtime *runtime, const char *path, om_file_runner **out, om_error *error);
/* Takes NULL. */
void om_file_runner_close(om_file_runner *runner);

/* Picks one function of a multifunction package, before the first call. */
om_status om_file_runner_choose_function(om_file_runner *runner, const char *name, om_error *error);

const om_coreml_file *om_file_runner_file(const om_file_runner *runner);

/* A state with zeros for the chosen function, and for any other that has its states. */
om_status om_file_runner_make_state(om_file_runner *runner, om_state **out, om_error *error);

/* Runs one of the file's functions. Takes a tensor for each input feature, of its `source_type` or its `type`; a
 * flexible input may have another shape. Outputs have their source's dtype and shape. Calls from several threads take
 * turns. `state` may be NULL for a function that has none. */
om_status om_file_runner_run(om_file_runner *runner, const om_interface *function, om_state *state,
                             const om_tensor *inputs, om_outputs outputs, om_error *error);

/* Where Core ML would run each op. OM_UNSUPPORTED unless the engine is `coreml` and the system can tell. */
om_status om_file_runner_plan(om_file_runner *runner, om_plan_visitor *visit, void *context, om_error *error);

#endif
