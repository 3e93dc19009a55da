/* The `coreml` engine: a program on the device, inside its safety net.
 *
 * When Core ML refuses to load or run the program, or its first result is wrong, the guard remembers that and tries
 * fewer compute units. When none are left, or at once under Strict, it is lost and fails with OM_DEVICE_ERROR.
 * No `error` may be NULL. */
#ifndef OM_RUNTIME_ENGINES_GUARD_H
#define OM_RUNTIME_ENGINES_GUARD_H

#include "runtime/engines/boundary.h"
#include "runtime/engines/package.h"

typedef struct om_guard om_guard;

/* Compiles and loads. Borrows `notes`. */
om_status om_guard_open(om_unit *unit, const om_package *package, om_compute_units compute_units, om_notes *notes,
                        om_guard **out, om_error *error);
/* Takes NULL. */
void om_guard_close(om_guard *guard);

typedef struct om_judge {
    /* Works out the right answer. A failure means that the call is at fault, not the device. */
    om_status (*solve)(void *context, om_error *error);
    /* After `solve`: OM_DEVICE_ERROR if the frame's outputs are wrong. */
    om_status (*compare)(void *context, om_error *error);
    void *context;
    bool insists; /* on comparing, even if the program has been right before */
} om_judge;

/* Threads take turns. */
om_status om_guard_predict(om_guard *guard, const om_frame *frame, const om_judge *judge, om_error *error);

bool om_guard_is_lost(const om_guard *guard);

#endif
