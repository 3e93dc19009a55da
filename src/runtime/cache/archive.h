/* Cache entries held in memory, so that a precompiled model can carry them to another machine. */
#ifndef OM_RUNTIME_CACHE_ARCHIVE_H
#define OM_RUNTIME_CACHE_ARCHIVE_H

#include "base/digest.h"
#include "base/file.h"
#include "base/wire.h"

typedef struct om_archive_file {
    om_digest entry;
    const char *path; /* below the entry; that of a folder ends in '/' */
    om_bytes contents;
} om_archive_file;

/* Starts as {0}. */
typedef struct om_archive {
    om_digest origin; /* the checksum of the payload that it was read from, if any */
    om_arena arena;
    OM_LIST(om_archive_file) files;
    OM_LIST(om_mapping) mappings;
} om_archive;

void om_archive_free(om_archive *archive);

/* Takes NULL. */
bool om_archive_has(const om_archive *archive, om_digest entry);
/* Maps the files of a cache entry, which may then be removed. */
om_status om_archive_add_folder(om_archive *archive, om_digest entry, const char *folder, om_error *error);
/* Borrows the contents. Refuses a path that would lead out of its entry. */
om_status om_archive_add_file(om_archive *archive, om_digest entry, om_bytes path, om_bytes contents, om_error *error);
om_status om_archive_extract(const om_archive *archive, om_digest entry, const char *folder, om_error *error);

#endif
