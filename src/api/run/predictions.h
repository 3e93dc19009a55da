/* What a classifier or a detector has found, in words. */
#ifndef OM_API_RUN_PREDICTIONS_H
#define OM_API_RUN_PREDICTIONS_H

#include "api/model.h"

/* Appends the likeliest labels, or the objects, to the text and as the member "predictions". Nothing for another model.
 */
void om_report_predictions(om_job *job, const om_model *model, const om_tensor *outputs);

#endif
