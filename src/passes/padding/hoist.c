/* Masks, positions and tables depend on sizes alone. With those computed by the host, a program has only the work that
 * suits the Neural Engine. */
#include "passes/padding/padding.h"
#include "passes/pass.h"

typedef struct {
    bool *reads_data;       /* by id */
    om_value *replacements; /* by id: the input that stands for a value */
    om_hoisted *hoisted;
} hoisting;

/* A broadcast stays in the program, so that less crosses into it. */
static om_value as_input(om_graph *g, const hoisting *h, om_value value)
{
    if (om_is_broadcast(value) && !value->in[0]->known) {
        om_value source = as_input(g, h, value->in[0]);
        return om_rebuild(g, value, &source);
    }
    if (!h->replacements[value->id] && value->kind != OM_INPUT) {
        const char *name = om_arena_printf(&g->arena, "from_sizes_%d", h->hoisted->count);
        h->replacements[value->id] = name ? om_add_input(g, name, &value->type) : om_out_of_memory(g);
        h->hoisted->at[h->hoisted->count++] = value;
    }
    return value->kind == OM_INPUT ? value : h->replacements[value->id];
}

static om_value cut(om_pass *p, om_value op, om_value *in)
{
    const hoisting *h = p->context;
    if (!h->reads_data[op->id])
        return op;
    for (int i = 0; i < op->n_in; i++)
        if (!op->in[i]->known && !h->reads_data[op->in[i]->id])
            in[i] = as_input(p->g, h, op->in[i]);
    return om_rebuild(p->g, op, in);
}

om_hoisted om_hoist_sizes(om_graph *g, int first_size)
{
    om_schedule schedule = om_schedule_create(g);
    om_hoisted hoisted = {OM_GRAPH_NEW(g, om_value, schedule.count)};
    hoisting h = {OM_GRAPH_NEW(g, bool, schedule.id_count), OM_GRAPH_NEW(g, om_value, schedule.id_count), &hoisted};
    for (int i = 0; i < schedule.count && !om_failed(g); i++) {
        om_value op = schedule.at[i];
        h.reads_data[op->id] = op->kind == OM_RANDOM || (op->kind == OM_INPUT && op->attr->index < first_size);
        for (int k = 0; k < op->n_in && !op->known; k++)
            h.reads_data[op->id] |= h.reads_data[op->in[k]->id];
    }
    bool *is_hoisted = OM_GRAPH_NEW(g, bool, g->outputs.count);
    for (int i = 0; i < g->outputs.count && !om_failed(g); i++)
        is_hoisted[i] = !g->outputs.at[i].value->known && !h.reads_data[g->outputs.at[i].value->id];
    if (!om_failed(g))
        om_translate(g, cut, &h);
    for (int i = 0; i < g->outputs.count && !om_failed(g); i++)
        if (is_hoisted[i])
            g->outputs.at[i].value = as_input(g, &h, g->outputs.at[i].value);
    om_schedule_free(&schedule);
    return hoisted;
}
