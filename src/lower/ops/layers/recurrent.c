/* RNN, GRU and LSTM. The inputs of all steps are projected by one product before the first. A layer whose
 * activations are single ops is one op; the rare variations are unrolled. */
#include "ir/recurrence.h"
#include "lower/ops/quantised/quantise.h"

#include <math.h>

enum {
    IN_X,
    IN_W,
    IN_R,
    IN_BIAS,
    IN_LENGTHS,
    IN_HIDDEN,
    IN_CELL,
    IN_PEEPHOLES,
    IN_W_SCALE,
    IN_R_SCALE = IN_W_SCALE + 2
};
enum { FORWARD, REVERSE, BIDIRECTIONAL };
enum { RNN, GRU, LSTM, QUANTISED_LSTM };
enum { MAX_ACTIVATIONS = 3 };

/* What takes the input, or the hidden state, to all the gates. */
typedef struct projection {
    om_value weight;        /* [gates * size, features], or NULL if it is quantised */
    om_quantised quantised; /* [features, gates * size] */
    om_value bias;          /* [gates * size], or NULL */
} projection;

/* What one direction of a layer may have beyond an OM_RECURRENT. */
typedef struct variations {
    projection recurrent;
    const om_activation *act; /* ONNX's f, g and h */
    double clip;
} variations;

static om_value activate(om_graph *g, const void *context, int which, om_value x)
{
    const variations *v = context;
    return om_activate(g, isinf(v->clip) || which == OM_OF_CELL ? x : om_clip(g, x, -v->clip, v->clip), &v->act[which]);
}

static om_value project(om_graph *g, const projection *p, om_value x)
{
    if (p->weight)
        return om_linear(g, x, p->weight, p->bias);
    om_quantised q = om_quantise_dynamically(g, x);
    return om_accumulate(g, om_quantised_matmul(g, &q, &p->quantised), p->bias);
}

static om_value project_hidden(om_graph *g, const void *context, om_value hidden)
{
    return project(g, &((const variations *)context)->recurrent, hidden);
}

static const struct cell_def {
    om_recurrence_kind kind;
    int activations;
    const char *defaults[MAX_ACTIVATIONS];
} cell_defs[] = {
    [RNN] = {OM_RNN_CELL, 1, {"Tanh"}},
    [GRU] = {OM_GRU_RESET_BEFORE, 2, {"Sigmoid", "Tanh"}},
    [LSTM] = {OM_LSTM_CELL, 3, {"Sigmoid", "Tanh", "Tanh"}},
    [QUANTISED_LSTM] = {OM_LSTM_CELL, 3, {"Sigmoid", "Tanh", "Tanh"}},
};

typedef struct network {
    const struct cell_def *def;
    int direction, directions;
    om_size steps, batch;
    int64_t size;
    bool batch_first;
    om_value x;       /* [steps, batch, features] */
    om_value lengths; /* [batch, 1], or NULL */
    om_activation activations[2 * MAX_ACTIVATIONS];
} network;

/* The lists of parameters have entries only for the activations that take them. */
static void read_activations(om_graph *g, const om_node *n, network *net)
{
    const om_onnx_attr *names = om_attr(g, n, "activations", OM_ONNX_ATTR_STRINGS);
    const om_onnx_attr *alphas = om_attr(g, n, "activation_alpha", OM_ONNX_ATTR_FLOATS);
    const om_onnx_attr *betas = om_attr(g, n, "activation_beta", OM_ONNX_ATTR_FLOATS);
    int count = net->directions * net->def->activations, next_alpha = 0, next_beta = 0;
    if (!OM_REQUIRE(g, !names || names->count >= count, "it needs %d activations, not %d", count, names->count))
        return;
    for (int i = 0; i < count; i++) {
        const char *name = names ? names->strings[i] : net->def->defaults[i % net->def->activations];
        const om_activation *found = om_find_activation(name);
        if (!OM_REQUIRE(g, found, "there is no activation '%s'", name))
            return;
        om_activation *a = &net->activations[i];
        *a = *found;
        if (a->parameters >= 1 && alphas && next_alpha < alphas->count)
            a->alpha = alphas->floats[next_alpha++];
        if (a->parameters >= 2 && betas && next_beta < betas->count)
            a->beta = betas->floats[next_beta++];
    }
}

/* One direction's part of an input that is [directions, shape...]; NULL if the input is optional and left out. */
static om_value parameter(om_graph *g, const om_node *n, const network *net, int index, om_sizes shape, int direction)
{
    om_sizes full = om_sizes_join(OM_INTS(net->directions), shape);
    bool optional = index >= IN_BIAS && index <= IN_PEEPHOLES;
    om_value all = optional ? om_shaped_input(g, n, index, full) : om_required_input(g, n, index, full);
    return all ? om_reshape(g, om_narrow(g, all, 0, direction, 1), shape) : NULL;
}

/* `index` is IN_W or IN_R. */
static projection read_projection(om_graph *g, const om_node *n, const network *net, int index, int direction)
{
    int64_t width = om_gate_count(net->def->kind) * net->size;
    om_size features = index == IN_W ? om_size_of(net->x, 2) : om_fixed(net->size);
    om_value biases = parameter(g, n, net, IN_BIAS, OM_SIZES(2 * width), direction);
    projection p = {.bias = biases ? om_narrow(g, biases, 0, index == IN_W ? 0 : width, width) : NULL};
    if (n->variant != QUANTISED_LSTM) {
        p.weight = parameter(g, n, net, index, OM_SIZES(width, features), direction);
        return p;
    }
    int scale = index == IN_W ? IN_W_SCALE : IN_R_SCALE;
    om_sizes columns = om_rank(om_input(g, n, scale)) == 2 ? OM_SIZES(width) : (om_sizes){0};
    p.quantised = (om_quantised){.data = parameter(g, n, net, index, OM_SIZES(features, width), direction), .bits = 8};
    p.quantised.scale = parameter(g, n, net, scale, columns, direction);
    p.quantised.zero = parameter(g, n, net, scale + 1, columns, direction);
    return p;
}

static om_value initial(om_graph *g, const om_node *n, const network *net, int index, int direction)
{
    om_sizes shape = OM_SIZES(net->batch, net->size);
    if (!om_has_input(n, index))
        return om_fill(g, om_dtype_of(net->x), shape, 0);
    if (!net->batch_first)
        return parameter(g, n, net, index, shape, direction);
    om_value all = om_shaped_input(g, n, index, OM_SIZES(net->batch, net->directions, net->size));
    return om_reshape(g, om_narrow(g, all, 1, direction, 1), shape);
}

/* `value` for the sequences that have a step `t`, and `otherwise` for the rest. */
static om_value while_running(om_graph *g, const network *net, int64_t t, om_value value, om_value otherwise)
{
    if (!net->lengths)
        return value;
    return om_select(g, om_binary_scalar(g, OM_GREATER, net->lengths, (double)t), value, otherwise);
}

/* The hidden state after each step, as [steps, batch, size], and the last state. */
typedef struct outcome {
    om_value states;
    om_recurrent_state last;
} outcome;

static outcome unroll(om_graph *g, const network *net, const om_recurrence *r, const projection *entry, bool backward,
                      om_recurrent_state s)
{
    int64_t steps = om_pin(net->steps);
    om_value inputs =
        project(g, entry, om_reshape(g, net->x, OM_SIZES(om_size_mul(steps, net->batch), om_size_of(net->x, 2))));
    om_value zero = om_like(g, inputs, 0),
             *ys = om_may_unroll(g, steps, "time steps") ? OM_GRAPH_NEW(g, om_value, steps) : NULL;
    for (int64_t i = 0; ys && i < steps; i++) {
        int64_t t = backward ? steps - 1 - i : i;
        om_recurrent_state next =
            om_recurrent_step(g, r, om_narrow(g, inputs, 0, om_size_mul(t, net->batch), net->batch), s);
        ys[t] = while_running(g, net, t, next.hidden, zero);
        s.hidden = while_running(g, net, t, next.hidden, s.hidden);
        s.cell = while_running(g, net, t, next.cell, s.cell);
    }
    return (outcome){
        om_reshape(g, ys ? om_concat(g, ys, (int)steps, 0) : inputs, OM_SIZES(steps, net->batch, net->size)), s};
}

/* Rows of x, which is [steps, batch, features], each sequence's at its own `places`. */
static om_value rows_at(om_graph *g, const network *net, om_value x, om_value places)
{
    places = om_clip_to_sizes(g, places, om_fixed(0), om_size_sub(net->steps, 1));
    if (om_same(net->batch, 1))
        return om_gather(g, x, om_reshape(g, places, OM_SIZES(om_size_of(places, 0))), 0);
    return om_gather_along_axis(
        g, x, om_broadcast(g, places, OM_SIZES(om_size_of(places, 0), net->batch, om_size_of(x, 2))), 0);
}

static om_value step_numbers(om_graph *g, const network *net)
{
    return om_along(g, om_iota(g, om_dtype_of(net->lengths), net->steps), 0, 3);
}

/* Each sequence is reversed within its own length. */
static om_value reversed(om_graph *g, const network *net, om_value x)
{
    return net->lengths ? rows_at(g, net, x, om_sub(g, om_plus(g, net->lengths, -1), step_numbers(g, net)))
                        : om_flip(g, x, 0);
}

static outcome recur(om_graph *g, const network *net, om_recurrence r, const projection *entry, bool backward,
                     om_recurrent_state s)
{
    om_value x = om_as_f32(g, backward ? reversed(g, net, net->x) : net->x);
    om_value fed = om_linear(g, x, om_as_f32(g, entry->weight), om_as_f32(g, entry->bias));
    om_value running = net->lengths ? om_binary(g, OM_LESS, step_numbers(g, net), net->lengths) : NULL;
    r.weight = om_as_f32(g, r.weight);
    r.bias = om_as_f32(g, r.bias);
    s = (om_recurrent_state){om_as_f32(g, s.hidden), om_as_f32(g, s.cell)};
    om_value op = om_recur(g, &r, running && r.kind == OM_LSTM_CELL ? om_pause_lstm(g, fed, running) : fed, s);
    om_value states = om_recurrent_result(g, op, r.kind, 0);
    om_value last = running ? rows_at(g, net, states, om_unsqueeze(g, om_plus(g, net->lengths, -1), 0))
                            : om_narrow(g, states, 0, om_size_sub(net->steps, 1), 1);
    s = (om_recurrent_state){om_squeeze(g, last, 0),
                             r.kind == OM_LSTM_CELL ? om_recurrent_result(g, op, r.kind, 1) : s.cell};
    states = backward ? reversed(g, net, states) : states;
    return (outcome){running ? om_zero_unless(g, running, states) : states, s};
}

/* Gives `r` its activations as ops, and tells whether it is then an OM_RECURRENT. */
static bool fits_one_op(const network *net, const variations *v, om_recurrence *r)
{
    bool has_parameters = false;
    for (const om_activation *a = v->act; a < v->act + net->def->activations; a++) {
        if (a->apply || (a->parameters && has_parameters && (a->alpha != r->alpha || a->beta != r->beta)))
            return false;
        om_push(&r->activations, a->kind);
        if (a->parameters) {
            has_parameters = true;
            r->alpha = a->alpha;
            r->beta = a->beta;
        }
    }
    return r->weight && !r->peepholes && !r->input_forget && isinf(v->clip) &&
           (r->kind != OM_LSTM_CELL || om_can_pause_lstm(r));
}

/* Fills `results` with Y as [steps, 1, batch, size], and the last hidden state and cell as [1, batch, size]. */
static void run_direction(om_graph *g, const om_node *n, const network *net, int direction, om_value results[3])
{
    projection entry = read_projection(g, n, net, IN_W, direction);
    variations v = {read_projection(g, n, net, IN_R, direction),
                    &net->activations[(size_t)direction * (size_t)net->def->activations],
                    om_attr_real(g, n, "clip", INFINITY)};
    om_recurrence r = {net->def->kind,       net->size,    v.recurrent.weight, v.recurrent.bias,
                       .activate = activate, .context = &v};
    r.peepholes = parameter(g, n, net, IN_PEEPHOLES, OM_SIZES(3 * net->size), direction);
    r.input_forget = om_attr_flag(g, n, "input_forget");
    r.project = r.weight ? NULL : project_hidden;
    if (om_attr_flag(g, n, "linear_before_reset"))
        r.kind = OM_GRU_RESET_AFTER;

    om_recurrent_state s = {.hidden = initial(g, n, net, IN_HIDDEN, direction)};
    s.cell = initial(g, n, net, IN_CELL, direction);
    bool backward = direction == 1 || net->direction == REVERSE;
    om_dtype dtype = om_dtype_of(net->x);
    outcome o;
    if (om_assume_le(net->steps, 0)) /* ONNX Runtime gives zeros, not the initial state, for a sequence of no steps */
        o = (outcome){om_fill(g, dtype, OM_SIZES(0, net->batch, net->size), 0),
                      {om_times(g, s.hidden, 0), om_times(g, s.cell, 0)}};
    else if (fits_one_op(net, &v, &r) && !om_same(net->steps, 1))
        o = recur(g, net, r, &entry, backward, s);
    else
        o = unroll(g, net, &r, &entry, backward, s);
    om_value zero = om_scalar(g, dtype, 0);
    results[0] = om_unsqueeze(g, om_cast(g, o.states, dtype), 1);
    results[1] = om_unsqueeze(g, while_running(g, net, 0, om_cast(g, o.last.hidden, dtype), zero), 0);
    results[2] = om_unsqueeze(g, while_running(g, net, 0, om_cast(g, o.last.cell, dtype), zero), 0);
}

static void lower_recurrent(om_graph *g, const om_node *n)
{
    static const char *const directions[] = {"forward", "reverse", "bidirectional", NULL};
    network net = {.def = &cell_defs[n->variant], .direction = om_attr_choice(g, n, "direction", directions)};
    net.directions = net.direction == BIDIRECTIONAL ? 2 : 1;
    net.batch_first = om_attr_flag(g, n, "layout");
    om_value x = om_ranked_input(g, n, IN_X, 3, 3);
    net.size = om_attr_size(g, n, "hidden_size", om_dim(om_input(g, n, IN_R), n->variant == QUANTISED_LSTM ? 1 : 2));
    x = net.batch_first ? om_swap_axes(g, x, 0, 1) : x;
    net.steps = om_size_of(x, 0);
    net.batch = om_size_of(x, 1);
    net.x = x;
    om_value lengths = om_shaped_input(g, n, IN_LENGTHS, OM_SIZES(net.batch));
    net.lengths = lengths ? om_unsqueeze(g, lengths, 1) : NULL;
    read_activations(g, n, &net);
    if (!OM_REQUIRE(g, om_attr_real(g, n, "clip", 1) > 0, "'clip' must be positive"))
        return;

    om_value first[3], second[3];
    run_direction(g, n, &net, 0, first);
    if (net.directions == 2)
        run_direction(g, n, &net, 1, second);
    for (int i = 0; i < 3; i++) {
        om_value y = net.directions == 2 ? om_concat2(g, first[i], second[i], -3) : first[i];
        om_set_output(g, n, i, net.batch_first ? om_move_axis(g, y, -2, 0) : y);
    }
}

#define RECURRENT .dtypes = OM_FLOATS, .note = "with a clip, peepholes or rare activations, unrolled up to 8192 steps"

const om_onnx_op om_recurrent_ops[] = {
    {"DynamicQuantizeLSTM", 1, lower_recurrent, QUANTISED_LSTM, OM_MICROSOFT, OM_FLOATS, OM_UNROLLED_NOTE, .inputs = 12,
     .outputs = 3,
     .attributes = "activation_alpha activation_beta activations clip direction hidden_size input_forget"},
    {"GRU", 7, lower_recurrent, GRU, RECURRENT, .inputs = 6, .outputs = 2,
     .attributes =
         "activation_alpha activation_beta activations clip direction hidden_size layout linear_before_reset"},
    {"LSTM", 7, lower_recurrent, LSTM, RECURRENT, .inputs = 8, .outputs = 3,
     .attributes = "activation_alpha activation_beta activations clip direction hidden_size input_forget layout"},
    {"RNN", 7, lower_recurrent, RNN, RECURRENT, .inputs = 6, .outputs = 2,
     .attributes = "activation_alpha activation_beta activations clip direction hidden_size layout"},
    {0},
};
