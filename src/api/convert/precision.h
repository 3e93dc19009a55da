/* Precision=auto: finds, by simulation, what to scale or keep in fp32 so that fp16 has headroom and meets the
 * tolerance. */
#ifndef OM_API_CONVERT_PRECISION_H
#define OM_API_CONVERT_PRECISION_H

#include "api/run/sample.h"
#include "compile/compile.h"

/* Adds to the recipe's `keep_fp32` and `scales`, in the job's arena. */
om_status om_search_precision(om_job *job, const om_onnx_model *model, om_slots inputs, const om_samples *samples,
                              om_recipe *recipe, om_error *error);
/* Says what was chosen, in the form that the options take. */
void om_report_precision(om_job *job, const om_recipe *recipe);

#endif
