#include "runtime/cache/disk.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <time.h>
#include <unistd.h>

enum { MAX_DEPTH = 16, ONE_DAY = 24 * 60 * 60 };

om_status om_absolute_path(const char *path, om_path *out, om_error *error)
{
    const char *home = getenv("HOME");
    if (strncmp(path, "~/", 2) == 0 && home && *home)
        return om_path_format(out, error, "%s/%s", home, path + 2);
    om_path here;
    if (*path == '/' || !getcwd(here.text, sizeof here.text))
        return om_path_format(out, error, "%s", path);
    return om_path_format(out, error, "%s/%s", here.text, path);
}

typedef struct walk {
    om_file_visitor *visit;
    void *context;
    size_t root_length;
    int depth;
} walk;

static om_status walk_entry(void *context, const char *path, const char *name, om_error *error)
{
    const walk *outer = context;
    struct stat info;
    if (*name == '.')
        return OM_OK;
    if (lstat(path, &info) != 0)
        return om_error_errno(error, "read", path);
    OM_TRY(outer->visit(outer->context, path, path + outer->root_length + 1, &info, error));
    if (!S_ISDIR(info.st_mode))
        return OM_OK;
    walk inner = *outer;
    if (++inner.depth > MAX_DEPTH)
        return om_error_set(error, OM_INVALID, "'%s' lies too deep to be part of a model; remove it", path);
    return om_list_folder(path, walk_entry, &inner, error);
}

om_status om_walk_files(const char *folder, om_file_visitor *visit, void *context, om_error *error)
{
    walk root = {visit, context, strlen(folder), 0};
    return om_list_folder(folder, walk_entry, &root, error);
}

static int lock_path(const char *path, int operation)
{
    int lock = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (lock < 0)
        return -1;
    int result = 0;
    while ((result = flock(lock, operation)) != 0 && errno == EINTR)
        continue;
    bool busy = result != 0 && errno == EWOULDBLOCK;
    /* The previous holder may have removed or replaced it. */
    struct stat held;
    struct stat named;
    if (busy || fstat(lock, &held) != 0 || stat(path, &named) != 0 || held.st_ino != named.st_ino)
        om_unlock(&lock);
    return lock;
}

int om_lock_shared(const char *path)
{
    return lock_path(path, LOCK_SH);
}

int om_lock_exclusive(const char *path)
{
    return lock_path(path, LOCK_EX | LOCK_NB);
}

void om_unlock(int *lock)
{
    if (*lock >= 0)
        close(*lock);
    *lock = -1;
}

bool om_remove_unless_locked(const char *path)
{
    int lock = om_lock_exclusive(path);
    bool removed = lock >= 0 && om_remove_tree(path, NULL) == OM_OK;
    om_unlock(&lock);
    return removed;
}

static om_status fail_if_locked(void *context, const char *path, const char *name, om_error *error)
{
    (void)context, (void)name, (void)error;
    int lock = om_lock_exclusive(path);
    om_status status = lock < 0 ? OM_IO_ERROR : OM_OK;
    om_unlock(&lock);
    return status;
}

typedef struct leftover_name {
    const char *prefix, *suffix;
} leftover_name;

/* A process in another container looks dead, so its lock is asked too. Ids are reused, so age counts as well. */
static om_status sweep_stage(void *context, const char *path, const char *name, om_error *error)
{
    (void)error;
    const leftover_name *form = context;
    struct stat info;
    if (strncmp(name, form->prefix, strlen(form->prefix)) != 0 || !om_path_has_suffix(name, form->suffix) ||
        lstat(path, &info) != 0)
        return OM_OK;
    char *end = NULL;
    long pid = strtol(name + strlen(form->prefix), &end, 10);
    if (pid <= 0 || pid > INT_MAX || *end != '-' || info.st_uid != geteuid())
        return OM_OK;
    bool dead = (kill((pid_t)pid, 0) != 0 && errno == ESRCH) || time(NULL) - info.st_mtime > ONE_DAY;
    if (dead && (!S_ISDIR(info.st_mode) || om_list_folder(path, fail_if_locked, NULL, NULL) == OM_OK))
        (void)om_remove_tree(path, NULL);
    return OM_OK;
}

void om_sweep_leftovers(const char *folder, const char *prefix, const char *suffix)
{
    (void)om_list_folder(folder, sweep_stage, &(leftover_name){prefix, suffix}, NULL);
}

void om_sweep_stages(const char *folder)
{
    om_sweep_leftovers(folder, OM_STAGE_PREFIX, "");
}

om_status om_stage_temporary(om_stage *stage, const char *name, om_error *error)
{
    const char *folder = getenv("TMPDIR");
    if (!folder || !om_is_folder(folder))
        folder = "/tmp";
    om_sweep_stages(folder);
    om_path destination;
    OM_TRY(om_path_format(&destination, error, "%s/%s", folder, name));
    return om_stage_begin(stage, destination.text, error);
}
