/* What to say of the inputs that the options leave without a shape. */
#ifndef OM_API_RUN_OPEN_INPUTS_H
#define OM_API_RUN_OPEN_INPUTS_H

#include "api/run/sample.h"

/* Adds a line for each input that is no tensor, and one line for all the others whose `tensors` have no type, with
 * options that would close them. The lines are in the job's arena. `model` may be NULL. */
om_status om_explain_open_inputs(om_job *job, const om_onnx_model *model, om_slots inputs, const om_tensor *tensors,
                                 om_names *lines, om_error *error);

#endif
