/* The last resort: a partition's model in a session of its own on ONNX Runtime's CPU provider. ONNX Runtime asks which
 * nodes we take before any shape is known, and cannot take a partition back once a call proves too much for it. */
#ifndef OM_ORT_FALLBACK_H
#define OM_ORT_FALLBACK_H

#include "onnx/model.h"
#include "ort/api.h"

typedef struct om_cpu_fallback om_cpu_fallback;

/* All is borrowed. `inputs` and `outputs` give the fused node's index for each port of the model. With 0 `threads`,
 * ONNX Runtime chooses. The session is not made until a call needs it. */
om_status om_cpu_fallback_create(const OrtApi *api, const om_onnx_model *model, const int *inputs, const int *outputs,
                                 int threads, om_cpu_fallback **out, om_error *error);
/* Takes NULL. */
void om_cpu_fallback_destroy(om_cpu_fallback *fallback);

/* Answers one call of the fused node. Threads may call it at once. */
om_status om_cpu_fallback_run(om_cpu_fallback *fallback, OrtKernelContext *context, om_error *error);

#endif
