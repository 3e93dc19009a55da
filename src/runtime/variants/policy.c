#include "runtime/variants/policy.h"

enum { LEAST_THRESHOLD = 2, MOST_THRESHOLD = 1024, CALLS_THAT_REPAY = 32 };

om_variant_policy om_policy_of(const om_unit *unit, om_variant_table *table)
{
    return (om_variant_policy){.unit = unit, .table = table, .eviction_threshold = LEAST_THRESHOLD};
}

bool om_is_listed(const om_variant *variant)
{
    const om_unit *unit = variant->unit;
    bool named = false;
    for (int i = 0; i < unit->n_inputs; i++) {
        const om_onnx_value *input = om_unit_input(unit, i);
        const om_type *type = &variant->inputs[i].type;
        if (unit->known[i])
            return false;
        for (int axis = 0; axis < type->rank && type->rank == input->rank; axis++) {
            const om_dim_sizes *dim = om_dims_find(&unit->options->dims, input->dim_name[axis]);
            bool listed = !dim;
            for (int k = 0; dim && k < dim->count; k++)
                listed |= dim->sizes[k] == type->dim[axis];
            if (!listed)
                return false;
            named |= dim != NULL;
        }
    }
    return named;
}

bool om_policy_admits(om_variant_policy *policy, om_variant *variant)
{
    om_variant_matches loaded = om_variant_table_select(policy->table, om_variant_has_program);
    if (!variant->misses)
        variant->first_miss = policy->table->clock;
    if (loaded.count < OM_MOST_LOADED)
        return ++variant->misses >= LEAST_THRESHOLD || om_is_listed(variant);
    if (!loaded.least_recent)
        return false;
    const om_variant *victim = loaded.least_recent->variant;
    if (variant->first_miss < victim->last_used) {
        variant->misses = 0;
        variant->first_miss = policy->table->clock;
    }
    int64_t threshold = policy->eviction_threshold;
    if (++variant->misses < threshold)
        return false;
    policy->eviction_threshold = victim->calls_since_load >= CALLS_THAT_REPAY ? OM_MAX(threshold / 2, LEAST_THRESHOLD)
                                                                              : OM_MIN(threshold * 2, MOST_THRESHOLD);
    return true;
}

static void unload(om_variant *variant)
{
    om_program_destroy(variant->program);
    variant->program = NULL;
    variant->misses = 0;
    if (variant->state == OM_VARIANT_LOADED)
        variant->state = OM_VARIANT_COLD;
}

/* False if variants in use keep it from the limit. */
static bool evict_down_to(om_variant_table *table, int limit, bool (*test)(const om_variant *),
                          void (*evict)(om_variant *))
{
    om_variant_matches matches;
    while ((matches = om_variant_table_select(table, test)).count > limit && matches.least_recent)
        evict(matches.least_recent->variant);
    return matches.count <= limit;
}

void om_policy_evict(om_variant_policy *policy)
{
    bool within = evict_down_to(policy->table, OM_MOST_LOADED, om_variant_has_program, unload);
    within &= evict_down_to(policy->table, OM_MOST_LOADED, om_variant_has_host, om_variant_drop_host);
    policy->may_exceed_limits = !within;
}

void om_policy_release(om_variant_policy *policy, om_variant *variant)
{
    const om_unit *unit = policy->unit;
    if (variant->state == OM_VARIANT_LOADED && om_program_has_failed(variant->program))
        variant->state = OM_VARIANT_REFUSED;
    if (--variant->users == 0 && variant->state == OM_VARIANT_REFUSED && variant->program && !unit->options->strict)
        unload(variant);
    if (!variant->users && variant->state == OM_VARIANT_LOADED &&
        om_program_mend(variant->program) != om_latest_mend(&unit->mends)) {
        unload(variant);
        variant->misses = LEAST_THRESHOLD; /* so that the next call loads its successor */
    }
    /* With one shape, a host that has checked or stood in for the program would only hold a second copy of the
     * weights. With many, it keeps them packed for the next new shape. */
    if (!variant->users && unit->single && variant->calls_since_load && !variant->needs_host)
        om_variant_drop_host(variant);
    if (policy->may_exceed_limits)
        om_policy_evict(policy);
}
