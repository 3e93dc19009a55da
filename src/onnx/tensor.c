/* Reads a TensorProto, wherever its elements are: in raw bytes, in a typed field, in another file, or sparse. */
#include "onnx/reader.h"

#include <stdlib.h>
#include <string.h>

#include "base/confine.h"

enum {
    TENSOR_DIMS = 1,
    TENSOR_DATA_TYPE = 2,
    TENSOR_FLOATS = 4,
    TENSOR_INT32S = 5,
    TENSOR_INT64S = 7,
    TENSOR_NAME = 8,
    TENSOR_RAW = 9,
    TENSOR_DOUBLES = 10,
    TENSOR_UINT64S = 11,
    TENSOR_EXTERNAL_DATA = 13,
    TENSOR_LOCATION = 14
};
enum { SPARSE_VALUES = 1, SPARSE_INDICES = 2, SPARSE_DIMS = 3, ENTRY_KEY = 1, ENTRY_VALUE = 2 };

/* Below this size, giving pages back costs more than keeping them. */
enum { LARGE_WEIGHT = 1 << 16 };

static bool is_four_bit(int elem_type)
{
    return elem_type == OM_ONNX_INT4 || elem_type == OM_ONNX_UINT4;
}

static size_t stored_size(const om_onnx_tensor *tensor)
{
    size_t size = om_type_bytes(&tensor->weight.type);
    return is_four_bit(tensor->elem_type) ? (size + 1) / 2 : size;
}

static om_ints read_dims(om_reader *r, om_bytes message, uint32_t field)
{
    om_ints shape = {0};
    for (om_wire w = om_reader_open(r, message); om_reader_seek(r, &w, field);)
        for (om_wire_items dims = om_wire_repeated(&w, OM_WIRE_VARINT); om_wire_item(&dims);)
            om_push(&shape, (int64_t)dims.number);
    return shape;
}

/* A tensor with a checked type and no data yet. */
static om_onnx_tensor *new_tensor(om_reader *r, int elem_type, om_ints shape)
{
    if (shape.count > OM_MAX_RANK)
        om_reader_fail(r, OM_UNSUPPORTED, "its rank is above the limit of %d", OM_MAX_RANK);
    if (elem_type == OM_ONNX_UNDEFINED)
        om_reader_fail(r, OM_INVALID, "it has no element type; export the model again");
    om_onnx_tensor *tensor = OM_READER_NEW(r, om_onnx_tensor, 1);
    if (!tensor)
        return NULL;
    om_type any = om_type_make(OM_U8, shape);
    om_dtype dtype = om_onnx_dtype(elem_type);
    om_error error;
    tensor->elem_type = elem_type;
    tensor->weight.type = om_type_make(dtype, shape);
    if (om_type_check(dtype ? &tensor->weight.type : &any, &error) == OM_OK)
        return tensor;
    om_reader_fail(r, error.status, "%s", error.message);
    return NULL;
}

static uint64_t parse_span(om_reader *r, om_bytes key, om_bytes digits)
{
    uint64_t value = 0;
    bool valid = digits.size > 0 && digits.size < 19;
    for (size_t i = 0; valid && i < digits.size; i++) {
        valid = digits.data[i] >= '0' && digits.data[i] <= '9';
        value = value * 10 + (digits.data[i] & 15U);
    }
    if (!valid)
        om_reader_fail(r, OM_INVALID, "the %.*s of its external data, '%.*s', is not a number of bytes", OM_NAME(key),
                       OM_NAME(digits));
    return value;
}

/* Each file is mapped once. */
static om_bytes map_external_file(om_reader *r, om_bytes location)
{
    om_onnx_model *model = r->model;
    int index = om_map_get(&r->files, om_reader_chars(location), location.size);
    if (index >= 0)
        return (om_bytes){model->mappings.at[index].data, model->mappings.at[index].size};
    if (!r->path) {
        om_reader_fail(r, OM_UNSUPPORTED, "its data is in the file '%.*s', which only a model on disk can refer to",
                       OM_NAME(location));
        return (om_bytes){0};
    }
    om_path path;
    om_mapping file = {0};
    om_error error;
    if (om_confine(r->path, om_reader_string(r, NULL, location), &path, &error) != OM_OK ||
        om_reader_map(r, path.text, &file, &error) != OM_OK)
        om_reader_fail(r, error.status, "external data: %s", error.message);
    else
        om_reader_got(r, om_map_put(&r->scratch, &r->files, location.data, location.size, model->mappings.count - 1));
    return om_reader_ok(r) ? (om_bytes){file.data, file.size} : (om_bytes){0};
}

static om_bytes external_bytes(om_reader *r, om_bytes message, size_t needed)
{
    om_bytes location = {0};
    uint64_t offset = 0, length = 0;
    for (om_wire w = om_reader_open(r, message); om_reader_seek(r, &w, TENSOR_EXTERNAL_DATA);) {
        om_bytes key = om_reader_field(r, om_wire_bytes(&w), ENTRY_KEY);
        om_bytes value = om_reader_field(r, om_wire_bytes(&w), ENTRY_VALUE);
        if (om_bytes_equal(key, "location"))
            location = value;
        else if (om_bytes_equal(key, "offset"))
            offset = parse_span(r, key, value);
        else if (om_bytes_equal(key, "length"))
            length = parse_span(r, key, value);
    }
    if (!length)
        length = needed;
    if (!length || !om_reader_ok(r))
        return (om_bytes){0};
    om_bytes file = map_external_file(r, location);
    if (offset + length <= file.size)
        return (om_bytes){file.data + offset, length};
    const char *verdict = om_identify_file(file);
    om_reader_fail(r, OM_INVALID, "its data ends at byte %llu of '%.*s', which is too short at %zu bytes: it is %s",
                   (unsigned long long)offset + length, OM_NAME(location), file.size,
                   verdict ? verdict : "truncated, or belongs to another model; download it again");
    return (om_bytes){0};
}

/* The elements of float_data, int32_data and their kin, laid out as raw_data would be. */
static om_bytes typed_bytes(om_reader *r, om_bytes message, om_onnx_tensor *tensor)
{
    static const struct {
        uint32_t field;
        om_wire_type type;
    } homes[OM_F64 + 1] = {[OM_F32] = {TENSOR_FLOATS, OM_WIRE_FIXED32},
                           [OM_F64] = {TENSOR_DOUBLES, OM_WIRE_FIXED64},
                           [OM_I64] = {TENSOR_INT64S, OM_WIRE_VARINT},
                           [OM_U32] = {TENSOR_UINT64S, OM_WIRE_VARINT},
                           [OM_U64] = {TENSOR_UINT64S, OM_WIRE_VARINT}};
    om_dtype dtype = tensor->weight.type.dtype;
    uint32_t field = homes[dtype].field ? homes[dtype].field : TENSOR_INT32S;
    om_wire_type type = homes[dtype].type;
    size_t width = om_dtype_size(dtype), needed = stored_size(tensor), size = 0;

    om_wire first = om_reader_open(r, message);
    if (type != OM_WIRE_VARINT && om_reader_seek(r, &first, field) && first.bytes.size == needed &&
        om_reader_count(r, message, field) == 1)
        return first.bytes;

    /* An element takes a byte of the message at least, so a false shape cannot make this allocation large. */
    size_t room = OM_MIN(needed, message.size * width);
    uint8_t *data = OM_READER_NEW(r, uint8_t, room);
    for (om_wire w = om_reader_open(r, message); data && om_reader_seek(r, &w, field);)
        for (om_wire_items items = om_wire_repeated(&w, type); om_wire_item(&items); size += width)
            if (size < room)
                memcpy(data + size, &items.number, width);
    if (size != needed)
        om_reader_fail(r, OM_INVALID, "it holds %zu values, which does not match its type %s; export the model again",
                       size / width, om_type_spell(&tensor->weight.type).text);
    tensor->weight.mapped = false;
    return (om_bytes){data, size};
}

/* Makes each element one byte, and each bool 0 or 1. */
static void normalise_bytes(om_reader *r, om_onnx_tensor *tensor)
{
    bool is_bool = tensor->weight.type.dtype == OM_BOOL;
    if (!is_bool && !is_four_bit(tensor->elem_type))
        return;
    size_t count = om_type_bytes(&tensor->weight.type);
    const uint8_t *in = tensor->weight.data;
    uint8_t *out = OM_READER_NEW(r, uint8_t, count);
    if (!out || !in)
        return;
    if (is_bool)
        om_convert_elements(OM_BOOL, out, OM_U8, in, count);
    else
        om_onnx_unpack_nibbles(tensor->elem_type, in, count, out);
    tensor->weight.data = out;
    tensor->weight.mapped = false;
}

static const om_onnx_tensor *with_digest(om_reader *r, om_onnx_tensor *tensor)
{
    if (!tensor || !om_reader_ok(r))
        return NULL;
    om_weight *weight = &tensor->weight;
    if (weight->type.dtype == OM_NO_DTYPE)
        return tensor;
    size_t size = om_type_bytes(&weight->type);
    if (!size)
        weight->data = "";
    /* Reading a small weight in place would keep the large ones around it resident. */
    if (weight->mapped && size < LARGE_WEIGHT)
        weight->data = om_arena_copy(&r->model->arena, weight->data, size);
    if (!om_reader_got(r, weight->data))
        return NULL;
    weight->mapped &= size >= LARGE_WEIGHT;
    weight->digest = weight->mapped ? om_digest_mapped(weight->data, size) : om_digest_bytes(weight->data, size);
    return tensor;
}

static om_onnx_tensor *read_dense(om_reader *r, om_bytes message, om_bytes *name)
{
    om_bytes raw = {0};
    int64_t elem_type = 0;
    bool external = false;
    *name = (om_bytes){0};
    for (om_wire w = om_reader_open(r, message); om_wire_next(&w);) {
        if (w.field == TENSOR_DATA_TYPE)
            elem_type = om_wire_int(&w);
        else if (w.field == TENSOR_NAME)
            *name = om_wire_bytes(&w);
        else if (w.field == TENSOR_RAW)
            raw = om_wire_bytes(&w);
        else if (w.field == TENSOR_LOCATION)
            external = om_wire_int(&w) == 1;
    }
    om_onnx_tensor *tensor = new_tensor(r, (int)elem_type, read_dims(r, message, TENSOR_DIMS));
    if (!tensor || tensor->weight.type.dtype == OM_NO_DTYPE)
        return tensor;

    size_t needed = stored_size(tensor);
    tensor->weight.mapped = r->mapped;
    if (external)
        raw = external_bytes(r, message, needed);
    else if (!raw.size)
        raw = typed_bytes(r, message, tensor);
    if (raw.size != needed)
        om_reader_fail(r, OM_INVALID, "its raw data has %zu bytes, but %s needs %zu; export the model again", raw.size,
                       om_type_spell(&tensor->weight.type).text, needed);
    tensor->weight.data = raw.data;
    normalise_bytes(r, tensor);
    return om_reader_ok(r) ? tensor : NULL;
}

/* The place in the dense tensor of the sparse value `at`, or -1. */
static int64_t dense_position(const om_weight *indices, int64_t at, const om_type *dense)
{
    bool linear = indices->type.rank == 1;
    int parts = linear ? 1 : dense->rank;
    int64_t position = 0;
    for (int axis = 0; axis < parts; axis++) {
        int64_t index, extent = linear ? om_type_count(dense) : dense->dim[axis];
        memcpy(&index, (const char *)indices->data + (at * parts + axis) * (int64_t)sizeof index, sizeof index);
        if (index < 0 || index >= extent)
            return -1;
        position = position * extent + index;
    }
    return position;
}

static void scatter(om_reader *r, const om_weight *values, const om_weight *indices, om_weight *dense)
{
    int64_t count = om_type_count(&values->type);
    om_ints shape = om_type_shape(&indices->type);
    if (indices->type.dtype != OM_I64 ||
        !(om_ints_equal(shape, OM_INTS(count)) || om_ints_equal(shape, OM_INTS(count, dense->type.rank))))
        om_reader_fail(r, OM_INVALID, "its indices do not match its %lld values", (long long)count);
    size_t width = om_dtype_size(dense->type.dtype), size = om_type_bytes(&dense->type);
    char *data = om_reader_expand(r, size) ? OM_READER_NEW(r, char, size) : NULL;
    dense->data = data;
    for (int64_t i = 0; data && i < count; i++) {
        int64_t position = dense_position(indices, i, &dense->type);
        if (position < 0) {
            om_reader_fail(r, OM_INVALID, "an index is out of range for %s", om_type_spell(&dense->type).text);
            return;
        }
        memcpy(data + (size_t)position * width, (const char *)values->data + (size_t)i * width, width);
    }
}

static om_onnx_tensor *read_sparse(om_reader *r, om_bytes message, om_bytes *name)
{
    om_bytes unused;
    const om_onnx_tensor *values = read_dense(r, om_reader_field(r, message, SPARSE_VALUES), name);
    const om_onnx_tensor *indices = read_dense(r, om_reader_field(r, message, SPARSE_INDICES), &unused);
    if (!values || !indices)
        return NULL;
    om_onnx_tensor *dense = new_tensor(r, values->elem_type, read_dims(r, message, SPARSE_DIMS));
    if (dense && dense->weight.type.dtype != OM_NO_DTYPE)
        scatter(r, &values->weight, &indices->weight, &dense->weight);
    return dense;
}

typedef om_onnx_tensor *tensor_reader(om_reader *r, om_bytes message, om_bytes *name);

static const om_onnx_tensor *read_named(om_reader *r, tensor_reader *read, om_bytes message, om_bytes *name)
{
    *name = (om_bytes){0};
    if (!om_reader_ok(r))
        return NULL;
    om_onnx_tensor *tensor = read(r, message, name);
    if (r->error.status != OM_OK)
        om_error_prefix(&r->error, "tensor '%.*s'", OM_NAME(*name));
    return with_digest(r, tensor);
}

const om_onnx_tensor *om_read_tensor(om_reader *r, om_bytes message, om_bytes *name)
{
    return read_named(r, read_dense, message, name);
}

const om_onnx_tensor *om_read_sparse_tensor(om_reader *r, om_bytes message, om_bytes *name)
{
    return read_named(r, read_sparse, message, name);
}

const om_onnx_tensor *om_make_tensor(om_reader *r, int elem_type, om_ints shape, const void *data)
{
    om_onnx_tensor *tensor = new_tensor(r, elem_type, shape);
    if (tensor && tensor->weight.type.dtype != OM_NO_DTYPE)
        tensor->weight.data = data;
    return with_digest(r, tensor);
}

static om_status copy_out(const om_onnx_tensor *tensor, om_tensor *out, om_error *error)
{
    if (tensor->weight.type.dtype == OM_NO_DTYPE)
        return om_error_set(error, OM_UNSUPPORTED, "the tensor holds %s, which onemil does not compute with",
                            om_onnx_elem_name(tensor->elem_type));
    OM_TRY(om_tensor_alloc(&tensor->weight.type, out, error));
    if (tensor->weight.data) /* an empty tensor may have none */
        memcpy(out->data, tensor->weight.data, om_type_bytes(&out->type));
    return OM_OK;
}

om_status om_onnx_parse_tensor(const void *data, size_t size, om_tensor *out, om_error *error)
{
    om_reader r = {0};
    OM_TRY(om_onnx_model_create(&r.model, error));
    om_bytes name;
    const om_onnx_tensor *tensor = read_dense(&r, (om_bytes){data, size}, &name);
    om_status status = tensor ? copy_out(tensor, out, error) : om_reader_status(&r, error);
    om_onnx_model_destroy(r.model);
    return status;
}
