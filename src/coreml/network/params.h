/* Reading the parameters of a layer. A missing field is 0 or empty. Integers saturate at the range of int32, so that a
 * product of two cannot overflow. */
#ifndef OM_COREML_NETWORK_PARAMS_H
#define OM_COREML_NETWORK_PARAMS_H

#include "base/tensor.h"
#include "coreml/message.h"

typedef struct om_params {
    om_message_reader *reader;
    om_bytes message;
} om_params;

bool om_has_param(om_params p, uint32_t field);
int64_t om_int_param(om_params p, uint32_t field);
float om_float_param(om_params p, uint32_t field);
/* For the fields where 0 stands for a default. */
float om_float_param_or(om_params p, uint32_t field, float usual);
om_params om_nested_params(om_params p, uint32_t field);
/* Which of the fields from `first` to `last`, a protobuf oneof, is set; or 0. */
uint32_t om_chosen_param(om_params p, uint32_t first, uint32_t last);

om_ints om_list_param(om_params p, uint32_t field);
/* A height and a width, which are both `usual` if the list is empty. */
om_ints om_pair_param(om_params p, uint32_t field, int64_t usual);
/* The fields from `first` on, as a list. */
om_ints om_param_run(om_params p, uint32_t first, int count);
/* A BorderAmounts message: before and after, for height and then width. Zeros if it is empty. */
om_ints om_borders_param(om_params p, uint32_t field);
/* The unaligned elements of a packed list of floats. */
om_bytes om_floats_param(om_params p, uint32_t field);

#endif
