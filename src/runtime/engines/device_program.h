/* The `coreml` engine: a program on the device, inside its safety net.
 *
 * Compute units that give a wrong result are given up, and that is remembered. Those that give an error are left for a
 * while, and remembered only if they have never worked and do the same in another session. Fewer units are tried
 * meanwhile, except under Strict. A call that none serve gives OM_DEVICE_ERROR.
 * No `error` may be NULL. */
#ifndef OM_RUNTIME_ENGINES_DEVICE_PROGRAM_H
#define OM_RUNTIME_ENGINES_DEVICE_PROGRAM_H

#include "runtime/engines/package.h"
#include "runtime/engines/result_check.h"

typedef struct om_device_program om_device_program;

/* Compiles and loads. Borrows `notes`. */
om_status om_device_program_open(om_unit *unit, const om_package *package, om_compute_units compute_units,
                                 om_notes *notes, om_device_program **out, om_error *error);
/* Takes NULL. */
void om_device_program_close(om_device_program *program);

/* Threads take turns. */
om_status om_device_program_predict(om_device_program *program, const om_frame *frame, om_result_check *check,
                                    om_error *error);

/* Whether no compute units are left to try, now or later. */
bool om_device_program_has_failed(const om_device_program *program);

#endif
