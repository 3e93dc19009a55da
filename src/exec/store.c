/* A counted hash table of constants, under one lock that is never held for long. */
#include "exec/store.h"

#include <pthread.h>
#include <stdlib.h>

enum { FIRST_BUCKETS = 64 };

typedef struct entry {
    om_digest key;
    om_prepared prepared;
    size_t references;
    struct entry *next;
} entry;

struct om_exec_store {
    pthread_mutex_t lock;
    entry **buckets;
    size_t n_buckets, n_entries;
    om_workspace_pool workspaces;
    om_sgemm *sgemm;
};

om_status om_exec_store_create(om_exec_store **out, om_error *error)
{
    om_exec_store *store = calloc(1, sizeof *store);
    entry **buckets = calloc(FIRST_BUCKETS, sizeof *buckets);
    *out = NULL;
    if (!store || !buckets || pthread_mutex_init(&store->lock, NULL) != 0) {
        free(store);
        free(buckets);
        return om_no_memory(error);
    }
    store->buckets = buckets;
    store->n_buckets = FIRST_BUCKETS;
    om_workspace_pool_init(&store->workspaces);
    store->sgemm = om_system_sgemm();
    *out = store;
    return OM_OK;
}

void om_exec_store_destroy(om_exec_store *store)
{
    if (!store)
        return;
    om_workspace_pool_free(&store->workspaces);
    pthread_mutex_destroy(&store->lock);
    free(store->buckets);
    free(store);
}

om_sgemm *om_exec_store_sgemm(const om_exec_store *store)
{
    return store->sgemm;
}

om_workspace_pool *om_exec_store_workspaces(om_exec_store *store)
{
    return &store->workspaces;
}

static void discard(om_prepared prepared)
{
    free(prepared.data);
    if (prepared.packed)
        om_packed_destroy(prepared.packed);
}

/* The pointer to the key's entry, or the NULL at the end of its bucket. */
static entry **locate(const om_exec_store *store, om_digest key)
{
    entry **at = &store->buckets[key.low % store->n_buckets];
    while (*at && !om_digest_equal((*at)->key, key))
        at = &(*at)->next;
    return at;
}

/* If memory runs out the buckets just get longer. */
static void grow(om_exec_store *store)
{
    entry **old = store->buckets, **larger = calloc(2 * store->n_buckets, sizeof *larger);
    if (!larger)
        return;
    store->buckets = larger;
    store->n_buckets *= 2;
    for (size_t i = 0; i < store->n_buckets / 2; i++) {
        while (old[i]) {
            entry *moved = old[i];
            old[i] = moved->next;
            moved->next = NULL;
            *locate(store, moved->key) = moved;
        }
    }
    free(old);
}

bool om_exec_store_find(om_exec_store *store, om_digest key, om_prepared *out)
{
    pthread_mutex_lock(&store->lock);
    entry *found = *locate(store, key);
    if (found) {
        found->references++;
        *out = found->prepared;
    }
    pthread_mutex_unlock(&store->lock);
    return found != NULL;
}

om_status om_exec_store_add(om_exec_store *store, om_digest key, om_prepared *prepared, om_error *error)
{
    entry *fresh = malloc(sizeof *fresh);
    if (!fresh) {
        discard(*prepared);
        return om_no_memory(error);
    }
    *fresh = (entry){.key = key, .prepared = *prepared};

    pthread_mutex_lock(&store->lock);
    if (store->n_entries >= store->n_buckets)
        grow(store);
    entry **at = locate(store, key);
    bool first = !*at;
    if (first) {
        *at = fresh;
        store->n_entries++;
    }
    (*at)->references++;
    *prepared = (*at)->prepared;
    pthread_mutex_unlock(&store->lock);

    if (!first) {
        discard(fresh->prepared);
        free(fresh);
    }
    return OM_OK;
}

void om_exec_store_release(om_exec_store *store, om_digest key)
{
    pthread_mutex_lock(&store->lock);
    entry **at = locate(store, key), *found = *at;
    bool last = found && --found->references == 0;
    if (last) {
        *at = found->next;
        store->n_entries--;
    }
    pthread_mutex_unlock(&store->lock);
    if (last) {
        discard(found->prepared);
        free(found);
    }
}
