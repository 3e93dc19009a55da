#include "base/stage.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#ifdef __linux__
#include <sys/syscall.h>
#endif

#include "base/lock.h"

typedef enum { NEVER_REPLACE, EXCHANGE } rename_mode;

/* A rename that does not replace, or one that swaps. Not every system and file system has them. */
static bool rename_atomically(const char *from, const char *to, rename_mode mode)
{
#if defined(__APPLE__)
    return renamex_np(from, to, mode == EXCHANGE ? RENAME_SWAP : RENAME_EXCL) == 0;
#elif defined(SYS_renameat2)
    return syscall(SYS_renameat2, AT_FDCWD, from, AT_FDCWD, to, mode == EXCHANGE ? 2 : 1) == 0;
#else
    (void)from, (void)to, (void)mode;
    return false;
#endif
}

om_status om_stage_begin(om_stage *stage, const char *destination, om_error *error)
{
    stage->folder.text[0] = '\0';
    int length = (int)strlen(destination);
    while (length > 1 && destination[length - 1] == '/')
        length--;
    OM_TRY(om_path_format(&stage->destination, error, "%.*s", length, destination));
    const char *name = om_path_name(stage->destination.text);
    if (!*name || strcmp(name, ".") == 0 || strcmp(name, "..") == 0)
        return om_error_set(error, OM_BAD_OPTION, "'%s' cannot be the output; give it a name of its own", destination);

    om_path parent;
    om_path folder;
    OM_TRY(om_path_parent(destination, &parent, error));
    OM_TRY(om_path_format(&folder, error, "%s/" OM_STAGE_PREFIX "%ld-XXXXXX", parent.text, (long)getpid()));
    om_sweep_stages(parent.text);
    if (!mkdtemp(folder.text))
        return om_error_errno(error, "write in the folder", parent.text);
    stage->folder = folder;
    stage->lock = om_lock_shared(folder.text);
    om_status status = om_path_format(&stage->path, error, "%s/%s", folder.text, name);
    if (status != OM_OK)
        om_stage_discard(stage);
    return status;
}

om_status om_stage_temporary(om_stage *stage, const char *name, om_error *error)
{
    const char *folder = getenv("TMPDIR");
    if (!folder || !om_is_folder(folder))
        folder = "/tmp";
    om_path destination;
    OM_TRY(om_path_format(&destination, error, "%s/%s", folder, name));
    return om_stage_begin(stage, destination.text, error);
}

/* Without an atomic exchange, the old output steps aside and comes back if the new one cannot move in. It waits outside
 * the stage, which would be swept if the process died now. */
static om_status replace_in_two_steps(om_stage *stage, om_error *error)
{
    const char *destination = stage->destination.text;
    om_path old;
    OM_TRY(om_path_format(&old, error, "%s~%s", destination, strrchr(stage->folder.text, '-') + 1));
    if (rename(destination, old.text) != 0)
        return om_error_errno(error, "replace", destination);
    if (rename(stage->path.text, destination) == 0) {
        (void)om_remove_tree(old.text, NULL);
        return OM_OK;
    }
    om_status status = om_error_errno(error, "replace", destination);
    if (rename(old.text, destination) != 0)
        om_error_prefix(error, "the earlier output is now '%s'", old.text);
    return status;
}

static om_status move_into_place(om_stage *stage, bool replace, om_error *error)
{
    const char *from = stage->path.text;
    const char *to = stage->destination.text;
    if (rename_atomically(from, to, NEVER_REPLACE))
        return OM_OK;
    if (om_exists(to) && !replace)
        return om_error_set(error, OM_IO_ERROR, "'%s' already exists", to);
    if (om_exists(to) && (om_is_folder(from) || om_is_folder(to)))
        return rename_atomically(from, to, EXCHANGE) ? OM_OK : replace_in_two_steps(stage, error);
    return rename(from, to) == 0 ? OM_OK : om_error_errno(error, "create", to);
}

om_status om_stage_publish(om_stage *stage, bool replace, om_error *error)
{
    om_status status = move_into_place(stage, replace, error);
    om_stage_discard(stage);
    return status;
}

void om_stage_discard(om_stage *stage)
{
    if (!stage->folder.text[0])
        return;
    (void)om_remove_tree(stage->folder.text, NULL);
    om_unlock(&stage->lock);
    stage->folder.text[0] = '\0';
}

/* Creates an empty file beside `path`, under a name that no other thread or process has. */
static om_status reserve_sibling(const char *path, om_path *sibling, om_error *error)
{
    om_path parent;
    OM_TRY(om_path_parent(path, &parent, error));
    for (int attempt = 0;; attempt++) {
        OM_TRY(om_path_format(sibling, error, "%s/" OM_STAGE_PREFIX "%ld-%06d", parent.text, (long)getpid(), attempt));
        int fd = open(sibling->text, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
        if (fd >= 0) {
            close(fd);
            return OM_OK;
        }
        if (errno != EEXIST)
            return om_error_errno(error, "write in the folder", parent.text);
    }
}

om_status om_publish_file(const char *path, const void *data, size_t size, om_error *error)
{
    struct stat info;
    if (stat(path, &info) == 0 && !S_ISREG(info.st_mode))
        return om_error_set(error, OM_IO_ERROR, "cannot write '%s': it is a %s; name a file", path,
                            S_ISDIR(info.st_mode) ? "folder" : "pipe or device");
    om_path sibling;
    OM_TRY(reserve_sibling(path, &sibling, error));
    om_status status = om_write_file(sibling.text, data, size, error);
    /* A rename over a file makes ext4 flush it, which takes milliseconds; an exchange does not. */
    if (status == OM_OK && !rename_atomically(sibling.text, path, EXCHANGE)) {
        if (rename(sibling.text, path) == 0)
            return OM_OK;
        status = om_error_errno(error, "create", path);
    }
    unlink(sibling.text);
    return status;
}
