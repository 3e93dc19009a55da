/* The variants of one model: finds the one for each call, and the program or host executable that serves it. */
#ifndef OM_RUNTIME_VARIANTS_VARIANT_SET_H
#define OM_RUNTIME_VARIANTS_VARIANT_SET_H

#include "runtime/variants/variant.h"

typedef struct om_variant_set om_variant_set;

om_status om_variants_create(om_unit *unit, om_variant_set **out, om_error *error);
/* Takes NULL. */
void om_variants_destroy(om_variant_set *set);
/* Ends the work in the background. */
void om_variants_stop(om_variant_set *set);

/* Compiles and loads whatever the policy says. Only inputs that are known need data. */
om_status om_variants_prepare(om_variant_set *set, const om_tensor *inputs, bool in_background, om_error *error);
om_status om_variants_run(om_variant_set *set, const om_tensor *inputs, om_outputs outputs, om_error *error);

om_engine om_variants_last_engine(om_variant_set *set);
/* Appends members of a JSON object. The caller holds the unit's lock. */
void om_variants_describe(const om_variant_set *set, om_text *out);

#endif
