/* Reads a node's attributes. Inside a function, one may stand for an attribute of the call. */
#include "onnx/reader.h"

#include <string.h>

enum { NODE_ATTRIBUTE = 5, FUNCTION_DEFAULT = 11, ATTR_NAME = 1, ATTR_TYPE = 20, ATTR_REFERENCE = 21 };
enum { TYPE_SPARSE_TENSOR = 11 };

/* The field that holds the value, by AttributeType. */
static const uint32_t value_fields[] = {
    [OM_ONNX_ATTR_FLOAT] = 2,  [OM_ONNX_ATTR_INT] = 3,     [OM_ONNX_ATTR_STRING] = 4,
    [OM_ONNX_ATTR_TENSOR] = 5, [OM_ONNX_ATTR_GRAPH] = 6,   [OM_ONNX_ATTR_FLOATS] = 7,
    [OM_ONNX_ATTR_INTS] = 8,   [OM_ONNX_ATTR_STRINGS] = 9, [TYPE_SPARSE_TENSOR] = 22,
};

/* Early files state no type, and then the field that is present tells it. */
static int read_type(om_reader *r, om_bytes message)
{
    int64_t stated = 0;
    int implied = OM_ONNX_ATTR_OTHER;
    for (om_wire w = om_reader_open(r, message); om_wire_next(&w);) {
        if (w.field == ATTR_TYPE)
            stated = om_wire_int(&w);
        for (int type = 0; type < OM_COUNT(value_fields); type++)
            if (w.field == value_fields[type])
                implied = type;
    }
    if (!stated)
        return implied;
    return stated > 0 && stated < OM_COUNT(value_fields) && value_fields[stated] ? (int)stated : OM_ONNX_ATTR_OTHER;
}

/* Stores up to `room` numbers of `width` bytes, and counts them all. */
static size_t decode_numbers(om_reader *r, om_bytes message, uint32_t field, size_t width, char *out, size_t room)
{
    om_wire_type type = width == sizeof(float) ? OM_WIRE_FIXED32 : OM_WIRE_VARINT;
    size_t count = 0;
    for (om_wire w = om_reader_open(r, message); om_reader_seek(r, &w, field);)
        for (om_wire_items items = om_wire_repeated(&w, type); om_wire_item(&items); count++)
            if (count < room)
                memcpy(out + count * width, &items.number, width);
    return count;
}

/* A writer may leave out a single value that is zero or empty. */
static const void *read_numbers(om_reader *r, om_bytes message, om_onnx_attr *attr, size_t width, bool single)
{
    uint32_t field = value_fields[attr->type];
    size_t count = single ? 1 : decode_numbers(r, message, field, width, NULL, 0);
    if (count > OM_MAX_ELEMENTS)
        om_reader_fail(r, OM_UNSUPPORTED, "attribute '%s' has too many elements", attr->name);
    char *numbers = om_reader_alloc(r, count, width);
    if (numbers) {
        decode_numbers(r, message, field, width, numbers, count);
        attr->count = (int)count;
    }
    return numbers;
}

static void read_strings(om_reader *r, om_bytes message, om_onnx_attr *attr)
{
    uint32_t field = value_fields[attr->type];
    bool single = attr->type == OM_ONNX_ATTR_STRING;
    const char **strings = OM_READER_NEW(r, const char *, single ? 1 : om_reader_count(r, message, field));
    if (!strings)
        return;
    attr->strings = strings;
    if (single)
        strings[attr->count++] = om_reader_string(r, NULL, om_reader_field(r, message, field));
    else
        for (om_wire w = om_reader_open(r, message); om_reader_seek(r, &w, field);)
            strings[attr->count++] = om_reader_string(r, NULL, om_wire_bytes(&w));
}

static const om_onnx_graph *read_body(om_reader *r, const om_name_scope *outer, om_bytes message)
{
    om_name_scope names = {.outer = outer, .call = outer->call};
    om_onnx_graph *body = OM_READER_NEW(r, om_onnx_graph, 1);
    if (body)
        om_read_graph(r, &names, message, body);
    return body;
}

static void read_value(om_reader *r, const om_name_scope *names, om_bytes message, om_onnx_attr *attr)
{
    int type = read_type(r, message);
    om_bytes unused;
    attr->type = type == TYPE_SPARSE_TENSOR ? OM_ONNX_ATTR_TENSOR : (om_onnx_attr_type)type;
    attr->count = attr->type == OM_ONNX_ATTR_TENSOR || attr->type == OM_ONNX_ATTR_GRAPH;
    if (type == OM_ONNX_ATTR_FLOAT || type == OM_ONNX_ATTR_FLOATS)
        attr->floats = read_numbers(r, message, attr, sizeof(float), type == OM_ONNX_ATTR_FLOAT);
    else if (type == OM_ONNX_ATTR_INT || type == OM_ONNX_ATTR_INTS)
        attr->ints = read_numbers(r, message, attr, sizeof(int64_t), type == OM_ONNX_ATTR_INT);
    else if (type == OM_ONNX_ATTR_STRING || type == OM_ONNX_ATTR_STRINGS)
        read_strings(r, message, attr);
    else if (type == OM_ONNX_ATTR_TENSOR)
        attr->tensor = om_read_tensor(r, om_reader_field(r, message, value_fields[type]), &unused);
    else if (type == TYPE_SPARSE_TENSOR)
        attr->tensor = om_read_sparse_tensor(r, om_reader_field(r, message, value_fields[type]), &unused);
    else if (type == OM_ONNX_ATTR_GRAPH)
        attr->graph = read_body(r, names, om_reader_field(r, message, value_fields[type]));
}

/* The search is charged as expansion, since a function may repeat it any number of times. */
static om_bytes find_attr(om_reader *r, om_bytes message, uint32_t field, om_bytes name)
{
    enum { COST_OF_A_FIELD = 8 };
    for (om_wire w = om_reader_open(r, message); om_wire_next(&w) && om_reader_expand(r, COST_OF_A_FIELD);) {
        if (w.field != field)
            continue;
        om_bytes other = om_reader_field(r, om_wire_bytes(&w), ATTR_NAME);
        if (other.size == name.size && memcmp(other.data, name.data, name.size) == 0)
            return om_reader_expand(r, w.bytes.size) ? w.bytes : (om_bytes){0};
    }
    return (om_bytes){0};
}

/* The attribute that `message` stands for; empty if the call leaves it out and it has no default. `*names` becomes
 * those in which it was written. */
static om_bytes follow_reference(om_reader *r, const om_name_scope **names, om_bytes message)
{
    om_bytes reference = om_reader_field(r, message, ATTR_REFERENCE);
    if (!reference.size)
        return message;
    const om_name_scope *here = *names;
    if (!here->call) {
        om_reader_fail(r, OM_INVALID, "an attribute refers to '%.*s' outside any function; export the model again",
                       OM_NAME(reference));
        return (om_bytes){0};
    }
    *names = here->call->caller;
    om_bytes given = follow_reference(r, names, find_attr(r, here->call->node, NODE_ATTRIBUTE, reference));
    if (given.size)
        return given;
    *names = here;
    return find_attr(r, here->call->function->message, FUNCTION_DEFAULT, reference);
}

void om_read_attrs(om_reader *r, const om_name_scope *names, om_bytes message, om_onnx_node *node)
{
    om_onnx_attr *attrs = OM_READER_NEW(r, om_onnx_attr, om_reader_count(r, message, NODE_ATTRIBUTE));
    node->attrs = attrs;
    for (om_wire w = om_reader_open(r, message); attrs && om_reader_seek(r, &w, NODE_ATTRIBUTE);) {
        const om_name_scope *home = names;
        om_bytes value = follow_reference(r, &home, om_wire_bytes(&w));
        if (!value.size)
            continue;
        om_onnx_attr *attr = &attrs[node->n_attrs++];
        attr->name = om_reader_string(r, NULL, om_reader_field(r, w.bytes, ATTR_NAME));
        read_value(r, home, value, attr);
    }
}
