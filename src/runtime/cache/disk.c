#include "runtime/cache/disk.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MAX_DEPTH = 16 };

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
