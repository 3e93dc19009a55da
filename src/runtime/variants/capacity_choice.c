#include "runtime/variants/capacity_choice.h"

enum { FINE_STEPS_FROM = 256, MOST_HEADROOM = 8, SURVEYED_HEADROOM = 16, CALLS_THAT_REPAY = 4 };

/* As multiples of the work for the example alone, and then of the work for all that a program is for. */
#define MOST_FOR_OTHERS 3.0
#define MOST_FOR_GROWTH 1.4
#define MOST_FOR_OUTGROWING 2.0

typedef struct {
    int input, axis;
} place;

static int64_t size_at(const om_variant *variant, place at)
{
    return variant->inputs[at.input].type.dim[at.axis];
}

/* With `b` NULL, whether `a` has always had the example's size. */
static bool always_equal(const om_history *h, const om_variant *example, place a, const place *b)
{
    for (const om_seen_shape *seen = h->shapes.at; seen < OM_END(h->shapes); seen++)
        if (size_at(seen->variant, a) != (b ? size_at(seen->variant, *b) : size_at(example, a)))
            return false;
    return true;
}

static om_status find_dims(om_history *h, const om_variant *example, om_error *error)
{
    place firsts[OM_MAX_VARYING];
    int count = 0;
    h->pattern = example->kin;
    for (place at = {0}; at.input < example->unit->n_inputs; at.input++) {
        om_ints *axes = &h->all.axes[at.input];
        for (at.axis = 0; at.axis < example->inputs[at.input].type.rank; at.axis++) {
            int dim = always_equal(h, example, at, NULL) ? -1 : 0;
            while (dim >= 0 && dim < count && !always_equal(h, example, at, &firsts[dim]))
                dim++;
            if (dim == OM_MAX_VARYING)
                return om_error_set(error, OM_UNSUPPORTED, "more than %d of its dimensions vary", OM_MAX_VARYING);
            if (dim == count)
                firsts[count++] = at;
            om_push(axes, dim);
            h->pattern = om_digest_add_ints(h->pattern, OM_INTS(dim, dim < 0 ? size_at(example, at) : 0));
        }
    }
    h->all.lower = om_ints_fill(count, 1);
    h->all.upper = om_ints_fill(count, 1);
    return OM_OK;
}

om_status om_history_of(const om_variant_table *table, const om_variant *example, om_history *out, om_error *error)
{
    *out = (om_history){0};
    out->all.axes = OM_NEW(&out->arena, om_ints, example->unit->n_inputs);
    if (!out->all.axes || !OM_APPEND(&out->arena, &out->shapes, (om_seen_shape){.variant = example}))
        return om_no_memory(error);
    for (int i = 0; i < table->slots.count; i++) {
        const om_variant *variant = table->slots.at[i].variant;
        if (variant->calls && om_digest_equal(variant->kin, example->kin) &&
            !OM_APPEND(&out->arena, &out->shapes, (om_seen_shape){.calls = variant->calls, .variant = variant}))
            return om_no_memory(error);
    }
    OM_TRY(find_dims(out, example, error));
    for (om_seen_shape *seen = out->shapes.at; seen < OM_END(out->shapes); seen++) {
        om_extent_read(&out->all, example, seen->variant->inputs, &seen->sizes);
        for (int k = 0; k < seen->sizes.count; k++)
            out->all.upper.at[k] = OM_MAX(out->all.upper.at[k], seen->sizes.at[k]);
    }
    out->now = out->shapes.at[0].sizes;
    return OM_OK;
}

om_status om_survey_sizes(const om_history *history, const om_variant *example, om_survey_of_sizes *out,
                          om_error *error)
{
    *out = (om_survey_of_sizes){history->pattern};
    om_extent wide = history->all;
    for (int k = 0; k < wide.upper.count; k++)
        wide.upper.at[k] *= SURVEYED_HEADROOM;
    om_arena arena = {0};
    om_family family;
    om_symbolic symbolic = {0};
    om_status status = om_extent_family(&wide, example, &arena, &family, error);
    if (status == OM_OK)
        status = om_contract_begin(&family, &symbolic, &out->contract, error);
    om_graph_destroy(symbolic.graph);
    om_arena_free(&arena);
    return status;
}

/* 1, 2, 3, 4, 6, 8, 12, 16, 24 and so on, with four steps to a doubling once sizes are large. */
static int64_t round_up(int64_t size)
{
    int64_t power = 1;
    while (2 * power < size)
        power *= 2;
    int64_t step = OM_MAX(power / (power >= FINE_STEPS_FROM ? 4 : 2), 1);
    return (size + step - 1) / step * step;
}

static bool is_free(const om_survey_of_sizes *survey, int dim)
{
    return om_symbol_of(survey->contract.dims.at[dim]) == dim && !om_has_axis(survey->frozen, dim);
}

static bool is_tied(const om_survey_of_sizes *survey, int dim)
{
    return om_varies(survey->contract.dims.at[dim]) && om_symbol_of(survey->contract.dims.at[dim]) != dim;
}

static om_ints rounded(const om_survey_of_sizes *survey, om_ints sizes)
{
    for (int k = 0; k < sizes.count; k++)
        sizes.at[k] = is_free(survey, k) ? round_up(sizes.at[k]) : sizes.at[k];
    return sizes;
}

/* Where a size is 0 the model does other work, so that has programs of its own. */
static om_extent extent_up_to(const om_history *history, const om_survey_of_sizes *survey, om_ints upper)
{
    om_extent extent = {history->all.axes, upper, upper};
    for (int k = 0; k < upper.count; k++) {
        extent.lower.at[k] = is_free(survey, k) ? OM_MIN(upper.at[k], 1) : upper.at[k];
        extent.upper.at[k] = is_tied(survey, k) ? -1 : upper.at[k];
    }
    return extent;
}

/* Moves `*upper` to `wider` if that is no more than `most` work. */
static om_status widen_within(const om_survey_of_sizes *survey, om_ints *upper, om_ints wider, double most,
                              om_error *error)
{
    double work;
    OM_TRY(om_work_for(&survey->contract, wider, &work, error));
    *upper = work <= most ? wider : *upper;
    return OM_OK;
}

static om_status take_in_others(const om_history *history, const om_survey_of_sizes *survey, om_ints *upper,
                                om_error *error)
{
    double own;
    OM_TRY(om_work_for(&survey->contract, *upper, &own, error));
    for (const om_seen_shape *seen = history->shapes.at; seen < OM_END(history->shapes); seen++) {
        om_ints both = rounded(survey, seen->sizes);
        bool alike = true;
        for (int k = 0; k < both.count; k++) {
            alike &=
                is_tied(survey, k) || (is_free(survey, k) ? !both.at[k] == !upper->at[k] : both.at[k] == upper->at[k]);
            both.at[k] = OM_MAX(both.at[k], upper->at[k]);
        }
        if (alike && !om_ints_equal(both, *upper))
            OM_TRY(widen_within(survey, upper, both, MOST_FOR_OTHERS * own, error));
    }
    return OM_OK;
}

om_status om_choose_cover(const om_history *history, const om_survey_of_sizes *survey, bool outgrown, om_extent *out,
                          om_error *error)
{
    om_ints upper = rounded(survey, history->now);
    OM_TRY(take_in_others(history, survey, &upper, error));
    double needed;
    OM_TRY(om_work_for(&survey->contract, upper, &needed, error));
    om_ints seen = upper;
    for (om_ints before = {0}; !om_ints_equal(before, upper);) {
        before = upper;
        for (int k = 0; k < upper.count; k++) {
            om_ints wider = upper;
            wider.at[k] = round_up(upper.at[k] + 1);
            /* One that was larger in calls that are left out, as a prompt is, has not been seen to grow. */
            if (is_free(survey, k) && seen.at[k] >= history->all.upper.at[k] &&
                wider.at[k] <= MOST_HEADROOM * seen.at[k])
                OM_TRY(widen_within(survey, &upper, wider, needed * (outgrown ? MOST_FOR_OUTGROWING : MOST_FOR_GROWTH),
                                    error));
        }
    }
    *out = extent_up_to(history, survey, upper);
    return OM_OK;
}

om_status om_choose_refinement(const om_history *history, const om_survey_of_sizes *survey, const double *work_now,
                               om_extent *out, int *shape, om_error *error)
{
    const om_seen_shape *shapes = history->shapes.at;
    double best = 0;
    *shape = -1;
    for (int i = 0; i < history->shapes.count; i++)
        best += OM_LEAST_SHARE_SAVED * work_now[i] * (double)shapes[i].calls;
    for (int i = 0; i < history->shapes.count; i++) {
        om_ints upper = rounded(survey, shapes[i].sizes);
        om_extent extent = extent_up_to(history, survey, upper);
        double work, saved = 0;
        OM_TRY(om_work_for(&survey->contract, upper, &work, error));
        for (int k = 0; k < history->shapes.count && work < work_now[i]; k++)
            if (work_now[k] > work && om_extent_covers(&extent, shapes[k].sizes))
                saved += (work_now[k] - work) * (double)shapes[k].calls;
        if (saved > best && saved > CALLS_THAT_REPAY * work) {
            best = saved;
            *shape = i;
            *out = extent;
        }
    }
    return OM_OK;
}
