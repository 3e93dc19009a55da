/* Convenient forms of om_build. kernels/ops.h says what each op means.
 * Axes may be negative here. An operand that is optional there may be NULL here. A size may be given as an integer, and
 * a list of sizes as om_ints. */
#ifndef OM_IR_BUILD_H
#define OM_IR_BUILD_H

#include "ir/constant.h"

/* `axis` in [0, rank). If it is out of range, records an error and gives 0. */
int om_axis(om_graph *g, int64_t axis, int rank);

om_value om_unary(om_graph *g, om_kind kind, om_value x);
om_value om_binary(om_graph *g, om_kind kind, om_value x, om_value y);
/* The second operand is a scalar with the dtype of x. */
om_value om_binary_scalar(om_graph *g, om_kind kind, om_value x, double y);
om_value om_binary_size(om_graph *g, om_kind kind, om_value x, om_size y);
om_value om_add(om_graph *g, om_value x, om_value y);
om_value om_sub(om_graph *g, om_value x, om_value y);
om_value om_mul(om_graph *g, om_value x, om_value y);
/* Truncates for integers, as C and ONNX do. */
om_value om_div(om_graph *g, om_value x, om_value y);
/* The remainder that has the sign of y. */
om_value om_floor_mod(om_graph *g, om_value x, om_value y);
om_value om_neg(om_graph *g, om_value x);
om_value om_select(om_graph *g, om_value cond, om_value a, om_value b);
om_value om_cast(om_graph *g, om_value x, om_dtype dtype);
/* Also for integers, and for infinite bounds. */
om_value om_clip(om_graph *g, om_value x, double low, double high);
om_value om_leaky_relu(om_graph *g, om_value x, double alpha);
om_value om_sigmoid_hard(om_graph *g, om_value x, double alpha, double beta);
om_value om_gelu(om_graph *g, om_value x, om_gelu_mode mode);
/* log(1 + exp(x)), in a form that does not overflow. */
om_value om_softplus(om_graph *g, om_value x);

/* One dimension may be -1. A 0 is a 0. */
om_value om_reshape(om_graph *g, om_value x, om_sizes shape);
/* `axis` counts in the result. */
om_value om_unsqueeze(om_graph *g, om_value x, int axis);
om_value om_squeeze(om_graph *g, om_value x, int axis);
/* Puts 1s before the shape until it has `rank` axes. */
om_value om_with_rank(om_graph *g, om_value x, int rank);
/* [the axes before `begin` merged, those in [begin, end) merged, the rest merged]. */
om_value om_fold_to_3d(om_graph *g, om_value x, int begin, int end);
om_value om_transpose(om_graph *g, om_value x, om_ints perm);
om_value om_swap_axes(om_graph *g, om_value x, int a, int b);
om_value om_move_axis(om_graph *g, om_value x, int from, int to);
/* Moves blocks of pixels, of the height and width `block`, out of an [N, C, H, W] image or back into it. */
om_value om_move_blocks(om_graph *g, om_value x, om_ints block, om_block_place place, bool into_image);
om_value om_slice(om_graph *g, om_value x, om_sizes begin, om_sizes size, om_ints strides);
om_value om_slice_axis(om_graph *g, om_value x, int axis, om_size begin, om_size size, int64_t stride);
/* `size` neighbouring elements from `begin`. */
om_value om_narrow(om_graph *g, om_value x, int axis, om_size begin, om_size size);
om_value om_flip(om_graph *g, om_value x, int axis);
om_value om_concat(om_graph *g, const om_value *values, int count, int axis);
om_value om_concat2(om_graph *g, om_value first, om_value second, int axis);
om_value om_tile(om_graph *g, om_value x, om_sizes reps);
/* Whether `value` is a tile that repeats only axes of size 1. */
bool om_is_broadcast(om_value value);
/* x must broadcast to exactly `shape`. */
om_value om_broadcast(om_graph *g, om_value x, om_sizes shape);
/* The elements of `vector` along `axis` of a tensor of `rank` axes, whose other dimensions are 1. */
om_value om_along(om_graph *g, om_value vector, int axis, int rank);
om_value om_pad(om_graph *g, om_value x, om_sizes pad, om_pad_mode mode, double constant);
om_value om_pad_axis(om_graph *g, om_value x, int axis, om_size before, om_size after, double constant);

om_value om_gather(om_graph *g, om_value x, om_value indices, int axis);
om_value om_gather_along_axis(om_graph *g, om_value x, om_value indices, int axis);
/* ONNX's GatherND. With batch axes it is om_gather_nd_linear. */
om_value om_gather_nd(om_graph *g, om_value x, om_value indices, int batch_dims);
/* The same as om_linear_index and a gather. */
om_value om_gather_nd_linear(om_graph *g, om_value x, om_value indices, int batch_dims);
om_value om_scatter(om_graph *g, om_value data, om_value indices, om_value updates, int axis, om_scatter_mode mode);
om_value om_scatter_along_axis(om_graph *g, om_value data, om_value indices, om_value updates, int axis,
                               om_scatter_mode mode);
/* ONNX's ScatterND, as om_linear_index and a scatter. */
om_value om_scatter_nd(om_graph *g, om_value data, om_value indices, om_value updates, om_scatter_mode mode);
/* x with `update` written along `axis`, from the int32 `position`, which has one element. The other axes are whole. */
om_value om_slice_update(om_graph *g, om_value x, om_value update, om_value position, int axis);
/* Adds `size`, which broadcasts, to the indices that are negative. */
om_value om_wrap_indices(om_graph *g, om_value indices, om_value size);
/* Row-major positions in an array of shape `dims`, for coordinates that lie along the last axis of `indices`.
 * Coordinates may be negative. If one is out of range, so is the position. */
om_value om_linear_index(om_graph *g, om_value indices, om_sizes dims);

/* Axes come in any order. With none, the result is x. */
om_value om_reduce(om_graph *g, om_kind kind, om_value x, om_ints axes, bool keep_dims);
om_value om_arg_reduce(om_graph *g, om_kind kind, om_value x, int axis, bool keep_dims);
om_value om_cumsum(om_graph *g, om_value x, int axis, bool exclusive, bool reverse);
om_value om_argsort(om_graph *g, om_value x, int axis, bool ascending);
/* log(sum(exp(x))) and log(softmax(x)), in forms that do not overflow. */
om_value om_log_sum_exp(om_graph *g, om_value x, om_ints axes, bool keep_dims);
om_value om_log_softmax(om_graph *g, om_value x, int axis);

om_value om_softmax(om_graph *g, om_value x, int axis);
/* gamma and beta are known or not, and of any shape that broadcasts to x. */
om_value om_layer_norm(om_graph *g, om_value x, om_value gamma, om_value beta, int axis, double epsilon);
/* A vector [C] as [C, 1, ...], so that it broadcasts over the channels of an image of this rank. */
om_value om_per_channel(om_graph *g, om_value vector, int rank);
/* gamma and beta are known or not, and shaped [C]. */
om_value om_instance_norm(om_graph *g, om_value x, om_value gamma, om_value beta, double epsilon);
/* NumPy's matmul: an operand may have rank 1. */
om_value om_matmul(om_graph *g, om_value x, om_value y);
om_value om_matmul_t(om_graph *g, om_value x, om_value y, bool transpose_x, bool transpose_y);
om_value om_linear(om_graph *g, om_value x, om_value weight, om_value bias);
om_value om_attention(om_graph *g, om_value query, om_value key, om_value value, om_value mask);

/* How a convolution or pool steps over an image. An empty list means strides and dilations of 1, or no padding. */
typedef struct om_window {
    om_ints strides, dilations;
    om_sizes pad;
} om_window;

/* `kind` is OM_CONV or OM_CONV_TRANSPOSE. */
om_value om_conv(om_graph *g, om_kind kind, om_value x, om_value weight, om_value bias, const om_window *window,
                 int64_t groups);
/* `kind` is OM_MAX_POOL or OM_AVG_POOL. There is no dilation. */
om_value om_pooling(om_graph *g, om_kind kind, om_value x, om_ints kernel_sizes, const om_window *window,
                    bool exclude_padding);
om_value om_upsample(om_graph *g, om_kind kind, om_value x, int64_t height_factor, int64_t width_factor,
                     bool align_corners);
/* `scale` and `offset` may have a lower rank than `data`, as in broadcasting. A NULL offset is 0. */
om_value om_dequantize(om_graph *g, om_value data, om_value scale, om_value offset, int bits);

/* Where the elements of an integer value are first + step * i, for the position i along `axis`. */
typedef struct om_ramp {
    int axis; /* -1 if they are all the same */
    om_size first;
    int64_t step;
} om_ramp;

bool om_is_ramp(om_graph *g, om_value value, om_ramp *out);

#define om_binary_size(g, kind, x, y) om_binary_size(g, kind, x, OM_SIZE(y))
#define om_reshape(g, x, ...) om_reshape(g, x, OM_AS_SIZES(__VA_ARGS__))
#define om_slice(g, x, begin, size, strides) om_slice(g, x, OM_AS_SIZES(begin), OM_AS_SIZES(size), strides)
#define om_slice_axis(g, x, axis, begin, size, stride) om_slice_axis(g, x, axis, OM_SIZE(begin), OM_SIZE(size), stride)
#define om_narrow(g, x, axis, begin, size) om_narrow(g, x, axis, OM_SIZE(begin), OM_SIZE(size))
#define om_tile(g, x, reps) om_tile(g, x, OM_AS_SIZES(reps))
#define om_broadcast(g, x, shape) om_broadcast(g, x, OM_AS_SIZES(shape))
#define om_pad(g, x, pad, mode, constant) om_pad(g, x, OM_AS_SIZES(pad), mode, constant)
#define om_pad_axis(g, x, axis, before, after, constant) \
    om_pad_axis(g, x, axis, OM_SIZE(before), OM_SIZE(after), constant)
#define om_linear_index(g, indices, dims) om_linear_index(g, indices, OM_AS_SIZES(dims))

#endif
