/* The table of the ops that we emit. The dtypes are those that all of ios16 to ios18 allow. */
#include "coreml/program/signature.h"

/* clang-format off */
#define INT32 OM_ONLY(OM_I32)
#define BOOLS OM_ONLY(OM_BOOL)
#define BYTES (OM_ONLY(OM_I8) | OM_ONLY(OM_U8))
#define REALS (OM_ONLY(OM_F16) | OM_ONLY(OM_F32))
#define NUMBERS (REALS | INT32)
#define VALUES (NUMBERS | BOOLS)

#define TENSOR(name) {name, 0, 0}
#define FIXED(name) {name, 0, OM_PARAM_CONSTANT}
#define MAYBE_FIXED(name) {name, 0, OM_PARAM_CONSTANT | OM_PARAM_OPTIONAL}
#define INT(name) {name, INT32, OM_PARAM_CONSTANT}
#define SIZES(name) {name, INT32, 0} /* a flexible program may compute them */
#define FLAG(name) {name, BOOLS, OM_PARAM_CONSTANT}
#define WORD(name) {name, OM_STRINGS, OM_PARAM_CONSTANT}

#define X TENSOR("x")
#define X_Y X, TENSOR("y")
#define INDICES {"indices", INT32, 0}
#define VALIDATE {"validate_indices", BOOLS, OM_PARAM_CONSTANT | OM_PARAM_IOS17}
#define SCATTER TENSOR("data"), INDICES, TENSOR("updates"), INT("axis"), WORD("mode"), VALIDATE
#define REDUCE X, INT("axes"), FLAG("keep_dims")
#define NORM X, MAYBE_FIXED("gamma"), MAYBE_FIXED("beta"), FIXED("epsilon")
#define WINDOW INT("strides"), WORD("pad_type"), INT("pad")
#define CONV X, TENSOR("weight"), MAYBE_FIXED("bias"), WINDOW, INT("dilations"), INT("groups")
#define POOL X, INT("kernel_sizes"), WINDOW, FLAG("ceil_mode")
#define UPSAMPLE X, INT("scale_factor_height"), INT("scale_factor_width")

const om_mil_signature om_mil_signatures[] = {
    {"abs", NUMBERS, {X}, 0},
    {"acos", REALS, {X}, 0},
    {"asin", REALS, {X}, 0},
    {"atan", REALS, {X}, 0},
    {"cast", VALUES, {X, WORD("dtype")}, 0},
    {"ceil", REALS, {X}, 0},
    {"clip", REALS, {X, FIXED("alpha"), FIXED("beta")}, 0},
    {"cos", REALS, {X}, 0},
    {"cosh", REALS, {X}, 0},
    {"erf", REALS, {X}, 0},
    {"exp", REALS, {X}, 0},
    {"floor", REALS, {X}, 0},
    {"gelu", REALS, {X, WORD("mode")}, 0},
    {"leaky_relu", REALS, {X, FIXED("alpha")}, 0},
    {"log", REALS, {X, FIXED("epsilon")}, 0},
    {"logical_not", BOOLS, {X}, 0},
    {"relu", REALS, {X}, 0},
    {"rsqrt", REALS, {X, FIXED("epsilon")}, 0},
    {"sigmoid", REALS, {X}, 0},
    {"sigmoid_hard", REALS, {X, FIXED("alpha"), FIXED("beta")}, 0},
    {"sign", NUMBERS, {X}, 0},
    {"silu", REALS, {X}, 0},
    {"sin", REALS, {X}, 0},
    {"sinh", REALS, {X}, 0},
    {"sqrt", REALS, {X}, 0},
    {"tan", REALS, {X}, 0},
    {"tanh", REALS, {X}, 0},

    {"add", NUMBERS, {X_Y}, 0},
    {"sub", NUMBERS, {X_Y}, 0},
    {"mul", NUMBERS, {X_Y}, 0},
    {"real_div", REALS, {X_Y}, 0},
    {"floor_div", NUMBERS, {X_Y}, 0},
    {"pow", NUMBERS, {X_Y}, 0},
    {"maximum", NUMBERS, {X_Y}, 0},
    {"minimum", NUMBERS, {X_Y}, 0},
    {"equal", NUMBERS, {X_Y}, 0},
    {"not_equal", NUMBERS, {X_Y}, 0},
    {"less", NUMBERS, {X_Y}, 0},
    {"less_equal", NUMBERS, {X_Y}, 0},
    {"greater", NUMBERS, {X_Y}, 0},
    {"greater_equal", NUMBERS, {X_Y}, 0},
    {"logical_and", BOOLS, {X_Y}, 0},
    {"logical_or", BOOLS, {X_Y}, 0},
    {"logical_xor", BOOLS, {X_Y}, 0},
    {"select", VALUES, {{"cond", BOOLS, 0}, TENSOR("a"), TENSOR("b")}, 0},

    {"reshape", VALUES, {X, SIZES("shape")}, 0},
    {"transpose", VALUES, {X, INT("perm")}, 0},
    {"slice_by_index", VALUES, {X, SIZES("begin"), SIZES("end"), INT("stride"), FLAG("begin_mask"), FLAG("end_mask"),
                                FLAG("squeeze_mask")}, 0},
    {"slice_update", VALUES, {X, TENSOR("update"), SIZES("begin"), SIZES("end"), INT("stride"), FLAG("begin_mask"),
                              FLAG("end_mask"), FLAG("squeeze_mask")}, 18},
    {"concat", VALUES, {{"values", 0, OM_PARAM_VARIADIC}, INT("axis"), FLAG("interleave")}, 0},
    {"tile", VALUES, {X, SIZES("reps")}, 0},
    {"pad", REALS, {X, SIZES("pad"), WORD("mode"), FIXED("constant_val")}, 0},

    /* Only in flexible programs. */
    {"shape", VALUES, {X}, 0},
    {"range_1d", INT32, {SIZES("start"), SIZES("end"), INT("step")}, 0},
    {"fill", VALUES, {SIZES("shape"), FIXED("value")}, 0},
    {"expand_dims", VALUES, {X, INT("axes")}, 0},
    {"squeeze", VALUES, {X, INT("axes")}, 0},
    {"flatten2d", VALUES, {X, INT("axis")}, 0},
    {"fill_like", VALUES, {{"ref_tensor", VALUES, 0}, FIXED("value")}, 0},
    {"depth_to_space", REALS, {X, INT("block_size")}, 0},
    {"space_to_depth", REALS, {X, INT("block_size")}, 0},
    {"pixel_shuffle", REALS, {X, INT("upscale_factor")}, 0},
    {"pixel_unshuffle", REALS, {X, {"downscale_factor", OM_ONLY(OM_U32), OM_PARAM_CONSTANT}}, 0},

    {"gather", NUMBERS, {X, INDICES, INT("axis"), INT("batch_dims"), VALIDATE}, 0},
    {"gather_along_axis", NUMBERS, {X, INDICES, INT("axis"), VALIDATE}, 0},
    {"gather_nd", NUMBERS, {X, INDICES, INT("batch_dims"), VALIDATE}, 0},
    {"scatter", NUMBERS, {SCATTER}, 0},
    {"scatter_along_axis", NUMBERS, {SCATTER}, 0},

    {"reduce_sum", NUMBERS, {REDUCE}, 0},
    {"reduce_mean", NUMBERS, {REDUCE}, 0},
    {"reduce_max", NUMBERS, {REDUCE}, 0},
    {"reduce_min", NUMBERS, {REDUCE}, 0},
    {"reduce_prod", NUMBERS, {REDUCE}, 0},
    {"cumsum", NUMBERS, {X, INT("axis"), FLAG("exclusive"), FLAG("reverse")}, 0},
    {"argsort", NUMBERS, {X, INT("axis"), FLAG("ascending")}, 0},

    {"softmax", REALS, {X, INT("axis")}, 0},
    {"layer_norm", REALS, {NORM, INT("axes")}, 0},
    {"instance_norm", REALS, {NORM}, 0},
    {"matmul", NUMBERS, {X_Y, FLAG("transpose_x"), FLAG("transpose_y")}, 0},
    {"linear", REALS, {X, FIXED("weight"), FIXED("bias")}, 0},
    {"scaled_dot_product_attention", REALS, {TENSOR("query"), TENSOR("key"), TENSOR("value"),
                                             {"attn_mask", 0, OM_PARAM_OPTIONAL}}, 18},
    {"conv", REALS, {CONV}, 0},
    {"conv_transpose", REALS, {CONV}, 0},
    {"max_pool", REALS, {POOL}, 0},
    {"avg_pool", REALS, {POOL, FLAG("exclude_padding_from_average")}, 0},
    {"upsample_nearest_neighbor", REALS, {UPSAMPLE}, 0},
    {"upsample_bilinear", REALS, {UPSAMPLE, FLAG("align_corners"), FLAG("half_pixel_centers")}, 0},

    {"read_state", OM_ONLY(OM_F16), {TENSOR("input")}, 18},

    {"classify", OM_ONLY(OM_F32), {TENSOR("probabilities"), WORD("classes")}, 0},

    {"constexpr_lut_to_dense", REALS, {{"indices", OM_ONLY(OM_U8), OM_PARAM_CONSTANT}, FIXED("lut"),
                                       {"shape", OM_ONLY(OM_U32), OM_PARAM_CONSTANT | OM_PARAM_OPTIONAL}}, 0},
    {"lstm", OM_ONLY(OM_F32), {X, TENSOR("initial_h"), TENSOR("initial_c"), FIXED("weight_ih"), FIXED("weight_hh"), FIXED("bias"),
                               WORD("direction"), FLAG("output_sequence"), WORD("recurrent_activation"),
                               WORD("cell_activation"), WORD("activation")}, 0},
    {"while_loop", NUMBERS, {{"loop_vars", NUMBERS, OM_PARAM_VARIADIC}}, 0},
    {"identity", VALUES, {X}, 0},

    {"quantize", REALS, {TENSOR("input"), FIXED("scale"), {"zero_point", BYTES, OM_PARAM_CONSTANT}, WORD("output_dtype")}, 17},
    {"dequantize", BYTES, {TENSOR("input"), FIXED("zero_point"), {"scale", REALS, OM_PARAM_CONSTANT}}, 17},
    {"constexpr_affine_dequantize", BYTES, {FIXED("quantized_data"), FIXED("zero_point"),
                                            {"scale", REALS, OM_PARAM_CONSTANT}, INT("axis")}, 0},
    {"constexpr_blockwise_shift_scale", BYTES, {FIXED("data"), {"scale", REALS, OM_PARAM_CONSTANT},
                                                MAYBE_FIXED("offset")}, 18},
    {0},
};
/* clang-format on */
