#include "runtime/variants/variant_set.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/json.h"
#include "runtime/variants/loader.h"

/* All under the unit's lock. */
struct om_variant_set {
    om_unit *unit;
    om_variant_table table;
    om_variant_policy policy;
    om_loader loader;
    int64_t calls, host_calls;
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
    om_loader_free(&set->loader);
    free(set);
}

om_status om_variants_acquire(om_variant_set *set, const om_tensor *inputs, om_variant **out, om_error *error)
{
    pthread_mutex_lock(&set->unit->lock);
    om_status status = om_variant_table_acquire(&set->table, set->unit, inputs, out, error);
    pthread_mutex_unlock(&set->unit->lock);
    return status;
}

void om_variants_release(om_variant_set *set, om_variant *variant)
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

om_status om_variants_prepare(om_variant_set *set, const om_tensor *inputs, bool in_background, om_error *error)
{
    om_unit *unit = set->unit;
    om_variant *variant = NULL;
    OM_TRY(om_variants_acquire(set, inputs, &variant, error));
    om_status status = OM_OK;
    if (unit->runtime->engine != OM_ENGINE_HOST) {
        pthread_mutex_lock(&unit->lock);
        status = load_own(set, variant, in_background ? OM_LOAD_IN_BACKGROUND : OM_LOAD_HERE_OR_WAIT, error);
        pthread_mutex_unlock(&unit->lock);
    } else if (!in_background) {
        status = om_variant_build_host(variant, error);
    }
    om_variants_release(set, variant);
    return status;
}

/* Applies the policy to one call. `*program` stays NULL if the host is to serve it. */
static om_status choose_program(om_variant_set *set, om_variant *variant, om_program **program, om_error *error)
{
    const om_unit *unit = set->unit;
    if (unit->runtime->engine == OM_ENGINE_HOST)
        return OM_OK;
    bool in_background = unit->runtime->device || unit->options->background_warmup;
    om_load_mode mode = in_background ? OM_LOAD_IN_BACKGROUND : OM_LOAD_HERE;
    if (unit->options->strict)
        OM_TRY(load_own(set, variant, OM_LOAD_HERE_OR_WAIT, error));
    if (variant->state == OM_VARIANT_COLD && om_policy_admits(&set->policy, variant))
        OM_TRY(load_own(set, variant, mode, error));
    /* Under Strict a failed program stays, to repeat its error. */
    if (variant->state == OM_VARIANT_LOADED || unit->options->strict)
        *program = variant->program;
    return OM_OK;
}

static void count_call(om_variant_set *set, om_variant *variant, bool had_program, bool on_host)
{
    set->calls++;
    variant->calls++;
    set->host_calls += on_host;
    variant->host_calls += on_host;
    variant->calls_since_load += !on_host;
    variant->needs_host |= had_program && on_host;
    set->last_engine = on_host ? OM_ENGINE_HOST : set->unit->runtime->engine;
}

om_status om_variants_run(om_variant_set *set, const om_tensor *inputs, om_outputs outputs, om_error *error)
{
    om_unit *unit = set->unit;
    om_variant *variant = NULL;
    om_program *program = NULL;
    pthread_mutex_lock(&unit->lock);
    om_status status = om_variant_table_acquire(&set->table, set->unit, inputs, &variant, error);
    if (status == OM_OK)
        status = choose_program(set, variant, &program, error);
    if (status == OM_OK) {
        bool had_host = om_variant_has_host(variant);
        bool on_host = false;
        pthread_mutex_unlock(&unit->lock);
        status = om_variant_run(variant, program, inputs, outputs, &on_host, error);
        pthread_mutex_lock(&unit->lock);
        set->policy.may_exceed_limits |= om_variant_has_host(variant) && !had_host;
        if (status == OM_OK)
            count_call(set, variant, program != NULL, on_host);
    }
    if (variant)
        om_policy_release(&set->policy, variant);
    pthread_mutex_unlock(&unit->lock);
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
    om_emit_open(out, "variants", '[');
    for (int i = 0; i < set->table.slots.count; i++) {
        const om_variant *variant = set->table.slots.at[i].variant;
        if (!variant->calls && variant->state == OM_VARIANT_COLD && !variant->notes.compute_units)
            continue; /* it has only told the shapes of a padded call's outputs */
        om_emit_line(out, 2);
        om_variant_describe(variant, NULL, out);
    }
    om_emit_close(out, ']');
}
