/* Precision=auto: finds, by simulation, few nodes to keep in fp32 so that fp16 meets the tolerance. */
#ifndef OM_API_CONVERT_PRECISION_H
#define OM_API_CONVERT_PRECISION_H

#include "api/run/sample.h"
#include "compile/compile.h"

/* Adds node names and operator types to `keep_fp32`, in the job's arena. */
om_status om_search_precision(om_job *job, const om_onnx_model *model, om_slots inputs, const om_samples *samples,
                              om_names *keep_fp32, om_error *error);

#endif
