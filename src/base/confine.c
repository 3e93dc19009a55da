#include "base/confine.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

_Static_assert(sizeof(om_path) >= PATH_MAX, "realpath writes up to PATH_MAX bytes");

/* Judged before the disk is touched, so that a message never tells whether a file outside exists. */
static bool climbs_out(const char *location)
{
    if (location[0] == '/')
        return true;
    int depth = 0;
    for (const char *part = location; *part && depth >= 0; part += strspn(part, "/")) {
        size_t length = strcspn(part, "/");
        if (length == 2 && strncmp(part, "..", 2) == 0)
            depth--;
        else if (length != 1 || part[0] != '.')
            depth++;
        part += length;
    }
    return depth < 0;
}

static bool is_below(const om_path *path, const om_path *folder)
{
    size_t length = strcmp(folder->text, "/") == 0 ? 0 : strlen(folder->text);
    return strncmp(path->text, folder->text, length) == 0 && path->text[length] == '/';
}

static om_status follow_links(const char *path, om_path *out, om_error *error)
{
    return realpath(path, out->text) ? OM_OK : om_error_errno(error, "find", path);
}

static om_status refuse(const char *location, om_error *error)
{
    return om_error_set(error, OM_INVALID,
                        "'%s' leads outside the model's folder, which is not allowed; keep a model's files together",
                        location);
}

om_status om_confine(const char *referrer, const char *location, om_path *out, om_error *error)
{
    if (!location[0])
        return om_error_set(error, OM_INVALID, "the name of a file is empty; export the model again");
    if (climbs_out(location))
        return refuse(location, error);

    om_path folder, real_folder, home, target;
    OM_TRY(om_path_parent(referrer, &folder, error));
    OM_TRY(follow_links(folder.text, &real_folder, error));
    home = real_folder;
    if (realpath(referrer, target.text)) /* a model that was given as bytes need not be there */
        OM_TRY(om_path_parent(target.text, &home, error));

    OM_TRY(om_path_format(out, error, "%s/%s", folder.text, location));
    if (!om_exists(out->text))
        OM_TRY(om_path_format(out, error, "%s/%s", home.text, location));
    if (!realpath(out->text, target.text)) {
        if (errno != ENOENT && errno != ENOTDIR)
            return om_error_errno(error, "find", out->text);
        return om_error_set(error, OM_INVALID, "the file '%s' is missing from '%s'; copy or download it with the model",
                            location, folder.text);
    }
    return is_below(&target, &real_folder) || is_below(&target, &home) ? OM_OK : refuse(location, error);
}
