/* What the cache needs of the file system beyond base/file.h, base/lock.h and base/stage.h. */
#ifndef OM_RUNTIME_CACHE_DISK_H
#define OM_RUNTIME_CACHE_DISK_H

#include <sys/stat.h>

#include "base/lock.h"
#include "base/stage.h"

/* Expands a leading "~/" and puts the working folder before a relative path, which a later chdir would move. */
om_status om_absolute_path(const char *path, om_path *out, om_error *error);

/* Visits all that is in `folder`, each folder before its contents, except hidden names. `relative` starts below
 * `folder`. Links are not followed. */
typedef om_status om_file_visitor(void *context, const char *path, const char *relative, const struct stat *info,
                                  om_error *error);
om_status om_walk_files(const char *folder, om_file_visitor *visit, void *context, om_error *error);

#endif
