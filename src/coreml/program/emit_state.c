/* Reads and writes of states. Nothing but their order ties them together, so each write waits until the old contents
 * have been used. */
#include "coreml/names.h"
#include "coreml/program/emitter.h"
#include "ir/constant.h"

void om_declare_state(om_emitter *e, const om_port *input)
{
    om_mil_type type = om_emitted_type(input->type.dtype, om_port_sizes(input));
    type.kind = OM_MIL_STATE;
    om_emitted_state state = {.var = om_emit_var(e, om_feature_name(input), &type), .before = input->value};
    if (!OM_APPEND(&e->program->arena, &e->function->body.inputs, state.var) ||
        !OM_APPEND(&e->g->arena, &e->states, state))
        om_out_of_memory(e->g);
}

static bool reads(om_value op, om_value value)
{
    for (int k = 0; k < op->n_in && !om_is_leaf(op); k++)
        if (op->in[k] == value)
            return true;
    return false;
}

void om_plan_states(om_emitter *e, const om_schedule *schedule)
{
    const om_port *outputs = e->states.count ? OM_END(e->g->outputs) - e->states.count : NULL;
    for (int s = 0; s < e->states.count; s++) {
        om_emitted_state *state = &e->states.at[s];
        state->after = outputs[s].value;
        for (int i = 0; i < schedule->count; i++) {
            om_value op = schedule->at[i];
            if (op == state->after || op == state->before || reads(op, state->before))
                state->written_at = i;
            if (reads(op, state->after))
                state->last_used_at = i;
        }
    }
}

static void read_state(om_emitter *e, const om_emitted_state *state, om_value contents)
{
    e->op.type = "read_state";
    om_arg(e, "input", state->var);
    om_set_var(e, contents, om_finish_step(e, om_dtype_of(contents), om_sizes_of(contents)));
}

static void write_state(om_emitter *e, const om_emitted_state *state)
{
    om_mil_var *data = om_emit_value(e, state->after);
    e->op.type = "write_state";
    om_arg(e, "input", state->var);
    om_arg(e, "data", data);
    e->names++;
    om_finish_with_results(e, &data, 0);
}

void om_emit_state_ops(om_emitter *e, const om_schedule *schedule, int position)
{
    for (const om_emitted_state *state = e->states.at; state < OM_END(e->states); state++)
        if (schedule->at[position] == state->before)
            read_state(e, state, state->before);
    for (const om_emitted_state *state = e->states.at; state < OM_END(e->states); state++) {
        if (state->written_at != position || state->after == state->before)
            continue;
        write_state(e, state);
        /* The Neural Engine refuses a program that goes on with the value that it wrote. */
        if (state->last_used_at > position && !state->after->known && state->after->kind != OM_INPUT)
            read_state(e, state, state->after);
    }
}
