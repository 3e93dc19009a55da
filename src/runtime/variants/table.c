#include "runtime/variants/table.h"

enum { MOST_REMEMBERED = 512 };

void om_variant_table_free(om_variant_table *table)
{
    for (int i = 0; i < table->slots.count; i++)
        om_variant_destroy(table->slots.at[i].variant);
    om_arena_free(&table->arena);
}

om_variant_matches om_variant_table_select(const om_variant_table *table, bool (*test)(const om_variant *))
{
    om_variant_matches matches = {0};
    for (int i = 0; i < table->slots.count; i++) {
        om_variant_slot *slot = &table->slots.at[i];
        if (!test(slot->variant))
            continue;
        matches.count++;
        if (!slot->variant->users &&
            (!matches.least_recent || slot->variant->last_used < matches.least_recent->variant->last_used))
            matches.least_recent = slot;
    }
    return matches;
}

static bool holds_nothing(const om_variant *variant)
{
    return !om_variant_has_program(variant) && !om_variant_has_host(variant);
}

static om_status add(om_variant_table *table, om_variant_slot slot, om_error *error)
{
    om_variant_slot *stale =
        table->slots.count >= MOST_REMEMBERED ? om_variant_table_select(table, holds_nothing).least_recent : NULL;
    if (stale) {
        om_variant_destroy(stale->variant);
        *stale = slot;
    } else if (!OM_APPEND(&table->arena, &table->slots, slot)) {
        om_variant_destroy(slot.variant);
        return om_no_memory(error);
    }
    return OM_OK;
}

om_status om_variant_table_acquire(om_variant_table *table, om_unit *unit, const om_tensor *inputs, om_variant **out,
                                   om_error *error)
{
    om_digest key = om_variant_key(unit, inputs);
    om_variant *variant = *out = NULL;
    for (int i = 0; i < table->slots.count && !variant; i++)
        if (om_digest_equal(table->slots.at[i].key, key))
            variant = table->slots.at[i].variant;
    if (!variant) {
        OM_TRY(om_variant_create(unit, inputs, &variant, error));
        OM_TRY(add(table, (om_variant_slot){key, variant}, error));
    }
    variant->users++;
    variant->last_used = ++table->clock;
    *out = variant;
    return OM_OK;
}
