/* A pool of threads for parallel loops. */
#ifndef OM_BASE_POOL_H
#define OM_BASE_POOL_H

#include "base/error.h"

typedef struct om_pool om_pool;

/* The cores that this process may use. */
int om_core_count(void);

/* `threads` counts the caller; 0 means om_core_count(). Workers start when first needed. */
om_status om_pool_create(int threads, om_pool **out, om_error *error);
void om_pool_destroy(om_pool *pool);
/* For a forked child, which has none of the workers, before it uses or destroys the pool. */
void om_pool_forget_threads(om_pool *pool);
/* 1 for NULL. */
int om_pool_threads(const om_pool *pool);

/* `thread` is below om_pool_threads(), and no two running tasks of one loop share it. */
typedef void om_task(void *context, int64_t begin, int64_t end, int thread);

/* Covers [0, count) with ranges of at least `grain` items, and returns when all are done. Allocates nothing.
 * If the pool is NULL or busy with another loop, the caller does all the work, as thread 0. */
void om_parallel_for(om_pool *pool, int64_t count, int64_t grain, om_task *task, void *context);

/* Another library's threads. `run` calls `work` once for each index below `count`, on any of them, and waits. */
typedef struct om_lent_threads {
    void (*run)(void *context, void (*work)(void *argument, size_t index), size_t count, void *argument);
    void *context;
} om_lent_threads;

/* Until the next call, which may pass NULL, the loops that this thread opens run on those in place of a pool's own. */
void om_borrow_threads(const om_lent_threads *threads);

#endif
