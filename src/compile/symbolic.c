#include "compile/symbolic.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "lower/lower.h"

enum { MOST_ATTEMPTS = 64, ROUNDEST = 64, MOST_SHRINKS = 3 };

/* What the next attempt starts from. */
typedef struct {
    const om_family *family;
    om_symbolic *latest; /* its `dims` are the ties */
    om_domain domain;    /* the hints are its preferred sizes */
    om_error failure;    /* of the latest lowering */
    int shrunk;
} solver;

static bool is_taken(const om_domain *domain, int count, int64_t hint)
{
    for (int k = 0; k < count; k++)
        if (domain->preferred[k] == hint)
            return true;
    return false;
}

/* Lowering takes the branches that the hints take, so they should be ordinary: not 1, unlike each other, and round,
 * since a strided model may take no others. Which they are never decides whether a result is right. */
static int64_t choose_hint(const om_domain *domain, int dim)
{
    int64_t high = (int64_t)domain->symbols[dim].high;
    int64_t low = OM_MIN(OM_MAX((int64_t)domain->symbols[dim].low, 2), high);
    for (int64_t step = ROUNDEST; step; step /= 2)
        for (int64_t hint = (low + step - 1) / step * step; hint <= high; hint += step)
            if (!is_taken(domain, dim, hint))
                return hint;
    return high;
}

/* A name that om_size_parse reads as one word, and that no earlier symbol has. */
static const char *symbol_name(om_graph *g, const char *name)
{
    char *word = om_arena_printf(&g->arena, "%s%s", isalpha((unsigned char)*name) ? "" : "_", name);
    for (char *c = word; c && *c; c++)
        *c = *c > 0 && isalnum((unsigned char)*c) ? *c : '_';
    for (int k = 0; word && k < om_symbol_count(g); k++) {
        if (strcmp(om_symbol(g, k)->name, word) == 0) {
            word = om_arena_printf(&g->arena, "%s_", word);
            k = -1;
        }
    }
    if (!word)
        om_out_of_memory(g);
    return word ? word : "";
}

/* A tied dimension keeps its own range too. */
static void require_ranges(om_graph *g, const om_family *f, om_sizes dims)
{
    for (int k = 0; k < f->n_dims; k++) {
        const om_dim_sizes *dim = &f->dims[k];
        bool fits = om_require_le(om_is_open(dim) ? 0 : om_smallest(dim), dims.at[k]);
        if (!fits || (!om_is_open(dim) && !om_require_le(dims.at[k], om_largest(dim))))
            om_fail(g, OM_INVALID, "the model takes only %s = %s, which its range does not allow", dim->name,
                    om_size_spell(dims.at[k]).text);
    }
}

static void lower_with(om_graph *g, const om_family *f, om_sizes dims)
{
    om_sizes *shapes = OM_GRAPH_NEW(g, om_sizes, f->model->graph.n_inputs);
    for (int i = 0; shapes && i < f->model->graph.n_inputs; i++)
        shapes[i] = om_family_shape(f, dims, i);
    require_ranges(g, f, dims);
    if (!om_failed(g))
        om_lower_sized(g, f->model, f->inputs, shapes);
}

/* Replaces the latest graph. A failure to lower moves to the solver, so that the graph's sizes can still be used. */
static om_status attempt(solver *s, om_error *error)
{
    const om_family *f = s->family;
    om_symbolic *latest = s->latest;
    om_graph *g;
    OM_TRY(om_graph_create(&g, error));
    om_sizes symbols = {0};
    for (int k = 0; k < f->n_dims; k++)
        om_sizes_push(&symbols, om_add_symbol(g, symbol_name(g, f->dims[k].name), (int64_t)s->domain.symbols[k].low,
                                              (int64_t)s->domain.symbols[k].high, s->domain.preferred[k]));
    for (int k = 0; latest->graph && k < f->n_dims; k++)
        latest->dims.at[k] = om_substitute(latest->dims.at[k], symbols.at);
    latest->dims = latest->graph ? latest->dims : symbols;
    om_graph_destroy(latest->graph);
    latest->graph = g;
    lower_with(g, f, latest->dims);
    s->failure = g->error;
    if (s->failure.status != OM_NO_MEMORY)
        g->error = (om_error){0};
    return om_graph_status(g, error);
}

static void tie(solver *s, int dim, om_size size)
{
    om_sizes replacements = s->latest->dims;
    replacements.at[dim] = size;
    for (int k = 0; k < replacements.count; k++)
        s->latest->dims.at[k] = om_substitute(s->latest->dims.at[k], replacements.at);
}

static bool only_adds(om_size size)
{
    for (int i = 0; size.expr && i < size.expr->count; i++)
        if (size.expr->terms[i].coefficient < 0)
            return false;
    return true;
}

/* Of the dimensions that an equality could define, an open one comes first, and then a sum of the others. */
static bool tie_by(solver *s, om_size zero)
{
    int best = -1, best_rank = 0;
    om_size best_size;
    for (int k = 0; k < s->family->n_dims; k++) {
        bool open = om_is_open(&s->family->dims[k]);
        om_size size;
        if (!(zero.expr->symbols >> k & 1) || !om_solve_for(s->latest->graph, zero, k, &size) ||
            (!open && !om_varies(size)))
            continue;
        int rank = 2 * open + only_adds(size);
        if (rank >= best_rank) {
            best = k;
            best_rank = rank;
            best_size = size;
        }
    }
    if (best >= 0)
        tie(s, best, best_size);
    return best >= 0;
}

static bool tie_by_guards(solver *s)
{
    for (int i = 0; i < om_guards_of(s->latest->graph).count; i++) {
        om_guard guard = om_guards_of(s->latest->graph).at[i];
        if (guard.kind != OM_ASSUMED && guard.condition.relation == OM_IS_EQUAL && tie_by(s, guard.condition.slack))
            return true;
    }
    return false;
}

static int first_open_dim(const solver *s)
{
    for (int k = 0; k < s->family->n_dims; k++)
        if (om_is_open(&s->family->dims[k]) && !om_is_tied(s->latest, k))
            return k;
    return -1;
}

static bool find_dim(void *context, const char *name, size_t length, om_size *out)
{
    const solver *s = context;
    const om_onnx_model *model = s->family->model;
    for (int i = 0; i < model->graph.n_inputs; i++) {
        const om_onnx_value *input = &model->values.at[model->graph.inputs[i]];
        om_sizes shape = om_family_shape(s->family, s->latest->dims, i);
        for (int axis = 0; axis < shape.count && shape.count == input->rank; axis++) {
            *out = shape.at[axis];
            if (strlen(input->dim_name[axis]) == length && memcmp(input->dim_name[axis], name, length) == 0)
                return true;
        }
    }
    return false;
}

static bool is_free_of(om_size size, int dim)
{
    return !size.expr || !(size.expr->symbols >> dim & 1);
}

/* The length that the model reads of a dimension, as it does a mask that may be longer than its keys. */
static bool find_cut(om_graph *g, int dim, om_size *out)
{
    om_guards guards = om_guards_of(g);
    for (const om_guard *guard = guards.at; guard < OM_END(guards); guard++) {
        const om_expr *slack = guard->condition.slack.expr;
        if (guard->kind == OM_REQUIRED && slack->symbols >> dim & 1 &&
            om_solve_for(g, guard->condition.slack, dim, out) && om_varies(*out) && only_adds(*out))
            return true;
        for (int i = 0; guard->kind != OM_ASSUMED && i < slack->count; i++) {
            const om_atom *atom = slack->terms[i].degree ? slack->terms[i].atoms[0] : NULL;
            if (!atom || atom->kind != OM_ATOM_MIN || (om_symbol_of(atom->a) != dim && om_symbol_of(atom->b) != dim))
                continue;
            *out = om_symbol_of(atom->a) == dim ? atom->b : atom->a;
            if (is_free_of(*out, dim) && om_same(om_simpler(guard->condition.a, guard->condition.b), *out))
                return true;
        }
    }
    return false;
}

static bool find_usual(om_graph *g, int dim, om_size *out)
{
    om_sizes zeros = om_usually_zero(g);
    for (int i = 0; i < zeros.count; i++)
        if (!is_free_of(zeros.at[i], dim) && om_solve_for(g, zeros.at[i], dim, out) && only_adds(*out))
            return true;
    return false;
}

/* For an open dimension that the model leaves some freedom. Its name comes last, since exporters call a mask
 * "past_sequence_length + 1" however many tokens are new. */
static bool tie_by_convention(solver *s)
{
    for (int k = 0; k < s->family->n_dims; k++) {
        om_size size;
        if (!om_is_open(&s->family->dims[k]) || om_is_tied(s->latest, k))
            continue;
        if (find_usual(s->latest->graph, k, &size) || find_cut(s->latest->graph, k, &size) ||
            (om_size_parse(s->family->dims[k].name, find_dim, s, &size) && is_free_of(size, k))) {
            tie(s, k, size);
            return true;
        }
    }
    return false;
}

/* After a failure to lower: moves the hints to sizes that meet the demands so far, if they did not. */
static bool move_hints(solver *s)
{
    om_graph *g = s->latest->graph;
    int64_t found[OM_MAX_SYMBOLS];
    size_t size = (size_t)s->family->n_dims * sizeof *found;
    if (om_find_sizes(g, &s->domain, NULL, 0, om_guards_of(g).count, found) != OM_SIZES_FOUND ||
        memcmp(found, s->domain.preferred, size) == 0)
        return false;
    memcpy(s->domain.preferred, found, size);
    return true;
}

/* Several round hints together can make a tensor too large. */
static bool shrink_hints(solver *s)
{
    bool changed = false;
    for (int k = 0; k < s->family->n_dims && s->failure.status == OM_UNSUPPORTED && !s->family->hints_are_usual; k++) {
        int64_t half = s->domain.preferred[k] / 2;
        if (s->shrunk < MOST_SHRINKS && half >= 2 && (double)half >= s->domain.symbols[k].low) {
            s->domain.preferred[k] = half;
            changed = true;
        }
    }
    s->shrunk++;
    return changed;
}

static bool may_take(om_graph *g, om_domain domain, int dim, om_interval sizes, int n_guards)
{
    int64_t found[OM_MAX_SYMBOLS];
    domain.symbols[dim] = sizes;
    return om_find_sizes(g, &domain, NULL, 0, n_guards, found) != OM_NO_SUCH_SIZES;
}

/* The size nearest to `end` that the first guards allow. They allow the hint. */
static int64_t find_end(const solver *s, int dim, int64_t end, int n_guards)
{
    int64_t allowed = s->domain.preferred[dim];
    int64_t refused = end + (end < allowed ? -1 : 1);
    for (int64_t next = end; llabs(refused - allowed) > 1; next = (refused + allowed) / 2) {
        om_interval between = {(double)OM_MIN(end, next), (double)OM_MAX(end, next)};
        *(may_take(s->latest->graph, s->domain, dim, between, n_guards) ? &allowed : &refused) = next;
    }
    return allowed;
}

static void move_end(solver *s, int dim, double *end, int n_guards)
{
    om_graph *g = s->latest->graph;
    om_interval old = {*end, *end};
    double allowed = (double)find_end(s, dim, (int64_t)*end, n_guards);
    if (allowed == *end)
        return;
    int culprit = 0;
    while (culprit + 1 < n_guards && may_take(g, s->domain, dim, old, culprit + 1))
        culprit++;
    om_guard_explain(&om_guards_of(g).at[culprit], &s->latest->narrowed[dim]);
    *end = allowed;
}

static bool narrow(solver *s, int n_guards)
{
    bool changed = false;
    for (int k = 0; k < s->family->n_dims && n_guards; k++) {
        om_interval *range = &s->domain.symbols[k];
        om_interval before = *range;
        if (om_is_tied(s->latest, k))
            continue;
        move_end(s, k, &range->low, n_guards);
        move_end(s, k, &range->high, n_guards);
        changed |= range->low != before.low || range->high != before.high;
    }
    return changed;
}

/* Whether another attempt is worth making. */
static bool learn(solver *s)
{
    om_graph *g = s->latest->graph;
    if (tie_by_guards(s))
        return true;
    if (s->failure.status != OM_OK)
        return tie_by_convention(s) || move_hints(s) || shrink_hints(s);
    if (first_open_dim(s) >= 0)
        return tie_by_convention(s);
    int trusted;
    int64_t found[OM_MAX_SYMBOLS];
    om_find_unserved_sizes(g, &s->domain, &trusted, found);
    return narrow(s, trusted);
}

/* A failure at the hints does not show that the model is broken, if lowering had assumed what other sizes do not bear
 * out. */
static om_status report_failure(solver *s, om_error *error)
{
    om_graph *g = s->latest->graph;
    int guard;
    int64_t found[OM_MAX_SYMBOLS];
    if (s->failure.status != OM_INVALID || om_find_unserved_sizes(g, &s->domain, &guard, found) != OM_SIZES_FOUND ||
        om_guards_of(g).at[guard].kind != OM_ASSUMED)
        return om_error_set(error, s->failure.status, "%s", s->failure.message);
    om_error cause;
    om_guard_explain(&om_guards_of(g).at[guard], &cause);
    return om_error_set(error, OM_UNSUPPORTED, "as one program, %s, and then fails: %s", cause.message,
                        s->failure.message);
}

static om_status solve(solver *s, om_error *error)
{
    OM_TRY(attempt(s, error));
    for (int attempts = 1; attempts < MOST_ATTEMPTS && learn(s); attempts++)
        OM_TRY(attempt(s, error));
    OM_TRY(om_graph_status(s->latest->graph, error));
    if (s->failure.status != OM_OK)
        return report_failure(s, error);
    int open = first_open_dim(s);
    if (open >= 0)
        return om_error_set(error, OM_UNSUPPORTED, "nothing ties '%s' to the other dimensions; give it a size",
                            s->family->dims[open].name);
    return OM_OK;
}

om_status om_symbolic_lower(const om_family *f, om_symbolic *out, om_error *error)
{
    *out = (om_symbolic){0};
    solver s = {f, out};
    for (int k = 0; k < f->n_dims; k++) {
        const om_dim_sizes *dim = &f->dims[k];
        s.domain.symbols[k] = om_is_open(dim) ? (om_interval){1, OM_MAX_EXACT_INTEGER}
                                              : (om_interval){(double)om_smallest(dim), (double)om_largest(dim)};
        s.domain.preferred[k] = f->hints_are_usual ? f->usual.at[k] : choose_hint(&s.domain, k);
    }
    om_status status = solve(&s, error);
    if (status != OM_OK) {
        om_graph_destroy(out->graph);
        out->graph = NULL;
    }
    return status;
}

om_status om_symbolic_sizes(const om_symbolic *s, om_ints symbols, om_ints *out, om_error *error)
{
    om_point point;
    OM_TRY(om_point_create(s->graph, symbols.at, &point, error));
    *out = om_sizes_at(point, s->dims);
    om_point_free(&point);
    return OM_OK;
}

om_status om_symbolic_nearest(const om_symbolic *s, om_ints wanted, om_ints *out, om_error *error)
{
    om_domain domain = om_domain_of(s->graph);
    om_domain near = domain;
    int64_t found[OM_MAX_SYMBOLS];
    size_t size = (size_t)wanted.count * sizeof *found;
    memcpy(near.preferred, wanted.at, size);
    bool settled = om_find_sizes(s->graph, &near, NULL, 0, om_guards_of(s->graph).count, found) == OM_SIZES_FOUND;
    OM_TRY(om_graph_status(s->graph, error));
    memcpy(wanted.at, settled ? found : domain.preferred, size);
    return om_symbolic_sizes(s, wanted, out, error);
}

void om_guard_explain(const om_guard *guard, om_error *out)
{
    const om_origin *node = guard->origin;
    om_spelling condition = om_condition_describe(&guard->condition);
    const char *because = guard->reason ? ", since " : "";
    const char *reason = guard->reason ? guard->reason : "";
    if (node)
        om_error_format(out, OM_UNSUPPORTED, "%s '%.200s' needs %s%s%s", node->op_type, node->name, condition.text,
                        because, reason);
    else
        om_error_format(out, OM_UNSUPPORTED, "the inputs need %s%s%s", condition.text, because, reason);
}
