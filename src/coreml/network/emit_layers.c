/* The layer for each op, and its parameters. */
#include <float.h>

#include "coreml/network/emitter.h"
#include "coreml/network/fields.h"
#include "ir/compressed.h"
#include "passes/pass.h"
#include "passes/scaling.h"

static void put_list(om_encoder *e, uint32_t field, om_ints list)
{
    om_put_packed_ints(&e->text, field, list.at, (size_t)list.count);
}

static void put_run(om_encoder *e, uint32_t first_field, om_ints list)
{
    for (int i = 0; i < list.count; i++)
        om_put_int(&e->text, first_field + (uint32_t)i, list.at[i]);
}

/* The padding of the last two axes. */
static void put_borders(om_encoder *e, uint32_t field, om_ints pad)
{
    size_t borders = om_begin_message(&e->text, field);
    for (int i = pad.count - 4; i < pad.count; i += 2) {
        size_t edges = om_begin_message(&e->text, BORDERS_EDGES);
        put_run(e, EDGES_START, om_ints_part(pad, i, i + 2));
        om_end_message(&e->text, edges);
    }
    om_end_message(&e->text, borders);
}

static void put_valid_padding(om_encoder *e, uint32_t field, om_ints pad)
{
    size_t valid = om_begin_message(&e->text, field);
    put_borders(e, VALID_BORDERS, pad);
    om_end_message(&e->text, valid);
}

/* An epsilon of 0 asks for a default of 1e-5 or so. */
static void put_epsilon(om_encoder *e, uint32_t field, double epsilon)
{
    om_put_float(&e->text, field, (float)epsilon == 0 ? FLT_MIN : (float)epsilon);
}

#define PUT(name) static void name(om_encoder *e, om_value op, __attribute__((unused)) const om_layer_choice *layer)

PUT(put_constant)
{
    put_list(e, PARAM_LIST, om_rank(op) ? om_shape(op) : OM_INTS(1));
    om_put_compressed_weights(e, CONSTANT_DATA, op, -1);
}

PUT(put_activation)
{
    size_t function = om_begin_message(&e->text, (uint32_t)layer->variant);
    if (layer->variant == ACTIVATION_LINEAR)
        om_put_float(&e->text, PARAM_ALPHA, 1);
    if (layer->variant == ACTIVATION_LEAKY_RELU || layer->variant == ACTIVATION_SIGMOID_HARD)
        om_put_float(&e->text, PARAM_ALPHA, (float)op->attr->alpha);
    if (layer->variant == ACTIVATION_SIGMOID_HARD)
        om_put_float(&e->text, PARAM_BETA, (float)op->attr->beta);
    om_end_message(&e->text, function);
}

/* The logarithm and the reciprocal root add an epsilon that cannot be 0, so the shift takes it away first. */
PUT(put_unary)
{
    om_put_int(&e->text, PARAM_MODE, layer->variant);
    if (op->kind == OM_POW)
        om_put_float(&e->text, UNARY_ALPHA, (float)layer->scalar);
    put_epsilon(e, UNARY_EPSILON, 0);
    if (op->kind == OM_LOG || op->kind == OM_RSQRT)
        om_put_float(&e->text, UNARY_SHIFT, -FLT_MIN);
    om_put_float(&e->text, UNARY_SCALE, 1);
}

PUT(put_scalar)
{
    om_put_float(&e->text, (uint32_t)layer->variant, (float)(op->kind == OM_SUB ? -layer->scalar : layer->scalar));
}

PUT(put_clip)
{
    om_put_float(&e->text, PARAM_ALPHA, (float)op->attr->alpha);
    om_put_float(&e->text, PARAM_BETA, (float)op->attr->beta);
}

/* The format numbers the modes as om_gelu_mode does. */
PUT(put_gelu)
{
    om_put_int(&e->text, PARAM_MODE, op->attr->mode);
}

PUT(put_axis)
{
    om_put_int(&e->text, PARAM_AXIS, op->attr->axis);
}

/* The shape, the permutation and the repetitions share their place in om_attrs. */
PUT(put_own_list)
{
    put_list(e, PARAM_LIST, op->attr->shape);
}

/* A backward slice through element 0 has no end that can be written, since -1 means the last element. */
PUT(put_slice)
{
    const om_attrs *a = op->attr;
    om_ints end = {0};
    om_ints open_ended = {0};
    for (int i = 0; i < om_rank(op); i++) {
        int64_t past = a->begin.at[i] + (a->size.at[i] - 1) * a->strides.at[i] + (a->strides.at[i] > 0 ? 1 : -1);
        om_push(&end, OM_MAX(past, 0));
        om_push(&open_ended, past < 0);
    }
    put_list(e, SLICE_BEGIN, a->begin);
    put_list(e, SLICE_BEGIN_MASK, om_ints_fill(om_rank(op), 0));
    put_list(e, SLICE_END, end);
    put_list(e, SLICE_END_MASK, open_ended);
    put_list(e, SLICE_STRIDES, a->strides);
}

PUT(put_constant_pad)
{
    om_put_float(&e->text, PARAM_ALPHA, (float)op->attr->alpha);
    put_list(e, CONSTANT_PAD_AMOUNTS, op->attr->pad);
}

PUT(put_edge_pad)
{
    om_put_header(&e->text, op->attr->mode == OM_PAD_REFLECT ? PADDING_REFLECTION : PADDING_REPLICATION, 0);
    put_borders(e, PADDING_BORDERS, op->attr->pad);
}

PUT(put_scatter)
{
    static const int modes[] = {[OM_SCATTER_UPDATE] = SCATTER_UPDATE,
                                [OM_SCATTER_ADD] = SCATTER_ADD,
                                [OM_SCATTER_MUL] = SCATTER_MUL,
                                [OM_SCATTER_MAX] = SCATTER_MAX,
                                [OM_SCATTER_MIN] = SCATTER_MIN};
    put_run(e, PARAM_AXIS, OM_INTS(op->attr->axis, modes[op->attr->mode]));
}

PUT(put_reduction)
{
    put_list(e, PARAM_LIST, op->attr->axes);
    om_put_int(&e->text, REDUCE_KEEP_DIMS, op->attr->keep_dims);
}

PUT(put_cumsum)
{
    put_run(e, PARAM_AXIS, OM_INTS(op->attr->axis, op->attr->exclusive, op->attr->reverse));
}

PUT(put_argsort)
{
    put_run(e, PARAM_AXIS, OM_INTS(op->attr->axis, !op->attr->ascending));
}

PUT(put_matmul)
{
    put_run(e, MATMUL_TRANSPOSE_X, OM_INTS(op->attr->transpose_x, op->attr->transpose_y));
}

/* Both are required, and a layer norm's must be float32. */
static void put_gamma_and_beta(om_encoder *e, uint32_t first_field, om_value op, om_ints shape)
{
    for (int i = 1; i <= 2; i++) {
        om_value value = i < op->n_in ? op->in[i] : om_fill(e->g, OM_F32, shape, i == 1);
        om_put_weights(e, first_field++, om_cast(e->g, value, OM_F32));
    }
}

PUT(put_layer_norm)
{
    om_ints shape = om_ints_part(om_shape(op), op->attr->axis, om_rank(op));
    put_list(e, PARAM_LIST, shape);
    put_epsilon(e, NORMALIZATION_EPSILON, op->attr->epsilon);
    put_gamma_and_beta(e, NORMALIZATION_GAMMA, op, shape);
}

PUT(put_instance_norm)
{
    om_put_int(&e->text, BATCHNORM_CHANNELS, om_dim(op, 1));
    om_put_int(&e->text, BATCHNORM_COMPUTES, true);
    om_put_int(&e->text, BATCHNORM_PER_INSTANCE, true);
    put_epsilon(e, BATCHNORM_EPSILON, op->attr->epsilon);
    put_gamma_and_beta(e, BATCHNORM_GAMMA, op, OM_INTS(om_dim(op, 1)));
}

static void put_bias(om_encoder *e, uint32_t flag_field, uint32_t field, om_value op)
{
    om_put_int(&e->text, flag_field, op->n_in > 2);
    if (op->n_in > 2)
        om_put_weights(e, field, op->in[2]);
}

PUT(put_linear)
{
    put_run(e, DENSE_INPUTS, OM_INTS(om_dim(op->in[1], 1), om_dim(op->in[1], 0)));
    om_put_compressed_weights(e, DENSE_WEIGHTS, op->in[1], 0);
    put_bias(e, DENSE_HAS_BIAS, DENSE_BIAS, op);
}

PUT(put_conv)
{
    const om_attrs *a = op->attr;
    om_value weight = op->in[1];
    bool transposed = op->kind == OM_CONV_TRANSPOSE;
    put_run(e, CONV_OUTPUTS, OM_INTS(om_dim(op, 1), om_dim(weight, transposed ? 0 : 1)));
    om_put_int(&e->text, CONV_GROUPS, a->groups);
    put_list(e, CONV_KERNEL, om_ints_part(om_shape(weight), 2, 4));
    put_list(e, CONV_STRIDES, a->strides);
    put_list(e, CONV_DILATIONS, a->dilations);
    put_valid_padding(e, CONV_VALID, a->pad);
    om_put_int(&e->text, CONV_TRANSPOSED, transposed);
    if (weight->known)
        om_put_compressed_weights(e, CONV_WEIGHTS, weight, !transposed ? 0 : a->groups == 1 ? 1 : -1);
    put_bias(e, CONV_HAS_BIAS, CONV_BIAS, op);
}

/* Its weights cannot be compressed. When it is transposed they have the input channels first: the schema's comment
 * says otherwise, but Apple's converter and tests agree. */
PUT(put_conv_3d)
{
    const om_attrs *a = op->attr;
    put_run(e, CONV_OUTPUTS, OM_INTS(om_dim(op, 1), om_dim(op->in[0], 1)));
    om_put_int(&e->text, CONV_GROUPS, a->groups);
    put_run(e, CONV3_KERNEL, om_ints_part(om_shape(op->in[1]), 2, 5));
    put_run(e, CONV3_STRIDES, a->strides);
    put_run(e, CONV3_DILATIONS, a->dilations);
    om_put_weights(e, CONV3_WEIGHTS, op->in[1]);
    put_bias(e, CONV3_HAS_BIAS, CONV3_BIAS, op);
    om_put_int(&e->text, CONV3_PADDING, PADDING3_CUSTOM);
    put_run(e, CONV3_PAD, a->pad);
    om_put_int(&e->text, CONV3_TRANSPOSED, op->kind == OM_CONV_TRANSPOSE);
}

PUT(put_pool)
{
    om_put_int(&e->text, PARAM_MODE, op->kind == OM_MAX_POOL ? POOL_MAX : POOL_AVERAGE);
    put_list(e, POOL_KERNEL, op->attr->kernel_sizes);
    put_list(e, POOL_STRIDES, op->attr->strides);
    put_valid_padding(e, POOL_VALID, op->attr->pad);
    om_put_int(&e->text, POOL_EXCLUDE_PADDING, op->kind == OM_AVG_POOL && op->attr->exclude_padding);
}

PUT(put_pool_3d)
{
    om_put_int(&e->text, PARAM_MODE, op->kind == OM_MAX_POOL ? POOL_MAX : POOL_AVERAGE);
    put_run(e, POOL3_KERNEL, op->attr->kernel_sizes);
    put_run(e, POOL3_STRIDES, op->attr->strides);
    put_run(e, POOL3_PAD, op->attr->pad);
    om_put_int(&e->text, POOL3_EXCLUDE_PADDING, op->kind == OM_AVG_POOL && op->attr->exclude_padding);
    om_put_int(&e->text, POOL3_PADDING, PADDING3_CUSTOM);
}

PUT(put_upsample)
{
    put_list(e, PARAM_LIST, op->attr->strides);
    if (op->kind == OM_UPSAMPLE_BILINEAR) {
        om_put_int(&e->text, UPSAMPLE_MODE, UPSAMPLE_BILINEAR);
        om_put_int(&e->text, UPSAMPLE_GRID, op->attr->align_corners ? GRID_ALIGN_CORNERS : GRID_HALF_PIXEL);
    }
}

/* clang-format off */
#define ACTIVATION(function) {LAYER_ACTIVATION, 1, .put = put_activation, .variant = (function)}
#define UNARY(function)      {LAYER_UNARY, 1, .put = put_unary, .variant = (function)}
#define SCALAR(kind, field)  {kind, 1, .put = put_scalar, .variant = (field)}

/* By om_kind. An n_in of 0 stands for all the operands. */
static const om_layer_choice layers[OM_KIND_COUNT] = {
    [OM_ABS]                = UNARY(UNARY_ABS),
    [OM_ACOS]               = {.kind = LAYER_ACOS},
    [OM_ASIN]               = {.kind = LAYER_ASIN},
    [OM_ATAN]               = {.kind = LAYER_ATAN},
    [OM_CAST]               = SCALAR(LAYER_NOT_EQUAL, PARAM_ALPHA), /* to bool */
    [OM_CEIL]               = {.kind = LAYER_CEIL},
    [OM_CLIP]               = {LAYER_CLIP, .put = put_clip},
    [OM_COS]                = {.kind = LAYER_COS},
    [OM_COSH]               = {.kind = LAYER_COSH},
    [OM_ERF]                = {.kind = LAYER_ERF},
    [OM_EXP]                = UNARY(UNARY_EXP),
    [OM_FLOOR]              = {.kind = LAYER_FLOOR},
    [OM_GELU]               = {LAYER_GELU, .put = put_gelu},
    [OM_LEAKY_RELU]         = ACTIVATION(ACTIVATION_LEAKY_RELU),
    [OM_LOG]                = UNARY(UNARY_LOG),
    [OM_LOGICAL_NOT]        = {.kind = LAYER_NOT},
    [OM_RELU]               = ACTIVATION(ACTIVATION_RELU),
    [OM_RSQRT]              = UNARY(UNARY_RSQRT),
    [OM_SIGMOID]            = ACTIVATION(ACTIVATION_SIGMOID),
    [OM_SIGMOID_HARD]       = ACTIVATION(ACTIVATION_SIGMOID_HARD),
    [OM_SIGN]               = {.kind = LAYER_SIGN},
    [OM_SIN]                = {.kind = LAYER_SIN},
    [OM_SINH]               = {.kind = LAYER_SINH},
    [OM_SQRT]               = UNARY(UNARY_SQRT),
    [OM_TAN]                = {.kind = LAYER_TAN},
    [OM_TANH]               = ACTIVATION(ACTIVATION_TANH),
    [OM_ADD]                = {.kind = LAYER_ADD_ND},
    [OM_SUB]                = {.kind = LAYER_SUBTRACT_ND},
    [OM_MUL]                = {.kind = LAYER_MULTIPLY_ND},
    [OM_REAL_DIV]           = {.kind = LAYER_DIVIDE_ND},
    [OM_FLOOR_DIV]          = {.kind = LAYER_FLOOR_DIV_ND},
    [OM_POW]                = {.kind = LAYER_POW_ND},
    [OM_MAXIMUM]            = {.kind = LAYER_MAX_ND},
    [OM_MINIMUM]            = {.kind = LAYER_MIN_ND},
    [OM_EQUAL]              = {.kind = LAYER_EQUAL},
    [OM_NOT_EQUAL]          = {.kind = LAYER_NOT_EQUAL},
    [OM_LESS]               = {.kind = LAYER_LESS},
    [OM_LESS_EQUAL]         = {.kind = LAYER_LESS_EQUAL},
    [OM_GREATER]            = {.kind = LAYER_GREATER},
    [OM_GREATER_EQUAL]      = {.kind = LAYER_GREATER_EQUAL},
    [OM_LOGICAL_AND]        = {.kind = LAYER_AND},
    [OM_LOGICAL_OR]         = {.kind = LAYER_OR},
    [OM_LOGICAL_XOR]        = {.kind = LAYER_XOR},
    [OM_SELECT]             = {.kind = LAYER_WHERE},
    [OM_RESHAPE]            = {LAYER_RESHAPE, .put = put_own_list},
    [OM_TRANSPOSE]          = {LAYER_TRANSPOSE, .put = put_own_list},
    [OM_SLICE]              = {LAYER_SLICE, .put = put_slice},
    [OM_CONCAT]             = {LAYER_CONCAT_ND, .put = put_axis},
    [OM_TILE]               = {LAYER_TILE, .put = put_own_list},
    [OM_PAD]                = {LAYER_CONSTANT_PAD, .put = put_constant_pad},
    [OM_GATHER]             = {LAYER_GATHER, .put = put_axis},
    [OM_GATHER_ALONG_AXIS]  = {LAYER_GATHER_ALONG_AXIS, .put = put_axis},
    [OM_SCATTER]            = {LAYER_SCATTER, .put = put_scatter},
    [OM_SCATTER_ALONG_AXIS] = {LAYER_SCATTER_ALONG_AXIS, .put = put_scatter},
    [OM_REDUCE_SUM]         = {LAYER_REDUCE_SUM, .put = put_reduction},
    [OM_REDUCE_MEAN]        = {LAYER_REDUCE_MEAN, .put = put_reduction},
    [OM_REDUCE_MAX]         = {LAYER_REDUCE_MAX, .put = put_reduction},
    [OM_REDUCE_MIN]         = {LAYER_REDUCE_MIN, .put = put_reduction},
    [OM_REDUCE_PROD]        = {LAYER_REDUCE_PROD, .put = put_reduction},
    [OM_CUMSUM]             = {LAYER_CUMSUM, .put = put_cumsum},
    [OM_ARGSORT]            = {LAYER_ARGSORT, .put = put_argsort},
    [OM_SOFTMAX]            = {LAYER_SOFTMAX_ND, .put = put_axis},
    [OM_LAYER_NORM]         = {LAYER_NORMALIZATION, 1, .put = put_layer_norm},
    [OM_INSTANCE_NORM]      = {LAYER_BATCHNORM, 1, .put = put_instance_norm},
    [OM_MATMUL]             = {LAYER_MATMUL, .put = put_matmul},
    [OM_LINEAR]             = {LAYER_INNER_PRODUCT, 1, .put = put_linear},
    [OM_CONV]               = {LAYER_CONVOLUTION, 1, .put = put_conv},
    [OM_CONV_TRANSPOSE]     = {LAYER_CONVOLUTION, 1, .put = put_conv},
    [OM_MAX_POOL]           = {LAYER_POOLING, .put = put_pool},
    [OM_AVG_POOL]           = {LAYER_POOLING, .put = put_pool},
    [OM_UPSAMPLE_NEAREST]   = {LAYER_UPSAMPLE, .put = put_upsample},
    [OM_UPSAMPLE_BILINEAR]  = {LAYER_UPSAMPLE, .spec_version = 5, .put = put_upsample},
};

/* Those for a second operand that is a constant scalar. */
static const om_layer_choice scalar_layers[OM_KIND_COUNT] = {
    [OM_ADD]           = SCALAR(LAYER_ADD, PARAM_ALPHA),
    [OM_SUB]           = SCALAR(LAYER_ADD, PARAM_ALPHA),
    [OM_MUL]           = SCALAR(LAYER_MULTIPLY, PARAM_ALPHA),
    [OM_POW]           = UNARY(UNARY_POWER),
    [OM_EQUAL]         = SCALAR(LAYER_EQUAL, PARAM_ALPHA),
    [OM_NOT_EQUAL]     = SCALAR(LAYER_NOT_EQUAL, PARAM_ALPHA),
    [OM_LESS]          = SCALAR(LAYER_LESS, ORDERING_ALPHA),
    [OM_LESS_EQUAL]    = SCALAR(LAYER_LESS_EQUAL, ORDERING_ALPHA),
    [OM_GREATER]       = SCALAR(LAYER_GREATER, ORDERING_ALPHA),
    [OM_GREATER_EQUAL] = SCALAR(LAYER_GREATER_EQUAL, ORDERING_ALPHA),
};
/* clang-format on */

bool om_is_layer_data(om_value value)
{
    return om_is_leaf(value) || om_is_compressed(value);
}

om_layer_choice om_copy_layer(void)
{
    return (om_layer_choice){LAYER_ACTIVATION, 1, 4, put_activation, .variant = ACTIVATION_LINEAR};
}

static om_layer_choice form_of(om_graph *g, om_value op)
{
    om_layer_choice layer = scalar_layers[op->kind];
    if (layer.kind && om_is_scalar_op(g, op, op->kind, &layer.scalar))
        return layer;
    /* The old layers that do not broadcast are those that are reported to stay on the Neural Engine. */
    if ((op->kind == OM_ADD || op->kind == OM_MUL) && om_same_shape(&op->in[0]->type, &op->in[1]->type))
        return (om_layer_choice){.kind = layer.kind};
    if (op->kind == OM_PAD && op->attr->mode != OM_PAD_CONSTANT)
        return (om_layer_choice){LAYER_PADDING, .put = put_edge_pad};

    layer = layers[op->kind];
    if (layer.kind == LAYER_POOLING && om_rank(op) == 5)
        return (om_layer_choice){LAYER_POOLING_3D, .put = put_pool_3d};
    if (layer.kind == LAYER_CONVOLUTION && om_rank(op) == 5)
        return (om_layer_choice){LAYER_CONVOLUTION_3D, 1, .put = put_conv_3d};
    if (layer.kind == LAYER_CONVOLUTION && !op->in[1]->known)
        layer.n_in = 2;
    return layer;
}

om_layer_choice om_choose_layer(om_graph *g, om_value op)
{
    if (om_is_layer_data(op))
        return (om_layer_choice){LAYER_CONSTANT_ND, 0, 4, .put = put_constant};
    om_layer_choice layer = form_of(g, op);
    if (!layer.kind) {
        om_fail(g, OM_INTERNAL, "%s was left, and a NeuralNetwork has no layer for it; please report this",
                om_op_defs[op->kind].name);
        return om_copy_layer();
    }
    layer.n_in = layer.n_in ? layer.n_in : op->n_in;
    layer.spec_version = OM_MAX(layer.spec_version, layer.kind >= FIRST_KIND_OF_SPEC_5 ? 5 : 4);
    return layer;
}
