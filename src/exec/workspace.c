#include "exec/workspace.h"

#include <stdlib.h>

/* The memory begins OM_WORKSPACE_ALIGNMENT bytes after this header. */
typedef struct om_workspace {
    struct om_workspace *next;
    size_t size;
    om_scratch scratch;
} om_workspace;

static om_workspace *header_of(void *memory)
{
    return (om_workspace *)((char *)memory - OM_WORKSPACE_ALIGNMENT);
}

static om_workspace *create(size_t size)
{
    om_workspace *workspace = om_alloc_aligned(OM_WORKSPACE_ALIGNMENT + size);
    if (workspace)
        *workspace = (om_workspace){.size = size};
    return workspace;
}

static void destroy(om_workspace *workspace)
{
    if (workspace)
        om_scratch_free(&workspace->scratch);
    free(workspace);
}

void om_workspace_pool_init(om_workspace_pool *pool)
{
    *pool = (om_workspace_pool){.lock = PTHREAD_MUTEX_INITIALIZER};
}

void om_workspace_pool_free(om_workspace_pool *pool)
{
    while (pool->idle) {
        om_workspace *next = pool->idle->next;
        destroy(pool->idle);
        pool->idle = next;
    }
    pthread_mutex_destroy(&pool->lock);
}

void *om_workspace_take(om_workspace_pool *pool, size_t size)
{
    pthread_mutex_lock(&pool->lock);
    om_workspace *taken = pool->idle;
    if (taken)
        pool->idle = taken->next;
    pthread_mutex_unlock(&pool->lock);
    if (!taken || taken->size < size) {
        destroy(taken);
        /* Room to spare, so that a length that grows by one each call seldom moves it. Untouched pages cost nothing. */
        taken = create(size + size / 2);
    }
    if (!taken)
        taken = create(size);
    return taken ? (char *)taken + OM_WORKSPACE_ALIGNMENT : NULL;
}

void om_workspace_give(om_workspace_pool *pool, void *memory)
{
    if (!memory)
        return;
    om_workspace *given = header_of(memory);
    pthread_mutex_lock(&pool->lock);
    given->next = pool->idle;
    pool->idle = given;
    pthread_mutex_unlock(&pool->lock);
}

om_scratch *om_workspace_scratch(void *memory)
{
    return &header_of(memory)->scratch;
}
