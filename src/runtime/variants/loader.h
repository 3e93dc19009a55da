/* Takes variants from cold through loading to loaded or refused, in the caller's thread or in the background. */
#ifndef OM_RUNTIME_VARIANTS_LOADER_H
#define OM_RUNTIME_VARIANTS_LOADER_H

#include "runtime/variants/policy.h"

/* Under the unit's lock. */
typedef struct om_loader {
    om_unit *unit;
    om_variant_policy *policy;
    pthread_cond_t finished;
    int64_t compiles;
    int pending;
} om_loader;

typedef enum {
    OM_LOAD_IN_BACKGROUND,
    OM_LOAD_HERE,         /* unless another thread is loading it */
    OM_LOAD_HERE_OR_WAIT, /* for that thread */
} om_load_mode;

om_loader om_loader_of(om_unit *unit, om_variant_policy *policy);
/* Ends the work in the background. The caller does not hold the lock. */
void om_loader_stop(om_loader *loader);
void om_loader_free(om_loader *loader);

/* Loads the variant if it is cold, and fails if `builder` does. The lock is held on entry and on return. */
om_status om_loader_load(om_loader *loader, om_variant *variant, om_program_builder builder, om_load_mode mode,
                         om_error *error);

#endif
