/* The payload of a precompiled model: one partition, with the programs that were compiled for it.
 *
 *     "onemilcx", the format version (4 bytes), a protobuf message, XXH3-128 of all before (low half first)
 *
 *     1 bytes     the partition as an ONNX model, from which any release can compile any shape for any engine
 *     2 message   an option:  1 name, 2 value
 *     3 bytes     the contents of a file; they are numbered in order
 *     4 message   a file of a cache entry:  1 the entry's key, 2 path, 3 number of its contents
 *
 * Numbers are little-endian. Every later release must read format 1. Unknown fields are skipped, so the version changes
 * only if an older reader would be misled. */
#ifndef OM_RUNTIME_PAYLOAD_H
#define OM_RUNTIME_PAYLOAD_H

#include "compile/options.h"
#include "runtime/cache/archive.h"

enum { OM_PAYLOAD_FORMAT = 1 };

/* Creates the file `path`. Of the options, it keeps those that shape programs. */
om_status om_payload_write(const char *path, const om_onnx_model *model, const om_options *options,
                           const om_archive *archive, om_digest *checksum, om_error *error);

/* Sets `*model`, and adds to `options` and `archive`. The model and the archive borrow the bytes, of which `mapped`
 * tells whether they are a view of an om_mapping. */
om_status om_payload_read(om_bytes bytes, bool mapped, om_onnx_model **model, om_options *options, om_archive *archive,
                          om_error *error);

#endif
