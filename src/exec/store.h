/* The inside of om_exec_store: shared constants, and the workspaces that runs borrow. */
#ifndef OM_EXEC_STORE_H
#define OM_EXEC_STORE_H

#include "exec/exec.h"
#include "exec/workspace.h"
#include "kernels/dense.h"

/* One of the two is set. */
typedef struct om_prepared {
    void *data; /* from malloc */
    om_packed *packed;
} om_prepared;

/* Takes a reference, if the store has the key. */
bool om_exec_store_find(om_exec_store *store, om_digest key, om_prepared *out);
/* Gives `prepared` to the store, even on failure, and takes a reference. If another thread added the key first,
 * `prepared` becomes that thread's. */
om_status om_exec_store_add(om_exec_store *store, om_digest key, om_prepared *prepared, om_error *error);
void om_exec_store_release(om_exec_store *store, om_digest key);

/* om_system_sgemm(), looked up once. */
om_sgemm *om_exec_store_sgemm(const om_exec_store *store);

/* For the memory plans of runs. */
om_workspace_pool *om_exec_store_workspaces(om_exec_store *store);

#endif
