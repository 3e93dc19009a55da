/* Quantised tensors, as their operators see them.
 *
 * Core ML has no integer layers, so integers are multiplied and summed in float32. That is exact until a sum passes
 * 2^24, which products of 8-bit values cannot do within 258 terms and rarely do at all; beyond, it is off by float32's
 * rounding. A constant tensor becomes an OM_DEQUANTIZE, which keeps it compressed. */
#ifndef OM_LOWER_OPS_QUANTISED_QUANTISE_H
#define OM_LOWER_OPS_QUANTISED_QUANTISE_H

#include "lower/ops/layers/layers.h"

/* It stands for (data - zero) * scale. Those two have a rank no higher than the data's, and line up with its last
 * axes; an entry serves a block of `block` elements along `axis`. */
typedef struct om_quantised {
    om_value data, scale;
    om_value zero; /* NULL for 0 */
    int bits;      /* how many of each element's are in use */
    int axis;
    int64_t block; /* 0 if they just broadcast */
} om_quantised;

/* From three inputs, of which a negative `scale` stands for 1 and `zero` may be left out. A vector of them runs along
 * `axis` of the data. */
om_quantised om_quantised_input(om_graph *g, const om_node *n, int data, int scale, int zero, int axis);
/* 4 or 8 for an input that om_dequantize can hold. */
int om_input_bits(const om_node *n, int index);

/* The first `count` fields along the last axis, from the low bits of each byte up. */
om_value om_unpacked(om_graph *g, om_value bytes, int bits, int64_t count);

/* In the dtype of the scale. */
om_value om_dequantised(om_graph *g, const om_quantised *q);
/* data - zero, in float32. */
om_value om_centred(om_graph *g, const om_quantised *q);
/* round(steps) + zero, saturated to an ONNX integer type. `steps` is float32, and `zero` may be NULL. */
om_value om_requantised(om_graph *g, om_value steps, om_value zero, int elem_type);
/* DynamicQuantizeLinear. */
om_quantised om_quantise_dynamically(om_graph *g, om_value x);

/* The product of what they stand for, in float32. */
om_value om_quantised_matmul(om_graph *g, const om_quantised *a, const om_quantised *b);

#endif
