/* The rules for single kinds of op: forms that Core ML refuses, crashes on or silently miscomputes.
 * Numbers are read as doubles, which hold any value in a file without overflow. */
#include <math.h>

#include "coreml/program/rules.h"

enum { LARGEST_TEXTURE = 16384, FIRST_BAD_FUSED_BATCH = 10 };

static const om_mil_type *type_of(const om_op_check *c, const char *name)
{
    return &om_checked_arg(c, name)->type;
}

static const om_mil_type *result_type(const om_op_check *c)
{
    return &c->op->outputs[0]->type;
}

/* Whether a constant has an element outside [low, high]. */
static bool strays(const om_mil_var *var, double low, double high)
{
    double element;
    for (int64_t i = 0; om_mil_element(var, i, &element); i++)
        if (element < low || element > high)
            return true;
    return false;
}

static bool arg_strays(const om_op_check *c, const char *name, double low, double high)
{
    return strays(om_checked_arg(c, name), low, high);
}

static bool shapes_match(const om_mil_type *a, const om_mil_type *b)
{
    bool same = a->rank == b->rank;
    for (int i = 0; same && i < a->rank; i++)
        same = a->dim[i] == b->dim[i];
    return same;
}

/* The op that makes an argument, as a subject for the same helpers; its `op` may be NULL. */
static om_op_check maker_of(const om_op_check *c, const char *name)
{
    om_op_check maker = *c;
    maker.op = om_checked_arg(c, name)->producer;
    return maker;
}

static void check_exact_integers(const om_op_check *c)
{
    for (int a = 0; a < c->op->n_args; a++) {
        const om_mil_var *var = c->op->args[a].at[0];
        if (var->type.dtype->dtype == OM_I32 && strays(var, -OM_MAX_EXACT_INTEGER, OM_MAX_EXACT_INTEGER))
            om_violate(c->checker, "'%s' is beyond 2^24, and Core ML may compute int32 in float32",
                       c->op->args[a].name);
    }
}

static void check_cast(const om_op_check *c)
{
    if (type_of(c, "x")->dtype == result_type(c)->dtype)
        om_violate(c->checker, "a cast to the same dtype can pass through fp16");
}

static void check_cast_target(const om_op_check *c)
{
    if (c->signature && !om_dtype_in(result_type(c)->dtype->dtype, c->signature->dtypes))
        om_violate(c->checker, "it casts to %s", result_type(c)->dtype->name);
}

static void check_select(const om_op_check *c)
{
    if (!shapes_match(type_of(c, "cond"), type_of(c, "a")) || !shapes_match(type_of(c, "a"), type_of(c, "b")))
        om_violate(c->checker, "its operands differ in shape, and Core ML can fail to broadcast them");
}

static void check_no_epsilon(const om_op_check *c)
{
    if (om_checked_number(c, "epsilon", 0, 1) != 0)
        om_violate(c->checker, "Core ML adds its epsilon to x, so that must be 0");
}

static void check_half_epsilon(const om_op_check *c)
{
    if (type_of(c, "epsilon")->dtype->dtype == OM_F16 && om_checked_number(c, "epsilon", 0, 1) == 0)
        om_violate(c->checker, "its epsilon is 0 in fp16");
}

static void check_pow(const om_op_check *c)
{
    if (om_checked_number(c, "x", 0, 0) == 2 && !arg_strays(c, "x", 2, 2))
        om_violate(c->checker, "with a constant base of 2, Core ML computes y^2");
}

static void check_clip(const om_op_check *c)
{
    if (om_checked_number(c, "alpha", 0, -INFINITY) >= om_checked_number(c, "beta", 0, INFINITY))
        om_violate(c->checker, "its lower bound is not below its upper bound");
}

static void check_log_of_softmax(const om_op_check *c)
{
    if (result_type(c)->dtype->dtype == OM_F16 && om_mil_is(maker_of(c, "x").op, "softmax"))
        om_violate(c->checker, "the log of an fp16 softmax reaches -inf; use LogSoftmax, or keep it in fp32");
}

static void check_negative_indices(const om_op_check *c)
{
    if (c->function->ios >= 17 && arg_strays(c, "indices", 0, INFINITY))
        om_violate(c->checker, "it has a negative index, and from ios17 Core ML reads index -1 as 0");
}

static void check_gather_nd(const om_op_check *c)
{
    if (!om_checked_arg(c, "indices")->data)
        om_violate(c->checker, "with indices that are not constant, Core ML can return slice 0");
}

static void check_gather_rank(const om_op_check *c)
{
    const om_mil_type *indices = type_of(c, "indices");
    if (indices->rank == 0 && !om_mil_is(maker_of(c, "x").op, "shape"))
        om_violate(c->checker, "its index is a scalar");
    else if (type_of(c, "x")->rank == OM_COREML_MAX_RANK && om_mil_count(indices) == 1)
        om_violate(c->checker, "Core ML takes a single index into 5 axes for a result of rank 6");
}

static void check_slice(const om_op_check *c)
{
    const om_mil_type *x = type_of(c, "x");
    for (int i = 0; i < x->rank; i++) {
        double size = (double)x->dim[i];
        double begin = om_checked_number(c, "begin", i, 0);
        double end = om_checked_number(c, "end_mask", i, 0) != 0 ? 0 : om_checked_number(c, "end", i, 0);
        if (x->dim[i] != OM_MIL_UNKNOWN && (begin < 0 || begin >= size || end < 0 || end > size))
            om_violate(c->checker, "its bounds leave axis %d", i);
        if (size == 1 && om_checked_number(c, "stride", i, 1) < 0)
            om_violate(c->checker, "it runs backwards along axis %d, whose size is 1", i);
    }
}

static void check_squeeze_mask(const om_op_check *c)
{
    if (arg_strays(c, "squeeze_mask", 0, 0))
        om_violate(c->checker, "Core ML can ignore squeeze_mask");
}

static void check_reshape(const om_op_check *c)
{
    int inferred = 0;
    bool resolved = true;
    double size;
    for (int i = 0; om_mil_element(om_checked_arg(c, "shape"), i, &size); i++) {
        inferred += size == -1;
        resolved &= size == -1 || size >= 1;
    }
    if (!resolved || inferred > (om_mil_count(result_type(c)) == OM_MIL_UNKNOWN))
        om_violate(c->checker, "its shape has a 0, whose meaning varies with the opset, or a needless -1");
}

static void check_tile(const om_op_check *c)
{
    int64_t count = om_mil_count(type_of(c, "reps"));
    if ((count != OM_MIL_UNKNOWN && count != type_of(c, "x")->rank) || arg_strays(c, "reps", 1, INFINITY))
        om_violate(c->checker, "it needs a count of at least 1 for each axis");
}

static void check_computed_tile(const om_op_check *c)
{
    if (!om_mil_is_fixed(om_checked_arg(c, "reps")))
        om_violate(c->checker, "a tile with computed counts has failed to load on some axes; verify it");
}

static void check_sliced_bools(const om_op_check *c)
{
    if (result_type(c)->dtype->dtype == OM_BOOL && om_mil_is_fixed(om_checked_arg(c, "x")))
        om_violate(c->checker, "a slice of a bool constant has crashed the GPU's compiler");
}

static void check_pad_amounts(const om_op_check *c)
{
    if (arg_strays(c, "pad", 0, INFINITY))
        om_violate(c->checker, "an amount is negative");
}

static void check_pad_modes(const om_op_check *c)
{
    bool reflects = om_checked_word(c, "mode", "reflect");
    if (!reflects && !om_checked_word(c, "mode", "replicate"))
        return;
    if (!om_mil_is_fixed(om_checked_arg(c, "pad")))
        om_violate(c->checker, "this mode needs constant amounts");
    int64_t count = om_mil_count(type_of(c, "pad"));
    double amount;
    for (int64_t i = 0; om_mil_element(om_checked_arg(c, "pad"), i, &amount); i++) {
        int64_t axis = i / 2 - count / 2;
        int64_t size = om_mil_dim(type_of(c, "x"), axis);
        if (amount > 0 && (axis < -2 || (size != OM_MIL_UNKNOWN && amount > (double)(size - reflects))))
            om_violate(c->checker, "this mode pads only the last two axes, and by no more than it can copy");
    }
}

static void check_explicit_padding(const om_op_check *c)
{
    bool explicit = om_checked_word(c, "pad_type", "custom") || om_checked_word(c, "pad_type", "valid");
    /* Nothing else gives padding that follows an image's size. */
    for (int axis = 2; axis < type_of(c, "x")->rank; axis++)
        explicit |= type_of(c, "x")->dim[axis] == OM_MIL_UNKNOWN && om_checked_word(c, "pad_type", "same");
    if (!explicit || arg_strays(c, "ceil_mode", 0, 0))
        om_violate(c->checker, "its padding must be spelled out, with sizes rounding down");
}

static void check_computed_weights(const om_op_check *c)
{
    if (om_mil_is_fixed(om_checked_arg(c, "weight")))
        return;
    if (arg_strays(c, "dilations", 1, 1))
        om_violate(c->checker, "weights that are computed cannot be dilated");
    if (om_mil_is(c->op, "conv_transpose") && c->function->ios < 17)
        om_violate(c->checker, "its weights must be constant before ios17");
}

static void check_weights_off_cpu(const om_op_check *c)
{
    if (!om_mil_is_fixed(om_checked_arg(c, "weight")))
        om_violate(c->checker, "weights that are computed have failed on the GPU; if they do, use CPUOnly");
}

static void check_texture_size(const om_op_check *c)
{
    for (int i = 0; i < OM_MAX_RANK; i++) {
        if (om_mil_dim(type_of(c, "x"), i) > LARGEST_TEXTURE || om_mil_dim(type_of(c, "weight"), i) > LARGEST_TEXTURE) {
            om_violate(c->checker, "an axis over %d has crashed on the GPU; if it does, use CPUOnly", LARGEST_TEXTURE);
            return;
        }
    }
}

static void check_grouped_activation(const om_op_check *c)
{
    om_op_check conv = maker_of(c, "x");
    if (!om_mil_is(conv.op, "conv") || result_type(c)->dtype->dtype != OM_F32)
        return;
    double groups = om_checked_number(&conv, "groups", 0, 1);
    if (groups > 1 && groups < (double)om_mil_dim(type_of(&conv, "x"), 1))
        om_violate(c->checker, "an activation after a grouped convolution is reported wrong on macOS 26; verify it");
}

static void check_transpose_padding(const om_op_check *c)
{
    if (arg_strays(c, "pad", 0, 0) || om_mil_operand(c->op, "output_shape"))
        om_violate(c->checker, "with padding or output_shape, its result depends on the compute unit");
}

static void check_transpose_direction(const om_op_check *c)
{
    const om_mil_type *result = result_type(c);
    if (result->rank == 4 && result->dim[3] == 1 && om_mil_dim(type_of(c, "weight"), 2) > 1)
        om_violate(c->checker, "along the height of an image of width 1, Core ML repeats values");
}

static void check_pool_windows(const om_op_check *c)
{
    const om_mil_type *x = type_of(c, "x");
    for (int i = 0; i + 2 < x->rank && om_checked_word(c, "pad_type", "custom"); i++) {
        double before = om_checked_number(c, "pad", 2 * i, 0);
        double last_start = (double)(om_mil_dim(result_type(c), i + 2) - 1) * om_checked_number(c, "strides", i, 1);
        if (before >= om_checked_number(c, "kernel_sizes", i, INFINITY) ||
            (x->dim[i + 2] != OM_MIL_UNKNOWN && last_start >= before + (double)x->dim[i + 2]))
            om_violate(c->checker, "a window on axis %d lies wholly in the padding", i + 2);
    }
}

static void check_operand_ranks(const om_op_check *c)
{
    static const struct {
        const char *type, *operand;
        int least, most;
    } ranks[] = {
        {"matmul", "x", 2, 5},
        {"matmul", "y", 2, 5},
        {"linear", "x", 1, 3},
        {"instance_norm", "x", 3, 4},
        {"scaled_dot_product_attention", "query", 3, 5},
        {"upsample_nearest_neighbor", "x", 3, 5},
        {"upsample_bilinear", "x", 3, 5},
    };
    for (int i = 0; i < OM_COUNT(ranks); i++) {
        int rank = om_mil_is(c->op, ranks[i].type) ? type_of(c, ranks[i].operand)->rank : ranks[i].least;
        if (rank < ranks[i].least || rank > ranks[i].most)
            om_violate(c->checker, "'%s' needs %d to %d axes", ranks[i].operand, ranks[i].least, ranks[i].most);
    }
}

static void check_attention_mask(const om_op_check *c)
{
    const om_mil_var *mask = om_mil_operand(c->op, "attn_mask");
    if (mask && (om_mil_count(&mask->type) == OM_MIL_UNKNOWN ||
                 om_mil_dim(&mask->type, -1) != om_mil_dim(type_of(c, "key"), -2)))
        om_violate(c->checker, "its mask needs a fixed shape, with an entry for each key");
}

static void check_fused_attention(const om_op_check *c)
{
    om_op_check softmax = maker_of(c, "x");
    if (!om_mil_is(softmax.op, "softmax") || om_mil_dim(result_type(c), 0) < FIRST_BAD_FUSED_BATCH)
        return;
    om_op_check bias = maker_of(&softmax, "x");
    if (om_mil_is(bias.op, "add") && om_mil_is(maker_of(&bias, "x").op, "matmul"))
        om_violate(c->checker, "the GPU has miscomputed biased attention at a batch of %d or more; verify it",
                   FIRST_BAD_FUSED_BATCH);
}

static void check_layer_norm_axes(const om_op_check *c)
{
    int rank = type_of(c, "x")->rank;
    int64_t count = om_mil_count(type_of(c, "axes"));
    double axis;
    for (int i = 0; om_mil_element(om_checked_arg(c, "axes"), i, &axis); i++) {
        if ((axis < 0 ? axis + rank : axis) != (double)(rank - count + i)) {
            om_violate(c->checker, "its axes must be the last ones, in order");
            return;
        }
    }
}

static void check_reduction_axes(const om_op_check *c)
{
    if (om_mil_count(type_of(c, "axes")) == 0)
        om_violate(c->checker, "its list of axes is empty");
}

static void check_affine_scale(const om_op_check *c)
{
    const om_mil_type *scale = type_of(c, "scale");
    const om_mil_type *data = type_of(c, "quantized_data");
    int64_t axis = (int64_t)fmin(fmax(om_checked_number(c, "axis", 0, 0), -OM_MAX_RANK), OM_MAX_RANK);
    if (data->dtype->bits != 8 || scale->rank > 1 || (scale->rank == 1 && scale->dim[0] != om_mil_dim(data, axis)))
        om_violate(c->checker, "it takes 8-bit data, and one scale or one for each position along its axis");
}

#define INDEXING "gather gather_along_axis gather_nd scatter scatter_along_axis scatter_nd"
#define POOLS "max_pool avg_pool"
#define CONVOLUTIONS "conv conv_transpose"

const om_op_rule om_fault_rules[] = {
    {"exact-integers", OM_RULE_DEVICE, "add sub mul floor_div pow matmul", check_exact_integers},
    {"same-type-cast", OM_RULE_HOUSE, "cast", check_cast},
    {"cast-target", OM_RULE_HOUSE, "cast", check_cast_target},
    {"select-shapes", OM_RULE_HOUSE, "select", check_select},
    {"no-epsilon", OM_RULE_HOUSE, "log rsqrt", check_no_epsilon},
    {"half-epsilon", OM_RULE_DEVICE, "layer_norm instance_norm", check_half_epsilon},
    {"pow-base", OM_RULE_DEVICE, "pow", check_pow},
    {"clip-bounds", OM_RULE_DEVICE, "clip", check_clip},
    {"log-of-softmax", OM_RULE_CAUTION, "log", check_log_of_softmax},
    {"negative-indices", OM_RULE_DEVICE, INDEXING, check_negative_indices},
    {"gather-nd-indices", OM_RULE_DEVICE, "gather_nd", check_gather_nd},
    {"gather-rank", OM_RULE_HOUSE, "gather", check_gather_rank},
    {"slice-bounds", OM_RULE_HOUSE, "slice_by_index", check_slice},
    {"squeeze-mask", OM_RULE_HOUSE, "slice_by_index", check_squeeze_mask},
    {"resolved-shape", OM_RULE_HOUSE, "reshape", check_reshape},
    {"tile-counts", OM_RULE_DEVICE, "tile", check_tile},
    {"computed-tile", OM_RULE_CAUTION, "tile", check_computed_tile},
    {"sliced-bools", OM_RULE_DEVICE, "slice_by_index", check_sliced_bools},
    {"pad-amounts", OM_RULE_DEVICE, "pad", check_pad_amounts},
    {"pad-modes", OM_RULE_DEVICE, "pad", check_pad_modes},
    {"explicit-padding", OM_RULE_HOUSE, CONVOLUTIONS " " POOLS, check_explicit_padding},
    {"computed-weights", OM_RULE_DEVICE, CONVOLUTIONS, check_computed_weights},
    {"weights-off-cpu", OM_RULE_CAUTION, CONVOLUTIONS, check_weights_off_cpu},
    {"texture-size", OM_RULE_CAUTION, CONVOLUTIONS, check_texture_size},
    {"grouped-activation", OM_RULE_CAUTION, "relu leaky_relu clip sigmoid sigmoid_hard tanh", check_grouped_activation},
    {"transpose-padding", OM_RULE_HOUSE, "conv_transpose", check_transpose_padding},
    {"transpose-direction", OM_RULE_DEVICE, "conv_transpose", check_transpose_direction},
    {"pool-windows", OM_RULE_DEVICE, POOLS, check_pool_windows},
    {"operand-ranks", OM_RULE_HOUSE,
     "matmul linear instance_norm scaled_dot_product_attention upsample_nearest_neighbor upsample_bilinear",
     check_operand_ranks},
    {"attention-mask", OM_RULE_DEVICE, "scaled_dot_product_attention", check_attention_mask},
    {"fused-attention", OM_RULE_CAUTION, "matmul", check_fused_attention},
    {"layer-norm-axes", OM_RULE_DEVICE, "layer_norm", check_layer_norm_axes},
    {"reduction-axes", OM_RULE_DEVICE, "reduce_sum reduce_mean reduce_max reduce_min reduce_prod",
     check_reduction_axes},
    {"affine-scale", OM_RULE_HOUSE, "constexpr_affine_dequantize", check_affine_scale},
    {0},
};
