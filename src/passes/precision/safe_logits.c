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

/* A few rows or columns of a weight, picked from a stream. A gather would hold all of it, and it can be very large. */
typedef struct {
    int axis;
    const int64_t *lines; /* ascending positions along the axis */
    int64_t count, length, across;
    int64_t passed, taken;
    float *out; /* [count, across] */
} picker;

static bool pick_from(void *context, const void *data, size_t size)
{
    picker *p = context;
    int64_t first = p->passed;
    p->passed += (int64_t)(size / sizeof(float));
    for (; p->taken < p->count * p->across; p->taken++) {
        int64_t line = p->axis ? p->taken % p->count : p->taken / p->across;
        int64_t k = p->axis ? p->taken / p->count : p->taken % p->across;
        int64_t position = p->axis ? k * p->length + p->lines[line] : p->lines[line] * p->across + k;
        if (position >= p->passed)
            break;
        memcpy(&p->out[line * p->across + k], (const char *)data + (size_t)(position - first) * sizeof(float),
               sizeof(float));
    }
    return true;
}

/* In the graph's arena; NULL on failure. */
static float *pick(om_graph *g, om_value weight, int axis, const int64_t *lines, int count)
{
    if (weight->kind == OM_TRANSPOSE)
        return pick(g, weight->in[0], (int)weight->attr->perm.at[axis], lines, count);
    picker p = {axis, lines, count, om_dim(weight, axis), om_dim(weight, 1 - axis)};
    p.out = OM_GRAPH_NEW(g, float, (size_t)(p.count * p.across));
    return p.out && om_stream(g, weight, pick_from, &p) ? p.out : NULL;
}

/* `weight` has its outputs along `axis`. The rewrite is exact for any features, so a sample can choose them. */
static features even_features(om_graph *g, om_value weight, int axis)
{
    features found = {0};
    int64_t outputs[SAMPLES], width = om_dim(weight, 1 - axis);
    for (int i = 0; i < SAMPLES; i++)
        outputs[i] = i * (om_dim(weight, axis) / SAMPLES);
    const float *w = pick(g, weight, axis, outputs, SAMPLES);
    for (int64_t k = 0; w && k < width && found.count < MOST_FEATURES; k++) {
        double mean = 0, variance = 0;
        for (int i = 0; i < SAMPLES; i++)
            mean += (double)w[i * width + k] / SAMPLES;
        for (int i = 0; i < SAMPLES; i++)
            variance += pow(w[i * width + k] - mean, 2) / SAMPLES;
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
    om_tensor picked = {om_type_make(OM_F32, OM_INTS(f.count, om_dim(weight, axis))),
                        f.count ? pick(g, weight, 1 - axis, f.at, f.count) : NULL};
    if (!picked.data)
        return NULL;

    om_value at = om_const_ints(g, OM_I32, OM_INTS(f.count), f.at);
    om_value even = om_const_reals(g, OM_F32, OM_INTS(1, f.count), f.weight);
    om_value all = om_iota(g, OM_I32, om_dim(weight, 1 - axis));
    om_value picks = om_cast(g, om_binary(g, OM_EQUAL, om_unsqueeze(g, at, 1), all), OM_F32);
    om_value others = om_sub(g, om_like(g, x, 1), om_reduce(g, OM_REDUCE_SUM, picks, OM_INTS(0), false));
    om_value few = om_linear(g, x, picks, NULL);
    om_value uneven = om_sub(g, om_move_axis(g, om_const(g, &picked), 1, 0), even);
    om_value centred = om_add(g, om_cast(g, om_with_operand(g, op, 0, om_mul(g, x, others)), OM_F16),
                              om_cast(g, om_linear(g, few, uneven, NULL), OM_F16));
    om_value logits = om_add(g, om_cast(g, centred, OM_F32), om_linear(g, few, even, NULL));
    return OM_APPEND(&g->arena, r->exact, logits) ? logits : om_out_of_memory(g);
}
