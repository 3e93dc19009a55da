/* A graph compiled for Core ML and loaded on the simulator or the device, with the boundary around it. */
#ifndef OM_RUNTIME_ENGINES_PROGRAM_H
#define OM_RUNTIME_ENGINES_PROGRAM_H

#include "compile/family.h"
#include "runtime/engines/boundary.h"
#include "runtime/unit.h"

typedef struct om_program om_program;

/* Legalises the optimised graph `g`, which may be destroyed afterwards. Borrows `notes`. */
om_status om_program_create(om_unit *unit, om_graph *g, const char *label, om_notes *notes, om_program **out,
                            om_error *error);
/* A flexible program for the family. It runs only through the programs that are bound to it, and must outlive them. */
om_status om_program_merge(om_unit *unit, const om_family *family, const char *label, om_notes *notes, om_program **out,
                           om_error *error);
/* Like om_program_create, with nothing compiled. OM_UNSUPPORTED if `flexible` does not compute what `g` does. */
om_status om_program_bind(om_program *flexible, om_graph *g, om_program **out, om_error *error);
/* Takes NULL. */
void om_program_destroy(om_program *program);

const om_boundary *om_program_boundary(const om_program *program);

/* Gives the host's answers to the same call, for the device's to be compared with. */
typedef struct om_host_oracle {
    om_status (*run)(void *context, const om_tensor *inputs, om_outputs outputs, om_error *error);
    void *context;
} om_host_oracle;

/* The inputs have passed om_boundary_check. Threads may call it at once. */
om_status om_program_run(om_program *program, const om_tensor *inputs, void *const *outputs, om_host_oracle reference,
                         om_error *error);

/* Whether the device has given it up for good. */
bool om_program_is_lost(const om_program *program);

#endif
