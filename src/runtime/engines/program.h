/* A graph compiled for Core ML and loaded on the simulator or the device, with the boundary around it. */
#ifndef OM_RUNTIME_ENGINES_PROGRAM_H
#define OM_RUNTIME_ENGINES_PROGRAM_H

#include "runtime/engines/result_check.h"
#include "runtime/unit.h"

typedef struct om_program om_program;

/* Legalises the optimised graph `g`, which may be destroyed afterwards. Borrows `notes`, and the contract, which
 * is NULL unless it is a capacity program. */
om_status om_program_create(om_unit *unit, om_graph *g, const om_contract *contract, const char *label, om_notes *notes,
                            om_program **out, om_error *error);
/* Takes NULL. */
void om_program_destroy(om_program *program);

/* OM_UNSUPPORTED if the inputs hold what Core ML would change. Threads may call it at once. */
om_status om_program_run(om_program *program, const om_tensor *inputs, void *const *outputs,
                         om_host_reference reference, om_error *error);

/* The one that it was made with. */
const om_mend *om_program_mend(const om_program *program);
/* Unless this is NULL, om_program_run gives its results. */
const om_crops *om_program_crops(const om_program *program);

/* Whether the device has given it up for good. */
bool om_program_has_failed(const om_program *program);

#endif
