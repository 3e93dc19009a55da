/* One background thread that does jobs in order. It starts with the first job. */
#ifndef OM_RUNTIME_WORKER_H
#define OM_RUNTIME_WORKER_H

#include <pthread.h>
#include <stdbool.h>

typedef struct om_work_item {
    void (*run)(void *owner, void *subject);
    void *owner, *subject;
    struct om_work_item *next;
} om_work_item;

typedef struct om_worker {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    pthread_t thread;
    bool started, stopping;
    om_work_item *queue;
    const void *busy_for; /* the owner of the running job */
} om_worker;

void om_worker_init(om_worker *worker);
/* Every owner must have cancelled. */
void om_worker_free(om_worker *worker);

/* The job is borrowed until it begins. False if no thread could be started. */
bool om_worker_submit(om_worker *worker, om_work_item *job);
/* Drops the owner's waiting jobs, and waits for its running one. */
void om_worker_cancel(om_worker *worker, const void *owner);

/* For a forked child, which then calls om_worker_init: whether no job was waiting or running at the fork. */
bool om_worker_was_idle(om_worker *worker);

#endif
