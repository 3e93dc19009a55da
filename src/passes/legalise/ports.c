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
        if (om_is_empty(value))
            set_route(port, OM_ROUTE_NONE, 0, NULL);
        else if (target->standalone || port->is_state)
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
        if (port->route != OM_ROUTE_PROGRAM || port->is_state)
            continue;
        if (value->known && !target->standalone)
            set_route(port, OM_ROUTE_CONSTANT, 0,
                      om_reshape(g, om_cast(g, value, port->type.dtype), om_port_sizes(port)));
        else if (value->known || value->kind == OM_INPUT || first[value->id] - 1 < i)
            port->value = om_build(g, OM_COPY, &value, 1, &(om_attrs){.index = i});
    }
    free(first);
}

/* The symbols that `size` is made from, unless it is an axis of a feature. */
static uint64_t missing_symbols(om_graph *g, om_size size)
{
    if (!om_varies(size))
        return 0;
    for (const om_port *port = g->inputs.at; port < OM_END(g->inputs); port++)
        for (int axis = 0; port->route == OM_ROUTE_PROGRAM && axis < om_rank(port->value); axis++)
            if (om_same(om_size_of(port->value, axis), size))
                return 0;
    uint64_t missing = om_symbol_of(size) >= 0 ? size.expr->symbols : 0;
    for (const om_term *term = size.expr->terms; term < size.expr->terms + size.expr->count && om_symbol_of(size) < 0;
         term++)
        for (int i = 0; i < term->degree; i++) {
            const om_atom *atom = term->atoms[i];
            missing |= atom->kind == OM_ATOM_SYMBOL ? missing_symbols(g, om_size_of_atom(g, atom))
                                                    : missing_symbols(g, atom->a) | missing_symbols(g, atom->b);
        }
    return missing;
}

static void keep_input_with(om_graph *g, uint64_t symbols)
{
    for (int i = 0; i < g->inputs.count && symbols; i++) {
        om_port *port = &g->inputs.at[i];
        om_sizes shape = om_port_sizes(port);
        uint64_t own = 0;
        for (int axis = 0; axis < shape.count; axis++)
            own |= om_symbol_of(shape.at[axis]) >= 0 ? shape.at[axis].expr->symbols : 0;
        if (!(own & symbols) || om_same(om_sizes_product(shape), 0))
            continue;
        om_attrs attr = {.index = i, .dtype = om_is_float(port->type.dtype) ? port->type.dtype : OM_I32};
        OM_SET_SIZES(g, &attr, shape, shape);
        set_route(port, OM_ROUTE_PROGRAM, 0, om_build(g, OM_INPUT, NULL, 0, &attr));
        symbols &= ~own;
    }
    if (symbols)
        om_fail(g, OM_UNSUPPORTED, "it needs a size that only an empty input has, and Core ML has no empty features");
}

/* An input may be needed for its shape alone. */
static void keep_inputs_for_sizes(om_graph *g, om_value op)
{
    const om_attr_def *defs = om_op_defs[op->kind].attrs;
    g->origin = op->origin;
    for (int k = 0; k < OM_MAX_ATTRS && defs[k].name; k++) {
        om_sizes sizes = defs[k].type == OM_ATTR_SIZE_LIST ? om_attr_sizes(op->attr, defs[k].offset) : (om_sizes){0};
        for (int i = 0; i < sizes.count; i++)
            keep_input_with(g, missing_symbols(g, sizes.at[i]));
    }
    g->origin = NULL;
}

void om_legalise_ports(om_graph *g, const om_target *target)
{
    copy_outputs(g, target);
    for (int i = 0; i < g->inputs.count; i++)
        if (!g->inputs.at[i].is_state)
            set_route(&g->inputs.at[i], OM_ROUTE_NONE, 0, NULL);
    om_schedule schedule = om_schedule_create(g);
    for (int i = 0; i < schedule.count; i++)
        if (schedule.at[i]->kind == OM_INPUT)
            set_route(&g->inputs.at[schedule.at[i]->attr->index], OM_ROUTE_PROGRAM, 0, schedule.at[i]);
    for (int i = 0; i < schedule.count && om_symbol_count(g); i++)
        keep_inputs_for_sizes(g, schedule.at[i]);
    om_schedule_free(&schedule);

    bool reads_input = false;
    for (const om_port *port = g->inputs.at; port < OM_END(g->inputs); port++) {
        reads_input |= port->route == OM_ROUTE_PROGRAM && !port->is_state;
        if (port->route == OM_ROUTE_PROGRAM && port->expressions && port->type.rank > OM_COREML_MAX_RANK)
            om_fail(g, OM_UNSUPPORTED, "input '%s' has %d axes, and one whose shape varies may have %d", port->name,
                    port->type.rank, OM_COREML_MAX_RANK);
    }
    if (target->standalone && !reads_input)
        om_fail(g, OM_UNSUPPORTED,
                "no output depends on the value of an input, and Core ML needs a model to read one; "
                "compute the outputs once with `onemil run` instead");
}
