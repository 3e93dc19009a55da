/* Takes out of a model what would make two right runtimes disagree:
 *
 * - They draw different random numbers. Both then draw what kernels/noise.h does while it is held.
 * - An accuracy_level lets ONNX Runtime round a product's activations, as far as to 8 bits, which onemil never does. */
#ifndef OM_API_VERIFY_COMPARABLE_H
#define OM_API_VERIFY_COMPARABLE_H

#include "api/job.h"

/* Replaces `*model`, with a warning, if it has either. */
om_status om_make_comparable(om_job *job, const om_onnx_model **model, om_error *error);

#endif
