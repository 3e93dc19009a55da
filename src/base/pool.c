/* The caller opens a loop and works on it too. Workers join while it is open, so one that wakes late delays nobody.
 * Between loops they spin briefly, since a model's ops follow one another faster than a thread can be woken. */
#include "base/pool.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

enum { MAX_THREADS = 256, RANGES_PER_THREAD = 8, SPINS = 4000, WORKER_STACK = 2 << 20 };

struct om_pool {
    int threads, started;
    bool tried_to_start;
    pthread_t workers[MAX_THREADS];
    pthread_mutex_t lock;
    pthread_cond_t wake;
    atomic_bool busy, open, closing;
    atomic_int next_thread, sleepers, joined;
    atomic_uint generation;

    /* The open loop. */
    om_task *task;
    void *context;
    int64_t count, range;
    _Atomic int64_t next;
};

static _Thread_local const om_lent_threads *borrowed;

int om_core_count(void)
{
    long count = sysconf(_SC_NPROCESSORS_ONLN);
#if defined(__linux__) && defined(CPU_COUNT)
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) == 0)
        count = CPU_COUNT(&allowed);
#endif
    return (int)OM_MAX(OM_MIN(count, MAX_THREADS), 1);
}

static void relax(void)
{
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("isb");
#endif
}

static void take_ranges(om_pool *pool, int thread)
{
    for (;;) {
        int64_t begin = atomic_fetch_add(&pool->next, pool->range);
        if (begin >= pool->count)
            return;
        pool->task(pool->context, begin, OM_MIN(begin + pool->range, pool->count), thread);
    }
}

static unsigned await_generation(om_pool *pool, unsigned seen)
{
    for (int spin = 0; spin < SPINS && pool->generation == seen; spin++)
        relax();
    if (pool->generation == seen) {
        pthread_mutex_lock(&pool->lock);
        pool->sleepers++;
        while (pool->generation == seen)
            pthread_cond_wait(&pool->wake, &pool->lock);
        pool->sleepers--;
        pthread_mutex_unlock(&pool->lock);
    }
    return pool->generation;
}

static void next_generation(om_pool *pool)
{
    pool->generation++;
    if (pool->sleepers) {
        pthread_mutex_lock(&pool->lock);
        pthread_cond_broadcast(&pool->wake);
        pthread_mutex_unlock(&pool->lock);
    }
}

static void *work(void *argument)
{
    om_pool *pool = argument;
    int thread = ++pool->next_thread;
    for (unsigned seen = await_generation(pool, 0); !pool->closing; seen = await_generation(pool, seen)) {
        pool->joined++;
        if (pool->open)
            take_ranges(pool, thread);
        pool->joined--;
    }
    return NULL;
}

/* If the system refuses a thread, the pool makes do with fewer. Signals are left to the program's own threads. */
static void start_workers(om_pool *pool)
{
    pthread_attr_t attributes;
    sigset_t all;
    sigset_t before;
    pool->tried_to_start = true;
    if (pthread_attr_init(&attributes) != 0)
        return;
    pthread_attr_setstacksize(&attributes, WORKER_STACK);
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    while (pool->started < pool->threads - 1 &&
           pthread_create(&pool->workers[pool->started], &attributes, work, pool) == 0)
        pool->started++;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&attributes);
}

static void init(om_pool *pool, int threads)
{
    *pool = (om_pool){.threads = threads, .lock = PTHREAD_MUTEX_INITIALIZER, .wake = PTHREAD_COND_INITIALIZER};
}

om_status om_pool_create(int threads, om_pool **out, om_error *error)
{
    *out = malloc(sizeof **out);
    if (!*out)
        return om_no_memory(error);
    init(*out, threads > 0 ? OM_MIN(threads, MAX_THREADS) : om_core_count());
    return OM_OK;
}

void om_pool_forget_threads(om_pool *pool)
{
    init(pool, pool->threads);
}

void om_pool_destroy(om_pool *pool)
{
    if (pool) {
        pool->closing = true;
        next_generation(pool);
        for (int i = 0; i < pool->started; i++)
            pthread_join(pool->workers[i], NULL);
        pthread_cond_destroy(&pool->wake);
        pthread_mutex_destroy(&pool->lock);
    }
    free(pool);
}

int om_pool_threads(const om_pool *pool)
{
    return pool ? pool->threads : 1;
}

static void run_on_workers(om_pool *pool)
{
    if (!pool->tried_to_start)
        start_workers(pool);
    pool->open = true;
    next_generation(pool);
    take_ranges(pool, 0);
    pool->open = false;
    for (int spin = 0; pool->joined; spin += spin < SPINS) {
        if (spin < SPINS)
            relax();
        else
            sched_yield();
    }
}

void om_borrow_threads(const om_lent_threads *threads)
{
    borrowed = threads;
}

static void work_on_borrowed_thread(void *pool, size_t index)
{
    take_ranges(pool, (int)index);
}

void om_parallel_for(om_pool *pool, int64_t count, int64_t grain, om_task *task, void *context)
{
    grain = OM_MAX(grain, 1);
    if (count <= 0)
        return;
    if (om_pool_threads(pool) == 1 || count <= grain || atomic_exchange(&pool->busy, true)) {
        task(context, 0, count, 0);
        return;
    }
    pool->task = task;
    pool->context = context;
    pool->count = count;
    pool->range = OM_MAX(grain, count / ((int64_t)pool->threads * RANGES_PER_THREAD));
    pool->next = 0;
    if (borrowed)
        borrowed->run(borrowed->context, work_on_borrowed_thread, (size_t)pool->threads, pool);
    else
        run_on_workers(pool);
    pool->busy = false;
}
