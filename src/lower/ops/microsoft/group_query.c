/* com.microsoft's GroupQueryAttention, the layer of language models that keeps its own cache. */
#include "lower/ops/layers/attention.h"

#include <inttypes.h>

enum {
    IN_PAST_KEY = 3,
    IN_PAST_VALUE,
    IN_LAST,
    IN_TOTAL,
    IN_COSINES,
    IN_SINES,
    IN_POSITIONS,
    IN_BIAS,
    IN_SINK,
    IN_KEY_SCALE,
    IN_VALUE_SCALE,
    IN_QUERY_NORM,
    IN_KEY_NORM
};

static om_attending grouped_heads(om_graph *g, const om_node *n)
{
    int64_t heads = om_attr_size(g, n, "num_heads", 0), shared = om_attr_size(g, n, "kv_num_heads", 0);
    om_value query = om_ranked_input(g, n, 0, 3, 3);
    if (!om_has_input(n, 1)) {
        int64_t features = om_dim(query, 2) / (heads + 2 * shared);
        return om_unpack_heads(g, query, OM_INTS(heads * features, shared * features, shared * features), heads,
                               shared);
    }
    om_attending a = {.query = om_split_heads(g, query, heads)};
    a.key = om_split_heads(g, om_input(g, n, 1), shared);
    a.value = om_split_heads(g, om_input(g, n, 2), shared);
    return a;
}

static om_value normalised_heads(om_graph *g, const om_node *n, om_value heads, int index, const char *own_epsilon)
{
    om_value gamma = om_shaped_input(g, n, index, OM_SIZES(om_size_of(heads, 3)));
    double epsilon = om_attr_real(g, n, own_epsilon, om_attr_real(g, n, "qk_norm_epsilon", 1e-6F));
    return gamma ? om_rms_norm(g, heads, gamma, 3, epsilon) : heads;
}

static void rotate_heads(om_graph *g, const om_node *n, om_attending *a, om_value first)
{
    om_value positions = om_optional_input(g, n, IN_POSITIONS);
    if (!positions)
        positions = om_query_positions(g, a, first);
    positions = om_reshape(g, positions, OM_SIZES(om_size_of(positions, 0), om_size_of(a->query, 2)));
    om_value cosines = om_gather(g, om_input(g, n, IN_COSINES), positions, 0);
    om_value sines = om_gather(g, om_input(g, n, IN_SINES), positions, 0);
    bool interleaved = om_attr_flag(g, n, "rotary_interleaved");
    a->query = om_rotate(g, a->query, cosines, sines, interleaved);
    a->key = om_rotate(g, a->key, cosines, sines, interleaved);
}

static bool is_size(om_graph *g, om_value value, om_size size)
{
    om_sizes held;
    return om_holds_sizes(g, value, &held) && held.count == 1 && om_same(held.at[0], size);
}

/* A cache of `capacity` positions: each sequence's past up to `first`, then `news`, then zeros. */
static om_value appended(om_graph *g, om_value past, om_value news, om_value first, om_size capacity)
{
    om_size count = om_size_of(news, 2);
    if (past && is_size(g, first, om_size_of(past, 2)) && om_same(capacity, om_size_add(om_size_of(past, 2), count)))
        return om_concat2(g, past, news, 2);

    if (!past || om_is_all(g, first, 0))
        return om_pad_axis(g, news, 2, 0, om_size_sub(capacity, count), 0);
    om_value places = om_along(g, om_iota(g, OM_I32, capacity), 2, 4), offsets = om_sub(g, places, first);
    om_value sources = om_clip_to_sizes(g, offsets, om_fixed(0), om_size_sub(count, 1)), placed = news;
    if (!om_same(count, 1) && om_is_single(first))
        placed = om_gather(g, news, om_reshape(g, sources, OM_SIZES(capacity)), 2);
    else if (!om_same(count, 1))
        placed = om_gather_along_axis(
            g, news,
            om_broadcast(g, sources, OM_SIZES(om_size_of(news, 0), om_size_of(news, 1), capacity, om_size_of(news, 3))),
            2);
    placed = om_zero_unless(g, om_binary_size(g, OM_LESS, offsets, count), placed);
    om_value is_past = om_binary_scalar(g, OM_LESS, offsets, 0);
    return om_select(g, is_past, om_pad_axis(g, past, 2, 0, om_size_sub(capacity, om_size_of(past, 2)), 0), placed);
}

static void mask_grouped(om_graph *g, const om_node *n, om_attending *a, om_value first)
{
    om_value bias = om_optional_input(g, n, IN_BIAS);
    if (bias)
        a->mask =
            om_pad_axis(g, bias, -1, 0, om_size_max(om_size_sub(om_size_of(a->key, 2), om_size_of(bias, -1)), 0), 0);
    om_allow_only(g, a, om_causal(g, a, first));
    int64_t window = om_attr_int(g, n, "local_window_size", -1);
    if (window >= 0 && !om_surely_le(om_size_of(a->key, 2), window)) {
        om_value keys = om_key_positions(g, a), age = om_sub(g, om_query_positions(g, a, first), keys);
        om_allow_only(g, a, om_binary_scalar(g, OM_LESS, age, (double)window));
    }
    a->sink = om_shaped_input(g, n, IN_SINK, OM_SIZES(om_size_of(a->query, 1)));
    if (!a->sink && om_attr_int(g, n, "smooth_softmax", 0) == 1)
        a->sink = om_like(g, a->query, 0);
}

/* How many of its first `length` positions a sliding cache has dropped. Once full, it drops all it can spare. */
static om_value evicted(om_graph *g, om_value length, int64_t capacity, int64_t window)
{
    int64_t spare = capacity - window + 1;
    om_value excess = om_binary_scalar(g, OM_MAXIMUM, om_plus(g, length, (double)(spare - 1 - capacity)), 0);
    return om_times(g, om_binary_scalar(g, OM_FLOOR_DIV, excess, (double)spare), (double)spare);
}

/* Appends the keys and values to caches that hold only the latest positions. The queries attend to all of that, and
 * what remains after eviction moves to the front of the outputs. Gives the place of the first query. */
static om_value slide_caches(om_graph *g, const om_node *n, om_attending *a, om_value first, om_value last)
{
    om_value pasts[] = {om_ranked_input(g, n, IN_PAST_KEY, 4, 4), om_ranked_input(g, n, IN_PAST_VALUE, 4, 4)};
    int64_t capacity = om_dim(pasts[0], 2), window = om_attr_size(g, n, "local_window_size", 0);
    if (!OM_REQUIRE(g, window <= capacity, "a sliding cache of %" PRId64 " positions cannot hold a window of %" PRId64,
                    capacity, window))
        return first;
    om_size room = om_size_add(capacity, om_size_of(a->query, 2));
    om_value before = evicted(g, first, capacity, window), place = om_sub(g, first, before);
    om_value shift = om_sub(g, evicted(g, om_plus(g, last, 1), capacity, window), before);
    om_value kept = om_add(g, shift, om_along(g, om_iota(g, OM_I32, capacity), 2, 4));
    kept = om_clip_to_sizes(g, kept, om_fixed(0), om_size_sub(room, 1));
    om_value *caches[] = {&a->key, &a->value};
    for (int i = 0; i < 2; i++) {
        *caches[i] = appended(g, pasts[i], *caches[i], place, room);
        om_set_output(g, n, 1 + i,
                      om_gather_along_axis(g, *caches[i], om_broadcast(g, kept, om_sizes_of(pasts[i])), 2));
    }
    return place;
}

static void extend_caches(om_graph *g, const om_node *n, om_attending *a, om_value first, om_size total)
{
    om_value past_key = om_optional_input(g, n, IN_PAST_KEY), past_value = om_optional_input(g, n, IN_PAST_VALUE);
    if (past_key)
        om_usually_eq(total, om_size_add(om_size_of(past_key, 2), om_size_of(a->key, 2)));
    om_size capacity = past_key ? om_size_max(total, om_size_of(past_key, 2)) : total;
    a->key = appended(g, past_key, a->key, first, capacity);
    a->value = appended(g, past_value, a->value, first, capacity);
    om_set_output(g, n, 1, a->key);
    om_set_output(g, n, 2, a->value);
}

static bool slides(const om_node *n)
{
    return om_attr_flag(NULL, n, "sliding_window_cache");
}

/* The caches may be longer than what they hold: `seqlens_k` gives the last position of each sequence. A call whose
 * queries are the whole of the longest sequence starts them all afresh. */
static void lower_group_query_attention(om_graph *g, const om_node *n)
{
    om_attending a = grouped_heads(g, n);
    om_size batch = om_size_of(a.query, 0), queries = om_size_of(a.query, 2), total = om_input_size(g, n, IN_TOTAL, 0);
    total = om_positive_size(g, "total_sequence_length", total);
    om_value last = om_reshape(g, om_input(g, n, IN_LAST), OM_SIZES(batch, 1, 1, 1));
    if (!OM_REQUIRE(g, om_require_le(queries, total), "'total_sequence_length' is %s, but there are %s queries",
                    om_size_spell(total).text, om_size_spell(queries).text))
        return;
    om_size goes_on = om_size_at_most(om_size_add(queries, 1), total);
    om_value first = om_plus_size(g, last, om_size_sub(1, queries));
    if (!is_size(g, last, om_size_sub(total, 1)))
        first = om_same(goes_on, 0) ? om_scalar(g, OM_I32, 0) : om_binary_size(g, OM_MUL, first, goes_on);
    a.query = normalised_heads(g, n, a.query, IN_QUERY_NORM, "q_norm_epsilon");
    a.key = normalised_heads(g, n, a.key, IN_KEY_NORM, "k_norm_epsilon");
    if (om_attr_flag(g, n, "do_rotary"))
        rotate_heads(g, n, &a, first);
    if (slides(n))
        first = slide_caches(g, n, &a, first, last);
    else
        extend_caches(g, n, &a, first, total);

    a.scale = om_attr_real(g, n, "scale", 0);
    a.softcap = om_attr_real(g, n, "softcap", 0);
    mask_grouped(g, n, &a, first);
    om_set_output(g, n, 0, om_merge_heads(g, om_attend(g, &a, OM_ATTENDED)));
}

static const char *refuse_group_query_attention(const om_node *n)
{
    if (om_has_input(n, IN_KEY_SCALE) || om_has_input(n, IN_VALUE_SCALE))
        return "its cache is quantised";
    if (slides(n) && om_has_input(n, IN_BIAS))
        return "it has a bias for positions that its sliding cache has dropped";
    return NULL;
}

const om_onnx_op om_group_query_ops[] = {
    {"GroupQueryAttention", 1, lower_group_query_attention, .domain = OM_MICROSOFT, .dtypes = OM_FLOATS,
     .known = OM_OPERAND(IN_TOTAL), .indices = OM_OPERAND(IN_POSITIONS), .refuse = refuse_group_query_attention,
     .note = "causal; no quantised cache, query_seqlens, output of scores, or bias with a sliding cache", .inputs = 16,
     .outputs = 3,
     .attributes = "causal=1 do_rotary k_norm_epsilon k_quant_type kv_cache_bit_width kv_num_heads local_window_size "
                   "num_heads q_norm_epsilon qk_norm_epsilon qk_output rotary_interleaved scale sliding_window_cache "
                   "smooth_softmax softcap v_quant_type"},
    {0},
};
