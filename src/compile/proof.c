#include "compile/proof.h"

#include <inttypes.h>

static om_ints ints_of(const int64_t *values, int count)
{
    om_ints list = {0};
    for (int k = 0; k < count; k++)
        om_push(&list, values[k]);
    return list;
}

static om_status refuse_sizes(const om_family *f, const om_symbolic *s, const om_guard *guard, om_ints symbols,
                              om_error *error)
{
    om_ints sizes;
    om_error cause;
    OM_TRY(om_symbolic_sizes(s, symbols, &sizes, error));
    om_guard_explain(guard, &cause);
    return om_error_set(error, OM_UNSUPPORTED, "as one program, %s, which fails at %s", cause.message,
                        om_family_spell(f, sizes).text);
}

om_status om_prove_ranges(const om_family *f, const om_symbolic *s, om_error *error)
{
    om_graph *g = s->graph;
    om_domain domain = om_domain_of(g);
    for (int k = 0; k < f->n_dims; k++)
        if (s->narrowed[k].status != OM_OK && domain.symbols[k].low == domain.symbols[k].high)
            return om_error_set(error, OM_UNSUPPORTED, "%s, so the model takes only %s=%" PRId64,
                                s->narrowed[k].message, f->dims[k].name, domain.preferred[k]);
    int guard;
    int64_t found[OM_MAX_SYMBOLS];
    om_search_result result = om_find_unserved_sizes(g, &domain, &guard, found);
    OM_TRY(om_graph_status(g, error));
    if (result == OM_SIZES_FOUND)
        return refuse_sizes(f, s, &om_guards_of(g).at[guard], ints_of(found, f->n_dims), error);
    if (result == OM_NO_SUCH_SIZES)
        return OM_OK;
    om_error cause;
    om_guard_explain(&om_guards_of(g).at[guard], &cause);
    return om_error_set(error, OM_UNSUPPORTED, "as one program, %s, and the ranges are too wide to prove that",
                        cause.message);
}

om_status om_prove_member(const om_family *f, const om_symbolic *s, om_ints member, om_error *error)
{
    om_point point;
    OM_TRY(om_point_create(s->graph, member.at, &point, error));
    const om_guard *guard = om_failed_guard(s->graph, point);
    bool agrees = om_ints_equal(om_sizes_at(point, s->dims), member);
    om_point_free(&point);
    for (int k = 0; k < f->n_dims; k++) {
        om_interval range = om_symbol(s->graph, k)->bounds;
        agrees &= om_is_tied(s, k) || ((double)member.at[k] >= range.low && (double)member.at[k] <= range.high);
    }
    if (!agrees)
        return om_error_set(error, OM_UNSUPPORTED, "at %s a size of 1 is broadcast, and at other sizes it is not",
                            om_family_spell(f, member).text);
    return guard ? refuse_sizes(f, s, guard, member, error) : OM_OK;
}

void om_note_condition(om_graph *g, om_condition condition)
{
    const char *text = om_arena_printf(&g->arena, "%s", om_condition_spell(&condition).text);
    if (!text || !OM_APPEND(&g->arena, &g->conditions, text))
        om_out_of_memory(g);
}

om_ints om_note_conditions(const om_family *f, const om_symbolic *s)
{
    om_graph *g = s->graph;
    om_domain domain = om_domain_of(g);
    om_ints excluded = {0};
    for (int i = 0, count = om_guards_of(g).count; i < count; i++) {
        om_guard guard = om_guards_of(g).at[i];
        om_condition broken = om_negated(guard.condition);
        int64_t found[OM_MAX_SYMBOLS];
        om_search_result result =
            guard.kind == OM_ASSUMED ? OM_NO_SUCH_SIZES : om_find_sizes(g, &domain, &broken, 1, i, found);
        if (result == OM_SIZES_FOUND && !excluded.count && guard.origin &&
            om_symbolic_sizes(s, ints_of(found, f->n_dims), &excluded, NULL) != OM_OK)
            om_out_of_memory(g);
        if (result != OM_NO_SUCH_SIZES)
            om_note_condition(g, guard.condition);
    }
    return excluded;
}
