#include "runtime/variants/capacity_set.h"

#include <stdlib.h>

#include "base/json.h"
#include "runtime/variants/declared.h"

enum {
    FREE_ATTEMPTS = 10, /* after which there is one more for each */
    CALLS_PER_ATTEMPT = 256,
    REFINED_UP_TO = 5, /* attempts, in the first */
    EARLY_CALLS = 4096,
    FIRST_REVIEW = 32,
    LONGEST_BETWEEN_REVIEWS = 1024,
    MOST_FAILURES = 3,
    MOST_KINS = 16
};

void om_capacities_free(om_capacity_set *set)
{
    for (int i = 0; i < set->programs.count; i++)
        om_capacity_destroy(set->programs.at[i]);
    om_contract_free(&set->survey.contract);
    om_arena_free(&set->arena);
}

static om_capacity_program *owner_of(const om_capacity_set *set, const om_variant *variant)
{
    int i = 0;
    while (set->programs.at[i]->variant != variant)
        i++;
    return set->programs.at[i];
}

static bool has_kin(const om_capacity_set *set, const om_variant *variant, om_variant_state state)
{
    for (int i = 0; i < set->programs.count; i++)
        if (set->programs.at[i]->variant->state == state &&
            om_digest_equal(set->programs.at[i]->variant->kin, variant->kin))
            return true;
    return false;
}

/* ---- Building. These are called without the lock, for one program at a time unless its extent is known. ---- */

static om_status survey_history(om_capacity_set *set, const om_history *history, const om_variant *example,
                                om_error *error)
{
    if (set->survey.contract.sizes && om_digest_equal(set->survey.pattern, history->pattern))
        return OM_OK;
    om_contract_free(&set->survey.contract);
    om_status status = om_survey_sizes(history, example, &set->survey, error);
    if (status != OM_OK)
        om_contract_free(&set->survey.contract);
    return status;
}

static om_status choose_extent(om_capacity_set *set, om_capacity_program *program, om_error *error)
{
    pthread_mutex_t *lock = &set->loader->unit->lock;
    om_history history;
    om_extent extent;
    pthread_mutex_lock(lock);
    om_status status = om_history_of(set->table, program->variant, &history, error);
    bool outgrown = has_kin(set, program->variant, OM_VARIANT_LOADED);
    pthread_mutex_unlock(lock);
    if (status == OM_OK)
        status = survey_history(set, &history, program->variant, error);
    if (status == OM_OK)
        status = om_choose_cover(&history, &set->survey, outgrown, &extent, error);
    pthread_mutex_lock(lock);
    if (status == OM_OK)
        status = om_capacity_set_extent(program, &extent, error);
    pthread_mutex_unlock(lock);
    om_arena_free(&history.arena);
    return status;
}

/* The dimensions that the program was to vary, and that a guard holds at one size. `cause` gets the first such guard.
 */
static unsigned find_frozen(const om_capacity_program *program, om_error *cause)
{
    unsigned frozen = 0;
    for (int k = program->extent.upper.count - 1; k >= 0; k--) {
        const om_guard *guard = om_freezing_guard(&program->contract, k);
        if (guard)
            om_guard_explain(guard, cause);
        frozen |= (unsigned)(guard != NULL) << k;
    }
    return frozen;
}

/* A dimension that turns out to be frozen gets the example's size and no padding. */
static om_status compile(om_capacity_set *set, om_capacity_program *program, om_graph **g, om_error *cause)
{
    bool chooses = !program->extent.axes;
    for (;;) {
        if (chooses)
            OM_TRY(choose_extent(set, program, cause));
        OM_TRY(om_capacity_compile(program, g, cause));
        unsigned frozen = find_frozen(program, cause);
        if (!program->contract.given.count || frozen + 1 == 1U << program->extent.upper.count)
            return cause->status == OM_OK ? om_error_set(cause, OM_UNSUPPORTED, "none of its sizes can vary")
                                          : OM_UNSUPPORTED;
        if (!chooses || !(frozen & ~set->survey.frozen))
            return OM_OK;
        set->survey.frozen |= frozen;
        om_graph_destroy(*g);
        *g = NULL;
    }
}

/* Without it each shape can still have a program, so a failure is no error, even under Strict. */
static om_status build(void *context, om_variant *variant, om_program **out, om_error *error)
{
    (void)error;
    om_capacity_set *set = context;
    om_unit *unit = variant->unit;
    pthread_mutex_lock(&unit->lock);
    om_capacity_program *program = owner_of(set, variant);
    pthread_mutex_unlock(&unit->lock);
    om_graph *g = NULL;
    om_error cause = {0};
    om_status status = compile(set, program, &g, &cause);
    if (status == OM_OK)
        status = om_program_create(unit, g, &program->contract, variant->label, &variant->notes, out, &cause);
    om_graph_destroy(g);
    if (status != OM_OK && program->declared) {
        om_error_prefix(&cause, "no one program serves %s", variant->label);
        om_unit_fall_back(unit, &variant->notes, OM_FALLBACK_SHAPES, cause.message, "each shape is compiled by itself");
    }
    pthread_mutex_lock(&unit->lock);
    set->failures += status != OM_OK && status != OM_INVALID;
    set->obstacle = cause.status == OM_OK ? set->obstacle : cause;
    if (status == OM_OK && !program->declared)
        om_remember_capacities(&set->programs, variant);
    pthread_mutex_unlock(&unit->lock);
    return OM_OK;
}

/* ---- Serving ---- */

static om_status load(om_capacity_set *set, om_capacity_program *program, om_load_mode mode, om_error *error)
{
    om_variant *variant = program->variant;
    variant->users++;
    variant->last_used = set->table->clock;
    om_status status = om_loader_load(set->loader, variant, (om_program_builder){build, set}, mode, error);
    om_policy_release(set->loader->policy, variant);
    return status;
}

/* Those in use are spared until there is a next. */
static void evict_for_one_more(om_capacity_set *set)
{
    while (set->programs.count >= OM_MOST_LOADED) {
        om_capacity_program **oldest = NULL;
        for (om_capacity_program **p = set->programs.at; p < OM_END(set->programs); p++)
            if (!(*p)->variant->users && (!oldest || (*p)->variant->last_used < (*oldest)->variant->last_used))
                oldest = p;
        if (!oldest)
            return;
        om_capacity_destroy(*oldest);
        *oldest = set->programs.at[--set->programs.count];
    }
}

/* `extent` may be NULL, to be chosen as the program is built. */
static om_status add_program(om_capacity_set *set, const om_variant *example, const om_extent *extent, bool declared,
                             om_load_mode mode, om_error *error)
{
    om_capacity_program *program;
    evict_for_one_more(set);
    OM_TRY(om_capacity_create(example->unit, example->inputs, extent, &program, error));
    if (!OM_APPEND(&set->arena, &set->programs, program)) {
        om_capacity_destroy(program);
        return om_no_memory(error);
    }
    program->declared = declared;
    set->attempts += !declared;
    return load(set, program, mode, error);
}

/* Core ML takes long to load, so on a device all that the cache remembers starts at once. */
static om_status recall(om_capacity_set *set, const om_variant *variant, om_load_mode mode, om_error *error)
{
    for (int i = 0; i < set->recalled.count; i++)
        if (om_digest_equal(set->recalled.at[i], variant->kin))
            return OM_OK;
    if (set->recalled.count == MOST_KINS)
        return OM_OK;
    if (!OM_APPEND(&set->arena, &set->recalled, variant->kin))
        return om_no_memory(error);
    int first = set->programs.count;
    OM_TRY(om_recall_capacities(&set->programs, &set->arena, OM_MOST_LOADED, variant, error));
    set->attempts += set->programs.count - first;
    for (int i = first; mode == OM_LOAD_IN_BACKGROUND && i < set->programs.count; i++)
        OM_TRY(load(set, set->programs.at[i], mode, error));
    return OM_OK;
}

/* The loaded program that serves the variant with least work, or NULL. Its point is then at the variant's sizes. */
static om_capacity_program *find_loaded(const om_capacity_set *set, const om_variant *variant)
{
    om_capacity_program *best = NULL;
    for (int i = 0; i < set->programs.count; i++) {
        om_capacity_program *program = set->programs.at[i];
        if (program->variant->state == OM_VARIANT_LOADED && om_capacity_is_for(program, variant) &&
            (!best || program->work < best->work) &&
            om_contract_admits(&program->contract, variant->inputs, program->point))
            best = program;
    }
    return best;
}

/* The elements of its inputs. It stands for the work, which is known only once a program is loaded. */
static double room_of(const om_capacity_program *program, const om_variant *variant)
{
    const om_extent *extent = &program->extent;
    double room = 0;
    for (int i = 0; i < variant->unit->n_inputs; i++) {
        double elements = 1;
        for (int axis = 0; axis < extent->axes[i].count; axis++) {
            int64_t dim = extent->axes[i].at[axis];
            elements *= (double)OM_MAX(variant->inputs[i].type.dim[axis], dim < 0 ? 0 : extent->upper.at[dim]);
        }
        room += elements;
    }
    return room;
}

/* The least that is meant for the variant, whatever its state; or NULL. */
static om_capacity_program *find_meant(const om_capacity_set *set, const om_variant *variant)
{
    om_capacity_program *least = NULL;
    for (int i = 0; i < set->programs.count; i++)
        if (om_capacity_is_for(set->programs.at[i], variant) &&
            (!least || room_of(set->programs.at[i], variant) < room_of(least, variant)))
            least = set->programs.at[i];
    return least;
}

static bool is_building(const om_capacity_set *set)
{
    for (int i = 0; i < set->programs.count; i++)
        if (set->programs.at[i]->variant->state == OM_VARIANT_LOADING)
            return true;
    return false;
}

static bool has_other_sizes(const om_capacity_set *set, const om_variant *variant)
{
    for (int i = 0; i < set->table->slots.count; i++) {
        const om_variant *other = set->table->slots.at[i].variant;
        if (other != variant && other->calls && om_digest_equal(other->kin, variant->kin))
            return true;
    }
    return false;
}

static om_status add_declared(om_capacity_set *set, const om_variant *variant, om_load_mode mode, bool *added,
                              om_error *error)
{
    om_extent extent = {calloc((size_t)variant->unit->n_inputs + 1, sizeof *extent.axes)};
    if (!extent.axes)
        return om_no_memory(error);
    om_declared_extent(variant, &extent);
    *added = extent.upper.count && set->failures < MOST_FAILURES;
    om_status status = *added ? add_program(set, variant, &extent, true, mode, error) : OM_OK;
    free(extent.axes);
    return status;
}

/* Where a dimension that Dims leaves open has changed too, one program for all is chosen like any other. */
static bool differs_from_declared(const om_capacity_set *set, const om_variant *variant)
{
    om_ints sizes;
    for (int i = 0; i < set->programs.count; i++) {
        const om_capacity_program *program = set->programs.at[i];
        if (program->declared && program->variant->calls && om_digest_equal(program->variant->kin, variant->kin) &&
            !om_extent_read(&program->extent, program->variant, variant->inputs, &sizes))
            return true;
    }
    return false;
}

static om_status provide(om_capacity_set *set, const om_variant *variant, om_load_mode mode, bool only_declared,
                         om_error *error)
{
    om_capacity_program *meant = find_meant(set, variant);
    bool added = false;
    if (meant && meant->variant->state != OM_VARIANT_LOADED)
        return load(set, meant, mode, error);
    if (!meant && (only_declared || !differs_from_declared(set, variant)))
        OM_TRY(add_declared(set, variant, mode, &added, error));
    bool rationed = set->attempts >= FREE_ATTEMPTS + set->calls / CALLS_PER_ATTEMPT || set->failures >= MOST_FAILURES;
    if (added || only_declared || rationed || is_building(set) || (meant && variant->calls) ||
        !has_other_sizes(set, variant))
        return OM_OK;
    return add_program(set, variant, NULL, false, mode, error);
}

static om_status refine(om_capacity_set *set, const om_history *history, om_load_mode mode, om_error *error)
{
    double *work = calloc((size_t)history->shapes.count, sizeof *work);
    if (!work)
        return om_no_memory(error);
    for (int i = 0; i < history->shapes.count; i++) {
        const om_variant *variant = history->shapes.at[i].variant;
        const om_capacity_program *meant = variant->state == OM_VARIANT_COLD ? find_meant(set, variant) : NULL;
        const om_capacity_program *serving =
            meant && meant->variant->state != OM_VARIANT_COLD ? find_loaded(set, variant) : NULL;
        work[i] = serving && !serving->declared ? serving->work : 0;
    }
    om_extent extent;
    int shape;
    om_status status = om_choose_refinement(history, &set->survey, work, &extent, &shape, error);
    free(work);
    return status == OM_OK && shape >= 0
               ? add_program(set, history->shapes.at[shape].variant, &extent, false, mode, error)
               : status;
}

static om_status review(om_capacity_set *set, const om_variant *variant, om_load_mode mode, om_error *error)
{
    if (set->calls < OM_MAX(set->next_review, FIRST_REVIEW) || is_building(set))
        return OM_OK;
    set->next_review = set->calls + OM_MIN(set->calls / 2, LONGEST_BETWEEN_REVIEWS);
    bool is_tight = set->avoidable_work <= OM_LEAST_SHARE_SAVED * (set->work - set->reviewed_work);
    set->avoidable_work = 0;
    set->reviewed_work = set->work;
    if (is_tight || set->attempts >= REFINED_UP_TO + set->calls / EARLY_CALLS)
        return OM_OK;
    om_history history;
    om_status status = om_history_of(set->table, variant, &history, error);
    bool surveyed = set->survey.contract.sizes && om_digest_equal(set->survey.pattern, history.pattern);
    if (status == OM_OK && history.now.count && (surveyed || survey_history(set, &history, variant, error) == OM_OK))
        status = refine(set, &history, mode, error);
    om_arena_free(&history.arena);
    return status == OM_NO_MEMORY ? status : OM_OK;
}

om_status om_capacities_cover(om_capacity_set *set, om_variant *variant, om_load_mode mode, bool only_declared,
                              om_cover *out, om_error *error)
{
    *out = (om_cover){0};
    if (!only_declared) {
        set->calls++;
        OM_TRY(recall(set, variant, mode, error));
        OM_TRY(review(set, variant, mode, error));
    }
    om_capacity_program *meant = find_meant(set, variant);
    if (meant && meant->variant->state == OM_VARIANT_COLD)
        OM_TRY(load(set, meant, mode, error));
    om_capacity_program *program = find_loaded(set, variant);
    if (!program) {
        OM_TRY(provide(set, variant, mode, only_declared, error));
        program = find_loaded(set, variant);
    }
    out->is_coming = !program && has_kin(set, variant, OM_VARIANT_LOADING);
    if (program) {
        *out = (om_cover){program, false, om_work_at(&program->contract, program->point)};
        om_variant_take_contract(variant, &program->contract, program->point);
        program->variant->users++;
        program->variant->last_used = set->table->clock;
    }
    return OM_OK;
}

void om_capacities_finish(om_capacity_set *set, const om_cover *cover, bool served)
{
    om_capacity_program *program = cover->program;
    if (!program)
        return;
    program->variant->calls += served;
    program->useful_work += served ? cover->work : 0;
    set->useful_work += served ? cover->work : 0;
    set->work += served ? program->work : 0;
    set->avoidable_work += served && !program->declared ? program->work - cover->work : 0;
    om_policy_release(set->loader->policy, program->variant);
}

void om_capacities_describe(const om_capacity_set *set, om_text *out)
{
    if (!set->programs.count)
        return;
    om_emit_real(out, "padded_share", set->work > 0 ? 1 - set->useful_work / set->work : 0);
    om_emit_open(out, "capacities", '[');
    for (int i = 0; i < set->programs.count; i++) {
        const om_capacity_program *program = set->programs.at[i];
        om_emit_line(out, 2);
        om_emit_open(out, NULL, '{');
        om_variant_describe(program->variant, out);
        if (program->variant->calls)
            om_emit_real(out, "padded_share",
                         1 - program->useful_work / (program->work * (double)program->variant->calls));
        om_emit_close(out, '}');
    }
    om_emit_close(out, ']');
}
