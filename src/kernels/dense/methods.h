/* The ways to run a dense op, among which om_run_dense chooses, and the forms of weight that they read. */
#ifndef OM_KERNELS_DENSE_METHODS_H
#define OM_KERNELS_DENSE_METHODS_H

#include "kernels/dense/product.h"
#include "kernels/quantised/codes.h"

/* For each group, a weight is an [outputs, inputs] matrix, or the transpose of one. */
typedef enum om_packing {
    OM_PANELS,            /* the B of a product, from [inputs, outputs] */
    OM_PANELS_TRANSPOSED, /* the same, from [outputs, inputs] */
    OM_STRIPS,            /* the A of a product, from [outputs, inputs] */
    OM_STRIPS_TRANSPOSED, /* the same, from [inputs, outputs] */
    OM_CODES,             /* om_codes, from [inputs, outputs] */
    OM_CODES_TRANSPOSED,  /* the same, from [outputs, inputs] */
    OM_WINOGRAD           /* strips for each of the OM_TERMS, from [outputs, inputs, 3, 3] */
} om_packing;

struct om_packed {
    om_weight_layout layout;
    int64_t pitch; /* floats from one group or term to the next */
    float *data;
    om_codes codes; /* if layout.bits is not 0; it points into `data` */
};

/* `packed` may be NULL, and the epilogue includes the bias. */
typedef om_status om_method(const om_call *call, const om_packed *packed, const om_epilogue *epilogue);

om_method om_dense_matmul, om_dense_conv, om_dense_conv_transpose;
om_status om_dense_integer_matmul(const om_call *call);

bool om_matmul_layout(const om_call *call, om_weight_layout *out);
bool om_conv_layout(const om_call *call, om_weight_layout *out);
bool om_conv_transpose_layout(const om_call *call, om_weight_layout *out);
bool om_recurrent_layout(const om_call *call, om_weight_layout *out);

bool om_suits_small_conv(const om_call *call, const om_window_geometry *window);
om_status om_dense_small_conv(const om_call *call, const om_window_geometry *window, const om_packed *packed,
                              const om_epilogue *epilogue);

/* For packed codes. `window` is NULL unless it is a convolution, which suits if its padding is not huge. */
bool om_suits_bytes(const om_call *call, const om_packed *packed);
bool om_suits_byte_conv(const om_call *call);
om_status om_dense_bytes(const om_call *call, const om_window_geometry *window, const om_packed *packed,
                         const om_epilogue *epilogue);
/* False, with nothing written, unless the rows are few and their elements ordinary. */
bool om_dense_digits(const om_call *call, const om_packed *packed, const om_epilogue *epilogue);

/* Applies the epilogue to a block of the result of a matmul or linear, whose matrices are taken as one tall one. */
void om_finish_stacked(const om_call *call, const om_inner *inner, const om_epilogue *epilogue, int64_t row,
                       int64_t rows, int64_t column, int64_t columns);

bool om_suits_winograd(const om_call *call, const om_window_geometry *window);
om_status om_dense_winograd(const om_call *call, const om_window_geometry *window, const om_packed *packed,
                            const om_epilogue *epilogue);

bool om_suits_depthwise(const om_call *call, const om_window_geometry *window);
om_status om_dense_depthwise(const om_call *call, const om_window_geometry *window, const om_epilogue *epilogue);

/* Which matrix of `operand` goes with matrix `index` of `out`, when the axes before their last two broadcast. */
int64_t om_broadcast_matrix(const om_type *operand, const om_type *out, int64_t index);

/* NULL becomes a valid pointer, so that the offsets into an operand without elements, all 0, are defined. */
static inline const float *om_floats_of(const om_tensor *tensor)
{
    static const float none[1];
    return tensor->data ? tensor->data : none;
}

#endif
