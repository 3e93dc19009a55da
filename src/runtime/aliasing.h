/* A caller may bind an output to the memory of an input, or of another output. The engines write outputs while they
 * still read inputs, and the host may need the inputs again afterwards, so such an output is computed elsewhere and
 * copied into place when the call has succeeded. */
#ifndef OM_RUNTIME_ALIASING_H
#define OM_RUNTIME_ALIASING_H

#include "runtime/unit.h"

/* One call's. */
typedef struct om_unaliased_outputs {
    const om_unit *unit;
    om_outputs callers;
    struct om_buffer_use *buffers; /* the inputs', then those of the outputs so far */
    int count;
} om_unaliased_outputs;

om_status om_unaliased_begin(om_unaliased_outputs *outputs, const om_unit *unit, const om_tensor *inputs,
                             om_outputs callers, om_error *error);
/* The caller's outputs, but overlapping nothing. */
om_outputs om_unaliased_allocator(om_unaliased_outputs *outputs);
/* `status` is the call's. */
void om_unaliased_end(om_unaliased_outputs *outputs, om_status status);

#endif
