/* The flexible program that Dims may ask for. It is loaded like a variant, and stays. A variant that it serves is bound
 * to it at its first call, which compiles nothing.
 *
 * The unit's lock is held on entry and on return. */
#ifndef OM_RUNTIME_VARIANTS_FLEXIBLE_H
#define OM_RUNTIME_VARIANTS_FLEXIBLE_H

#include "compile/merge.h"
#include "runtime/variants/loader.h"

/* Starts zeroed. */
typedef struct om_flexible_variant {
    om_variant *variant; /* in no table, and NULL until it is needed */
    om_family family;    /* its shapes */
    om_merge *merge;     /* once it is loaded */
    atomic_int bindings;
} om_flexible_variant;

void om_flexible_free(om_flexible_variant *flexible);

/* Loads the program if it is meant for these inputs, which have data only where they are known. `*serves` tells whether
 * it is loaded or on its way. */
om_status om_flexible_load(om_flexible_variant *flexible, om_loader *loader, const om_tensor *inputs, om_load_mode mode,
                           bool *serves, om_error *error);

/* Binds a cold variant if the program serves it. `*pending` tells that it may, once the program is loaded. */
om_status om_flexible_bind(om_flexible_variant *flexible, om_loader *loader, om_variant *variant, om_load_mode mode,
                           bool *pending, om_error *error);

#endif
