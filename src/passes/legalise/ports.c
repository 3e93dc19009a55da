/* Which inputs and outputs are features of the program. Core ML drops or alters an output that is an input, a constant
 * or another output, cannot bind an input that nothing reads, and has no empty features. */
#include "passes/legalise/legalise.h"

#include <stdlib.h>

/* For each value, 1 + the first output that is it. */
static int *first_outputs(om_graph *g)
{
    int *first = calloc((size_t)om_op_count(g), sizeof *first);
    if (!first)
        om_out_of_memory(g);
    for (int i = g->outputs.count - 1; first && i >= 0; i--)
        if (g->outputs.at[i].route == OM_ROUTE_PROGRAM)
            first[g->outputs.at[i].value->id] = i + 1;
    return first;
}

static void set_route(om_port *port, om_route route, int source, om_value value)
{
    port->route = route;
    port->source = source;
    port->value = value;
}

/* This comes first, so that what only passes through is spared Core ML's limits. */
void om_route_outputs(om_graph *g, const om_target *target)
{
    int *first = first_outputs(g);
    for (int i = 0; first && i < g->outputs.count; i++) {
        om_port *port = &g->outputs.at[i];
        om_value value = port->value;
        if (om_count(value) == 0)
            set_route(port, OM_ROUTE_NONE, 0, NULL);
        else if (target->standalone)
            continue;
        else if (value->known)
            set_route(port, OM_ROUTE_CONSTANT, 0, value);
        else if (value->kind == OM_INPUT)
            set_route(port, OM_ROUTE_INPUT, value->attr->index, value);
        else if (first[value->id] - 1 < i)
            set_route(port, OM_ROUTE_OUTPUT, first[value->id] - 1, value);
    }
    free(first);
}

/* Narrowing can leave an output with no op of its own, as when it was only a cast from int64 to int32. */
static void copy_outputs(om_graph *g, const om_target *target)
{
    int *first = first_outputs(g);
    for (int i = 0; first && i < g->outputs.count; i++) {
        om_port *port = &g->outputs.at[i];
        om_value value = port->value;
        if (port->route != OM_ROUTE_PROGRAM)
            continue;
        if (value->known && !target->standalone)
            set_route(port, OM_ROUTE_CONSTANT, 0,
                      om_reshape(g, om_cast(g, value, port->type.dtype), om_type_shape(&port->type)));
        else if (value->known || value->kind == OM_INPUT || first[value->id] - 1 < i)
            port->value = om_build(g, OM_COPY, &value, 1, &(om_attrs){.index = i});
    }
    free(first);
}

void om_legalise_ports(om_graph *g, const om_target *target)
{
    copy_outputs(g, target);
    for (int i = 0; i < g->inputs.count; i++)
        set_route(&g->inputs.at[i], OM_ROUTE_NONE, 0, NULL);
    om_schedule schedule = om_schedule_create(g);
    bool reads_input = false;
    for (int i = 0; i < schedule.count; i++) {
        om_value op = schedule.at[i];
        if (op->kind == OM_INPUT)
            set_route(&g->inputs.at[op->attr->index], OM_ROUTE_PROGRAM, 0, op);
        reads_input |= op->kind == OM_INPUT;
    }
    om_schedule_free(&schedule);
    if (target->standalone && !reads_input)
        om_fail(g, OM_UNSUPPORTED,
                "no output depends on the value of an input, and Core ML needs a model to read one; "
                "compute the outputs once with `onemil run` instead");
}
