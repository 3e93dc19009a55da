/* ONNX Runtime and onemil draw different random numbers. For comparing them, both draw one and the same number. */
#ifndef OM_API_VERIFY_HELD_NOISE_H
#define OM_API_VERIFY_HELD_NOISE_H

#include "api/job.h"

/* Replaces `*model`, if it draws random numbers, by one that always draws what kernels/noise.h does while it is held.
 */
om_status om_hold_model_noise(om_job *job, const om_onnx_model **model, om_error *error);

#endif
