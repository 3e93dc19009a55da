/* Which variants get a program of their own (admission), and which lose it again (eviction).
 *
 * A shape is compiled at its second call, while fewer than eight programs are loaded. After that it must evict the
 * least recently used one, by being called `eviction_threshold` times while that one is not called at all. The
 * threshold doubles whenever the evicted program had not repaid its compile, so no pattern of calls keeps the compiler
 * busy for nothing.
 *
 * All is under the unit's lock. */
#ifndef OM_RUNTIME_VARIANTS_POLICY_H
#define OM_RUNTIME_VARIANTS_POLICY_H

#include "runtime/variants/table.h"

enum { OM_MOST_LOADED = 8 }; /* programs, and as many host executables */

typedef struct om_variant_policy {
    const om_unit *unit;
    om_variant_table *table;
    int64_t eviction_threshold;
    bool may_exceed_limits; /* so the next release looks for something to evict */
} om_variant_policy;

om_variant_policy om_policy_of(const om_unit *unit, om_variant_table *table);

/* Whether Dims names one of its dimensions, and lists the size of each that it names. */
bool om_is_listed(const om_variant *variant);

/* Counts a call of a cold variant, and tells whether to compile it. */
bool om_policy_admits(om_variant_policy *policy, om_variant *variant);

/* Unloads what exceeds the limits. Variants in use are spared until a later release. */
void om_policy_evict(om_variant_policy *policy);

/* Counts one user less, and frees what the variant no longer needs. */
void om_policy_release(om_variant_policy *policy, om_variant *variant);

#endif
