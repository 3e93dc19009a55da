/* Matmul, linear and the convolutions in the form that the executor runs: with the weight packed ahead of time, and
 * the elementwise ops that follow applied while the result is still in cache. */
#ifndef OM_KERNELS_DENSE_H
#define OM_KERNELS_DENSE_H

#include "kernels/kernels.h"

/* How operand 1 is laid out for a kernel. It has no padding bytes, so (the weight's digest and dtype, these bytes) is a
 * key under which executables can share a packed weight. */
typedef struct om_weight_layout {
    int32_t form, isa;
    int32_t groups, outputs, inputs;
    int32_t bits; /* of a quantised weight, else 0 */
} om_weight_layout;

/* Chooses the layout for a call, OM_RECURRENT among them, whose operand 1 is a float constant; its data is not read.
 * False if that op or shape gains nothing from packing: pass the weight as it is. */
bool om_dense_layout(const om_call *call, om_weight_layout *out);

typedef struct om_packed om_packed;

/* `weight` is float32 or float16, and may be unaligned. The result does not refer to it. */
om_status om_pack(const om_weight_layout *layout, const om_tensor *weight, om_pool *pool, om_packed **out,
                  om_error *error);
void om_packed_destroy(om_packed *packed);

/* The ops that can follow. OM_CAST stands for rounding to float16. */
#define OM_EACH_STEP_KIND(X) X(OM_ADD) X(OM_SUB) X(OM_MUL) X(OM_REAL_DIV) X(OM_CAST) OM_EACH_ACTIVATION(X)

/* One elementwise op on the result. */
typedef struct om_step {
    om_kind kind;
    int mode;
    bool gates; /* of OM_SIGMOID_HARD: the result is multiplied by it, which makes a hard swish */
    float alpha, beta;
    const float *operand; /* of a binary op: float32 and aligned. The caller sets it before each run */
    int64_t stride[3];    /* of the operand, over the result seen as [batch, row, column] */
} om_step;

#define OM_MAX_EPILOGUE_STEPS 12

/* Starts as {0}. The op's own bias comes before the steps. */
typedef struct om_epilogue {
    int count;
    om_step step[OM_MAX_EPILOGUE_STEPS + 1]; /* with room for the bias */
} om_epilogue;

/* Appends `kind(result, operand)`, or `kind(result)` if `operand` is NULL, to the epilogue of `call`, of which only
 * kind and out.type are read. False, with nothing changed, if the epilogue is full, the kind cannot follow, or the
 * operand broadcasts awkwardly. */
bool om_epilogue_append(om_epilogue *epilogue, const om_call *call, om_kind kind, const om_attrs *attr,
                        const om_type *operand);

/* Sets the strides of a step that has been appended, for other sizes. False if the operand now broadcasts awkwardly. */
bool om_step_locate(om_step *step, const om_call *call, const om_type *operand);

/* Runs a float32 OM_MATMUL, OM_LINEAR, OM_CONV or OM_CONV_TRANSPOSE. With `packed`, only the shape of operand 1 is
 * read. `packed` and `epilogue` may be NULL. No step's operand may overlap the result. */
om_status om_run_dense(const om_call *call, const om_packed *packed, const om_epilogue *epilogue);

/* OM_ATTENTION with any scale, and with the key given as [..., E, S] if `key_transposed`. */
om_status om_run_scaled_attention(const om_call *call, float scale, bool key_transposed);

#endif
