/* Writes and reads weight.bin: a header, then a record and a payload for each tensor, all at multiples of 64 bytes.
 * The structs here are the file's layout on a little-endian machine, which every one that runs Core ML is. */
#include "coreml/program/blobs.h"

#include <string.h>

#include "coreml/weight_output.h"
#include "ir/constant.h"

#define SENTINEL 0xDEADBEEFU
enum { FILE_VERSION = 2 };

typedef struct {
    uint32_t count, version;
    uint64_t reserved[7];
} file_header;

typedef struct {
    uint32_t sentinel, dtype;
    uint64_t size, offset, unused_bits;
    uint64_t reserved[4];
} blob_record;

_Static_assert(sizeof(file_header) == OM_BLOB_ALIGNMENT && sizeof(blob_record) == OM_BLOB_ALIGNMENT, "file layout");

typedef struct om_blob {
    om_digest key;
    om_graph *g;
    om_value value;
    int bits;
    blob_record record;
} om_blob;

uint64_t om_blobs_add(om_blobs *blobs, om_graph *g, om_value value, const om_mil_dtype *dtype, int bits)
{
    om_digest key = om_digest_add(om_digest_add_string(value->digest, dtype->name), &bits, sizeof bits);
    int found = om_map_get(&blobs->by_content, &key, sizeof key);
    if (found >= 0)
        return blobs->list.at[found]->record.offset - sizeof(blob_record);

    om_blob *blob = OM_NEW(&blobs->arena, om_blob, 1);
    if (!blob)
        return 0;
    uint64_t end = OM_MAX(blobs->end, sizeof(file_header));
    uint64_t at = (end + OM_BLOB_ALIGNMENT - 1) / OM_BLOB_ALIGNMENT * OM_BLOB_ALIGNMENT;
    uint64_t used_bits = (uint64_t)om_count(value) * (uint64_t)bits;
    uint64_t size = (used_bits + 7) / 8;
    *blob = (om_blob){key, g, value, bits,
                      .record = {.sentinel = SENTINEL,
                                 .dtype = (uint32_t)dtype->blob_code,
                                 .size = size,
                                 .offset = at + sizeof(blob_record),
                                 .unused_bits = dtype->bits < 8 ? size * 8 - used_bits : 0}};
    if (!OM_APPEND(&blobs->arena, &blobs->list, blob) ||
        !om_map_put(&blobs->arena, &blobs->by_content, &blob->key, sizeof key, blobs->list.count - 1))
        return 0;
    blobs->end = blob->record.offset + size;
    blobs->payload_bytes += size;
    return at;
}

om_status om_blobs_write(const om_blobs *blobs, const om_write_options *options, const char *path, om_error *error)
{
    if (blobs->list.count == 0)
        return OM_OK;
    om_weight_output out = {.options = options, .total = blobs->payload_bytes};
    OM_TRY(om_writer_open(path, &out.writer, error));
    om_writer_reserve(out.writer, blobs->end);
    file_header header = {.count = (uint32_t)blobs->list.count, .version = FILE_VERSION};
    om_write(out.writer, &header, sizeof header);

    const om_blob *stopped_at = NULL;
    for (int i = 0; i < blobs->list.count && !stopped_at; i++) {
        const om_blob *blob = blobs->list.at[i];
        om_write_padding(out.writer, OM_BLOB_ALIGNMENT);
        om_write(out.writer, &blob->record, sizeof blob->record);
        if (!om_write_weight(&out, blob->g, blob->value, (om_bit_packing){.bits = blob->bits < 8 ? blob->bits : 0}))
            stopped_at = blob;
    }
    OM_TRY(om_finish_weights(&out, error));
    return stopped_at ? om_graph_status(stopped_at->g, error) : OM_OK;
}

static om_status damaged(uint64_t record, const char *cause, om_error *error)
{
    return om_error_set(error, OM_INVALID, "the weight at offset %llu %s; copy or convert the package again",
                        (unsigned long long)record, cause);
}

om_status om_blob_read(const om_mapping *file, uint64_t record, const om_mil_dtype *dtype, size_t size, om_bytes *out,
                       om_error *error)
{
    file_header header;
    blob_record found;
    if (file->size < sizeof header + sizeof found || record > file->size - sizeof found)
        return damaged(record, "lies beyond the end of the weight file", error);
    memcpy(&header, file->data, sizeof header);
    memcpy(&found, file->data + record, sizeof found);
    if (header.version != FILE_VERSION)
        return damaged(record, "is in a weight file of an unknown version", error);
    if (found.sentinel != SENTINEL || record % OM_BLOB_ALIGNMENT != 0 || found.offset % OM_BLOB_ALIGNMENT != 0)
        return damaged(record, "has no valid record in the weight file", error);
    if (dtype->blob_code == 0 || found.dtype != (uint32_t)dtype->blob_code || found.size != size)
        return damaged(record, "has another type or size than the program declares", error);
    if (found.offset > file->size || size > file->size - found.offset)
        return damaged(record, "is cut short", error);
    *out = (om_bytes){file->data + found.offset, size};
    return OM_OK;
}
