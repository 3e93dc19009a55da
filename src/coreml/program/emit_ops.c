/* The MIL op and arguments for each kind of op. Every parameter is written, since Core ML's parser demands many that
 * Apple's documentation calls optional. */
#include <math.h>

#include "coreml/program/emitter.h"
#include "coreml/spread.h"
#include "ir/build.h"
#include "ir/table.h"

#define SMALLEST_HALF 0x1p-24

/* The operands, under the names that the op table gives them. */
static void operands(om_emitter *e, om_value op)
{
    const om_operand_def *defs = om_op_defs[op->kind].operands;
    for (int i = 0; i < op->n_in; i++)
        om_arg_values(e, defs[i].name, &op->in[i], 1);
}

/* Core ML drops an identity, and may then lose the output. A product with 1 keeps every value as it is. */
static void emit_copy(om_emitter *e, om_value op)
{
    om_arg_real(e, "y", om_dtype_of(op), 1);
}

static void emit_cast(om_emitter *e, om_value op)
{
    om_arg_string(e, "dtype", om_mil_dtype_of(om_dtype_of(op))->name);
}

static void emit_alpha(om_emitter *e, om_value op)
{
    om_arg_real(e, "alpha", om_dtype_of(op), op->attr->alpha);
}

static void emit_alpha_beta(om_emitter *e, om_value op)
{
    emit_alpha(e, op);
    om_arg_real(e, "beta", om_dtype_of(op), op->attr->beta);
}

static void emit_gelu(om_emitter *e, om_value op)
{
    om_arg_string(e, "mode", om_mil_gelu_modes[op->attr->mode]);
}

/* Core ML adds the epsilon to x, and its default is not 0. */
static void emit_no_epsilon(om_emitter *e, om_value op)
{
    om_arg_real(e, "epsilon", om_dtype_of(op), 0);
}

static void emit_transpose(om_emitter *e, om_value op)
{
    om_arg_ints(e, "perm", op->attr->perm);
}

static void emit_axis(om_emitter *e, om_value op)
{
    om_arg_int(e, "axis", op->attr->axis);
}

static void emit_concat(om_emitter *e, om_value op)
{
    unsigned unknown = 0;
    om_arg_values(e, "values", op->in, op->n_in);
    emit_axis(e, op);
    om_arg_bool(e, "interleave", false);
    for (int i = 0; i < op->n_in; i++)
        unknown |= om_varying(om_sizes_of(op->in[i])) & (i ? 1U << op->attr->axis : ~0U);
    om_restore_fixed_axes(e, op, unknown);
}

static void emit_pad(om_emitter *e, om_value op)
{
    om_sizes pad = OM_ATTR_SIZES(op->attr, pad);
    unsigned unknown = om_varying(om_sizes_of(op->in[0]));
    for (int i = 0; i < pad.count; i++)
        unknown |= (unsigned)om_varies(pad.at[i]) << i / 2;
    om_arg_sizes(e, "pad", pad);
    om_arg_string(e, "mode", om_mil_pad_modes[op->attr->mode]);
    om_arg_real(e, "constant_val", om_dtype_of(op), op->attr->alpha);
    om_restore_fixed_axes(e, op, unknown);
}

static void emit_validation(om_emitter *e)
{
    if (e->function->ios >= 17)
        om_arg_bool(e, "validate_indices", false);
}

static void emit_gather(om_emitter *e, om_value op)
{
    if (op->kind != OM_GATHER_ND)
        emit_axis(e, op);
    if (op->kind != OM_GATHER_ALONG_AXIS)
        om_arg_int(e, "batch_dims", 0);
    emit_validation(e);
}

/* Core ML miscomputes gather_nd unless its indices are a plain constant, so they never go through a cast. */
static void emit_gather_nd(om_emitter *e, om_value op)
{
    om_value indices = op->in[1];
    om_arg_values(e, "x", op->in, 1);
    om_arg(e, "indices", indices->known ? om_emit_constant(e, indices) : om_emit_value(e, indices));
    emit_gather(e, op);
}

static void emit_scatter(om_emitter *e, om_value op)
{
    emit_axis(e, op);
    om_arg_string(e, "mode", om_mil_scatter_modes[op->attr->mode]);
    emit_validation(e);
}

static void emit_reduce(om_emitter *e, om_value op)
{
    om_arg_ints(e, "axes", op->attr->axes);
    om_arg_bool(e, "keep_dims", op->attr->keep_dims);
}

static void emit_cumsum(om_emitter *e, om_value op)
{
    emit_axis(e, op);
    om_arg_bool(e, "exclusive", op->attr->exclusive);
    om_arg_bool(e, "reverse", op->attr->reverse);
}

static void emit_argsort(om_emitter *e, om_value op)
{
    emit_axis(e, op);
    om_arg_bool(e, "ascending", op->attr->ascending);
}

static void emit_norm_epsilon(om_emitter *e, om_value op)
{
    double least = om_dtype_of(op) == OM_F16 ? SMALLEST_HALF : 0;
    om_arg_real(e, "epsilon", om_dtype_of(op), fmax(op->attr->epsilon, least));
}

static void emit_layer_norm(om_emitter *e, om_value op)
{
    om_arg_ints(e, "axes", om_ints_part(om_ints_iota(om_rank(op)), op->attr->axis, om_rank(op)));
    emit_norm_epsilon(e, op);
}

static void emit_matmul(om_emitter *e, om_value op)
{
    om_arg_bool(e, "transpose_x", op->attr->transpose_x);
    om_arg_bool(e, "transpose_y", op->attr->transpose_y);
}

static void emit_linear(om_emitter *e, om_value op)
{
    if (op->n_in < 3)
        om_arg(e, "bias", om_emit_constant(e, om_fill(e->g, om_dtype_of(op), OM_INTS(om_dim(op, -1)), 0)));
}

static void emit_attention(om_emitter *e, om_value op)
{
    static const char *const names[] = {"query", "key", "value", "attn_mask"};
    for (int i = 0; i < OM_MIN(op->n_in, OM_COUNT(names)); i++)
        om_arg_values(e, names[i], &op->in[i], 1);
}

/* Legalisation has left no padding that varies but "same". */
static void emit_window(om_emitter *e, om_value op)
{
    om_sizes pad = OM_ATTR_SIZES(op->attr, pad);
    om_sizes none = om_sizes_fill(pad.count, 0);
    om_arg_ints(e, "strides", op->attr->strides);
    om_arg_string(e, "pad_type", om_varying(pad) ? "same" : om_all_same(pad, none) ? "valid" : "custom");
    om_arg_sizes(e, "pad", om_varying(pad) ? none : pad);
}

static void emit_conv(om_emitter *e, om_value op)
{
    emit_window(e, op);
    om_arg_ints(e, "dilations", op->attr->dilations);
    om_arg_int(e, "groups", op->attr->groups);
    om_restore_fixed_axes(e, op, om_varying(om_sizes_of(op->in[0])) & ~2U);
}

static void emit_pool(om_emitter *e, om_value op)
{
    om_arg_ints(e, "kernel_sizes", op->attr->kernel_sizes);
    emit_window(e, op);
    om_arg_bool(e, "ceil_mode", false);
    if (op->kind == OM_AVG_POOL)
        om_arg_bool(e, "exclude_padding_from_average", op->attr->exclude_padding);
    om_restore_fixed_axes(e, op, om_varying(om_sizes_of(op->in[0])));
}

static void emit_upsample(om_emitter *e, om_value op)
{
    om_arg_int(e, "scale_factor_height", op->attr->strides.at[0]);
    om_arg_int(e, "scale_factor_width", op->attr->strides.at[1]);
    if (op->kind == OM_UPSAMPLE_BILINEAR) {
        om_arg_bool(e, "align_corners", op->attr->align_corners);
        om_arg_bool(e, "half_pixel_centers", !op->attr->align_corners);
    }
}

/* The fewest blocks on each axis in which both the scale and the offset are uniform. */
static om_ints common_blocks(om_value scale, om_value offset)
{
    om_ints blocks = om_shape(scale);
    for (int i = 0; i < blocks.count; i++)
        while (blocks.at[i] % OM_MAX(om_dim(offset, i), 1) != 0)
            blocks.at[i] += om_dim(scale, i);
    return blocks;
}

static void emit_affine_dequantize(om_emitter *e, om_value data, om_value scale, om_value offset)
{
    int axis = 0;
    for (int i = 0; i < om_rank(scale); i++)
        axis = om_dim(scale, i) > 1 ? i : axis;
    om_ints shape = om_count(scale) == 1 ? (om_ints){0} : OM_INTS(om_count(scale));
    e->op.type = "constexpr_affine_dequantize";
    om_arg(e, "quantized_data", om_emit_literal(e, data, 8));
    om_arg(e, "zero_point", om_emit_literal(e, om_reshape(e->g, offset, shape), 8));
    om_arg(e, "scale", om_emit_literal(e, om_reshape(e->g, scale, shape), 0));
    om_arg(e, "axis", om_emit_literal(e, om_scalar(e->g, OM_I32, axis), 0));
    for (int i = 0; i < e->op.n_args; i++)
        e->op.args[i].attribute = true;
}

static void emit_dequantize(om_emitter *e, om_value op)
{
    om_graph *g = e->g;
    if (!op->known) {
        om_fail(g, OM_UNSUPPORTED, "Core ML dequantizes only constants");
        return;
    }
    om_ints blocks = common_blocks(op->in[1], op->in[2]);
    om_value scale = om_spread(g, op->in[1], blocks);
    om_value offset = om_spread(g, op->in[2], blocks);
    if (e->function->ios < 18) {
        emit_affine_dequantize(e, op->in[0], scale, offset);
        return;
    }
    om_arg(e, "data", om_emit_literal(e, op->in[0], op->attr->bits));
    om_arg(e, "scale", om_emit_literal(e, scale, 0));
    if (!om_is_all(g, op->in[2], 0))
        om_arg(e, "offset", om_emit_literal(e, offset, op->attr->bits));
}

static void emit_quantisation(om_emitter *e, om_value op)
{
    om_arg_real(e, "scale", om_dtype_of(op), op->attr->alpha);
    om_arg(e, "zero_point", om_emit_constant(e, om_scalar(e->g, OM_I8, op->attr->index)));
}

static void emit_requantize(om_emitter *e, om_value op)
{
    e->op.type = "quantize";
    om_arg_values(e, "input", op->in, 1);
    emit_quantisation(e, op);
    om_arg_string(e, "output_dtype", "int8");
    om_mil_var *steps = om_finish_step(e, OM_I8, om_sizes_of(op));
    e->op.type = "dequantize";
    om_arg(e, "input", steps);
    emit_quantisation(e, op);
}

/* As coremltools writes `x[:, a:b] = update`: an axis that is written whole has its end masked. */
static void emit_slice_update(om_emitter *e, om_value op)
{
    om_ints whole = {0};
    for (int i = 0; i < om_rank(op); i++)
        om_push(&whole, om_same(om_size_of(op->in[1], i), om_size_of(op, i)));
    om_arg_ints(e, "stride", om_ints_fill(om_rank(op), 1));
    om_arg_bools(e, "begin_mask", om_ints_fill(om_rank(op), false));
    om_arg_bools(e, "end_mask", whole);
    om_arg_bools(e, "squeeze_mask", om_ints_fill(om_rank(op), false));
}

/* A kind without a row has the name and the operands of its row in the op table, and no parameters. */
static const struct {
    void (*parameters)(om_emitter *e, om_value op);
    const char *type; /* if not the op table's */
    bool own_operands;
} emitters[OM_KIND_COUNT] = {
    [OM_COPY] = {emit_copy, "mul"},
    [OM_CAST] = {emit_cast},
    [OM_CLIP] = {emit_alpha_beta},
    [OM_GELU] = {emit_gelu},
    [OM_LEAKY_RELU] = {emit_alpha},
    [OM_LOG] = {emit_no_epsilon},
    [OM_RSQRT] = {emit_no_epsilon},
    [OM_SIGMOID_HARD] = {emit_alpha_beta},
    [OM_RESHAPE] = {om_emit_reshape, .own_operands = true},
    [OM_TRANSPOSE] = {emit_transpose},
    [OM_SLICE] = {om_emit_slice, .own_operands = true},
    [OM_CONCAT] = {emit_concat, .own_operands = true},
    [OM_TILE] = {om_emit_tile, .own_operands = true},
    [OM_PAD] = {emit_pad},
    [OM_GATHER] = {emit_gather},
    [OM_GATHER_ALONG_AXIS] = {emit_gather},
    [OM_GATHER_ND] = {emit_gather_nd, .own_operands = true},
    [OM_SCATTER] = {emit_scatter},
    [OM_SCATTER_ALONG_AXIS] = {emit_scatter},
    [OM_SLICE_UPDATE] = {emit_slice_update},
    [OM_REDUCE_SUM] = {emit_reduce},
    [OM_REDUCE_MEAN] = {emit_reduce},
    [OM_REDUCE_MAX] = {emit_reduce},
    [OM_REDUCE_MIN] = {emit_reduce},
    [OM_REDUCE_PROD] = {emit_reduce},
    [OM_CUMSUM] = {emit_cumsum},
    [OM_ARGSORT] = {emit_argsort},
    [OM_SOFTMAX] = {emit_axis},
    [OM_LAYER_NORM] = {emit_layer_norm},
    [OM_INSTANCE_NORM] = {emit_norm_epsilon},
    [OM_MATMUL] = {emit_matmul},
    [OM_LINEAR] = {emit_linear},
    [OM_ATTENTION] = {emit_attention, "scaled_dot_product_attention", true},
    [OM_LUT_TO_DENSE] = {om_emit_palette, "constexpr_lut_to_dense", true},
    [OM_CONV] = {emit_conv},
    [OM_CONV_TRANSPOSE] = {emit_conv},
    [OM_MAX_POOL] = {emit_pool},
    [OM_AVG_POOL] = {emit_pool},
    [OM_UPSAMPLE_NEAREST] = {emit_upsample, "upsample_nearest_neighbor"},
    [OM_UPSAMPLE_BILINEAR] = {emit_upsample},
    [OM_DEQUANTIZE] = {emit_dequantize, "constexpr_blockwise_shift_scale", true},
    [OM_REQUANTIZE] = {emit_requantize, .own_operands = true},
    [OM_RESULT] = {om_emit_result, "identity", true},
    [OM_SIZES_VALUE] = {om_emit_sizes_value},
    [OM_IOTA] = {om_emit_iota},
    [OM_MOVE_BLOCKS] = {om_emit_blocks},
};

void om_emit_arguments(om_emitter *e, om_value op)
{
    e->op.type = emitters[op->kind].type ? emitters[op->kind].type : om_op_defs[op->kind].name;
    if (!emitters[op->kind].own_operands)
        operands(e, op);
    if (emitters[op->kind].parameters)
        emitters[op->kind].parameters(e, op);
}
