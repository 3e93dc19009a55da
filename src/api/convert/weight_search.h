/* Weights with a Tolerance: finds, by running the model on the user's samples, few bits for each layer. */
#ifndef OM_API_CONVERT_WEIGHT_SEARCH_H
#define OM_API_CONVERT_WEIGHT_SEARCH_H

#include "api/app/app.h"
#include "api/run/sample.h"

/* Gives `recipe` a choice for each weight, in the job's arena, with no fewer bits than its format has. `*noise` is the
 * root mean square of the errors as a share of that of the output, for the worst of the app's outputs on the worst
 * sample. */
om_status om_search_weights(om_job *job, om_app *app, const om_onnx_model *model, om_slots inputs,
                            const om_samples *samples, om_recipe *recipe, double *noise, om_error *error);

/* Says what the weights became, in the text and as the member "compression". */
void om_report_weights(om_job *job, const om_compression *compression, uint64_t bytes, double noise);

#endif
