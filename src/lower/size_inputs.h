/* Inputs that are a length, such as the number of frames that a voice has predicted before a cut.
 *
 * A variant would be keyed on such a value, and it is new at every call. So the runtime passes it on as the shape of an
 * empty tensor. It is then a dimension like any other, and one capacity program serves many values of it. */
#ifndef OM_LOWER_SIZE_INPUTS_H
#define OM_LOWER_SIZE_INPUTS_H

#include "ir/graph.h"
#include "onnx/model.h"

bool om_is_size_input(const om_onnx_model *model, int value);

/* From such an input's one integer to the tensor that stands for it, and from that tensor's type back. */
om_status om_size_as_shape(const om_tensor *input, om_tensor *out, om_error *error);
int64_t om_size_in_shape(const om_type *type);
/* What lowering reads for the input `value`, given its op. */
om_value om_read_size_input(om_graph *g, const om_onnx_model *model, int value, om_value input);

#endif
