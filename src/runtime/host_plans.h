/* How the host gets an executable for inputs that it has not seen.
 *
 * The first shape is compiled as it is. Once sizes have changed, the model is lowered with a symbol for each axis that
 * has, and planned once: a further shape only checks the guards and fills the plan in. Sizes of 0 and 1 stay numbers,
 * since so much folds away for them. Inputs that no plan takes get another, or in the end are compiled as they are. */
#ifndef OM_RUNTIME_HOST_PLANS_H
#define OM_RUNTIME_HOST_PLANS_H

#include "compile/crops.h"
#include "onnx/model.h"
#include "runtime/services.h"

/* Thread-safe. It outlives its executables. */
typedef struct om_host_plans om_host_plans;

/* Borrows the runtime and the model. */
om_status om_host_plans_create(om_runtime *runtime, const om_onnx_model *model, om_host_plans **out, om_error *error);
void om_host_plans_destroy(om_host_plans *plans);

/* For inputs as om_lower takes them; `kin` is equal for those that differ only in sizes. Also gives the type of each
 * output, unless `outputs` is NULL. If the executable's results need cropping, it sets a NULL `*crops`, in `arena`. */
om_status om_host_executable(om_host_plans *plans, const om_tensor *inputs, om_digest kin, om_type *outputs,
                             om_executable **out, om_arena *arena, const om_crops **crops, om_error *error);

#endif
