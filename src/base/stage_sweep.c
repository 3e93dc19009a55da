/* Removes what dead processes have left behind. */
#include "base/stage.h"

#include <ctype.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "base/lock.h"
#include "base/process.h"

enum { ONE_DAY = 24 * 60 * 60 };

typedef struct name_form {
    const char *prefix, *suffix;
} name_form;

/* 0 if the name is of another form. */
static pid_t process_in_name(const char *name, const name_form *form)
{
    size_t length = strlen(form->prefix);
    if (strncmp(name, form->prefix, length) != 0 || !isdigit((unsigned char)name[length]) ||
        !om_path_has_suffix(name, form->suffix))
        return 0;
    char *end = NULL;
    long process = strtol(name + length, &end, 10);
    return process <= INT_MAX && *end == '-' ? (pid_t)process : 0;
}

static om_status fail_if_locked(void *context, const char *path, const char *name, om_error *error)
{
    (void)context, (void)name, (void)error;
    int lock = om_lock_exclusive(path);
    om_status status = lock < 0 ? OM_IO_ERROR : OM_OK;
    om_unlock(&lock);
    return status;
}

/* An owner holds a lock on the folder or on what is in it, which also speaks for one in another container. The process
 * id covers the moment before the lock is taken, and file systems without locks; after a day it may be another's. */
static om_status sweep_entry(void *form, const char *path, const char *name, om_error *error)
{
    (void)error;
    pid_t process = process_in_name(name, form);
    struct stat info;
    if (!process || lstat(path, &info) != 0 || info.st_uid != geteuid())
        return OM_OK;
    if (om_process_lives(process) && time(NULL) - info.st_mtime <= ONE_DAY)
        return OM_OK;
    if (!S_ISDIR(info.st_mode) || om_list_folder(path, fail_if_locked, NULL, NULL) == OM_OK)
        om_remove_unless_locked(path);
    return OM_OK;
}

void om_sweep_leftovers(const char *folder, const char *prefix, const char *suffix)
{
    (void)om_list_folder(folder, sweep_entry, &(name_form){prefix, suffix}, NULL);
}

void om_sweep_stages(const char *folder)
{
    om_sweep_leftovers(folder, OM_STAGE_PREFIX, "");
}
