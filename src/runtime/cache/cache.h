/* Cache entries: folders that are named by a key, appear by rename, and are checked against their seal before use.
 *
 *     FOLDER/KIND/KEY/       an entry; its file `seal` holds a digest of the key and all other files, then a label
 *     FOLDER/shared/DIGEST   one more hard link to each large file, by which later entries find and share it
 *
 * Processes need no more than that and a shared lock on each entry in use, which keeps it from being removed. */
#ifndef OM_RUNTIME_CACHE_CACHE_H
#define OM_RUNTIME_CACHE_CACHE_H

#include "base/digest.h"
#include "base/file.h"
#include "base/pool.h"
#include "runtime/log.h"

#define OM_CACHE_SEAL "seal"
#define OM_CACHE_SHARED "shared"

typedef enum {
    OM_CACHE_PROGRAMS,
    OM_CACHE_COMPILED,
    OM_CACHE_WEIGHTS,
    OM_CACHE_VERDICTS,
    OM_CACHE_KINDS
} om_cache_kind;

const char *om_cache_kind_name(om_cache_kind kind);

/* Thread-safe. */
typedef struct om_cache om_cache;

/* `folder` is as for om_cache_folder, and need not exist or be writable. */
om_status om_cache_open(const char *folder, uint64_t limit, om_pool *pool, om_log log, om_cache **out, om_error *error);
/* Takes NULL. */
void om_cache_close(om_cache *cache);

/* Where the thing with this key lies. Tries to create the folder that holds it. */
om_status om_cache_path(const om_cache *cache, om_cache_kind kind, om_digest key, om_path *out, om_error *error);

typedef struct om_entry_request {
    om_cache_kind kind;
    om_digest key;
    const char *label; /* for `onemil cache list` */
    /* Fills an empty folder. It may be called a second time, for another folder, if it fails with OM_IO_ERROR. */
    om_status (*build)(void *context, const char *folder, om_error *error);
    void *context;
    bool only_in_cache; /* fail rather than build in the temporary folder */
} om_entry_request;

typedef struct om_entry {
    om_path folder;
    bool built;     /* by this request */
    bool temporary; /* it could not be published, and goes when it is closed */
    int lock;
} om_entry;

/* Finds the entry, or builds it if it is missing or damaged. */
om_status om_cache_get(om_cache *cache, const om_entry_request *request, om_entry *out, om_error *error);
/* Fine after a failed om_cache_get, and twice. Files of the entry that are mapped stay readable. */
void om_entry_close(om_entry *entry);
/* Closes the entry and, unless another user has it open, removes it. */
void om_entry_discard(om_entry *entry);

#endif
