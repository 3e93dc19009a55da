/* Reads MIL's types and constants. A constant that passes has exactly the elements that its type declares. */
#include <string.h>

#include "coreml/program/parser.h"

static om_status parse_tensor_type(om_message_reader *r, om_bytes message, om_mil_type *out)
{
    int64_t code = om_field_int(r, message, TENSOR_DTYPE);
    int64_t rank = om_field_int(r, message, TENSOR_RANK);
    out->dtype = om_mil_dtype_coded(code);
    if (!out->dtype)
        return om_error_set(r->error, OM_UNSUPPORTED, "onemil does not run MIL's data type %lld", (long long)code);

    om_ints shape = {0};
    for (om_wire w = om_wire_open(message, &r->fault); om_wire_next(&w);) {
        if (w.field != TENSOR_DIMENSIONS)
            continue;
        om_bytes constant = om_field_bytes(r, om_wire_bytes(&w), DIMENSION_CONSTANT);
        int64_t size = constant.data ? om_field_int(r, constant, CONSTANT_SIZE) : OM_MIL_UNKNOWN;
        if (constant.data && (size < 0 || size > OM_MAX_ELEMENTS))
            return om_error_set(r->error, OM_INVALID, "a dimension of %lld is out of range", (long long)size);
        if (om_field_int(r, om_field_bytes(r, w.bytes, DIMENSION_UNKNOWN), UNKNOWN_VARIADIC))
            rank = OM_MIL_UNKNOWN;
        om_push(&shape, size);
    }
    if (rank > OM_MAX_RANK || (rank != OM_MIL_UNKNOWN && rank != shape.count))
        return om_error_set(r->error, OM_INVALID, "a type has rank %lld and %d dimensions, where at most %d may be",
                            (long long)rank, shape.count, OM_MAX_RANK);
    out->rank = (int)rank;
    memcpy(out->dim, shape.at, sizeof out->dim);
    return OM_OK;
}

om_status om_mil_parse_type(om_message_reader *r, om_bytes message, om_mil_type *out)
{
    static const struct {
        uint32_t field, inner;
    } wrappers[] = {[OM_MIL_LIST] = {TYPE_LIST, LIST_ELEMENT},
                    [OM_MIL_DICTIONARY] = {TYPE_DICTIONARY, DICTIONARY_VALUE},
                    [OM_MIL_STATE] = {TYPE_STATE, STATE_CONTENTS}};
    out->kind = OM_MIL_TENSOR;
    for (int kind = OM_MIL_LIST; kind < OM_COUNT(wrappers) && out->kind == OM_MIL_TENSOR; kind++) {
        om_bytes wrapper = om_field_bytes(r, message, wrappers[kind].field);
        if (wrapper.data) {
            out->kind = kind;
            message = om_field_bytes(r, wrapper, wrappers[kind].inner);
        }
    }
    om_bytes tensor = om_field_bytes(r, message, TYPE_TENSOR);
    if (!tensor.data)
        return om_error_set(r->error, OM_UNSUPPORTED, "onemil runs only tensors, and lists and states of them");
    return parse_tensor_type(r, tensor, out);
}

static om_status wrong_count(om_message_reader *r, const om_mil_type *type)
{
    return om_error_set(r->error, OM_INVALID, "a constant does not have the elements of its type, %s",
                        om_mil_spell(type).text);
}

static om_status parse_strings(om_message_reader *r, om_bytes message, om_mil_data *data)
{
    const char **strings = OM_NEW(r->arena, const char *, om_field_count(r, message, REPEATED_VALUES));
    if (!strings)
        return om_no_memory(r->error);
    data->strings = strings;
    for (om_wire w = om_wire_open(message, &r->fault); om_wire_next(&w);) {
        if (w.field != REPEATED_VALUES)
            continue;
        om_bytes text = om_wire_bytes(&w);
        strings[data->n_strings] = om_arena_string(r->arena, (const char *)text.data, text.size);
        if (!strings[data->n_strings++])
            return om_no_memory(r->error);
    }
    return OM_OK;
}

static void store_number(om_mil_storage storage, uint64_t number, om_dtype dtype, void *out)
{
    union {
        uint32_t narrow;
        uint64_t wide;
    } bits;
    om_dtype from = storage == OM_MIL_FLOATS ? OM_F32 : storage == OM_MIL_DOUBLES ? OM_F64 : OM_I64;
    if (from == OM_F32)
        bits.narrow = (uint32_t)number;
    else
        bits.wide = number;
    om_convert_elements(dtype, out, from, &bits, 1);
}

static om_status parse_numbers(om_message_reader *r, om_bytes message, const om_mil_type *type, size_t count,
                               om_mil_data *data)
{
    size_t size = (size_t)type->dtype->bits / 8;
    if (size == 0 || count > message.size) /* An element takes a byte at least, so a small file cannot ask for much. */
        return wrong_count(r, type);
    uint8_t *elements = om_arena_alloc(r->arena, count, size);
    if (!elements)
        return om_no_memory(r->error);

    om_wire_type wire_type = data->storage == OM_MIL_FLOATS    ? OM_WIRE_FIXED32
                             : data->storage == OM_MIL_DOUBLES ? OM_WIRE_FIXED64
                                                               : OM_WIRE_VARINT;
    size_t found = 0;
    for (om_wire w = om_wire_open(message, &r->fault); om_wire_next(&w);)
        if (w.field == REPEATED_VALUES)
            for (om_wire_items items = om_wire_repeated(&w, wire_type); om_wire_item(&items); found++)
                if (found < count)
                    store_number(data->storage, items.number, type->dtype->dtype, elements + found * size);
    data->bytes = (om_bytes){elements, count * size};
    return found == count ? OM_OK : wrong_count(r, type);
}

static size_t packed_size(const om_mil_type *type)
{
    return ((size_t)om_mil_count(type) * (size_t)type->dtype->bits + 7) / 8;
}

/* `message` is a TensorValue. */
static om_status parse_elements(om_message_reader *r, om_bytes message, const om_mil_type *type, om_mil_data *data)
{
    om_bytes elements = {0};
    data->storage = type->dtype->immediate;
    for (om_wire w = om_wire_open(message, &r->fault); om_wire_next(&w);) {
        if (w.field >= OM_MIL_FLOATS && w.field <= OM_MIL_BYTES) {
            data->storage = (om_mil_storage)w.field;
            elements = om_wire_bytes(&w);
        }
    }
    om_dtype dtype = type->dtype->dtype;
    if ((data->storage == OM_MIL_STRINGS) != (dtype == OM_NO_DTYPE) ||
        (data->storage == OM_MIL_BYTES && dtype == OM_BOOL))
        return wrong_count(r, type);
    if (data->storage == OM_MIL_STRINGS)
        return parse_strings(r, elements, data);
    if (data->storage != OM_MIL_BYTES)
        return parse_numbers(r, elements, type, (size_t)om_mil_count(type), data);
    data->bytes = om_field_bytes(r, elements, REPEATED_VALUES);
    return data->bytes.size == packed_size(type) ? OM_OK : wrong_count(r, type);
}

/* `message` is a ListValue of scalars. */
static om_status parse_labels(om_message_reader *r, om_bytes message, const om_mil_type *type, om_mil_data *data)
{
    const char **labels = OM_NEW(r->arena, const char *, om_field_count(r, message, REPEATED_VALUES));
    if (!labels)
        return om_no_memory(r->error);
    *data = (om_mil_data){.storage = OM_MIL_STRINGS, .strings = labels};
    for (om_wire w = om_wire_open(message, &r->fault); om_wire_next(&w);) {
        if (w.field != REPEATED_VALUES)
            continue;
        om_bytes immediate = om_field_bytes(r, om_wire_bytes(&w), VALUE_IMMEDIATE);
        om_mil_type scalar = {.dtype = type->dtype};
        om_mil_data item = {0};
        OM_TRY(parse_elements(r, om_field_bytes(r, immediate, IMMEDIATE_TENSOR), &scalar, &item));
        int64_t number = 0;
        if (item.n_strings != 1 && (type->dtype->dtype != OM_I64 || item.bytes.size != sizeof number))
            return om_error_set(r->error, OM_UNSUPPORTED, "onemil reads constant lists of class labels only");
        if (item.n_strings != 1)
            memcpy(&number, item.bytes.data, sizeof number);
        labels[data->n_strings] =
            item.n_strings ? item.strings[0] : om_arena_printf(r->arena, "%lld", (long long)number);
        if (!labels[data->n_strings++])
            return om_no_memory(r->error);
    }
    return OM_OK;
}

static om_status parse_blob(om_message_reader *r, om_coreml_file *file, om_bytes message, const om_mil_type *type,
                            om_mil_data *data)
{
    om_mapping weights;
    OM_TRY(om_coreml_side_file(file, om_field_bytes(r, message, BLOB_FILE), &weights, r->error));
    data->storage = OM_MIL_BLOB;
    data->record = (uint64_t)om_field_int(r, message, BLOB_OFFSET);
    OM_TRY(om_blob_read(&weights, data->record, type->dtype, packed_size(type), &data->bytes, r->error));
    data->digest = om_coreml_add_weight(file, data->bytes);
    return data->digest ? OM_OK : om_no_memory(r->error);
}

om_status om_mil_parse_value(om_message_reader *r, om_coreml_file *file, om_bytes message, om_mil_var *var)
{
    om_mil_data *data = OM_NEW(r->arena, om_mil_data, 1);
    if (!data)
        return om_no_memory(r->error);
    var->data = data;
    OM_TRY(om_mil_parse_type(r, om_field_bytes(r, message, VALUE_TYPE), &var->type));

    om_bytes immediate = om_field_bytes(r, message, VALUE_IMMEDIATE);
    if (var->type.kind == OM_MIL_LIST)
        return parse_labels(r, om_field_bytes(r, immediate, IMMEDIATE_LIST), &var->type, data);
    int64_t count = om_mil_count(&var->type);
    if (var->type.kind != OM_MIL_TENSOR || count == OM_MIL_UNKNOWN || count > OM_MAX_ELEMENTS)
        return om_error_set(r->error, OM_INVALID, "a constant cannot be %s", om_mil_spell(&var->type).text);
    om_bytes blob = om_field_bytes(r, message, VALUE_BLOB);
    if (blob.data)
        return parse_blob(r, file, blob, &var->type, data);
    return parse_elements(r, om_field_bytes(r, immediate, IMMEDIATE_TENSOR), &var->type, data);
}
