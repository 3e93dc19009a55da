/* The inputs and attributes of com.microsoft's operators that the lowerings were written for. ONNX Runtime adds more
 * from release to release and leaves the opset at 1, so a lowering would ignore them and give a wrong answer. */
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "lower/table.h"

static const struct signature {
    const char *name;
    int inputs;
    const char *attributes; /* divided by spaces; name=N is taken only with that value */
} signatures[] = {
    {"Attention", 7,
     "do_rotary mask_filter_value num_heads past_present_share_buffer qkv_hidden_sizes rotary_embedding_dim "
     "scale unidirectional"},
    {"BiasAdd", 3, ""},
    {"BiasGelu", 2, ""},
    {"BiasSplitGelu", 2, ""},
    {"CausalConvWithState", 4, "activation dilation=1 ndim state_channels_last=-1"},
    {"DequantizeLinear", 3, "axis"},
    {"DynamicQuantizeLSTM", 12, "activation_alpha activation_beta activations clip direction hidden_size input_forget"},
    {"DynamicQuantizeMatMul", 5, ""},
    {"EmbedLayerNormalization", 9, "epsilon mask_index_type"},
    {"FastGelu", 2, ""},
    {"FusedConv", 4, "activation activation_params auto_pad dilations group kernel_shape pads strides"},
    {"FusedGemm", 3, "activation activation_alpha activation_beta activation_gamma alpha beta transA transB"},
    {"FusedMatMul", 2, "alpha transA transB transBatchA transBatchB"},
    {"GatherBlockQuantized", 4, "bits block_size gather_axis quantize_axis"},
    {"GatherND", 2, ""},
    {"Gelu", 1, ""},
    {"GridSample", 2, "align_corners mode padding_mode"},
    {"GroupNorm", 3, "activation channels_last epsilon groups"},
    {"GroupQueryAttention", 16,
     "causal=1 do_rotary k_norm_epsilon k_quant_type kv_cache_bit_width kv_num_heads local_window_size "
     "num_heads q_norm_epsilon qk_norm_epsilon qk_output rotary_interleaved scale sliding_window_cache "
     "smooth_softmax softcap v_quant_type"},
    {"LinearAttention", 6, "chunk_size kv_num_heads q_num_heads scale update_rule"},
    {"MatMulBnb4", 3, "K N block_size quant_type training_mode transB"},
    {"MatMulIntegerToFloat", 7, ""},
    {"MatMulNBits", 6, "K N accuracy_level bits block_size"},
    {"MultiHeadAttention", 10, "mask_filter_value num_heads scale unidirectional"},
    {"NhwcConv", 3, "auto_pad dilations group kernel_shape pads strides"},
    {"NhwcMaxPool", 1, "auto_pad ceil_mode dilations kernel_shape pads strides"},
    {"QAttention", 9, "do_rotary mask_filter_value num_heads past_present_share_buffer scale unidirectional"},
    {"QEmbedLayerNormalization", 18, "epsilon"},
    {"QGemm", 9, "alpha transA transB"},
    {"QLinearAdd", 8, ""},
    {"QLinearAveragePool", 5, "auto_pad ceil_mode channels_last count_include_pad kernel_shape pads strides"},
    {"QLinearConcat", INT_MAX, "axis"},
    {"QLinearConv", 9, "auto_pad channels_last dilations group kernel_shape pads strides"},
    {"QLinearGlobalAveragePool", 5, "channels_last"},
    {"QLinearLeakyRelu", 5, "alpha"},
    {"QLinearMul", 8, ""},
    {"QLinearSigmoid", 5, ""},
    {"QLinearSoftmax", 5, "axis opset"},
    {"QLinearWhere", 9, ""},
    {"QuantizeLinear", 3, "axis"},
    {"QuickGelu", 1, "alpha"},
    {"RotaryEmbedding", 4, "interleaved is_packed_batching num_heads rotary_embedding_dim scale"},
    {"SkipLayerNormalization", 5, "epsilon"},
    {"SkipSimplifiedLayerNormalization", 4, "epsilon"},
    {"TransposeMatMul", 2, "alpha transA transB"},
    {"Trilu", 2, "upper"},
};

/* ONNX Runtime gives every node the defaults of its own release, so an attribute that is not listed passes as 0: a
 * feature that is switched off. */
static bool is_understood(const om_onnx_attr *attr, const char *listed)
{
    size_t length = strlen(attr->name);
    int64_t required = 0;
    for (const char *word = listed; *word; word += strcspn(word, " "), word += *word == ' ') {
        if (strcspn(word, " =") != length || strncmp(word, attr->name, length) != 0)
            continue;
        if (word[length] != '=')
            return true;
        required = strtoll(word + length + 1, NULL, 10);
    }
    return attr->type == OM_ONNX_ATTR_INT && attr->ints[0] == required;
}

om_refusal om_refuse_extensions(om_arena *arena, const om_node *n)
{
    static const char remedy[] = "export without that feature, or with standard ONNX operators";
    const struct signature *s = signatures, *end = signatures + OM_COUNT(signatures);
    while (s < end && strcmp(s->name, n->onnx->op_type) != 0)
        s++;
    if (s == end)
        return (om_refusal){"onemil does not know its inputs and attributes", remedy};
    for (int i = s->inputs; i < om_input_count(n); i++)
        if (om_has_input(n, i))
            return (om_refusal){"it has an input that is newer than onemil knows", remedy};
    for (int i = 0; i < n->onnx->n_attrs; i++) {
        const om_onnx_attr *attr = &n->onnx->attrs[i];
        if (is_understood(attr, s->attributes))
            continue;
        const char *cause =
            om_arena_printf(arena, "onemil does not take its attribute '%s' with this value", attr->name);
        return (om_refusal){cause ? cause : "onemil does not take one of its attributes", remedy};
    }
    return (om_refusal){0};
}
