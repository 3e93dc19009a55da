/* LinearAttention and CausalConvWithState: the layers of recurrent language models, which carry a state of fixed size
 * from call to call. The standard operators grew out of com.microsoft's. */
#include "lower/ops/layers/attention.h"

#include <inttypes.h>
#include <math.h>

/* Heads are [batch, heads, steps, features]. */
typedef struct recurrence {
    om_value query, key, value;
    om_value decay, rate; /* NULL where the update rule has none */
} recurrence;

static om_value wide_heads(om_graph *g, const om_node *n, int index, int64_t heads)
{
    om_value x = om_as_f32(g, om_ranked_input(g, n, index, 3, 3));
    if (!om_require_all_eq(om_sizes_part(om_sizes_of(x), 0, 2), om_sizes_part(om_sizes_of(om_input(g, n, 0)), 0, 2)))
        return om_fail(g, OM_INVALID, "input %d is %s, but must have the batch and the steps of the query", index,
                       om_value_spell(x).text);
    return om_split_heads(g, x, heads);
}

static om_value at_step(om_graph *g, om_value heads, int64_t t)
{
    return om_narrow(g, heads, 2, t, 1);
}

/* The state is [batch, heads, key features, value features]. */
static om_value updated(om_graph *g, const recurrence *r, om_value state, int64_t t)
{
    om_value key = at_step(g, r->key, t), value = at_step(g, r->value, t);
    if (r->decay)
        state = om_mul(g, state, om_swap_axes(g, at_step(g, r->decay, t), 2, 3));
    if (r->rate) {
        om_value surprise = om_sub(g, value, om_matmul(g, key, state));
        value = om_mul(g, surprise, at_step(g, r->rate, t));
    }
    return om_add(g, state, om_mul(g, om_swap_axes(g, key, 2, 3), value));
}

static void lower_linear_attention(om_graph *g, const om_node *n)
{
    enum { QUERY, KEY, VALUE, STATE, DECAY, RATE };
    enum { GATED_DELTA, GATED, DELTA, LINEAR };
    static const char *const rules[] = {"gated_delta", "gated", "delta", "linear", NULL};
    int rule = om_attr_choice(g, n, "update_rule", rules);
    int64_t readers = om_attr_size(g, n, "q_num_heads", 0),
            heads = om_attr_size(g, n, om_attr_flag(g, n, "v_num_heads") ? "v_num_heads" : "kv_num_heads", 0);
    recurrence r = {.query = wide_heads(g, n, QUERY, readers)};
    om_size batch = om_size_of(r.query, 0);
    int64_t steps = om_dim(r.query, 2), features = om_dim(r.query, 3);
    /* There may be fewer heads of keys, or of queries, than of values; each then serves several. */
    int64_t key_heads = om_checked_size(g, "the key's heads", om_dim(om_input(g, n, KEY), 2) / OM_MAX(features, 1));
    if (!OM_REQUIRE(g, OM_MAX(readers, heads) % OM_MIN(readers, heads) == 0 && heads % key_heads == 0,
                    "%" PRId64 " heads of queries and %" PRId64 " of keys cannot share %" PRId64 " states", readers,
                    key_heads, heads))
        return;
    r.query = om_repeat_each(g, r.query, 1, om_ceil_div(heads, readers));
    r.key = om_repeat_each(g, wide_heads(g, n, KEY, key_heads), 1, heads / key_heads);
    r.value = wide_heads(g, n, VALUE, heads);
    if (rule == GATED_DELTA || rule == GATED)
        r.decay = om_unary(g, OM_EXP, wide_heads(g, n, DECAY, heads));
    if (rule == GATED_DELTA || rule == DELTA)
        r.rate = wide_heads(g, n, RATE, om_dim(om_input(g, n, RATE), 2) == 1 ? 1 : heads);

    om_sizes shape = OM_SIZES(batch, heads, features, om_dim(r.value, 3));
    om_value past = om_shaped_input(g, n, STATE, shape),
             state = past ? om_as_f32(g, past) : om_fill(g, OM_F32, shape, 0);
    om_value *reads = om_may_unroll(g, steps, "time steps") ? OM_GRAPH_NEW(g, om_value, steps + 1) : NULL;
    om_value *states = reads ? OM_GRAPH_NEW(g, om_value, steps + 1) : NULL;
    if (!states)
        return;
    double scale = om_attr_real(g, n, "scale", 0);
    r.query = om_times(g, r.query, scale == 0 ? 1 / sqrt((double)features) : scale);
    int64_t group = om_ceil_div(readers, heads), width = heads * group * om_dim(r.value, 3);
    reads[0] = om_fill(g, OM_F32, OM_SIZES(batch, 0, width), 0);
    states[0] = om_narrow(g, om_unsqueeze(g, state, 1), 1, 0, 0);
    for (int64_t t = 0; t < steps; t++) {
        state = updated(g, &r, state, t);
        states[t + 1] = om_unsqueeze(g, state, 1);
        om_value query = om_reshape(g, at_step(g, r.query, t), OM_SIZES(batch, heads, group, features));
        reads[t + 1] = om_reshape(g, om_matmul(g, query, state), OM_SIZES(batch, 1, width));
    }
    om_dtype dtype = om_dtype_of(om_input(g, n, QUERY));
    om_set_output(g, n, 0, om_cast(g, om_concat(g, reads, (int)steps + 1, 1), dtype));
    dtype = past ? om_dtype_of(past) : dtype;
    om_set_output(g, n, 1, om_cast(g, state, dtype));
    if (om_wants_output(n, 2))
        om_set_output(g, n, 2, om_cast(g, om_concat(g, states, (int)steps + 1, 1), dtype));
}

static int linear_attention_result(const om_node *n, const int *in, int output)
{
    return output > 0 && om_has_input(n, 3) ? in[3] : in[0];
}

static void lower_causal_conv(om_graph *g, const om_node *n)
{
    static const char *const activations[] = {"none", "silu", "swish", NULL};
    om_value x = om_ranked_input(g, n, 0, 3, 3), weight = om_ranked_input(g, n, 1, 3, 3);
    int64_t channels = om_dim(weight, 0), dilation = om_attr_size(g, n, "dilation", 1);
    int64_t kept = (om_checked_size(g, "the kernel's size", om_dim(weight, 2)) - 1) * dilation;
    om_value past = om_shaped_input(g, n, 3, OM_SIZES(om_size_of(x, 0), channels, kept));
    om_value padded = past ? om_concat2(g, past, x, 2) : om_pad_axis(g, x, 2, kept, 0, 0);
    om_window window = {.dilations = OM_INTS(dilation)};
    om_value y = x;
    if (!om_assume_eq(om_size_of(x, 2), 0))
        y = om_conv(g, OM_CONV, padded, weight, om_optional_input(g, n, 2), &window, channels);
    om_set_output(g, n, 0, om_attr_choice(g, n, "activation", activations) ? om_unary(g, OM_SILU, y) : y);
    om_set_output(g, n, 1, om_narrow(g, padded, 2, om_size_of(x, 2), kept));
}

#define LINEAR_ATTENTION \
    lower_linear_attention, OM_UNROLLED_NOTE, .dtypes = OM_FLOATS, .result = linear_attention_result

const om_onnx_op om_stateful_ops[] = {
    {"CausalConvWithState", 27, lower_causal_conv, .dtypes = OM_FLOATS, .inputs = 4, .outputs = 2,
     .attributes = "activation dilation"},
    {"CausalConvWithState", 1, lower_causal_conv, .domain = OM_MICROSOFT, .dtypes = OM_FLOATS,
     .note = "one spatial axis, channels first; none of the extensions for CUDA", .inputs = 4, .outputs = 2,
     .attributes = "activation channels_last=0 dilation input_channel_offset=0 input_channels=0 ndim=1 "
                   "state_channels_last=-1 state_length=0 state_update_capacity=0 state_window=0"},
    {"LinearAttention", 27, LINEAR_ATTENTION, .inputs = 6, .outputs = 3,
     .attributes = "chunk_size kv_num_heads q_num_heads scale update_rule v_num_heads"},
    {"LinearAttention", 1, LINEAR_ATTENTION, .domain = OM_MICROSOFT, .inputs = 6, .outputs = 2,
     .attributes = "chunk_size kv_num_heads q_num_heads scale state_window=0 update_rule"},
    {0},
};
