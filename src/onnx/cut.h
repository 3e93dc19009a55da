/* Cuts a model down to what some of its values need. */
#ifndef OM_ONNX_CUT_H
#define OM_ONNX_CUT_H

#include "onnx/model.h"

/* Makes the named values of the top-level graph its outputs, and drops the nodes and inputs that they do not need. Each
 * of `lists` has names with commas between them. */
om_status om_onnx_cut(om_onnx_model *model, const char *const *lists, int count, om_error *error);

#endif
