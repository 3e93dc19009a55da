#include "passes/pass.h"

#include <stdlib.h>
#include <string.h>

#include "ir/print.h"

static void add_uses(om_pass *p, om_value value, int uses)
{
    if (!p->uses || value->id >= p->capacity) {
        int capacity = om_op_count(p->g) + value->id + 1;
        int *grown = realloc(p->uses, (size_t)capacity * sizeof *grown);
        if (!grown) {
            om_out_of_memory(p->g);
            return;
        }
        memset(grown + p->capacity, 0, (size_t)(capacity - p->capacity) * sizeof *grown);
        p->uses = grown;
        p->capacity = capacity;
    }
    p->uses[value->id] += uses;
}

int om_use_count(const om_pass *p, om_value value)
{
    return value->id < p->capacity ? p->uses[value->id] : 0;
}

bool om_has_one_use(const om_pass *p, om_value value)
{
    return om_use_count(p, value) <= 1;
}

static bool translate_all(om_pass *p, om_translation *translate, const om_schedule *schedule, om_value *replacements,
                          om_value *in)
{
    om_graph *g = p->g;
    bool changed = false;
    for (int i = 0; i < schedule->count && !om_failed(g); i++) {
        om_value op = schedule->at[i];
        om_value result = op;
        if (!om_is_leaf(op)) {
            for (int k = 0; k < op->n_in; k++)
                in[k] = replacements[op->in[k]->id];
            g->origin = op->origin;
            result = translate(p, op, in);
        }
        replacements[op->id] = result;
        add_uses(p, result, schedule->uses[op->id]);
        changed |= result != op;
    }
    g->origin = NULL;
    return changed && !om_failed(g);
}

bool om_translate(om_graph *g, om_translation *translate, const void *context)
{
    om_schedule schedule = om_schedule_create(g);
    int widest = OM_MAX_OPERANDS;
    for (int i = 0; i < schedule.count; i++)
        widest = OM_MAX(widest, schedule.at[i]->n_in);
    om_value *replacements = calloc((size_t)schedule.id_count + (size_t)widest, sizeof(om_value));
    om_pass p = {.g = g, .context = context};
    if (!replacements)
        om_out_of_memory(g);
    bool changed =
        replacements && translate_all(&p, translate, &schedule, replacements, replacements + schedule.id_count);
    for (int i = 0; changed && i < g->outputs.count; i++)
        if (g->outputs.at[i].route == OM_ROUTE_PROGRAM)
            g->outputs.at[i].value = replacements[g->outputs.at[i].value->id];
    free(p.uses);
    free(replacements);
    om_schedule_free(&schedule);
    return changed;
}

typedef struct {
    const om_named_rule *rules;
    const void *context;
    uint32_t *applied; /* a bit for each rule that has changed something */
} rule_set;

static om_value apply_rules(om_pass *p, om_value op, om_value *in)
{
    const rule_set *set = p->context;
    om_pass inner = *p;
    inner.context = set->context;
    om_value result = om_rebuild(p->g, op, in);
    for (int i = 0; set->rules[i].apply && !om_is_leaf(result); i++) {
        om_value rewritten = set->rules[i].apply(&inner, result);
        *set->applied |= (uint32_t)(rewritten && rewritten != result) << i;
        result = rewritten ? rewritten : result;
    }
    if (result != op &&
        (om_dtype_of(result) != om_dtype_of(op) || !om_require_all_eq(om_sizes_of(result), om_sizes_of(op))))
        return om_fail(p->g, OM_INTERNAL, "a rewrite of %s changed its type; please report this",
                       om_op_defs[op->kind].name);
    return result;
}

bool om_rewrite(om_graph *g, const om_named_rule *rules, const void *context)
{
    uint32_t applied = 0;
    bool changed = om_translate(g, apply_rules, &(rule_set){rules, context, &applied});
    for (int i = 0; rules[i].apply; i++)
        if (applied >> i & 1)
            om_graph_dump(g, rules[i].name);
    return changed;
}

om_value om_with_operand(om_graph *g, om_value op, int index, om_value operand)
{
    om_value in[OM_MAX_OPERANDS];
    memcpy(in, op->in, (size_t)op->n_in * sizeof(om_value));
    in[index] = operand;
    return om_rebuild(g, op, in);
}
