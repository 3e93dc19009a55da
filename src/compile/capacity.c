#include "compile/capacity.h"

#include <string.h>

#include "compile/decoder.h"
#include "compile/proof.h"
#include "ir/build.h"
#include "ir/count.h"
#include "passes/padding/padding.h"
#include "passes/passes.h"

static om_sizes pad(const om_family *f, const om_symbolic *s, bool for_host)
{
    om_padding_options options = {for_host, .counts_all_sizes = for_host && om_witness_count(s->graph)};
    for (int k = 0; k < f->n_dims; k++) {
        if (om_is_open(&f->dims[k]))
            continue;
        om_sizes_push(&options.limited, s->dims.at[k]);
        om_push(&options.limits, om_largest(&f->dims[k]));
    }
    return om_pad_to_capacity(s->graph, &options);
}

static om_status finish(om_graph *g, om_error *error)
{
    om_forget_symbols(g);
    om_optimise(g);
    return om_graph_status(g, error);
}

/* Whoever crops an output must be able to read its size. */
static om_status check_spelled(const om_graph *g, om_error *error)
{
    for (const om_port *port = g->outputs.at; port < OM_END(g->outputs); port++)
        for (int axis = 0; port->true_sizes && axis < port->type.rank; axis++)
            if (strstr(port->true_sizes[axis], "..."))
                return om_error_set(error, OM_UNSUPPORTED, "the size of output '%s' is too intricate to record",
                                    port->name);
    return OM_OK;
}

static int first_unserved(om_graph *g, const om_domain *domain)
{
    int guard;
    int64_t found[OM_MAX_SYMBOLS];
    om_find_unserved_sizes(g, domain, &guard, found);
    return guard;
}

/* Raises the lower end of one symbol as little as gets past the guard. The hint is past it. */
static bool raise_past(om_graph *g, om_domain *domain, int symbol, int guard)
{
    double *low = &domain->symbols[symbol].low;
    int64_t refused = (int64_t)*low,
            served = OM_MIN(domain->preferred[symbol], (int64_t)domain->symbols[symbol].high / 2);
    *low = (double)OM_MAX(served, refused);
    bool helps = first_unserved(g, domain) > guard;
    while (helps && served - refused > 1) {
        int64_t middle = (served + refused) / 2;
        *low = (double)middle;
        *(first_unserved(g, domain) > guard ? &served : &refused) = middle;
    }
    *low = (double)(helps ? served : refused);
    return helps;
}

/* Nobody asks for the least size, and a strided model does odd things below some. Leaves `lower` if that is no cure. */
static void find_least_sizes(om_graph *g, om_ints *lower)
{
    om_domain domain = om_domain_of(g);
    int guard, k = 0;
    while (k < om_symbol_count(g) && (guard = first_unserved(g, &domain)) < om_guards_of(g).count) {
        uint64_t symbols = om_guards_of(g).at[guard].condition.slack.expr->symbols;
        for (k = 0; k < om_symbol_count(g) && !(symbols >> k & 1 && raise_past(g, &domain, k, guard));)
            k++;
    }
    for (int i = 0; k < om_symbol_count(g) && i < om_symbol_count(g); i++)
        om_push(lower, (int64_t)domain.symbols[i].low);
}

/* After a refusal, `*lower` is empty or has lower ends that are worth trying. */
static om_status prove_padded(const om_family *f, om_symbolic *s, om_ints *lower, om_error *error)
{
    *lower = (om_ints){0};
    OM_TRY(om_symbolic_lower(f, s, error));
    om_graph *g = s->graph;
    OM_TRY(om_compile_optimise(g, error));
    om_sizes given = pad(f, s, false);
    OM_TRY(om_graph_status(g, error));
    om_status status = om_prove_ranges(f, s, error);
    if (status == OM_UNSUPPORTED)
        find_least_sizes(g, lower);
    OM_TRY(status);
    OM_TRY(check_spelled(g, error));
    for (int i = 0; i < given.count; i++)
        if (om_size_low(given.at[i]))
            om_note_condition(g, om_condition_of(om_fixed(om_size_low(given.at[i])), OM_IS_AT_MOST, given.at[i]));
    om_note_conditions(f, s);
    for (int k = 0; k < f->n_dims; k++)
        om_push(lower, OM_MAX(om_size_low(s->dims.at[k]), 0));
    return finish(g, error);
}

static om_status try_padded(const om_family *f, om_graph **out, om_ints *lower, om_error *error)
{
    om_symbolic s = {0};
    om_status status = prove_padded(f, &s, lower, error);
    if (status != OM_OK)
        om_graph_destroy(s.graph);
    *out = status == OM_OK ? s.graph : NULL;
    return status;
}

static int count_ops(om_graph *g)
{
    om_schedule schedule = om_schedule_create(g);
    int count = 0;
    for (int i = 0; i < schedule.count; i++)
        count += !schedule.at[i]->known;
    om_schedule_free(&schedule);
    return count;
}

static void start_at(om_dim_sizes *dim, int64_t ends[2], int64_t least)
{
    ends[1] = om_largest(dim);
    ends[0] = least;
    dim->sizes = ends;
}

/* As for the cache of a decoder, which starts empty. Few other dimensions can be 0, so each is tried by itself. */
static om_status admit_zeros(om_family *f, int64_t (*ends)[2], om_graph **best, om_ints *lower, om_error *error)
{
    enum { OPS_TO_SPARE = 4 };
    for (int k = 0; k < f->n_dims; k++) {
        if (!f->dims[k].range || lower->at[k] != 1)
            continue;
        start_at(&f->dims[k], ends[k], 0);
        om_graph *g;
        om_ints least;
        om_status status = try_padded(f, &g, &least, error);
        bool better = g && !least.at[k] && count_ops(g) <= count_ops(*best) + OPS_TO_SPARE;
        om_graph_destroy(better ? *best : g);
        *best = better ? g : *best;
        *lower = better ? least : *lower;
        ends[k][0] = !better;
        if (status == OM_NO_MEMORY)
            return status;
    }
    return OM_OK;
}

om_status om_capacity_for_file(const om_family *f, om_graph **out, om_ints *lower, om_error *error)
{
    om_family widened = *f;
    int64_t ends[OM_MAX_VARYING][2];
    om_status status = try_padded(f, out, lower, error);
    if (status == OM_UNSUPPORTED && lower->count) {
        for (int k = 0; k < f->n_dims; k++)
            if (f->dims[k].range)
                start_at(&widened.dims[k], ends[k], lower->at[k]);
        status = try_padded(&widened, out, lower, error);
    }
    OM_TRY(status);
    status = admit_zeros(&widened, ends, out, lower, error);
    if (status == OM_OK)
        status = om_family_legalise(f, *out, error);
    if (status != OM_OK) {
        om_graph_destroy(*out);
        *out = NULL;
    }
    return status;
}

/* An output that is an input with rows appended, as a decoder's cache is, need bring back only those. */
static void leave_appending_to_host(om_graph *g, om_contract *contract)
{
    for (int i = 0; i < g->outputs.count; i++) {
        om_value all = g->outputs.at[i].value;
        om_value rows = om_appended_rows(g, all);
        if (!rows)
            continue;
        contract->outputs[i].appended_to = all->in[0]->attr->index;
        contract->outputs[i].axis = all->attr->axis;
        om_replace_output(&g->outputs.at[i], rows);
    }
}

static om_status check_usual(const om_family *f, const om_contract *contract, om_error *error)
{
    om_point point;
    OM_TRY(om_point_create(contract->sizes, f->usual.at, &point, error));
    const om_guard *guard = om_failed_guard(contract->sizes, point);
    bool ties_hold = om_ints_equal(om_sizes_at(point, contract->dims), f->usual);
    om_point_free(&point);
    if (guard)
        om_guard_explain(guard, error);
    else if (!ties_hold)
        om_error_format(error, OM_UNSUPPORTED, "a size of 1 is broadcast, and at other sizes it is not");
    return guard || !ties_hold ? OM_UNSUPPORTED : OM_OK;
}

static om_status pad_for_host(const om_family *f, om_symbolic *s, om_contract *contract, om_error *error)
{
    OM_TRY(om_contract_begin(f, s, contract, error));
    bool has_counts = om_witness_count(s->graph);
    if (!has_counts)
        leave_appending_to_host(s->graph, contract);
    om_sizes given = pad(f, s, true);
    OM_TRY(om_graph_status(s->graph, error));
    if (has_counts)
        OM_TRY(om_contract_take_padded_outputs(s->graph, contract, error));
    OM_TRY(om_contract_end(s->graph, given, contract, error));
    OM_TRY(check_usual(f, contract, error));
    return finish(s->graph, error);
}

/* Ordinary hints give the program that serves most. If that does not serve the call at hand, its own sizes do. */
om_status om_capacity_for_host(const om_family *f, om_graph **out, om_contract *contract, om_error *error)
{
    om_family family = *f;
    om_status status = OM_UNSUPPORTED;
    *contract = (om_contract){0};
    for (int attempt = 0; attempt < 2 && (status == OM_UNSUPPORTED || status == OM_INVALID); attempt++) {
        om_symbolic s = {0};
        family.hints_are_usual = attempt;
        om_contract_free(contract);
        status = pad_for_host(&family, &s, contract, error);
        if (status != OM_OK)
            om_graph_destroy(s.graph);
        *out = status == OM_OK ? s.graph : NULL;
    }
    return status;
}
