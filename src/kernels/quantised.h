/* Products whose weight is an OM_DEQUANTIZE of constants. It is packed as the codes that it is, never as floats. */
#ifndef OM_KERNELS_QUANTISED_H
#define OM_KERNELS_QUANTISED_H

#include "kernels/dense.h"

/* The operands and the attribute of the OM_DEQUANTIZE, whose scale is float32. */
typedef struct om_quantised_weight {
    om_tensor codes, scale, offset;
    int bits;
    bool paired; /* the data of the codes has two to a byte, the first in the low half. See om_may_be_paired */
} om_quantised_weight;

/* As om_dense_layout, for a call of om_run_dense, or of om_run_lookup if it is an OM_GATHER. No data is read.
 * False if the weight has to become floats. */
bool om_quantised_layout(const om_call *call, const om_quantised_weight *weight, om_weight_layout *out);
bool om_may_be_paired(const om_weight_layout *layout, const om_quantised_weight *weight);
om_status om_pack_quantised(const om_weight_layout *layout, const om_quantised_weight *weight, om_pool *pool,
                            om_packed **out, om_error *error);

/* OM_GATHER from call->packed. Only the shape of operand 0 is read. */
om_kernel om_run_lookup;

#endif
