/* Output that appears whole or not at all: it is built in a hidden folder beside its place, then renamed. */
#ifndef OM_BASE_STAGE_H
#define OM_BASE_STAGE_H

#include "base/file.h"

/* Staging folders and files are named OM_STAGE_PREFIX "PID-XXXXXX". */
#define OM_STAGE_PREFIX ".onemil-"

typedef struct om_stage {
    om_path path; /* create the file or folder here; it has the destination's name */
    om_path folder, destination;
    int lock; /* on the folder, which keeps it from being swept */
} om_stage;

/* The destination's parent must exist. Sweeps it first. */
om_status om_stage_begin(om_stage *stage, const char *destination, om_error *error);
/* Begins a stage in the system's temporary folder, to be discarded rather than published. */
om_status om_stage_temporary(om_stage *stage, const char *name, om_error *error);
/* Moves the output into place and ends the stage. On failure, what was at the destination is still there.
 * Without `replace`, an existing destination is an OM_IO_ERROR. */
om_status om_stage_publish(om_stage *stage, bool replace, om_error *error);
/* Ends the stage and removes what it holds. Does nothing to a stage that has ended. */
void om_stage_discard(om_stage *stage);

/* Replaces a small file in one step. */
om_status om_publish_file(const char *path, const void *data, size_t size, om_error *error);

/* Removes the stages in `folder` whose processes have died. One that is locked, or holds something that is, stays. */
void om_sweep_stages(const char *folder);
/* The same for what is named `prefix`, a process id, a hyphen, anything, and `suffix`. */
void om_sweep_leftovers(const char *folder, const char *prefix, const char *suffix);

#endif
