#include "runtime/worker.h"

#include <stddef.h>

enum { STACK_SIZE = 8 << 20 }; /* as on a main thread; Apple's default for others is 512 KB */

void om_worker_init(om_worker *worker)
{
    *worker = (om_worker){.lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};
}

void om_worker_free(om_worker *worker)
{
    pthread_mutex_lock(&worker->lock);
    worker->stopping = true;
    pthread_cond_broadcast(&worker->changed);
    pthread_mutex_unlock(&worker->lock);
    if (worker->started)
        pthread_join(worker->thread, NULL);
    pthread_cond_destroy(&worker->changed);
    pthread_mutex_destroy(&worker->lock);
}

static void *work(void *context)
{
    om_worker *worker = context;
    pthread_mutex_lock(&worker->lock);
    while (!worker->stopping) {
        if (!worker->queue) {
            pthread_cond_wait(&worker->changed, &worker->lock);
            continue;
        }
        om_work_item job = *worker->queue;
        worker->queue = job.next;
        worker->busy_for = job.owner;
        pthread_mutex_unlock(&worker->lock);
        job.run(job.owner, job.subject);
        pthread_mutex_lock(&worker->lock);
        worker->busy_for = NULL;
        pthread_cond_broadcast(&worker->changed);
    }
    pthread_mutex_unlock(&worker->lock);
    return NULL;
}

static bool start(om_worker *worker)
{
    pthread_attr_t attributes;
    if (pthread_attr_init(&attributes) != 0)
        return false;
    pthread_attr_setstacksize(&attributes, STACK_SIZE);
    bool started = pthread_create(&worker->thread, &attributes, work, worker) == 0;
    pthread_attr_destroy(&attributes);
    return started;
}

bool om_worker_submit(om_worker *worker, om_work_item *job)
{
    pthread_mutex_lock(&worker->lock);
    bool started = worker->started = worker->started || start(worker);
    if (started) {
        om_work_item **end = &worker->queue;
        while (*end)
            end = &(*end)->next;
        job->next = NULL;
        *end = job;
        pthread_cond_broadcast(&worker->changed);
    }
    pthread_mutex_unlock(&worker->lock);
    return started;
}

void om_worker_cancel(om_worker *worker, const void *owner)
{
    pthread_mutex_lock(&worker->lock);
    for (om_work_item **link = &worker->queue; *link;) {
        if ((*link)->owner == owner)
            *link = (*link)->next;
        else
            link = &(*link)->next;
    }
    while (worker->busy_for == owner)
        pthread_cond_wait(&worker->changed, &worker->lock);
    pthread_mutex_unlock(&worker->lock);
}

bool om_worker_was_idle(om_worker *worker)
{
    if (pthread_mutex_trylock(&worker->lock) != 0)
        return false;
    bool idle = !worker->queue && !worker->busy_for;
    pthread_mutex_unlock(&worker->lock);
    return idle;
}
