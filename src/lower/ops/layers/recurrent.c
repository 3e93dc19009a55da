/* RNN, GRU and LSTM, unrolled. The inputs of all steps are projected by one product before the first. */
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

/* Each [batch, size]. Only an LSTM reads or changes the cell. */
typedef struct state {
    om_value hidden, cell;
} state;

/* What takes the input, or the hidden state, to all the gates. */
typedef struct projection {
    om_value weight;        /* [gates * size, features], or NULL if it is quantised */
    om_quantised quantised; /* [features, gates * size] */
    om_value bias;          /* [gates * size], or NULL */
} projection;

/* One direction of a layer. */
typedef struct layer {
    int64_t size;
    projection recurrent;
    om_value peepholes;       /* [3 * size], or NULL */
    const om_activation *act; /* ONNX's f, g and h */
    double clip;
    bool linear_before_reset, input_forget;
} layer;

/* `count` neighbouring gates of a value that holds them all along `axis`. */
static om_value gates_of(om_graph *g, const layer *l, om_value all, int axis, int first, int count)
{
    return all ? om_narrow(g, all, axis, first * l->size, count * l->size) : NULL;
}

static om_value gate(om_graph *g, const layer *l, om_value all, int index)
{
    return gates_of(g, l, all, -1, index, 1);
}

static om_value activate(om_graph *g, const layer *l, int which, om_value x)
{
    return om_activate(g, isinf(l->clip) ? x : om_clip(g, x, -l->clip, l->clip), &l->act[which]);
}

static om_value project(om_graph *g, const projection *p, om_value x)
{
    if (p->weight)
        return om_linear(g, x, p->weight, p->bias);
    om_quantised q = om_quantise_dynamically(g, x);
    return om_accumulate(g, om_quantised_matmul(g, &q, &p->quantised), p->bias);
}

/* Projects the hidden state to some of the gates. Weights are quantised only where all gates are wanted at once. */
static om_value recur(om_graph *g, const layer *l, om_value hidden, int first, int count)
{
    projection p = l->recurrent;
    p.weight = gates_of(g, l, p.weight, 0, first, count);
    p.bias = gates_of(g, l, p.bias, 0, first, count);
    return project(g, &p, hidden);
}

static state rnn_step(om_graph *g, const layer *l, om_value input, state s)
{
    s.hidden = activate(g, l, 0, om_add(g, input, recur(g, l, s.hidden, 0, 1)));
    return s;
}

/* The gates are update, reset, candidate. */
static state gru_step(om_graph *g, const layer *l, om_value input, state s)
{
    om_value recurred = recur(g, l, s.hidden, 0, l->linear_before_reset ? 3 : 2);
    om_value first_two = gates_of(g, l, input, 1, 0, 2);
    om_value opened = activate(g, l, 0, om_add(g, first_two, gates_of(g, l, recurred, 1, 0, 2)));
    om_value update = gate(g, l, opened, 0), reset = gate(g, l, opened, 1);
    om_value memory = l->linear_before_reset ? om_mul(g, reset, gate(g, l, recurred, 2))
                                             : recur(g, l, om_mul(g, reset, s.hidden), 2, 1);
    om_value candidate = activate(g, l, 1, om_add(g, gate(g, l, input, 2), memory));
    s.hidden = om_add(g, candidate, om_mul(g, update, om_sub(g, s.hidden, candidate)));
    return s;
}

/* Without peepholes the three gates share one activation, since the graph builds equal ops once. */
static om_value lstm_gate(om_graph *g, const layer *l, om_value sums, int index, om_value cell)
{
    if (!l->peepholes)
        return gate(g, l, activate(g, l, 0, gates_of(g, l, sums, 1, 0, 3)), index);
    om_value peeped = om_mul(g, cell, gate(g, l, l->peepholes, index));
    return activate(g, l, 0, om_add(g, gate(g, l, sums, index), peeped));
}

/* The gates are input, output, forget, candidate. */
static state lstm_step(om_graph *g, const layer *l, om_value input, state s)
{
    om_value sums = om_add(g, input, recur(g, l, s.hidden, 0, 4));
    om_value admit = lstm_gate(g, l, sums, 0, s.cell);
    om_value keep = l->input_forget ? om_sub(g, om_like(g, admit, 1), admit) : lstm_gate(g, l, sums, 2, s.cell);
    om_value news = om_mul(g, admit, activate(g, l, 1, gate(g, l, sums, 3)));
    s.cell = om_add(g, om_mul(g, keep, s.cell), news);
    om_value emit = lstm_gate(g, l, sums, 1, s.cell);
    s.hidden = om_mul(g, emit, om_activate(g, s.cell, &l->act[2]));
    return s;
}

static const struct cell_def {
    int gates, activations;
    const char *defaults[MAX_ACTIVATIONS];
    state (*step)(om_graph *g, const layer *l, om_value input, state s);
} cell_defs[] = {
    [RNN] = {1, 1, {"Tanh"}, rnn_step},
    [GRU] = {3, 2, {"Sigmoid", "Tanh"}, gru_step},
    [LSTM] = {4, 3, {"Sigmoid", "Tanh", "Tanh"}, lstm_step},
    [QUANTISED_LSTM] = {4, 3, {"Sigmoid", "Tanh", "Tanh"}, lstm_step},
};

typedef struct network {
    const struct cell_def *def;
    int direction, directions;
    int64_t steps, batch, size;
    bool batch_first;
    om_value x;       /* [steps * batch, features] */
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
static om_value parameter(om_graph *g, const om_node *n, const network *net, int index, om_ints shape, int direction)
{
    om_ints full = om_ints_join(OM_INTS(net->directions), shape);
    bool optional = index >= IN_BIAS && index <= IN_PEEPHOLES;
    om_value all = optional ? om_shaped_input(g, n, index, full) : om_required_input(g, n, index, full);
    return all ? om_reshape(g, om_narrow(g, all, 0, direction, 1), shape) : NULL;
}

/* `index` is IN_W or IN_R. */
static projection read_projection(om_graph *g, const om_node *n, const network *net, int index, int direction)
{
    int64_t width = net->def->gates * net->size, features = index == IN_W ? om_dim(net->x, 1) : net->size;
    om_value biases = parameter(g, n, net, IN_BIAS, OM_INTS(2 * width), direction);
    projection p = {.bias = biases ? om_narrow(g, biases, 0, index == IN_W ? 0 : width, width) : NULL};
    if (n->variant != QUANTISED_LSTM) {
        p.weight = parameter(g, n, net, index, OM_INTS(width, features), direction);
        return p;
    }
    int scale = index == IN_W ? IN_W_SCALE : IN_R_SCALE;
    om_ints columns = om_rank(om_input(g, n, scale)) == 2 ? OM_INTS(width) : (om_ints){0};
    p.quantised = (om_quantised){.data = parameter(g, n, net, index, OM_INTS(features, width), direction), .bits = 8};
    p.quantised.scale = parameter(g, n, net, scale, columns, direction);
    p.quantised.zero = parameter(g, n, net, scale + 1, columns, direction);
    return p;
}

static om_value initial(om_graph *g, const om_node *n, const network *net, int index, int direction)
{
    om_ints shape = OM_INTS(net->batch, net->size);
    if (!om_has_input(n, index))
        return om_fill(g, om_dtype_of(net->x), shape, 0);
    if (!net->batch_first)
        return parameter(g, n, net, index, shape, direction);
    om_value all = om_shaped_input(g, n, index, OM_INTS(net->batch, net->directions, net->size));
    return om_reshape(g, om_narrow(g, all, 1, direction, 1), shape);
}

/* `value` for the sequences that have a step `t`, and `otherwise` for the rest. */
static om_value while_running(om_graph *g, const network *net, int64_t t, om_value value, om_value otherwise)
{
    if (!net->lengths)
        return value;
    return om_select(g, om_binary_scalar(g, OM_GREATER, net->lengths, (double)t), value, otherwise);
}

/* Fills `results` with Y as [steps, 1, batch, size], and the last hidden state and cell as [1, batch, size]. */
static void run_direction(om_graph *g, const om_node *n, const network *net, int direction, om_value results[3])
{
    projection entry = read_projection(g, n, net, IN_W, direction);
    om_value inputs = project(g, &entry, net->x);
    layer l = {.size = net->size, .act = &net->activations[(size_t)direction * (size_t)net->def->activations]};
    l.recurrent = read_projection(g, n, net, IN_R, direction);
    l.peepholes = parameter(g, n, net, IN_PEEPHOLES, OM_INTS(3 * net->size), direction);
    l.clip = om_attr_real(g, n, "clip", INFINITY);
    l.linear_before_reset = om_attr_flag(g, n, "linear_before_reset");
    l.input_forget = om_attr_flag(g, n, "input_forget");

    state s = {.hidden = initial(g, n, net, IN_HIDDEN, direction)};
    s.cell = initial(g, n, net, IN_CELL, direction);
    om_value zero = om_like(g, inputs, 0), *ys = OM_GRAPH_NEW(g, om_value, net->steps);
    for (int64_t i = 0; ys && i < net->steps; i++) {
        int64_t t = direction == 1 || net->direction == REVERSE ? net->steps - 1 - i : i;
        state next = net->def->step(g, &l, om_narrow(g, inputs, 0, t * net->batch, net->batch), s);
        ys[t] = while_running(g, net, t, next.hidden, zero);
        s.hidden = while_running(g, net, t, next.hidden, s.hidden);
        s.cell = while_running(g, net, t, next.cell, s.cell);
    }
    om_value y = ys && net->steps ? om_concat(g, ys, (int)net->steps, 0) : inputs;
    results[0] = om_reshape(g, y, OM_INTS(net->steps, 1, net->batch, net->size));
    /* ONNX Runtime gives zeros, not the initial state, for a sequence of no steps. */
    results[1] = om_unsqueeze(g, net->steps ? while_running(g, net, 0, s.hidden, zero) : om_times(g, s.hidden, 0), 0);
    results[2] = om_unsqueeze(g, net->steps ? while_running(g, net, 0, s.cell, zero) : om_times(g, s.cell, 0), 0);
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
    net.steps = om_dim(x, 0);
    net.batch = om_dim(x, 1);
    net.x = om_reshape(g, x, OM_INTS(net.steps * net.batch, om_dim(x, 2)));
    om_value lengths = om_shaped_input(g, n, IN_LENGTHS, OM_INTS(net.batch));
    net.lengths = lengths ? om_unsqueeze(g, lengths, 1) : NULL;
    read_activations(g, n, &net);
    if (!OM_REQUIRE(g, om_attr_real(g, n, "clip", 1) > 0, "'clip' must be positive") ||
        !om_may_unroll(g, net.steps, "time steps"))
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

#define UNROLLED .dtypes = OM_FLOATS, OM_UNROLLED_NOTE

const om_onnx_op om_recurrent_ops[] = {
    {"DynamicQuantizeLSTM", 1, lower_recurrent, QUANTISED_LSTM, OM_MICROSOFT, UNROLLED, .inputs = 12, .outputs = 3,
     .attributes = "activation_alpha activation_beta activations clip direction hidden_size input_forget"},
    {"GRU", 7, lower_recurrent, GRU, UNROLLED, .inputs = 6, .outputs = 2,
     .attributes =
         "activation_alpha activation_beta activations clip direction hidden_size layout linear_before_reset"},
    {"LSTM", 7, lower_recurrent, LSTM, UNROLLED, .inputs = 8, .outputs = 3,
     .attributes = "activation_alpha activation_beta activations clip direction hidden_size input_forget layout"},
    {"RNN", 7, lower_recurrent, RNN, UNROLLED, .inputs = 6, .outputs = 2,
     .attributes = "activation_alpha activation_beta activations clip direction hidden_size layout"},
    {0},
};
