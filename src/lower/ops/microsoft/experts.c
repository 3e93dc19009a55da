/* MoE and QMoE: each token goes through the few two-layer networks that a router chooses for it.
 *
 * With few tokens, the chosen experts' weights are gathered. With many, that would copy more than all the weights, so
 * every expert takes every token and the router's choice is a mask. */
#include <math.h>
#include <string.h>

#include "lower/ops/quantised/quantise.h"

enum { PLAIN, QUANTISED };
enum { RELU, GELU, SILU, IDENTITY, SWIGLU };
static const char *const activations[] = {"relu", "gelu", "silu", "identity", "swiglu", NULL};

/* Which inputs hold one of the two layers. */
typedef struct {
    int weight, bias, scale, zero;
} layer_inputs;

static const layer_inputs inputs_of[][2] = {[PLAIN] = {{2, 3}, {4, 5}}, [QUANTISED] = {{2, 4, 3, 11}, {5, 7, 6, 12}}};

/* The weight [experts, outputs, features], and the bias [experts, 1, outputs] or NULL. */
typedef struct {
    om_value weight, bias;
} layer;

static om_value dequantised_weight(om_graph *g, const om_node *n, const layer_inputs *in, om_value packed,
                                   int64_t features)
{
    int bits = (int)om_attr_int(g, n, "expert_weight_bits", 4);
    int64_t experts = om_dim(packed, 0), rows = om_dim(packed, 1);
    om_value scale = om_ranked_input(g, n, in->scale, 2, 3), zero = om_optional_input(g, n, in->zero);
    int64_t blocks = om_rank(scale) == 3 ? om_dim(scale, 2) : 1;
    if (!OM_REQUIRE(g, blocks > 0 && features % blocks == 0 && om_dim(packed, 2) * (8 / bits) == features,
                    "the weight %s and its scales %s do not fit %lld features", om_value_spell(packed).text,
                    om_value_spell(scale).text, (long long)features))
        return packed;
    om_ints shape = OM_INTS(experts * rows, blocks);
    om_quantised q = {om_reshape(g, om_unpacked(g, packed, bits, features), OM_INTS(experts * rows, features)),
                      om_reshape(g, scale, shape),
                      om_scalar(g, OM_U8, 1 << (bits - 1)),
                      OM_MAX(bits, 4),
                      1,
                      blocks > 1 ? features / blocks : 0};
    if (zero)
        q.zero = om_reshape(g, om_unpacked(g, zero, bits, om_rank(zero) == 3 ? blocks : rows), shape);
    return om_reshape(g, om_dequantised(g, &q), OM_INTS(experts, rows, features));
}

static layer read_layer(om_graph *g, const om_node *n, int which, om_value x)
{
    const layer_inputs *in = &inputs_of[n->variant][which];
    om_value weight = om_ranked_input(g, n, in->weight, 3, 3);
    weight = n->variant == QUANTISED ? dequantised_weight(g, n, in, weight, om_dim(x, -1)) : weight;
    om_value bias = om_shaped_input(g, n, in->bias, OM_INTS(om_dim(weight, 0), om_dim(weight, 1)));
    return (layer){om_cast(g, weight, om_dtype_of(x)), bias ? om_unsqueeze(g, bias, 1) : NULL};
}

/* `chosen` names an expert for each entry of the first axis of x, or is NULL for all of them in turn. */
static om_value apply(om_graph *g, layer l, om_value x, om_value chosen)
{
    om_value y = om_matmul_t(g, x, chosen ? om_gather(g, l.weight, chosen, 0) : l.weight, false, true);
    return om_accumulate(g, y, l.bias && chosen ? om_gather(g, l.bias, chosen, 0) : l.bias);
}

/* Gates and linear parts alternate. */
static om_value swiglu(om_graph *g, const om_node *n, om_value x)
{
    double limit = om_attr_real(g, n, "swiglu_limit", INFINITY);
    int64_t half = om_dim(x, -1) / 2;
    om_value gate = om_clip(g, om_slice_axis(g, x, -1, 0, half, 2), -INFINITY, limit);
    om_value linear = om_plus(g, om_clip(g, om_slice_axis(g, x, -1, 1, half, 2), -limit, limit),
                              om_attr_real(g, n, "activation_beta", 0));
    return om_mul(
        g, om_mul(g, gate, om_unary(g, OM_SIGMOID, om_times(g, gate, om_attr_real(g, n, "activation_alpha", 1)))),
        linear);
}

static om_value run_experts(om_graph *g, const om_node *n, om_value x, om_value chosen)
{
    int kind = om_attr_choice(g, n, "activation_type", activations);
    x = apply(g, read_layer(g, n, 0, x), x, chosen);
    if (kind != IDENTITY)
        x = kind == SWIGLU ? swiglu(g, n, x)
            : kind == GELU ? om_gelu(g, x, OM_GELU_TANH)
                           : om_unary(g, kind == RELU ? OM_RELU : OM_SILU, x);
    return apply(g, read_layer(g, n, 1, x), x, chosen);
}

static void lower_experts(om_graph *g, const om_node *n)
{
    om_value input = om_ranked_input(g, n, 0, 2, 3);
    om_size tokens = om_sizes_product(om_sizes_part(om_sizes_of(input), 0, om_rank(input) - 1));
    int64_t features = om_dim(input, -1), experts = om_dim(om_ranked_input(g, n, 2, 3, 3), 0),
            k = om_attr_size(g, n, "k", 1);
    om_value logits = om_required_input(g, n, 1, OM_SIZES(tokens, experts));
    if (!OM_REQUIRE(g, k <= experts, "'k' is %lld, but there are %lld experts", (long long)k, (long long)experts))
        return;
    om_value chosen = om_narrow(g, om_argsort(g, logits, 1, false), 1, 0, k);
    /* ONNX Runtime's QMoE normalises whatever the attribute says. */
    om_value shares = n->variant == QUANTISED || om_attr_flag(g, n, "normalize_routing_weights")
                          ? om_softmax(g, om_gather_along_axis(g, logits, chosen, 1), 1)
                          : om_gather_along_axis(g, om_softmax(g, logits, 1), chosen, 1);
    om_size visits = om_size_mul(tokens, k);
    om_value y;
    if (om_surely_le(visits, experts - 1)) {
        om_value x = om_repeat_each(g, om_reshape(g, input, OM_SIZES(tokens, 1, features)), 0, k);
        y = run_experts(g, n, x, om_reshape(g, chosen, OM_SIZES(visits)));
        y = om_mul(g, om_reshape(g, y, OM_SIZES(tokens, k, features)), om_unsqueeze(g, shares, 2));
        y = om_reduce(g, OM_REDUCE_SUM, y, OM_INTS(1), false);
    } else {
        om_value is_chosen = om_binary(g, OM_EQUAL, chosen, om_along(g, om_iota(g, OM_I32, experts), 0, 3));
        shares = om_reduce(g, OM_REDUCE_SUM, om_zero_unless(g, is_chosen, shares), OM_INTS(2), true);
        y = run_experts(g, n, om_reshape(g, input, OM_SIZES(1, tokens, features)), NULL);
        y = om_zero_unless(g, om_binary_scalar(g, OM_NOT_EQUAL, shares, 0), om_mul(g, y, shares));
        y = om_reduce(g, OM_REDUCE_SUM, y, OM_INTS(0), false);
    }
    om_set_output(g, n, 0, om_reshape(g, y, om_sizes_of(input)));
}

static const char *refuse_experts(const om_node *n)
{
    const char *activation = om_attr_string(NULL, n, "activation_type", "relu");
    int kind = om_attr_choice(NULL, n, "activation_type", activations);
    if (strcmp(activation, activations[kind]) != 0 || (kind == SWIGLU && om_attr_int(NULL, n, "swiglu_fusion", 0) != 1))
        return "its activation is not relu, gelu, silu, identity or an interleaved swiglu";
    if (n->variant == PLAIN)
        return NULL;
    if (om_has_input(n, 8) || om_has_input(n, 9) || om_has_input(n, 10))
        return "its experts have a third layer";
    int64_t bits = om_attr_int(NULL, n, "expert_weight_bits", 4);
    bool is_plain = strcmp(om_attr_string(NULL, n, "quant_type", "int"), "int") == 0 &&
                    om_attr_int(NULL, n, "weights_prepacked", 0) <= 0 &&
                    om_attr_int(NULL, n, "fc1_expert_weight_bits", bits) == bits &&
                    om_attr_int(NULL, n, "fc2_expert_weight_bits", bits) == bits;
    return is_plain && (bits == 2 || bits == 4 || bits == 8)
               ? NULL
               : "its weights are not all plain integers of 2, 4 or 8 bits";
}

#define SHARED_ATTRIBUTES                                                                                      \
    "activation_alpha activation_beta activation_type k normalize_routing_weights swiglu_fusion swiglu_limit " \
    "swiglu_limit_after_activation=0 use_sparse_mixer=0"

const om_onnx_op om_experts_ops[] = {
    {"MoE", 1, lower_experts, PLAIN, OM_MICROSOFT, OM_FLOATS, .refuse = refuse_experts,
     .note = "two layers; swiglu is interleaved", .inputs = 6, .attributes = SHARED_ATTRIBUTES},
    {"QMoE", 1, lower_experts, QUANTISED, OM_MICROSOFT, OM_FLOATS, .refuse = refuse_experts,
     .note = "the same, with integer weights of 2, 4 or 8 bits", .inputs = 13,
     .attributes = SHARED_ATTRIBUTES " accuracy_level block_size expert_weight_bits fc1_expert_weight_bits "
                                     "fc2_expert_weight_bits fc3_expert_weight_bits quant_type weights_prepacked"},
    {0},
};
