/* What the cache remembers of a program's fate on this device. If the cache is unwritable, nothing is remembered. */
#ifndef OM_RUNTIME_CACHE_VERDICT_H
#define OM_RUNTIME_CACHE_VERDICT_H

#include "runtime/cache/cache.h"

typedef enum {
    OM_UNTRIED,
    OM_DOUBTED, /* it has failed once, and never worked */
    OM_TRUSTED,
    OM_REFUSED
} om_standing;

typedef struct om_verdict {
    om_standing standing;
    uint64_t evidence; /* for OM_TRUSTED: a bit for each kind of input on which it has been found right */
} om_verdict;

/* Fills `cause` for OM_REFUSED, which is also the verdict on a call into Core ML that its process did not survive. */
om_verdict om_verdict_read(const om_cache *cache, om_digest key, om_error *cause);
void om_verdict_trust(const om_cache *cache, om_digest key, uint64_t evidence);
void om_verdict_refuse(const om_cache *cache, om_digest key, const char *cause);
/* For an error of Core ML's, which may pass. It refuses what was doubted already, and leaves alone what has worked. */
void om_verdict_doubt(const om_cache *cache, om_digest key, const char *cause);

/* Brackets a call into Core ML that may abort the process: a marker on disk outlives it if it does. */
typedef struct om_crash_marker {
    om_path path;
    int lock;
} om_crash_marker;

void om_crash_marker_begin(const om_cache *cache, om_digest key, om_crash_marker *marker);
void om_crash_marker_end(om_crash_marker *marker);

#endif
