/* The sizes that a job's options give to a model's inputs, as a family. */
#ifndef OM_API_RUN_DIMENSIONS_H
#define OM_API_RUN_DIMENSIONS_H

#include "api/run/sample.h"
#include "compile/family.h"

/* Whether Dims or Shape gives a dimension more than one size. */
bool om_gives_several_sizes(const om_config *config);

/* From Dims and the ranges in Shape. `inputs` is as om_family_create takes it. */
om_status om_family_of_job(om_job *job, const om_onnx_model *model, om_slots slots, const om_tensor *inputs,
                           om_family *out, om_error *error);

/* Moves the inputs that have no data to the nearest sizes in their ranges that the model takes. That types those that
 * have no dtype, if the model ties all their open dimensions to those that have sizes. Else it
 * leaves them as they are. */
om_status om_settle_inputs(om_job *job, const om_onnx_model *model, om_slots slots, om_tensor *inputs, om_error *error);

/* om_size_inputs with guesses, which move to the nearest sizes that the model takes, if those can be found. `model` may
 * be NULL. */
om_status om_guess_inputs(om_job *job, const om_onnx_model *model, om_slots slots, om_sizing sizing, om_tensor *inputs,
                          om_error *error);

#endif
