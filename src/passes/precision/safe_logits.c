/* x W  ->  rest(x) W + few(x) (few(W) - w) + few(x) w,  with only the last sum in float32
 *
 * In GPT-2's last layer a few features have nearly the same weight w for every token. They shift all logits by about
 * -100, where float16 moves in steps of 0.06, and so rounding alone changes one choice of token in fifty. The shift
 * is added after the last layer instead. W itself stays as it is, since an embedding may share it. */
#include "passes/precision/safe_forms.h"

#include <math.h>
#include <string.h>

#include "passes/precision/layers.h"

enum { FEWEST_OUTPUTS = 1024, SAMPLES = 32, MOST_FEATURES = 16, EVENNESS = 16 };

typedef struct {
    int count;
    int64_t at[MOST_FEATURES];
    double weight[MOST_FEATURES];
} features;

/* The weights of a few outputs, evenly spaced, which are picked from a stream since the whole can be very large. */
typedef struct {
    int axis; /* of the outputs */
    int64_t outputs, features;
    int64_t passed, taken;
    float *at; /* with the weight's order of axes */
} sample;

static int64_t next_position(const sample *s)
{
    int64_t step = s->outputs / SAMPLES;
    return s->axis ? s->taken / SAMPLES * s->outputs + s->taken % SAMPLES * step
                   : s->taken / s->features * step * s->features + s->taken % s->features;
}

static bool take_sample(void *context, const void *data, size_t size)
{
    sample *s = context;
    int64_t end = s->passed + (int64_t)(size / sizeof(float));
    for (; s->taken < SAMPLES * s->features && next_position(s) < end; s->taken++)
        memcpy(&s->at[s->taken], (const char *)data + (size_t)(next_position(s) - s->passed) * sizeof(float),
               sizeof(float));
    s->passed = end;
    return true;
}

static double sampled(const sample *s, int output, int64_t feature)
{
    return s->at[s->axis ? feature * SAMPLES + output : output * s->features + feature];
}

/* `weight` has its outputs along `axis`. The rewrite is exact for any features, so a sample can choose them. */
static features even_features(om_graph *g, om_value weight, int axis)
{
    if (weight->kind == OM_TRANSPOSE)
        return even_features(g, weight->in[0], (int)weight->attr->perm.at[axis]);
    features found = {0};
    sample s = {axis, om_dim(weight, axis), om_dim(weight, 1 - axis)};
    s.at = OM_GRAPH_NEW(g, float, (size_t)s.features *SAMPLES);
    if (!s.at || !om_stream(g, weight, take_sample, &s))
        return found;
    for (int64_t k = 0; k < s.features && found.count < MOST_FEATURES; k++) {
        double mean = 0, variance = 0;
        for (int i = 0; i < SAMPLES; i++)
            mean += sampled(&s, i, k) / SAMPLES;
        for (int i = 0; i < SAMPLES; i++)
            variance += pow(sampled(&s, i, k) - mean, 2) / SAMPLES;
        if (fabs(mean) > EVENNESS * sqrt(variance) && fabs(mean) >= OM_LEAST_NORMAL_HALF) {
            found.at[found.count] = k;
            found.weight[found.count++] = mean;
        }
    }
    return found;
}

om_value om_safe_logits(const om_rewriter *r, om_value op)
{
    om_graph *g = r->g;
    const om_precision_note *note = &r->notes[op->id];
    if ((op->kind != OM_LINEAR && op->kind != OM_MATMUL) || !om_is_layer(op) || om_dtype_of(op) != OM_F32 ||
        note->keep || note->before_layer || op->attr->transpose_x || !om_is_leaf(op->in[1]) ||
        om_rank(op->in[1]) != 2 || om_size_low(om_size_of(op, -1)) < FEWEST_OUTPUTS)
        return NULL;
    om_value x = om_replaced(r, op->in[0]), weight = op->in[1];
    int axis = op->kind == OM_MATMUL && !op->attr->transpose_y;
    features f = even_features(g, weight, axis);
    if (!f.count)
        return NULL;

    om_value at = om_const_ints(g, OM_I32, OM_INTS(f.count), f.at);
    om_value even = om_const_reals(g, OM_F32, OM_INTS(1, f.count), f.weight);
    om_value all = om_iota(g, OM_I32, om_dim(weight, 1 - axis));
    om_value picks = om_cast(g, om_binary(g, OM_EQUAL, om_unsqueeze(g, at, 1), all), OM_F32);
    om_value others = om_sub(g, om_like(g, x, 1), om_reduce(g, OM_REDUCE_SUM, picks, OM_INTS(0), false));
    om_value few = om_linear(g, x, picks, NULL);
    om_value uneven = om_sub(g, om_move_axis(g, om_gather(g, weight, at, 1 - axis), axis, 0), even);
    om_value centred = om_add(g, om_cast(g, om_with_operand(g, op, 0, om_mul(g, x, others)), OM_F16),
                              om_cast(g, om_linear(g, few, uneven, NULL), OM_F16));
    om_value logits = om_add(g, om_cast(g, centred, OM_F32), om_linear(g, few, even, NULL));
    return OM_APPEND(&g->arena, r->exact, logits) ? logits : om_out_of_memory(g);
}
