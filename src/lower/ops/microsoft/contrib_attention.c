/* com.microsoft's attention operators, with the behaviour of ONNX Runtime's CPU provider. */
#include "lower/ops/layers/attention.h"
#include "lower/ops/quantised/quantise.h"

#include <inttypes.h>
#include <math.h>

static om_value per_sequence(om_graph *g, om_value list, om_size first, om_size batch)
{
    return om_along(g, om_narrow(g, om_cast(g, list, OM_I32), 0, first, batch), 0, 4);
}

/* Which keys a padding mask allows. It lists each sequence's end, or the ends and then the starts; or it has a flag for
 * each key, or for each query and key. In the form for GPU kernels, 2 * batch + 2 offsets follow the ends. */
static om_value unpadded(om_graph *g, const om_attending *a, om_value mask)
{
    om_size batch = om_size_of(a->query, 0), count = om_total(mask);
    if (om_rank(mask) == 2 || om_rank(mask) == 3) {
        om_sizes shape = OM_SIZES(om_size_of(mask, 0), 1, om_rank(mask) == 3 ? om_size_of(mask, 1) : om_fixed(1),
                                  om_size_of(mask, -1));
        return om_binary_scalar(g, OM_GREATER, om_reshape(g, mask, shape), 0);
    }
    bool has_starts = om_rank(mask) == 1 && om_assume_eq(count, om_size_mul(2, batch));
    if (om_rank(mask) != 1 ||
        !(has_starts || om_assume_eq(count, batch) || om_assume_eq(count, om_size_add(om_size_mul(3, batch), 2))))
        return om_fail(g, OM_UNSUPPORTED, "onemil knows no padding mask of %s; export a [batch, keys] mask",
                       om_value_spell(mask).text);
    om_value keys = om_key_positions(g, a),
             allowed = om_binary(g, OM_LESS, keys, per_sequence(g, mask, om_fixed(0), batch));
    if (!has_starts)
        return allowed;
    return om_binary(g, OM_LOGICAL_AND, allowed,
                     om_binary(g, OM_GREATER_EQUAL, keys, per_sequence(g, mask, batch, batch)));
}

/* The last query sees every key, even where there are more new keys than queries. NULL if all do. */
static om_value causal_keys(om_graph *g, const om_node *n, const om_attending *a, om_size past)
{
    om_size earlier = om_size_sub(om_size_of(a->query, 2), 1);
    if (!om_attr_flag(g, n, "unidirectional") || om_surely_le(earlier, 0))
        return NULL;
    om_value first = om_size_value(g, OM_I32, past);
    if (om_same(om_size_add(past, om_size_of(a->query, 2)), om_size_of(a->key, 2)))
        return om_causal(g, a, first);
    om_value is_last = om_binary_size(g, OM_EQUAL, om_query_positions(g, a, om_scalar(g, OM_I32, 0)), earlier);
    return om_causal(g, a, om_select(g, is_last, om_size_value(g, OM_I32, om_size_of(a->key, 2)), first));
}

/* Padding only lowers a score, by `filter`, so a query that sees nothing but padding still attends to it. The CPU
 * provider adds in float32: the scores survive a moderate filter, a huge one rounds them away, and the lowest number
 * ties with what is not causal. In float16 that would depend on whether the attention is fused, so it is spelled out.
 */
static void attend_to_padding(om_graph *g, om_attending *a, om_value *allowed, om_value *causal, double filter)
{
    const double rounds_scores_away = -0x1p26;
    om_value seen = om_cast(g, *causal ? om_binary(g, OM_LOGICAL_AND, *allowed, *causal) : *allowed, OM_I32);
    om_value blind = om_binary_scalar(g, OM_EQUAL, om_reduce(g, OM_REDUCE_MAX, seen, OM_INTS(3), true), 0);
    om_value zero = om_like(g, a->query, 0);
    *allowed = om_binary(g, OM_LOGICAL_OR, *allowed, blind);
    if (filter <= rounds_scores_away) {
        a->query = om_select(g, blind, zero, a->query);
        a->mask = a->mask ? om_select(g, blind, zero, a->mask) : NULL;
    }
    if (*causal && filter <= om_dtype_lowest(OM_F32))
        *causal = om_binary(g, OM_LOGICAL_OR, *causal, blind);
}

/* Sets the first output. */
static void attend_masked(om_graph *g, const om_node *n, om_attending a, om_value padding, om_value bias, om_size past)
{
    a.scale = om_attr_real(g, n, "scale", 0);
    a.mask = bias;
    om_value causal = causal_keys(g, n, &a, past);
    if (padding) {
        om_value allowed = unpadded(g, &a, padding), zero = om_like(g, a.query, 0);
        double filter = om_attr_real(g, n, "mask_filter_value", -10000);
        if (om_dtype_of(zero) == OM_F16)
            attend_to_padding(g, &a, &allowed, &causal, filter);
        /* A model that was converted to float16 keeps float32's lowest value as its filter. */
        om_value lowered = om_like(g, zero, fmax(filter, om_dtype_lowest(om_dtype_of(zero))));
        a.mask = om_accumulate(g, om_select(g, allowed, zero, lowered), a.mask);
    }
    if (causal)
        om_allow_only(g, &a, causal);
    om_set_output(g, n, 0, om_merge_heads(g, om_attend(g, &a, OM_ATTENDED)));
}

/* GPT-NeoX's rotary embedding: the angles are fixed, and a feature pairs with the one half the width away. */
static void rotate_as_neox(om_graph *g, const om_node *n, om_attending *a, om_size past)
{
    int64_t width = om_attr_int(g, n, "rotary_embedding_dim", 0), features = om_dim(a->query, 3);
    width = width ? width : features;
    if (!OM_REQUIRE(g, width > 0 && width <= features && width % 2 == 0,
                    "it cannot rotate %" PRId64 " of a head's %" PRId64 " features in pairs", width, features))
        return;
    om_value exponents = om_progression(g, width / 2, 0, 2 / (double)width);
    om_value periods = om_binary(g, OM_POW, om_scalar(g, OM_F32, 10000), exponents);
    om_value positions = om_along(g, om_plus_size(g, om_iota(g, OM_F32, om_size_of(a->query, 2)), past), 1, 3);
    om_value angles = om_div(g, positions, periods);
    om_value cosines = om_cast(g, om_unary(g, OM_COS, angles), om_dtype_of(a->query));
    om_value sines = om_cast(g, om_unary(g, OM_SIN, angles), om_dtype_of(a->query));
    a->query = om_rotate(g, a->query, cosines, sines, false);
    a->key = om_rotate(g, a->key, cosines, sines, false);
}

/* The past and the present stack keys and values along a first axis. */
static void attend_to_self(om_graph *g, const om_node *n, om_value projected, om_value padding, om_value past,
                           om_value bias)
{
    int64_t heads = om_attr_size(g, n, "num_heads", 0);
    om_ints widths = om_attr_ints(g, n, "qkv_hidden_sizes", om_ints_fill(3, om_dim(projected, -1) / 3));
    om_attending a = om_unpack_heads(g, projected, widths, heads, heads);
    if (om_attr_flag(g, n, "do_rotary"))
        rotate_as_neox(g, n, &a, past ? om_size_of(past, 3) : om_fixed(0));
    if (past) {
        a.key = om_after_past(g, om_squeeze(g, om_narrow(g, past, 0, 0, 1), 0), a.key);
        a.value = om_after_past(g, om_squeeze(g, om_narrow(g, past, 0, 1, 1), 0), a.value);
    }
    if (om_wants_output(n, 1)) {
        om_value keys = om_unsqueeze(g, a.key, 0);
        om_set_output(g, n, 1, om_concat2(g, keys, om_unsqueeze(g, a.value, 0), 0));
    }
    attend_masked(g, n, a, padding, bias, past ? om_size_of(past, 3) : om_fixed(0));
}

static void lower_attention(om_graph *g, const om_node *n)
{
    enum { INPUT, WEIGHT, BIAS, PADDING, PAST, SCORE_BIAS };
    om_value x = om_ranked_input(g, n, INPUT, 3, 3), product = om_matmul(g, x, om_ranked_input(g, n, WEIGHT, 2, 2));
    om_value projected = om_accumulate(g, product, om_shaped_input(g, n, BIAS, OM_INTS(om_dim(product, 2))));
    om_value padding = om_optional_input(g, n, PADDING), past = om_optional_input(g, n, PAST);
    attend_to_self(g, n, projected, padding, past, om_optional_input(g, n, SCORE_BIAS));
}

static void lower_quantised_attention(om_graph *g, const om_node *n)
{
    enum { INPUT, WEIGHT, BIAS, INPUT_SCALE, WEIGHT_SCALE, PADDING, INPUT_ZERO, WEIGHT_ZERO, PAST };
    om_quantised x = om_quantised_input(g, n, INPUT, INPUT_SCALE, INPUT_ZERO, -2);
    om_quantised weight = om_quantised_input(g, n, WEIGHT, WEIGHT_SCALE, WEIGHT_ZERO, -1);
    om_value product = om_quantised_matmul(g, &x, &weight),
             bias = om_required_input(g, n, BIAS, OM_INTS(om_dim(product, -1)));
    om_value projected = om_add(g, om_cast(g, product, om_dtype_of(bias)), bias),
             padding = om_optional_input(g, n, PADDING);
    attend_to_self(g, n, projected, padding, om_optional_input(g, n, PAST), NULL);
}

/* The query (0), key or value of MultiHeadAttention. Without inputs of their own, the last two or all three are packed
 * as [batch, positions, heads, 2 or 3, features]. */
static om_value projection_input(om_graph *g, const om_node *n, int which)
{
    int holder = om_has_input(n, 1) ? 1 : 0;
    if (om_has_input(n, 2) || which < holder)
        return om_ranked_input(g, n, which, 3, which == 0 ? 3 : 4);
    om_value packed = om_ranked_input(g, n, holder, 5, 5);
    if (!OM_REQUIRE(g, om_dim(packed, 3) == 3 - holder, "input %d is %s, but must pack %d tensors along axis 3", holder,
                    om_value_spell(packed).text, 3 - holder))
        return packed;
    return om_fold_to_3d(g, om_narrow(g, packed, 3, which - holder, 1), 1, 2);
}

/* A key or value of rank 4 is already split and biased: it is the encoder's, from an earlier call. */
static void lower_multi_head_attention(om_graph *g, const om_node *n)
{
    enum { QUERY, KEY, VALUE, BIAS, PADDING, SCORE_BIAS, PAST_KEY, PAST_VALUE };
    int64_t heads = om_attr_size(g, n, "num_heads", 0), offset = 0;
    om_value parts[3], bias = om_optional_input(g, n, BIAS), past_key = om_optional_input(g, n, PAST_KEY);
    for (int i = QUERY; i <= VALUE; i++) {
        parts[i] = projection_input(g, n, i);
        if (om_rank(parts[i]) != 3)
            continue;
        int64_t width = om_dim(parts[i], 2);
        parts[i] =
            om_split_heads(g, om_accumulate(g, parts[i], bias ? om_narrow(g, bias, 0, offset, width) : NULL), heads);
        offset += width;
    }
    om_attending a = {parts[QUERY], .key = om_after_past(g, past_key, parts[KEY])};
    a.value = om_after_past(g, om_optional_input(g, n, PAST_VALUE), parts[VALUE]);
    om_set_output(g, n, 1, a.key);
    om_set_output(g, n, 2, a.value);
    om_value padding = om_optional_input(g, n, PADDING);
    attend_masked(g, n, a, padding, om_optional_input(g, n, SCORE_BIAS),
                  past_key ? om_size_of(past_key, 2) : om_fixed(0));
}

const om_onnx_op om_contrib_attention_ops[] = {
    {"Attention", 1, lower_attention, .domain = OM_MICROSOFT, .dtypes = OM_FLOATS,
     .note = "no past_present_share_buffer", .inputs = 7, .outputs = 2,
     .attributes = "do_rotary mask_filter_value num_heads past_present_share_buffer=0 qkv_hidden_sizes "
                   "rotary_embedding_dim scale unidirectional"},
    {"MultiHeadAttention", 1, lower_multi_head_attention, .domain = OM_MICROSOFT, .dtypes = OM_FLOATS,
     .note = "no shared cache or output of scores", .inputs = 8, .outputs = 3,
     .attributes = "mask_filter_value num_heads scale unidirectional"},
    {"QAttention", 1, lower_quantised_attention, .domain = OM_MICROSOFT, .dtypes = OM_INTEGERS,
     .result = om_yields_third, .note = "no past_present_share_buffer", .inputs = 9, .outputs = 2,
     .attributes = "do_rotary mask_filter_value num_heads past_present_share_buffer=0 scale unidirectional"},
    {0},
};
