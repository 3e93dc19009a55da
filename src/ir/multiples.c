/* What the conditions of a strided model come to: sizes that are multiples of some number always meet them. */
#include "ir/guard.h"

enum { LARGEST_FACTOR = 256 };

static uint64_t divided_symbols(om_size size)
{
    uint64_t symbols = 0;
    for (int i = 0; size.expr && i < size.expr->count; i++)
        for (int k = 0; k < size.expr->terms[i].degree; k++)
            symbols |= size.expr->terms[i].atoms[k]->kind == OM_ATOM_DIV ? size.expr->terms[i].atoms[k]->symbols : 0;
    return symbols;
}

/* Each divided symbol becomes a multiple of one in the empty graph `trial`, where the normal forms must then show that
 * all requirements hold. */
static bool meet_requirements(const om_graph *g, om_multiples multiples, om_graph *trial)
{
    om_size symbols[OM_MAX_SYMBOLS] = {{0}};
    for (int k = 0; k < om_symbol_count(g); k++) {
        int64_t step = multiples.symbols >> k & 1 ? multiples.factor : 1;
        int64_t low = ((int64_t)om_symbol(g, k)->bounds.low + step - 1) / step;
        int64_t high = (int64_t)om_symbol(g, k)->bounds.high / step;
        if (step > 1 && low >= high)
            return false;
        symbols[k] = om_add_symbol(trial, "", low, high, low);
    }
    for (int k = 0; k < om_symbol_count(g); k++)
        symbols[k] = om_size_mul(symbols[k], multiples.symbols >> k & 1 ? multiples.factor : 1);
    om_guards guards = om_guards_of(g);
    for (const om_guard *guard = guards.at; guard < OM_END(guards); guard++) {
        if (guard->kind == OM_ASSUMED)
            continue;
        om_size slack = om_substitute(guard->condition.slack, symbols);
        if (!(guard->condition.relation == OM_IS_EQUAL ? om_same(slack, 0) : om_surely_le(0, slack)))
            return false;
    }
    return !om_guards_of(trial).count;
}

om_status om_find_multiples(const om_graph *g, om_multiples *out, om_error *error)
{
    om_multiples tried = *out = (om_multiples){0};
    om_guards guards = om_guards_of(g);
    for (int i = 0; i < guards.count; i++)
        tried.symbols |= guards.at[i].kind == OM_ASSUMED ? 0 : divided_symbols(guards.at[i].condition.slack);
    for (tried.factor = 2; tried.symbols && !out->symbols && tried.factor <= LARGEST_FACTOR; tried.factor++) {
        om_graph *trial;
        OM_TRY(om_graph_create(&trial, error));
        if (meet_requirements(g, tried, trial))
            *out = tried;
        om_status status = om_graph_status(trial, error);
        om_graph_destroy(trial);
        OM_TRY(status);
    }
    return OM_OK;
}
