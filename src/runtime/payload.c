#include "runtime/payload.h"

#include <stdio.h>
#include <string.h>

#include "base/map.h"
#include "onnx/write.h"

#define MAGIC "onemilcx"
#define REMEDY "; compile the ONNX model again"

enum { MAGIC_SIZE = 8, HEADER_SIZE = MAGIC_SIZE + 4 };
enum { FIELD_MODEL = 1, FIELD_OPTION = 2, FIELD_CONTENTS = 3, FIELD_FILE = 4 };
enum { OPTION_NAME = 1, OPTION_VALUE = 2, FILE_ENTRY = 1, FILE_PATH = 2, FILE_CONTENTS = 3 };

static void put_options(om_text *out, const om_options *options)
{
    for (int i = 0; i < OM_OPTION_COUNT; i++) {
        if (!options->given[i] || !om_option_shapes_programs(i))
            continue;
        size_t option = om_begin_message(out, FIELD_OPTION);
        om_put_string(out, OPTION_NAME, om_option_name(i));
        om_put_string(out, OPTION_VALUE, options->given[i]);
        om_end_message(out, option);
    }
}

static void flush(om_text *pending, om_writer *writer)
{
    om_write(writer, pending->data, pending->size);
    pending->size = 0;
}

/* Equal files, such as the weights of several variants, are written once. */
static bool put_files(om_text *pending, om_writer *writer, const om_archive *archive, om_arena *arena)
{
    om_digest *digests = OM_NEW(arena, om_digest, archive->files.count);
    om_map numbers = {0};
    for (int i = 0; digests && i < archive->files.count; i++) {
        const om_archive_file *file = &archive->files.at[i];
        digests[i] = om_digest_bytes(file->contents.data, file->contents.size);
        int number = om_map_get(&numbers, &digests[i], sizeof(om_digest));
        if (number < 0) {
            number = (int)numbers.count;
            if (!om_map_put(arena, &numbers, &digests[i], sizeof(om_digest), number))
                return false;
            om_put_header(pending, FIELD_CONTENTS, file->contents.size);
            flush(pending, writer);
            om_write(writer, file->contents.data, file->contents.size);
        }
        size_t begun = om_begin_message(pending, FIELD_FILE);
        om_put_bytes(pending, FILE_ENTRY, &file->entry, sizeof file->entry);
        om_put_string(pending, FILE_PATH, file->path);
        om_put_int(pending, FILE_CONTENTS, number);
        om_end_message(pending, begun);
    }
    return digests != NULL;
}

static om_status write_body(om_writer *writer, const om_onnx_model *model, const om_options *options,
                            const om_archive *archive, om_error *error)
{
    om_write(writer, MAGIC, MAGIC_SIZE);
    om_write(writer, &(uint32_t){OM_PAYLOAD_FORMAT}, sizeof(uint32_t));
    OM_TRY(om_onnx_write(model, FIELD_MODEL, writer, error));
    om_text pending = {0};
    om_arena arena = {0};
    put_options(&pending, options);
    bool done = put_files(&pending, writer, archive, &arena) && !pending.failed;
    flush(&pending, writer);
    om_arena_free(&arena);
    om_text_free(&pending);
    return done ? OM_OK : om_no_memory(error);
}

static om_status append_checksum(const char *path, om_digest *checksum, om_error *error)
{
    om_mapping written;
    OM_TRY(om_map_file(path, &written, error));
    *checksum = om_digest_mapped(written.data, written.size);
    om_unmap(&written);
    FILE *file = fopen(path, "ab");
    bool appended = file && fwrite(checksum, sizeof *checksum, 1, file) == 1;
    return file && fclose(file) == 0 && appended ? OM_OK : om_error_errno(error, "write", path);
}

om_status om_payload_write(const char *path, const om_onnx_model *model, const om_options *options,
                           const om_archive *archive, om_digest *checksum, om_error *error)
{
    om_writer *writer = NULL;
    OM_TRY(om_writer_open(path, &writer, error));
    om_status status = write_body(writer, model, options, archive, error);
    om_status closed = om_writer_close(writer, status == OM_OK ? error : NULL);
    OM_TRY(status);
    OM_TRY(closed);
    return append_checksum(path, checksum, error);
}

static om_status check_envelope(om_bytes bytes, bool mapped, om_error *error)
{
    if (bytes.size < HEADER_SIZE + sizeof(om_digest) || memcmp(bytes.data, MAGIC, MAGIC_SIZE) != 0)
        return om_error_set(error, OM_INVALID, "it is not a payload of onemil" REMEDY);
    uint32_t version = 0;
    memcpy(&version, bytes.data + MAGIC_SIZE, sizeof version);
    if (version != OM_PAYLOAD_FORMAT)
        return om_error_set(error, OM_UNSUPPORTED,
                            "it has format %u, and onemil " ONEMIL_VERSION " reads format %d; update onemil", version,
                            OM_PAYLOAD_FORMAT);
    size_t size = bytes.size - sizeof(om_digest);
    om_digest found = mapped ? om_digest_mapped(bytes.data, size) : om_digest_bytes(bytes.data, size);
    if (memcmp(&found, bytes.data + size, sizeof found) != 0)
        return om_error_set(error, OM_INVALID, "it is damaged or cut short" REMEDY);
    return OM_OK;
}

typedef struct reader {
    om_options *options;
    om_archive *archive;
    om_bytes model;
    OM_LIST(om_bytes) contents;
} reader;

static om_status read_option(reader *r, om_wire option, om_error *error)
{
    const char *texts[] = {[OPTION_NAME] = "", [OPTION_VALUE] = ""};
    while (om_wire_next(&option)) {
        if (option.field != OPTION_NAME && option.field != OPTION_VALUE)
            continue;
        om_bytes text = om_wire_bytes(&option);
        texts[option.field] = om_arena_string(&r->options->arena, (const char *)text.data, text.size);
        if (!texts[option.field])
            return om_no_memory(error);
    }
    /* A model has no say in any other option, such as where files are written. */
    for (int i = 0; i < OM_OPTION_COUNT; i++)
        if (om_option_shapes_programs(i) && strcmp(om_option_name(i), texts[OPTION_NAME]) == 0)
            return om_options_set(r->options, texts[OPTION_NAME], texts[OPTION_VALUE], error);
    return OM_OK;
}

static om_status read_file(reader *r, om_wire file, om_error *error)
{
    om_bytes key = {0};
    om_bytes path = {0};
    int64_t number = -1;
    while (om_wire_next(&file)) {
        if (file.field == FILE_ENTRY)
            key = om_wire_bytes(&file);
        else if (file.field == FILE_PATH)
            path = om_wire_bytes(&file);
        else if (file.field == FILE_CONTENTS)
            number = om_wire_int(&file);
    }
    om_digest entry;
    if (key.size != sizeof entry || number < 0 || number >= r->contents.count)
        return om_error_set(error, OM_INVALID, "its list of files is malformed" REMEDY);
    memcpy(&entry, key.data, sizeof entry);
    return om_archive_add_file(r->archive, entry, path, r->contents.at[number], error);
}

static om_status read_field(reader *r, const om_wire *wire, om_error *error)
{
    switch (wire->field) {
    case FIELD_MODEL:
        r->model = om_wire_bytes(wire);
        return OM_OK;
    case FIELD_OPTION:
        return read_option(r, om_wire_enter(wire), error);
    case FIELD_CONTENTS:
        return OM_APPEND(&r->archive->arena, &r->contents, om_wire_bytes(wire)) ? OM_OK : om_no_memory(error);
    case FIELD_FILE:
        return read_file(r, om_wire_enter(wire), error);
    default:
        return OM_OK;
    }
}

om_status om_payload_read(om_bytes bytes, bool mapped, om_onnx_model **model, om_options *options, om_archive *archive,
                          om_error *error)
{
    *model = NULL;
    OM_TRY(check_envelope(bytes, mapped, error));
    om_bytes body = {bytes.data + HEADER_SIZE, bytes.size - HEADER_SIZE - sizeof(om_digest)};
    memcpy(&archive->origin, body.data + body.size, sizeof archive->origin);
    om_wire_fault fault = OM_WIRE_SOUND;
    reader r = {.options = options, .archive = archive};
    for (om_wire wire = om_wire_open(body, &fault); om_wire_next(&wire);)
        OM_TRY(read_field(&r, &wire, error));
    if (fault != OM_WIRE_SOUND || !r.model.size)
        return om_error_set(error, OM_INVALID, "it is malformed" REMEDY);
    return om_onnx_parse(r.model.data, r.model.size, mapped, model, error);
}
