/* The samples surround an anchor. The first try puts that at roomy sizes, even outside the family, so that no axis is
 * 1 and every axis that can vary does. A model that is invalid or different there gets an anchor within the
 * family, and at last only samples from within. */
#include "compile/merge.h"

#include <inttypes.h>
#include <stdlib.h>

#include "compile/sweep.h"

enum { FIRST_SAMPLES = OM_MAX_SAMPLES - 3, BATCH_SPAN = 4, LONGEST_DESCENT = 64 };

/* How far an anchor lies from the smallest sizes. The later ones are for tensors that would grow too large. */
static const int64_t spans[] = {256, 32, 4};

typedef struct merger {
    om_merge *merge;
    const om_family *family;
    const om_proof *proof;
    om_sweep sweep; /* its lines meet at the default sizes */
} merger;

static void drop_samples(om_merge *merge)
{
    while (merge->n_samples)
        om_graph_destroy(merge->samples[--merge->n_samples]);
}

/* Sizes that do not compile are passed over. */
static om_status add_sample(merger *m, om_ints sizes, om_error *error)
{
    om_merge *merge = m->merge;
    om_graph *g;
    om_status status = om_family_compile(m->family, sizes, &g, error);
    if (status == OM_OK)
        merge->samples[merge->n_samples++] = g;
    return status == OM_INVALID || status == OM_UNSUPPORTED ? OM_OK : status;
}

static int64_t span_of(const om_family *f, int dim, int64_t span)
{
    for (int i = 0; i < f->model->graph.n_inputs; i++)
        if (f->inputs[i].type.rank > 1 && om_family_dim_at(f, i, 0) == dim)
            return BATCH_SPAN;
    return span;
}

static int64_t clamp(const om_dim_sizes *dim, int64_t size)
{
    return OM_MIN(OM_MAX(size, om_smallest(dim)), om_largest(dim));
}

/* Round sizes, since strided models may take no others. */
static om_status anchor_outside(merger *m, om_ints *anchor, om_error *error)
{
    const om_family *f = m->family;
    for (int s = 0; s < OM_COUNT(spans) && !m->merge->n_samples; s++) {
        for (int k = 0; k < f->n_dims; k++) {
            int64_t span = span_of(f, k, spans[s]);
            int64_t step = span / 4;
            anchor->at[k] = ((OM_MAX(om_smallest(&f->dims[k]), span) + step - 1) / step + k) * step;
        }
        OM_TRY(add_sample(m, *anchor, error));
    }
    return OM_OK;
}

/* Unequal sizes first; then equal steps from the top, which keep a mask one longer than its cache. */
static om_status anchor_inside(merger *m, om_ints *anchor, om_error *error)
{
    const om_family *f = m->family;
    for (int s = 0; s < OM_COUNT(spans); s++) {
        for (int step = -1; step < OM_MIN(spans[s], LONGEST_DESCENT) && !m->merge->n_samples; step++) {
            for (int k = 0; k < f->n_dims; k++) {
                int64_t top = clamp(&f->dims[k], om_smallest(&f->dims[k]) + span_of(f, k, spans[s]));
                anchor->at[k] = clamp(&f->dims[k], OM_MAX(top - (step < 0 ? k : step), 2));
            }
            OM_TRY(add_sample(m, *anchor, error));
        }
    }
    if (m->merge->n_samples)
        return OM_OK;
    *anchor = m->sweep.through;
    return add_sample(m, *anchor, error);
}

/* Samples that are far apart show what varies, those that change one size tell the dimensions apart, and neighbours
 * show padding that depends on a remainder. */
static om_status surround(merger *m, om_ints anchor, bool inside, om_error *error)
{
    static const struct {
        int64_t halves, offset;
    } moves[] = {{1, 0}, {4, 0}, {2, -1}, {2, 1}, {2, -2}, {2, -11}, {2, -22}};
    enum { BEFORE_SINGLES = 4 };
    const om_family *f = m->family;
    for (int i = 0; i < OM_COUNT(moves) + f->n_dims && m->merge->n_samples < FIRST_SAMPLES; i++) {
        int single = i >= BEFORE_SINGLES && i < BEFORE_SINGLES + f->n_dims ? i - BEFORE_SINGLES : -1;
        int move = single >= 0 ? 0 : i < BEFORE_SINGLES ? i : i - f->n_dims;
        om_ints sizes = anchor;
        for (int k = 0; k < f->n_dims; k++) {
            int64_t size = anchor.at[k] * moves[move].halves / 2 + moves[move].offset;
            if (single < 0 || single == k)
                sizes.at[k] = inside ? clamp(&f->dims[k], OM_MAX(size, 1)) : size < 2 ? anchor.at[k] + 1 : size;
        }
        if (!om_ints_equal(sizes, anchor))
            OM_TRY(add_sample(m, sizes, error));
    }
    return OM_OK;
}

static om_status make_template(om_merge *merge, om_error *error)
{
    return om_template_make(merge->samples, merge->n_samples, &merge->flexible.template, error);
}

/* OM_INVALID if the model does not take these sizes. */
static om_status compare(const merger *m, om_ints sizes, om_error *error)
{
    om_graph *g;
    OM_TRY(om_family_compile(m->family, sizes, &g, error));
    om_status status = om_template_fits(&m->merge->flexible.template, g, error);
    if (status == OM_UNSUPPORTED)
        om_error_prefix(error, "at %s", om_family_spell(m->family, sizes).text);
    om_graph_destroy(g);
    return status;
}

/* Makes a misfit a sample. Fails with what is still wrong, unless that mends it. */
static om_status learn_from(merger *m, om_ints sizes, om_error *error)
{
    if (m->merge->n_samples == OM_MAX_SAMPLES)
        return OM_UNSUPPORTED;
    OM_TRY(add_sample(m, sizes, error));
    OM_TRY(make_template(m->merge, error));
    return compare(m, sizes, error);
}

static om_status prove(merger *m, om_error *error)
{
    om_merge *merge = m->merge;
    merge->fitted = merge->rejected = 0;
    for (int64_t done = 0; done < m->sweep.count; done = merge->fitted + merge->rejected) {
        if (m->proof)
            OM_TRY(m->proof->progress(m->proof->context, (uint64_t)done, (uint64_t)m->sweep.count, error));
        om_ints sizes = om_sweep_at(&m->sweep, done);
        om_status status = compare(m, sizes, error);
        if (status == OM_OK) {
            merge->fitted++;
        } else if (status == OM_INVALID) {
            if (!merge->rejected++)
                merge->rejection = *error;
        } else {
            OM_TRY(status == OM_UNSUPPORTED ? learn_from(m, sizes, error) : status);
            merge->fitted = merge->rejected = 0; /* it is another template now */
        }
    }
    merge->exhaustive = m->sweep.exhaustive;
    return OM_OK;
}

static om_status attempt(merger *m, om_ints anchor, bool inside, om_ints witness, om_error *error)
{
    OM_TRY(surround(m, anchor, inside, error));
    OM_TRY(make_template(m->merge, error));
    if (m->proof || m->family->listed.count)
        return prove(m, error);
    OM_TRY(compare(m, witness, error));
    /* The host compares each shape as it arrives. The smallest are the likeliest to be a special case. */
    return inside ? OM_OK : compare(m, m->sweep.through, error);
}

/* A decoder's mask and cache grow together, and it does other work if they do not. Only a host can keep them in step.
 */
static om_status attempt_in_step(merger *m, om_error *error)
{
    static const int64_t steps[] = {32, 7, 2, 1};
    const om_family *f = m->family;
    om_ints sizes = m->sweep.through;
    for (int i = 0; i < OM_COUNT(steps); i++) {
        for (int k = 0; k < f->n_dims; k++)
            sizes.at[k] = m->sweep.through.at[k] + steps[i];
        OM_TRY(add_sample(m, sizes, error));
    }
    if (m->merge->n_samples < 2)
        return OM_UNSUPPORTED;
    OM_TRY(make_template(m->merge, error));
    return compare(m, m->sweep.through, error);
}

/* The default sizes are the smallest that the model takes. */
static om_status find_default(merger *m, om_error *error)
{
    om_error first = {0};
    for (int64_t i = 0; i < OM_MIN(m->sweep.count, OM_MAX_EXHAUSTIVE); i++) {
        om_ints sizes = om_sweep_at(&m->sweep, i);
        if (om_ints_find(sizes, 0) >= 0)
            continue;
        om_graph *g;
        om_status status = om_family_compile(m->family, sizes, &g, error);
        om_graph_destroy(g);
        if (status == OM_OK)
            m->sweep.through = sizes;
        if (status != OM_INVALID)
            return status;
        first = first.status == OM_OK ? *error : first;
    }
    *error = first;
    return OM_INVALID;
}

static om_status declare_input(merger *m, int input, om_shape_set *set, om_error *error)
{
    const om_family *f = m->family;
    const om_template *t = &m->merge->flexible.template;
    const om_port *port = &t->graph->inputs.at[input];
    unsigned varying = port->route == OM_ROUTE_PROGRAM ? t->forms[port->value->id]->varying : 0;
    set->usual = om_family_shape(f, m->sweep.through, input);
    if (f->listed.count) {
        om_ints *shapes = OM_NEW(&m->merge->arena, om_ints, f->listed.count);
        for (; shapes && set->count < f->listed.count; set->count++)
            shapes[set->count] = om_family_shape(f, f->listed.at[set->count], input);
        set->shapes = shapes;
        return shapes ? OM_OK : om_no_memory(error);
    }
    set->lower = set->upper = set->usual;
    for (int axis = 0; axis < set->usual.count; axis++) {
        int k = om_family_dim_at(f, input, axis);
        if (k >= 0 && om_has_axis(varying, axis)) {
            set->lower.at[axis] = OM_MAX(om_smallest(&f->dims[k]), 1);
            set->upper.at[axis] = om_largest(&f->dims[k]);
        }
    }
    return OM_OK;
}

static om_status declare_inputs(merger *m, om_error *error)
{
    int count = m->family->model->graph.n_inputs;
    om_shape_set *sets = OM_NEW(&m->merge->arena, om_shape_set, count);
    if (!sets)
        return om_no_memory(error);
    m->merge->flexible.inputs = sets;
    for (int i = 0; i < count; i++)
        OM_TRY(declare_input(m, i, &sets[i], error));
    return OM_OK;
}

/* Gives the family the form in which Core ML can take it. */
static om_status settle_family(om_family *f, bool has_host, om_error *error)
{
    bool enumerates = f->recipe.target.ios >= om_family_ios_to_enumerate(f);
    f->recipe.target.flexible = true;
    f->listed.count = enumerates ? f->listed.count : 0;
    for (int k = 0; k < f->n_dims; k++) {
        f->dims[k].range = !enumerates;
        if (om_smallest(&f->dims[k]) == 0 && (enumerates || !has_host))
            return om_error_set(error, OM_UNSUPPORTED, "'%s' may be 0, and Core ML has no empty tensors",
                                f->dims[k].name);
    }
    return OM_OK;
}

static om_status merge_family(om_merge *merge, const om_proof *proof, om_error *error)
{
    OM_TRY(settle_family(&merge->family, !proof, error));
    merger m = {merge, &merge->family, proof, om_sweep_of(&merge->family)};
    if (proof && (m.sweep.exhaustive ? m.sweep.count : m.sweep.longest) > OM_MAX_SWEEP)
        return om_error_set(error, OM_UNSUPPORTED, "%" PRId64 " shapes would have to be checked, and the limit is %d",
                            m.sweep.exhaustive ? m.sweep.count : m.sweep.longest, OM_MAX_SWEEP);
    OM_TRY(find_default(&m, error));
    om_ints near = m.sweep.through;
    om_ints far = near;
    OM_TRY(anchor_inside(&m, &near, error));
    drop_samples(merge);
    OM_TRY(anchor_outside(&m, &far, error));
    om_status status = merge->n_samples ? attempt(&m, far, false, near, error) : OM_UNSUPPORTED;
    /* A large constant shows that it is invalid only when it is computed. */
    for (int inside = 0; inside < 2 && (status == OM_UNSUPPORTED || status == OM_INVALID); inside++) {
        drop_samples(merge);
        OM_TRY(add_sample(&m, near, error));
        status = attempt(&m, near, inside, near, error);
    }
    if (status == OM_UNSUPPORTED && !proof && !merge->family.listed.count && merge->family.n_dims > 1) {
        om_error unseen;
        drop_samples(merge);
        status = attempt_in_step(&m, &unseen) == OM_OK ? OM_OK : status;
    }
    return status == OM_OK ? declare_inputs(&m, error) : status;
}

om_status om_merge_create(const om_family *family, const om_proof *proof, om_merge **out, om_error *error)
{
    om_merge *merge = *out = malloc(sizeof *merge);
    if (!merge)
        return om_no_memory(error);
    *merge = (om_merge){.family = *family, .memo = {PTHREAD_MUTEX_INITIALIZER}};
    merge->family.recipe.memo = &merge->memo;
    om_status status = merge_family(merge, proof, error);
    if (status != OM_OK) {
        om_merge_destroy(merge);
        *out = NULL;
        return status;
    }
    while (merge->n_samples > 1)
        om_graph_destroy(merge->samples[--merge->n_samples]);
    return OM_OK;
}

void om_merge_destroy(om_merge *merge)
{
    if (!merge)
        return;
    drop_samples(merge);
    om_memo_free(&merge->memo);
    om_arena_free(&merge->arena);
    free(merge);
}
