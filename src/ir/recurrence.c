#include "ir/recurrence.h"

#include <math.h>

/* It shuts or opens a gate exactly, whatever else is added. After a Relu, that may be almost any number. */
#define DECISIVE 1e38

/* `count` neighbouring gates of a value that holds them all along `axis`. */
static om_value gates_of(om_graph *g, const om_recurrence *r, om_value all, int axis, int first, int count)
{
    return all ? om_narrow(g, all, axis, first * r->size, count * r->size) : NULL;
}

static om_value gate(om_graph *g, const om_recurrence *r, om_value all, int index)
{
    return gates_of(g, r, all, -1, index, 1);
}

static om_value activate(om_graph *g, const om_recurrence *r, int which, om_value x)
{
    if (r->activate)
        return r->activate(g, r->context, which, x);
    return om_build(g, (om_kind)r->activations.at[which], &x, 1, &(om_attrs){.alpha = r->alpha, .beta = r->beta});
}

/* Takes the hidden state to some of the gates. `project` is only for layers that want all at once. */
static om_value project(om_graph *g, const om_recurrence *r, om_value hidden, int first, int count)
{
    if (r->project)
        return r->project(g, r->context, hidden);
    om_value weight = gates_of(g, r, r->weight, 0, first, count), bias = gates_of(g, r, r->bias, 0, first, count);
    if (!bias || (weight->known && bias->known))
        return om_linear(g, hidden, weight, bias);
    return om_add(g, om_matmul_t(g, hidden, weight, false, true), bias);
}

/* The gates are update, reset, candidate. */
static om_value gru_step(om_graph *g, const om_recurrence *r, om_value fed, om_value hidden)
{
    bool after = r->kind == OM_GRU_RESET_AFTER;
    om_value recurred = project(g, r, hidden, 0, after ? 3 : 2);
    om_value first_two = gates_of(g, r, fed, -1, 0, 2);
    om_value opened = activate(g, r, OM_OF_GATES, om_add(g, first_two, gates_of(g, r, recurred, -1, 0, 2)));
    om_value update = gate(g, r, opened, 0), reset = gate(g, r, opened, 1);
    om_value memory = after ? om_mul(g, reset, gate(g, r, recurred, 2)) : project(g, r, om_mul(g, reset, hidden), 2, 1);
    om_value candidate = activate(g, r, OM_OF_CANDIDATE, om_add(g, gate(g, r, fed, 2), memory));
    return om_add(g, candidate, om_mul(g, update, om_sub(g, hidden, candidate)));
}

/* Without peepholes the three gates share one activation, since the graph builds equal ops once. */
static om_value lstm_gate(om_graph *g, const om_recurrence *r, om_value sums, int index, om_value cell)
{
    if (!r->peepholes)
        return gate(g, r, activate(g, r, OM_OF_GATES, gates_of(g, r, sums, -1, 0, 3)), index);
    om_value peeped = om_mul(g, cell, gate(g, r, r->peepholes, index));
    return activate(g, r, OM_OF_GATES, om_add(g, gate(g, r, sums, index), peeped));
}

/* The gates are input, output, forget, candidate. */
static om_recurrent_state lstm_step(om_graph *g, const om_recurrence *r, om_value fed, om_recurrent_state s)
{
    om_value sums = om_add(g, fed, project(g, r, s.hidden, 0, 4));
    om_value admit = lstm_gate(g, r, sums, 0, s.cell);
    om_value keep = r->input_forget ? om_sub(g, om_like(g, admit, 1), admit) : lstm_gate(g, r, sums, 2, s.cell);
    om_value news = om_mul(g, admit, activate(g, r, OM_OF_CANDIDATE, gate(g, r, sums, 3)));
    s.cell = om_add(g, om_mul(g, keep, s.cell), news);
    om_value emit = lstm_gate(g, r, sums, 1, s.cell);
    s.hidden = om_mul(g, emit, activate(g, r, OM_OF_CELL, s.cell));
    return s;
}

om_recurrent_state om_recurrent_step(om_graph *g, const om_recurrence *r, om_value fed, om_recurrent_state before)
{
    if (r->kind == OM_LSTM_CELL)
        return lstm_step(g, r, fed, before);
    if (r->kind == OM_RNN_CELL)
        return (om_recurrent_state){activate(g, r, OM_OF_GATES, om_add(g, fed, project(g, r, before.hidden, 0, 1))),
                                    before.cell};
    return (om_recurrent_state){gru_step(g, r, fed, before.hidden), before.cell};
}

om_recurrence om_recurrence_of(om_value op)
{
    const om_attrs *attr = op->attr;
    return (om_recurrence){(om_recurrence_kind)attr->mode,
                           om_dim(op, 2),
                           op->in[1],
                           op->in[2],
                           attr->activations,
                           attr->alpha,
                           attr->beta};
}

om_recurrent_state om_initial_state(om_graph *g, om_value op)
{
    om_value hidden = om_squeeze(g, om_narrow(g, op->in[3], 0, 0, 1), 0);
    return (om_recurrent_state){hidden,
                                om_squeeze(g, om_narrow(g, op->in[3], 0, op->attr->mode == OM_LSTM_CELL, 1), 0)};
}

om_value om_recur(om_graph *g, const om_recurrence *r, om_value fed, om_recurrent_state initial)
{
    om_value state = om_unsqueeze(g, initial.hidden, 0);
    if (r->kind == OM_LSTM_CELL)
        state = om_concat2(g, state, om_unsqueeze(g, initial.cell, 0), 0);
    om_value in[] = {fed, r->weight, r->bias ? r->bias : om_fill(g, OM_F32, OM_INTS(om_dim(r->weight, 0)), 0), state};
    om_attrs attr = {.mode = (int)r->kind, .activations = r->activations, .alpha = r->alpha, .beta = r->beta};
    return om_build(g, OM_RECURRENT, in, OM_COUNT(in), &attr);
}

om_value om_recurrent_result(om_graph *g, om_value op, om_recurrence_kind kind, int index)
{
    return om_build(g, OM_RESULT, &op, 1, &(om_attrs){.index = index, .mode = (int)kind});
}

om_value om_projected_input(om_graph *g, om_value fed, om_value *linear)
{
    om_value op = *linear = fed->kind == OM_RESHAPE ? fed->in[0] : fed;
    if (op->kind != OM_LINEAR || !op->in[1]->known || (op->n_in > 2 && !op->in[2]->known) ||
        !om_same(om_size_of(op, -1), om_size_of(fed, 2)))
        return NULL;
    return om_reshape(g, op->in[0], OM_SIZES(om_size_of(fed, 0), om_size_of(fed, 1), om_size_of(op->in[0], -1)));
}

bool om_can_pause_lstm(const om_recurrence *r)
{
    om_kind of_gates = (om_kind)r->activations.at[OM_OF_GATES];
    return of_gates == OM_SIGMOID || (of_gates == OM_SIGMOID_HARD && r->alpha >= 0.01 && fabs(r->beta) <= 1);
}

/* The input gate shuts and the forget gate opens. Behind a product that takes one more feature, which Core ML's lstm
 * can. */
om_value om_pause_lstm(om_graph *g, om_value fed, om_value running)
{
    om_value gates = om_const_reals(g, OM_F32, OM_INTS(4, 1), (double[]){-DECISIVE, 0, DECISIVE, 0});
    om_value pause = om_reshape(g, om_tile(g, gates, OM_INTS(1, om_dim(fed, 2) / 4)), OM_INTS(-1));
    om_value linear, x = om_projected_input(g, fed, &linear);
    if (!x)
        return om_select(g, running, fed, pause);
    om_value paused = om_cast(g, om_unary(g, OM_LOGICAL_NOT, running), OM_F32);
    paused = om_broadcast(g, paused, OM_SIZES(om_size_of(x, 0), om_size_of(x, 1), 1));
    x = om_concat2(g, om_select(g, running, x, om_like(g, x, 0)), paused, 2);
    return om_linear(g, x, om_concat2(g, linear->in[1], om_unsqueeze(g, pause, 1), 1),
                     linear->n_in > 2 ? linear->in[2] : NULL);
}
