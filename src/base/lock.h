/* Locks between processes, on a file or folder. They end with om_unlock or with the process.
 *
 * Each function gives a descriptor, or -1 if the path cannot be opened. Where the file system has no locks, all
 * succeed. */
#ifndef OM_BASE_LOCK_H
#define OM_BASE_LOCK_H

#include <stdbool.h>

/* Waits. */
int om_lock_shared(const char *path);
/* Gives -1 rather than wait. */
int om_lock_exclusive(const char *path);
/* An exclusive lock under which a file is read and replaced. Waits, and creates the file empty if it is missing. */
int om_lock_for_update(const char *path);
/* Takes -1, and leaves it behind. */
void om_unlock(int *lock);
/* For a lock that is held for long and only spares work. macOS allows a process 256 descriptors, so such locks keep to
 * the first quarter of them. */
void om_unlock_if_descriptors_are_scarce(int *lock);

/* Removes `path` unless someone has it locked. */
bool om_remove_unless_locked(const char *path);

#endif
