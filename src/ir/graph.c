/* A graph's life, its first error, and its ports. */
#include "ir/internal.h"

#include <stdlib.h>
#include <string.h>

om_status om_graph_create(om_graph **out, om_error *error)
{
    static const om_attrs no_attrs;
    static const int64_t zero;
    om_graph *g = calloc(1, sizeof *g);
    *out = NULL;
    if (!g)
        return om_no_memory(error);
    struct om_graph_state *state = g->state = OM_NEW(&g->arena, struct om_graph_state, 1);
    if (!state || !OM_APPEND(&g->arena, &state->ops, &state->placeholder.op)) {
        om_graph_destroy(g);
        return om_no_memory(error);
    }
    om_type type = {.dtype = OM_F32};
    state->placeholder_weight = (om_weight){.type = type, .data = &zero};
    state->placeholder.data = &zero;
    state->placeholder.op =
        (om_op){.kind = OM_CONST, .known = true, .type = type, .attr = &no_attrs, .weight = &state->placeholder_weight};
    *out = g;
    return OM_OK;
}

void om_graph_destroy(om_graph *g)
{
    if (!g)
        return;
    if (g->state) {
        om_scratch_free(&g->state->scratch);
        for (int i = 0; i < g->state->forced.count; i++)
            free(g->state->forced.at[i]);
    }
    om_arena_free(&g->arena);
    free(g);
}

int om_op_count(const om_graph *g)
{
    return g->state->ops.count;
}

om_value om_op_by_id(const om_graph *g, int id)
{
    return g->state->ops.at[id];
}

om_value om_fail(om_graph *g, om_status status, const char *format, ...)
{
    if (!om_failed(g)) {
        va_list args;
        va_start(args, format);
        om_error_vformat(&g->error, status, format, args);
        va_end(args);
        if (g->origin)
            om_error_prefix(&g->error, "%s '%s'", g->origin->op_type, g->origin->name);
    }
    return om_placeholder(g);
}

om_value om_out_of_memory(om_graph *g)
{
    if (!om_failed(g))
        (void)om_no_memory(&g->error);
    return om_placeholder(g);
}

om_status om_graph_status(const om_graph *g, om_error *error)
{
    if (om_failed(g) && error)
        *error = g->error;
    return g->error.status;
}

void *om_graph_alloc(om_graph *g, int64_t count, size_t size)
{
    void *memory = om_failed(g) ? NULL : om_arena_alloc(&g->arena, (size_t)count, size);
    if (!memory)
        om_out_of_memory(g);
    return memory;
}

static const char *copy_name(om_graph *g, const char *name)
{
    const char *copy = om_arena_string(&g->arena, name, strlen(name));
    if (!copy)
        om_out_of_memory(g);
    return copy ? copy : "";
}

void om_set_origin(om_graph *g, const char *op_type, const char *name, int index)
{
    om_origin *origin = OM_GRAPH_NEW(g, om_origin, 1);
    if (origin)
        *origin = (om_origin){copy_name(g, op_type), copy_name(g, name), index};
    g->origin = origin;
}

om_value om_find_op(const om_graph *g, om_digest digest)
{
    int id = om_map_get(&g->state->by_digest, &digest, sizeof digest);
    return id < 0 ? NULL : g->state->ops.at[id];
}

om_value om_add_op(om_graph *g, const om_op *op)
{
    struct om_graph_state *state = g->state;
    om_cell *cell = OM_GRAPH_NEW(g, om_cell, 1);
    if (!cell)
        return om_placeholder(g);
    cell->op = *op;
    cell->op.id = state->ops.count;
    cell->op.origin = g->origin;
    cell->sources = op->known ? om_count_sources(op) : 0;
    if (!OM_APPEND(&g->arena, &state->ops, &cell->op) ||
        !om_map_put(&g->arena, &state->by_digest, &cell->op.digest, sizeof cell->op.digest, cell->op.id))
        return om_out_of_memory(g);
    return &cell->op;
}

static om_port port_of(om_graph *g, const char *name, om_value value)
{
    return (om_port){
        .name = copy_name(g, name), .type = value->type, .expressions = value->expressions, .value = value};
}

om_value om_add_sized_input(om_graph *g, const char *name, om_dtype dtype, om_sizes shape)
{
    om_error cause;
    om_type type = om_type_make(dtype, om_hints(shape));
    if (om_type_check(&type, &cause) != OM_OK)
        om_fail(g, cause.status, "input '%s': %s", name, cause.message);
    om_attrs attr = {.dtype = dtype, .index = g->inputs.count};
    OM_SET_SIZES(g, &attr, shape, shape);
    om_value input = om_build(g, OM_INPUT, NULL, 0, &attr);
    if (!OM_APPEND(&g->arena, &g->inputs, port_of(g, name, input)))
        return om_out_of_memory(g);
    return om_is_empty(input) ? om_nothing_like(g, input) : input;
}

om_value om_add_input(om_graph *g, const char *name, const om_type *type)
{
    om_error cause;
    if (om_type_check(type, &cause) != OM_OK)
        om_fail(g, cause.status, "input '%s': %s", name, cause.message);
    return om_add_sized_input(g, name, type->dtype, om_failed(g) ? (om_sizes){0} : om_fixed_sizes(om_type_shape(type)));
}

void om_add_output(om_graph *g, const char *name, om_value value)
{
    if (!OM_APPEND(&g->arena, &g->outputs, port_of(g, name, value)))
        om_out_of_memory(g);
}

om_value om_add_state(om_graph *g, const char *name, const om_type *type)
{
    om_value contents = om_add_input(g, name, type);
    if (!om_failed(g))
        g->inputs.at[g->inputs.count - 1].is_state = true;
    return contents;
}

static int count_states(const om_port *ports, int count)
{
    int n = 0;
    while (n < count && ports[count - 1 - n].is_state)
        n++;
    return n;
}

void om_add_state_output(om_graph *g, om_value contents)
{
    int left = count_states(g->inputs.at, g->inputs.count) - om_count_states(g);
    if (left <= 0)
        om_fail(g, OM_INTERNAL, "a state has no input; please report this");
    if (om_failed(g))
        return;
    om_add_output(g, g->inputs.at[g->inputs.count - left].name, contents);
    if (!om_failed(g))
        g->outputs.at[g->outputs.count - 1].is_state = true;
}

int om_count_states(const om_graph *g)
{
    return count_states(g->outputs.at, g->outputs.count);
}

om_port *om_state_input(const om_graph *g, const om_port *output)
{
    return &g->inputs.at[g->inputs.count - (OM_END(g->outputs) - output)];
}

void om_replace_output(om_port *output, om_value value)
{
    output->value = value;
    output->type = value->type;
    output->expressions = value->expressions;
}

void om_add_hidden_output(om_graph *g, const char *name, om_value value)
{
    om_add_output(g, name, value);
    if (!om_failed(g))
        g->outputs.at[g->outputs.count - 1].hidden = true;
}

static om_digest add_ports(om_digest digest, const om_port *ports, int count)
{
    digest = om_digest_add(digest, &count, sizeof count);
    for (const om_port *port = ports; count--; port++) {
        int crossing[] = {(int)port->route, port->source};
        digest = om_digest_add(digest, crossing, sizeof crossing);
        digest = om_digest_add_string(digest, port->name);
        digest = om_digest_add_string(digest, port->feature ? port->feature : "");
        if (port->expressions)
            digest =
                om_digest_add_sizes(om_digest_add_string(digest, om_dtype_name(port->type.dtype)), om_port_sizes(port));
        else
            digest = om_digest_add_string(digest, om_type_spell(&port->type).text);
        if (port->is_state || port->below)
            digest = om_digest_add(digest, (int64_t[]){port->is_state, port->below}, 2 * sizeof(int64_t));
        if (port->value)
            digest = om_digest_add(digest, &port->value->digest, sizeof port->value->digest);
    }
    return digest;
}

om_digest om_graph_digest(const om_graph *g)
{
    om_digest inputs = add_ports((om_digest){0}, g->inputs.at, g->inputs.count);
    return add_ports(inputs, g->outputs.at, g->outputs.count);
}

bool om_names_a_port(const om_graph *g, const char *name)
{
    for (int i = 0; i < g->inputs.count + g->outputs.count; i++)
        if (strcmp((i < g->inputs.count ? &g->inputs.at[i] : &g->outputs.at[i - g->inputs.count])->name, name) == 0)
            return true;
    return false;
}

const char *om_unused_port_name(om_graph *g, const char *stem)
{
    const char *name = om_arena_printf(&g->arena, "%s", stem);
    for (int number = 2; name && om_names_a_port(g, name); number++)
        name = om_arena_printf(&g->arena, "%s_%d", stem, number);
    if (!name)
        om_out_of_memory(g);
    return name ? name : "";
}
