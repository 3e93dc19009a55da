/* What the models of one session share: options, threads, packed weights, the cache, the device and the report. */
#ifndef OM_RUNTIME_RUNTIME_H
#define OM_RUNTIME_RUNTIME_H

#include "base/text.h"
#include "compile/options.h"
#include "runtime/log.h"

#ifdef __APPLE__
#define OM_APPLE_SYSTEM true
#else
#define OM_APPLE_SYSTEM false
#endif

typedef struct om_runtime om_runtime;

/* Checks and copies the options. Fails if they ask for an engine that this system lacks. */
om_status om_runtime_create(const om_options *options, om_log log, om_runtime **out, om_error *error);
/* After its runners. Takes NULL. */
void om_runtime_destroy(om_runtime *runtime);

/* The chosen engine; never OM_ENGINE_AUTO. */
om_engine om_runtime_engine(const om_runtime *runtime);

/* Its copy of the options, with the format that the running system needs if none was set. */
const om_options *om_runtime_options(const om_runtime *runtime);

/* Appends the JSON that ReportFile gets. */
void om_runtime_report(om_runtime *runtime, om_text *out);

/* Where a call's results go. `allocate` is called once for each output, in order, and gives memory aligned for the
 * dtype (any pointer for an empty tensor). The memory is the caller's, also if the call then fails. */
typedef struct om_outputs {
    om_status (*allocate)(void *context, int index, const om_type *type, void **data, om_error *error);
    void *context;
} om_outputs;

/* Fills `tensors`, which start zeroed, by om_tensor_alloc. The caller frees each one's data. */
om_outputs om_outputs_into(om_tensor *tensors);

#endif
