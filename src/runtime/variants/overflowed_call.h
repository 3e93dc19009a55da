/* Never a silent NaN: a float16 program whose output is not finite where the host's is gets more of float32. */
#ifndef OM_RUNTIME_VARIANTS_OVERFLOWED_CALL_H
#define OM_RUNTIME_VARIANTS_OVERFLOWED_CALL_H

#include "runtime/variants/variant.h"

/* Follows a call that `program` has served. If float16 has spoilt the outputs, the unit gets a mend, and they become
 * the host's or, under Strict, those of a mended program. The caller does not hold the lock. */
om_status om_mend_overflow(om_variant *variant, const om_program *program, const om_tensor *inputs,
                           void *const *outputs, bool *on_host, om_error *error);

#endif
