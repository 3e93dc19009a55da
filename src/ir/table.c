#include "ir/internal.h"

/* clang-format off */
#define ATTR(type, field) {#field, OM_ATTR_##type, offsetof(om_attrs, field)}
#define AXIS    ATTR(INT, axis)
#define MODE    ATTR(INT, mode)
#define ALPHA   ATTR(REAL, alpha)
#define BETA    ATTR(REAL, beta)
#define EPSILON ATTR(REAL, epsilon)
#define STRIDES ATTR(INTS, strides)
#define PAD     ATTR(SIZE_LIST, pad)
#define KEEP    ATTR(BOOL, keep_dims)

#define BOOLS   OM_ONLY(OM_BOOL)
#define F32     OM_ONLY(OM_F32)
#define BYTES   (OM_ONLY(OM_I8) | OM_ONLY(OM_U8))
#define SINGLES (OM_ONLY(OM_F16) | OM_ONLY(OM_F32)) /* what an OM_FLOAT32_KERNEL can be given */

#define IN(name, dtypes)       {name, dtypes, false, false}
#define OWN(name, dtypes)      {name, dtypes, true, false}
#define OPTIONAL(name, dtypes) {name, dtypes, false, true}
#define X(dtypes)              IN("x", dtypes)
#define INDICES                OWN("indices", OM_ONLY(OM_I32) | OM_ONLY(OM_I64))
#define BOUND(name)            OWN(name, OM_ONLY(OM_I32))

#define NONE                   {{0}}

#define SCATTERED  {IN("data", OM_ANY), INDICES, IN("updates", OM_ANY)}
#define NORMALISED {X(SINGLES), OPTIONAL("gamma", SINGLES), OPTIONAL("beta", SINGLES)}
#define WEIGHTED   {X(SINGLES), IN("weight", SINGLES), OPTIONAL("bias", SINGLES)}
#define CONV_ATTRS {STRIDES, ATTR(INTS, dilations), PAD, ATTR(INT, groups)}

/* The columns from the operands to the access, for families of ops. */
#define ELEMENTWISE(type)  type, om_simplify_elementwise, om_run_elementwise, OM_ACCESS_ELEMENTWISE
#define UNARY(dtypes)      {X(dtypes)}, NONE, ELEMENTWISE(om_type_same)
#define UNARY_WITH(...)    {X(OM_FLOATS)}, {__VA_ARGS__}, ELEMENTWISE(om_type_same)
#define BINARY(dtypes)     {X(dtypes), IN("y", dtypes)}, NONE, ELEMENTWISE(om_type_binary)
#define COMPARISON(dtypes) {X(dtypes), IN("y", dtypes)}, NONE, ELEMENTWISE(om_type_comparison)
#define REDUCTION          {X(OM_NUMERIC)}, {ATTR(INTS, axes), KEEP}, om_type_reduce, om_simplify_reduction, om_run_reduce, OM_ACCESS_REDUCTION
#define ARG_REDUCTION      {X(OM_NUMERIC)}, {AXIS, KEEP}, om_type_arg_reduce, NULL, om_run_arg_reduce, OM_ACCESS_ONE_AXIS

#define PLAIN     OM_HALF_PLAIN
#define BOUNDED   OM_HALF_BOUNDED
#define MAGNIFIES OM_HALF_MAGNIFIES
#define SCALES    OM_HALF_SCALES
#define SHRINKS   OM_HALF_SHRINKS
#define WIDENS    OM_HALF_WIDENS
#define PRODUCT   (OM_HALF_LAYER | OM_HALF_HEAVY)
#define NORM      (OM_HALF_LAYER | OM_HALF_BOUNDED | OM_HALF_NORM)

#define RECURS    (OM_HALF_LAYER | OM_HALF_BOUNDED | OM_HALF_NEVER)

#pragma GCC diagnostic error "-Wmissing-field-initializers"

/* Each row: name, operands, attributes, type rule, simplifier, kernel, access, range rule, flags, float16. */
const om_op_def om_op_defs[OM_KIND_COUNT] = {
    [OM_INPUT] = {"input", NONE, {ATTR(INT, index), ATTR(DTYPE, dtype), ATTR(SIZE_LIST, shape)},
                  om_type_input, NULL, NULL, OM_ACCESS_NONE, om_range_any, 0, PLAIN},
    [OM_CONST] = {"const", NONE, NONE,
                  om_type_input, NULL, NULL, OM_ACCESS_NONE, om_range_any, 0, PLAIN},
    [OM_COPY]  = {"copy", {X(OM_ANY)}, {ATTR(INT, index)},
                  om_type_same, NULL, om_run_view, OM_ACCESS_RESHAPE, om_range_moved, OM_MOVES, PLAIN},

    [OM_ABS]           = {"abs",           UNARY(OM_NUMERIC),       om_range_abs,      OM_GROWS, SCALES},
    [OM_ACOS]          = {"acos",          UNARY(OM_FLOATS),        om_range_any,      0, PLAIN},
    [OM_ASIN]          = {"asin",          UNARY(OM_FLOATS),        om_range_any,      0, PLAIN},
    [OM_ATAN]          = {"atan",          UNARY(OM_FLOATS),        om_range_any,      0, PLAIN},
    [OM_CAST]          = {"cast",          {X(OM_ANY)}, {ATTR(DTYPE, dtype)}, ELEMENTWISE(om_type_cast),
                                                                    om_range_cast,     OM_GROWS, PLAIN},
    [OM_CEIL]          = {"ceil",          UNARY(OM_FLOATS),        om_range_rounded,  0, MAGNIFIES | WIDENS},
    [OM_CLIP]          = {"clip",          UNARY_WITH(ALPHA, BETA), om_range_clip,     0, PLAIN},
    [OM_COS]           = {"cos",           UNARY(OM_FLOATS),        om_range_unit,     0, MAGNIFIES | BOUNDED},
    [OM_COSH]          = {"cosh",          UNARY(OM_FLOATS),        om_range_any,      0, WIDENS},
    [OM_ERF]           = {"erf",           UNARY(OM_FLOATS),        om_range_unit,     0, BOUNDED},
    [OM_EXP]           = {"exp",           UNARY(OM_FLOATS),        om_range_exp,      0, WIDENS},
    [OM_FLOOR]         = {"floor",         UNARY(OM_FLOATS),        om_range_rounded,  0, MAGNIFIES | WIDENS},
    [OM_GELU]          = {"gelu",          UNARY_WITH(MODE),        om_range_any,      0, PLAIN},
    [OM_LEAKY_RELU]    = {"leaky_relu",    UNARY_WITH(ALPHA),       om_range_any,      0, SCALES},
    [OM_LOG]           = {"log",           UNARY(OM_FLOATS),        om_range_any,      0, BOUNDED | SHRINKS},
    [OM_LOGICAL_NOT]   = {"logical_not",   UNARY(BOOLS),            om_range_any,      0, PLAIN},
    [OM_RELU]          = {"relu",          UNARY(OM_NUMERIC),       om_range_relu,     0, SCALES},
    [OM_ROUND]         = {"round",         UNARY(OM_FLOATS),        om_range_rounded,  0, MAGNIFIES | WIDENS},
    [OM_RSQRT]         = {"rsqrt",         UNARY(OM_FLOATS),        om_range_any,      0, SHRINKS},
    [OM_SIGMOID]       = {"sigmoid",       UNARY(OM_FLOATS),        om_range_fraction, 0, BOUNDED},
    [OM_SIGMOID_HARD]  = {"sigmoid_hard",  UNARY_WITH(ALPHA, BETA), om_range_fraction, 0, PLAIN},
    [OM_SIGN]          = {"sign",          UNARY(OM_NUMERIC),       om_range_unit,     0, BOUNDED},
    [OM_SILU]          = {"silu",          UNARY(OM_FLOATS),        om_range_any,      0, PLAIN},
    [OM_SIN]           = {"sin",           UNARY(OM_FLOATS),        om_range_unit,     0, MAGNIFIES | BOUNDED},
    [OM_SINH]          = {"sinh",          UNARY(OM_FLOATS),        om_range_any,      0, WIDENS},
    [OM_SQRT]          = {"sqrt",          UNARY(OM_FLOATS),        om_range_sqrt,     0, SHRINKS},
    [OM_TAN]           = {"tan",           UNARY(OM_FLOATS),        om_range_any,      0, MAGNIFIES},
    [OM_TANH]          = {"tanh",          UNARY(OM_FLOATS),        om_range_unit,     0, BOUNDED},

    [OM_ADD]           = {"add",           BINARY(OM_NUMERIC),     om_range_add,       OM_GROWS | OM_COMMUTATIVE, SCALES},
    [OM_SUB]           = {"sub",           BINARY(OM_NUMERIC),     om_range_sub,       OM_GROWS, SCALES},
    [OM_MUL]           = {"mul",           BINARY(OM_NUMERIC),     om_range_mul,       OM_GROWS | OM_COMMUTATIVE, PLAIN},
    [OM_REAL_DIV]      = {"real_div",      BINARY(OM_FLOATS),      om_range_real_div,  0, SHRINKS},
    [OM_FLOOR_DIV]     = {"floor_div",     BINARY(OM_NUMERIC),     om_range_floor_div, OM_GROWS, MAGNIFIES | WIDENS},
    [OM_POW]           = {"pow",           BINARY(OM_NUMERIC),     om_range_pow,       OM_GROWS, OM_HALF_POWER | SHRINKS},
    [OM_MAXIMUM]       = {"maximum",       BINARY(OM_NUMERIC),     om_range_maximum,   OM_COMMUTATIVE, SCALES},
    [OM_MINIMUM]       = {"minimum",       BINARY(OM_NUMERIC),     om_range_minimum,   OM_COMMUTATIVE, SCALES},
    [OM_EQUAL]         = {"equal",         COMPARISON(OM_ANY),     om_range_any,       OM_COMMUTATIVE, MAGNIFIES},
    [OM_NOT_EQUAL]     = {"not_equal",     COMPARISON(OM_ANY),     om_range_any,       OM_COMMUTATIVE, MAGNIFIES},
    [OM_LESS]          = {"less",          COMPARISON(OM_NUMERIC), om_range_any,       0, PLAIN},
    [OM_LESS_EQUAL]    = {"less_equal",    COMPARISON(OM_NUMERIC), om_range_any,       0, PLAIN},
    [OM_GREATER]       = {"greater",       COMPARISON(OM_NUMERIC), om_range_any,       0, PLAIN},
    [OM_GREATER_EQUAL] = {"greater_equal", COMPARISON(OM_NUMERIC), om_range_any,       0, PLAIN},
    [OM_LOGICAL_AND]   = {"logical_and",   BINARY(BOOLS),          om_range_any,       OM_COMMUTATIVE, PLAIN},
    [OM_LOGICAL_OR]    = {"logical_or",    BINARY(BOOLS),          om_range_any,       OM_COMMUTATIVE, PLAIN},
    [OM_LOGICAL_XOR]   = {"logical_xor",   BINARY(BOOLS),          om_range_any,       OM_COMMUTATIVE, PLAIN},
    [OM_SELECT]        = {"select",        {OWN("cond", BOOLS), IN("a", OM_ANY), IN("b", OM_ANY)}, NONE, ELEMENTWISE(om_type_select),
                                                                   om_range_select,    OM_COREML_NO_BOOLS, SCALES},

    [OM_RESHAPE]   = {"reshape", {X(OM_ANY)}, {ATTR(SIZE_LIST, shape)},
                      om_type_reshape, om_simplify_reshape, om_run_view, OM_ACCESS_RESHAPE, om_range_moved, OM_MOVES, PLAIN},
    [OM_TRANSPOSE] = {"transpose", {X(OM_ANY)}, {ATTR(INTS, perm)},
                      om_type_transpose, om_simplify_transpose, om_run_view, OM_ACCESS_TRANSPOSE, om_range_moved, OM_MOVES, PLAIN},
    [OM_SLICE]     = {"slice_by_index", {X(OM_ANY)}, {ATTR(SIZE_LIST, begin), ATTR(SIZE_LIST, size), STRIDES},
                      om_type_slice, om_simplify_slice, om_run_view, OM_ACCESS_EACH_AXIS, om_range_moved, OM_MOVES, PLAIN},
    [OM_CONCAT]    = {"concat", {IN("values", OM_ANY)}, {AXIS},
                      om_type_concat, om_simplify_concat, om_run_concat, OM_ACCESS_ONE_AXIS, om_range_moved, OM_MOVES | OM_VARIADIC, PLAIN},
    [OM_TILE]      = {"tile", {X(OM_ANY)}, {ATTR(SIZE_LIST, reps)},
                      om_type_tile, om_simplify_tile, om_run_view, OM_ACCESS_TILE, om_range_moved, OM_MOVES, PLAIN},
    [OM_PAD]       = {"pad", {X(OM_ANY)}, {PAD, MODE, ALPHA},
                      om_type_pad, om_simplify_pad, om_run_pad, OM_ACCESS_EACH_AXIS, om_range_pad, OM_COREML_NO_BOOLS | OM_COREML_NO_INTEGERS, PLAIN},

    [OM_GATHER]             = {"gather", {X(OM_ANY), INDICES}, {AXIS},
                               om_type_gather, om_simplify_gather, om_run_gather, OM_ACCESS_ONE_AXIS,
                               om_range_moved, OM_MOVES | OM_COREML_NO_BOOLS, PLAIN},
    [OM_GATHER_ALONG_AXIS]  = {"gather_along_axis", {X(OM_ANY), INDICES}, {AXIS},
                               om_type_gather_along_axis, NULL, om_run_gather_along_axis, OM_ACCESS_ONE_AXIS,
                               om_range_moved, OM_MOVES | OM_COREML_NO_BOOLS, PLAIN},
    [OM_GATHER_ND]          = {"gather_nd", {X(OM_ANY), INDICES}, NONE,
                               om_type_gather_nd, om_simplify_ramp_lookup, om_run_gather_nd, OM_ACCESS_OTHER,
                               om_range_moved, OM_MOVES | OM_COREML_NO_BOOLS, PLAIN},
    [OM_SCATTER]            = {"scatter", SCATTERED, {AXIS, MODE},
                               om_type_scatter, om_simplify_scatter, om_run_scatter, OM_ACCESS_ONE_AXIS,
                               om_range_scatter, OM_GROWS | OM_IN_PLACE | OM_COREML_NO_BOOLS, PLAIN},
    [OM_SCATTER_ALONG_AXIS] = {"scatter_along_axis", SCATTERED, {AXIS, MODE},
                               om_type_scatter_along_axis, om_simplify_scatter, om_run_scatter_along_axis, OM_ACCESS_ONE_AXIS,
                               om_range_scatter, OM_GROWS | OM_IN_PLACE | OM_COREML_NO_BOOLS, PLAIN},
    [OM_SLICE_UPDATE]       = {"slice_update", {X(OM_ANY), IN("update", OM_ANY), BOUND("begin"), BOUND("end")}, NONE,
                               om_type_slice_update, NULL, om_run_slice_update, OM_ACCESS_OTHER,
                               om_range_updated, OM_UPDATES | OM_IN_PLACE, PLAIN},

    [OM_REDUCE_SUM]    = {"reduce_sum",    REDUCTION,     om_range_sum,      OM_GROWS,   WIDENS | SCALES},
    [OM_REDUCE_MEAN]   = {"reduce_mean",   REDUCTION,     om_range_mean,     OM_GROWS,   SCALES},
    [OM_REDUCE_MAX]    = {"reduce_max",    REDUCTION,     om_range_moved,    OM_SELECTS | OM_NEUTRAL_LOWEST, PLAIN},
    [OM_REDUCE_MIN]    = {"reduce_min",    REDUCTION,     om_range_moved,    OM_SELECTS | OM_NEUTRAL_HIGHEST, PLAIN},
    [OM_REDUCE_PROD]   = {"reduce_prod",   REDUCTION,     om_range_product,  OM_GROWS | OM_NEUTRAL_ONE, WIDENS | OM_HALF_ACCUMULATES},
    [OM_REDUCE_ARGMAX] = {"reduce_argmax", ARG_REDUCTION, om_range_position, OM_NEUTRAL_LOWEST, PLAIN},
    [OM_REDUCE_ARGMIN] = {"reduce_argmin", ARG_REDUCTION, om_range_position, OM_NEUTRAL_HIGHEST, PLAIN},
    [OM_CUMSUM]        = {"cumsum", {X(OM_NUMERIC)}, {AXIS, ATTR(BOOL, exclusive), ATTR(BOOL, reverse)},
                          om_type_along_axis, NULL, om_run_cumsum, OM_ACCESS_ONE_AXIS, om_range_sum, OM_GROWS, WIDENS | OM_HALF_ACCUMULATES},
    [OM_ARGSORT]       = {"argsort", {X(OM_NUMERIC)}, {AXIS, ATTR(BOOL, ascending)},
                          om_type_argsort, NULL, om_run_argsort, OM_ACCESS_ONE_AXIS, om_range_position, OM_NEUTRAL_HIGHEST, OM_HALF_LAYER},

    [OM_SOFTMAX]        = {"softmax", {X(SINGLES)}, {AXIS},
                           om_type_along_axis, NULL, om_run_softmax, OM_ACCESS_ONE_AXIS,
                           om_range_fraction, OM_FLOAT32_KERNEL | OM_IN_PLACE | OM_NEUTRAL_LOWEST, OM_HALF_LAYER | BOUNDED},
    [OM_LAYER_NORM]     = {"layer_norm", NORMALISED, {AXIS, EPSILON},
                           om_type_layer_norm, NULL, om_run_layer_norm, OM_ACCESS_ROWS,
                           om_range_any, OM_FLOAT32_KERNEL | OM_IN_PLACE, NORM},
    [OM_INSTANCE_NORM]  = {"instance_norm", NORMALISED, {EPSILON},
                           om_type_instance_norm, NULL, om_run_instance_norm, OM_ACCESS_ROWS,
                           om_range_any, OM_FLOAT32_KERNEL | OM_IN_PLACE, NORM},
    [OM_MATMUL]         = {"matmul", {X(SINGLES | OM_INTEGERS), IN("y", SINGLES | OM_INTEGERS)}, {ATTR(BOOL, transpose_x), ATTR(BOOL, transpose_y)},
                           om_type_matmul, NULL, om_run_matmul, OM_ACCESS_MATMUL,
                           om_range_dot, OM_GROWS | OM_FLOAT32_KERNEL, PRODUCT},
    [OM_LINEAR]         = {"linear", WEIGHTED, NONE,
                           om_type_linear, NULL, om_run_linear, OM_ACCESS_ROWS,
                           om_range_dot, OM_FLOAT32_KERNEL, PRODUCT},
    [OM_ATTENTION]      = {"scaled_dot_product_attention",
                           {IN("query", SINGLES), IN("key", SINGLES), IN("value", SINGLES), OPTIONAL("attn_mask", SINGLES)}, NONE,
                           om_type_attention, om_simplify_attention, om_run_attention, OM_ACCESS_OTHER,
                           om_range_any, OM_FLOAT32_KERNEL, PRODUCT},
    [OM_CONV]           = {"conv", WEIGHTED, CONV_ATTRS,
                           om_type_conv, om_simplify_conv, om_run_conv, OM_ACCESS_WINDOW,
                           om_range_dot, OM_FLOAT32_KERNEL, PRODUCT},
    [OM_CONV_TRANSPOSE] = {"conv_transpose", WEIGHTED, CONV_ATTRS,
                           om_type_conv, om_simplify_conv, om_run_conv_transpose, OM_ACCESS_WINDOW,
                           om_range_any, OM_FLOAT32_KERNEL, PRODUCT},
    [OM_MAX_POOL]       = {"max_pool", {X(SINGLES)}, {ATTR(INTS, kernel_sizes), STRIDES, PAD},
                           om_type_pool, NULL, om_run_pool, OM_ACCESS_WINDOW,
                           om_range_moved, OM_SELECTS | OM_FLOAT32_KERNEL | OM_NEUTRAL_LOWEST, PLAIN},
    [OM_AVG_POOL]       = {"avg_pool", {X(SINGLES)}, {ATTR(INTS, kernel_sizes), STRIDES, PAD, ATTR(BOOL, exclude_padding)},
                           om_type_pool, NULL, om_run_pool, OM_ACCESS_WINDOW,
                           om_range_any, OM_FLOAT32_KERNEL, SCALES},

    [OM_UPSAMPLE_NEAREST]  = {"upsample_nearest_neighbor", {X(SINGLES)}, {STRIDES},
                              om_type_upsample, om_simplify_same_count, om_run_upsample, OM_ACCESS_WINDOW,
                              om_range_moved, OM_SELECTS | OM_FLOAT32_KERNEL, PLAIN},
    [OM_UPSAMPLE_BILINEAR] = {"upsample_bilinear", {X(SINGLES)}, {STRIDES, ATTR(BOOL, align_corners)},
                              om_type_upsample, om_simplify_same_count, om_run_upsample, OM_ACCESS_WINDOW,
                              om_range_any, OM_FLOAT32_KERNEL, SCALES},

    [OM_QUANTIZE]     = {"quantize", {X(OM_ONLY(OM_F32)), IN("scale", OM_ONLY(OM_F32))}, {ATTR(INT, bits)},
                         om_type_runs, NULL, om_run_quantize, OM_ACCESS_OTHER, om_range_any, OM_COMPRESSES, OM_HALF_LAYER},
    [OM_PALETTIZE]    = {"palettize", {X(OM_ONLY(OM_F32)), IN("lut", OM_ONLY(OM_F32))}, {ATTR(INT, bits)},
                         om_type_runs, NULL, om_run_palettize, OM_ACCESS_OTHER, om_range_any, OM_COMPRESSES, OM_HALF_LAYER},
    [OM_LUT_TO_DENSE] = {"lut_to_dense", {IN("indices", OM_ONLY(OM_U8)), OWN("lut", SINGLES)}, {ATTR(INT, bits)},
                         om_type_runs, NULL, om_run_lut_to_dense, OM_ACCESS_OTHER, om_range_entries, OM_DECOMPRESSES, OM_HALF_LAYER},
    [OM_DEQUANTIZE] = {"dequantize", {IN("data", BYTES), OWN("scale", SINGLES), IN("offset", BYTES)}, {ATTR(INT, bits)},
                       om_type_dequantize, NULL, om_run_dequantize, OM_ACCESS_OTHER, om_range_dequantize, OM_DECOMPRESSES, OM_HALF_LAYER},

    [OM_RECURRENT] = {"while_loop", {IN("fed", F32), IN("weight", F32), IN("bias", F32), IN("state", F32)}, {MODE, ATTR(INTS, activations), ALPHA, BETA},
                      om_type_recurrent, NULL, om_run_recurrent, OM_ACCESS_OTHER, om_range_any, 0, RECURS},
    [OM_LSTM]      = {"lstm", {X(F32), IN("weight_ih", F32), IN("weight_hh", F32), IN("bias", F32), IN("initial_h", F32), IN("initial_c", F32)}, NONE,
                      om_type_lstm, NULL, NULL, OM_ACCESS_OTHER, om_range_any, 0, RECURS},
    [OM_RESULT]    = {"result", {X(F32)}, {ATTR(INT, index), MODE},
                      om_type_result, NULL, om_run_result, OM_ACCESS_OTHER, om_range_any, 0, RECURS},

    [OM_RANDOM] = {"random", NONE, {ATTR(DTYPE, dtype), ATTR(SIZE_LIST, shape), MODE, ATTR(INT, index)},
                   om_type_input, NULL, om_run_random, OM_ACCESS_NONE, om_range_any, 0, OM_HALF_NEVER},

    [OM_SIZES_VALUE] = {"sizes", NONE, {ATTR(DTYPE, dtype), ATTR(SIZE_LIST, shape), ATTR(SIZE_LIST, size)},
                        om_type_input, NULL, om_run_sizes, OM_ACCESS_NONE, om_range_sizes, 0, PLAIN},
    [OM_IOTA]        = {"range_1d", NONE, {ATTR(DTYPE, dtype), ATTR(SIZE_LIST, shape)},
                        om_type_input, NULL, om_run_iota, OM_ACCESS_NONE, om_range_iota, 0, PLAIN},
    [OM_NON_ZERO]    = {"non_zero", {X(BOOLS)}, {ATTR(DTYPE, dtype), ATTR(SIZE_LIST, shape)},
                        om_type_input, NULL, om_run_non_zero, OM_ACCESS_OTHER, om_range_position, 0, PLAIN},
    [OM_MOVE_BLOCKS] = {"move_blocks", {X(OM_FLOATS)}, {STRIDES, MODE, ATTR(BOOL, reverse)},
                        om_type_move_blocks, NULL, NULL, OM_ACCESS_WINDOW, om_range_moved, OM_SELECTS, PLAIN},

    [OM_REQUANTIZE] = {"requantize", {X(SINGLES)}, {ALPHA, ATTR(INT, index)},
                       om_type_same, NULL, NULL, OM_ACCESS_ELEMENTWISE, om_range_any, 0, PLAIN},
};
/* clang-format on */

bool om_can_grow(om_value op)
{
    if (!om_has_flag(op, OM_GROWS) || !om_is_integer(om_dtype_of(op)))
        return false;
    if (om_op_defs[op->kind].range == om_range_scatter)
        return op->attr->mode == OM_SCATTER_ADD || op->attr->mode == OM_SCATTER_MUL;
    return op->kind != OM_CAST || om_is_float(om_dtype_of(op->in[0]));
}
