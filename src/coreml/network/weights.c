/* Reads WeightParams messages: floats, or integers of 1 to 8 bits with a scale and a bias or with a table. */
#include "coreml/network/weights.h"

#include "coreml/compound/compound.h"
#include "ir/compressed.h"

enum { SCALE_HAS_BIAS = 3, SCALE_BIAS_SHAPE = 4, SCALE_BIAS = 5, EMBEDDING_HAS_BIAS = 3 };

static om_weight_slot slot(om_params p, const char *name, uint32_t field, om_ints shape)
{
    return (om_weight_slot){name, om_nested_params(p, field), shape, -1};
}

/* A layer's bias is the field after its weights. */
static int weights_and_bias(om_params p, uint32_t field, om_ints shape, uint32_t has_bias, int64_t outputs,
                            om_weight_slot *slots)
{
    slots[0] = slot(p, "weights", field, shape);
    slots[0].channel_axis = 0;
    slots[1] = slot(p, "bias", field + 1, OM_INTS(outputs));
    return om_int_param(p, has_bias) ? 2 : 1;
}

static int matrix_slots(om_params p, uint32_t sizes, uint32_t field, uint32_t has_bias, om_weight_slot *slots)
{
    int64_t outputs = om_int_param(p, sizes + 1);
    return weights_and_bias(p, field, OM_INTS(outputs, om_int_param(p, sizes)), has_bias, outputs, slots);
}

static int conv_slots(om_params p, bool in_3d, om_weight_slot *slots)
{
    int64_t groups = OM_MAX(om_int_param(p, CONV_GROUPS), 1);
    int64_t outputs = om_int_param(p, CONV_OUTPUTS);
    int64_t inputs = om_int_param(p, CONV_INPUTS);
    bool transposed = om_int_param(p, in_3d ? CONV3_TRANSPOSED : CONV_TRANSPOSED) != 0;
    /* In two dimensions a plain convolution counts the inputs of one group, and in three those of all. */
    om_ints channels =
        transposed ? OM_INTS(inputs, outputs / groups) : OM_INTS(outputs, in_3d ? inputs / groups : inputs);
    om_ints shape = om_ints_join(channels, in_3d ? om_param_run(p, CONV3_KERNEL, 3) : om_pair_param(p, CONV_KERNEL, 3));
    int count = in_3d ? weights_and_bias(p, CONV3_WEIGHTS, shape, CONV3_HAS_BIAS, outputs, slots)
                      : weights_and_bias(p, CONV_WEIGHTS, shape, CONV_HAS_BIAS, outputs, slots);
    slots[0].channel_axis = transposed;
    return count;
}

static int norm_slots(om_params p, uint32_t first, om_ints shape, int count, om_weight_slot *slots)
{
    static const char *const names[OM_MAX_WEIGHT_SLOTS] = {"gamma", "beta", "mean", "variance"};
    for (int i = 0; i < count; i++)
        slots[i] = slot(p, names[i], first + (uint32_t)i, shape);
    return count;
}

int om_weight_slots(om_message_reader *reader, const om_layer *layer, om_weight_slot slots[OM_MAX_WEIGHT_SLOTS])
{
    om_params p = om_params_of(reader, layer);
    switch (layer->kind->field) {
    case LAYER_CONVOLUTION:
    case LAYER_CONVOLUTION_3D:
        return layer->in.count > 1 ? 0 : conv_slots(p, layer->kind->field == LAYER_CONVOLUTION_3D, slots);
    case LAYER_INNER_PRODUCT:
        return matrix_slots(p, DENSE_INPUTS, DENSE_WEIGHTS, DENSE_HAS_BIAS, slots);
    case LAYER_EMBEDDING_ND:
        return matrix_slots(p, DENSE_INPUTS, DENSE_WEIGHTS, EMBEDDING_HAS_BIAS, slots);
    case LAYER_MATMUL:
        return layer->in.count > 1 ? 0 : matrix_slots(p, MATMUL_INPUTS, MATMUL_WEIGHTS, MATMUL_HAS_BIAS, slots);
    case LAYER_BATCHNORM:
        return norm_slots(p, BATCHNORM_GAMMA, om_param_run(p, BATCHNORM_CHANNELS, 1),
                          om_int_param(p, BATCHNORM_COMPUTES) ? 2 : 4, slots);
    case LAYER_NORMALIZATION:
        return norm_slots(p, NORMALIZATION_GAMMA, om_list_param(p, PARAM_LIST), 2, slots);
    case LAYER_CONSTANT:
    case LAYER_CONSTANT_ND:
    case LAYER_BIAS:
        slots[0] = slot(p, "data", CONSTANT_DATA, om_list_param(p, PARAM_LIST));
        return 1;
    case LAYER_SCALE:
        slots[0] = slot(p, "scale", CONSTANT_DATA, om_list_param(p, PARAM_LIST));
        slots[1] = slot(p, "bias", SCALE_BIAS, om_list_param(p, SCALE_BIAS_SHAPE));
        return om_int_param(p, SCALE_HAS_BIAS) ? 2 : 1;
    default:
        return 0;
    }
}

static om_bytes elements_in(om_params weights, uint32_t field)
{
    return field == WEIGHTS_FLOAT32 ? om_floats_param(weights, field) : om_nested_params(weights, field).message;
}

uint32_t om_weight_storage(om_params weights)
{
    static const uint32_t fields[] = {WEIGHTS_FLOAT32, WEIGHTS_FLOAT16, WEIGHTS_UNSIGNED, WEIGHTS_SIGNED};
    uint32_t found = 0;
    for (int i = 0; i < OM_COUNT(fields); i++) {
        if (elements_in(weights, fields[i]).size == 0)
            continue;
        if (found)
            return 0;
        found = fields[i];
    }
    return found;
}

typedef struct {
    int64_t bits;
    om_bytes scale, bias, table; /* floats */
} quantisation;

static quantisation quantisation_of(om_params weights)
{
    om_params p = om_nested_params(weights, WEIGHTS_QUANTISATION);
    om_params linear = om_nested_params(p, QUANTISATION_LINEAR);
    return (quantisation){om_int_param(p, QUANTISATION_BITS), om_floats_param(linear, LINEAR_SCALE),
                          om_floats_param(linear, LINEAR_BIAS),
                          om_floats_param(om_nested_params(p, QUANTISATION_TABLE), PARAM_LIST)};
}

static const char *quantisation_fault(const om_weight_slot *slot, uint32_t storage, size_t count)
{
    quantisation q = quantisation_of(slot->params);
    size_t channels = slot->channel_axis < 0 ? 1 : (size_t)slot->shape.at[slot->channel_axis];
    if (q.bits < (storage == WEIGHTS_SIGNED ? 8 : 1) || q.bits > 8)
        return "are not quantised to between 1 and 8 bits";
    if (elements_in(slot->params, storage).size < (count * (size_t)q.bits + 7) / 8)
        return "have fewer bytes than the layer's sizes call for";
    if (q.table.size)
        return q.table.size == sizeof(float) << q.bits ? NULL : "have a table that does not fit their bits";
    if (q.scale.size != sizeof(float) && q.scale.size != channels * sizeof(float))
        return "have neither one scale nor one for each output channel";
    return q.bias.size && q.bias.size != q.scale.size ? "have more or fewer biases than scales" : NULL;
}

const char *om_weight_fault(const om_weight_slot *slot)
{
    bool sized = slot->shape.count >= 1 && slot->shape.count <= OM_COREML_MAX_RANK;
    for (int i = 0; i < slot->shape.count; i++)
        sized &= slot->shape.at[i] > 0;
    if (!sized || om_ints_product(slot->shape) > OM_MAX_ELEMENTS)
        return "need a shape of 1 to 5 axes, with between 1 and 2^31 elements";
    size_t count = (size_t)om_ints_product(slot->shape);
    uint32_t storage = om_weight_storage(slot->params);
    if (!storage)
        return "are missing, or are given in two forms";
    if (storage != WEIGHTS_FLOAT32 && storage != WEIGHTS_FLOAT16)
        return quantisation_fault(slot, storage, count);
    bool fits = elements_in(slot->params, storage).size == count * (storage == WEIGHTS_FLOAT32 ? 4 : 2);
    return fits ? NULL : "have more or fewer elements than the layer's sizes call for";
}

static om_value view(om_graph *g, om_dtype dtype, om_ints shape, om_bytes bytes)
{
    return om_const_view(g, &(om_weight){om_type_make(dtype, shape), bytes.data, .mapped = true});
}

/* Where each bias is a whole number of steps, the weights can stay compressed in the executor. */
static om_value scaled(om_graph *g, om_value data, om_value scale, om_value bias)
{
    om_value steps = om_clip(g, om_unary(g, OM_ROUND, om_neg(g, om_div(g, bias, scale))), 0, UINT8_MAX);
    om_value offset = om_cast(g, steps, om_dtype_of(data));
    om_value rest = om_add(g, om_mul(g, om_cast(g, offset, OM_F32), scale), bias);
    if (om_is_all(g, om_materialise(g, om_binary_scalar(g, OM_EQUAL, rest, 0)), true))
        return om_dequantize(g, data, scale, offset, 8);
    return om_add(g, om_mul(g, om_cast(g, data, OM_F32), scale), bias);
}

static om_value dequantised(om_graph *g, const om_weight_slot *slot, uint32_t storage)
{
    quantisation q = quantisation_of(slot->params);
    om_bytes bytes = elements_in(slot->params, storage);
    om_type packed = om_type_make(OM_U8, slot->shape);
    om_value data = q.bits < 8 ? om_unpack_bits(g, &packed, (int)q.bits, true, bytes)
                               : view(g, storage == WEIGHTS_SIGNED ? OM_I8 : OM_U8, slot->shape, bytes);
    if (q.table.size)
        return om_by_runs(g, OM_LUT_TO_DENSE, om_cast(g, data, OM_U8),
                          view(g, OM_F32, OM_INTS(1, (int64_t)1 << q.bits), q.table), (int)q.bits);
    om_ints channels = om_ints_fill(slot->shape.count, 1);
    channels.at[OM_MAX(slot->channel_axis, 0)] = (int64_t)(q.scale.size / sizeof(float));
    om_value scale = view(g, OM_F32, channels, q.scale);
    return scaled(g, data, scale, q.bias.size ? view(g, OM_F32, channels, q.bias) : om_like(g, scale, 0));
}

om_value om_raise_weights(om_graph *g, const om_weight_slot *slot)
{
    const char *fault = om_weight_fault(slot);
    if (fault)
        return om_fail(g, OM_INVALID, "the values of its %s %s", slot->name, fault);
    uint32_t storage = om_weight_storage(slot->params);
    if (storage != WEIGHTS_FLOAT32 && storage != WEIGHTS_FLOAT16)
        return dequantised(g, slot, storage);
    om_dtype dtype = storage == WEIGHTS_FLOAT16 ? OM_F16 : OM_F32;
    return om_cast(g, view(g, dtype, slot->shape, elements_in(slot->params, storage)), OM_F32);
}
