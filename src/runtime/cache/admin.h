/* The cache folder as a whole: where it is, what it holds, and removing from it. */
#ifndef OM_RUNTIME_CACHE_ADMIN_H
#define OM_RUNTIME_CACHE_ADMIN_H

#include "base/arena.h"
#include "base/file.h"

/* `option` unless that is ""; else "onemil" in $XDG_CACHE_HOME, ~/Library/Caches (Apple) or ~/.cache. */
om_status om_cache_folder(const char *option, om_path *out, om_error *error);

typedef struct om_cache_item {
    const char *kind; /* "programs", "compiled", "weights" or "verdicts" */
    const char *path, *label;
    uint64_t bytes;    /* with an equal share of each file that it has in common with other entries */
    int64_t last_used; /* nanoseconds since 1970 */
} om_cache_item;

typedef OM_LIST(om_cache_item) om_cache_items;

/* The most recently used first. A missing folder is an empty cache. */
om_status om_cache_list(const char *folder, om_arena *arena, om_cache_items *out, om_error *error);

/* Removes the least recently used entries until the rest fit `limit`, and what dead processes left. It spares entries
 * that a running process needs, and files that are not ours. `freed` may be NULL. */
om_status om_cache_trim(const char *folder, uint64_t limit, uint64_t *freed, om_error *error);

static inline om_status om_cache_clear(const char *folder, uint64_t *freed, om_error *error)
{
    return om_cache_trim(folder, 0, freed, error);
}

#endif
