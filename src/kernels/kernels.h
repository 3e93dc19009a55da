/* Arithmetic on plain tensors, shared by constant folding and the executor. See ops.h for what each op means. */
#ifndef OM_KERNELS_KERNELS_H
#define OM_KERNELS_KERNELS_H

#include "base/pool.h"
#include "kernels/isa.h"
#include "kernels/ops.h"
#include "kernels/sgemm.h"

/* Working memory that is kept between calls, so that a repeated call allocates nothing. Starts as {0}. */
typedef struct om_scratch {
    void *data;
    size_t size;
} om_scratch;

/* At least `size` bytes, 64-byte aligned, or NULL. It replaces what an earlier call returned. */
void *om_scratch_get(om_scratch *scratch, size_t size);
void om_scratch_free(om_scratch *scratch);

/* The op's type rule has accepted the types. Data is aligned for its dtype, `out` overlaps no operand, and `out` has
 * at least one element, though an operand may have none. */
typedef struct om_call {
    om_kind kind;
    const om_attrs *attr;
    const om_tensor *in;
    int n_in;
    om_tensor out;
    om_pool *pool; /* may be NULL */
    om_scratch *scratch;
    om_error *error;
    om_isa isa;      /* the best one, unless a test says otherwise */
    om_sgemm *sgemm; /* takes the large matrix products; may be NULL */
    /* The executor may add these two. The first is an operand in its kernel's own layout, of which the call then has
     * only the shape. The second, if not 0, says that operand 0 and 0 are multiples of it, at most 255 of it apart. */
    const struct om_packed *packed;
    float input_step;
} om_call;

/* A kernel takes every dtype that its ops' rows allow, except as marked. */
typedef om_status om_kernel(const om_call *call);

om_kernel om_run_elementwise; /* OM_ABS to OM_SELECT */
om_kernel om_run_view;        /* OM_COPY, OM_RESHAPE, OM_TRANSPOSE, OM_SLICE and OM_TILE */
om_kernel om_run_concat, om_run_pad, om_run_slice_update, om_run_sizes, om_run_iota, om_run_non_zero, om_run_random;
om_kernel om_run_gather, om_run_gather_along_axis, om_run_gather_nd, om_run_scatter, om_run_scatter_along_axis;
om_kernel om_run_reduce, om_run_arg_reduce, om_run_cumsum;
om_kernel om_run_argsort; /* a result that is shorter along the axis gets the first indices only */
om_kernel om_run_dequantize, om_run_quantize, om_run_palettize, om_run_lut_to_dense;

/* These see no float but float32: the caller widens float16 operands and rounds the result. */
om_kernel om_run_softmax, om_run_layer_norm, om_run_instance_norm;
om_kernel om_run_matmul, om_run_linear, om_run_attention;
om_kernel om_run_conv, om_run_conv_transpose, om_run_pool, om_run_upsample;
om_kernel om_run_recurrent, om_run_result;

/* An error unless operand 1 is indices that address `axes` axes of operand 0 in turn, from `first_axis` on. */
om_status om_check_indices(const om_call *call, int first_axis, int axes);

/* Runs one of those float32 kernels on a call that may be float16. It allocates the float32 copies, and frees them. */
om_status om_run_widened(om_kernel *kernel, const om_call *call);

#endif
