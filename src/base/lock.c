#include "base/lock.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"

static int open_and_lock(const char *path, int flags, int operation)
{
    int lock = open(path, flags | O_RDONLY | O_CLOEXEC | O_NONBLOCK, 0666);
    while (lock >= 0 && flock(lock, operation) != 0) {
        if (errno == EWOULDBLOCK)
            om_unlock(&lock);
        else if (errno != EINTR)
            break;
    }
    return lock;
}

/* The previous holder may have removed or replaced what was locked. */
static int keep_if_current(int lock, const char *path)
{
    struct stat held;
    struct stat named;
    if (lock >= 0 && (fstat(lock, &held) != 0 || stat(path, &named) != 0 || held.st_ino != named.st_ino))
        om_unlock(&lock);
    return lock;
}

int om_lock_shared(const char *path)
{
    return keep_if_current(open_and_lock(path, 0, LOCK_SH), path);
}

int om_lock_exclusive(const char *path)
{
    return keep_if_current(open_and_lock(path, 0, LOCK_EX | LOCK_NB), path);
}

int om_lock_for_update(const char *path)
{
    enum { MOST_ATTEMPTS = 1000 }; /* on some file systems, inode numbers never agree */
    for (int attempt = 1;; attempt++) {
        int lock = open_and_lock(path, O_CREAT, LOCK_EX);
        if (lock < 0 || attempt == MOST_ATTEMPTS || keep_if_current(lock, path) >= 0)
            return lock;
    }
}

void om_unlock(int *lock)
{
    if (*lock < 0)
        return;
    /* Closing alone would leave the lock to a child that was forked meanwhile. */
    flock(*lock, LOCK_UN);
    close(*lock);
    *lock = -1;
}

/* A new descriptor is the lowest that is free, so its number tells how many are in use. */
void om_unlock_if_descriptors_are_scarce(int *lock)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0 && (rlim_t)*lock >= limit.rlim_cur / 4)
        om_unlock(lock);
}

bool om_remove_unless_locked(const char *path)
{
    int lock = om_lock_exclusive(path);
    bool removed = lock >= 0 && om_remove_tree(path, NULL) == OM_OK;
    om_unlock(&lock);
    return removed;
}
