#include "runtime/variants/variant_set.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/json.h"
#include "runtime/variants/capacity_set.h"

enum { STEADY_REPEATS = 8, FAVOURITE_CALLS = 32, CALLS_BEFORE_WARNING = 64 };

/* All under the unit's lock. */
struct om_variant_set {
    om_unit *unit;
    om_variant_table table;
    om_variant_policy policy;
    om_loader loader;
    om_capacity_set capacities;
    int64_t calls, host_calls;
    int64_t waiting_calls;    /* of those on `host`, the ones that began during a compile */
    const om_variant *latest; /* only to be compared with */
    int64_t repeats;          /* the calls in a row that it has had */
    om_notes notes;
    _Atomic om_engine last_engine; /* which needs no lock */
};

om_status om_variants_create(om_unit *unit, om_variant_set **out, om_error *error)
{
    om_variant_set *set = *out = malloc(sizeof *set);
    if (!set)
        return om_no_memory(error);
    *set = (om_variant_set){.unit = unit,
                            .policy = om_policy_of(unit, &set->table),
                            .loader = om_loader_of(unit, &set->policy),
                            .capacities = {&set->loader, &set->table},
                            .last_engine = unit->runtime->engine};
    return OM_OK;
}

void om_variants_stop(om_variant_set *set)
{
    om_loader_stop(&set->loader);
}

void om_variants_destroy(om_variant_set *set)
{
    if (!set)
        return;
    om_variant_table_free(&set->table);
    om_capacities_free(&set->capacities);
    om_loader_free(&set->loader);
    free(set->notes.fallback);
    free(set);
}

static om_status acquire(om_variant_set *set, const om_tensor *inputs, om_variant **out, om_error *error)
{
    pthread_mutex_lock(&set->unit->lock);
    om_status status = om_variant_table_acquire(&set->table, set->unit, inputs, out, error);
    pthread_mutex_unlock(&set->unit->lock);
    return status;
}

static void release(om_variant_set *set, om_variant *variant)
{
    if (!variant)
        return;
    pthread_mutex_lock(&set->unit->lock);
    set->policy.may_exceed_limits |= om_variant_has_host(variant);
    om_policy_release(&set->policy, variant);
    pthread_mutex_unlock(&set->unit->lock);
}

static om_status load_own(om_variant_set *set, om_variant *variant, om_load_mode mode, om_error *error)
{
    return om_loader_load(&set->loader, variant, om_own_program_builder(), mode, error);
}

static om_status load_ahead(om_variant_set *set, om_variant *variant, om_load_mode mode, om_error *error)
{
    om_cover cover = {0};
    if (!set->unit->single)
        OM_TRY(om_capacities_cover(&set->capacities, variant, mode, true, &cover, error));
    om_capacities_finish(&set->capacities, &cover, false);
    return cover.program || cover.is_coming ? OM_OK : load_own(set, variant, mode, error);
}

om_status om_variants_prepare(om_variant_set *set, const om_tensor *inputs, bool in_background, om_error *error)
{
    om_unit *unit = set->unit;
    om_variant *variant = NULL;
    OM_TRY(acquire(set, inputs, &variant, error));
    om_status status = OM_OK;
    if (unit->runtime->engine != OM_ENGINE_HOST) {
        pthread_mutex_lock(&unit->lock);
        status = load_ahead(set, variant, in_background ? OM_LOAD_IN_BACKGROUND : OM_LOAD_HERE_OR_WAIT, error);
        pthread_mutex_unlock(&unit->lock);
    } else if (!in_background) {
        status = om_variant_build_host(variant, error);
    }
    release(set, variant);
    return status;
}

/* Whether it arrives so often that it is worth a program without padding. */
static bool is_steady(const om_variant_set *set, const om_variant *variant)
{
    return set->repeats >= STEADY_REPEATS || (variant->calls >= FAVOURITE_CALLS && 3 * variant->calls >= set->calls);
}

/* Applies the policies to one call. `*program` stays NULL if the host is to serve it. */
static om_status choose_program(om_variant_set *set, om_variant *variant, om_cover *cover, om_program **program,
                                om_error *error)
{
    const om_unit *unit = set->unit;
    bool strict = unit->options->strict;
    if (unit->runtime->engine == OM_ENGINE_HOST)
        return OM_OK;
    set->repeats = set->latest == variant ? set->repeats + 1 : 1;
    set->latest = variant;
    bool in_background = unit->runtime->device || unit->options->background_warmup;
    om_load_mode mode = strict ? OM_LOAD_HERE_OR_WAIT : in_background ? OM_LOAD_IN_BACKGROUND : OM_LOAD_HERE;
    if (variant->state != OM_VARIANT_LOADED && !unit->single)
        OM_TRY(om_capacities_cover(&set->capacities, variant, mode, strict || om_is_listed(variant), cover, error));
    bool covered = cover->program || cover->is_coming;
    bool wants_own = !covered || (!strict && is_steady(set, variant) && !(cover->program && cover->program->declared));
    if (wants_own && (strict || (variant->state == OM_VARIANT_COLD && om_policy_admits(&set->policy, variant))))
        OM_TRY(load_own(set, variant, mode, error));
    /* Under Strict a failed program stays, to repeat its error. */
    bool has_own = variant->state == OM_VARIANT_LOADED || (strict && !covered);
    *program = has_own ? variant->program : cover->program ? cover->program->variant->program : NULL;
    return OM_OK;
}

static void count_call(om_variant_set *set, om_variant *variant, const om_program *program, bool on_host)
{
    bool own = program == variant->program;
    set->calls++;
    variant->calls++;
    set->host_calls += on_host;
    variant->host_calls += on_host;
    variant->padded_calls += !own && !on_host;
    variant->calls_since_load += own && !on_host;
    variant->needs_host |= program && on_host;
    set->last_engine = on_host ? OM_ENGINE_HOST : set->unit->runtime->engine;
}

/* Whether `host` has just come to serve most calls, for want of programs rather than for a cause that has been told. */
static bool find_why_host_serves(const om_variant_set *set, om_error *cause, const char **remedy)
{
    const om_unit *unit = set->unit;
    const om_error *obstacle = &set->capacities.obstacle;
    int64_t calls = set->calls - set->waiting_calls, host_calls = set->host_calls - set->waiting_calls;
    if (unit->runtime->engine == OM_ENGINE_HOST || unit->warned || calls < CALLS_BEFORE_WARNING ||
        2 * host_calls <= calls)
        return false;
    int known = 0;
    while (known < unit->n_inputs && !unit->known[known])
        known++;
    *remedy = "pad the inputs to a few sizes, and list those in Dims";
    if (obstacle->status != OM_OK) {
        om_error_format(cause, OM_UNSUPPORTED, "its shapes keep changing, and no one program serves them, since %s",
                        obstacle->message);
    } else if (known < unit->n_inputs) {
        om_error_format(cause, OM_UNSUPPORTED, "the value of '%s' decides a shape, and keeps changing",
                        om_unit_input(unit, known)->name);
        *remedy = "export the model so that it computes that value from its inputs' shapes";
    } else {
        om_error_format(cause, OM_UNSUPPORTED, "its shapes differ too much for a few programs");
    }
    om_error_prefix(cause, "the CPU has served %" PRId64 " of %" PRId64 " calls", set->host_calls, set->calls);
    return true;
}

om_status om_variants_run(om_variant_set *set, const om_tensor *inputs, om_outputs outputs, om_error *error)
{
    om_unit *unit = set->unit;
    om_variant *variant = NULL;
    om_program *program = NULL;
    om_cover cover = {0};
    bool on_host = true;
    pthread_mutex_lock(&unit->lock);
    om_status status = om_variant_table_acquire(&set->table, set->unit, inputs, &variant, error);
    if (status == OM_OK)
        status = choose_program(set, variant, &cover, &program, error);
    bool padded = program && program != variant->program, waits = set->loader.pending;
    if (status == OM_OK) {
        bool had_host = om_variant_has_host(variant);
        pthread_mutex_unlock(&unit->lock);
        status = om_variant_run(variant, program, inputs, outputs, &on_host, error);
        pthread_mutex_lock(&unit->lock);
        set->policy.may_exceed_limits |= om_variant_has_host(variant) && !had_host;
        if (status == OM_OK) {
            count_call(set, variant, program, on_host);
            set->waiting_calls += on_host && waits;
        }
    }
    om_capacities_finish(&set->capacities, &cover, status == OM_OK && padded && !on_host);
    if (variant)
        om_policy_release(&set->policy, variant);
    om_error cause;
    const char *remedy;
    bool warns = status == OM_OK && on_host && find_why_host_serves(set, &cause, &remedy);
    pthread_mutex_unlock(&unit->lock);
    if (warns)
        om_unit_fall_back(unit, &set->notes, OM_FALLBACK_SHAPES, cause.message, remedy);
    return status;
}

om_engine om_variants_last_engine(om_variant_set *set)
{
    return set->last_engine;
}

void om_variants_describe(const om_variant_set *set, om_text *out)
{
    om_emit_count(out, "calls", set->calls);
    om_emit_count(out, "host_calls", set->host_calls);
    om_emit_count(out, "compiles", set->loader.compiles);
    if (set->notes.fallback)
        om_emit_string(out, "retreat", set->notes.fallback);
    om_capacities_describe(&set->capacities, out);
    om_emit_open(out, "variants", '[');
    for (int i = 0; i < set->table.slots.count; i++) {
        const om_variant *variant = set->table.slots.at[i].variant;
        if (!variant->calls && variant->state == OM_VARIANT_COLD && !variant->notes.compute_units)
            continue; /* it has only asked for a capacity program */
        om_emit_line(out, 2);
        om_emit_open(out, NULL, '{');
        om_variant_describe(variant, out);
        om_emit_close(out, '}');
    }
    om_emit_close(out, ']');
}
