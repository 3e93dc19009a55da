/* The vocabulary that kernels and the IR share: the kinds of op, what each means, and their attributes.
 *
 * It is Core ML's MIL without MIL's limits: int64 and bool go anywhere, and tensors may be scalars, empty, or of rank
 * up to 8. Every op has one result. Operands agree in dtype unless a comment says otherwise; [brackets] mark trailing
 * operands that may be left out. Axes are never negative. Integer arithmetic wraps. A float16 op computes in float32
 * and rounds its result once. */
#ifndef OM_KERNELS_OPS_H
#define OM_KERNELS_OPS_H

#include "base/tensor.h"

typedef enum om_kind {
    OM_INPUT, /* dtype, shape; `index` is the position among the graph's inputs */
    OM_CONST,
    OM_COPY, /* x; `index` keeps copies apart. Gives an output of a converted file an op of its own */

    /* Elementwise on x. */
    OM_ABS,
    OM_ACOS,
    OM_ASIN,
    OM_ATAN,
    OM_CAST, /* dtype; as om_convert_elements */
    OM_CEIL,
    OM_CLIP, /* min(max(x, alpha), beta) */
    OM_COS,
    OM_COSH,
    OM_ERF,
    OM_EXP,
    OM_FLOOR,
    OM_GELU,       /* mode: om_gelu_mode */
    OM_LEAKY_RELU, /* x < 0 ? alpha * x : x */
    OM_LOG,
    OM_LOGICAL_NOT,
    OM_RELU,
    OM_ROUND, /* ties to even */
    OM_RSQRT,
    OM_SIGMOID,
    OM_SIGMOID_HARD, /* min(max(alpha * x + beta, 0), 1) */
    OM_SIGN,
    OM_SILU,
    OM_SIN,
    OM_SINH,
    OM_SQRT,
    OM_TAN,
    OM_TANH,

    /* Elementwise on x and y, which broadcast. */
    OM_ADD,
    OM_SUB,
    OM_MUL,
    OM_REAL_DIV,  /* floats only */
    OM_FLOOR_DIV, /* rounds down; an integer divided by 0 gives 0 */
    OM_POW,
    OM_MAXIMUM, /* NaN wins */
    OM_MINIMUM,
    OM_EQUAL,
    OM_NOT_EQUAL,
    OM_LESS,
    OM_LESS_EQUAL,
    OM_GREATER,
    OM_GREATER_EQUAL,
    OM_LOGICAL_AND,
    OM_LOGICAL_OR,
    OM_LOGICAL_XOR,
    OM_SELECT, /* cond (bool), a, b; all three broadcast */

    /* Movement. */
    OM_RESHAPE,   /* x; shape, with no 0 or -1 to resolve */
    OM_TRANSPOSE, /* x; result axis i is axis perm[i] of x */
    OM_SLICE,     /* x; along axis i, size[i] elements from begin[i] in steps of strides[i], which may be negative */
    OM_CONCAT,    /* any number of values; axis */
    OM_TILE,      /* x; reps, one for each axis */
    OM_PAD,       /* x; pad (before and after, for each axis; none negative), mode: om_pad_mode, alpha: the constant.
                   * Reflection reaches at most n - 1 elements. */

    /* Indexing. Indices are int32 or int64. A negative one counts from the end; one out of range is an error. */
    OM_GATHER,             /* x, indices; axis */
    OM_GATHER_ALONG_AXIS,  /* x, indices; axis. The other axes of indices equal those of x */
    OM_GATHER_ND,          /* x, indices; the last axis of indices addresses the leading axes of x */
    OM_SCATTER,            /* data, indices (rank 1), updates; axis, mode: om_scatter_mode. In index order */
    OM_SCATTER_ALONG_AXIS, /* data, indices, updates (shaped like indices); axis, mode. Other axes as for the gather */

    /* x, update (of the same rank), begin, end (int32, one for each axis): x with `update` in the place of the block
     * from `begin` up to `end`. Bounds that leave x, or do not have the shape of `update`, are an error. */
    OM_SLICE_UPDATE,

    /* Reductions of x over `axes` (ascending, at least one); keep_dims. Of no elements they give the identity:
     * 0, NaN, the lowest value or -inf, the highest value or inf, 1. An integer mean truncates. */
    OM_REDUCE_SUM,
    OM_REDUCE_MEAN,
    OM_REDUCE_MAX,
    OM_REDUCE_MIN,
    OM_REDUCE_PROD,
    OM_REDUCE_ARGMAX, /* x; axis, keep_dims. int32; the first of equal values */
    OM_REDUCE_ARGMIN,
    OM_CUMSUM,  /* x; axis, exclusive, reverse */
    OM_ARGSORT, /* x; axis, ascending. int32; equal values keep their order */

    /* Neural network layers. Images are [N, C, spatial...] with one to three spatial axes, and `pad` holds before and
     * after for each of those. */
    OM_SOFTMAX,       /* x; axis */
    OM_LAYER_NORM,    /* x, [gamma], [beta], shaped like the axes from `axis` on, which it normalises; epsilon */
    OM_INSTANCE_NORM, /* x (rank 3 or more), [gamma], [beta], shaped [C]; epsilon */
    OM_MATMUL,        /* x, y, of rank 2 or more, whose batch axes broadcast; transpose_x, transpose_y. Also integers */
    OM_LINEAR,        /* x [..., K], weight [N, K], [bias] [N] */
    OM_ATTENTION,     /* query [..., L, E], key [..., S, E], value [..., S, V] with equal batch axes, [mask], which
                       * broadcasts to [..., L, S]:  softmax(query key' / sqrt(E) + mask) value */
    OM_CONV,          /* x, weight [O, C / groups, k...], [bias] [O]; strides, dilations, pad, groups */
    OM_CONV_TRANSPOSE, /* x, weight [C, O / groups, k...], [bias] [O]; the same, where pad crops the result */
    OM_MAX_POOL,       /* x; kernel_sizes, strides, pad. Sizes round down, and padding never wins */
    OM_AVG_POOL,       /* the same, and exclude_padding */

    OM_UPSAMPLE_NEAREST,  /* x (rank 4); strides: a whole factor for each of the last two axes */
    OM_UPSAMPLE_BILINEAR, /* the same, and align_corners; without it, ONNX's half_pixel */

    /* In these three the elements of the first operand, in order, are cut into equal runs, and each row of the second
     * operand serves one run. */
    OM_QUANTIZE,     /* x, scale [runs, 1]: x / scale, rounded and clipped to a signed integer of `bits`, as int8 */
    OM_PALETTIZE,    /* x, lut [runs, 2^bits], ascending: the position of the nearest entry, as uint8 */
    OM_LUT_TO_DENSE, /* indices, lut: the entries. The runs divide the first axis. It keeps a weight compressed */

    /* data (int8 or uint8), scale (float), offset (like data):  (data - offset) * scale, in the dtype of scale.
     * All have one rank, and each dimension of scale and offset divides that of data, so one entry serves a block.
     * `bits` is 4 if data and offset fit in four bits, else 8. It keeps a weight compressed. */
    OM_DEQUANTIZE,

    /* fed [steps, batch, gates * size], weight [gates * size, size], bias [gates * size], state [1 or 2, batch, size];
     * mode: om_recurrence_kind, activations: ONNX's f, g and h as unary ops, which share alpha and beta. A step's gates
     * start as its row of `fed`, plus the hidden state times the weight, plus the bias. It has several results, which
     * lie one after another along axis 0 and which only OM_RESULT reads: the hidden state after each step and, for an
     * LSTM, the last cell. There is at least one step. */
    OM_RECURRENT,
    OM_LSTM,   /* Core ML's: x, weight_ih, weight_hh, bias, initial_h, initial_c; the same results. It has no kernel */
    OM_RESULT, /* x, one of those two; index: 0 for [steps, batch, size], 1 for [batch, size]; mode: that of x */

    OM_RANDOM, /* dtype (float32), shape; mode: om_distribution, index: which draw of a call it is. See noise.h */

    /* Only where sizes vary. The last two have no kernel: padding removes the one, and legalisation makes the other. */
    OM_SIZES_VALUE, /* dtype (an integer or bool), shape, and size: the elements */
    OM_IOTA,        /* shape, of one axis: the int32 vector 0, 1, 2, ... */
    OM_NON_ZERO,    /* x (a bool vector); dtype (int32), shape: how many are true. Their positions */
    OM_MOVE_BLOCKS, /* x (rank 4); strides: a block's height and width, mode: om_block_place, reverse: out of the image
                     */

    /* x; alpha: a scale, index: a zero point. Core ML's quantize to int8 and dequantize, as one. Only legalisation
     * makes it, and it has no kernel. */
    OM_REQUANTIZE,

    OM_KIND_COUNT
} om_kind;

/* The unary ops that a product or convolution can apply to its own result. */
#define OM_EACH_ACTIVATION(X) \
    X(OM_RELU) X(OM_LEAKY_RELU) X(OM_CLIP) X(OM_SIGMOID) X(OM_SIGMOID_HARD) X(OM_SILU) X(OM_TANH) X(OM_GELU)

typedef enum { OM_STANDARD_NORMAL, OM_UNIT_UNIFORM } om_distribution;
typedef enum { OM_GELU_EXACT, OM_GELU_TANH, OM_GELU_SIGMOID } om_gelu_mode;
typedef enum { OM_PAD_CONSTANT, OM_PAD_REFLECT, OM_PAD_REPLICATE } om_pad_mode;
/* Where a block's two axes go beside N and C. */
typedef enum { OM_BLOCKS_BEFORE_BATCH, OM_BLOCKS_BEFORE_CHANNELS, OM_BLOCKS_AFTER_CHANNELS } om_block_place;
/* The gates are in ONNX's order. A GRU resets the hidden state before it is multiplied, or the product after. */
typedef enum { OM_RNN_CELL, OM_GRU_RESET_BEFORE, OM_GRU_RESET_AFTER, OM_LSTM_CELL } om_recurrence_kind;

/* What ONNX's f, g and h are applied to: the gates or all of an RNN, the candidate, and an LSTM's cell. */
enum { OM_OF_GATES, OM_OF_CANDIDATE, OM_OF_CELL };

static inline int om_gate_count(om_recurrence_kind kind)
{
    return kind == OM_LSTM_CELL ? 4 : kind >= OM_GRU_RESET_BEFORE ? 3 : 1;
}

typedef enum { OM_SCATTER_UPDATE, OM_SCATTER_ADD, OM_SCATTER_MUL, OM_SCATTER_MAX, OM_SCATTER_MIN } om_scatter_mode;

/* An op's row in ir/table.c says which of these it reads. */
typedef struct om_attrs {
    om_dtype dtype;
    int axis, index, mode, bits, groups;
    bool keep_dims, transpose_x, transpose_y, exclusive, reverse, ascending, exclude_padding, align_corners;
    double alpha, beta, epsilon;
    union {
        om_ints shape, perm, begin, reps, axes, kernel_sizes, activations;
    };
    union {
        om_ints size, dilations;
    };
    om_ints strides, pad;
    /* Where `shape` (or its like), `size` or `pad` holds sizes that vary, its numbers are only hints. The IR reads and
     * writes those lists with OM_ATTR_SIZES and OM_SET_SIZES, which keep their expressions here. */
    const struct om_expr *const *expressions[3];
} om_attrs;

#endif
