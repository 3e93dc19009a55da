/* EPContext nodes, which stand for partitions in a precompiled model. Each holds a payload (runtime/payload.h), or
 * names a file in the model's folder, or below it, that does. */
#ifndef OM_ORT_CONTEXT_H
#define OM_ORT_CONTEXT_H

#include "ort/provider.h"

bool om_context_is_ours(const OrtApi *api, const OrtNode *node);

/* Gives the kernel its model, options and shipped programs. */
om_status om_context_load(om_ort_kernel *kernel, const OrtGraph *graph, const OrtNode *node, om_error *error);

om_status om_context_save(om_ort_kernel *kernel, const OrtGraph *graph, const OrtNode *fused,
                          const om_archive *programs, OrtNode **out, om_error *error);

#endif
