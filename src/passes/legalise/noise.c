/* Core ML's random ops run on the CPU alone, and nothing could check what follows from them. So noise is an input. */
#include "passes/legalise/legalise.h"

static om_value as_input(om_pass *p, om_value op, om_value *in)
{
    om_graph *g = p->g;
    if (op->kind != OM_RANDOM)
        return om_rebuild(g, op, in);
    if (om_count_states(g))
        return om_fail(g, OM_UNSUPPORTED,
                       "a program with state takes no noise; sample in the app, or use --decoder stateless");
    om_sizes sizes = om_sizes_of(op);
    om_ints room = {0};
    for (int axis = 0; axis < sizes.count; axis++)
        om_push(&room, om_size_high(sizes.at[axis]));
    om_type type = om_type_make(OM_F32, room);
    om_value input = om_add_input(g, om_unused_port_name(g, "noise"), &type);
    if (om_failed(g))
        return input;
    om_port *port = &g->inputs.at[g->inputs.count - 1];
    port->hidden = true;
    port->role = op->attr->mode == OM_STANDARD_NORMAL ? OM_HOLDS_NORMAL_NOISE : OM_HOLDS_UNIFORM_NOISE;
    port->draw = op->attr->index;
    return om_slice(g, input, om_sizes_fill(sizes.count, 0), sizes, om_ints_fill(sizes.count, 1));
}

void om_feed_noise(om_graph *g)
{
    om_translate(g, as_input, NULL);
}
