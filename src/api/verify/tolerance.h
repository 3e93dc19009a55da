/* How far a result may lie from the reference's, unless the user says.
 *
 * The floats that compute it set a plain tolerance. A source's own 8-bit weights add nothing to that, since both sides
 * have the same ones. Two things do, and both are measured, on the executor and for the inputs at hand: weights that
 * the conversion compressed, and quantised activations, which jump a whole step where two sides round differently. */
#ifndef OM_API_VERIFY_TOLERANCE_H
#define OM_API_VERIFY_TOLERANCE_H

#include "api/app/app.h"
#include "api/verify/trace.h"
#include "passes/precision/weights.h"

#define OM_FP32_TOLERANCE 0.001
#define OM_FP16_TOLERANCE 0.05

/* For one output. */
typedef struct om_allowance {
    double plain;    /* a relative error up to this passes; */
    double relative; /* so does one up to this, */
    double noise;    /* if the root mean square of the errors is at most this share of that of the output */
} om_allowance;

bool om_is_allowed(const om_allowance *allowance, const om_difference *difference);

typedef struct om_losses {
    om_tracer tracer; /* whose tolerance is the plain one */
    bool half_precision, quantised_activations;
    om_layers compressed; /* of the converted file */
} om_losses;

/* `converted` is the converted file's program, or NULL. In a subject that splits nothing can be measured. */
om_status om_losses_init(om_job *job, const om_onnx_model *model, om_graph *converted, const om_model *subject,
                         om_losses *out, om_error *error);

/* One for each output of the model as `app` finishes it, in the job's arena. */
om_status om_allowances_for(om_losses *losses, om_app *app, const om_tensor *inputs, om_allowance **out,
                            om_error *error);

/* Whether it computes in float16, or has compressed weights. */
bool om_has_narrow_numbers(om_graph *g);

#endif
