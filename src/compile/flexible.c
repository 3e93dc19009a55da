#include "compile/flexible.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "compile/proof.h"

static om_status build(const om_family *f, om_symbolic *s, om_error *error)
{
    for (const om_dim_sizes *dim = f->dims; dim < f->dims + f->n_dims; dim++)
        if (!om_is_open(dim) && !om_smallest(dim))
            return om_error_set(error, OM_UNSUPPORTED, "'%s' may be 0, and Core ML has no empty tensors", dim->name);
    OM_TRY(om_symbolic_lower(f, s, error));
    OM_TRY(om_compile_optimise(s->graph, error));
    OM_TRY(om_compile_counts(s->graph, error));
    return om_family_legalise(f, s->graph, error);
}

static om_ints input_shape(const om_family *f, om_ints sizes, int input)
{
    return om_pin_all(om_family_shape(f, om_fixed_sizes(sizes), input));
}

static om_status describe_inputs(const om_family *f, const om_members *members, om_flexible_program *p, om_error *error)
{
    om_graph *g = p->symbolic.graph;
    for (int k = 0; k < f->n_dims; k++) {
        const om_dim_sizes *dim = &f->dims[k];
        om_push(&p->lower, OM_MAX(om_size_low(p->symbolic.dims.at[k]), om_is_open(dim) ? 1 : om_smallest(dim)));
        om_push(&p->upper, OM_MIN(om_size_high(p->symbolic.dims.at[k]), om_is_open(dim) ? INT32_MAX : om_largest(dim)));
    }
    om_ints usual = members ? members->taken.at[0] : (om_ints){0};
    if (!members)
        OM_TRY(om_symbolic_nearest(&p->symbolic, f->usual, &usual, error));
    int count = members ? members->taken.count : 0;
    om_shape_set *sets = OM_GRAPH_NEW(g, om_shape_set, f->model->graph.n_inputs);
    for (int i = 0; sets && i < f->model->graph.n_inputs; i++) {
        om_ints *shapes = OM_GRAPH_NEW(g, om_ints, count);
        for (int k = 0; shapes && k < count; k++)
            shapes[k] = input_shape(f, members->taken.at[k], i);
        sets[i] = (om_shape_set){input_shape(f, usual, i), count, shapes};
        sets[i].lower = count ? sets[i].lower : input_shape(f, p->lower, i);
        sets[i].upper = count ? sets[i].upper : input_shape(f, p->upper, i);
    }
    p->shapes = sets;
    return om_graph_status(g, error);
}

static om_status compile(const om_family *f, const om_members *members, om_flexible_program *p, om_error *error)
{
    OM_TRY(build(f, &p->symbolic, error));
    /* Writing may add guards, so this rehearsal comes before the proof. */
    p->computes_sizes = om_coreml_computes_sizes(p->symbolic.graph, &f->recipe.target, &p->computer);
    OM_TRY(om_graph_status(p->symbolic.graph, error));
    for (int i = 0; members && i < members->taken.count; i++)
        OM_TRY(om_prove_member(f, &p->symbolic, members->taken.at[i], error));
    if (!members) {
        OM_TRY(om_prove_ranges(f, &p->symbolic, error));
        p->excluded = om_note_conditions(f, &p->symbolic);
    }
    return describe_inputs(f, members, p, error);
}

om_status om_flexible_compile(const om_family *f, const om_members *members, om_flexible_program *out, om_error *error)
{
    *out = (om_flexible_program){0};
    om_status status = compile(f, members, out, error);
    if (status != OM_OK) {
        om_graph_destroy(out->symbolic.graph);
        out->symbolic.graph = NULL;
    }
    return status;
}

static bool serves(om_graph *g, const om_domain *domain)
{
    int guard;
    int64_t found[OM_MAX_SYMBOLS];
    return om_find_unserved_sizes(g, domain, &guard, found) == OM_NO_SUCH_SIZES;
}

/* Moves one end of a served domain as near to `limit` as it can go. */
static void widen(om_graph *g, om_domain *domain, double *end, double limit)
{
    int64_t served = (int64_t)*end;
    int64_t refused = (int64_t)limit + (limit < *end ? -1 : 1);
    for (int64_t next = (int64_t)limit; llabs(refused - served) > 1; next = (refused + served) / 2) {
        *end = (double)next;
        *(serves(g, domain) ? &served : &refused) = next;
    }
    *end = (double)served;
}

/* The widest ranges around the hints, at which every guard holds. A tied dimension keeps its own. */
static bool widen_hints(const om_family *f, const om_symbolic *s, int64_t (*ends)[2])
{
    om_domain whole = om_domain_of(s->graph), part = whole;
    bool varies = false;
    for (int k = 0; k < f->n_dims; k++)
        part.symbols[k] = (om_interval){(double)whole.preferred[k], (double)whole.preferred[k]};
    for (int k = 0; k < f->n_dims; k++) {
        if (om_is_tied(s, k))
            continue;
        widen(s->graph, &part, &part.symbols[k].high, whole.symbols[k].high);
        widen(s->graph, &part, &part.symbols[k].low, whole.symbols[k].low);
        ends[k][0] = (int64_t)part.symbols[k].low;
        ends[k][1] = (int64_t)part.symbols[k].high;
        varies |= ends[k][0] < ends[k][1];
    }
    return varies;
}

bool om_flexible_narrow(const om_family *f, int64_t (*ends)[2])
{
    om_family part = *f;
    for (int k = 0; k < f->n_dims; k++) {
        if (om_is_open(&f->dims[k]))
            continue;
        ends[k][0] = OM_MAX(om_smallest(&f->dims[k]), 1);
        ends[k][1] = OM_MAX(om_largest(&f->dims[k]), 1);
        part.dims[k] = (om_dim_sizes){f->dims[k].name, true, 2, ends[k]};
    }
    om_flexible_program trial = {0};
    om_error ignored;
    bool found = build(&part, &trial.symbolic, &ignored) == OM_OK;
    if (found)
        om_coreml_computes_sizes(trial.symbolic.graph, &f->recipe.target, &trial.computer);
    found = found && !om_failed(trial.symbolic.graph) && widen_hints(&part, &trial.symbolic, ends);
    om_graph_destroy(trial.symbolic.graph);
    if (!found || om_flexible_compile(&part, NULL, &trial, &ignored) != OM_OK)
        return false;
    om_graph_destroy(trial.symbolic.graph);
    return true;
}

/* From iOS 18 several inputs may list shapes, which are matched by position. No list of ours repeats a shape. */
int om_ios_to_enumerate(const om_family *f)
{
    unsigned listed = 0;
    for (int k = 0; k < f->n_dims; k++)
        listed |= (unsigned)!om_is_open(&f->dims[k]) << k;
    int varying = 0;
    bool repeats = false;
    for (int i = 0; i < f->model->graph.n_inputs; i++) {
        unsigned own = 0;
        for (int axis = 0; axis < f->axes[i].count; axis++)
            own |= f->axes[i].at[axis] < 0 ? 0 : 1U << f->axes[i].at[axis];
        varying += own != 0;
        repeats |= own && (own & listed) != listed;
    }
    return repeats || om_family_has_range(f) ? OM_NEWEST_IOS + 1 : varying > 1 ? 18 : OM_OLDEST_IOS;
}
