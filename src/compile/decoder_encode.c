/* The function that computes an encoder's keys and values, from the first step of a merged decoder. */
#include <string.h>

#include "compile/compile.h"
#include "compile/decoder_packs.h"
#include "ir/count.h"

/* By id: whether a value depends on an input for which `marks` is true. */
static bool *follow_inputs(om_graph *g, const bool *marks)
{
    om_schedule schedule = om_schedule_create(g);
    bool *depends = OM_GRAPH_NEW(g, bool, om_op_count(g));
    for (int i = 0; depends && i < schedule.count; i++) {
        om_value op = schedule.at[i];
        depends[op->id] = op->kind == OM_INPUT && marks[op->attr->index];
        for (int k = 0; k < op->n_in; k++)
            depends[op->id] |= depends[op->in[k]->id];
    }
    om_schedule_free(&schedule);
    return depends;
}

static bool reads(const om_graph *g, const om_schedule *schedule, const char *name)
{
    for (const om_port *port = g->inputs.at; port < OM_END(g->inputs); port++)
        if (strcmp(port->name, name) == 0)
            return port->value->id < schedule->id_count && schedule->uses[port->value->id];
    return true; /* under another name */
}

/* Keeps the outputs that follow from what `decode` does not read. They are its other inputs, in order. */
static void keep_encoded(om_graph *g, om_graph *decode)
{
    om_schedule used = om_schedule_create(decode);
    bool *is_read = OM_GRAPH_NEW(g, bool, g->inputs.count);
    for (int i = 0; is_read && i < g->inputs.count; i++)
        is_read[i] = reads(decode, &used, g->inputs.at[i].name);
    const bool *depends = is_read ? follow_inputs(g, is_read) : NULL;
    int kept = 0, next = 0;
    for (int i = 0; depends && i < g->outputs.count; i++) {
        om_port port = g->outputs.at[i];
        if (port.value->known || depends[port.value->id])
            continue;
        while (next < decode->inputs.count && !(om_type_equal(&decode->inputs.at[next].type, &port.type) &&
                                                reads(decode, &used, decode->inputs.at[next].name)))
            next++;
        if (next < decode->inputs.count)
            port.name = om_arena_printf(&g->arena, "%s", decode->inputs.at[next++].name);
        if (!port.name)
            om_out_of_memory(g);
        g->outputs.at[kept++] = port;
    }
    g->outputs.count = kept;
    om_decoder_build s = {g, .replacements = OM_GRAPH_NEW(g, om_value, g->inputs.count)};
    const om_port *ports = g->inputs.at;
    int count = g->inputs.count;
    memset(&g->inputs, 0, sizeof g->inputs);
    for (int i = 0; i < count && !om_failed(g); i++)
        s.replacements[i] = is_read[i] ? NULL : om_add_input(g, ports[i].name, &ports[i].type);
    om_translate(g, om_replace_input, &s);
    om_schedule_free(&used);
}

om_status om_decoder_encode(const om_decoder *d, om_graph *decode, om_graph **out, om_error *error)
{
    bool is_merged = false, has_more = false;
    for (int i = 0; i < d->model->graph.n_inputs; i++) {
        is_merged |= d->inputs[i].role == OM_ROLE_BRANCH;
        has_more |= d->inputs[i].role == OM_ROLE_PLAIN;
    }
    *out = NULL;
    if (!is_merged || !has_more)
        return OM_OK;
    OM_TRY(om_graph_create(out, error));
    om_decoder_lower(*out, d, om_fixed(0), om_fixed(1), false);
    if (om_witness_count(*out))
        om_fail(*out, OM_UNSUPPORTED, "a size comes from data in the first step; convert the decoder that has a past");
    keep_encoded(*out, decode);
    OM_TRY(om_end_decoder_graph(om_compile_optimise(*out, error), out));
    if (!(*out)->outputs.count)
        om_end_decoder_graph(OM_UNSUPPORTED, out);
    return om_graph_status(decode, error);
}
