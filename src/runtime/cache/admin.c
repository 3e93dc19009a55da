#include "runtime/cache/admin.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "runtime/cache/cache.h"
#include "runtime/cache/disk.h"

#ifdef __APPLE__
#define USER_CACHES "Library/Caches"
#define MODIFIED st_mtimespec
#else
#define USER_CACHES ".cache"
#define MODIFIED st_mtim
#endif

enum { MAX_LABEL = 400 };

om_status om_cache_folder(const char *option, om_path *out, om_error *error)
{
    const char *xdg = getenv("XDG_CACHE_HOME");
    const char *home = getenv("HOME");
    if (*option)
        return om_absolute_path(option, out, error);
    if (xdg && *xdg == '/')
        return om_path_format(out, error, "%s/onemil", xdg);
    if (home && *home)
        return om_path_format(out, error, "%s/" USER_CACHES "/onemil", home);
    return om_error_set(error, OM_IO_ERROR, "there is no cache folder, since HOME is not set; name one");
}

/* The folder may hold other programs' files, which are left alone. */
static bool is_key(const char *name)
{
    return strlen(name) == 32 && strspn(name, "0123456789abcdef") == 32;
}

typedef struct usage {
    uint64_t share; /* of all its files */
    uint64_t own;   /* what removing it would free */
} usage;

static om_status add_usage(void *context, const char *path, const char *relative, const struct stat *info,
                           om_error *error)
{
    (void)path, (void)relative, (void)error;
    usage *u = context;
    uint64_t size = S_ISREG(info->st_mode) ? (uint64_t)info->st_size : 0;
    uint64_t users = info->st_nlink > 2 ? info->st_nlink - 1 : 1; /* one link is in the shared folder */
    u->share += size / users;
    u->own += users == 1 ? size : 0;
    return OM_OK;
}

static usage measure(const char *path)
{
    usage u = {0};
    struct stat info;
    if (lstat(path, &info) == 0 && S_ISREG(info.st_mode))
        add_usage(&u, path, "", &info, NULL);
    else
        (void)om_walk_files(path, add_usage, &u, NULL);
    return u;
}

typedef struct listing {
    om_arena *arena;
    om_cache_items *items;
    const char *kind;
} listing;

static om_status list_item(void *context, const char *path, const char *name, om_error *error)
{
    listing *l = context;
    struct stat info;
    if (!is_key(name) || lstat(path, &info) != 0)
        return OM_OK;
    int64_t seconds = OM_MAX(0, OM_MIN((int64_t)info.MODIFIED.tv_sec, INT64_MAX / 1000000000 - 1));
    om_cache_item item = {l->kind, om_arena_string(l->arena, path, strlen(path)), "", measure(path).share,
                          seconds * 1000000000 + info.MODIFIED.tv_nsec};
    return item.path && OM_APPEND(l->arena, l->items, item) ? OM_OK : om_no_memory(error);
}

static int compare_recency(const void *a, const void *b)
{
    const om_cache_item *x = a;
    const om_cache_item *y = b;
    return x->last_used == y->last_used ? strcmp(x->path, y->path) : x->last_used < y->last_used ? 1 : -1;
}

static om_status list_entries(const char *folder, om_arena *arena, om_cache_items *out, om_error *error)
{
    *out = (om_cache_items){0};
    for (int kind = 0; kind < OM_CACHE_KINDS; kind++) {
        listing l = {arena, out, om_cache_kind_name(kind)};
        om_path path;
        OM_TRY(om_path_format(&path, error, "%s/%s", folder, l.kind));
        if (om_is_folder(path.text))
            OM_TRY(om_list_folder(path.text, list_item, &l, error));
    }
    if (out->count)
        qsort(out->at, (size_t)out->count, sizeof *out->at, compare_recency);
    return OM_OK;
}

/* The second line of the seal. NULL if memory ran out. */
static const char *read_label(om_arena *arena, const char *entry)
{
    om_path path;
    om_mapping seal = {0};
    if (om_path_format(&path, NULL, "%s/" OM_CACHE_SEAL, entry) == OM_OK)
        (void)om_map_file(path.text, &seal, NULL);
    const uint8_t *newline = seal.size ? memchr(seal.data, '\n', seal.size) : NULL;
    size_t length = newline ? seal.size - (size_t)(newline + 1 - seal.data) : 0;
    const char *label = newline ? om_arena_string(arena, (const char *)newline + 1, OM_MIN(length, MAX_LABEL)) : "";
    om_unmap(&seal);
    return label;
}

om_status om_cache_list(const char *folder, om_arena *arena, om_cache_items *out, om_error *error)
{
    OM_TRY(list_entries(folder, arena, out, error));
    for (int i = 0; i < out->count; i++) {
        out->at[i].label = read_label(arena, out->at[i].path);
        if (!out->at[i].label)
            return om_no_memory(error);
    }
    return OM_OK;
}

static om_status remove_if_unshared(void *context, const char *path, const char *name, om_error *error)
{
    (void)context, (void)error;
    struct stat info;
    if (is_key(name) && lstat(path, &info) == 0 && info.st_nlink == 1)
        unlink(path);
    return OM_OK;
}

static om_status remove_oldest(const om_cache_items *items, uint64_t limit, uint64_t *freed, om_error *error)
{
    uint64_t total = 0;
    for (int i = 0; i < items->count; i++)
        total += items->at[i].bytes;
    om_status status = OM_OK;
    for (int i = items->count - 1; i >= 0 && (!limit || total > limit + *freed); i--) {
        int lock = om_lock_exclusive(items->at[i].path);
        if (lock < 0)
            continue;
        uint64_t own = measure(items->at[i].path).own;
        om_status removed = om_remove_tree(items->at[i].path, error);
        om_unlock(&lock);
        *freed += removed == OM_OK ? own : 0;
        status = removed == OM_OK ? status : removed;
    }
    return status;
}

om_status om_cache_trim(const char *folder, uint64_t limit, uint64_t *freed, om_error *error)
{
    om_path path;
    for (int kind = 0; kind < OM_CACHE_KINDS; kind++) {
        OM_TRY(om_path_format(&path, error, "%s/%s", folder, om_cache_kind_name(kind)));
        om_sweep_stages(path.text);
    }
    OM_TRY(om_path_format(&path, error, "%s/" OM_CACHE_SHARED, folder));
    om_arena arena = {0};
    om_cache_items items;
    uint64_t removed = 0;
    om_status status = list_entries(folder, &arena, &items, error);
    if (status == OM_OK)
        status = remove_oldest(&items, limit, &removed, error);
    om_arena_free(&arena);
    (void)om_list_folder(path.text, remove_if_unshared, NULL, NULL);
    if (freed)
        *freed = removed;
    return status;
}
