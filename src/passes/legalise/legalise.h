/* The steps of om_legalise. For either format, these hold afterwards of every op in the schedule:
 *
 * - Values are float16, float32, int32 or bool; the constant operands of a dequantize are int8 or uint8. Features
 *   are not bool. No cast is between equal dtypes.
 * - Bool values are made and read only by comparisons, logical ops, casts, select's condition, reshape, transpose,
 *   slice, concat and tile. Float-only ops (pad among them) see only floats.
 * - No value is empty or has a rank above 5. Only a constant operand of a binary op has rank 0.
 * - In an ML Program the operands of select have one shape.
 * - No index is negative. The indices of a gather_nd are constant, and a NeuralNetwork has no gather_nd.
 * - There is no random, round, reduce_argmax or reduce_argmin, no pow of integers or of a constant base of 2, and no
 * clip with equal or infinite bounds. Attention remains only where the target fuses it, and its mask has its rank.
 * - Biases, gamma, beta and the weights of linear are leaves or dequantized leaves. linear has rank 3 at most,
 *   and instance_norm rank 3 or 4.
 * - A convolution with computed weights has no dilation. conv_transpose has no padding, does not run along
 *   the height alone, and has constant weights below ios17.
 * - A reflecting or replicating pad touches only the last two axes.
 * - A dequantize has constant operands. Except in an ios18 ML Program, its scale varies along one whole axis at most;
 *   in an earlier ML Program it has 8 bits.
 * - An OM_COPY is an output.
 * - Where sizes vary, guards say that none is 0. Each symbol that an op needs is an axis of a feature.
 *   Only a constant pad has amounts that vary, and a window has them only if they are those of "same". A tile has a
 *   count that varies only along an axis of size 1.
 *
 * And in a NeuralNetwork:
 * - No feature is float16. A float that is cast to an integer is whole. There is no silu.
 * - Convolutions and pools have two or three spatial axes, instance_norm has rank 4, and a pad that is not constant
 *   has rank 2 or more.
 * - A convolution with computed weights has two spatial axes, one group and no bias. conv_transpose has no dilation. */
#ifndef OM_PASSES_LEGALISE_LEGALISE_H
#define OM_PASSES_LEGALISE_LEGALISE_H

#include "ir/guard.h"
#include "passes/pass.h"

#define OM_COUNTS_EXACTLY "Core ML counts exactly only to 16777216"

/* In the order in which they run. */
void om_feed_noise(om_graph *g);
void om_route_outputs(om_graph *g, const om_target *target);
om_rule om_legalise_empty_parts;
om_rule om_legalise_quantiser, om_legalise_math, om_legalise_layer; /* their context is the om_target */
om_rule om_legalise_indexing, om_legalise_sized;
void om_legalise_dtypes(om_graph *g);
void om_legalise_ranks(om_graph *g);
void om_legalise_network(om_graph *g);  /* for a NeuralNetwork */
void om_broadcast_selects(om_graph *g); /* for an ML Program */
void om_assume_nothing_is_empty(om_graph *g);
void om_legalise_ports(om_graph *g, const om_target *target);
void om_name_features(om_graph *g);

/* The dtype in which Core ML computes values of `dtype`, and the shape in which it holds a feature. */
om_dtype om_legal_dtype(om_dtype dtype);
om_sizes om_legal_shape(om_sizes shape);

#endif
