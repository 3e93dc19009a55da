/* The three forms of a recurrent layer.
 *
 * Plain ops run on every compute unit, so a short sequence is unrolled. A long or varying one is Core ML's `lstm` where
 * that fits. Else it stays, and is written as a `while_loop`, as coremltools writes a GRU: Core ML's own `gru` has been
 * seen to give zeros after the first sequence of a batch, and `rnn` lacks the second bias and has no better record. */
#include "passes/legalise/legalise.h"

#include "ir/recurrence.h"

enum { SHORT_FOR_LSTM = 32, SHORT_FOR_LOOP = 128, LONGEST_IN_NETWORK = 1 << 16 };

/* Whether x is a slice that takes whole steps. */
static bool picks_steps(om_value x)
{
    bool whole =
        om_is(x, OM_SLICE) && om_rank(x) == 3 && !om_varies(om_size_of(x->in[0], 0)) && !om_varies(om_size_of(x, 0));
    for (int axis = 1; whole && axis < 3; axis++)
        whole = om_same(om_size_of(x, axis), om_size_of(x->in[0], axis)) && x->attr->strides.at[axis] == 1;
    return whole && !om_varying(OM_ATTR_SIZES(x->attr, begin));
}

/* Equal ops are built once, so the two results of a layer share its steps. */
static om_value unrolled(om_graph *g, om_value op, int index)
{
    int64_t steps = om_dim(op->in[0], 0);
    om_size batch = om_size_of(op, 1);
    om_recurrence r = om_recurrence_of(op);
    om_recurrent_state state = om_initial_state(g, op);
    om_value linear, x = om_projected_input(g, op->in[0], &linear);
    om_value fed = x ? x : op->in[0];
    bool backward = picks_steps(fed) && fed->attr->strides.at[0] == -1 && om_dim(fed->in[0], 0) == steps;
    fed = backward ? fed->in[0] : fed;
    fed = om_reshape(g, fed, OM_SIZES(om_size_mul(steps, batch), om_size_of(fed, 2)));
    fed = x ? om_with_operand(g, linear, 0, fed) : fed;
    r.bias = om_is_all(g, r.bias, 0) ? NULL : r.bias;
    om_value *states = OM_GRAPH_NEW(g, om_value, steps);
    for (int64_t t = 0; states && t < steps; t++) {
        state = om_recurrent_step(g, &r, om_narrow(g, fed, 0, om_size_mul(backward ? steps - 1 - t : t, batch), batch),
                                  state);
        states[t] = state.hidden;
    }
    return index || !states ? state.cell
                            : om_reshape(g, om_concat(g, states, (int)steps, 0), OM_SIZES(steps, batch, r.size));
}

/* From ONNX's order, which has the output gate before the forget gate. */
static om_value in_core_ml_order(om_graph *g, om_value gates)
{
    om_value apart = om_reshape(g, gates, OM_INTS(4, -1));
    return om_reshape(g, om_gather(g, apart, om_const_list(g, OM_I32, OM_INTS(0, 2, 1, 3)), 0), om_sizes_of(gates));
}

static om_value as_lstm(om_graph *g, om_value op)
{
    om_value linear, x = om_projected_input(g, op->in[0], &linear);
    if (!om_ints_equal(op->attr->activations, OM_USUAL_LSTM_ACTIVATIONS) || !x || x->known || !op->in[1]->known ||
        !op->in[2]->known)
        return NULL;
    om_value bias = linear->n_in > 2 ? om_add(g, linear->in[2], op->in[2]) : op->in[2];
    om_recurrent_state state = om_initial_state(g, op);
    om_value in[] = {x,
                     in_core_ml_order(g, linear->in[1]),
                     in_core_ml_order(g, op->in[1]),
                     in_core_ml_order(g, bias),
                     state.hidden,
                     state.cell};
    return om_build(g, OM_LSTM, in, OM_COUNT(in), NULL);
}

static om_value choose_form(om_pass *p, om_value result)
{
    if (!om_is(result, OM_RESULT))
        return NULL;
    om_graph *g = p->g;
    const om_target *target = p->context;
    om_value op = result->in[0];
    om_size steps = om_size_of(op->in[0], 0);
    om_value lstm = as_lstm(g, op);
    int64_t longest = target->format == OM_NEURAL_NETWORK ? LONGEST_IN_NETWORK : lstm ? SHORT_FOR_LSTM : SHORT_FOR_LOOP;
    if (!om_varies(steps) && om_pin(steps) <= longest)
        return unrolled(g, op, result->attr->index);
    if (target->format == OM_NEURAL_NETWORK)
        return om_fail(g, OM_UNSUPPORTED,
                       "it has %s steps, and a NeuralNetwork unrolls at most %d; convert to .mlpackage",
                       om_size_spell(steps).text, LONGEST_IN_NETWORK);
    return lstm ? om_with_operand(g, result, 0, lstm) : NULL;
}

/* The unrolled steps that a slice takes, as in reverse or just the last, are joined alone. */
static om_value pick_steps(om_pass *p, om_value op)
{
    om_value join = picks_steps(op) && om_is(op->in[0], OM_RESHAPE) ? op->in[0]->in[0] : NULL;
    if (!join || !om_is(join, OM_CONCAT) || join->attr->axis != 0 || join->n_in != om_dim(op->in[0], 0))
        return NULL;
    for (int i = 1; i < join->n_in; i++)
        if (!om_same_sizes(join->in[i], join->in[0]))
            return NULL;
    int64_t count = om_dim(op, 0), first = om_pin(OM_ATTR_SIZES(op->attr, begin).at[0]);
    om_value *picked = OM_GRAPH_NEW(p->g, om_value, count);
    for (int64_t i = 0; picked && i < count; i++)
        picked[i] = join->in[first + i * op->attr->strides.at[0]];
    return picked ? om_reshape(p->g, om_concat(p->g, picked, (int)count, 0), om_sizes_of(op)) : NULL;
}

void om_choose_recurrent_forms(om_graph *g, const om_target *target)
{
    static const om_named_rule rules[] = {{"recurrent_forms", choose_form}, {"pick_steps", pick_steps}, {0}};
    if (om_rewrite(g, rules, target))
        om_optimise(g);
}
