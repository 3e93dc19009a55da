/* The weight file of an ML Program. */
#ifndef OM_COREML_PROGRAM_BLOBS_H
#define OM_COREML_PROGRAM_BLOBS_H

#include "base/file.h"
#include "coreml/coreml.h"
#include "coreml/program/mil.h"

enum { OM_BLOB_ALIGNMENT = 64 };

/* The layout of a file that is yet to be written. Starts as {0}; free its arena. Several graphs may add to one. */
typedef struct om_blobs {
    om_arena arena;
    OM_LIST(struct om_blob *) list;
    om_map by_content;
    uint64_t end, payload_bytes;
} om_blobs;

/* Gives a known value a place, once however often it is added, and returns the offset of its record; 0 if memory ran
 * out. Each element takes `bits`, and the record says `dtype`. The graph must live until the file is written. */
uint64_t om_blobs_add(om_blobs *blobs, om_graph *g, om_value value, const om_mil_dtype *dtype, int bits);
/* Computes each value as it goes. Without blobs there is no file. */
om_status om_blobs_write(const om_blobs *blobs, const om_write_options *options, const char *path, om_error *error);

/* Finds the payload of the record at `record`, which must hold `size` bytes of `dtype`. */
om_status om_blob_read(const om_mapping *file, uint64_t record, const om_mil_dtype *dtype, size_t size, om_bytes *out,
                       om_error *error);

#endif
