/* Keeps bytes that are only on loan, such as ONNX Runtime's weights, in a mapped file of the cache. The system can
 * then page them out, and sessions and processes share them. */
#ifndef OM_RUNTIME_CACHE_STORE_H
#define OM_RUNTIME_CACHE_STORE_H

#include "base/arena.h"
#include "base/digest.h"
#include "base/file.h"
#include "runtime/runtime.h"

typedef struct om_stored_bytes {
    const void *data;
    size_t size;
    om_digest digest; /* a result */
    bool mapped;      /* a result */
} om_stored_bytes;

/* Points each blob at a lasting copy: in `*mapping`, which the caller unmaps, or in `arena` if the blobs are few
 * bytes or the cache is unwritable. */
om_status om_store(om_runtime *runtime, const char *label, om_stored_bytes *blobs, int count, om_arena *arena,
                   om_mapping *mapping, om_error *error);

#endif
