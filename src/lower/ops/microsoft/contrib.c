/* com.microsoft's fusions of ordinary layers, which ONNX Runtime's optimisers write into the models that they save. */
#include "lower/ops/quantised/quantise.h"

static const char *activation_name(const om_node *n)
{
    return om_attr_string(NULL, n, "activation", "");
}

static const char *refuse_activation(const om_node *n)
{
    return !*activation_name(n) || om_find_activation(activation_name(n)) ? NULL
                                                                          : "onemil does not know its activation";
}

static void set_activated(om_graph *g, const om_node *n, om_value y)
{
    const om_activation *named = om_find_activation(activation_name(n));
    if (named) {
        om_activation a = *named;
        const om_onnx_attr *listed = om_attr(g, n, "activation_params", OM_ONNX_ATTR_FLOATS);
        a.beta = om_attr_real(g, n, "activation_gamma", a.beta); /* Selu's name for its second parameter */
        if (a.parameters >= 1)
            a.alpha =
                listed && listed->count >= 1 ? listed->floats[0] : om_attr_real(g, n, "activation_alpha", a.alpha);
        if (a.parameters >= 2)
            a.beta = listed && listed->count >= 2 ? listed->floats[1] : om_attr_real(g, n, "activation_beta", a.beta);
        y = om_activate(g, y, &a);
    }
    om_set_output(g, n, 0, y);
}

static om_value plus_input(om_graph *g, const om_node *n, om_value x, int index)
{
    return om_accumulate(g, x, om_optional_input(g, n, index));
}

static void lower_fused_conv(om_graph *g, const om_node *n)
{
    om_value x = om_input(g, n, 0), weight = om_input(g, n, 1);
    set_activated(g, n, plus_input(g, n, om_conv_layer(g, n, x, weight, om_optional_input(g, n, 2)), 3));
}

/* The weight is channels-last too. */
static void lower_nhwc_conv(om_graph *g, const om_node *n)
{
    om_value x = om_move_axis(g, om_input(g, n, 0), -1, 1), weight = om_move_axis(g, om_input(g, n, 1), -1, 1);
    om_set_output(g, n, 0, om_move_axis(g, om_conv_layer(g, n, x, weight, om_optional_input(g, n, 2)), 1, -1));
}

static void lower_fused_gemm(om_graph *g, const om_node *n)
{
    om_value a = om_input(g, n, 0), b = om_input(g, n, 1);
    set_activated(g, n, om_gemm_layer(g, n, a, b, om_optional_input(g, n, 2)));
}

static om_value matmul_operand(om_graph *g, const om_node *n, int index, const char *batch_flag, const char *flag)
{
    om_value x = om_input(g, n, index);
    if (om_attr_flag(g, n, batch_flag))
        x = om_move_axis(g, x, 0, -2);
    return om_attr_flag(g, n, flag) && om_rank(x) > 1 ? om_swap_axes(g, x, -2, -1) : x;
}

static void lower_fused_matmul(om_graph *g, const om_node *n)
{
    om_value a = matmul_operand(g, n, 0, "transBatchA", "transA"), b = matmul_operand(g, n, 1, "transBatchB", "transB");
    double alpha = om_scale_early(g, &a, om_attr_real(g, n, "alpha", 1));
    om_set_output(g, n, 0, om_times(g, om_matmul(g, a, b), alpha));
}

static void lower_gelu(om_graph *g, const om_node *n)
{
    om_set_output(g, n, 0, om_gelu(g, plus_input(g, n, om_input(g, n, 0), 1), (om_gelu_mode)n->variant));
}

static void lower_quick_gelu(om_graph *g, const om_node *n)
{
    om_value x = om_input(g, n, 0);
    double alpha = om_attr_real(g, n, "alpha", 1.702F);
    om_set_output(g, n, 0,
                  alpha == 1 ? om_unary(g, OM_SILU, x) : om_mul(g, x, om_unary(g, OM_SIGMOID, om_times(g, x, alpha))));
}

static void lower_bias_split_gelu(om_graph *g, const om_node *n)
{
    om_value x = plus_input(g, n, om_input(g, n, 0), 1);
    int64_t half = om_dim(x, -1) / 2;
    if (!OM_REQUIRE(g, om_dim(x, -1) % 2 == 0, "the last axis of %s has no two halves", om_value_spell(x).text))
        return;
    om_value gate = om_gelu(g, om_narrow(g, x, -1, half, half), OM_GELU_EXACT);
    om_set_output(g, n, 0, om_mul(g, om_narrow(g, x, -1, 0, half), gate));
}

static void lower_bias_add(om_graph *g, const om_node *n)
{
    om_set_output(g, n, 0, plus_input(g, n, plus_input(g, n, om_input(g, n, 0), 1), 2));
}

static void lower_group_norm(om_graph *g, const om_node *n)
{
    om_value x = om_ranked_input(g, n, 0, 4, 4), gamma = om_input(g, n, 1), beta = om_input(g, n, 2);
    int channels = om_attr_int(g, n, "channels_last", 1) ? 3 : 1;
    int64_t groups = om_attr_size(g, n, "groups", 0);
    double epsilon = om_attr_real(g, n, "epsilon", 1e-5F);
    om_value y = om_group_norm(g, om_move_axis(g, x, channels, 1), gamma, beta, groups, epsilon);
    y = om_attr_flag(g, n, "activation") ? om_unary(g, OM_SILU, y) : y;
    om_set_output(g, n, 0, om_move_axis(g, y, 1, channels));
}

static double epsilon_of(om_graph *g, const om_node *n)
{
    return om_attr_real(g, n, "epsilon", 1e-12F);
}

enum { CENTRED, SIMPLIFIED };

static void lower_skip_layer_norm(om_graph *g, const om_node *n)
{
    om_value x = om_ranked_input(g, n, 0, 2, 3), gamma = om_input(g, n, 2);
    om_value sum = plus_input(g, n, om_add(g, x, om_input(g, n, 1)), n->variant == SIMPLIFIED ? 3 : 4);
    double epsilon = epsilon_of(g, n);
    om_set_output(g, n, 0,
                  n->variant == SIMPLIFIED
                      ? om_rms_norm(g, sum, gamma, om_rank(sum) - 1, epsilon)
                      : om_standardise(g, sum, gamma, om_optional_input(g, n, 3), om_rank(sum) - 1, epsilon));
    om_set_output(g, n, 3, sum);
    if (om_wants_output(n, 1) || om_wants_output(n, 2)) {
        om_statistics s = om_statistics_of(g, sum, om_rank(sum) - 1, epsilon, n->variant == CENTRED);
        om_set_output(g, n, 1, s.mean);
        om_set_output(g, n, 2, s.inverse_deviation);
    }
}

static int skip_layer_norm_result(const om_node *n, const int *in, int output)
{
    (void)n;
    return output == 1 || output == 2 ? om_onnx_elem_type(OM_F32) : in[0];
}

enum { WORDS, SEGMENTS, WORD_TABLE, POSITION_TABLE, SEGMENT_TABLE, GAMMA, BETA, MASK, POSITIONS };
enum { PLAIN, QUANTISED };

/* A table, gamma or beta. The quantised operator lists their five scales after the mask, and then their zero points. */
static om_value embedding_weight(om_graph *g, const om_node *n, int index)
{
    int rank = index < GAMMA ? 2 : 1, scale = MASK + 1 + index - WORD_TABLE;
    om_value weight = om_ranked_input(g, n, index, rank, rank);
    if (n->variant == PLAIN)
        return weight;
    om_quantised q = om_quantised_input(g, n, index, scale, scale + 5, 0);
    return om_dequantised(g, &q);
}

static om_value embedded(om_graph *g, const om_node *n, int table, om_value indices)
{
    return om_gather(g, embedding_weight(g, n, table), indices, 0);
}

static void lower_embed_layer_norm(om_graph *g, const om_node *n)
{
    om_value words = om_ranked_input(g, n, WORDS, 2, 2), sum = embedded(g, n, WORD_TABLE, words);
    om_value positions = n->variant == PLAIN && om_has_input(n, POSITIONS) ? om_ranked_input(g, n, POSITIONS, 2, 2)
                                                                           : om_iota(g, OM_I32, om_size_of(words, 1));
    sum = om_add(g, sum, embedded(g, n, POSITION_TABLE, positions));
    if (om_has_input(n, SEGMENTS))
        sum = om_add(g, sum, embedded(g, n, SEGMENT_TABLE, om_shaped_input(g, n, SEGMENTS, om_sizes_of(words))));
    om_value gamma = embedding_weight(g, n, GAMMA), beta = embedding_weight(g, n, BETA);
    om_value mask = om_shaped_input(g, n, MASK, om_sizes_of(words));
    om_set_output(g, n, 0, om_standardise(g, sum, gamma, beta, 2, epsilon_of(g, n)));
    om_value attended = mask ? om_binary_scalar(g, OM_EQUAL, mask, 1) : om_fill(g, OM_BOOL, om_sizes_of(words), 0);
    om_set_output(g, n, 1, om_reduce(g, OM_REDUCE_SUM, om_cast(g, attended, OM_I32), OM_INTS(1), false));
    om_set_output(g, n, 2, sum);
}

static int embed_layer_norm_result(const om_node *n, const int *in, int output)
{
    return output == 1 ? om_onnx_elem_type(OM_I32) : in[n->variant == PLAIN ? WORD_TABLE : MASK + 1];
}

#define CONTRIB .domain = OM_MICROSOFT, .dtypes = OM_FLOATS
#define EMBEDS .domain = OM_MICROSOFT, .dtypes = OM_ONLY(OM_I32), .result = embed_layer_norm_result
#define IDS (OM_OPERAND(WORDS) | OM_OPERAND(SEGMENTS))

const om_onnx_op om_contrib_ops[] = {
    {"BiasAdd", 1, lower_bias_add, CONTRIB, .inputs = 3},
    {"BiasGelu", 1, lower_gelu, OM_GELU_EXACT, CONTRIB, .inputs = 2},
    {"BiasSplitGelu", 1, lower_bias_split_gelu, CONTRIB, .inputs = 2},
    {"EmbedLayerNormalization", 1, lower_embed_layer_norm, PLAIN, EMBEDS, .indices = IDS | OM_OPERAND(POSITIONS),
     .inputs = 9, .outputs = 3, .attributes = "epsilon mask_index_type"},
    {"FastGelu", 1, lower_gelu, OM_GELU_TANH, CONTRIB, .inputs = 2},
    {"FusedConv", 1, lower_fused_conv, CONTRIB, .refuse = refuse_activation, .inputs = 4,
     .attributes = "activation activation_params auto_pad dilations group kernel_shape pads strides"},
    {"FusedGemm", 1, lower_fused_gemm, CONTRIB, .refuse = refuse_activation, .inputs = 3,
     .attributes = "activation activation_alpha activation_beta activation_gamma alpha beta transA transB"},
    {"FusedMatMul", 1, lower_fused_matmul, CONTRIB, .inputs = 2,
     .attributes = "alpha transA transB transBatchA transBatchB"},
    {"Gelu", 1, lower_gelu, OM_GELU_EXACT, CONTRIB, .inputs = 1},
    {"GroupNorm", 1, lower_group_norm, CONTRIB, .inputs = 3, .attributes = "activation channels_last epsilon groups"},
    {"NhwcConv", 1, lower_nhwc_conv, CONTRIB, .inputs = 3,
     .attributes = "auto_pad dilations group kernel_shape pads strides"},
    {"QEmbedLayerNormalization", 1, lower_embed_layer_norm, QUANTISED, EMBEDS, .indices = IDS, .inputs = 18,
     .outputs = 2, .attributes = "epsilon"},
    {"QuickGelu", 1, lower_quick_gelu, CONTRIB, .inputs = 1, .attributes = "alpha"},
    {"SkipLayerNormalization", 1, lower_skip_layer_norm, CENTRED, CONTRIB, .result = skip_layer_norm_result,
     .inputs = 5, .outputs = 4, .attributes = "epsilon"},
    {"SkipSimplifiedLayerNormalization", 1, lower_skip_layer_norm, SIMPLIFIED, CONTRIB,
     .result = skip_layer_norm_result, .inputs = 4, .outputs = 4, .attributes = "epsilon"},
    {"TransposeMatMul", 1, lower_fused_matmul, CONTRIB, .inputs = 2, .attributes = "alpha transA transB"},
    {0},
};
