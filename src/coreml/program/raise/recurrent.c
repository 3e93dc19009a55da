/* Recurrent layers. An LSTM with the usual activations is one op, and the others are unrolled. */
#include <math.h>

#include "coreml/program/raise/raiser.h"
#include "ir/recurrence.h"

enum { MAX_SEQUENCE = 1 << 16 };

typedef enum { CELL_RNN, CELL_GRU, CELL_LSTM } cell_kind;
typedef enum { FORWARD, REVERSE, BIDIRECTIONAL } direction;
typedef enum { TANH, SCALED_TANH, SIGMOID, HARD_SIGMOID, SIGMOID_HARD, RELU, LINEAR } activation;

/* One direction of a layer, and its state. */
typedef struct {
    om_graph *g;
    om_value weight_ih, weight_hh, bias, peephole;
    double clip;
    activation of_gates, of_cell, of_output;
    om_value h, c;
} cell;

static activation read_activation(om_raiser *r, const char *name, activation otherwise)
{
    static const char *const names[] = {"tanh",         "scaled_tanh", "sigmoid", "hard_sigmoid",
                                        "sigmoid_hard", "relu",        "linear",  NULL};
    return (activation)om_param_choice(r, name, names, (int)otherwise);
}

/* Each has its default parameters, so scaled_tanh is tanh. */
static om_value activate(om_graph *g, activation kind, om_value x)
{
    if (kind == HARD_SIGMOID || kind == SIGMOID_HARD)
        return om_sigmoid_hard(g, x, 0.2, 0.5);
    return kind == LINEAR ? x : om_unary(g, kind == SIGMOID ? OM_SIGMOID : kind == RELU ? OM_RELU : OM_TANH, x);
}

/* The part of x, along `axis`, that belongs to one gate. */
static om_value gate_part(const cell *k, om_value x, int axis, int gate)
{
    int64_t size = om_dim(k->h, 1);
    return om_narrow(k->g, x, axis, gate * size, size);
}

/* `fed` is the step's input, times the weights, plus the bias. */
static om_value gate_sum(const cell *k, om_value fed, om_value h, int gate)
{
    om_value recurrent = om_linear(k->g, h, gate_part(k, k->weight_hh, 0, gate), NULL);
    return om_add(k->g, gate_part(k, fed, 1, gate), recurrent);
}

static void step_rnn(cell *k, om_value fed)
{
    k->h = activate(k->g, k->of_output, gate_sum(k, fed, k->h, 0));
}

static void step_gru(cell *k, om_value fed)
{
    enum { RESET, CANDIDATE, UPDATE };
    om_graph *g = k->g;
    om_value reset = activate(g, k->of_gates, gate_sum(k, fed, k->h, RESET));
    om_value update = activate(g, k->of_gates, gate_sum(k, fed, k->h, UPDATE));
    om_value candidate = activate(g, k->of_output, gate_sum(k, fed, om_mul(g, reset, k->h), CANDIDATE));
    k->h = om_add(g, candidate, om_mul(g, update, om_sub(g, k->h, candidate)));
}

static om_value lstm_gate(const cell *k, om_value fed, int gate)
{
    om_value sum = gate_sum(k, fed, k->h, gate);
    if (k->peephole)
        sum = om_add(k->g, sum, om_mul(k->g, k->c, gate_part(k, k->peephole, 0, gate)));
    return activate(k->g, k->of_gates, sum);
}

static void step_lstm(cell *k, om_value fed)
{
    enum { INPUT, FORGET, OUTPUT, CANDIDATE };
    om_graph *g = k->g;
    om_value candidate = activate(g, k->of_cell, gate_sum(k, fed, k->h, CANDIDATE));
    om_value added = om_mul(g, lstm_gate(k, fed, INPUT), candidate);
    k->c = om_add(g, om_mul(g, lstm_gate(k, fed, FORGET), k->c), added);
    k->c = om_clip(g, k->c, -k->clip, k->clip);
    om_value shown = activate(g, k->of_output, k->c);
    k->h = om_mul(g, lstm_gate(k, fed, OUTPUT), shown);
}

static cell read_cell(om_raiser *r, bool back)
{
    cell k = {.g = r->g};
    k.weight_ih = om_operand(r, back ? "weight_ih_back" : "weight_ih");
    k.weight_hh = om_operand(r, back ? "weight_hh_back" : "weight_hh");
    k.bias = om_optional(r, back ? "bias_back" : "bias");
    k.peephole = om_optional(r, back ? "peephole_back" : "peephole");
    k.clip = om_param_real(r, "clip", INFINITY);
    k.of_gates = read_activation(r, "recurrent_activation", SIGMOID);
    k.of_cell = read_activation(r, "cell_activation", TANH);
    k.of_output = read_activation(r, "activation", TANH);
    int64_t size = om_dim(k.weight_hh, 1);
    k.h = om_narrow(r->g, om_operand(r, "initial_h"), 1, back ? size : 0, size);
    k.c = r->row->variant == CELL_LSTM ? om_narrow(r->g, om_operand(r, "initial_c"), 1, back ? size : 0, size) : k.h;
    return k;
}

static om_value in_onnx_order(const cell *k, om_value gates)
{
    om_value parts[] = {gate_part(k, gates, 0, 0), gate_part(k, gates, 0, 2), gate_part(k, gates, 0, 1),
                        gate_part(k, gates, 0, 3)};
    return om_concat(k->g, parts, OM_COUNT(parts), 0);
}

static om_value run_as_one_op(cell *k, om_value x)
{
    om_graph *g = k->g;
    om_value fed = om_linear(g, x, in_onnx_order(k, k->weight_ih), k->bias ? in_onnx_order(k, k->bias) : NULL);
    om_recurrence layer = {OM_LSTM_CELL, om_dim(k->h, 1), in_onnx_order(k, k->weight_hh),
                           .activations = OM_USUAL_LSTM_ACTIVATIONS};
    om_value op = om_recur(g, &layer, fed, (om_recurrent_state){k->h, k->c});
    om_value states = om_recurrent_result(g, op, OM_LSTM_CELL, 0);
    k->h = om_squeeze(g, om_narrow(g, states, 0, om_dim(x, 0) - 1, 1), 0);
    k->c = om_recurrent_result(g, op, OM_LSTM_CELL, 1);
    return states;
}

/* The state after each step, in the order of the steps. */
static om_value run(om_raiser *r, cell *k, om_value x)
{
    static void (*const steps[])(cell *,
                                 om_value) = {[CELL_RNN] = step_rnn, [CELL_GRU] = step_gru, [CELL_LSTM] = step_lstm};
    om_graph *g = r->g;
    int count = (int)om_dim(x, 0);
    om_value fed = om_linear(g, x, k->weight_ih, k->bias);
    bool usual = k->of_gates == SIGMOID && k->of_cell == TANH && k->of_output == TANH && !k->peephole && isinf(k->clip);
    if (r->row->variant == CELL_LSTM && usual && om_dtype_of(x) == OM_F32)
        return run_as_one_op(k, x);
    if (count > MAX_SEQUENCE)
        return om_fail(g, OM_UNSUPPORTED, "onemil runs this '%s' for at most %d steps", r->op->type, MAX_SEQUENCE);
    om_value *states = OM_GRAPH_NEW(g, om_value, count);
    if (!states)
        return x;
    for (int t = 0; t < count; t++) {
        steps[r->row->variant](k, om_squeeze(g, om_narrow(g, fed, 0, t, 1), 0));
        states[t] = om_unsqueeze(g, k->h, 0);
    }
    return om_concat(g, states, count, 0);
}

/* A reversed layer gives its states in the order of its steps, but a bidirectional one in the order of x. */
static om_value raise_recurrent(om_raiser *r)
{
    static const char *const directions[] = {"forward", "reverse", "bidirectional", NULL};
    om_graph *g = r->g;
    om_value x = om_operand(r, "x");
    direction way = (direction)om_param_choice(r, "direction", directions, FORWARD);
    if (om_param_flag(r, "reset_after", false) || om_optional(r, "input_bias"))
        return om_fail(g, OM_UNSUPPORTED, "onemil does not run 'gru' with reset_after or input_bias");
    if (!om_need_rank(r, x, 3, 3))
        return x;

    cell k = read_cell(r, false);
    om_value states = run(r, &k, way == REVERSE ? om_flip(g, x, 0) : x);
    if (way == BIDIRECTIONAL) {
        cell back = read_cell(r, true);
        states = om_concat2(g, states, om_flip(g, run(r, &back, om_flip(g, x, 0)), 0), 2);
        k.h = om_concat2(g, k.h, back.h, 1);
        k.c = om_concat2(g, k.c, back.c, 1);
    }
    om_set_result(r, 1, k.h);
    om_set_result(r, 2, k.c);
    return om_param_flag(r, "output_sequence", false) ? states : om_unsqueeze(g, k.h, 0);
}

const om_raise_row om_raise_recurrent_ops[] = {
    {"rnn", raise_recurrent, CELL_RNN, true},
    {"gru", raise_recurrent, CELL_GRU, true},
    {"lstm", raise_recurrent, CELL_LSTM, true},
    {0},
};
