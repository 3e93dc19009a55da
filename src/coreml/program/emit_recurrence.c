/* Recurrent layers that are not unrolled. Either form gives the hidden states first, and an LSTM's cell third. */
#include "coreml/program/emitter.h"
#include "ir/recurrence.h"
#include "ir/table.h"

enum { STATES, HIDDEN, CELL_OR_STEP, MOST_CARRIED = 4 };

static om_mil_var *var_like(om_emitter *e, om_value value)
{
    om_mil_type type = om_emitted_type(om_dtype_of(value), om_sizes_of(value));
    return om_emit_var(e, NULL, &type);
}

static om_mil_var *emit_lstm(om_emitter *e, om_value op)
{
    e->op.type = "lstm";
    for (int i = 0; i < op->n_in; i++)
        om_arg_values(e, om_op_defs[OM_LSTM].operands[i].name, &op->in[i], 1);
    om_arg_string(e, "direction", "forward");
    om_arg_bool(e, "output_sequence", true);
    om_arg_string(e, "recurrent_activation", "sigmoid");
    om_arg_string(e, "cell_activation", "tanh");
    om_arg_string(e, "activation", "tanh");
    om_mil_var *results[] = {var_like(e, om_recurrent_result(e->g, op, OM_LSTM_CELL, 0)), var_like(e, op->in[4]),
                             var_like(e, op->in[5])};
    om_finish_with_results(e, results, OM_COUNT(results));
    return results[STATES];
}

/* What a loop carries: the states so far, the hidden state, an LSTM's cell, and last the step's number. */
typedef struct {
    int count;
    om_value at[MOST_CARRIED];
} carried;

/* Makes `block` the one that is filled. Its inputs are inputs of the graph that no port has. */
static carried enter(om_emitter *e, om_mil_block *block, carried values)
{
    e->block = block;
    for (int i = 0; i < values.count; i++) {
        om_attrs attr = {.index = -1 - e->names, .dtype = om_dtype_of(values.at[i])};
        OM_SET_SIZES(e->g, &attr, shape, om_sizes_of(values.at[i]));
        values.at[i] = om_build(e->g, OM_INPUT, NULL, 0, &attr);
        om_mil_var *var = var_like(e, values.at[i]);
        om_set_var(e, values.at[i], var);
        if (!OM_APPEND(&e->program->arena, &block->inputs, var))
            om_out_of_memory(e->g);
    }
    return values;
}

static void give(om_emitter *e, om_value value)
{
    om_mil_var *var = om_emit_expression(e, value);
    if (!OM_APPEND(&e->program->arena, &e->block->outputs, var))
        om_out_of_memory(e->g);
}

static void emit_step(om_emitter *e, om_value op, const om_recurrence *r, carried in)
{
    om_graph *g = e->g;
    om_value step = in.at[in.count - 1];
    om_recurrent_state next = om_recurrent_step(g, r, om_gather(g, op->in[0], step, 0),
                                                (om_recurrent_state){in.at[HIDDEN], in.at[CELL_OR_STEP]});
    give(e, om_scatter(g, in.at[STATES], step, next.hidden, 0, OM_SCATTER_UPDATE));
    give(e, next.hidden);
    if (r->kind == OM_LSTM_CELL)
        give(e, next.cell);
    give(e, om_binary_scalar(g, OM_ADD, step, 1));
}

static om_mil_var *emit_loop(om_emitter *e, om_value op)
{
    om_graph *g = e->g;
    om_recurrence r = om_recurrence_of(op);
    carried first = {
        CELL_OR_STEP,
        {om_fill(g, OM_F32, om_sizes_of(om_recurrent_result(g, op, r.kind, 0)), 0), om_narrow(g, op->in[3], 0, 0, 1)}};
    if (r.kind == OM_LSTM_CELL)
        first.at[first.count++] = om_narrow(g, op->in[3], 0, 1, 1);
    first.at[first.count++] = om_fill(g, OM_I32, OM_INTS(1), 0);
    om_value steps = om_size_list(g, OM_I32, OM_SIZES(om_size_of(op->in[0], 0)));
    om_mil_var *vars[MOST_CARRIED];
    om_emit_expression(e, steps);
    for (int i = 0; i < first.count; i++)
        vars[i] = om_emit_expression(e, first.at[i]);

    om_mil_block *blocks = OM_NEW(&e->program->arena, om_mil_block, 2);
    if (!blocks) {
        om_out_of_memory(g);
        return NULL;
    }
    give(e, om_binary(g, OM_LESS, enter(e, &blocks[0], first).at[first.count - 1], steps));
    emit_step(e, op, &r, enter(e, &blocks[1], first));
    e->block = NULL;
    om_forget_block(e, &blocks[1]);

    e->op.type = "while_loop";
    om_arg_vars(e, "loop_vars", vars, first.count);
    for (int i = 0; i < first.count; i++)
        vars[i] = var_like(e, first.at[i]);
    om_mil_op *loop = om_finish_with_results(e, vars, first.count);
    if (loop) {
        loop->n_blocks = 2;
        loop->blocks = blocks;
    }
    return vars[STATES];
}

om_mil_var *om_emit_recurrence(om_emitter *e, om_value op)
{
    return op->kind == OM_LSTM ? emit_lstm(e, op) : emit_loop(e, op);
}

void om_emit_result(om_emitter *e, om_value op)
{
    const om_mil_var *states = om_emit_value(e, op->in[0]);
    om_mil_var *result = states ? states->producer->outputs[op->attr->index ? CELL_OR_STEP : STATES] : NULL;
    om_arg(e, "x", result);
    if (result && result->type.rank > om_rank(op)) {
        e->op.type = "squeeze";
        om_arg_ints(e, "axes", OM_INTS(0));
    }
}
