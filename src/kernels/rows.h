/* Elementwise arithmetic on one block of elements. There are three implementations, whatever the dtype: float32 on
 * vectors (with the commonest int32 ops), double for the other floats and the rare functions, and int64 for integers
 * and bool. */
#ifndef OM_KERNELS_ROWS_H
#define OM_KERNELS_ROWS_H

#include "kernels/isa.h"
#include "kernels/ops.h"

typedef struct om_row {
    const void *data;
    om_dtype dtype;
    int step; /* 1, or 0 if one element stands for all */
} om_row;

/* (x - mean - residue) * scale + shift. The mean comes in two parts because float32 may not tell it from x. */
typedef struct om_moments {
    float mean, residue, scale, shift;
} om_moments;

/* The float32 loops. `out` may be the same as an operand, but does not otherwise overlap it. */
typedef struct om_float_rows {
    /* These two give false, having done nothing, for a kind that has no vector form. */
    bool (*map)(om_kind kind, const om_attrs *attr, float *out, const float *x, int64_t count);
    bool (*zip)(om_kind kind, void *out, const om_row *in, int64_t count);
    /* The same for int32, in which Core ML programs carry all their integers and masks. */
    bool (*zip_int32)(om_kind kind, void *out, const om_row *in, int64_t count);
    /* Likewise, for a cast of bool to int32 or float32, between those two, or of bytes to float32. */
    bool (*cast)(om_dtype dtype, void *out, om_row x, int64_t count);
    /* Takes any dtype of four bytes. */
    void (*select)(void *out, const om_row *in, int64_t count);
    void (*widen)(float *out, const uint16_t *x, int64_t count);
    void (*narrow)(uint16_t *out, const float *x, int64_t count);
    void (*round_half)(float *out, const float *x, int64_t count);
    /* `kind` is OM_ADD, OM_MAXIMUM or OM_MINIMUM. */
    double (*fold)(om_kind kind, const float *x, int64_t count);
    void (*softmax)(float *out, const float *x, int64_t count);
    /* Down each of `columns` neighbouring columns of a matrix whose rows are `stride` apart. */
    void (*softmax_columns)(float *out, const float *x, int64_t rows, int64_t columns, int64_t stride);
    om_moments (*moments)(const float *x, int64_t count, double epsilon);
    /* `gamma` and `beta` are rows, or NULL. */
    void (*normalise)(float *out, const float *x, int64_t count, om_moments m, const float *gamma, const float *beta);
} om_float_rows;

OM_DECLARE_PER_ISA(om_float_rows, om_float_rows);

/* What a dtype is computed in when vectors are not used: OM_F64, OM_I64 or OM_U64. */
om_dtype om_wide_dtype(om_dtype dtype);

enum { OM_WIDE_BLOCK = 256 };

typedef union om_wide_block {
    double real[OM_WIDE_BLOCK];
    int64_t integer[OM_WIDE_BLOCK];
    uint64_t bits[OM_WIDE_BLOCK];
} om_wide_block;

/* Move at most OM_WIDE_BLOCK elements that lie `stride` apart, converting to and from om_wide_dtype(dtype). */
void om_wide_load(om_wide_block *block, om_dtype dtype, const void *from, int64_t stride, int64_t count);
void om_wide_store(const om_wide_block *block, om_dtype dtype, void *to, int64_t stride, int64_t count);

/* Any elementwise op. `out` is of `dtype`; it may be the same as an operand whose elements are as large.
 * The operands of a unary op have a step of 1. */
void om_row_apply(const om_float_rows *floats, om_kind kind, const om_attrs *attr, om_dtype dtype, void *out,
                  const om_row *in, int64_t count);
/* total = kind(total, x), for an arithmetic op on two operands. */
void om_row_combine(om_kind kind, om_dtype dtype, void *total, const void *x, int64_t count);

#endif
