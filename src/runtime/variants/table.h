/* The variants of one model that are remembered, by key and by when they were last used. */
#ifndef OM_RUNTIME_VARIANTS_TABLE_H
#define OM_RUNTIME_VARIANTS_TABLE_H

#include "runtime/variants/variant.h"

typedef struct om_variant_slot {
    om_digest key;
    om_variant *variant;
} om_variant_slot;

/* Starts zeroed, and is used under the unit's lock. */
typedef struct om_variant_table {
    om_arena arena;
    OM_LIST(om_variant_slot) slots;
    int64_t clock; /* ticks at each use */
} om_variant_table;

void om_variant_table_free(om_variant_table *table);

/* Finds or makes the variant for these inputs, and counts one more user of it. */
om_status om_variant_table_acquire(om_variant_table *table, om_unit *unit, const om_tensor *inputs, om_variant **out,
                                   om_error *error);

typedef struct om_variant_matches {
    int count;
    om_variant_slot *least_recent; /* of those without users, or NULL */
} om_variant_matches;

om_variant_matches om_variant_table_select(const om_variant_table *table, bool (*test)(const om_variant *));

#endif
