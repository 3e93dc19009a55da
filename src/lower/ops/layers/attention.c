/* Attention and RotaryEmbedding, and the parts of them that com.microsoft's operators also use. */
#include "lower/ops/layers/attention.h"

#include <inttypes.h>
#include <math.h>

om_value om_split_heads(om_graph *g, om_value x, int64_t heads)
{
    if (!OM_REQUIRE(g, om_rank(x) == 3 && om_dim(x, 2) % heads == 0, "%s does not split into %" PRId64 " heads",
                    om_value_spell(x).text, heads))
        return x;
    return om_swap_axes(g, om_reshape(g, x, OM_SIZES(om_size_of(x, 0), om_size_of(x, 1), heads, om_dim(x, 2) / heads)),
                        1, 2);
}

om_value om_merge_heads(om_graph *g, om_value x)
{
    return om_fold_to_3d(g, om_swap_axes(g, x, 1, 2), 1, 2);
}

om_attending om_unpack_heads(om_graph *g, om_value packed, om_ints widths, int64_t heads, int64_t shared_heads)
{
    om_attending a = {packed, packed, .value = packed};
    int64_t total = 0;
    for (int i = 0; i < widths.count; i++)
        total += om_checked_size(g, "qkv_hidden_sizes", widths.at[i]);
    if (!OM_REQUIRE(g, widths.count == 3 && total == om_dim(packed, -1),
                    "%s is not a query, key and value of the sizes %s", om_value_spell(packed).text,
                    om_ints_spell(widths).text))
        return a;
    a.query = om_split_heads(g, om_narrow(g, packed, -1, 0, widths.at[0]), heads);
    a.key = om_split_heads(g, om_narrow(g, packed, -1, widths.at[0], widths.at[1]), shared_heads);
    a.value = om_split_heads(g, om_narrow(g, packed, -1, total - widths.at[2], widths.at[2]), shared_heads);
    return a;
}

om_value om_after_past(om_graph *g, om_value past, om_value x)
{
    return past ? om_concat2(g, past, x, 2) : x;
}

om_value om_query_positions(om_graph *g, const om_attending *a, om_value first)
{
    return om_add(g, first, om_along(g, om_iota(g, OM_I32, om_size_of(a->query, 2)), 2, 4));
}

om_value om_key_positions(om_graph *g, const om_attending *a)
{
    return om_along(g, om_iota(g, OM_I32, om_size_of(a->key, 2)), 3, 4);
}

void om_allow_only(om_graph *g, om_attending *a, om_value allowed)
{
    om_value lowest = om_like(g, a->query, om_dtype_lowest(om_dtype_of(a->query)));
    a->mask = om_select(g, allowed, a->mask ? a->mask : om_like(g, a->query, 0), lowest);
}

om_value om_causal(om_graph *g, const om_attending *a, om_value first)
{
    om_value keys = om_key_positions(g, a);
    return om_binary(g, OM_LESS_EQUAL, keys, om_query_positions(g, a, first));
}

static om_sizes scores_shape(const om_attending *a)
{
    return OM_SIZES(om_size_of(a->query, 0), om_size_of(a->query, 1), om_size_of(a->query, 2), om_size_of(a->key, 2));
}

static bool fits_together(om_graph *g, const om_attending *a)
{
    om_value q = a->query, k = a->key, v = a->value;
    om_sizes scores = scores_shape(a);
    return OM_REQUIRE(g,
                      om_rank(q) == 4 && om_rank(k) == 4 && om_rank(v) == 4 &&
                          om_require_eq(om_size_of(q, 0), om_size_of(k, 0)) && om_dim(k, 1) > 0 &&
                          om_dim(q, 1) % om_dim(k, 1) == 0 && om_dim(q, 3) == om_dim(k, 3) &&
                          om_require_all_eq(om_sizes_part(om_sizes_of(k), 0, 3), om_sizes_part(om_sizes_of(v), 0, 3)),
                      "the heads of the query (%s), key (%s) and value (%s) do not agree", om_value_spell(q).text,
                      om_value_spell(k).text, om_value_spell(v).text) &&
           OM_REQUIRE(g, !a->mask || om_broadcasts_to(om_sizes_of(a->mask), scores),
                      "the mask is %s, which does not broadcast to the scores, %s", om_value_spell(a->mask).text,
                      om_sizes_spell(scores).text);
}

/* The heads of the query that share a key become further positions of one head, so keys and values are not copied.
 * This regroups the query, or anything that broadcasts like the scores. */
static om_value grouped(om_graph *g, const om_attending *a, om_value x)
{
    int64_t heads = om_dim(a->key, 1), group = om_dim(a->query, 1) / heads;
    om_size queries = om_size_of(a->query, 2);
    if (!x || group == 1 || (om_is_unit(x, -3) && om_is_unit(x, -2)))
        return x;
    if (om_is_unit(x, -3))
        return om_tile(g, om_with_rank(g, x, 4), OM_INTS(1, 1, group, 1));
    om_value full = om_broadcast(g, x, OM_SIZES(om_size_of(x, -4), heads * group, queries, om_size_of(x, -1)));
    return om_reshape(g, full, OM_SIZES(om_size_of(x, -4), heads, om_size_mul(group, queries), om_size_of(x, -1)));
}

static om_value probabilities(om_graph *g, om_value scores, om_value sink)
{
    if (!sink)
        return om_softmax(g, scores, 3);
    om_value column =
        om_broadcast(g, sink, OM_SIZES(om_size_of(scores, 0), om_size_of(scores, 1), om_size_of(scores, 2), 1));
    return om_narrow(g, om_softmax(g, om_concat2(g, scores, column, 3), 3), 3, 0, om_size_of(scores, 3));
}

static om_value attend_grouped(om_graph *g, const om_attending *a, om_attention_stage stage)
{
    double root = sqrt((double)OM_MAX(om_dim(a->query, 3), 1));
    om_value query = grouped(g, a, a->query), mask = grouped(g, a, a->mask);
    if (stage == OM_ATTENDED && a->softcap <= 0 && !a->sink) {
        /* An exporter's one over the root, rounded to float, is the default. */
        bool is_default = a->scale == 0 || fabs(a->scale * root - 1) < 1e-7;
        return om_attention(g, om_times(g, query, is_default ? 1 : a->scale * root), a->key, a->value, mask);
    }
    om_value y = om_matmul_t(g, om_times(g, query, a->scale == 0 ? 1 / root : a->scale), a->key, false, true);
    if (stage >= OM_CAPPED_SCORES && a->softcap > 0)
        y = om_times(g, om_unary(g, OM_TANH, om_times(g, y, 1 / a->softcap)), a->softcap);
    if (stage >= OM_MASKED_SCORES)
        y = om_accumulate(g, y, mask);
    if (stage >= OM_PROBABILITIES)
        y = probabilities(g, y, a->sink ? grouped(g, a, om_along(g, a->sink, 1, 4)) : NULL);
    return stage == OM_ATTENDED ? om_matmul(g, y, a->value) : y;
}

om_value om_attend(om_graph *g, const om_attending *a, om_attention_stage stage)
{
    if (!fits_together(g, a))
        return a->query;
    om_value y = attend_grouped(g, a, stage);
    return om_reshape(g, y, om_sizes_join(om_sizes_part(om_sizes_of(a->query), 0, 3), OM_SIZES(om_size_of(y, 3))));
}

static om_value heads_input(om_graph *g, const om_node *n, int index, const char *heads_attribute)
{
    om_value x = om_ranked_input(g, n, index, 3, 4);
    return om_rank(x) == 3 ? om_split_heads(g, x, om_attr_size(g, n, heads_attribute, 0)) : x;
}

/* A mask that is shorter than the keys masks out the rest. */
static void apply_mask(om_graph *g, om_attending *a, om_value mask)
{
    bool is_bool = om_dtype_of(mask) == OM_BOOL;
    om_size missing = om_rank(mask) > 0 ? om_size_sub(om_size_of(a->key, 2), om_size_of(mask, -1)) : om_fixed(0);
    mask = is_bool ? mask : om_cast(g, mask, om_dtype_of(a->query));
    if (!om_surely_le(missing, 0) && om_require_le(0, missing))
        mask = om_pad_axis(g, mask, -1, 0, missing, is_bool ? 0 : om_dtype_lowest(om_dtype_of(mask)));
    if (is_bool)
        om_allow_only(g, a, mask);
    else
        a->mask = mask;
}

/* -1 for no bound. One that is wider than all the queries and keys together bounds nothing either. */
static int64_t window_size(om_graph *g, const om_node *n, const om_attending *a, const char *name)
{
    int64_t size = om_attr_int(g, n, name, -1);
    if (!OM_REQUIRE(g, size >= -1, "'%s' is %" PRId64 ", but must be -1 or more", name, size))
        return -1;
    return om_surely_le(om_size_add(om_size_of(a->query, 2), om_size_of(a->key, 2)), size) ? -1 : size;
}

/* Masks by position: each query sees one run of the keys. With `lengths`, the keys are a whole cache and the queries
 * its latest positions; otherwise they follow `past` keys. Gives the queries whose run is empty, or NULL if there can
 * be none. */
static om_value limit_to_runs(om_graph *g, const om_node *n, om_attending *a, om_size past, om_value lengths)
{
    int64_t left = window_size(g, n, a, "left_window_size"), right = window_size(g, n, a, "right_window_size");
    right = om_attr_flag(g, n, "is_causal") ? 0 : right;
    om_value first =
        lengths ? om_binary_size(g, OM_SUB, lengths, om_size_of(a->query, 2)) : om_size_value(g, OM_I32, past);
    om_value queries = om_query_positions(g, a, first), keys = om_key_positions(g, a);
    om_value last_key = om_plus(g, lengths ? lengths : om_size_value(g, OM_I32, om_size_of(a->key, 2)), -1);
    om_value low = om_scalar(g, OM_I32, 0), high = last_key;
    if (right >= 0 && (lengths || !om_surely_le(om_size_of(a->key, 2), om_size_add(past, right + 1))))
        high = om_binary(g, OM_MINIMUM, high, om_plus(g, queries, (double)right));
    if (lengths || high != last_key)
        om_allow_only(g, a, om_binary(g, OM_LESS_EQUAL, keys, high));
    if (left >= 0) {
        low = om_binary(g, OM_MAXIMUM, low, om_plus(g, queries, (double)-left));
        om_allow_only(g, a, om_binary(g, OM_GREATER_EQUAL, keys, low));
    }
    return lengths || left >= 0 ? om_binary(g, OM_GREATER, low, high) : NULL;
}

/* The queries that the mask lets see no key. As for the CPU provider, the lowest finite score counts as masked. */
static om_value blinded_by_mask(om_graph *g, const om_attending *a)
{
    om_value peak = om_reduce(g, OM_REDUCE_MAX, om_with_rank(g, a->mask, 1), OM_INTS(-1), true);
    return om_binary_scalar(g, OM_LESS_EQUAL, peak, om_dtype_lowest(om_dtype_of(peak)));
}

/* A `blind` query has zeros for its probabilities and its result. It is unmasked, so that no NaN arises on the way. */
static om_value attend_unless_blind(om_graph *g, om_attending a, om_value blind, om_attention_stage stage)
{
    blind = blind && blind->known ? om_materialise(g, blind) : blind;
    if (!blind || stage < OM_PROBABILITIES || om_is_all(g, blind, 0))
        return om_attend(g, &a, stage);
    om_value zero = om_like(g, a.query, 0);
    a.mask = om_select(g, blind, zero, a.mask);
    return om_select(g, blind, zero, om_attend(g, &a, stage));
}

static void lower_attention(om_graph *g, const om_node *n)
{
    enum { QUERY, KEY, VALUE, MASK, PAST_KEY, PAST_VALUE, LENGTHS };
    om_value past_key = om_optional_input(g, n, PAST_KEY), past_value = om_optional_input(g, n, PAST_VALUE);
    om_attending a = {.query = heads_input(g, n, QUERY, "q_num_heads")};
    a.key = om_after_past(g, past_key, heads_input(g, n, KEY, "kv_num_heads"));
    a.value = om_after_past(g, past_value, heads_input(g, n, VALUE, "kv_num_heads"));
    om_set_output(g, n, 1, a.key);
    om_set_output(g, n, 2, a.value);
    a.value = om_cast(g, a.value, om_dtype_of(a.query));
    a.scale = om_attr_real(g, n, "scale", 0);
    a.softcap = om_attr_real(g, n, "softcap", 0);

    if (om_has_input(n, MASK))
        apply_mask(g, &a, om_input(g, n, MASK));
    om_value lengths = om_shaped_input(g, n, LENGTHS, OM_SIZES(om_size_of(a.query, 0)));
    if (!OM_REQUIRE(g, !lengths || !past_key, "'nonpad_kv_seqlen' cannot be given with 'past_key'"))
        return;
    lengths = lengths ? om_along(g, om_cast(g, lengths, OM_I32), 0, 4) : NULL;
    om_value blind = limit_to_runs(g, n, &a, past_key ? om_size_of(past_key, 2) : om_fixed(0), lengths);
    blind = om_has_input(n, MASK) ? blinded_by_mask(g, &a) : blind;

    om_value y = attend_unless_blind(g, a, blind, OM_ATTENDED);
    om_set_output(g, n, 0, om_rank(om_input(g, n, QUERY)) == 3 ? om_merge_heads(g, y) : y);
    int64_t stage = om_attr_int(g, n, "qk_matmul_output_mode", OM_SCORES);
    if (om_wants_output(n, 3) &&
        OM_REQUIRE(g, stage >= OM_SCORES && stage <= OM_PROBABILITIES, "'qk_matmul_output_mode' must be from 0 to 3"))
        om_set_output(g, n, 3, attend_unless_blind(g, a, blind, (om_attention_stage)stage));
}

static int attention_result(const om_node *n, const int *in, int output)
{
    return output == 2 && om_has_input(n, 2) ? in[2] : in[0];
}

om_value om_rotate(om_graph *g, om_value x, om_value cosines, om_value sines, bool interleaved)
{
    int64_t pairs = om_dim(cosines, -1), rest = om_dim(x, 3) - 2 * pairs;
    if (!OM_REQUIRE(g,
                    om_rank(cosines) == 3 && om_require_all_eq(om_sizes_of(cosines), om_sizes_of(sines)) && rest >= 0 &&
                        om_require_eq(om_size_of(cosines, 1), om_size_of(x, 2)) &&
                        om_broadcasts_to(OM_SIZES(om_size_of(cosines, 0)), OM_SIZES(om_size_of(x, 0))),
                    "cosines of %s and sines of %s do not fit heads of %s", om_value_spell(cosines).text,
                    om_value_spell(sines).text, om_value_spell(x).text))
        return x;
    om_value c = om_unsqueeze(g, cosines, 1), s = om_unsqueeze(g, sines, 1);
    om_value re = om_slice_axis(g, x, 3, 0, pairs, interleaved ? 2 : 1);
    om_value im = om_slice_axis(g, x, 3, interleaved ? 1 : pairs, pairs, interleaved ? 2 : 1);
    om_value re_c = om_mul(g, re, c), im_c = om_mul(g, im, c);
    om_value first = om_sub(g, re_c, om_mul(g, im, s)), second = om_add(g, im_c, om_mul(g, re, s));
    om_value turned = interleaved ? om_pair(g, first, second) : om_concat2(g, first, second, 3);
    turned = om_reshape(g, turned, OM_SIZES(om_size_of(x, 0), om_size_of(x, 1), om_size_of(x, 2), 2 * pairs));
    return rest ? om_concat2(g, turned, om_narrow(g, x, 3, 2 * pairs, rest), 3) : turned;
}

enum { STANDARD, MICROSOFT };

/* com.microsoft's operator takes the positions first, where one number stands for a run that starts there, and it can
 * tell the number of heads from the size of the caches. */
static void lower_rotary_embedding(om_graph *g, const om_node *n)
{
    bool microsoft = n->variant == MICROSOFT;
    om_value x = om_ranked_input(g, n, 0, 3, 4), positions = microsoft ? om_input(g, n, 1) : om_optional_input(g, n, 3);
    om_value caches[2], heads = x;
    for (int i = 0; i < 2; i++)
        caches[i] = om_ranked_input(g, n, (microsoft ? 2 : 1) + i, positions ? 2 : 3, positions ? 2 : 3);
    if (om_rank(x) == 3) {
        int64_t count = om_attr_int(g, n, "num_heads", 0);
        if (microsoft && count == 0)
            count = om_dim(x, 2) / OM_MAX(2 * om_dim(caches[0], -1), 1);
        heads = om_split_heads(g, x, om_checked_size(g, "num_heads", count));
    }
    if (microsoft && positions && om_rank(positions) < 2 && om_is_single(positions))
        positions = om_add(g, om_with_rank(g, positions, 2), om_iota(g, om_dtype_of(positions), om_size_of(heads, 2)));
    int64_t turned = om_attr_int(g, n, "rotary_embedding_dim", 0);
    for (int i = 0; i < 2; i++) {
        caches[i] = positions ? om_gather(g, caches[i], positions, 0) : caches[i];
        caches[i] = om_narrow(g, caches[i], -1, 0, (turned ? turned : om_dim(heads, 3)) / 2);
    }
    om_value y = om_rotate(g, heads, caches[0], caches[1], om_attr_flag(g, n, "interleaved"));
    om_set_output(g, n, 0, om_rank(x) == 3 ? om_merge_heads(g, y) : y);
}

const om_onnx_op om_attention_ops[] = {
    {"Attention", 23, lower_attention, .dtypes = OM_FLOATS, .result = attention_result, .inputs = 7, .outputs = 4,
     .attributes = "is_causal kv_num_heads left_window_size q_num_heads qk_matmul_output_mode right_window_size scale "
                   "softcap softmax_precision"},
    {"RotaryEmbedding", 23, lower_rotary_embedding, STANDARD, .dtypes = OM_FLOATS, .indices = OM_OPERAND(3),
     .inputs = 4, .attributes = "interleaved num_heads rotary_embedding_dim"},
    {"RotaryEmbedding", 1, lower_rotary_embedding, MICROSOFT, OM_MICROSOFT, OM_FLOATS, .indices = OM_OPERAND(1),
     .note = "no packed batches", .inputs = 4,
     .attributes = "interleaved is_packed_batching=0 num_heads rotary_embedding_dim scale"},
    {0},
};
