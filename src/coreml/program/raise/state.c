/* Reads and writes of states. They take effect in the order of the ops, so a state is raised as its latest contents. */
#include <string.h>

#include "coreml/program/raise/raiser.h"

/* NULL after an error. */
static const om_mil_var *state_operand(om_raiser *r)
{
    const om_mil_var *state = om_mil_operand(r->op, "input");
    const om_mil_vars *inputs = &r->function->body.inputs;
    for (int i = 0; i < inputs->count; i++)
        if (inputs->at[i] == state && state->type.kind == OM_MIL_STATE)
            return state;
    om_fail(r->g, OM_INVALID, "its input is not one of the function's states");
    return NULL;
}

static om_value raise_read_state(om_raiser *r)
{
    state_operand(r);
    return om_operand(r, "input");
}

static om_value raise_write_state(om_raiser *r)
{
    const om_mil_var *state = state_operand(r);
    om_value before = om_operand(r, "input"), data = om_operand(r, "data");
    if (!om_type_equal(&before->type, &data->type))
        return om_fail(r->g, OM_INVALID, "it writes %s into a state of %s", om_value_spell(data).text,
                       om_value_spell(before).text);
    if (state)
        r->values[state->id] = data;
    return data;
}

om_value om_final_contents(om_raiser *r, const char *name, om_value initial)
{
    const om_mil_vars *inputs = &r->function->body.inputs;
    for (int i = 0; i < inputs->count; i++)
        if (strcmp(inputs->at[i]->name, name) == 0)
            return om_raised_var(r, inputs->at[i]);
    return initial;
}

const om_raise_row om_raise_state_ops[] = {
    {"read_state", .raise = raise_read_state},
    {"write_state", .raise = raise_write_state},
    {0},
};
