/* The reader's errors, allocations and field look-ups. */
#include "onnx/reader.h"

#include <string.h>

void om_reader_fail(om_reader *r, om_status status, const char *format, ...)
{
    if (!om_reader_ok(r))
        return;
    va_list args;
    va_start(args, format);
    om_error_vformat(&r->error, status, format, args);
    va_end(args);
    r->fault = OM_WIRE_MALFORMED;
}

bool om_reader_got(om_reader *r, bool allocated)
{
    if (!allocated && om_reader_ok(r)) {
        (void)om_no_memory(&r->error);
        r->fault = OM_WIRE_MALFORMED;
    }
    return allocated && om_reader_ok(r);
}

void *om_reader_alloc(om_reader *r, size_t count, size_t size)
{
    void *memory = om_reader_ok(r) ? om_arena_alloc(&r->model->arena, count, size) : NULL;
    return om_reader_got(r, memory) ? memory : NULL;
}

const char *om_reader_string(om_reader *r, const char *prefix, om_bytes bytes)
{
    if (!prefix && !bytes.size)
        return "";
    om_arena *arena = &r->model->arena;
    const char *copy = prefix ? om_arena_printf(arena, "%s/%.*s", prefix, OM_NAME(bytes))
                              : om_arena_string(arena, om_reader_chars(bytes), bytes.size);
    return om_reader_got(r, copy) ? copy : "";
}

void om_reader_leave_behind(const om_reader *r, const uint8_t *start, const om_wire *wire)
{
    if (r->mapped && wire->bytes.size >= OM_HUGE_PAGE)
        om_release_pages(start, (size_t)(wire->rest.data - start));
}

bool om_reader_seek(const om_reader *r, om_wire *wire, uint32_t field)
{
    for (const uint8_t *start = wire->rest.data; om_wire_next(wire); om_reader_leave_behind(r, start, wire))
        if (wire->field == field)
            return true;
    return false;
}

om_bytes om_reader_field(om_reader *r, om_bytes message, uint32_t field)
{
    om_bytes found = {0};
    for (om_wire w = om_reader_open(r, message); om_reader_seek(r, &w, field);)
        found = om_wire_bytes(&w);
    return found;
}

int om_reader_count(om_reader *r, om_bytes message, uint32_t field)
{
    int count = 0;
    for (om_wire w = om_reader_open(r, message); om_reader_seek(r, &w, field);)
        if (++count == OM_ONNX_MAX_VALUES)
            om_reader_fail(r, OM_UNSUPPORTED, "a list in the model reaches the limit of %d items", count);
    return count;
}

bool om_reader_expand(om_reader *r, size_t bytes)
{
    if (bytes > OM_ONNX_MAX_EXPANSION - r->expansion)
        om_reader_fail(r, OM_UNSUPPORTED,
                       "its functions and sparse tensors expand beyond the limit of %d MB; export it without them",
                       OM_ONNX_MAX_EXPANSION >> 20);
    else
        r->expansion += bytes;
    return om_reader_ok(r);
}

om_bytes om_reader_domain(om_bytes domain)
{
    return !domain.size || om_bytes_equal(domain, "ai.onnx") ? (om_bytes){(const uint8_t *)"", 0} : domain;
}

om_status om_reader_status(const om_reader *r, om_error *error)
{
    if (r->error.status != OM_OK)
        return om_error_set(error, r->error.status, "%s", r->error.message);
    if (!om_reader_ok(r))
        return om_error_set(error, OM_INVALID,
                            "the file is damaged: part of it is not valid protobuf; download or export it again");
    return OM_OK;
}

om_status om_reader_map(const om_reader *r, const char *path, om_mapping *out, om_error *error)
{
    om_onnx_model *model = r->model;
    const char *kept = om_arena_string(&model->arena, path, strlen(path));
    if (!kept || !OM_APPEND(&model->arena, &model->sources, om_stamp_file(kept)))
        return om_no_memory(error);
    OM_TRY(r->map(path, out, error));
    if (OM_APPEND(&model->arena, &model->mappings, *out))
        return OM_OK;
    om_unmap(out);
    return om_no_memory(error);
}
