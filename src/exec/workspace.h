/* Memory for the length of a call. Workspaces are kept and only grow, so repeated calls allocate nothing. */
#ifndef OM_EXEC_WORKSPACE_H
#define OM_EXEC_WORKSPACE_H

#include <pthread.h>

#include "kernels/kernels.h"

/* A thread-safe stack. In time each of its workspaces grows to the largest request, so users whose needs differ widely
 * keep a pool each. */
typedef struct om_workspace_pool {
    pthread_mutex_t lock;
    struct om_workspace *idle;
} om_workspace_pool;

enum { OM_WORKSPACE_ALIGNMENT = 64 };

/* For carving one workspace into aligned parts. */
static inline size_t om_workspace_round(size_t size)
{
    return (size + OM_WORKSPACE_ALIGNMENT - 1) / OM_WORKSPACE_ALIGNMENT * OM_WORKSPACE_ALIGNMENT;
}

void om_workspace_pool_init(om_workspace_pool *pool);
void om_workspace_pool_free(om_workspace_pool *pool);

/* Uninitialised; NULL if memory ran out. Give workspaces back in the reverse order of taking. */
void *om_workspace_take(om_workspace_pool *pool, size_t size);
/* Takes NULL. */
void om_workspace_give(om_workspace_pool *pool, void *memory);

/* Further memory that stays with a workspace, for kernels to grow as they need. */
om_scratch *om_workspace_scratch(void *memory);

#endif
