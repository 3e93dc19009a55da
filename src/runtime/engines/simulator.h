/* The `simulator` engine: a program's file is read back, checked against Core ML's rules and run on the executor. */
#ifndef OM_RUNTIME_ENGINES_SIMULATOR_H
#define OM_RUNTIME_ENGINES_SIMULATOR_H

#include "runtime/engines/boundary.h"
#include "runtime/engines/package.h"

typedef struct om_simulated_file {
    om_coreml_file *file;
    bool shipped; /* it came with a precompiled model */
} om_simulated_file;

/* Close `out->file` even after a failure. */
om_status om_simulator_open(om_unit *unit, const om_package *package, om_notes *notes, om_simulated_file *out,
                            om_error *error);

/* Makes an executable of the file at the shapes of the boundary's features. The file must outlive it. */
om_status om_simulator_prepare(const om_unit *unit, const om_simulated_file *file, const om_boundary *boundary,
                               om_executable **out, om_error *error);

#endif
