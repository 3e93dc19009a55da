/* What the cache needs of the file system beyond base/file.h: walking, locking, and sweeping up after the dead. */
#ifndef OM_RUNTIME_CACHE_DISK_H
#define OM_RUNTIME_CACHE_DISK_H

#include <sys/stat.h>

#include "base/stage.h"

/* Expands a leading "~/" and puts the working folder before a relative path, which a later chdir would move. */
om_status om_absolute_path(const char *path, om_path *out, om_error *error);

/* Visits all that is in `folder`, each folder before its contents, except hidden names. `relative` starts below
 * `folder`. Links are not followed. */
typedef om_status om_file_visitor(void *context, const char *path, const char *relative, const struct stat *info,
                                  om_error *error);
om_status om_walk_files(const char *folder, om_file_visitor *visit, void *context, om_error *error);

/* Locks on a file or folder, which end with om_unlock or with the process. Each gives a descriptor, or -1 if the path
 * is missing. A shared lock waits; an exclusive one gives -1 instead. Where the file system has no locks, both succeed.
 */
int om_lock_shared(const char *path);
int om_lock_exclusive(const char *path);
/* Takes -1, and leaves it behind. */
void om_unlock(int *lock);

/* Removes `path` unless someone has it locked. */
bool om_remove_unless_locked(const char *path);

/* Removes the stages in `folder` whose processes have died. */
void om_sweep_stages(const char *folder);
/* The same for what is named `prefix`, a process id, a hyphen, anything, and `suffix`. */
void om_sweep_leftovers(const char *folder, const char *prefix, const char *suffix);

/* Begins a stage in the system's temporary folder, to be discarded rather than published. */
om_status om_stage_temporary(om_stage *stage, const char *name, om_error *error);

#endif
