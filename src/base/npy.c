/* A .npy file is a magic string, a version, a Python dictionary that describes the array, and the elements. */
#include "base/npy.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "base/text.h"

static const char magic[] = "\x93NUMPY";
enum { MAGIC_SIZE = sizeof magic - 1, MAX_HEADER = 4096, ALIGNMENT = 64 };

static const char *const codes[] = {
    [OM_BOOL] = "b1", [OM_I8] = "i1",  [OM_U8] = "u1",  [OM_I16] = "i2", [OM_U16] = "u2", [OM_I32] = "i4",
    [OM_U32] = "u4",  [OM_I64] = "i8", [OM_U64] = "u8", [OM_F16] = "f2", [OM_F32] = "f4", [OM_F64] = "f8",
};

typedef struct layout {
    om_type type;
    bool big_endian, fortran_order;
} layout;

bool om_is_npy(const void *data, size_t size)
{
    return size >= MAGIC_SIZE && memcmp(data, magic, MAGIC_SIZE) == 0;
}

static om_status damaged(om_error *error)
{
    return om_error_set(error, OM_INVALID, "the .npy header is damaged or truncated; save the array again");
}

/* The text after `'key':`, or "". */
static const char *value_of(const char *header, const char *key)
{
    const char *at = strstr(header, key);
    return at ? at + strlen(key) + strspn(at + strlen(key), "'\": ") : "";
}

static om_status parse_dtype(const char *descr, layout *out, om_error *error)
{
    if (!*descr)
        return damaged(error);
    out->big_endian = *descr == '>';
    const char *code = descr + (strchr("<>|=", *descr) != NULL);
    for (int dtype = OM_BOOL; dtype < OM_COUNT(codes); dtype++)
        if (strncmp(code, codes[dtype], 2) == 0 && !isdigit((unsigned char)code[2])) {
            out->type.dtype = (om_dtype)dtype;
            return OM_OK;
        }
    int length = (int)strcspn(descr, "'\"");
    return om_error_set(error, OM_UNSUPPORTED,
                        "the array's dtype '%.*s' is not a plain float, integer or bool; save it as one with astype()",
                        OM_MIN(length, 20), descr);
}

static om_status parse_shape(const char *at, om_type *out, om_error *error)
{
    if (*at++ != '(')
        return damaged(error);
    for (at += strspn(at, " "); isdigit((unsigned char)*at); out->rank++) {
        if (out->rank == OM_MAX_RANK)
            return om_error_set(error, OM_UNSUPPORTED, "the array's rank is above the limit of %d", OM_MAX_RANK);
        char *end;
        out->dim[out->rank] = strtoll(at, &end, 10);
        at = end + strspn(end, "L, "); /* Python 2 wrote 3L */
    }
    return *at == ')' ? om_type_check(out, error) : damaged(error);
}

static om_status parse_header(const uint8_t *data, size_t size, layout *out, size_t *end, om_error *error)
{
    if (!om_is_npy(data, size) || size < MAGIC_SIZE + 6)
        return damaged(error);
    int version = data[MAGIC_SIZE];
    if (version < 1 || version > 3)
        return om_error_set(error, OM_UNSUPPORTED, "version %d of the .npy format is unknown; save it as 1 to 3",
                            version);
    uint32_t length = 0;
    size_t width = version == 1 ? 2 : 4, start = MAGIC_SIZE + 2 + width;
    memcpy(&length, data + start - width, width);
    if (length > size - start)
        return damaged(error);
    *end = start + length;

    char header[MAX_HEADER] = {0};
    memcpy(header, data + start, OM_MIN(length, sizeof header - 1));
    const char *order = value_of(header, "fortran_order");
    *out = (layout){.fortran_order = *order == 'T'};
    OM_TRY(parse_dtype(value_of(header, "descr"), out, error));
    if (*order != 'T' && *order != 'F')
        return damaged(error);
    return parse_shape(value_of(header, "shape"), &out->type, error);
}

/* Where the element at row-major position `index` lies in column-major order. */
static size_t fortran_position(const om_type *type, int64_t index)
{
    int64_t position = 0;
    for (int axis = type->rank - 1; axis >= 0; axis--) {
        position = position * type->dim[axis] + index % type->dim[axis];
        index /= type->dim[axis];
    }
    return (size_t)position;
}

static void copy_elements(const layout *from, const uint8_t *in, uint8_t *out)
{
    size_t width = om_dtype_size(from->type.dtype);
    int64_t count = om_type_count(&from->type);
    bool is_bool = from->type.dtype == OM_BOOL;
    if (count && !from->fortran_order && !from->big_endian && !is_bool) {
        memcpy(out, in, (size_t)count * width);
        return;
    }
    for (int64_t i = 0; i < count; i++) {
        const uint8_t *element = in + width * (from->fortran_order ? fortran_position(&from->type, i) : (size_t)i);
        for (size_t byte = 0; byte < width; byte++)
            *out++ = is_bool ? *element != 0 : element[from->big_endian ? width - 1 - byte : byte];
    }
}

om_status om_npy_parse(const void *data, size_t size, om_tensor *out, om_error *error)
{
    layout from;
    size_t start;
    OM_TRY(parse_header(data, size, &from, &start, error));
    if (size - start < om_type_bytes(&from.type))
        return om_error_set(error, OM_INVALID, "the file is truncated: %s needs %zu bytes of data, and it has %zu",
                            om_type_spell(&from.type).text, om_type_bytes(&from.type), size - start);
    OM_TRY(om_tensor_alloc(&from.type, out, error));
    copy_elements(&from, (const uint8_t *)data + start, out->data);
    return OM_OK;
}

static void print_header(const om_type *type, om_text *out)
{
    om_text_printf(out, "{'descr': '%c%s', 'fortran_order': False, 'shape': (",
                   om_dtype_size(type->dtype) > 1 ? '<' : '|', codes[type->dtype]);
    for (int i = 0; i < type->rank; i++)
        om_text_printf(out, "%lld,", (long long)type->dim[i]);
    om_text_puts(out, "), }");
    size_t used = (MAGIC_SIZE + 4 + out->size + 1) % ALIGNMENT;
    om_text_printf(out, "%*s\n", (int)((ALIGNMENT - used) % ALIGNMENT), "");
}

om_status om_npy_write(const char *path, const om_tensor *tensor, om_error *error)
{
    om_text header = {0};
    om_writer *writer = NULL;
    print_header(&tensor->type, &header);
    om_status status = header.failed ? om_no_memory(error) : om_writer_open(path, &writer, error);
    if (status == OM_OK) {
        const uint8_t version_and_length[] = {1, 0, (uint8_t)header.size, (uint8_t)(header.size >> 8)};
        om_write(writer, magic, MAGIC_SIZE);
        om_write(writer, version_and_length, sizeof version_and_length);
        om_write(writer, header.data, header.size);
        if (om_type_count(&tensor->type))
            om_write(writer, tensor->data, om_type_bytes(&tensor->type));
        status = om_writer_close(writer, error);
    }
    om_text_free(&header);
    return status;
}
