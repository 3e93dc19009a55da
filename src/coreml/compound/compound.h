/* What Core ML means by the ops that both formats have and the IR lacks. Each reader gets the parameters out of its
 * own encoding and calls these. As in the builder, errors are recorded in the graph. Integers lie in the range of
 * int32, so a product of two cannot overflow. */
#ifndef OM_COREML_COMPOUND_COMPOUND_H
#define OM_COREML_COMPOUND_COMPOUND_H

#include "base/wire.h"
#include "ir/build.h"

/* math.c. Coefficients broadcast to x and have its dtype. */

/* As om_cast, but a float32 that int32 cannot hold saturates, and so cannot pass for a small integer. */
om_value om_ml_cast(om_graph *g, om_value x, om_dtype dtype);
/* x * scale + shift. */
om_value om_ml_affine(om_graph *g, om_value x, double scale, double shift);
om_value om_ml_exp2(om_graph *g, om_value x);
om_value om_ml_atanh(om_graph *g, om_value x);
om_value om_ml_softsign(om_graph *g, om_value x);
om_value om_ml_prelu(om_graph *g, om_value x, om_value alpha);
om_value om_ml_elu(om_graph *g, om_value x, om_value alpha);
om_value om_ml_thresholded_relu(om_graph *g, om_value x, om_value alpha);
om_value om_ml_scaled_tanh(om_graph *g, om_value x, om_value alpha, om_value beta);
om_value om_ml_scaled_softplus(om_graph *g, om_value x, om_value alpha, om_value beta);

enum { OM_ML_L1_NORM = OM_KIND_COUNT, OM_ML_SUM_SQUARE, OM_ML_L2_NORM, OM_ML_LOG_SUM, OM_ML_LOG_SUM_EXP };
/* `kind` is one of those, or an om_kind. */
om_value om_ml_reduce(om_graph *g, int kind, om_value x, om_ints axes, bool keep_dims);

/* The operands are vectors along `axis`; gamma and beta may be NULL. */
om_value om_ml_batch_norm(om_graph *g, om_value x, int axis, om_value gamma, om_value beta, om_value mean,
                          om_value variance, double epsilon);
/* Over the last three axes. */
om_value om_ml_l2_normalise(om_graph *g, om_value x, double epsilon);
/* x / (bias + alpha * the mean square of `size` neighbours along `axis`) ^ beta. */
om_value om_ml_local_response_norm(om_graph *g, om_value x, int axis, int64_t size, double alpha, double beta,
                                   double bias);

/* movement.c. An `int axis` lies in [0, rank), and the axes in a list may count from the end. */

/* A scalar or a vector, shaped to broadcast along `axis` of x. */
om_value om_lay_along(om_graph *g, om_value vector, om_value x, int axis);
/* 0, 1, 2 and so on along `axis` of x, as int32. */
om_value om_positions_along(om_graph *g, om_value x, int axis);

om_value om_ml_expand_dims(om_graph *g, om_value x, om_ints axes);
/* As in PyTorch, an axis whose size is not 1 stays. */
om_value om_ml_squeeze(om_graph *g, om_value x, om_ints axes);
/* `first_column_axis` may count from the end, or be the rank. */
om_value om_ml_flatten_2d(om_graph *g, om_value x, int64_t first_column_axis);
om_value om_ml_transpose(om_graph *g, om_value x, om_ints perm);
om_value om_ml_stack(om_graph *g, const om_value *values, int count, int axis);
om_value om_ml_concat(om_graph *g, const om_value *values, int count, int axis, bool interleave);

/* Python's slices. Each list is read for every axis of x, whatever its count. */
typedef struct om_ml_bounds {
    om_ints begin, end, strides, from_start, to_end, squeezed;
} om_ml_bounds;

om_value om_ml_slice(om_graph *g, om_value x, const om_ml_bounds *bounds);
/* `amounts` has before and after for the last two axes. */
om_value om_ml_crop(om_graph *g, om_value x, om_ints amounts);

om_value om_ml_range(om_graph *g, om_dtype dtype, double start, double end, double step);
/* Keeps the elements of each matrix whose column minus row lies in [low, high]. x has two axes or more. */
om_value om_ml_band(om_graph *g, om_value x, double low, double high);
/* The same by the number of diagonals below and above. A negative number is no limit. */
om_value om_ml_band_part(om_graph *g, om_value x, int64_t below, int64_t above);
/* `axis` counts in the result. */
om_value om_ml_one_hot(om_graph *g, om_value indices, int axis, int64_t size, om_value on, om_value off);
om_value om_ml_sliding_windows(om_graph *g, om_value x, int axis, int64_t size, int64_t stride);
/* Reverses the first `lengths[i]` steps of each sequence i. */
om_value om_ml_reverse_sequences(om_graph *g, om_value x, om_value lengths, int batch_axis, int step_axis);

enum { OM_ML_SCATTER_SUB = OM_SCATTER_MIN + 1, OM_ML_SCATTER_DIV };
/* `kind` is OM_SCATTER, OM_SCATTER_ALONG_AXIS, or OM_ML_SCATTER_ND, which takes no axis. `mode` is one of the two
 * above, or an om_scatter_mode. */
enum { OM_ML_SCATTER_ND = OM_KIND_COUNT };
om_value om_ml_scatter(om_graph *g, int kind, om_value data, om_value indices, om_value updates, int axis, int mode);

/* A constant of int8 or uint8, from all its elements packed into `bits` bits each, which may cross bytes. An ML Program
 * fills each byte from its lowest bit, and a NeuralNetwork from its highest. */
om_value om_unpack_bits(om_graph *g, const om_type *type, int bits, bool from_highest, om_bytes packed);

/* image.c. An image is [N, C, spatial axes...]. */

typedef enum {
    OM_PADDING_GIVEN,
    OM_PADDING_SAME,      /* what makes the stride alone decide the size; an odd pixel goes after */
    OM_PADDING_SAME_LOWER /* or before */
} om_padding_mode;

/* The window has strides and dilations for each spatial axis, and two amounts of padding for each. */
typedef struct om_padded_window {
    om_ints strides, dilations, pad;
    om_padding_mode padding;
} om_padded_window;

om_value om_ml_conv(om_graph *g, om_value x, om_value weight, om_value bias, om_padded_window sweep, int64_t groups);
/* `sizes` may ask for a size on each spatial axis: the result is cropped at its end, or extended with the bias. */
om_value om_ml_deconv(om_graph *g, om_value x, om_value weight, om_value bias, om_padded_window sweep, int64_t groups,
                      om_ints sizes);

/* What becomes of a last window that reaches past the padding. */
typedef enum { OM_LAST_DROPPED, OM_LAST_KEPT_IF_ON_IMAGE, OM_LAST_KEPT } om_last_window;

enum { OM_ML_L2_POOL = OM_KIND_COUNT };
/* `kind` is that, OM_MAX_POOL or OM_AVG_POOL. */
om_value om_ml_pool(om_graph *g, int kind, om_value x, om_ints kernel, om_padded_window sweep, om_last_window last,
                    bool exclude_padding);

typedef enum { OM_GRID_DEFAULT, OM_GRID_STRICT_CORNERS, OM_GRID_CORNERS, OM_GRID_OFFSET, OM_GRID_HALF_PIXEL } om_grid;

/* `count` sample points between the pixel centres `start` and `end`, along the last axis, where those have size 1. */
om_value om_ml_grid(om_graph *g, om_value start, om_value end, int64_t count, om_grid grid);
om_value om_ml_blend(om_graph *g, om_value a, om_value b, om_value share_of_b);
/* Gives the last axes of x, which has enough of them, these sizes. Without `linear`, a point takes the pixel that it
 * lies in: with OM_GRID_DEFAULT, pixels start at whole numbers. */
om_value om_ml_resize(om_graph *g, om_value x, om_ints sizes, om_grid grid, bool linear);
/* The same by factors for the height and the width. */
om_value om_ml_upsample(om_graph *g, om_value x, const double factors[2], om_grid grid, bool linear);

#endif
